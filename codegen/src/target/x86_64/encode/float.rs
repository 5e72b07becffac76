//! Encodes float arithmetic and conversions.

use super::format::{Form, Rm};
use crate::ir::Type;
use crate::machine::{MachineInst, Reg};
use crate::target::x86_64::Emitter;
use crate::target::x86_64::ops::{Alu, Condition, Op, Shift, Unary, second_byte};
use crate::target::x86_64::registers::SCRATCH;

fn integer_type(inst: &MachineInst) -> Type {
    if inst.variant == 0 { Type::I32 } else { Type::I64 }
}

/// The bits of two to the power of `exponent`.
fn power_of_two(ty: Type, exponent: u32) -> u64 {
    if ty == Type::F32 { u64::from(127 + exponent) << 23 } else { u64::from(1023 + exponent) << 52 }
}

impl Emitter<'_> {
    pub(super) fn encode_float(&mut self, op: Op, inst: &MachineInst) {
        let (ty, [to, a, b, c]) = (inst.ty, inst.operands);
        match op {
            Op::Float | Op::FloatLoad => {
                self.prime(ty, to.reg(), self.rm(a));
                let other = if op == Op::FloatLoad { self.memory(inst.memory()) } else { self.rm(b) };
                self.asm.with_reg(Form::scalar(inst.variant, ty), to.reg(), other);
            }
            Op::FloatCommutative | Op::FloatLogic => {
                let other = self.prime_either(ty, to.reg(), a, b);
                let form = if op == Op::FloatLogic {
                    Form::two(inst.variant)
                } else {
                    Form::scalar(inst.variant, ty)
                };
                self.asm.with_reg(form, to.reg(), other);
            }
            // These keep the rest of their register, so working in place spares them a wait for it.
            Op::FloatUnary => {
                self.prime(ty, to.reg(), self.rm(a));
                self.asm.with_reg(Form::scalar(inst.variant, ty), to.reg(), to.reg());
            }
            Op::Round => {
                self.prime(ty, to.reg(), self.rm(a));
                self.asm.with_reg(
                    Form::three(0x0a + u8::from(ty == Type::F64)).prefixed(0x66),
                    to.reg(),
                    to.reg(),
                );
                self.asm.immediate(Type::I8, inst.immediate);
            }
            Op::MultiplyAdd => {
                self.prime(ty, to.reg(), self.rm(a));
                self.asm.with_vex(
                    Form::one(0xb9).prefixed(0x66).wide_if(ty == Type::F64),
                    to.reg(),
                    b.reg(),
                    self.rm(c),
                );
            }
            _ => self.compare_floats(ty, a.reg(), self.rm(b)),
        }
    }

    fn compare_floats(&mut self, ty: Type, a: Reg, b: Rm) {
        self.asm.with_reg(Form::two(0x2e).prefixed(if ty == Type::F64 { 0x66 } else { 0 }), a, b);
    }

    pub(super) fn encode_conversion(&mut self, op: Op, inst: &MachineInst) {
        let (ty, to, [_, from, _, temporary]) = (inst.ty, inst.operands[0].reg(), inst.operands);
        match op {
            Op::IntToFloat => self.int_to_float(ty, integer_type(inst), to, self.rm(from)),
            Op::U64ToFloat => self.u64_to_float(ty, to, from.reg(), temporary.reg()),
            Op::FloatToInt => self.float_to_int(ty, integer_type(inst), to, self.rm(from)),
            Op::FloatToIntSaturating => self.float_to_signed(ty, integer_type(inst), to, from.reg()),
            Op::FloatToUnsigned => {
                self.float_to_unsigned(ty, integer_type(inst), to, from.reg(), temporary.reg())
            }
            Op::BitsToFloat => self.asm.with_reg(Form::two(0x6e).sized(ty).prefixed(0x66), to, from.reg()),
            _ => self.asm.with_reg(Form::two(0x7e).sized(ty).prefixed(0x66), from.reg(), to),
        }
    }

    fn int_to_float(&mut self, float: Type, integer: Type, to: Reg, from: Rm) {
        self.zero(to);
        self.asm.with_reg(Form::scalar(0x2a, float).wide_if(integer == Type::I64), to, from);
    }

    fn float_to_int(&mut self, float: Type, integer: Type, to: Reg, from: Rm) {
        self.asm.with_reg(Form::scalar(0x2c, float).wide_if(integer == Type::I64), to, from);
    }

    /// A number of 64 significant bits is halved, with its last bit kept so that it rounds alike, and the
    /// result is doubled.
    fn u64_to_float(&mut self, ty: Type, to: Reg, from: Reg, half: Reg) {
        let done = self.asm.label();
        self.int_to_float(ty, Type::I64, to, from.into());
        self.test(Type::I64, from, from.into());
        self.jump_if(Condition::SIGN.negated(), done);
        self.load(Type::I64, half, from.into());
        self.shift_immediate(Shift::Right, Type::I64, half, 1);
        self.load(Type::I32, SCRATCH, from.into());
        self.alu_immediate(Alu::And, Type::I32, SCRATCH.into(), 1);
        self.alu(Alu::Or, Type::I64, half, SCRATCH.into());
        self.int_to_float(ty, Type::I64, to, half.into());
        self.asm.with_reg(Form::scalar(second_byte::FLOAT_ADD, ty), to, to);
        self.asm.bind(done);
    }

    /// The hardware gives the minimum for whatever does not fit, which is right only for negative numbers.
    fn float_to_signed(&mut self, float: Type, integer: Type, to: Reg, from: Reg) {
        let (done, is_nan) = (self.asm.label(), self.asm.label());
        self.float_to_int(float, integer, to, from.into());
        self.alu_immediate(Alu::Compare, integer, to.into(), 1);
        self.jump_if(Condition::OVERFLOW.negated(), done);
        self.zero(self.float_scratch());
        self.compare_floats(float, from, self.float_scratch().into());
        self.jump_if(Condition::PARITY, is_nan);
        self.jump_if(Condition::BELOW, done);
        self.unary(Unary::Not, integer, to.into());
        self.jump(done);
        self.asm.bind(is_nan);
        self.zero(to);
        self.asm.bind(done);
    }

    fn float_to_unsigned(&mut self, float: Type, integer: Type, to: Reg, from: Reg, reduced: Reg) {
        let done = self.asm.label();
        self.zero(to);
        self.zero(self.float_scratch());
        self.compare_floats(float, from, self.float_scratch().into());
        self.jump_if(Condition::BELOW_OR_EQUAL, done);
        self.unary(Unary::Not, integer, to.into());
        self.load_bits(self.float_scratch(), power_of_two(float, integer.bits()));
        self.compare_floats(float, from, self.float_scratch().into());
        self.jump_if(Condition::ABOVE_OR_EQUAL, done);
        self.float_to_int(float, Type::I64, to, from.into());
        if integer == Type::I64 {
            // From 2^63 on that gave just the top bit. The number less 2^64 fits, and has the same bits.
            self.test(Type::I64, to, to.into());
            self.jump_if(Condition::SIGN.negated(), done);
            self.load(float, reduced, from.into());
            self.asm.with_reg(
                Form::scalar(second_byte::FLOAT_SUBTRACT, float),
                reduced,
                self.float_scratch(),
            );
            self.float_to_int(float, Type::I64, to, reduced.into());
        }
        self.asm.bind(done);
    }
}
