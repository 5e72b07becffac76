//! Links the command, whose `main` is in `command/main.c`, with the library.

#![no_main]

extern crate fettle_lua;

#[link(name = "command", kind = "static", modifiers = "+whole-archive")]
unsafe extern "C" {}
