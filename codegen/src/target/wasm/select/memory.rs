//! Addresses, loads, stores and copies.
//!
//! The IR's sum of base, index and offset wraps, but WebAssembly adds an instruction's offset to 32 unsigned bits,
//! and traps if that carries. It carries only if the true address is less than the offset. No object lies in the
//! lowest bytes of memory, so an offset up to their number goes into the instruction, and any other is added before.

use super::{Extension, Selector};
use crate::entity::Entity;
use crate::ir::Type::{self, I8, I16, I32, I64};
use crate::ir::{Address, AtomicOp, Constant, Node, Opcode, Symbol, Value};
use crate::target::wasm::function::{Reg, RegData, Regs};
use crate::target::wasm::link::Location;
use crate::target::wasm::ops::Numeric::*;
use crate::target::wasm::ops::{Op, carrier};

/// Up to this length, loads and stores beat `memory.copy` and `memory.fill`, for which engines make a call.
const MAX_EXPANDED_BYTES: u64 = 64;

/// An `i32` address, and an offset that an instruction may add to it.
pub(super) type Pointer = (Reg, u32);

impl Selector<'_, '_> {
    /// The low half of a symbol's address plus an offset.
    pub(super) fn symbol(&mut self, symbol: Symbol, offset: u32) -> Reg {
        let location = self.linker.locate(self.referents[symbol.index()]);
        self.location(Location { offset: location.offset.wrapping_add(offset), ..location })
    }

    pub(super) fn location(&mut self, Location { base, offset }: Location) -> Reg {
        let Some(base) = base else { return self.number(I32, offset.into()) };
        let base = self.output.regs.push(RegData { ty: I32, constant: Some(Op::GlobalGet(base)) });
        self.with(Add, base, offset.into())
    }

    pub(super) fn pointer(&mut self, Address { base, index, offset, .. }: Address) -> Pointer {
        let constant = self.source.node(base).constant();
        let (start, offset) = match constant {
            Some(Constant::Slot(slot)) => {
                (Some(self.frame.pointer()), offset.wrapping_add_unsigned(self.frame.slot_offset(slot)))
            }
            _ => (None, offset),
        };
        let is_kept = match constant {
            Some(Constant::Slot(_)) if index.is_none() => offset >= 0,
            Some(Constant::Symbol(..) | Constant::Bits(_)) if index.is_none() => false,
            _ => u32::try_from(offset).is_ok_and(|offset| offset <= self.linker.unused_low_bytes()),
        };
        let (added, kept) = if is_kept { (0, offset as u32) } else { (offset, 0) };
        let key = (base, index, added);
        if let Some(&(sum, _)) =
            self.sums.get(&key).filter(|&&(_, home)| self.dominators.dominates(home, self.origin))
        {
            return (sum, kept);
        }
        let start = start.unwrap_or_else(|| self.low(base));
        let mut sum = self.with(Add, start, added as u64);
        if let Some((index, shift)) = index {
            let index = self.low(index);
            let scaled = self.with(Shl, index, shift.into());
            sum = self.binary(Add, sum, scaled);
            self.sums.insert(key, (sum, self.origin));
        }
        (sum, kept)
    }

    pub(super) fn load(&mut self, ty: Type, (address, offset): Pointer) -> Reg {
        self.inst(Op::Load(ty, offset), &[address], &[carrier(ty)])
    }

    pub(super) fn store(&mut self, ty: Type, (address, offset): Pointer, value: Reg) {
        self.effect(Op::Store(ty, offset), &[address, value]);
    }

    pub(super) fn access(&mut self, inst: Value) {
        let (node, ty) = (self.source.node(inst), self.source.ty(inst));
        let pointer @ (address, offset) = self.pointer(node.address());
        if node.opcode == Opcode::Store {
            let value = self.whole(node.args[0]);
            return self.store(self.source.ty(node.args[0]), pointer, value);
        }
        let (result, extension) = match ty {
            _ if node.address().volatile => (
                self.inst(Op::LoadVolatile(ty, offset), &[address], &[carrier(ty)]),
                self.zero_if(inst, true),
            ),
            I8 | I16 if self.widths.is_only_extended[inst] => {
                (self.inst(Op::LoadSigned(ty, offset), &[address], &[I32]), Extension::Sign)
            }
            I8 | I16 => (self.load(ty, pointer), Extension::Zero),
            _ => (self.load(self.working_type(inst), pointer), Extension::Unknown),
        };
        self.define_as(inst, result, extension);
    }

