//! Eight threads do everything at once, and each result is checked.
//!
//! A test runs for two seconds, or with `FETTLE_TEST_LONG` set for ten minutes. On Windows none forks.

mod speculating;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use fettle::ir::{Body, TrapCode};
use fettle::{CacheAnswer, CacheMiss, Host, TakenExit};
use fettle::{Config, Engine, ErrorKind, Escape, Function, Module, ModuleOptions, Thread, Tier, When};

use self::speculating::{ANSWER, HANDLED, Speculating};
use crate::support::pins::*;
use crate::support::process::{isolated, scaled};
use crate::support::*;

const THREADS: u64 = 8;
const FUNCTIONS: usize = 12;
const TURNS: i64 = 20;
const SUM: i64 = TURNS * (TURNS + 1) / 2;

/// A replaceable function, whose body adds its generation to what `visit` gives.
struct Changing {
    function: Function,
    /// It sums the function's results, and may inline it.
    caller: Function,
    /// Held to replace it.
    turn: Mutex<()>,
    /// The generation of the latest replacement that has begun, and of the latest that has returned.
    begun: AtomicI64,
    done: AtomicI64,
}

/// A module that comes and goes. Its function `f` has a [`Cell`] as user data, and reads it in mid-call.
#[derive(Default)]
struct Passing {
    entry: AtomicUsize,
    module: Mutex<Option<Module>>,
}

type Cell = AtomicI64;

const CELL_VALUE: i64 = 1000;

static LIVE_CELLS: AtomicUsize = AtomicUsize::new(0);

extern "C-unwind" fn read_cell(cell: &Cell) -> i64 {
    cell.load(SeqCst)
}

struct StressHost;

impl Host for StressHost {
    /// A function that is undefined has its generation in its user data, which is odd to tell it from a cell.
    fn body(&self, function: &Function) -> fettle::Result<Body> {
        Ok(body_of(function.user_data() as i64 / 2))
    }

    fn exit(&self, _: &Function, exit: &TakenExit<'_>) -> bool {
        exit.results()[0].set(HANDLED as u64);
        true
    }

    fn cache_miss(&self, _: &Function, _: &CacheMiss<'_>) -> Option<CacheAnswer> {
        Some(CacheAnswer::Keep(ANSWER.load(SeqCst) as u64))
    }

    fn release(&self, address: usize) {
        if address % 2 == 1 {
            return;
        }
        let cell = unsafe { Box::from_raw(std::ptr::with_exposed_provenance_mut::<Cell>(address)) };
        assert_eq!(cell.swap(-1, SeqCst), CELL_VALUE);
        LIVE_CELLS.fetch_sub(1, SeqCst);
    }
}

fn body_of(generation: i64) -> Body {
    calling_then_adding("changing", "visit", generation)
}

struct World {
    engine: Engine,
    library: Module,
    changing: Vec<Changing>,
    passing: [Passing; 4],
    speculating: Speculating,
    forks: bool,
}

impl World {
    fn new(config: Config, forks: bool) -> Self {
        let config = config.with_host(std::sync::Arc::new(StressHost)).with_reclamation(true);
        let config = config.with_hot_calls(30).with_hot_turns(70).with_code_budget(Some(2500));
        let engine = Engine::new(config).unwrap();
        let library = visitable(&engine, ModuleOptions::new());
        library.bind("read_cell", read_cell as _).unwrap();
        let changing = |index| {
            let name = format!("changing{index}");
            Changing {
                caller: library.define(summing(&format!("caller{index}"), &[&name])).unwrap(),
                function: library.declare_replaceable(name, unary()).unwrap(),
                turn: Mutex::new(()),
                begun: AtomicI64::new(0),
                done: AtomicI64::new(0),
            }
        };
        let changing = (0..FUNCTIONS).map(changing).collect();
        let speculating = Speculating::new(&library);
        Self { engine, library, changing, speculating, passing: Default::default(), forks }
    }

    fn step(&self, thread: &Thread, random: &mut Random) {
        let changing = &self.changing[random.below(FUNCTIONS).min(random.below(FUNCTIONS))];
        let passing = &self.passing[random.below(self.passing.len())];
        match random.below(1000) {
            0..300 => changing.call(thread, random),
            300..370 => changing.throw(thread),
            370..420 => changing.replace(random),
            420..700 => self.speculating.call(thread, random),
            700..750 => self.speculating.change(random),
            750..960 => passing.call(thread, random),
            960..990 => passing.swap(self.passing_module(), random),
            990..999 => self.engine.reclaim(),
            _ if self.forks => os::also_in_a_child(|| self.live_as_child(thread)),
            _ => {}
        }
    }

    fn passing_module(&self) -> Module {
        let cell = Box::into_raw(Box::new(Cell::new(CELL_VALUE))).expose_provenance();
        LIVE_CELLS.fetch_add(1, SeqCst);
        let text = format!(
            "import @visit(i64) -> i64
            import @read_cell(i64) -> i64
            data @word writable {{ i64 7 }}
            function @f(%x: i64) -> i64 {{
                %y = call @visit(%x)
                %cell = call @read_cell({cell})
                %word: i64 = load [@word]
                %both = add %cell, %word
                %sum = add %y, %both
                return %sum
            }}"
        );
        let module = self.engine.module(ModuleOptions::new().with_import(&self.library));
        module.load("passing.fet", fet(&text)).unwrap();
        module.function("f").unwrap().set_user_data(cell);
        module.define(summing("entry", &["f"])).unwrap();
        module
    }

