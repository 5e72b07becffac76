//! The code generator of the Fettle JIT engine: IR in, bytes and tables out.
//!
//! It uses no operating system and no threads, and compiles for every target on every host. Programs
//! should depend on the `fettle` crate: only what that crate exports is stable.

#![forbid(unsafe_code)]

mod analysis;
mod compiled;
mod compiler;
#[cfg(feature = "disassemble")]
mod disassemble;
mod entity;
mod expand;
mod hardening;
pub mod import;
pub mod ir;
mod machine;
pub mod opt;
mod regalloc;
mod reuse;
mod sort;
mod source;
mod stack_map;
mod steps;
#[cfg(feature = "wasm")]
mod structure;
mod subtarget;
mod target;
mod trace;

pub use compiled::{CompiledFunction, ExceptionTable, Helper, Relocation, RelocationKind, RelocationTarget};
pub use compiler::Compiler;
#[cfg(feature = "disassemble")]
pub use disassemble::disassemble;
pub use entity::Entity;
pub use hardening::{Hardening, HardeningError, Thunk};
pub use machine::MAX_COMPILED_FRAME_BYTES;
pub use machine::sjlj::{ContextLayout, SJLJ_CONTEXT};
pub use sort::sort_by_word;
pub use source::{ReadError, Source, SourceError};
pub use stack_map::{ArgumentPlace, CallKind, StackMap};
pub use subtarget::{Architecture, ExceptionModel, Feature, Subtarget};
#[cfg(feature = "wasm")]
pub use target::wasm;
pub use trace::{Pass, Trace};
