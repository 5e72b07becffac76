//! Builds a [`Function`], one instruction at a time.

mod control;
mod operations;
mod speculation;
mod variables;

use rustc_hash::FxHashMap;

pub use control::{BlockCall, Checked, Failure, Results};
pub use speculation::SideExit;
pub use variables::Variable;

use super::function::BlockData;
use super::limits::{MAX_BLOCKS, MAX_VALUES};
use super::{
    Block, Constant, Function, Inlining, IrError, Name, Node, Opcode, Personality, Place, Position,
    Signature, Slot, SlotData, SlotKind, Symbol, Tag, TagId, Type, Value,
};
use crate::entity::{Entity, EntityVec, Groups, Span};

/// Builds one function.
///
/// Instructions go to the end of the current block, which is at first the entry. Blocks can be filled
/// in any order. The builder keeps its first error, so only [`Builder::finish`] needs checking.
///
/// ```
/// # use fettle_codegen::ir::{Builder, Signature, Type};
/// let mut b = Builder::new("add", Signature::new(&[Type::I64, Type::I64], &[Type::I64]));
/// let sum = b.add(b.param(0), b.param(1));
/// b.ret(&[sum]);
/// assert_eq!(b.finish()?.instruction_count(), 2);
/// # Ok::<(), fettle_codegen::ir::IrError>(())
/// ```
pub struct Builder {
    function: Function,
    current: Block,
    /// Where the current block's latest run of instructions starts in `function.insts`.
    run_start: usize,
    /// The finished runs. A block has several if the front end left it and came back.
    runs: Vec<(Block, Span)>,
    terminated: EntityVec<Block, bool>,
    params: Vec<(Block, Value)>,
    /// Arguments that were added to an edge, given by its index, after it was made.
    late_args: Vec<(usize, Value)>,
    has_placeholders: bool,
    variables: variables::Variables,
    symbols: FxHashMap<Name, Symbol>,
    tags: FxHashMap<Tag, TagId>,
    sites: speculation::SiteIndices,
    block_addresses: FxHashMap<Block, u64>,
    error: Option<IrError>,
}

impl Builder {
    /// Starts a function. The name is for messages and listings.
    pub fn new(name: impl Into<Name>, signature: Signature) -> Self {
        let function = Function::empty(name.into(), signature.clone());
        let mut builder = Self {
            function,
            current: Function::ENTRY,
            run_start: 0,
            runs: Vec::new(),
            terminated: EntityVec::default(),
            params: Vec::new(),
            late_args: Vec::new(),
            has_placeholders: false,
            variables: variables::Variables::default(),
            symbols: FxHashMap::default(),
            tags: FxHashMap::default(),
            sites: FxHashMap::default(),
            block_addresses: FxHashMap::default(),
            error: None,
        };
        builder.reserve(8);
        builder.block();
        for param in signature.params() {
            builder.new_param(Function::ENTRY, param.ty());
        }
        builder
    }

    /// Makes room for about this many more instructions.
    pub fn reserve(&mut self, instructions: usize) {
        let instructions = instructions.min(MAX_VALUES);
        self.function.nodes.reserve(instructions + instructions / 2);
        self.function.insts.reserve(instructions);
    }

    /// The function's parameter number `index`. Using one that does not exist is an error.
    pub fn param(&self, index: usize) -> Value {
        if index < self.function.signature.params().len() { Value::new(index) } else { Value::NONE }
    }

    /// The type of a value, or `None` if it is no value of this function.
    #[inline]
    pub fn type_of(&self, value: Value) -> Option<Type> {
        self.function.nodes.get(value.index())?.ty
    }

    /// A new, empty block. Every block must end with a terminator before [`Self::finish`].
    pub fn block(&mut self) -> Block {
        self.terminated.push(false);
        self.function.blocks.push(BlockData::default())
    }

