//! Threads: their signals, `errno`, ends and forks.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::os::JumpBuffer;

/// Runs `action` with asynchronous signals blocked. A thread that it starts inherits the mask, and so
/// never takes a signal meant for the host's threads.
pub fn with_signals_blocked<R>(action: impl FnOnce() -> R) -> R {
    struct Restore(libc::sigset_t);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set is initialised.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
        }
    }

    let (mut blocked, mut before) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
    // SAFETY: zeros are a valid set, and each call gets valid sets.
    let _restore = unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        // A blocked fault would kill the process without the host's crash handler.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS] {
            libc::sigdelset(blocked.as_mut_ptr(), fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
        Restore(before.assume_init())
    };
    action()
}

/// A saved `errno`. It has no destructor, so `longjmp` may skip it.
#[derive(Clone, Copy)]
pub(crate) struct Errno(c_int);

impl Errno {
    pub(crate) fn save() -> Self {
        // SAFETY: the location is this thread's own.
        Self(unsafe { *libc::__errno_location() })
    }

    pub(crate) fn restore(self) {
        // SAFETY: the location is this thread's own.
        unsafe { *libc::__errno_location() = self.0 }
    }
}

unsafe extern "C" {
    /// It returns twice, so only assembly may call it.
    #[link_name = "_setjmp"]
    pub(crate) fn set_jump(buffer: *mut JumpBuffer) -> c_int;
    #[link_name = "_longjmp"]
    pub(crate) fn long_jump(buffer: *mut JumpBuffer, value: c_int) -> !;
}

/// Unlike the standard library's, this starts afresh in a child that was forked in mid-call.
pub(crate) struct Once(UnsafeCell<libc::pthread_once_t>);

// SAFETY: only `pthread_once` touches it.
unsafe impl Sync for Once {}

impl Once {
    pub(crate) const fn new() -> Self {
        Self(UnsafeCell::new(libc::PTHREAD_ONCE_INIT))
    }

    pub(crate) fn call(&'static self, routine: extern "C" fn()) {
        // SAFETY: the control word is initialised and never moves.
        unsafe { libc::pthread_once(self.0.get(), routine) };
    }
}

/// Installs fork handlers. The C library removes them if the run time is unloaded.
pub(crate) fn at_fork(prepare: extern "C" fn(), parent: extern "C" fn(), child: extern "C" fn()) {
    // SAFETY: the handlers are safe functions.
    let status = unsafe { libc::pthread_atfork(Some(prepare), Some(parent), Some(child)) };
    assert_eq!(status, 0, "the heap is exhausted");
}

/// Three words of the calling thread's own, which start as zeros and outlive its destructors.
#[inline]
pub(crate) fn thread_words() -> *mut [usize; 3] {
    thread_local! {
        static WORDS: UnsafeCell<[usize; 3]> = const { UnsafeCell::new([0; 3]) };
    }
    WORDS.with(UnsafeCell::get)
}

const NO_KEY: u32 = u32::MAX;
static EXIT_KEY: AtomicU32 = AtomicU32::new(NO_KEY);

/// Calls `handler` when this thread ends, but not when the process does. All callers pass the same
/// handler, under one lock. If the process has run out of keys, it is never called.
pub(crate) fn at_thread_exit(handler: extern "C" fn(round: *mut c_void)) {
    let mut key = EXIT_KEY.load(Ordering::Relaxed);
    // SAFETY: the handler is a safe function, which `delete_exit_key` withdraws before it is unloaded.
    if key == NO_KEY && unsafe { libc::pthread_key_create(&mut key, Some(handler)) } == 0 {
        EXIT_KEY.store(key, Ordering::Relaxed);
    }
    set_exit_round(1);
}

/// For a handler of [`at_thread_exit`]: has it called again after the thread's other destructors, and
/// tells whether it will be.
pub(crate) fn postpone_thread_exit(round: *mut c_void) -> bool {
    /// POSIX promises four rounds. Sanitizers tear a thread down in the last.
    const LAST_ROUND: usize = 3;
    round.addr() < LAST_ROUND && set_exit_round(round.addr() + 1)
}

fn set_exit_round(round: usize) -> bool {
    let key = EXIT_KEY.load(Ordering::Relaxed);
    // SAFETY: the key is ours.
    key != NO_KEY && unsafe { libc::pthread_setspecific(key, ptr::without_provenance(round)) } == 0
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_UNLOAD: extern "C" fn() = delete_exit_key;

extern "C" fn delete_exit_key() {
    let key = EXIT_KEY.swap(NO_KEY, Ordering::Relaxed);
    if key != NO_KEY {
        // SAFETY: the key is ours.
        unsafe { libc::pthread_key_delete(key) };
    }
}

/// A word of the calling thread's own, for the head of the setjmp/longjmp model's chain.
#[inline]
pub(crate) fn chain_word() -> *mut usize {
    thread_local!(static WORD: UnsafeCell<usize> = const { UnsafeCell::new(0) });
    WORD.with(UnsafeCell::get)
}
