//! Running a cleanup in the middle of an unwind that cannot be started again.
//!
//! Microsoft's cleanups are funclets, which the handler calls. A landing pad instead takes over its frame, and
//! overwrites all that lies below it: the unwinder's state, which alone knows the destination, and with MSVC the thrown
//! object. So that part of the stack is copied to the heap. When the pad resumes, the copy is put back, and the handler
//! returns as if it had called a funclet. The pad's own frame is dead by then, and is copied too, since its callee's
//! home area is in it.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;

use windows_sys::Win32::System::Diagnostics::Debug::CONTEXT;

use super::handler::enter_cleanup;
use crate::exception::Header;
use crate::os::JumpBuffer;
use crate::os::windows::routines::{enter_checked, reinstate};

const CLASS: u64 = u64::from_be_bytes(*b"FETLSEH\0");

/// What the pad gets for an exception.
#[repr(C)]
struct Suspension {
    header: Header,
    buffer: JumpBuffer,
    stack: Vec<MaybeUninit<u8>>,
    frame: *const CONTEXT,
    pad: usize,
}

/// Enters a cleanup, and returns if that resumes.
///
/// # Safety
/// `frame` has the registers of a generated frame of this stack, at a call whose pad is at `pad`.
pub(super) unsafe fn clean_up(frame: &CONTEXT, pad: usize) {
    /// # Safety
    /// It gets a suspension whose buffer has just been set.
    unsafe extern "C-unwind" fn suspend(suspension: *mut c_void) -> usize {
        let suspension = suspension.cast::<Suspension>();
        // SAFETY: a buffer starts with its stack pointer, and the frame lies above that on the same stack.
        unsafe {
            let Suspension { buffer, stack, frame, pad, .. } = &mut *suspension;
            let bottom = buffer.as_ptr().cast::<usize>().read();
            stack.resize((**frame).Rbp as usize - bottom, MaybeUninit::uninit());
            ptr::copy(ptr::with_exposed_provenance(bottom), stack.as_mut_ptr(), stack.len());
            enter_cleanup(&**frame, *pad, suspension.cast())
        }
    }

    let header = Header { class: CLASS, cleanup: None, private: [0; _] };
    let suspension = Suspension { header, buffer: MaybeUninit::uninit(), stack: Vec::new(), frame, pad };
    let suspension = Box::into_raw(Box::new(suspension));
    // SAFETY: the call returns only by `reinstate`, with this frame as it was, and the pad is then done with the box.
    unsafe {
        enter_checked(&raw mut (*suspension).buffer, suspend, suspension.cast());
        drop(Box::from_raw(suspension));
    }
}

/// Goes back to the unwind, if `exception` is a suspension.
///
/// # Safety
/// The exception is that of a cleanup of the calling function, which is done.
pub(super) unsafe fn resume_if_suspended(exception: *mut Header) {
    // SAFETY: the class says what it is. Its copy covers only frames that are dead.
    unsafe {
        if (*exception).class == CLASS {
            let Suspension { buffer, stack, .. } = &mut *exception.cast();
            reinstate(buffer, stack.as_ptr().cast(), stack.len());
        }
    }
}
