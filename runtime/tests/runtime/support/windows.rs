//! What the tests ask of Windows.

#[path = "windows_errors.rs"]
mod errors;

use std::ffi::c_void;
use std::{mem, ptr};

use fettle_runtime::Options;
use windows_sys::Win32::Foundation::GetHandleInformation;
use windows_sys::Win32::System::Diagnostics::Debug::RtlLookupFunctionEntry;
use windows_sys::Win32::System::Threading::{
    CreateThread, FlsAlloc, FlsSetValue, INFINITE, LPTHREAD_START_ROUTINE, PFLS_CALLBACK_FUNCTION,
    WaitForSingleObject,
};

pub use self::errors::*;

pub const HAS_DEBUGGER: bool = false;

/// Names that only this system has.
pub const SYMBOLS: &str = "__mingw_printf GetLastError _Znwy pthread_create";

/// The ways in which only this system's spaces can work.
pub fn own_modes() -> Vec<Options> {
    Vec::new()
}

/// Runs an [`Entry`](super::Entry) on a thread that has no Rust frame.
pub fn run_bare_thread(entry: usize, argument: usize) {
    // SAFETY: tests pass a live function.
    unsafe {
        let (start, argument) =
            (mem::transmute::<usize, LPTHREAD_START_ROUTINE>(entry), ptr::without_provenance(argument));
        WaitForSingleObject(CreateThread(ptr::null(), 0, start, argument, 0, ptr::null_mut()), INFINITE);
    }
}

/// Has the system call `destructor(word)` when this thread ends.
pub fn at_thread_exit(destructor: extern "C" fn(*mut c_void), word: usize) {
    // SAFETY: the two conventions are one on x86-64, and the index is never freed.
    unsafe {
        let index =
            FlsAlloc(mem::transmute::<extern "C" fn(*mut c_void), PFLS_CALLBACK_FUNCTION>(destructor));
        FlsSetValue(index, ptr::with_exposed_provenance(word));
    }
}

fn mappings() -> impl Iterator<Item = region::Region> {
    region::query_range(ptr::null::<u8>(), usize::MAX).unwrap().map(Result::unwrap)
}

pub fn assert_no_page_is_writable_and_executable() {
    assert_eq!(mappings().find(|mapping| mapping.is_writable() && mapping.is_executable()), None);
}

/// How many mappings and handles the process has.
pub fn holdings() -> (usize, usize) {
    // Wine does not count them. They are small multiples of four.
    // SAFETY: the call only looks.
    let is_open =
        |index: &usize| unsafe { GetHandleInformation(ptr::without_provenance_mut(4 * index), &mut 0) } != 0;
    (mappings().count(), (1..1024).filter(is_open).count())
}

/// The start of the function that the unwinder finds at an address.
pub fn function_at(address: usize) -> Option<usize> {
    let mut base = 0;
    // SAFETY: it only reads tables, and the entry stays while its space does.
    let entry = unsafe { RtlLookupFunctionEntry(address as u64, &mut base, ptr::null_mut()).as_ref() }?;
    Some(base as usize + entry.BeginAddress as usize)
}
