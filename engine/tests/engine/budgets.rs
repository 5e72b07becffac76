//! Budgets drop what is cold, and keep what is in use.

use fettle::{Config, Data, Engine, ErrorKind, Event, Function, Module, ModuleOptions, Tiering};

use crate::support::pins::*;
use crate::support::process::{assert_levels_off, isolated};
use crate::support::*;

const BUDGET: usize = 4096;

#[test]
fn a_code_budget_needs_reclamation() {
    let error = Engine::new(Config::new().with_code_budget(Some(BUDGET))).unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string()),
        (ErrorKind::Invalid, "a code budget needs reclamation".into())
    );
}

#[test]
fn cold_functions_lose_their_code_and_get_it_back() {
    in_both_modes(|mode| {
        for tiering in [Tiering::Auto, Tiering::Fast, Tiering::Opt] {
            let (evicted, note) = Log::new();
            let event =
                move |f: &Function, event| _ = (event == Event::Evicted).then(|| note(f.name().to_owned()));
            let config = mode(Hooks { event: Some(Box::new(event)), ..Hooks::default() }.config());
            let config = config.with_workers(0).with_hot_calls(20).with_tiering(tiering);
            let module = module_with(config.with_code_budget(Some(BUDGET)));
            // The hot callee is only ever called from generated code.
            let callee = "function @callee(%x: i64) -> i64 {\n inline never\n return 1\n}";
            module.load("test.fet", fet(callee)).unwrap();
            let hot = module.define(calling("hot", &["callee"])).unwrap();
            let cold: Vec<_> =
                (0..800).map(|i| module.define(adding(&format!("cold{i}"), i)).unwrap()).collect();
            let addresses: Vec<_> = cold.iter().map(Function::address).collect();
            for _ in 0..2 {
                for (i, function) in (0..).zip(&cold) {
                    assert_eq!([checked(function, 0), checked(&hot, 0)], [Ok(i), Ok(1)]);
                    assert!(module.engine().statistics().live_code_bytes() <= BUDGET as u64 * 5 / 4);
                }
            }
            let evicted = evicted.take();
            assert!(
                evicted.len() > 800 && evicted.iter().all(|name| name.starts_with("cold")),
                "{evicted:?}"
            );
            assert_eq!(module.engine().statistics().evictions(), evicted.len() as u64);
            assert_eq!((cold[0].tier(), cold[799].tier().is_some()), (None, true));
            assert!(cold.iter().map(Function::address).eq(addresses));
        }
    });
}

#[test]
fn nothing_is_evicted_within_the_budget() {
    let module = module_with(Config::new().with_reclamation(true).with_code_budget(Some(BUDGET)));
    let old = module.define(adding("old", 1)).unwrap();
    assert_eq!(checked(&old, 0), Ok(1));
    for i in 0..1000 {
        let function = module.define(adding("passing", i)).unwrap();
        assert_eq!(checked(&function, 0), Ok(i));
        function.remove();
    }
    assert_eq!((module.engine().statistics().evictions(), old.tier().is_some()), (0, true));
}

#[test]
fn a_function_may_be_evicted_while_it_runs() {
    in_both_modes(|mode| {
        let config = mode(Config::new().with_workers(0).with_hot_turns(50).with_code_budget(Some(0)));
        let engine = Engine::new(config).unwrap();
        let module = visitable(&engine, ModuleOptions::new());
        let main = module.define(summing("main", &["visit"])).unwrap();
        let on_visit = |i| call(&module.define(adding(&format!("f{i}"), i)).unwrap(), 0);
        let is_evicted = std::cell::Cell::new(false);
        let watching = |i| (is_evicted.set(is_evicted.get() || main.tier().is_none()), on_visit(i)).1;
        assert_eq!((visited(watching, || checked(&main, 200)), is_evicted.get()), (Ok(20_100), true));
        assert_eq!(checked(&main, 10), Ok(55));
    });
}

#[test]
fn sampling_levels_off() {
    isolated(|| {
        for budget in [0, 1 << 30] {
            let engine =
                Engine::new(Config::new().with_reclamation(true).with_code_budget(Some(budget))).unwrap();
            assert_levels_off(3000, |i| {
                let function = engine.module(ModuleOptions::new()).define(adding("f", i as i64)).unwrap();
                assert_eq!(checked(&function, 0), Ok(i as i64));
            });
        }
    });
}

/// A cached module of over 10,000 bytes.
fn cached(engine: &Engine, key: usize) -> Module {
    let build = |module: &Module| {
        module.define_data("data", &Data::zeroed(10_000))?;
        module.define(adding("f", key as i64)).map(drop)
    };
    engine.cached(key.to_le_bytes(), ModuleOptions::new(), build).unwrap()
}

#[test]
fn the_cache_drops_the_idle_modules_that_were_asked_for_longest_ago() {
    let engine = Engine::new(Config::new().with_cache_budget(Some(100_000))).unwrap();
    let held = cached(&engine, 0);
    let _importer = engine.module(ModuleOptions::new().with_import(&cached(&engine, 1)));
    for key in 3..100 {
        assert_eq!([2, key].map(|key| call_named(&cached(&engine, key), "f", 0)), [2, key as i64]);
        assert!(engine.statistics().live_cached_bytes() <= 110_000);
    }
    let before = engine.statistics();
    assert_eq!((before.cache_misses(), before.cache_evictions() + before.live_modules()), (100, 101));
    assert!(cached(&engine, 0) == held && (6..10).contains(&before.live_modules()));
    let misses = [1, 2, 99, 3].map(|key| (cached(&engine, key), engine.statistics().cache_misses()).1);
    assert_eq!(misses, [100, 100, 100, 101]);
}

#[test]
fn a_cached_module_is_weighed_as_it_grows() {
    let engine = Engine::new(Config::new()).unwrap();
    let (module, weight) = (cached(&engine, 0), || engine.statistics().live_cached_bytes());
    let others = || {
        let statistics = engine.statistics();
        statistics.live_ir_bytes() + statistics.live_code_bytes() + statistics.live_data_bytes()
    };
    let overhead = weight() - others();
    module.define_data("more", &Data::zeroed(500)).unwrap();
    assert_eq!((call_named(&module, "f", 0), weight()), (0, overhead + others()));
    engine.clear_cache();
    module.define(adding("g", 1)).unwrap();
    assert_eq!(weight(), 0);
}
