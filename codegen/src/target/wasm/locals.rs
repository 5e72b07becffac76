//! Gives a local to each register that does not stay on the operand stack.
//!
//! Steps are numbered in the order of the layout, and a register is live in a set of ranges of those numbers.
//! A block parameter and its argument join one *web* if they are never live together, which makes the move between
//! them vanish. Webs then share locals by linear scan. Liveness follows the function's own edges: a dispatch block
//! only ever leads where the edge that came to it was going.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::function::{Reg, Step, WasmFunction};
use crate::analysis::Predecessors;
use crate::entity::{Entity, EntityVec, Groups, Span};
use crate::ir::{Block, Function, Type};
use crate::sort_by_word;
use crate::steps::step;

/// Exact ranges can grow with the square of a function's size. Finding and comparing them may take this much work
/// for each step, and `FREE_WORK` more. After that, what leaves its block counts as live everywhere.
const WORK_PER_STEP: usize = 32;
const FREE_WORK: usize = 500_000;

pub(super) struct Locals {
    indices: EntityVec<Reg, Option<u32>>,
    /// By local, parameters first.
    pub types: Vec<Type>,
    /// By local, the ranges of its webs in order.
    ranges: Vec<Vec<Span>>,
    blocks: EntityVec<Block, Span>,
}

impl Locals {
    pub fn of(&self, reg: Reg) -> u32 {
        self.indices[reg].expect("a register that is set has a local")
    }

    /// Whether a block needs what a local has at its start.
    pub fn is_live_into(&self, local: u32, block: Block) -> bool {
        let (start, ranges) = (self.blocks[block].start, &self.ranges[local as usize]);
        ranges
            .get(ranges.partition_point(|range| range.end <= start))
            .is_some_and(|range| range.start <= start)
    }
}

/// The end of each range, by its start.
type Ranges = BTreeMap<u32, u32>;

fn overlaps(ranges: &Ranges, start: u32, end: u32) -> bool {
    ranges.range(..end).next_back().is_some_and(|(_, &other)| other > start)
}

/// `order` has the function's reachable blocks.
pub(super) fn assign_locals(function: &WasmFunction, order: &[Block]) -> Locals {
    let numbering = Numbering::new(function, order);
    let mut webs = Webs {
        leaders: EntityVec::default(),
        ranges: EntityVec::default(),
        work_left: FREE_WORK + WORK_PER_STEP * numbering.end as usize,
    };
    webs.leaders.extend(function.regs.keys());
    webs.ranges.resize_with(function.regs.len(), Ranges::new);
    webs.find_ranges(function, &numbering);

    // The moves that close loops run most often, and those of an inner loop come first.
    for backwards in [true, false] {
        for &block in order {
            let is_backward = |target: Block| numbering.blocks[target].start <= numbering.blocks[block].start;
            for link in function.blocks[block].links.iter().filter(|it| is_backward(it.target) == backwards) {
                let moves = link.args.iter().zip(&function.blocks[link.target].params);
                moves
                    .filter(|(arg, _)| function.regs[**arg].constant.is_none())
                    .for_each(|(&arg, &param)| webs.join(arg, param));
            }
        }
    }
    webs.share_locals(function, numbering.blocks)
}

/// Where registers are defined and used.
struct Numbering {
    /// Parameters are defined at a block's start, and its edges read their arguments at its end.
    blocks: EntityVec<Block, Span>,
    definitions: EntityVec<Reg, Option<(Block, u32)>>,
    uses: Groups<(Block, u32)>,
    end: u32,
}

impl Numbering {
    fn new(function: &WasmFunction, order: &[Block]) -> Self {
        let mut blocks = EntityVec::filled(function.blocks.len(), Span::default());
        let mut definitions = EntityVec::filled(function.regs.len(), None);
        let (mut uses, mut end) = (Vec::new(), 0);
        for &block in order {
            let (contents, start) = (&function.blocks[block], end);
            end += contents.steps.len() as u32 + 1;
            blocks[block] = Span { start, end };
            contents.params.iter().for_each(|&param| definitions[param] = Some((block, start)));
            for (at, step) in (start + 1..).zip(&contents.steps) {
                match *step {
                    Step::Get(reg) => uses.push((reg.index(), (block, at))),
                    Step::Set(reg) | Step::Tee(reg) => definitions[reg] = Some((block, at)),
                    _ => {}
                }
            }
            uses.extend(
                contents.links.iter().flat_map(|link| &link.args).map(|arg| (arg.index(), (block, end))),
            );
        }
        Self { blocks, definitions, uses: Groups::new(function.regs.len(), uses.into_iter()), end }
    }
}

struct Webs {
    /// The union-find link towards the register that stands for a web.
    leaders: EntityVec<Reg, Reg>,
    /// By leader.
    ranges: EntityVec<Reg, Ranges>,
    work_left: usize,
}

