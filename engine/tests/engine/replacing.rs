//! A replaceable function runs its latest body, and calls that have begun finish in theirs.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use fettle::ir::{Builder, Signature};
use fettle::{Config, Engine, ErrorKind, Function, ModuleOptions, Tier, Tiering, When};

use crate::support::pins::*;
use crate::support::process::{assert_levels_off, isolated, repetitions, scaled};
use crate::support::*;

#[test]
fn only_a_replaceable_function_is_replaced_and_only_by_its_like() {
    let module = module();
    let plain = module.define(adding("plain", 1)).unwrap();
    for error in [plain.replace(adding("plain", 2)), plain.undefine()].map(Result::unwrap_err) {
        assert_eq!(error.kind(), ErrorKind::Contract);
        assert_eq!(error.to_string(), r#"function "plain" was not declared replaceable"#);
    }
    let function = module.declare_replaceable("f", unary()).unwrap();
    assert_eq!([plain.is_replaceable(), function.is_replaceable()], [false, true]);
    function.replace(adding("f", 3)).unwrap();

    let mut b = Builder::new("f", Signature::new(&[], &[]));
    b.ret(&[]);
    assert_eq!(function.replace(b.finish().unwrap()).unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(function.define(adding("f", 4)).unwrap_err().kind(), ErrorKind::Duplicate);
    assert_eq!([call(&plain, 0), call(&function, 0)], [1, 3]);
    function.remove();
    assert_eq!(function.replace(adding("f", 5)).unwrap_err().kind(), ErrorKind::Removed);
}

#[test]
fn callers_of_every_tier_run_the_latest_body() {
    in_both_modes(|mode| {
        for (tiering, reclamation) in
            [Tiering::Auto, Tiering::Fast, Tiering::Opt].map(|t| [(t, true), (t, false)]).concat()
        {
            let module =
                module_with(mode(tiering_at_once()).with_tiering(tiering).with_reclamation(reclamation));
            let function = module.declare_replaceable("f", unary()).unwrap();
            module.define(calling("middle", &["f", "f"])).unwrap();
            let (outer, address) =
                (module.define(summing("outer", &["middle"])).unwrap(), function.address());
            for amount in 0..5 {
                function.replace(adding("f", amount)).unwrap();
                assert_eq!([10; 3].map(|turns| checked(&outer, turns).unwrap()), [55 + 20 * amount; 3]);
            }
            assert_eq!(function.address(), address);
        }
    });
}

#[test]
fn without_reclamation_old_code_lasts_as_long_as_its_function() {
    let engine = Engine::new(Config::new()).unwrap();
    let function = visitable(&engine, ModuleOptions::new()).declare_replaceable("f", unary()).unwrap();
    function.replace(calling_then_adding("f", "visit", 100)).unwrap();
    let replace_and_call = |x| {
        function.replace(adding("f", 1)).unwrap();
        call(&function, x)
    };
    assert_eq!(visited(replace_and_call, || call(&function, 0)), 101);
    assert!(retired_bytes(&engine) > 0);
    function.remove();
    assert_eq!(engine.statistics().live_code_bytes(), 0);
}

#[test]
fn a_replacement_ends_a_failure_and_its_fallback() {
    let function = module().declare_replaceable("f", unary()).unwrap();
    function.set_fallback(Some(negate as _)).unwrap();
    for _ in 0..2 {
        function.replace(calling("f", &["missing"])).unwrap();
        assert_eq!((call(&function, 1), function.error().unwrap().kind()), (-1, ErrorKind::Undefined));
        function.replace(adding("f", 1)).unwrap();
        assert_eq!((function.error().is_none(), call(&function, 1)), (true, 2));
    }
}

#[test]
fn an_undefined_function_asks_again_and_drops_an_answer_that_was_on_its_way() {
    let asked = AtomicI64::new(0);
    let body = move |function: &Function| {
        let count = asked.fetch_add(1, SeqCst) + 1;
        if count == 2 {
            function.undefine()?;
        }
        Ok(adding("f", count))
    };
    let module = Hooks { body: Some(Box::new(body)), ..Hooks::default() }.module();
    let function = module.declare_replaceable("f", unary()).unwrap();
    assert_eq!([0; 2].map(|x| call(&function, x)), [1; 2]);
    function.undefine().unwrap();
    assert_eq!((function.tier(), module.engine().statistics().live_ir_bytes()), (None, 0));
    assert_eq!([0; 2].map(|x| call(&function, x)), [3; 2]);
}

#[test]
fn the_fault_of_an_old_body_is_not_held_against_the_new() {
    let resolve = |module: &fettle::Module, _: &str| {
        module.function("f").unwrap().replace(adding("f", 1)).unwrap();
        None
    };
    let module = Hooks { resolve: Some(Box::new(resolve)), ..Hooks::default() }.module();
    let function = module.declare_replaceable("f", unary()).unwrap();
    function.replace(calling("f", &["missing"])).unwrap();
    assert_eq!((checked(&function, 1), function.error().is_none()), (Ok(2), true));
}

#[test]
fn a_thread_that_is_parked_in_old_code_finishes_there_and_calls_new_code() {
    in_both_modes(|mode| {
        let engine = Engine::new(mode(Config::new().with_tiering(Tiering::Fast))).unwrap();
        let module = visitable(&engine, ModuleOptions::new());
        let [outer, inner] =
            ["outer", "inner"].map(|name| module.declare_replaceable(name, unary()).unwrap());
        outer.replace(calling("outer", &["inner", "visit", "inner"])).unwrap();
        inner.replace(adding("inner", 1)).unwrap();
        let gate = Barrier::new(2);
        let park = |x| [gate.wait(), gate.wait()].map(|_| x)[0];
        std::thread::scope(|scope| {
            let parked = scope.spawn(|| visited(park, || checked(&outer, 0)));
            gate.wait();
            outer.replace(adding("outer", 5)).unwrap();
            for amount in [10, 20, 30] {
                inner.replace(adding("inner", amount)).unwrap();
                assert_eq!([&outer, &inner].map(|f| checked(f, 0).unwrap()), [5, amount]);
            }
            let retired = retired_bytes(&engine);
            gate.wait();
            assert_eq!((parked.join().unwrap(), retired > 0), (Ok(31), true));
        });
        assert_eq!(retired_bytes(&engine), 0);
    });
}

#[test]
fn retired_fast_code_survives_its_counters_running_out() {
    in_both_modes(|mode| {
        type Retire = fn(&Function);
        let ways: [(Retire, u64); 4] = [
            (|f| f.replace(adding("f", 0)).unwrap(), 0),
            (|f| f.undefine().unwrap(), 0),
            (Function::remove, 0),
            // Its body is still the function's, so the loop moves up.
            (|f| f.compile(Tier::Opt, When::Now).unwrap(), 1),
        ];
        for (retire, moved_loops) in ways {
            let engine = Engine::new(mode(Config::new().with_workers(0).with_hot_turns(10))).unwrap();
            let function =
                visitable(&engine, ModuleOptions::new()).declare_replaceable("f", unary()).unwrap();
            function.replace(summing("f", &["visit"])).unwrap();
            let on_visit = |i| {
                (i == 100).then(|| retire(&function));
                engine.reclaim();
                i
            };
            assert_eq!(visited(on_visit, || checked(&function, 100)), Ok(5050));
            assert_eq!((engine.statistics().compiled_loops(), retired_bytes(&engine)), (moved_loops, 0));
        }
    });
}

#[test]
fn a_reused_address_never_runs_stale_code() {
    in_both_modes(|mode| {
        let module = module_with(mode(Config::new().with_hot_calls(50)));
        let function = module.declare_replaceable("f", unary()).unwrap();
        function.replace(adding("f", 0)).unwrap();
        let caller = module.define(calling("caller", &["f"])).unwrap();
        let (replaced, is_done) = (AtomicI64::new(0), AtomicBool::new(false));
        let check = |thread: &fettle::Thread| {
            let least = replaced.load(SeqCst);
            let result = unsafe { thread.enter(|| call(&caller, 0)) }.unwrap();
            assert!((least..=replaced.load(SeqCst) + 1).contains(&result), "{result} after {least}");
        };
        let keep_checking = || {
            let thread = module.engine().thread();
            while !is_done.load(SeqCst) {
                check(&thread);
            }
        };
        std::thread::scope(|scope| {
            let replacer = scope.spawn(|| {
                for amount in 1..repetitions(3000) as i64 {
                    function.replace(adding("f", amount)).unwrap();
                    replaced.store(amount, SeqCst);
                    check(&module.engine().thread());
                }
            });
            (0..2).for_each(|_| drop(scope.spawn(keep_checking)));
            let outcome = replacer.join();
            is_done.store(true, SeqCst);
            outcome.unwrap();
        });
    });
}

#[test]
fn reused_addresses_have_no_stale_unwind_data() {
    in_both_modes(|mode| {
        let module = module_with(mode(Config::new()));
        module.bind("throw", native::address("throw_integer")).unwrap();
        let function = module.declare_replaceable("f", unary()).unwrap();
        for round in 0..100 {
            let mut b = Builder::new("f", unary());
            let (slot, throw) = (b.stack_slot(16 << (round % 9), 16 << (round % 3)), b.address_of("throw"));
            b.store(b.param(0), slot);
            let thrown = b.load(fettle::ir::Type::I64, slot);
            let result = b.call(throw, &unary(), &[thrown]);
            b.ret(&result);
            function.replace(b.finish().unwrap()).unwrap();
            assert_eq!(module.engine().statistics().live_code_bytes(), 0);
            let twice = || [0, 0].map(|_| native::caller("catch_integer")(function.address(), round));
            assert_eq!(unsafe { module.engine().thread().enter(twice) }, Ok([round; 2]));
        }
    });
}

#[test]
fn replacing_levels_off() {
    isolated(|| {
        in_both_modes(|mode| {
            let module = module_with(mode(Config::new().with_workers(0).with_hot_calls(2)));
            let function = module.declare_replaceable("f", unary()).unwrap();
            let caller = module.define(calling("caller", &["f"])).unwrap();
            module.define(adding("leaf", 1)).unwrap();
            let thread = module.engine().thread();
            assert_levels_off(scaled(5000, 1_000_000), |i| {
                function.replace(calling_then_adding("f", "leaf", i as i64)).unwrap();
                // Now and then it is optimised too.
                for _ in 0..if i % 16 == 0 { 3 } else { 1 } {
                    assert_eq!(unsafe { thread.enter(|| call(&caller, 0)) }, Ok(i as i64 + 1));
                }
            });
        });
    });
}

#[test]
fn every_callback_may_replace_and_reclaim() {
    in_both_modes(|mode| {
        for workers in [0, 1, 4] {
            let other = Arc::new(std::sync::Mutex::new(None::<Function>));
            let (shared, (entered, log)) = (Arc::clone(&other), Log::new());
            let meddle = move |hook: &'static str| {
                let Some(other) = shared.lock().unwrap().clone() else { return };
                other.replace(adding("other", 1)).unwrap();
                assert_eq!(checked(&other, 1), Ok(2));
                other.module().engine().reclaim();
                log(hook);
            };
            let [body, trap, event, release] = [(); 4].map(|()| meddle.clone());
            let hooks = Hooks {
                body: Some(Box::new(move |_| (body("body"), Ok(summing("f", &[]))).1)),
                trap: Some(Box::new(move |_, _| trap("trap"))),
                event: Some(Box::new(move |f, _| _ = (f.name() == "f").then(|| event("event")))),
                release: Some(Box::new(move |_| release("release"))),
                ..Hooks::default()
            };
            let module = module_with(mode(hooks.config().with_workers(workers).with_hot_turns(5)));
            *other.lock().unwrap() = Some(module.declare_replaceable("other", unary()).unwrap());
            let function = module.declare_replaceable("f", unary()).unwrap();
            function.set_user_data(1);
            assert_eq!([100; 3].map(|x| checked(&function, x).unwrap()), [5050; 3]);
            module.engine().finish_queue();
            function.remove();
            assert!(checked(&function, 1).is_err());
            let entered = entered.take();
            assert!(["body", "trap", "event", "release"].iter().all(|hook| entered.contains(hook)));
            other.lock().unwrap().take();
        }
    });
}
