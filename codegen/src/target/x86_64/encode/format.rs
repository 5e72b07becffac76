//! The byte formats of x86-64 instructions: prefixes, ModRM and SIB (Intel SDM, volume 2, chapter 2).

use crate::ir::Type;
use crate::machine::Reg;
use crate::machine::emit::{Assembler, Flexible, Label};
use crate::target::x86_64::ops::Condition;

/// What the r/m field names.
#[derive(Clone, Copy, Debug)]
pub(super) enum Rm {
    Reg(Reg),
    Memory {
        base: Reg,
        index: Option<Reg>,
        shift: u8,
        offset: i32,
    },
    /// The bytes at a label. No immediate may follow.
    Label(Label),
}

impl Rm {
    #[inline]
    pub fn at(base: Reg, offset: i32) -> Self {
        Self::Memory { base, index: None, shift: 0, offset }
    }

    #[inline]
    pub fn is(self, reg: Reg) -> bool {
        matches!(self, Self::Reg(own) if own == reg)
    }
}

impl From<Reg> for Rm {
    #[inline]
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

const REX: u8 = 0x40;
const REX_W: u8 = 0x48;

/// All of an instruction that comes before its ModRM byte.
#[derive(Clone, Copy, Debug)]
pub(super) struct Form {
    /// An operand-size or mandatory prefix, or 0.
    prefix: u8,
    rex: u8,
    /// Whether registers 4 to 7 stand for their low bytes, which takes a REX prefix.
    has_byte_registers: bool,
    opcode_len: u8,
    /// The first byte is the lowest.
    opcode: u32,
}

impl Form {
    #[inline]
    pub const fn one(opcode: u8) -> Self {
        Self { prefix: 0, rex: 0, has_byte_registers: false, opcode_len: 1, opcode: opcode as u32 }
    }

    /// An opcode that follows `0F`.
    #[inline]
    pub const fn two(opcode: u8) -> Self {
        Self { opcode_len: 2, opcode: 0x0f | (opcode as u32) << 8, ..Self::one(0) }
    }

    /// An opcode that follows `0F 3A`.
    pub const fn three(opcode: u8) -> Self {
        Self { opcode_len: 3, opcode: 0x3a0f | (opcode as u32) << 16, ..Self::one(0) }
    }

    /// The scalar SSE instruction for a float type.
    #[inline]
    pub const fn scalar(opcode: u8, ty: Type) -> Self {
        Self::two(opcode).prefixed(if ty.bytes() == 4 { 0xf3 } else { 0xf2 })
    }

    #[inline]
    pub const fn prefixed(self, prefix: u8) -> Self {
        Self { prefix, ..self }
    }

    #[inline]
    pub const fn wide_if(self, is_wide: bool) -> Self {
        Self { rex: if is_wide { REX_W } else { 0 }, ..self }
    }

    #[inline]
    pub const fn wide(self) -> Self {
        self.wide_if(true)
    }

    #[inline]
    pub const fn on_bytes(self) -> Self {
        Self { has_byte_registers: true, ..self }
    }

    /// The 32-bit instruction's sibling for another size. That for bytes has the opcode before it.
    #[inline]
    pub const fn sized(self, ty: Type) -> Self {
        match ty.bytes() {
            1 => Self { opcode: self.opcode - (1 << (8 * (self.opcode_len - 1))), ..self.on_bytes() },
            2 => self.prefixed(0x66),
            bytes => self.wide_if(bytes == 8),
        }
    }
}

/// The bytes that depend on where they and their labels end up.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Relative {
    Jump,
    JumpIf(Condition),
    /// A displacement that ends its instruction.
    Displacement,
    TableEntry(u32),
    Align,
    /// Padding before a direct call or jump, so that its displacement lies within eight aligned bytes. So many
    /// bytes come between the padding and the displacement.
    PatchPadding(u8),
    /// A no-op as long as a jump, whose last byte is already that jump's. Idle prefixes put the four others within
    /// eight aligned bytes, so that it stays one instruction.
    CheckPoint,
}

