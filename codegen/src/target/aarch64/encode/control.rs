//! Encodes jumps, calls and traps.

use super::access::{Access, Address};
use super::format::{B, Guard, NOP, Relative, Word};
use crate::ir::{Position, TrapCode, Type};
use crate::machine::emit::{Comparison, JumpTable, Label, Literal};
use crate::machine::{MachineInst, Reg, Site};
use crate::target::aarch64::Emitter;
use crate::target::aarch64::ops::{Alu, Condition, Op};
use crate::target::aarch64::registers::{AAPCS64, ADDRESS_SCRATCH, SCRATCH, SP, ZERO, x};
use crate::{Helper, RelocationKind, RelocationTarget};

/// A way of passing control, in its two forms.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Transfer {
    direct: Word,
    indirect: Word,
}

const CALL: Transfer = Transfer { direct: Word(0x9400_0000), indirect: Word(0xd63f_0000) };
pub(super) const JUMP: Transfer = Transfer { direct: B, indirect: Word(0xd61f_0000) };
const UDF: Word = Word(0);

impl Emitter<'_> {
    #[inline]
    pub(in crate::target::aarch64) fn jump(&mut self, label: Label) {
        self.asm.put_flexible(Relative::Jump, label);
    }

    #[inline]
    pub(super) fn jump_if(&mut self, guard: Guard, label: Label) {
        self.asm.put_flexible(Relative::JumpIf(guard), label);
    }

    #[inline]
    pub(in crate::target::aarch64) fn branch(&mut self, inst: &MachineInst, when: bool, label: Label) {
        let (value, is_negated) = (inst.operands[1], inst.variant != 0);
        let guard = match Op::of(inst) {
            Some(Op::BranchIfZero) => Guard::zero(inst.ty, value.reg()).negated_if(is_negated),
            Some(Op::BranchIfBitZero) => Guard::bit_zero(value.reg(), inst.shift).negated_if(is_negated),
            _ => Guard::flags(Condition::of(inst)),
        };
        self.jump_if(guard.negated_if(!when), label);
    }

    pub(in crate::target::aarch64) fn branch_on_constant(
        &mut self,
        ty: Type,
        value: Reg,
        comparison: Comparison,
        constant: u64,
        label: Label,
    ) {
        let condition = match comparison {
            Comparison::Equal if constant == 0 => return self.jump_if(Guard::zero(ty, value), label),
            Comparison::Equal => Condition::EQUAL,
            Comparison::UnsignedAtLeast => Condition::HIGHER_OR_SAME,
        };
        self.alu_constant(Alu::SubSettingFlags, ty, ZERO, value, ty.sign_extend(constant));
        self.jump_if(Guard::flags(condition), label);
    }

    pub(in crate::target::aarch64) fn jump_through_table(&mut self, table: &JumpTable) {
        let index = table.temporary;
        self.alu_constant(Alu::Sub, table.ty, index, table.value, table.ty.sign_extend(table.low));
        if let Some(label) = table.out_of_range {
            self.branch_on_constant(table.ty, index, Comparison::UnsignedAtLeast, table.len.into(), label);
        }
        self.asm.put_flexible(Relative::Address, table.entries);
        self.access(Access::LoadSigned, Type::I32, index, Address::indexed(SCRATCH, index, 2));
        // Under `bti`, a jump through the scratch register could enter any function as well.
        self.alu(Alu::Add, Type::I64, index, SCRATCH, index);
        self.transfer_through(JUMP, index);
    }

    pub(in crate::target::aarch64) fn check_point(&mut self) -> u32 {
        self.put(NOP);
        4
    }

    pub(super) fn call(&mut self, inst: &MachineInst) {
        let site = self.function.site(inst);
        if let Some(local) = self.function.saved_stack_pointer(inst) {
            self.add_constant(SCRATCH, SP, 0);
            self.store(Type::I64, SCRATCH, self.local(local));
        }
        self.transfer(CALL, site);
        if site.returns_twice {
            self.mark_indirect_target();
        }
        if site.callee_pops {
            self.add_constant(SP, SP, -(site.stack_bytes as i32));
        }
    }

    pub(in crate::target::aarch64) fn landing(&mut self, call: &MachineInst) {
        if let Some(local) = self.function.saved_stack_pointer(call) {
            self.load(Type::I64, SCRATCH, self.local(local));
            self.add_constant(SP, SCRATCH, 0);
        } else if self.function.site(call).callee_pops {
            self.compute_bottom(SP);
        }
    }

    #[inline]
    pub(super) fn transfer(&mut self, transfer: Transfer, site: &Site) {
        match site.target {
            Some(target) => self.transfer_to(transfer, target),
            None if transfer == JUMP => self.jump_to_callee(),
            None => self.transfer_through(transfer, AAPCS64.callee),
        }
    }

    pub(super) fn transfer_through(&mut self, transfer: Transfer, target: Reg) {
        self.put(transfer.indirect.rn(target));
        if transfer == JUMP {
            self.bar_speculation();
        }
    }

    #[inline]
    fn transfer_to(&mut self, transfer: Transfer, target: RelocationTarget) {
        self.put(transfer.direct);
        self.relocate_last(4, RelocationKind::Call, target);
    }

    pub(in crate::target::aarch64) fn count(&mut self, counter: usize, run_out: Label) {
        self.load_literal(SCRATCH, Literal::Linked(RelocationTarget::Counters, 4 * counter as i64));
        self.load(Type::I32, ADDRESS_SCRATCH, Address::at(SCRATCH, 0));
        self.alu_constant(Alu::SubSettingFlags, Type::I32, ADDRESS_SCRATCH, ADDRESS_SCRATCH, 1);
        self.store(Type::I32, ADDRESS_SCRATCH, Address::at(SCRATCH, 0));
        self.jump_if(Guard::flags(Condition::MINUS), run_out);
    }

    pub(in crate::target::aarch64) fn trap(&mut self, code: TrapCode, position: Position) {
        self.load_bits(x(0), code.number().into());
        match self.function.frame.context {
            Some(local) => self.load(Type::I64, x(1), self.local(local)),
            None => self.load_bits(x(1), 0),
        }
        self.load_literal(x(2), Literal::Linked(self.owner(), 0));
        self.load_bits(x(3), position.to_bits());
        self.transfer_to(CALL, RelocationTarget::Helper(Helper::Trap));
        self.undefined_instruction();
    }

    pub(in crate::target::aarch64) fn undefined_instruction(&mut self) {
        self.put(UDF);
    }
}
