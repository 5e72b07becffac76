//! Fettle's own exceptions: a tag and a payload, carried by the system's unwinder or by `longjmp`.

mod checked;
mod lsda;
pub(crate) mod sjlj;

use std::ffi::c_int;
use std::io::Write;

pub use checked::{Escape, Trap, checked_call, checked_sjlj_call, raise_trap};
pub(crate) use lsda::Lsda;
pub use sjlj::SJLJ_CONTEXT;

use crate::os::unwind;

/// The vendor and the language, by which personalities tell their own exceptions.
const CLASS: u64 = u64::from_be_bytes(*b"FETLJIT\0");

/// What every exception of the Itanium C++ ABI starts with. MinGW has them too.
#[repr(C, align(16))]
pub(crate) struct Header {
    pub(crate) class: u64,
    pub(crate) cleanup: Option<unsafe extern "C" fn(reason: c_int, *mut Header)>,
    /// The unwinder's: two words, or six with SEH.
    pub(crate) private: [usize; 6],
}

#[repr(C)]
pub(crate) struct Exception {
    header: Header,
    thrown: Thrown,
    /// Whether it has reached the pad that the search found, beyond which the unwinder cannot resume.
    is_caught: bool,
}

struct Thrown {
    tag: u64,
    payload: u64,
}

impl Exception {
    /// It lives until [`end`] ends it.
    fn new(tag: u64, payload: u64) -> *mut Self {
        /// Runs if another language's catch-all ends the exception.
        ///
        /// # Safety
        /// As for [`end`].
        unsafe extern "C" fn discard(_: c_int, exception: *mut Header) {
            // SAFETY: the exception is ours, and has been caught.
            unsafe { end(exception) };
        }

        let header = Header { class: CLASS, cleanup: Some(discard), private: [0; _] };
        Box::into_raw(Box::new(Self { header, thrown: Thrown { tag, payload }, is_caught: false }))
    }
}

impl Thrown {
    fn abort(&self) -> ! {
        let Self { tag, payload } = self;
        let _ =
            writeln!(std::io::stderr(), "fettle: uncaught exception with tag {tag} and payload {payload}");
        std::process::abort()
    }
}

/// Throws an exception, which generated code or a checked call can catch, in the model of the innermost
/// of those. If nothing catches it, the process aborts.
///
/// # Safety
/// Every frame up to the catch may be unwound: Rust's are `"Rust"` or `"C-unwind"`, and none is that of
/// `catch_unwind`. In the setjmp/longjmp model, none depends on its destructors running.
pub unsafe extern "C-unwind" fn throw(tag: u64, payload: u64) -> ! {
    // SAFETY: the caller vouches for the frames.
    unsafe { if sjlj::is_active() { sjlj::throw(tag, payload) } else { throw_by_unwinding(tag, payload) } }
}

/// `__fettle_throw`. If nothing would catch the exception, the process aborts with the stack intact.
///
/// # Safety
/// As for [`throw`].
pub(crate) unsafe extern "C-unwind" fn throw_by_unwinding(tag: u64, payload: u64) -> ! {
    // SAFETY: the exception lives until it is caught, and the caller vouches for the frames.
    unsafe { unwind::raise(Exception::new(tag, payload).cast()) };
    Thrown { tag, payload }.abort()
}

/// `__fettle_resume`: sends on any exception that entered a pad under our personality. One that the pad
/// caught needs a new search.
///
/// # Safety
/// The exception is that of a pad of the calling function. Otherwise as for [`throw`].
pub(crate) unsafe extern "C-unwind" fn resume(header: *mut Header) -> ! {
    let exception = header.cast::<Exception>();
    // SAFETY: the exception is live, and its class says whether it is ours.
    unsafe {
        if (*header).class == CLASS && std::mem::take(&mut (*exception).is_caught) {
            unwind::raise(header);
            (*exception).thrown.abort()
        }
        unwind::resume(header)
    }
}

/// `__fettle_tag_of`.
///
/// # Safety
/// The exception came from [`throw`], and has not ended.
pub(crate) unsafe extern "C" fn tag_of(exception: *mut Header) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { (*exception.cast::<Exception>()).thrown.tag }
}

/// `__fettle_catch`: ends an exception, and gives its payload.
///
/// # Safety
/// As for [`end`].
pub(crate) unsafe extern "C" fn catch(exception: *mut Header) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { end(exception) }.payload
}

/// # Safety
/// The exception came from [`throw`] and has reached its catch. It is not used again.
unsafe fn end(exception: *mut Header) -> Thrown {
    // SAFETY: `throw` leaked this box.
    unsafe { Box::from_raw(exception.cast::<Exception>()) }.thrown
}

impl Header {
    /// The tag by which a pad can catch an exception. One that is not ours only runs cleanups.
    ///
    /// # Safety
    /// The exception is live.
    pub(crate) unsafe fn tag(exception: *mut Self) -> Option<u64> {
        // SAFETY: the class says whether it is ours.
        unsafe { ((*exception).class == CLASS).then(|| tag_of(exception)) }
    }

    /// Notes that an exception is about to enter the pad that catches it.
    ///
    /// # Safety
    /// The exception is live.
    pub(crate) unsafe fn note_catch(exception: *mut Self) {
        // SAFETY: the class says whether it is ours.
        unsafe {
            if (*exception).class == CLASS {
                (*exception.cast::<Exception>()).is_caught = true;
            }
        }
    }
}
