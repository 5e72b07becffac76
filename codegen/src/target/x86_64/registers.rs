//! The registers of x86-64, and their roles in its two ABIs.

use super::convention::win64::HOME_BYTES;
use crate::Subtarget;
use crate::machine::{Reg, RegSet, RegisterInfo};

pub(super) const RAX: Reg = Reg::general(0);
pub(super) const RCX: Reg = Reg::general(1);
pub(super) const RDX: Reg = Reg::general(2);
pub(super) const RBX: Reg = Reg::general(3);
pub(super) const RSP: Reg = Reg::general(4);
pub(super) const RBP: Reg = Reg::general(5);
pub(super) const RSI: Reg = Reg::general(6);
pub(super) const RDI: Reg = Reg::general(7);
pub(super) const R8: Reg = Reg::general(8);
pub(super) const R9: Reg = Reg::general(9);
const R10: Reg = Reg::general(10);
pub(super) const SCRATCH: Reg = Reg::general(11);
/// Where an indirect call has its target.
pub(super) const CALLEE: Reg = R10;

pub(super) const fn xmm(number: u8) -> Reg {
    Reg::float(number)
}

const PRESERVED: RegSet = RegSet::of(&[RBX]).union(RegSet::range(Reg::general(12), Reg::general(15)));
const GENERALS: RegSet = RegSet::of(&[RAX, RCX, RDX, RSI, RDI, R8, R9, R10]).union(PRESERVED);

static SYSTEM_V: RegisterInfo = roles(RegSet::range(xmm(0), xmm(14)), xmm(15), PRESERVED, 0);

static WIN64: RegisterInfo = {
    let high_floats = RegSet::range(xmm(6), xmm(15));
    let callee_saved = PRESERVED.union(RegSet::of(&[RSI, RDI])).union(high_floats);
    roles(RegSet::range(xmm(0), xmm(4)).union(high_floats), xmm(5), callee_saved, HOME_BYTES)
};

const fn roles(floats: RegSet, float_scratch: Reg, callee_saved: RegSet, home_bytes: u32) -> RegisterInfo {
    RegisterInfo {
        allocatable: [GENERALS, floats, floats],
        callee_saved,
        scratch: [SCRATCH, float_scratch, float_scratch],
        callee: CALLEE,
        exception: RAX,
        selector: RDX,
        frame_pointer: RBP,
        home_bytes,
        name,
    }
}

#[inline]
pub(super) fn of(subtarget: Subtarget) -> &'static RegisterInfo {
    if subtarget.is_win64() { &WIN64 } else { &SYSTEM_V }
}

/// The DWARF column of the return address.
pub(super) const DWARF_RETURN_ADDRESS: u8 = 16;

/// From the psABI's figure 3.36.
pub(super) fn dwarf_number(reg: Reg) -> u8 {
    match reg.number() {
        number if reg.is_float() => 17 + number,
        number @ ..8 => [0, 2, 1, 3, 7, 6, 4, 5][usize::from(number)],
        number => number,
    }
}

fn name(reg: Reg) -> String {
    match reg.number() {
        number if reg.is_float() => format!("xmm{number}"),
        number @ ..8 => ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"][usize::from(number)].into(),
        number => format!("r{number}"),
    }
}
