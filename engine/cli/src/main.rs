//! The `fettle` command.
//!
//! It starts as a C program does, without Rust's own start-up, so that a program that it runs finds the
//! signal dispositions that it would find natively, and can end the main thread with `pthread_exit`.

#![no_main]

mod arguments;
mod compile;
mod files;
mod merge;
#[cfg_attr(target_os = "linux", path = "os/linux/mod.rs")]
#[cfg_attr(windows, path = "os/windows.rs")]
mod os;
mod reduce;
mod report;
mod run;
mod wasm;

use std::ffi::c_int;

use clap::Parser;

use arguments::Command;

#[unsafe(no_mangle)]
extern "C-unwind" fn main() -> c_int {
    let result = match Command::parse() {
        Command::Run(arguments) => run::run(arguments),
        Command::Compile(arguments) => compile::compile(&arguments).map(|()| 0),
        Command::Check(input) => compile::check(&input).map(|()| 0),
        Command::Reduce(arguments) => reduce::reduce(&arguments).map(|()| 0),
    };
    result.unwrap_or_else(|error| report::error(&error))
}
