//! Pins put off all freeing, and no longer than they must.

use std::sync::Barrier;

use fettle::ir::TrapCode;
use fettle::{Config, Data, Engine, ErrorKind, Escape, Function, Module, ModuleOptions, Tier, Tiering};

use crate::support::pins::*;
use crate::support::process::{assert_levels_off, isolated};
use crate::support::*;

/// A module whose code can call `visit`, and the user data that is released.
fn releasing(mode: impl Fn(Config) -> Config) -> (Engine, Module, Log<usize>) {
    let (released, note) = Log::new();
    let config = Hooks { release: Some(Box::new(note)), ..Hooks::default() }.config();
    let engine = Engine::new(mode(config.with_workers(0))).unwrap();
    let module = visitable(&engine, ModuleOptions::new());
    (engine, module, released)
}

fn tagged(function: fettle::Result<Function>, user_data: usize) -> Function {
    function.inspect(|function| function.set_user_data(user_data)).unwrap()
}

fn remove_one(module: &Module, user_data: usize) {
    tagged(module.define(adding("gone", 0)), user_data).remove();
}

#[test]
fn pins_nest_and_keep_only_what_they_could_have_seen() {
    in_both_modes(|mode| {
        let (engine, module, released) = releasing(mode);
        let (early, late) = (engine.thread(), engine.thread());
        let reclaimed = || (engine.reclaim(), released.take()).1;
        remove_one(&module, 1);
        assert_eq!(released.take(), [1]);

        early.pin();
        remove_one(&module, 2);
        early.pin();
        late.pin();
        remove_one(&module, 3);
        early.unpin().unwrap();
        assert_eq!(reclaimed(), []);
        early.unpin().unwrap();
        assert_eq!(reclaimed(), [2]);
        drop(late);
        assert_eq!(released.take(), [3]);
    });
}

