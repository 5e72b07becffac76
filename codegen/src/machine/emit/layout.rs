//! Chooses the order in which blocks are emitted.
//!
//! Fast code keeps the order of allocation, with cold blocks last. Optimised code has frequencies, and joins
//! blocks into chains along the hottest edges first, so that those fall through (Pettis and Hansen, 1990).

use crate::machine::{MachineEdge, MachineFunction, SharedOp};
use crate::sort::{descending, sort_by_word};

const NONE: u32 = u32::MAX;
/// Falling through saves a whole instruction on an unconditional edge, and only a taken branch on another.
const JUMP_BONUS: f32 = 1.25;
/// Some edge of each loop must be a jump, and a conditional one at its bottom costs nothing extra.
const CLOSING_BRANCH_DISCOUNT: f32 = 0.5;
/// How often a loop must turn for each entry of the function to be worth padding.
const ALIGNED_FREQUENCY: f32 = 3.0;

#[derive(Default)]
pub(super) struct Layout {
    /// The blocks that are emitted, in order.
    pub blocks: Vec<u32>,
    /// By block, the one that control really goes to: a block that only jumps is left out.
    pub destinations: Vec<u32>,
    /// By block, whether it is the top of a hot loop.
    pub is_aligned: Vec<bool>,
}

impl Layout {
    pub fn compute(&mut self, function: &MachineFunction) {
        self.find_destinations(function);
        self.is_aligned.clear();
        self.is_aligned.resize(function.blocks.len(), false);
        self.blocks.clear();
        if function.has_frequencies {
            self.chain(function);
            return self.align_hot_loops(function);
        }
        for takes_cold in [false, true] {
            for (index, block) in (0..).zip(&function.blocks) {
                if block.is_cold == takes_cold && self.destinations[index as usize] == index {
                    self.blocks.push(index);
                    // The speed of a loop of one block depends most on where it starts.
                    self.is_aligned[index as usize] = block.is_loop_header
                        && !block.is_cold
                        && block.edges.of(&function.edges).iter().any(|edge| edge.target == index);
                }
            }
        }
    }

    fn find_destinations(&mut self, function: &MachineFunction) {
        self.destinations.clear();
        self.destinations.extend(0..function.blocks.len() as u32);
        for (index, block) in function.blocks.iter().enumerate().skip(1).rev() {
            if block.insts.len() == 1
                && function.insts[block.insts.start as usize].is(SharedOp::Jump)
                && let MachineEdge { target, moves, .. } = function.edges[block.edges.start as usize]
                && block.edits.is_empty()
                && moves.is_empty()
                && !block.is_loop_header
                && !block.is_indirect_target
            {
                self.destinations[index] = self.destinations[target as usize];
            }
        }
    }

    fn is_emitted(&self, block: u32) -> bool {
        self.destinations[block as usize] == block
    }

    /// The edges that could fall through, each with what that would save.
    fn links(&self, function: &MachineFunction) -> Vec<(f32, u32, u32)> {
        let mut links = Vec::new();
        for (from, block) in (0..).zip(&function.blocks).filter(|&(from, _)| self.is_emitted(from)) {
            let last = &function.insts[block.insts.end as usize - 1];
            // Neither a switch nor an unwind edge falls through.
            let count = if last.is(SharedOp::Switch) {
                0
            } else {
                block.edges.len().saturating_sub(last.is(SharedOp::Call).into())
            };
            for edge in &block.edges.of(&function.edges)[..count] {
                let to = self.destinations[edge.target as usize];
                let factor = match count {
                    1 => JUMP_BONUS,
                    _ if to <= from => CLOSING_BRANCH_DISCOUNT,
                    _ => 1.0,
                };
                if block.is_cold == function.blocks[to as usize].is_cold {
                    links.push((edge.frequency * factor, from, to));
                }
            }
        }
        links
    }

    fn chain(&mut self, function: &MachineFunction) {
        let count = function.blocks.len();
        let mut links = self.links(function);
        sort_by_word(&mut links, |link| descending(link.0));
        let (mut next, mut previous) = (vec![NONE; count], vec![NONE; count]);
        // For the block at either end of a chain, the one at its other end.
        let mut other_end: Vec<u32> = (0..count as u32).collect();
        for (_, from, to) in links {
            let (first, last) = (other_end[from as usize], other_end[to as usize]);
            if next[from as usize] == NONE && previous[to as usize] == NONE && first != to {
                (next[from as usize], previous[to as usize]) = (to, from);
                (other_end[first as usize], other_end[last as usize]) = (last, first);
            }
        }
        // Each chain goes where its earliest block was, which keeps loops together.
        let mut is_placed = vec![false; count];
        let follow = |links: &[u32], block: &u32| Some(links[*block as usize]).filter(|&other| other != NONE);
        for takes_cold in [false, true] {
            for (index, block) in (0..).zip(&function.blocks) {
                if block.is_cold == takes_cold && self.is_emitted(index) && !is_placed[index as usize] {
                    let first = std::iter::successors(Some(index), |block| follow(&previous, block)).last();
                    for member in std::iter::successors(first, |block| follow(&next, block)) {
                        is_placed[member as usize] = true;
                        self.blocks.push(member);
                    }
                }
            }
        }
    }

    fn align_hot_loops(&mut self, function: &MachineFunction) {
        let mut is_placed = vec![false; function.blocks.len()];
        for &index in &self.blocks {
            is_placed[index as usize] = true;
            for edge in function.blocks[index as usize].edges.of(&function.edges) {
                let target = self.destinations[edge.target as usize] as usize;
                let needed = ALIGNED_FREQUENCY.max(function.blocks[target].frequency / 2.0);
                self.is_aligned[target] |= is_placed[target] && edge.frequency >= needed;
            }
        }
    }
}
