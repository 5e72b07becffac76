//! Inline caches.
//!
//! Generated code tests the first pair itself. That pair never changes, and the record only points to it. The
//! others are tested here with no lock: a slot is written once before it is counted, and a reader that a reset
//! has overtaken sees that the generation has changed. The same number keeps an answer that the host gave
//! before a reset out of the cache.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use fettle_codegen::ir::Site;
use rustc_hash::FxHashSet;

use super::{Numbered, Running, SiteRecord, Sites};
use crate::Function;
use crate::ir::Position;
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};

/// The most keys that a cache holds.
const CAPACITY: usize = 4;

/// An inline cache of one body. All tiers and all inlined copies of that body share it.
#[derive(Clone)]
pub struct InlineCache {
    sites: Arc<Sites>,
    index: usize,
}

/// How many keys an inline cache has met since it was last reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CacheState {
    /// None.
    Empty,
    /// One, which generated code tests by itself.
    Monomorphic,
    /// A few. All but the first cost a call.
    Polymorphic,
    /// More than it holds. It keeps the first few, and the handler is asked for any other each time.
    Generic,
}

/// A key that an inline cache lacks, as [`Host::cache_miss`](crate::Host::cache_miss) gets it.
pub struct CacheMiss<'a> {
    site: &'a Running,
    context: *mut u8,
    key: u64,
}

/// The host's value for a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CacheAnswer {
    /// It holds until the cache is reset.
    Keep(u64),
    /// It holds this time only.
    Once(u64),
}

type Pair = [u64; 2];

#[derive(Default)]
pub(super) struct Cache {
    generation: AtomicU64,
    len: AtomicUsize,
    pairs: [[AtomicU64; 2]; CAPACITY],
    has_overflowed: AtomicBool,
    misses: AtomicU64,
    /// Held for every change. It has each first pair that a thread may still be reading, once.
    firsts: Mutex<FxHashSet<Box<Pair>>>,
}

impl Cache {
    #[inline]
    fn pairs(&self) -> impl Iterator<Item = Pair> {
        self.pairs[..self.len.load(Acquire)].iter().map(|pair| pair.each_ref().map(|word| word.load(Relaxed)))
    }

    #[inline]
    fn find(&self, key: u64, generation: u64) -> Option<u64> {
        let [_, value] = self.pairs().find(|&[known, _]| known == key)?;
        fence(Acquire);
        (self.generation.load(Relaxed) == generation).then_some(value)
    }

    /// Gives up the first pairs too if `reclaims`.
    fn clear(&self, record: &SiteRecord, reclaims: bool) -> Option<FxHashSet<Box<Pair>>> {
        let mut firsts = self.firsts.lock();
        record.word.store(0, Relaxed);
        self.len.store(0, Relaxed);
        self.has_overflowed.store(false, Relaxed);
        self.generation.fetch_add(1, Release);
        (reclaims && !firsts.is_empty()).then(|| std::mem::take(&mut *firsts))
    }

    fn insert(&self, record: &SiteRecord, pair: Pair, generation: u64) {
        let mut firsts = self.firsts.lock();
        if self.generation.load(Relaxed) != generation || self.pairs().any(|[key, _]| key == pair[0]) {
            return;
        }
        let len = self.len.load(Relaxed);
        let Some(slot) = self.pairs.get(len) else { return self.has_overflowed.store(true, Relaxed) };
        // Whoever reads what is written next must also see the generation of the reset that freed the slot.
        fence(Release);
        slot.iter().zip(pair).for_each(|(word, bits)| word.store(bits, Relaxed));
        self.len.store(len + 1, Release);
        if len == 0 {
            firsts.insert(Box::new(pair));
            let first = firsts.get(&pair).map_or(0, |first| first.as_ptr().expose_provenance());
            record.word.store(first as u64, Release);
        }
    }
}

impl Function {
    /// The inline cache of its present body that has this number.
    pub fn inline_cache(&self, id: u32) -> Option<InlineCache> {
        let sites = self.sites()?;
        Some(InlineCache { index: sites.find(Numbered::InlineCache, id)?, sites })
    }

    /// The inline caches of its present body, in the order of their numbers.
    pub fn inline_caches(&self) -> Vec<InlineCache> {
        let Some(sites) = self.sites() else { return Vec::new() };
        let caches = sites.numbered(Numbered::InlineCache, 0);
        caches.map(|(_, index)| InlineCache { sites: Arc::clone(&sites), index }).collect()
    }
}

impl Sites {
    #[inline]
    fn cache(&self, index: usize) -> &Cache {
        self.caches[index].as_ref().expect("the site is a cache's")
    }

