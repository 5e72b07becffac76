//! `fettle run` behaves as a linker, a loader and the C start-up do.

use crate::*;

#[test]
fn the_status_is_that_of_main_and_only_what_is_called_is_compiled() {
    let folder = Folder::new().with_fet("a.fet", THREE_FUNCTIONS);
    for (flags, compiled) in [("", 2), ("--eager", 3), ("--tier fast --cpu baseline --check-compiler", 2)] {
        folder.fettle(&format!("run a.fet --stats stats.json {flags}")).is(7, "");
        let [functions, fast, opt, instructions, parse_ns, compile_ns, code_bytes, _] =
            STATS_KEYS.map(|key| folder.stat(key));
        assert_eq!([functions, fast, opt, instructions], [3, compiled, 0, compiled + 1]);
        assert!(parse_ns > 0 && compile_ns > 0 && code_bytes > 0);
    }
    folder.fettle("run a.fet --entry idle").is(0, "");
}

#[test]
fn the_form_of_the_text_does_not_matter() {
    let text = format!("\u{feff}fettle 1{}", THREE_FUNCTIONS.replace('\n', "\r\n").replace("    ", "\t"));
    let folder = Folder::new().with("misnamed.ll", &text);
    folder.fettle("run misnamed.ll").is(7, "");
    folder.fettle_with_input("run -", &text).is(7, "");
    #[cfg(unix)]
    folder.fettle_with_input("run /dev/stdin", &text).is(7, "");
}

#[test]
fn main_gets_its_arguments_environment_and_standard_input() {
    let source = r#"
        #include <stdio.h>
        #ifdef _WIN32
        #define IS_ENVIRONMENT(list) (*list != 0)
        #else
        extern char **environ;
        #define IS_ENVIRONMENT(list) (list == environ)
        #endif
        int main(int argc, char **argv, char **envp) {
            for (; *argv; argv++) printf("[%s]", *argv);
            printf("%d%c", IS_ENVIRONMENT(envp), getchar());
            return argc;
        }"#;
    Folder::new()
        .with_c("a.c", source)
        .fettle_with_input("run a.ll -- x --eager", "!")
        .is(3, "[a.ll][x][--eager]1!");
}

