//! `libfettle_lua.a`: Lua 5.4, its JIT and the engine in one archive. The code is C, which `build.rs` compiles.

extern crate fettle_capi;
