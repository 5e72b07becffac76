//! The form in which the optimiser holds a function: the IR's nodes, in blocks that are cheap to edit.
//!
//! There are no use lists. A pass that replaces a value says so, and the replacement reaches every use in
//! one sweep at its end. Constants are shared, so two operands are equal exactly when their values are.

mod finish;
mod shape;
mod ssa;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub(super) use shape::Shape;
pub(super) use ssa::{Definition, Reacher};

use super::Referent;
use crate::entity::EntityVec;
use crate::ir::{
    Block, Constant, Function, InlinedCall, Name, Node, Opcode, Position, Signature, Symbol, Type, Value,
};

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
    origins: EntityVec<Value, Origin>,
    replacements: EntityVec<Value, Value>,
    has_replacements: bool,
    replacement_count: usize,
    /// The [`Self::revision`] at which simplification last ended.
    pub(super) simplified_at: Option<usize>,
    shape: Option<Rc<Shape>>,
    constants: FxHashMap<(Type, Constant), Value>,
    symbols: FxHashMap<Referent, Symbol>,
    names: FxHashSet<Name>,
}

impl Graph {
    /// A graph with the attributes of `model`, and an entry block that has only its parameters.
    pub(super) fn new(model: &Function, signature: Signature) -> Self {
        let mut tables = Function::empty(model.name.clone(), signature.clone());
        tables.source_file = model.source_file.clone();
        tables.inlining = model.inlining;
        tables.sites = model.sites.clone();
        let room = model.value_count() + model.value_count() / 4 + 8;
        tables.nodes.reserve(room);
        tables.calls.reserve(model.calls.len());
        tables.value_pool.reserve(model.value_pool.len());
        tables.symbols.reserve(model.symbols.len());
        let mut graph = Self {
            tables,
            blocks: EntityVec::default(),
            inlined: Vec::new(),
            referents: Vec::with_capacity(model.symbols.len()),
            is_passed: Vec::new(),
            is_abandoned: false,
            origins: EntityVec::default(),
            replacements: EntityVec::default(),
            has_replacements: false,
            replacement_count: 0,
            simplified_at: None,
            shape: None,
            constants: FxHashMap::with_capacity_and_hasher(model.value_count() / 8 + 7, Default::default()),
            symbols: FxHashMap::with_capacity_and_hasher(model.symbols.len(), Default::default()),
            names: FxHashSet::with_capacity_and_hasher(model.symbols.len(), Default::default()),
        };
        graph.origins.reserve(room);
        graph.replacements.reserve(room);
        graph.blocks.reserve(model.blocks.len() + model.blocks.len() / 4 + 2);
        let entry = graph.add_block();
        signature.params().iter().for_each(|param| _ = graph.add_param(entry, param.ty()));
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
        self.origins[value]
    }

    /// A node that is in no block yet.
    #[inline]
    pub(super) fn add_node(&mut self, node: Node, origin: Origin) -> Value {
        let value = self.tables.nodes.push(node);
        self.origins.push(origin);
        self.replacements.push(value);
        value
    }

    /// Adds an instruction at the end of a block.
    #[inline]
    pub(super) fn append(&mut self, block: Block, node: Node, origin: Origin) -> Value {
        let inst = self.add_node(node, origin);
        self.blocks[block].insts.push(inst);
        inst
    }

    pub(super) fn add_block(&mut self) -> Block {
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
        self.blocks[block].edges = smallvec::smallvec![link];
    }

    /// Turns a block's terminator into a jump along one of its edges.
    pub(super) fn keep_only_edge(&mut self, block: Block, edge: usize) {
        *self.node_mut(self.terminator(block)) = Node::new(Opcode::Jump, None, &[]);
        let edges = &mut self.blocks[block].edges;
        edges.swap(0, edge);
        edges.truncate(1);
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
        if let Some(&known) = self.constants.get(&(ty, constant)) {
            return known;
        }
        let value = self.add_node(Node::from_constant(ty, constant), Origin::default());
        self.constants.insert((ty, constant), value);
        value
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
        *self.symbols.entry(referent).or_insert_with(|| {
            let mut name = name.clone();
            while !self.names.insert(name.clone()) {
                name = format!("{name}.{}", self.referents.len()).into();
            }
            self.referents.push(referent);
            self.tables.symbols.push(name)
        })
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

    /// Makes `new` stand for `old`, everywhere once [`Self::apply_replacements`] has run.
    #[inline]
    pub(super) fn replace(&mut self, old: Value, new: Value) {
        self.replacements[old] = self.resolve(new);
        self.has_replacements = true;
        self.replacement_count += 1;
    }

    /// The value that now stands for `value`.
    #[inline]
    pub(super) fn resolve(&mut self, mut value: Value) -> Value {
        while self.replacements[value] != value {
            let next = self.replacements[self.replacements[value]];
            self.replacements[value] = next;
            value = next;
        }
        value
    }

    pub(super) fn apply_replacements(&mut self) {
        if !std::mem::take(&mut self.has_replacements) {
            return;
        }
        (0..self.value_count() as u32)
            .map(Value)
            .for_each(|value| self.replacements[value] = self.resolve(value));
        let replacements = self.replacements.as_slice();
        // An empty operand slot lies beyond the table, and stays as it is.
        let replace =
            |value: &mut Value| *value = replacements.get(value.0 as usize).copied().unwrap_or(*value);
        self.tables.value_pool.iter_mut().for_each(replace);
        for block in self.blocks.iter_mut() {
            block.insts.iter().for_each(|&inst| self.tables.nodes[inst].args.iter_mut().for_each(replace));
            block.edges.iter_mut().for_each(|link| link.args.iter_mut().for_each(replace));
        }
    }

    /// Drops the parameters for which `keep` fails, and their arguments. The entry's stay.
    pub(super) fn retain_params(&mut self, keep: impl Fn(Value) -> bool) {
        if self.blocks.iter().skip(1).flat_map(|block| &block.params).all(|&param| keep(param)) {
            return;
        }
        let loses_some = |block: &BasicBlock| !block.params.iter().all(|&param| keep(param));
        let mut old_params: Vec<_> =
            self.blocks.iter().map(|block| loses_some(block).then(|| block.params.clone())).collect();
        old_params[0] = None;
        for (block, old) in self.blocks.iter_mut().zip(&old_params) {
            if old.is_some() {
                block.params.retain(|param| keep(*param));
            }
            for link in &mut block.edges {
                if let Some(params) = &old_params[link.target.0 as usize] {
                    let mut params = params.iter();
                    link.args.retain(|_| params.next().is_some_and(|&param| keep(param)));
                }
            }
        }
    }

    /// A number that grows whenever a value is added or replaced.
    pub(super) fn revision(&self) -> usize {
        self.value_count() + self.replacement_count
    }

    pub(super) fn note_passed_values(&mut self) {
        self.is_passed.clear();
        self.is_passed.resize(self.value_count(), false);
        let args = self.blocks.iter().flat_map(|block| &block.edges).flat_map(|link| &link.args);
        args.for_each(|arg| self.is_passed[arg.0 as usize] = true);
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
