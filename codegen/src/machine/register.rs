//! Physical registers, sets of them, and what a target says about its own.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub, SubAssign};

use crate::ir::Type;

/// What a value needs of a register or a spill slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// An integer or a `ref`. All 64 bits are moved and spilled, whatever the type.
    Word,
    /// An `f32` or `f64`.
    Float,
    /// A `v128`.
    Vector,
}

impl Class {
    #[inline]
    pub const fn of(ty: Type) -> Self {
        match ty {
            Type::F32 | Type::F64 => Self::Float,
            Type::V128 => Self::Vector,
            _ => Self::Word,
        }
    }

    /// A type whose loads and stores move all that the class holds.
    #[inline]
    pub const fn widest_type(self) -> Type {
        match self {
            Self::Word => Type::I64,
            Self::Float => Type::F64,
            Self::Vector => Type::V128,
        }
    }
}

/// One of up to 32 general and 32 float registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reg(u8);

impl Reg {
    pub const COUNT: usize = 64;

    pub const fn general(number: u8) -> Self {
        Self(number)
    }

    pub const fn float(number: u8) -> Self {
        Self(32 + number)
    }

    #[inline]
    pub const fn from_index(index: usize) -> Self {
        Self(index as u8)
    }

    /// Its place among all registers.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }

    /// Its number in an instruction.
    #[inline]
    pub const fn number(self) -> u8 {
        self.0 % 32
    }

    #[inline]
    pub const fn is_float(self) -> bool {
        self.0 >= 32
    }
}

/// A set of registers. It iterates from the lowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RegSet(u64);

impl RegSet {
    pub const EMPTY: Self = Self(0);
    pub const GENERAL: Self = Self(u32::MAX as u64);
    pub const FLOAT: Self = Self(!Self::GENERAL.0);

    pub const fn of(mut regs: &[Reg]) -> Self {
        let mut bits = 0;
        while let [first, rest @ ..] = regs {
            bits |= 1 << first.0;
            regs = rest;
        }
        Self(bits)
    }

    /// The registers from `first` to `last`, both included.
    pub const fn range(first: Reg, last: Reg) -> Self {
        Self((u64::MAX << first.0) & (u64::MAX >> (63 - last.0)))
    }

    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    pub fn contains(self, reg: Reg) -> bool {
        self.0 >> reg.index() & 1 != 0
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    #[inline]
    pub fn first(self) -> Option<Reg> {
        (self.0 != 0).then(|| Reg(self.0.trailing_zeros() as u8))
    }

    /// This set, or `other` if this one is empty.
    #[inline]
    pub fn or_else(self, other: Self) -> Self {
        if self.is_empty() { other } else { self }
    }
}

impl From<Reg> for RegSet {
    #[inline]
    fn from(reg: Reg) -> Self {
        Self(1 << reg.index())
    }
}

impl<T: Into<Self>> BitOr<T> for RegSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: T) -> Self {
        self.union(other.into())
    }
}

impl<T: Into<Self>> BitOrAssign<T> for RegSet {
    #[inline]
    fn bitor_assign(&mut self, other: T) {
        *self = *self | other;
    }
}

impl BitAnd for RegSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl<T: Into<Self>> Sub<T> for RegSet {
    type Output = Self;

    #[inline]
    fn sub(self, other: T) -> Self {
        Self(self.0 & !other.into().0)
    }
}

impl<T: Into<Self>> SubAssign<T> for RegSet {
    #[inline]
    fn sub_assign(&mut self, other: T) {
        *self = *self - other;
    }
}

impl IntoIterator for RegSet {
    type Item = Reg;
    type IntoIter = Regs;

    #[inline]
    fn into_iter(self) -> Regs {
        Regs(self)
    }
}

/// The members of a [`RegSet`].
pub(crate) struct Regs(RegSet);

impl Iterator for Regs {
    type Item = Reg;

    #[inline]
    fn next(&mut self) -> Option<Reg> {
        let first = self.0.first()?;
        self.0.0 &= self.0.0 - 1;
        Some(first)
    }
}

impl DoubleEndedIterator for Regs {
    fn next_back(&mut self) -> Option<Reg> {
        let last = Reg(self.0.0.checked_ilog2()? as u8);
        self.0 -= last;
        Some(last)
    }
}

/// A target's registers, as shared code needs to know them.
#[derive(Clone, Debug)]
pub(crate) struct RegisterInfo {
    /// The registers that can hold a value, by [`Class`].
    pub allocatable: [RegSet; 3],
    /// Those that survive a call in the `c` and `fast` conventions.
    pub callee_saved: RegSet,
    /// By [`Class`], a register that holds no value from one instruction to the next. Stubs, veneers,
    /// cycles of moves and instructions that expand into several all use it.
    pub scratch: [Reg; 3],
    /// Where an indirect call has its target.
    pub callee: Reg,
    /// Where a landing pad receives the exception.
    pub exception: Reg,
    /// Where a landing pad receives the selector.
    pub selector: Reg,
    pub frame_pointer: Reg,
    /// The room that a caller leaves above the return address, for a `c` function to keep its register arguments.
    pub home_bytes: u32,
    pub name: fn(Reg) -> String,
}

impl RegisterInfo {
    /// The same with fewer registers to choose from. Each class keeps enough for any one instruction.
    #[cold]
    pub fn withholding(&self, bits: u64) -> Self {
        const FEWEST: usize = 5;
        let mut fewer = self.clone();
        for reg in (RegSet(bits) & self.all_allocatable()).into_iter().rev() {
            if fewer.allocatable.iter().all(|set| !set.contains(reg) || set.len() > FEWEST) {
                fewer.allocatable.iter_mut().for_each(|set| *set -= reg);
            }
        }
        fewer
    }

    #[inline]
    pub fn allocatable(&self, class: Class) -> RegSet {
        self.allocatable[class as usize]
    }

    #[inline]
    pub fn all_allocatable(&self) -> RegSet {
        self.allocatable(Class::Word) | self.allocatable(Class::Float)
    }
}
