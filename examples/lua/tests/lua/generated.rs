//! Random programs print what they print in stock Lua.
//!
//! `FETTLE_SEEDS=0..100000` runs a long campaign.

use std::path::Path;

use crate::support::{Lua, run};

#[test]
fn random_programs_print_what_stock_lua_prints() {
    let seeds = std::env::var("FETTLE_SEEDS").unwrap_or("0..40".into());
    let (first, end) = seeds.split_once("..").expect("FETTLE_SEEDS is FIRST..END");
    let mut compiled = 0;
    for seed in first.parse::<u32>().unwrap()..end.parse().unwrap() {
        let body = run(Lua::Stock.command().args(["generator/generate.lua", &seed.to_string()]), "");
        let program = include_str!("../generator/prelude.lua").to_owned() + &body.succeeded().output;
        let stock = run(Lua::Stock.command().arg("-"), &program).succeeded();
        for lua in [Lua::Eager(2), Lua::Eager(10 + seed % 50), Lua::Always] {
            let outcome = run(lua.command().args(["--jit-stats", "-"]), &program);
            if let Some(difference) = outcome.difference_from(&stock) {
                let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{seed}.lua"));
                std::fs::write(&kept, &program).unwrap();
                panic!("{} with {lua:?} {difference}", kept.display());
            }
            assert_eq!(outcome.statistic("failures"), 0, "seed {seed} with {lua:?}");
            compiled += outcome.statistic("functions run compiled");
        }
    }
    assert!(compiled > 0);
}
