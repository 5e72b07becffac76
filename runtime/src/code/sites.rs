//! For each stub, the call sites that follow it, and for each tripwire its check points.
//!
//! Each list is a ring through one shared array, with a head that the stub owns. A site leaves its ring
//! in constant time without knowing whose it is, so callers and callees can be freed in any order.

use std::num::NonZeroU32;
use std::ptr;

use crate::arch;

/// A branch that can be patched.
#[derive(Clone, Copy, Default)]
pub(super) struct Site {
    /// The address of its field.
    pub(super) field: usize,
    /// Where it goes when it cannot go straight to the function. That is always within reach, so a
    /// patch never needs a new veneer. A check point has the bits of its jump here instead.
    pub(super) detour: usize,
}

impl Site {
    /// `target` if there is one and it is within reach, or else the detour.
    pub(super) fn choose(self, target: Option<usize>) -> usize {
        target.filter(|&target| arch::reaches(self.field, target)).unwrap_or(self.detour)
    }

    /// What its field must become to suit `target`, unless it already does.
    ///
    /// # Safety
    /// Its code is installed, and no other thread is patching it.
    pub(super) unsafe fn change_for(self, target: Option<usize>) -> Option<u32> {
        // SAFETY: the caller's promise.
        let old = unsafe { ptr::with_exposed_provenance::<u32>(self.field).read_unaligned() };
        Some(arch::aim_branch(old, self.field, self.choose(target))).filter(|&new| new != old)
    }
}

/// A member of a ring: its position in the array, plus one.
pub(super) type SiteId = NonZeroU32;

#[derive(Clone, Copy)]
struct Node {
    site: Site,
    previous: SiteId,
    next: SiteId,
}

#[derive(Default)]
pub(super) struct Sites {
    nodes: Vec<Node>,
    free: Vec<SiteId>,
}

impl Sites {
    /// Starts a ring, and gives its head.
    pub(super) fn new_ring(&mut self) -> SiteId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.nodes.push(Node { site: Site::default(), previous: SiteId::MAX, next: SiteId::MAX });
            u32::try_from(self.nodes.len()).ok().and_then(SiteId::new).expect("fewer than 2^32 call sites")
        });
        *self.node(id) = Node { site: Site::default(), previous: id, next: id };
        id
    }

    pub(super) fn add(&mut self, head: SiteId, site: Site) -> SiteId {
        let id = self.new_ring();
        let next = std::mem::replace(&mut self.node(head).next, id);
        self.node(next).previous = id;
        *self.node(id) = Node { site, previous: head, next };
        id
    }

    /// Takes a site or a head out of its ring.
    pub(super) fn remove(&mut self, id: SiteId) {
        let Node { previous, next, .. } = *self.node(id);
        self.node(previous).next = next;
        self.node(next).previous = previous;
        self.free.push(id);
    }

    pub(super) fn ring(&self, head: SiteId) -> impl Iterator<Item = Site> {
        let node = |id: SiteId| &self.nodes[id.get() as usize - 1];
        let ids = std::iter::successors(Some(node(head).next), move |&id| Some(node(id).next));
        ids.take_while(move |&id| id != head).map(move |id| node(id).site)
    }

    fn node(&mut self, id: SiteId) -> &mut Node {
        &mut self.nodes[id.get() as usize - 1]
    }
}
