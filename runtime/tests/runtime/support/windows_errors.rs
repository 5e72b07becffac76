//! How crashes and errors show on Windows. The engine's tests use this too.

use std::process::ExitStatus;

use windows_sys::Win32::Foundation::{GetLastError, STATUS_STACK_BUFFER_OVERRUN, SetLastError};
use windows_sys::Win32::System::Diagnostics::Debug::{SEM_NOGPFAULTERRORBOX, SetErrorMode};

pub fn crash_quietly() {
    // SAFETY: it only keeps a dialogue from opening.
    unsafe { SetErrorMode(SEM_NOGPFAULTERRORBOX) };
}

/// Rust aborts by `__fastfail`, which has this status.
pub fn has_aborted(status: ExitStatus) -> bool {
    status.code() == Some(STATUS_STACK_BUFFER_OVERRUN)
}

unsafe extern "C" {
    safe fn _errno() -> *mut i32;
}

/// How far [`set_errno`] puts the last error from `errno`.
const LAST_ERROR_BIAS: i32 = 1000;

/// Checks that the last error still goes with it.
#[track_caller]
pub fn errno() -> i32 {
    // SAFETY: both are this thread's own.
    let (last_error, errno) = unsafe { (GetLastError() as i32, *_errno()) };
    assert_eq!(last_error, errno + LAST_ERROR_BIAS, "the last error");
    errno
}

/// Sets the last error too.
pub fn set_errno(value: i32) {
    // SAFETY: both are this thread's own.
    unsafe {
        *_errno() = value;
        SetLastError((value + LAST_ERROR_BIAS) as u32);
    }
}
