//! The measurements. Each section stands alone, and has its own place in the docs.

mod c;
mod calls;
mod corpus;
mod exceptions;
mod growth;
mod hardening;
mod kernels;
mod latency;
mod lua;
mod memory;
mod passes;
mod pins;
mod speculation;
mod targets;
mod tiering;
mod wasm;
mod workers;

use anyhow::Result;
use clap::ValueEnum;

use crate::report::Report;
use crate::tools::Tools;

/// A measurement that takes under a second can afford this many times the usual rounds.
const SHORT_ROUNDS_FACTOR: u32 = 5;

#[derive(Clone, Copy, ValueEnum)]
pub enum Section {
    /// Parse, compile and run time of six C programs
    Corpus,
    /// The optimising tier's compile time, by pass
    Passes,
    /// Run time of six small programs of other kinds
    Kernels,
    /// Optimising SQLite on two workers against one
    Workers,
    /// From IR to a program's end with automatic tiering, and what counters cost
    Tiering,
    /// Compile time and code size on x86-64 and AArch64
    Targets,
    /// From process start to a first call, and each further function
    Latency,
    /// A patched call against a direct one
    Calls,
    /// Pinning, renewing a pin, and replacing a function
    Pins,
    /// Guards, exits, assumptions, inline caches and polls, against a direct call
    Speculation,
    /// Building IR through the C interface against Rust, and the size of the library
    C,
    /// Bytes per idle function, and peak memory on SQLite
    Memory,
    /// Time and memory for ten times the blocks, cases and functions
    Growth,
    /// The cost of a throw, alone and among 100,000 functions
    Exceptions,
    /// The code size and run time that each hardening costs
    Hardening,
    /// fettle-lua beside stock Lua and LuaJIT
    Lua,
    /// WebAssembly modules beside clang's, in Node
    Wasm,
}

impl Section {
    pub fn measure(self, tools: &Tools) -> Result<Report> {
        eprintln!("measuring {self}");
        match self {
            Self::Corpus => corpus::measure(tools),
            Self::Passes => passes::measure(tools),
            Self::Kernels => kernels::measure(tools),
            Self::Workers => workers::measure(tools),
            Self::Tiering => tiering::measure(tools),
            Self::Targets => targets::measure(tools),
            Self::Latency => latency::measure(tools),
            Self::Calls => calls::measure(tools),
            Self::Pins => pins::measure(tools),
            Self::Speculation => speculation::measure(tools),
            Self::C => c::measure(tools),
            Self::Memory => memory::measure(tools),
            Self::Growth => growth::measure(tools),
            Self::Exceptions => exceptions::measure(tools),
            Self::Hardening => hardening::measure(tools),
            Self::Lua => lua::measure(tools),
            Self::Wasm => wasm::measure(tools),
        }
    }
}

impl std::fmt::Display for Section {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.to_possible_value().expect("no section is skipped").get_name())
    }
}
