//! All that a code space changes under its lock: regions, stubs, and the branches between them.

use super::blocks::{Blocks, STUBS_PER_BLOCK, Slot};
use super::region::{Allocation, Region, VENEER_ROOM};
use super::sites::{Site, SiteId, Sites};
use super::{Link, Shared, Statistics, Target};
use crate::os::{BackEnd, GRANULE, Records, cores};
use crate::{Description, Error, Options, arch};

/// The most that is set aside for one function's veneers. Calls to the same target share one.
const MOST_VENEER_ROOM: usize = 8 << 20;

/// A function in the heap.
pub(super) struct Installed {
    allocation: Allocation,
    ties: Ties,
}

impl Installed {
    pub(super) fn address(&self) -> usize {
        self.allocation.range.start
    }
}

/// What a function must let go of before its memory is reused.
#[derive(Default)]
struct Ties {
    sites: Vec<SiteId>,
    /// The target of each veneer that it acquired.
    veneers: Vec<usize>,
}

pub(super) struct Heap {
    options: Options,
    regions: Vec<Region>,
    /// The region that takes the next allocation.
    selected: usize,
    sites: Sites,
    blocks: Blocks,
    patched_call_sites: u64,
}

impl Heap {
    pub(super) fn new(options: Options, first: Region) -> Self {
        Self {
            options,
            regions: vec![first],
            selected: 0,
            sites: Sites::default(),
            blocks: Blocks::default(),
            patched_call_sites: 0,
        }
    }

    pub(super) fn create_files(&self) -> Result<(), Error> {
        self.regions[0].area.create_files()
    }

    pub(super) fn back_end(&self) -> BackEnd {
        self.regions[0].area.pages.back_end()
    }

    pub(super) fn reserved_bytes(&self) -> usize {
        self.regions.iter().map(|region| region.range.len()).sum()
    }

    pub(super) fn statistics(&self) -> Statistics {
        Statistics {
            patched_call_sites: self.patched_call_sites,
            code_bytes: self.regions.iter().map(Region::used_bytes).sum(),
            mapped_bytes: self.regions.iter().map(|region| region.area.pages.mapped_bytes()).sum(),
            stubs: self.blocks.taken(),
            veneers: self.regions.iter().map(Region::veneer_count).sum(),
        }
    }

