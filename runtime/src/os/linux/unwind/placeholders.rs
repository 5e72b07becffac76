//! Unwind data for libgcc, where the dynamic loader cannot help.
//!
//! Up to version 12, libgcc keeps registered tables in a list. One table for each function would make
//! every throw in the process, and every removal, walk them all. So a region registers a single table
//! ahead of time, with an empty placeholder FDE for each granule, and fills these in later. libgcc sorts
//! pointers to the FDEs once, and from then on bisects them by what they hold at the time.
//!
//! A function's first placeholder takes on its length, and borrows the CIE and instructions of its
//! real FDE: an augmentation of the right length skips all that lies between. Its other placeholders
//! stay empty and move to its end, which sends a search back to the first. Of the two words that a
//! search reads in each, only one ever changes, so a concurrent search for another function is safe.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Release;
use std::{ptr, slice};

use super::{abi, frame};
use crate::os::{GRANULE, granules};

/// An FDE. Its addresses are relative to the fields that hold them.
#[repr(C)]
struct Placeholder {
    len: AtomicU32,
    cie: AtomicU32,
    start: AtomicU32,
    code_len: AtomicU32,
    /// A ULEB128 number, padded to four bytes.
    augmentation_len: AtomicU32,
    lsda: AtomicU32,
}

pub(crate) struct Placeholders {
    cie: usize,
    code: Range<usize>,
}

impl Placeholders {
    /// The bytes that a table takes for this much code. The last FDE is for the byte after the code.
    pub(crate) fn len_for(code_len: usize) -> usize {
        frame::EMPTY_LEN + (code_len / GRANULE + 1) * size_of::<Placeholder>() + size_of::<u32>()
    }

    /// Registers a table, unless the unwinder turns out not to take whole tables.
    ///
    /// # Safety
    /// At `table` are [`Self::len_for`] writable zeros, aligned, less than 256 MiB before the end of
    /// `code`. They, and the byte after the code, are the table's for as long as it lives.
    pub(crate) unsafe fn register(table: usize, code: Range<usize>) -> Option<Self> {
        // SAFETY: the table starts with room for this.
        unsafe { frame::write_empty(table) };
        let this = Self { cie: table, code };
        (0..this.all().len()).for_each(|granule| this.empty(granule));
        this.all().last()?.code_len.store(1, Release);
        let mut bases = [0; 3];
        // SAFETY: the table is complete. Asking also makes libgcc sort it, while it can still be walked.
        let last = unsafe {
            abi::__register_frame(this.all().as_ptr().cast());
            abi::_Unwind_Find_FDE(this.code.end, &mut bases)
        };
        // LLVM's libunwind has taken only the first.
        (!last.is_null()).then_some(this)
    }

    /// # Safety
    /// `fde` was written by [`frame::append`] for this code.
    pub(super) unsafe fn add(&mut self, code: Range<usize>, fde: usize) {
        // SAFETY: the caller's promise.
        let fde = unsafe { frame::Fde::read(fde) };
        let (first, others) =
            self.all()[granules(&self.code, &code)].split_first().expect("code is never empty");
        others.iter().for_each(|other| point(&other.start, code.end));
        first.borrow(fde.cie, fde.cfi);
        point(&first.lsda, fde.lsda);
        first.code_len.store(fde.code_len, Release);
    }

    pub(super) fn clear(&mut self, code: Range<usize>) {
        granules(&self.code, &code).for_each(|granule| self.empty(granule));
    }

    fn empty(&self, granule: usize) {
        let placeholder = &self.all()[granule];
        let end = address(&placeholder.lsda) + size_of::<u32>();
        placeholder.code_len.store(0, Release);
        point(&placeholder.start, self.code.start + granule * GRANULE);
        placeholder.borrow(self.cie, end..end);
    }

    fn all(&self) -> &[Placeholder] {
        let first = ptr::with_exposed_provenance(self.cie + frame::EMPTY_LEN);
        // SAFETY: `len_for` left room for them.
        unsafe { slice::from_raw_parts(first, self.code.len() / GRANULE + 1) }
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        // SAFETY: it is registered. Every function has been cleared, so libgcc can walk it again.
        unsafe { abi::__deregister_frame(self.all().as_ptr().cast()) };
    }
}

impl Placeholder {
    /// Takes its CIE and its call-frame instructions from elsewhere.
    fn borrow(&self, cie: usize, cfi: Range<usize>) {
        let skipped = (cfi.start - address(&self.lsda)) as u32;
        let uleb128 =
            (0..4).fold(0x0080_8080, |bytes, index| bytes | (skipped >> (7 * index) & 0x7f) << (8 * index));
        self.len.store((cfi.end - address(&self.cie)) as u32, Release);
        self.cie.store(address(&self.cie).wrapping_sub(cie) as u32, Release);
        self.augmentation_len.store(uleb128, Release);
    }
}

fn address(field: &AtomicU32) -> usize {
    field.as_ptr().addr()
}

fn point(field: &AtomicU32, target: usize) {
    field.store(target.wrapping_sub(address(field)) as u32, Release);
}
