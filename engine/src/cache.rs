//! A cache that builds each value once, however many threads ask for it.

use std::collections::BTreeMap;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::sync::gate::{self, ForkWatch};
use crate::sync::{self, Guard, Map, Mutex, Thread, ThreadId};
use crate::{Error, ErrorKind, Result};

/// How many entries that must stay are passed over, in the search for one that need not.
const MOST_PASSED_OVER: usize = 16;

pub(crate) struct Cache<K, V> {
    built: Map<K, V>,
    /// Kept only on request, since every hit has to lock it. An entry is added and removed under its lock.
    recency: Option<Mutex<Recency<K>>>,
    builds: Mutex<Builds<K>>,
}

/// The keys in the order in which they were last asked for.
struct Recency<K> {
    order: BTreeMap<u64, K>,
    ranks: FxHashMap<K, u64>,
}

struct Builds<K> {
    claims: FxHashMap<K, Build>,
    fork: ForkWatch,
}

struct Build {
    builder: ThreadId,
    waiters: Vec<Thread>,
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    pub fn new(tracks_recency: bool) -> Self {
        let builds = Builds { claims: FxHashMap::default(), fork: ForkWatch::default() };
        let recency = || Mutex::new(Recency { order: BTreeMap::new(), ranks: FxHashMap::default() });
        Self { built: sync::map(), recency: tracks_recency.then(recency), builds: Mutex::new(builds) }
    }

    /// The value of `key`. If `build` fails or unwinds, nothing is kept, and a waiter builds instead.
    pub fn get_or_build(&self, key: &K, build: impl FnOnce() -> Result<V>) -> Result<V> {
        if let Some(value) = self.get(key) {
            return Ok(value);
        }
        let me = sync::current();
        loop {
            let mut builds = self.builds();
            // A builder publishes its value before it gives up its claim.
            if let Some(value) = self.get(key) {
                return Ok(value);
            }
            if !builds.claims.contains_key(key) {
                builds.claims.insert(key.clone(), Build { builder: me.id(), waiters: Vec::new() });
                break;
            }
            builds.join_waiters(key, &me)?;
            drop(builds);
            sync::park();
        }
        let _claim = Claim { cache: self, key };
        let value = build()?;
        let _pass = gate::enter();
        let mut recency = self.recency();
        recency.iter_mut().for_each(|recency| recency.touch(key));
        Ok(self.built.entry(key.clone()).or_insert_with(|| value.clone()).clone())
    }

    pub fn remove(&self, key: &K) -> Option<(K, V)> {
        let _pass = gate::enter();
        let mut recency = self.recency();
        recency.iter_mut().for_each(|recency| recency.forget(key));
        self.built.remove(key)
    }

    /// Takes out the entry that was asked for longest ago, of those that may go. It looks at only a few.
    pub fn take_oldest(&self, may_go: impl Fn(&mut V) -> bool) -> Option<(K, V)> {
        let mut recency = self.recency()?;
        for _ in 0..recency.order.len().min(MOST_PASSED_OVER) {
            let key = recency.order.first_key_value()?.1.clone();
            if let Some(entry) = self.built.remove_if_mut(&key, |_, value| may_go(value)) {
                recency.forget(&key);
                return Some(entry);
            }
            recency.touch(&key);
        }
        None
    }

    /// Empties the cache. The caller drops the entries, outside every lock.
    pub fn take_all(&self) -> Vec<(K, V)> {
        let _pass = gate::enter();
        let (mut recency, mut entries) = (self.recency(), Vec::new());
        self.built.retain(|key, value| {
            recency.iter_mut().for_each(|recency| recency.forget(key));
            entries.push((key.clone(), value.clone()));
            false
        });
        entries
    }

    fn get(&self, key: &K) -> Option<V> {
        let _pass = gate::enter();
        let mut recency = self.recency();
        let value = self.built.get(key)?.clone();
        recency.iter_mut().for_each(|recency| recency.touch(key));
        Some(value)
    }

    fn recency(&self) -> Option<Guard<'_, Recency<K>>> {
        self.recency.as_ref().map(Mutex::lock)
    }
}

impl<K: Clone + Eq + Hash> Recency<K> {
    fn touch(&mut self, key: &K) {
        let rank = self.order.last_key_value().map_or(0, |(last, _)| last + 1);
        let known = self.ranks.get_mut(key).and_then(|old| self.order.remove(&std::mem::replace(old, rank)));
        let key = known.unwrap_or_else(|| {
            self.ranks.insert(key.clone(), rank);
            key.clone()
        });
        self.order.insert(rank, key);
    }

