//! Selects addresses, loads, stores, and copies and fills of memory.

use smallvec::SmallVec;

use super::Selector;
use crate::Helper;
use crate::ir::{Address, Node, Opcode, Slot, Type, Value};
use crate::machine::{Class, MachineConstant, MachineInst, Memory, Operand, SharedOp, Target};

/// The most bytes that are copied or filled without a call.
const INLINE_BYTES: u32 = 128;
/// Offsets are merged only below this, so that adding a frame's or a struct's to one cannot overflow.
const MERGED_OFFSET_LIMIT: u64 = 1 << 28;

impl<T: Target> Selector<'_, T> {
    /// An address, with as much of the arithmetic behind it as fits.
    #[inline]
    pub fn address(&mut self, address: Address) -> Memory {
        let Address { mut base, mut index, mut offset, volatile, .. } = address;
        self.output.has_volatile_accesses |= volatile;
        let merged = |offset: i32, more: i64| {
            i64::from(offset).checked_add(more).filter(|sum| sum.unsigned_abs() < MERGED_OFFSET_LIMIT)
        };
        if let Some(sum) = self.foldable(base, Opcode::Add) {
            let (a, b) = self.number_last(sum.args[0], sum.args[1]);
            if let Some(total) = self.integer(b).and_then(|number| merged(offset, number)) {
                (base, offset) = (a, total as i32);
            } else if index.is_none() {
                (base, index) = (a, Some(self.scaled(b)));
            }
        }
        if let Some((scaled, shift)) = index
            && let Some(sum) = self.foldable(scaled, Opcode::Add)
            && let Some(total) =
                self.integer(sum.args[1]).and_then(|number| merged(offset, number.checked_mul(1 << shift)?))
        {
            (index, offset) = (Some((sum.args[0], shift)), total as i32);
        }
        let node = self.node(base);
        let mut memory = if node.opcode == Opcode::SlotAddress && merged(offset, 0).is_some() {
            let slot = self.buffers.slots[Slot(node.immediate)];
            Memory { offset: slot.offset.wrapping_add(offset), ..slot }
        } else {
            Memory::at(self.operand(base), offset)
        };
        if let Some((index, shift)) = index {
            (memory.index, memory.shift) = T::select_index(self, index, shift);
        }
        memory
    }

    /// An integer as another one and the shift, up to 3, by which an address can scale that.
    #[inline]
    pub fn scaled(&self, value: Value) -> (Value, u8) {
        match self.foldable(value, Opcode::Shl).map(|shift| (shift.args[0], self.integer(shift.args[1]))) {
            Some((shifted, Some(count @ 1..=3))) => (shifted, count as u8),
            _ => (value, 0),
        }
    }

    #[inline]
    pub fn load(&mut self, ty: Type, to: Operand, memory: Memory) {
        self.push(MachineInst::new(SharedOp::Load, ty, [to]).with_memory(memory));
    }

    /// Loads into a temporary.
    pub fn loaded(&mut self, ty: Type, memory: Memory) -> Operand {
        let value = self.temporary(Class::of(ty));
        self.load(ty, value, memory);
        value
    }

    #[inline]
    pub fn store(&mut self, ty: Type, value: Operand, memory: Memory) {
        self.push(MachineInst::new(SharedOp::Store, ty, [Operand::NONE, value]).with_memory(memory));
    }

    pub fn compute_address(&mut self, to: Operand, memory: Memory) {
        self.push(MachineInst::new(SharedOp::Address, Type::I64, [to]).with_memory(memory));
    }

    /// An address as a value.
    pub fn pointer(&mut self, memory: Memory) -> Operand {
        match memory {
            Memory { base: Operand::LOCALS, index: Operand::NONE, offset, .. } => {
                self.constant(Class::Word, MachineConstant::Local(offset))
            }
            Memory { base, index: Operand::NONE, offset: 0, .. }
                if base.is_virtual() || base.is_constant() =>
            {
                base
            }
            _ => {
                let pointer = self.temporary(Class::Word);
                self.compute_address(pointer, memory);
                pointer
            }
        }
    }

    /// An address from which several accesses can be made, each at its own offset.
    pub fn shared_address(&mut self, pointer: Value) -> Memory {
        let memory = self.address(pointer.into());
        if memory.index == Operand::NONE && !memory.base.is_constant() {
            return memory;
        }
        let base = self.temporary(Class::Word);
        self.compute_address(base, memory);
        Memory::at(base, 0)
    }

    pub(super) fn select_extension(&mut self, inst: Value, value: Value, is_signed: bool) {
        let (ty, to) = (self.source.ty(value), self.result(inst));
        let extension = match self.folded_load(value, inst) {
            Some(memory) => MachineInst::new(SharedOp::Load, ty, [to]).with_memory(memory),
            None => MachineInst::new(SharedOp::Extend, ty, [to, self.operand(value)]),
        };
        self.push(extension.with_variant(is_signed));
    }

    pub(super) fn select_memory_copy(&mut self, node: &Node) {
        let [to, from, length] = node.args;
        let Some(bytes) = self.inline_length(length) else {
            let helper = if node.opcode == Opcode::MemCopy { Helper::MemCopy } else { Helper::MemMove };
            let args = node.args.map(|arg| self.operand(arg));
            return self.call_helper(helper, &args, &[]);
        };
        let (to, from) = (self.shared_address(to), self.shared_address(from));
        if node.opcode == Opcode::MemCopy {
            return self.copy_bytes(to, from, bytes);
        }
        self.load_then_store(to, from, chunks(bytes, Type::V128));
    }

    /// Copies between ranges that are equal or disjoint.
    pub(super) fn copy_bytes(&mut self, to: Memory, from: Memory, bytes: u32) {
        if bytes > INLINE_BYTES {
            let args = [self.pointer(to), self.pointer(from), self.bits(Type::I64, bytes.into())];
            return self.call_helper(Helper::MemCopy, &args, &[]);
        }
        // Two at a time, for targets that load and store pairs.
        let mut chunks = chunks(bytes, Type::V128);
        while let Some(first) = chunks.next() {
            self.load_then_store(to, from, std::iter::once(first).chain(chunks.next()));
        }
    }

    fn load_then_store(&mut self, to: Memory, from: Memory, chunks: impl Iterator<Item = (Type, u32)>) {
        let values: SmallVec<[_; 8]> =
            chunks.map(|(ty, offset)| (ty, offset, self.loaded(ty, from.plus(offset)))).collect();
        values.into_iter().for_each(|(ty, offset, value)| self.store(ty, value, to.plus(offset)));
    }

    pub(super) fn select_memory_fill(&mut self, node: &Node) {
        let [to, byte, length] = node.args;
        let (Some(bytes), Some(byte)) = (self.inline_length(length), self.integer(byte)) else {
            let args = [self.operand(to), self.extended(byte, false, Type::I32), self.operand(length)];
            return self.call_helper(Helper::MemSet, &args, &[]);
        };
        let to = self.shared_address(to);
        self.fill_bytes(to, byte as u8, bytes);
    }

    pub(super) fn fill_bytes(&mut self, to: Memory, byte: u8, bytes: u32) {
        if bytes > INLINE_BYTES {
            let args =
                [self.pointer(to), self.bits(Type::I32, byte.into()), self.bits(Type::I64, bytes.into())];
            return self.call_helper(Helper::MemSet, &args, &[]);
        }
        let widest = if byte == 0 && bytes >= Type::V128.bytes() { Type::V128 } else { Type::I64 };
        let (pattern, bits) = (self.temporary(Class::of(widest)), u64::from_ne_bytes([byte; 8]));
        let constant = self.bits(widest, bits);
        self.copy(pattern, constant);
        chunks(bytes, widest).for_each(|(ty, offset)| self.store(ty, pattern, to.plus(offset)));
    }

    fn inline_length(&self, length: Value) -> Option<u32> {
        u32::try_from(self.integer(length)?).ok().filter(|&bytes| bytes <= INLINE_BYTES)
    }
}

/// Covers `bytes` with accesses of one type, no wider than `widest`. The last may overlap the one before.
fn chunks(bytes: u32, widest: Type) -> impl Iterator<Item = (Type, u32)> {
    let fits = |ty: &Type| ty.bytes() <= bytes.min(widest.bytes());
    let ty = [Type::V128, Type::I64, Type::I32, Type::I16].into_iter().find(fits).unwrap_or(Type::I8);
    (0..bytes).step_by(ty.bytes() as usize).map(move |offset| (ty, offset.min(bytes - ty.bytes())))
}
