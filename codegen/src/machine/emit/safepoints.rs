//! Emits calls of which a walk must know, and writes the stack map.

use super::Emitter;
use super::assembler::Mark;
use crate::entity::Span;
use crate::machine::{MachineInst, Target};
use crate::stack_map::CallRecord;
use crate::{CallKind, StackMap};

pub(super) struct Safepoint {
    start: Mark,
    end: Mark,
    roots: Span,
    kind: CallKind,
}

impl<T: Target> Emitter<'_, T> {
    #[inline]
    pub(super) fn emit_call(&mut self, call: &MachineInst) {
        let site = self.function.site(call);
        let kind = match site.exit_values {
            Some(local) => CallKind::Exit(T::locals_and_spills(&self.frame).0 + local),
            None if !site.roots.is_empty() => CallKind::Collecting,
            None if !site.collects && self.function.has_refs => CallKind::NotCollecting,
            None => return T::encode(self, call),
        };
        self.emit_call_as(kind, call);
    }

    pub(super) fn emit_call_as(&mut self, kind: CallKind, call: &MachineInst) {
        let (start, roots) = (self.asm.mark(), self.function.site(call).roots);
        T::encode(self, call);
        self.buffers.safepoints.push(Safepoint { start, end: self.asm.mark(), roots, kind });
    }

    pub(super) fn write_stack_map(&self, map: &mut StackMap) {
        let (function, (locals, spills)) = (self.function, T::locals_and_spills(&self.frame));
        map.has_refs = function.has_refs;
        map.root_slots.clear();
        map.root_slots.extend(function.root_slots.iter().map(|&(local, words)| (locals + local, words)));
        map.offsets.clear();
        map.offsets.extend(
            function.roots.iter().map(|root| spills + function.spill_offsets[root.slot.index()] as i32),
        );
        map.calls.clear();
        map.calls.extend(self.buffers.safepoints.iter().map(|&Safepoint { start, end, roots, kind }| {
            CallRecord { start: self.asm.offset_of(start), end: self.asm.offset_of(end), roots, kind }
        }));
    }
}