    /// Adds a parameter to a block other than the entry.
    pub fn block_param(&mut self, block: Block, ty: Type) -> Value {
        let block = self.known_block(block);
        if block == Function::ENTRY {
            self.fail("the entry block's parameters come from the signature");
        }
        self.new_param(block, ty)
    }

    /// Says that a block seldom runs, so that it is placed out of line.
    pub fn set_cold(&mut self, block: Block) {
        let block = self.known_block(block);
        self.function.blocks[block].cold = true;
    }

    /// Makes `block` the one that instructions are added to.
    pub fn switch_to(&mut self, block: Block) {
        self.end_run();
        self.current = self.known_block(block);
    }

    /// The block that instructions are added to.
    pub fn current_block(&self) -> Block {
        self.current
    }

    /// Whether the current block has its terminator.
    pub fn is_terminated(&self) -> bool {
        self.terminated[self.current]
    }

    /// Names the host's source file, which positions refer to.
    pub fn set_source_file(&mut self, file: impl Into<Name>) {
        self.function.source_file = Some(file.into());
    }

    /// Gives the instructions that follow a position in the host's source.
    pub fn set_position(&mut self, position: Position) {
        self.function.set_position(position);
    }

    /// Says whether the optimiser should copy this function into its callers.
    pub fn set_inlining(&mut self, inlining: Inlining) {
        self.function.inlining = inlining;
    }

    /// Chooses the personality, which a function with landing pads needs.
    pub fn set_personality(&mut self, personality: Personality) {
        if let Personality::Named(name) = &personality {
            self.symbol(name);
        }
        self.function.personality = Some(personality);
    }

    #[cfg(feature = "llvm")]
    pub(crate) fn personality(&self) -> Option<&Personality> {
        self.function.personality()
    }

    /// An integer or `ref` constant: the low bits of `value`.
    #[inline]
    pub fn int(&mut self, ty: Type, value: i64) -> Value {
        if !ty.is_word() {
            self.fail(format!("an integer constant cannot have type {ty}"));
        }
        self.bits(ty, value as u64)
    }

    /// An `f32` constant.
    pub fn f32(&mut self, value: f32) -> Value {
        self.bits(Type::F32, value.to_bits().into())
    }

    /// An `f64` constant.
    pub fn f64(&mut self, value: f64) -> Value {
        self.bits(Type::F64, value.to_bits())
    }

    /// A constant of any type, from its bits. A `v128` gets zeros in its high half.
    #[inline]
    pub fn bits(&mut self, ty: Type, bits: u64) -> Value {
        self.constant(ty, Constant::Bits(bits))
    }

    /// The address of the function or data that has this name where the function is linked.
    pub fn address_of(&mut self, name: &str) -> Value {
        let symbol = self.symbol(name);
        self.constant(Type::I64, Constant::Symbol(symbol, 0))
    }

    /// The address of a new stack slot, whose contents are at first unspecified.
    pub fn stack_slot(&mut self, size: u32, align: u32) -> Value {
        let slot: Slot = self.function.slots.push(SlotData { size, align, kind: SlotKind::Plain });
        self.constant(Type::I64, Constant::Slot(slot))
    }

    /// Completes and verifies the function.
    pub fn finish(self) -> Result<Function, IrError> {
        let function = self.finish_unverified()?;
        super::verify(&function)?;
        Ok(function)
    }
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Builder").field(&self.function.name).finish()
    }
}

/// What the readers need beyond the public methods.
impl Builder {
    /// The value that the next node will be, by which a reader maps errors back to its text.
    #[inline]
    pub(crate) fn next_value(&self) -> Value {
        Value::new(self.function.nodes.len())
    }

    /// The node behind a value of this function.
    #[inline]
    pub(crate) fn node(&self, value: Value) -> &Node {
        &self.function.nodes[value]
    }

    #[inline]
    pub(crate) fn constant(&mut self, ty: Type, constant: Constant) -> Value {
        self.function.nodes.push(Node::from_constant(ty, constant))
    }

    pub(crate) fn symbol(&mut self, name: &str) -> Symbol {
        self.symbols.get(name).copied().unwrap_or_else(|| self.shared_symbol(&name.into()))
    }

