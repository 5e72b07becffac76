//! Threads: their locks, error codes, storage and ends.

use std::arch::asm;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use windows_sys::Win32::Foundation::{GetLastError, SetLastError};
use windows_sys::Win32::System::SystemServices::DLL_THREAD_DETACH;

/// A mutex. A thread holds at most one at a time.
pub(crate) struct Lock<T>(Mutex<T>);

pub(crate) type Guard<'a, T> = MutexGuard<'a, T>;

impl<T> Lock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> Guard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

unsafe extern "C" {
    safe fn _errno() -> *mut c_int;
    static _tls_index: u32;
}

/// A saved `errno` and last error. It has no destructor, so `longjmp` may skip it.
#[derive(Clone, Copy)]
pub(crate) struct Errno {
    last_error: u32,
    errno: c_int,
}

impl Errno {
    pub(crate) fn save() -> Self {
        // SAFETY: both are this thread's own.
        unsafe { Self { last_error: GetLastError(), errno: *_errno() } }
    }

    pub(crate) fn restore(self) {
        // SAFETY: both are this thread's own.
        unsafe {
            *_errno() = self.errno;
            SetLastError(self.last_error);
        }
    }
}

/// Three words of the calling thread's own, which start as zeros and outlive its destructors.
#[inline]
pub(crate) fn thread_words() -> *mut [usize; 3] {
    all_words().cast()
}

/// One more, for the head of the setjmp/longjmp model's chain.
#[inline]
pub(crate) fn chain_word() -> *mut usize {
    all_words().cast::<usize>().wrapping_add(3)
}

/// With MinGW, Rust's own thread-locals end before those of C++, and reading one clears the last error. So these are in
/// the image's template for threads, and are found as a C compiler would find them.
#[inline]
fn all_words() -> *mut [usize; 4] {
    #[unsafe(link_section = ".tls$")]
    static mut WORDS: [usize; 4] = [0; 4];

    let words;
    // SAFETY: it reads the thread's array of copies, at the index that the loader gave this image.
    unsafe {
        asm!(
            "mov {words}, gs:[0x58]",
            "mov {words}, [{words} + 8 * {index}]",
            "lea {words}, [{words} + {template}@SECREL32]",
            words = out(reg) words,
            index = in(reg) _tls_index as usize,
            template = sym WORDS,
            options(nostack, preserves_flags, readonly),
        );
    }
    words
}

static EXIT_HANDLER: OnceLock<extern "C" fn(*mut c_void)> = OnceLock::new();

/// The loader calls these in the order of their sections, and so this one after the destructors of Rust and C++.
#[used]
#[unsafe(link_section = ".CRT$XLY")]
static ON_THREAD_EVENT: extern "system" fn(*mut c_void, u32, *mut c_void) = on_thread_event;

extern "system" fn on_thread_event(_image: *mut c_void, event: u32, _: *mut c_void) {
    // SAFETY: the words are this thread's own.
    if event == DLL_THREAD_DETACH && unsafe { thread_words().read() } != [0; 3] {
        EXIT_HANDLER.get().inspect(|handler| handler(ptr::null_mut()));
    }
}

/// Calls `handler` when a thread that has changed its words ends, but not when the process does. All callers pass the
/// same handler.
pub(crate) fn at_thread_exit(handler: extern "C" fn(round: *mut c_void)) {
    // A linker takes from an archive only what is referred to.
    std::hint::black_box(&ON_THREAD_EVENT);
    EXIT_HANDLER.get_or_init(|| handler);
}

/// For a handler of [`at_thread_exit`]: tells that it will not be called again, since it already comes last.
pub(crate) fn postpone_thread_exit(_round: *mut c_void) -> bool {
    false
}
