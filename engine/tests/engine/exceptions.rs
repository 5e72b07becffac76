//! Traps, checked calls, and exceptions that cross generated and host frames.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use fettle::ir::{Position, TrapCode};
use fettle::{Escape, ExceptionModel, Function, Module, Tier, Tiering, Trap, When};

use crate::support::*;

const DIVIDE: &str = "
function @divide(%x: i64) -> i64 {
    position 12:5
    %quotient = sdiv 100, %x
    return %quotient
}";

#[test]
fn a_checked_call_takes_a_trap() {
    let divide = loaded(DIVIDE).function("divide").unwrap();
    let escape = checked(&divide, 0).unwrap_err();
    assert_eq!(escape.to_string(), r#"division by zero in function "divide" (source position 12:5)"#);
    let Escape::Trap(function, trap) = escape else { panic!("{escape}") };
    assert_eq!((&function, trap.code()), (&divide, TrapCode::DIVISION_BY_ZERO));
    assert_eq!((trap.position(), trap.context()), (Position { line: 12, column: 5 }, std::ptr::null_mut()));
    assert_eq!(checked(&divide, 5), Ok(20));
}

#[test]
fn the_innermost_checked_call_takes_the_trap() {
    let divide = loaded(DIVIDE).function("divide").unwrap();
    let thread = divide.module().engine().thread();
    assert_eq!(unsafe { thread.enter(|| checked(&divide, 0).is_err()) }, Ok(true));
    assert!(unsafe { thread.enter(|| call(&divide, checked(&divide, 0).unwrap_or(0))) }.is_err());
}

#[test]
fn the_host_sees_a_trap_first_and_can_turn_it_into_an_exception() {
    let trap = |_: &Function, trap: Trap| unsafe {
        fettle::throw(trap.code().as_user().unwrap().into(), trap.context().addr() as u64)
    };
    let module = Hooks { trap: Some(Box::new(trap)), ..Hooks::default() }.module();
    module.load("test.fet", fet("function @f(%vm: context i64) {\n trap user 9\n}")).unwrap();
    let function: extern "C-unwind" fn(i64) = unsafe { module.function("f").unwrap().cast() };
    let result = unsafe { module.engine().thread().enter(|| function(1234)) };
    assert_eq!(result, Err(Escape::Exception { tag: 9, payload: 1234 }));
}

#[test]
fn a_caller_catches_a_trap_that_became_an_exception_in_every_tier() {
    const GUARDED: &str = "
    function @guarded(%x: i64) -> i64 {
        personality fettle
        %result = invoke @divide(%x) to done unwind pad
    done:
        return %result
    pad:
        %exception, %selector = landing_pad catch 7
        %tag, %payload = catch %exception
        return %payload
    }";
    for &model in ExceptionModel::ALL {
        for tiering in [Tiering::Fast, Tiering::Opt] {
            let hooks =
                Hooks { trap: Some(Box::new(|_, _| unsafe { fettle::throw(7, 42) })), ..Hooks::default() };
            let module = module_with(hooks.config().with_exception_model(model).with_tiering(tiering));
            module.load("test.fet", fet(&format!("{DIVIDE}{GUARDED}"))).unwrap();
            assert_eq!(checked(&module.function("guarded").unwrap(), 0), Ok(42), "{model}, {tiering:?}");
        }
    }
}

#[test]
fn a_trap_that_nothing_takes_is_printed_and_aborts() {
    if let Some(output) = process::output_of(|| _ = call_named(&loaded(DIVIDE), "divide", 0)) {
        assert!(os::has_aborted(output.status), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(r#"division by zero in function "divide""#));
    }
}

/// `outer` catches tag 7, and gives its payload. Below it lie a C++ frame with a destructor, `inner`,
/// whose cleanup counts in `cleanups`, and `leave`.
const NEST: &str = "
import @leave(i64) -> i64
import @call_with_destructor(i64, i64) -> i64
data @cleanups writable { i64 0 }

function @outer(%x: i64) -> i64 {
    personality fettle
    %result = invoke @call_with_destructor(@inner, %x) to done unwind pad
done:
    return %result
pad:
    %exception, %selector = landing_pad catch 7
    %tag, %payload = catch %exception
    return %payload
}

function @inner(%x: i64) -> i64 {
    personality PERSONALITY
    %result = invoke @leave(%x) to done unwind pad
done:
    return %result
pad:
    %exception, %selector = landing_pad cleanup
    %old: i64 = load [@cleanups]
    %new = add %old, %x
    store %new, [@cleanups]
    resume %exception
}";

/// Runs `test` on `outer` with each personality for `inner`, and checks that it unwound once, with 5.
fn with_nest(leave: Unary, test: impl Fn(&Function)) {
    for personality in ["fettle", "@__gcc_personality_v0", "@__gxx_personality_v0"] {
        let module = module();
        module.bind("leave", leave as _).unwrap();
        module.bind("call_with_destructor", native::address("call_with_destructor")).unwrap();
        let imports = "\nimport @__gcc_personality_v0\nimport @__gxx_personality_v0";
        module.load("nest.fet", fet(&(NEST.replace("PERSONALITY", personality) + imports))).unwrap();
        // The second round goes through patched calls and the unwinder's caches, and the third is optimised.
        for round in 1..=3 {
            if round == 3 {
                module.compile(Tier::Opt, When::Now).unwrap();
            }
            test(&module.function("outer").unwrap());
            assert_eq!(unsafe { *module.lookup("cleanups").unwrap().cast::<i64>() }, 5 * round);
            assert_eq!(native::leaver("take_destructor_count")(0), 1);
        }
    }
}

#[test]
fn generated_code_catches_what_the_host_throws() {
    extern "C-unwind" fn leave(x: i64) -> i64 {
        unsafe { fettle::throw(7, x as u64 * 10) }
    }
    with_nest(leave, |outer| assert_eq!(checked(outer, 5), Ok(50)));
}

#[test]
fn a_checked_call_takes_an_exception_that_no_pad_catches() {
    extern "C-unwind" fn leave(x: i64) -> i64 {
        unsafe { fettle::throw(8, x as u64) }
    }
    with_nest(leave, |outer| assert_eq!(checked(outer, 5), Err(Escape::Exception { tag: 8, payload: 5 })));
}

#[test]
fn a_cpp_exception_runs_cleanups_and_is_not_swallowed() {
    let catch = native::caller("catch_integer");
    with_nest(native::leaver("throw_integer"), |outer| assert_eq!(catch(outer.address(), 5), 5));
}

#[test]
fn a_panic_runs_cleanups_and_passes_a_checked_call() {
    extern "C-unwind" fn leave(x: i64) -> i64 {
        resume_unwind(Box::new(x))
    }
    with_nest(leave, |outer| {
        let panic = catch_unwind(AssertUnwindSafe(|| checked(outer, 5))).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&5i64));
    });
}

#[test]
fn a_personality_must_suit_its_clauses() {
    let compile = |personality: &str, clause: &str| {
        let text = format!(
            "import @__gcc_personality_v0\nimport @__gxx_personality_v0\nimport @own\ndata @type {{}}
            function @f() {{
                personality {personality}
                invoke @f() to done unwind pad
            done:
                return
            pad:
                %exception, %selector = landing_pad {clause}
                resume %exception
            }}"
        );
        let module: Module = module();
        module.bind("own", negate as _)?;
        module.load("test.fet", fet(&text))?;
        module.compile(Tier::Fast, When::Now)
    };
    let clauses = ["cleanup", "catch @type", "catch 7", "filter(@type)"];
    let verdicts = [
        ("fettle", [true, true, true, false]),
        ("@__gxx_personality_v0", [true, true, false, true]),
        ("@__gcc_personality_v0", [true, false, false, false]),
        ("@own", [true; 4]),
    ];
    for (personality, expected) in verdicts {
        let results = clauses.map(|clause| compile(personality, clause));
        assert_eq!(results.each_ref().map(Result::is_ok), expected, "{personality}: {results:?}");
        assert!(
            results
                .into_iter()
                .filter_map(Result::err)
                .all(|error| error.to_string().contains("personality"))
        );
    }
}

#[test]
fn a_selector_keeps_its_meaning_when_a_loop_in_its_pad_turns_hot() {
    let module = module_with(tiering_at_once());
    let text = "
    function @f(%turns: i64) -> i64 {
        personality fettle
        throw 8, 0 unwind pad
    pad:
        %exception, %selector = landing_pad catch 7, catch 8
        jump loop(%turns)
    loop(%left: i64):
        %next = sub %left, 1
        branch %next, loop(%next), done
    done:
        %tag, %payload = catch %exception
        %is_eight = icmp eq %selector, selector 8
        %result: i64 = zext %is_eight
        return %result
    }";
    module.load("test.fet", fet(text)).unwrap();
    assert_eq!(call_named(&module, "f", 10), 1);
    assert_eq!(module.engine().statistics().compiled_loops(), 1);
}