impl Webs {
    /// Tells whether the work was affordable.
    fn spend(&mut self) -> bool {
        step();
        self.work_left = self.work_left.saturating_sub(1);
        self.work_left != 0
    }

    /// From each use, goes up through predecessors until it meets the definition.
    fn find_ranges(&mut self, function: &WasmFunction, numbering: &Numbering) {
        let predecessors = Predecessors::new(function);
        // By block, the latest register found live in it, and up to where.
        let mut latest = EntityVec::<Block, _>::filled(function.blocks.len(), (None, 0));
        let (mut waiting, mut live) = (Vec::new(), Vec::new());
        for reg in function.regs.keys() {
            let Some((home, defined)) = numbering.definitions[reg] else { continue };
            latest[home] = (Some(reg), defined + 1);
            live.push(home);
            waiting.extend(numbering.uses.get(reg.index()));
            while let Some((block, until)) = waiting.pop_if(|&mut (block, _)| self.spend() || block == home) {
                if latest[block].0 != Some(reg) {
                    latest[block] = (Some(reg), until);
                    live.push(block);
                    waiting.extend(
                        predecessors.of(block).iter().map(|it| (it.from, numbering.blocks[it.from].end)),
                    );
                }
                latest[block].1 = until.max(latest[block].1);
            }
            let ranges = &mut self.ranges[reg];
            if waiting.is_empty() {
                sort_by_word(&mut live, |&block| numbering.blocks[block].start.into());
                for &block in &live {
                    let start = if block == home { defined } else { numbering.blocks[block].start };
                    let adjacent = ranges.last_key_value().filter(|&(_, &end)| end == start);
                    ranges.insert(adjacent.map_or(start, |(&earlier, _)| earlier), latest[block].1);
                }
            } else {
                ranges.insert(0, numbering.end);
            }
            waiting.clear();
            live.clear();
        }
    }

    fn leader(&mut self, mut reg: Reg) -> Reg {
        while self.leaders[reg] != reg {
            step();
            self.leaders[reg] = self.leaders[self.leaders[reg]];
            reg = self.leaders[reg];
        }
        reg
    }

    fn join(&mut self, a: Reg, b: Reg) {
        let (a, b) = (self.leader(a), self.leader(b));
        let (small, large) = if self.ranges[a].len() <= self.ranges[b].len() { (a, b) } else { (b, a) };
        if small == large {
            return;
        }
        let ranges = std::mem::take(&mut self.ranges[small]);
        let are_apart =
            ranges.iter().all(|(&start, &end)| self.spend() && !overlaps(&self.ranges[large], start, end));
        if are_apart {
            self.ranges[large].extend(&ranges);
            self.leaders[small] = large;
        } else {
            self.ranges[small] = ranges;
        }
    }

    fn share_locals(mut self, function: &WasmFunction, blocks: EntityVec<Block, Span>) -> Locals {
        let params = &function.blocks[Function::ENTRY].params;
        let mut assigned = EntityVec::filled(function.regs.len(), None);
        (0..).zip(params).for_each(|(local, &param)| assigned[self.leader(param)] = Some(local));
        let mut types: Vec<_> = params.iter().map(|&param| function.regs[param].ty).collect();

        let hull =
            |web: Reg| Some((*self.ranges[web].keys().next()?, *self.ranges[web].values().next_back()?, web));
        let mut hulls: Vec<_> = function.regs.keys().filter_map(hull).collect();
        sort_by_word(&mut hulls, |&(start, ..)| start.into());
        // The lowest free local is taken first, since low indices are the shortest.
        let mut free: [BinaryHeap<Reverse<u32>>; Type::ALL.len()] = Default::default();
        let mut taken = BinaryHeap::<Reverse<(u32, u32)>>::new();
        let mut ranges: Vec<Vec<Span>> = Vec::new();
        for (start, end, web) in hulls {
            step();
            while let Some(&Reverse((_, local))) = taken.peek().filter(|Reverse((end, _))| *end <= start) {
                free[types[local as usize] as usize].push(Reverse(local));
                taken.pop();
            }
            let ty = function.regs[web].ty;
            let local = *assigned[web].get_or_insert_with(|| match free[ty as usize].pop() {
                Some(Reverse(local)) => local,
                None => {
                    types.push(ty);
                    types.len() as u32 - 1
                }
            });
            taken.push(Reverse((end, local)));
            ranges.resize_with(types.len(), Vec::new);
            ranges[local as usize].extend(self.ranges[web].iter().map(|(&start, &end)| Span { start, end }));
        }
        let mut indices = EntityVec::default();
        indices.extend(function.regs.keys().map(|reg| assigned[self.leader(reg)]));
        Locals { indices, types, ranges, blocks }
    }
}

impl std::fmt::Display for Locals {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut assigned = self.indices.keys().filter_map(|reg| Some((reg, self.indices[reg]?)));
        assigned.try_for_each(|(reg, local)| {
            writeln!(f, "{reg} in local {local}: {}", self.types[local as usize])
        })
    }
}
