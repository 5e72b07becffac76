//! Walking the calling stack.

use std::ffi::c_void;

use super::abi::{self, Context, Reason};
use crate::Frame;
use crate::os::linux::cpu;

pub(crate) fn frames() -> Vec<Frame> {
    /// # Safety
    /// Only the unwinder calls it, with the address of a `Vec<Frame>`.
    unsafe extern "C" fn visit(context: *mut Context, frames: *mut c_void) -> Reason {
        let mut flag = 0;
        // SAFETY: the context is live, and `frames` is the list below.
        unsafe {
            let frames = &mut *frames.cast::<Vec<Frame>>();
            let resumes_at = abi::_Unwind_GetIPInfo(context, &raw mut flag);
            let (function, is_interrupted) = (abi::_Unwind_GetRegionStart(context), flag != 0);
            // libgcc also visits a frame that has no unwind data, and gives it the function of the one before.
            let may_be_stale =
                frames.last().is_some_and(|last| last.function == function && last.resumes_at != resumes_at);
            let has_data =
                || !abi::_Unwind_Find_FDE(resumes_at - usize::from(!is_interrupted), &mut [0; 3]).is_null();
            if resumes_at != 0 && (!may_be_stale || has_data()) {
                let pointer = abi::_Unwind_GetGR(context, cpu::FRAME_POINTER_REGISTER);
                frames.push(Frame { function, resumes_at, is_interrupted, pointer });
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
