//! The calling conventions on x86-64.

pub(super) mod system_v;
pub(super) mod win64;

use super::registers::{R8, RAX, RCX, RDX, xmm};
use crate::Subtarget;
use crate::ir::{Convention, Signature};
use crate::machine::{Assignment, Reg};

const GENERAL_RESULTS: [Reg; 4] = [RAX, RDX, RCX, R8];
const FLOAT_RESULTS: [Reg; 4] = [xmm(0), xmm(1), xmm(2), xmm(3)];

#[inline]
pub(super) fn assign(
    subtarget: Subtarget,
    signature: &Signature,
    assignment: &mut Assignment,
) -> Result<(), String> {
    let count = if signature.convention() == Convention::C { 2 } else { 4 };
    assignment.assign_results(signature, &GENERAL_RESULTS[..count], &FLOAT_RESULTS[..count])?;
    if subtarget.is_win64() {
        win64::assign(signature, assignment);
    } else {
        system_v::assign(signature, assignment);
    }
    if Assignment::callee_pops(signature) {
        assignment.stack_bytes = assignment.stack_bytes.next_multiple_of(16);
    }
    Ok(())
}

/// Where a `c` function takes its first integers.
pub(super) fn general_arguments(subtarget: Subtarget) -> &'static [Reg] {
    if subtarget.is_win64() { &win64::GENERAL_ARGUMENTS } else { &system_v::GENERAL_ARGUMENTS }
}
