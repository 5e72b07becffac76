//! The ways in which a reduction simplifies a function.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Predecessors;
use crate::entity::EntityVec;
use crate::ir::edit::Editor;
use crate::ir::{Block, Constant, Edge, Function, Node, Opcode, Slot, Value};

/// A simplification. Its place is an instruction or a parameter.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rule {
    /// Makes the whole function return zeros. The place is the entry's terminator.
    Empty,
    /// Makes a terminator return zeros.
    Return,
    /// Makes a terminator jump along its first edge, or its last.
    TakeFirstEdge,
    TakeLastEdge,
    /// Drops an instruction or a block's parameter, and makes its results zeros.
    Zero,
    /// Uses an instruction's first operand of the same type in place of its result.
    Bypass,
    /// Puts the block that only this jump reaches in its place.
    Merge,
}

impl Rule {
    pub const ALL: [Self; 7] = [
        Self::Empty,
        Self::Return,
        Self::TakeFirstEdge,
        Self::TakeLastEdge,
        Self::Zero,
        Self::Bypass,
        Self::Merge,
    ];

    pub fn places(self, function: &Function) -> Vec<Value> {
        let (mut places, predecessors) = (Vec::new(), Predecessors::new(function));
        for block in function.blocks() {
            let (last, edges) = (function.terminator(block), function.edges(block));
            let opcode = function.node(last).opcode;
            let is_zero = |&value: &Value| function.node(value).constant() == Some(Constant::Bits(0));
            let returns_zeros = opcode == Opcode::Return && function.operands(last).iter().all(is_zero);
            let body = function.insts(block).iter().copied();
            let body = body.filter(|&inst| inst != last && function.node(inst).opcode != Opcode::LandingPad);
            let applies_to_last = match self {
                Self::Empty => block == Function::ENTRY && (function.insts.len() > 1 || !returns_zeros),
                Self::Return => !returns_zeros,
                Self::TakeFirstEdge => edges.len() > 1,
                Self::TakeLastEdge => edges.len() > 1 && opcode != Opcode::Invoke,
                Self::Merge => opcode == Opcode::Jump && predecessors.of(edges[0].target).len() == 1,
                Self::Zero => {
                    places.extend(function.params(block).iter().filter(|_| block != Function::ENTRY));
                    places.extend(body);
                    false
                }
                Self::Bypass => {
                    places.extend(body.filter(|&inst| like_operand(function, inst).is_some()));
                    false
                }
            };
            places.extend(applies_to_last.then_some(last));
        }
        places
    }

    /// A copy with the rule applied at `places`, less the blocks and slots that are then out of use.
    pub fn apply(self, source: &Function, places: &FxHashSet<Value>) -> Function {
        let mut editor = Editor::new(source.clone());
        editor.function.blocks.clear();
        editor.function.slots.clear();
        let mut rewrite = Rewrite {
            rule: self,
            source,
            places,
            editor,
            blocks: EntityVec::filled(source.blocks.len(), None),
            waiting: VecDeque::new(),
            replacements: FxHashMap::default(),
            slots: FxHashMap::default(),
        };
        rewrite.copy_of(Function::ENTRY);
        while let Some((block, copy)) = rewrite.waiting.pop_front() {
            rewrite.editor.open(copy);
            rewrite.copy_block(block);
        }
        rewrite.editor.function
    }
}

fn like_operand(function: &Function, inst: Value) -> Option<Value> {
    let ty = function.node(inst).ty.filter(|_| function.results(inst).len() == 1)?;
    function.operands(inst).iter().copied().find(|&operand| function.ty(operand) == ty)
}

/// A block is copied after some edge to it has been, so each definition is met before its uses.
struct Rewrite<'a> {
    rule: Rule,
    source: &'a Function,
    places: &'a FxHashSet<Value>,
    editor: Editor,
    blocks: EntityVec<Block, Option<Block>>,
    waiting: VecDeque<(Block, Block)>,
    replacements: FxHashMap<Value, Value>,
    slots: FxHashMap<Slot, Value>,
}