    /// Like [`Self::symbol`], without copying the text.
    pub(crate) fn shared_symbol(&mut self, name: &Name) -> Symbol {
        if let Some(&symbol) = self.symbols.get(name) {
            return symbol;
        }
        let symbol = self.function.symbols.push(name.clone());
        self.symbols.insert(name.clone(), symbol);
        symbol
    }

    #[cfg(feature = "llvm")]
    pub(crate) fn symbol_name(&self, symbol: Symbol) -> &Name {
        &self.function.symbols[symbol]
    }

    /// A stand-in for a value that is used before it is defined; see [`Self::resolve`].
    pub(crate) fn placeholder(&mut self, ty: Type) -> Value {
        self.has_placeholders = true;
        self.function.nodes.push(Node::new(Opcode::Placeholder, Some(ty), &[]))
    }

    /// Makes every use of `placeholder` a use of `value`.
    pub(crate) fn resolve(&mut self, placeholder: Value, value: Value) {
        let value = self.known(value);
        self.function.nodes[placeholder].args[0] = value;
    }

    /// The index that the next edge will have. A terminator's edges are consecutive.
    pub(crate) fn next_edge(&self) -> usize {
        self.function.edges.len()
    }

    /// Adds one more argument to an edge that exists.
    pub(crate) fn append_edge_arg(&mut self, edge: usize, value: Value) {
        let value = self.known(value);
        self.late_args.push((edge, value));
    }

    /// Adds an instruction whose inline operands are all in `node`.
    #[inline]
    pub(crate) fn push(&mut self, node: Node) -> Value {
        let count = self.function.nodes.len() as u32;
        if node.args.iter().any(|&arg| arg != Value::NONE && arg.0 >= count) {
            self.fail_for_operand(node.opcode);
        }
        if self.is_terminated() {
            self.fail_for_terminator(node.opcode);
        }
        let inst = self.function.nodes.push(node);
        self.function.insts.push(inst);
        inst
    }

    /// Adds a further result to the instruction that was just pushed.
    pub(crate) fn push_result(&mut self, ty: Type) -> Value {
        self.function.nodes.push(Node::new(Opcode::Result, Some(ty), &[]))
    }

    /// Records an error at the next instruction, unless there is one already.
    #[cold]
    pub(crate) fn fail(&mut self, message: impl Into<String>) {
        if self.error.is_none() {
            self.error = Some(IrError::new(&self.function, Place::Inst(self.next_value()), message));
        }
    }

    /// Out of line, like the next, since nearly every method has a copy of the check.
    #[cold]
    #[inline(never)]
    fn fail_for_operand(&mut self, opcode: Opcode) {
        self.fail(format!("an operand of `{opcode}` is no value of this function"));
    }

    #[cold]
    #[inline(never)]
    fn fail_for_terminator(&mut self, opcode: Opcode) {
        self.fail(format!("`{opcode}` follows the terminator of block {}", self.current));
    }

    /// Completes the function's structure: every index in it is in range, and every block ends with
    /// its one terminator. Types and dominance are the verifier's to check.
    pub(crate) fn finish_unverified(mut self) -> Result<Function, IrError> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        if let Some(open) = self.terminated.keys().find(|&block| !self.terminated[block]) {
            return Err(IrError::new(&self.function, Place::Block(open), "the block has no terminator"));
        }
        self.check_size()?;
        self.connect_variables()?;
        self.gather_instructions();
        self.gather_params_and_args();
        if self.has_placeholders {
            self.remove_placeholders()?;
        }
        Ok(self.function)
    }
}

