//! Sharing modules through the cache, and the budget for that.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::cache::Cache;
use crate::engine::Core;
use crate::statistics::Counter;
use crate::{Engine, Module, ModuleOptions, Result};

pub(crate) type ModuleCache = Cache<(Box<[u8]>, ModuleOptions), Arc<Cached>>;

/// About what a module takes with nothing in it.
const EMPTY_MODULE_BYTES: usize = 2048;

impl Engine {
    /// The module that is cached under `key` and `options`. If there is none, `build` fills a new one,
    /// while other threads that ask for it wait.
    ///
    /// If `build` fails or unwinds, nothing is cached, and the next thread tries its own. It must not
    /// leave by `longjmp`. The cache lasts until the last `Engine` handle is dropped.
    pub fn cached(
        &self,
        key: impl AsRef<[u8]>,
        options: ModuleOptions,
        build: impl FnOnce(&Module) -> Result<()>,
    ) -> Result<Module> {
        let key = (key.as_ref().into(), options);
        let mut outcome = Counter::CacheHits;
        let module = self.cache.get_or_build(&key, || {
            outcome = Counter::CacheMisses;
            let module = self.module(key.1.clone());
            build(&module).map(|()| Cached::new(module))
        });
        self.core.counters.add(outcome, 1);
        let module = module?.0.clone();
        self.trim_cache();
        Ok(module)
    }

    /// Takes a module out of the cache. It lives on while it has handles or importers.
    pub fn uncache(&self, key: impl AsRef<[u8]>, options: ModuleOptions) -> Option<Module> {
        self.cache.remove(&(key.as_ref().into(), options)).map(|(_, cached)| cached.0.clone())
    }

    /// Takes every module out of the cache.
    pub fn clear_cache(&self) {
        drop(self.cache.take_all());
    }

    fn trim_cache(&self) {
        let (Some(budget), counters) = (self.core.config.cache_budget, &self.core.counters) else { return };
        // To forget a module that is in use would free nothing, and a second would have other data.
        let is_idle = |cached: &mut Arc<Cached>| Arc::get_mut(cached).is_some_and(|it| it.0.is_only_handle());
        while counters.get(Counter::LiveCachedBytes) > budget && self.cache.take_oldest(is_idle).is_some() {
            counters.add(Counter::CacheEvictions, 1);
        }
    }
}

/// A module in the cache, whose weight counts against the budget.
pub(crate) struct Cached(Module);

impl Cached {
    fn new(module: Module) -> Arc<Self> {
        let word = module.0.weight.0.fetch_or(Weight::IS_CACHED, Relaxed);
        module.0.core.counters.add(Counter::LiveCachedBytes, word >> 1);
        Arc::new(Self(module))
    }
}

impl Drop for Cached {
    fn drop(&mut self) {
        let word = self.0.0.weight.0.fetch_and(!Weight::IS_CACHED, Relaxed);
        self.0.0.core.counters.subtract(Counter::LiveCachedBytes, word >> 1);
    }
}

/// The bytes that a module takes, above a bit that says whether it is cached. They share a word, so that a
/// change is counted once even as the module enters or leaves.
pub(crate) struct Weight(AtomicUsize);

impl Weight {
    const IS_CACHED: usize = 1;

    pub fn new() -> Self {
        Self(AtomicUsize::new(EMPTY_MODULE_BYTES << 1))
    }

    pub fn adjust(&self, core: &Core, growth: isize) {
        if self.0.fetch_add((growth << 1).cast_unsigned(), Relaxed) & Self::IS_CACHED != 0 {
            core.counters.adjust(Counter::LiveCachedBytes, growth);
        }
    }
}
