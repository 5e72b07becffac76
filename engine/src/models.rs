//! Model checks of publishing, invalidating and reclaiming. They run the real engine and its code under shuttle's schedules.
//!
//! Shuttle gives all operations one order, so these check the protocols and not the fences.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use shuttle::rand::RngCore;
use shuttle::thread::{JoinHandle, spawn, yield_now};

use crate::ir::{Body, Builder, Signature, Type};
use crate::sync::model;
use crate::{
    Config, Engine, Escape, Function, Host, Module, ModuleOptions, Result, Thread, Tier, Tiering, When,
};

#[derive(Default)]
struct Hooks {
    /// What a body that is asked for gives.
    answer: AtomicUsize,
    releases: AtomicUsize,
}

impl Host for Hooks {
    fn body(&self, _: &Function) -> Result<Body> {
        let answer = self.answer.load(SeqCst);
        yield_now();
        Ok(pausing(answer))
    }

    fn release(&self, _: usize) {
        self.releases.fetch_add(1, SeqCst);
    }
}

/// What generated code passes to [`pause`].
struct Caller {
    thread: Thread,
    hooks: Arc<Hooks>,
    renews: bool,
}

/// Lets other threads run, and checks that they free nothing which is in use.
extern "C-unwind" fn pause(Caller { thread, hooks, renews }: &Caller) {
    if *renews {
        // SAFETY: the token's one call is on this stack.
        unsafe { thread.renew_pin() }.unwrap();
    }
    yield_now();
    let frames = fettle_runtime::frames();
    let version = frames.iter().find_map(|frame| thread.engine.versions.at(frame.function));
    assert!(version.expect("the code is freed").record().module.strong_count() > 0, "the module is freed");
    assert_eq!(hooks.releases.load(SeqCst), 0);
}

/// A body that calls `callee` with its argument, and gives `answer`.
fn calling(name: &str, callee: &str, answer: usize) -> Body {
    let mut b = Builder::new(name, signature());
    let callee = b.address_of(callee);
    b.call(callee, &signature(), &[b.param(0)]);
    let answer = b.int(Type::I64, answer as i64);
    b.ret(&[answer]);
    b.finish().unwrap()
}

/// A body that gives what `callee` gives.
fn passing_on(name: &str, callee: &str) -> Body {
    let mut b = Builder::new(name, signature());
    let callee = b.address_of(callee);
    let results = b.call(callee, &signature(), &[b.param(0)]);
    b.ret(&results);
    b.finish().unwrap()
}

fn pausing(answer: usize) -> Body {
    calling("f", "pause", answer)
}

fn signature() -> Signature {
    Signature::new(&[Type::I64], &[Type::I64])
}

/// Lets the other threads get anywhere in their work, which takes far more steps than a change does.
fn dawdle() {
    (0..shuttle::rand::thread_rng().next_u32() % 100).for_each(|_| yield_now());
}

#[derive(Clone)]
struct World {
    engine: Engine,
    hooks: Arc<Hooks>,
    /// The function that callers call, or 0.
    entry: Arc<AtomicUsize>,
}

impl World {
    fn new(config: Config) -> (Self, Module) {
        let hooks = Arc::new(Hooks::default());
        let engine = Engine::new(config.with_reclamation(true).with_host(hooks.clone())).unwrap();
        let module = engine.module(ModuleOptions::new());
        module.bind("pause", pause as _).unwrap();
        (Self { engine, hooks, entry: Arc::default() }, module)
    }

    fn publish(&self, function: Result<Function>) -> Function {
        function.inspect(|function| self.entry.store(function.address().expose_provenance(), SeqCst)).unwrap()
    }

    fn call(&self, renews: bool) -> Result<Option<usize>, Escape> {
        let caller = Caller { thread: self.engine.thread(), hooks: Arc::clone(&self.hooks), renews };
        // SAFETY: the entry has this type, and is read under the pin.
        unsafe {
            caller.thread.enter(|| {
                let entry: Option<extern "C-unwind" fn(&Caller) -> usize> =
                    std::mem::transmute(self.entry.load(SeqCst));
                yield_now();
                entry.map(|entry| entry(&caller))
            })
        }
    }

    /// Two threads, of which one renews its pins.
    fn callers(&self, work: fn(&Self, bool)) -> [JoinHandle<()>; 2] {
        [false, true].map(|renews| {
            let world = self.clone();
            spawn(move || work(&world, renews))
        })
    }

    /// Waits for the threads, and checks that only current code is left.
    fn finish(&self, threads: [JoinHandle<()>; 2]) {
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        self.engine.finish_queue();
        let statistics = self.engine.statistics();
        assert_eq!(statistics.live_code_bytes(), statistics.live_current_code_bytes());
    }
}

