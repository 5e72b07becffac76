//! Linux on AArch64: its numbers, and the routines that must be written in assembly. Those are always hardened, which
//! costs next to nothing: `paciasp`, `autiasp` and `bti` are no-ops where the processor lacks them.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};

use super::unwind::checked_personality;
use crate::{Hardening, code, os};

pub(crate) const ELF_MACHINE: u16 = 183;

/// `bti c; ret`.
pub(crate) const EMPTY_FUNCTION: [u8; 8] = 0xd65f_03c0_d503_245f_u64.to_le_bytes();

// DWARF register numbers.
pub(crate) const EXCEPTION_REGISTER: c_int = 0;
pub(crate) const SELECTOR_REGISTER: c_int = 1;
pub(crate) const FRAME_POINTER_REGISTER: c_int = 29;
pub(crate) const RETURN_ADDRESS_COLUMN: u8 = 30;

/// The CFA is `sp`.
pub(crate) const CFI_AT_ENTRY: &[u8] = &[0x0c, 31, 0];

/// The address of a routine that calls [`code::resolve`] with the slot in `x17`, and jumps to the result
/// with every register but `x16` and `x17` as it found it.
pub(crate) fn resolver(_: Hardening) -> usize {
    (save_and_resolve as *const ()).addr()
}

pub(crate) fn is_resolver(address: usize) -> bool {
    address == resolver(Hardening::default())
}

/// Where the resolver keeps the address of the slot, from its frame pointer.
pub(crate) const SAVED_SLOT: isize = -160;

/// Where it keeps one of `x0` to `x15`. It pushes them in pairs.
pub(crate) fn saved_register(number: u8) -> isize {
    -16 * (1 + isize::from(number / 2)) + 8 * isize::from(number % 2)
}

/// # Safety
/// Only a dispatcher jumps here, with the address of a live slot in `x17`.
#[unsafe(naked)]
unsafe extern "C-unwind" fn save_and_resolve() {
    naked_asm!(
        ".cfi_startproc",
        "bti c",
        "paciasp",
        ".cfi_negate_ra_state",
        "stp x29, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "mrs x16, fpsr",
        r#".irp pair, "x0, x1", "x2, x3", "x4, x5", "x6, x7", "x8, x9", "x10, x11", "x12, x13", "x14, x15", "x16, x18""#,
        "stp \\pair, [sp, #-16]!",
        ".endr",
        "str x17, [sp, #-16]!",
        // All of v8 to v15 too: the C convention keeps only their lower halves.
        "sub sp, sp, #512",
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
        "str q\\n, [sp, #16 * \\n]",
        ".endr",
        "mov x0, x17",
        "bl {resolve}",
        "mov x17, x0",
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
        "ldr q\\n, [sp, #16 * \\n]",
        ".endr",
        "add sp, sp, #528",
        r#".irp pair, "x16, x18", "x14, x15", "x12, x13", "x10, x11", "x8, x9", "x6, x7", "x4, x5", "x2, x3", "x0, x1""#,
        "ldp \\pair, [sp], #16",
        ".endr",
        "msr fpsr, x16",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "autiasp",
        ".cfi_negate_ra_state",
        "br x17",
        "dsb sy",
        "isb",
        ".cfi_endproc",
        resolve = sym code::resolve,
    )
}

/// Where [`enter_checked`] keeps its buffer: `x19`.
pub(crate) const CHECKPOINT_REGISTER: c_int = 19;

/// Sets `buffer` and calls `body(argument)`. Gives its result, the value of a `longjmp` to the buffer,
/// or the exception that [`checked_personality`] caught.
///
/// # Safety
/// The buffer is writable, and `body` may be called with `argument`.
#[unsafe(naked)]
pub(crate) unsafe extern "C-unwind" fn enter_checked(
    buffer: *mut os::JumpBuffer,
    body: unsafe extern "C-unwind" fn(*mut c_void) -> usize,
    argument: *mut c_void,
) -> usize {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}",
        "paciasp",
        ".cfi_negate_ra_state",
        "stp x29, x30, [sp, #-48]!",
        ".cfi_def_cfa_offset 48",
        ".cfi_offset x29, -48",
        ".cfi_offset x30, -40",
        "mov x29, sp",
        "str x19, [sp, #16]",
        ".cfi_offset x19, -32",
        "stp x1, x2, [sp, #32]",
        "mov x19, x0",
        "bl {setjmp}",
        "bti j",
        "mov w0, w0",
        "cbnz w0, 2f",
        "ldp x1, x0, [sp, #32]",
        "blr x1",
        "2:",
        "bti j",
        "ldr x19, [sp, #16]",
        "ldp x29, x30, [sp], #48",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x19",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "autiasp",
        ".cfi_negate_ra_state",
        "ret",
        "dsb sy",
        "isb",
        ".cfi_endproc",
        personality = sym checked_personality,
        setjmp = sym os::set_jump,
    )
}
