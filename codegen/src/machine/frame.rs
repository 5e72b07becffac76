//! What a function needs of its frame. Each target lays the parts out in its own way.

use super::{RegSet, Site};
use crate::ir::limits::MAX_SLOT_BYTES;

/// The size of the largest frame. The verifier bounds the slots and the arguments; this leaves as much again for
/// padding and spills.
pub const MAX_COMPILED_FRAME_BYTES: u64 = 4 * MAX_SLOT_BYTES;
/// The stack pointer's alignment at every call.
const STACK_ALIGN: u32 = 16;

#[derive(Clone, Debug, Default)]
pub(crate) struct FrameNeeds {
    /// The size of the area at [`Operand::LOCALS`](super::Operand::LOCALS), which is aligned to 16.
    pub locals_bytes: u64,
    /// The size of the spill area, which is aligned to 16.
    pub spill_bytes: u64,
    outgoing_bytes: u32,
    outgoing_align: u32,
    /// The size of the stack arguments that the function receives.
    pub incoming_bytes: u32,
    /// Whether it removes them when it returns.
    pub pops_incoming: bool,
    /// The registers that its convention has it preserve.
    pub preserved: RegSet,
    /// The registers that it writes, or lets a callee write.
    pub written: RegSet,
    /// Whether the stack pointer moves after the prologue.
    pub is_dynamic: bool,
    /// Whether a call may return twice. Any value may then be needed again, so no spill slot is shared.
    pub has_second_returns: bool,
    /// The local that keeps the context for traps.
    pub context: Option<i32>,
    /// The local to which the prologue of a variadic function saves the argument registers.
    pub register_save_area: Option<i32>,
    /// Whether it saves them in their home area instead.
    pub fills_home: bool,
    /// The local that keeps the stack pointer during a call that has an unwind edge and pops its arguments.
    /// A tail call in the callee moves the return address, so the unwinder cannot restore it.
    pub saved_stack_pointer: Option<i32>,
}

impl FrameNeeds {
    /// Makes room among the locals, aligned to at most 16, and gives its offset.
    pub fn add_local(&mut self, size: u32, align: u32, grows_down: bool) -> i32 {
        let (used, size, align) = (&mut self.locals_bytes, u64::from(size), u64::from(align));
        let offset = if grows_down {
            *used = (*used + size).next_multiple_of(align);
            used.wrapping_neg()
        } else {
            let start = used.next_multiple_of(align);
            *used = start + size;
            start
        };
        // A frame in which this wraps is refused before it is encoded.
        offset as i32
    }

    /// Makes room at [`Operand::OUTGOING`](super::Operand::OUTGOING) for one call's arguments.
    #[inline]
    pub fn reserve_outgoing(&mut self, bytes: u32, align: u32) {
        self.outgoing_bytes = self.outgoing_bytes.max(bytes);
        self.outgoing_align = self.outgoing_align.max(align);
    }

    /// The alignment that the stack pointer keeps after the prologue.
    pub fn stack_align(&self) -> u32 {
        self.outgoing_align.max(STACK_ALIGN)
    }

    /// The size of the area for stack arguments, which lies at the stack pointer.
    pub fn outgoing_bytes(&self) -> u32 {
        self.outgoing_bytes.next_multiple_of(self.stack_align())
    }

    /// Whether the prologue aligns the stack pointer further than it finds it.
    pub fn is_realigned(&self) -> bool {
        self.outgoing_align > STACK_ALIGN
    }

    /// How many bytes of stack arguments a return removes.
    pub fn popped_bytes(&self) -> u32 {
        if self.pops_incoming { self.incoming_bytes } else { 0 }
    }

    /// How far above the incoming stack arguments those of a tail call start.
    pub fn shrinkage_for(&self, tail_call: &Site) -> i32 {
        if tail_call.callee_pops { self.incoming_bytes as i32 - tail_call.stack_bytes as i32 } else { 0 }
    }

    /// The registers that the prologue saves.
    pub fn saved(&self) -> RegSet {
        self.written & self.preserved
    }

    /// The size of the fixed part, within a few words.
    pub fn bytes(&self) -> u64 {
        self.locals_bytes + self.spill_bytes + u64::from(self.outgoing_bytes) + 8 * self.saved().len() as u64
    }

    /// Refuses a frame whose offsets might not fit in an instruction.
    pub fn check_size(&self) -> Result<(), String> {
        let (bytes, limit) = (self.bytes(), MAX_COMPILED_FRAME_BYTES);
        if bytes > limit {
            return Err(format!(
                "with padding and spills the frame has {bytes} bytes, and the limit is {limit}"
            ));
        }
        Ok(())
    }
}

impl std::fmt::Display for FrameNeeds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (saved, outgoing) = (self.saved().len(), self.outgoing_bytes());
        let Self { locals_bytes, spill_bytes, .. } = self;
        write!(
            f,
            "frame: {saved} saved registers; bytes: {locals_bytes} local, {spill_bytes} spilled, {outgoing} outgoing"
        )
    }
}