    fn cache_id(&self, index: usize) -> u32 {
        let Site::InlineCache(id) = self.sites[index] else { unreachable!("the site is a cache's") };
        id
    }
}

impl InlineCache {
    /// The number that the builder was given.
    pub fn id(&self) -> u32 {
        self.sites.cache_id(self.index)
    }

    /// How many keys it has met.
    pub fn state(&self) -> CacheState {
        match self.cache().len.load(Relaxed) {
            0 => CacheState::Empty,
            1 => CacheState::Monomorphic,
            _ if self.cache().has_overflowed.load(Relaxed) => CacheState::Generic,
            _ => CacheState::Polymorphic,
        }
    }

    /// Its keys with their values, the oldest first.
    pub fn entries(&self) -> Vec<(u64, u64)> {
        let _unchanging = self.cache().firsts.lock();
        self.cache().pairs().map(Into::into).collect()
    }

    /// How often it had the key. This is an estimate, and optimised code does not count hits of the first key.
    pub fn hits(&self) -> u64 {
        self.sites.records[self.index].count.load(Relaxed)
    }

    /// How often the handler was asked.
    pub fn misses(&self) -> u64 {
        self.cache().misses.load(Relaxed)
    }

    /// Empties it, and keeps the counts. A lookup that begins after this returns gets no value that the handler
    /// was asked for before it began.
    pub fn reset(&self) {
        if let Some(firsts) =
            self.cache().clear(&self.sites.records[self.index], self.sites.core.reclaimer.is_on())
        {
            self.sites.retire(Box::new(firsts));
        }
    }

    fn cache(&self) -> &Cache {
        self.sites.cache(self.index)
    }
}

impl CacheMiss<'_> {
    /// The number that the builder was given.
    pub fn id(&self) -> u32 {
        self.site.sites.cache_id(self.site.index)
    }

    /// The key.
    pub fn key(&self) -> u64 {
        self.key
    }

    /// The function's context argument, or null if it has none.
    pub fn context(&self) -> *mut u8 {
        self.context
    }

    /// A handle by which to reset the cache later. The function may have another body by now.
    pub fn cache(&self) -> InlineCache {
        InlineCache { sites: Arc::clone(&self.site.sites), index: self.site.index }
    }
}

/// # Safety
///
/// Only the code of the record's own cache may call it.
pub(super) unsafe extern "C-unwind" fn on_miss(record: &SiteRecord, context: usize, key: u64) -> u64 {
    // SAFETY: that code is running until this returns.
    let site = unsafe { Running::at(record) };
    let cache = site.sites.cache(site.index);
    let generation = cache.generation.load(Acquire);
    if let Some(value) = cache.find(key, generation) {
        record.count_one();
        return value;
    }
    cache.misses.fetch_add(1, Relaxed);
    let miss = CacheMiss { site: &site, context: std::ptr::with_exposed_provenance_mut(context), key };
    match site.function.core().host().cache_miss(&site.function, &miss) {
        Some(CacheAnswer::Keep(value)) if !cache.has_overflowed.load(Relaxed) => {
            cache.insert(record, [key, value], generation);
            value
        }
        Some(CacheAnswer::Keep(value) | CacheAnswer::Once(value)) => value,
        // SAFETY: generated code called this.
        None => unsafe { site.trap_unhandled(context, Position::default()) },
    }
}

impl std::fmt::Debug for InlineCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("InlineCache").field("id", &self.id()).field("state", &self.state()).finish()
    }
}

impl std::fmt::Debug for CacheMiss<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CacheMiss").field("id", &self.id()).field("key", &self.key).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::model;

    /// A value is its key and the version of the host's table, which changes before each reset.
    #[test]
    fn a_lookup_gets_its_own_key_s_value_and_none_from_before_a_reset() {
        model(|| {
            let shared =
                Arc::new((Cache::default(), SiteRecord::new(&Site::Poll, 0), [0, 0].map(AtomicU64::new)));
            let readers = [[1, 2, 1], [2, 1, 2]].map(|keys| {
                let shared = Arc::clone(&shared);
                shuttle::thread::spawn(move || {
                    let (cache, record, [version, floor]) = &*shared;
                    for key in keys {
                        let (oldest, generation) = (floor.load(Acquire), cache.generation.load(Acquire));
                        match cache.find(key, generation) {
                            Some(value) => assert!(value % 10 == key && value / 10 >= oldest),
                            None => cache.insert(record, [key, 10 * version.load(Acquire) + key], generation),
                        }
                    }
                })
            });
            let (cache, record, [version, floor]) = &*shared;
            for next in 1..3 {
                version.store(next, Release);
                cache.clear(record, false);
                floor.store(next, Release);
            }
            readers.into_iter().for_each(|reader| reader.join().unwrap());
        });
    }
}
