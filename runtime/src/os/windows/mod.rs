//! Windows on x86-64.

mod area;
pub(crate) mod cores;
mod flow_guard;
mod half;
mod library;
#[cfg(target_env = "gnu")]
mod mingw;
mod pages;
mod routines;
mod thread;
pub(crate) mod unwind;

use std::io;

use windows_sys::Win32::Foundation::ERROR_DYNAMIC_CODE_BLOCKED;

pub(crate) use area::Area;
pub use library::Library;
pub(crate) use library::{builtin, find_symbol};
pub(crate) use routines::{enter_checked, is_resolver, long_jump, resolver, set_jump};
pub(crate) use thread::{Errno, Guard, Lock, at_thread_exit, chain_word, postpone_thread_exit, thread_words};
pub(crate) use unwind::Records;

pub(crate) use crate::arch::resolver::{SAVED_SLOT, saved_register};

/// An environment variable. Windows has no programs that gain privileges and keep their caller's environment.
pub fn trusted_variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name)
}

/// Does nothing, since Windows has no `fork`.
pub fn set_fork_hooks(_: &'static dyn super::ForkHooks) {}

/// Runs `action`. Windows delivers no signal to a thread that has not caused it.
pub fn with_signals_blocked<R>(action: impl FnOnce() -> R) -> R {
    action()
}

/// The error of the call that has just failed, unless it succeeded.
fn check(has_succeeded: bool) -> io::Result<()> {
    if has_succeeded {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    let is_denial = error.raw_os_error() == Some(ERROR_DYNAMIC_CODE_BLOCKED as i32);
    Err(if is_denial { io::Error::new(io::ErrorKind::PermissionDenied, error) } else { error })
}
