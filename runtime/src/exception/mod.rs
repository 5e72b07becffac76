//! Fettle's own exceptions: a tag and a payload, carried by the system's unwinder or by `longjmp`.

mod checked;
mod lsda;
pub(crate) mod sjlj;

use std::ffi::c_int;
use std::io::Write;

pub(crate) use checked::checked_personality;
pub use checked::{Escape, Trap, checked_call, checked_sjlj_call, raise_trap};
pub use sjlj::SJLJ_CONTEXT;

use crate::arch;
use crate::unwind::abi::{self, Actions, Context, Header, Reason};
use lsda::Lsda;

/// The vendor and the language, by which personalities tell their own exceptions.
const CLASS: u64 = u64::from_be_bytes(*b"FETLJIT\0");

#[repr(C)]
pub(crate) struct Exception {
    header: Header,
    thrown: Thrown,
    /// Whether it has reached the pad that the search found, beyond which the unwinder cannot resume.
    is_caught: bool,
}

#[repr(C)]
pub(crate) struct Thrown {
    tag: u64,
    payload: u64,
}

impl Exception {
    /// It lives until [`catch`] ends it.
    fn new(tag: u64, payload: u64) -> *mut Self {
        /// Runs if another language's catch-all ends the exception.
        ///
        /// # Safety
        /// As for [`catch`].
        unsafe extern "C" fn discard(_: Reason, exception: *mut Header) {
            // SAFETY: the exception is ours, and has been caught.
            unsafe { catch(exception) };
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
    unsafe { abi::_Unwind_RaiseException(Exception::new(tag, payload).cast()) };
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
            abi::_Unwind_RaiseException(header);
            (*exception).thrown.abort()
        }
        abi::_Unwind_Resume(header)
    }
}

/// `__fettle_catch`: ends an exception, and gives what it carried.
///
/// # Safety
/// The exception came from [`throw`] and has reached its catch. It is not used again.
pub(crate) unsafe extern "C" fn catch(exception: *mut Header) -> Thrown {
    // SAFETY: `throw` leaked this box.
    unsafe { Box::from_raw(exception.cast::<Exception>()) }.thrown
}

/// Whether an exception is ours to catch. Any other only runs cleanups.
fn is_catchable(actions: Actions, class: u64) -> bool {
    class == CLASS && actions & abi::FORCE_UNWIND == 0
}

/// `__fettle_personality`.
///
/// # Safety
/// Only the unwinder calls it, for a function whose LSDA is well formed.
pub(crate) unsafe extern "C" fn personality(
    version: c_int,
    actions: Actions,
    class: u64,
    exception: *mut Header,
    context: *mut Context,
) -> Reason {
    // SAFETY: the unwinder passes a live exception, of the class that it says, and a live context.
    unsafe {
        let (1, Some(lsda)) = (version, Lsda::open(abi::_Unwind_GetLanguageSpecificData(context))) else {
            return abi::FATAL_PHASE1_ERROR;
        };
        let tag = is_catchable(actions, class).then(|| (*exception.cast::<Exception>()).thrown.tag);
        let start = abi::_Unwind_GetRegionStart(context);
        let mut interrupted = 0;
        let address = abi::_Unwind_GetIPInfo(context, &mut interrupted);
        // A return address lies just past its call.
        let offset = address - usize::from(interrupted == 0) - start;

        match (lsda.find_pad(offset, tag), actions & abi::SEARCH_PHASE != 0) {
            (Some(pad), true) if pad.selector != 0 => abi::HANDLER_FOUND,
            (Some(pad), false) => {
                if tag.is_some() {
                    (*exception.cast::<Exception>()).is_caught = pad.selector != 0;
                }
                abi::_Unwind_SetGR(context, arch::EXCEPTION_REGISTER, exception.expose_provenance());
                abi::_Unwind_SetGR(context, arch::SELECTOR_REGISTER, pad.selector);
                abi::_Unwind_SetIP(context, start + pad.offset);
                abi::INSTALL_CONTEXT
            }
            _ => abi::CONTINUE_UNWIND,
        }
    }
}
