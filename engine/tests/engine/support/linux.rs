//! What the tests ask of Linux.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::process::WATCHDOG_SECONDS;

pub const HAS_DEBUGGER: bool = true;

/// Calls a function that takes one or two words.
pub fn call(function: *const u8, [first, second]: [usize; 2]) -> i64 {
    unsafe {
        std::mem::transmute::<*const u8, extern "C-unwind" fn(usize, usize) -> i64>(function)(first, second)
    }
}

pub fn crash_quietly() {
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
}

pub fn has_aborted(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGABRT)
}

pub fn start_watchdog(seconds: u32) {
    unsafe { libc::alarm(seconds) };
}

pub fn errno() -> i32 {
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: i32) {
    unsafe { *libc::__errno_location() = value };
}

pub fn is_blocked(signal: i32) -> bool {
    unsafe {
        let mut set = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &raw mut set);
        libc::sigismember(&raw const set, signal) == 1
    }
}

/// Whether Ctrl-C could run its handler on this thread.
pub fn can_be_interrupted() -> bool {
    !is_blocked(libc::SIGINT)
}

/// Checks that `work` succeeds in a forked child.
pub fn also_in_a_child(work: impl FnOnce()) {
    assert!(wait(fork(work)).success());
}

/// Forks. The child runs `work`, and exits with 0 unless that panics.
pub fn fork(work: impl FnOnce()) -> libc::pid_t {
    match unsafe { libc::fork() } {
        0 => unsafe {
            libc::alarm(WATCHDOG_SECONDS / 2);
            libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err().into())
        },
        -1 => panic!("{}", std::io::Error::last_os_error()),
        child => child,
    }
}

pub fn wait(child: libc::pid_t) -> ExitStatus {
    let mut status = 0;
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    ExitStatus::from_raw(status)
}

pub fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

pub fn descriptors() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

/// The address of the C library's `labs`.
pub fn labs() -> *const u8 {
    libc::labs as _
}

/// Maps writable memory, at `start` if there is room.
pub fn map(start: usize, len: usize) -> *mut u8 {
    let (access, sharing) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    unsafe { libc::mmap(start as _, len, access, sharing, -1, 0) }.cast()
}

pub fn unmap(start: *mut u8, len: usize) {
    unsafe { libc::munmap(start.cast(), len) };
}
