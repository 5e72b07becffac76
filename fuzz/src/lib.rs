//! The checks behind the fuzz targets. Each takes any bytes, and panics if it finds a fault.
//!
//! Generators and oracles come from the seeded tests, so what is added to one serves the other.

pub mod allocators;
pub mod capi;
pub mod conventions;
pub mod encoders;
pub mod engine;
mod input;
pub mod llvm;
pub mod mutated;
pub mod passes;
pub mod programs;
mod subtargets;
pub mod text;
pub mod wasm;

#[path = "../../codegen/tests/mutation/mod.rs"]
mod mutation;
#[allow(dead_code, reason = "the seeded tests use more of it")]
#[path = "../../engine/tests/oracle/mod.rs"]
mod oracle;
#[path = "../../codegen/tests/optimize/outcomes.rs"]
mod outcomes;
#[path = "../../codegen/tests/optimize/units.rs"]
mod units;

use std::path::{Path, PathBuf};

use fettle::ir::Type;

/// A check, and the input with which it starts for each seed.
pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    pub input: fn(u64) -> Vec<u8>,
}

pub const TARGETS: &[Target] = &[
    Target { name: "text", check: text::check, input: text::input },
    Target { name: "llvm", check: llvm::check, input: llvm::input },
    Target { name: "mutated", check: mutated::check, input: input::from_seed },
    Target { name: "programs", check: programs::check, input: input::from_seed },
    Target { name: "passes", check: passes::check, input: input::from_seed },
    Target { name: "allocators", check: allocators::check, input: input::from_seed },
    Target { name: "encoders", check: encoders::check, input: input::from_seed },
    Target { name: "conventions", check: conventions::check, input: input::from_seed },
    Target { name: "engine", check: engine::check, input: input::from_seed },
    Target { name: "capi", check: capi::check, input: input::from_seed },
    Target { name: "wasm", check: wasm::check, input: input::from_seed },
];

/// The files in a folder, in order. There are none if it does not exist.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

/// The bits that a scalar of this type holds.
fn truncated(ty: Type, bits: u64) -> u64 {
    bits & u64::MAX >> (u64::BITS - 8 * ty.bytes())
}
