//! Programs in LLVM IR behave under `fettle run` as they do when LLVM itself compiles them.

mod operations;

use std::env::consts::{ARCH, EXE_EXTENSION};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

const SYSTEM: &str = if cfg!(windows) { "w64-windows-gnu" } else { "linux-gnu" };

/// Set `CLANG` to use another; it must be version 19 or later.
fn clang() -> Command {
    let mut command = Command::new(std::env::var_os("CLANG").unwrap_or("clang-19".into()));
    command.arg(format!("--target={ARCH}-{SYSTEM}")).arg("-Wno-override-module");
    command
}

fn run(command: &mut Command) -> Output {
    command.output().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()))
}

fn build(command: &mut Command) {
    let output = run(command);
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
}

fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/llvm/programs").join(name)
}

fn emit_llvm(source: &Path, flags: &[&str], folder: &TempDir) -> PathBuf {
    let text = folder.path().join(source.file_name().unwrap()).with_extension("ll");
    build(clang().args(flags).args(["-S", "-emit-llvm", "-o"]).args([&text, source]));
    text
}

/// Runs a program in each tier, and then moving from one to the other at the first chance.
fn fettle_runs(args: &[impl AsRef<OsStr>]) -> [Output; 3] {
    let tiers = [&["--tier=fast"][..], &["--tier=opt"], &["--hot-calls=1", "--hot-turns=1", "--workers=0"]];
    tiers.map(|tier| run(Command::new(env!("CARGO_BIN_EXE_fettle")).arg("run").args(tier).args(args)))
}

#[track_caller]
fn assert_same_behaviour(ours: &Output, native: &Output) {
    assert!(
        native.status.code().is_some() && !native.stdout.is_empty(),
        "the native build failed: {native:?}"
    );
    let [our_text, native_text] = [ours, native].map(|output| String::from_utf8_lossy(&output.stdout));
    let differences: Vec<_> =
        our_text.lines().zip(native_text.lines()).filter(|(a, b)| a != b).take(30).collect();
    assert!(differences.is_empty(), "ours and the native build's: {differences:#?}");
    assert_eq!(ours.status.code(), native.status.code(), "{}", String::from_utf8_lossy(&ours.stderr));
    assert_eq!(our_text, native_text);
}

#[track_caller]
fn assert_agrees_with_native(modules: &[PathBuf], folder: &TempDir) {
    let native = folder.path().join("native").with_extension(EXE_EXTENSION);
    // LLVM 19's other instruction selector for AArch64 does not finish some of the vector operations.
    build(clang().args(modules).args(["-fno-global-isel", "-lm", "-lstdc++", "-pthread", "-o"]).arg(&native));
    let expected = run(&mut Command::new(native));
    for output in fettle_runs(modules) {
        assert_same_behaviour(&output, &expected);
    }
}

fn check_source(name: &str) {
    for flags in [&["-O0", "-g"][..], &["-O2"]] {
        let folder = TempDir::new().unwrap();
        assert_agrees_with_native(&[emit_llvm(&program(name), flags, &folder)], &folder);
    }
}

#[test]
fn c_control_flow() {
    check_source("control.c");
}

#[test]
fn c_data_and_linking() {
    check_source("data.c");
}

#[test]
#[cfg(target_os = "linux")]
fn c_cleanups_under_a_forced_unwind() {
    for level in ["-O0", "-O2"] {
        let folder = TempDir::new().unwrap();
        assert_agrees_with_native(
            &[emit_llvm(&program("cleanups.c"), &[level, "-fexceptions"], &folder)],
            &folder,
        );
    }
}

#[test]
fn cxx_exceptions_and_library() {
    check_source("exceptions.cpp");
}

/// For Windows, LLVM cannot build its `tailcc` calls to compare with.
#[test]
#[cfg(target_os = "linux")]
fn forms_that_clang_does_not_write() {
    assert_agrees_with_native(&[program("handwritten.ll")], &TempDir::new().unwrap());
}

/// Not clang: version 19 departs from the x86-64 ABI after an `__int128` that goes on the stack.
#[test]
fn calls_follow_the_c_abi_in_both_directions() {
    check_calls(|| Command::new(std::env::var("TARGET_CC").unwrap_or("gcc".into())), "-UALL_CLANG");
}

#[test]
#[cfg(windows)]
fn short_vectors_travel_as_clang_has_them() {
    check_calls(clang, "-DALL_CLANG");
}

/// Each half of the program is run by Fettle in turn, and calls or is called by the other's native build.
fn check_calls(compiler: fn() -> Command, types: &str) {
    let (folder, source) = (TempDir::new().unwrap(), program("abi.c"));
    let (whole, library) =
        (folder.path().join("whole").with_extension(EXE_EXTENSION), folder.path().join("half.so"));
    build(compiler().args([types, "-DCALLER", "-DCALLEE", "-DMAIN", "-o"]).args([&whole, &source]));
    let expected = run(&mut Command::new(whole));
    for (ours, native) in [("-DCALLER", "-DCALLEE"), ("-DCALLEE", "-DCALLER")] {
        build(compiler().args([types, native, "-O2", "-shared", "-fPIC", "-o"]).args([&library, &source]));
        let module = emit_llvm(&source, &[types, ours, "-DMAIN", "-O1"], &folder);
        for output in fettle_runs(&[module.as_path(), "--load".as_ref(), &library]) {
            assert_same_behaviour(&output, &expected);
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn rust_panics_and_catches() {
    let (folder, source) = (TempDir::new().unwrap(), program("panics.rs"));
    let rustc = || {
        let mut command = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        command.arg("--edition=2024").arg(format!("--target={ARCH}-unknown-linux-gnu"));
        command
    };
    let libraries = String::from_utf8(run(rustc().arg("--print=target-libdir")).stdout).unwrap();
    let mut libraries = std::fs::read_dir(libraries.trim()).unwrap().map(|entry| entry.unwrap().path());
    let is_std = |path: &PathBuf| {
        path.extension() == Some("so".as_ref()) && path.to_string_lossy().contains("libstd-")
    };
    let std = libraries.find(is_std).expect("Rust's standard library as a shared object");
    for level in ["-Copt-level=0", "-Copt-level=3"] {
        let module = folder.path().join("panics.ll");
        build(
            rustc()
                .args([level, "-Cprefer-dynamic", "-Ccodegen-units=1", "--emit=llvm-ir", "-o"])
                .args([&module, &source]),
        );
        for output in fettle_runs(&[module.as_path(), "--load".as_ref(), &std]) {
            assert_eq!(
                String::from_utf8_lossy(&output.stdout),
                "drop 0\ndrop 1\ndrop 2\nErr(Some(\"bottom at 0\"))\nOk(5) 3\n\
             340282366920938463463374607431768211455\n",
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
            assert!(output.status.success());
        }
    }
}
