//! Rules for integer arithmetic and for conversions.

use super::{Rewritten, Rule, inverse, same};
use crate::ir::Opcode::{self, *};
use crate::ir::{Node, Value};

impl Rule<'_> {
    pub(super) fn arithmetic(&mut self) -> Option<Rewritten> {
        let Node { opcode, args: [a, b, _], .. } = *self.node;
        if let Some(number) = self.graph.bits(b) {
            return self.with_number(opcode, a, number);
        }
        match (opcode, self.behind(a), self.behind(b)) {
            (Sub, (Const, ..), _) if self.graph.bits(a) == Some(0) => self.becomes(Neg, &[b]),
            (
                Add | Mul | SMulHigh | UMulHigh | And | Or | Xor | SMin | SMax | UMin | UMax,
                (Const, ..),
                _,
            ) => self.becomes(opcode, &[b, a]),
            (Sub | Xor, ..) if a == b => self.number(0),
            (And | Or | SMin | SMax | UMin | UMax, ..) if a == b => same(a),
            (Add, _, (Neg, x, _)) => self.becomes(Sub, &[a, x]),
            (Add, (Neg, x, _), _) => self.becomes(Sub, &[b, x]),
            (Sub, _, (Neg, x, _)) => self.becomes(Add, &[a, x]),
            (Sub, (Add, x, y), _) | (Xor, (Xor, x, y), _) if y == b => same(x),
            (Sub, (Add, x, y), _) | (Xor, (Xor, x, y), _) if x == b => same(y),
            (Add, (Sub, x, y), _) if y == b => same(x),
            (Add, _, (Sub, x, y)) if y == a => same(x),
            (Or, (Shl, x, left), (LShr, y, right)) | (Or, (LShr, y, right), (Shl, x, left)) if x == y => {
                let (count, other) = (self.graph.bits(left)?, self.graph.bits(right)?);
                let is_whole_turn = count.wrapping_add(other) % u64::from(self.ty().bits()) == 0;
                self.becomes(RotL, &[x, left]).filter(|_| is_whole_turn)
            }
            _ => None,
        }
    }

    fn with_number(&mut self, opcode: Opcode, a: Value, number: u64) -> Option<Rewritten> {
        let (ones, (inner, x, y)) = (self.ty().truncate(u64::MAX), self.behind(a));
        let may_merge = inner == opcode && !self.graph.may_be_step(a);
        match (opcode, if may_merge { self.graph.bits(y) } else { None }) {
            (Add | Sub | Or | Xor, _) if number == 0 => same(a),
            (Mul | And | UMulHigh | SMulHigh, _) if number == 0 => self.number(0),
            (Sub, _) => self.becomes_with(Add, a, number.wrapping_neg()),
            (Mul, _) if number == ones => self.becomes(Neg, &[a]),
            (Mul, _) if number.is_power_of_two() => self.becomes_with(Shl, a, number.ilog2().into()),
            (And, _) if self.possible_bits(a) & !number == 0 => same(a),
            (And, _) if self.possible_bits(a) & number == 0 => self.number(0),
            (Or, _) if number == ones => self.number(ones),
            (Xor, _) if number == ones => self.becomes(Not, &[a]),
            (Xor, _) if number == 1 && self.is_comparison(a) => {
                inverse(self.graph.node(a)).map(Rewritten::Node)
            }
            (Add, Some(first)) => self.becomes_with(Add, x, first.wrapping_add(number)),
            (Mul, Some(first)) => self.becomes_with(Mul, x, first.wrapping_mul(number)),
            (And, Some(first)) => self.becomes_with(And, x, first & number),
            (Or, Some(first)) => self.becomes_with(Or, x, first | number),
            (Xor, Some(first)) => self.becomes_with(Xor, x, first ^ number),
            _ => None,
        }
    }

    pub(super) fn shift(&mut self) -> Option<Rewritten> {
        let Node { opcode, args: [a, b, _], .. } = *self.node;
        let (ty, width) = (self.ty(), u64::from(self.ty().bits()));
        let Some(count) = self.graph.bits(b).map(|count| count % width) else {
            // Only the low bits of a count matter.
            return match self.behind(b) {
                _ if self.graph.bits(a) == Some(0) => same(a),
                (ZExt | SExt, count, _) => self.becomes(opcode, &[a, count]),
                (And, count, mask) if !self.graph.bits(mask)? & (width - 1) == 0 => {
                    self.becomes(opcode, &[a, count])
                }
                _ => None,
            };
        };
        let (inner, x, y) = self.behind(a);
        let first = if matches!(inner, Shl | LShr | AShr) {
            self.graph.bits(y).map(|first| first % width)
        } else {
            None
        };
        match (opcode, inner, first) {
            _ if count == 0 => same(a),
            (AShr, ..) if ty.sign_extend(self.possible_bits(a)) >= 0 => self.becomes(LShr, &[a, b]),
            (Shl, Shl, Some(first)) | (LShr, LShr, Some(first)) if first + count >= width => self.number(0),
            (Shl, Shl, Some(first)) | (LShr, LShr, Some(first)) | (AShr, AShr, Some(first)) => {
                self.becomes_with(opcode, x, (first + count).min(width - 1))
            }
            _ => None,
        }
    }

    pub(super) fn division(&mut self) -> Option<Rewritten> {
        let Node { opcode, args: [a, b, _], .. } = *self.node;
        let divisor = self.graph.bits(b).filter(|&divisor| divisor != 0)?;
        let signed = self.ty().sign_extend(divisor);
        match opcode {
            SDiv | UDiv if divisor == 1 => same(a),
            SDiv if signed == -1 => self.becomes(Neg, &[a]),
            SRem if signed.unsigned_abs() == 1 => self.number(0),
            UDiv if divisor.is_power_of_two() => self.becomes_with(LShr, a, divisor.ilog2().into()),
            URem if divisor.is_power_of_two() => self.becomes_with(And, a, divisor - 1),
            // It cannot trap, so it need not stay if nothing uses it.
            _ => (!self.node.is_unchecked()).then(|| Rewritten::Node(self.node.with_flags(1, 0))),
        }
    }

    pub(super) fn unary(&mut self) -> Option<Rewritten> {
        let Node { opcode, args: [a, ..], .. } = *self.node;
        let (inner, x, y) = self.behind(a);
        match (opcode, inner) {
            (Neg, Neg) | (Not, Not) | (Bswap, Bswap) | (FNeg, FNeg) | (Bitcast, Bitcast) => same(x),
            (Neg, Sub) => self.becomes(Sub, &[y, x]),
            (ZExt | SExt, ZExt) | (SExt, SExt) | (Trunc, Trunc) => self.becomes(inner, &[x]),
            (SExt, _) if self.graph.ty(a).sign_extend(self.possible_bits(a)) >= 0 => self.becomes(ZExt, &[a]),
            (Trunc, ZExt | SExt) => match self.graph.ty(x).bytes().cmp(&self.ty().bytes()) {
                std::cmp::Ordering::Less => self.becomes(inner, &[x]),
                std::cmp::Ordering::Equal => same(x),
                std::cmp::Ordering::Greater => self.becomes(Trunc, &[x]),
            },
            _ => None,
        }
    }
}
