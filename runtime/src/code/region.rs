//! A stretch of address space for code, small enough that a direct call reaches all of it.

use std::collections::hash_map::Entry;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::free_list::FreeList;
use crate::os::{Area, BackEnd, CHUNK, GRANULE, LARGEST_AREA, Records};
use crate::{Description, Error, Hardening, Options, arch};

/// The most that a veneer takes, with its unwind data.
pub(super) const VENEER_ROOM: usize = 2 * GRANULE;

/// Granules that hold code which unwinders know.
pub(super) struct Allocation {
    pub(super) range: Range<usize>,
    records: Records,
}

/// A jump to a far target, shared by all the region's calls to it.
struct Veneer {
    allocation: Allocation,
    users: usize,
}

pub(super) struct Region {
    pub(super) range: Range<usize>,
    pub(super) area: Area,
    free: FreeList,
    used: usize,
    veneers: FxHashMap<usize, Veneer>,
}

impl Region {
    /// Makes a region of at least `room` bytes, with the first of `back_ends` that works. Earlier
    /// regions have `reserved` bytes. The caller must hold no lock.
    pub(super) fn new(
        options: &Options,
        back_ends: &[BackEnd],
        room: usize,
        reserved: usize,
    ) -> Result<Self, Error> {
        if room > LARGEST_AREA {
            return Err(Error::CodeTooLarge(room));
        }
        let area = Area::new(options, back_ends, room, reserved)?;
        let range = area.range();
        let mut free = FreeList::default();
        free.free(range.clone());
        Ok(Self { range, area, free, used: 0, veneers: FxHashMap::default() })
    }

    pub(super) fn longest_free(&self) -> usize {
        self.free.longest()
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.used
    }

    pub(super) fn veneer_count(&self) -> usize {
        self.veneers.len()
    }

    /// Sets aside whole granules for `len` bytes, to be given to [`Self::fill`] or [`Self::give_back`].
    pub(super) fn take(&mut self, len: usize) -> Result<Range<usize>, Error> {
        let range = self.free.allocate(len.next_multiple_of(GRANULE)).ok_or(Error::CodeTooLarge(len))?;
        self.used += range.len();
        Ok(range)
    }

    pub(super) fn give_back(&mut self, range: Range<usize>) {
        self.used -= range.len();
        let free = self.free.free(range.clone());
        // A spare chunk stays at the start of a free range, so that code which comes and goes at a
        // chunk's edge does not map and unmap it each time. Only chunks near `range` can be affected.
        let start = (free.start + CHUNK).max(range.start.saturating_sub(CHUNK));
        let end = free.end.min(range.end + 3 * CHUNK);
        self.area.pages.release(start..end);
    }

    /// Writes a function that ends with its unwind records, and registers it. The host may call it at the offsets
    /// `entries`. If that fails, the range is given back.
    pub(super) fn fill(
        &mut self,
        range: Range<usize>,
        bytes: &mut [u8],
        records: Records,
        entries: &[usize],
    ) -> Result<Allocation, Error> {
        // SAFETY: the range came from `take`, and is the function's until `free`.
        if let Err(cause) = unsafe { self.area.add(range.clone(), bytes, records, entries) } {
            self.give_back(range);
            return Err(Error::code_pages(cause));
        }
        Ok(Allocation { range, records })
    }

    /// Installs code of the run time's own.
    pub(super) fn place(&mut self, name: &str, mut glue: arch::Glue) -> Result<Allocation, Error> {
        let description = Description { name, code_len: glue.bytes.len(), ..Description::default() };
        let records = Records::append_to_glue(&mut glue);
        let range = self.take(glue.bytes.len())?;
        let allocation = self.fill(range, &mut glue.bytes, records, &glue.entries);
        allocation.inspect(|allocation| self.describe(allocation, &description))
    }

    pub(super) fn describe(&mut self, allocation: &Allocation, description: &Description<'_>) {
        // SAFETY: an allocation holds its code and its records until `free`.
        unsafe { self.area.describe(allocation.range.start, allocation.records, description) }
    }

    pub(super) fn free(&mut self, allocation: &Allocation) {
        // SAFETY: `fill` added it, and each owner frees its allocation once.
        unsafe { self.area.remove(allocation.range.clone(), allocation.records) };
        self.give_back(allocation.range.clone());
    }

    /// The address of a veneer that jumps to `target`. It stays until [`Self::release_veneer`].
    pub(super) fn acquire_veneer(&mut self, target: usize, hardening: Hardening) -> Result<usize, Error> {
        if let Some(veneer) = self.veneers.get_mut(&target) {
            veneer.users += 1;
            return Ok(veneer.allocation.range.start);
        }
        let allocation = self.place("fettle veneer", arch::veneer(target, hardening))?;
        debug_assert!(allocation.range.len() <= VENEER_ROOM);
        let address = allocation.range.start;
        self.veneers.insert(target, Veneer { allocation, users: 1 });
        Ok(address)
    }

    pub(super) fn release_veneer(&mut self, target: usize) {
        let Entry::Occupied(mut veneer) = self.veneers.entry(target) else { unreachable!("it was acquired") };
        veneer.get_mut().users -= 1;
        if veneer.get().users == 0 {
            let allocation = veneer.remove().allocation;
            self.free(&allocation);
        }
    }
}
