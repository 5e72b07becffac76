//! Selects what a function does on entry and on return, and lays out its locals.

use super::Selector;
use crate::entity::{Entity, Span};
use crate::ir::{Convention, Opcode, Param, Slot, SlotKind, Type, Value};
use crate::machine::{
    Assignment, Class, Fixed, Location, MachineInst, Memory, Operand, Placement, RegSet, SharedOp, Site,
    StructResult, Target,
};
use crate::reuse::Reuse;

/// The alignment of the area that holds the locals.
const LOCALS_ALIGN: u32 = 16;
/// Slots up to this size are placed first, where offsets are shortest.
const SMALL_SLOT_BYTES: u32 = 16;

impl<T: Target> Selector<'_, T> {
    pub(super) fn plan_frame(&mut self) {
        let (signature, slots) = (self.source.signature(), self.source.slots());
        let frame = &mut self.output.frame;
        frame.incoming_bytes = self.buffers.own.stack_bytes;
        frame.pops_incoming = Assignment::callee_pops(signature);
        frame.preserved = match signature.convention() {
            Convention::Cold => self.registers.all_allocatable() - self.buffers.own.scalar_regs(),
            _ => self.registers.callee_saved,
        };
        self.buffers.slots.refill(slots.len(), Memory::at(Operand::LOCALS, 0));
        for takes_small in [true, false] {
            for (index, slot) in slots.iter().enumerate() {
                if (slot.size <= SMALL_SLOT_BYTES) == takes_small {
                    self.buffers.slots[Slot::new(index)] = match slot.align {
                        ..=LOCALS_ALIGN => self.local(slot.size, slot.align),
                        _ => Memory::at(self.temporary(Class::Word), 0),
                    };
                }
            }
        }
        self.buffers.vector_homes.clear();
        for (index, param) in signature.params().iter().enumerate() {
            if param.ty() == Type::V128 && matches!(self.buffers.own.params[index], Placement::Indirect(_)) {
                let home = self.temporary(Class::Word);
                self.buffers.vector_homes.push((index, home));
            }
        }
        if let Some(layout) = signature.struct_result()
            && self.buffers.own.params[0] == Placement::ResultBuffer
        {
            self.result_buffer = Some(self.struct_local(layout.size()));
        }
    }

    /// The address of the parameter with this index, if it is a vector that the function receives in memory.
    pub(super) fn vector_home(&self, index: usize) -> Option<Operand> {
        let homes = &self.buffers.vector_homes;
        homes.binary_search_by_key(&index, |&(index, _)| index).ok().map(|found| homes[found].1)
    }

    /// New room in the frame, aligned to at most 16.
    pub fn local(&mut self, size: u32, align: u32) -> Memory {
        Memory::at(Operand::LOCALS, self.output.frame.add_local(size, align, T::LOCALS_GROW_DOWN))
    }

    /// The local to which the prologue saves the argument registers.
    pub fn register_save_area(&mut self, bytes: u32) -> Memory {
        let area =
            self.output.frame.register_save_area.unwrap_or_else(|| self.local(bytes, LOCALS_ALIGN).offset);
        Memory::at(Operand::LOCALS, *self.output.frame.register_save_area.insert(area))
    }

    /// Room for a struct that travels in registers, padded so that each can be moved whole.
    fn struct_local(&mut self, size: u32) -> Memory {
        self.local(size.next_multiple_of(8), LOCALS_ALIGN)
    }

    pub(super) fn receive_parameters(&mut self) {
        let signature = self.source.signature();
        let own = std::mem::take(&mut self.buffers.own);
        // A hot loop that leaves fast code takes the context with it.
        let may_leave =
            || !self.output.has_frequencies && self.output.blocks.iter().any(|block| block.is_loop_header);
        let context = signature
            .context()
            .filter(|_| self.may_trap || may_leave())
            .map(|index| self.operand(Value::new(index)));

        let start = self.output.fixed_pool.len();
        for (index, placement) in own.params.iter().enumerate() {
            let value = self.vector_home(index).unwrap_or(self.result(Value::new(index)));
            match *placement {
                Placement::Scalar(Location::Reg(reg)) | Placement::Indirect(Location::Reg(reg)) => {
                    self.output.fixed_pool.push(Fixed { value, reg });
                }
                Placement::Pieces(ref pieces) => self.define_pieces(pieces),
                _ => {}
            }
        }
        let defs = Span::new(start, self.output.fixed_pool.len());
        self.receive(defs);

        let mut received = defs.range();
        for (index, (param, placement)) in signature.params().iter().zip(&own.params).enumerate() {
            let (value, incoming) =
                (Value::new(index), |offset| Memory::at(Operand::INCOMING, offset as i32));
            let address = match (placement, param) {
                (Placement::Scalar(Location::Reg(_)) | Placement::Indirect(Location::Reg(_)), _) => {
                    received.next();
                    continue;
                }
                (
                    &(Placement::Scalar(Location::Stack(offset))
                    | Placement::Indirect(Location::Stack(offset))),
                    _,
                ) => {
                    if let Some(home) = self.vector_home(index) {
                        self.load(Type::I64, home, incoming(offset));
                    } else if self.is_needed(value) {
                        self.load(param.ty(), self.result(value), incoming(offset));
                    }
                    continue;
                }
                (&Placement::StackCopy(offset), _) => incoming(offset),
                (Placement::Pieces(pieces), Param::Struct(layout)) => {
                    let copy = self.aligned_struct_local(layout.size(), layout.align());
                    self.store_pieces(pieces, received.start, copy, true);
                    received.start += pieces.len();
                    copy
                }
                _ => self.result_buffer.expect("only a result buffer is left"),
            };
            self.compute_address(self.result(value), address);
        }
        self.buffers.own = own;
        for home in 0..self.buffers.vector_homes.len() {
            let (index, address) = self.buffers.vector_homes[home];
            self.load(Type::V128, self.result(Value::new(index)), Memory::at(address, 0));
        }

        if self.may_trap {
            self.output.frame.reserve_outgoing(self.registers.home_bytes, 0);
        }
        if let Some(context) = context {
            let local = self.local(8, 8);
            self.output.frame.context = Some(local.offset);
            self.store(Type::I64, context, local);
        }
        for (index, slot) in
            self.source.slots().iter().enumerate().filter(|(_, slot)| slot.align > LOCALS_ALIGN)
        {
            self.define_over_aligned(self.buffers.slots[Slot::new(index)].base, slot.size, slot.align);
        }
        if self.output.has_refs {
            self.clear_root_slots();
        }
    }

    fn clear_root_slots(&mut self) {
        for (index, slot) in
            self.source.slots().iter().enumerate().filter(|(_, slot)| slot.kind == SlotKind::Roots)
        {
            let memory = self.buffers.slots[Slot::new(index)];
            self.output.root_slots.push((memory.offset, slot.size / 8));
            self.fill_bytes(memory, 0, slot.size);
        }
    }

    fn aligned_struct_local(&mut self, size: u32, align: u32) -> Memory {
        if align <= LOCALS_ALIGN {
            return self.struct_local(size);
        }
        let address = self.temporary(Class::Word);
        self.define_over_aligned(address, size.next_multiple_of(8), align);
        Memory::at(address, 0)
    }

    /// Rounds up an address within spare room. The frame itself is then never realigned, and needs no base
    /// register beside dynamic allocations.
    fn define_over_aligned(&mut self, address: Operand, size: u32, align: u32) {
        let spare = align - LOCALS_ALIGN;
        let room = self.local(size + spare, LOCALS_ALIGN);
        let highest = self.pointer(room.plus(spare));
        T::select_binary(self, Opcode::And, Type::I64, address, highest, (-i64::from(align)).into());
    }

    pub(super) fn receive_exception(&mut self, pad: Value) {
        let defs = [
            (self.result(pad), self.registers.exception),
            (self.result(Value(pad.0 + 1)), self.registers.selector),
        ];
        self.push_fixed(MachineInst::new(SharedOp::Receive, Type::I64, []), &[], &defs, RegSet::EMPTY);
    }

    pub(super) fn receive(&mut self, defs: Span) {
        self.push_site(MachineInst::new(SharedOp::Receive, Type::I64, []), Site { defs, ..Site::default() });
    }

    pub(super) fn select_return(&mut self, inst: Value) {
        let signature = self.source.signature();
        for (index, (&value, result)) in
            self.source.operands(inst).iter().zip(signature.results()).enumerate()
        {
            let value = self.passed(value, result, signature);
            self.buffers.fixed.push(Fixed { value, reg: self.buffers.own.results[index] });
        }
        match (self.buffers.own.struct_result.clone(), self.result_buffer) {
            (Some(StructResult::Memory { address_in: Some(reg) }), _) => {
                let value = self.operand(Value::new(0));
                self.buffers.fixed.push(Fixed { value, reg });
            }
            (Some(StructResult::Pieces(pieces)), Some(buffer)) => self.load_pieces(&pieces, buffer, true),
            (Some(StructResult::Stacked { parts, push, .. }), Some(buffer)) => {
                for part in (0..parts).rev() {
                    self.push(MachineInst::new(push, Type::V128, []).with_memory(buffer.plus(16 * part)));
                }
            }
            _ => {}
        }
        let uses = self.take_fixed(0);
        self.push_site(MachineInst::new(SharedOp::Return, Type::I64, []), Site { uses, ..Site::default() });
    }
}
