//! Statements that leave the optimiser something to do, and near misses that it must leave alone.

use super::function::Generator;
use crate::ir::Type::{F32, F64, I8, I32, I64};
use crate::ir::{Address, Format, IntCondition, Opcode, TrapCode, Value};

impl Generator<'_> {
    /// Slots that can be promoted. Each field is written here, before anything can read it.
    pub(super) fn add_fields(&mut self) {
        for _ in 0..self.choices.skewed(&[0, 1, 3]) {
            let count = 1 + self.choices.up_to(2) as i32;
            let slot = self.b.stack_slot(16 * count as u32, 8);
            for index in 0..count {
                let (address, ty) = (Address::new(slot, 16 * index), self.plain_type());
                let value = self.exact_value(ty);
                self.b.store(value, address);
                self.fields.push((address, ty));
            }
        }
    }

    pub(super) fn use_field(&mut self) {
        if self.fields.is_empty() {
            return;
        }
        let (address, ty) = self.choices.pick(&self.fields);
        let ty = match (self.choices.up_to(19), ty) {
            (14..=18, F64) => I64,
            (14..=18, I64) => F64,
            (14..=18, F32) => I32,
            (14..=18, I32) => F32,
            (19, _) => I8,
            _ => ty,
        };
        if self.choices.one_in(2) {
            let value = self.exact_value(ty);
            return self.b.store(value, address);
        }
        let value = self.b.load(ty, address);
        self.define(value);
    }

    /// Loads and stores at or near one address, with other statements among them.
    pub(super) fn repeated_access(&mut self) {
        let (first, usual) = (self.address(16, true), self.plain_type());
        for _ in 0..2 + self.choices.up_to(3) {
            let ty = if self.choices.one_in(4) { self.plain_type() } else { usual };
            let offset =
                first.offset.checked_add(self.choices.skewed(&[0, 0, 16 - ty.bytes() as usize]) as i32);
            let address = Address { offset: offset.unwrap_or(first.offset), ..first };
            if self.choices.one_in(2) {
                let value = self.exact_value(ty);
                self.b.store(value, address);
            } else {
                let value = self.b.load(ty, address);
                self.observe(value);
            }
            if self.choices.one_in(3) {
                self.nested(Self::inner_statements);
            } else if self.choices.one_in(12) {
                // What was stored before a trap shows in the next call.
                let condition = self.rare_condition();
                self.b.trap_if(condition, TrapCode::OVERFLOW);
            }
        }
    }

    /// A join whose branch is decided on some of the edges into it.
    pub(super) fn decided_branch(&mut self) {
        let (ty, arm, join) = (self.integer_type(), self.b.block(), self.b.block());
        let flag = self.b.block_param(join, ty);
        let (condition, known) = (self.condition(), self.b.bits(ty, self.choices.up_to(2)));
        self.b.branch(condition, arm, (join, &[known]));
        self.b.switch_to(arm);
        self.nested(|g| {
            g.inner_statements();
            let other = if g.choices.one_in(2) { g.b.bits(ty, g.choices.up_to(2)) } else { g.value(ty) };
            g.b.jump((join, &[other]));
        });
        self.b.switch_to(join);
        let (other, one) = (self.variable_value(ty), self.b.int(ty, 1));
        let (sum, test) =
            (self.b.add(flag, other), self.b.icmp(self.choices.pick(IntCondition::ALL), flag, one));
        self.define(sum);
        let condition = self.choices.pick(&[flag, test]);
        self.on_each_side(condition, |g| g.observe(flag));
    }

    /// A comparison that is made again, or another of the same operands, after a branch on it.
    pub(super) fn repeated_test(&mut self) {
        let test = self.comparison();
        let node = *self.b.node(test);
        let [a, b, _] = node.args;
        let again = |g: &mut Self| {
            let [a, b] = if g.choices.one_in(4) { [b, a] } else { [a, b] };
            let again = if g.ty(a).is_int() && g.choices.one_in(4) {
                let number = g.b.bits(g.ty(a), g.choices.up_to(2));
                g.b.icmp(g.choices.pick(IntCondition::ALL), a, number)
            } else if node.opcode.format() == Format::IntCompare {
                g.b.icmp(g.choices.pick(&[node.int_condition(), node.int_condition().inverse()]), a, b)
            } else {
                g.b.fcmp(g.choices.pick(&[node.float_condition(), node.float_condition().inverse()]), a, b)
            };
            g.observe(again);
        };
        self.on_each_side(test, again);
        again(self);
    }

    fn on_each_side(&mut self, condition: Value, statement: impl Fn(&mut Self)) {
        let (arms, join) = ([self.b.block(), self.b.block()], self.b.block());
        self.b.branch(condition, arms[0], arms[1]);
        for arm in arms {
            self.b.switch_to(arm);
            self.nested(|g| {
                statement(g);
                g.inner_statements();
            });
            self.b.jump(join);
        }
        self.b.switch_to(join);
    }

    /// A branch around one operation, which is not always safe to run on the other side.
    pub(super) fn short_choice(&mut self) {
        let (ty, arm, join) = (self.integer_type(), self.b.block(), self.b.block());
        let (chosen, a, b) = (self.b.block_param(join, ty), self.value(ty), self.value(ty));
        let opcode = self.choices.pick(&[Opcode::Add, Opcode::Xor, Opcode::Shl, Opcode::UDiv]);
        let condition = if opcode == Opcode::UDiv { b } else { self.condition() };
        self.b.branch(condition, arm, (join, &[a]));
        self.b.switch_to(arm);
        let result = self.b.arithmetic(opcode, &[a, b]);
        if opcode == Opcode::UDiv {
            self.b.unchecked(result);
        }
        self.b.jump((join, &[result]));
        self.b.switch_to(join);
        self.define(chosen);
    }
}
