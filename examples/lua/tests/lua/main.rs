//! Holds `fettle-lua` to stock Lua.

mod command;
// Its host denies executable memory by wrapping `mmap`.
#[cfg(unix)]
mod embedding;
mod generated;
mod scripts;
mod support;