/// The length of a jump with a 32-bit displacement.
pub(crate) const JUMP_LEN: u32 = 5;
/// The `cs` segment, which 64-bit code ignores.
const IDLE_PREFIX: u8 = 0x2e;

impl Flexible for Relative {
    const ALIGN: Self = Self::Align;

    fn table_entry(index: u32) -> Self {
        Self::TableEntry(index)
    }

    #[inline]
    fn max_len(self) -> u32 {
        match self {
            Self::Jump => JUMP_LEN,
            Self::CheckPoint => JUMP_LEN + 3,
            Self::JumpIf(_) => 6,
            Self::Displacement | Self::TableEntry(_) => 4,
            Self::Align => 15,
            Self::PatchPadding(_) => 3,
        }
    }

    #[inline]
    fn len(self, at: u32, distance: i64) -> u32 {
        match self {
            Self::Jump | Self::JumpIf(_) if (-126..=127 + i64::from(self.max_len())).contains(&distance) => 2,
            Self::Align => at.wrapping_neg() % 16,
            Self::PatchPadding(between) if (at + u32::from(between)) % 8 <= 4 => 0,
            Self::PatchPadding(between) => 8 - (at + u32::from(between)) % 8,
            Self::CheckPoint if at % 8 <= 4 => JUMP_LEN,
            Self::CheckPoint => JUMP_LEN + 8 - at % 8,
            _ => self.max_len(),
        }
    }

    #[inline]
    fn write(self, bytes: &mut [u8], at: u32, label: u32) {
        let [a, b, c, d] = label.wrapping_sub(at + bytes.len() as u32).to_le_bytes();
        match (self, bytes.len()) {
            (Self::Jump, 2) => bytes.copy_from_slice(&[0xeb, a]),
            (Self::Jump, _) => bytes.copy_from_slice(&[0xe9, a, b, c, d]),
            (Self::JumpIf(condition), 2) => bytes.copy_from_slice(&[0x70 + condition.0, a]),
            (Self::JumpIf(condition), _) => bytes.copy_from_slice(&[0x0f, 0x80 + condition.0, a, b, c, d]),
            (Self::Displacement, _) => bytes.copy_from_slice(&[a, b, c, d]),
            (Self::TableEntry(index), _) => {
                bytes.copy_from_slice(&label.wrapping_sub(at - 4 * index).to_le_bytes())
            }
            (Self::CheckPoint, len) => {
                bytes.fill(IDLE_PREFIX);
                bytes[len - JUMP_LEN as usize..].copy_from_slice(&[0x0f, 0x1f, 0x44, 0x00, d]);
            }
            (Self::Align | Self::PatchPadding(_), _) => {
                bytes.chunks_mut(NOPS.len()).for_each(|chunk| chunk.copy_from_slice(NOPS[chunk.len() - 1]));
            }
        }
    }
}

/// The recommended no-operations of each length.
const NOPS: [&[u8]; 8] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0x00],
    &[0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
    &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
];

/// A ModRM byte and what follows it, with the X and B bits that it needs.
struct Addressing {
    bytes: u64,
    len: usize,
    extension: u8,
}

impl Addressing {
    #[inline(always)]
    fn new(reg: u8, rm: Rm) -> Self {
        let reg = u64::from(reg & 7) << 3;
        match rm {
            Rm::Reg(rm) => {
                Self { bytes: 0xc0 | reg | u64::from(rm.number() & 7), len: 1, extension: rm.number() >> 3 }
            }
            Rm::Label(_) => Self { bytes: reg | 5, len: 1, extension: 0 },
            Rm::Memory { base, index, shift, offset } => {
                let low_base = u64::from(base.number() & 7);
                // With no displacement, the number of `rbp` and `r13` would mean that there is no base.
                let (mode, offset_len) = match offset {
                    0 if low_base != 5 => (0x00, 0),
                    -128..128 => (0x40, 1),
                    _ => (0x80, 4),
                };
                let (offset, extension) = (u64::from(offset as u32), base.number() >> 3);
                // The number of `rsp` and `r12` calls for a SIB byte, where that of `rsp` means no index.
                if index.is_none() && low_base != 4 {
                    return Self {
                        bytes: mode | reg | low_base | offset << 8,
                        len: 1 + offset_len,
                        extension,
                    };
                }
                let index = index.map_or(4, Reg::number);
                let sib = u64::from(shift << 6 | (index & 7) << 3) | low_base;
                let extension = extension | index >> 3 << 1;
                Self { bytes: mode | reg | 4 | sib << 8 | offset << 16, len: 2 + offset_len, extension }
            }
        }
    }
}

