//! Linux on x86-64: its numbers, and the routines that must be written in assembly.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};

use super::unwind::checked_personality;
use crate::arch::resolver::{self, define_resolver};
pub(crate) use crate::arch::resolver::{SAVED_SLOT, saved_register};
use crate::{Hardening, os};

pub(crate) const ELF_MACHINE: u16 = 62;

/// `endbr64; ret`, and traps.
pub(crate) const EMPTY_FUNCTION: [u8; 8] = [0xf3, 0x0f, 0x1e, 0xfa, 0xc3, 0xcc, 0xcc, 0xcc];

// DWARF register numbers.
pub(crate) const EXCEPTION_REGISTER: c_int = 0; // rax
pub(crate) const SELECTOR_REGISTER: c_int = 1; // rdx
pub(crate) const FRAME_POINTER_REGISTER: c_int = 6; // rbp
pub(crate) const RETURN_ADDRESS_COLUMN: u8 = 16;

/// The CFA is `rsp + 8`, and the return address is just below it.
pub(crate) const CFI_AT_ENTRY: &[u8] = &[0x0c, 7, 8, 0x80 | RETURN_ADDRESS_COLUMN, 1];

/// The address of a routine that resolves the slot in `r11`, and jumps to the result.
pub(crate) fn resolver(hardening: Hardening) -> usize {
    resolver::initialise();
    (if hardening.retpoline { retpoline_resolver as *const () } else { plain_resolver as *const () }).addr()
}

pub(crate) fn is_resolver(address: usize) -> bool {
    [plain_resolver as *const (), retpoline_resolver as *const ()].iter().any(|known| known.addr() == address)
}

macro_rules! resolver {
    ($name:ident, $($jump_to_r11:literal),+) => {
        define_resolver! {
            $name,
            enter: [
                ".cfi_startproc",
                "endbr64",
                "push rbp",
                ".cfi_def_cfa_offset 16",
                ".cfi_offset rbp, -16",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp"
            ],
            call: ["mov rdi, r11", "call {resolve}"],
            leave: [".cfi_def_cfa rsp, 8", ".cfi_restore rbp", $($jump_to_r11),+, "int3", ".cfi_endproc"],
        }
    };
}

resolver!(plain_resolver, "jmp r11");
resolver!(
    retpoline_resolver,
    "call 5f",
    ".cfi_def_cfa_offset 16",
    "4: pause",
    "lfence",
    "jmp 4b",
    "5: mov [rsp], r11",
    "ret"
);

/// Where [`enter_checked`] keeps its buffer: `rbx`.
pub(crate) const CHECKPOINT_REGISTER: c_int = 3;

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
        "endbr64",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "push rbx",
        ".cfi_offset rbx, -24",
        "push rsi",
        "push rdx",
        "push rdx",
        "mov rbx, rdi",
        "call {setjmp}",
        "endbr64",
        "mov eax, eax",
        "test eax, eax",
        "jnz 2f",
        "mov rdi, [rbp - 24]",
        "call [rbp - 16]",
        "2:",
        "endbr64",
        "mov rbx, [rbp - 8]",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbx",
        ".cfi_restore rbp",
        "ret",
        "int3",
        ".cfi_endproc",
        personality = sym checked_personality,
        setjmp = sym os::set_jump,
    )
}
