//! Integer arithmetic, comparisons and changes of width.

use super::widths::followed;
use super::{Extension, Held, Selector};
use crate::ir::Type::{self, I8, I16, I32, I64};
use crate::ir::{IntCondition, Node, Opcode, TrapCode, Value};
use crate::target::wasm::function::Reg;
use crate::target::wasm::ops::Numeric::{self, *};
use crate::target::wasm::ops::{Op, carrier};

impl Selector<'_, '_> {
    pub(super) fn arithmetic(&mut self, inst: Value) {
        let Node { opcode, args: [a, b, _], .. } = *self.source.node(inst);
        let (ty, working) = (self.source.ty(inst), self.working_type(inst));
        let mut wrapping = |numeric| {
            let (a, b) = (self.working(a, working), self.working(b, working));
            self.binary(numeric, a, b)
        };
        let result = match opcode {
            Opcode::Add => wrapping(Add),
            Opcode::Sub => wrapping(Sub),
            Opcode::Mul => wrapping(Mul),
            Opcode::And => wrapping(And),
            Opcode::Or => wrapping(Or),
            Opcode::Xor => wrapping(Xor),
            Opcode::Neg | Opcode::Not => {
                let a = self.working(a, working);
                if opcode == Opcode::Neg { self.negate(a) } else { self.with(Xor, a, u64::MAX) }
            }
            Opcode::SMulHigh | Opcode::UMulHigh => {
                let is_signed = opcode == Opcode::SMulHigh;
                let (a, b) = (self.extended(a, is_signed), self.extended(b, is_signed));
                self.high_product(ty, a, b, is_signed)
            }
            Opcode::SMin => self.extreme(IntCondition::Slt, a, b),
            Opcode::SMax => self.extreme(IntCondition::Sgt, a, b),
            Opcode::UMin => self.extreme(IntCondition::Ult, a, b),
            Opcode::UMax => self.extreme(IntCondition::Ugt, a, b),
            Opcode::Abs => {
                let a = self.signed(a);
                let operands = [self.negate(a), a, self.with(LtS, a, 0)];
                self.select_between(operands)
            }
            Opcode::Bswap => self.swap_bytes(ty, a),
            Opcode::Clz | Opcode::Ctz | Opcode::Popcount => self.count_bits(opcode, ty, a),
            _ => unreachable!("wasm32 has no selection for `{opcode}`"),
        };
        let is_clean = match opcode {
            Opcode::And => self.is_clean(a) || self.is_clean(b),
            Opcode::Or | Opcode::Xor => self.is_clean(a) && self.is_clean(b),
            _ => matches!(opcode, Opcode::UMin | Opcode::UMax | Opcode::Clz | Opcode::Ctz | Opcode::Popcount),
        };
        self.define_as(inst, result, self.zero_if(inst, is_clean));
    }

    fn negate(&mut self, a: Reg) -> Reg {
        let zero = self.number(self.ty(a), 0);
        self.binary(Sub, zero, a)
    }

    fn extreme(&mut self, condition: IntCondition, a: Value, b: Value) -> Reg {
        let [a, b] = [a, b].map(|operand| self.extended(operand, condition.is_signed()));
        let holds = self.binary(Numeric::comparing(condition), a, b);
        self.select_between([a, b, holds])
    }

    fn count_bits(&mut self, opcode: Opcode, ty: Type, value: Value) -> Reg {
        let (a, spare) = (self.unsigned(value), u64::from(carrier(ty).bits() - ty.bits()));
        match opcode {
            Opcode::Clz => {
                let zeros = self.unary(Clz, a);
                self.with(Add, zeros, spare.wrapping_neg())
            }
            Opcode::Ctz => {
                let bounded = if spare == 0 { a } else { self.with(Or, a, 1 << ty.bits()) };
                self.unary(Ctz, bounded)
            }
            _ => self.unary(Popcnt, a),
        }
    }

