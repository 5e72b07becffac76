//! Writing `.eh_frame` records.
//!
//! A function's records follow its bytes, in the same allocation and often in what would be padding.
//! They then need no allocator of their own, and cannot outlive their code.

use std::ops::Range;
use std::ptr;

use super::abi::encoding::{ABSOLUTE, PCREL_SDATA4};
use crate::Handler;
use crate::os::linux::cpu;

/// Appends a CIE, an FDE for everything that is in `bytes` now, and a terminator. Returns the FDE's
/// offset. The result works at any address that is a multiple of 4.
pub(crate) fn append(bytes: &mut Vec<u8>, cfi: &[u8], handler: Option<Handler>) -> usize {
    const DATA_ALIGNMENT_MINUS_8: u8 = 0x78;

    let code_len = bytes.len() as u32;
    pad(bytes);
    let cie = record(bytes, |bytes| {
        bytes.extend([0, 0, 0, 0, 1]); // The id of a CIE, and the version.
        bytes.extend_from_slice(if handler.is_some() { b"zPLR\0" } else { b"zR\0" });
        bytes.extend([1, DATA_ALIGNMENT_MINUS_8, cpu::RETURN_ADDRESS_COLUMN]);
        match handler {
            Some(handler) => {
                bytes.extend([11, ABSOLUTE]);
                bytes.extend((handler.personality as u64).to_le_bytes());
                bytes.extend([PCREL_SDATA4, PCREL_SDATA4]);
            }
            None => bytes.extend([1, PCREL_SDATA4]),
        }
        bytes.extend_from_slice(cpu::CFI_AT_ENTRY);
    });
    let fde = record(bytes, |bytes| {
        bytes.extend(((bytes.len() - cie) as u32).to_le_bytes());
        relative(bytes, 0);
        bytes.extend(code_len.to_le_bytes());
        match handler {
            Some(handler) => {
                bytes.push(4);
                relative(bytes, handler.lsda_offset);
            }
            None => bytes.push(0),
        }
        bytes.extend_from_slice(cfi);
    });
    record(bytes, |_| {});
    fde
}

/// The call-frame instructions for a glue's [`depths`](crate::arch::Glue::depths), which lie close together.
pub(crate) fn glue_instructions(depths: &[(usize, u8)]) -> Vec<u8> {
    const ADVANCE_LOC: u8 = 0x40;
    const DEF_CFA_OFFSET: u8 = 0x0e;

    let mut location = 0;
    let change = |&(offset, words): &(usize, u8)| {
        let distance = offset - std::mem::replace(&mut location, offset);
        [ADVANCE_LOC | distance as u8, DEF_CFA_OFFSET, 8 * (1 + words)]
    };
    depths.iter().flat_map(change).collect()
}

/// The room that [`write_empty`] takes.
pub(super) const EMPTY_LEN: usize = 64;

/// Writes the records of no code at all, starting with a CIE. Returns the FDE's address.
///
/// # Safety
/// At `address` are [`EMPTY_LEN`] writable bytes.
pub(super) unsafe fn write_empty(address: usize) -> usize {
    let mut bytes = Vec::with_capacity(EMPTY_LEN);
    let fde = append(&mut bytes, &[], None);
    assert!(bytes.len() <= EMPTY_LEN);
    // SAFETY: the caller's promise.
    unsafe { ptr::copy(bytes.as_ptr(), ptr::with_exposed_provenance_mut(address), bytes.len()) };
    address + fde
}

/// What an installed FDE says.
pub(crate) struct Fde {
    pub(super) cie: usize,
    pub(super) code_len: u32,
    /// Meaningless unless the CIE names a personality.
    pub(super) lsda: usize,
    pub(super) cfi: Range<usize>,
}

impl Fde {
    /// Where its CIE, itself and its terminator are.
    pub(crate) fn records(&self) -> Range<usize> {
        self.cie..self.cfi.end + size_of::<u32>()
    }

    /// # Safety
    /// At `fde` is an FDE that [`append`] wrote, with its terminator.
    pub(crate) unsafe fn read(fde: usize) -> Self {
        // SAFETY: the offsets are those that `append` wrote, and the terminator leaves room for the last.
        let word = |offset| unsafe { ptr::with_exposed_provenance::<u32>(fde + offset).read_unaligned() };
        Self {
            cie: fde + 4 - word(4) as usize,
            code_len: word(12),
            lsda: (fde + 17).wrapping_add_signed(word(17) as i32 as isize),
            cfi: fde + 17 + usize::from(word(16) as u8)..fde + 4 + word(0) as usize,
        }
    }
}

/// Appends a length and what `body` writes. Returns the record's offset.
fn record(bytes: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) -> usize {
    let start = bytes.len();
    bytes.extend([0; 4]);
    body(bytes);
    pad(bytes);
    let len = (bytes.len() - start - 4) as u32;
    bytes[start..start + 4].copy_from_slice(&len.to_le_bytes());
    start
}

fn relative(bytes: &mut Vec<u8>, offset: u32) {
    bytes.extend(offset.wrapping_sub(bytes.len() as u32).to_le_bytes());
}

/// Zero is `DW_CFA_nop`.
fn pad(bytes: &mut Vec<u8>) {
    bytes.resize(bytes.len().next_multiple_of(4), 0);
}
