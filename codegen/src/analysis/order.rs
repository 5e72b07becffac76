//! Puts the reachable blocks in the order that selection and allocation walk them.
//!
//! Every block comes after its dominators, and the blocks of a loop are contiguous. A depth-first search
//! gives the reverse postorder and the back edges. Loops are then found innermost first, by walking
//! backwards from each header's back edges and collapsing what is reached into the header (Havlak's
//! method). A way into a loop that bypasses its header is ignored, which keeps the work near linear: such
//! an edge may end up pointing backwards, and liveness treats it as it does any other that does.

use super::ControlFlow;
use crate::entity::{Entity, EntityVec};
use crate::ir::{Block, Function};
use crate::reuse::Reuse;
use crate::steps::step;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Facts {
    preorder: u32,
    /// One past the preorder number of the last descendant; `NONE` while the block is being searched.
    subtree_end: u32,
    /// The latest edge found to lead here. `BlockOrder::links` chains the others.
    first_edge: u32,
    edge_count: u32,
    /// The header of the innermost loop around the block, itself aside.
    enclosing: u32,
    /// The union-find link towards the outermost loop found so far.
    collapsed_into: u32,
    /// The number of blocks in the loop that this block heads, or 1.
    size: u32,
    position: u32,
    is_header: bool,
}

impl Facts {
    const UNSEEN: Self = Self {
        preorder: NONE,
        subtree_end: NONE,
        first_edge: NONE,
        edge_count: 0,
        enclosing: NONE,
        collapsed_into: NONE,
        size: 1,
        position: NONE,
        is_header: false,
    };

    fn is_ancestor_of(&self, other: &Self) -> bool {
        (self.preorder..self.subtree_end).contains(&other.preorder)
    }
}

#[derive(Clone, Copy)]
struct Link {
    from: Block,
    next: u32,
}

/// The reachable blocks of a function, in order.
#[derive(Default)]
pub(crate) struct BlockOrder {
    blocks: Vec<Block>,
    facts: EntityVec<Block, Facts>,
    links: Vec<Link>,
    postorder: Vec<Block>,
    /// Each block under search, with the number of its edges that are still to follow.
    stack: Vec<(Block, u32)>,
    worklist: Vec<Block>,
}

impl BlockOrder {
    pub fn compute(&mut self, function: &impl ControlFlow) {
        self.facts.refill(function.block_count(), Facts::UNSEEN);
        self.search(function);
        // An inner header finishes before the headers around it.
        for index in 0..self.postorder.len() {
            let block = self.postorder[index];
            if self.facts[block].is_header {
                self.collapse_loop(block);
            }
        }
        self.lay_out();
    }

    /// Like [`Self::compute`], but keeps the order that the optimiser has given a function's blocks. It then
    /// finds no loops.
    pub fn adopt_or_compute(&mut self, function: &Function) {
        if function.optimized.is_none() || !self.adopt(function) {
            self.compute(function);
        }
    }

    /// Fails unless each block has an edge from an earlier one, and so comes after its dominators.
    fn adopt(&mut self, function: &Function) -> bool {
        self.facts.refill(function.block_count(), Facts::UNSEEN);
        self.links.clear();
        self.blocks.clear();
        self.blocks.extend(function.blocks());
        for from in function.blocks() {
            if from != Function::ENTRY && self.facts[from].edge_count == 0 {
                return false;
            }
            self.facts[from].position = from.0;
            function.edges(from).iter().for_each(|edge| self.note_edge(from, edge.target));
        }
        true
    }

    #[inline]
    fn note_edge(&mut self, from: Block, target: Block) {
        let facts = &mut self.facts[target];
        let next = std::mem::replace(&mut facts.first_edge, self.links.len() as u32);
        facts.edge_count += 1;
        self.links.push(Link { from, next });
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// The index of a reachable block in [`Self::blocks`].
    #[inline]
    pub fn position(&self, block: Block) -> usize {
        self.facts[block].position as usize
    }

    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.facts[block].position != NONE
    }

    #[inline]
    pub fn is_loop_header(&self, block: Block) -> bool {
        self.facts[block].is_header
    }

    /// The header of the innermost loop around a block, any that it heads itself aside.
    #[inline]
    pub fn enclosing_loop(&self, block: Block) -> Option<Block> {
        Some(self.facts[block].enclosing).filter(|&header| header != NONE).map(Block)
    }

