//! Makes a graph of a whole function. Its values, blocks and symbols keep their numbers, so most of it is copied in
//! bulk.

use super::{BasicBlock, Graph, GraphBuffers, Link, Origin, Values};
use crate::entity::{Entity, Span};
use crate::ir::function::Call;
use crate::ir::{Block, Function, Opcode, Value};
use crate::opt::Linked;

impl Graph {
    pub(in crate::opt) fn load(linked: &Linked, buffers: GraphBuffers) -> Self {
        let source = &*linked.body;
        let mut graph = Self::without_blocks(source, source.signature().clone(), buffers);
        let tables = &mut graph.tables;
        tables.personality = source.personality.clone();
        tables.nodes.extend_from_slice(&source.nodes);
        tables.switches = source.switches.clone();
        tables.pads = source.pads.clone();
        tables.slots = source.slots.clone();
        tables.symbols.extend_from_slice(&source.symbols);
        tables.tags = source.tags.clone();
        graph.referents.extend_from_slice(&linked.referents);
        graph.inlined = source.inlined_calls().to_vec();
        graph.share_constants();
        source.blocks().for_each(|block| graph.load_block(source, block));
        graph.forget_replacements();
        graph.load_origins(source);
        graph
    }

    fn share_constants(&mut self) {
        for value in self.tables.nodes.keys() {
            if self.node(value).opcode.is_constant() {
                let first = *self.constants.entry(self.node(value).key()).or_insert(value);
                if first != value {
                    self.replace(value, first);
                }
            }
        }
    }

    #[inline]
    fn load_block(&mut self, source: &Function, block: Block) {
        for &inst in source.insts(block) {
            self.load_list(source, inst);
            self.update_operands(inst);
        }
        self.blocks.push(BasicBlock { is_cold: source.is_cold(block), ..BasicBlock::default() });
        let contents = &mut self.blocks[block];
        contents.insts = source.insts(block).into();
        if !source.params(block).is_empty() {
            contents.params = source.params(block).into();
        }
        contents.edges.reserve_exact(source.edges(block).len());
        for edge in source.edges(block) {
            let args = if edge.args.is_empty() { Values::new() } else { source.edge_args(edge).into() };
            contents.edges.push(Link::new(edge.target, args));
        }
        self.update_edge_args(block);
    }

    /// Gives an instruction its own list of operands, if it has one, since passes change those in place.
    #[inline]
    fn load_list(&mut self, source: &Function, inst: Value) {
        let Some(list) = source.pooled_operands(inst) else { return };
        let tables = &mut self.tables;
        let operands = Span::append(&mut tables.value_pool, list.of(&source.value_pool).iter().copied());
        let node = &mut tables.nodes[inst];
        if matches!(node.opcode, Opcode::Return | Opcode::Exit) {
            node.immediate = operands.start;
        } else {
            node.immediate = tables.calls.len() as u32;
            tables.calls.push(Call { operands, ..source.call(inst).clone() });
        }
    }

    fn load_origins(&mut self, source: &Function) {
        if source.positions.is_empty() && source.inlined_calls().is_empty() {
            return;
        }
        self.origins.resize(source.value_count(), Origin::default());
        for &inst in &source.insts {
            let position = source.position(inst);
            let frame =
                if Origin::shows_frame(position, source.node(inst)) { source.inline_frame(inst) } else { 0 };
            self.origins[inst.index()] = Origin { position, frame };
        }
    }
}