    /// The free range that a region needs, to take `len` bytes and veneers for their calls.
    pub(super) fn room_for(len: usize, links: &[Link<'_>]) -> usize {
        len.next_multiple_of(GRANULE) + (links.len() * VENEER_ROOM).min(MOST_VENEER_ROOM)
    }

    /// Selects the first region with a free range of `room` bytes, and tells whether there is one.
    pub(super) fn select_region(&mut self, room: usize) -> bool {
        let found = self.regions.iter().position(|region| region.longest_free() >= room);
        found.inspect(|&index| self.selected = index).is_some()
    }

    /// Adds a region and selects it.
    pub(super) fn add_region(&mut self, region: Region) {
        self.selected = self.regions.len();
        self.regions.push(region);
    }

    /// Links `bytes`, which end with their unwind records, and puts them in the selected region.
    pub(super) fn install(
        &mut self,
        bytes: &mut [u8],
        records: Records,
        links: &[Link<'_>],
    ) -> Result<Installed, Error> {
        let range = self.regions[self.selected].take(bytes.len())?;
        let start = range.start;
        let mut ties = Ties::default();
        let allocation = match links.iter().try_for_each(|link| self.link(bytes, start, link, &mut ties)) {
            Ok(()) => self.regions[self.selected].fill(range, bytes, records, &[0]),
            Err(error) => {
                self.regions[self.selected].give_back(range);
                Err(error)
            }
        };
        let allocation = allocation.inspect_err(|_| self.untie(start, &ties))?;
        Ok(Installed { allocation, ties })
    }

    pub(super) fn describe(&mut self, installed: &Installed, description: &Description<'_>) {
        region_at(&mut self.regions, installed.address()).describe(&installed.allocation, description);
    }

    pub(super) fn uninstall(&mut self, installed: &Installed) {
        self.untie(installed.address(), &installed.ties);
        region_at(&mut self.regions, installed.address()).free(&installed.allocation);
    }

    fn untie(&mut self, address: usize, ties: &Ties) {
        ties.sites.iter().for_each(|&site| self.sites.remove(site));
        let region = region_at(&mut self.regions, address);
        ties.veneers.iter().for_each(|&target| region.release_veneer(target));
    }

    /// Fills in one field of `bytes`, which are to run at `start`.
    fn link(
        &mut self,
        bytes: &mut [u8],
        start: usize,
        link: &Link<'_>,
        ties: &mut Ties,
    ) -> Result<(), Error> {
        let field = start + link.offset as usize;
        let bytes = &mut bytes[link.offset as usize..];
        let target = match link.target {
            Target::Word(value) => {
                bytes[..8].copy_from_slice(&value.to_le_bytes());
                return Ok(());
            }
            Target::CheckPoint(wire, jump) => {
                if wire.is_pulled() {
                    bytes[..4].copy_from_slice(&jump.to_le_bytes());
                } else {
                    let head = wire.ring().unwrap_or_else(|| self.sites.new_ring());
                    wire.set_ring(Some(head));
                    ties.sites.push(self.sites.add(head, Site { field, detour: jump as usize }));
                }
                return Ok(());
            }
            Target::Call(target) => self.bring_within_reach(field, target, ties)?,
            Target::Stub(stub) => {
                let site = Site { field, detour: self.bring_within_reach(field, stub.address(), ties)? };
                if self.back_end() == BackEnd::Aliased {
                    let head = stub.slot().sites().unwrap_or_else(|| self.sites.new_ring());
                    stub.slot().set_sites(Some(head));
                    ties.sites.push(self.sites.add(head, site));
                    site.choose(stub.slot().published())
                } else {
                    site.detour
                }
            }
        };
        let bytes = bytes.first_chunk_mut().expect("the link was checked");
        *bytes = arch::aim_branch(u32::from_le_bytes(*bytes), field, target).to_le_bytes();
        Ok(())
    }

    /// `target` if a branch at `field` reaches it, and otherwise a veneer that leads there.
    fn bring_within_reach(&mut self, field: usize, target: usize, ties: &mut Ties) -> Result<usize, Error> {
        if arch::reaches(field, target) {
            return Ok(target);
        }
        let veneer = self.regions[self.selected].acquire_veneer(target, self.options.hardening)?;
        ties.veneers.push(target);
        Ok(veneer)
    }

    /// The address of a free slot, if any block has one.
    pub(super) fn take_slot(&mut self) -> Option<usize> {
        self.blocks.take()
    }

    /// Puts a block of stubs in the selected region.
    pub(super) fn add_block(&mut self, space: &Shared) -> Result<(), Error> {
        let region = &mut self.regions[self.selected];
        self.blocks.add(space, |slots| {
            region.place("fettle stubs", arch::stub_block(slots, STUBS_PER_BLOCK, self.options.hardening))
        })
    }

    /// Stops patching the sites that call a stub.
    pub(super) fn disown_sites(&mut self, slot: &Slot) {
        if let Some(head) = slot.sites() {
            self.end_ring(head);
            slot.set_sites(None);
        }
    }

    pub(super) fn end_ring(&mut self, head: SiteId) {
        self.sites.remove(head);
    }

    /// Turns a ring's check points into jumps, makes all cores see that, and ends the ring.
    pub(super) fn divert(&mut self, head: SiteId) -> Result<(), Error> {
        let mut has_patched = false;
        for Site { field, detour: jump } in self.sites.ring(head) {
            region_at(&mut self.regions, field)
                .area
                .pages
                .patch(field, jump as u32)
                .map_err(Error::code_pages)?;
            has_patched = true;
        }
        // After a refusal the process counts as unregistered, and this registers it again.
        if has_patched && !cores::fence_all_threads() {
            return Err(Error::system("synchronise cores")(std::io::Error::from(
                std::io::ErrorKind::Unsupported,
            )));
        }
        self.end_ring(head);
        Ok(())
    }

    /// # Safety
    /// The address came from [`Self::take_slot`], and is not used again.
    pub(super) unsafe fn free_slot(&mut self, slot: usize) {
        // SAFETY: the caller's promise.
        if let Some(code) = unsafe { self.blocks.give_back(slot) } {
            region_at(&mut self.regions, code.range.start).free(&code);
        }
    }

    /// Makes a stub and its call sites lead to its target, as directly as is safe.
    ///
    /// The order is what makes this sound. The target was written and registered earlier; then all
    /// cores are made to see it; only then can a branch or a slot lead a core there unprepared. Without
    /// that sync, everything leads to the resolver instead, which is old code.
    /// `is_synced` says that it has been done for this target already.
    pub(super) fn route(&mut self, slot: &Slot, is_synced: bool) -> Result<(), Error> {
        let sync = || self.options.core_sync && cores::sync_all();
        let (before, after) = (slot.published(), slot.target().filter(|_| is_synced || sync()));
        slot.publish(after);
        if self.back_end() == BackEnd::Aliased {
            // SAFETY: a slot that is in use keeps its block installed.
            unsafe { patch(&mut self.regions, slot.entry(), after) }?;
            for site in slot.sites().into_iter().flat_map(|head| self.sites.ring(head)) {
                // SAFETY: a site leaves its ring before its code is freed.
                let changed = unsafe { patch(&mut self.regions, site, after) }?;
                self.patched_call_sites += u64::from(changed && site.choose(after) != site.detour);
            }
        }
        // So that no call that starts after this returns can still reach the former target.
        if before.is_some() {
            sync();
        }
        Ok(())
    }
}

/// Aims a live branch at `target` if it can, or else at its detour. Tells whether that changed it.
///
/// # Safety
/// The site's code is installed in these regions.
unsafe fn patch(regions: &mut [Region], site: Site, target: Option<usize>) -> Result<bool, Error> {
    // SAFETY: the caller's promise. Only whoever holds the regions patches.
    let Some(value) = (unsafe { site.change_for(target) }) else { return Ok(false) };
    region_at(regions, site.field).area.pages.patch(site.field, value).map_err(Error::code_pages)?;
    Ok(true)
}

fn region_at(regions: &mut [Region], address: usize) -> &mut Region {
    regions.iter_mut().find(|region| region.range.contains(&address)).expect("the address is in this heap")
}
