//! Sorts blocks so that each loop is contiguous, and only the edges to a loop's header go backwards.
//!
//! [`BlockOrder`] does the sorting. On just any graph it may leave other edges pointing backwards; on a [`Flow`],
//! whose loops have one entry each, its order is topological and its loops are exact.

use std::fmt;

use super::Flow;
use crate::analysis::{BlockOrder, ControlFlow};
use crate::entity::EntityVec;
use crate::ir::Block;

/// The reachable blocks in order, and the span of each loop.
pub(crate) struct Layout {
    order: BlockOrder,
    /// By header, the position after the last block of its loop.
    loop_ends: EntityVec<Block, u32>,
}

pub(crate) fn sort_blocks(flow: &Flow) -> Layout {
    let mut order = BlockOrder::default();
    order.compute(flow);
    let mut loop_ends = EntityVec::filled(flow.block_count(), 0);
    // Backwards, a loop is complete by the time that its header extends the one around it.
    for (position, &block) in order.blocks().iter().enumerate().rev() {
        loop_ends[block] = u32::max(loop_ends[block], position as u32 + 1);
        if let Some(header) = order.enclosing_loop(block) {
            loop_ends[header] = loop_ends[header].max(loop_ends[block]);
        }
    }
    Layout { order, loop_ends }
}

impl Layout {
    pub fn blocks(&self) -> &[Block] {
        self.order.blocks()
    }

    pub fn position(&self, block: Block) -> usize {
        self.order.position(block)
    }

    /// The position after the loop that a block heads, if it heads one.
    pub fn loop_end(&self, block: Block) -> Option<usize> {
        self.order.is_loop_header(block).then(|| self.loop_ends[block] as usize)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.blocks().iter().try_for_each(|&block| match self.loop_end(block) {
            Some(end) => writeln!(f, "{block}, a loop to {}", self.blocks()[end - 1]),
            None => writeln!(f, "{block}"),
        })
    }
}