    /// Exchanges neighbouring bytes, then pairs of them, then halves.
    fn swap_bytes(&mut self, ty: Type, value: Value) -> Reg {
        let mut result = self.whole(value);
        let (stages, turn): (&[_], _) = match ty {
            I8 => (&[], 0),
            I16 => (&[8], 0),
            I32 => (&[8], 16),
            _ => (&[8, 16], 32),
        };
        for &distance in stages {
            let mask = u64::MAX / ((1 << distance) + 1);
            let (lower, upper) = (self.with(And, result, mask), self.with(ShrU, result, distance));
            let (raised, lowered) = (self.with(Shl, lower, distance), self.with(And, upper, mask));
            result = self.binary(Or, raised, lowered);
        }
        if turn == 0 { result } else { self.with(Rotl, result, turn) }
    }

    /// The operands must be extended as their sign says.
    fn high_product(&mut self, ty: Type, a: Reg, b: Reg, is_signed: bool) -> Reg {
        if ty != I64 {
            let [a, b] = [a, b].map(|operand| self.unary(if is_signed { ExtendS } else { ExtendU }, operand));
            let product = self.binary(Mul, a, b);
            let high = self.with(ShrU, product, ty.bits().into());
            return self.unary(Wrap, high);
        }
        // Long multiplication in halves, of which only the upper ones have a sign.
        let down = if is_signed { ShrS } else { ShrU };
        let halves = |this: &mut Self, x| (this.with(And, x, u32::MAX.into()), this.with(down, x, 32));
        let multiply_add = |this: &mut Self, x, y, addend| {
            let product = this.binary(Mul, x, y);
            this.binary(Add, product, addend)
        };
        let ((a_low, a_high), (b_low, b_high)) = (halves(self, a), halves(self, b));
        let lowest = self.binary(Mul, a_low, b_low);
        let carry = self.with(ShrU, lowest, 32);
        let first = multiply_add(self, a_high, b_low, carry);
        let (first_low, first_high) = halves(self, first);
        let second = multiply_add(self, a_low, b_high, first_low);
        let (high, carry) = (multiply_add(self, a_high, b_high, first_high), self.with(down, second, 32));
        self.binary(Add, high, carry)
    }

    pub(super) fn shift(&mut self, inst: Value) {
        let Node { opcode, args: [value, count, _], .. } = *self.source.node(inst);
        let (ty, is_narrow) = (self.source.ty(inst), self.source.ty(inst).bits() < 32);
        let (numeric, a) = match opcode {
            Opcode::Shl if followed(self.source, inst).is_empty() => (Shl, self.whole(value)),
            Opcode::Shl => (Shl, self.working(value, self.working_type(inst))),
            Opcode::AShr => (ShrS, self.signed(value)),
            Opcode::LShr => (ShrU, self.unsigned(value)),
            Opcode::RotL => (Rotl, self.unsigned(value)),
            _ => (Rotr, self.unsigned(value)),
        };
        let count = match (self.ty(a), self.held(count).reg) {
            (I64, count) if self.ty(count) == I64 => count,
            (I64, count) => self.widen(count),
            _ => self.low(count),
        };
        let count = if is_narrow { self.with(And, count, u64::from(ty.bits()) - 1) } else { count };
        let result = if is_narrow && matches!(numeric, Rotl | Rotr) {
            // Copies of the value fill the word, which then turns as the value would.
            let copies = self.with(Mul, a, u64::MAX / ty.truncate(u64::MAX));
            self.binary(numeric, copies, count)
        } else {
            self.binary(numeric, a, count)
        };
        self.define_as(inst, result, self.zero_if(inst, numeric == ShrU));
    }

