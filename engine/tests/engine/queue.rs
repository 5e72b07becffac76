//! Background compilation and the module cache. The unit tests try their interleavings.

use std::sync::mpsc::channel;

use fettle::{Config, Engine, Error, ErrorKind, Function, Module, ModuleOptions, Priority, Tier, When};

use crate::support::*;

fn queue(function: &Function, priority: Priority) {
    function.compile(Tier::Fast, When::Queued(priority)).unwrap();
}

#[test]
fn queued_functions_are_compiled_by_priority_unless_cancelled_or_gone() {
    let (compiled, log) = Log::new();
    let hooks = Hooks { event: Some(Box::new(move |f, _| log(f.name().to_owned()))), ..Hooks::default() };
    let module = module_with(hooks.config().with_workers(0));
    let names = ["low", "high", "cancelled", "removed", "called"];
    let [low, high, cancelled, removed, called] = names.map(|name| module.define(adding(name, 0)).unwrap());
    let dropped = module.engine().module(ModuleOptions::new()).define(adding("dropped", 0)).unwrap();
    [&low, &cancelled, &removed, &called, &dropped].into_iter().for_each(|f| queue(f, Priority::Low));
    queue(&high, Priority::High);

    assert_eq!([cancelled.cancel(), cancelled.cancel()], [true, false]);
    removed.remove();
    drop(dropped);
    call(&called, 0);
    module.engine().finish_queue();
    assert_eq!(compiled.take(), ["called", "high", "low"]);
}

#[test]
fn a_worker_compiles_with_signals_blocked_and_the_caller_supplies_the_body() {
    let (me, (sender, on_worker)) = (std::thread::current().id(), channel());
    let body = move |function: &Function| {
        assert_eq!(std::thread::current().id(), me);
        Ok(adding(function.name(), 1))
    };
    let event = move |_: &Function, _| {
        sender.send((std::thread::current().id() != me, os::can_be_interrupted())).unwrap();
    };
    let module =
        Hooks { body: Some(Box::new(body)), event: Some(Box::new(event)), ..Hooks::default() }.module();
    let function = module.declare("f", unary()).unwrap();
    queue(&function, Priority::Normal);
    assert_eq!(on_worker.recv(), Ok((true, false)));
    assert_eq!((function.tier(), call(&function, 1)), (Some(Tier::Fast), 2));
}

#[test]
fn workers_start_at_first_need_and_only_as_many_as_allowed() {
    process::isolated(|| {
        let mut engines = Vec::new();
        for workers in [0, 1, 3] {
            let before = os::threads();
            let module = module_with(Config::new().with_workers(workers));
            let functions: Vec<_> =
                (0..500).map(|i| module.define(adding(&format!("f{i}"), i)).unwrap()).collect();
            assert_eq!((call(&functions[7], 0), os::threads()), (7, before));

            module.compile(Tier::Fast, When::Queued(Priority::Normal)).unwrap();
            module.engine().finish_queue();
            assert!(functions.iter().all(|function| function.tier().is_some()));
            assert!((workers.min(1)..=workers).contains(&(os::threads() - before)));
            engines.push(module);
        }
    });
}

#[test]
fn callees_are_prefetched_on_request() {
    for is_wanted in [false, true] {
        let module = module_with(Config::new().with_prefetch_callees(is_wanted));
        let bodies =
            [calling("a", &["b", "bodiless"]), calling("b", &["c", "a"]), adding("c", 0), adding("d", 0)];
        let functions = bodies.map(|body| module.define(body).unwrap());
        module.declare("bodiless", unary()).unwrap();
        functions[0].compile(Tier::Fast, When::Now).unwrap();
        module.engine().finish_queue();
        assert_eq!(functions.map(|function| function.tier().is_some()), [true, is_wanted, is_wanted, false]);
        assert_eq!(module.engine().statistics().failures(), 0);
    }
}

fn fill(module: &Module) -> fettle::Result<()> {
    module.define(adding("f", 1)).map(drop)
}

#[test]
fn threads_share_one_build_of_a_cached_module() {
    let engine = Engine::new(Config::new()).unwrap();
    let ask = || (0..200u32).map(|key| engine.cached(key.to_le_bytes(), ModuleOptions::new(), fill).unwrap());
    let seen: [Vec<Module>; 4] = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| ask().collect())).map(|t| t.join().unwrap())
    });
    assert!(seen.iter().all(|modules| *modules == seen[0]));
    assert_eq!((engine.statistics().cache_misses(), engine.statistics().cache_hits()), (200, 600));
}

#[test]
fn a_cache_key_includes_the_options_and_the_imports() {
    let engine = Engine::new(Config::new()).unwrap();
    let [first, second] = [(); 2].map(|()| engine.module(ModuleOptions::new()));
    let plain = ModuleOptions::new;
    let options = [
        plain(),
        plain().with_process_symbols(false),
        plain().with_import(&first),
        plain().with_import(&second),
    ];
    for options in options.iter().chain(&options) {
        engine.cached("key", options.clone(), fill).unwrap();
    }
    assert_eq!((engine.statistics().cache_misses(), engine.statistics().live_modules()), (4, 6));

    let taken = engine.uncache("key", plain()).unwrap();
    assert_ne!(engine.cached("key", plain(), fill).unwrap(), taken);
    engine.clear_cache();
    assert_eq!((call_named(&taken, "f", 1), engine.statistics().live_modules()), (2, 3));
}

#[test]
fn a_build_that_fails_panics_or_needs_itself_caches_nothing() {
    let engine = Engine::new(Config::new()).unwrap();
    let cached =
        |build: &dyn Fn(&Module) -> fettle::Result<()>| engine.cached("key", ModuleOptions::new(), build);
    assert_eq!(cached(&|_| Err(Error::host("no"))).unwrap_err().to_string(), "no");
    assert_eq!(cached(&|_| cached(&fill).map(drop)).unwrap_err().kind(), ErrorKind::Cycle);
    let panicking = std::panic::AssertUnwindSafe(|| cached(&|_| std::panic::resume_unwind(Box::new(()))));
    assert!(std::panic::catch_unwind(panicking).is_err());
    assert_eq!(engine.statistics().live_modules(), 0);
    assert_eq!(call_named(&cached(&fill).unwrap(), "f", 1), 2);
}
