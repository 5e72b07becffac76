//! A function body: dense arrays of values, blocks and edges.

use std::sync::Arc;

use super::types::named_enum;
use super::{
    Block, Clause, Node, Opcode, Personality, Position, Signature, Site, Slot, Symbol, Tag, TagId, Type,
    Value,
};
use crate::entity::{EntityVec, Span};

/// The name of a function or of data. It is any text, and is never interpreted.
pub type Name = Arc<str>;

/// The verified body of a function, made by a [`Builder`](super::Builder).
///
/// It refers to other functions and to data by name, so it depends on no module or engine.
#[derive(Clone, Debug)]
pub struct Function {
    pub(crate) name: Name,
    pub(crate) signature: Signature,
    pub(crate) personality: Option<Personality>,
    pub(crate) source_file: Option<Name>,
    pub(crate) nodes: EntityVec<Value, Node>,
    pub(crate) blocks: EntityVec<Block, BlockData>,
    /// The instructions of each block in turn. Constants and parameters are in no block.
    pub(crate) insts: Vec<Value>,
    pub(crate) edges: Vec<Edge>,
    /// Backs every list of values: parameters, edge arguments, call and return operands.
    pub(crate) value_pool: Vec<Value>,
    pub(crate) calls: Vec<Call>,
    pub(crate) switches: Vec<Box<[Case]>>,
    pub(crate) pads: Vec<Box<[Clause]>>,
    pub(crate) slots: EntityVec<Slot, SlotData>,
    pub(crate) symbols: EntityVec<Symbol, Name>,
    pub(crate) tags: EntityVec<TagId, Tag>,
    pub(crate) sites: Vec<Site>,
    /// Each position holds from its value up to the next entry's.
    pub(crate) positions: Vec<(Value, Position)>,
    pub(crate) inlining: Inlining,
    /// What the optimiser has added, if the function has been through it.
    pub(crate) optimized: Option<Box<Optimized>>,
}

named_enum! {
    /// Whether the optimiser copies a function into its callers.
    #[derive(Default)]
    #[non_exhaustive]
    Inlining {
        /// Where that seems to pay.
        #[default]
        Auto = "auto",
        /// Wherever it can, whatever the function's size.
        Always = "always",
        /// Nowhere.
        Never = "never",
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Optimized {
    /// By edge, how often it is taken for each entry of the function.
    pub frequencies: Vec<f32>,
    pub inlined: Vec<InlinedCall>,
    /// From each value on, the number of the inlined call that it comes from, counted from 1, or 0.
    pub frames: Vec<(Value, u32)>,
}

/// A call that has been replaced by a copy of its callee.
#[derive(Clone, Debug)]
pub struct InlinedCall {
    /// The callee.
    pub callee: Symbol,
    /// The file that the callee's positions refer to.
    pub source_file: Option<Name>,
    /// Where the call was.
    pub position: Position,
    /// The number of the inlined call that it was in, counted from 1, or 0.
    pub parent: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BlockData {
    pub params: Span,
    pub insts: Span,
    pub edges: Span,
    pub cold: bool,
}

/// A way out of a block, with the arguments for its target's parameters.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub(crate) target: Block,
    pub(crate) args: Span,
}

impl Edge {
    /// The block that it leads to.
    #[inline]
    pub fn target(&self) -> Block {
        self.target
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub signature: Signature,
    /// The callee, then the arguments.
    pub operands: Span,
    pub returns_twice: bool,
    /// Whether a collector may move objects before it returns.
    pub collects: bool,
}

impl Call {
    pub fn new(signature: Signature, operands: Span) -> Self {
        Self { signature, operands, returns_twice: false, collects: true }
    }
}

/// One entry of a `switch` or `indirect_branch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case {
    /// The value to match, zero-extended.
    pub value: u64,
    /// An index into the block's edges. A switch's default is edge 0.
    pub edge: u32,
}

/// The size and alignment of a stack slot, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotData {
    /// The size.
    pub size: u32,
    /// The alignment, a power of two.
    pub align: u32,
    /// What a walk makes of it.
    pub kind: SlotKind,
}

/// What a stack slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotKind {
    /// Nothing that a collector must see.
    Plain,
    /// A `ref` in each word.
    Roots,
    /// The values of an exit, while its handler runs.
    ExitValues,
}

/// Read access for tools that translate or inspect IR. Not part of the stable surface.
#[doc(hidden)]
impl Function {
    pub const ENTRY: Block = Block(0);

    pub fn personality(&self) -> Option<&Personality> {
        self.personality.as_ref()
    }

    pub fn source_file(&self) -> Option<&Name> {
        self.source_file.as_ref()
    }

    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> + ExactSizeIterator + use<> {
        self.blocks.keys()
    }

