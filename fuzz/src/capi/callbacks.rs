//! Callbacks that make more calls with what they are lent, and a program that brings them about.

use std::ptr::with_exposed_provenance;
use std::sync::Arc;

use super::header::Text;
use super::{MAX_DEPTH, SESSION, Session, call};

/// It needs the assumption `@a`, and a context that starts with a poll's flag.
pub const PROGRAM: &str = "fettle 1
import @a
function @run(%context: context i64, %turns: i64) -> i64 {
    position 1:1
    %entered, %start = entry 0(i64)
    %root = embedded 0x1000
    jump loop(%start)
loop(%turn: i64):
    poll 0
    %step = inline_cache %turn, 0
    %next = add %turn, 1
    %goes_on = icmp ult %next, %turns
    branch %goes_on, check, done
check:
    assume @a, loop(%next), diverted
done:
    exit 0(%root, %step)
diverted:
    exit 1(%root)
}
function @f() {
    exit 0() linkable
}
";

/// The callback of this C type.
pub fn of_type(ty: &str) -> u64 {
    let function = match ty {
        "fettle_code" | "fettle_release_callback" | "fettle_root_callback" | "fettle_trap_callback" => {
            nothing as *const ()
        }
        "fettle_finalizer" => finalize as *const (),
        "fettle_call_callback" => checked_call as *const (),
        "fettle_cache_callback" => fill_module as *const (),
        "fettle_body_callback" => supply_body as *const (),
        "fettle_resolve_callback" => resolve as *const (),
        "fettle_poll_callback" | "fettle_event_callback" => hear as *const (),
        "fettle_exit_callback" => take_exit as *const (),
        "fettle_cache_miss_callback" => answer_miss as *const (),
        "fettle_frame_callback" => visit_frame as *const (),
        _ => panic!("the `capi` target has no argument of the type {ty}"),
    };
    function.expose_provenance() as u64
}

/// Runs [`PROGRAM`] in a module and with a token of its own, which no callback can free. The function is kept.
pub(super) fn run_program(session: &Session) -> Option<()> {
    let engine = session.any_object(|object| object.ty == "fettle_engine");
    let engine = engine
        .filter(|_| !session.dice.one_in(4))
        .map(|it| it.1)
        .or_else(|| session.make("fettle_engine"))?;
    session.may_run_code.get().then_some(())?;
    let [a, run, text] = [c"a".as_ptr().cast(), c"run".as_ptr().cast(), PROGRAM.as_ptr()]
        .map(|text| text.expose_provenance() as u64);
    let (module, thread) = (call("module_new", &[engine, 0]), call("thread_new", &[engine]));
    let assumption = call("module_assumption", &[module, a]);
    let is_loaded = call("module_load", &[module, run, text, PROGRAM.len() as u64, 0]) != 0;
    let function = if is_loaded { call("module_function", &[module, run]) } else { 0 };
    if function != 0 {
        let request = [call("function_address", &[function]), session.dice.below(2), session.dice.below(7)];
        let (callback, request) = (call_program as *const (), request.as_ptr());
        call(
            "thread_enter",
            &[thread, callback.expose_provenance() as u64, request.expose_provenance() as u64],
        );
    }
    let made = [
        ("fettle_module", module),
        ("fettle_thread", thread),
        ("fettle_assumption", assumption),
        ("fettle_function", function),
    ];
    made.into_iter().filter(|it| it.1 != 0).for_each(|(ty, object)| session.add_object(ty, object, false));
    Some(())
}

extern "C-unwind" fn call_program(&[address, flag, turns]: &[u64; 3]) {
    // SAFETY: the type is that of `@run`, which only reads its flag.
    let run: extern "C-unwind" fn(&u64, u64) -> u64 =
        unsafe { std::mem::transmute(with_exposed_provenance::<()>(address as usize)) };
    run(&flag, turns);
}

/// Makes some calls with these objects on loan, and then asks for an answer. On a worker it only gives 0.
fn nest(lent: &[(&'static str, u64)], answer: impl FnOnce(&Session) -> u64) -> u64 {
    let Some(session) = SESSION.with_borrow(Option::clone).filter(|it| it.depth.get() < MAX_DEPTH) else {
        return 0;
    };
    let parked = || -> Vec<_> {
        session.objects.borrow().iter().filter(|it| it.ty == "fettle_parked").map(|it| it.address).collect()
    };
    let (was_in_callback, parked_before) = (session.is_in_callback.replace(true), parked());
    session.depth.update(|depth| depth + 1);
    lent.iter().for_each(|&(ty, address)| session.add_object(ty, address, true));
    while session.dice.one_in(2) && session.dice.spend() {
        let wants = session.dice.any(lent).map_or("fettle_thread", |it| it.0);
        let wants = session.dice.pick(&[wants, wants, "fettle_thread", "fettle_parked", "fettle_module"]);
        session.attempt(session.any_prototype(|it| it.params.iter().any(|param| param.ty == wants)), None);
    }
    let answer = answer(&session);
    lent.iter().for_each(|&(_, address)| session.forget(address));
    // A stack that was parked here is about to change.
    parked()
        .into_iter()
        .filter(|it| !parked_before.contains(it))
        .for_each(|it| session.free("fettle_parked", it));
    session.depth.update(|depth| depth - 1);
    session.is_in_callback.set(was_in_callback);
    answer
}

fn mostly_true(session: &Session) -> u64 {
    (!session.dice.one_in(5)).into()
}

extern "C" fn nothing() -> u64 {
    0
}

extern "C" fn finalize(data: *const ()) {
    // SAFETY: the data of a finalizer is always a reference to `Session::host_data`.
    drop(unsafe { Arc::from_raw(data) });
}

extern "C-unwind" fn checked_call(_: u64) {
    if nest(&[], |session| session.dice.below(2)) != 0 {
        call("throw", &[7, 8]);
    }
}

extern "C-unwind" fn fill_module(_: u64, module: u64) -> u8 {
    nest(&[("fettle_module", module)], mostly_true) as u8
}

extern "C-unwind" fn supply_body(_: u64, function: u64) -> u64 {
    nest(&[("fettle_function", function)], |session| {
        session.make("fettle_body").inspect(|&body| session.forget(body)).unwrap_or(0)
    })
}

extern "C-unwind" fn resolve(_: u64, module: u64, _: Text) -> u64 {
    nest(&[("fettle_module", module)], |session| session.dice.pick(&[0, of_type("fettle_code")]))
}

extern "C-unwind" fn hear(_: u64, function: u64, _: u64) {
    nest(&[("fettle_function", function)], |_| 0);
}

extern "C-unwind" fn take_exit(_: u64, function: u64, exit: u64) -> u8 {
    nest(&[("fettle_function", function), ("fettle_taken_exit", exit)], mostly_true) as u8
}

extern "C-unwind" fn answer_miss(_: u64, function: u64, miss: u64, value: &mut u64) -> u32 {
    *value = 1;
    let lent = [("fettle_function", function), ("fettle_cache_miss", miss)];
    nest(&lent, |session| session.dice.pick(&[1, 1, 1, 1, 1, 2, 2, 99])) as u32
}

extern "C-unwind" fn visit_frame(_: u64, frame: u64) -> u8 {
    nest(&[("fettle_frame", frame)], mostly_true) as u8
}
