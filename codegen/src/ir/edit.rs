//! Writes a function's blocks afresh. Its values keep their numbers, and so their source positions.

use crate::entity::Span;
use crate::ir::{
    Block, Call, Constant, Edge, Function, Node, Opcode, Position, Signature, SlotData, SlotKind, Type, Value,
};

pub(crate) struct Editor {
    pub function: Function,
    current: Block,
}

impl Editor {
    /// Empties every block. Each must then be opened and closed once.
    pub fn new(mut function: Function) -> Self {
        function.insts.clear();
        function.edges.clear();
        function.optimized.iter_mut().for_each(|optimized| optimized.frequencies.clear());
        function.set_position(Position::default());
        Self { function, current: Function::ENTRY }
    }

    /// Gives the values that are made from now on a position.
    pub fn set_position(&mut self, position: Position) {
        self.function.set_position(position);
    }

    pub fn block(&mut self) -> Block {
        self.function.blocks.push(Default::default())
    }

    pub fn open(&mut self, block: Block) {
        self.current = block;
        self.function.blocks[block].insts.start = self.function.insts.len() as u32;
    }

    /// A new value that is in no block yet.
    pub fn value(&mut self, node: Node) -> Value {
        self.function.nodes.push(node)
    }

    pub fn constant(&mut self, ty: Type, constant: Constant) -> Value {
        self.value(Node::from_constant(ty, constant))
    }

    pub fn number(&mut self, ty: Type, bits: u64) -> Value {
        self.constant(ty, Constant::Bits(bits))
    }

    /// A `call` that is no value yet.
    pub fn call_node(&mut self, callee: Value, signature: Signature, args: &[Value]) -> Node {
        let Function { calls, value_pool, .. } = &mut self.function;
        let node = Node::new(Opcode::Call, signature.results().first().map(|result| result.ty()), &[]);
        calls.push(Call::new(
            signature,
            Span::append(value_pool, [callee].into_iter().chain(args.iter().copied())),
        ));
        node.with_immediate(calls.len() as u32 - 1)
    }

    /// The address of a new stack slot.
    pub fn slot(&mut self, size: u32, align: u32, kind: SlotKind) -> Value {
        let slot = self.function.slots.push(SlotData { size, align, kind });
        self.constant(Type::I64, Constant::Slot(slot))
    }

    /// Adds an instruction that exists to the open block.
    pub fn keep(&mut self, inst: Value) {
        self.function.insts.push(inst);
    }

    pub fn push(&mut self, node: Node) -> Value {
        let inst = self.value(node);
        self.keep(inst);
        inst
    }

    pub fn edge(&mut self, target: Block, args: &[Value]) -> Edge {
        Edge { target, args: Span::append(&mut self.function.value_pool, args.iter().copied()) }
    }

    /// Ends the open block with a terminator that exists.
    pub fn close(&mut self, terminator: Value, edges: &[Edge]) {
        self.keep(terminator);
        let block = &mut self.function.blocks[self.current];
        block.insts.end = self.function.insts.len() as u32;
        block.edges = Span::append(&mut self.function.edges, edges.iter().copied());
    }

    pub fn close_with(&mut self, terminator: Node, edges: &[Edge]) {
        let terminator = self.value(terminator);
        self.close(terminator, edges);
    }

    pub fn jump(&mut self, target: Block, args: &[Value]) {
        let edge = self.edge(target, args);
        self.close_with(Node::new(Opcode::Jump, None, &[]), &[edge]);
    }

    pub fn branch(&mut self, condition: Value, if_true: Block, if_false: Block) {
        let edges = [if_true, if_false].map(|target| self.edge(target, &[]));
        self.close_with(Node::new(Opcode::Branch, None, &[condition]), &edges);
    }

    pub fn ret(&mut self, results: &[Value]) {
        let list = Span::append(&mut self.function.value_pool, results.iter().copied());
        self.close_with(Node::with_list(Opcode::Return, list.start, results.len()), &[]);
    }

    /// Takes `edge` if `condition` is not zero, and otherwise goes on in a new block.
    pub fn leave_if(&mut self, condition: Value, edge: Edge) {
        let next = self.block();
        let edges = [edge, self.edge(next, &[])];
        self.close_with(Node::new(Opcode::Branch, None, &[condition]), &edges);
        self.open(next);
    }

    /// Makes the results of an instruction that is not kept the parameters of a block.
    pub fn turn_into_params(&mut self, block: Block, values: impl IntoIterator<Item = Value>) {
        let Function { nodes, blocks, value_pool, .. } = &mut self.function;
        let values = values
            .into_iter()
            .inspect(|&value| nodes[value] = Node::new(Opcode::Param, nodes[value].ty, &[]));
        blocks[block].params = Span::append(value_pool, values);
    }

    /// Replaces each operand of an instruction, which has yet to be kept, by what `replace` makes of it.
    pub fn map_operands(&mut self, inst: Value, mut replace: impl FnMut(&mut Self, Value) -> Value) {
        for index in 0..self.function.operands(inst).len() {
            let operand = self.function.operands(inst)[index];
            let replacement = replace(self, operand);
            let function = &mut self.function;
            *match function.pooled_operands(inst) {
                Some(operands) => &mut function.value_pool[operands.start as usize + index],
                None => &mut function.nodes[inst].args[index],
            } = replacement;
        }
    }
}
