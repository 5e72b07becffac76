//! Works out how far each value is from its next use, and what else a backward scan can tell.
//!
//! Each block is scanned once. Before that, a quick round over the blocks of loops finds the distances at their
//! headers, for the backward edges.
//!
//! Most values that are live in a block only pass through it, so the work for those is kept to a copy of the
//! distance. Whatever is counted is counted as if each live value passed through, and corrected where one is
//! defined or dies.

use super::liveness::{Liveness, is_full_call};
use crate::machine::{
    Class, MachineBlock, MachineEdge, MachineFunction, MachineInst, OpInfo, Operand, RegisterInfo, slots_in,
};
use crate::regalloc::walk::{NEVER, Point, ValueState, WalkBuffers, point_of};
use crate::reuse::Reuse;

/// How many instructions a call counts as.
pub(super) const CALL_DISTANCE: u32 = 1000;
/// What an edge adds for each time that its block runs and it is not taken, and the most that it adds.
const DETOUR_DISTANCE: f32 = 12.0;
const MAX_DETOUR_DISTANCE: f32 = 20_000.0;
/// What leaving a loop adds.
const EXIT_DISTANCE: u32 = 5000;
/// The distance of a value that is live, and no nearer than this.
const FURTHEST: u32 = 1 << 30;
/// That of a value at a block which has not been scanned. Sums with it seldom reach the limit.
const UNKNOWN: u32 = FURTHEST / 2;

/// A stretch over which a parameter or an argument is live. The end is not included.
#[derive(Clone, Copy)]
pub(super) struct LiveRange {
    pub value: Operand,
    pub start: Point,
    pub end: Point,
}

#[derive(Clone, Copy)]
struct Facts {
    /// During the scan, the point after the earliest use so far that left it dead.
    dies_at: Point,
    /// During the scan, the index of its earliest range so far.
    range: u32,
    /// How often it lives across a call.
    crossings: f32,
    is_passed: bool,
    should_last: bool,
}

#[derive(Default)]
pub(super) struct Distances {
    /// For each entry of the live sets, its distance from its block's start.
    pub at_entry: Vec<u32>,
    /// By block, the most general values and the most others that are live at once.
    pub pressures: Vec<[u32; 2]>,
    /// Each value's are in descending order.
    pub ranges: Vec<LiveRange>,
    facts: Vec<Facts>,
    /// During a scan, each value's next use, and so whether it is live.
    next_uses: Vec<u32>,
    /// By block, the last block of the innermost loop around it, and that loop's header.
    innermost_loops: Vec<(u32, u32)>,
}

/// Which of a block's two pressures a value adds to.
#[inline]
pub(super) fn bank(value: Operand) -> usize {
    usize::from(value.class() != Class::Word)
}

impl Distances {
    pub fn compute(
        &mut self,
        function: &MachineFunction,
        ops: &[OpInfo; 256],
        registers: &RegisterInfo,
        liveness: &Liveness,
        walk: &mut WalkBuffers,
    ) {
        self.at_entry.refill(liveness.live_in.items().len(), UNKNOWN);
        self.pressures.resize(function.blocks.len(), [0; 2]);
        self.ranges.restart(2 * function.operand_pool.len());
        self.facts.restart(liveness.definitions.len());
        self.facts.extend(liveness.definitions.iter().map(|definition| Facts {
            dies_at: Point::MAX,
            range: u32::MAX,
            crossings: 0.0,
            is_passed: definition.is_passed,
            should_last: false,
        }));
        self.next_uses.refill(function.virtual_count, NEVER);
        self.find_loops(liveness);
        let mut scan = Scan {
            function,
            ops,
            registers,
            liveness,
            innermost_loops: &self.innermost_loops,
            values: &mut walk.values,
            later_uses: &mut walk.next_uses,
            at_entry: &mut self.at_entry,
            ranges: &mut self.ranges,
            facts: &mut self.facts,
            next_uses: &mut self.next_uses,
            end: 0,
            frequency: 0.0,
            live: [0; 2],
            calls: 0.0,
        };
        let blocks = (0..function.blocks.len()).rev();
        blocks.clone().filter(|&index| self.innermost_loops[index].1 != 0).for_each(|index| scan.skim(index));
        scan.next_uses.fill(NEVER);
        blocks.for_each(|index| self.pressures[index] = scan.scan_block(index));
    }

    fn find_loops(&mut self, liveness: &Liveness) {
        let (mut innermost, mut outer) = ((u32::MAX, 0), Vec::new());
        self.innermost_loops.clear();
        for (block, &last) in (0..).zip(&liveness.loop_ends) {
            while innermost.0 < block
                && let Some(enclosing) = outer.pop()
            {
                innermost = enclosing;
            }
            if last != 0 {
                outer.push(std::mem::replace(&mut innermost, (last, block)));
            }
            self.innermost_loops.push(innermost);
        }
    }

