//! Linux.

mod area;
pub(crate) mod cores;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod cpu;
mod debug;
mod descriptor;
mod elf;
mod fork;
mod image;
mod library;
mod memory;
mod pages;
mod thread;
pub(crate) mod unwind;

pub(crate) use area::{Area, Records};
pub(crate) use cpu::{SAVED_SLOT, enter_checked, is_resolver, resolver, saved_register};
pub use fork::set_fork_hooks;
pub(crate) use fork::{Guard, Lock};
pub use library::Library;
pub(crate) use library::{builtin, find_symbol};
pub use thread::with_signals_blocked;
pub(crate) use thread::{
    Errno, at_thread_exit, chain_word, long_jump, postpone_thread_exit, set_jump, thread_words,
};

/// An environment variable, unless the process has privileges that whoever set it may lack.
pub fn trusted_variable(name: &str) -> Option<std::ffi::OsString> {
    // SAFETY: always safe.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    std::env::var_os(name).filter(|_| !is_privileged)
}
