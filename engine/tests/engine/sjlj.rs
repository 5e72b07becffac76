//! The setjmp/longjmp model where it meets the host. The random comparison covers the code that it generates.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use fettle::{Config, Escape, ExceptionModel, Function, Module, Tier, Tiering, Trap, When};

use crate::support::*;

/// `guarded` gives 1000 plus the payload of tag 7 from `leave`, and `cleaned` counts the exceptions that
/// pass it.
const PROGRAM: &str = "
import @leave(i64) -> i64
data @cleanups writable { i64 0 }

function @guarded(%x: i64) -> i64 {
    personality fettle
    %result = invoke @cleaned(%x) to done unwind pad
done:
    return %result
pad:
    %exception, %selector = landing_pad catch 7
    %tag, %payload = catch %exception
    %sum = add %payload, 1000
    return %sum
}

function @cleaned(%x: i64) -> i64 {
    personality fettle
    %result = invoke @leave(%x) to done unwind pad
done:
    %quotient = sdiv 100, %result
    return %quotient
pad:
    %exception, %selector = landing_pad cleanup
    %old: i64 = load [@cleanups]
    %new = add %old, 1
    store %new, [@cleanups]
    resume %exception
}";

fn program(config: Config, model: ExceptionModel, leave: Unary) -> Module {
    let module = module_with(config.with_exception_model(model).with_compiler_checks(true));
    module.bind("leave", leave as _).unwrap();
    module.load("test.fet", fet(PROGRAM)).unwrap();
    module
}

fn guarded(model: ExceptionModel, leave: Unary) -> Function {
    program(Config::new(), model, leave).function("guarded").unwrap()
}

fn cleanups(function: &Function) -> i64 {
    unsafe { *function.module().lookup("cleanups").unwrap().cast() }
}

/// Throws a tag from 7 up with the payload 5, panics on a negative number, and returns any other.
extern "C-unwind" fn leave(x: i64) -> i64 {
    match x {
        ..0 => resume_unwind(Box::new(x)),
        0..7 => x,
        _ => unsafe { fettle::throw(x as u64, 5) },
    }
}

/// A context that was left in the chain would take this throw.
fn assert_chain_is_empty() {
    let thread = module().engine().thread();
    let module = program(Config::new(), ExceptionModel::Tables, leave);
    assert_eq!(call_named(&module, "guarded", 7), 1005);
    assert_eq!(unsafe { thread.enter(|| leave(9)) }, Err(Escape::Exception { tag: 9, payload: 5 }));
}

#[test]
fn the_host_s_throw_runs_cleanups_up_to_a_catch_or_a_checked_call() {
    let guarded = guarded(ExceptionModel::Sjlj, leave);
    assert_eq!((call(&guarded, 2), cleanups(&guarded)), (50, 0));
    assert_eq!((call(&guarded, 7), cleanups(&guarded)), (1005, 1));
    assert_eq!(checked(&guarded, 8), Err(Escape::Exception { tag: 8, payload: 5 }));
    assert_eq!(cleanups(&guarded), 2);
    assert_chain_is_empty();
}

#[test]
fn a_trap_or_a_panic_enters_no_pad_and_leaves_no_stale_context() {
    let guarded = guarded(ExceptionModel::Sjlj, leave);
    assert!(matches!(checked(&guarded, 0), Err(Escape::Trap(..))));
    assert_chain_is_empty();
    assert!(catch_unwind(AssertUnwindSafe(|| checked(&guarded, -1))).is_err());
    assert_chain_is_empty();
    assert_eq!(cleanups(&guarded), 0);
}

#[test]
fn nor_does_a_trap_that_a_checked_call_of_the_other_model_takes() {
    let (guarded, thread) = (guarded(ExceptionModel::Sjlj, leave), module().engine().thread());
    assert!(matches!(unsafe { thread.enter(|| call(&guarded, 0)) }, Err(Escape::Trap(..))));
    assert_chain_is_empty();
}

#[test]
fn a_trap_that_the_host_turns_into_an_exception_skips_the_pad_of_an_earlier_call() {
    let trap = |_: &Function, _: Trap| unsafe { fettle::throw(7, 1) };
    let config = Hooks { trap: Some(Box::new(trap)), ..Hooks::default() }.config();
    let guarded = program(config, ExceptionModel::Sjlj, leave).function("guarded").unwrap();
    assert_eq!((call(&guarded, 0), cleanups(&guarded)), (1001, 0));
}

#[test]
fn checked_calls_keep_nested_models_apart() {
    /// Takes an exception and a trap from code of each model, then throws.
    extern "C-unwind" fn nest(x: i64) -> i64 {
        for &model in ExceptionModel::ALL {
            let inner = guarded(model, leave);
            assert_eq!(checked(&inner, 7), Ok(1005));
            assert_eq!(checked(&inner, 8), Err(Escape::Exception { tag: 8, payload: 5 }));
            assert!(matches!(checked(&inner, 0), Err(Escape::Trap(..))));
        }
        leave(x)
    }
    for &model in ExceptionModel::ALL {
        let outer = guarded(model, nest);
        assert_eq!((checked(&outer, 7), cleanups(&outer)), (Ok(1005), 1));
    }
    assert_chain_is_empty();
}

