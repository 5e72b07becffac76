//! The form in which the optimiser holds a function: the IR's nodes, in blocks that are cheap to edit.
//!
//! There are no use lists. A pass that replaces a value says so, and the replacement reaches every use in
//! one sweep at its end. Constants are shared, so two operands are equal exactly when their values are.

mod buffers;
mod finish;
mod load;
mod replacements;
mod shape;
mod ssa;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub(crate) use buffers::GraphBuffers;
pub(super) use shape::Shape;
pub(super) use ssa::{Definition, Reacher};

use self::replacements::Replacements;
use super::Referent;
use super::simplify::SimplifyBuffers;
use crate::entity::{Entity, EntityVec, Span};
use crate::ir::{
    Block, Constant, Function, InlinedCall, Name, Node, NodeKey, Opcode, Position, Signature, Symbol, Type,
    Value,
};
use crate::reuse::Reuse;

pub(super) type Values = SmallVec<[Value; 4]>;

#[derive(Clone, Default)]
pub(super) struct BasicBlock {
    pub params: Values,
    pub insts: SmallVec<[Value; 8]>,
    pub edges: SmallVec<[Link; 2]>,
    pub is_cold: bool,
    /// How often it runs for each entry of the function, as last estimated.
    pub frequency: f32,
    /// The same as fast code counted it, if it heads a loop.
    pub measured: Option<f32>,
}

impl BasicBlock {
    /// Leaves it as a block that cannot be reached.
    #[inline]
    pub fn clear(&mut self) {
        self.params.clear();
        self.insts.clear();
        self.edges.clear();
    }
}

/// An edge.
#[derive(Clone)]
pub(super) struct Link {
    pub target: Block,
    pub args: Values,
    pub frequency: f32,
}

impl Link {
    pub fn new(target: Block, args: Values) -> Self {
        Self { target, args, frequency: 0.0 }
    }
}

/// Where an instruction comes from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Origin {
    pub position: Position,
    /// The number of an inlined call, or 0.
    pub frame: u32,
}

impl Origin {
    /// Only positions and traps show which function an instruction was in, so the rest is not told apart.
    #[inline]
    pub fn shows_frame(position: Position, node: &Node) -> bool {
        position.line != 0 || node.may_trap()
    }
}

pub(crate) struct Graph {
    /// The nodes, and the tables that they refer to. It has no blocks of its own.
    pub(super) tables: Function,
    pub(super) blocks: EntityVec<Block, BasicBlock>,
    pub(super) inlined: Vec<InlinedCall>,
    /// By symbol, what it stands for.
    pub(super) referents: Vec<Referent>,
    /// By value, whether some edge passes it, as of [`Self::note_passed_values`].
    is_passed: Vec<bool>,
    /// Whether a pass has given up halfway, which leaves the graph fit for nothing.
    pub(super) is_abandoned: bool,
    /// By value, as far as the last that has one.
    origins: Vec<Origin>,
    replacements: Replacements,
    /// Whether anything has happened since `simplify` that it could make much of: a value has turned out to be
    /// another, a block has been copied, or an edge has gone.
    pub(super) may_simplify: bool,
    /// Whether the edges are as `merge_blocks` left them, and whether the values are.
    pub(super) are_blocks_merged: bool,
    pub(super) are_params_merged: bool,
    /// The latest analysis, and whether it still holds: see [`Self::note_changed_edges`].
    shape: Option<Rc<Shape>>,
    is_shape_current: bool,
    constants: FxHashMap<NodeKey, Value>,
    /// These two cover the first `indexed_symbols`, and catch up when another is asked for.
    symbols: FxHashMap<Referent, Symbol>,
    names: FxHashSet<Name>,
    indexed_symbols: usize,
    pub(super) simplify_buffers: SimplifyBuffers,
}

impl Graph {
    /// A graph with the attributes of `model`, and an entry block that has only its parameters.
    pub(super) fn new(model: &Function, signature: Signature) -> Self {
        let mut graph = Self::without_blocks(model, signature.clone(), GraphBuffers::default());
        let entry = graph.add_block();
        signature.params().iter().for_each(|param| _ = graph.add_param(entry, param.ty()));
        graph
    }

    fn without_blocks(model: &Function, signature: Signature, buffers: GraphBuffers) -> Self {
        let mut tables = Function::empty(model.name.clone(), signature);
        tables.source_file = model.source_file.clone();
        tables.inlining = model.inlining;
        tables.sites = model.sites.clone();
        (tables.nodes, tables.value_pool) = (buffers.nodes, buffers.value_pool);
        (tables.calls, tables.symbols) = (buffers.calls, buffers.symbols);
        let room = model.value_count() + model.value_count() / 4 + 64;
        tables.nodes.restart(room);
        tables.calls.restart(model.calls.len());
        tables.value_pool.restart(model.value_pool.len());
        tables.symbols.restart(model.symbols.len());
        let mut graph = Self {
            tables,
            blocks: buffers.blocks,
            inlined: Vec::new(),
            referents: buffers.referents,
            is_passed: buffers.is_passed,
            is_abandoned: false,
            origins: Vec::new(),
            replacements: buffers.replacements,
            may_simplify: true,
            are_blocks_merged: false,
            are_params_merged: false,
            shape: buffers.shape.map(Rc::new),
            is_shape_current: false,
            constants: FxHashMap::with_capacity_and_hasher(model.value_count() / 12 + 14, Default::default()),
            symbols: FxHashMap::default(),
            names: FxHashSet::default(),
            indexed_symbols: 0,
            simplify_buffers: buffers.simplify,
        };
        graph.blocks.restart(model.blocks.len() + model.blocks.len() / 4 + 4);
        graph
    }

