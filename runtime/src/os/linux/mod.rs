//! Linux.

pub(crate) mod cores;
mod descriptor;
mod elf;
mod gdb;
mod image;
mod library;
mod memory;
mod pages;
mod perf;
mod thread;

pub use cores::{enable_core_sync, fence_all_threads};
pub(crate) use gdb::Gdb;
pub(crate) use image::LoadedImage;
pub use library::Library;
pub(crate) use library::{builtin, find_symbol};
pub(crate) use memory::{Reservation, host_address, vacancy_near};
pub(crate) use pages::{BackEnd, CHUNK, Pages};
pub(crate) use perf::PerfFile;
pub(crate) use thread::{
    _longjmp, _setjmp, Errno, JumpBuffer, Once, at_fork, at_thread_exit, postpone_thread_exit,
};
pub use thread::{keeping_errno, with_signals_blocked};

/// An environment variable, unless the process has privileges that whoever set it may lack.
pub fn trusted_variable(name: &str) -> Option<std::ffi::OsString> {
    // SAFETY: always safe.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    std::env::var_os(name).filter(|_| !is_privileged)
}