#[test]
fn breaches_are_errors() {
    for config in [Config::new(), Config::new().with_reclamation(true)] {
        let thread = Engine::new(config).unwrap().thread();
        let errors = [thread.unpin(), unsafe { thread.renew_pin() }, thread.restore_pins(1)];
        assert_eq!(errors.map(|error| error.unwrap_err().kind()), [ErrorKind::Contract; 3]);
        assert_eq!(thread.pin_mark(), 0);
    }
    let function = module_with(Config::new().with_reclamation(true)).define(adding("f", 1)).unwrap();
    // The checked call of another engine pins nothing in this one.
    let escape = unsafe { module().engine().thread().enter(|| call(&function, 1)) }.unwrap_err();
    assert!(matches!(&escape, Escape::Trap(_, trap) if trap.code() == TrapCode::NOT_PINNED));
    assert_eq!(escape.to_string(), r#"call without a pin in function "f""#);
    assert_eq!(checked(&function, 1), Ok(2));
}

#[test]
fn a_function_may_be_removed_under_a_parked_thread() {
    let test = |mode: &dyn Fn(Config) -> Config| {
        let (engine, module, released) = releasing(mode);
        let function = tagged(module.define(calling_then_adding("f", "visit", 5)), 1);
        let (pointer, gate): (Unary, _) = (unsafe { function.cast() }, Barrier::new(2));
        let park = |x| [gate.wait(), gate.wait()].map(|_| x)[0];
        std::thread::scope(|scope| {
            let parked = scope.spawn(|| visited(park, || unsafe { engine.thread().enter(|| pointer(1)) }));
            gate.wait();
            function.remove();
            drop(function);
            // It would take the old code's place.
            assert_eq!(checked(&module.define(calling_then_adding("f", "visit", 9)).unwrap(), 1), Ok(10));
            engine.reclaim();
            let early = released.take();
            gate.wait();
            assert_eq!((parked.join().unwrap(), early), (Ok(6), vec![]));
        });
        assert_eq!((released.take(), retired_bytes(&engine)), (vec![1], 0));
    };
    in_both_modes(test);
    if os::HAS_DEBUGGER {
        test(&|config| debugged(config.with_reclamation(true)).unwrap());
    }
}

#[test]
fn a_dropped_module_goes_on_working_under_a_pin_renewed_or_not() {
    let text = "
        import @visit(i64) -> i64
        import @leaf(i64) -> i64
        data @word writable { i64 100 }
        private function @later(%x: i64) -> i64 {
            %word: i64 = load [@word]
            %sum = add %x, %word
            tail_call @leaf(%sum)
        }
        function @f(%x: i64) -> i64 {
            %y = call @visit(%x)
            %z = call @later(%y)
            return %z
        }";
    in_both_modes(|mode| {
        for renews in [false, true] {
            let (engine, library, released) = releasing(mode);
            tagged(library.define(adding("leaf", 10)), 1);
            let module = engine.module(ModuleOptions::new().with_import(&library));
            module.load("test.fet", fet(text)).unwrap();
            let (thread, pointer): (_, Unary) =
                (engine.thread(), unsafe { module.function("f").unwrap().cast() });
            thread.pin();
            drop((library, module));
            let on_visit = |x| {
                renews.then(|| unsafe { thread.renew_pin() }.unwrap());
                engine.reclaim();
                x
            };
            assert_eq!((visited(on_visit, || pointer(1)), released.take()), (111, vec![]));
            thread.unpin().unwrap();
            engine.reclaim();
            assert_eq!(released.take(), [1]);
            let live: Vec<_> =
                engine.statistics().iter().filter(|(name, _)| name.starts_with("live_")).collect();
            assert!(live.iter().all(|&(_, amount)| amount == 0), "{live:?}");
        }
    });
}

#[test]
fn superseded_and_withdrawn_code_is_freed() {
    in_both_modes(|mode| {
        let (engine, module, released) = releasing(|config| mode(config).with_hot_calls(2).with_hot_turns(5));
        let leaf = tagged(module.define(adding("leaf", 1)), 1);
        leaf.set_fallback(Some(negate as _)).unwrap();
        let caller = module.define(summing("caller", &["leaf"])).unwrap();
        let thread = engine.thread();
        thread.pin();
        assert_eq!([10; 4].map(|x| call(&caller, x)), [65; 4]);
        assert_eq!((caller.tier(), engine.statistics().compiled_loops()), (Some(Tier::Opt), 1));
        assert!(retired_bytes(&engine) > 0);
        thread.unpin().unwrap();
        assert_eq!(retired_bytes(&engine), 0);

        // The caller lives on, but its copy does not.
        leaf.remove();
        assert_eq!((released.take(), engine.statistics().live_code_bytes()), (vec![1], 0));
        assert_eq!([10; 4].map(|x| checked(&caller, x).unwrap()), [-55; 4]);
    });
}

#[test]
fn a_renewal_keeps_the_code_on_its_stack_and_nothing_else() {
    in_both_modes(|mode| {
        let (engine, module, released) = releasing(|config| mode(config).with_tiering(Tiering::Opt));
        let inlined = tagged(module.define(calling_then_adding("inlined", "visit", 1)), 1);
        let outer = tagged(module.define(calling_then_adding("outer", "inlined", 10)), 2);
        let thread = engine.thread();
        let on_visit = |x| {
            [&inlined, &outer].into_iter().for_each(Function::remove);
            remove_one(&module, 3);
            unsafe { thread.renew_pin() }.unwrap();
            assert_eq!(released.take(), [3]);
            x
        };
        thread.pin();
        assert_eq!(visited(on_visit, || call(&outer, 0)), 11);
        engine.reclaim();
        assert_eq!(released.take(), []);
        unsafe { thread.renew_pin() }.unwrap();
        assert_eq!(released.take(), [1, 2]);
    });
}

#[test]
fn a_renewal_inside_a_first_call_keeps_the_code_that_it_is_about_to_enter() {
    in_both_modes(|mode| {
        thread_local!(static THREAD: std::cell::OnceCell<fettle::Thread> = const { std::cell::OnceCell::new() });
        let event = |function: &Function, _| {
            function.undefine().unwrap();
            THREAD.with(|thread| unsafe { thread.get().unwrap().renew_pin() }.unwrap());
            assert!(retired_bytes(&function.module().engine()) > 0);
        };
        let module = module_with(mode(Hooks { event: Some(Box::new(event)), ..Hooks::default() }.config()));
        let function = module.declare_replaceable("f", unary()).unwrap();
        function.replace(adding("f", 1)).unwrap();
        let run = |thread: &std::cell::OnceCell<_>| unsafe {
            thread.get_or_init(|| module.engine().thread()).enter(|| call(&function, 1))
        };
        assert_eq!(std::thread::scope(|scope| scope.spawn(|| THREAD.with(run)).join().unwrap()), Ok(2));
    });
}

#[test]
fn memory_levels_off_under_a_main_loop_that_never_returns() {
    isolated(|| {
        in_both_modes(|mode| {
            let (engine, module, _) = releasing(|config| mode(config).with_hot_turns(5));
            let [main, step] =
                ["main", "step"].map(|name| module.declare_replaceable(name, unary()).unwrap());
            main.replace(summing("main", &["visit", "step"])).unwrap();
            step.replace(adding("step", 0)).unwrap();
            let thread = engine.thread();
            let cycle = |i: usize| {
                step.replace(adding("step", i as i64)).unwrap();
                assert_eq!(call(&step, 0), i as i64);
                unsafe { thread.renew_pin() }.unwrap();
            };
            // By then the loop has moved up, so the frames of two pieces of retired code are on the stack.
            let on_visit = |turn| {
                if turn == 50 {
                    main.undefine().unwrap();
                    assert_levels_off(3000, cycle);
                    step.replace(adding("step", 1)).unwrap();
                }
                turn
            };
            assert_eq!(visited(on_visit, || unsafe { thread.enter(|| call(&main, 100)) }), Ok(5050 + 50));
            assert_eq!(engine.statistics().compiled_loops(), 1);
        });
    });
}

#[test]
fn pins_that_are_skipped_end_at_a_mark_or_a_checked_call() {
    in_both_modes(|mode| {
        let (engine, module, released) = releasing(mode);
        let function = module.define(calling("f", &["visit"])).unwrap();
        let (thread, jump_out) = (engine.thread(), native::leaver("jump_out"));
        let pin_and = |leave: &dyn Fn() -> i64| {
            thread.pin();
            remove_one(&module, 1);
            leave()
        };
        let reclaimed = || (engine.reclaim(), released.take()).1;

        let mark = thread.pin_mark();
        thread.pin();
        let jumped =
            visited(|_| pin_and(&|| jump_out(0)), || native::caller("catch_jump")(function.address(), 7));
        assert_eq!((jumped, thread.pin_mark(), reclaimed()), (7, 2, vec![]));
        thread.restore_pins(mark).unwrap();
        assert_eq!(reclaimed(), [1]);

        let enter = || unsafe { thread.enter(|| call(&function, 0)) };
        let thrown = visited(|_| pin_and(&|| unsafe { fettle::throw(1, 2) }), enter);
        assert_eq!((thrown, reclaimed()), (Err(Escape::Exception { tag: 1, payload: 2 }), vec![1]));

        let catch = || std::panic::catch_unwind(std::panic::AssertUnwindSafe(enter)).is_err();
        assert!(visited(|_| pin_and(&|| std::panic::resume_unwind(Box::new(()))), catch));
        assert_eq!((thread.pin_mark(), reclaimed()), (0, vec![1]));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_keeps_its_own_pins_and_forgets_those_of_other_threads() {
    isolated(|| {
        in_both_modes(|mode| {
            let (engine, module, released) = releasing(mode);
            let reclaimed = || (engine.reclaim(), released.take()).1;
            let pinned_elsewhere = || {
                let thread = engine.thread();
                std::thread::spawn(|| (thread.pin(), thread).1).join().unwrap()
            };
            let other = pinned_elsewhere();
            remove_one(&module, 1);
            let (own, fiber) = (engine.thread(), pinned_elsewhere());
            unsafe { fiber.renew_pin() }.unwrap();
            remove_one(&module, 2);
            own.pin();
            remove_one(&module, 3);
            let child = os::fork(|| {
                assert_eq!(reclaimed(), [1]);
                fiber.unpin().unwrap();
                assert_eq!(reclaimed(), [2]);
                // The token that was left behind starts afresh.
                other.pin();
                remove_one(&module, 4);
                own.unpin().unwrap();
                assert_eq!((other.pin_mark(), reclaimed()), (1, vec![3]));
            });
            assert!(os::wait(child).success());
            assert_eq!(reclaimed(), []);
        });
    });
}

#[test]
fn many_tokens_put_off_freeing_only_for_a_while() {
    let (engine, module, released) = releasing(|config| config.with_reclamation(true));
    let tokens: Vec<_> = (0..6400).map(|_| engine.thread()).collect();
    (1..=1000).for_each(|user_data| remove_one(&module, user_data));
    let early = released.take().len();
    drop(tokens);
    assert!(early >= 900 && early + released.take().len() == 1000);
}

#[test]
fn a_long_chain_of_imports_is_reclaimed_without_recursion() {
    let engine = Engine::new(Config::new().with_reclamation(true)).unwrap();
    let import = |last, _| engine.module(ModuleOptions::new().with_import(&last));
    let thread = engine.thread();
    thread.pin();
    drop((0..20_000).fold(engine.module(ModuleOptions::new()), import));
    assert_eq!(engine.statistics().live_modules(), 20_001);
    drop(thread);
    assert_eq!(engine.statistics().live_modules(), 0);
}

#[test]
fn engines_that_are_dropped_under_a_pin_level_off() {
    isolated(|| {
        assert_levels_off(300, |_| {
            let module = module_with(Config::new().with_reclamation(true).with_workers(0));
            module.define_data("data", &Data::zeroed(100)).unwrap();
            let pointer: Unary = unsafe { module.define(adding("f", 1)).unwrap().cast() };
            let thread = module.engine().thread();
            thread.pin();
            drop(module);
            assert_eq!(pointer(1), 2);
        });
    });
}
