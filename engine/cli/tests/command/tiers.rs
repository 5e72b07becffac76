//! The optimising tier and automatic tiering.

use crate::*;

const TIERS: [&str; 3] = ["compiled_fast", "compiled_opt", "compiled_loops"];

#[test]
fn the_optimising_tier_inlines_when_it_runs_and_when_it_compiles() {
    let folder = Folder::new().with_fet("a.fet", THREE_FUNCTIONS);
    for (flags, compiled) in [("", 1), ("--eager --check-compiler", 3)] {
        folder.fettle(&format!("run a.fet --tier opt --stats stats.json {flags}")).is(7, "");
        assert_eq!(TIERS.map(|key| folder.stat(key)), [0, compiled, 0]);
    }
    folder
        .fettle("compile a.fet --tier opt --emit ir --function main")
        .is(0, "function @main() -> i32 {\n    return 7\n}\n");
    let flags = "--check-compiler --time-passes --print-after inline --stats stats.json";
    let outcome = folder.fettle(&format!("compile a.fet --tier opt --emit none {flags}"));
    outcome.fails(0, "; after inline\nfunction @main");
    outcome.fails(0, "\nmove-code ");
    assert_eq!([folder.stat("compiled_fast"), folder.stat("compiled_opt")], [0, 3]);
}

#[test]
fn optimised_ir_of_several_files_runs_and_does_not_depend_on_the_jobs() {
    let file = |name: &str, other: &str, amount: u32| {
        format!(
            "import @{other}(i32) -> i32
            private data @amount writable {{ i32 {amount} }}
            function @{name}(%n: i32) -> i32 {{
                branch %n, deeper, done
            deeper:
                %less = sub %n, 1
                %below = call @{other}(%less)
                %amount: i32 = load [@amount]
                %sum = add %below, %amount
                return %sum
            done:
                return 0
            }}"
        )
    };
    let main = "import @a(i32) -> i32\nfunction @main() -> i32 {\n %r = call @a(5)\n return %r\n}";
    let folder = Folder::new().with_fet("a.fet", &file("a", "b", 1)).with_fet("b.fet", &file("b", "a", 10));
    let folder = folder.with_fet("c.fet", main);
    folder.fettle("run a.fet b.fet c.fet --tier opt").is(23, "");
    folder.fettle("compile a.fet b.fet c.fet --tier opt --emit ir -o all.fet").is(0, "");
    folder.fettle("run all.fet --tier fast").is(23, "");
    let listing = |flags| folder.fettle(&format!("compile a.fet b.fet c.fet --tier opt {flags}")).stdout;
    assert_eq!(listing("--jobs 3"), listing(""));
    assert!(listing("").ends_with(&listing("--function main")));
}

#[test]
fn optimised_ir_runs_when_a_label_table_lacks_a_target() {
    let text = "
    private data @labels { i64 2, i64 1 }
    function @main(%argc: i32) -> i32 {
        %index: i64 = zext %argc
        %label: i64 = load [@labels + %index * 8]
        indirect_branch %label { 1: first, 2: second, 3: third }
    first:
        return 10
    second:
        return 20
    third:
        %sum = add %argc, 30
        return %sum
    }";
    let folder = Folder::new().with_fet("a.fet", text);
    folder.fettle("compile a.fet --tier opt --emit ir -o b.fet").is(0, "");
    assert!(!folder.read("b.fet").contains("load"), "the table was not folded");
    folder.fettle("run b.fet").is(10, "");
}

/// `main` has floats, an array, a variable whose address is taken and a rounding mode live across its loop.
const ONE_LOOP: &str = r#"
    #include <errno.h>
    #include <fenv.h>
    #include <stdio.h>
    static int *volatile escaped;
    int main(int argc, char **argv) {
        volatile double third = 1;
        double total = argc, step = argc / 4.0;
        int counts[8] = {0}, turns = 0;
        escaped = &turns;
        fesetround(FE_UPWARD);
        errno = 77;
        for (int i = 0; i < 1000000; i++) {
            total += step;
            counts[i * 7 & 7]++;
            ++*escaped;
        }
        int error = *(volatile int *)&errno;
        third /= 3;
        printf("%d %d %d %d %a", (int)total, counts[3], turns, error, third);
    }"#;

#[test]
fn a_main_of_one_loop_moves_up_with_all_its_state() {
    let folder = Folder::new().with_c("a.c", ONE_LOOP);
    for (flags, compiled) in [
        ("--workers 0", [1, 0, 1]),
        ("--workers 0 --eager --hot-turns 1 --check-compiler", [1, 0, 1]),
        ("--hot-turns 2000000000", [1, 0, 0]),
        ("--tier fast --hot-turns 1", [1, 0, 0]),
    ] {
        let outcome = folder.fettle(&format!("run a.ll --stats stats.json {flags}"));
        outcome.is(0, "250001 125000 1000000 77 0x1.5555555555556p-2");
        let mut counts = TIERS.map(|key| folder.stat(key));
        // MinGW's header defines `printf`.
        counts[0] -= u64::from(cfg!(windows));
        assert_eq!(counts, compiled, "{flags}");
    }
}

#[test]
fn a_threshold_out_of_range_is_bad_usage() {
    for flags in ["--hot-calls 0", "--hot-turns 2000000001"] {
        Folder::new().fettle(&format!("run a.fet {flags}")).fails(2, "1..=2000000000");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_can_end_in_any_way_while_a_worker_compiles() {
    let source = r#"
        #include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        #define TEN(x) x x x x x x x x x x
        static volatile unsigned sink;
        __attribute__((noinline)) static void large(void) { TEN(TEN(TEN(sink = sink * 3 + 1;))) }
        static void last(void) { large(); large(); printf("done"); }
        int main(int argc, char **argv) {
            atexit(last);
            large();
            large();
            if (argv[1][0] == 'e') exit(0);
            if (argv[1][0] == 't') pthread_exit(0);
            if (argv[1][0] == 'f' && fork() == 0) _exit(0);
            wait(0);
        }"#;
    let folder = Folder::new().with_c("a.c", source);
    for ending in ["return", "exit", "thread", "fork"] {
        folder.fettle(&format!("run a.ll --hot-calls 1 --stats stats.json -- {ending}")).is(0, "done");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_handler_never_becomes_hot() {
    let source = r#"
        #include <signal.h>
        #include <stdlib.h>
        #include <sys/time.h>
        static volatile sig_atomic_t ticks, sink;
        __attribute__((noinline)) static void work(void) { for (int i = 0; i < 10; i++) sink++; }
        static void tick(int number) { work(); ticks++; }
        int main(void) {
            work();
            signal(SIGALRM, tick);
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, 0);
            while (ticks < 50) { void *volatile block = malloc(4000); free(block); }
        }"#;
    let folder = Folder::new().with_c("a.c", source);
    folder.fettle("run a.ll --hot-calls 20 --hot-turns 20 --workers 0 --stats stats.json").is(0, "");
    // `tick` never had fast code, and `main` was optimised though it was called only once.
    assert_eq!([folder.stat("compiled_fast"), folder.stat("compiled_opt")], [2, 3]);
}