#[test]
fn a_call_runs_no_body_older_than_the_latest_replacement() {
    model(|| {
        let (world, module) = World::new(Config::new().with_tiering(Tiering::Fast));
        let function = world.publish(module.declare_replaceable("f", signature()));
        let callers = world.callers(|world, renews| {
            let [first, second] = [(); 2].map(|()| world.call(renews).unwrap());
            assert!(first <= second);
        });
        dawdle();
        world.hooks.answer.store(1, SeqCst);
        function.undefine().unwrap();
        assert_eq!(world.call(false), Ok(Some(1)));
        function.replace(pausing(2)).unwrap();
        assert_eq!(world.call(false), Ok(Some(2)));
        world.finish(callers);
    });
}

#[test]
fn promotion_by_a_worker_races_with_replacement() {
    model(|| {
        let (world, module) = World::new(Config::new().with_hot_calls(1));
        let function = world.publish(module.declare_replaceable("f", signature()));
        let callers = world.callers(|world, renews| (0..2).for_each(|_| _ = world.call(renews).unwrap()));
        function.replace(pausing(1)).unwrap();
        assert_eq!(world.call(false), Ok(Some(1)));
        world.finish(callers);
        assert_eq!(world.call(false), Ok(Some(1)));
        world.engine.finish_queue();
    });
}

#[test]
fn a_replacement_that_races_with_inlining_leaves_no_copy_in_use() {
    model(|| {
        let (world, module) = World::new(Config::new().with_tiering(Tiering::Opt));
        let function = module.declare_replaceable("f", signature()).unwrap();
        function.define(pausing(0)).unwrap();
        module.define(passing_on("middle", "f")).unwrap();
        world.publish(module.define(passing_on("outer", "middle")));
        let callers = world.callers(|world, renews| _ = world.call(renews).unwrap());
        for answer in [1, 2] {
            dawdle();
            function.replace(pausing(answer)).unwrap();
            assert_eq!(world.call(false), Ok(Some(answer)));
        }
        world.finish(callers);
        assert_eq!(world.call(false), Ok(Some(2)));
    });
}

#[test]
fn an_invalidation_that_races_with_compiling_diverts_all_later_calls() {
    fn race(config: Config) {
        let (world, module) = World::new(config.with_hot_calls(1).with_workers(0));
        let assumption = module.assumption("holds").unwrap();
        let mut b = Builder::new("f", signature());
        let (invalid, zero, one) = (b.block(), b.int(Type::I64, 0), b.int(Type::I64, 1));
        b.assume("holds", invalid);
        b.ret(&[zero]);
        b.switch_to(invalid);
        b.ret(&[one]);
        world.publish(module.define(b.finish().unwrap()));
        let callers = world.callers(|world, _| _ = world.call(false).unwrap());
        dawdle();
        assumption.invalidate().unwrap();
        assert_eq!(world.call(false), Ok(Some(1)));
        world.finish(callers);
        assert_eq!(world.call(false), Ok(Some(1)));
    }
    model(|| race(Config::new()));
    model(|| race(Config::new().with_code_patching(false)));
}

#[test]
fn a_dropped_module_works_until_its_callers_have_left() {
    model(|| {
        let (world, module) = World::new(Config::new().with_tiering(Tiering::Fast));
        module.define(pausing(1)).unwrap().set_user_data(1);
        world.publish(module.define(calling("outer", "f", 2)));
        let callers =
            world.callers(|world, renews| assert!(matches!(world.call(renews), Ok(None | Some(2)))));
        dawdle();
        world.entry.store(0, SeqCst);
        drop(module);
        world.finish(callers);
        assert_eq!((world.hooks.releases.load(SeqCst), world.engine.statistics().live_modules()), (1, 0));
    });
}

#[test]
fn a_removed_function_is_released_after_its_last_copy_has_run() {
    model(|| {
        let (world, module) = World::new(Config::new().with_tiering(Tiering::Opt));
        let callee = module.define(pausing(1)).unwrap();
        callee.set_user_data(1);
        let outer = world.publish(module.define(calling("outer", "f", 2)));
        outer.compile(Tier::Fast, When::Now).unwrap();
        let optimizer = spawn(move || outer.compile(Tier::Opt, When::Now).unwrap());
        // It takes the calls that come too late.
        extern "C" fn fallback() {}
        callee.set_fallback(Some(fallback as _)).unwrap();
        let callers = world.callers(|world, renews| assert_eq!(world.call(renews), Ok(Some(2))));
        dawdle();
        callee.remove();
        optimizer.join().unwrap();
        world.finish(callers);
        assert_eq!(world.hooks.releases.load(SeqCst), 1);
        // A copy would pause, and object to the release.
        assert_eq!(world.call(false), Ok(Some(2)));
    });
}

#[test]
fn eviction_races_with_calls() {
    model(|| {
        let (world, module) = World::new(Config::new().with_tiering(Tiering::Fast).with_code_budget(Some(0)));
        world.publish(module.define(pausing(1))).compile(Tier::Fast, When::Now).unwrap();
        let callers = world.callers(|world, renews| assert_eq!(world.call(renews), Ok(Some(1))));
        for name in ["g", "h"] {
            module.define(calling(name, "f", 0)).unwrap().compile(Tier::Fast, When::Now).unwrap();
        }
        world.finish(callers);
        assert!(world.engine.statistics().evictions() > 0);
    });
}
