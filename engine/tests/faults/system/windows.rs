//! Replaces entries of this program's import table.

use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use windows_sys::Win32::Foundation::{
    ERROR_DYNAMIC_CODE_BLOCKED, ERROR_NOT_ENOUGH_MEMORY, STATUS_NO_MEMORY, SetLastError,
};
use windows_sys::Win32::System::LibraryLoader::GetModuleHandleW;
use windows_sys::Win32::System::Memory::{FILE_MAP_EXECUTE, MEM_RESERVE, PAGE_EXECUTE_READ};

use crate::support::process::mappings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Request {
    Map,
    MapExecutable,
    Protect,
    StartThread,
    AddFunctionTable,
}

/// What an engine asks for in its life, by default.
pub const USUAL_REQUESTS: &[Request] = {
    use Request::*;
    &[Map, MapExecutable, Protect, StartThread, AddFunctionTable]
};

/// Runs a trial, and tells whether it passed.
pub fn try_apart(trial: impl FnOnce()) -> bool {
    catch_unwind(AssertUnwindSafe(trial)).is_ok()
}

/// The bytes of the views that the process holds, and a byte for each of this program's reservations and function tables.
/// The rest of the address space is heaps and stacks, which the system frees when it likes.
pub fn address_space() -> usize {
    let views: usize = mappings().iter().filter(|mapping| mapping.is_shared()).map(region::Region::len).sum();
    views.wrapping_add(HELD.load(Relaxed))
}

static HELD: AtomicUsize = AtomicUsize::new(0);

fn is_refused(request: Request) -> bool {
    let is_refused = super::is_refused(request);
    if is_refused {
        let is_denial = request == Request::MapExecutable;
        unsafe { SetLastError(if is_denial { ERROR_DYNAMIC_CODE_BLOCKED } else { ERROR_NOT_ENOUGH_MEMORY }) };
    }
    is_refused
}

fn mapping(is_executable: bool) -> Request {
    if is_executable { Request::MapExecutable } else { Request::Map }
}

/// Makes every import of this name lead to `replacement`, once `original` has what it led to.
fn redirect(name: &str, replacement: usize, original: &AtomicUsize) {
    /// In an image, where the offset of its headers is, and in those, that of its imports.
    const HEADERS: usize = 0x3c;
    const IMPORTS: usize = 0x90;
    unsafe {
        let image = GetModuleHandleW(std::ptr::null()).cast::<u8>();
        let offset_at = |offset: usize| image.add(offset).cast::<u32>().read() as usize;
        // A library has the offset of its names first, and that of their addresses last.
        let libraries = (offset_at(offset_at(HEADERS) + IMPORTS)..)
            .step_by(20)
            .map(|at| (offset_at(at), offset_at(at + 16)));
        for (names, addresses) in libraries.take_while(|&(names, _)| names != 0) {
            for at in (0..).step_by(8).take_while(|at| offset_at(names + at) != 0) {
                if CStr::from_ptr(image.add(offset_at(names + at) + 2).cast()).to_bytes() == name.as_bytes() {
                    let entry = image.add(addresses + at).cast::<usize>();
                    let _writable =
                        region::protect_with_handle(entry, 8, region::Protection::READ_WRITE).unwrap();
                    original.store(entry.read_unaligned(), Relaxed);
                    entry.write_unaligned(replacement);
                }
            }
        }
    }
    assert_ne!(original.load(Relaxed), 0, "`{name}` is not imported");
}

/// Each function is given with the request that a call makes, if any, with what it gives when that is refused, and
/// with how many things a call adds to those that the program holds.
macro_rules! interpose {
    ($(fn $name:ident($($argument:ident: $type:ty),*) = $request:expr => $failure:expr, holds $held:expr;)*) => {
        pub(super) fn interpose() {
            static ONCE: Once = Once::new();
            ONCE.call_once(|| {$({
                static ORIGINAL: AtomicUsize = AtomicUsize::new(0);
                unsafe extern "system" fn replacement($($argument: $type),*) -> usize {
                    if Option::<Request>::from($request).is_some_and(is_refused) {
                        return $failure;
                    }
                    HELD.fetch_add(isize::cast_unsigned($held), Relaxed);
                    type Original = unsafe extern "system" fn($($type),*) -> usize;
                    unsafe { std::mem::transmute::<usize, Original>(ORIGINAL.load(Relaxed))($($argument),*) }
                }
                redirect(stringify!($name), replacement as *const () as usize, &ORIGINAL);
            })*});
        }
    };
}

interpose! {
    fn CreateFileMappingW(file: usize, attributes: usize, access: u32, high: u32, low: u32, name: usize) =
        Request::Map => 0, holds 0;
    fn MapViewOfFile(section: usize, access: u32, high: u32, low: u32, len: usize) = Request::Map => 0, holds 0;
    fn MapViewOfFileEx(section: usize, access: u32, high: u32, low: u32, len: usize, at: usize) =
        mapping(access & FILE_MAP_EXECUTE != 0) => 0, holds 0;
    fn VirtualAlloc(at: usize, len: usize, change: u32, access: u32) =
        mapping(access & PAGE_EXECUTE_READ != 0) => 0, holds (change & MEM_RESERVE != 0).into();
    fn VirtualFree(at: usize, len: usize, change: u32) = None => 0, holds -1;
    fn VirtualProtect(at: usize, len: usize, access: u32, old: usize) = Request::Protect => 0, holds 0;
    fn CreateThread(attributes: usize, stack: usize, start: usize, argument: usize, flags: u32, id: usize) =
        Request::StartThread => 0, holds 0;
    fn RtlAddGrowableFunctionTable(table: usize, entries: usize, count: u32, capacity: u32, start: usize, end: usize) =
        Request::AddFunctionTable => STATUS_NO_MEMORY as usize, holds 1;
    fn RtlDeleteGrowableFunctionTable(table: usize) = None => 0, holds -1;
}
