//! Functions and loops move from fast code to optimised code, and go on giving the same results.

use std::sync::Barrier;

use fettle::ir::{Builder, TrapCode};
use fettle::{Config, Data, Engine, ErrorKind, Escape, Event, Function, Module, ModuleOptions, Priority};
use fettle::{ExceptionModel, Tier, Tiering, When};

use crate::support::os::threads;
use crate::support::process::{assert_levels_off, isolated};
use crate::support::*;

/// Optimises on the calling thread, after ten calls or a hundred turns.
fn prompt(config: Config) -> Config {
    config.with_workers(0).with_hot_calls(10).with_hot_turns(100).with_compiler_checks(true)
}

fn function_in(config: Config, text: &str) -> Function {
    let module = module_with(config);
    module.load("test.fet", fet(text)).unwrap();
    module.function("f").unwrap()
}

/// The compilations of fast code, of whole optimised functions and for loops.
fn compilations(module: &Module) -> [u64; 3] {
    let statistics = module.engine().statistics();
    [statistics.compiled_fast(), statistics.compiled_opt(), statistics.compiled_loops()]
}

/// The sum of the numbers below `n`.
const SUM: &str = "
function @f(%n: i64) -> i64 {
    jump loop(0, 0)
loop(%i: i64, %sum: i64):
    %more = icmp slt %i, %n
    branch %more, turn, done
turn:
    %new = add %sum, %i
    %next = add %i, 1
    jump loop(%next, %new)
done:
    return %sum
}";

fn sum(n: i64) -> i64 {
    n * (n - 1) / 2
}

#[test]
fn a_function_moves_up_after_its_threshold_and_keeps_its_address() {
    let (events, note) = Log::new();
    let event = move |_: &Function, event| match event {
        Event::Compiled { tier, code_bytes, .. } if code_bytes > 0 => note(tier),
        other => panic!("{other:?}"),
    };
    let module = module_with(prompt(Hooks { event: Some(Box::new(event)), ..Hooks::default() }.config()));
    let function = module.define(adding("f", 1)).unwrap();
    let pointer: Unary = unsafe { function.cast() };
    for calls in 1..=30 {
        assert_eq!(pointer(calls), calls + 1);
        assert_eq!(function.tier(), Some(if calls <= 10 { Tier::Fast } else { Tier::Opt }));
    }
    assert_eq!((events.take(), function.address()), (vec![Tier::Fast, Tier::Opt], pointer as *const u8));
}

#[test]
fn each_tiering_compiles_what_it_says() {
    for (tiering, expected) in
        [(Tiering::Auto, [1, 1, 1]), (Tiering::Fast, [1, 0, 0]), (Tiering::Opt, [0, 1, 0])]
    {
        let function = function_in(prompt(Config::new()).with_tiering(tiering), SUM);
        assert_eq!([1000; 20].map(|n| call(&function, n)), [sum(1000); 20]);
        assert_eq!(compilations(function.module()), expected, "{tiering:?}");
    }
}

#[test]
fn a_tier_can_be_asked_for_and_never_falls() {
    let function = function_in(prompt(Config::new()), SUM);
    function.compile(Tier::Fast, When::Now).unwrap();
    function.compile(Tier::Opt, When::Queued(Priority::Low)).unwrap();
    assert!(function.cancel());
    function.module().compile(Tier::Opt, When::Queued(Priority::Low)).unwrap();
    assert_eq!(function.tier(), Some(Tier::Fast));
    function.module().engine().finish_queue();
    function.compile(Tier::Fast, When::Now).unwrap();
    assert_eq!((function.tier(), call(&function, 1000)), (Some(Tier::Opt), sum(1000)));
    assert_eq!(compilations(function.module()), [1, 1, 0]);
}

