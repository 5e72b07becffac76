//! Records which values stand for others, until one sweep changes their uses.

use super::Graph;
use crate::entity::Entity;
use crate::ir::{Block, Value};

/// By value, the bits in which its replacement differs from it. The last entry is zero, and serves every later
/// value and [`Value::NONE`] too, so a look-up has no branch to mispredict and a new value needs no entry.
pub(super) struct Replacements(Vec<u32>);

impl Default for Replacements {
    fn default() -> Self {
        Self(vec![0])
    }
}

impl Replacements {
    #[inline]
    fn of(&self, value: Value) -> Value {
        Value(value.0 ^ self.0[value.index().min(self.0.len() - 1)])
    }
}

impl Graph {
    /// Makes `new` stand for `old`, everywhere once [`Self::apply_replacements`] has run.
    #[inline]
    pub(in crate::opt) fn replace(&mut self, old: Value, new: Value) {
        if old.index() + 1 >= self.replacements.0.len() {
            self.replacements.0.resize(self.tables.nodes.len() + 1, 0);
        }
        self.replacements.0[old.index()] = old.0 ^ self.resolve(new).0;
        self.are_params_merged = false;
    }

    /// The value that now stands for `value`.
    #[inline]
    pub(in crate::opt) fn resolve(&mut self, mut value: Value) -> Value {
        while self.replacements.of(value) != value {
            let next = self.replacements.of(self.replacements.of(value));
            self.replacements.0[value.index()] = value.0 ^ next.0;
            value = next;
        }
        value
    }

    pub(in crate::opt) fn apply_replacements(&mut self) {
        if self.replacements.0.len() == 1 {
            return;
        }
        (0..self.replacements.0.len() - 1).for_each(|index| self.resolve_fully(Value::new(index)));
        let replace = |value: &mut Value| *value = self.replacements.of(*value);
        let nodes = &mut self.tables.nodes;
        self.tables.value_pool.iter_mut().for_each(replace);
        for block in self.blocks.iter_mut() {
            block.insts.iter().for_each(|&inst| nodes[inst].args.iter_mut().for_each(replace));
            block.edges.iter_mut().for_each(|link| link.args.iter_mut().for_each(replace));
        }
        self.forget_replacements();
    }

    #[inline]
    fn resolve_fully(&mut self, value: Value) {
        let first = self.replacements.of(value);
        if self.replacements.of(first) != first {
            self.replacements.0[value.index()] = value.0 ^ self.resolve(first).0;
        }
    }

    /// For a pass that visits definitions before their uses, and so never replaces a replacement. It updates each
    /// instruction and each block's edges as it comes to them, and calls [`Self::forget_replacements`] at its end.
    #[inline]
    pub(in crate::opt) fn update_operands(&mut self, inst: Value) {
        let replace = |value: &mut Value| *value = self.replacements.of(*value);
        let args = &mut self.tables.nodes[inst].args;
        // A store to part of the node would stall the next load of all of it.
        if args.iter().fold(false, |is_stale, &arg| is_stale | (self.replacements.of(arg) != arg)) {
            args.iter_mut().for_each(replace);
        }
        if let Some(span) = self.tables.pooled_operands(inst) {
            self.tables.value_pool[span.range()].iter_mut().for_each(replace);
        }
    }

    /// See [`Self::update_operands`].
    #[inline]
    pub(in crate::opt) fn update_edge_args(&mut self, block: Block) {
        for link in &mut self.blocks[block].edges {
            link.args.iter_mut().for_each(|arg| *arg = self.replacements.of(*arg));
        }
    }

    pub(in crate::opt) fn forget_replacements(&mut self) {
        self.replacements.0.clear();
        self.replacements.0.push(0);
    }
}
