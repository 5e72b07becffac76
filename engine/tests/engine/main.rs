//! The engine, tested through its public API. Only `hardening` depends on the architecture.

// Calling generated code is what every test does, and each states the signature beside the IR.
#![allow(clippy::undocumented_unsafe_blocks)]

mod abi;
mod budgets;
mod callbacks;
mod default_limits;
mod division;
mod exceptions;
#[cfg(target_os = "linux")]
mod fork;
mod frames;
mod functions;
mod hardening;
mod inlining;
mod lifetime;
mod limits;
mod linking;
mod manual;
mod pins;
mod queue;
mod range;
mod replacing;
mod scale;
mod sjlj;
mod speculation;
mod stress;
mod support;
mod tiering;
#[cfg(windows)]
mod windows;
