//! Holds `fettle-lua` to stock Lua.

mod command;
mod embedding;
mod generated;
mod scripts;
mod support;
