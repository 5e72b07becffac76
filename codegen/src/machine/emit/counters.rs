//! Emits the counters of fast code, and what happens when one runs out; see [`Counting`].

use super::{Comparison, Emitter, Label};
use crate::CallKind;
use crate::ir::Type;
use crate::machine::counting::MAX_COUNTED_LOOPS;
use crate::machine::{Class, Counting, MachineInst, Memory, Move, Operand, Reg, SharedOp, Target};

/// The labels that counting code jumps to.
pub(super) struct CounterLabels {
    hot_entry: Label,
    hot_loop: Label,
}

impl<T: Target> Emitter<'_, T> {
    pub(super) fn count_entry(&mut self) {
        if self.function.counting.is_some() {
            let labels = CounterLabels { hot_entry: self.asm.label(), hot_loop: self.asm.label() };
            T::count(self, 0, labels.hot_entry);
            self.counter_labels = Some(labels);
        }
    }

    /// Counts a turn of the loop that a block heads.
    pub(super) fn count_turn(&mut self, header: u32) {
        if let (Some(counting), Some(labels)) = (&self.function.counting, &self.counter_labels)
            && let Ok(index) = counting.headers.binary_search(&header)
        {
            T::count(self, index + 1, labels.hot_loop);
            let resume = self.asm.here();
            self.buffers.resumptions.push((index + 1, resume));
        }
    }

    pub(super) fn emit_counter_exits(&mut self) {
        let (Some(counting), Some(labels)) = (&self.function.counting, self.counter_labels.take()) else {
            return;
        };
        self.asm.bind(labels.hot_entry);
        T::encode(self, &at_site(SharedOp::TailCall, counting.hot_entry));
        if !counting.headers.is_empty() {
            self.asm.bind(labels.hot_loop);
            self.emit_hot_loop(counting);
        }
    }

    /// The scratch register has the counter's address.
    fn emit_hot_loop(&mut self, counting: &Counting) {
        let registers = T::registers(self.subtarget);
        let (scratch, [first, second], answer) =
            (registers.scratch[Class::Word as usize], counting.arguments, counting.result);
        self.access_saves(counting, SharedOp::Store);
        self.move_word(second, scratch.into());
        self.move_word(first, counting.profile);
        self.emit_call(&at_site(SharedOp::Call, counting.hot_loop));
        let (leave, lowest_code) = (self.asm.label(), MAX_COUNTED_LOOPS as u64 + 1);
        T::branch_on_constant(self, Type::I64, answer, Comparison::UnsignedAtLeast, lowest_code, leave);

        self.move_word(scratch, answer.into());
        self.access_saves(counting, SharedOp::Load);
        while let Some((counter, resume)) = self.buffers.resumptions.pop() {
            match self.buffers.resumptions.is_empty() {
                true => T::jump(self, resume),
                false => {
                    T::branch_on_constant(self, Type::I32, scratch, Comparison::Equal, counter as u64, resume)
                }
            }
        }

        self.asm.bind(leave);
        self.move_word(registers.callee, answer.into());
        self.move_word(first, registers.frame_pointer.into());
        if let Some(context) = self.function.frame.context {
            let load = MachineInst::new(SharedOp::Load, Type::I64, [second.into()]);
            T::encode(self, &load.with_memory(Memory::at(Operand::LOCALS, context)));
        }
        self.emit_call_as(CallKind::MovedLoop, &at_site(SharedOp::Call, counting.rest));
        T::encode(self, &at_site(SharedOp::Return, counting.rest));
    }

    fn access_saves(&mut self, counting: &Counting, op: SharedOp) {
        for reg in counting.saved {
            let ty = if reg.is_float() { Type::V128 } else { Type::I64 };
            let operands =
                if op == SharedOp::Load { [reg.into(), Operand::NONE] } else { [Operand::NONE, reg.into()] };
            T::encode(
                self,
                &MachineInst::new(op, ty, operands)
                    .with_memory(Memory::at(Operand::LOCALS, counting.save_of(reg))),
            );
        }
    }

    fn move_word(&mut self, to: Reg, from: Operand) {
        T::encode_move(self, Move { to: to.into(), from, class: Class::Word }, false);
    }
}

fn at_site(op: SharedOp, site: i32) -> MachineInst {
    MachineInst::new(op, Type::I64, []).with_immediate(site)
}
