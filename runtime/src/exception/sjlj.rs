//! The setjmp/longjmp model: exceptions and traps that need no unwinder.
//!
//! Each thread has a chain of contexts, innermost first: one for each active function that has landing
//! pads, and one for each checked call. Generated code keeps its own in its frame, and matches clauses itself.

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::{MaybeUninit, offset_of};
use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};

use super::Exception;
use crate::os;

/// A function is in no call that has a landing pad.
const NO_ACTION: u32 = 0;
/// The call site of a checked call's context, which takes everything.
const CHECKED_CALL: u32 = u32::MAX;

/// What a throw's `longjmp` passes.
pub(super) const THROWN: usize = 2;

#[repr(C)]
pub(crate) struct Context {
    pub(super) buffer: os::JumpBuffer,
    site: u32,
    pub(super) exception: *mut Exception,
    tag: u64,
    previous: *mut Context,
}

/// The size of a function context, and the offsets of its call site, exception and tag.
pub const SJLJ_CONTEXT: [usize; 4] = [
    size_of::<Context>(),
    offset_of!(Context, site),
    offset_of!(Context, exception),
    offset_of!(Context, tag),
];

/// The head of the calling thread's chain.
fn head() -> &'static Cell<*mut Context> {
    // SAFETY: the word starts as zero and lasts as long as its thread, which a reference to a cell cannot leave.
    unsafe { &*os::chain_word().cast() }
}

impl Context {
    /// One for a checked call.
    pub(super) fn checked() -> Self {
        let (exception, previous) = (ptr::null_mut(), head().get());
        Self { buffer: MaybeUninit::uninit(), site: CHECKED_CALL, exception, tag: 0, previous }
    }
}

/// Gives the thread another chain while it lives. Whatever leaves it, the old chain comes back with none of
/// the contexts of the frames that were left.
pub(super) struct Scope(*mut Context);

impl Scope {
    pub(super) fn enter(innermost: *mut Context) -> Self {
        Self(head().replace(innermost))
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        head().set(self.0);
    }
}

/// Whether the innermost handler of this thread belongs to this model.
pub(super) fn is_active() -> bool {
    !head().get().is_null()
}

pub(super) fn empty_chain() {
    head().set(ptr::null_mut());
}

/// The context of the innermost checked call, or null.
///
/// # Safety
/// Every context in the chain is live.
pub(super) unsafe fn innermost_checked_call() -> *mut Context {
    // SAFETY: the caller's promise.
    unsafe { find(|site| site == CHECKED_CALL) }
}

/// The innermost context whose call site is wanted, or null.
///
/// # Safety
/// Every context in the chain is live.
unsafe fn find(wanted: impl Fn(u32) -> bool) -> *mut Context {
    let mut context = head().get();
    // SAFETY: the caller's promise.
    unsafe {
        while !context.is_null() && !wanted((*context).site) {
            context = (*context).previous;
        }
    }
    context
}

/// `__fettle_sjlj_link`.
///
/// # Safety
/// The context is writable, and is unlinked or thrown past before its frame ends.
pub(crate) unsafe extern "C" fn link(context: *mut Context) {
    // SAFETY: the caller's promise.
    unsafe { ((*context).site, (*context).previous) = (NO_ACTION, head().get()) };
    // A signal handler may walk the chain.
    compiler_fence(Ordering::Release);
    head().set(context);
}

/// `__fettle_sjlj_unlink`.
///
/// # Safety
/// The context is in this thread's chain.
pub(crate) unsafe extern "C" fn unlink(context: *mut Context) {
    // SAFETY: the caller's promise.
    head().set(unsafe { (*context).previous });
}

/// `__fettle_sjlj_throw`.
///
/// # Safety
/// As for [`resume`].
pub(crate) unsafe extern "C" fn throw(tag: u64, payload: u64) -> ! {
    // SAFETY: the caller's promise.
    unsafe { resume(Exception::new(tag, payload)) }
}

/// `__fettle_sjlj_resume`: jumps to the innermost context that has something to do.
///
/// # Safety
/// The exception and every context in the chain are live, and no frame up to that context depends on its
/// destructors running.
pub(crate) unsafe extern "C" fn resume(exception: *mut Exception) -> ! {
    // SAFETY: the caller's promise. A context's buffer is set before it has a call site.
    unsafe {
        let context = find(|site| site != NO_ACTION);
        if context.is_null() {
            (*exception).thrown.abort();
        }
        head().set(context);
        ((*context).exception, (*context).tag) = (exception, (*exception).thrown.tag);
        os::long_jump(&raw mut (*context).buffer, THROWN as c_int)
    }
}
