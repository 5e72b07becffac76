//! What the tests ask of Windows.

#[path = "../../../../runtime/tests/runtime/support/windows_errors.rs"]
mod errors;
#[allow(dead_code)]
#[path = "../../windows/sentinels.rs"]
mod sentinels;

use std::os::windows::io::{FromRawHandle, OwnedHandle};
use std::ptr;
use std::time::Duration;

use windows_sys::Win32::Foundation::GetHandleInformation;
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};
use windows_sys::{s, w};

pub use self::errors::*;

pub const HAS_DEBUGGER: bool = false;

/// Calls a function that takes one or two words, and checks that it keeps every register that it must.
pub fn call(function: *const u8, arguments: [usize; 2]) -> i64 {
    sentinels::call(function, arguments, 0)
}

/// Returns once its thread has made all its allocations.
pub fn start_watchdog(seconds: u32) {
    static STARTED: std::sync::Barrier = std::sync::Barrier::new(2);
    std::thread::spawn(move || {
        STARTED.wait();
        std::thread::sleep(Duration::from_secs(seconds.into()));
        eprintln!("the test has hung");
        std::process::exit(1)
    });
    STARTED.wait();
}

/// Ctrl-C runs its handler on a new thread.
pub fn can_be_interrupted() -> bool {
    false
}

/// There is no `fork`, and so no child.
pub fn also_in_a_child(_: impl FnOnce()) {}

pub fn threads() -> usize {
    let (mut entry, mut count) =
        (THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..Default::default() }, 0);
    unsafe {
        let snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
        let _owner = OwnedHandle::from_raw_handle(snapshot);
        let mut has_entry = Thread32First(snapshot, &mut entry);
        while has_entry != 0 {
            count += usize::from(entry.th32OwnerProcessID == std::process::id());
            has_entry = Thread32Next(snapshot, &mut entry);
        }
    }
    assert_ne!(count, 0);
    count
}

/// How many handles are open.
pub fn descriptors() -> usize {
    // Wine does not count them. They are small multiples of four.
    let is_open =
        |index: &usize| unsafe { GetHandleInformation(ptr::without_provenance_mut(4 * index), &mut 0) } != 0;
    (1..256).filter(is_open).count()
}

/// The address of the C library's `labs`. This program's own name for it is a thunk.
pub fn labs() -> *const u8 {
    unsafe { GetProcAddress(GetModuleHandleW(w!("msvcrt.dll")), s!("labs")) }.unwrap() as _
}

/// Maps writable memory at `start`, or gives null.
pub fn map(start: usize, len: usize) -> *mut u8 {
    unsafe { VirtualAlloc(start as _, len, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) }.cast()
}

pub fn unmap(start: *mut u8, _len: usize) {
    unsafe { VirtualFree(start.cast(), 0, MEM_RELEASE) };
}
