//! Structured control flow: any graph, as nested `block` and `loop` scopes with branches that name a depth.
//!
//! Three passes run in turn: [`merge_entries`], [`sort_blocks`] and [`place_markers`]. They see only
//! [`ControlFlow`], so they serve any function in any form, and they leave its blocks and values as they are.
//! None recurses or copies a block, and each takes nearly linear time.

mod merge_entries;
mod place_markers;
mod sort_blocks;
#[cfg(test)]
pub(crate) mod tests;

use std::fmt;

pub(crate) use merge_entries::merge_entries;
pub(crate) use place_markers::{Marker, Nesting, place_markers};
pub(crate) use sort_blocks::{Layout, sort_blocks};

use crate::analysis::ControlFlow;
use crate::entity::{Entity, EntityVec, Span};
use crate::ir::Block;

/// A function's graph, followed by the dispatch blocks that give each of its loops one entry.
///
/// A block of the function keeps its number and the order of its edges. A dispatch block has no code: it
/// takes the edge whose index is in the *label*, a variable that each edge into it sets.
pub(crate) struct Flow {
    blocks: EntityVec<Block, FlowBlock>,
    routes: Vec<Route>,
    own_blocks: usize,
}

#[derive(Clone, Copy)]
struct FlowBlock {
    routes: Span,
    is_cold: bool,
    ends_with_branch: bool,
}

/// Where an edge goes now.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub target: Block,
    /// What to set the label to, if the target is a dispatch block.
    pub label: Option<u32>,
}

impl Flow {
    fn copy_of(function: &impl ControlFlow) -> Self {
        let (mut blocks, mut routes) = (EntityVec::default(), Vec::new());
        for block in (0..function.block_count()).map(Block::new) {
            let direct = function.successors(block).map(|target| Route { target, label: None });
            blocks.push(FlowBlock {
                routes: Span::append(&mut routes, direct),
                is_cold: function.is_cold(block),
                ends_with_branch: function.ends_with_branch(block),
            });
        }
        Self { blocks, routes, own_blocks: function.block_count() }
    }

    pub fn route(&self, block: Block, edge: usize) -> Route {
        self.routes[self.first_edge(block) + edge]
    }

    pub fn is_dispatch(&self, block: Block) -> bool {
        block.index() >= self.own_blocks
    }

    /// Whether there is any dispatch block, and so a need for the label.
    pub fn has_dispatch(&self) -> bool {
        self.blocks.len() > self.own_blocks
    }
}

impl ControlFlow for Flow {
    fn block_count(&self) -> usize {
        self.blocks.len()
    }

    fn edge_count(&self, block: Block) -> usize {
        self.blocks[block].routes.len()
    }

    fn successor(&self, block: Block, edge: usize) -> Block {
        self.route(block, edge).target
    }

    fn first_edge(&self, block: Block) -> usize {
        self.blocks[block].routes.start as usize
    }

    fn is_cold(&self, block: Block) -> bool {
        self.blocks[block].is_cold
    }

    fn ends_with_branch(&self, block: Block) -> bool {
        self.blocks[block].ends_with_branch
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for block in self.blocks.keys() {
            write!(f, "{}{block} ->", if self.is_dispatch(block) { "dispatch " } else { "" })?;
            for Route { target, label } in self.blocks[block].routes.of(&self.routes) {
                write!(f, " {target}")?;
                label.iter().try_for_each(|label| write!(f, "(label {label})"))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
