//! What the command needs of Linux.

mod signals;

use std::ffi::{OsString, c_char, c_int};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

pub use signals::wrapper;

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
    static mut program_invocation_name: *mut c_char;
    static mut program_invocation_short_name: *mut c_char;
    pub safe fn at_quick_exit(handler: extern "C" fn()) -> c_int;
}

/// What C's `main` takes last.
pub fn environment() -> *mut *mut c_char {
    // SAFETY: it is only copied.
    unsafe { environ }
}

/// An argument as C's `main` takes it.
pub fn argument_bytes(argument: OsString) -> Vec<u8> {
    argument.into_vec()
}

/// Sets what the C library puts before the messages of `assert`, `err` and `error`.
///
/// # Safety
///
/// The name is a C string that lasts, and no other thread is running.
pub unsafe fn name_program(name: *mut c_char) {
    // SAFETY: the caller's promise.
    unsafe {
        let last_slash = libc::strrchr(name, b'/'.into());
        program_invocation_name = name;
        program_invocation_short_name = if last_slash.is_null() { name } else { last_slash.add(1) };
    }
}

/// A child and the processes that it starts.
pub struct Family(pub Child);

impl Family {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        command.process_group(0).spawn().map(Self)
    }

    /// The child must not have been waited for.
    pub fn kill(&mut self) {
        // SAFETY: the group is the child's own.
        unsafe { libc::killpg(self.0.id().cast_signed(), libc::SIGKILL) };
    }
}
