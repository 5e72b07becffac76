//! `fettle reduce`, with the command itself as what fails.

use super::*;

/// Divides by zero, among much that does not matter.
const FAULTY: &str = r#"
#include <stdio.h>
int table[100] = {1, 2, 3};
volatile int zero;
__attribute__((noinline)) int sum(int n) { int s = 0; for (int i = 0; i < n; i++) s += table[i] * i; return s; }
__attribute__((noinline)) int pick(int n) { switch (n) { case 1: return 5; case 2: puts("two"); return 9; default: return sum(n); } }
__attribute__((noinline)) void fail(int n) { if (n > 3) __builtin_trap(); printf("%d\n", n); }
int main(int argc, char **argv) {
    for (int i = 0; i < 10; i++) printf("%d\n", pick(i + zero));
    fail(sum(argc + 5));
    return 0;
}"#;

fn reduce(folder: &Folder, options: &str, command: &[&str]) -> std::process::Output {
    folder.command(&format!("reduce {options} -- ")).args(command).output().unwrap()
}

const FETTLE: &str = env!("CARGO_BIN_EXE_fettle");

#[test]
fn a_failing_program_shrinks_to_its_fault() {
    let folder = Folder::new().with_c("faulty.c", FAULTY);
    let before = folder.fettle("run faulty.ll");
    let outcome = reduce(&folder, "faulty.ll -o small.fet", &[FETTLE, "run"]);
    assert!(outcome.status.success(), "{outcome:?}");
    let small = folder.read("small.fet");
    assert_eq!(folder.fettle("run small.fet").status, before.status);
    assert!(before.status < 0 && small.lines().count() <= 16 && !small.contains("@sum"), "{small}");
}

#[test]
fn the_text_to_match_keeps_the_failure_the_same() {
    let text = "
        function @main() -> i32 {
            %first = call @f(i32 5)
            %second = udiv i32 1, %first
            return %second
        }
        function @f(%x: i32) -> i32 {
            %more = add %x, 1
            trap_if %more, user 7
            return %more
        }";
    let folder = Folder::new().with_fet("two.fet", text);
    let outcome = reduce(&folder, "two.fet --matching user", &[FETTLE, "run", "{}", "--tier", "fast"]);
    let small = String::from_utf8(outcome.stdout).unwrap();
    assert!(
        small.contains("trap_if %0, user 7") && !small.contains("udiv") && !small.contains("add"),
        "{small}"
    );
}

#[test]
fn a_hang_is_a_failure_if_there_is_a_timeout() {
    let text = "function @main() -> i32 {\n fence seq_cst\n jump again\nagain:\n jump again\n }";
    let folder = Folder::new().with_fet("hang.fet", text);
    let small = String::from_utf8(reduce(&folder, "hang.fet --timeout 2", &[FETTLE, "run"]).stdout).unwrap();
    assert!(small.contains("jump b1") && !small.contains("fence"), "{small}");
}

#[test]
fn a_command_that_does_not_fail_is_reported() {
    let folder = Folder::new().with_fet("fine.fet", "function @main() -> i32 {\n return 0\n }");
    folder
        .fettle(&format!("reduce fine.fet -- {FETTLE} check"))
        .fails(1, "the command does not fail on the module");
    folder
        .fettle(&format!("reduce fine.fet --matching text -- {FETTLE} run --entry absent"))
        .fails(1, "does not print the text");
    folder.fettle("reduce fine.fet").fails(2, "<COMMAND>");
}

#[test]
fn a_missing_command_is_reported() {
    let folder = Folder::new().with_fet("fine.fet", "function @main() -> i32 {\n return 0\n }");
    folder.fettle("reduce fine.fet -- ./missing").fails(1, "cannot run \"./missing\"");
}

#[test]
fn a_limit_can_be_set_for_a_run() {
    let folder = Folder::new().with_fet("one.fet", "function @main() -> i32 {\n return 3\n }");
    folder.fettle("run one.fet --limit functions=1").is(3, "");
    folder.fettle("run one.fet --limit functions=0").fails(1, "the file has more than 0 functions");
    folder.fettle("run one.fet --limit function=1").fails(2, "the limits are name-bytes, values");
}
