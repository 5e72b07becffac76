//! One walk of the dominator tree that folds, numbers values, folds branches and forwards loads.
//!
//! A table maps each pure node to its latest instance, which serves if its block dominates the current one.
//! In preorder an entry that fails that test can never serve again, so nothing is ever taken out. What a
//! branch or a check proves about a value is kept likewise. The contents of memory are a short list that flows
//! along edges, and is empty at a loop's header.

use rustc_hash::FxHashMap;

use super::graph::{Graph, Shape};
use super::memory::{Extent, changes_unknown_memory, is_plain_access};
use super::rules::{self, Rewritten};
use super::{Library, Referent};
use crate::analysis::{Dominators, Incoming};
use crate::entity::{Entity, EntityVec, Span};
use crate::ir::{Block, Constant, Effect, Format, IntCondition, Node, NodeKey, Opcode, Type, Value};
use crate::reuse::Reuse;

/// How many places in memory are remembered at once.
const MAX_KNOWN_PLACES: usize = 16;

pub(super) fn simplify(graph: &mut Graph, library: &mut dyn Library) {
    if !std::mem::take(&mut graph.may_simplify) {
        return;
    }
    let shape = Shape::of(graph);
    graph.note_passed_values();
    let dominators = shape.dominators();
    let SimplifyBuffers { mut proofs, memory, mut memory_pool, mut memory_after } =
        std::mem::take(&mut graph.simplify_buffers);
    proofs.refill(graph.value_count(), Proof::default());
    memory_pool.restart(4 * shape.blocks().len());
    memory_after.refill(graph.blocks.len(), None);
    let mut pass = Simplifier {
        shape: &shape,
        dominators,
        library,
        instances: FxHashMap::with_capacity_and_hasher(graph.value_count() / 3, Default::default()),
        proofs,
        booleans: [0, 1].map(|bit| graph.number(Type::I8, bit)),
        memory,
        memory_pool,
        memory_after,
        block: Block(0),
        graph,
    };
    dominators.preorder(shape.blocks()).into_iter().for_each(|block| pass.visit(block));
    let Simplifier { proofs, memory, memory_pool, memory_after, .. } = pass;
    graph.simplify_buffers = SimplifyBuffers { proofs, memory, memory_pool, memory_after };
    graph.forget_replacements();
}

/// The memory that the pass reuses.
#[derive(Default)]
pub(super) struct SimplifyBuffers {
    proofs: EntityVec<Value, Proof>,
    memory: Vec<(Extent, Value)>,
    memory_pool: Vec<(Extent, Value)>,
    memory_after: EntityVec<Block, Option<Span>>,
}

/// What a test has shown about a value. Each part holds from its block on.
#[derive(Clone, Copy, Default)]
struct Proof {
    /// Whether it is other than zero.
    truth: Option<(bool, Block)>,
    /// The number that it is equal to.
    number: Option<(Value, Block)>,
}

