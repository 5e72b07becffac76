//! Keeps the compiler out of signal handlers.
//!
//! A first call or a hot one enters the engine, and so allocates and takes locks, which a handler must not
//! do: it may have interrupted `malloc`, or the compiler itself. So once a program installs a handler,
//! nothing stays lazy, and no new call reaches code that counts.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use libc::sighandler_t;

unsafe extern "C" {
    /// What `signal` stands for in strict ISO C.
    fn __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t;
}

/// What a program gets in place of the C library's function of this name.
pub fn wrapper(name: &str) -> Option<*const u8> {
    match name {
        "signal" => Some(signal as *const u8),
        "__sysv_signal" => Some(sysv_signal as *const u8),
        "sigaction" => Some(sigaction as *const u8),
        _ => None,
    }
}

fn prepare_for(handler: sighandler_t) {
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    if handler == libc::SIG_DFL || handler == libc::SIG_IGN || IS_PREPARED.load(Ordering::Acquire) {
        return;
    }
    crate::run::finish_compiling();
    IS_PREPARED.store(true, Ordering::Release);
}

/// # Safety
///
/// As for the function of the C library.
unsafe extern "C" fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    prepare_for(handler);
    // SAFETY: this is the program's own call.
    unsafe { libc::signal(number, handler) }
}

/// # Safety
///
/// As for the function of the C library.
unsafe extern "C" fn sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    prepare_for(handler);
    // SAFETY: this is the program's own call.
    unsafe { __sysv_signal(number, handler) }
}

/// # Safety
///
/// As for the function of the C library.
unsafe extern "C" fn sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: this is the program's own call, so `new` is null or valid.
    unsafe {
        if let Some(action) = new.as_ref() {
            prepare_for(action.sa_sigaction);
        }
        libc::sigaction(number, new, old)
    }
}
