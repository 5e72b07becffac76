//! Which blocks lie on every path from the entry to another.
//!
//! Immediate dominators come from the algorithm of Lengauer and Tarjan (1979) with path compression,
//! which takes O(m log n) on any graph. The popular iterative and semi-NCA algorithms are as quick on
//! small functions, but quadratic on ladders and on long chains with many exits.
//!
//! Where the blocks are in order already, one round of the iterative algorithm nearly always gives the answer, at a
//! quarter of the cost. So that is tried first, with a budget, and checked.
//!
//! All the work of the first is done on depth-first numbers. At the end each block gets the interval that its subtree
//! of the dominator tree takes in preorder, so a query is one subtraction and one comparison.

use crate::analysis::{BlockOrder, ControlFlow, Predecessors};
use crate::entity::EntityVec;
use crate::ir::{Block, Function};

const NONE: u32 = u32::MAX;
/// How many steps up the tree the quick way may take for each block.
const CLIMBS_PER_BLOCK: usize = 32;

/// A function's dominator tree.
pub(crate) struct Dominators {
    subtrees: EntityVec<Block, Subtree>,
}

/// Empty for a block that cannot be reached.
#[derive(Clone, Copy)]
struct Subtree {
    start: u32,
    len: u32,
    parent: Block,
    /// While the tree is built, the start of its next child.
    next_start: u32,
}

/// A reachable block. Its links are depth-first numbers.
#[derive(Clone, Copy)]
struct Vertex {
    block: Block,
    parent: u32,
    semidominator: u32,
    dominator: u32,
    /// An ancestor in the forest of finished vertices, which path compression moves towards the root.
    ancestor: u32,
    /// The vertex with the least semidominator on the way up to `ancestor`.
    least: u32,
    /// The list of vertices whose semidominator this is, and the link in such a list.
    bucket: u32,
    next_in_bucket: u32,
}

impl Dominators {
    pub fn new(function: &impl ControlFlow, predecessors: &Predecessors) -> Self {
        let (mut vertices, numbers) = search(function);
        find_dominators(&mut vertices, &numbers, predecessors);
        // A dominator has a lower number than the blocks that it dominates.
        let parent = |vertex: &Vertex| vertices[vertex.dominator as usize].block;
        Self::of_tree(numbers.len(), vertices[1..].iter().map(|vertex| (vertex.block, parent(vertex))))
    }

    /// The same for blocks that are in order. No edge may come from an unreachable block.
    pub fn of_ordered(function: &impl ControlFlow, predecessors: &Predecessors, order: &BlockOrder) -> Self {
        let respects_edges = |tree: &Self| {
            order.blocks().iter().all(|&block| match predecessors.of(block) {
                [_] => true,
                edges => edges.iter().all(|edge| tree.dominates(tree.parent(block), edge.from)),
            })
        };
        Self::by_forward_edges(function.block_count(), predecessors, order)
            .filter(respects_edges)
            .unwrap_or_else(|| Self::new(function, predecessors))
    }

    /// The tree as it would be with no backward edges. It is right if none of them bypasses its target's parent.
    fn by_forward_edges(block_count: usize, predecessors: &Predecessors, order: &BlockOrder) -> Option<Self> {
        let blocks = order.blocks();
        let (mut parents, mut budget) = (vec![0u32; blocks.len()], CLIMBS_PER_BLOCK * blocks.len());
        for (position, &block) in blocks.iter().enumerate().skip(1) {
            let sources = predecessors.of(block).iter().map(|edge| order.position(edge.from));
            let mut sources = sources.filter(|&source| source < position);
            let mut common = sources.next()?;
            for mut source in sources {
                while source != common {
                    budget = budget.checked_sub(1)?;
                    (source, common) = (parents[source.max(common)] as usize, source.min(common));
                }
            }
            parents[position] = common as u32;
        }
        let pairs = blocks.iter().zip(&parents).skip(1);
        Some(Self::of_tree(block_count, pairs.map(|(&block, &parent)| (block, blocks[parent as usize]))))
    }

