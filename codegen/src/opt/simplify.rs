//! One walk of the dominator tree that folds, numbers values, folds branches and forwards loads.
//!
//! A table maps each pure node to its latest instance, which serves if its block dominates the current one.
//! In preorder an entry that fails that test can never serve again, so nothing is ever taken out. What a
//! branch or a check proves goes into the same table. The contents of memory are a short list that flows
//! along edges, and is empty at a loop's header.

use rustc_hash::FxHashMap;

use super::graph::{Graph, Shape};
use super::memory::{Extent, changes_unknown_memory, is_plain_access};
use super::rules::{self, Rewritten};
use super::{Library, Referent};
use crate::analysis::{Dominators, Incoming};
use crate::entity::{Entity, EntityVec, Span};
use crate::ir::{Block, Constant, Effect, Format, IntCondition, Node, Opcode, Type, Value};

/// How many places in memory are remembered at once.
const MAX_KNOWN_PLACES: usize = 16;

pub(super) fn simplify(graph: &mut Graph, library: &mut dyn Library) {
    if graph.simplified_at == Some(graph.revision()) {
        return;
    }
    let shape = Shape::of(graph);
    graph.note_passed_values();
    let dominators = shape.dominators();
    let mut pass = Simplifier {
        shape: &shape,
        dominators,
        library,
        instances: FxHashMap::with_capacity_and_hasher(graph.value_count() / 3, Default::default()),
        truths: graph.per_value(None),
        numbers: FxHashMap::default(),
        booleans: [0, 1].map(|bit| graph.number(Type::I8, bit)),
        memory: Vec::with_capacity(MAX_KNOWN_PLACES),
        memory_pool: Vec::with_capacity(4 * shape.blocks().len()),
        memory_after: graph.per_block(None),
        block: Block(0),
        graph,
    };
    dominators.preorder(shape.blocks()).into_iter().for_each(|block| pass.visit(block));
    graph.apply_replacements();
    graph.simplified_at = Some(graph.revision());
}

struct Simplifier<'a> {
    graph: &'a mut Graph,
    shape: &'a Shape,
    dominators: &'a Dominators,
    library: &'a mut dyn Library,
    instances: FxHashMap<Node, (Value, Block)>,
    /// Whether a value is other than zero, from a block on.
    truths: EntityVec<Value, Option<(bool, Block)>>,
    /// The number that a value has been found equal to, from a block on.
    numbers: FxHashMap<Value, (Value, Block)>,
    booleans: [Value; 2],
    memory: Vec<(Extent, Value)>,
    memory_pool: Vec<(Extent, Value)>,
    memory_after: EntityVec<Block, Option<Span>>,
    block: Block,
}

