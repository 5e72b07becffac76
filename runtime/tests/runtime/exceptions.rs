//! Fettle's own personality, traps and checked calls. These also run in a static link.

use std::cell::Cell;
use std::panic::{catch_unwind, resume_unwind};

use fettle_runtime::{Escape, Target, Trap, checked_call, raise_trap, throw};

use crate::support::Clause::{Catch, Cleanup};
use crate::support::host::{self, caller};
use crate::support::*;

const PAYLOAD: u64 = 0xfeed_0000_0000_0001;
const TRAP: Trap = Trap { code: 3, context: 4, owner: 5, position: 6 };

thread_local! {
    pub static CLEANUPS: Cell<usize> = const { Cell::new(0) };
}

pub extern "C-unwind" fn throws(tag: usize) -> usize {
    // SAFETY: every frame of these tests can be unwound.
    unsafe { throw(tag as u64, PAYLOAD) }
}

/// Returns 9 if there is no checked call.
extern "C-unwind" fn traps(_: usize) -> usize {
    // SAFETY: the frames that it skips own nothing.
    unsafe { raise_trap(TRAP) };
    9
}

/// Counts a cleanup and resumes, or ends a caught exception and gives `100 * selector + tag`.
pub extern "C-unwind" fn pad(exception: usize, selector: usize) -> usize {
    if selector == 0 {
        CLEANUPS.set(CLEANUPS.get() + 1);
        call(symbol("_Unwind_Resume"), exception);
    }
    let tag = call(symbol("__fettle_tag_of"), exception);
    assert_eq!(call(symbol("__fettle_catch"), exception) as u64, PAYLOAD);
    100 * selector + tag
}

pub fn own<'a>(callee: Target<'a>, clauses: &[Clause]) -> Function<'a> {
    guarded(callee, "__fettle_personality", clauses, pad)
}

pub fn checked(entry: usize, argument: usize) -> Result<usize, Escape> {
    // SAFETY: the frames that a trap skips own nothing.
    unsafe { checked_call(|| call(entry, argument)) }
}

#[test]
fn the_first_matching_clause_catches_and_cleanups_run_otherwise() {
    let escapes = |tag| Err(Escape::Exception { tag, payload: PAYLOAD });
    in_every_mode(|space| {
        for (clauses, tag, expected, cleanups) in [
            (&[Catch(7)][..], 7, Ok(107), 0),
            (&[Catch(7)], 8, escapes(8), 0),
            (&[Catch(7)], 0, escapes(0), 0),
            (&[Catch(7 << 32)], 7, escapes(7), 0),
            (&[Catch(7), Catch(8), Catch(0)], 8, Ok(208), 0),
            (&[Catch(7), Catch(8), Catch(0)], 9, Ok(309), 0),
            (&[Catch(0), Catch(8)], 8, Ok(108), 0),
            (&[Cleanup, Catch(7)], 7, Ok(207), 0),
            (&[Catch(7), Cleanup], 8, escapes(8), 1),
            (&[], 8, escapes(8), 1),
        ] {
            let code = own(host_call(throws), clauses).install(space);
            assert_eq!((checked(code.address(), tag), CLEANUPS.take()), (expected, cleanups));
        }
    });
}

#[test]
fn an_exception_from_a_resolver_runs_cleanups_up_to_its_catch() {
    in_every_mode(|space| {
        let lazy = Lazy(&|| throws(7));
        let stub = lazy.stub(space);
        let inner = own(Target::Stub(&stub), &[]).install(space);
        let middle = own(Target::Call(inner.address()), &[Catch(8), Cleanup]).install(space);
        let catcher = own(Target::Call(middle.address()), &[Catch(7)]).install(space);
        let outer = own(Target::Call(catcher.address()), &[]).install(space);
        assert_eq!((call(outer.address(), 0), CLEANUPS.take()), (107 + 1, 2));
    });
}

#[test]
fn a_catch_may_throw_again() {
    extern "C-unwind" fn rethrows(exception: usize, selector: usize) -> usize {
        throws(pad(exception, selector))
    }
    let code = guarded(host_call(throws), "__fettle_personality", &[Catch(0)], rethrows).install(&space());
    assert_eq!(checked(code.address(), 7), Err(Escape::Exception { tag: 107, payload: PAYLOAD }));
}

#[test]
fn a_panic_runs_cleanups_and_is_never_swallowed() {
    extern "C-unwind" fn panics(_: usize) -> usize {
        resume_unwind(Box::new("panic"))
    }
    let space = space();
    for (clauses, cleanups) in [(&[Catch(0)][..], 0), (&[Catch(0), Cleanup], 1)] {
        let code = own(host_call(panics), clauses).install(&space);
        let panic = catch_unwind(|| checked(code.address(), 0)).unwrap_err();
        assert_eq!((panic.downcast_ref(), CLEANUPS.take()), (Some(&"panic"), cleanups));
    }
}

#[test]
fn an_exception_that_nothing_catches_aborts() {
    let code = own(host_call(throws), &[Catch(7)]).install(&space());
    if let Some(output) = output_of(|| os::run_bare_thread(code.address(), 8)) {
        assert!(os::has_aborted(output.status), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("uncaught exception with tag 8"));
    }
}

#[test]
fn a_trap_ends_the_innermost_checked_call_and_runs_no_pad() {
    extern "C-unwind" fn nests(entry: usize) -> usize {
        assert_eq!(checked(entry, 0), Err(Escape::Trap(TRAP)));
        5
    }
    in_every_mode(|space| {
        let code = own(host_call(traps), &[Catch(0), Cleanup]).install(space);
        assert_eq!(checked(code.address(), 0), Err(Escape::Trap(TRAP)));
        assert_eq!(checked(address(nests), code.address()), Ok(5));
        assert_eq!((call(code.address(), 0), CLEANUPS.take()), (9 + 1, 0));
    });
}

#[test]
fn a_checked_call_restores_callee_saved_registers() {
    extern "C-unwind" fn escapes(entry: usize) -> usize {
        checked(entry, 1).unwrap_err();
        0
    }
    let space = space();
    for leave in [traps, throws] {
        let code = caller(host_call(leave)).install(&space);
        assert_eq!(host::saved_across(escapes, code.address(), 0x5afe), 0x5afe);
    }
}
