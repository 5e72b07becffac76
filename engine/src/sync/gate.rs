//! The gate that `fork` closes, so that the child inherits no lock that another thread held.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

#[cfg(test)]
use shuttle::thread_local;

/// The standard library's lock is one futex word, so dead waiters leave nothing behind in a child.
static GATE: RwLock<()> = RwLock::new(());
static GENERATION: AtomicU64 = AtomicU64::new(0);

static NEXT_RUNNER: AtomicU64 = AtomicU64::new(Runner::NOBODY.0 + 1);
/// The runner that made this process by forking, and the first that was numbered since.
static FOUNDER: AtomicU64 = AtomicU64::new(Runner::NOBODY.0);
static FIRST_BORN: AtomicU64 = AtomicU64::new(Runner::NOBODY.0);

// None has a destructor, so all still work in exit handlers.
thread_local! {
    static RUNNER: Cell<Runner> = const { Cell::new(Runner::NOBODY) };
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    static CLOSED: Cell<Option<ManuallyDrop<RwLockWriteGuard<'static, ()>>>> = const { Cell::new(None) };
}

/// Keeps `fork` waiting. Passes nest, and only the outermost holds the gate.
pub(crate) struct Pass(Option<RwLockReadGuard<'static, ()>>);

pub(crate) fn enter() -> Pass {
    let nested = INSIDE.with(|inside| inside.replace(true));
    Pass((!nested).then(|| GATE.read().unwrap_or_else(PoisonError::into_inner)))
}

impl Drop for Pass {
    fn drop(&mut self) {
        if let Some(outermost) = self.0.take() {
            drop(outermost);
            INSIDE.with(|inside| inside.set(false));
        }
    }
}

pub(crate) fn is_inside() -> bool {
    INSIDE.with(Cell::get)
}

pub(crate) fn assert_outside() {
    debug_assert!(!is_inside(), "the thread holds an engine lock");
}

/// A thread, by a number that is never used again, not even in a forked child.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Runner(pub u64);

impl Runner {
    pub const NOBODY: Self = Self(0);

    #[inline]
    pub fn current() -> Self {
        match RUNNER.with(Cell::get) {
            Self::NOBODY => Self::number(),
            known => known,
        }
    }

    /// Whether no `fork` has left it behind.
    pub fn exists(self) -> bool {
        self.0 >= FIRST_BORN.load(Ordering::Relaxed) || self.0 == FOUNDER.load(Ordering::Relaxed)
    }

    #[cold]
    fn number() -> Self {
        let new = Self(NEXT_RUNNER.fetch_add(1, Ordering::Relaxed));
        RUNNER.with(|runner| runner.set(new));
        new
    }
}

/// Tells whether the threads that some state refers to still exist.
#[derive(Default)]
pub(crate) struct ForkWatch(u64);

impl ForkWatch {
    /// Whether the process may have become a child since the last call.
    pub fn has_forked(&mut self) -> bool {
        let generation = GENERATION.load(Ordering::Relaxed);
        std::mem::replace(&mut self.0, generation) != generation
    }
}

/// Makes every later `fork` close the gate.
pub(crate) fn close_at_fork() {
    fettle_runtime::set_fork_hooks(&Hooks);
}

struct Hooks;

impl fettle_runtime::ForkHooks for Hooks {
    fn prepare(&self) {
        // A signal handler that forks from inside the gate would wait for itself.
        if !INSIDE.with(|inside| inside.replace(true)) {
            let guard = GATE.write().unwrap_or_else(PoisonError::into_inner);
            CLOSED.with(|closed| closed.set(Some(ManuallyDrop::new(guard))));
        }
    }

    fn parent(&self) {
        if let Some(guard) = CLOSED.with(Cell::take) {
            drop(ManuallyDrop::into_inner(guard));
            INSIDE.with(|inside| inside.set(false));
        }
    }

    fn child(&self) {
        GENERATION.fetch_add(1, Ordering::Relaxed);
        FOUNDER.store(Runner::current().0, Ordering::Relaxed);
        FIRST_BORN.store(NEXT_RUNNER.load(Ordering::Relaxed), Ordering::Relaxed);
        self.parent();
    }
}
