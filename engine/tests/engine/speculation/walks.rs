//! Stack walks, for roots and for traces. A "collection" here adds to each root, as if its object had moved.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::mpsc::channel;

use fettle::ir::{Builder, Signature, Type};
use fettle::{Engine, ExceptionModel, Frame, Parked, Root, Tier, When};

use super::*;

const MOVE: u64 = 1 << 20;

type Action = Box<dyn Fn(i64) -> i64>;

thread_local! {
    static ACTION: RefCell<Option<Action>> = const { RefCell::new(None) };
}

/// The host function `@host`, which does whatever the test has set for this thread.
extern "C-unwind" fn host(argument: i64) -> i64 {
    ACTION.with(|action| action.borrow().as_ref().unwrap()(argument))
}

fn with_host(module: &Module, text: &str, action: impl Fn(i64) -> i64 + 'static) -> Function {
    ACTION.set(Some(Box::new(action)));
    module.bind("host", host as *const u8).unwrap();
    load(module, &format!("import @host(i64) -> i64\n{text}"))
}

fn shift(root: &Root) {
    if root.get() != 0 {
        root.set(root.get() + MOVE);
    }
}

fn move_roots(frame: &Frame) -> ControlFlow<()> {
    frame.roots().unwrap().for_each(shift);
    ControlFlow::Continue(())
}

fn collect(engine: &Engine) -> i64 {
    engine.thread().walk_roots(shift).unwrap();
    0
}

fn collecting(module: &Module, text: &str) -> Function {
    let engine = module.engine();
    with_host(module, text, move |_| collect(&engine))
}

/// `x` as a `ref` that lives across one call.
const HOLDING: &str = "
function @f(%x: i64) -> i64 {
    %object = int_to_ref %x
    call @host(%x)
    %bits = ref_to_int %object
    return %bits
}";

