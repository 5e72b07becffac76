//! Compiles the C and C++ tests and examples against the shared library, and runs them.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX, EXE_EXTENSION};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// AArch64 is tested under an emulator, in which the leak checker cannot stop threads. MinGW has no sanitizers.
const SANITIZERS: &[&str] = if cfg!(all(target_arch = "x86_64", target_os = "linux")) {
    &["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
} else {
    &[]
};

/// Cargo builds no C library for a test, so this asks for one, in the test's own profile and folder.
static LIBRARY_FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let test = std::env::current_exe().unwrap();
    let folder = test.ancestors().nth(2).unwrap();
    let name = folder.file_name().unwrap().to_str().unwrap();
    let mut cargo = Command::new(if cfg!(windows) { "cargo" } else { env!("CARGO") });
    cargo.current_dir(ROOT).args(["build", "-p", "libfettle", "--message-format=json-render-diagnostics"]);
    let messages = run(cargo.args(["--profile", if name == "debug" { "dev" } else { name }]));
    let library = messages.split('"').find(|text| text.ends_with(&format!("{DLL_PREFIX}fettle{DLL_SUFFIX}")));
    std::path::absolute(Path::new(library.unwrap()).parent().unwrap()).unwrap()
});

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().replace("\r\n", "\n")
}

/// Gives what the program prints.
fn compile_and_run(source: impl AsRef<Path>) -> String {
    let source = Path::new(ROOT).join(source);
    let (variable, default, standard) = match source.extension().unwrap().to_str() {
        Some("c") => ("TARGET_CC", "cc", "-std=c99"),
        _ => ("TARGET_CXX", "c++", "-std=c++11"),
    };
    let program = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join(source.file_name().unwrap())
        .with_extension(EXE_EXTENSION);
    let mut compiler = Command::new(std::env::var_os(variable).unwrap_or(default.into()));
    compiler
        .args([standard, "-g", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror"])
        .args(SANITIZERS);
    compiler.args(["-I", ROOT, "-I", &format!("{ROOT}/tests/c")]).arg(&source).arg("-o").arg(&program);
    run(compiler.arg("-L").arg(&*LIBRARY_FOLDER).args(["-lfettle", "-pthread"]));
    run(Command::new(program).env(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" }, &*LIBRARY_FOLDER))
}

#[test]
fn building() {
    compile_and_run("tests/c/building.c");
}

#[test]
fn hosting() {
    compile_and_run("tests/c/hosting.c");
}

#[test]
fn lifetime() {
    compile_and_run("tests/c/lifetime.c");
}

#[test]
fn misuse() {
    compile_and_run("tests/c/misuse.c");
}

#[test]
fn speculating() {
    compile_and_run("tests/c/speculating.c");
}

#[test]
fn walking() {
    compile_and_run("tests/c/walking.c");
}

#[test]
fn jumping() {
    compile_and_run("tests/c/jumping.c");
}

#[test]
fn throwing() {
    compile_and_run("tests/c/throwing.cpp");
}

#[test]
fn the_manual() {
    compile_and_run("tests/c/manual.c");
}

/// The program and the header beside it are never changed.
#[test]
fn a_program_for_the_first_header() {
    compile_and_run("tests/version_0_1/first_host.c");
}

#[test]
#[cfg(unix)]
fn webassembly() {
    let script = "
        import { Program } from './examples/wasm/fettle.mjs';
        const [first, second] = process.argv.slice(1).map((digits) => Buffer.from(digits, 'hex'));
        const program = new Program(first);
        program.add(second);
        console.log(`${program.call('answer')} ${program.names.__stack_pointer.value - 65536}`);";
    let (modules, repository) = (compile_and_run("tests/c/wasm.c"), Path::new(ROOT).join("../.."));
    let mut node = Command::new(repository.join(".ci/node"));
    node.current_dir(repository).args(["--input-type=module", "--eval", script]).args(modules.lines());
    assert_eq!(run(&mut node), "42 4096\n");
}

/// Calls each function in `abi.txt` that starts with a handle, with zeros for all its arguments.
#[test]
fn every_function_refuses_a_null_handle() {
    let record = include_str!("../abi.txt");
    let objects: Vec<_> = record.lines().filter_map(|line| line.strip_prefix("type ")).collect();
    let mut calls = String::new();
    for declaration in record.lines().filter_map(|line| line.strip_prefix("function ")) {
        let (name, rest) = declaration.split_once('(').unwrap();
        let types: Vec<_> = rest.split_once(')').unwrap().0.split(", ").collect();
        if !objects.contains(&types[0].trim_start_matches("const ").trim_end_matches(" *"))
            || name == "fettle_engine_new"
        {
            continue;
        }
        let zeros: Vec<_> = types.iter().map(|ty| format!("({ty}){{0}}")).collect();
        let verdict = match name.ends_with("_free") {
            true => "!fettle_last_error_kind()".to_owned(),
            false => format!(
                r#"strstr(fettle_last_error(), "{name}: `") && strstr(fettle_last_error(), "` is null")"#
            ),
        };
        writeln!(calls, "fettle_clear_error(); {name}({}); CHECK({verdict});", zeros.join(", ")).unwrap();
    }
    assert!(calls.lines().count() > 200);
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join("nulls.c");
    std::fs::write(&source, format!("#include \"check.h\"\nint main(void) {{\n{calls}}}\n")).unwrap();
    compile_and_run(source);
}

#[test]
fn the_example_add() {
    assert_eq!(compile_and_run("examples/add.c"), "2 + 3 = 5\n");
}

#[test]
fn the_example_lazy_threads() {
    assert_eq!(compile_and_run("examples/lazy_threads.c"), "348550\n".repeat(4) + "compiled 2 of 3\n");
}

#[test]
fn the_example_collector() {
    let output = compile_and_run("examples/collector.c");
    let expected =
        "at inner (lists.toy:3:9)\nat outer (lists.toy:9:9)\nthread 0: 10119057\nthread 1: 10119057\n";
    let collections = output.strip_prefix(expected).and_then(|rest| rest.strip_suffix(" collections\n"));
    // Each thread allocates 200,100 cells, at most 512 between collections.
    assert!(collections.is_some_and(|count| count.parse::<u32>().unwrap() >= 390), "{output}");
}

#[test]
fn the_example_exceptions() {
    let expected = "25\ngenerated cleanup\ncaught: no key -1\ncaught: trap 1 in share\n";
    assert_eq!(compile_and_run("examples/exceptions.cpp"), expected);
}
