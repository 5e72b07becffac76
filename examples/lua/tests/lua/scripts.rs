//! Written scripts, each of which presses on one part of the JIT.

use crate::support::{Lua, run};

fn prints_what_stock_lua_prints(arguments: &[&str]) {
    let stock = run(Lua::Stock.command().args(arguments), "").succeeded();
    for lua in [Lua::Off, Lua::On, Lua::Eager(5), Lua::Always] {
        let outcome = run(lua.command().arg("--jit-stats").args(arguments), "");
        if let Some(difference) = outcome.difference_from(&stock) {
            panic!("{arguments:?} with {lua:?} {difference}");
        }
        assert_eq!(outcome.statistic("failures"), 0, "{arguments:?} with {lua:?}");
        if lua != Lua::On {
            assert_eq!(
                outcome.statistic("functions run compiled") == 0,
                lua == Lua::Off,
                "{arguments:?} with {lua:?}"
            );
        }
    }
}

#[test]
fn arithmetic_is_exact_at_its_edges() {
    prints_what_stock_lua_prints(&["scripts/arithmetic.lua"]);
}

#[test]
fn both_collectors_see_what_compiled_code_does() {
    prints_what_stock_lua_prints(&["scripts/collection.lua"]);
}

#[test]
fn a_callee_that_is_being_collected_is_not_inlined() {
    prints_what_stock_lua_prints(&["scripts/dead_callee.lua"]);
}

#[test]
fn hot_frames_look_like_any_other() {
    prints_what_stock_lua_prints(&["scripts/frames.lua"]);
}

#[test]
fn wrong_guesses_exit_and_are_learnt_from() {
    prints_what_stock_lua_prints(&["scripts/guesses.lua"]);
}

#[test]
fn a_function_that_keeps_exiting_is_compiled_again_and_stops() {
    let script = "local function twice(x) return x + x end \
                  for i = 1, 100000 do twice(i) end for i = 1, 1000000 do twice(i % 2 == 0 and i or i / 2) end";
    let outcome = run(Lua::On.command().args(["--jit-stats", "-e", script]), "").succeeded();
    assert!((1..2000).contains(&outcome.statistic("exits")), "{}", outcome.errors);
    assert!(
        outcome.statistic("versions") > outcome.statistic("functions run compiled"),
        "{}",
        outcome.errors
    );
}

#[test]
fn a_hook_stops_an_endless_loop() {
    prints_what_stock_lua_prints(&["scripts/hooks.lua"]);
}

#[test]
fn runaway_recursion_gives_luas_own_error() {
    prints_what_stock_lua_prints(&["scripts/recursion.lua"]);
}

#[test]
fn the_benchmarks_give_their_checksums() {
    for (name, size) in [
        ("binary_trees", "8"),
        ("fannkuch", "7"),
        ("fib", "22"),
        ("json", "2"),
        ("mandelbrot", "80"),
        ("method_calls", "1000"),
        ("nbody", "5000"),
        ("spectral_norm", "50"),
    ] {
        prints_what_stock_lua_prints(&[&format!("../benchmarks/{name}.lua"), size]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn memory_levels_off_as_chunks_are_loaded_heated_and_dropped() {
    let chunks = if std::env::var_os("FETTLE_TEST_LONG").is_some() { 100_000 } else { 20_000 };
    let outcome = run(Lua::Eager(10).command().args(["--jit-stats", "chunks.lua", &chunks.to_string()]), "");
    let outcome = outcome.succeeded();
    assert!(outcome.statistic("functions run compiled") > chunks / 2, "{}", outcome.errors);
    let kibibytes: Vec<u64> = outcome.output.lines().map(|line| line.parse().unwrap()).collect();
    // A leak of 256 bytes a chunk exceeds this, or in the long run one of 48.
    assert!(kibibytes[3] < kibibytes[1] + 2000, "{kibibytes:?}");
}