#[test]
fn what_cannot_work_is_refused_with_the_reason() {
    for config in [Config::new().with_hot_calls(0), Config::new().with_hot_turns(2_000_000_001)] {
        assert!(Engine::new(config).unwrap_err().to_string().contains("is not from 1 to 2000000000"));
    }
    let function = function_in(Config::new().with_tiering(Tiering::Fast), SUM);
    assert_eq!(call(&function, 4), 6);
    assert_eq!(function.compile(Tier::Opt, When::Now).unwrap_err().kind(), ErrorKind::NoBody);
    assert_eq!((function.tier(), call(&function, 4)), (Some(Tier::Fast), 6));
}

#[test]
fn a_function_past_the_budget_stays_fast() {
    let mut b = Builder::new("large", unary());
    let result = (0..100_000).fold(b.param(0), |sum, _| b.add(sum, b.param(0)));
    b.ret(&[result]);
    let module = module_with(Config::new().with_workers(0).with_hot_calls(1));
    let function = module.define(b.finish().unwrap()).unwrap();
    function.compile(Tier::Opt, When::Now).unwrap();
    assert_eq!([1; 3].map(|x| call(&function, x)), [100_001; 3]);
    function.compile(Tier::Opt, When::Now).unwrap();
    assert_eq!((compilations(&module), module.engine().statistics().live_ir_bytes()), ([1, 0, 0], 0));
}

#[test]
fn short_loops_promote_their_function_and_need_no_way_in() {
    let function = function_in(prompt(Config::new()), SUM);
    assert_eq!([30; 5].map(|n| call(&function, n)), [sum(30); 5]);
    assert_eq!(compilations(function.module()), [1, 1, 0]);
}

#[test]
fn a_long_call_moves_up_whether_or_not_it_is_the_first() {
    for (earlier_calls, expected) in [(0, [1, 0, 1]), (3, [1, 1, 1])] {
        let function = function_in(prompt(Config::new()), SUM);
        (0..earlier_calls).for_each(|_| assert_eq!(call(&function, 2), 1));
        assert_eq!(call(&function, 10_000), sum(10_000));
        assert_eq!(compilations(function.module()), expected);
    }
}

#[test]
fn a_loop_moves_into_the_code_that_a_worker_makes() {
    // It turns until it calls from another place, which only other code can do.
    let text = "
    function @caller() -> i64 {
        %address: i64 = return_address
        return %address
    }
    function @f(%limit: i64) -> i64 {
        jump loop(0, %limit)
    loop(%last: i64, %left: i64):
        %place = call @caller()
        %is_first = icmp eq %last, 0
        %is_same = icmp eq %last, %place
        %stays = or %is_first, %is_same
        %next = sub %left, 1
        branch %stays, turn, done
    turn:
        branch %next, loop(%place, %next), done
    done:
        return %next
    }";
    let function = function_in(Config::new(), text);
    assert_ne!(call(&function, 100_000_000_000), 0);
    function.module().engine().finish_queue();
    assert_eq!(compilations(function.module())[2], 1);
}

#[test]
fn a_loop_that_needs_its_frame_stays_and_the_next_call_is_optimised() {
    let text = SUM.replace("return %sum", "tail_call @same(%sum)")
        + "\nfunction @same(%x: i64) -> i64 {\n return %x\n}";
    let function = function_in(prompt(Config::new()), &text);
    assert_eq!((call(&function, 1000), function.tier()), (sum(1000), Some(Tier::Fast)));
    assert_eq!((call(&function, 1000), function.tier()), (sum(1000), Some(Tier::Opt)));
    assert_eq!(compilations(function.module()), [2, 1, 0]);
}

#[test]
fn every_frame_of_a_recursion_can_move() {
    let text = SUM.replace(
        "jump loop(0, 0)",
        "branch %n, deeper, loop(0, 0)
        deeper:
        %less = sub %n, 1
        %below = call @f(%less)
        jump loop(0, %below)",
    );
    let function = function_in(prompt(Config::new()).with_hot_calls(1000), &text);
    assert_eq!(call(&function, 300), (0..=300).map(sum).sum::<i64>());
    assert_eq!(compilations(function.module()), [1, 1, 1]);
}

