//! The unwinder's interface, from the Itanium C++ ABI. libgcc and LLVM's libunwind both have it.

use std::ffi::{c_int, c_void};

use crate::exception::Header;

/// The state of one frame. Only the unwinder looks inside.
#[repr(C)]
pub(crate) struct Context([u8; 0]);

pub(crate) type Reason = c_int;
pub(crate) const NO_REASON: Reason = 0;
pub(crate) const FATAL_PHASE1_ERROR: Reason = 3;
pub(crate) const NORMAL_STOP: Reason = 4;
pub(crate) const HANDLER_FOUND: Reason = 6;
pub(crate) const INSTALL_CONTEXT: Reason = 7;
pub(crate) const CONTINUE_UNWIND: Reason = 8;

pub(crate) type Actions = c_int;
pub(crate) const SEARCH_PHASE: Actions = 1;
pub(crate) const FORCE_UNWIND: Actions = 8;

/// Pointer encodings, `DW_EH_PE_*`.
pub(crate) mod encoding {
    pub(crate) const ABSOLUTE: u8 = 0x00;
    pub(crate) const UDATA4: u8 = 0x03;
    pub(crate) const PCREL_SDATA4: u8 = 0x1b;
    pub(crate) const PCREL_SDATA8: u8 = 0x1c;
    pub(crate) const DATAREL_SDATA4: u8 = 0x3b;
}

unsafe extern "C-unwind" {
    pub(crate) fn _Unwind_RaiseException(exception: *mut Header) -> Reason;
    pub(crate) fn _Unwind_Resume(exception: *mut Header) -> !;
}

unsafe extern "C" {
    pub(crate) fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut Context, *mut c_void) -> Reason,
        data: *mut c_void,
    ) -> Reason;
    pub(crate) fn _Unwind_GetGR(context: *mut Context, register: c_int) -> usize;
    pub(crate) fn _Unwind_SetGR(context: *mut Context, register: c_int, value: usize);
    pub(crate) fn _Unwind_GetIPInfo(context: *mut Context, before_instruction: *mut c_int) -> usize;
    pub(crate) fn _Unwind_SetIP(context: *mut Context, address: usize);
    pub(crate) fn _Unwind_GetRegionStart(context: *mut Context) -> usize;
    pub(crate) fn _Unwind_GetLanguageSpecificData(context: *mut Context) -> *const u8;
    pub(crate) fn _Unwind_Find_FDE(address: usize, bases: *mut [usize; 3]) -> *const u8;
    pub(crate) fn __register_frame(fde: *const u8);
    pub(crate) fn __deregister_frame(fde: *const u8);
}