    /// How often a value lives across a call.
    pub fn crossings(&self, value: Operand) -> f32 {
        self.facts[value.index()].crossings
    }

    /// Whether a value crosses calls often enough to be worth a callee-saved register.
    #[inline]
    pub fn should_last(&self, value: Operand) -> bool {
        self.facts[value.index()].should_last
    }
}

struct Scan<'a> {
    function: &'a MachineFunction,
    ops: &'a [OpInfo; 256],
    registers: &'a RegisterInfo,
    liveness: &'a Liveness,
    innermost_loops: &'a [(u32, u32)],
    values: &'a mut [ValueState],
    /// For each use that the scan has passed, the same value's use after it.
    later_uses: &'a mut Vec<u32>,
    at_entry: &'a mut [u32],
    ranges: &'a mut Vec<LiveRange>,
    facts: &'a mut [Facts],
    next_uses: &'a mut [u32],
    /// Those of the current block.
    end: Point,
    frequency: f32,
    /// How many more values of each bank are live than at the block's end.
    live: [i32; 2],
    /// How often the calls of the block that the scan has passed run, those that keep most registers aside.
    calls: f32,
}

impl Scan<'_> {
    /// Finds only the distances at a block's start. The values that its instructions define are left live.
    fn skim(&mut self, index: usize) {
        let (function, liveness, block) = (self.function, self.liveness, &self.function.blocks[index]);
        block.edges.of(&function.edges).iter().for_each(|edge| self.follow(index, block, edge));
        for it in liveness.blocks[index].uses.of(&liveness.uses).iter().rev() {
            self.next_uses[it.value.index()] = it.distance;
        }
        for param in block.params.of(&function.operand_pool) {
            self.values[param.index()].next_use = self.next_uses[param.index()];
        }
        self.record_distances(index);
    }

    /// Gives the block's pressures.
    fn scan_block(&mut self, index: usize) -> [u32; 2] {
        let (function, block) = (self.function, &self.function.blocks[index]);
        let start = point_of(block.insts.start as usize);
        (self.end, self.frequency) = (point_of(block.insts.end as usize), block.frequency);
        (self.live, self.calls) = ([0; 2], 0.0);
        for edge in block.edges.of(&function.edges) {
            self.follow(index, block, edge);
            self.keep_alive(index, edge);
        }
        let (mut clock, mut peak) = (self.liveness.blocks[index].length, [0; 2]);
        for (position, inst) in block.insts.range().zip(block.insts.of(&function.insts)).rev() {
            let info = &self.ops[usize::from(inst.op)];
            clock -= 1 + if info.has(OpInfo::CALL) { CALL_DISTANCE } else { 0 };
            self.scan_inst(inst, info, point_of(position), clock);
            peak = [peak[0].max(self.live[0]), peak[1].max(self.live[1])];
        }
        block.params.of(&function.operand_pool).iter().for_each(|&param| self.define(param, start, start));

        self.record_distances(index);
        let live_in = self.liveness.live_in.get(index);
        for &value in live_in {
            if !self.facts[value.index()].is_passed {
                break;
            }
            self.add_range(value, start);
        }
        if self.calls != 0.0 {
            live_in.iter().for_each(|value| self.facts[value.index()].crossings += self.calls);
        }
        // Only loops ask for pressures.
        if self.innermost_loops[index].1 == 0 {
            return [0; 2];
        }
        let floats: usize = live_in.iter().map(|&value| bank(value)).sum();
        let at_start = [live_in.len() - floats, floats];
        [0, 1].map(|bank| at_start[bank] as u32 + (peak[bank] - self.live[bank]) as u32)
    }

    /// Makes all that an edge needs live at the end of its block, with a use no later than that way has.
    #[inline]
    fn follow(&mut self, index: usize, block: &MachineBlock, edge: &MachineEdge) {
        let (last, header) = self.innermost_loops[index];
        let detour =
            (DETOUR_DISTANCE * (block.frequency / edge.frequency - 1.0)).min(MAX_DETOUR_DISTANCE) as u32;
        let exit = if (header..=last).contains(&edge.target) { 0 } else { EXIT_DISTANCE };
        let to_target = self.liveness.blocks[index].length.min(FURTHEST) + detour + exit;
        let next_uses = &mut *self.next_uses;
        let mut open = |value: Operand, distance: u32| {
            let next_use = &mut next_uses[value.index()];
            *next_use = to_target.saturating_add(distance).min(FURTHEST).min(*next_use);
        };
        let live_in = &self.liveness.live_in;
        let entries = live_in.range(edge.target as usize);
        for (&value, &distance) in live_in.items()[entries.clone()].iter().zip(&self.at_entry[entries]) {
            open(value, distance);
        }
        if !edge.args.is_empty() {
            for (param, arg) in self.function.bindings(edge).filter(|(_, arg)| arg.is_virtual()) {
                open(arg, self.values[param.index()].next_use);
            }
        }
    }

    /// Notes the values whose lives an edge may be the last to need. What is live into a later block lasts
    /// longer in any case.
    #[inline]
    fn keep_alive(&mut self, index: usize, edge: &MachineEdge) {
        let (values, last_point) = (&mut *self.values, self.end - 1);
        if edge.target as usize <= index {
            for value in self.liveness.live_in.get(edge.target as usize) {
                let state = &mut values[value.index()];
                state.end = state.end.max(last_point);
            }
        }
        if !edge.args.is_empty() {
            for (param, arg) in self.function.bindings(edge).filter(|(_, arg)| arg.is_virtual()) {
                let state = &mut values[arg.index()];
                (state.end, state.hint) = (state.end.max(last_point), param);
            }
        }
    }

    /// Ends the scan of the values that are live into a block.
    #[inline]
    fn record_distances(&mut self, index: usize) {
        let (live_in, next_uses) = (&self.liveness.live_in, &mut *self.next_uses);
        let entries = live_in.range(index);
        for (value, distance) in live_in.items()[entries.clone()].iter().zip(&mut self.at_entry[entries]) {
            *distance = std::mem::replace(&mut next_uses[value.index()], NEVER);
        }
    }

    #[inline]
    fn scan_inst(&mut self, inst: &MachineInst, info: &OpInfo, point: Point, clock: u32) {
        let mut result = Operand::NONE;
        for slot in slots_in(info.defs) {
            result = inst.operands[slot];
            self.define(result, point + 1, point + 2);
        }
        if info.has(OpInfo::SITE) {
            let (site, pool) = (self.function.site(inst), &self.function.fixed_pool);
            site.defs.of(pool).iter().for_each(|fixed| self.define(fixed.value, point + 1, point + 2));
            if is_full_call(self.function, inst, info, self.registers) {
                self.calls += self.frequency;
            }
            for fixed in site.uses.of(pool).iter().rev().filter(|fixed| fixed.value.is_virtual()) {
                self.read(fixed.value, clock, point);
                self.values[fixed.value.index()].hint = fixed.reg.into();
            }
        }
        for slot in [3, 2, 1] {
            let value = inst.operands[slot];
            if (info.uses & 1 << slot != 0) & value.is_virtual() {
                let dies = self.read(value, clock, point);
                // A first operand that dies here is best kept where the result is wanted.
                if dies && slot == 1 && result != Operand::NONE {
                    self.values[value.index()].hint = self.values[result.index()].hint;
                }
            }
        }
    }

    /// Notes a use, and says whether it is the last.
    #[inline(always)]
    fn read(&mut self, value: Operand, clock: u32, point: Point) -> bool {
        let later = std::mem::replace(&mut self.next_uses[value.index()], clock);
        self.later_uses.push(later);
        if later == NEVER {
            let (facts, state) = (&mut self.facts[value.index()], &mut self.values[value.index()]);
            (facts.dies_at, facts.crossings) = (point + 1, facts.crossings - self.calls);
            state.end = state.end.max(point);
            self.live[bank(value)] += 1;
        }
        later == NEVER
    }

    #[inline(always)]
    fn define(&mut self, value: Operand, start: Point, born: Point) {
        let next_use = std::mem::replace(&mut self.next_uses[value.index()], NEVER);
        let (state, facts) = (&mut self.values[value.index()], &mut self.facts[value.index()]);
        (state.next_use, state.born) = (next_use, born);
        if next_use == NEVER {
            return;
        }
        self.live[bank(value)] -= 1;
        facts.crossings += self.calls;
        // The register costs a save and a restore at each entry, and others may have better use for it.
        facts.should_last = facts.crossings >= (0.25 * self.frequency).max(0.3);
        if facts.is_passed {
            self.add_range(value, start);
        }
    }

    /// Notes that a value is live from `start` to its last use in the current block, or else to the end.
    #[inline]
    fn add_range(&mut self, value: Operand, start: Point) {
        let facts = &mut self.facts[value.index()];
        let end = facts.dies_at.min(self.end);
        match self.ranges.get_mut(facts.range as usize) {
            Some(later) if later.start == end => later.start = start,
            _ => {
                facts.range = self.ranges.len() as u32;
                self.ranges.push(LiveRange { value, start, end });
            }
        }
    }
}
