//! Both sides of a `fork` keep a working engine.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::sync::{Barrier, Mutex};

use fettle::{Config, Engine, Function, Module, ModuleOptions, Priority, Tier, When};

use crate::support::os::{fork, threads, wait};
use crate::support::process::isolated;
use crate::support::*;

/// Compiles, patches and frees, in the foreground and in the background.
fn churn(engine: &Engine, amount: i64) {
    let module = engine.module(ModuleOptions::new());
    let caller = module.define(calling("caller", &["a", "b"])).unwrap();
    module.define(adding("a", amount)).unwrap().compile(Tier::Fast, When::Queued(Priority::High)).unwrap();
    module.define(adding("b", amount)).unwrap();
    assert_eq!([call(&caller, 0), call(&caller, 1)], [2 * amount, 2 * amount + 1]);
}

#[test]
fn a_fork_in_mid_compile_harms_neither_side() {
    isolated(|| {
        let (module, before) = (module_with(Config::new().with_workers(1)), threads());
        // The worker starts now, so that the thread that forks is the newest; see below.
        churn(&module.engine(), 0);
        assert_eq!(threads(), before + 1);
        let (engine, is_done) = (module.engine(), AtomicBool::new(false));
        let each_side = |round: i64, caller: &Function, callee: &Function, amount| {
            callee.define(adding(callee.name(), amount)).unwrap();
            for _ in 0..5 {
                churn(&engine, round + amount);
                assert_eq!(call(caller, round), round + amount);
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| (0..).take_while(|_| !is_done.load(Relaxed)).for_each(|i| churn(&engine, i)));
            }
            let forks = scope.spawn(|| {
                for round in 0..50 {
                    let callee = module.declare(format!("callee{round}"), unary()).unwrap();
                    let caller = module.define(calling(&format!("caller{round}"), &[callee.name()])).unwrap();
                    caller.compile(Tier::Fast, When::Now).unwrap();
                    let child = fork(|| {
                        each_side(round, &caller, &callee, 1000);
                        engine.finish_queue();
                        caller.remove();
                        callee.remove();
                    });
                    each_side(round, &caller, &callee, 2000);
                    assert!(wait(child).success());
                    assert_eq!(call(&caller, 0), 2000);
                }
            });
            let outcome = forks.join();
            is_done.store(true, Relaxed);
            outcome.unwrap();
        });
    });
}

#[test]
fn workers_start_again_in_the_child() {
    isolated(|| {
        let (sender, compiled) = channel();
        let compiled = Mutex::new(compiled);
        let module =
            Hooks { event: Some(Box::new(move |_, _| sender.send(()).unwrap())), ..Hooks::default() }
                .module();
        let compile_on_worker = |module: &Module, name| {
            module
                .define(adding(name, 0))
                .unwrap()
                .compile(Tier::Fast, When::Queued(Priority::Normal))
                .unwrap();
            compiled.lock().unwrap().recv().unwrap();
            module.engine().finish_queue();
        };
        compile_on_worker(&module, "before");
        let mut owner = Some(module);
        // QEMU aborts when a forked child starts a thread, unless it was the newest thread that forked.
        let in_child = || compile_on_worker(&owner.take().unwrap(), "child");
        let child = std::thread::scope(|scope| scope.spawn(|| fork(in_child)).join().unwrap());
        compile_on_worker(&owner.unwrap(), "parent");
        assert!(wait(child).success());
    });
}

#[test]
fn the_child_does_not_wait_for_a_build_that_another_thread_had_started() {
    isolated(|| {
        let (engine, gate) = (Engine::new(Config::new()).unwrap(), Barrier::new(2));
        let slow = |_: &Module| {
            gate.wait();
            gate.wait();
            Ok(())
        };
        std::thread::scope(|scope| {
            scope.spawn(|| engine.cached("key", ModuleOptions::new(), slow).unwrap());
            gate.wait();
            let status = wait(fork(|| _ = engine.cached("key", ModuleOptions::new(), |_| Ok(())).unwrap()));
            gate.wait();
            assert!(status.success());
        });
    });
}
