//! All of the engine's synchronisation. Unit tests swap it for shuttle's, which tries the interleavings.
//!
//! Three rules keep the engine safe under `fork` and under callbacks that never return:
//!
//! - A [`Mutex`] or a map's shard is held only inside the [`gate`], which `fork` closes and drains.
//! - A wait that host code can prolong uses [`park`], outside the gate. A thread that sleeps in
//!   parking_lot is linked into a global table, which a forked child would inherit with dangling links.
//! - Host code runs outside the gate.

pub(crate) mod gate;

#[cfg(not(test))]
pub(crate) use {
    fettle_runtime::fence_all_threads,
    std::sync::atomic,
    std::thread::{JoinHandle, Thread, ThreadId, current},
};
#[cfg(not(test))]
use {parking_lot as lock, std::thread};

#[cfg(test)]
use shuttle::{sync as lock, thread};
#[cfg(test)]
pub(crate) use shuttle::{
    sync::atomic,
    thread::{JoinHandle, Thread, ThreadId, current},
};

pub(crate) type Map<K, V> = dashmap::DashMap<K, V, rustc_hash::FxBuildHasher>;

/// A concurrent map that is cheap to make: a host may have a module for each of its functions.
pub(crate) fn map<K: Eq + std::hash::Hash, V>() -> Map<K, V> {
    Map::with_hasher_and_shard_amount(rustc_hash::FxBuildHasher, 4)
}

#[derive(Default)]
pub(crate) struct Mutex<T>(lock::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(lock::Mutex::new(value))
    }

    pub fn lock(&self) -> Guard<'_, T> {
        let pass = gate::enter();
        let inner = self.0.lock();
        #[cfg(test)]
        let inner = inner.unwrap_or_else(std::sync::PoisonError::into_inner);
        Guard { inner, _pass: pass }
    }
}

/// Holds a mutex, and a pass through the gate for as long.
pub(crate) struct Guard<'a, T> {
    inner: lock::MutexGuard<'a, T>,
    _pass: gate::Pass,
}

impl<T> std::ops::Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> std::ops::DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

/// Sleeps until [`Thread::unpark`], or for no reason.
pub(crate) fn park() {
    gate::assert_outside();
    thread::park();
}

/// As [`park`], but for no longer than `limit`.
pub(crate) fn park_timeout(limit: std::time::Duration) {
    gate::assert_outside();
    thread::park_timeout(limit);
}

/// Runs engine code that was entered unasked, from the middle of generated code. A signal handler that may leave
/// that code by `longjmp` must not leave this, with its locks.
pub(crate) fn uninterrupted<R>(work: impl FnOnce() -> R) -> R {
    if cfg!(test) { work() } else { fettle_runtime::with_signals_blocked(work) }
}

/// Starts a thread that none of the host's signals is delivered to.
pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    let builder = thread::Builder::new().name("fettle worker".into());
    if cfg!(test) {
        return builder.spawn(work);
    }
    fettle_runtime::with_signals_blocked(|| {
        builder.spawn(|| {
            fettle_runtime::enable_core_sync();
            work();
        })
    })
}

/// In the model all operations have one order, so every thread is always fenced.
#[cfg(test)]
pub(crate) fn fence_all_threads() -> bool {
    true
}

/// Runs a test under many schedules: random ones, and ones that seek out rare orderings.
#[cfg(test)]
pub(crate) fn model(test: fn()) {
    use shuttle::scheduler::{PctScheduler, RandomScheduler};
    let mut config = shuttle::Config::new();
    // The compiler runs on these stacks.
    config.stack_size = 1 << 20;
    shuttle::Runner::new(RandomScheduler::new_from_seed(1, 1000), config.clone()).run(test);
    shuttle::Runner::new(PctScheduler::new_from_seed(1, 3, 1000), config).run(test);
}