#[test]
fn a_moved_loop_catches_throws_and_traps() {
    // It catches at each turn but the last, where it divides by `%x` and lets an exception pass.
    let text = "
    function @thrower(%tag: i64, %payload: i64) {
        throw %tag, %payload
    }
    function @f(%x: i64) -> i64 {
        personality fettle
        jump loop(0)
    loop(%i: i64):
        %is_last = icmp eq %i, 300
        branch %is_last, last, turn
    turn:
        invoke @thrower(7, %i) to never unwind pad
    never:
        unreachable
    pad:
        %exception, %selector = landing_pad catch 7
        %tag, %payload = catch %exception
        %next = add %payload, 1
        jump loop(%next)
    last:
        %quotient = sdiv %i, %x
        call @thrower(8, %quotient)
        return 0
    }";
    for (model, moves) in [(ExceptionModel::Tables, 1), (ExceptionModel::Sjlj, 0)] {
        let fresh = || function_in(prompt(Config::new()).with_hot_calls(1).with_exception_model(model), text);
        let (throwing, trapping) = (fresh(), fresh());
        for _ in 0..2 {
            assert_eq!(checked(&throwing, 3), Err(Escape::Exception { tag: 8, payload: 100 }));
            let Err(Escape::Trap(function, trap)) = checked(&trapping, 0) else { panic!("no trap") };
            assert_eq!((&function, trap.code()), (&trapping, TrapCode::DIVISION_BY_ZERO));
        }
        assert_eq!((compilations(throwing.module())[2], throwing.tier()), (moves, Some(Tier::Opt)));
    }
}

#[test]
fn a_function_that_cannot_be_optimised_keeps_its_fast_code_and_is_tried_once() {
    let (failures, note) = Log::new();
    let event = move |function: &Function, event| {
        if event == Event::Failed {
            note(function.name().to_owned());
        }
    };
    let module = module_with(prompt(Hooks { event: Some(Box::new(event)), ..Hooks::default() }.config()));
    let function = with_a_bad_callee(&module);
    assert_eq!([0; 50].map(|x| call(&function, x)), [0; 50]);
    assert_eq!((function.tier(), failures.take()), (Some(Tier::Fast), vec!["f".to_owned()]));
    assert_eq!(function.error().unwrap().kind(), ErrorKind::Invalid);
}

#[test]
fn a_callee_s_fault_stays_its_own() {
    let function = with_a_bad_callee(&module_with(Config::new().with_tiering(Tiering::Opt)));
    assert_eq!((checked(&function, 0), function.tier()), (Ok(0), Some(Tier::Opt)));
    let Err(Escape::Trap(culprit, trap)) = checked(&function, 1) else { panic!("no trap") };
    assert_eq!((culprit.name(), trap.code()), ("bad", TrapCode::NO_CODE));
}

/// Unless its argument is 0, it calls a function whose fault shows only when its code is linked.
fn with_a_bad_callee(module: &Module) -> Function {
    module.define_data("own", &Data::zeroed(8).with_thread_local(true)).unwrap();
    let mut b = Builder::new("bad", unary());
    let address = b.address_of("own");
    b.ret(&[address]);
    module.define(b.finish().unwrap()).unwrap();
    let text = "
    import @bad(i64) -> i64
    function @f(%x: i64) -> i64 {
        branch %x, calls, done
    calls:
        %y = call @bad(%x)
        return %y
    done:
        return 0
    }";
    module.load("test.fet", fet(text)).unwrap();
    module.function("f").unwrap()
}

#[test]
fn moving_up_keeps_errno() {
    let event = |_: &Function, _| os::set_errno(libc::EDOM);
    let function =
        function_in(prompt(Hooks { event: Some(Box::new(event)), ..Hooks::default() }.config()), SUM);
    os::set_errno(libc::EPIPE);
    let results = [1000; 2].map(|n| call(&function, n));
    assert_eq!((os::errno(), results), (libc::EPIPE, [sum(1000); 2]));
    assert_eq!(compilations(function.module()), [1, 1, 1]);
}

