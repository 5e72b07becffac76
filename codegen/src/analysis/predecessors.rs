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
        let mut predecessors = Self::default();
        predecessors.compute(flow);
        predecessors
    }

    pub fn compute(&mut self, flow: &impl ControlFlow) {
        let edges = (0..flow.block_count()).map(Block::new).flat_map(|from| {
            let numbers = flow.first_edge(from) as u32..;
            flow.successors(from)
                .zip(numbers)
                .map(move |(target, edge)| (target.index(), Incoming { from, edge }))
        });
        self.0.rebuild(flow.block_count(), edges);
    }

    #[inline]
    pub fn of(&self, block: Block) -> &[Incoming] {
        self.0.get(block.index())
    }
}
