//! Restores SSA form for something that has several definitions.
//!
//! To find what reaches the start of a block, walk up while there is one predecessor. At a join, add a
//! parameter, and ask the same of each predecessor later (Braun and others, 2013). The walk covers just the
//! blocks in which the value is live. Parameters that turn out to merge nothing are another pass's to remove.
//! Many values that are live in many blocks would make that quadratic, so past a budget the graph is abandoned.

use rustc_hash::FxHashMap;

use super::{Graph, Shape};
use crate::entity::EntityVec;
use crate::ir::{Block, Type, Value};

/// The search may pass this many blocks and edges for each value of the graph, and `FREE_STEPS` more.
const STEPS_PER_VALUE: usize = 64;
const FREE_STEPS: usize = 50_000;

/// A value that takes over from `original` at the end of `block`.
#[derive(Clone, Copy)]
pub(in crate::opt) struct Definition {
    pub original: Value,
    pub block: Block,
    pub value: Value,
}

/// Finds the values of variables, which are numbers that its user chooses.
pub(in crate::opt) struct Reacher<'a> {
    shape: &'a Shape,
    at_end: FxHashMap<(u32, Block), Value>,
    at_start: FxHashMap<(u32, Block), Value>,
    /// The parameters that have no arguments yet, in the order in which they were added.
    unbound: Vec<(u32, Block, Type)>,
    path: Vec<Block>,
    steps_left: usize,
}

impl<'a> Reacher<'a> {
    pub fn new(graph: &Graph, shape: &'a Shape) -> Self {
        Self {
            shape,
            at_end: FxHashMap::default(),
            at_start: FxHashMap::default(),
            unbound: Vec::new(),
            path: Vec::new(),
            steps_left: FREE_STEPS + STEPS_PER_VALUE * graph.value_count(),
        }
    }

    /// Says what a variable is at the end of a block, so far. A block's last word must come before any
    /// question about a block that it dominates.
    pub fn define(&mut self, variable: u32, block: Block, value: Value) {
        self.at_end.insert((variable, block), value);
    }

    /// A variable's latest value in a block. It is zero where nothing defines it.
    pub fn latest(&mut self, graph: &mut Graph, variable: u32, ty: Type, block: Block) -> Value {
        match self.at_end.get(&(variable, block)) {
            Some(&value) => value,
            None => self.at_start(graph, variable, ty, block),
        }
    }

    pub fn at_start(&mut self, graph: &mut Graph, variable: u32, ty: Type, mut block: Block) -> Value {
        let value = loop {
            if let Some(&known) = self.at_start.get(&(variable, block)) {
                break known;
            }
            self.path.push(block);
            let incoming = self.shape.predecessors.of(block);
            self.steps_left = self.steps_left.saturating_sub(incoming.len());
            graph.is_abandoned |= self.steps_left == 0;
            match if graph.is_abandoned { &[] } else { incoming } {
                [] => break graph.number(ty, 0),
                [only] => block = only.from,
                _ => {
                    self.unbound.push((variable, block, ty));
                    break graph.add_param(block, ty);
                }
            }
            if let Some(&defined) = self.at_end.get(&(variable, block)) {
                break defined;
            }
        };
        self.at_start.extend(self.path.drain(..).map(|block| ((variable, block), value)));
        value
    }

    /// Gives the new parameters their arguments, once every definition is known.
    pub fn finish(mut self, graph: &mut Graph) {
        let mut next = 0;
        while let Some(&(variable, block, ty)) = self.unbound.get(next) {
            for &incoming in self.shape.predecessors.of(block) {
                let arg = self.latest(graph, variable, ty, incoming.from);
                graph.link_mut(incoming).args.push(arg);
            }
            next += 1;
        }
    }
}

impl Graph {
    /// Makes each use of an original value, outside its own block, a use of whichever definition reaches it.
    pub(in crate::opt) fn merge_definitions(&mut self, definitions: &[Definition]) {
        if definitions.is_empty() {
            return;
        }
        let mut own_blocks: EntityVec<Value, Option<Block>> = self.per_value(None);
        let homes = self.homes();
        let shape = Shape::of(self);
        let mut reacher = Reacher::new(self, &shape);
        for &Definition { original, block, value } in definitions {
            if own_blocks[original].replace(homes[original]).is_none() {
                reacher.define(original.0, homes[original], original);
            }
            reacher.define(original.0, block, value);
        }
        for &block in shape.blocks() {
            let mut reaching = |graph: &mut Self, value: Value| match own_blocks.get(value.0 as usize) {
                Some(&Some(own)) if own != block => reacher.at_start(graph, value.0, graph.ty(value), block),
                _ => value,
            };
            for index in 0..self.blocks[block].insts.len() {
                self.map_operands(self.blocks[block].insts[index], &mut reaching);
            }
            self.map_edge_args(block, &mut reaching);
        }
        reacher.finish(self);
    }

    /// Copies a block that has only plain instructions, and notes the definitions that this adds.
    pub(in crate::opt) fn duplicate_block(
        &mut self,
        block: Block,
        definitions: &mut Vec<Definition>,
    ) -> Block {
        self.may_simplify = true;
        let (model, copy) = (self.blocks[block].clone(), self.add_block());
        let mut copies = FxHashMap::default();
        let mut note = |copies: &mut FxHashMap<_, _>, original, value| {
            copies.insert(original, value);
            definitions.push(Definition { original, block: copy, value });
        };
        for &param in &model.params {
            let value = self.add_param(copy, self.ty(param));
            note(&mut copies, param, value);
        }
        for &inst in &model.insts {
            let value = self.append(copy, *self.node(inst), self.origin(inst));
            self.map_operands(value, |_, operand| copies.get(&operand).copied().unwrap_or(operand));
            for result in self.tables.results(inst) {
                let value =
                    if result == inst { value } else { self.add_node(*self.node(result), self.origin(inst)) };
                note(&mut copies, result, value);
            }
        }
        (self.blocks[copy].edges, self.blocks[copy].is_cold) = (model.edges, model.is_cold);
        self.map_edge_args(copy, |_, arg| copies.get(&arg).copied().unwrap_or(arg));
        copy
    }

    /// Whether [`Self::duplicate_block`] can copy a block, and it has at most `limit` instructions.
    pub(in crate::opt) fn is_duplicable(&self, block: Block, limit: usize) -> bool {
        let is_plain = |&inst: &Value| {
            self.tables.pooled_operands(inst).is_none()
                && self.node(inst).opcode != crate::ir::Opcode::LandingPad
        };
        self.blocks[block].insts.len() <= limit && self.blocks[block].insts.iter().all(is_plain)
    }
}