struct Simplifier<'a> {
    graph: &'a mut Graph,
    shape: &'a Shape,
    dominators: &'a Dominators,
    library: &'a mut dyn Library,
    /// A comparison shares its entry with its inverse.
    instances: FxHashMap<NodeKey, (Value, Block)>,
    proofs: EntityVec<Value, Proof>,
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
        self.simplify_insts();
        self.graph.update_edge_args(block);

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

    fn simplify_insts(&mut self) {
        let (mut insts, mut kept) = (std::mem::take(&mut self.graph.blocks[self.block].insts), 0);
        let list = &mut insts[..];
        for index in 0..list.len() {
            list[kept] = list[index];
            kept += usize::from(self.keep(list[kept]));
        }
        insts.truncate(kept);
        self.graph.blocks[self.block].insts = insts;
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
        if let Some(proof) = self.proofs.get_mut(condition.index()) {
            proof.truth = Some((holds, self.block));
        }
        if let node @ &Node { opcode: Opcode::ICmp, args: [value, number, _], .. } =
            self.graph.node(condition)
            && node.int_condition() == if holds { IntCondition::Eq } else { IntCondition::Ne }
            && self.graph.bits(number).is_some()
            && let Some(proof) = self.proofs.get_mut(value.index())
        {
            proof.number = Some((number, self.block));
        }
    }

    /// Simplifies an instruction, and says whether it is still needed.
    #[inline]
    fn keep(&mut self, inst: Value) -> bool {
        self.graph.update_operands(inst);
        self.use_proofs(inst);
        let mut node = *self.graph.node(inst);
        match rules::rewrite(self.graph, &node) {
            Some(Rewritten::Value(value)) => return self.replaced(inst, value),
            Some(Rewritten::Node(simpler)) => (node, *self.graph.node_mut(inst)) = (simpler, simpler),
            None => {}
        }
        match node.opcode.format() {
            _ if changes_unknown_memory(&node) => self.memory.clear(),
            Format::Load | Format::Store if is_plain_access(&node) => return self.keep_access(inst, &node),
            Format::TrapIf if self.graph.bits(node.args[0]) == Some(0) => return false,
            Format::TrapIf => self.learn(node.args[0], false),
            Format::Overflow => return self.keep_overflow(inst, &node),
            Format::IntCompare | Format::FloatCompare => return self.keep_comparison(inst, &node),
            format if format == Format::Division || node.effect() == Effect::Pure => {
                let (known, home) = self.instances.entry(node.key()).or_insert((inst, self.block));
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

    fn keep_comparison(&mut self, inst: Value, node: &Node) -> bool {
        let key = rules::inverse(node).map_or(node.key(), |inverse| inverse.key().min(node.key()));
        let entry = self.instances.entry(key).or_insert((inst, self.block));
        let (known, home) = *entry;
        if known == inst || !self.dominators.dominates(home, self.block) {
            *entry = (inst, self.block);
            return true;
        }
        if self.graph.node(known) == node {
            return self.replaced(inst, known);
        }
        self.truth(known).is_none_or(|holds| self.replaced(inst, self.booleans[usize::from(!holds)]))
    }

    fn replaced(&mut self, inst: Value, value: Value) -> bool {
        self.graph.replace(inst, value);
        false
    }

    /// The number that a value is known to be here, or else the value.
    fn proven(&self, value: Value) -> Value {
        let known = self.proofs.get(value.index()).and_then(|proof| proof.number);
        known
            .filter(|&(_, from)| self.dominators.dominates(from, self.block))
            .map_or(value, |(number, _)| number)
    }

    /// Whether a value is other than zero, if that is known here.
    #[inline]
    fn truth(&self, value: Value) -> Option<bool> {
        let (holds, from) = self.proofs.get(value.index())?.truth?;
        self.dominators.dominates(from, self.block).then_some(holds)
    }

    /// Lets a test fold, if an earlier one has decided it.
    #[inline]
    fn use_proofs(&mut self, inst: Value) {
        let node = self.graph.node(inst);
        let tested = node.args[0];
        let simpler = match node.opcode {
            Opcode::Branch | Opcode::Select | Opcode::TrapIf => self.condition(tested),
            Opcode::Switch => self.proven(tested),
            Opcode::ICmp => self.compared(tested, node.int_condition(), node.args[1]),
            _ => return,
        };
        if simpler != tested {
            self.graph.node_mut(inst).args[0] = simpler;
        }
    }

    /// A number that compares with `other` as `value` does, if one is known, or else the value.
    fn compared(&mut self, value: Value, relation: IntCondition, other: Value) -> Value {
        let Some(bits) = self.graph.bits(other) else { return value };
        if bits == 0
            && matches!(relation, IntCondition::Eq | IntCondition::Ne)
            && let Some(truth) = self.graph.bits(self.condition(value))
        {
            return self.graph.number(self.graph.ty(value), truth);
        }
        self.proven(value)
    }

    /// The simplest value that is zero exactly when `value` is.
    fn condition(&self, mut value: Value) -> Value {
        if let Node { opcode: Opcode::ZExt | Opcode::SExt, args: [narrow, ..], .. } = *self.graph.node(value)
        {
            value = narrow;
        }
        self.truth(value).map_or(value, |holds| self.booleans[usize::from(holds)])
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