#[test]
#[cfg(target_os = "linux")]
fn a_caller_with_no_unwind_data_is_not_taken_for_its_callee() {
    let mut compiler = compilers::gnu("gcc");
    compiler.args(["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]);
    let source = "long bare(long (*f)(long)) { return f(8) + 1; }";
    let library = native::library(compiler, "bare.c", source, fettle_runtime::Library::open);
    let bare: extern "C" fn(*const u8) -> i64 =
        unsafe { std::mem::transmute(library.symbol("bare").unwrap()) };
    let module = module();
    let engine = module.engine();
    let f = with_host(&module, HOLDING, move |_| {
        let mut frames = 0;
        engine.thread().walk(|_| {
            frames += 1;
            ControlFlow::Continue(())
        });
        if frames == 1 { collect(&engine) } else { 0 }
    });
    assert_eq!(bare(f.address()), 9 + MOVE as i64);
}

#[test]
fn a_walk_reports_just_the_live_refs() {
    let text = "
        function @f(%x: i64) -> i64 {
            %kept = int_to_ref %x
            %y = add %x, 1
            %dead = int_to_ref %y
            call @host(1)
            %early = ref_to_int %dead
            call @host(2)
            %late = ref_to_int %kept
            %sum = add %early, %late
            return %sum
        }";
    for module in Handlers::default().modules() {
        let (engine, (counts, note)) = (module.engine(), Log::new());
        let f = with_host(&module, text, move |_| {
            engine.thread().walk(|frame| (note(frame.roots().unwrap().count()), move_roots(frame)).1);
            0
        });
        (0..3).for_each(|_| assert_eq!((call(&f, 8), counts.take()), (17 + 3 * MOVE as i64, vec![2, 1])));
    }
}

#[test]
fn a_root_slot_keeps_an_object_that_is_never_loaded_again() {
    let text = "
        function @f(%turns: i64) -> i64 {
            %slot = root_slot 1
            %object = int_to_ref i64 64
            store %object, [%slot]
            jump loop(%turns)
        loop(%left: i64):
            %found = call @host(0)
            %next = sub %left, 1
            branch %next, loop(%next), done
        done:
            return %found
        }";
    for module in Handlers::default().modules() {
        let engine = module.engine();
        let f = with_host(&module, text, move |_| {
            let mut found = 0;
            engine.thread().walk_roots(|root| found += i64::from(root.get() == 64)).unwrap();
            found
        });
        assert_eq!([5, 5, 1].map(|turns| call(&f, turns)), [1; 3]);
    }
}

#[test]
fn a_walk_crosses_hardened_frames_and_thunks() {
    let text = "
        data @callee writable { i64 @inner }
        function @inner(%x: i64) -> i64 {
            %object = int_to_ref %x
            exit 0(%object)
        }
        function @f(%x: i64) -> i64 {
            %object = int_to_ref %x
            %callee: i64 = load [@callee]
            %result = call %callee(%x) as (i64) -> i64
            %bits = ref_to_int %object
            %sum = add %bits, %result
            return %sum
        }";
    let handlers = Handlers::on_exit(|function, exit| {
        collect(&function.module().engine());
        exit.results()[0].set(exit.values()[0].get());
    });
    for hardenings in crate::hardening::combinations() {
        let f = load(&handlers.module(crate::hardening::hardened(&hardenings)), text);
        assert_eq!([1, 1, 1].map(|x| call(&f, x)), [2 + 2 * MOVE as i64; 3], "{hardenings:?}");
        assert_eq!(f.tier(), Some(Tier::Opt));
    }
}

#[test]
fn a_walk_crosses_the_host_s_frames() {
    for module in Handlers::default().modules() {
        let (engine, inner) = (module.engine(), module.clone());
        let f = with_host(&module, HOLDING, move |depth| match depth {
            1 => collect(&engine),
            _ => (assert_eq!(call_named(&inner, "f", depth - 1), depth - 1 + MOVE as i64), 0).1,
        });
        assert_eq!(call(&f, 20), 20 + MOVE as i64);
    }
}

#[test]
fn a_walk_gives_names_and_positions_through_inlined_calls_and_exits() {
    let text = "
        function @leaf(%x: i64) -> i64 {
            source \"leaf.lua\"
            position 30:3
            branch %x, first, second
        first:
            position 31:1
            exit 1()
        second:
            position 32:2
            exit 2()
        }
        function @middle(%x: i64) -> i64 {
            position 20:2
            %result = call @leaf(%x)
            return %result
        }
        function @f(%x: i64) -> i64 {
            source \"main.lua\"
            position 10:1
            %result = call @middle(%x)
            position 11:1
            return %result
        }";
    let (trace, note) = Log::new();
    let handlers = Handlers::on_exit(move |function, _| {
        function.module().engine().thread().walk(|frame| {
            let (name, file, line) = (frame.function().name(), frame.source_file(), frame.position().line);
            note((format!("{name} {}:{line}", file.unwrap_or("?")), frame.is_inlined()));
            ControlFlow::Continue(())
        });
    });
    for f in handlers.functions(text) {
        for (x, line) in [(1, 31), (0, 32), (1, 31)] {
            call(&f, x);
            let (frames, inlined): (Vec<_>, Vec<_>) = trace.take().into_iter().unzip();
            assert_eq!(frames, [&format!("leaf leaf.lua:{line}"), "middle ?:20", "f main.lua:10"]);
            let is_optimized = f.tier() == Some(Tier::Opt);
            assert_eq!(inlined, [is_optimized, is_optimized, false]);
        }
    }
}

#[test]
fn an_exit_with_no_position_leaves_its_caller_s_alone() {
    let text = "
        function @leaf(%x: i64) -> i64 {
            exit 0(%x)
        }
        function @f(%x: i64) -> i64 {
            position 10:2
            %result = call @leaf(%x)
            return %result
        }";
    let (trace, note) = Log::new();
    let handlers = Handlers::on_exit(move |function, _| {
        function.module().engine().thread().walk(|frame| {
            note(format!("{}:{}", frame.function().name(), frame.position().line));
            ControlFlow::Continue(())
        });
    });
    for f in handlers.functions(text) {
        call(&f, 1);
        let is_inlined = f.module().function("leaf").unwrap().tier().is_none();
        assert_eq!(trace.take(), ["leaf:0", "f:10"][usize::from(is_inlined)..]);
    }
}

#[test]
fn an_exit_s_values_are_roots() {
    let text = "function @f(%x: i64) -> i64 {\n %object = int_to_ref %x\n exit 0(%x, %object, %object)\n }";
    let handlers = Handlers::on_exit(|function, exit| {
        collect(&function.module().engine());
        exit.results()[0].set(exit.values().iter().map(|value| value.get()).sum());
    });
    handlers.functions(text).for_each(|f| assert_eq!([call(&f, 1), call(&f, 1)], [3 + 2 * MOVE as i64; 2]));
}

#[test]
fn arguments_that_wait_for_a_body_are_roots() {
    let types: Vec<_> =
        (0..24).map(|index| [Type::Ref, Type::I64, Type::F64, Type::Ref][index % 4]).collect();
    let body = |function: &Function| {
        collect(&function.module().engine());
        let mut b = Builder::new("lazy", function.signature().clone());
        let mut sum = b.int(Type::I64, 0);
        for (index, param) in function.signature().params().iter().enumerate() {
            let bits = match param.ty() {
                Type::Ref => b.ref_to_int(b.param(index)),
                Type::I64 => b.param(index),
                _ => continue,
            };
            sum = b.add(sum, bits);
        }
        b.ret(&[sum]);
        b.finish().unwrap()
    };
    for convention in [ir::Convention::C, ir::Convention::Fast, ir::Convention::Cold] {
        for module in (Handlers { body: Some(Arc::new(body)), ..Handlers::default() }).modules() {
            let signature = Signature::new(&types, &[Type::I64]).with_convention(convention);
            module.declare("lazy", signature.clone()).unwrap();
            let mut b = Builder::new("f", unary());
            let (object, float, lazy) = (b.int_to_ref(b.param(0)), b.f64(1.0), b.address_of("lazy"));
            let args: Vec<_> = (0..24).map(|index| [object, b.param(0), float, object][index % 4]).collect();
            let results = b.call(lazy, &signature, &args);
            b.ret(&results);
            assert_eq!(call(&module.define(b.finish().unwrap()).unwrap(), 1), 18 + 12 * MOVE as i64);
        }
    }
}

#[test]
fn a_loop_that_has_moved_up_is_one_frame_with_all_its_roots() {
    let text = "
        function @f(%turns: i64) -> i64 {
            %slots = root_slot 40
            %object = int_to_ref i64 8
            store %object, [%slots + 312]
            jump loop(%turns, %object)
        loop(%left: i64, %held: ref):
            call @host(%slots)
            %next = sub %left, 1
            branch %next, loop(%next, %held), done
        done:
            %stored: ref = load [%slots + 312]
            %a = ref_to_int %held
            %b = ref_to_int %stored
            %sum = add %a, %b
            return %sum
        }";
    let module = module_with(tiering_at_once().with_hot_turns(5));
    let (engine, (frames, note)) = (module.engine(), Log::new());
    let f = with_host(&module, text, move |_| {
        engine.thread().walk(|frame| (note(frame.roots().unwrap().count()), move_roots(frame)).1);
        0
    });
    assert_eq!((call(&f, 10), frames.take()), (16 + 20 * MOVE as i64, vec![41; 10]));
    assert_eq!(module.engine().statistics().compiled_loops(), 1);
}

#[test]
fn a_ref_that_only_a_landing_pad_needs_is_a_root_in_both_models() {
    let text = "
        function @f(%x: i64) -> i64 {
            personality fettle
            %object = int_to_ref %x
            %result = invoke @host(%x) to done unwind pad
        done:
            return %result
        pad:
            %exception, %selector = landing_pad catch any
            catch %exception
            %bits = ref_to_int %object
            return %bits
        }";
    for model in [ExceptionModel::Tables, ExceptionModel::Sjlj] {
        for tiering in [Tiering::Fast, Tiering::Opt] {
            let module =
                Handlers::default().module(Config::new().with_exception_model(model).with_tiering(tiering));
            let engine = module.engine();
            // Nothing may be borrowed when a throw is a `longjmp`.
            extern "C-unwind" fn collect_and_throw(argument: i64) -> i64 {
                host(argument);
                unsafe { fettle::throw(1, 0) }
            }
            ACTION.set(Some(Box::new(move |_| collect(&engine))));
            module.bind("host", collect_and_throw as *const u8).unwrap();
            let f = load(&module, &format!("import @host(i64) -> i64\n{text}"));
            assert_eq!(checked(&f, 8), Ok(8 + MOVE as i64));
        }
    }
}

#[test]
fn roots_are_refused_where_they_are_unknown() {
    let module = module();
    let (engine, (errors, note)) = (module.engine(), Log::new());
    let f = with_host(&module, &HOLDING.replace("@host(%x)", "@host(%x) no_collection"), move |_| {
        assert!(engine.thread().walk_roots(|_| panic!("a root of a walk that fails")).is_err());
        engine.thread().walk(|frame| {
            note(frame.roots().err().map(|it| it.to_string()));
            ControlFlow::Break(())
        });
        0
    });
    assert_eq!(call(&f, 8), 8);
    assert_eq!(
        errors.take(),
        [Some("function \"f\" is at no safepoint, so its roots are unknown".to_owned())]
    );

    let f = collecting(&module_with(Config::new()), &HOLDING.replace("@host(%x)", "@host(%x) returns_twice"));
    let error = f.compile(Tier::Fast, When::Now).unwrap_err().to_string();
    assert!(error.contains("a `ref` is live across a call that returns twice"), "{error}");
}

#[test]
fn a_call_within_one_that_does_not_collect_gives_all_roots_or_none() {
    let text = "
        function @leaf(%x: i64) -> i64 {
            %result = call @host(%x)
            return %result
        }
        function @f(%x: i64) -> i64 {
            %object = int_to_ref %x
            %moved = call @leaf(%x) no_collection
            %bits = ref_to_int %object
            %difference = sub %bits, %moved
            return %difference
        }";
    for module in Handlers::default().modules() {
        let engine = module.engine();
        let f =
            with_host(&module, text, move |_| engine.thread().walk_roots(shift).map_or(0, |()| MOVE as i64));
        assert_eq!([8, 8, 8].map(|x| call(&f, x)), [8; 3]);
    }
}

#[test]
fn each_park_has_the_roots_of_its_own_call() {
    let text = HOLDING.replace("return %bits", "call @host(%bits)\n return %bits");
    for module in Handlers::default().modules() {
        let (engine, (roots, note)) = (module.engine(), Log::new());
        let f = with_host(&module, &text, move |_| {
            unsafe { engine.thread().park().walk_roots(|root| note(root.get())) }.unwrap();
            0
        });
        assert_eq!((call(&f, 8), roots.take()), (8, vec![8]));
    }
}

#[test]
fn a_thread_that_parks_at_a_poll_is_walked_by_another() {
    let text = "
        function @f(%flag: context i64) -> i64 {
            %object = int_to_ref i64 8
            jump loop
        loop:
            poll 0
            %bits = ref_to_int %object
            %is_same = icmp eq %bits, 8
            branch %is_same, loop, moved
        moved:
            return %bits
        }";
    let ((park, parked), (resume, resumed)) = (channel::<Parked>(), channel::<()>());
    let resumed = std::sync::Mutex::new(resumed);
    let poll = move |function: &Function, _| {
        park.send(function.module().engine().thread().park()).unwrap();
        resumed.lock().unwrap().recv().unwrap();
    };
    for f in (Handlers { poll: Some(Arc::new(poll)), ..Handlers::default() }).functions(text) {
        let flag = AtomicI32::new(0);
        std::thread::scope(|scope| {
            let running =
                scope.spawn(|| unsafe { f.cast::<extern "C-unwind" fn(&AtomicI32) -> i64>() }(&flag));
            flag.store(1, Relaxed);
            unsafe { parked.recv().unwrap().walk_roots(shift) }.unwrap();
            flag.store(0, Relaxed);
            resume.send(()).unwrap();
            assert_eq!(running.join().unwrap(), 8 + MOVE as i64);
        });
    }
}

#[test]
fn a_thread_that_has_gone_on_is_not_walked() {
    let module = module();
    let (engine, (stacks, note)) = (module.engine(), Log::new());
    let f = with_host(&module, HOLDING, move |_| (note(engine.thread().park()), 0).1);
    call(&f, 8);
    #[inline(never)]
    fn overwrite_stack() {
        std::hint::black_box([0xffu8; 1 << 16]);
    }
    overwrite_stack();
    let error = unsafe { stacks.take()[0].walk(|_| panic!("a stale frame")) }.unwrap_err();
    assert_eq!(error.to_string(), "the thread has gone on since it parked");
}

#[test]
fn embedded_refs_are_updated_before_compilation_in_copies_and_after_a_replacement() {
    let embedding = |bits| {
        let mut b = Builder::new("g", unary());
        let (object, host) = (b.embedded(bits), b.address_of("host"));
        b.call(host, &unary(), &[b.param(0)]);
        let again = b.embedded(bits);
        let [first, second] = [object, again].map(|it| b.ref_to_int(it));
        let sum = b.add(first, second);
        b.ret(&[sum]);
        b.finish().unwrap()
    };
    for module in Handlers::default().modules() {
        let g = module.declare_replaceable("g", unary()).unwrap();
        g.define(embedding(8)).unwrap();
        module.engine().walk_embedded(shift);
        let (engine, replaced) = (module.engine(), g.clone());
        let text = "import @g(i64) -> i64\nfunction @f(%x: i64) -> i64 {\n %r = call @g(%x)\n return %r\n }";
        let f = with_host(&module, text, move |replaces| {
            if replaces == 1 {
                replaced.replace(embedding(16)).unwrap();
            }
            engine.walk_embedded(shift);
            collect(&engine)
        });
        let expected =
            [(8, 2), (8, 3), (8, 4), (16, 2)].map(|(bits, moves)| 2 * (bits + moves * MOVE as i64));
        assert_eq!([0, 0, 1, 0].map(|replaces| call(&f, replaces)), expected);
    }
}

#[test]
fn an_embedded_ref_that_an_entry_shares_is_one_root() {
    let text = "
        function @f(%x: i64) -> i64 {
            %is_entered = entry 1()
            %object = embedded 4096
            %bits = ref_to_int %object
            return %bits
        }";
    for f in Handlers::default().functions(text) {
        let entry = f.define_entry(1, "entry").unwrap();
        assert_eq!([call(&f, 0), call(&entry, 0)], [4096; 2]);
        f.module().engine().walk_embedded(shift);
        assert_eq!([call(&f, 0), call(&entry, 0)], [4096 + MOVE as i64; 2]);
    }
}
