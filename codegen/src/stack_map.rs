//! Where a frame has its roots at each call. Offsets count from the frame pointer.

use crate::entity::Span;

/// What a walk needs in order to find a function's roots.
#[derive(Clone, Debug, Default)]
pub struct StackMap {
    /// In the order of the code. Only calls at which there is something to say are listed.
    pub(crate) calls: Vec<CallRecord>,
    pub(crate) offsets: Vec<i32>,
    /// The offset and the number of words of each root slot.
    pub(crate) root_slots: Vec<(i32, u32)>,
    pub(crate) has_refs: bool,
}

/// A call whose return address lies after `start`, and not after `end`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CallRecord {
    pub start: u32,
    pub end: u32,
    pub roots: Span,
    pub kind: CallKind,
}

/// What a frame is doing at a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// Any other call, or a trap.
    Collecting,
    /// It calls the handler of an exit, with the buffer at this offset.
    Exit(i32),
    /// It was promised that nothing is collected, and may have `ref` values in registers.
    NotCollecting,
    /// A hot loop has left it, and it only waits to return.
    MovedLoop,
}

impl StackMap {
    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && !self.has_refs
    }

    /// Whether the function has `ref` values or root slots.
    pub fn has_refs(&self) -> bool {
        self.has_refs
    }

    /// The call that returns to this offset in the code, and the frame's roots then.
    pub fn at(&self, return_offset: u32) -> (CallKind, impl Iterator<Item = i32>) {
        let after = self.calls.partition_point(|call| call.end < return_offset);
        let call = self.calls.get(after).filter(|call| call.start < return_offset);
        let spilled = call.map_or(&[][..], |call| call.roots.of(&self.offsets));
        let in_slots =
            self.root_slots.iter().flat_map(|&(start, words)| (start..).step_by(8).take(words as usize));
        (call.map_or(CallKind::Collecting, |call| call.kind), spilled.iter().copied().chain(in_slots))
    }
}

/// Where a function finds one of its arguments on entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentPlace {
    /// In the general register that has this number in an instruction.
    Register(u8),
    /// At this offset among the stack arguments.
    Stack(u32),
}
