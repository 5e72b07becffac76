//! An `.eh_frame_hdr` that changes while unwinders read it.
//!
//! Unwinders bisect a sorted array of (function start, FDE) pairs, and take no lock. Inserting into
//! such an array is out of the question, so this one has an entry for every granule of code. Those of
//! a function all hold its start and its FDE; a free one holds its own address and an empty FDE.
//! Either way an entry's address lies within the allocation that it belongs to. So whatever mixture of
//! old and new entries a reader meets, each compares the same way with an address in any other
//! function, and the search for that function ends where it should.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::{ptr, slice};

use super::abi::encoding::{DATAREL_SDATA4, PCREL_SDATA8, UDATA4};
use super::frame;
use crate::os::{GRANULE, granules};

/// The header of the table, which the entries follow directly.
#[repr(C, packed(4))]
struct Header {
    version_and_encodings: [u8; 4],
    eh_frame: u64,
    /// Covers only the granules that have ever been used, so that the rest need no memory.
    count: u32,
}

pub(crate) struct SearchTable {
    header: usize,
    code: Range<usize>,
    empty_fde: usize,
}

impl SearchTable {
    /// The bytes that a table takes for this much code. The empty FDE comes last.
    pub(crate) fn len_for(code_len: usize) -> usize {
        size_of::<Header>() + code_len / GRANULE * size_of::<u64>() + frame::EMPTY_LEN
    }

    /// Starts an empty table.
    ///
    /// # Safety
    /// At `header` are [`Self::len_for`] writable bytes, aligned to 8, within 2 GiB of all of `code`.
    /// They are the table's for as long as it lives.
    pub(crate) unsafe fn new(header: usize, code: Range<usize>) -> Self {
        let eh_frame = header + Self::len_for(code.len()) - frame::EMPTY_LEN;
        let contents = Header {
            // An 8-byte pointer leaves the entries aligned.
            version_and_encodings: [1, PCREL_SDATA8, UDATA4, DATAREL_SDATA4],
            eh_frame: (eh_frame - header - offset_of!(Header, eh_frame)) as u64,
            count: 0,
        };
        // SAFETY: both lie within the table's bytes.
        let empty_fde = unsafe {
            ptr::with_exposed_provenance_mut::<Header>(header).write(contents);
            frame::write_empty(eh_frame)
        };
        Self { header, code, empty_fde }
    }

    pub(super) fn add(&mut self, code: Range<usize>, fde: usize) {
        let granules = granules(&self.code, &code);
        let counted = self.count().load(Ordering::Relaxed) as usize;
        self.clear_granules(counted..granules.start);
        let entry = self.entry(code.start, fde);
        self.entries()[granules.clone()].iter().for_each(|slot| slot.store(entry, Ordering::Release));
        self.count().store(counted.max(granules.end) as u32, Ordering::Release);
    }

    pub(super) fn clear(&mut self, code: Range<usize>) {
        self.clear_granules(granules(&self.code, &code));
    }

    fn clear_granules(&self, granules: Range<usize>) {
        for granule in granules.rev() {
            let entry = self.entry(self.code.start + granule * GRANULE, self.empty_fde);
            self.entries()[granule].store(entry, Ordering::Release);
        }
    }

    fn entry(&self, start: usize, fde: usize) -> u64 {
        (start - self.header) as u64 | ((fde - self.header) as u64) << 32
    }

    fn count(&self) -> &AtomicU32 {
        // SAFETY: the field is aligned and lives as long as the table.
        unsafe {
            AtomicU32::from_ptr(ptr::with_exposed_provenance_mut(self.header + offset_of!(Header, count)))
        }
    }

    fn entries(&self) -> &[AtomicU64] {
        let first = ptr::with_exposed_provenance(self.header + size_of::<Header>());
        // SAFETY: `len_for` left room for them, and the header keeps them aligned.
        unsafe { slice::from_raw_parts(first, self.code.len() / GRANULE) }
    }
}
