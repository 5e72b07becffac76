//! Surviving `fork`.
//!
//! A child inherits every lock in the state it had, but only the thread that forked. So each lock of
//! the run time lies behind one gate, which the forking thread closes: it waits for the holders to
//! leave, and both processes start with all locks free and all data consistent.
//!
//! These are the standard library's locks, whose whole state is one word. Those of `parking_lot`
//! queue their waiters, and in a child could hand over to a thread that no longer exists.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread;
use std::time::{Duration, Instant};

use super::thread::{Once, at_fork};
use crate::os::ForkHooks;

type Hooks = Option<&'static dyn ForkHooks>;

static GATE: RwLock<()> = RwLock::new(());
static HOOKS: Mutex<Hooks> = Mutex::new(None);
static GENERATION: AtomicU64 = AtomicU64::new(0);
static FORKING: AtomicBool = AtomicBool::new(false);
static IN_LOADER: AtomicUsize = AtomicUsize::new(0);

const POLL: Duration = Duration::from_micros(100);
const PATIENCE: Duration = Duration::from_secs(1);

/// Calls `hooks` around every later `fork`, in place of any that were set before.
pub fn set_fork_hooks(hooks: &'static dyn ForkHooks) {
    watch();
    *HOOKS.lock().unwrap_or_else(PoisonError::into_inner) = Some(hooks);
}

/// A number that every fork changes, in both processes. It is stable while a [`Lock`] is held.
pub(crate) fn generation() -> u64 {
    watch();
    GENERATION.load(Ordering::Relaxed)
}

/// Runs `action`, which loads or unloads a library, and keeps a fork from copying that half done.
///
/// The gate cannot serve: the loader has a lock of its own, whose holder may be forking or waiting for
/// the gate. So a fork waits only so long. By then the action is stuck at that lock, having done nothing.
pub(crate) fn in_loader<R>(action: impl FnOnce() -> R) -> R {
    watch();
    loop {
        IN_LOADER.fetch_add(1, Ordering::SeqCst);
        if !FORKING.load(Ordering::SeqCst) {
            break;
        }
        IN_LOADER.fetch_sub(1, Ordering::SeqCst);
        thread::sleep(POLL);
    }
    let result = action();
    IN_LOADER.fetch_sub(1, Ordering::SeqCst);
    result
}

/// A mutex that is never held across `fork`. A thread holds at most one at a time.
pub(crate) struct Lock<T>(Mutex<T>);

pub(crate) struct Guard<'a, T> {
    value: MutexGuard<'a, T>,
    _gate: RwLockReadGuard<'static, ()>,
}

impl<T> Lock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> Guard<'_, T> {
        watch();
        let gate = GATE.read().unwrap_or_else(PoisonError::into_inner);
        Guard { value: self.0.lock().unwrap_or_else(PoisonError::into_inner), _gate: gate }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// What the forking thread holds from before the fork until after it.
struct Closed {
    gate: RwLockWriteGuard<'static, ()>,
    hooks: MutexGuard<'static, Hooks>,
}

thread_local! {
    // With no destructor, so that an exit handler can fork too.
    static CLOSED: Cell<Option<ManuallyDrop<Closed>>> = const { Cell::new(None) };
}

/// Makes sure that the handlers are installed.
fn watch() {
    extern "C" fn install() {
        at_fork(prepare, parent, child);
    }
    static INSTALLED: Once = Once::new();
    INSTALLED.call(install);
}

extern "C" fn prepare() {
    // A fork that interrupts `watch` can leave the child with the handlers installed twice.
    if let Some(closed) = CLOSED.take() {
        return CLOSED.set(Some(closed));
    }
    let hooks = HOOKS.lock().unwrap_or_else(PoisonError::into_inner);
    hooks.inspect(|hooks| hooks.prepare());
    FORKING.store(true, Ordering::SeqCst);
    let start = Instant::now();
    while IN_LOADER.load(Ordering::SeqCst) > 0 && start.elapsed() < PATIENCE {
        thread::sleep(POLL);
    }
    let gate = GATE.write().unwrap_or_else(PoisonError::into_inner);
    GENERATION.fetch_add(1, Ordering::Relaxed);
    CLOSED.set(Some(ManuallyDrop::new(Closed { gate, hooks })));
}

extern "C" fn parent() {
    reopen(|hooks| hooks.parent());
}

extern "C" fn child() {
    IN_LOADER.store(0, Ordering::SeqCst);
    reopen(|hooks| hooks.child());
}

fn reopen(notify: fn(&dyn ForkHooks)) {
    let Some(Closed { gate, hooks }) = CLOSED.take().map(ManuallyDrop::into_inner) else { return };
    drop(gate);
    FORKING.store(false, Ordering::SeqCst);
    hooks.inspect(|&hooks| notify(hooks));
}