    pub(super) fn division(&mut self, inst: Value) {
        let (node, ty) = (self.source.node(inst), self.source.ty(inst));
        let (numeric, is_signed) = match node.opcode {
            Opcode::SDiv => (DivS, true),
            Opcode::SRem => (RemS, true),
            Opcode::UDiv => (DivU, false),
            _ => (RemU, false),
        };
        let (mut a, mut b) = (self.extended(node.args[0], is_signed), self.extended(node.args[1], is_signed));
        let may_be =
            |bits| !node.is_unchecked() && self.bits(b).is_none_or(|known| known == ty.truncate(bits));
        // WebAssembly traps on the minimum over -1, which must wrap.
        let (may_trap, may_wrap) = (may_be(0), numeric == DivS && ty.bits() >= 32 && may_be(u64::MAX));
        if may_trap {
            let is_zero = self.unary(Eqz, b);
            self.effect(Op::TrapIf(TrapCode::DIVISION_BY_ZERO, self.source.position(inst)), &[is_zero]);
        }
        if may_wrap {
            let (is_minus_one, negated, one) =
                (self.with(Eq, b, u64::MAX), self.negate(a), self.number(ty, 1));
            (a, b) = (
                self.select_between([negated, a, is_minus_one]),
                self.select_between([one, b, is_minus_one]),
            );
        }
        let result = self.binary(numeric, a, b);
        self.define_as(inst, result, self.zero_if(inst, !is_signed));
    }

    pub(super) fn overflow(&mut self, inst: Value) {
        let (Node { opcode, args: [a, b, _], .. }, ty) = (*self.source.node(inst), self.source.ty(inst));
        let (numeric, is_signed) = match opcode {
            Opcode::SAddOverflow => (Add, true),
            Opcode::UAddOverflow => (Add, false),
            Opcode::SSubOverflow => (Sub, true),
            Opcode::USubOverflow => (Sub, false),
            Opcode::SMulOverflow => (Mul, true),
            _ => (Mul, false),
        };
        let (a, b) = (self.extended(a, is_signed), self.extended(b, is_signed));
        let result = self.binary(numeric, a, b);
        let flag = match (numeric, is_signed) {
            _ if ty.bits() < 32 => {
                let kept = self.extend(result, ty, is_signed);
                self.binary(Ne, result, kept)
            }
            (Add, false) => self.binary(LtU, result, a),
            (Sub, false) => self.binary(LtU, a, b),
            // Without overflow, the result lies on the side of `a` that the sign of `b` says.
            (Add | Sub, true) => {
                let (is_less, should_be) =
                    (self.binary(LtS, result, a), if numeric == Add { LtS } else { GtS });
                let should_be = self.with(should_be, b, 0);
                self.binary(Ne, is_less, should_be)
            }
            _ => {
                let high = self.high_product(ty, a, b, is_signed);
                let fitting = if is_signed {
                    self.with(ShrS, result, (ty.bits() - 1).into())
                } else {
                    self.number(ty, 0)
                };
                self.binary(Ne, high, fitting)
            }
        };
        self.define(inst, result);
        self.define_as(Value(inst.0 + 1), flag, Extension::Zero);
    }

    pub(super) fn compare(&mut self, inst: Value) {
        let (node, condition) = (self.source.node(inst), self.source.node(inst).int_condition());
        let [a, b] =
            [node.args[0], node.args[1]].map(|operand| self.extended(operand, condition.is_signed()));
        let result = match (condition, self.bits(b)) {
            (IntCondition::Eq, Some(0)) => self.unary(Eqz, a),
            _ => self.binary(Numeric::comparing(condition), a, b),
        };
        self.define_as(inst, result, Extension::Zero);
    }

    /// Nothing is extended beyond 32 bits here: each use that needs the rest does that.
    pub(super) fn resize(&mut self, inst: Value) {
        let Node { opcode, args: [value, ..], .. } = *self.source.node(inst);
        self.held[inst] = Some(match opcode {
            Opcode::ZExt => Held { reg: self.unsigned(value), extension: Extension::Zero },
            Opcode::SExt => Held { reg: self.signed(value), extension: Extension::Sign },
            Opcode::Trunc => Held { reg: self.low(value), extension: Extension::Unknown },
            _ => self.held(value),
        });
    }
}
