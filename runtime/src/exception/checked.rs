//! The call at which traps and exceptions come back to the host.
//!
//! In the table model a checked call leaves no mark but its own frame, which the unwinder finds when it is
//! wanted. A thread-local chain, such as the setjmp/longjmp model has to keep, goes stale whenever a host
//! switches fibers or uses `longjmp`.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use super::{Thrown, end, sjlj};
use crate::os;

/// What generated code says when it traps. The run time only carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trap {
    /// Why it trapped.
    pub code: u32,
    /// The function's context argument, or 0.
    pub context: usize,
    /// The word that identifies the function.
    pub owner: usize,
    /// The source position.
    pub position: u64,
}

/// How a checked call ended, if not by returning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Escape {
    /// By [`raise_trap`].
    Trap(Trap),
    /// By one of Fettle's own exceptions.
    Exception {
        /// What kind it was.
        tag: u64,
        /// What it carried.
        payload: u64,
    },
}

/// What [`os::enter_checked`] keeps in a register, where a walk finds it.
#[repr(C)]
struct Checkpoint {
    /// It starts with the jump buffer, which is all of it that the table model uses.
    context: sjlj::Context,
    trap: MaybeUninit<Trap>,
}

impl Checkpoint {
    fn new() -> Self {
        Self { context: sjlj::Context::checked(), trap: MaybeUninit::uninit() }
    }
}

/// What [`os::enter_checked`] gives: one of these, [`sjlj::THROWN`], or the address of an exception.
const RETURNED: usize = 0;
const TRAPPED: usize = 1;

/// Runs `body`, and catches the traps and Fettle exceptions that leave it. Foreign exceptions, panics
/// and forced unwinds pass through.
///
/// # Safety
/// A trap leaves as `longjmp` does. No frame that it skips may depend on its destructors running.
pub unsafe fn checked_call<R, F: FnOnce() -> R>(body: F) -> Result<R, Escape> {
    let mut checkpoint = Checkpoint::new();
    if sjlj::is_active() {
        // This call is now the innermost handler, so the other model's must not be found.
        let _hidden = sjlj::Scope::enter(ptr::null_mut());
        // SAFETY: the caller's promise.
        return unsafe { call_at(&raw mut checkpoint, body) };
    }
    // SAFETY: the caller's promise.
    unsafe { call_at(&raw mut checkpoint, body) }
}

/// A [`checked_call`] for code of the setjmp/longjmp model. Neither a throw nor a trap needs the unwinder.
///
/// # Safety
/// Both leave as `longjmp` does. No frame that they skip may depend on its destructors running, and nothing
/// else may leave this call by `longjmp`.
pub unsafe fn checked_sjlj_call<R, F: FnOnce() -> R>(body: F) -> Result<R, Escape> {
    let mut checkpoint = Checkpoint::new();
    let checkpoint = &raw mut checkpoint;
    let _linked = sjlj::Scope::enter(checkpoint.cast());
    // SAFETY: the caller's promise.
    unsafe { call_at(checkpoint, body) }
}

/// # Safety
/// As for [`checked_call`]. The checkpoint outlives the call.
unsafe fn call_at<R, F: FnOnce() -> R>(checkpoint: *mut Checkpoint, body: F) -> Result<R, Escape> {
    struct Call<F, R> {
        body: Option<F>,
        result: Option<R>,
    }

    /// # Safety
    /// `call` leads to a `Call<F, R>`.
    unsafe extern "C-unwind" fn run<R, F: FnOnce() -> R>(call: *mut c_void) -> usize {
        // SAFETY: it is the `Call` below, which nothing else touches meanwhile.
        let call = unsafe { &mut *call.cast::<Call<F, R>>() };
        call.result = call.body.take().map(|body| body());
        RETURNED
    }

    let mut call = Call { body: Some(body), result: None };
    // SAFETY: the checkpoint starts with its buffer, and `run` gets the argument that it expects.
    let exception = match unsafe { os::enter_checked(checkpoint.cast(), run::<R, F>, (&raw mut call).cast()) }
    {
        RETURNED => return Ok(call.result.expect("the body has returned")),
        // SAFETY: `raise_trap` wrote it before it jumped.
        TRAPPED => return Err(Escape::Trap(unsafe { (*checkpoint).trap.assume_init() })),
        // SAFETY: the throw wrote it before it jumped.
        sjlj::THROWN => unsafe { (*checkpoint).context.exception.cast() },
        exception => ptr::with_exposed_provenance_mut(exception),
    };
    // SAFETY: only our own exceptions land here.
    let Thrown { tag, payload } = unsafe { end(exception) };
    Err(Escape::Exception { tag, payload })
}

/// Ends the innermost [`checked_call`] on this stack with `trap`. Returns only if there is none.
///
/// # Safety
/// No frame between here and there depends on its destructors running.
pub unsafe fn raise_trap(trap: Trap) {
    // SAFETY: a checkpoint that is found belongs to a frame of this stack, which has set its buffer.
    unsafe {
        let mut found = sjlj::innermost_checked_call().expose_provenance();
        if found == 0 {
            found = os::unwind::find_checkpoint();
            if found != 0 {
                // That call began with an empty chain, so every context is in a frame that the trap leaves.
                sjlj::empty_chain();
            }
        }
        if let Some(checkpoint) = ptr::with_exposed_provenance_mut::<Checkpoint>(found).as_mut() {
            checkpoint.trap.write(trap);
            os::long_jump(&mut checkpoint.context.buffer, TRAPPED as c_int);
        }
    }
}
