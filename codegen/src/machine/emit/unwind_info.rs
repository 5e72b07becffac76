//! Windows's `UNWIND_INFO`, from Microsoft's "x64 exception handling".
//!
//! It lists only the steps of a prologue, which the unwinder undoes from the last. An epilogue needs no record, as the
//! unwinder recognises its instructions and acts them out.

use crate::machine::Reg;

/// The farthest that a frame register can lie above the frame's base.
pub(crate) const MAX_FRAME_OFFSET: u32 = 240;

/// What one instruction of a prologue does.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PrologueStep {
    Push(Reg),
    /// Lowers the stack pointer by a multiple of 8.
    Allocate(u32),
    /// Makes the stack pointer the frame's base, and sets a register to that plus a multiple of 16.
    SetFrame(Reg, u32),
    /// Saves a whole vector register at a multiple of 16 above the frame's base.
    SaveVector(Reg, u32),
}

const VERSION: u8 = 1;
const HEADER_LEN: usize = 4;

const PUSH_NONVOL: u8 = 0;
const ALLOC_LARGE: u8 = 1;
const ALLOC_SMALL: u8 = 2;
const SET_FPREG: u8 = 3;
const SAVE_XMM128: u8 = 8;

/// Encodes steps, each with the offset at which its instruction ends, into an empty `output`.
pub(super) fn encode(steps: impl DoubleEndedIterator<Item = (u32, PrologueStep)>, output: &mut Vec<u8>) {
    let (mut prologue_len, mut frame) = (0, 0);
    output.resize(HEADER_LEN, 0);
    for (end, step) in steps.rev() {
        let end = u8::try_from(end).expect("a prologue saves at most 18 registers");
        prologue_len = prologue_len.max(end);
        let (operation, detail, operand) = match step {
            PrologueStep::Push(reg) => (PUSH_NONVOL, reg.number(), None),
            PrologueStep::Allocate(bytes @ ..=128) => (ALLOC_SMALL, (bytes / 8 - 1) as u8, None),
            PrologueStep::Allocate(bytes) => (ALLOC_LARGE, 0, Some(bytes / 8)),
            PrologueStep::SetFrame(reg, offset) => {
                frame = reg.number() | ((offset / 16) as u8) << 4;
                (SET_FPREG, 0, None)
            }
            PrologueStep::SaveVector(reg, offset) => (SAVE_XMM128, reg.number(), Some(offset / 16)),
        };
        output.extend([end, operation | detail << 4]);
        output.extend(operand.into_iter().flat_map(|operand| (operand as u16).to_le_bytes()));
    }
    let slots = ((output.len() - HEADER_LEN) / 2) as u8;
    output[..HEADER_LEN].copy_from_slice(&[VERSION, prologue_len, slots, frame]);
    output.resize(output.len().next_multiple_of(4), 0);
}
