//! Statements that compute numbers. They draw their opcodes from the table, so a new one is tested at once.

use super::function::Generator;
use crate::ir::Type::{F32, F64, I8, I16, I32, I64, Ref};
use crate::ir::{Checked, Failure, FloatCondition, Format, IntCondition, Opcode, Type, Value};

impl Generator<'_> {
    fn opcode(&mut self, formats: &[Format]) -> Opcode {
        let opcodes: Vec<_> =
            Opcode::ALL.iter().copied().filter(|it| formats.contains(&it.format())).collect();
        self.choices.pick(&opcodes)
    }

    pub(super) fn integer_operation(&mut self) {
        use Format::{Division, IntBinary, IntUnary, Overflow, Shift};
        let opcode = match self.choices.one_in(4) {
            // The operations that targets combine with their neighbours.
            true => self.choices.pick(&[
                Opcode::Add,
                Opcode::Sub,
                Opcode::Mul,
                Opcode::And,
                Opcode::Xor,
                Opcode::Shl,
            ]),
            false => self.opcode(&[IntBinary, IntUnary, Shift, Division, Overflow]),
        };
        let ty = self.integer_type();
        let a = self.value(ty);
        let result = match opcode.format() {
            IntUnary => self.b.arithmetic(opcode, &[a]),
            Division => self.division(opcode, a),
            Overflow => {
                let b = self.value(ty);
                let (result, overflowed) = self.b.overflowing(opcode, a, b);
                self.define(overflowed);
                result
            }
            format => {
                let second = if format == Shift { self.integer_type() } else { ty };
                let b = if self.choices.one_in(4) { self.constant(second) } else { self.value(second) };
                self.b.arithmetic(opcode, &[a, b])
            }
        };
        self.define(result);
    }

    pub(super) fn idiom(&mut self) {
        let result = match self.choices.up_to(7) {
            0 => self.rotation_by_shifts(),
            1 | 2 => self.shared_operands(),
            _ => self.chain(),
        };
        self.observe(result);
    }

    /// Two shifts that make a rotation, or just fail to.
    fn rotation_by_shifts(&mut self) -> Value {
        let ty = self.integer_type();
        let (value, count) = (self.variable_value(ty), self.choices.up_to(ty.bits().into()));
        let rest = u64::from(ty.bits()) - count + u64::from(self.choices.one_in(4));
        let other = if self.choices.one_in(6) { self.variable_value(ty) } else { value };
        let right = self.choices.pick(&[Opcode::LShr, Opcode::LShr, Opcode::LShr, Opcode::AShr]);
        let mut halves = [(Opcode::Shl, value, count), (right, other, rest)].map(|(opcode, value, count)| {
            let count = self.b.bits(ty, count);
            self.b.arithmetic(opcode, &[value, count])
        });
        halves.rotate_left(self.choices.count(1));
        self.b.arithmetic(self.choices.pick(&[Opcode::Or, Opcode::Or, Opcode::Xor]), &halves)
    }

    /// An operation on two values, or on what is made of them. Parts of it may cancel.
    fn shared_operands(&mut self) -> Value {
        use Opcode::{Add, And, Neg, Not, Or, Sub, Xor};
        let ty = self.integer_type();
        let leaves = [(); 2].map(|()| self.variable_value(ty));
        let operands = [(); 2].map(|()| {
            let leaf = self.choices.pick(&leaves);
            match self.choices.up_to(3) {
                0 | 1 => leaf,
                2 => self.b.arithmetic(self.choices.pick(&[Neg, Not]), &[leaf]),
                _ => self.b.arithmetic(self.choices.pick(&[Add, Sub, Xor]), &leaves),
            }
        });
        self.b.arithmetic(self.choices.pick(&[Add, Sub, Sub, Xor, Xor, And, Or]), &operands)
    }

    /// A few simple operations, each the only user of the one before. Selectors look through such chains.
    fn chain(&mut self) -> Value {
        use Opcode::{AShr, Add, And, LShr, Mul, Or, Shl, Sub, Xor};
        let ty = self.integer_type();
        let mut value = if self.choices.one_in(4) { self.comparison() } else { self.load(ty) };
        for _ in 0..=self.choices.up_to(2) {
            let (from, to) = (self.ty(value), self.choices.pick(&[I64, I32, I16, I8]));
            if from != to && self.choices.one_in(3) {
                let widen = self.choices.pick(&[Opcode::ZExt, Opcode::SExt]);
                value = self.b.operation(
                    if to.bits() < from.bits() { Opcode::Trunc } else { widen },
                    Some(to),
                    &[value],
                );
                continue;
            }
            let opcode = self.choices.pick(&[Add, Add, Sub, Mul, And, Or, Xor, Xor, Shl, Shl, LShr, AShr]);
            let is_shift = opcode.format() == Format::Shift;
            let other = match self.choices.one_in(if opcode == Add { 2 } else { 5 }) {
                true => self.variable_value(from),
                false => self.b.int(from, self.choices.pick(&[0, 1, 1, 1, 2, 3, 4, 5, 8, 255, -1])),
            };
            let operands = if !is_shift && self.choices.one_in(4) { [other, value] } else { [value, other] };
            value = self.b.arithmetic(opcode, &operands);
        }
        value
    }

    fn division(&mut self, opcode: Opcode, dividend: Value) -> Value {
        let ty = self.ty(dividend);
        let divisor = if self.choices.one_in(2) { self.constant(ty) } else { self.value(ty) };
        let is_unchecked = self.choices.one_in(3);
        let is_signed = matches!(opcode, Opcode::SDiv | Opcode::SRem);
        let is_safe = self.b.node(divisor).opcode() == Opcode::Const && {
            let value = ty.sign_extend(self.b.node(divisor).bits());
            value != 0 && !(is_unchecked && value == -1)
        };
        let one = self.b.int(ty, 1);
        let divisor = match () {
            () if is_safe || (!is_unchecked && self.choices.one_in(30)) => divisor,
            () if is_unchecked && is_signed => self.b.smax(divisor, one),
            () => self.b.or(divisor, one),
        };
        let result = self.b.arithmetic(opcode, &[dividend, divisor]);
        if is_unchecked { self.b.unchecked(result) } else { result }
    }

    pub(super) fn checked_operation(&mut self) {
        use Checked::{SAdd, SDiv, SMul, SRem, SSub, UAdd, UDiv, UMul, URem, USub};
        let op = self.choices.pick(&[SAdd, UAdd, SSub, USub, SMul, UMul, SDiv, UDiv, SRem, URem]);
        let ty = self.integer_type();
        let (a, b) = (self.value(ty), self.value(ty));
        if self.choices.one_in(30) {
            let result = self.b.checked(op, a, b, Failure::Trap);
            return self.define(result);
        }
        // The slow path sees the operands as they were, as a VM's would.
        let (slow, join) = (self.b.block(), self.b.block());
        let (seen, merged) = (self.b.block_param(slow, ty), self.b.block_param(join, ty));
        let result = self.b.checked(op, a, b, Failure::Goto((slow, &[a]).into()));
        self.b.jump((join, &[result]));
        self.b.switch_to(slow);
        self.nested(Self::inner_statements);
        let fallback = self.b.xor(seen, b);
        self.b.jump((join, &[fallback]));
        self.b.switch_to(join);
        self.define(merged);
    }

    pub(super) fn float_operation(&mut self) {
        let opcode = self.opcode(&[Format::FloatBinary, Format::FloatUnary, Format::FloatTernary]);
        let ty = self.type_among(&[F64, F32]);
        let operands = match opcode.format() {
            _ if opcode == Opcode::CopySign => vec![self.value(ty), self.exact_value(ty)],
            Format::FloatUnary => self.values(&[ty]),
            Format::FloatBinary => self.values(&[ty; 2]),
            _ => self.values(&[ty; 3]),
        };
        let result = self.b.arithmetic(opcode, &operands);
        self.define(result);
    }

    pub(super) fn conversion(&mut self) {
        let opcode = self.opcode(&[Format::Convert]);
        let (narrow, wide) =
            self.choices.pick(&[(I32, I64), (I8, I16), (I8, I32), (I8, I64), (I16, I32), (I16, I64)]);
        let (integer, float) = (self.type_among(&[I64, I32]), self.type_among(&[F64, F32]));
        let (from, to) = match opcode {
            Opcode::ZExt | Opcode::SExt => (narrow, wide),
            Opcode::Trunc => (wide, narrow),
            Opcode::Promote => (F32, F64),
            Opcode::Demote => (F64, F32),
            Opcode::SIntToFloat | Opcode::UIntToFloat => (integer, float),
            Opcode::FloatToSInt | Opcode::FloatToUInt if self.choices.one_in(3) => {
                return self.unchecked_conversion(opcode, float, integer);
            }
            Opcode::FloatToSInt | Opcode::FloatToUInt => (float, integer),
            Opcode::RefToInt | Opcode::IntToRef if self.is_managed(Ref) => return self.heap_operation(),
            Opcode::RefToInt | Opcode::IntToRef if !self.has_refs() => return,
            Opcode::RefToInt => (Ref, I64),
            Opcode::IntToRef => (I64, Ref),
            _ if self.choices.one_in(3) => return self.sign_operation_on_bits(),
            _ => self.choices.pick(&[(I64, F64), (F64, I64), (I32, F32), (F32, I32)]),
        };
        let operand = if opcode == Opcode::Bitcast { self.exact_value(from) } else { self.value(from) };
        let result = self.b.operation(opcode, Some(to), &[operand]);
        self.define(result);
    }

    fn unchecked_conversion(&mut self, opcode: Opcode, from: Type, to: Type) {
        let is_signed = opcode == Opcode::FloatToSInt;
        let limit = (1u128 << (to.bits() - u32::from(is_signed))) as f64;
        let limit = if from == F32 { self.b.f32(limit as f32) } else { self.b.f64(limit) };
        let value = self.value(from);
        let magnitude = self.b.fabs(value);
        let (fits, zero) = (self.b.fcmp(FloatCondition::Lt, magnitude, limit), self.b.bits(from, 0));
        let operand = self.b.select(fits, if is_signed { value } else { magnitude }, zero);
        let result = self.b.operation(opcode, Some(to), &[operand]);
        self.b.unchecked(result);
        self.define(result);
    }

    /// Operations on the sign keep the other bits, even those of a NaN.
    fn sign_operation_on_bits(&mut self) {
        let (integer, float) = self.choices.pick(&[(I64, F64), (I32, F32)]);
        let [a, b] = [(); 2].map(|()| {
            let bits = self.value(integer);
            self.b.bitcast(float, bits)
        });
        let changed = match self.choices.up_to(2) {
            0 => self.b.fneg(a),
            1 => self.b.fabs(a),
            _ => self.b.copysign(a, b),
        };
        let result = self.b.bitcast(integer, changed);
        self.define(result);
    }

    pub(super) fn comparison_or_select(&mut self) {
        let result = if self.choices.one_in(60) {
            let (slot, null) = (self.b.stack_slot(8, 8), self.b.int(I64, 0));
            self.b.icmp(self.choices.pick(&[IntCondition::Eq, IntCondition::Ne]), slot, null)
        } else if self.choices.one_in(3) {
            self.comparison()
        } else {
            let ty = self.any_type();
            let early = self.choices.one_in(3).then(|| self.condition());
            let (if_true, if_false) = (self.value(ty), self.value(ty));
            let condition = early.unwrap_or_else(|| self.condition());
            self.b.select(condition, if_true, if_false)
        };
        self.define(result);
    }

    pub(super) fn comparison(&mut self) -> Value {
        let ty = self.type_among(&[I64, I32, I16, I8, F64, F32, Ref]);
        let a = self.value(ty);
        let b = if self.choices.one_in(5) { self.b.bits(ty, 0) } else { self.value(ty) };
        match ty {
            F32 | F64 => self.b.fcmp(self.choices.pick(FloatCondition::ALL), a, b),
            Ref => self.b.icmp(self.choices.pick(&[IntCondition::Eq, IntCondition::Ne]), a, b),
            _ => self.b.icmp(self.choices.pick(IntCondition::ALL), a, b),
        }
    }

    /// An integer to test, in one of the shapes that targets fuse with the test.
    pub(super) fn condition(&mut self) -> Value {
        let ty = self.integer_type();
        let condition = match self.choices.up_to(12) {
            10.. => self.chain(),
            0..=3 => self.comparison(),
            4 => self.value(ty),
            5 | 6 => {
                let bit = self.b.bits(ty, 1 << self.choices.up_to(u64::from(ty.bits()) - 1));
                let mask = if self.choices.one_in(2) { self.value(ty) } else { bit };
                let value = self.value(ty);
                self.b.and(value, mask)
            }
            7 => {
                let (opcode, a, b) = (self.opcode(&[Format::Overflow]), self.value(ty), self.value(ty));
                let (result, overflowed) = self.b.overflowing(opcode, a, b);
                self.define(result);
                overflowed
            }
            _ => {
                let a = self.comparison();
                let b = if self.choices.one_in(2) { self.comparison() } else { self.b.int(I8, 1) };
                self.b.arithmetic(self.choices.pick(&[Opcode::Xor, Opcode::And, Opcode::Or]), &[a, b])
            }
        };
        if self.choices.one_in(8) {
            self.define(condition);
        }
        if self.choices.one_in(5) {
            let zero = self.b.bits(self.ty(condition), 0);
            return self.b.icmp(self.choices.pick(&[IntCondition::Ne, IntCondition::Eq]), condition, zero);
        }
        condition
    }

    /// A condition that seldom holds.
    pub(super) fn rare_condition(&mut self) -> Value {
        let ty = self.integer_type();
        let (value, mask) = (self.variable_value(ty), self.b.int(ty, 31));
        let (low_bits, expected) = (self.b.and(value, mask), self.b.bits(ty, 2 + self.choices.up_to(28)));
        self.b.icmp(IntCondition::Eq, low_bits, expected)
    }
}
