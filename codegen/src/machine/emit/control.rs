//! Lays out blocks, and emits the jumps and moves between them.

use super::{Comparison, Detour, Emitter, Flexible, Invoke, Label, Origin};
use crate::ir::{Position, Symbol, TrapCode, Type};
use crate::machine::{
    Class, MachineBlock, MachineEdge, MachineInst, Memory, Move, OpInfo, Operand, SharedOp, Target,
};
use crate::{RelocationKind, RelocationTarget};

/// Stands for the block after the last.
const NO_BLOCK: u32 = u32::MAX;
/// The most instructions and moves in a dispatch, and in a return, that is copied in place of a jump to it.
const MAX_COPIED_DISPATCH: usize = 10;
const MAX_COPIED_RETURN: usize = 2;
/// How often an edge must be taken for each entry of the function to get its own copy of a return.
const COPIED_RETURN_FREQUENCY: f32 = 0.1;

fn label_of(block: u32) -> Label {
    Label(block + 1)
}

impl<T: Target> Emitter<'_, T> {
    pub(super) fn emit_blocks(&mut self) {
        self.buffers.layout.compute(self.function);
        for index in 0..self.buffers.layout.blocks.len() {
            let number = self.buffers.layout.blocks[index];
            let block = &self.function.blocks[number as usize];
            if self.buffers.layout.is_aligned[number as usize] {
                self.asm.put_flexible(T::Flexible::ALIGN, Label::START);
            }
            self.asm.bind(label_of(number));
            if block.is_indirect_target {
                T::mark_indirect_target(self);
            }
            if block.is_loop_header {
                self.count_turn(number);
            }
            let next = self.buffers.layout.blocks.get(index + 1).copied().unwrap_or(NO_BLOCK);
            self.emit_block(block, next);
        }
    }

    fn emit_block(&mut self, block: &MachineBlock, next: u32) {
        let function = self.function;
        let mut edits = block.edits.of(&function.edits);
        let last = block.insts.end - 1;
        for (position, inst) in (block.insts.start..).zip(block.insts.of(&function.insts)) {
            let info = &T::OPS[usize::from(inst.op)];
            while let [edit, rest @ ..] = edits
                && edit.before == position
            {
                T::encode_move(self, edit.action, info.has(OpInfo::FLAGS));
                edits = rest;
            }
            if position == last {
                self.emit_terminator(block, inst, next);
            } else if info.has(OpInfo::BRANCH) {
                let label = self.trap_label(TrapCode::from_number(inst.immediate as u32));
                T::branch(self, inst, true, label);
            } else if inst.is(SharedOp::Call) {
                self.emit_call(inst);
            } else if inst.op < SharedOp::Copy.into() || inst.op > SharedOp::Unreachable.into() {
                T::encode(self, inst);
            } else if inst.is(SharedOp::Copy) && inst.operands[0] != inst.operands[1] {
                let action = Move { to: inst.operands[0], from: inst.operands[1], class: Class::of(inst.ty) };
                T::encode_move(self, action, false);
            } else if inst.is(SharedOp::Position) {
                let [line, column, frame, _] = inst.operands.map(Operand::bits);
                self.set_origin(Origin { position: Position { line, column }, frame });
            }
        }
    }

    fn trap_label(&mut self, code: TrapCode) -> Label {
        match self.buffers.traps.last() {
            Some(&(label, last_code, origin)) if last_code == code && origin == self.origin => label,
            _ => {
                let label = self.asm.label();
                self.buffers.traps.push((label, code, self.origin));
                label
            }
        }
    }

    fn emit_terminator(&mut self, block: &MachineBlock, inst: &MachineInst, next: u32) {
        let first = block.edges.start;
        match SharedOp::of(inst) {
            None => self.emit_branch(inst, first, next),
            Some(SharedOp::Jump) => self.take_edge(first, next),
            Some(SharedOp::Switch) => self.emit_switch(block, inst, next),
            Some(SharedOp::CheckPoint) => self.emit_check_point(inst, first, next),
            Some(SharedOp::Call) => self.emit_final_call(block, inst, next),
            Some(SharedOp::Trap) => {
                T::trap(self, TrapCode::from_number(inst.immediate as u32), self.origin.position)
            }
            Some(SharedOp::Unreachable) => T::unreachable(self),
            Some(_) => T::encode(self, inst),
        }
    }

    /// Emits a branch so that one edge is in line, with its moves, and the other is jumped to.
    fn emit_branch(&mut self, inst: &MachineInst, first: u32, next: u32) {
        let [if_true, if_false] = [first, first + 1].map(|edge| &self.function.edges[edge as usize]);
        let is_true_in_line = if self.function.has_frequencies {
            // An edge that is jumped to takes one jump, or two by way of its moves.
            let jumps = |in_line: &MachineEdge, other: &MachineEdge| {
                let own = if self.destination(in_line) == next { 0.0 } else { 1.5 };
                own * in_line.frequency + if other.moves.is_empty() { 1.0 } else { 2.5 } * other.frequency
            };
            jumps(if_true, if_false) < jumps(if_false, if_true)
        } else {
            // Moves on a loop's backward edge run at every turn, and a detour would add a jump to them.
            let claim = |edge: &MachineEdge| {
                let target = &self.function.blocks[edge.target as usize];
                let has_warm_moves = !edge.moves.is_empty() && !target.is_cold;
                let closes_loop = has_warm_moves && target.is_loop_header && edge.target < next;
                (closes_loop, self.destination(edge) == next, has_warm_moves)
            };
            claim(if_true) > claim(if_false)
        };
        let label = self.edge_label(first + u32::from(is_true_in_line));
        T::branch(self, inst, !is_true_in_line, label);
        self.take_edge(first + u32::from(!is_true_in_line), next);
    }

    fn emit_check_point(&mut self, inst: &MachineInst, first: u32, next: u32) {
        let (flag, invalid) = (inst.operands[0], self.edge_label(first + 1));
        if flag == Operand::NONE {
            let (len, assumption) = (T::check_point(self, invalid), Symbol(inst.immediate as u32));
            // The label stands in for the jump until its offset is known.
            self.relocate_last(
                len,
                RelocationKind::CheckPoint(invalid.0),
                RelocationTarget::Symbol(assumption),
            );
        } else {
            let scratch = T::registers(self.subtarget).scratch[Class::Word as usize];
            T::encode_move(self, Move { to: scratch.into(), from: flag, class: Class::Word }, false);
            let load = MachineInst::new(SharedOp::Load, Type::I8, [scratch.into()]);
            T::encode(self, &load.with_memory(Memory::at(scratch, 0)));
            T::branch_on_constant(self, Type::I32, scratch, Comparison::UnsignedAtLeast, 1, invalid);
        }
        self.take_edge(first, next);
    }

    /// Emits a call that ends its block: one with an unwind edge, or one that never returns.
    fn emit_final_call(&mut self, block: &MachineBlock, inst: &MachineInst, next: u32) {
        let start = self.asm.mark();
        self.emit_call(inst);
        if let Some(unwind) = block.edges.range().last()
            && let Some(pad) = self.function.blocks[self.function.edges[unwind].target as usize].landing_pad
        {
            let landing = self.detour(unwind as u32, Some(block.insts.end - 1));
            self.buffers.invokes.push(Invoke { start, end: self.asm.mark(), landing, pad });
        }
        match block.edges.len() {
            2 => self.take_edge(block.edges.start, next),
            // The return address must lie within the function.
            _ => T::unreachable(self),
        }
    }

    #[inline]
    fn destination(&self, edge: &MachineEdge) -> u32 {
        self.buffers.layout.destinations[edge.target as usize]
    }

    /// Whether an edge is taken by running on into the block `next`.
    pub(super) fn falls_through(&self, edge: u32, next: u32) -> bool {
        let edge = &self.function.edges[edge as usize];
        edge.moves.is_empty() && self.destination(edge) == next
    }

    /// Makes an edge's moves here, and goes to its target.
    fn take_edge(&mut self, edge: u32, next: u32) {
        let edge = &self.function.edges[edge as usize];
        for &action in edge.moves.of(&self.function.move_pool) {
            T::encode_move(self, action, false);
        }
        let destination = self.destination(edge);
        let block = &self.function.blocks[destination as usize];
        if destination != next && self.function.has_frequencies && self.is_worth_copying(block, edge) {
            self.emit_block(block, next);
        } else if destination != next {
            T::jump(self, label_of(destination));
        }
    }

    /// A copy saves a jump, and lets the processor predict a dispatch by where it comes from. Registers are
    /// allocated by now, so it adds no edges to any analysis.
    fn is_worth_copying(&mut self, block: &MachineBlock, edge: &MachineEdge) -> bool {
        let (size, last) =
            (block.insts.len() + block.edits.len(), &self.function.insts[block.insts.end as usize - 1]);
        match SharedOp::of(last) {
            Some(SharedOp::Return) => size <= MAX_COPIED_RETURN && edge.frequency >= COPIED_RETURN_FREQUENCY,
            Some(SharedOp::Switch) => {
                size <= MAX_COPIED_DISPATCH && !block.is_cold && self.dispatch(block, last).is_some()
            }
            _ => false,
        }
    }

    /// Where to jump in order to take an edge.
    pub(super) fn edge_label(&mut self, index: u32) -> Label {
        let edge = &self.function.edges[index as usize];
        if edge.moves.is_empty() { label_of(self.destination(edge)) } else { self.detour(index, None) }
    }

    fn detour(&mut self, edge: u32, thrower: Option<u32>) -> Label {
        let label = self.asm.label();
        self.buffers.detours.push(Detour { label, edge, thrower, origin: self.origin });
        label
    }

    pub(super) fn emit_detours(&mut self) {
        // A detour that copies a dispatch may add more.
        let mut next = 0;
        while let Some(&Detour { label, edge, thrower, origin }) = self.buffers.detours.get(next) {
            next += 1;
            self.asm.bind(label);
            self.set_origin(origin);
            if self.function.indirect_edges.binary_search(&edge).is_ok() {
                T::mark_indirect_target(self);
            }
            if let Some(call) = thrower {
                T::landing(self, &self.function.insts[call as usize]);
            }
            self.take_edge(edge, NO_BLOCK);
        }
    }
}