    /// The memory is not shared between threads, so plain accesses are atomic.
    pub(super) fn atomic(&mut self, inst: Value) {
        let (node, operands) = (self.source.node(inst), self.source.operands(inst));
        let pointer = self.pointer(Address::new(operands[operands.len() - 1], node.offset()));
        if node.opcode == Opcode::AtomicStore {
            let value = self.whole(operands[0]);
            return self.store(self.source.ty(operands[0]), pointer, value);
        }
        let ty = self.source.ty(inst);
        let old = self.load(ty, pointer);
        self.define_as(inst, old, self.zero_if(inst, true));
        if node.opcode == Opcode::AtomicLoad {
            return;
        }
        let operand = self.unsigned(operands[0]);
        let new = if node.opcode == Opcode::AtomicCas {
            let choice = [self.whole(operands[1]), old, self.binary(Eq, old, operand)];
            self.select_between(choice)
        } else {
            match node.atomic_op() {
                AtomicOp::Swap => operand,
                AtomicOp::Add => self.binary(Add, old, operand),
                AtomicOp::Sub => self.binary(Sub, old, operand),
                AtomicOp::And => self.binary(And, old, operand),
                AtomicOp::Or => self.binary(Or, old, operand),
                AtomicOp::Xor => self.binary(Xor, old, operand),
            }
        };
        self.store(ty, pointer, new);
    }

    pub(super) fn bulk(&mut self, inst: Value) {
        let Node { opcode, args: [to, from, length], .. } = *self.source.node(inst);
        let (to, length) = (self.low(to), self.low(length));
        let from = self.low(from);
        match (opcode, self.bits(length), self.bits(from)) {
            (Opcode::MemSet, Some(length @ ..=MAX_EXPANDED_BYTES), Some(byte)) => {
                for (ty, offset) in pieces(length as u32) {
                    let pattern = self.number(carrier(ty), u64::from_ne_bytes([byte as u8; 8]));
                    self.store(ty, (to, offset), pattern);
                }
            }
            (Opcode::MemSet, ..) => {
                let to = self.null_if_empty(to, length);
                self.effect(Op::MemoryFill, &[to, from, length]);
            }
            (_, Some(length), _) => self.copy(to, from, length as u32),
            _ => {
                let (to, from) = (self.null_if_empty(to, length), self.null_if_empty(from, length));
                self.effect(Op::MemoryCopy, &[to, from, length]);
            }
        }
    }

    /// No bytes may lie anywhere, but WebAssembly checks their address too.
    fn null_if_empty(&mut self, address: Reg, length: Reg) -> Reg {
        if self.bits(length).is_some_and(|length| length != 0) {
            return address;
        }
        let null = self.number(I32, 0);
        self.select_between([address, null, length])
    }

    /// The ranges may overlap.
    pub(super) fn copy(&mut self, to: Reg, from: Reg, length: u32) {
        if u64::from(length) > MAX_EXPANDED_BYTES {
            let length = self.number(I32, length.into());
            return self.effect(Op::MemoryCopy, &[to, from, length]);
        }
        let values: Regs = pieces(length).map(|(ty, offset)| self.load(ty, (from, offset))).collect();
        pieces(length).zip(values).for_each(|((ty, offset), value)| self.store(ty, (to, offset), value));
    }
}

/// The widest accesses that cover so many bytes, with their offsets. The last may overlap the one before it.
fn pieces(length: u32) -> impl Iterator<Item = (Type, u32)> {
    let ty = [I64, I32, I16].into_iter().find(|ty| ty.bytes() <= length).unwrap_or(I8);
    (0..length).step_by(ty.bytes() as usize).map(move |offset| (ty, offset.min(length - ty.bytes())))
}