impl Simplifier<'_> {
    fn visit(&mut self, block: Block) {
        self.block = block;
        self.enter();
        let mut insts = std::mem::take(&mut self.graph.blocks[block].insts);
        insts.retain(|inst| self.keep(*inst));
        self.graph.blocks[block].insts = insts;

        let terminator = self.graph.terminator(block);
        if matches!(self.graph.node(terminator).opcode.format(), Format::Branch | Format::Switch)
            && let Some(edge) = rules::taken_edge(self.graph, self.graph.node(terminator))
        {
            self.graph.keep_only_edge(block, edge);
        } else if self.graph.node(terminator).opcode == Opcode::Assume
            && self.library.is_invalid(self.graph.referents[self.graph.node(terminator).symbol().index()])
        {
            self.graph.keep_only_edge(block, 1);
            self.memory.clear();
        }
        if !self.graph.blocks[block].edges.is_empty() {
            self.memory_after[block] = Some(Span::append(&mut self.memory_pool, self.memory.iter().copied()));
        }
    }

    fn enter(&mut self) {
        let incoming = self.shape.predecessors.of(self.block);
        if let [only] = incoming
            && self.graph.ends_with_branch(only.from)
        {
            self.learn(self.graph.node(self.graph.terminator(only.from)).args[0], only.edge == 0);
        }
        self.memory.clear();
        // An assumption fails because another thread is changing something.
        let is_diverted = |edge: &Incoming| {
            edge.edge == 1 && self.graph.node(self.graph.terminator(edge.from)).opcode == Opcode::Assume
        };
        let mut states = incoming.iter().map(|edge| {
            self.memory_after[edge.from]
                .filter(|_| !is_diverted(edge))
                .unwrap_or_default()
                .of(&self.memory_pool)
        });
        self.memory.extend(states.next().unwrap_or_default());
        while let Some(other) = states.next().filter(|_| !self.memory.is_empty()) {
            self.memory.retain(|known| other.contains(known));
        }
    }

    /// Notes that from here on a condition is, or is not, other than zero.
    fn learn(&mut self, condition: Value, holds: bool) {
        if let Some(truth) = self.truths.get_mut(condition.index()) {
            *truth = Some((holds, self.block));
        }
        if let node @ &Node { opcode: Opcode::ICmp, args: [value, number, _], .. } =
            self.graph.node(condition)
            && node.int_condition() == if holds { IntCondition::Eq } else { IntCondition::Ne }
            && self.graph.bits(number).is_some()
        {
            self.numbers.insert(value, (number, self.block));
        }
        // The comparison itself is in the table already, and leads to its truth.
        if let Some(inverse) = rules::inverse(self.graph.node(condition)) {
            self.instances.insert(inverse, (self.booleans[usize::from(!holds)], self.block));
        }
    }

    /// Simplifies an instruction, and says whether it is still needed.
    #[inline]
    fn keep(&mut self, inst: Value) -> bool {
        self.graph.map_operands(inst, Graph::resolve);
        let mut node = *self.graph.node(inst);
        match node.opcode {
            Opcode::Branch | Opcode::Select | Opcode::TrapIf => node.args[0] = self.condition(node.args[0]),
            Opcode::Switch => node.args[0] = self.proven(node.args[0]),
            Opcode::ICmp => self.use_proofs(&mut node),
            _ => {}
        }
        let node = match rules::rewrite(self.graph, node) {
            Rewritten::Value(value) => return self.replaced(inst, value),
            Rewritten::Node(node) => node,
        };
        *self.graph.node_mut(inst) = node;
        match node.opcode.format() {
            _ if changes_unknown_memory(&node) => self.memory.clear(),
            Format::Load | Format::Store if is_plain_access(&node) => return self.keep_access(inst, &node),
            Format::TrapIf if self.graph.bits(node.args[0]) == Some(0) => return false,
            Format::TrapIf => self.learn(node.args[0], false),
            Format::Overflow => return self.keep_overflow(inst, &node),
            format if format == Format::Division || node.effect() == Effect::Pure => {
                let (known, home) = self.instances.entry(node).or_insert((inst, self.block));
                if *known != inst && self.dominators.dominates(*home, self.block) {
                    let known = *known;
                    return self.replaced(inst, known);
                }
                (*known, *home) = (inst, self.block);
            }
            _ => {}
        }
        true
    }

    fn replaced(&mut self, inst: Value, value: Value) -> bool {
        self.graph.replace(inst, value);
        false
    }

    /// The number that a value is known to be here, or else the value.
    fn proven(&self, value: Value) -> Value {
        let known =
            self.numbers.get(&value).filter(|&&(_, from)| self.dominators.dominates(from, self.block));
        known.map_or(value, |&(number, _)| number)
    }

    /// Lets a comparison with a number fold, if an earlier test has decided it.
    fn use_proofs(&mut self, comparison: &mut Node) {
        let [value, number, _] = comparison.args;
        let Some(bits) = self.graph.bits(number) else { return };
        comparison.args[0] = self.proven(value);
        if bits == 0 && matches!(comparison.int_condition(), IntCondition::Eq | IntCondition::Ne) {
            let condition = self.condition(value);
            if let Some(truth) = self.graph.bits(condition) {
                comparison.args[0] = self.graph.number(self.graph.ty(value), truth);
            }
        }
    }

    /// The simplest value that is zero exactly when `value` is.
    fn condition(&mut self, mut value: Value) -> Value {
        if let Node { opcode: Opcode::ZExt | Opcode::SExt, args: [narrow, ..], .. } = *self.graph.node(value)
        {
            value = narrow;
        }
        match self.truths.get(value.index()) {
            Some(&Some((holds, from))) if self.dominators.dominates(from, self.block) => {
                self.booleans[usize::from(holds)]
            }
            _ => value,
        }
    }

    fn keep_overflow(&mut self, inst: Value, node: &Node) -> bool {
        let (Some(a), Some(b)) = (self.graph.bits(node.args[0]), self.graph.bits(node.args[1])) else {
            return true;
        };
        let ty = self.graph.ty(inst);
        let [result, flag] =
            crate::ir::interpret::arithmetic::overflowing(node.opcode, ty, a.into(), b.into());
        let (result, flag) = (self.graph.number(ty, result as u64), self.graph.number(Type::I8, flag as u64));
        self.graph.replace(Value(inst.0 + 1), flag);
        self.replaced(inst, result)
    }

    fn keep_access(&mut self, inst: Value, node: &Node) -> bool {
        let extent = Extent::of(self.graph, node);
        let known = self.memory.iter().find(|(place, _)| place.is_same(&extent)).copied();
        // C may reuse memory as another type, so a store is not dropped on the word of an alias class.
        let is_certain = known.is_some_and(|(place, _)| place.alias_class == 0);
        let known = known.map(|(_, value)| value);
        let contents = if node.opcode == Opcode::Store {
            if is_certain && known == Some(node.args[0]) {
                return false;
            }
            self.memory.retain(|(place, _)| !place.may_overlap(&extent, self.graph));
            node.args[0]
        } else {
            let ty = self.graph.ty(inst);
            if let Some(value) =
                known.filter(|&value| self.graph.ty(value) == ty).or_else(|| self.constant_load(node))
            {
                return self.replaced(inst, value);
            }
            if let Some(value) = known.filter(|&value| ty != Type::Ref && self.graph.ty(value) != Type::Ref) {
                *self.graph.node_mut(inst) = Node::new(Opcode::Bitcast, Some(ty), &[value]);
                return true;
            }
            inst
        };
        if self.memory.len() == MAX_KNOWN_PLACES {
            self.memory.remove(0);
        }
        self.memory.push((extent, contents));
        true
    }

    /// What a load from read-only data gives.
    fn constant_load(&mut self, node: &Node) -> Option<Value> {
        let (ty, address) = (node.ty.filter(|ty| ty.is_int() || ty.is_float())?, node.address());
        let (referent, start) =
            constant_place(self.graph, address.base, address.offset).filter(|_| address.index.is_none())?;
        let bytes = self.library.constant_bytes(referent)?.get(start..)?.get(..ty.bytes() as usize)?;
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Some(self.graph.number(ty, bits))
    }
}

/// The thing that an address lies in and the offset within it, if the base is a symbol's address.
pub(super) fn constant_place(graph: &Graph, base: Value, offset: i32) -> Option<(Referent, usize)> {
    let Constant::Symbol(symbol, start) = graph.node(base).constant()? else { return None };
    Some((graph.referents[symbol.index()], start.checked_add(offset.into())?.try_into().ok()?))
}
