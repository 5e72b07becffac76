//! Step 3: arithmetic in line, for the types that are expected.

use fettle::ir::{self, FloatCondition, IntCondition, SideExit, Type};

use super::Translator;
use crate::bytecode::Pc;
use crate::value::{BOOLEAN_TAG, INTEGER_TAG, Operator, Value};

/// What an operation's operands are taken to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guess {
    Integers,
    Floats,
    Anything,
}

impl Guess {
    /// The guess after these operands have failed a guard. It changes at most twice, so recompiling ends.
    pub fn widen(self, left: Value, right: Value) -> Self {
        let are_floats = left.as_float().is_some() && right.as_float().is_some();
        if are_floats && self != Self::Anything { Self::Floats } else { Self::Anything }
    }
}

impl Translator<'_> {
    /// Unless the condition holds, the interpreter takes over at `pc`, with all the registers.
    fn guard(&mut self, pc: Pc, condition: ir::Value) {
        let state: Vec<_> = (0..self.routine.registers).map(|register| self.get(register)).collect();
        self.b.guard(condition, SideExit::new(pc as u32, &state));
    }

    pub(super) fn integer_operation(
        &mut self,
        pc: Pc,
        operator: Operator,
        operands: [ir::Value; 2],
    ) -> ir::Value {
        let [left, right] = operands.map(|operand| {
            let integer = self.b.trunc(Type::I32, operand);
            let as_integer = self.tagged(INTEGER_TAG, integer);
            let is_integer = self.b.icmp(IntCondition::Eq, operand, as_integer);
            self.guard(pc, is_integer);
            integer
        });
        let (result, overflowed) = match operator {
            Operator::Add => self.b.sadd_overflow(left, right),
            Operator::Subtract => self.b.ssub_overflow(left, right),
            Operator::Multiply => self.b.smul_overflow(left, right),
            Operator::Less | Operator::Equal => {
                let condition = if operator == Operator::Less { IntCondition::Slt } else { IntCondition::Eq };
                let truth = self.b.icmp(condition, left, right);
                return self.tagged(BOOLEAN_TAG, truth);
            }
        };
        let zero = self.b.int(Type::I8, 0);
        let fits = self.b.icmp(IntCondition::Eq, overflowed, zero);
        self.guard(pc, fits);
        self.tagged(INTEGER_TAG, result)
    }

    pub(super) fn float_operation(
        &mut self,
        pc: Pc,
        operator: Operator,
        operands: [ir::Value; 2],
    ) -> ir::Value {
        let [left, right] = operands.map(|operand| {
            let lowest_tag = self.constant(INTEGER_TAG);
            let is_float = self.b.icmp(IntCondition::Ult, operand, lowest_tag);
            self.guard(pc, is_float);
            self.b.bitcast(Type::F64, operand)
        });
        let result = match operator {
            Operator::Add => self.b.fadd(left, right),
            Operator::Subtract => self.b.fsub(left, right),
            Operator::Multiply => self.b.fmul(left, right),
            Operator::Less | Operator::Equal => {
                let condition =
                    if operator == Operator::Less { FloatCondition::Lt } else { FloatCondition::Eq };
                let truth = self.b.fcmp(condition, left, right);
                return self.tagged(BOOLEAN_TAG, truth);
            }
        };
        self.b.bitcast(Type::I64, result)
    }

    fn tagged(&mut self, tag: u64, contents: ir::Value) -> ir::Value {
        let (tag, contents) = (self.constant(tag), self.b.zext(Type::I64, contents));
        self.b.or(contents, tag)
    }
}
