//! Frees what running code may still use, once the pins that could have seen it are gone.
//!
//! Time is an *epoch* that each retirement advances. A pin notes the epoch at which it began. Garbage is first
//! unlinked and then stamped with the epoch, so a pin with a later one cannot reach it.
//!
//! That leaves a pin whose note the collector has yet to see. The two sides each store and then load: one its
//! note and then a link, the other the link and then the notes. A fence on each side makes one of them see the
//! other's store. The collector runs rarely, so where it can it has the system put a fence in every thread, and a
//! pin then needs none of its own.
//!
//! A renewed pin notes a new epoch, and hands over references to what its stack still uses. Dropping garbage only
//! drops a reference, so that is enough to keep it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;

use rustc_hash::FxHashMap;

use crate::sync::atomic::{AtomicBool, AtomicU64, fence};
use crate::sync::gate::{self, Runner};
use crate::sync::{self, Mutex};

/// Anything whose destructor frees it. That runs with no lock held, and may call the host.
pub(crate) type Garbage = Box<dyn Send>;

/// A collection looks at every token, so with many of them it is put off, to take this many looks a request.
const TOKENS_PER_REQUEST: usize = 64;

const UNPINNED: u64 = 0;

/// How a pin and a collection come to see each other.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fencing {
    /// The collector fences all threads.
    Remote,
    /// Each pin fences itself.
    Local,
}

pub(crate) struct Reclaimer {
    /// `None` if reclamation is off.
    fencing: Option<Fencing>,
    epoch: Padded<AtomicU64>,
    /// Spares the lock when there is nothing to collect.
    has_work: AtomicBool,
    books: Mutex<Books>,
}

/// The part of a token that the collector reads. Only the token writes it.
#[repr(align(64))]
pub(crate) struct Note {
    epoch: AtomicU64,
    /// The thread that last pinned or renewed.
    runner: AtomicU64,
}

/// Has a cache line to itself, since every pin reads it.
#[repr(align(64))]
struct Padded<T>(T);

#[derive(Default)]
struct Books {
    /// By their addresses.
    notes: FxHashMap<usize, Arc<Note>>,
    /// For each renewed pin, by the address of its note: the epoch that it noted, and what its stack uses.
    renewals: FxHashMap<usize, (u64, Garbage)>,
    /// With their stamps, oldest first.
    retired: VecDeque<(u64, Garbage)>,
    /// What waits only for locks to be released.
    ready: Vec<Garbage>,
    requests: usize,
    collectors: Vec<Runner>,
}