#[test]
fn threads_call_functions_throughout_their_tier_changes() {
    for workers in [0, 2].repeat(10) {
        let module = module_with(Config::new().with_workers(workers).with_hot_calls(50).with_hot_turns(500));
        module.load("test.fet", fet(SUM)).unwrap();
        module.define(adding("leaf", 1)).unwrap();
        let caller = module.define(calling("caller", &["leaf", "f", "leaf"])).unwrap();
        let is_optimized = |function: &Function| function.tier() == Some(Tier::Opt);
        let work = |n: i64| {
            let batch = || (0..100).for_each(|_| assert_eq!(call(&caller, n), sum(n + 1) + 1));
            while !is_optimized(&caller) {
                batch();
                std::thread::yield_now();
            }
            batch();
        };
        std::thread::scope(|scope| [0, 3, 40, 2000].map(|n| drop(scope.spawn(move || work(n)))));
        module.engine().finish_queue();
        let [fast, opt, loops] = compilations(&module);
        assert!(fast <= 3 && opt <= 3 && loops <= 1, "something was compiled twice");
    }
}

#[test]
fn threads_in_one_loop_all_move_with_their_own_values() {
    const STEPS: [i64; 4] = [1, 3, -7, 1001];
    static ALL_IN_FAST_CODE: Barrier = Barrier::new(STEPS.len());
    extern "C" fn meet() {
        ALL_IN_FAST_CODE.wait();
    }
    // It adds `%step` at each turn, until it calls from another place. It gives 0 if it never does.
    let text = "
    import @meet()
    function @caller() -> i64 {
        %address: i64 = return_address
        return %address
    }
    function @f(%step: i64, %turns: i64) -> i64 {
        jump loop(0, 0, 0)
    loop(%last: i64, %i: i64, %sum: i64):
        %place = call @caller()
        branch %i, later, first
    first:
        call @meet()
        jump turn
    later:
        %stays = icmp eq %last, %place
        branch %stays, turn, moved
    turn:
        %next = add %i, 1
        %new = add %sum, %step
        store %next, [%turns]
        %is_patient = icmp ult %next, 20000000000
        branch %is_patient, loop(%place, %next, %new), stuck
    moved:
        return %sum
    stuck:
        return 0
    }";
    for workers in [0, 2].repeat(5) {
        let module = module_with(Config::new().with_workers(workers).with_hot_turns(500));
        module.bind("meet", meet as _).unwrap();
        module.load("test.fet", fet(text)).unwrap();
        let f: extern "C" fn(i64, &mut i64) -> i64 = unsafe { module.function("f").unwrap().cast() };
        let work = |step: i64| {
            let mut turns = 0;
            let sum = f(step, &mut turns);
            assert_ne!(sum, 0, "a thread stayed in fast code");
            assert_eq!(sum, step * turns);
        };
        std::thread::scope(|scope| STEPS.map(|step| drop(scope.spawn(move || work(step)))));
        module.engine().finish_queue();
        assert_eq!(compilations(&module)[2], 1);
    }
}

