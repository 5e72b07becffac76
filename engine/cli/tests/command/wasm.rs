//! `--target wasm32`, and the example that runs its modules in Node.

use crate::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const COMPILE: &str = "compile --target wasm32";

impl Folder {
    /// What the example prints, and its exit status.
    fn node(&self, modules: &[&str]) -> (String, Option<i32>) {
        let mut node = Command::new(format!("{ROOT}/.ci/node"));
        node.arg(format!("{ROOT}/examples/wasm/run.mjs")).args(modules).current_dir(self.0.path());
        let output = node.stderr(Stdio::inherit()).output().unwrap();
        (String::from_utf8(output.stdout).unwrap(), output.status.code())
    }
}

#[test]
fn the_examples_print_in_node_what_they_print_natively() {
    for name in ["hello", "bytecode", "tail_calls"] {
        let folder =
            Folder::new().with("a.fet", std::fs::read(format!("{ROOT}/examples/{name}.fet")).unwrap());
        folder.fettle(&format!("{COMPILE} a.fet --emit wasm -o a.wasm")).is(0, "");
        assert_eq!(folder.node(&["a.wasm"]), (folder.fettle("run a.fet").stdout, Some(0)), "{name}");
    }
}

/// The C compiler reads a `va_list` in line, each target's in its own way.
#[test]
fn llvm_text_for_either_architecture_runs() {
    let source = r#"
        #include <stdarg.h>
        int printf(const char *, ...);
        #ifdef __x86_64__
        typedef long wide;
        #else
        typedef __int128 wide;
        #endif
        #define HALF (4 * sizeof(wide))
        struct floats { float x, y, z; };
        struct large { long words[5]; };
        __attribute__((noinline)) static double sum(int count, ...) {
            va_list list, copy;
            va_start(list, count);
            va_copy(copy, list);
            double total = va_arg(copy, int);
            total += (long)(va_arg(copy, wide) >> HALF) + va_arg(copy, struct floats).z + va_arg(copy, struct large).words[4];
            while (count--) total += va_arg(copy, double);
            return total;
        }
        static int started;
        __attribute__((constructor)) static void start(void) { started = printf("%s ", "started"); }
        int main(int argc, char **argv) {
            struct floats floats = {1, 2, 300};
            struct large large = {{1, 2, 3, 4, 4000}};
            printf("%f\n", sum(2, 1, (wide)20 << HALF, floats, large, 0.5, 0.25));
            return started;
        }"#;
    for triple in ["x86_64-linux-gnu", "aarch64-linux-gnu"] {
        let folder = Folder::new().with("a.c", source);
        let flags = ["-O1", "-S", "-emit-llvm", "a.c", "-target", triple];
        compilers::run(compilers::clang().args(flags).current_dir(folder.0.path()));
        for tier in ["fast", "opt"] {
            folder.fettle(&format!("{COMPILE} a.ll --tier {tier} --emit wasm -o a.wasm")).is(0, "");
            assert_eq!(folder.node(&["a.wasm"]), ("started 4321.750000\n".into(), Some(8)), "{triple}");
        }
    }
}

#[test]
fn a_variadic_int128_that_would_be_misread_is_refused() {
    for (read, is_refused) in [("__int128", true), ("struct pair", false), ("long double", false)] {
        let source = format!(
            "#include <stdarg.h>
            struct pair {{ long a, b; }};
            void copy(va_list list, {read} *to, int count) {{ while (count--) *to++ = va_arg(list, {read}); }}"
        );
        for level in ["-O0", "-O1", "-O2"] {
            let folder = Folder::new().with("a.c", &source);
            let flags = [level, "-S", "-emit-llvm", "a.c", "-target", "x86_64-linux-gnu"];
            compilers::run(compilers::clang().args(flags).current_dir(folder.0.path()));
            let outcome = folder.fettle(&format!("{COMPILE} a.ll --emit wasm -o a.wasm"));
            if is_refused {
                outcome.fails(1, "`va_arg` of an `__int128`");
            } else {
                outcome.is(0, "");
            }
        }
    }
}

#[test]
fn a_module_that_imports_its_memory_joins_another() {
    let folder = Folder::new().with_fet("a.fet", "data @status { i32 9 }").with_fet(
        "b.fet",
        "import @status\nfunction @main() -> i32 {\n%n: i32 = load [@status]\nreturn %n\n}",
    );
    folder.fettle(&format!("{COMPILE} a.fet --stack-bytes 64 --emit wasm -o a.wasm")).is(0, "");
    folder.fettle(&format!("{COMPILE} b.fet --import-memory --emit wasm -o b.wasm")).is(0, "");
    assert_eq!(folder.node(&["a.wasm", "b.wasm"]), (String::new(), Some(9)));
}

#[test]
fn each_form_shows_every_function_or_the_chosen_one() {
    let folder = Folder::new().with_fet("a.fet", THREE_FUNCTIONS);
    for (form, idle, main) in
        [("asm", "(func $idle", "(func $main"), ("mir", "\"idle\"", "\"main\""), ("ir", "@idle", "@main")]
    {
        let shown = |flags| {
            let outcome = folder.fettle(&format!("{COMPILE} a.fet --emit {form} {flags}"));
            assert_eq!((outcome.status, &*outcome.stderr), (0, ""));
            [idle, main].map(|name| outcome.stdout.contains(name))
        };
        assert_eq!([shown(""), shown("--function idle")], [[true, true], [true, false]], "{form}");
    }
    let outcome = folder.fettle(&format!("{COMPILE} a.fet --emit none --print-after all --stats stats.json"));
    for pass in
        ["simplify", "select", "merge-entries", "sort-blocks", "place-markers", "stackify", "allocate"]
    {
        outcome.fails(0, &format!("; after {pass}\n"));
    }
    assert_eq!((folder.stat("compiled_opt"), folder.stat("compiled_fast")), (2, 0));
}

#[test]
fn what_cannot_be_done_is_an_error() {
    let folder = Folder::new()
        .with_fet("a.fet", THREE_FUNCTIONS)
        .with_c("jump.c", "#include <setjmp.h>\njmp_buf place;\nint main(void) { return setjmp(place); }")
        .with_c("catch.cpp", "void f();\nint main() { try { f(); } catch (int) { return 1; } }")
        .with("narrow.ll", "target triple = \"wasm32-unknown-unknown\"\n");
    for command in [COMPILE, "check --target wasm32"] {
        let fails = |file, cause: &str| {
            let outcome = folder.fettle(&format!("{command} {file}"));
            [cause, &format!("{file}:")].iter().for_each(|part| outcome.fails(1, part));
        };
        fails("jump.ll", "cannot express `returns_twice`");
        fails("catch.ll", "cannot express the personality \"__gxx_personality_v0\"");
        fails("narrow.ll", "make it for the 64-bit");
    }
    folder.fettle("compile a.fet --emit wasm").fails(1, "need `--target wasm32`");
    folder.fettle(&format!("{COMPILE} a.fet --harden sls")).fails(1, "for native code");
    folder.fettle(&format!("{COMPILE} a.fet --function absent")).fails(1, "no function \"absent\"");
}