impl Note {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { epoch: AtomicU64::new(UNPINNED), runner: AtomicU64::new(Runner::NOBODY.0) })
    }

    #[inline]
    pub fn runner(&self) -> Runner {
        Runner(self.runner.load(Relaxed))
    }

    #[inline]
    pub fn set_runner(&self, runner: Runner) {
        self.runner.store(runner.0, Relaxed);
    }

    #[inline]
    pub fn unpin(&self) {
        self.epoch.store(UNPINNED, Release);
    }

    /// The epoch of its pin, unless it has none, or that of a thread which a `fork` left behind.
    fn pinned(&self) -> Option<u64> {
        Some(self.epoch.load(Acquire)).filter(|&epoch| epoch != UNPINNED && self.runner().exists())
    }

    fn key(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl Reclaimer {
    pub fn new(fencing: Option<Fencing>) -> Self {
        let epoch = Padded(AtomicU64::new(UNPINNED + 1));
        Self { fencing, epoch, has_work: AtomicBool::new(false), books: Mutex::default() }
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.fencing.is_some()
    }

    pub fn enrol(&self, note: &Arc<Note>) {
        self.books.lock().notes.insert(note.key(), Arc::clone(note));
    }

    /// Forgets a token, and with it any pin that it has.
    pub fn dismiss(&self, note: &Note) {
        self.books.lock().notes.remove(&note.key());
        self.collect();
    }

    #[inline]
    pub fn pin(&self, note: &Note) {
        note.epoch.store(self.epoch.0.load(Acquire), Release);
        if self.fencing == Some(Fencing::Local) { fence(SeqCst) } else { compiler_fence(SeqCst) }
    }

    /// Whether a renewal could let anything go.
    #[inline]
    pub fn has_retired_since(&self, note: &Note) -> bool {
        note.epoch.load(Relaxed) != self.epoch.0.load(Relaxed)
    }

    /// Makes a pin as good as new, except that `kept` lives until it ends or is renewed again.
    pub fn renew(&self, note: &Note, kept: Garbage) {
        let mut books = self.books.lock();
        let epoch = self.epoch.0.load(Relaxed);
        let before = books.renewals.insert(note.key(), (epoch, kept));
        books.ready.extend(before.map(|(_, kept)| kept));
        note.epoch.store(epoch, Release);
        self.has_work.store(true, Relaxed);
        drop(books);
        self.collect();
    }

    /// Whether it is certain that no token is pinned. With many tokens it does not look.
    pub fn is_nothing_pinned(&self) -> bool {
        let notes = &self.books.lock().notes;
        notes.len() <= TOKENS_PER_REQUEST && notes.values().all(|note| note.pinned().is_none())
    }

    /// Takes what no new pin can reach any more. A [`Self::collect`] must follow, once no lock is held.
    pub fn retire(&self, garbage: Garbage) {
        let mut books = self.books.lock();
        let stamp = self.advance();
        books.retired.push_back((stamp, garbage));
        self.has_work.store(true, Relaxed);
    }

    /// Drops `garbage` now or, if the thread holds a lock, at the [`Self::collect`] that must then follow.
    pub fn drop_unlocked(&self, garbage: impl Send + 'static) {
        if gate::is_inside() {
            let mut books = self.books.lock();
            books.ready.push(Box::new(garbage));
            self.has_work.store(true, Relaxed);
        }
    }

    /// Frees what can be freed, unless the thread holds a lock, or it has lately been tried with many tokens.
    pub fn collect(&self) {
        if self.has_work.load(Relaxed) && !gate::is_inside() {
            self.drain(false);
        }
    }

    /// Frees all that can be freed, and has each renewed pin look at its stack again when it is next renewed.
    pub fn collect_all(&self) {
        let books = self.books.lock();
        self.advance();
        drop(books);
        self.drain(true);
    }

    /// Ends an epoch and gives it. The books are locked.
    fn advance(&self) -> u64 {
        let ended = self.epoch.0.load(Relaxed);
        self.epoch.0.store(ended + 1, Release);
        ended
    }

    /// A destructor may retire more, as a module does its imports. That is left to the loop, so nothing recurses.
    fn drain(&self, insists: bool) {
        struct Collector<'a>(&'a Reclaimer, Runner);

        impl Drop for Collector<'_> {
            fn drop(&mut self) {
                self.0.books.lock().collectors.retain(|&other| other != self.1);
            }
        }

        let (me, mut books) = (Runner::current(), self.books.lock());
        if books.collectors.contains(&me) {
            return;
        }
        let mut freed = self.take_free(&mut books, insists);
        if freed.is_empty() {
            return;
        }
        books.collectors.push(me);
        drop(books);
        let _collector = Collector(self, me);
        while !freed.is_empty() {
            drop(freed);
            freed = self.take_free(&mut self.books.lock(), insists);
        }
    }

    fn take_free(&self, books: &mut Books, insists: bool) -> Vec<Garbage> {
        let mut freed = std::mem::take(&mut books.ready);
        books.requests += 1;
        if insists || books.requests * TOKENS_PER_REQUEST >= books.notes.len() {
            books.requests = 0;
            let Books { notes, renewals, retired, .. } = books;
            let ended = renewals.extract_if(|key, (epoch, _)| {
                notes.get(key).is_none_or(|note| note.pinned() != Some(*epoch))
            });
            freed.extend(ended.map(|(_, (_, kept))| kept));

            let count_free = || {
                let oldest_pin = notes.values().filter_map(|note| note.pinned()).min().unwrap_or(u64::MAX);
                retired.partition_point(|&(stamp, _)| stamp < oldest_pin)
            };
            // The first look only spares a fence that would be in vain.
            if count_free() > 0 && (notes.is_empty() || self.fence_pins()) {
                let count = count_free();
                freed.extend(retired.drain(..count).map(|(_, garbage)| garbage));
            }
        }
        self.has_work.store(!books.retired.is_empty() || !books.renewals.is_empty(), Relaxed);
        freed
    }

    /// Tells whether it could. If the system has come to refuse, garbage stays.
    fn fence_pins(&self) -> bool {
        fence(SeqCst);
        self.fencing != Some(Fencing::Remote) || sync::fence_all_threads()
    }
}
