//! The run time, tested with machine code that is assembled by hand.

mod cxx;
mod data;
mod exceptions;
mod hardening;
mod memory;
#[cfg(target_os = "linux")]
mod process;
mod range;
mod stubs;
mod support;
#[cfg(target_os = "linux")]
mod tools;
mod unwinding;
