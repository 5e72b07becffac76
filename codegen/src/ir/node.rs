//! The fixed-size record behind every instruction, constant and parameter.

use super::{AtomicOp, Effect, FloatCondition, IntCondition, Opcode, Ordering, TrapCode, Type};
use crate::entity::entity;

entity! {
    /// An SSA value. An instruction is named by the value of its first result, even if it has none.
    pub Value, "v"
}
entity! {
    /// A basic block.
    pub Block, "b"
}
entity! {
    /// A fixed-size piece of a function's frame.
    pub Slot, "s"
}
entity! {
    /// A name that a function refers to, as an index into that function's own table.
    pub Symbol, "symbol"
}
entity! {
    /// Something that a landing pad can catch, as an index into its function's table.
    pub TagId, "tag"
}

impl Value {
    /// Fills an operand slot that is not in use.
    pub(crate) const NONE: Self = Self(u32::MAX);
}

/// Where a load or store goes: `base + (index << shift) + offset`, wrapping.
///
/// The parts stay apart so that the base can be a `ref` and no derived pointer exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub(crate) base: Value,
    pub(crate) index: Option<(Value, u8)>,
    pub(crate) offset: i32,
    pub(crate) alias_class: u8,
    pub(crate) volatile: bool,
}

impl Address {
    /// `offset` bytes from an `i64` or `ref`.
    #[inline]
    pub fn new(base: Value, offset: i32) -> Self {
        Self { base, index: None, offset, alias_class: 0, volatile: false }
    }

    /// Adds an `i64` index, shifted left by 0 to 3 bits.
    #[must_use]
    #[inline]
    pub fn with_index(self, index: Value, shift: u8) -> Self {
        Self { index: Some((index, shift)), ..self }
    }

    /// Promises that the access overlaps none of another non-zero class. Class 0 promises nothing.
    #[must_use]
    pub fn with_alias_class(self, alias_class: u8) -> Self {
        Self { alias_class, ..self }
    }

    /// Makes the access happen exactly once, and in order with other effects.
    #[must_use]
    pub fn with_volatile(self, volatile: bool) -> Self {
        Self { volatile, ..self }
    }

    /// The `i64` or `ref` that the address starts from.
    pub fn base(self) -> Value {
        self.base
    }

    /// The index and its shift.
    pub fn index(self) -> Option<(Value, u8)> {
        self.index
    }

    /// The constant offset in bytes.
    pub fn offset(self) -> i32 {
        self.offset
    }

    /// The alias class.
    pub fn alias_class(self) -> u8 {
        self.alias_class
    }

    /// Whether the access is volatile.
    pub fn is_volatile(self) -> bool {
        self.volatile
    }
}

impl From<Value> for Address {
    #[inline]
    fn from(base: Value) -> Self {
        Self::new(base, 0)
    }
}

/// A value that no instruction computes. It belongs to no block and can be used in any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    /// The bits of a number, zero-extended. A `v128` constant has zeros in its high half.
    Bits(u64),
    /// The address of a symbol plus an offset.
    Symbol(Symbol, i64),
    /// The address of a stack slot.
    Slot(Slot),
    /// The `i32` that a landing pad receives when it catches this tag.
    Selector(TagId),
}

/// One entry of a function's value array. What `flags` and `immediate` hold depends on the opcode's
/// format; the accessors below are the one place that knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    pub(crate) opcode: Opcode,
    pub(crate) ty: Option<Type>,
    pub(crate) flags: [u8; 2],
    /// Inline operands, then [`Value::NONE`]. A constant keeps its 64 bits in the first two.
    pub(crate) args: [Value; 3],
    /// An offset, an alignment, a trap code, or an index into one of the function's tables.
    pub(crate) immediate: u32,
}

const _: () = assert!(size_of::<Node>() == 20);

/// All of a node in whole words, which a table hashes and compares much more quickly than its small fields.
pub(crate) type NodeKey = (u64, u64, u32);

const VOLATILE: u8 = 0x80;

impl Node {
    #[inline]
    pub(crate) fn new(opcode: Opcode, ty: Option<Type>, operands: &[Value]) -> Self {
        let mut args = [Value::NONE; 3];
        args[..operands.len()].copy_from_slice(operands);
        Self { opcode, ty, flags: [0; 2], args, immediate: 0 }
    }

    #[inline]
    pub(crate) fn from_constant(ty: Type, constant: Constant) -> Self {
        let (opcode, immediate, bits) = match constant {
            Constant::Bits(bits) => (Opcode::Const, 0, ty.truncate(bits)),
            Constant::Symbol(symbol, offset) => (Opcode::SymbolAddress, symbol.0, offset as u64),
            Constant::Slot(slot) => (Opcode::SlotAddress, slot.0, 0),
            Constant::Selector(tag) => (Opcode::Selector, tag.0, 0),
        };
        Self::new(opcode, Some(ty), &[Value(bits as u32), Value((bits >> 32) as u32)])
            .with_immediate(immediate)
    }

    /// A `return` or an `exit`, whose operands are the `count` in the pool from `start` on. The verifier refuses
    /// far fewer than can be counted here.
    pub(crate) fn with_list(opcode: Opcode, start: u32, count: usize) -> Self {
        let [low, high] = u16::try_from(count).unwrap_or(u16::MAX).to_le_bytes();
        Self::new(opcode, None, &[]).with_flags(low, high).with_immediate(start)
    }

