//! The C and C++ compilers for the architecture that the tests run on, which may be an emulated one.

use std::env::consts::ARCH;
use std::process::Command;

const SYSTEM: &str = if cfg!(windows) { "w64-mingw32" } else { "linux-gnu" };
/// Debian has two builds of MinGW, and only this one has C++'s threads.
const FLAVOUR: &str = if cfg!(windows) { "-posix" } else { "" };

fn first_installed(names: &[&str]) -> Command {
    let is_installed =
        |name: &&&str| Command::new(name).arg("--version").output().is_ok_and(|o| o.status.success());
    Command::new(names.iter().find(is_installed).unwrap_or_else(|| panic!("the tests need one of {names:?}")))
}

/// `driver` is `gcc` or `g++`.
pub fn gnu(driver: &str) -> Command {
    first_installed(&[&format!("{ARCH}-{SYSTEM}-{driver}{FLAVOUR}"), driver])
}

pub fn clang() -> Command {
    let mut clang = first_installed(&["clang-19", "clang"]);
    clang.arg(format!("--target={ARCH}-{SYSTEM}"));
    clang
}

pub fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
}
