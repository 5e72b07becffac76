//! Chooses the order in which blocks are emitted.
//!
//! Fast code keeps the order of allocation, with cold blocks last. Optimised code has frequencies, and joins
//! blocks into chains along the hottest edges first, so that those fall through (Pettis and Hansen, 1990).

use crate::machine::{MachineEdge, MachineFunction, SharedOp};
use crate::reuse::Reuse;
use crate::sort::Ranking;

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
    /// The ends of the edges that could fall through, and their indices by what that would save.
    links: Vec<(u32, u32)>,
    savings: Ranking,
    /// By block.
    chains: Vec<Chained>,
}

/// A block's place in its chain.
#[derive(Clone, Copy)]
struct Chained {
    next: u32,
    previous: u32,
    /// For the block at either end, the one at the other.
    other_end: u32,
    /// Its index among the emitted blocks, once it has one.
    position: u32,
}

impl Layout {
    pub fn compute(&mut self, function: &MachineFunction) {
        self.find_destinations(function);
        self.is_aligned.refill(function.blocks.len(), false);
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

    fn find_links(&mut self, function: &MachineFunction) {
        self.links.clear();
        for (from, block) in (0..).zip(&function.blocks) {
            if !self.is_emitted(from) {
                continue;
            }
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
                    self.savings.add(self.links.len() as u32, edge.frequency * factor);
                    self.links.push((from, to));
                }
            }
        }
    }

    fn chain(&mut self, function: &MachineFunction) {
        self.find_links(function);
        let alone = |block| Chained { next: NONE, previous: NONE, other_end: block, position: NONE };
        self.chains.clear();
        self.chains.extend((0..function.blocks.len() as u32).map(alone));
        let chains = &mut self.chains[..];
        for link in self.savings.drain() {
            let (from, to) = self.links[link as usize];
            let (tail, head) = (chains[from as usize], chains[to as usize]);
            let (first, last) = (tail.other_end, head.other_end);
            if tail.next == NONE && head.previous == NONE && first != to {
                (chains[from as usize].next, chains[to as usize].previous) = (to, from);
                (chains[first as usize].other_end, chains[last as usize].other_end) = (last, first);
            }
        }
        // Each chain goes where its earliest block was, which keeps loops together.
        for takes_cold in [false, true] {
            for (index, block) in (0..).zip(&function.blocks) {
                let is_due = block.is_cold == takes_cold && self.chains[index as usize].position == NONE;
                if is_due && self.is_emitted(index) {
                    self.place_chain(index);
                }
            }
        }
    }

    fn place_chain(&mut self, mut member: u32) {
        while self.chains[member as usize].previous != NONE {
            member = self.chains[member as usize].previous;
        }
        while let Some(chained) = self.chains.get_mut(member as usize) {
            chained.position = self.blocks.len() as u32;
            self.blocks.push(member);
            member = chained.next;
        }
    }

    fn align_hot_loops(&mut self, function: &MachineFunction) {
        for (position, &index) in (0..).zip(&self.blocks) {
            let block = &function.blocks[index as usize];
            if block.frequency < ALIGNED_FREQUENCY {
                continue;
            }
            for edge in block.edges.of(&function.edges) {
                let target = self.destinations[edge.target as usize] as usize;
                let needed = ALIGNED_FREQUENCY.max(function.blocks[target].frequency / 2.0);
                self.is_aligned[target] |=
                    self.chains[target].position <= position && edge.frequency >= needed;
            }
        }
    }
}
