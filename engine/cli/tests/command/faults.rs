//! Bad input exits with 1, the place and the cause. Bad usage exits with 2.

use crate::*;

const COMMANDS: [&str; 3] = ["run", "compile", "check"];

#[test]
fn bad_usage_exits_with_2() {
    let usages =
        ["", "run", "walk a", "run a --tier turbo", "compile a --jobs 0", "compile a --print-after x"];
    for usage in usages {
        Folder::new().fettle(usage).fails(2, "help");
    }
    for command in COMMANDS {
        let help = Folder::new().fettle(&format!("{command} --help"));
        assert!(help.status == 0 && help.stdout.contains("standard input"));
    }
}

#[test]
fn a_fault_in_text_shows_its_line() {
    let folder = Folder::new().with_fet("a.fet", "function @main() -> i32 {\n    return %nothing\n}");
    for command in COMMANDS {
        let outcome = folder.fettle(&format!("{command} a.fet"));
        outcome.fails(1, "3 |     return %nothing\n  |            ^\n");
        assert!(outcome.stderr.starts_with("a.fet:3:12: error: "), "{outcome:#?}");
    }
}

#[test]
fn the_place_of_a_fault_does_not_depend_on_the_line_endings() {
    for opening in ["fettle 1\nfunction @f() -> i32 {\nreturn ", "; LLVM\ndefine i32 @f() {\nret i32 "] {
        let outcomes = ["\n", "\r\n", "\r"].map(|ending| {
            Folder::new()
                .with("a", format!("{opening}%nothing\n}}\n").replace('\n', ending))
                .fettle("check a")
        });
        outcomes[0].fails(1, "a:3:");
        assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "{outcomes:#?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_c_library_s_messages_name_the_program() {
    let source =
        "#include <err.h>\n#include <error.h>\nint main(void) { warnx(\"short\"); error(3, 0, \"long\"); }";
    Folder::new().with_c("a.c", source).fettle("run ./a.ll").fails(3, "a.ll: short\n./a.ll: long\n");
}

#[test]
fn bad_input_leaves_no_statistics() {
    let folder = Folder::new().with_fet("a.fet", "nonsense");
    for command in ["run", "compile"] {
        folder.fettle(&format!("{command} a.fet --stats stats.json")).fails(1, "a.fet:2:1");
        assert!(!folder.0.path().join("stats.json").exists());
    }
}

#[test]
fn odd_input_gives_a_short_and_harmless_message() {
    let long = format!("fettle 1\n{} \x1b[2J é€ {}", " ".repeat(1 << 20), "x".repeat(1 << 20));
    let inputs: [&[u8]; 5] =
        [long.as_bytes(), b"fettle 1\nfunction @f() {", b"fettle 1\n\xff\xfe", b"\0\0\0", b"fettle"];
    for input in inputs {
        let outcome = Folder::new().with("a", input).fettle("check a");
        outcome.fails(1, "a:");
        assert!(outcome.stderr.len() < 1000 && !outcome.stderr.contains('\x1b'), "{outcome:#?}");
    }
    Folder::new().with("a.bc", b"BC\xc0\xde\x35\x14\0\0").fettle("run a.bc").fails(1, "llvm-dis");
}

#[test]
fn a_missing_symbol_is_named_before_anything_runs() {
    let source = "int puts(const char *), absent(void);\nint idle(void) { return absent(); }\nint main(void) { puts(\"ran\"); }";
    let folder = Folder::new().with_c("a.c", source);
    let line = 1 + folder
        .read("a.ll")
        .lines()
        .position(|line| line.starts_with("declare") && line.contains("@absent"))
        .unwrap();
    let outcome = folder.fettle("run a.ll");
    outcome.fails(1, r#"error: undefined symbol "absent""#);
    assert!(
        outcome.stderr.starts_with(&format!("a.ll:{line}:")) && outcome.stdout.is_empty(),
        "{outcome:#?}"
    );
}

#[test]
fn a_bad_llvm_body_is_found_when_it_is_needed() {
    let text = "define i32 @bad() {\n  ret i32 %nothing\n}\ndefine i32 @main() {\n  ret i32 0\n}\n";
    let folder = Folder::new().with("a.ll", text);
    folder.fettle("run a.ll").is(0, "");
    for command in ["run --entry bad", "run --eager", "check", "compile", "compile --function main -o a.s"] {
        folder.fettle(&format!("{command} a.ll")).fails(1, "a.ll:2:");
    }
    assert!(!folder.0.path().join("a.s").exists());

    let folder = folder.with("a.ll", text.replacen("define", "define weak", 1));
    folder.with_fet("b.fet", "data @bad {}").fettle("run --eager a.ll b.fet").fails(1, "a.ll:2:");
}

#[test]
fn two_definitions_of_a_name_are_both_placed() {
    let folder = Folder::new().with_fet("a.fet", "data @d {}").with_fet("b.fet", "\ndata @d {}");
    for command in COMMANDS {
        folder
            .fettle(&format!("{command} a.fet b.fet"))
            .fails(1, r#"b.fet:3:6: error: "d" is already defined at a.fet:2"#);
    }
}

#[test]
fn the_entry_must_exist_and_suit() {
    let folder = Folder::new().with("empty", "").with_fet("a.fet", "function @main(%x: f64) {\n return\n}");
    folder.fettle("run empty").fails(1, r#"no public function "main""#);
    folder.fettle("run a.fet").fails(1, "cannot be called as `main`");
}

#[test]
fn a_file_for_another_machine_is_refused() {
    let folder = Folder::new().with_fet("a.fet", "architecture aarch64");
    folder.fettle("check a.fet --target aarch64").is(0, "");
    folder
        .fettle("check a.fet --target x86_64")
        .fails(1, "the file is for aarch64, and the target is x86_64");
}

#[test]
fn a_file_that_cannot_be_read_or_written_is_named() {
    let folder = Folder::new().with_fet("a.fet", THREE_FUNCTIONS);
    folder.fettle("run absent.fet").fails(1, r#"cannot read "absent.fet": "#);
    folder.fettle("check .").fails(1, r#"cannot read ".""#);
    folder.fettle("run a.fet --stats no/stats.json").fails(1, r#"cannot write "no/stats.json""#);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_reported() {
    let folder = Folder::new().with_fet("a.fet", THREE_FUNCTIONS);
    folder.fettle("run a.fet --stats /dev/full").fails(1, "No space left");
    folder.fettle("compile a.fet -o /dev/full").fails(1, "No space left");
}