impl Assembler<Relative> {
    /// An instruction with a register operand and an r/m operand.
    #[inline(always)]
    pub(super) fn with_reg(&mut self, form: Form, reg: Reg, rm: impl Into<Rm>) {
        self.with_field(form, reg.number(), reg.number() >= 4, rm.into());
    }

    /// An instruction whose reg field extends its opcode.
    #[inline(always)]
    pub(super) fn with_digit(&mut self, form: Form, digit: impl Into<u8>, rm: impl Into<Rm>) {
        self.with_field(form, digit.into(), false, rm.into());
    }

    #[inline]
    fn with_field(&mut self, form: Form, field: u8, is_high_field: bool, rm: Rm) {
        let addressing = Addressing::new(field, rm);
        let mut rex = form.rex | field >> 3 << 2 | addressing.extension;
        if form.has_byte_registers && (is_high_field || matches!(rm, Rm::Reg(reg) if reg.number() >= 4)) {
            rex |= REX;
        }
        self.put_opcode(form, rex);
        self.put_addressing(&addressing, rm);
    }

    /// An instruction that has its register in its opcode byte.
    #[inline]
    pub(super) fn with_reg_in_opcode(&mut self, mut form: Form, reg: Reg) {
        form.opcode += u32::from(reg.number() & 7) << (8 * (form.opcode_len - 1));
        self.put_opcode(form, form.rex | reg.number() >> 3);
    }

    /// An instruction with no operands.
    pub(super) fn bare(&mut self, form: Form) {
        self.put_opcode(form, form.rex);
    }

    /// A three-operand instruction of the `0F 38` map, with a VEX prefix.
    pub(super) fn with_vex(&mut self, form: Form, reg: Reg, other: Reg, rm: Rm) {
        let addressing = Addressing::new(reg.number(), rm);
        let implied_prefix = match form.prefix {
            0x66 => 1,
            0xf3 => 2,
            0xf2 => 3,
            _ => 0,
        };
        let first = !(reg.number() >> 3 << 2 | addressing.extension) << 5 | 2;
        let second = u8::from(form.rex == REX_W) << 7 | (!other.number() & 15) << 3 | implied_prefix;
        self.put(u32::from_le_bytes([0xc4, first, second, form.opcode as u8]).into(), 4);
        self.put_addressing(&addressing, rm);
    }

    /// An immediate for an operation of this type. One for 64 bits has 32, and is sign-extended.
    #[inline]
    pub(super) fn immediate(&mut self, ty: Type, immediate: i32) {
        self.put(immediate as u64, ty.bytes().min(4) as usize);
    }

    #[inline(always)]
    fn put_opcode(&mut self, form: Form, rex: u8) {
        let (mut bytes, mut len) = (u64::from(form.opcode), usize::from(form.opcode_len));
        if rex != 0 {
            (bytes, len) = (bytes << 8 | u64::from(REX | rex), len + 1);
        }
        if form.prefix != 0 {
            (bytes, len) = (bytes << 8 | u64::from(form.prefix), len + 1);
        }
        self.put(bytes, len);
    }

    #[inline(always)]
    fn put_addressing(&mut self, addressing: &Addressing, rm: Rm) {
        self.put(addressing.bytes, addressing.len);
        if let Rm::Label(label) = rm {
            self.put_flexible(Relative::Displacement, label);
        }
    }
}