    /// Other threads were pinned and held the test's locks. The code is optimised so that it starts no worker,
    /// which QEMU could not bear.
    fn live_as_child(&self, thread: &Thread) {
        let module = self.passing_module();
        let entry = module.function("entry").unwrap();
        entry.compile(Tier::Opt, When::Now).unwrap();
        module.function("f").unwrap().compile(Tier::Opt, When::Now).unwrap();
        assert_eq!(unsafe { thread.enter(|| call(&entry, 1)) }, Ok(1 + CELL_VALUE + 7));
        let function = &self.changing[0].function;
        function.replace(adding("changing", -5)).unwrap();
        function.compile(Tier::Opt, When::Now).unwrap();
        assert_eq!(unsafe { thread.enter(|| call(function, 0)) }, Ok(-5));
        self.engine.reclaim();
        let cells = LIVE_CELLS.load(SeqCst);
        drop((entry, module));
        assert_eq!(LIVE_CELLS.load(SeqCst), cells - 1);
    }
}

/// Makes a checked call, in which the thread sometimes stops to renew its pin or to let others run.
fn enter<R>(thread: &Thread, random: &mut Random, work: impl FnOnce() -> R) -> Result<R, Escape> {
    let (renews_at, yields_at) = (random.below(40) as i64, random.below(200) as i64);
    let on_visit = |turn| {
        (turn == renews_at).then(|| unsafe { thread.renew_pin() }.unwrap());
        (turn == yields_at).then(std::thread::yield_now);
        turn
    };
    visited(on_visit, || unsafe { thread.enter(work) })
}

impl Changing {
    fn call(&self, thread: &Thread, random: &mut Random) {
        let least = self.done.load(SeqCst);
        let added = enter(thread, random, || call(&self.caller, TURNS)).unwrap() - SUM;
        let most = self.begun.load(SeqCst);
        assert!((least * TURNS..=most * TURNS).contains(&added), "{added} in generations {least} to {most}");
    }

    fn throw(&self, thread: &Thread) {
        let on_visit = |turn| if turn == 3 { unsafe { fettle::throw(1, 3) } } else { turn };
        let outcome = visited(on_visit, || unsafe { thread.enter(|| call(&self.caller, TURNS)) });
        assert_eq!(outcome, Err(Escape::Exception { tag: 1, payload: 3 }));
    }

    fn replace(&self, random: &mut Random) {
        let _turn = self.turn.lock().unwrap();
        let generation = self.begun.fetch_add(1, SeqCst) + 1;
        self.function.set_user_data(2 * generation as usize + 1);
        match random.below(2) {
            0 => self.function.undefine().unwrap(),
            _ => self.function.replace(body_of(generation)).unwrap(),
        }
        self.done.store(generation, SeqCst);
    }
}

impl Passing {
    fn call(&self, thread: &Thread, random: &mut Random) {
        let entry = || unsafe { std::mem::transmute::<usize, Option<Unary>>(self.entry.load(SeqCst)) };
        match enter(thread, random, || entry().map(|entry| entry(TURNS))) {
            Ok(None) => {}
            Ok(Some(sum)) => assert_eq!(sum, SUM + TURNS * (CELL_VALUE + 7)),
            Err(Escape::Trap(function, trap)) => {
                // `f` may be removed before its caller has looked it up.
                let cause = if function.name() == "f" { ErrorKind::Removed } else { ErrorKind::Undefined };
                assert_eq!((trap.code(), function.error().unwrap().kind()), (TrapCode::NO_CODE, cause));
            }
            Err(other) => panic!("{other}"),
        }
    }

    fn swap(&self, new: Module, random: &mut Random) {
        let mut module = self.module.lock().unwrap();
        let entry = new.lookup("entry").unwrap().expose_provenance();
        self.entry.store(entry, SeqCst);
        let old = module.replace(new);
        drop(module);
        old.filter(|_| random.below(2) == 0).inspect(|old| old.function("f").unwrap().remove());
    }
}

fn stress(config: Config, forks: bool) {
    isolated(|| {
        let (world, has_ended) = (World::new(config, forks), AtomicBool::new(false));
        let end = Instant::now() + Duration::from_secs(scaled(2, 600) as u64);
        let steps = AtomicUsize::new(0);
        let work = |seed| {
            let (thread, mut random) = (world.engine.thread(), Random(seed));
            // However slow the machine, there are enough steps for everything to happen.
            while !has_ended.load(SeqCst) && (steps.fetch_add(1, SeqCst) < 4000 || Instant::now() < end) {
                world.step(&thread, &mut random);
            }
        };
        std::thread::scope(|scope| {
            let run = |seed| {
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(seed)));
                has_ended.store(true, SeqCst);
                outcome.unwrap();
            };
            (0..THREADS).for_each(|seed| drop(scope.spawn(move || run(seed))));
        });

        let engine = world.engine.clone();
        drop(world);
        engine.finish_queue();
        let statistics = engine.statistics();
        println!("{} steps: {statistics:?}", steps.load(SeqCst));
        assert!(statistics.compiled_opt() > 0 && statistics.evictions() > 0);
        assert!(statistics.iter().all(|(name, amount)| amount == 0 || !name.starts_with("live_")));
        assert_eq!(LIVE_CELLS.load(SeqCst), 0);
    });
}

#[test]
fn with_patching_and_fork() {
    stress(Config::new().with_workers(2), true);
}

#[test]
fn with_fences_and_fork_and_no_workers() {
    stress(Config::new().with_code_patching(false).with_workers(0), true);
}

/// The one for ThreadSanitizer, which knows neither `membarrier` nor a `fork` among threads.
#[test]
fn with_fences_and_no_fork() {
    stress(Config::new().with_code_patching(false).with_workers(2), false);
}
