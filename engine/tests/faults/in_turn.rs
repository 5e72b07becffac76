//! Takes an engine through its life again and again, and refuses each of its requests to the system in turn.
//!
//! Every step must work or give an error of the system's. After an error the system relents, and the same step on the
//! same engine must work. In the end, the process must hold what it did before.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use fettle::ir::{Body, Builder, TrapCode, Type};
use fettle::{
    Config, Data, Engine, ErrorKind, Escape, Function, ModuleOptions, Priority, Result, Tier, When,
};

use crate::support::process::{heap_bytes, isolated, repetitions};
use crate::support::*;
use crate::system::{Request, USUAL_REQUESTS, address_space, allow_all, refuse, try_apart};

/// `f` adds up what `g` makes of a constant, `x` times. Once `fact` is invalid it gives -1.
const PROGRAM: &str = "
import @fact
import @table
import @g(i64) -> i64
function @f(%x: i64) -> i64 {
    jump loop(%x, 0)
loop(%left: i64, %sum: i64):
    assume @fact, turn, invalid
turn:
    %constant: i8 = load [@table + 5000] volatile
    %wide: i64 = zext %constant
    %term = call @g(%wide)
    %grown = add %sum, %term
    %next = sub %left, 1
    branch %next, loop(%next, %grown), done
done:
    return %grown
invalid:
    return -1
}";

const LARGE_TERMS: i64 = 24_000;

/// Its code takes more than the pages that an engine starts with.
fn large() -> Body {
    let mut b = Builder::new("large", unary());
    let sum = (0..LARGE_TERMS).fold(b.param(0), |sum, _| {
        let term = b.int(Type::I64, (1 << 40) + 1);
        b.add(sum, term)
    });
    b.ret(&[sum]);
    b.finish().unwrap()
}

/// A system that refuses some requests always, and others until that has caused an error.
#[derive(Clone, Copy)]
struct System {
    lacks: &'static [Request],
}

impl System {
    fn relent(self) {
        refuse(move |request| self.lacks.contains(&request));
    }

    #[track_caller]
    fn step<T>(self, step: impl Fn() -> Result<T>) -> T {
        match step() {
            Ok(result) => result,
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::System, "{error}");
                self.relent();
                step().unwrap()
            }
        }
    }

    #[track_caller]
    fn call(self, function: &Function, argument: i64) -> i64 {
        self.step(|| match checked(function, argument) {
            Err(Escape::Trap(lacking, trap)) if trap.code() == TrapCode::NO_CODE => {
                Err(lacking.error().unwrap())
            }
            outcome => Ok(outcome.unwrap()),
        })
    }
}

/// After a fork, even a patch needs new pages.
fn freeze_pages() {
    os::also_in_a_child(|| ());
}

fn live(system: System, config: &Config, large: &Body) {
    let engine = system.step(|| Engine::new(config.clone().with_hot_calls(3).with_hot_turns(5)));
    let module = engine.module(ModuleOptions::new());
    let (fact, _token) = (module.assumption("fact").unwrap(), engine.thread());
    system.step(|| module.define_data("table", &Data::new([10; 8192])));
    system.step(|| module.define_data("zeros", &Data::zeroed(1 << 20)));
    let g = system.step(|| module.declare_replaceable("g", unary()));
    system.step(|| g.replace(adding("g", 1)));
    system.step(|| module.load("test.fet", fet(PROGRAM)));
    let (f, large) = (module.function("f").unwrap(), system.step(|| module.define(large.clone())));
    assert_eq!(system.call(&f, 1), 11);
    assert_eq!(system.call(&large, 0), LARGE_TERMS * ((1 << 40) + 1));
    assert!(engine.statistics().code_bytes() > 256 << 10);

    // Code becomes hot. If no worker can start, the host's thread does the work.
    freeze_pages();
    for _ in 0..2 {
        assert_eq!(system.call(&f, 20), 220);
        engine.finish_queue();
    }
    f.compile(Tier::Opt, When::Queued(Priority::Normal)).unwrap();
    engine.finish_queue();
    system.step(|| f.compile(Tier::Opt, When::Now));

    freeze_pages();
    system.step(|| g.replace(adding("g", 2)));
    assert_eq!(system.call(&f, 2), 24);
    engine.finish_queue();

    freeze_pages();
    system.step(|| fact.invalidate().inspect_err(|_| assert!(fact.is_valid())));
    assert_eq!(system.call(&f, 2), -1);
    engine.finish_queue();

    freeze_pages();
    [g, large].iter().for_each(Function::remove);
    assert_eq!(system.call(&f, 2), -1);
    engine.finish_queue();

    // Code is freed only if threads can be fenced.
    system.relent();
    drop((module, f, fact));
    engine.reclaim();
    assert!(engine.statistics().iter().all(|(name, count)| !name.starts_with("live_") || count == 0));
}

