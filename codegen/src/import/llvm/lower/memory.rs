//! Addresses, loads, stores and the stack.
//!
//! A `getelementptr` becomes plain arithmetic in one fixed form, `(base + (index << shift)) + offset`.
//! A load or store takes that form apart again into its [`Address`], and the arithmetic is then dead
//! unless something else wants the pointer.

use super::{Lowering, Parts, Val};
use crate::import::llvm::types::{Layout, Ty};
use crate::ir::limits::MAX_SLOT_BYTES;
use crate::ir::{Address, Constant, Opcode, Type, Value};

const SCRATCH_BYTES: u32 = 16;
/// Leaves room to add the offset of any part of a value.
const MAX_FOLDED_OFFSET: u64 = 1 << 30;

fn advance(address: Address, bytes: u64) -> Address {
    Address { offset: address.offset + bytes as i32, ..address }
}

/// The accesses that cover the last `bytes` of an integer: the offset and type of each.
fn pieces(bytes: u32) -> impl Iterator<Item = (u32, Type)> {
    let types = [Type::I64, Type::I32, Type::I16, Type::I8].into_iter();
    types.filter(move |ty| bytes & ty.bytes() != 0).map(move |ty| (bytes & !(ty.bytes() * 2 - 1), ty))
}

impl Lowering<'_> {
    /// `base` plus each index times its stride, plus `offset`. A vector `ty` has one sum in each lane.
    #[inline]
    pub fn element_address(&mut self, ty: Ty, base: Val, terms: &[(Val, i64)], offset: i64) -> Val {
        let mut lane = 0;
        self.map(ty, [base], |this, [base]| {
            let (mut sum, base_offset) = this.split_offset(base.word());
            for &(index, stride) in terms {
                let index = this.resize(this.lane(index, lane), Ty::I64, true).word();
                let scaled = match stride as u64 {
                    1 => index,
                    stride if stride.is_power_of_two() => {
                        this.op_imm(Opcode::Shl, index, stride.ilog2().into())
                    }
                    stride => this.op_imm(Opcode::Mul, index, stride),
                };
                sum = this.op(Opcode::Add, sum, scaled);
            }
            lane += 1;
            let total = offset.wrapping_add(base_offset.into());
            let pointer = match this.b.node(sum).constant() {
                _ if terms.is_empty() && offset == 0 => base.word(),
                _ if total == 0 => sum,
                Some(Constant::Symbol(symbol, start)) => {
                    this.b.constant(Type::I64, Constant::Symbol(symbol, start.wrapping_add(total)))
                }
                _ => this.op_imm(Opcode::Add, sum, total as u64),
            };
            Val::new(Ty::PTR, pointer)
        })
    }

    /// A pointer as another plus a small constant.
    #[inline]
    pub(super) fn split_offset(&self, pointer: Value) -> (Value, i32) {
        let node = self.b.node(pointer);
        match (node.opcode == Opcode::Add).then(|| self.known(node.args[1])).flatten() {
            Some(offset) if (offset as i64).unsigned_abs() < MAX_FOLDED_OFFSET => {
                (node.args[0], offset as i32)
            }
            _ => (pointer, 0),
        }
    }

    #[inline]
    fn address(&self, pointer: Val, volatile: bool) -> Address {
        let (base, offset) = self.split_offset(pointer.word());
        let node = self.b.node(base);
        // A sum from another block may be invariant in a loop, where one register beats two.
        if node.opcode != Opcode::Add || base < self.block_start {
            return Address::new(base, offset).with_volatile(volatile);
        }
        let [base, scaled, _] = node.args;
        let node = self.b.node(scaled);
        let (index, shift) = match (node.opcode == Opcode::Shl).then(|| self.known(node.args[1])).flatten() {
            Some(shift @ ..=3) => (node.args[0], shift as u8),
            _ => (scaled, 0),
        };
        Address::new(base, offset).with_index(index, shift).with_volatile(volatile)
    }

    #[inline]
    pub fn load(&mut self, ty: Ty, pointer: Val, volatile: bool) -> Val {
        let address = self.address(pointer, volatile);
        match ty.native() {
            Some(word) => Val::new(ty, self.b.load(word, address)),
            None => self.load_split(ty, address),
        }
    }

    fn load_split(&mut self, ty: Ty, address: Address) -> Val {
        if let Some(word) = ty.word().filter(|word| word.bytes() == ty.total_bits().div_ceil(8)) {
            let loaded = self.b.load(word, address);
            return Val::new(ty, self.mask(loaded, ty.bits()));
        }
        if !ty.is_numeric() {
            let leaves = self.types.leaves(ty).into_iter();
            let members: Vec<Val> =
                leaves.map(|leaf| self.load_split(leaf.ty, advance(address, leaf.offset))).collect();
            return self.join(ty, &members);
        }
        if ty.is_vector() && ty.bits().is_multiple_of(8) {
            let mut offsets = (0..).step_by(ty.bits() as usize / 8);
            return self.map(ty, [], |this, []| {
                this.load_split(ty.element(), advance(address, offsets.next().unwrap_or(0)))
            });
        }
        let bytes = ty.total_bits().div_ceil(8);
        let limb = |start: u32| {
            pieces((bytes - start).min(8)).fold(self.i64(0), |limb, (offset, piece)| {
                let loaded = self.b.load(piece, advance(address, (start + offset).into()));
                let widened = self.convert(loaded, Type::I64, false);
                let placed = self.op_imm(Opcode::Shl, widened, (offset * 8).into());
                self.op(Opcode::Or, limb, placed)
            })
        };
        let limbs: Parts = (0..bytes).step_by(8).map(limb).collect();
        self.scatter_bits(&limbs, ty)
    }

    #[inline]
    pub fn store(&mut self, value: Val, pointer: Val, volatile: bool) {
        let address = self.address(pointer, volatile);
        match value.ty.native() {
            Some(_) => self.b.store(value.word(), address),
            None => self.store_split(value, address),
        }
    }

    fn store_split(&mut self, value: Val, address: Address) {
        let (ty, bytes) = (value.ty, value.ty.total_bits().div_ceil(8));
        if ty.word().is_some_and(|word| word.bytes() == bytes) {
            self.b.store(value.word(), address);
        } else if !ty.is_numeric() {
            for leaf in self.types.leaves(ty) {
                self.store_split(self.extract(value, leaf), advance(address, leaf.offset));
            }
        } else if ty.is_vector() && ty.bits().is_multiple_of(8) {
            for lane in 0..ty.lanes() {
                self.store_split(
                    self.lane(value, lane),
                    advance(address, lane as u64 * u64::from(ty.bits() / 8)),
                );
            }
        } else {
            for (start, limb) in (0..bytes).step_by(8).zip(self.gather_bits(value)) {
                for (offset, piece) in pieces((bytes - start).min(8)) {
                    let lowered = self.op_imm(Opcode::LShr, limb, (offset * 8).into());
                    let narrowed = self.convert(lowered, piece, false);
                    self.b.store(narrowed, advance(address, (start + offset).into()));
                }
            }
        }
    }

    /// Stack memory for `count` elements. If `runs_once`, a constant size becomes a slot.
    pub fn alloca(&mut self, element: Layout, count: Option<Val>, runs_once: bool) -> Val {
        let count = count.map(|count| self.resize(count, Ty::I64, false).word());
        let pointer = match count
            .map_or(Some(1), |count| self.known(count))
            .map(|count| count.saturating_mul(element.size))
        {
            Some(size) if size > MAX_SLOT_BYTES => {
                self.refusal =
                    Some(format!("`alloca` takes {size} bytes, and the limit is {MAX_SLOT_BYTES}"));
                self.i64(0)
            }
            Some(size) if runs_once => self.b.stack_slot(size as u32, element.align),
            _ => {
                let size = self.i64(element.size);
                let total = count.map_or(size, |count| self.op(Opcode::Mul, count, size));
                self.b.stack_alloc(total, element.align)
            }
        };
        Val::new(Ty::PTR, pointer)
    }

    /// Memory for a value of type `ty`, until the end of the instruction.
    pub(super) fn temporary(&mut self, ty: Ty) -> Val {
        if let Some(layout) = self.types.layout(ty).filter(|layout| layout.size > SCRATCH_BYTES.into()) {
            return self.alloca(layout, None, true);
        }
        if self.scratch_taken == self.scratch.len() {
            self.scratch.push(self.b.stack_slot(SCRATCH_BYTES, SCRATCH_BYTES));
        }
        self.scratch_taken += 1;
        Val::new(Ty::PTR, self.scratch[self.scratch_taken - 1])
    }

    /// The address of a temporary copy.
    pub(super) fn spill(&mut self, value: Val) -> Val {
        let pointer = self.temporary(value.ty);
        self.store(value, pointer, false);
        pointer
    }
}