    /// One more than the highest index of any value.
    pub fn value_count(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub fn node(&self, value: Value) -> &Node {
        &self.nodes[value]
    }

    /// The type of a value. An instruction with no result counts as `i64`.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.nodes[value].ty.unwrap_or(Type::I64)
    }

    #[inline]
    pub fn params(&self, block: Block) -> &[Value] {
        self.blocks[block].params.of(&self.value_pool)
    }

    /// A block's instructions. The last is its terminator.
    #[inline]
    pub fn insts(&self, block: Block) -> &[Value] {
        self.blocks[block].insts.of(&self.insts)
    }

    #[inline]
    pub fn terminator(&self, block: Block) -> Value {
        self.insts[self.blocks[block].insts.end as usize - 1]
    }

    #[inline]
    pub fn is_cold(&self, block: Block) -> bool {
        self.blocks[block].cold
    }

    #[inline]
    pub fn edges(&self, block: Block) -> &[Edge] {
        self.blocks[block].edges.of(&self.edges)
    }

    #[inline]
    pub fn edge_args(&self, edge: &Edge) -> &[Value] {
        edge.args.of(&self.value_pool)
    }

    /// An instruction's operands, edge arguments aside. A call's first is its callee, and an exit's
    /// the index of its site.
    #[inline]
    pub fn operands(&self, inst: Value) -> &[Value] {
        let args = &self.nodes[inst].args;
        match self.pooled_operands(inst) {
            Some(span) => span.of(&self.value_pool),
            None => &args[..args.iter().take_while(|&&arg| arg != Value::NONE).count()],
        }
    }

    /// Where the operands are in the pool, if the node has no room for them.
    #[inline]
    pub(crate) fn pooled_operands(&self, inst: Value) -> Option<Span> {
        let node = &self.nodes[inst];
        match node.opcode {
            Opcode::Call | Opcode::TailCall | Opcode::Invoke => Some(self.call(inst).operands),
            Opcode::Return | Opcode::Exit => Some(Span {
                start: node.immediate,
                end: node.immediate + u32::from(u16::from_le_bytes(node.flags)),
            }),
            _ => None,
        }
    }

    /// An instruction's results, which are consecutive values.
    pub fn results(&self, inst: Value) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + use<> {
        let rest = self.nodes.as_slice()[inst.0 as usize + 1..]
            .iter()
            .take_while(|node| node.opcode == Opcode::Result);
        let count = u32::from(self.nodes[inst].ty.is_some()) + rest.count() as u32;
        (inst.0..inst.0 + count).map(Value)
    }

    /// An instruction's results after the first.
    #[inline]
    pub(crate) fn later_results(&self, inst: Value) -> impl Iterator<Item = Value> {
        let is_result = |value: &Value| {
            self.nodes.get(value.0 as usize).is_some_and(|node| node.opcode == Opcode::Result)
        };
        (inst.0 + 1..).map(Value).take_while(is_result)
    }

    #[inline]
    pub(crate) fn call(&self, inst: Value) -> &Call {
        &self.calls[self.nodes[inst].immediate as usize]
    }

    /// The signature of a `call`, `tail_call` or `invoke`.
    pub fn call_signature(&self, inst: Value) -> &Signature {
        &self.call(inst).signature
    }

    /// Whether a call may return again, as `setjmp` does.
    pub fn returns_twice(&self, inst: Value) -> bool {
        self.call(inst).returns_twice
    }

    /// Whether a collector may move objects during a call.
    pub fn collects(&self, inst: Value) -> bool {
        self.call(inst).collects
    }

    /// The cases of a `switch` or `indirect_branch`, in ascending order.
    pub fn cases(&self, inst: Value) -> &[Case] {
        &self.switches[self.nodes[inst].immediate as usize]
    }

    /// The clauses of a `landing_pad`.
    pub fn clauses(&self, inst: Value) -> &[Clause] {
        &self.pads[self.nodes[inst].immediate as usize]
    }

    pub fn slots(&self) -> &[SlotData] {
        &self.slots
    }

    pub fn symbols(&self) -> &[Name] {
        &self.symbols
    }

    /// The names that its text has in it, perhaps more than once. The table of symbols may have others.
    pub(crate) fn used_names(&self) -> impl Iterator<Item = &Name> {
        self.addressed_names().chain(self.assumed_symbols().map(|symbol| self.symbol_name(symbol)))
    }

    /// The assumption of each check point.
    pub fn assumed_symbols(&self) -> impl Iterator<Item = Symbol> {
        let terminators = self.blocks().map(|block| self.node(self.terminator(block)));
        terminators.filter(|node| node.opcode == Opcode::Assume).map(Node::symbol)
    }