    /// From each reachable block but the entry, with its parent, which must come before it.
    fn of_tree(block_count: usize, pairs: impl DoubleEndedIterator<Item = (Block, Block)> + Clone) -> Self {
        let unreachable = Subtree { start: NONE, len: 0, parent: Function::ENTRY, next_start: NONE };
        let mut subtrees = EntityVec::filled(block_count, unreachable);
        subtrees[Function::ENTRY] = Subtree { start: 0, len: 1, next_start: 1, ..unreachable };
        for (block, parent) in pairs.clone().rev() {
            subtrees[block].len += 1;
            subtrees[parent].len += subtrees[block].len;
        }
        for (block, parent) in pairs {
            let (start, len) = (subtrees[parent].next_start, subtrees[block].len);
            subtrees[parent].next_start += len;
            subtrees[block] = Subtree { start, len, parent, next_start: start + 1 };
        }
        Self { subtrees }
    }

    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.subtrees[block].len != 0
    }

    /// Whether `block` can be reached, and only through `dominator`. A block dominates itself.
    #[inline]
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        let Subtree { start, len, .. } = self.subtrees[dominator];
        self.subtrees[block].start.wrapping_sub(start) < len
    }

    /// The nearest other block that dominates a reachable one, or the entry for itself.
    #[inline]
    pub fn parent(&self, block: Block) -> Block {
        self.subtrees[block].parent
    }

    /// The tree in preorder, with siblings as in `order`, in which blocks must follow their dominators.
    pub fn preorder(&self, order: &[Block]) -> Vec<Block> {
        let mut blocks = vec![Function::ENTRY; order.len()];
        let mut next_child = EntityVec::<Block, u32>::filled(self.subtrees.len(), 1);
        for &block in &order[1..] {
            let Subtree { len, parent, .. } = self.subtrees[block];
            let place = next_child[parent];
            next_child[parent] += len;
            next_child[block] = place + 1;
            blocks[place as usize] = block;
        }
        blocks
    }
}

/// The reachable blocks in depth-first order, and each block's place in it.
fn search(function: &impl ControlFlow) -> (Vec<Vertex>, EntityVec<Block, u32>) {
    let mut vertices = Vec::with_capacity(function.block_count());
    let mut numbers = EntityVec::filled(function.block_count(), NONE);
    let mut pending = Vec::with_capacity(function.block_count());
    pending.push((Function::ENTRY, 0));
    while let Some((block, parent)) = pending.pop() {
        if numbers[block] == NONE {
            let number = vertices.len() as u32;
            numbers[block] = number;
            vertices.push(Vertex {
                block,
                parent,
                semidominator: number,
                dominator: parent,
                ancestor: parent,
                least: number,
                bucket: NONE,
                next_in_bucket: NONE,
            });
            pending.extend(function.successors(block).map(|target| (target, number)));
        }
    }
    (vertices, numbers)
}

fn find_dominators(vertices: &mut [Vertex], numbers: &EntityVec<Block, u32>, predecessors: &Predecessors) {
    let mut path = Vec::new();
    for current in (0..vertices.len()).rev() {
        let mut waiting = vertices[current].bucket as usize;
        while waiting != NONE as usize {
            let least = least_above(vertices, waiting, current, &mut path);
            // If something in between has a lower semidominator, the two share their dominator.
            let is_bypassed = (vertices[least].semidominator as usize) < current;
            vertices[waiting].dominator = if is_bypassed { least } else { current } as u32;
            waiting = vertices[waiting].next_in_bucket as usize;
        }
        let mut semidominator = vertices[current].parent;
        for incoming in predecessors.of(vertices[current].block) {
            if numbers[incoming.from] != NONE {
                let least = least_above(vertices, numbers[incoming.from] as usize, current, &mut path);
                semidominator = semidominator.min(vertices[least].semidominator);
            }
        }
        vertices[current].semidominator = semidominator;
        vertices[current].next_in_bucket =
            std::mem::replace(&mut vertices[semidominator as usize].bucket, current as u32);
    }
    for current in 1..vertices.len() {
        let Vertex { dominator, semidominator, .. } = vertices[current];
        if dominator != semidominator {
            vertices[current].dominator = vertices[dominator as usize].dominator;
        }
    }
}

