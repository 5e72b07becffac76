//! Inline caches: what the callback gets, and how a cache is read and reset.

use std::ffi::c_void;
use std::ptr;

use fettle::{CacheMiss, CacheState, Function, InlineCache};

use crate::convert::{Number, Room, fill};
use crate::error::Failure;

#[derive(Clone, Copy)]
pub(crate) enum AnswerKind {
    Keep,
    Once,
}

objects! {
    /// A handle to an inline cache of one body, which all its tiers and inlined copies share. The handle keeps no
    /// code alive.
    fettle_inline_cache = InlineCache, fettle_inline_cache_free(cache);
}

enums! {
    /// How many keys an inline cache has met since it was last reset.
    fettle_cache_state = CacheState {
        /// None.
        FETTLE_CACHE_EMPTY = 1 => Empty,
        /// One, which generated code tests by itself.
        FETTLE_CACHE_MONOMORPHIC = 2 => Monomorphic,
        /// A few. All but the first cost a call.
        FETTLE_CACHE_POLYMORPHIC = 3 => Polymorphic,
        /// More than it holds. It keeps the first few, and the callback is asked for any other each time.
        FETTLE_CACHE_GENERIC = 4 => Generic,
    }

    /// For how long the host's value for a key holds.
    fettle_cache_answer = AnswerKind {
        /// Until the cache is reset.
        FETTLE_ANSWER_KEEP = 1 => Keep,
        /// This time only.
        FETTLE_ANSWER_ONCE = 2 => Once,
    }
}

structs! {
    /// A key that an inline cache lacks.
    fettle_cache_miss = RawCacheMiss {
        /// The bytes that this version of the library fills.
        size: usize,
        /// The function's context argument, or null if it has none.
        context: *mut c_void,
        key: u64,
        /// The number that the builder gave the cache.
        id: u32,
        /// Zero. It keeps later fields out of the padding.
        reserved: u32,
        /// The library's own.
        internal: *const c_void,
    }

    /// A key that an inline cache has.
    fettle_cache_entry = CacheEntry {
        key: u64,
        value: u64,
    }
}

impl RawCacheMiss {
    #[inline]
    pub fn new(miss: &CacheMiss<'_>) -> Self {
        let (context, internal) = (miss.context().cast(), ptr::from_ref(miss).cast());
        Self { size: size_of::<Self>(), context, key: miss.key(), id: miss.id(), reserved: 0, internal }
    }
}

callbacks! {
    /// Stores in `value` the value for a key that an inline cache of `function` lacks. It may collect. If it gives
    /// 0, or any other number that is no answer, the function traps with `FETTLE_TRAP_NO_HANDLER`.
    fettle_cache_miss_callback = CacheMissCallback(
        data: *mut c_void,
        function: *const Function,
        miss: *const RawCacheMiss,
        value: *mut u64
    ) -> Number<AnswerKind>;
}

functions! {
    /// The inline cache of the function's present body that has this number. Having none is an error.
    fn fettle_function_inline_cache(function: &Function, id: u32) -> Box<InlineCache> {
        function.inline_cache(id).ok_or_else(|| Failure::no_site(function, "inline cache", id))?.into()
    }

    /// Stores handles to the first `capacity` inline caches of its present body, in the order of their numbers, and
    /// gives how many it has. The caller frees each that was stored.
    fn fettle_function_inline_caches(function: &Function, caches[capacity]: Room<*mut InlineCache>) -> usize {
        fill(caches, function.inline_caches(), |cache| Box::into_raw(cache.into()))
    }

    /// A handle to the cache whose miss a running callback was given, by which to reset it later. The function may
    /// have another body by now.
    fn fettle_cache_miss_inline_cache(miss: &RawCacheMiss) -> Box<InlineCache> {
        // SAFETY: a callback's arguments last until it ends, and the header allows no later use.
        let miss = unsafe { miss.internal.cast::<CacheMiss<'_>>().as_ref() };
        miss.ok_or_else(|| Failure::not_lent("miss"))?.cache().into()
    }

    /// Another handle to the same cache.
    fn fettle_inline_cache_clone(cache: &InlineCache) -> Box<InlineCache> { cache.clone().into() }

    /// The number that the builder was given.
    fn fettle_inline_cache_id(cache: &InlineCache) -> u32 { cache.id() }

    /// How many keys it has met.
    fn fettle_inline_cache_state(cache: &InlineCache) -> Number<CacheState> { cache.state().into() }

    /// Stores its first `capacity` keys with their values, the oldest first, and gives how many it has.
    fn fettle_inline_cache_entries(cache: &InlineCache, entries[capacity]: Room<CacheEntry>) -> usize {
        fill(entries, cache.entries(), |(key, value)| CacheEntry { key, value })
    }

    /// How often it had the key. This is an estimate, and optimised code does not count hits of the first key.
    fn fettle_inline_cache_hits(cache: &InlineCache) -> u64 { cache.hits() }

    /// How often the callback was asked.
    fn fettle_inline_cache_misses(cache: &InlineCache) -> u64 { cache.misses() }

    /// Empties it, and keeps the counts. A lookup that begins after this returns gets no value that the callback
    /// was asked for before it began.
    fn fettle_inline_cache_reset(cache: &InlineCache) { cache.reset() }
}
