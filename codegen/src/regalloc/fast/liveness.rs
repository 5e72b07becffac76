//! One backward pass that tells the fast allocator how long values live and where they are next used.
//!
//! A value is taken to be live over one interval of the block order, from its definition to its last use.
//! An edge that points backwards can bring control from beyond that end to before it, so the interval grows
//! to cover each such edge that it touches and whose target follows the definition. When the pass reaches a
//! definition it has seen exactly those edges, and keeps them as a stack of disjoint ranges. No loop need be
//! reducible, and no set of live values is ever built.

use crate::machine::{MachineFunction, MachineInst, OpInfo, Operand, slots_in};
use crate::regalloc::walk::{Point, ValueState, WalkBuffers, point_of};
use crate::reuse::Reuse;

#[derive(Default)]
pub(super) struct Liveness {
    /// The calls outside cold blocks, the last first.
    pub calls: Vec<Point>,
    /// By block, the last point from which an edge leads back to it, or 0.
    pub loop_ends: Vec<Point>,
    /// The stretches that backward edges cover, the earliest on top.
    loops: Vec<(Point, Point)>,
}

impl Liveness {
    pub fn compute(&mut self, function: &MachineFunction, ops: &[OpInfo; 256], walk: &mut WalkBuffers) {
        self.calls.clear();
        self.loops.clear();
        self.loop_ends.refill(function.blocks.len(), 0);
        let mut scan =
            Scan { values: &mut walk.values, next_uses: &mut walk.next_uses, loops: &mut self.loops };
        for (index, block) in function.blocks.iter().enumerate().rev() {
            let (start, end) = (point_of(block.insts.start as usize), point_of(block.insts.end as usize) - 1);
            for edge in block.edges.of(&function.edges).iter().rev() {
                if edge.target as usize <= index {
                    let loop_end = &mut self.loop_ends[edge.target as usize];
                    *loop_end = end.max(*loop_end);
                }
                for (param, arg) in function.bindings(edge).rev().filter(|(_, arg)| arg.is_virtual()) {
                    scan.note_use(arg, end).hint = param;
                }
            }
            for (position, inst) in block.insts.range().zip(block.insts.of(&function.insts)).rev() {
                let (info, point) = (&ops[usize::from(inst.op)], point_of(position));
                if info.has(OpInfo::SITE) {
                    scan.note_site(function, inst, point);
                    if info.has(OpInfo::CALL) && !block.is_cold {
                        self.calls.push(point);
                    }
                }
                scan.note_slots(inst, info, point);
            }
            for &param in block.params.of(&function.operand_pool) {
                scan.note_definition(param, start);
            }
            if block.is_loop_header {
                scan.note_loop(start, self.loop_ends[index]);
            }
        }
    }
}

struct Scan<'a> {
    values: &'a mut [ValueState],
    next_uses: &'a mut Vec<Point>,
    loops: &'a mut Vec<(Point, Point)>,
}

impl Scan<'_> {
    #[inline]
    fn note_slots(&mut self, inst: &MachineInst, info: &OpInfo, point: Point) {
        let mut hint = Operand::NONE;
        for slot in slots_in(info.defs) {
            hint = self.note_definition(inst.operands[slot], point + 2).hint;
        }
        for slot in [3, 2, 1] {
            if info.uses & 1 << slot != 0 && inst.operands[slot].is_virtual() {
                let state = self.note_use(inst.operands[slot], point);
                // A first operand that dies here is best kept where the result is wanted.
                if slot == 1 && state.end == point {
                    state.hint = hint;
                }
            }
        }
    }

    fn note_site(&mut self, function: &MachineFunction, inst: &MachineInst, point: Point) {
        let site = function.site(inst);
        for fixed in site.defs.of(&function.fixed_pool) {
            self.note_definition(fixed.value, point + 2);
        }
        for fixed in site.uses.of(&function.fixed_pool).iter().rev().filter(|fixed| fixed.value.is_virtual())
        {
            self.note_use(fixed.value, point).hint = fixed.reg.into();
        }
    }

    #[inline]
    fn note_use(&mut self, value: Operand, point: Point) -> &mut ValueState {
        let state = &mut self.values[value.index()];
        self.next_uses.push(std::mem::replace(&mut state.next_use, point));
        state.end = state.end.max(point);
        state
    }

    #[inline]
    fn note_definition(&mut self, value: Operand, born: Point) -> &ValueState {
        let state = &mut self.values[value.index()];
        state.born = born;
        if self.loops.last().is_some_and(|&(start, _)| start <= state.end) {
            let (_, end) = self.loops[self.loops.partition_point(|&(start, _)| start > state.end)];
            state.end = state.end.max(end);
        }
        state
    }

    fn note_loop(&mut self, start: Point, mut end: Point) {
        while let Some((_, inner_end)) = self.loops.pop_if(|&mut (inner_start, _)| inner_start <= end) {
            end = end.max(inner_end);
        }
        self.loops.push((start, end));
    }
}