    /// The header of the innermost loop that a block belongs to.
    #[inline]
    pub fn innermost_loop(&self, block: Block) -> Option<Block> {
        if self.is_loop_header(block) { Some(block) } else { self.enclosing_loop(block) }
    }

    /// The number of blocks in a header's loop.
    pub fn loop_size(&self, header: Block) -> usize {
        self.facts[header].size as usize
    }

    #[inline]
    pub fn is_in_loop(&self, block: Block, header: Block) -> bool {
        let Facts { position, size, .. } = self.facts[header];
        self.facts[block].position.wrapping_sub(position) < size
    }

    /// The source of the only edge that reaches a block, if there is just one.
    #[inline]
    pub fn sole_predecessor(&self, block: Block) -> Option<Block> {
        let facts = &self.facts[block];
        (facts.edge_count == 1).then(|| self.links[facts.first_edge as usize].from)
    }

    fn search(&mut self, function: &impl ControlFlow) {
        self.links.restart(2 * function.block_count());
        self.postorder.restart(function.block_count());
        self.stack.restart(function.block_count());
        self.facts[Function::ENTRY].preorder = 0;
        let mut seen = 1;
        self.stack.push((Function::ENTRY, function.edge_count(Function::ENTRY) as u32));
        while let Some((block, remaining)) = self.stack.last_mut() {
            step();
            let from = *block;
            if *remaining == 0 {
                self.facts[from].subtree_end = seen;
                self.postorder.push(from);
                self.stack.pop();
                continue;
            }
            *remaining -= 1;
            let target = successor_by_preference(function, from, *remaining as usize);
            self.note_edge(from, target);
            let facts = &mut self.facts[target];
            if facts.preorder == NONE {
                facts.preorder = seen;
                seen += 1;
                self.stack.push((target, function.edge_count(target) as u32));
            } else if facts.subtree_end == NONE {
                facts.is_header = true;
            }
        }
    }

    fn collapse_loop(&mut self, header: Block) {
        let header_facts = self.facts[header];
        self.worklist.push(header);
        while let Some(member) = self.worklist.pop() {
            let mut edge = self.facts[member].first_edge;
            while let Some(&Link { from, next }) = self.links.get(edge as usize) {
                step();
                edge = next;
                let from = self.outermost_loop(from);
                let facts = &mut self.facts[from];
                if from != header && header_facts.is_ancestor_of(facts) {
                    facts.enclosing = header.0;
                    facts.collapsed_into = header.0;
                    self.facts[header].size += self.facts[from].size;
                    self.worklist.push(from);
                }
            }
        }
    }

    fn outermost_loop(&mut self, block: Block) -> Block {
        let mut root = block;
        while self.facts[root].collapsed_into != NONE {
            step();
            root = Block(self.facts[root].collapsed_into);
        }
        let mut link = block;
        while link != root {
            link = Block(std::mem::replace(&mut self.facts[link].collapsed_into, root.0));
        }
        root
    }

    /// Gives each block or whole loop, in reverse postorder, the next free room in the loop around it.
    fn lay_out(&mut self) {
        self.blocks.refill(self.postorder.len(), Function::ENTRY);
        let mut outside_loops = 0;
        for &block in self.postorder.iter().rev() {
            let Facts { enclosing, size, .. } = self.facts[block];
            // Once a header is placed, its size counts the room taken, until that is all of it again.
            let (start, taken) = match self.facts.get_mut(enclosing as usize) {
                Some(header) => (header.position, &mut header.size),
                None => (0, &mut outside_loops),
            };
            let position = start + *taken;
            *taken += size;
            self.facts[block].position = position;
            self.facts[block].size = 1;
            self.blocks[position as usize] = block;
        }
    }
}

/// A block's successors, the one that had best follow it first. The search takes them last to first.
#[inline]
fn successor_by_preference(flow: &impl ControlFlow, block: Block, rank: usize) -> Block {
    if flow.edge_count(block) != 2 || !flow.ends_with_branch(block) {
        return flow.successor(block, rank);
    }
    let (first, second) = (flow.successor(block, 0), flow.successor(block, 1));
    let key = |block: Block| (flow.is_cold(block), block.index());
    if (key(second) < key(first)) == (rank == 0) { second } else { first }
}
