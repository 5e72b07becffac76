//! Replaces functions of the C library.
//!
//! A seccomp filter cannot count or be lifted, and an emulator has none.

use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::support::os;
use crate::support::process::mappings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Request {
    Map,
    MapExecutable,
    Remap,
    Protect,
    StartThread,
    OpenFile,
    WriteFile,
    LoadLibrary,
    Membarrier,
}

fn is_refused(request: Request) -> bool {
    let is_refused = super::is_refused(request);
    if is_refused {
        let is_shortage = matches!(request, Request::Map | Request::Remap | Request::Protect);
        os::set_errno(if is_shortage { libc::ENOMEM } else { libc::EPERM });
    }
    is_refused
}

/// What an engine asks for in its life, by default.
pub const USUAL_REQUESTS: &[Request] = {
    use Request::*;
    &[Map, MapExecutable, Remap, Protect, StartThread, OpenFile, WriteFile, LoadLibrary, Membarrier]
};

/// The linker has done it.
pub(super) fn interpose() {}

/// Runs a trial, and tells whether it passed. Each has a process of its own, since some requests are made only once in each.
pub fn try_apart(trial: impl FnOnce()) -> bool {
    os::wait(os::fork(trial)).success()
}

/// The bytes of address space that the process holds.
pub fn address_space() -> usize {
    mappings().iter().map(region::Region::len).sum()
}

fn original(name: &str, cache: &AtomicUsize) -> usize {
    if cache.load(Relaxed) == 0 {
        let name = CStr::from_bytes_with_nul(name.as_bytes()).unwrap();
        cache.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) } as usize, Relaxed);
    }
    cache.load(Relaxed)
}

/// Each function is given with the request that a call makes, if any, and with what it gives when that is refused.
/// On Linux, variadic integers arrive as fixed ones do.
macro_rules! interpose {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $request:expr => $failure:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            static ORIGINAL: AtomicUsize = AtomicUsize::new(0);
            if Option::<Request>::from($request).is_some_and(is_refused) {
                return $failure;
            }
            let original = original(concat!(stringify!($name), "\0"), &ORIGINAL);
            unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(original)($($argument),*) }
        }
    )*};
}

/// Rust's standard library maps and guards a signal stack in each new thread of a Rust program, and aborts if it cannot.
fn mapping(access: c_int, flags: c_int) -> Option<Request> {
    let request = if access & libc::PROT_EXEC == 0 { Request::Map } else { Request::MapExecutable };
    (flags & libc::MAP_STACK == 0).then_some(request)
}

interpose! {
    fn mmap(at: usize, len: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> isize =
        mapping(access, flags) => -1;
    fn mmap64(at: usize, len: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> isize =
        mapping(access, flags) => -1;
    fn mremap(from: usize, old_len: usize, len: usize, flags: c_int, to: usize) -> isize = Request::Remap => -1;
    fn mprotect(at: usize, len: usize, access: c_int) -> c_int =
        (access != libc::PROT_NONE).then_some(Request::Protect) => -1;
    fn pthread_create(thread: usize, attributes: usize, start: usize, argument: usize) -> c_int =
        Request::StartThread => libc::EAGAIN;
    fn open64(path: *const c_char, flags: c_int, mode: c_uint) -> c_int = Request::OpenFile => -1;
    fn memfd_create(name: *const c_char, flags: c_uint) -> c_int = Request::OpenFile => -1;
    fn readlink(path: *const c_char, buffer: usize, len: usize) -> isize = Request::OpenFile => -1;
    fn ftruncate64(file: c_int, len: i64) -> c_int = Request::WriteFile => -1;
    fn pwrite64(file: c_int, bytes: usize, len: usize, offset: i64) -> isize = Request::WriteFile => -1;
    fn write(file: c_int, bytes: usize, len: usize) -> isize =
        (file > libc::STDERR_FILENO).then_some(Request::WriteFile) => -1;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void = Request::LoadLibrary => std::ptr::null_mut();
    fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long =
        (number == libc::SYS_membarrier).then_some(Request::Membarrier) => -1;
}
