//! Making other cores see new code.
//!
//! A core may have fetched the old bytes of an address ahead of time, so it must serialise before it
//! runs new ones. `membarrier` makes all the cores of a process do that, once the process has
//! registered. Registering takes microseconds while there is one thread, and over ten milliseconds
//! afterwards. Until it is done, or if it is refused, each thread serialises for itself on its way in.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, Ordering};

use libc::{MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE};

use super::library::lookup_in_process;
use crate::arch;

/// After about as much time in the resolver as registering takes, a calling thread registers.
const SLOW_CALLS_BEFORE_REGISTERING: u64 = 50_000;

static REGISTERED: AtomicBool = AtomicBool::new(false);
static SLOW_CALLS: AtomicU64 = AtomicU64::new(0);
/// Counts the times that code was published with no sync.
static EPOCH: AtomicU64 = AtomicU64::new(0);
/// The C library's `__libc_single_threaded`, if it has one.
static SINGLE_THREADED: AtomicPtr<AtomicU8> = AtomicPtr::new(ptr::null_mut());

/// Lets code be patched under running threads from now on, and tells whether the system agreed.
///
/// The first call can take over ten milliseconds, so it belongs on a background thread. It is never
/// required: calls are merely slower until it has happened, which it eventually does by itself.
pub fn enable_core_sync() -> bool {
    if !REGISTERED.load(Ordering::Acquire) && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE)
    {
        REGISTERED.store(true, Ordering::Release);
    }
    REGISTERED.load(Ordering::Acquire)
}

/// Registers now if that is cheap.
pub(crate) fn initialise() {
    if let Some(flag) = lookup_in_process(c"__libc_single_threaded") {
        SINGLE_THREADED.store(ptr::with_exposed_provenance_mut(flag), Ordering::Relaxed);
    }
    if is_alone() {
        enable_core_sync();
    }
}

/// Makes every core see all code written so far, and tells whether it could.
pub(crate) fn sync_all() -> bool {
    if is_alone() {
        return true;
    }
    let synced = REGISTERED.load(Ordering::Acquire) && membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
    if !synced {
        // A seccomp filter may have arrived since.
        REGISTERED.store(false, Ordering::Relaxed);
    }
    synced
}

/// Has every thread of the process pass a full memory fence, and tells whether it could.
pub fn fence_all_threads() -> bool {
    is_alone() || enable_core_sync() && sync_all()
}

/// Counts a call that took the slow way for lack of [`sync_all`], and tells whether to try that again.
pub(crate) fn note_slow_call() -> bool {
    let calls = SLOW_CALLS.load(Ordering::Relaxed);
    if calls < SLOW_CALLS_BEFORE_REGISTERING
        && SLOW_CALLS.fetch_add(1, Ordering::Relaxed) + 1 == SLOW_CALLS_BEFORE_REGISTERING
    {
        enable_core_sync();
    }
    REGISTERED.load(Ordering::Acquire)
}

/// Tells [`sync_this`] that there is new code. It comes before the store that publishes the code.
pub(crate) fn announce() {
    EPOCH.fetch_add(1, Ordering::Release);
}

/// Makes the calling core see all code announced so far.
pub(crate) fn sync_this() {
    thread_local! {
        static LAST: Cell<(u64, c_int)> = const { Cell::new((0, -1)) };
    }
    // Serialising can cost an exit to the hypervisor, so it is not repeated on the same core for the same code.
    // SAFETY: always safe.
    let now = (EPOCH.load(Ordering::Acquire), unsafe { libc::sched_getcpu() });
    if LAST.replace(now) != now || now.1 < 0 {
        arch::serialise();
    }
}

fn is_alone() -> bool {
    // SAFETY: the pointer is null or leads to the C library's flag, which lives for ever.
    unsafe { SINGLE_THREADED.load(Ordering::Relaxed).as_ref() }
        .is_some_and(|flag| flag.load(Ordering::Relaxed) != 0)
}

fn membarrier(command: c_int) -> bool {
    // SAFETY: the call touches no memory.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}
