//! The fields of an instruction word, and the instructions whose form depends on a distance.

use crate::ir::Type;
use crate::machine::Reg;
use crate::machine::emit::Flexible;
use crate::target::aarch64::Emitter;
use crate::target::aarch64::ops::Condition;
use crate::target::aarch64::registers::{ADDRESS_SCRATCH, SCRATCH};

pub(super) const B: Word = Word(0x1400_0000);
pub(super) const MOVZ: Word = Word(0x5280_0000);
pub(super) const MOVK: Word = Word(0x7280_0000);
const ADR: Word = Word(0x1000_0000);
pub(super) const NOP: Word = Word(0xd503_201f);

/// The widths of the fields that hold a distance in words.
const JUMP_BITS: u32 = 26;
const BRANCH_BITS: u32 = 19;
const BIT_BRANCH_BITS: u32 = 14;

/// An instruction. A field is zero until it is filled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Word(pub(super) u32);

impl Word {
    /// Fills in the field that starts at bit `lowest`.
    #[inline]
    pub(super) fn field(self, lowest: u32, value: impl Into<u32>) -> Self {
        Self(self.0 | value.into() << lowest)
    }

    /// Fills in a field that holds a number in two's complement.
    #[inline]
    pub(super) fn signed_field(self, lowest: u32, width: u32, value: i32) -> Self {
        debug_assert!(fits_signed(value.into(), width), "{value} does not fit in {width} bits");
        self.field(lowest, value as u32 & ((1 << width) - 1))
    }

    /// The result, or the register that is loaded, stored or tested.
    #[inline]
    pub(super) fn rd(self, reg: Reg) -> Self {
        self.field(0, reg.number())
    }

    /// The first input, or the base of an address.
    #[inline]
    pub(super) fn rn(self, reg: Reg) -> Self {
        self.field(5, reg.number())
    }

    /// The second input.
    #[inline]
    pub(super) fn rm(self, reg: Reg) -> Self {
        self.field(16, reg.number())
    }

    /// The third input, or the second register of a pair.
    #[inline]
    pub(super) fn ra(self, reg: Reg) -> Self {
        self.field(10, reg.number())
    }

    /// Makes an integer instruction work on 64 bits if the type has them.
    #[inline]
    pub(super) fn sized(self, ty: Type) -> Self {
        self.field(31, ty.bytes() == 8)
    }

    /// Makes a float instruction work on `f64` if that is the type.
    #[inline]
    pub(super) fn precision(self, ty: Type) -> Self {
        self.field(22, ty == Type::F64)
    }

    /// Makes an access to memory as wide as a type of up to eight bytes.
    #[inline]
    pub(super) fn access_size(self, ty: Type) -> Self {
        self.field(30, ty.bytes().ilog2() % 4)
    }
}

#[inline]
pub(super) fn fits_signed(value: i64, width: u32) -> bool {
    (-1 << (width - 1)..1 << (width - 1)).contains(&value)
}

impl Emitter<'_> {
    #[inline(always)]
    pub(super) fn put(&mut self, word: Word) {
        self.asm.put(word.0.into(), 4);
    }
}

/// A conditional branch, less its distance.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Guard(Word);

impl Guard {
    #[inline]
    pub(super) fn flags(condition: Condition) -> Self {
        Self(Word(0x5400_0000).field(0, condition.0))
    }

    #[inline]
    pub(super) fn zero(ty: Type, reg: Reg) -> Self {
        Self(Word(0x3400_0000).sized(ty).rd(reg))
    }

    #[inline]
    pub(super) fn bit_zero(reg: Reg, bit: u8) -> Self {
        Self(Word(0x3600_0000).field(31, bit / 32).field(19, bit % 32).rd(reg))
    }

    #[inline]
    pub(super) fn negated_if(self, negate: bool) -> Self {
        let tests_flags = self.0.0 >> 30 & 1 != 0;
        Self(Word(self.0.0 ^ u32::from(negate) << if tests_flags { 0 } else { 24 }))
    }

    #[inline]
    fn distance_bits(self) -> u32 {
        let tests_bit = self.0.0 >> 25 & 1 != 0;
        if tests_bit { BIT_BRANCH_BITS } else { BRANCH_BITS }
    }

    #[inline]
    fn over(self, words: i32) -> Word {
        self.0.signed_field(5, self.distance_bits(), words)
    }
}

/// What is written once the distance to its label is known.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Relative {
    Jump,
    /// Beyond its reach, the opposite branch skips a jump.
    JumpIf(Guard),
    /// Loads eight bytes that follow the code. Beyond 1 MiB it changes both general scratch registers.
    Load(Reg),
    /// Puts the address of something that follows the code in the scratch register, and may change the other.
    Address,
    TableEntry(u32),
    Align,
}

/// The `b` that goes `distance` bytes.
pub(crate) fn jump_over(distance: i32) -> u32 {
    B.signed_field(0, JUMP_BITS, distance >> 2).0
}

impl Flexible for Relative {
    const ALIGN: Self = Self::Align;

    fn table_entry(index: u32) -> Self {
        Self::TableEntry(index)
    }

    #[inline]
    fn max_len(self) -> u32 {
        match self {
            Self::Jump | Self::TableEntry(_) => 4,
            Self::JumpIf(_) => 8,
            Self::Align => 12,
            Self::Load(_) | Self::Address => 16,
        }
    }

    #[inline]
    fn len(self, at: u32, distance: i64) -> u32 {
        let width = match self {
            Self::Align => return at.wrapping_neg() % 16,
            Self::JumpIf(guard) => guard.distance_bits(),
            _ => BRANCH_BITS,
        };
        if fits_signed(distance >> 2, width) { 4 } else { self.max_len() }
    }

    #[inline]
    fn write(self, bytes: &mut [u8], at: u32, label: u32) {
        let distance = label.wrapping_sub(at) as i32;
        let (words, is_short) = (distance >> 2, bytes.len() == 4);
        let mut put = |sequence: &[Word]| {
            for (place, word) in bytes.as_chunks_mut().0.iter_mut().zip(sequence) {
                *place = word.0.to_le_bytes();
            }
        };
        // Code is not placed on a page boundary, so `adrp` is of no use.
        let far = |last: Word| {
            [
                ADR.rd(SCRATCH),
                MOVZ.field(5, distance as u16).rd(ADDRESS_SCRATCH),
                MOVK.field(21, 1u8).field(5, (distance >> 16) as u16).rd(ADDRESS_SCRATCH),
                last.rn(SCRATCH).rm(ADDRESS_SCRATCH),
            ]
        };
        match self {
            Self::Jump => put(&[Word(jump_over(distance))]),
            Self::JumpIf(guard) if is_short => put(&[guard.over(words)]),
            Self::JumpIf(guard) => {
                put(&[guard.negated_if(true).over(2), B.signed_field(0, JUMP_BITS, words - 1)])
            }
            Self::Load(reg) if is_short => {
                put(&[Word(0x5800_0000)
                    .field(26, reg.is_float())
                    .signed_field(5, BRANCH_BITS, words)
                    .rd(reg)]);
            }
            Self::Load(reg) => put(&far(Word(0xf860_6800).field(26, reg.is_float()).rd(reg))),
            Self::Address if is_short => put(&[ADR.signed_field(5, BRANCH_BITS, words).rd(SCRATCH)]),
            Self::Address => put(&far(Word(0x8b00_0000).rd(SCRATCH))),
            Self::TableEntry(index) => put(&[Word((distance as u32).wrapping_add(4 * index))]),
            Self::Align => put(&[NOP; 3]),
        }
    }
}
