//! A function's graph, chosen before its code so that each block knows which values reach it.

use super::Choices;

/// Sets of blocks are words.
const MAX_BLOCKS: usize = 40;

/// Block 0 is the entry. Every other block has an edge from an earlier one, so its dominators come
/// before it. Edges go back to anywhere, which makes many loops irreducible.
pub(super) struct Plan {
    /// The first successor of a block is a later block. A block with none leaves the function.
    pub successors: Vec<Vec<usize>>,
    /// Where the extra entries go, from the end of block 0.
    pub entered: Vec<usize>,
    pub immediate_dominators: Vec<usize>,
}

impl Plan {
    pub fn new(choices: &mut dyn Choices, is_small: bool, may_enter: bool) -> Self {
        let count = 1 + choices.skewed(if is_small { &[0, 2] } else { &[0, 4, 12, MAX_BLOCKS - 1] });
        let mut successors = vec![Vec::new(); count];
        for block in 1..count {
            let distance = choices.skewed(&[0, 0, 2, block]).min(block - 1);
            successors[block - 1 - distance].push(block);
        }
        for (block, targets) in successors.iter_mut().enumerate().take(count - 1) {
            if targets.is_empty() && choices.one_in(6) {
                continue;
            }
            if targets.is_empty() {
                targets.push(block + 1 + choices.skewed(&[1, count]).min(count - block - 2));
            }
            for _ in 0..choices.skewed(&[0, 1, 1, 1, 6]) {
                let target = if choices.one_in(2) {
                    block.saturating_sub(choices.count(2))
                } else {
                    choices.count(count - 1)
                };
                targets.push(target.max(1));
            }
        }
        let entries = if may_enter && count > 1 { choices.skewed(&[0, 0, 2]) } else { 0 };
        let entered: Vec<_> = (0..entries).map(|_| 1 + choices.count(count - 2)).collect();
        let mut all = successors.clone();
        all[0].extend(&entered);
        Self { immediate_dominators: immediate_dominators(&all), entered, successors }
    }

    /// Whether the block ends in a two-way branch that goes back, and so can count the loop itself.
    pub fn is_latch(&self, block: usize) -> bool {
        matches!(self.successors[block][..], [_, second] if second <= block)
    }

    /// Whether an edge that no latch counts goes back to this block.
    pub fn needs_guard(&self, block: usize) -> bool {
        (block..self.successors.len())
            .any(|from| !self.is_latch(from) && self.successors[from].contains(&block))
    }
}

/// By the definition, and so a check on the verifier's algorithm.
fn immediate_dominators(successors: &[Vec<usize>]) -> Vec<usize> {
    let mut dominators = vec![u64::MAX; successors.len()];
    dominators[0] = 1;
    for _ in successors {
        for (block, targets) in successors.iter().enumerate() {
            targets.iter().for_each(|&target| dominators[target] &= dominators[block] | 1 << target);
        }
    }
    dominators.iter().enumerate().map(|(block, set)| (set & !(1 << block) | 1).ilog2() as usize).collect()
}
