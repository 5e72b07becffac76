//! Finds the values that are live into each block.
//!
//! From each use the search goes up through predecessors until it meets the definition (Brandner and others,
//! 2011). That takes time in proportion to the answer, on any graph. Values that are defined near each other are
//! mostly live in the same blocks, so they go 64 at a time, as the bits of a word, and from the last block upwards.

use super::liveness::Definition;
use crate::entity::Groups;
use crate::machine::Operand;
use crate::reuse::Reuse;

const BATCH: usize = u64::BITS as usize;

#[derive(Default)]
pub(super) struct LiveSetSearch {
    /// Those that have uses, the passed ones first.
    values: Vec<Operand>,
    /// By block, what the current batch has there. All are zero between batches.
    masks: Vec<Masks>,
    /// A bit for each block that has values which its predecessors have not been told of.
    waiting: Vec<u64>,
    waiting_count: usize,
    /// No block waits beyond this word.
    top: usize,
    found: Vec<Found>,
}

#[derive(Clone, Copy, Default)]
struct Masks {
    live: u64,
    defined: u64,
}

/// The values of one batch that are live into one block.
struct Found {
    block: u32,
    /// The index of the batch's first value.
    first: u32,
    live: u64,
}

impl LiveSetSearch {
    /// Fills `live_in`, unless that takes more entries and steps than `budget`.
    pub fn run(
        &mut self,
        definitions: &[Definition],
        users: &Groups<u32>,
        predecessors: &Groups<u32>,
        mut budget: usize,
        live_in: &mut Groups<Operand>,
    ) -> Option<()> {
        self.choose_values(definitions, users);
        let block_count = predecessors.key_count();
        self.found.clear();
        self.masks.refill(block_count, Masks::default());
        self.waiting.refill(block_count.div_ceil(BATCH), 0);
        self.waiting_count = 0;
        for first in (0..self.values.len()).step_by(BATCH) {
            budget = budget.checked_sub(self.search_batch(first, definitions, users, predecessors))?;
        }
        let runs = self.found.iter().map(|&Found { block, first, live }| {
            let mut rest = live;
            let take = move |_| {
                let index = first + rest.trailing_zeros();
                rest &= rest - 1;
                index as usize
            };
            (block as usize, (0..live.count_ones()).map(take).map(|index| self.values[index]))
        });
        live_in.rebuild_from_runs(block_count, Operand::NONE, runs);
        Some(())
    }

    fn choose_values(&mut self, definitions: &[Definition], users: &Groups<u32>) {
        self.values.clear();
        let mut others = Vec::with_capacity(definitions.len());
        for (definition, _) in definitions.iter().zip(users.sizes()).filter(|&(_, uses)| uses != 0) {
            if definition.is_passed { &mut self.values } else { &mut others }.push(definition.value);
        }
        self.values.append(&mut others);
    }

    /// Gives the number of entries found and of words passed over.
    fn search_batch(
        &mut self,
        first: usize,
        definitions: &[Definition],
        users: &Groups<u32>,
        predecessors: &Groups<u32>,
    ) -> usize {
        let (batch, earlier) = (first..self.values.len().min(first + BATCH), self.found.len());
        let home = |value: Operand| definitions[value.index()].block as usize;
        self.top = 0;
        for (bit, index) in batch.clone().enumerate() {
            let value = self.values[index];
            self.masks[home(value)].defined |= 1 << bit;
            users.get(value.index()).iter().for_each(|&block| self.reach(block, 1 << bit, first));
        }
        let mut cost = 0;
        while self.waiting_count != 0 {
            let Some(bit) = self.waiting[self.top].checked_ilog2() else {
                (self.top, cost) = (self.top - 1, cost + 1);
                continue;
            };
            self.waiting[self.top] ^= 1 << bit;
            self.waiting_count -= 1;
            let block = self.top * BATCH + bit as usize;
            let live = self.masks[block].live;
            predecessors.get(block).iter().for_each(|&from| self.reach(from, live, first));
        }
        self.values[batch].iter().for_each(|&value| self.masks[home(value)].defined = 0);
        for found in &mut self.found[earlier..] {
            found.live = std::mem::take(&mut self.masks[found.block as usize].live);
            cost += found.live.count_ones() as usize;
        }
        cost
    }

    /// Makes values live into a block, but for those that it defines.
    #[inline]
    fn reach(&mut self, block: u32, values: u64, first: usize) {
        let masks = &mut self.masks[block as usize];
        let new = values & !(masks.live | masks.defined);
        if new == 0 {
            return;
        }
        if masks.live == 0 {
            self.found.push(Found { block, first: first as u32, live: 0 });
        }
        masks.live |= new;
        let (word, bit) = (block as usize / BATCH, 1 << (block as usize % BATCH));
        self.waiting_count += usize::from(self.waiting[word] & bit == 0);
        self.waiting[word] |= bit;
        self.top = self.top.max(word);
    }
}
