//! Stubs, which change only `x16` and `x17`, and veneers, which change only `x17`: one may lead to a
//! thunk that takes its target in `x16`. A `br` through either may enter a function at its `bti c`.

use crate::Hardening;
use crate::arch::{Glue, SLOT_LEN, STUB_LEN};

/// The bytes before the first stub of a block.
pub(crate) const DISPATCHER_LEN: usize = 32;
/// Where in a stub its branch is.
pub(crate) const STUB_BRANCH: usize = 8;

const ADD_X17_X17_X16: u32 = 0x8b10_0231;
const B: u32 = 0x1400_0000;
const BR: u32 = 0xd61f_0000;
const BRK: u32 = 0xd420_0000;
const BTI_C: u32 = 0xd503_245f;
const DSB_SY: u32 = 0xd503_3f9f;
const ISB: u32 = 0xd503_3fdf;
const LDR_X16_AT_X17: u32 = 0xf940_0230;
const LDR_LITERAL: u32 = 0x5800_0000;
const MOVZ_X17: u32 = 0xd280_0011;

/// A dispatcher, and `count` stubs whose slots start at the address `slots`.
///
/// There is one form for every hardening: `bti` is a no-op on unguarded pages, barriers after a `br`
/// never run, and nothing here stores a return address.
pub(crate) fn stub_block(slots: usize, count: usize, _: Hardening) -> Glue {
    let mut glue = Glue::default();
    glue.jump_by_literal(16, slots, &[ADD_X17_X17_X16, LDR_X16_AT_X17]);
    for index in 0..count {
        glue.entries.push(glue.bytes.len());
        let offset = u16::try_from(index * SLOT_LEN).expect("a block's slots take under 64 KiB");
        let field = DISPATCHER_LEN + index * STUB_LEN + STUB_BRANCH;
        glue.emit(&[BTI_C, MOVZ_X17 | u32::from(offset) << 5]);
        debug_assert_eq!(glue.bytes.len(), field);
        glue.emit(&[super::aim_branch(B, field, 0), BRK]);
    }
    glue
}

/// A jump to any address. Only direct branches lead to it, so it needs no `bti`.
pub(crate) fn veneer(target: usize, _: Hardening) -> Glue {
    let mut glue = Glue::default();
    glue.jump_by_literal(17, target, &[]);
    glue
}

impl Glue {
    fn emit(&mut self, instructions: &[u32]) {
        self.bytes.extend(instructions.iter().flat_map(|instruction| instruction.to_le_bytes()));
    }

    /// Loads `literal` into a register, runs an even number of instructions, and jumps to the register.
    fn jump_by_literal(&mut self, register: u32, literal: usize, between: &[u32]) {
        self.emit(&[LDR_LITERAL | (between.len() as u32 + 4) << 5 | register]);
        self.emit(between);
        self.emit(&[BR | register << 5, DSB_SY, ISB]);
        self.bytes.extend(literal.to_le_bytes());
    }
}
