//! Joins parameters with their arguments, on the hottest edges first, wherever no two would be live together.

use smallvec::SmallVec;

use super::distances::LiveRange;
use super::liveness::Liveness;
use crate::machine::{MachineFunction, Operand};
use crate::regalloc::walk::Point;
use crate::reuse::Reuse;
use crate::sort::Ranking;

/// A web stops growing at this many ranges, since each join costs time in proportion to them.
const MAX_RANGES: usize = 4096;

#[derive(Default)]
pub(super) struct Webs {
    /// By virtual register, the index of its web, or `u32::MAX` if it is alone.
    indices: Vec<u32>,
    webs: Vec<Web>,
    /// By virtual register.
    owners: Vec<Operand>,
    edges: Ranking,
    /// While two webs are joined, where each range of the smaller goes among those of the larger.
    places: Vec<usize>,
}

struct Web {
    /// The member that stands for all.
    owner: Operand,
    /// The web that this one has joined, or its own index.
    parent: u32,
    /// Disjoint, and the last first.
    ranges: SmallVec<[(Point, Point); 4]>,
}

impl Webs {
    pub fn build(&mut self, function: &MachineFunction, liveness: &Liveness, ranges: &[LiveRange]) {
        self.owners.restart(liveness.definitions.len());
        self.owners.extend(liveness.definitions.iter().map(|definition| definition.value));
        // After a second return, a slot must still hold what it held at the first.
        if ranges.is_empty() || function.frame.has_second_returns {
            return;
        }
        self.indices.refill(function.virtual_count, u32::MAX);
        self.webs.restart(ranges.len().min(function.operand_pool.len()));
        for &LiveRange { value, start, end } in ranges {
            let index = &mut self.indices[value.index()];
            if *index == u32::MAX {
                *index = self.webs.len() as u32;
                self.webs.push(Web { owner: value, parent: *index, ranges: SmallVec::new() });
            }
            self.webs[*index as usize].ranges.push((start, end));
        }
        let mut edges = std::mem::take(&mut self.edges);
        for (number, edge) in (0..).zip(&function.edges).filter(|(_, edge)| !edge.args.is_empty()) {
            edges.add(number, edge.frequency);
        }
        for edge in edges.drain() {
            for (param, arg) in function.bindings(&function.edges[edge as usize]) {
                if arg.is_virtual()
                    && let (Some(a), Some(b)) = (self.root(param), self.root(arg))
                {
                    self.try_join(a, b);
                }
            }
        }
        self.edges = edges;
        for index in 0..self.webs.len() {
            let member = self.webs[index].owner;
            self.owners[member.index()] = self.root(member).map_or(member, |root| self.webs[root].owner);
        }
    }

    /// The value whose slot and notes `value` shares.
    #[inline]
    pub fn owner(&self, value: Operand) -> Operand {
        self.owners[value.index()]
    }

    fn root(&mut self, value: Operand) -> Option<usize> {
        let mut index = self.indices[value.index()] as usize;
        while self.webs.get(index)?.parent as usize != index {
            self.webs[index].parent = self.webs[self.webs[index].parent as usize].parent;
            index = self.webs[index].parent as usize;
        }
        Some(index)
    }

    fn try_join(&mut self, a: usize, b: usize) {
        let (small, large) =
            if self.webs[a].ranges.len() <= self.webs[b].ranges.len() { (a, b) } else { (b, a) };
        let Ok([small_web, large_web]) = self.webs.get_disjoint_mut([small, large]) else { return };
        let others = &large_web.ranges[..];
        if others.len() >= MAX_RANGES {
            return;
        }
        self.places.clear();
        for &(start, end) in &small_web.ranges {
            let place = others.partition_point(|&(other_start, _)| other_start >= end);
            if others.get(place).is_some_and(|&(_, other_end)| other_end > start) {
                return;
            }
            self.places.push(place);
        }
        // Both lists are in order, so they are merged from their ends, in the room that the larger gains.
        let mut unmoved = large_web.ranges.len();
        large_web.ranges.extend_from_slice(&small_web.ranges);
        let merged = &mut large_web.ranges[..];
        for (earlier, (&range, &at)) in small_web.ranges.iter().zip(&self.places).enumerate().rev() {
            merged.copy_within(at..unmoved, at + earlier + 1);
            (merged[at + earlier], unmoved) = (range, at);
        }
        small_web.parent = large as u32;
    }
}
