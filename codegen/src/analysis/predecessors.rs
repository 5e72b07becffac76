//! The edges into each block.

use super::ControlFlow;
use crate::entity::{Entity, Groups};
use crate::ir::Block;

/// An edge, seen from its target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Incoming {
    pub from: Block,
    /// Its number, as [`ControlFlow::first_edge`] counts.
    pub edge: u32,
}

/// The edges into each block, those from unreachable blocks included.
#[derive(Default)]
pub(crate) struct Predecessors(Groups<Incoming>);

impl Predecessors {
    pub fn new(flow: &impl ControlFlow) -> Self {
        let edges = (0..flow.block_count()).map(Block::new).flat_map(|from| {
            let numbers = flow.first_edge(from) as u32..;
            flow.successors(from)
                .zip(numbers)
                .map(move |(target, edge)| (target.index(), Incoming { from, edge }))
        });
        Self(Groups::new(flow.block_count(), edges))
    }

    /// Finds them anew from the two ends of each edge. With no loop over each block's edges, few branches are mispredicted.
    pub fn compute_from_edges(&mut self, block_count: usize, targets: &[Block], sources: &[Incoming]) {
        self.0.rebuild(block_count, targets.iter().map(|target| target.index()).zip(sources.iter().copied()));
    }

    #[inline]
    pub fn of(&self, block: Block) -> &[Incoming] {
        self.0.get(block.index())
    }
}