#[test]
fn without_workers_no_thread_starts_and_everything_is_freed() {
    isolated(|| {
        let (engine, before) = (Engine::new(prompt(Config::new())).unwrap(), threads());
        assert_levels_off(200, |_| {
            let module = engine.module(ModuleOptions::new());
            module.load("test.fet", fet(SUM)).unwrap();
            let caller = module.define(calling("caller", &["f"])).unwrap();
            assert_eq!([200; 12].map(|n| call(&caller, n)), [sum(200); 12]);
        });
        let statistics = engine.statistics();
        assert_eq!([statistics.compiled_opt(), statistics.compiled_loops()], [400, 200]);
        assert_eq!([statistics.live_ir_bytes(), statistics.live_code_bytes()], [0, 0]);
        assert_eq!(threads(), before);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_optimises_what_its_parent_s_worker_had_yet_to() {
    use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

    static IS_HELD: AtomicBool = AtomicBool::new(true);
    static EVENTS: AtomicI64 = AtomicI64::new(0);
    isolated(|| {
        let event = |function: &Function, _| {
            EVENTS.fetch_add(1, Relaxed);
            while function.name() == "blocker" && IS_HELD.load(Relaxed) {
                std::thread::yield_now();
            }
        };
        let config = Hooks { event: Some(Box::new(event)), ..Hooks::default() }.config().with_hot_calls(10);
        let module = module_with(config);
        let blocker = module.define(adding("blocker", 0)).unwrap();
        blocker.compile(Tier::Fast, When::Queued(Priority::High)).unwrap();
        while EVENTS.load(Relaxed) == 0 {
            std::thread::yield_now();
        }
        let function = module.define(adding("f", 1)).unwrap();
        (0..100).for_each(|x| assert_eq!(call(&function, x), x + 1));
        let until_optimized = || {
            while function.tier() != Some(Tier::Opt) {
                assert_eq!(call(&function, 1), 2);
            }
            assert_eq!(call(&function, 2), 3);
        };
        // QEMU aborts when a forked child starts a thread, unless it was the newest thread that forked.
        let child = std::thread::scope(|scope| scope.spawn(|| os::fork(until_optimized)).join().unwrap());
        assert!(os::wait(child).success());
        assert_eq!(function.tier(), Some(Tier::Fast));
        IS_HELD.store(false, Relaxed);
        until_optimized();
    });
}

#[test]
fn a_worker_ends_when_idle_and_another_starts_at_need() {
    isolated(|| {
        let (module, before) = (module_with(Config::new().with_hot_calls(1)), threads());
        for name in ["first", "second"] {
            let function = module.define(adding(name, 1)).unwrap();
            while function.tier() != Some(Tier::Opt) {
                assert_eq!(call(&function, 1), 2);
            }
            while threads() > before {
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn no_signal_interrupts_the_way_up() {
    let is_blocked = || os::is_blocked(libc::SIGALRM);
    let (seen, note) = Log::new();
    let hooks = Hooks { event: Some(Box::new(move |_, _| note(is_blocked()))), ..Hooks::default() };
    let function = function_in(prompt(hooks.config()), SUM);
    assert_eq!([1000; 2].map(|n| call(&function, n)), [sum(1000); 2]);
    assert_eq!((seen.take(), is_blocked()), (vec![false, true, true], false));
}

#[test]
fn a_loop_with_too_much_live_to_move_leaves_its_function_to_be_optimised() {
    const LIVE: usize = 500;
    let loads: String = (0..LIVE).map(|i| format!("%v{i}: i64 = load [@word] volatile\n")).collect();
    let stores: String = (0..LIVE).map(|i| format!("store %v{i}, [@word] volatile\n")).collect();
    // Each value has to be followed through each join.
    let join = |i| {
        format!("branch %n, side{i}, join{i}\nside{i}:\nstore %n, [@word] volatile\njump join{i}\njoin{i}:\n")
    };
    let joins: String = (0..LIVE).map(join).collect();
    let text = format!(
        "data @word writable {{ i64 1 }}
        function @f(%n: i64) -> i64 {{
            jump outer(2)
        outer(%rounds: i64):
            {loads}
            jump inner(%n)
        inner(%i: i64):
            %next = sub %i, 1
            branch %next, inner(%next), after
        after:
            {joins}
            {stores}
            %left = sub %rounds, 1
            branch %left, outer(%left), done
        done:
            return %n
        }}"
    );
    let function = function_in(prompt(Config::new()).with_compiler_checks(false), &text);
    assert_eq!([1000; 2].map(|n| call(&function, n)), [1000; 2]);
    assert_eq!((compilations(function.module()), function.error().is_none()), ([1, 1, 0], true));
}
