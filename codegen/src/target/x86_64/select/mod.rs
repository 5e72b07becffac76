//! Instruction selection for x86-64.

mod conditions;
mod float;
mod integer;
mod memory;

use super::Selector;
use super::ops::Op;
use super::registers::RBP;
use crate::ir::{Format, Node, Opcode, Type, Value};
use crate::machine::{MachineInst, Memory};

impl Selector<'_> {
    #[inline]
    pub(super) fn select_own(&mut self, inst: Value, node: &Node) {
        match node.opcode {
            Opcode::Store => self.select_store(node),
            Opcode::Branch | Opcode::TrapIf => self.select_branch(node),
            Opcode::Add | Opcode::Sub | Opcode::Mul | Opcode::And | Opcode::Or | Opcode::Xor => {
                self.select_arithmetic(inst, node);
            }
            Opcode::ICmp | Opcode::FCmp | Opcode::StackExhausted => self.select_boolean(inst),
            Opcode::Select => self.select_choice(inst, node),
            Opcode::SMin | Opcode::SMax | Opcode::UMin | Opcode::UMax => self.select_extreme(inst, node),
            Opcode::ReturnAddress => self.load(Type::I64, self.result(inst), Memory::at(RBP, 8)),
            Opcode::FrameAddress => {
                self.push(MachineInst::new(Op::FrameBase, Type::I64, [self.result(inst)]))
            }
            Opcode::VaStart if self.subtarget.is_win64() => self.select_win64_va_start(node),
            Opcode::VaStart => self.select_va_start(node),
            opcode => match opcode.format() {
                Format::Shift => self.select_shift(inst, node),
                Format::Division => self.select_division(inst, node),
                Format::IntUnary => self.select_unary(inst, node),
                Format::Overflow => self.select_overflow(inst, node),
                Format::FloatBinary => self.select_float_binary(inst, node),
                Format::FloatUnary | Format::FloatTernary => self.select_float_function(inst, node),
                Format::Convert => self.select_conversion(inst, node),
                Format::VaArg => self.select_va_arg(inst, node),
                Format::AtomicLoad
                | Format::AtomicStore
                | Format::AtomicRmw
                | Format::AtomicCas
                | Format::Fence => {
                    self.select_atomic(inst, node);
                }
                _ => self.fail(format!("x86-64 has no selection for `{opcode}`")),
            },
        }
    }

    /// A value as an instruction's sign-extended immediate, if it is a number that fits.
    #[inline]
    fn immediate(&self, value: Value) -> Option<i32> {
        self.integer(value)?.try_into().ok()
    }
}