#[test]
fn neither_a_throw_nor_a_trap_needs_unwind_data() {
    let flags = "-fno-asynchronous-unwind-tables -fno-unwind-tables -fno-exceptions".split(' ');
    let mut compiler = compilers::gnu("gcc");
    compiler.args(flags);
    let source = "long opaque(long (*function)(long), long x) { return function(x) + 1; }";
    let library = native::library(compiler, "opaque.c", source, fettle_runtime::Library::open);
    let opaque: extern "C-unwind" fn(*const u8, i64) -> i64 =
        unsafe { std::mem::transmute(library.symbol("opaque").unwrap()) };

    let guarded = guarded(ExceptionModel::Sjlj, leave);
    let thread = guarded.module().engine().thread();
    let through_opaque = |x| unsafe { thread.enter(|| opaque(guarded.address(), x)) };
    assert_eq!(through_opaque(8), Err(Escape::Exception { tag: 8, payload: 5 }));
    assert!(matches!(through_opaque(0), Err(Escape::Trap(..))));
}

#[test]
fn each_thread_has_its_own_chain() {
    let module = module_with(Config::new().with_exception_model(ExceptionModel::Sjlj));
    module.bind("leave", leave as _).unwrap();
    module.load("test.fet", fet(&PROGRAM.replace("store %new, [@cleanups]", ""))).unwrap();
    let guarded = module.function("guarded").unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..10_000).for_each(|_| assert_eq!(call(&guarded, 7), 1005)));
        }
    });
}

#[test]
fn a_pad_keeps_dynamic_allocations() {
    let module = program(Config::new(), ExceptionModel::Sjlj, leave);
    let text = "
    import @guarded(i64) -> i64
    import @cleaned(i64) -> i64
    function @allocates(%size: i64) -> i64 {
        personality fettle
        %memory = stack_alloc %size align 16
        %last = add %memory, %size
        store %size, [%last - 8]
        %before = stack_save
        %result = invoke @cleaned(7) to done unwind pad
    done:
        return 0
    pad:
        %exception, %selector = landing_pad catch any
        %tag, %payload = catch %exception
        %after = stack_save
        %other = call @guarded(7)
        %kept: i64 = load [%last - 8]
        %moved = sub %after, %before
        %sum = add %kept, %moved
        return %sum
    }";
    module.load("allocates.fet", fet(text)).unwrap();
    assert_eq!([16, 10_000].map(|size| call_named(&module, "allocates", size)), [16, 10_000]);
}

#[test]
fn an_exception_that_nothing_catches_is_printed_and_aborts() {
    if let Some(output) = process::output_of(|| _ = call(&guarded(ExceptionModel::Sjlj, leave), 8)) {
        assert!(os::has_aborted(output.status), "{output:?}");
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("uncaught exception with tag 8 and payload 5")
        );
    }
}

#[test]
fn only_fettle_s_own_personality_is_accepted() {
    for personality in ["__gxx_personality_v0", "__gcc_personality_v0", "leave"] {
        let module = module_with(Config::new().with_exception_model(ExceptionModel::Sjlj));
        module.bind("leave", leave as _).unwrap();
        let text = PROGRAM.replace(
            "fettle\n    %result = invoke @leave",
            &format!("@{personality}\n    %result = invoke @leave"),
        );
        let imports = "\nimport @__gxx_personality_v0\nimport @__gcc_personality_v0";
        module.load("test.fet", fet(&(text + imports))).unwrap();
        let error = module.compile(Tier::Fast, When::Now).unwrap_err().to_string();
        assert!(error.contains(&format!("{personality:?} needs the `tables` exception model")), "{error}");
    }
}

/// The allocation calls `_setjmp` again, which makes the dispatch block the head of the loop.
#[test]
fn a_loop_that_retries_from_a_pad_may_turn_hot() {
    let module = module_with(tiering_at_once().with_exception_model(ExceptionModel::Sjlj));
    let text = "
    function @retry(%times: i64) -> i64 {
        personality fettle
        throw 7, %times unwind pad
    pad:
        %exception, %selector = landing_pad catch 7
        %tag, %left = catch %exception
        branch %left, again, done
    again:
        %memory = stack_alloc %left
        store i8 0, [%memory]
        %next = sub %left, 1
        throw 7, %next unwind pad
    done:
        return %times
    }";
    module.load("test.fet", fet(text)).unwrap();
    assert_eq!([5, 6, 7].map(|times| call_named(&module, "retry", times)), [5, 6, 7]);
}

#[test]
fn inlining_gives_no_context_to_a_function_that_has_no_pad() {
    let module = program(Config::new().with_tiering(Tiering::Opt), ExceptionModel::Sjlj, leave);
    let text = "
    function @protected(%x: i64) -> i64 {
        inline always
        personality fettle
        throw 7, %x unwind pad
    pad:
        %exception, %selector = landing_pad catch 7
        %tag, %payload = catch %exception
        return %payload
    }";
    module.load("more.fet", fet(text)).unwrap();
    let unprotected = module.define(calling("unprotected", &["protected", "leave"])).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| call(&unprotected, -1))).is_err());
    assert_eq!(module.function("protected").unwrap().tier(), Some(Tier::Opt));
    assert_chain_is_empty();
}

#[test]
fn entering_and_leaving_a_function_with_pads_or_a_checked_call_keeps_errno() {
    extern "C-unwind" fn fails(x: i64) -> i64 {
        assert_eq!(os::errno(), libc::EDOM);
        os::set_errno(libc::EIO);
        x
    }
    for &model in ExceptionModel::ALL {
        let function = guarded(model, fails);
        let thread = function.module().engine().thread();
        // The first call compiles.
        for _ in 0..2 {
            os::set_errno(libc::EDOM);
            let result = unsafe { thread.enter(|| call(&function, 3)) };
            assert_eq!((os::errno(), result), (libc::EIO, Ok(100 / 3)));
        }
    }
}