    /// The names whose addresses it needs, perhaps more than once.
    pub fn addressed_names(&self) -> impl Iterator<Item = &Name> {
        let args = self.edges.iter().flat_map(|edge| self.edge_args(edge));
        let values = self.insts.iter().flat_map(|inst| self.operands(*inst).iter().chain([inst])).chain(args);
        let nodes = values.map(|&value| self.node(value));
        let named = nodes.filter(|node| matches!(node.opcode, Opcode::SymbolAddress | Opcode::ThreadLocal));
        let tags =
            self.tags.iter().filter_map(|tag| if let Tag::Symbol(name) = tag { Some(name) } else { None });
        let personality =
            if let Some(Personality::Named(name)) = &self.personality { Some(name) } else { None };
        named.map(|node| self.symbol_name(node.symbol())).chain(tags).chain(personality)
    }

    /// Changes the names that the body refers to. Distinct names must stay distinct.
    pub fn rename_symbols(&mut self, rename: impl Fn(&Name) -> Name) {
        let in_tags = self.tags.iter_mut().filter_map(|tag| match tag {
            Tag::Symbol(name) => Some(name),
            Tag::Any | Tag::Number(_) => None,
        });
        let personality = match &mut self.personality {
            Some(Personality::Named(name)) => Some(name),
            Some(Personality::Fettle) | None => None,
        };
        self.symbols.iter_mut().chain(in_tags).chain(personality).for_each(|name| *name = rename(name));
    }

    pub fn symbol_name(&self, symbol: Symbol) -> &Name {
        &self.symbols[symbol]
    }

    /// The symbol for a name that a tag or the personality has.
    pub(crate) fn symbol_named(&self, name: &Name) -> Symbol {
        let index = self.symbols.iter().position(|known| known == name);
        Symbol(index.expect("the builder gives each such name a symbol") as u32)
    }

    pub fn tag(&self, tag: TagId) -> &Tag {
        &self.tags[tag]
    }

    pub fn inlining(&self) -> Inlining {
        self.inlining
    }

    /// The inlined calls that instructions refer to, and at least one of each callee. They count from 1.
    pub fn inlined_calls(&self) -> &[InlinedCall] {
        self.optimized.as_ref().map_or(&[], |optimized| &optimized.inlined)
    }

    /// The number of the inlined call that an instruction comes from, or 0.
    pub fn inline_frame(&self, inst: Value) -> u32 {
        let frames = self.optimized.as_ref().map_or(&[][..], |optimized| &optimized.frames);
        frames[..frames.partition_point(|&(first, _)| first <= inst)].last().map_or(0, |&(_, frame)| frame)
    }

    /// The source position of an instruction; all zeros if the front end gave none.
    pub fn position(&self, inst: Value) -> Position {
        let after = self.positions.partition_point(|&(first, _)| first <= inst);
        after.checked_sub(1).map_or_else(Position::default, |entry| self.positions[entry].1)
    }
}

impl Function {
    /// A function that has no blocks yet.
    pub(crate) fn empty(name: Name, signature: Signature) -> Self {
        Self {
            name,
            signature,
            personality: None,
            source_file: None,
            nodes: EntityVec::default(),
            blocks: EntityVec::default(),
            insts: Vec::new(),
            edges: Vec::new(),
            value_pool: Vec::new(),
            calls: Vec::new(),
            switches: Vec::new(),
            pads: Vec::new(),
            slots: EntityVec::default(),
            symbols: EntityVec::default(),
            tags: EntityVec::default(),
            sites: Vec::new(),
            positions: Vec::new(),
            inlining: Inlining::Auto,
            optimized: None,
        }
    }

    /// Gives the values that are added from now on a position.
    pub(crate) fn set_position(&mut self, position: Position) {
        let next = Value(self.nodes.len() as u32);
        self.positions.pop_if(|&mut (first, _)| first == next);
        if self.positions.last().map_or_else(Position::default, |&(_, last)| last) != position {
            self.positions.push((next, position));
        }
    }

    /// The name that messages and listings use.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// What it takes and gives.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The number of instructions. Constants and block parameters are not instructions.
    pub fn instruction_count(&self) -> usize {
        self.insts.len()
    }

    /// Roughly the heap memory that the body holds, in bytes.
    pub fn heap_bytes(&self) -> usize {
        fn held<T>(items: &Vec<T>) -> usize {
            items.capacity() * size_of::<T>()
        }
        let cases: usize = self.switches.iter().map(|cases| size_of_val(&**cases)).sum();
        let graph = held(&self.nodes) + held(&self.blocks) + held(&self.insts) + held(&self.edges);
        let tables = held(&self.calls)
            + held(&self.slots)
            + held(&self.symbols)
            + held(&self.positions)
            + held(&self.sites);
        graph + held(&self.value_pool) + tables + cases
    }
}
