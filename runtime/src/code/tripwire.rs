//! Check points: no-ops in live code that all turn into jumps when their tripwire is pulled.
//!
//! Linking and pulling both happen under the heap's lock. So a check point is either in the ring when the
//! wire is pulled, or is a jump from the start.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use super::CodeSpace;
use super::sites::SiteId;
use crate::Error;
use crate::os::{BackEnd, cores};

/// Something that happens once, and diverts the code that is linked to it. It must outlive that code.
pub struct Tripwire {
    space: CodeSpace,
    is_pulled: AtomicBool,
    has_diverted_all: AtomicBool,
    /// The head of the ring of check points, or 0. It changes only under the heap's lock.
    ring: AtomicU32,
}

impl CodeSpace {
    /// A tripwire that has not been pulled.
    pub fn tripwire(&self) -> Tripwire {
        Tripwire {
            space: self.clone(),
            is_pulled: false.into(),
            has_diverted_all: false.into(),
            ring: 0.into(),
        }
    }

    /// Whether code can have check points that are patched. If not, it must test [`Tripwire::flag`]. The
    /// first call can take as long as [`enable_core_sync`](crate::enable_core_sync).
    pub fn can_divert(&self) -> bool {
        let is_aliased = self.0.heap.lock().back_end() == BackEnd::Aliased;
        is_aliased && self.0.options.core_sync && cores::enable_core_sync()
    }
}

impl Tripwire {
    /// Diverts every check point. Once this returns, no thread passes one.
    ///
    /// After an error some may still be passed, and pulling again tries those again.
    pub fn pull(&self) -> Result<(), Error> {
        let mut heap = self.space.0.heap.lock();
        self.is_pulled.store(true, Ordering::SeqCst);
        if let Some(head) = self.ring() {
            heap.divert(head)?;
            self.set_ring(None);
        }
        self.has_diverted_all.store(true, Ordering::Release);
        Ok(())
    }

    /// Whether a pull has succeeded.
    pub fn has_diverted_all(&self) -> bool {
        self.has_diverted_all.load(Ordering::Acquire)
    }

    /// Whether a pull has begun. From then on, a new check point is a jump.
    pub fn is_pulled(&self) -> bool {
        self.is_pulled.load(Ordering::Acquire)
    }

    /// The address of a byte that is 0 until it is pulled.
    pub fn flag(&self) -> usize {
        self.is_pulled.as_ptr().expose_provenance()
    }

    /// Whether code of `space` can be linked to it.
    pub fn belongs_to(&self, space: &CodeSpace) -> bool {
        std::sync::Arc::ptr_eq(&self.space.0, &space.0)
    }

    pub(super) fn ring(&self) -> Option<SiteId> {
        SiteId::new(self.ring.load(Ordering::Relaxed))
    }

    pub(super) fn set_ring(&self, head: Option<SiteId>) {
        self.ring.store(head.map_or(0, SiteId::get), Ordering::Relaxed);
    }
}

impl Drop for Tripwire {
    fn drop(&mut self) {
        if let Some(head) = self.ring() {
            self.space.0.heap.lock().end_ring(head);
        }
    }
}

impl std::fmt::Debug for Tripwire {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Tripwire").field("is_pulled", &self.is_pulled()).finish()
    }
}
