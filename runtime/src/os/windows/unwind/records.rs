//! Writing a function's `UNWIND_INFO`, which follows its bytes in the same allocation.
//!
//! It names its handler by 32 bits from the area's start, and the handler's data is meant to follow it. A few
//! instructions of the function's own stand in for both: they point the dispatcher at the LSDA, and jump to the real
//! personality, wherever that is.

use std::mem::offset_of;

use windows_sys::Win32::System::Diagnostics::Debug::{
    DISPATCHER_CONTEXT, UNW_FLAG_EHANDLER, UNW_FLAG_UHANDLER,
};

use super::function_table::Entry;
use crate::Handler;
use crate::arch::Glue;

const VERSION: u8 = 1;
/// The record of a function that leaves the stack alone.
const LEAF: [u8; 4] = [VERSION, 0, 0, 0];

/// Where among a function's bytes its unwind records are.
#[derive(Clone, Copy)]
pub(crate) struct Records {
    /// The end of the instructions that they describe.
    end: u32,
    info: u32,
    handler: Option<u32>,
}

impl Records {
    /// Appends the records for everything that is in `bytes` now.
    pub(crate) fn append(bytes: &mut Vec<u8>, info: &[u8], handler: Option<Handler>) -> Self {
        let end = bytes.len() as u32;
        let handler = handler.map(|handler| append_handler(bytes, handler));
        let start = pad(bytes, 4);
        bytes.extend_from_slice(if info.is_empty() { &LEAF } else { info });
        if handler.is_some() {
            bytes[start as usize] |= ((UNW_FLAG_EHANDLER | UNW_FLAG_UHANDLER) << 3) as u8;
            pad(bytes, 4);
            bytes.extend([0; 4]);
        }
        Self { end, info: start, handler }
    }

    /// A retpoline's pushes make its prologue. What follows it is a leaf, and so needs no record.
    pub(crate) fn append_to_glue(glue: &mut Glue) -> Self {
        const ALLOCATE_ONE_WORD: u8 = 2;

        let Some(&(end, _)) = glue.depths.last() else { return Self::append(&mut glue.bytes, &[], None) };
        let pushes = glue.depths.iter().zip(1..).take_while(|&(&(_, depth), count)| depth == count);
        let pushes: Vec<_> = pushes.map(|(&(offset, _), _)| offset as u8).collect();
        let mut info = vec![VERSION, pushes[pushes.len() - 1], pushes.len() as u8, 0];
        info.extend(pushes.iter().rev().flat_map(|&offset| [offset, ALLOCATE_ONE_WORD]));
        Self { end: end as u32, ..Self::append(&mut glue.bytes, &info, None) }
    }

    /// The offset at which the system calls the function's handler.
    pub(in crate::os::windows) fn handler(self) -> Option<usize> {
        self.handler.map(|offset| offset as usize)
    }

    /// Completes the records for a function that lies `start` bytes into its area.
    pub(in crate::os::windows) fn place(self, bytes: &mut [u8], start: usize) -> Entry {
        let start = start as u32;
        if let Some((handler, field)) = self.handler.zip(bytes.last_chunk_mut()) {
            *field = (start + handler).to_le_bytes();
        }
        Entry { begin: start, end: start + self.end, info: start + self.info }
    }
}

/// Gives its offset.
fn append_handler(bytes: &mut Vec<u8>, handler: Handler) -> u32 {
    const HANDLER_DATA: u8 = offset_of!(DISPATCHER_CONTEXT, HandlerData) as u8;

    let start = pad(bytes, 16);
    bytes.extend([0x48, 0x8d, 0x05]); // lea rax, [rip + lsda]
    bytes.extend(handler.lsda_offset.wrapping_sub(bytes.len() as u32 + 4).to_le_bytes());
    bytes.extend([0x49, 0x89, 0x41, HANDLER_DATA]); // mov [r9 + HANDLER_DATA], rax
    bytes.extend([0xff, 0x25, 1, 0, 0, 0, INT3]); // jmp [rip + 1]
    bytes.extend(handler.personality.to_le_bytes());
    start
}

const INT3: u8 = 0xcc;

/// Gives the new length.
fn pad(bytes: &mut Vec<u8>, align: usize) -> u32 {
    bytes.resize(bytes.len().next_multiple_of(align), INT3);
    bytes.len() as u32
}