    /// A load of `ty`, or a store of `stored`.
    #[inline]
    pub(crate) fn access(ty: Option<Type>, stored: Option<Value>, address: Address) -> Self {
        let (index, shift) = address.index.unwrap_or((Value::NONE, 0));
        let node = match stored {
            Some(value) => Self::new(Opcode::Store, ty, &[value, address.base, index]),
            None => Self::new(Opcode::Load, ty, &[address.base, index]),
        };
        let volatile = if address.volatile { VOLATILE } else { 0 };
        node.with_flags(shift.min(VOLATILE - 1) | volatile, address.alias_class)
            .with_immediate(address.offset as u32)
    }

    #[inline]
    pub(crate) fn with_flags(self, first: u8, second: u8) -> Self {
        Self { flags: [first, second], ..self }
    }

    #[inline]
    pub(crate) fn with_immediate(self, immediate: u32) -> Self {
        Self { immediate, ..self }
    }

    /// What it does.
    #[inline]
    pub fn opcode(&self) -> Opcode {
        self.opcode
    }

    /// The type of the first result, if there is one.
    #[inline]
    pub fn ty(&self) -> Option<Type> {
        self.ty
    }

    /// The opcode's effect, adjusted for volatile loads and unchecked divisions.
    #[inline]
    pub fn effect(&self) -> Effect {
        match self.opcode {
            Opcode::Load if self.flags[0] & VOLATILE != 0 => Effect::Writes,
            // Not pure, since it must stay below the test that excluded zero.
            Opcode::SDiv | Opcode::UDiv | Opcode::SRem | Opcode::URem if self.is_unchecked() => Effect::Reads,
            opcode => opcode.effect(),
        }
    }

    /// Whether it may call the trap handler.
    #[inline]
    pub(crate) fn may_trap(&self) -> bool {
        match self.opcode {
            Opcode::SDiv | Opcode::UDiv | Opcode::SRem | Opcode::URem => !self.is_unchecked(),
            opcode => matches!(opcode, Opcode::Trap | Opcode::TrapIf),
        }
    }

    /// The constant that this is, if any.
    #[inline]
    pub fn constant(&self) -> Option<Constant> {
        match self.opcode {
            Opcode::Const => Some(Constant::Bits(self.bits())),
            Opcode::SymbolAddress => Some(Constant::Symbol(self.symbol(), self.bits() as i64)),
            Opcode::SlotAddress => Some(Constant::Slot(Slot(self.immediate))),
            Opcode::Selector => Some(Constant::Selector(TagId(self.immediate))),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn key(&self) -> NodeKey {
        let head = [self.opcode as u8, self.ty.map_or(u8::MAX, |ty| ty as u8), self.flags[0], self.flags[1]];
        (self.bits(), u64::from(self.args[2].0) << 32 | u64::from(u32::from_le_bytes(head)), self.immediate)
    }

    #[inline]
    pub(crate) fn bits(&self) -> u64 {
        u64::from(self.args[1].0) << 32 | u64::from(self.args[0].0)
    }

    /// Of a load or store.
    #[inline]
    pub fn address(&self) -> Address {
        let first = usize::from(self.opcode == Opcode::Store);
        let index = self.args[first + 1];
        Address {
            base: self.args[first],
            index: (index != Value::NONE).then_some((index, self.flags[0] & !VOLATILE)),
            offset: self.offset(),
            alias_class: self.flags[1],
            volatile: self.flags[0] & VOLATILE != 0,
        }
    }

    /// Of a division or a float-to-integer conversion: whether the front end has excluded the bad
    /// cases (zero and the minimum over -1; NaN and values out of range).
    #[inline]
    pub fn is_unchecked(&self) -> bool {
        self.flags[0] != 0
    }

    /// Of `icmp`.
    #[inline]
    pub fn int_condition(&self) -> IntCondition {
        IntCondition::ALL[usize::from(self.flags[0])]
    }

    /// Of `fcmp`.
    #[inline]
    pub fn float_condition(&self) -> FloatCondition {
        FloatCondition::ALL[usize::from(self.flags[0])]
    }

    /// Of an atomic operation or a fence.
    pub fn ordering(&self) -> Ordering {
        Ordering::ALL[usize::from(self.flags[0])]
    }

    /// Of `atomic_rmw`.
    pub fn atomic_op(&self) -> AtomicOp {
        AtomicOp::ALL[usize::from(self.flags[1])]
    }

    /// Of a memory operation, `stack_exhausted` or `poll`.
    #[inline]
    pub fn offset(&self) -> i32 {
        self.immediate as i32
    }

    /// Of `stack_alloc`.
    pub fn align(&self) -> u32 {
        self.immediate
    }

    /// Of `trap` and `trap_if`.
    pub fn trap_code(&self) -> TrapCode {
        TrapCode::from_number(self.immediate)
    }

    /// Of `thread_local`, `assume` or a symbol's address.
    #[inline]
    pub fn symbol(&self) -> Symbol {
        Symbol(self.immediate)
    }
}
