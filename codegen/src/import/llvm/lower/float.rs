//! Floating-point operations. `half` is computed as `float`, which rounds no differently; `x86_fp80`
//! calls the run time, and `fp128` calls libgcc.

use smallvec::SmallVec;

use super::{Lowering, Val};
use crate::Architecture;
use crate::import::llvm::literal::significand_bits;
use crate::import::llvm::types::{Kind, Ty};
use crate::ir::{FloatCondition, IntCondition, Opcode};

#[derive(Clone, Copy)]
pub(in crate::import::llvm) enum FloatOperator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
}

/// What `fcmp` asks.
#[derive(Clone, Copy)]
pub(in crate::import::llvm) enum FloatPredicate {
    Always(bool),
    When(FloatCondition),
}

impl Lowering<'_> {
    pub(super) fn float(&mut self, ty: Ty, value: f64) -> Val {
        if ty == Ty::FLOAT {
            return Val::new(ty, self.b.f32(value as f32));
        }
        let double = Val::new(Ty::DOUBLE, self.b.f64(value));
        self.resize_float(double, ty)
    }

    pub(super) fn widen_half(&mut self, value: Val) -> Val {
        if value.ty == Ty::HALF { self.resize_float(value, Ty::FLOAT) } else { value }
    }

    pub fn float_arithmetic(&mut self, operator: FloatOperator, a: Val, b: Val) -> Val {
        self.map(a.ty, [a, b], |this, [a, b]| {
            let (opcode, x87, quad) = match operator {
                FloatOperator::Add => (Opcode::FAdd, "__fettle_f80_add", "__addtf3"),
                FloatOperator::Sub => (Opcode::FSub, "__fettle_f80_sub", "__subtf3"),
                FloatOperator::Mul => (Opcode::FMul, "__fettle_f80_mul", "__multf3"),
                FloatOperator::Div => (Opcode::FDiv, "__fettle_f80_div", "__divtf3"),
                FloatOperator::Rem => return this.math("fmod", None, a.ty, &[a, b]),
            };
            match a.ty {
                Ty::X87 => this.call_x87(x87, a.ty, &[a, b]),
                Ty::QUAD => this.call_routine(quad, a.ty, &[a, b]),
                _ => this.math("", Some(opcode), a.ty, &[a, b]),
            }
        })
    }

    /// The C library's function `name` for the type of the first argument, or the IR's `opcode`
    /// where there is one for that type.
    pub(super) fn math(&mut self, name: &str, opcode: Option<Opcode>, result: Ty, args: &[Val]) -> Val {
        let suffix = match (args[0].ty, opcode) {
            (Ty::HALF, _) => {
                let widened: SmallVec<[Val; 3]> = args.iter().map(|&arg| self.widen_half(arg)).collect();
                let is_float = result == Ty::HALF;
                let computed = self.math(name, opcode, if is_float { Ty::FLOAT } else { result }, &widened);
                return if is_float { self.resize_float(computed, result) } else { computed };
            }
            (Ty::FLOAT | Ty::DOUBLE, Some(opcode)) => {
                let words: SmallVec<[_; 3]> = args.iter().map(|arg| arg.word()).collect();
                return Val::new(result, self.b.arithmetic(opcode, &words));
            }
            (Ty::FLOAT, _) => "f",
            (Ty::DOUBLE, _) => "",
            (Ty::QUAD, _) if self.architecture.is_x86_64() => "f128",
            _ => "l",
        };
        self.call_routine(&format!("{name}{suffix}"), result, args)
    }

    /// `value` to the power of an `i32`.
    pub(super) fn integer_power(&mut self, value: Val, power: Val) -> Val {
        let base = self.widen_half(value);
        let routine = match base.ty {
            Ty::FLOAT => "__powisf2",
            Ty::DOUBLE => "__powidf2",
            Ty::X87 => "__powixf2",
            _ => "__powitf2",
        };
        let power = self.resize(power, Ty::I32, true);
        let result = self.call_routine(routine, base.ty, &[base, power]);
        self.resize_float(result, value.ty)
    }

    /// Fused where every CPU of the architecture can, which is where a native build fuses it.
    pub(super) fn multiply_add(&mut self, a: Val, b: Val, c: Val) -> Val {
        if self.architecture == Architecture::Aarch64 && a.ty.native().is_some() {
            return self.math("fma", Some(Opcode::Fma), a.ty, &[a, b, c]);
        }
        let product = self.float_arithmetic(FloatOperator::Mul, a, b);
        self.float_arithmetic(FloatOperator::Add, product, c)
    }

    /// `FNeg`, `FAbs` or `CopySign`, for which the last argument gives the sign.
    pub fn change_sign(&mut self, opcode: Opcode, args: &[Val]) -> Val {
        let ty = args[0].ty;
        if ty.native().is_some() {
            return self.math("", Some(opcode), ty, args);
        }
        let (bits, signed) = (self.as_int(args[0]), self.as_int(args[args.len() - 1]));
        let (sign_bit, other_bits) = self.bounds(bits.ty, true);
        let result = match opcode {
            Opcode::FNeg => self.arithmetic(Opcode::Xor, bits, sign_bit),
            Opcode::FAbs => self.arithmetic(Opcode::And, bits, other_bits),
            _ => {
                let (magnitude, sign) = (
                    self.arithmetic(Opcode::And, bits, other_bits),
                    self.arithmetic(Opcode::And, signed, sign_bit),
                );
                self.arithmetic(Opcode::Or, magnitude, sign)
            }
        };
        result.retyped(ty)
    }

    pub fn compare_floats(&mut self, predicate: FloatPredicate, a: Val, b: Val) -> Val {
        self.map(Ty::BOOL.with_lanes(a.ty.lanes()), [a, b], |this, [a, b]| match predicate {
            FloatPredicate::Always(answer) => this.int(Ty::BOOL, answer.into()),
            FloatPredicate::When(condition) => this.compare_scalars(condition, a, b),
        })
    }

    pub(super) fn compare_scalars(&mut self, condition: FloatCondition, a: Val, b: Val) -> Val {
        let (a, b) = (self.widen_half(a), self.widen_half(b));
        // -1, 0 and 1 for less, equal and greater, and 2 for unordered.
        let order = match a.ty {
            Ty::X87 => self.call_x87("__fettle_f80_compare", Ty::I32, &[a, b]),
            Ty::QUAD => {
                let [difference, unordered] =
                    ["__letf2", "__unordtf2"].map(|routine| self.call_routine(routine, Ty::I32, &[a, b]));
                let (zero, two) = (self.zero(Ty::I32), self.int(Ty::I32, 2));
                let sign = self.three_way(IntCondition::Slt, difference, zero, Ty::I32);
                self.select(unordered, two, sign)
            }
            _ => return Val::new(Ty::BOOL, self.b.fcmp(condition, a.word(), b.word())),
        };
        let (answers, place) =
            (self.int(Ty::I32, answers_by_order(condition)), self.arithmetic_imm(Opcode::Add, order, 1));
        let answer = self.arithmetic(Opcode::LShr, answers, place);
        self.resize(answer, Ty::BOOL, false)
    }

    /// The lesser operand by the condition `less`. With `spreads_nan`, one NaN makes the result a NaN;
    /// otherwise it is passed over. Negative zero counts as less than zero.
    pub(super) fn float_extreme(&mut self, less: FloatCondition, spreads_nan: bool, a: Val, b: Val) -> Val {
        let [x, y] = [a, b].map(|operand| self.as_int(operand));
        let signs_merged =
            self.arithmetic(if less == FloatCondition::Lt { Opcode::Or } else { Opcode::And }, x, y);
        let (tie, suspect) = (self.bitcast(signs_merged, a.ty), if spreads_nan { a } else { b });
        let cases = [
            (less, [a, b], a),
            (FloatCondition::Eq, [a, b], tie),
            (FloatCondition::Unordered, [suspect; 2], a),
        ];
        cases.into_iter().fold(b, |otherwise, (condition, [left, right], result)| {
            let applies = self.compare_scalars(condition, left, right);
            self.select(applies, result, otherwise)
        })
    }

    /// Whether a float is in one of the classes of `llvm.is.fpclass`, each a range of bit patterns.
    pub(super) fn is_in_class(&mut self, value: Val, classes: u64) -> Val {
        debug_assert_eq!(value.ty.kind, Kind::Float);
        let bits = self.as_int(value);
        let (ty, exponent_start) = (bits.ty, significand_bits(value.ty));
        let (sign_bit, other_bits) = self.bounds(ty, true);
        let (magnitude, is_negative) =
            (self.arithmetic(Opcode::And, bits, other_bits), self.is_negative(bits));
        // x87 alone stores the significand's leading 1.
        let is_explicit = value.ty == Ty::X87;
        let leading_one = if is_explicit { self.single_bit(ty, 63) } else { self.zero(ty) };
        let least_normal = self.single_bit(ty, exponent_start);
        let exponent_mask = self.arithmetic(Opcode::Sub, sign_bit, least_normal);
        let infinity = self.arithmetic(Opcode::Or, exponent_mask, leading_one);
        let quiet_bit = self.single_bit(ty, exponent_start - 1 - u32::from(is_explicit));
        let (least_nan, least_quiet) =
            (self.arithmetic_imm(Opcode::Add, infinity, 1), self.arithmetic(Opcode::Or, infinity, quiet_bit));
        // Where each range starts, and its class when positive and when negative.
        let ranges = [
            (self.int(ty, 1), 7, 4),
            (least_normal, 8, 3),
            (infinity, 9, 2),
            (least_nan, 0, 0),
            (least_quiet, 1, 1),
        ];
        let answer = |this: &mut Self, positive: u32, negative: u32| {
            let [if_positive, if_negative] =
                [positive, negative].map(|class| this.int(Ty::BOOL, (classes >> class & 1) as i64));
            if (classes >> positive ^ classes >> negative) & 1 == 0 {
                if_positive
            } else {
                this.select(is_negative, if_negative, if_positive)
            }
        };
        let by_range = ranges.into_iter().fold(answer(self, 6, 5), |below, (start, positive, negative)| {
            let (is_within, within) =
                (self.compare(IntCondition::Uge, magnitude, start), answer(self, positive, negative));
            self.select(is_within, within, below)
        });
        if !is_explicit {
            return by_range;
        }
        // The x87 takes a number whose leading bit disagrees with its exponent for a NaN.
        let leading_bit = self.arithmetic(Opcode::And, bits, leading_one);
        let (lacks_one, needs_one) =
            (self.equals(leading_bit, 0), self.compare(IntCondition::Uge, magnitude, least_normal));
        let (is_invalid, as_nan) = (self.compare(IntCondition::Eq, lacks_one, needs_one), answer(self, 1, 1));
        self.select(is_invalid, as_nan, by_range)
    }

    /// Calls one of the run time's routines, which take and give `x86_fp80` through pointers.
    pub(super) fn call_x87(&mut self, routine: &str, result: Ty, args: &[Val]) -> Val {
        let destination = (result == Ty::X87).then(|| self.temporary(result));
        let by_address = |&arg: &Val| if arg.ty == Ty::X87 { self.spill(arg) } else { arg };
        let args: SmallVec<[Val; 3]> = destination.into_iter().chain(args.iter().map(by_address)).collect();
        let returned =
            self.call_routine(routine, if destination.is_some() { Ty::VOID } else { result }, &args);
        destination.map_or(returned, |destination| self.load(result, destination, false))
    }
}

/// A condition's answers when less, equal, greater and unordered, from bit 0 up.
fn answers_by_order(condition: FloatCondition) -> i64 {
    match condition {
        FloatCondition::Lt => 0b0001,
        FloatCondition::Eq => 0b0010,
        FloatCondition::Le => 0b0011,
        FloatCondition::Gt => 0b0100,
        FloatCondition::OrderedNe => 0b0101,
        FloatCondition::Ge => 0b0110,
        FloatCondition::Ordered => 0b0111,
        _ => 0b1111 ^ answers_by_order(condition.inverse()),
    }
}