/// The bytes of heap, the bytes of address space, and the descriptors that the process holds.
fn holdings() -> [usize; 3] {
    allow_all();
    let mapped = address_space();
    [heap_bytes(), mapped, os::descriptors()]
}

/// Refuses the request with this number, and with `persists` all later ones.
fn refuse_nth(system: System, number: usize, persists: bool) {
    let count = AtomicUsize::new(0);
    refuse(move |request| {
        system.lacks.contains(&request) || {
            let current = count.fetch_add(1, Relaxed);
            current == number || persists && current > number
        }
    });
}

fn remove_profiles() {
    let id = std::process::id();
    let _ = std::fs::remove_file(format!("/tmp/perf-{id}.map"));
    let _ = std::fs::remove_file(std::env::temp_dir().join(format!("jit-{id}.dump")));
}

fn refuse_each_in_turn(config: Config, lacks: &'static [Request], expected: &[Request]) {
    isolated(|| {
        // The first thread that ever has to wait for a lock makes a table for the process.
        parking_lot::Condvar::new().wait_for(&mut parking_lot::Mutex::new(()).lock(), Default::default());
        let (system, large) = (System { lacks }, large());
        let (mut reader, mut writer) = std::io::pipe().unwrap();
        let census = try_apart(|| {
            let requests = Arc::new(Mutex::new(Vec::new()));
            let seen = Arc::clone(&requests);
            refuse(move |request| lacks.contains(&request) || (seen.lock().unwrap().push(request), false).1);
            live(system, &config, &large);
            allow_all();
            remove_profiles();
            let requests = requests.lock().unwrap();
            let kinds = BTreeSet::from_iter(requests.iter());
            assert!(expected.iter().all(|kind| kinds.contains(kind)), "only {kinds:?} were made");
            std::io::Write::write_all(&mut writer, &requests.len().to_ne_bytes()).unwrap();
        });
        assert!(census);
        let mut count = [0; size_of::<usize>()];
        std::io::Read::read_exact(&mut reader, &mut count).unwrap();
        let count = usize::from_ne_bytes(count);
        println!("{count} requests");

        let stride = 100_000 / repetitions(100_000);
        for (number, persists) in
            (0..count).step_by(stride).flat_map(|number| [(number, false), (number, true)])
        {
            let trial = try_apart(|| {
                refuse_nth(system, number, persists);
                live(system, &config, &large);
                // What a process keeps for good is there after a life in which nothing fails.
                live(system, &config, &large);
                let before = holdings();
                refuse_nth(system, number, persists);
                live(system, &config, &large);
                let after = holdings();
                remove_profiles();
                assert_eq!(before, after, "heap, address space and descriptors");
            });
            assert!(trial, "request {number}, persisting: {persists}");
        }
    });
}

#[test]
fn by_default() {
    refuse_each_in_turn(Config::new(), &[], USUAL_REQUESTS);
}

#[cfg(windows)]
#[test]
fn with_reclamation_and_no_worker() {
    refuse_each_in_turn(Config::new().with_reclamation(true).with_workers(0), &[], &[Request::Protect]);
}

#[cfg(target_os = "linux")]
#[test]
fn with_reclamation_and_no_loader_or_worker() {
    let config = Config::new().with_reclamation(true).with_workers(0);
    refuse_each_in_turn(config, &[Request::LoadLibrary], &[Request::Protect, Request::Membarrier]);
}

#[cfg(target_os = "linux")]
#[test]
fn with_a_debugger_and_a_profiler() {
    use fettle::DebugAid;

    let aids = [DebugAid::Breakpoints, DebugAid::PerfMap, DebugAid::Jitdump];
    let config = aids.into_iter().fold(Config::new().with_workers(0), |it, aid| it.with_debug_aid(aid, true));
    refuse_each_in_turn(config, &[], &[Request::OpenFile, Request::WriteFile, Request::LoadLibrary]);
}
