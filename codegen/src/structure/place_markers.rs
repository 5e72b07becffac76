//! Puts `block` and `loop` scopes around sorted blocks, and gives each branch the depth of its scope.
//!
//! A branch to a `loop` goes to its start, and one to a `block` goes to its end. So a `loop` spans each loop, and a
//! `block` ends at each target of a forward branch. That `block` must start at or before the first such branch.
//! Starting earlier does no harm, so it is widened until it contains every scope that it overlaps. It never has
//! to leave a loop for that, since a branch into a loop goes to its header.
//!
//! Scopes are made in the order of their ends, with those that nothing contains yet on a stack. A new one swallows
//! the top of that stack, so each is pushed and popped once.

use std::fmt;

use super::{Flow, Layout};
use crate::analysis::ControlFlow;
use crate::entity::{EntityVec, Groups};
use crate::ir::Block;
use crate::steps::step;

/// One line of a structured function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Marker {
    Block,
    Loop,
    /// Closes the innermost scope.
    End,
    Code(Block),
}

pub(crate) struct Nesting {
    pub markers: Vec<Marker>,
    /// By block and edge; see [`Self::depths`].
    depths: Vec<Option<u32>>,
}

#[derive(Clone, Copy)]
struct Scope {
    marker: Marker,
    /// Where a branch to it goes.
    target: Block,
    start: usize,
    end: usize,
}

pub(crate) fn place_markers(flow: &Flow, layout: &Layout) -> Nesting {
    let scopes = scopes(flow, layout);
    // Of two that start together, the later one is the outer.
    let starting = Groups::new(layout.blocks().len(), scopes.iter().rev().map(|scope| (scope.start, *scope)));
    let mut nesting = Nesting { markers: Vec::new(), depths: vec![None; flow.routes.len()] };
    let mut open: Vec<Scope> = Vec::new();
    // By target, the place of its scope in `open`. Its `block` has ended when its `loop` starts.
    let mut levels = EntityVec::filled(flow.block_count(), 0);
    for (position, &block) in layout.blocks().iter().enumerate() {
        for &scope in starting.get(position) {
            nesting.markers.push(scope.marker);
            open.push(scope);
            levels[scope.target] = open.len();
        }
        nesting.markers.push(Marker::Code(block));
        for (edge, target) in branches(flow, layout, block) {
            step();
            nesting.depths[flow.first_edge(block) + edge] = Some((open.len() - levels[target]) as u32);
        }
        while open.pop_if(|scope| scope.end == position + 1).is_some() {
            nesting.markers.push(Marker::End);
        }
    }
    nesting
}

/// A block's edges, less one that falls through to the next block. Those of a table never do.
fn branches(flow: &Flow, layout: &Layout, block: Block) -> impl Iterator<Item = (usize, Block)> {
    let next = layout.blocks().get(layout.position(block) + 1);
    let may_fall = flow.edge_count(block) == 1 || flow.ends_with_branch(block);
    let falling = flow.successors(block).position(|target| may_fall && Some(&target) == next);
    flow.successors(block).enumerate().filter(move |&(edge, _)| Some(edge) != falling)
}

/// All scopes by their ends, and inner ones first.
fn scopes(flow: &Flow, layout: &Layout) -> Vec<Scope> {
    let blocks = layout.blocks();
    let headers = blocks.iter().rev().filter_map(|&block| Some((layout.loop_end(block)? - 1, block)));
    let ending_loops = Groups::new(blocks.len(), headers);
    let mut first_branches = vec![None; blocks.len() + 1];
    let (mut scopes, mut outermost) = (Vec::new(), Vec::<Scope>::new());
    for (position, &block) in blocks.iter().enumerate() {
        for (_, target) in branches(flow, layout, block) {
            // A backward branch leaves its note where nothing will look again.
            first_branches[layout.position(target)].get_or_insert(position);
        }
        let end = position + 1;
        let loops = ending_loops.get(position).iter();
        let loops =
            loops.map(|&target| Scope { marker: Marker::Loop, target, start: layout.position(target), end });
        let forward =
            first_branches[end].map(|start| Scope { marker: Marker::Block, target: blocks[end], start, end });
        for mut scope in loops.chain(forward) {
            while let Some(inner) = outermost.pop_if(|inner| inner.end > scope.start) {
                step();
                scope.start = scope.start.min(inner.start);
            }
            outermost.push(scope);
            scopes.push(scope);
        }
    }
    scopes
}

impl Nesting {
    /// For each edge of a block, how many scopes its branch passes before the one that it goes to. An edge that
    /// falls through has none.
    pub fn depths(&self, flow: &Flow, block: Block) -> &[Option<u32>] {
        flow.blocks[block].routes.of(&self.depths)
    }

    pub fn display(&self, flow: &Flow) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            self.markers.iter().try_for_each(|&marker| match marker {
                Marker::Block => writeln!(f, "block"),
                Marker::Loop => writeln!(f, "loop"),
                Marker::End => writeln!(f, "end"),
                Marker::Code(block) => {
                    write!(f, "    {block}")?;
                    self.depths(flow, block).iter().try_for_each(|depth| match depth {
                        Some(depth) => write!(f, ", br {depth}"),
                        None => write!(f, ", falls through"),
                    })?;
                    writeln!(f)
                }
            })
        })
    }
}
