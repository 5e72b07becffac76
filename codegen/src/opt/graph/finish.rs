//! Packs a graph into a function again, with its values numbered in the order of its blocks.

use rustc_hash::FxHashSet;

use super::{Graph, Origin, Shape};
use crate::analysis::BlockOrder;
use crate::entity::{Entity, EntityVec, Span};
use crate::ir::function::{BlockData, Call, Optimized};
use crate::ir::{Block, Edge, Function, InlinedCall, Opcode, Slot, Value};

impl Graph {
    pub(crate) fn pack(&mut self) -> Function {
        let shape = Shape::of(self);
        let mut output = Function::empty(self.tables.name.clone(), self.tables.signature.clone());
        output.personality = self.tables.personality.clone();
        output.source_file = self.tables.source_file.clone();
        output.inlining = self.tables.inlining;
        output.symbols = self.tables.symbols.clone();
        output.tags = self.tables.tags.clone();
        output.sites = self.tables.sites.clone();
        let count = self.instruction_count();
        output.insts.reserve(count);
        output.blocks.reserve(shape.blocks().len());
        output.edges.reserve(2 * shape.blocks().len());
        output.calls.reserve(self.tables.calls.len());
        output.value_pool.reserve(self.tables.value_pool.len() + count / 2 + 4);
        output.nodes.reserve(self.value_count().min(2 * count + 8));
        let mut packer = Packer {
            graph: self,
            output,
            extras: Optimized {
                frequencies: Vec::with_capacity(2 * shape.blocks().len()),
                inlined: Vec::new(),
                frames: Vec::new(),
            },
            frames: vec![0; self.inlined.len() + 1],
            values: self.per_value(Value::NONE),
            origin: Origin::default(),
        };
        shape.blocks().iter().for_each(|&block| packer.pack_block(block, &shape.order));
        packer.mention_every_callee();
        Function { optimized: Some(Box::new(packer.extras)), ..packer.output }
    }
}

struct Packer<'a> {
    graph: &'a Graph,
    output: Function,
    extras: Optimized,
    values: EntityVec<Value, Value>,
    /// By the number of an inlined call, its new one, or 0 while nothing of it has been packed.
    frames: Vec<u32>,
    origin: Origin,
}

impl Packer<'_> {
    fn pack_block(&mut self, block: Block, order: &BlockOrder) {
        let contents = &self.graph.blocks[block];
        for &param in &contents.params {
            self.values[param] = self.output.nodes.push(*self.graph.node(param));
        }
        let params = self.pack_list(&contents.params);
        let first_inst = self.output.insts.len();
        contents.insts.iter().for_each(|&inst| self.pack_inst(inst));
        let first_edge = self.output.edges.len();
        for link in &contents.edges {
            let edge =
                Edge { target: Block::new(order.position(link.target)), args: self.pack_list(&link.args) };
            self.output.edges.push(edge);
            self.extras.frequencies.push(link.frequency);
        }
        self.output.blocks.push(BlockData {
            params,
            insts: Span::new(first_inst, self.output.insts.len()),
            edges: Span::new(first_edge, self.output.edges.len()),
            cold: contents.is_cold,
        });
    }

    fn pack_inst(&mut self, inst: Value) {
        let tables = &self.graph.tables;
        let mut node = *tables.node(inst);
        match node.opcode {
            Opcode::Call | Opcode::TailCall | Opcode::Invoke => {
                let call =
                    Call { operands: self.pack_list(tables.operands(inst)), ..tables.call(inst).clone() };
                node.immediate = self.output.calls.len() as u32;
                self.output.calls.push(call);
            }
            Opcode::Return | Opcode::Exit => node.immediate = self.pack_list(tables.operands(inst)).start,
            Opcode::Switch | Opcode::IndirectBranch => {
                node.immediate = self.output.switches.len() as u32;
                self.output.switches.push(tables.cases(inst).into());
            }
            Opcode::LandingPad => {
                node.immediate = self.output.pads.len() as u32;
                self.output.pads.push(tables.clauses(inst).into());
            }
            _ => {}
        }
        let mut pack = |arg: Value| if arg == Value::NONE { arg } else { self.pack_value(arg) };
        node.args = [pack(node.args[0]), pack(node.args[1]), pack(node.args[2])];
        let packed = self.output.nodes.push(node);
        self.output.insts.push(packed);
        self.values[inst] = packed;
        for result in tables.later_results(inst) {
            self.values[result] = self.output.nodes.push(*tables.node(result));
        }

        let origin = self.graph.origin(inst);
        if origin != self.origin && node.opcode != Opcode::Jump {
            let before = std::mem::replace(&mut self.origin, origin);
            self.output
                .positions
                .extend((origin.position != before.position).then_some((packed, origin.position)));
            if origin.frame != before.frame {
                let frame = self.pack_frame(origin.frame);
                self.extras.frames.push((packed, frame));
            }
        }
    }

    /// The code depends even on a callee that has left no instruction.
    fn mention_every_callee(&mut self) {
        let mut mentioned: FxHashSet<_> = self.extras.inlined.iter().map(|call| call.callee).collect();
        for (frame, call) in (1..).zip(&self.graph.inlined) {
            if mentioned.insert(call.callee) {
                self.pack_frame(frame);
            }
        }
    }

    /// Calls are kept only as they are needed, or else empty ones would multiply at each level of callers.
    fn pack_frame(&mut self, frame: u32) -> u32 {
        let call = |frame: u32| &self.graph.inlined[frame as usize - 1];
        let is_new = |&frame: &u32| frame != 0 && self.frames[frame as usize] == 0;
        let chain: Vec<_> = std::iter::successors(Some(frame).filter(is_new), |&inner| {
            Some(call(inner).parent).filter(is_new)
        })
        .collect();
        for &frame in chain.iter().rev() {
            let parent = self.frames[call(frame).parent as usize];
            self.extras.inlined.push(InlinedCall { parent, ..call(frame).clone() });
            self.frames[frame as usize] = self.extras.inlined.len() as u32;
        }
        self.frames[frame as usize]
    }

    #[inline]
    fn pack_list(&mut self, values: &[Value]) -> Span {
        let start = self.output.value_pool.len();
        for &value in values {
            let packed = self.pack_value(value);
            self.output.value_pool.push(packed);
        }
        Span::new(start, self.output.value_pool.len())
    }

    /// Only a constant can be unknown here, since definitions precede their uses.
    #[inline]
    fn pack_value(&mut self, value: Value) -> Value {
        match self.values[value] {
            Value::NONE => self.pack_constant(value),
            known => known,
        }
    }

    #[inline(never)]
    fn pack_constant(&mut self, value: Value) -> Value {
        let mut node = *self.graph.node(value);
        assert!(node.opcode.is_constant(), "the optimiser lost the definition of a `{}`", node.opcode);
        if node.opcode == Opcode::SlotAddress {
            node.immediate = self.output.slots.push(self.graph.tables.slots[Slot(node.immediate)]).0;
        }
        self.values[value] = self.output.nodes.push(node);
        self.values[value]
    }
}
