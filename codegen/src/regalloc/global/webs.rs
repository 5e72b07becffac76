//! Joins parameters with their arguments, on the hottest edges first, wherever no two would be live together.

use super::distances::LiveRange;
use crate::machine::{MachineFunction, Operand};
use crate::regalloc::walk::Point;
use crate::sort::{descending, sort_by_word};

/// A web stops growing at this many ranges, since each join costs time in proportion to them.
const MAX_RANGES: usize = 4096;

#[derive(Default)]
pub(super) struct Webs {
    /// By virtual register, the index of its web, or `u32::MAX` if it is alone.
    indices: Vec<u32>,
    webs: Vec<Web>,
}

struct Web {
    /// The member that stands for all.
    owner: Operand,
    /// The web that this one has joined, or its own index.
    parent: u32,
    /// Disjoint, and the last first.
    ranges: Vec<(Point, Point)>,
}

impl Webs {
    pub fn build(&mut self, function: &MachineFunction, ranges: &[LiveRange]) {
        self.indices.clear();
        self.indices.resize(function.virtual_count, u32::MAX);
        self.webs.clear();
        // After a second return, a slot must still hold what it held at the first.
        if function.frame.has_second_returns {
            return;
        }
        for &LiveRange { value, start, end } in ranges {
            let index = &mut self.indices[value.index()];
            if *index == u32::MAX {
                *index = self.webs.len() as u32;
                self.webs.push(Web { owner: value, parent: *index, ranges: Vec::new() });
            }
            let ranges = &mut self.webs[*index as usize].ranges;
            match ranges.last_mut() {
                Some((later, _)) if *later == end => *later = start,
                _ => ranges.push((start, end)),
            }
        }
        let mut edges: Vec<_> = function.edges.iter().filter(|edge| !edge.args.is_empty()).collect();
        sort_by_word(&mut edges, |edge| descending(edge.frequency));
        for (param, arg) in edges.into_iter().flat_map(|edge| function.bindings(edge)) {
            if arg.is_virtual()
                && let (Some(a), Some(b)) = (self.root(param), self.root(arg))
            {
                self.try_join(a, b);
            }
        }
        for index in 0..self.webs.len() {
            if let Some(root) = self.root(self.webs[index].owner) {
                self.webs[index].parent = root as u32;
            }
        }
    }

    /// The value whose slot and notes `value` shares.
    #[inline]
    pub fn owner(&self, value: Operand) -> Operand {
        self.webs
            .get(self.indices[value.index()] as usize)
            .map_or(value, |web| self.webs[web.parent as usize].owner)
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
        let place =
            |ranges: &[(Point, Point)], end: Point| ranges.partition_point(|&(start, _)| start >= end);
        let overlaps = |&(start, end): &(Point, Point)| {
            large_web
                .ranges
                .get(place(&large_web.ranges, end))
                .is_some_and(|&(_, other_end)| other_end > start)
        };
        if large_web.ranges.len() >= MAX_RANGES || small_web.ranges.iter().any(overlaps) {
            return;
        }
        for range in std::mem::take(&mut small_web.ranges) {
            large_web.ranges.insert(place(&large_web.ranges, range.1), range);
        }
        small_web.parent = large as u32;
    }
}
