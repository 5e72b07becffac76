//! Encodes jumps, calls and traps.

use super::LEA;
use super::format::{Form, Relative, Rm};
use crate::ir::{Position, TrapCode, Type};
use crate::machine::emit::{Comparison, JumpTable, Label};
use crate::machine::{MachineInst, Memory, Operand, Reg, Site};
use crate::target::x86_64::Emitter;
use crate::target::x86_64::convention::general_arguments;
use crate::target::x86_64::ops::{Alu, Condition};
use crate::target::x86_64::registers::{CALLEE, RSP, SCRATCH};
use crate::{Helper, RelocationKind, RelocationTarget};

/// A way of passing control: the opcode of its direct form, and the digit of its indirect one.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Transfer {
    direct: u8,
    pub indirect: u8,
}

const CALL: Transfer = Transfer { direct: 0xe8, indirect: 2 };
pub(super) const JUMP: Transfer = Transfer { direct: 0xe9, indirect: 4 };

const NOP: Form = Form::one(0x90);

impl Emitter<'_> {
    #[inline]
    pub(in crate::target::x86_64) fn jump(&mut self, label: Label) {
        self.asm.put_flexible(Relative::Jump, label);
    }

    #[inline]
    pub(in crate::target::x86_64) fn jump_if(&mut self, condition: Condition, label: Label) {
        if condition.is_plain() {
            return self.asm.put_flexible(Relative::JumpIf(condition), label);
        }
        let (is_equality, next) = (condition == Condition::FLOAT_EQUAL, self.asm.label());
        self.asm.put_flexible(Relative::JumpIf(Condition::PARITY), if is_equality { next } else { label });
        self.asm.put_flexible(Relative::JumpIf(Condition::EQUAL.negated_if(!is_equality)), label);
        self.asm.bind(next);
    }

    pub(in crate::target::x86_64) fn branch_on_constant(
        &mut self,
        ty: Type,
        value: Reg,
        comparison: Comparison,
        constant: u64,
        label: Label,
    ) {
        self.alu_constant(Alu::Compare, ty, value, constant);
        self.jump_if(
            if comparison == Comparison::Equal { Condition::EQUAL } else { Condition::ABOVE_OR_EQUAL },
            label,
        );
    }

    fn alu_constant(&mut self, alu: Alu, ty: Type, reg: Reg, constant: u64) {
        match i32::try_from(ty.sign_extend(constant)) {
            Ok(immediate) => self.alu_immediate(alu, ty, reg.into(), immediate),
            Err(_) => {
                self.load_bits(SCRATCH, constant);
                self.alu(alu, ty, reg, SCRATCH.into());
            }
        }
    }

    pub(in crate::target::x86_64) fn jump_through_table(&mut self, table: &JumpTable) {
        let (entry, is_ready) = (table.temporary, table.low == 0 && table.ty == Type::I64);
        let index = if is_ready { table.value } else { entry };
        match i32::try_from(table.low) {
            _ if is_ready => {}
            Ok(low @ 1..) => self.asm.with_reg(LEA.sized(table.ty), index, Rm::at(table.value, -low)),
            Ok(_) => self.load(table.ty, index, table.value.into()),
            Err(_) => {
                self.load(table.ty, index, table.value.into());
                self.alu_constant(Alu::Sub, table.ty, index, table.low);
            }
        }
        if let Some(label) = table.out_of_range {
            self.branch_on_constant(table.ty, index, Comparison::UnsignedAtLeast, table.len.into(), label);
        }
        self.asm.with_reg(LEA.wide(), SCRATCH, Rm::Label(table.entries));
        self.load_signed(
            Type::I32,
            entry,
            Rm::Memory { base: SCRATCH, index: Some(index), shift: 2, offset: 0 },
        );
        self.alu(Alu::Add, Type::I64, SCRATCH, entry.into());
        self.transfer_through(JUMP, SCRATCH);
    }

    pub(super) fn call(&mut self, inst: &MachineInst) {
        let site = self.function.site(inst);
        if let Some(saved) = self.saved_stack_pointer(inst) {
            self.store(Type::I64, RSP, saved);
        }
        self.transfer(CALL, site);
        if site.returns_twice {
            self.mark_indirect_target();
        }
        if site.callee_pops && site.stack_bytes != 0 {
            self.alu_immediate(Alu::Sub, Type::I64, RSP.into(), site.stack_bytes as i32);
        } else if self.subtarget.is_win64() {
            // If an epilogue, or a jump to one, came next, the unwinder would take the frame for gone.
            self.asm.bare(NOP);
        }
    }

    pub(in crate::target::x86_64) fn landing(&mut self, call: &MachineInst) {
        if let Some(saved) = self.saved_stack_pointer(call) {
            self.load(Type::I64, RSP, saved);
        } else if self.function.site(call).callee_pops {
            self.reset_stack_pointer();
        }
    }

    fn saved_stack_pointer(&self, call: &MachineInst) -> Option<Rm> {
        self.function.saved_stack_pointer(call).map(|local| self.memory(Memory::at(Operand::LOCALS, local)))
    }

    pub(super) fn transfer(&mut self, transfer: Transfer, site: &Site) {
        match site.target {
            Some(thunk @ RelocationTarget::Thunk(_)) => {
                self.load(Type::I64, SCRATCH, CALLEE.into());
                self.transfer_to(transfer, thunk);
            }
            Some(target) => self.transfer_to(transfer, target),
            None => self.transfer_through(transfer, CALLEE),
        }
    }

    fn transfer_to(&mut self, transfer: Transfer, target: RelocationTarget) {
        self.asm.put_flexible(Relative::PatchPadding(1), Label::START);
        self.transfer_unpadded(transfer, target);
    }

    #[inline]
    pub(super) fn transfer_unpadded(&mut self, transfer: Transfer, target: RelocationTarget) {
        self.asm.put(transfer.direct.into(), 5);
        self.relocate_last(4, RelocationKind::Call, target);
    }

    fn transfer_through(&mut self, transfer: Transfer, target: Reg) {
        self.asm.with_digit(Form::one(0xff), transfer.indirect, target);
        if transfer == JUMP {
            self.bar_speculation();
        }
    }

    pub(in crate::target::x86_64) fn count(&mut self, counter: usize, run_out: Label) {
        self.load_address(SCRATCH, RelocationTarget::Counters, 4 * counter as i64);
        self.alu_immediate(Alu::Sub, Type::I32, Rm::at(SCRATCH, 0), 1);
        self.jump_if(Condition::SIGN, run_out);
    }

    pub(in crate::target::x86_64) fn trap(&mut self, code: TrapCode, position: Position) {
        let arguments = general_arguments(self.subtarget);
        self.load_bits(arguments[0], code.number().into());
        match self.function.frame.context {
            Some(local) => {
                self.load(Type::I64, arguments[1], self.memory(Memory::at(Operand::LOCALS, local)))
            }
            None => self.zero(arguments[1]),
        }
        self.load_address(arguments[2], self.owner(), 0);
        self.load_bits(arguments[3], position.to_bits());
        self.transfer_to(CALL, RelocationTarget::Helper(Helper::Trap));
        self.undefined_instruction();
    }

    pub(in crate::target::x86_64) fn undefined_instruction(&mut self) {
        self.asm.bare(Form::two(0x0b));
    }
}