#[test]
fn constructors_handlers_and_destructors_run_in_order_and_the_stats_come_last() {
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        __attribute__((constructor)) static void second(void) { puts("second"); }
        __attribute__((constructor(200))) static void first(void) { puts("first"); }
        __attribute__((destructor(200))) static void sixth(void) { puts("sixth"); }
        __attribute__((destructor)) static void fifth(void) { puts("fifth"); }
        static void fourth(void) { puts("fourth"); }
        static void third(void) { puts("third"); }
        int main(int argc, char **argv) {
            atexit(fourth);
            atexit(third);
            for (int file = 3; file < 100; file++) close(file);
            if (chdir("/") == 0 && argc > 1) exit(4);
            return 5;
        }"#;
    let folder = Folder::new().with_c("a.c", source);
    for (arguments, status) in [("-- exit", 4), ("", 5)] {
        let outcome = folder.fettle(&format!("run a.ll --stats stats.json {arguments}"));
        outcome.is(status, "first\nsecond\nthird\nfourth\nfifth\nsixth\n");
        assert_eq!(folder.stat("compiled_fast"), 7);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_can_fork_use_threads_and_leave_quickly() {
    let source = r#"
        #include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static void say(const char *text) { dprintf(1, "%s ", text); }
        static void prepare(void) { say("prepare"); }
        static void child(void) { say("child"); }
        static void quick(void) { say("quick"); }
        static void *thread(void *text) { say(text); return 0; }
        int main(void) {
            pthread_t other;
            pthread_atfork(prepare, 0, child);
            if (fork() == 0) exit(0);
            wait(0);
            pthread_create(&other, 0, thread, "thread");
            pthread_join(other, 0);
            at_quick_exit(quick);
            quick_exit(6);
        }"#;
    let folder = Folder::new().with_c("a.c", source);
    folder.fettle("run a.ll --stats stats.json").is(6, "prepare child thread quick ");
    // The parent never compiled `child`.
    assert_eq!(folder.stat("compiled_fast"), folder.stat("functions") - 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_outlives_its_main_thread() {
    let source = r#"
        #include <pthread.h>
        #include <stdio.h>
        static pthread_t first;
        static void *last(void *unused) { pthread_join(first, 0); puts("last"); return 0; }
        int main(void) {
            pthread_t other;
            first = pthread_self();
            pthread_create(&other, 0, last, 0);
            pthread_exit(0);
        }"#;
    Folder::new().with_c("a.c", source).fettle("run a.ll").is(0, "last\n");
}

#[test]
#[cfg(target_os = "linux")]
fn signals_have_their_defaults_and_a_handler_never_has_to_compile() {
    let source = r#"
        #include <signal.h>
        #include <unistd.h>
        int main(void);
        void never_called(void) { main(); }
        static void handler(int number) { write(1, "caught", 6); }
        int main(void) {
            if (signal(SIGSEGV, SIG_DFL) != SIG_DFL || signal(SIGPIPE, SIG_DFL) != SIG_DFL) return 1;
            sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, 0);
            return raise(SIGUSR1);
        }"#;
    let folder = Folder::new().with_c("a.c", source);
    for (tier, key) in [("fast", "compiled_fast"), ("auto", "compiled_opt"), ("opt", "compiled_opt")] {
        folder.fettle(&format!("run a.ll --tier {tier} --stats stats.json")).is(0, "caught");
        assert_eq!(folder.stat(key), 3);
    }
}

#[test]
fn files_of_both_kinds_are_linked_by_name() {
    let a = r#"
        #include <stdio.h>
        int common, from_fet(void), theirs(void), renamed(void);
        __attribute__((weak)) int replaced(void) { return 1; }
        __attribute__((weak)) int absent(void);
        __attribute__((noinline)) static int own(void) { return common++; }
        int main(void) {
            int first = own(), second = theirs();
            printf("%d %d %d %d %d %d", first, second, replaced(), renamed(), !absent, from_fet());
        }"#;
    let b = r#"
        int common;
        __attribute__((noinline)) static int own(void) { return 10 * common; }
        int theirs(void) { return own(); }
        int replaced(void) { return 2; }
        int renamed(void) __attribute__((alias("replaced")));"#;
    let folder = Folder::new().with_c("a.c", a).with_c("b.c", b);
    let folder = folder.with_fet("c.fet", "function @from_fet() -> i32 {\n return 3\n}");
    folder.fettle("run a.ll b.ll c.fet").is(0, "0 10 2 2 1 3");
    folder.fettle("run c.fet b.ll a.ll --eager").is(0, "0 10 2 2 1 3");
    folder.fettle("compile a.ll b.ll c.fet --emit ir -o all.fet").is(0, "");
    folder.fettle("run all.fet").is(0, "0 10 2 2 1 3");
}

#[test]
fn cpp_shares_inline_definitions_and_destroys_its_statics() {
    let shared = r#"
        #include <cstdio>
        #include <stdexcept>
        struct Noisy { int uses = 0; ~Noisy() { std::printf("%d uses", uses); } };
        inline Noisy &noisy() { static Noisy one; return one; }
        void fail();"#;
    let a = "int main() {
        noisy().uses++;
        try { fail(); } catch (const std::exception &error) { std::puts(error.what()); }
    }";
    let b = r#"void fail() { noisy().uses++; throw std::runtime_error("thrown"); }"#;
    let folder =
        Folder::new().with_c("a.cpp", &format!("{shared}{a}")).with_c("b.cpp", &format!("{shared}{b}"));
    folder.fettle("run a.ll b.ll").is(0, "thrown\n2 uses");
    folder.fettle("compile a.ll b.ll --emit ir -o all.fet").is(0, "");
    folder.fettle("run all.fet").is(0, "thrown\n2 uses");
}

#[test]
fn symbols_come_from_the_math_library_and_from_loaded_ones() {
    let source = "
        #include <math.h>
        #ifdef _WIN32
        #define _Thread_local /* A DLL cannot export one. */
        #endif
        extern _Thread_local int depth;
        int extra(void);
        int main(int argc, char **argv) { return extra() + depth + (int)cbrt(27.5 * argc); }";
    let folder = Folder::new().with_c("a.c", source);
    let storage = if cfg!(windows) { "" } else { "_Thread_local" };
    let folder =
        folder.with("extra.c", format!("{storage} int depth = 20; int extra(void) {{ return 100; }}"));
    let flags = ["-shared", "-fPIC", "-o", "libextra.so", "extra.c"];
    compilers::run(compilers::gnu("gcc").args(flags).current_dir(folder.0.path()));
    folder.fettle("run a.ll --load libextra.so").is(123, "");
    folder.fettle("run a.ll").fails(1, r#"undefined symbol "extra""#);
    folder.fettle("run a.ll --load libabsent.so").fails(1, "libabsent.so");
}

#[test]
fn a_trap_is_named_and_aborts_after_the_output_and_the_stats() {
    let text = r#"
        import @puts(i64) -> i32
        data @text { "before\0" }
        function @main() {
            call @puts(@text)
            trap overflow
        }"#;
    let folder = Folder::new().with_fet("a.fet", text);
    let outcome = folder.fettle("run a.fet --stats stats.json");
    outcome.fails(ABORTED, "fettle: trap: integer overflow in function \"main\"\n");
    assert_eq!((&*outcome.stdout, folder.stat("compiled_fast")), ("before\n", 1));
}

#[test]
fn the_shipped_examples_run() {
    let examples = [
        (include_str!("../../../../examples/hello.fet"), "fib(50) = 12586269025\n"),
        (
            include_str!("../../../../examples/bytecode.fet"),
            "20! = 2432902008176640000\n21! does not fit in 64 bits\n",
        ),
        (include_str!("../../../../examples/tail_calls.fet"), "3.141593 after 10000000 terms\n"),
    ];
    for (text, ending) in examples {
        let outcome = Folder::new().fettle_with_input("run -", text);
        assert!(outcome.status == 0 && outcome.stdout.ends_with(ending), "{outcome:#?}");
    }
}

#[test]
fn the_exception_model_and_the_hardening_can_be_chosen() {
    let folder = Folder::new().with_fet(
        "a.fet",
        "function @main() -> i32 {
            personality fettle
            throw 7, 42 unwind pad
        pad:
            %exception, %selector = landing_pad catch 7
            %tag, %payload = catch %exception
            %status: i32 = trunc %payload
            return %status
        }",
    );
    for options in
        ["--eh tables", "--eh sjlj", "--eh sjlj --harden sls", "--tier opt", "--tier opt --eh sjlj"]
    {
        folder.fettle(&format!("run a.fet {options}")).is(42, "");
    }
    let listing = folder.fettle("compile a.fet --target x86_64 --eh sjlj --harden cet,sls").stdout;
    assert!(
        ["__fettle_sjlj_throw", "endbr64", "int3"].iter().all(|word| listing.contains(word)),
        "{listing}"
    );
    folder.fettle("compile a.fet --target x86_64 --harden cet,retpoline").fails(1, "shadow stack");
    folder.fettle("compile a.fet --target aarch64 --harden cet").fails(1, "`cet` does not exist on aarch64");
    folder.fettle("run a.fet --harden cet,bti").fails(1, "does not exist on");
    folder.fettle("run a.fet --harden armour").fails(2, "retpoline");
}