    #[inline]
    pub(super) fn node(&self, value: Value) -> &Node {
        &self.tables.nodes[value]
    }

    #[inline]
    pub(super) fn node_mut(&mut self, value: Value) -> &mut Node {
        &mut self.tables.nodes[value]
    }

    #[inline]
    pub(super) fn ty(&self, value: Value) -> Type {
        self.tables.ty(value)
    }

    pub(super) fn value_count(&self) -> usize {
        self.tables.nodes.len()
    }

    /// An array with an entry for each value.
    pub(super) fn per_value<T: Clone>(&self, initial: T) -> EntityVec<Value, T> {
        EntityVec::filled(self.value_count(), initial)
    }

    /// An array with an entry for each block.
    pub(super) fn per_block<T: Clone>(&self, initial: T) -> EntityVec<Block, T> {
        EntityVec::filled(self.blocks.len(), initial)
    }

    #[inline]
    pub(super) fn origin(&self, value: Value) -> Origin {
        self.origins.get(value.index()).copied().unwrap_or_default()
    }

    /// A node that is in no block yet.
    #[inline]
    pub(super) fn add_node(&mut self, node: Node, origin: Origin) -> Value {
        let value = self.tables.nodes.push(node);
        if origin != Origin::default() {
            self.origins.resize(value.index(), Origin::default());
            self.origins.push(origin);
        }
        value
    }

    /// Adds an instruction at the end of a block.
    #[inline]
    pub(super) fn append(&mut self, block: Block, node: Node, origin: Origin) -> Value {
        let inst = self.add_node(node, origin);
        self.blocks[block].insts.push(inst);
        inst
    }

    /// Drops the instructions of a block for which `keep` fails. The block seems empty meanwhile.
    #[inline]
    pub(super) fn retain_insts(&mut self, block: Block, mut keep: impl FnMut(&mut Self, Value) -> bool) {
        let (mut insts, mut kept) = (std::mem::take(&mut self.blocks[block].insts), 0);
        let list = &mut insts[..];
        for index in 0..list.len() {
            list[kept] = list[index];
            kept += usize::from(keep(self, list[kept]));
        }
        insts.truncate(kept);
        self.blocks[block].insts = insts;
    }

    /// Makes the next [`Shape::of`] start afresh. Adding a block or a jump and dropping edges do so themselves, and
    /// a pass that only changes where edges lead must call this.
    #[inline]
    pub(super) fn note_changed_edges(&mut self) {
        (self.is_shape_current, self.are_blocks_merged, self.are_params_merged) = (false, false, false);
    }

    #[inline]
    pub(super) fn add_block(&mut self) -> Block {
        self.note_changed_edges();
        self.blocks.push(BasicBlock::default())
    }

