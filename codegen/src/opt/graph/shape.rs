//! The analyses of a graph's control flow that most passes start from.

use std::cell::OnceCell;
use std::rc::Rc;

use super::{BasicBlock, Graph, Link};
use crate::analysis::{BlockOrder, ControlFlow, Dominators, Incoming, Predecessors};
use crate::entity::{Entity, EntityVec};
use crate::ir::{Block, Function, Opcode, Value};
use crate::reuse::Reuse;

#[derive(Default)]
pub(in crate::opt) struct Shape {
    pub order: BlockOrder,
    pub predecessors: Predecessors,
    /// Those of loops, in order.
    pub headers: Vec<Block>,
    dominators: OnceCell<Dominators>,
    outline: Outline,
}

/// A copy of a graph's edges, packed closely for the analyses to run over.
#[derive(Default)]
struct Outline {
    /// By block, its first edge and whether it is cold and ends with a branch. One more entry ends the list.
    blocks: Vec<(u32, bool, bool)>,
    targets: Vec<Block>,
    /// The other end of each of those edges.
    sources: Vec<Incoming>,
}

impl Outline {
    fn copy(&mut self, graph: &Graph) {
        self.blocks.restart(graph.blocks.len() + 1);
        self.targets.restart(2 * graph.blocks.len());
        self.sources.restart(2 * graph.blocks.len());
        for (block, contents) in graph.blocks.keys().zip(graph.blocks.iter()) {
            let is_branch = contents.edges.len() == 2 && graph.ends_with_branch(block);
            self.blocks.push((self.targets.len() as u32, contents.is_cold, is_branch));
            for (edge, link) in (0..).zip(&contents.edges) {
                self.targets.push(link.target);
                self.sources.push(Incoming { from: block, edge });
            }
        }
        self.blocks.push((self.targets.len() as u32, false, false));
    }

    #[inline]
    fn targets(&self, block: Block) -> &[Block] {
        &self.targets[self.blocks[block.index()].0 as usize..self.blocks[block.index() + 1].0 as usize]
    }

    fn describes(&self, graph: &Graph) -> bool {
        let has_same_edges = |(block, contents): (Block, &BasicBlock)| {
            contents.edges.iter().map(|link| &link.target).eq(self.targets(block))
        };
        self.block_count() == graph.blocks.len()
            && graph.blocks.keys().zip(graph.blocks.iter()).all(has_same_edges)
    }
}

impl ControlFlow for Outline {
    fn block_count(&self) -> usize {
        self.blocks.len() - 1
    }

    #[inline]
    fn edge_count(&self, block: Block) -> usize {
        self.targets(block).len()
    }

    #[inline]
    fn successor(&self, block: Block, edge: usize) -> Block {
        self.targets[self.blocks[block.index()].0 as usize + edge]
    }

    fn first_edge(&self, _: Block) -> usize {
        0
    }

    #[inline]
    fn is_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].1
    }

    #[inline]
    fn ends_with_branch(&self, block: Block) -> bool {
        self.blocks[block.index()].2
    }

    #[inline]
    fn successors(&self, block: Block) -> impl Iterator<Item = Block> + Clone {
        self.targets(block).iter().copied()
    }
}

impl Shape {
    /// Analyses a graph, and empties the blocks that cannot be reached. The last analysis serves again if
    /// the edges are as they were, and otherwise lends its memory.
    pub fn of(graph: &mut Graph) -> Rc<Self> {
        let mut latest = graph.shape.take().unwrap_or_default();
        if graph.is_shape_current {
            debug_assert!(latest.outline.describes(graph), "a pass changed edges and did not say so");
        } else if let Some(unshared) = Rc::get_mut(&mut latest) {
            unshared.analyse(graph);
        } else {
            return Self::of(graph);
        }
        graph.is_shape_current = true;
        Rc::clone(graph.shape.insert(latest))
    }

    fn analyse(&mut self, graph: &mut Graph) {
        self.outline.copy(graph);
        self.order.compute(&self.outline);
        if self.blocks().len() < graph.blocks.len() {
            let mut has_lost_edges = false;
            for block in graph.blocks.keys().filter(|&block| !self.order.is_reachable(block)) {
                has_lost_edges |= !graph.blocks[block].edges.is_empty();
                graph.blocks[block].clear();
            }
            if has_lost_edges {
                self.outline.copy(graph);
            }
        }
        self.headers.clear();
        self.headers.extend(self.order.blocks().iter().filter(|&&block| self.order.is_loop_header(block)));
        self.predecessors.compute_from_edges(
            graph.blocks.len(),
            &self.outline.targets,
            &self.outline.sources,
        );
        self.dominators.take();
    }

    /// The reachable blocks, each after its dominators, with loops contiguous.
    pub fn blocks(&self) -> &[Block] {
        self.order.blocks()
    }

    pub fn dominators(&self) -> &Dominators {
        self.dominators.get_or_init(|| Dominators::of_ordered(&self.outline, &self.predecessors, &self.order))
    }

    pub fn is_backward(&self, from: Block, to: Block) -> bool {
        self.order.position(to) <= self.order.position(from)
    }
}

impl Graph {
    #[inline]
    pub(in crate::opt) fn link(&self, incoming: Incoming) -> &Link {
        &self.blocks[incoming.from].edges[incoming.edge as usize]
    }

    #[inline]
    pub(in crate::opt) fn link_mut(&mut self, incoming: Incoming) -> &mut Link {
        &mut self.blocks[incoming.from].edges[incoming.edge as usize]
    }

    /// By value, the block from which on it can be used. That of a constant is the entry.
    pub(in crate::opt) fn homes(&self) -> EntityVec<Value, Block> {
        let mut homes = self.per_value(Function::ENTRY);
        for (block, contents) in self.blocks.keys().zip(self.blocks.iter()) {
            contents.params.iter().for_each(|&param| homes[param] = block);
            contents.insts.iter().for_each(|&inst| homes[inst] = block);
            if let Some(&last) =
                contents.insts.last().filter(|&&last| self.node(last).opcode == Opcode::Invoke)
            {
                homes[last] = contents.edges[0].target;
            }
        }
        for (value, node) in self.tables.nodes.keys().zip(self.tables.nodes.iter()) {
            if node.opcode == Opcode::Result {
                homes[value] = homes[Value(value.0 - 1)];
            }
        }
        homes
    }
}
