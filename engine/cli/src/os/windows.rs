//! What the command needs of Windows.

use std::ffi::{CString, OsString, c_char};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::process::{Child, Command};
use std::{io, ptr};

use windows_sys::Win32::Globalization::{CP_ACP, WideCharToMultiByte};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, TerminateJobObject,
};

/// None is needed: a handler for Ctrl-C runs on a thread of its own, and so may compile.
pub fn wrapper(_name: &str) -> Option<*const u8> {
    None
}

/// Does nothing: `msvcrt.dll` has no `quick_exit`.
pub fn at_quick_exit(_handler: extern "C" fn()) {}

/// What C's `main` takes last. It is a copy, as each C library keeps its own in another way.
pub fn environment() -> *mut *mut c_char {
    let entry = |(mut name, value): (OsString, OsString)| {
        name.extend(["=".into(), value]);
        CString::new(argument_bytes(name)).expect("a variable holds no NUL").into_raw()
    };
    std::env::vars_os().map(entry).chain([ptr::null_mut()]).collect::<Vec<_>>().leak().as_mut_ptr()
}

/// An argument as C's `main` takes it: in the system's code page.
pub fn argument_bytes(argument: OsString) -> Vec<u8> {
    let wide: Vec<u16> = argument.encode_wide().collect();
    // No code page has a character of over four bytes, and no argument or variable reaches 32,768 units.
    let mut bytes = vec![0; 4 * wide.len()];
    let (from, to) = ((wide.as_ptr(), wide.len() as i32), (bytes.as_mut_ptr(), bytes.len() as i32));
    // SAFETY: each array comes with its length.
    let len =
        unsafe { WideCharToMultiByte(CP_ACP, 0, from.0, from.1, to.0, to.1, ptr::null(), ptr::null_mut()) };
    bytes.truncate(len as usize);
    bytes
}

/// Does nothing: the C library's messages name the executable.
///
/// # Safety
///
/// As on other systems, the name is a C string that lasts.
pub unsafe fn name_program(_name: *mut c_char) {}

/// A child and the processes that it starts, which share a job.
pub struct Family(pub Child, OwnedHandle);

impl Family {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        // SAFETY: the job has no attributes and no name, and its handle is new.
        let job = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null())) };
        let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
        let child = command.spawn()?;
        // SAFETY: both handles are open. It fails for a child that has ended, and `kill` does not depend on it.
        unsafe { AssignProcessToJobObject(job.as_raw_handle(), child.as_raw_handle()) };
        Ok(Self(child, job))
    }

    /// The child must not have been waited for.
    pub fn kill(&mut self) {
        // SAFETY: the job is open.
        unsafe { TerminateJobObject(self.1.as_raw_handle(), 1) };
        let _ = self.0.kill();
    }
}
