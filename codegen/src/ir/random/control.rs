//! Blocks, and the branches between them.

use super::function::{Generator, Scope};
use super::plan::Plan;
use super::{LABEL_COUNT, LABELS, constants, is_in_labels};
use crate::ir::Type::{I32, I64};
use crate::ir::{Address, Block, BlockCall, Failure, Function, IntCondition, TrapCode, Type, Value};

/// A block and its parameters.
#[derive(Clone)]
pub(super) struct Label {
    pub block: Block,
    pub params: Vec<Value>,
}

type Edge = (Block, Vec<Value>);

fn block_call((block, args): &Edge) -> BlockCall<'_> {
    (*block, args).into()
}

impl Generator<'_> {
    pub(super) fn graph(&mut self) {
        let may_enter = self.options.speculation
            && !self.is_link_target
            && self.interface.signature.fixed_params().is_none();
        let plan = Plan::new(self.choices, self.is_small, may_enter);
        let count = plan.successors.len();
        let laps = self.b.bits(I32, self.max_laps);
        self.b.set(self.laps, laps);
        let mut labels = vec![Label { block: Function::ENTRY, params: Vec::new() }];
        labels.extend((1..count).map(|_| self.label()));
        // Nothing may depend on the order in which a front end makes its blocks.
        for index in 2..self.choices.pick(&[0, count]) {
            labels.swap(index, 1 + self.choices.count(index - 1));
        }
        if self.choices.one_in(30) {
            self.b.set_cold(Function::ENTRY);
        }
        let lengths: &[usize] = if count > 8 || self.is_small { &[0, 3, 8] } else { &[3, 12, 60] };

        let mut scopes: Vec<Scope> = Vec::new();
        for (index, label) in labels.iter().enumerate() {
            if index > 0 {
                self.b.switch_to(label.block);
                self.scope = scopes[plan.immediate_dominators[index]].clone();
            }
            let start = self.scope.values.len();
            label.params.iter().for_each(|&param| self.define(param));
            if plan.needs_guard(index) {
                self.leave_without_lap();
            }
            self.statements(lengths);
            let targets: Vec<_> = plan.successors[index].iter().map(|&target| &labels[target]).collect();
            if targets.is_empty() {
                self.observe_from(0, 20);
            } else {
                self.observe_from(start, 3);
            }
            if index == 0 && !plan.entered.is_empty() {
                plan.entered.iter().for_each(|&target| self.entry(&labels[target]));
                // What the terminator computes does not reach the blocks that were entered.
                self.nested(|g| g.terminator(&targets, false));
            } else {
                self.terminator(&targets, plan.is_latch(index));
            }
            scopes.push(self.scope.clone());
        }
        if self.choices.one_in(8) {
            self.dead_block(&labels[1..]);
        }
    }

    pub(super) fn label(&mut self) -> Label {
        let block = self.b.block();
        if self.choices.one_in(8) {
            self.b.set_cold(block);
        }
        let count = self.choices.skewed(&[0, 0, 2, 4, 20]);
        Label {
            block,
            params: (0..count).map(|_| self.b.block_param(block, self.choices.pick(self.types))).collect(),
        }
    }

    pub(super) fn edge(&mut self, label: &Label) -> Edge {
        // A loop that passes its parameters back in another order needs a cycle of moves.
        let permutes =
            label.params.first().is_some_and(|it| self.scope.values.contains(it)) && self.choices.one_in(2);
        let args = label.params.iter().enumerate().map(|(index, &param)| {
            let ty = self.ty(param);
            let mut others = label.params.iter().cycle().skip(index + 1).copied();
            others.find(|&other| self.ty(other) == ty).filter(|_| permutes).unwrap_or_else(|| self.value(ty))
        });
        (label.block, args.collect())
    }

    /// Spends a lap, and tells whether there was one.
    fn has_lap(&mut self) -> Value {
        let (laps, one, zero) = (self.b.get(self.laps), self.b.int(I32, 1), self.b.int(I32, 0));
        let fewer = self.b.sub(laps, one);
        self.b.set(self.laps, fewer);
        self.b.icmp(IntCondition::Sge, fewer, zero)
    }

    fn leave_without_lap(&mut self) {
        let (has_lap, next, exit) = (self.has_lap(), self.b.block(), self.b.block());
        self.b.branch(has_lap, next, exit);
        self.b.switch_to(exit);
        self.nested(Self::leave);
        self.b.switch_to(next);
    }

    pub(super) fn terminator(&mut self, targets: &[&Label], is_latch: bool) {
        let edges: Vec<Edge> = targets.iter().map(|label| self.edge(label)).collect();
        match &edges[..] {
            [] => self.leave(),
            [forward, backward] if is_latch => {
                let has_lap = self.has_lap();
                self.b.branch(has_lap, block_call(backward), block_call(forward));
            }
            [only] if !self.choices.one_in(16) => self.b.jump(block_call(only)),
            [first, second] if !self.choices.one_in(8) => {
                let condition = self.condition();
                self.b.branch(condition, block_call(first), block_call(second));
            }
            _ if self.choices.one_in(3) => self.indirect_branch(edges),
            _ => self.switch(&edges),
        }
    }

    /// Cases come in runs, at any distance from each other, and the operand is often one of them.
    fn switch(&mut self, edges: &[Edge]) {
        let ty = self.integer_type();
        let mut values = Vec::new();
        for _ in 0..=self.choices.skewed(&[0, 3]) {
            let (first, stride) = (constants::bits(self.choices, ty), self.choices.pick(&[1, 1, 2, 1000]));
            let run =
                (0..self.choices.skewed(&[2, 8, 24]) as u64).map(|step| first.wrapping_add(step * stride));
            values.extend(run.map(|value| ty.truncate(value)));
        }
        values.sort_unstable();
        values.dedup();

        let mut operand = self.value(ty);
        if !values.is_empty() && !self.choices.one_in(4) {
            let mask = self.b.bits(ty, self.choices.pick(&[1, 3, 15]));
            let near = self.b.bits(ty, self.choices.pick(&values).wrapping_sub(self.choices.up_to(1)));
            let small = self.b.and(operand, mask);
            operand = self.b.add(small, near);
        }
        let cases = values
            .iter()
            .map(|&value| (value as i64, block_call(&edges[self.choices.count(edges.len() - 1)])));
        let cases: Vec<_> = cases.collect();
        self.b.switch(operand, block_call(&edges[0]), &cases);
    }

    fn indirect_branch(&mut self, mut edges: Vec<Edge>) {
        edges.sort_by_key(|&(block, _)| block);
        edges.dedup_by_key(|&mut (block, _)| block);
        let mut numbers: Vec<_> = edges.iter().map(|&(block, _)| self.b.block_address(block)).collect();
        let uses_table = numbers.iter().any(|&number| is_in_labels(number)) && self.choices.one_in(2);
        numbers.retain(|&number| !uses_table || is_in_labels(number));
        let mut address = None;
        for number in numbers {
            let own = self.b.int(I64, if uses_table { LABEL_COUNT - number } else { number });
            address = Some(address.map_or(own, |other| {
                let condition = self.condition();
                self.b.select(condition, own, other)
            }));
        }
        let targets: Vec<_> = edges.iter().map(block_call).collect();
        let mut address = address.expect("there is a target");
        if uses_table {
            let table = self.b.address_of(LABELS);
            address = self.b.load(I64, Address::new(table, 0).with_index(address, 3));
        }
        self.b.indirect_branch(address, &targets);
    }

    /// A block that nothing reaches, and that gives a live one a further predecessor.
    fn dead_block(&mut self, labels: &[Label]) {
        let block = self.b.block();
        self.b.switch_to(block);
        self.statements(&[3]);
        match labels.len() {
            0 => self.b.unreachable(),
            count => {
                let target = &labels[self.choices.count(count - 1)];
                self.terminator(&[target], false);
            }
        }
    }

    /// An `if`, whose `else` is a block or only an edge.
    pub(super) fn conditional(&mut self) {
        let (join, then) = (self.label(), self.b.block());
        let otherwise = self.choices.one_in(2).then(|| self.b.block());
        let skip = otherwise.map_or_else(|| self.edge(&join), |block| (block, Vec::new()));
        let condition = self.condition();
        match self.choices.one_in(2) {
            true => self.b.branch(condition, block_call(&skip), then),
            false => self.b.branch(condition, then, block_call(&skip)),
        }
        for arm in std::iter::once(then).chain(otherwise) {
            self.b.switch_to(arm);
            self.nested(|g| {
                g.inner_statements();
                g.terminator(&[&join], false);
            });
        }
        self.b.switch_to(join.block);
        join.params.iter().for_each(|&param| self.define(param));
    }

    /// A way out of the function that is seldom or never taken.
    pub(super) fn side_exit(&mut self) {
        let code = TrapCode::user(self.choices.up_to(u16::MAX.into()) as u16);
        let kind = self.choices.up_to(if self.options.exceptions { 9 } else { 5 });
        let condition = match kind {
            0 => {
                let condition = self.rare_condition();
                return self.b.trap_if(condition, code);
            }
            1 if self.interface.signature.context().is_some() => return self.stack_check(),
            2 => self.impossible_condition(),
            6.. if self.choices.one_in(2) => self.condition(),
            _ => self.rare_condition(),
        };
        let (exit, next) = (self.b.block(), self.b.block());
        if self.choices.one_in(2) {
            self.b.set_cold(exit);
        }
        self.b.branch(condition, exit, next);
        self.b.switch_to(exit);
        self.nested(|g| match kind {
            2 => g.b.unreachable(),
            3 => {
                g.record();
                g.b.trap(code);
            }
            6.. => g.throw(next),
            _ => g.leave(),
        });
        self.b.switch_to(next);
    }

    fn impossible_condition(&mut self) -> Value {
        let value = self.variable_value(Type::I64);
        self.b.icmp(IntCondition::Ult, value, value)
    }

    fn stack_check(&mut self) {
        if self.choices.one_in(2) {
            let exhausted = self.b.stack_exhausted(self.choices.pick(&[0, 8]));
            self.define(exhausted);
        } else {
            self.b.check_stack(if self.choices.one_in(20) { 8 } else { 0 }, Failure::Trap);
        }
    }
}