    fn forget(&mut self, key: &K) {
        self.ranks.remove(key).and_then(|rank| self.order.remove(&rank));
    }
}

impl<K, V> Cache<K, V> {
    fn builds(&self) -> Guard<'_, Builds<K>> {
        let mut builds = self.builds.lock();
        if builds.fork.has_forked() {
            builds.claims.clear();
        }
        builds
    }
}

impl<K: Eq + Hash> Builds<K> {
    /// Waits for a claimed key, unless its builder in turn waits for this thread.
    fn join_waiters(&mut self, key: &K, me: &Thread) -> Result<()> {
        let awaited_by = |thread| self.claims.values().find(|build| build.is_awaited_by(thread));
        let mut chain = std::iter::successors(self.claims.get(key), |build| awaited_by(build.builder));
        if chain.any(|build| build.builder == me.id()) {
            return Err(Error::new(ErrorKind::Cycle, "a cached module is needed for its own build"));
        }
        if let Some(build) = self.claims.get_mut(key).filter(|build| !build.is_awaited_by(me.id())) {
            build.waiters.push(me.clone());
        }
        Ok(())
    }
}

impl Build {
    fn is_awaited_by(&self, thread: ThreadId) -> bool {
        self.waiters.iter().any(|waiter| waiter.id() == thread)
    }
}

struct Claim<'a, K: Eq + Hash, V> {
    cache: &'a Cache<K, V>,
    key: &'a K,
}

impl<K: Eq + Hash, V> Drop for Claim<'_, K, V> {
    fn drop(&mut self) {
        let build = self.cache.builds().claims.remove(self.key);
        build.into_iter().flat_map(|build| build.waiters).for_each(|waiter| waiter.unpark());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::sync::model;

    /// What each of `threads` threads gives, when all share one cache and one counter.
    fn race<R: Send + 'static>(threads: u32, work: fn(u32, &Cache<u32, u32>, &Mutex<u32>) -> R) -> Vec<R> {
        let shared = Arc::new((Cache::new(true), Mutex::new(0)));
        let spawn = |thread| {
            let shared = Arc::clone(&shared);
            shuttle::thread::spawn(move || work(thread, &shared.0, &shared.1))
        };
        let handles: Vec<_> = (0..threads).map(spawn).collect();
        handles.into_iter().map(|handle| handle.join().unwrap()).collect()
    }

    fn next(counter: &Mutex<u32>) -> u32 {
        let mut count = counter.lock();
        *count += 1;
        *count
    }

    #[test]
    fn a_key_is_built_once() {
        model(|| {
            let seen = race(3, |_, cache, builds| {
                (cache.get_or_build(&0, || Ok(next(builds))).unwrap(), *builds.lock())
            });
            assert_eq!(seen, [(1, 1); 3]);
        });
    }

    #[test]
    fn a_waiter_takes_over_from_a_failed_build() {
        model(|| {
            let mut seen = race(3, |_, cache, builds| {
                let fail_first = || Some(next(builds)).filter(|&build| build > 1).ok_or(Error::host("no"));
                cache.get_or_build(&0, fail_first).ok()
            });
            seen.sort();
            assert_eq!(seen, [None, Some(2), Some(2)]);
        });
    }

    #[test]
    fn a_removal_causes_at_most_one_more_build() {
        model(|| {
            let seen = race(3, |thread, cache, builds| {
                if thread == 0 {
                    cache.remove(&0);
                }
                cache.get_or_build(&0, || Ok(next(builds))).unwrap()
            });
            assert!(seen.iter().all(|&build| build <= 2), "{seen:?}");
        });
    }

    #[test]
    fn builds_that_need_each_other_fail_and_do_not_hang() {
        fn build(cache: &Cache<u32, u32>, key: u32) -> Result<u32> {
            cache.get_or_build(&key, || build(cache, (key + 1) % 3))
        }
        model(|| {
            let seen = race(3, |thread, cache, _| build(cache, thread).unwrap_err().kind());
            assert_eq!(seen, [ErrorKind::Cycle; 3]);
        });
    }

    #[test]
    fn a_chain_of_builds_is_no_cycle() {
        fn build(cache: &Cache<u32, u32>, key: u32) -> Result<u32> {
            cache.get_or_build(&key, || if key == 0 { Ok(0) } else { Ok(build(cache, key - 1)? + 1) })
        }
        model(|| assert_eq!(race(3, |thread, cache, _| build(cache, thread).unwrap()), [0, 1, 2]));
    }
}
