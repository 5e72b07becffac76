//! What the tests ask of Linux.

use std::ffi::{c_int, c_void};
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::{fs, ptr};

use fettle_runtime::Options;

pub const HAS_DEBUGGER: bool = true;

/// Names that only this system has.
pub const SYMBOLS: &str = "stdout _Znwm at_quick_exit pthread_atfork";

/// The ways in which only this system's spaces can work.
pub fn own_modes() -> Vec<Options> {
    vec![Options::new().with_debugger(true), Options::new().with_loader(false)]
}

pub fn crash_quietly() {
    // SAFETY: it only sets a limit.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
}

pub fn has_aborted(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGABRT)
}

pub fn errno() -> i32 {
    std::io::Error::last_os_error().raw_os_error().unwrap()
}

pub fn set_errno(value: i32) {
    // SAFETY: it is this thread's own.
    unsafe { *libc::__errno_location() = value };
}

/// Runs an [`Entry`](super::Entry) on a thread that has no Rust frame.
pub fn run_bare_thread(entry: usize, argument: usize) {
    // SAFETY: tests pass a live function.
    unsafe {
        let start = std::mem::transmute::<usize, extern "C" fn(*mut c_void) -> *mut c_void>(entry);
        let mut thread = 0;
        libc::pthread_create(&mut thread, ptr::null(), start, ptr::without_provenance_mut(argument));
        libc::pthread_join(thread, ptr::null_mut());
    }
}

/// Has the system call `destructor(word)` when this thread ends.
pub fn at_thread_exit(destructor: extern "C" fn(*mut c_void), word: usize) {
    let mut key = 0;
    // SAFETY: the key is never deleted.
    unsafe {
        libc::pthread_key_create(&mut key, Some(destructor));
        libc::pthread_setspecific(key, ptr::with_exposed_provenance(word));
    }
}

pub fn assert_no_page_is_writable_and_executable() {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    assert!(!maps.contains(" rwx") && !maps.contains(" -wx"), "{maps}");
}

/// How many mappings and descriptors the process has.
pub fn holdings() -> (usize, usize) {
    (
        fs::read_to_string("/proc/self/maps").unwrap().lines().count(),
        fs::read_dir("/proc/self/fd").unwrap().count(),
    )
}

/// The start of the function that the unwinder finds at an address.
pub fn function_at(address: usize) -> Option<usize> {
    unsafe extern "C" {
        fn _Unwind_Find_FDE(address: usize, bases: &mut [usize; 3]) -> usize;
    }
    let mut bases = [0; 3];
    // SAFETY: it only reads tables.
    (unsafe { _Unwind_Find_FDE(address, &mut bases) } != 0).then_some(bases[2])
}

/// A forked process.
pub struct Child(libc::pid_t);

impl Child {
    /// Runs `body` in a child, which exits with 0 unless it panics or hangs.
    pub fn run(body: impl FnOnce()) -> Self {
        // SAFETY: the child leaves by `_exit`, and so never returns into the test harness.
        unsafe {
            let id = libc::fork();
            assert!(id >= 0);
            if id == 0 {
                libc::alarm(120);
                crash_quietly();
                libc::_exit(catch_unwind(AssertUnwindSafe(body)).is_err().into());
            }
            Self(id)
        }
    }

    fn status(self) -> c_int {
        let mut status = 0;
        // SAFETY: it writes only the status.
        assert_eq!(unsafe { libc::waitpid(self.0, &mut status, 0) }, self.0);
        status
    }

    #[track_caller]
    pub fn succeeds(self) {
        assert_eq!(self.status(), 0);
    }

    #[cfg(target_arch = "aarch64")]
    #[track_caller]
    pub fn dies_of(self, signal: c_int) {
        let status = self.status();
        assert!(libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == signal, "status {status:#x}");
    }
}

/// Which executable mappings a security policy refuses.
#[derive(Clone, Copy, PartialEq)]
pub enum Denial {
    Shared,
    All,
}
