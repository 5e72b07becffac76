//! Float arithmetic, comparisons and conversions.

use super::{Extension, Selector};
use crate::ir::Type::{F32, F64, I32, I64};
use crate::ir::{FloatCondition, Node, Opcode, Value};
use crate::target::wasm::function::Regs;
use crate::target::wasm::ops::Numeric::*;
use crate::target::wasm::ops::Op;

impl Selector<'_, '_> {
    pub(super) fn float(&mut self, inst: Value) {
        let (opcode, ty) = (self.source.node(inst).opcode, self.source.ty(inst));
        let operands: Regs = self.source.operands(inst).iter().map(|&operand| self.whole(operand)).collect();
        let numeric = match (opcode, ty) {
            (Opcode::Fma, _) => {
                let routine = Op::Call(self.linker.fused_multiply_add(ty));
                let result = self.inst(routine, &operands, &[ty]);
                return self.define(inst, result);
            }
            (Opcode::FAdd, _) => Add,
            (Opcode::FSub, _) => Sub,
            (Opcode::FMul, _) => Mul,
            (Opcode::FDiv, _) => Div,
            (Opcode::CopySign, _) => Copysign,
            (Opcode::FNeg, _) => Neg,
            (Opcode::FAbs, _) => Abs,
            (Opcode::Sqrt, _) => Sqrt,
            (Opcode::Floor, _) => Floor,
            (Opcode::Ceil, _) => Ceil,
            (Opcode::FTrunc, _) => Trunc,
            (Opcode::Nearest, _) => Nearest,
            (Opcode::Promote, _) => Promote,
            (Opcode::Demote, _) => Demote,
            (Opcode::SIntToFloat, F32) => ToF32S,
            (Opcode::SIntToFloat, _) => ToF64S,
            (Opcode::UIntToFloat, F32) => ToF32U,
            (Opcode::UIntToFloat, _) => ToF64U,
            // These saturate even if `unchecked`, since the others would trap.
            (Opcode::FloatToSInt, I32) => ToI32S,
            (Opcode::FloatToSInt, _) => ToI64S,
            (Opcode::FloatToUInt, I32) => ToI32U,
            (Opcode::FloatToUInt, _) => ToI64U,
            (Opcode::Bitcast, I32) => AsI32,
            (Opcode::Bitcast, I64) => AsI64,
            (Opcode::Bitcast, F32) => AsF32,
            (Opcode::Bitcast, F64) => AsF64,
            _ => unreachable!("`{opcode}` is not a float operation"),
        };
        let result = self.inst(Op::Numeric(numeric, self.ty(operands[0])), &operands, &[ty]);
        self.define(inst, result);
    }

    pub(super) fn compare_floats(&mut self, inst: Value) {
        use FloatCondition::{NotGe, NotGt, NotLe, NotLt, Ordered, OrderedNe, Unordered, UnorderedEq};
        let node @ &Node { args: [a, b, _], .. } = self.source.node(inst);
        let (a, b, condition) = (self.whole(a), self.whole(b), node.float_condition());
        let mut either = |first, second| {
            let (first, second) = (self.binary(first, a, b), self.binary(second, a, b));
            self.binary(Or, first, second)
        };
        let result = match condition {
            Ordered | Unordered => either(Lt, Ge),
            OrderedNe | UnorderedEq => either(Lt, Gt),
            FloatCondition::Eq => self.binary(Eq, a, b),
            FloatCondition::Ne => self.binary(Ne, a, b),
            FloatCondition::Lt | NotLt => self.binary(Lt, a, b),
            FloatCondition::Le | NotLe => self.binary(Le, a, b),
            FloatCondition::Gt | NotGt => self.binary(Gt, a, b),
            FloatCondition::Ge | NotGe => self.binary(Ge, a, b),
        };
        let is_negated = matches!(condition, NotLt | NotLe | NotGt | NotGe | Unordered | UnorderedEq);
        let result = if is_negated { self.unary(Eqz, result) } else { result };
        self.define_as(inst, result, Extension::Zero);
    }
}
