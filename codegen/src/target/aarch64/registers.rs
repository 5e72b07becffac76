//! The registers of AArch64, and their roles in the AAPCS64. `x18` belongs to the platform and is never used.

use crate::machine::{Reg, RegSet, RegisterInfo};

pub(super) const fn x(number: u8) -> Reg {
    Reg::general(number)
}

pub(super) const fn v(number: u8) -> Reg {
    Reg::float(number)
}

pub(super) const SCRATCH: Reg = x(16);
/// Where the encoder builds an address or an offset that does not fit in its instruction.
pub(super) const ADDRESS_SCRATCH: Reg = x(17);
pub(super) const FLOAT_SCRATCH: Reg = v(31);
pub(super) const FP: Reg = x(29);
pub(super) const LR: Reg = x(30);
/// Number 31 as the base of an address, and beside an immediate or an extended operand in `add` and `sub`.
pub(super) const SP: Reg = x(31);
/// Number 31 everywhere else.
pub(super) const ZERO: Reg = x(31);

const CALLEE_SAVED_GENERAL: RegSet = RegSet::range(x(19), x(28));
/// A call preserves only the low halves of these, so they hold no vectors.
pub(super) const CALLEE_SAVED_FLOATS: RegSet = RegSet::range(v(8), v(15));
const VECTORS: RegSet = RegSet::range(v(0), v(7)).union(RegSet::range(v(16), v(30)));

pub(super) static AAPCS64: RegisterInfo = RegisterInfo {
    allocatable: [
        RegSet::range(x(0), x(15)).union(CALLEE_SAVED_GENERAL),
        VECTORS.union(CALLEE_SAVED_FLOATS),
        VECTORS,
    ],
    callee_saved: CALLEE_SAVED_GENERAL.union(CALLEE_SAVED_FLOATS),
    scratch: [SCRATCH, FLOAT_SCRATCH, FLOAT_SCRATCH],
    callee: x(9),
    exception: x(0),
    selector: x(1),
    frame_pointer: FP,
    home_bytes: 0,
    name,
};

/// From "DWARF for the Arm 64-bit Architecture".
pub(super) fn dwarf_number(reg: Reg) -> u8 {
    if reg.is_float() { 64 + reg.number() } else { reg.number() }
}

fn name(reg: Reg) -> String {
    match reg {
        ZERO => "xzr".into(),
        // `v0` would pass for a virtual register.
        _ if reg.is_float() => format!("q{}", reg.number()),
        _ => format!("x{}", reg.number()),
    }
}