impl Builder {
    fn new_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.function.nodes.push(Node::new(Opcode::Param, Some(ty), &[]));
        self.params.push((block, param));
        param
    }

    /// `value`, or after recording an error a harmless substitute.
    #[inline]
    fn known(&mut self, value: Value) -> Value {
        if self.function.nodes.contains(value) {
            return value;
        }
        self.fail("an operand is no value of this function");
        self.bits(Type::I64, 0)
    }

    #[inline]
    fn known_block(&mut self, block: Block) -> Block {
        if self.function.blocks.contains(block) {
            return block;
        }
        self.fail(format!("{block} is no block of this function"));
        Function::ENTRY
    }

    fn value_list(&mut self, values: &[Value]) -> Span {
        for &value in values {
            self.known(value);
        }
        Span::append(&mut self.function.value_pool, values.iter().copied())
    }

    fn end_run(&mut self) {
        let end = self.function.insts.len();
        if end > self.run_start {
            self.runs.push((self.current, Span::new(self.run_start, end)));
            self.run_start = end;
        }
    }

    fn check_size(&self) -> Result<(), IrError> {
        let sizes = [
            ("values", self.function.nodes.len(), MAX_VALUES),
            ("blocks", self.terminated.len(), MAX_BLOCKS),
        ];
        match sizes.into_iter().find(|&(_, count, limit)| count > limit) {
            Some((what, count, limit)) => {
                let message = format!("the function has {count} {what}, and the limit is {limit}");
                Err(IrError::new(&self.function, Place::Function, message))
            }
            None => Ok(()),
        }
    }

    fn gather_instructions(&mut self) {
        self.end_run();
        let Function { blocks, insts, .. } = &mut self.function;
        if self.runs.len() == blocks.len() {
            self.runs.iter().for_each(|&(block, run)| blocks[block].insts = run);
            return;
        }
        let runs = Groups::new(blocks.len(), self.runs.iter().map(|&(block, run)| (block.index(), run)));
        let mut gathered = Vec::with_capacity(insts.len());
        for (index, block) in blocks.iter_mut().enumerate() {
            block.insts =
                Span::append(&mut gathered, runs.get(index).iter().flat_map(|run| run.of(insts)).copied());
        }
        *insts = gathered;
    }

    fn gather_params_and_args(&mut self) {
        let Function { blocks, edges, value_pool, .. } = &mut self.function;
        self.params.sort_by_key(|&(block, _)| block);
        for params in self.params.chunk_by(|a, b| a.0 == b.0) {
            blocks[params[0].0].params = Span::append(value_pool, params.iter().map(|&(_, param)| param));
        }
        if self.late_args.is_empty() {
            return;
        }
        let late_args = Groups::new(edges.len(), self.late_args.iter().copied());
        for (index, edge) in edges.iter_mut().enumerate() {
            if let late @ [_, ..] = late_args.get(index) {
                let start = value_pool.len();
                value_pool.extend_from_within(edge.args.range());
                value_pool.extend_from_slice(late);
                edge.args = Span::new(start, value_pool.len());
            }
        }
    }

    fn remove_placeholders(&mut self) -> Result<(), IrError> {
        let function = &mut self.function;
        let mut replacements: Vec<Value> = function.nodes.keys().collect();
        let mut chain = Vec::new();
        for start in function.nodes.keys() {
            let mut value = start;
            while function.nodes[value].opcode == Opcode::Placeholder && replacements[value.index()] == value
            {
                chain.push(value);
                // Marking the link ends the walk if the chain is a cycle.
                replacements[value.index()] = Value::NONE;
                value = function.nodes[value].args[0];
                if value == Value::NONE {
                    break;
                }
            }
            let end = replacements.get(value.index()).copied().unwrap_or(Value::NONE);
            if end == Value::NONE {
                return Err(IrError::new(
                    function,
                    Place::Inst(start),
                    "the value is used but never defined",
                ));
            }
            chain.drain(..).for_each(|link| replacements[link.index()] = end);
        }
        for &inst in &function.insts {
            for arg in function.nodes[inst].args.iter_mut().filter(|arg| **arg != Value::NONE) {
                *arg = replacements[arg.index()];
            }
        }
        function.value_pool.iter_mut().for_each(|value| *value = replacements[value.index()]);
        Ok(())
    }
}
