//! Encodes loads, stores, moves and constants.

use super::LEA;
use super::format::{Form, Rm};
use crate::RelocationTarget;
use crate::ir::Type;
use crate::machine::emit::Literal;
use crate::machine::{Class, MachineConstant, Memory, Move, Operand, Reg};
use crate::target::x86_64::Emitter;
use crate::target::x86_64::ops::{Alu, second_byte};
use crate::target::x86_64::registers::{self, RBP, SCRATCH};

const MOVE_IMMEDIATE: Form = Form::one(0xb8);
const MOVAPS: Form = Form::two(0x28);

impl Emitter<'_> {
    pub(super) fn float_scratch(&self) -> Reg {
        registers::of(self.subtarget).scratch[Class::Float as usize]
    }

    /// Loads or moves a value, with zeros above a narrow integer.
    #[inline]
    pub(super) fn load(&mut self, ty: Type, to: Reg, from: Rm) {
        let form = match ty {
            Type::I8 => Form::two(0xb6).on_bytes(),
            Type::I16 => Form::two(0xb7),
            Type::I32 => Form::one(0x8b),
            Type::I64 | Type::Ref => Form::one(0x8b).wide(),
            // Moving the whole register does not wait for its old contents.
            _ if matches!(from, Rm::Reg(_)) => MOVAPS,
            Type::F32 | Type::F64 => Form::scalar(0x10, ty),
            Type::V128 => Form::two(0x10),
        };
        self.asm.with_reg(form, to, from);
    }

    pub(super) fn load_signed(&mut self, ty: Type, to: Reg, from: Rm) {
        let form = match ty {
            Type::I8 => Form::two(0xbe),
            Type::I16 => Form::two(0xbf),
            _ => Form::one(0x63),
        };
        self.asm.with_reg(form.wide(), to, from);
    }

    #[inline]
    pub(super) fn store(&mut self, ty: Type, from: Reg, to: Rm) {
        let form = match ty {
            Type::F32 | Type::F64 => Form::scalar(0x11, ty),
            Type::V128 => Form::two(0x11),
            _ => Form::one(0x89).sized(ty),
        };
        self.asm.with_reg(form, from, to);
    }

    pub(super) fn store_immediate(&mut self, ty: Type, immediate: i32, to: Rm) {
        self.asm.with_digit(Form::one(0xc7).sized(ty), 0, to);
        self.asm.immediate(ty, immediate);
    }

    /// Brings the first operand of a two-address instruction into the result's register.
    #[inline]
    pub(super) fn prime(&mut self, ty: Type, to: Reg, from: Rm) {
        if !from.is(to) {
            self.load(if ty.bytes() < 4 { Type::I32 } else { ty }, to, from);
        }
    }

    /// Primes a commutative instruction, and gives its other operand.
    #[inline]
    pub(super) fn prime_either(&mut self, ty: Type, to: Reg, a: Operand, b: Operand) -> Rm {
        let (first, second) = if b == to.into() { (b, a) } else { (a, b) };
        self.prime(ty, to, self.rm(first));
        self.rm(second)
    }

    #[inline]
    pub(in crate::target::x86_64) fn encode_move(
        &mut self,
        Move { to, from, class }: Move,
        keep_flags: bool,
    ) {
        let ty = class.widest_type();
        if from.is_constant() {
            return self.move_constant(to, self.function.constants[from.index()], class, keep_flags);
        }
        match (to.as_reg(), from.as_reg()) {
            (Some(to), _) => self.load(ty, to, self.rm(from)),
            (None, Some(from)) => self.store(ty, from, self.rm(to)),
            (None, None) => {
                let (part, scratch) = if class == Class::Word {
                    (Type::F64, self.float_scratch())
                } else {
                    (Type::I64, SCRATCH)
                };
                for offset in (0..ty.bytes() as i32).step_by(8) {
                    self.load(part, scratch, self.in_spill_slot(from, offset));
                    self.store(part, scratch, self.in_spill_slot(to, offset));
                }
            }
        }
    }

    #[inline]
    pub(super) fn in_spill_slot(&self, slot: Operand, offset: i32) -> Rm {
        Rm::at(RBP, self.frame.spills + self.function.spill_offsets[slot.index()] as i32 + offset)
    }

    fn move_constant(&mut self, to: Operand, constant: MachineConstant, class: Class, keep_flags: bool) {
        let Some(reg) = to.as_reg() else {
            return match constant {
                MachineConstant::Bits(bits)
                    if class != Class::Vector && i32::try_from(bits as i64).is_ok() =>
                {
                    self.store_immediate(Type::I64, bits as i32, self.rm(to));
                }
                _ => {
                    let scratch = if class == Class::Word { SCRATCH } else { self.float_scratch() };
                    self.move_constant(scratch.into(), constant, class, keep_flags);
                    self.store(class.widest_type(), scratch, self.rm(to));
                }
            };
        };
        match constant {
            MachineConstant::Bits(0) if reg.is_float() || !keep_flags => self.zero(reg),
            MachineConstant::Bits(bits) => self.load_bits(reg, bits),
            MachineConstant::Linked(target, offset) => self.load_address(reg, target, offset),
            MachineConstant::Local(offset) => {
                self.asm.with_reg(LEA.wide(), reg, self.memory(Memory::at(Operand::LOCALS, offset)));
            }
        }
    }

    pub(super) fn load_address(&mut self, reg: Reg, target: RelocationTarget, offset: i64) {
        self.asm.with_reg_in_opcode(MOVE_IMMEDIATE.wide(), reg);
        self.put_address(target, offset);
    }

    /// Zeroes a register. For a general one this changes the flags.
    pub(super) fn zero(&mut self, reg: Reg) {
        match reg.is_float() {
            true => self.asm.with_reg(Form::two(second_byte::FLOAT_XOR), reg, reg),
            false => self.alu(Alu::Xor, Type::I32, reg, reg.into()),
        }
    }

    /// Loads a number, and leaves the flags alone.
    pub(super) fn load_bits(&mut self, reg: Reg, bits: u64) {
        if reg.is_float() {
            let literal = self.literal(Literal::Bits(bits));
            self.load(Type::F64, reg, Rm::Label(literal));
        } else if u32::try_from(bits).is_ok() {
            self.asm.with_reg_in_opcode(MOVE_IMMEDIATE, reg);
            self.asm.put(bits, 4);
        } else if let Ok(immediate) = i32::try_from(bits as i64) {
            self.store_immediate(Type::I64, immediate, reg.into());
        } else {
            self.asm.with_reg_in_opcode(MOVE_IMMEDIATE.wide(), reg);
            self.asm.put(bits, 8);
        }
    }
}
