//! Callbacks that re-enter the engine, or never return to it.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::sync::{Arc, Barrier, Mutex, OnceLock};

use fettle::ir::TrapCode;
use fettle::{
    Config, Data, Engine, Escape, Function, Module, ModuleOptions, Priority, Program, Source, Tier, When,
};

use crate::support::*;

/// Uses every part of the engine, unless this thread is doing so already.
fn reenter(module: &Module) {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    if module.name() != "outer" || IS_INSIDE.replace(true) {
        return;
    }
    let engine = module.engine();
    let name = format!("inner{}", NEXT.fetch_add(1, Relaxed));
    let function = module.define(adding(&name, 1)).unwrap();
    assert_eq!(call(&function, 1), 2);
    function.remove();
    let cached = engine.cached(&name, ModuleOptions::new(), |module| module.define(adding("f", 2)).map(drop));
    let cached = cached.unwrap();
    cached.compile(Tier::Fast, When::Queued(Priority::High)).unwrap();
    engine.finish_queue();
    assert_eq!(call_named(&cached, "f", 1), 3);
    os::also_in_a_child(|| assert_eq!(call_named(&cached, "f", 2), 4));
    IS_INSIDE.set(false);
}

#[test]
fn every_callback_may_use_the_engine() {
    process::isolated(|| {
        for workers in [0, 1, 4] {
            let for_release = Arc::new(Mutex::new(None::<Module>));
            let outer = Arc::clone(&for_release);
            let (entered, log) = Log::new();
            let enter = move |hook, module: &Module| {
                log(hook);
                reenter(module);
            };
            let [body, resolve, trap, event, release] = [(); 5].map(|()| enter.clone());
            let hooks = Hooks {
                body: Some(Box::new(move |f| {
                    body("body", f.module());
                    Ok(calling(f.name(), &[format!("host for {}", f.name())]))
                })),
                resolve: Some(Box::new(move |module, _| {
                    resolve("resolve", module);
                    Some(negate as _)
                })),
                trap: Some(Box::new(move |f, _| trap("trap", f.module()))),
                event: Some(Box::new(move |f, _| event("event", f.module()))),
                release: Some(Box::new(move |_| release("release", &outer.lock().unwrap().take().unwrap()))),
            };
            let engine = Engine::new(hooks.config().with_workers(workers)).unwrap();
            let module = engine.module(ModuleOptions::new().with_name("outer"));
            let functions: Vec<_> =
                (0..4).map(|i| module.declare(format!("f{i}"), unary()).unwrap()).collect();
            functions[1..].iter().for_each(|f| f.compile(Tier::Fast, When::Queued(Priority::Low)).unwrap());
            functions.iter().for_each(|function| assert_eq!(call(function, 1), -1));
            engine.finish_queue();

            *for_release.lock().unwrap() = Some(module.clone());
            functions[0].set_user_data(1);
            functions[0].remove();
            assert!(checked(&functions[0], 0).is_err());
            let entered = entered.take();
            assert!(
                ["body", "resolve", "trap", "event", "release"].iter().all(|hook| entered.contains(hook))
            );
        }
    });
}

#[test]
fn a_callback_may_define_and_call_the_function_that_it_is_asked_about() {
    let body = |function: &Function| {
        function.define(adding(function.name(), 1))?;
        assert_eq!(call(function, 1), 2);
        Ok(adding(function.name(), 1000))
    };
    let module = Hooks { body: Some(Box::new(body)), ..Hooks::default() }.module();
    assert_eq!(call(&module.declare("f", unary()).unwrap(), 5), 6);
}

#[test]
fn a_thread_that_stays_in_a_callback_holds_up_no_other() {
    let (gate, calls) = (Arc::new(Barrier::new(2)), AtomicUsize::new(0));
    let inside = Arc::clone(&gate);
    let resolve = move |_: &Module, _: &str| {
        if calls.fetch_add(1, Relaxed) == 0 {
            inside.wait();
            inside.wait();
        }
        Some(negate as *const u8)
    };
    let module = Hooks { resolve: Some(Box::new(resolve)), ..Hooks::default() }.module();
    let function = module.define(calling("f", &["host"])).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(call(&function, 1), -1));
        gate.wait();
        let result = call(&function, 2);
        gate.wait();
        assert_eq!(result, -2);
    });
}

#[test]
fn a_library_constructor_may_call_a_function_that_another_thread_is_compiling() {
    static FUNCTION: OnceLock<Function> = OnceLock::new();
    static IN_CONSTRUCTOR: Barrier = Barrier::new(2);
    extern "C" fn constructor() {
        IN_CONSTRUCTOR.wait();
        // Time for the other thread to come to the loader's lock, which this one holds.
        std::thread::sleep(std::time::Duration::from_millis(200));
        assert_eq!(call(FUNCTION.get().unwrap(), 3), 12);
    }
    let text = "
        function @f(%x: i64) -> i64 {
            %float: f64 = sint_to_float %x
            %fused = fma %float, %float, %float
            %y: i64 = float_to_sint %fused
            return %y
        }";
    process::isolated(|| {
        // On some architectures the baseline has no `fma`, which is then a call into the math library.
        let module = module_with(Config::new().with_baseline_cpu());
        module.load("test.fet", fet(text)).unwrap();
        let function = FUNCTION.get_or_init(|| module.function("f").unwrap());
        let address = constructor as *const ();
        let source =
            format!("__attribute__((constructor)) void start(void) {{ ((void (*)(void)){address:p})(); }}");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                IN_CONSTRUCTOR.wait();
                assert_eq!(call(function, 2), 6);
            });
            native::library(compilers::gnu("gcc"), "start.c", &source, fettle_runtime::Library::open);
        });
    });
}

