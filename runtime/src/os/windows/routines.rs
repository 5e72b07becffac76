//! The routines that must be written in assembly.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};

use super::unwind::checked_handler;
use crate::Hardening;
use crate::arch::resolver::{self, define_resolver};
use crate::os::JumpBuffer;

/// The address of a routine that resolves the slot in `r11`, and jumps to the result.
pub(crate) fn resolver(hardening: Hardening) -> usize {
    resolver::initialise();
    (if hardening.retpoline { retpoline_resolver as *const () } else { plain_resolver as *const () }).addr()
}

pub(crate) fn is_resolver(address: usize) -> bool {
    [plain_resolver as *const (), retpoline_resolver as *const ()].iter().any(|known| known.addr() == address)
}

macro_rules! resolver {
    ($name:ident, $jump_to_r11:literal, $($operands:tt)*) => {
        define_resolver! {
            $name,
            enter: [
                ".seh_proc {this}",
                "endbr64",
                "push rbp",
                ".seh_pushreg rbp",
                "mov rbp, rsp",
                ".seh_setframe rbp, 0",
                ".seh_endprologue"
            ],
            call: ["mov rcx, r11", "sub rsp, 32", "call {resolve}", "lea rsp, [rsp + 32]"],
            leave: [$jump_to_r11, "int3", ".seh_endproc"],
            this = sym $name,
            $($operands)*
        }
    };
}

// `jmp r11`, with the REX.W that marks an epilogue.
resolver!(plain_resolver, ".byte 0x49, 0xff, 0xe3",);
resolver!(retpoline_resolver, "jmp {retpoline}", retpoline = sym retpoline);

/// # Safety
/// It jumps to `r11`.
#[unsafe(naked)]
unsafe extern "C" fn retpoline() {
    naked_asm!(
        ".seh_proc {this}",
        "call 3f",
        ".seh_stackalloc 8",
        ".seh_endprologue",
        "2: pause",
        "lfence",
        "jmp 2b",
        "3: mov [rsp], r11",
        "ret",
        "int3",
        ".seh_endproc",
        this = sym retpoline,
    )
}

/// Sets `buffer`, keeps it in `rbx`, and calls `body(argument)`. Gives its result, the value of a [`long_jump`] to the
/// buffer, or the exception that [`checked_handler`] caught.
///
/// # Safety
/// The buffer is writable, and `body` may be called with `argument`.
#[unsafe(naked)]
pub(crate) unsafe extern "C-unwind" fn enter_checked(
    buffer: *mut JumpBuffer,
    body: unsafe extern "C-unwind" fn(*mut c_void) -> usize,
    argument: *mut c_void,
) -> usize {
    naked_asm!(
        ".seh_proc {this}",
        ".seh_handler {handler}, @except",
        ".irp register, rbx, rsi, rdi",
        "push \\register",
        ".seh_pushreg \\register",
        ".endr",
        "sub rsp, 32",
        ".seh_stackalloc 32",
        ".seh_endprologue",
        "mov rbx, rcx",
        "mov rsi, rdx",
        "mov rdi, r8",
        "call {set_jump}",
        "test eax, eax",
        "jnz 2f",
        "mov rcx, rdi",
        "call rsi",
        // The unwinder calls no handler for an address in the epilogue.
        "nop",
        "2:",
        "add rsp, 32",
        "pop rdi",
        "pop rsi",
        "pop rbx",
        "ret",
        "int3",
        ".seh_endproc",
        this = sym enter_checked,
        handler = sym checked_handler,
        set_jump = sym set_jump,
    )
}

/// Applies a move to each register that a callee preserves, with its place in the buffer at `rcx`.
macro_rules! each_preserved {
    ($general:literal, $vector:literal) => {
        concat!(
            ".set .Lplace, 16\n",
            ".irp register, rbx, rbp, rsi, rdi, r12, r13, r14, r15\n",
            $general,
            "\n.set .Lplace, .Lplace + 8\n.endr\n",
            ".irp register, xmm6, xmm7, xmm8, xmm9, xmm10, xmm11, xmm12, xmm13, xmm14, xmm15\n",
            $vector,
            "\n.set .Lplace, .Lplace + 16\n.endr",
        )
    };
}

/// A `setjmp` whose [`long_jump`] does not unwind, as the C library's does. The buffer starts with the stack pointer.
///
/// # Safety
/// It returns twice, so only assembly and generated code may call it.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn set_jump(buffer: *mut JumpBuffer) -> c_int {
    naked_asm!(
        "lea rax, [rsp + 8]",
        "mov [rcx], rax",
        "mov rax, [rsp]",
        "mov [rcx + 8], rax",
        each_preserved!("mov [rcx + .Lplace], \\register", "movups [rcx + .Lplace], \\register"),
        "xor eax, eax",
        "ret",
        "int3",
    )
}

/// # Safety
/// The frame that set the buffer is still there, and none below it depends on its destructors running.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn long_jump(buffer: *mut JumpBuffer, value: c_int) -> ! {
    naked_asm!(
        "mov eax, edx",
        each_preserved!("mov \\register, [rcx + .Lplace]", "movups \\register, [rcx + .Lplace]"),
        "mov rdx, [rcx + 8]",
        "mov rsp, [rcx]",
        "jmp rdx",
        "int3",
    )
}

/// Puts `len` bytes back on the stack from the buffer's stack pointer up, and jumps to the buffer with 1.
///
/// # Safety
/// They were copied from there after the buffer was set, on this stack. Nothing needs what is there now.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn reinstate(buffer: *mut JumpBuffer, bytes: *const u8, len: usize) -> ! {
    naked_asm!(
        "mov rsp, [rcx]",
        "mov rdi, rsp",
        "mov rsi, rdx",
        "xchg rcx, r8",
        "rep movsb",
        "mov rcx, r8",
        "mov edx, 1",
        "jmp {long_jump}",
        long_jump = sym long_jump,
    )
}
