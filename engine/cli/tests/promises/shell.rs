//! Runs the manual's uses of the command, which are written for Linux on x86-64.

use std::process::Command;

use crate::listings::{Listing, listings};
use crate::{FETTLE, in_repository, output_of, read};

const PRELUDE: &str = r#"
set -eo pipefail
ulimit -c 0
PATH=$(dirname "$FETTLE"):$PATH
node() { "$REPOSITORY/.ci/node" "$@"; }
if command -v clang-19 >/dev/null; then clang() { clang-19 "$@"; }; fi
ln -s "$REPOSITORY/examples" .
"#;

/// The files that the manual takes its reader to have, apart from `program.bc`.
fn inputs() -> [(&'static str, String); 6] {
    let hello = read(&in_repository("examples/hello.fet"));
    let main = |body: &str| format!("define i32 @main(i32 %argc) {{\n{body}\n}}\n");
    [
        ("program.c", "#include <stdio.h>\nint main(void) { puts(\"hello\"); }".into()),
        ("program.rs", "fn main() { println!(\"hello\"); }".into()),
        ("program.ll", main("ret i32 0")),
        (
            "crash.ll",
            main("%zero = sub i32 %argc, 1\ncall void @abort()\nret i32 %zero") + "declare void @abort()",
        ),
        ("program.fet", hello.clone()),
        ("game.fet", hello),
    ]
}

/// What to run for a line. gdb and perf have tests of their own, in `command/debugging.rs`, and so have the other
/// programs that are left out.
fn runnable(line: &str) -> Option<String> {
    let line = line.trim_start_matches("$ ").replace("cargo run --release --", "fettle");
    match line.split(' ').next()? {
        _ if line.contains("perf ") || line.contains("gdb ") => {
            line.find(" fettle ").map(|at| line[at + 1..].into())
        }
        "fettle" | "clang" | "rustc" | "node" => Some(line),
        _ => line
            .contains(" fettle ")
            .then_some(line)
            .filter(|line| !line.contains("cargo ") && !line.contains(".ci/")),
    }
}

#[test]
fn every_use_of_the_command_succeeds() {
    let mut count = 0;
    for Listing { place, language, text } in listings() {
        let lines: Vec<_> = text.replace("\\\n", " ").lines().filter_map(runnable).collect();
        let uses = lines.iter().filter(|line| line.split(' ').any(|word| word == "fettle")).count();
        if uses == 0 || !matches!(&*language, "sh" | "console") {
            continue;
        }
        let folder = tempfile::tempdir().unwrap();
        inputs().iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        let bitcode = if text.contains("program.bc") { "clang -c -emit-llvm program.c" } else { "" };
        let mut bash = Command::new("bash");
        bash.arg("-c")
            .arg(format!("# {place}{PRELUDE}{bitcode}\n{}", lines.join("\n")))
            .current_dir(folder.path());
        output_of(bash.env("FETTLE", FETTLE).env("REPOSITORY", in_repository("")));
        count += uses;
    }
    assert!(count >= 15, "only {count} commands were found");
}