    pub(super) fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.add_node(Node::new(Opcode::Param, Some(ty), &[]), Origin::default());
        self.blocks[block].params.push(param);
        param
    }

    /// Ends a block that has no terminator.
    pub(super) fn append_jump(&mut self, block: Block, link: Link) {
        self.append(block, Node::new(Opcode::Jump, None, &[]), Origin::default());
        self.blocks[block].edges.clear();
        self.blocks[block].edges.push(link);
        self.note_changed_edges();
    }

    /// Turns a block's terminator into a jump along one of its edges.
    pub(super) fn keep_only_edge(&mut self, block: Block, edge: usize) {
        *self.node_mut(self.terminator(block)) = Node::new(Opcode::Jump, None, &[]);
        let edges = &mut self.blocks[block].edges;
        edges.swap(0, edge);
        edges.truncate(1);
        self.may_simplify = true;
        self.note_changed_edges();
    }

    #[inline]
    pub(super) fn terminator(&self, block: Block) -> Value {
        *self.blocks[block].insts.last().expect("a reachable block has a terminator")
    }

    #[inline]
    pub(super) fn ends_with_branch(&self, block: Block) -> bool {
        self.node(self.terminator(block)).opcode == Opcode::Branch
    }

    pub(super) fn successors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.blocks[block].edges.iter().map(|link| link.target)
    }

    /// A block's instructions, less its terminator.
    pub(super) fn body(&self, block: Block) -> &[Value] {
        self.blocks[block].insts.split_last().map_or(&[], |(_, body)| body)
    }

    #[inline]
    pub(super) fn constant(&mut self, ty: Type, constant: Constant) -> Value {
        let node = Node::from_constant(ty, constant);
        *self.constants.entry(node.key()).or_insert_with(|| self.tables.nodes.push(node))
    }

    /// The constant that has the low bits of `bits`.
    #[inline]
    pub(super) fn number(&mut self, ty: Type, bits: u64) -> Value {
        self.constant(ty, Constant::Bits(ty.truncate(bits)))
    }

    /// The zero-extended bits of a value, if it is a number.
    #[inline]
    pub(super) fn bits(&self, value: Value) -> Option<u64> {
        let node = self.tables.nodes.get(value.0 as usize)?;
        (node.opcode == Opcode::Const).then(|| node.bits())
    }

    /// The symbol for something. Bodies from several scopes may use one name for different things, and
    /// tags and personalities find their symbols by name, so a name that is taken gets a number.
    pub(super) fn symbol(&mut self, name: &Name, referent: Referent) -> Symbol {
        let unindexed = self.indexed_symbols..self.referents.len();
        self.indexed_symbols = unindexed.end;
        self.symbols.reserve(unindexed.len());
        self.names.reserve(unindexed.len());
        for symbol in unindexed.map(Symbol::new) {
            self.symbols.entry(self.referents[symbol.index()]).or_insert(symbol);
            self.names.insert(self.tables.symbols[symbol].clone());
        }
        if let Some(&known) = self.symbols.get(&referent) {
            return known;
        }
        let mut name = name.clone();
        while self.names.contains(&name) {
            name = format!("{name}.{}", self.referents.len()).into();
        }
        self.referents.push(referent);
        self.tables.symbols.push(name)
    }

    #[inline]
    pub(super) fn operands(&self, inst: Value) -> &[Value] {
        self.tables.operands(inst)
    }

    /// Passes each operand of an instruction, edge arguments aside, through `map`.
    #[inline]
    pub(super) fn map_operands(&mut self, inst: Value, mut map: impl FnMut(&mut Self, Value) -> Value) {
        match self.tables.pooled_operands(inst) {
            Some(span) => {
                for index in span.range() {
                    self.tables.value_pool[index] = map(self, self.tables.value_pool[index]);
                }
            }
            None => {
                for index in 0..3 {
                    let operand = self.node(inst).args[index];
                    if operand != Value::NONE {
                        self.node_mut(inst).args[index] = map(self, operand);
                    }
                }
            }
        }
    }

    /// Passes each argument on a block's edges through `map`, which may add more.
    #[inline]
    pub(super) fn map_edge_args(&mut self, block: Block, mut map: impl FnMut(&mut Self, Value) -> Value) {
        for edge in 0..self.blocks[block].edges.len() {
            for index in 0..self.blocks[block].edges[edge].args.len() {
                self.blocks[block].edges[edge].args[index] =
                    map(self, self.blocks[block].edges[edge].args[index]);
            }
        }
    }

    /// Drops the parameters for which `keep` fails, and their arguments. The entry's stay.
    pub(super) fn retain_params(&mut self, keep: impl Fn(Value) -> bool) {
        let loses_some = |block: &BasicBlock| !block.params.iter().all(|&param| keep(param));
        let mut losers = self.per_block(Span::default());
        let mut verdicts = Vec::new();
        for (block, loser) in self.blocks.iter_mut().zip(losers.iter_mut()).skip(1) {
            if loses_some(block) {
                *loser = Span::append(&mut verdicts, block.params.iter().map(|&param| keep(param)));
                block.params.retain(|param| keep(*param));
            }
        }
        for block in self.blocks.iter_mut() {
            for link in block.edges.iter_mut().filter(|link| !losers[link.target].is_empty()) {
                let mut verdicts = losers[link.target].of(&verdicts).iter();
                link.args.retain(|_| verdicts.next() == Some(&true));
            }
        }
    }

    pub(super) fn note_passed_values(&mut self) {
        self.is_passed.refill(self.value_count(), false);
        let is_passed = &mut self.is_passed[..];
        let links = self.blocks.iter().flat_map(|block| &block.edges);
        links.for_each(|link| link.args.iter().for_each(|arg| is_passed[arg.index()] = true));
    }

    /// Whether an instruction may be the step of a loop's variable. Using its operand in place of its result
    /// would keep the old value alive beside the new.
    #[inline]
    pub(super) fn may_be_step(&self, inst: Value) -> bool {
        let old = self.node(inst).args[0];
        self.node(old).opcode == Opcode::Param
            && old.0 as usize >= self.tables.signature.params().len()
            && self.is_passed.get(inst.0 as usize) != Some(&false)
    }

    pub(super) fn instruction_count(&self) -> usize {
        self.blocks.iter().map(|block| block.insts.len()).sum()
    }

    /// Whether a call may return twice. Control can then reach a block by no edge at all.
    pub(super) fn has_second_returns(&self) -> bool {
        self.tables.calls.iter().any(|call| call.returns_twice)
    }
}
