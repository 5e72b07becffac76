//! Fettle's language handlers.
//!
//! The dispatcher first asks each frame's handler whether it catches. One that does starts an unwind, which calls the
//! handlers between again. Fettle raises its exceptions as MinGW does, so that the destructors of C++ and Rust run, and
//! treats MinGW's as its own but for catching them. Such an exception records where it is going. So a cleanup can
//! abandon the unwind, and `resume` start another to the same place. Any other unwind is
//! [suspended](super::suspension).

use std::ffi::c_void;
use std::ptr;

use windows_sys::Win32::Foundation::STATUS_LONGJUMP;
use windows_sys::Win32::System::Diagnostics::Debug::{
    CONTEXT, DISPATCHER_CONTEXT, EXCEPTION_RECORD, RtlRestoreContext,
};
use windows_sys::Win32::System::Kernel::{EXCEPTION_DISPOSITION, ExceptionContinueSearch};
use windows_sys::Win32::System::SystemServices::{EXCEPTION_TARGET_UNWIND, EXCEPTION_UNWINDING};

use super::{Registers, suspension};
use crate::exception::{Header, Lsda};

/// The code of MinGW's exceptions. The parameters are the exception, and then its [`Destination`] once that is known.
const GCC_THROW: i32 = i32::from_be_bytes(*b" GCC");
/// What MinGW raises from within a handler to enter a cleanup. It concerns only that handler's frame.
const GCC_UNWIND: i32 = i32::from_be_bytes(*b"!GCC");

// windows-sys declares these as functions that never unwind.
#[link(name = "kernel32")]
unsafe extern "system-unwind" {
    fn RaiseException(code: i32, flags: u32, count: u32, parameters: *const usize);
    fn RtlUnwindEx(
        frame: usize,
        address: usize,
        record: *mut EXCEPTION_RECORD,
        result: *mut Header,
        scratch: *mut CONTEXT,
        history: *mut c_void,
    ) -> !;
}

/// The frame, the address and the selector of the catch. An exception keeps them in its private words 1 to 3.
type Destination = [usize; 3];

/// Returns only if nothing would catch the exception, and the host's filter lets it go on, as MinGW's does.
///
/// # Safety
/// The exception is live, and every frame up to its catch may be unwound.
pub(crate) unsafe fn raise(exception: *mut Header) {
    // SAFETY: the caller's promise.
    unsafe { RaiseException(GCC_THROW, 0, 1, &exception.expose_provenance()) }
}

/// `_Unwind_Resume`.
///
/// # Safety
/// The exception is that of a cleanup of the calling function.
pub(crate) unsafe extern "C-unwind" fn resume(exception: *mut Header) -> ! {
    // SAFETY: an exception that has entered a cleanup is suspended, or has its destination.
    unsafe {
        suspension::resume_if_suspended(exception);
        let [_, destination @ .., _, _] = (*exception).private;
        unwind_to(destination, exception)
    }
}

/// # Safety
/// The exception is live, and the destination is in a frame of this stack.
unsafe fn unwind_to(destination @ [frame, address, selector]: Destination, exception: *mut Header) -> ! {
    let mut record = EXCEPTION_RECORD { ExceptionCode: GCC_THROW, NumberParameters: 4, ..Default::default() };
    record.ExceptionInformation[..4].copy_from_slice(&[
        exception.expose_provenance(),
        frame,
        address,
        selector,
    ]);
    let Registers(scratch) = &mut Registers::default();
    // SAFETY: the caller's promise.
    unsafe {
        (&mut (*exception).private)[1..4].copy_from_slice(&destination);
        RtlUnwindEx(frame, address, &raw mut record, exception, scratch, ptr::null_mut())
    }
}

/// The exception of a record, if it is MinGW's or Fettle's.
fn exception_of(record: &EXCEPTION_RECORD) -> Option<*mut Header> {
    (record.ExceptionCode == GCC_THROW)
        .then(|| ptr::with_exposed_provenance_mut(record.ExceptionInformation[0]))
}