/// The vertex with the least semidominator among `start` and its ancestors numbered above `current`.
fn least_above(vertices: &mut [Vertex], start: usize, current: usize, path: &mut Vec<usize>) -> usize {
    let mut top = start;
    while vertices[top].ancestor as usize > current {
        path.push(top);
        top = vertices[top].ancestor as usize;
    }
    while let Some(below) = path.pop() {
        let Vertex { least, ancestor, .. } = vertices[top];
        if vertices[least as usize].semidominator < vertices[vertices[below].least as usize].semidominator {
            vertices[below].least = least;
        }
        vertices[below].ancestor = ancestor;
        top = below;
    }
    vertices[start].least as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::random::{Choices, Seeded};
    use crate::ir::{Builder, Signature, Type};

    fn graph(successors: &[Vec<u32>]) -> Function {
        let mut b = Builder::new("graph", Signature::new(&[Type::I32], &[]));
        (1..successors.len()).for_each(|_| _ = b.block());
        for (block, targets) in (0..).zip(successors) {
            b.switch_to(Block(block));
            let cases: Vec<_> = (0..).zip(targets.iter().map(|&target| Block(target).into())).collect();
            match cases.first() {
                Some(&(_, default)) => b.switch(b.param(0), default, &cases),
                None => b.ret(&[]),
            }
        }
        b.finish().unwrap()
    }

    /// The blocks that can be reached without entering `avoided`.
    fn reachable(function: &Function, avoided: Option<Block>) -> Vec<Block> {
        let (mut found, mut pending) = (Vec::new(), vec![Function::ENTRY]);
        while let Some(block) = pending.pop() {
            if Some(block) != avoided && !found.contains(&block) {
                found.push(block);
                pending.extend(function.edges(block).iter().map(|edge| edge.target));
            }
        }
        found
    }

    #[test]
    fn agrees_with_the_definition_on_random_graphs() {
        let choices: &mut dyn Choices = &mut Seeded::new(0);
        let mut connected = 0;
        for _ in 0..4000 {
            let (last, degree) = (1 + choices.up_to(24), 2 + choices.up_to(2));
            let mut targets =
                |_| (0..choices.up_to(degree)).map(|_| 1 + choices.up_to(last - 1) as u32).collect();
            let function = graph(&(0..=last).map(&mut targets).collect::<Vec<_>>());
            let dominators = Dominators::new(&function, &Predecessors::new(&function));
            let live = reachable(&function, None);
            if live.len() == function.blocks().len() {
                let mut order = BlockOrder::default();
                order.compute(&function);
                let quick = Dominators::of_ordered(&function, &Predecessors::new(&function), &order);
                assert!(
                    function.blocks().all(|block| quick.parent(block) == dominators.parent(block)),
                    "{function}"
                );
                connected += 1;
            }
            for dominator in function.blocks() {
                assert_eq!(dominators.is_reachable(dominator), live.contains(&dominator));
                let around = reachable(&function, Some(dominator));
                for block in function.blocks() {
                    let expected = live.contains(&block) && !around.contains(&block);
                    assert_eq!(
                        dominators.dominates(dominator, block),
                        expected,
                        "{dominator} {block}\n{function}"
                    );
                }
            }
        }
        assert!(connected > 100, "{connected}");
    }

    #[test]
    fn a_long_chain_with_edges_back_needs_no_deep_stack() {
        const LAST: u32 = 100_000;
        let successors: Vec<_> = (0..=LAST).map(|block| vec![(block + 1).min(LAST), block / 2 + 1]).collect();
        let function = graph(&successors);
        let dominators = Dominators::new(&function, &Predecessors::new(&function));
        assert!(dominators.dominates(Block(LAST / 2), Block(LAST)));
        assert!(!dominators.dominates(Block(LAST), Block(LAST / 2)));
    }
}
