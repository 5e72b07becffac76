//! The data of stubs, kept in blocks that share one dispatcher and one record of unwind data.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::Shared;
use super::region::Allocation;
use super::sites::{Site, SiteId};
use crate::{Error, arch, os};

/// One bit for each slot of a block.
type SlotSet = u128;

pub(super) const STUBS_PER_BLOCK: usize = SlotSet::BITS as usize;

#[repr(C)]
struct Block {
    slots: [Slot; STUBS_PER_BLOCK],
    space: *const Shared,
    /// The address of the dispatcher, which the stubs follow.
    code: usize,
    /// The address of the routine that saves registers and resolves.
    resolver: usize,
}

/// The data of one stub. It changes only under the heap's lock, or before the stub is handed out.
#[repr(C)]
pub(crate) struct Slot {
    /// Where the dispatcher jumps: the resolver, or a target that all cores can see.
    jump: AtomicUsize,
    /// The target, or 0.
    target: AtomicUsize,
    context: AtomicUsize,
    /// The head of the ring of call sites, or 0.
    sites: AtomicU32,
    /// The position in the block.
    index: u32,
}

const _: () = assert!(size_of::<Slot>() == arch::SLOT_LEN && offset_of!(Slot, jump) == 0);

/// A space's blocks, each known by its address. A block lives while any of its slots is taken.
#[derive(Default)]
pub(super) struct Blocks {
    /// The free slots and the code of each.
    all: BTreeMap<usize, (SlotSet, Allocation)>,
    with_room: BTreeSet<usize>,
    taken: usize,
}

impl Blocks {
    pub(super) fn taken(&self) -> usize {
        self.taken
    }

    /// Adds a block. `place` installs its code, given the address of its slots.
    pub(super) fn add(
        &mut self,
        space: &Shared,
        place: impl FnOnce(usize) -> Result<Allocation, Error>,
    ) -> Result<(), Error> {
        let resolver = os::resolver(space.options.hardening);
        let slots = std::array::from_fn(|index| Slot {
            jump: resolver.into(),
            target: 0.into(),
            context: 0.into(),
            sites: 0.into(),
            index: index as u32,
        });
        let mut block = Box::new(Block { slots, space, code: 0, resolver });
        let code = place((&raw const *block).addr())?;
        block.code = code.range.start;
        let address = Box::into_raw(block).expose_provenance();
        self.all.insert(address, (SlotSet::MAX, code));
        self.with_room.insert(address);
        Ok(())
    }

    /// Takes a free slot, and gives its address.
    pub(super) fn take(&mut self) -> Option<usize> {
        let block = *self.with_room.first()?;
        let (free, _) = self.all.get_mut(&block).expect("a block with room exists");
        let index = free.trailing_zeros() as usize;
        *free &= *free - 1;
        if *free == 0 {
            self.with_room.remove(&block);
        }
        self.taken += 1;
        Some(block + index * size_of::<Slot>())
    }

    /// Takes back the slot at an address. If that ends its block, gives the code to free.
    ///
    /// # Safety
    /// The slot came from [`Self::take`], and is not used again.
    pub(super) unsafe fn give_back(&mut self, slot: usize) -> Option<Allocation> {
        let (&block, (free, _)) = self.all.range_mut(..=slot).next_back().expect("the slot has a block");
        *free |= 1 << ((slot - block) / size_of::<Slot>());
        self.taken -= 1;
        if *free != SlotSet::MAX {
            self.with_room.insert(block);
            return None;
        }
        self.with_room.remove(&block);
        // SAFETY: `add` leaked this box, and none of its slots is in use.
        drop(unsafe { Box::from_raw(ptr::with_exposed_provenance_mut::<Block>(block)) });
        self.all.remove(&block).map(|(_, code)| code)
    }
}

impl Slot {
    fn block(&self) -> &Block {
        let start = ptr::from_ref(self).addr() - self.index as usize * size_of::<Self>();
        // SAFETY: slots exist only at the start of a block, whose address `Blocks::add` exposed.
        unsafe { &*ptr::with_exposed_provenance(start) }
    }

    pub(super) fn space(&self) -> &Shared {
        // SAFETY: the stub that has taken this slot keeps its space alive.
        unsafe { &*self.block().space }
    }

    /// The address of the stub's code.
    pub(super) fn address(&self) -> usize {
        self.block().code + arch::DISPATCHER_LEN + self.index as usize * arch::STUB_LEN
    }

    /// The stub's own branch.
    pub(super) fn entry(&self) -> Site {
        Site { field: self.address() + arch::STUB_BRANCH, detour: self.block().code }
    }

    pub(super) fn context(&self) -> usize {
        self.context.load(Acquire)
    }

    pub(super) fn set_context(&self, context: usize) {
        self.context.store(context, Release);
    }

    pub(super) fn target(&self) -> Option<usize> {
        Some(self.target.load(Acquire)).filter(|&target| target != 0)
    }

    pub(super) fn set_target(&self, target: Option<usize>) {
        self.target.store(target.unwrap_or(0), Release);
    }

    /// The target, if any core may go there without passing the resolver.
    pub(super) fn published(&self) -> Option<usize> {
        Some(self.jump.load(Acquire)).filter(|&jump| jump != self.block().resolver)
    }

    pub(super) fn publish(&self, target: Option<usize>) {
        self.jump.store(target.unwrap_or(self.block().resolver), Release);
    }

    pub(super) fn sites(&self) -> Option<SiteId> {
        SiteId::new(self.sites.load(Relaxed))
    }

    pub(super) fn set_sites(&self, head: Option<SiteId>) {
        self.sites.store(head.map_or(0, SiteId::get), Relaxed);
    }
}
