//! A host links `libfettle_lua.a` in place of its own Lua.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{Outcome, ROOT, c_compiler, guarded, run};

const SUM: &str = "333338333350000";

static HOST: LazyLock<PathBuf> = LazyLock::new(|| {
    let host = Path::new(env!("CARGO_TARGET_TMPDIR")).join("lua-host");
    let mut cc = c_compiler();
    cc.arg("c/host.c").arg(library()).args(["-lm", "-ldl", "-pthread", "-o"]).arg(&host);
    run(cc.arg("-Wl,--wrap=mmap,--wrap=mmap64,--wrap=mprotect"), "").succeeded();
    host
});

/// `cargo test` builds the archive and does not put it in its place.
fn library() -> PathBuf {
    let directory = Path::new(env!("CARGO_BIN_EXE_fettle-lua")).parent().unwrap();
    let profile = directory.file_name().unwrap().to_str().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(ROOT).args(["build", "--quiet", "--lib", "--profile"]);
    assert!(cargo.arg(if profile == "debug" { "dev" } else { profile }).status().unwrap().success());
    directory.join("libfettle_lua.a")
}

fn host(scenario: &str) -> Outcome {
    run(guarded(&*HOST).arg(scenario), "").succeeded()
}

#[test]
fn its_hot_code_is_compiled() {
    let outcome = host("plain");
    assert_eq!(outcome.output, format!("0 {SUM}\n0 100000\n").repeat(3));
    assert!(outcome.statistic("functions run compiled") > 0);
}

#[test]
fn if_the_engine_cannot_compile_the_interpreter_carries_on() {
    let outcome = host("denied");
    assert_eq!(outcome.output, format!("0 {SUM}\n0 100000\n").repeat(3));
    assert!(outcome.statistic("failures") > 0);
    assert_eq!(outcome.statistic("functions run compiled"), 0);
}

#[test]
fn states_run_at_once_on_threads_with_small_stacks() {
    let output = host("threads").output;
    assert_eq!(
        [output.matches(&format!("0 {SUM}\n")).count(), output.matches("0 100000\n").count()],
        [12, 12]
    );
}

#[test]
fn its_allocator_can_refuse_and_gets_everything_back() {
    let refused = "4 not enough memory\n".repeat(2);
    assert_eq!(host("limit").output, format!("{refused}0 {SUM}\n0 bytes are left\n"));
}

#[test]
fn its_hook_can_yield() {
    assert_eq!(host("preemption").output, format!("100 {SUM}\n"));
}
