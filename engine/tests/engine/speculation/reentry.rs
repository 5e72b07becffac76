//! Handlers that use the engine under the code that called them.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fettle::{ModuleOptions, Priority, Thread, Tier, When};

use super::*;
use crate::support::process::isolated;

/// Polls and looks up each key from `n` down to 1, and then exits with `n` as a `ref` and an embedded 1,000.
const EVERY_HANDLER: &str = "
function @f(%flag: context i64) -> i64 {
    %is_entered, %n = entry 1(i64)
    %object = int_to_ref %n
    jump again(%n)
again(%key: i64):
    poll 0
    %value = inline_cache %key, 0
    %next = sub %value, 1
    branch %next, again(%next), done
done:
    %constant = embedded 1000
    exit 0(%object, %constant)
}";

type Entry = extern "C-unwind" fn(&i32, i64) -> i64;

/// Each key is its own value, and the exit gives the sum of its two.
fn handlers(on_exit_and_poll: impl Fn(&Function) + Clone + Send + Sync + 'static) -> Handlers {
    let on_poll = on_exit_and_poll.clone();
    let exit = Handlers::on_exit(move |function, exit| {
        on_exit_and_poll(function);
        exit.results()[0].set(exit.values().iter().map(|value| value.get()).sum());
    });
    Handlers {
        poll: Some(Arc::new(move |function, _| on_poll(function))),
        miss: Some(Arc::new(|_, miss| CacheAnswer::Keep(miss.key()))),
        ..exit
    }
}

#[test]
fn every_handler_may_compile_with_any_number_of_workers() {
    static COMPILED: AtomicUsize = AtomicUsize::new(0);
    fn compile(function: &Function) {
        let (module, name) = (function.module(), format!("g{}", COMPILED.fetch_add(1, Relaxed)));
        let other = module.define(adding(&name, 1)).unwrap();
        other.compile(Tier::Opt, When::Queued(Priority::High)).unwrap();
        module.function("entry").unwrap().compile(Tier::Opt, When::Now).unwrap();
        function.compile(Tier::Opt, When::Queued(Priority::Low)).unwrap();
        module.engine().finish_queue();
        assert_eq!((other.tier(), function.tier(), call(&other, 1)), (Some(Tier::Opt), Some(Tier::Opt), 2));
    }
    isolated(|| {
        let miss =
            |function: &Function, miss: &CacheMiss| (compile(function), CacheAnswer::Once(miss.key())).1;
        let handlers = Handlers { miss: Some(Arc::new(miss)), ..handlers(compile) };
        for workers in [0, 1, 4] {
            let f = load(&handlers.module(tiering_at_once().with_workers(workers)), EVERY_HANDLER);
            let entry: Entry = unsafe { f.define_entry(1, "entry").unwrap().cast() };
            assert_eq!((entry(&1, 3), COMPILED.swap(0, Relaxed)), (1003, 3 + 3 + 1));
        }
    });
}

#[test]
fn code_runs_on_while_its_handlers_remove_it_renew_the_pin_reuse_memory_and_collect() {
    thread_local!(static TOKEN: RefCell<Option<Thread>> = const { RefCell::new(None) });
    fn meddle(function: &Function, removes: bool) {
        let engine = function.module().engine();
        function.inline_caches().iter().for_each(|cache| cache.reset());
        if removes {
            function.module().functions().iter().for_each(Function::remove);
        }
        for _ in 0..3 {
            TOKEN.with_borrow(|token| unsafe { token.as_ref().unwrap().renew_pin() }.unwrap());
            engine.reclaim();
        }
        let other = engine.module(ModuleOptions::new());
        (0..20).for_each(|amount| drop(other.define(adding(&format!("g{amount}"), amount)).unwrap()));
        other.compile(Tier::Fast, When::Now).unwrap();
        engine.thread().walk_roots(|root| root.set(root.get() + 1)).unwrap();
        engine.walk_embedded(|root| root.set(root.get() + 1));
    }
    let tiers = [Tiering::Fast, Tiering::Opt].map(|tiering| Config::new().with_tiering(tiering));
    for config in tiers.into_iter().chain([tiering_at_once()]) {
        pins::in_both_modes(|reclaiming| {
            for removes in [false, true] {
                let config = reclaiming(config.clone()).with_code_budget(Some(0));
                let f =
                    load(&handlers(move |function| meddle(function, removes)).module(config), EVERY_HANDLER);
                let (engine, entry) = (f.module().engine(), f.define_entry(1, "entry").unwrap());
                let (token, enter) = (engine.thread(), unsafe { entry.cast::<Entry>() });
                token.pin();
                TOKEN.set(Some(token));
                drop((f, entry));
                // Ten polls and the exit each move both references.
                assert_eq!(enter(&1, 10), (10 + 11) + (1000 + 11));
                TOKEN.set(None);
                engine.reclaim();
                let statistics = engine.statistics();
                assert!(statistics.iter().all(|(name, count)| !name.starts_with("live_") || count == 0));
            }
        });
    }
}
