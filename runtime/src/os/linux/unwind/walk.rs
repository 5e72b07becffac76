//! Walking the calling stack.

use std::ffi::c_void;

use super::abi::{self, Context, Reason};
use crate::Frame;
use crate::os::linux::cpu;

pub(crate) fn frames() -> Vec<Frame> {
    /// # Safety
    /// Only the unwinder calls it, with the address of a `Vec<Frame>`.
    unsafe extern "C" fn visit(context: *mut Context, frames: *mut c_void) -> Reason {
        let mut is_interrupted = 0;
        // SAFETY: the context is live, and `frames` is the list below.
        unsafe {
            let resumes_at = abi::_Unwind_GetIPInfo(context, &raw mut is_interrupted);
            if resumes_at != 0 {
                (*frames.cast::<Vec<Frame>>()).push(Frame {
                    function: abi::_Unwind_GetRegionStart(context),
                    resumes_at,
                    is_interrupted: is_interrupted != 0,
                    pointer: abi::_Unwind_GetGR(context, cpu::FRAME_POINTER_REGISTER),
                });
            }
        }
        abi::NO_REASON
    }

    let mut frames = Vec::new();
    // SAFETY: `visit` gets the argument that it expects.
    unsafe { abi::_Unwind_Backtrace(visit, (&raw mut frames).cast()) };
    frames
}

/// The buffer of the innermost `enter_checked`, or 0.
pub(crate) fn find_checkpoint() -> usize {
    /// # Safety
    /// Only the unwinder calls it, with the address of a `usize`.
    unsafe extern "C" fn visit(context: *mut Context, found: *mut c_void) -> Reason {
        // SAFETY: the context is live, and `found` is the variable below.
        unsafe {
            if abi::_Unwind_GetRegionStart(context) != (cpu::enter_checked as *const ()).addr() {
                return abi::NO_REASON;
            }
            *found.cast() = abi::_Unwind_GetGR(context, cpu::CHECKPOINT_REGISTER);
        }
        abi::NORMAL_STOP
    }

    let mut found = 0;
    // SAFETY: `visit` gets the argument that it expects.
    unsafe { abi::_Unwind_Backtrace(visit, (&raw mut found).cast()) };
    found
}
