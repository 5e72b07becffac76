//! `fettle compile` and `fettle check`.

use crate::*;

fn folder() -> Folder {
    Folder::new().with_fet("a.fet", THREE_FUNCTIONS)
}

#[test]
fn check_is_silent_on_good_input_and_needs_no_symbol() {
    folder().with_fet("b.fet", "import @absent").fettle("check a.fet b.fet").is(0, "");
}

#[test]
fn each_form_shows_every_function_or_the_chosen_one() {
    let folder = folder();
    for form in ["ir", "mir", "asm"] {
        let shown = |flags| {
            let outcome = folder.fettle(&format!("compile a.fet --emit {form} {flags}"));
            assert_eq!((outcome.status, &*outcome.stderr), (0, ""));
            ["idle", "main"].map(|name| outcome.stdout.contains(name))
        };
        assert_eq!([shown(""), shown("--function idle")], [[true, true], [true, false]], "{form}");
    }
    folder.fettle("compile a.fet --emit none").is(0, "");
    folder.fettle("compile a.fet --function absent").fails(1, r#"no function "absent""#);
}

#[test]
fn llvm_ir_converts_to_text_that_runs() {
    let folder =
        Folder::new().with_c("a.c", "int puts(const char *); int main(void) { puts(\"hi\"); return 3; }");
    folder.fettle("compile a.ll --emit ir -o a.fet").is(0, "");
    folder.fettle("run a.fet").is(3, "hi\n");
}

#[test]
fn merged_files_keep_apart_what_only_shares_a_name() {
    let a = "
        weak function @f() -> i32 {
            return 1
        }
        alias @g = @f
        private data @d { i32 20 }
        data @d.0 { i32 100 }
        function @main() -> i32 {
            %f = call @f()
            %g: i32 = call @g() as () -> i32
            %d: i32 = load [@d]
            %fg = add %f, %g
            %sum = add %fg, %d
            return %sum
        }";
    let b = "data @d { i32 4 }\nfunction @f() -> i32 {\n %d: i32 = load [@d]\n return %d\n}";
    let folder = Folder::new().with_fet("a.fet", a).with_fet("b.fet", b);
    folder.fettle("compile a.fet b.fet --emit ir -o all.fet").is(0, "");
    folder.fettle("run a.fet b.fet").is(25, "");
    folder.fettle("run all.fet").is(25, "");
}

#[test]
fn the_output_does_not_depend_on_the_number_of_jobs() {
    let function = |i| format!("function @f{i}(%x: i64) -> i64 {{\n %y = mul %x, {i}\n return %y\n}}\n");
    let folder = Folder::new().with_fet("a.fet", &(0..200).map(function).collect::<String>());
    let alone = folder.fettle("compile a.fet");
    folder.fettle("compile a.fet --jobs 4 -o a.s --stats stats.json").is(0, "");
    assert_eq!(folder.read("a.s"), alone.stdout);
    assert_eq!(STATS_KEYS.map(|key| folder.stat(key))[..4], [200, 200, 0, 400]);
}

#[test]
fn listings_and_times_go_to_standard_error() {
    let folder = folder();
    let errors = |flags| {
        let outcome = folder.fettle(&format!("compile a.fet --emit none {flags}"));
        assert_eq!((outcome.status, &*outcome.stdout), (0, ""));
        outcome.stderr
    };
    let (one, all) = (errors("--print-after select"), errors("--print-after all"));
    assert!(one.contains("seven") && all.len() > 2 * one.len());
    let table = errors("--time-passes");
    assert!(
        ["read", "select", "allocate", "encode", "total"].iter().all(|row| table.contains(row)),
        "{table}"
    );
    assert!(!table.contains("inline"), "a pass that did not run has no row: {table}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_reader_that_goes_away_ends_the_command_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = folder().command("compile a.fet").stdout(writer).output().unwrap();
    assert_eq!((status_of(output.status), &*output.stderr), (-libc::SIGPIPE, &[][..]));
}