/// `__fettle_personality`.
///
/// # Safety
/// Only the dispatcher calls it, for a function whose LSDA is well formed.
pub(crate) unsafe extern "system-unwind" fn personality(
    record: *const EXCEPTION_RECORD,
    frame: usize,
    _: *mut CONTEXT,
    dispatcher: *const DISPATCHER_CONTEXT,
) -> EXCEPTION_DISPOSITION {
    // SAFETY: the dispatcher passes a live record, and the state of the frame at its call.
    unsafe {
        let (record, dispatcher) = (record.read(), dispatcher.read());
        let exception = exception_of(&record);
        if record.ExceptionFlags & EXCEPTION_TARGET_UNWIND != 0 {
            if let Some(exception) = exception {
                // The unwinder itself sets the address and `rax`.
                (*dispatcher.ContextRecord).Rdx = record.ExceptionInformation[3] as u64;
                Header::note_catch(exception);
            }
            return ExceptionContinueSearch;
        }
        // As on other systems, `longjmp` runs no cleanup.
        let is_ignored = matches!(record.ExceptionCode, GCC_UNWIND | STATUS_LONGJUMP);
        let Some(lsda) = Lsda::open(dispatcher.HandlerData.cast()).filter(|_| !is_ignored) else {
            return ExceptionContinueSearch;
        };
        // A call site goes on past its return address, and so does not take in an instruction after it that faults.
        let start = dispatcher.ImageBase as usize + (*dispatcher.FunctionEntry).BeginAddress as usize;
        let tag = exception.and_then(|exception| Header::tag(exception));
        let Some(pad) = lsda.find_pad(dispatcher.ControlPc as usize - start, tag) else {
            return ExceptionContinueSearch;
        };
        match (exception, record.ExceptionFlags & EXCEPTION_UNWINDING != 0) {
            (Some(exception), false) if pad.selector != 0 => {
                unwind_to([frame, start + pad.offset, pad.selector], exception)
            }
            (_, false) => {}
            (Some(exception), true) => {
                enter_cleanup(&*dispatcher.ContextRecord, start + pad.offset, exception)
            }
            (None, true) => suspension::clean_up(&*dispatcher.ContextRecord, start + pad.offset),
        }
        ExceptionContinueSearch
    }
}

/// # Safety
/// `frame` has the registers of a frame of this stack, at a call whose pad is at `address`.
pub(super) unsafe fn enter_cleanup(frame: &CONTEXT, address: usize, exception: *mut Header) -> ! {
    /// Says that more state follows the record, which a copy lacks.
    const EXTENDED_STATE: u32 = 0x40;

    let (flags, exception) = (frame.ContextFlags & !EXTENDED_STATE, exception.expose_provenance() as u64);
    let registers =
        Registers(CONTEXT { ContextFlags: flags, Rip: address as u64, Rax: exception, Rdx: 0, ..*frame });
    // SAFETY: the caller's promise.
    unsafe { RtlRestoreContext(&raw const registers.0, ptr::null()) };
    std::process::abort()
}

/// The handler of `enter_checked`. It makes the body seem to return the exception.
///
/// # Safety
/// Only the dispatcher calls it, and only while it searches.
pub(in crate::os::windows) unsafe extern "system-unwind" fn checked_handler(
    record: *const EXCEPTION_RECORD,
    frame: usize,
    _: *mut CONTEXT,
    dispatcher: *const DISPATCHER_CONTEXT,
) -> EXCEPTION_DISPOSITION {
    // SAFETY: the dispatcher passes a live record.
    unsafe {
        match exception_of(&*record).filter(|&exception| Header::tag(exception).is_some()) {
            Some(exception) => unwind_to([frame, (*dispatcher).ControlPc as usize, 0], exception),
            None => ExceptionContinueSearch,
        }
    }
}