impl Rewrite<'_> {
    fn copy_block(&mut self, mut block: Block) {
        let source = self.source;
        loop {
            let (last, edges) = (source.terminator(block), source.edges(block));
            let rule = self.places.contains(&last).then_some(self.rule);
            if rule != Some(Rule::Empty) {
                source
                    .insts(block)
                    .iter()
                    .filter(|&&inst| inst != last)
                    .for_each(|&inst| self.copy_inst(inst));
            }
            let taken = match rule {
                Some(Rule::Merge) => {
                    block = edges[0].target;
                    for (&param, &arg) in source.params(block).iter().zip(source.edge_args(&edges[0])) {
                        let arg = self.value(arg);
                        self.replacements.insert(param, arg);
                    }
                    continue;
                }
                Some(Rule::TakeFirstEdge) => edges[0],
                Some(Rule::TakeLastEdge) => edges[edges.len() - 1],
                Some(_) => {
                    let zeros: Vec<_> = source
                        .signature
                        .results()
                        .iter()
                        .map(|result| self.editor.number(result.ty(), 0))
                        .collect();
                    return self.editor.ret(&zeros);
                }
                None => {
                    self.copy_operands(last);
                    let edges: Vec<_> = edges.iter().map(|edge| self.copy_edge(edge)).collect();
                    return self.editor.close(last, &edges);
                }
            };
            source.results(last).for_each(|result| self.make_zero(result));
            let edge = self.copy_edge(&taken);
            return self.editor.close_with(Node::new(Opcode::Jump, None, &[]), &[edge]);
        }
    }

    fn copy_inst(&mut self, inst: Value) {
        if !self.places.contains(&inst) {
            self.copy_operands(inst);
            self.editor.keep(inst);
        } else if let Some(operand) = like_operand(self.source, inst).filter(|_| self.rule == Rule::Bypass) {
            let operand = self.value(operand);
            self.replacements.insert(inst, operand);
        } else {
            self.source.results(inst).for_each(|result| self.make_zero(result));
        }
    }

    fn copy_operands(&mut self, inst: Value) {
        let copies: Vec<_> = self.source.operands(inst).iter().map(|&operand| self.value(operand)).collect();
        let mut copies = copies.into_iter();
        self.editor.map_operands(inst, |_, operand| copies.next().unwrap_or(operand));
    }

    fn copy_edge(&mut self, edge: &Edge) -> Edge {
        let (places, source) = (self.places, self.source);
        let bindings = source.params(edge.target).iter().zip(source.edge_args(edge));
        let args: Vec<_> =
            bindings.filter(|(param, _)| !places.contains(param)).map(|(_, &arg)| self.value(arg)).collect();
        let target = self.copy_of(edge.target);
        self.editor.edge(target, &args)
    }

    fn copy_of(&mut self, block: Block) -> Block {
        if let Some(copy) = self.blocks[block] {
            return copy;
        }
        let copy = self.editor.block();
        let (dropped, kept): (Vec<_>, Vec<_>) =
            self.source.params(block).iter().partition(|it| self.places.contains(it));
        dropped.into_iter().for_each(|param| self.make_zero(param));
        self.editor.turn_into_params(copy, kept);
        self.editor.function.blocks[copy].cold = self.source.is_cold(block);
        self.blocks[block] = Some(copy);
        self.waiting.push_back((block, copy));
        copy
    }

    fn make_zero(&mut self, value: Value) {
        self.editor.function.nodes[value] = Node::from_constant(self.source.ty(value), Constant::Bits(0));
    }

    fn value(&mut self, value: Value) -> Value {
        let Some(Constant::Slot(slot)) = self.source.node(value).constant() else {
            return self.replacements.get(&value).copied().unwrap_or(value);
        };
        let data = self.source.slots[slot];
        *self.slots.entry(slot).or_insert_with(|| self.editor.slot(data.size, data.align, data.kind))
    }
}