#[test]
fn a_worker_outlives_a_callback_that_panics() {
    let (sender, compiled) = channel();
    let event = move |function: &Function, _| {
        sender.send(()).unwrap();
        std::panic::resume_unwind(Box::new(function.name().to_owned()))
    };
    let module = Hooks { event: Some(Box::new(event)), ..Hooks::default() }.module();
    for name in ["f", "g"] {
        module.define(adding(name, 0)).unwrap().compile(Tier::Fast, When::Queued(Priority::Normal)).unwrap();
        compiled.recv().unwrap();
    }
    module.engine().finish_queue();
}

/// Leaves each callback 100,000 times through `leave`, for `catch` to take.
fn leave_every_callback(leave: &str, catch: &str) {
    thread_local!(static ACTION: Cell<Option<&'static dyn Fn()>> = const { Cell::new(None) });
    extern "C-unwind" fn act(_: i64) -> i64 {
        ACTION.get().unwrap()();
        0
    }
    let (leave, catch) = (native::leaver(leave), native::caller(catch));
    let leave_always = |action: Box<dyn Fn()>| {
        ACTION.set(Some(Box::leak(action)));
        process::assert_levels_off(100_000, |_| assert_eq!(catch(act as _, 7), 7));
    };
    let calling_of = |function: &Function| {
        let function = function.clone();
        Box::new(move || _ = call(&function, 0))
    };

    let module =
        Hooks { body: Some(Box::new(move |_| unreachable!("{}", leave(7)))), ..Hooks::default() }.module();
    let bodiless = module.declare("f", unary()).unwrap();
    leave_always(calling_of(&bodiless));

    let module =
        Hooks { resolve: Some(Box::new(move |_, _| Some(leave(7) as _))), ..Hooks::default() }.module();
    let unresolved = module.define(calling("f", &["host"])).unwrap();
    leave_always(calling_of(&unresolved));
    let (linker, program) =
        (module.clone(), Program::read(&module.engine(), [Source::new("", fet("import @host"))]).unwrap());
    leave_always(Box::new(move || _ = linker.link(&program)));
    let (definer, data) = (module.clone(), Data::zeroed(8).with_address(0, "host", 0));
    leave_always(Box::new(move || _ = definer.define_data("data", &data)));

    let event = move |f: &Function, _| _ = (f.name() == "failing").then(|| leave(7));
    let trap = move |_: &Function, _| _ = leave(7);
    let hooks = Hooks { event: Some(Box::new(event)), trap: Some(Box::new(trap)), ..Hooks::default() };
    // `f` becomes hot, and a worker that started then would look like a leak.
    let hooked = module_with(hooks.config().with_workers(0));
    leave_always(calling_of(&hooked.declare("failing", unary()).unwrap()));
    hooked.load("", fet("function @f(%x: i64) -> i64 {\n trap user 1\n}")).unwrap();
    leave_always(calling_of(&hooked.function("f").unwrap()));

    // Nothing was left claimed or locked, for another thread or for `fork`.
    bodiless.define(adding("f", 1)).unwrap();
    module.bind("host", negate as _).unwrap();
    let use_both = || assert_eq!([call(&bodiless, 1), call(&unresolved, 1)], [2, -1]);
    os::also_in_a_child(use_both);
    std::thread::scope(|scope| drop(scope.spawn(use_both)));
}

#[test]
fn every_callback_may_throw() {
    process::isolated(|| leave_every_callback("throw_integer", "catch_integer"));
}

#[test]
fn every_callback_may_longjmp() {
    process::isolated(|| leave_every_callback("jump_out", "catch_jump"));
}

#[test]
fn a_jump_out_of_an_event_loses_neither_the_code_nor_the_module() {
    let jump_out = native::leaver("jump_out");
    let module = Hooks { event: Some(Box::new(move |_, _| _ = jump_out(0))), ..Hooks::default() }.module();
    let (engine, function) = (module.engine(), module.define(adding("f", 1)).unwrap());
    assert_eq!(native::caller("catch_jump")(function.address(), 7), 7);
    assert_eq!(call(&function, 1), 2);
    drop((module, function));
    assert_eq!((engine.statistics().live_modules(), engine.statistics().live_code_bytes()), (0, 0));
}

#[test]
fn a_callback_may_remove_the_function_that_it_is_asked_about() {
    let body = |function: &Function| {
        function.remove();
        Ok(adding(function.name(), 1))
    };
    let module = Hooks { body: Some(Box::new(body)), ..Hooks::default() }.module();
    let function = module.declare("f", unary()).unwrap();
    assert!(matches!(checked(&function, 0), Err(Escape::Trap(_, trap)) if trap.code() == TrapCode::NO_CODE));
}
