//! Fettle's personality routines, for the two-phase unwinder.

use std::ffi::c_int;

use super::abi::{self, Actions, Context, Reason};
/// `raise` returns only if nothing would catch the exception. `resume` must belong to the unwinder that the host throws
/// with, even if that is linked statically.
pub(crate) use super::abi::{_Unwind_RaiseException as raise, _Unwind_Resume as resume};
use crate::exception::{Header, Lsda};
use crate::os::linux::cpu;

/// # Safety
/// The exception is live.
unsafe fn catchable_tag(actions: Actions, exception: *mut Header) -> Option<u64> {
    // SAFETY: the caller's promise.
    unsafe { Header::tag(exception) }.filter(|_| actions & abi::FORCE_UNWIND == 0)
}

/// `__fettle_personality`.
///
/// # Safety
/// Only the unwinder calls it, for a function whose LSDA is well formed.
pub(crate) unsafe extern "C" fn personality(
    version: c_int,
    actions: Actions,
    _class: u64,
    exception: *mut Header,
    context: *mut Context,
) -> Reason {
    // SAFETY: the unwinder passes a live exception and a live context.
    unsafe {
        let (1, Some(lsda)) = (version, Lsda::open(abi::_Unwind_GetLanguageSpecificData(context))) else {
            return abi::FATAL_PHASE1_ERROR;
        };
        let start = abi::_Unwind_GetRegionStart(context);
        let mut interrupted = 0;
        let address = abi::_Unwind_GetIPInfo(context, &mut interrupted);
        // A return address lies just past its call.
        let offset = address - usize::from(interrupted == 0) - start;

        match (lsda.find_pad(offset, catchable_tag(actions, exception)), actions & abi::SEARCH_PHASE != 0) {
            (Some(pad), true) if pad.selector != 0 => abi::HANDLER_FOUND,
            (Some(pad), false) => {
                if pad.selector != 0 {
                    Header::note_catch(exception);
                }
                abi::_Unwind_SetGR(context, cpu::EXCEPTION_REGISTER, exception.expose_provenance());
                abi::_Unwind_SetGR(context, cpu::SELECTOR_REGISTER, pad.selector);
                abi::_Unwind_SetIP(context, start + pad.offset);
                abi::INSTALL_CONTEXT
            }
            _ => abi::CONTINUE_UNWIND,
        }
    }
}

/// The personality of [`cpu::enter_checked`]. It makes the body seem to return the exception.
///
/// # Safety
/// Only the unwinder calls it.
pub(crate) unsafe extern "C" fn checked_personality(
    _version: c_int,
    actions: Actions,
    _class: u64,
    exception: *mut Header,
    context: *mut Context,
) -> Reason {
    // SAFETY: the unwinder passes a live exception.
    if unsafe { catchable_tag(actions, exception) }.is_none() {
        return abi::CONTINUE_UNWIND;
    }
    if actions & abi::SEARCH_PHASE != 0 {
        return abi::HANDLER_FOUND;
    }
    // SAFETY: the context is live. The exception register is also that of a function's result.
    unsafe { abi::_Unwind_SetGR(context, cpu::EXCEPTION_REGISTER, exception.expose_provenance()) };
    abi::INSTALL_CONTEXT
}
