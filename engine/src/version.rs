//! One piece of a function's code, with all that it needs while it can run.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::{Arc, Weak};

use fettle_runtime::Code;
use rustc_hash::FxHashMap;

use crate::Host;
use crate::engine::Core;
use crate::limits::Share;
use crate::record::{Kind, Record};
use crate::statistics::Counter;
use crate::symbols::Item;
use crate::sync::Mutex;
use crate::tiering::Profile;
use crate::walk::Tables;

/// Fast code, optimised code, or the rest of a function from a loop on. Dropping the last reference frees it, so
/// one that calls have led to goes through [`State::retire`](crate::record::State::retire).
///
/// The fields are dropped in order: first the code, whose call sites are linked to what follows.
pub(crate) struct Version {
    pub code: Code,
    pub _referents: Arc<[Item]>,
    pub tables: Option<Box<Tables>>,
    pub _share: Share,
    /// The counters, if the code counts.
    pub profile: Option<Arc<Profile>>,
    /// The functions of which the code holds copies.
    pub inlined: Box<[Hold]>,
    pub owner: Hold,
}

impl Version {
    /// Accounts for the code, and lets [`Versions::at`] find it.
    pub fn register(self) -> Arc<Self> {
        let version = Arc::new(self);
        let core = &version.owner.core;
        core.counters.add(Counter::LiveCodeBytes, version.code.size());
        core.versions.0.lock().insert(version.code.address(), Arc::downgrade(&version));
        version
    }

    pub fn record(&self) -> &Arc<Record> {
        &self.owner.record
    }

    pub fn has_copy_of(&self, callee: &Record) -> bool {
        self.inlined.iter().any(|hold| hold.record.id() == callee.id())
    }
}

impl Drop for Version {
    fn drop(&mut self) {
        let core = &self.owner.core;
        core.versions.0.lock().remove(&self.code.address());
        core.counters.subtract(Counter::LiveCodeBytes, self.code.size());
    }
}

/// All of an engine's versions, current or retired.
#[derive(Default)]
pub(crate) struct Versions(Mutex<FxHashMap<usize, Weak<Version>>>);

impl Versions {
    /// The one whose code starts at an address.
    pub fn at(&self, start: usize) -> Option<Arc<Version>> {
        self.0.lock().get(&start)?.upgrade()
    }
}

/// Keeps a function's user data from being released. The function has one on itself until it is removed, and so
/// has all code that was made from its body.
pub(crate) struct Hold {
    record: Arc<Record>,
    core: Arc<Core>,
}

impl Hold {
    /// The function must not have been removed.
    pub fn new(record: &Arc<Record>, core: &Arc<Core>) -> Self {
        record.holds.fetch_add(1, Relaxed);
        Self::take_over(record, core)
    }

    /// The hold that a function had on itself.
    pub fn take_over(record: &Arc<Record>, core: &Arc<Core>) -> Self {
        Self { record: Arc::clone(record), core: Arc::clone(core) }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.record.holds.fetch_sub(1, AcqRel) != 1 {
            return;
        }
        if let user_data @ 1.. = self.record.user_data.swap(0, AcqRel) {
            self.core.reclaimer.drop_unlocked(Release(Arc::clone(&self.core.config.host), user_data));
        }
        if self.record.kind == Kind::Entry {
            self.core.reclaimer.drop_unlocked(SpentEntry(Arc::clone(&self.record)));
        }
    }
}

struct Release(Arc<dyn Host>, usize);

impl Drop for Release {
    fn drop(&mut self) {
        self.0.release(self.1);
    }
}

/// An extra entry whose code is all gone. Handles and links may keep its record, but not the function that it entered.
struct SpentEntry(Arc<Record>);

impl Drop for SpentEntry {
    fn drop(&mut self) {
        let entered = self.0.state.lock().extras().entered.take();
        // Only now that the lock is released can the host be called.
        drop(entered);
    }
}
