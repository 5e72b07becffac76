//! The routines that must be written in assembly.

use std::arch::naked_asm;
use std::arch::x86_64::__cpuid_count;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Hardening, code, exception, os};

/// The state components that hold vector registers: SSE, AVX, and the three of AVX-512.
const VECTOR_STATE: u32 = 0b1110_0110;
/// What `fxsave` writes. The 64-byte header of `xsave` follows it.
const LEGACY_AREA_LEN: usize = 512;

/// The bytes that the resolver needs for vector registers. Just the legacy area means no `xsave`.
static SAVE_AREA_LEN: AtomicUsize = AtomicUsize::new(0);

/// The address of a routine that calls [`code::resolve`] with the slot in `r11`, and jumps to the result
/// with every other register as it found it.
pub(crate) fn resolver(hardening: Hardening) -> usize {
    if SAVE_AREA_LEN.load(Ordering::Acquire) == 0 {
        SAVE_AREA_LEN.store(save_area_len(), Ordering::Release);
    }
    (if hardening.retpoline { retpoline_resolver as *const () } else { plain_resolver as *const () }).addr()
}

pub(crate) fn is_resolver(address: usize) -> bool {
    [plain_resolver as *const (), retpoline_resolver as *const ()].iter().any(|known| known.addr() == address)
}

/// Where the resolver keeps the address of the slot, from its frame pointer.
pub(crate) const SAVED_SLOT: isize = -72;

/// Where it keeps the register with this number. It pushes them in order, and skips `rbx`, `rsp` and `rbp`.
pub(crate) fn saved_register(number: u8) -> isize {
    -8 * (1 + isize::from(if number < 3 { number } else { number - 3 }))
}

fn save_area_len() -> usize {
    let end_of_component = |component| {
        let leaf = __cpuid_count(0xd, component);
        (leaf.ebx + leaf.eax) as usize
    };
    if is_x86_feature_detected!("avx512f") {
        end_of_component(7)
    } else if is_x86_feature_detected!("avx") {
        end_of_component(2)
    } else {
        LEGACY_AREA_LEN
    }
}

macro_rules! resolver {
    ($name:ident, $($jump_to_r11:literal),+) => {
        /// # Safety
        /// Only a dispatcher jumps here, with the address of a live slot in `r11`, and after [`resolver`] has run.
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "endbr64",
                "push rbp",
                ".cfi_def_cfa_offset 16",
                ".cfi_offset rbp, -16",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
                "push \\register",
                ".endr",
                "sub rsp, [rip + {area_len}]",
                "and rsp, -64",
                "cmp qword ptr [rip + {area_len}], {legacy_len}",
                "je 2f",
                // `xsave` leaves most of its header alone, and `xrstor` faults unless that is zero.
                "xor edx, edx",
                ".irp offset, 0, 8, 16, 24, 32, 40, 48, 56",
                "mov [rsp + {legacy_len} + \\offset], rdx",
                ".endr",
                "mov eax, {components}",
                "xsave64 [rsp]",
                "mov rdi, r11",
                "call {resolve}",
                "mov r11, rax",
                "xor edx, edx",
                "mov eax, {components}",
                "xrstor64 [rsp]",
                "jmp 3f",
                "2:",
                "fxsave64 [rsp]",
                "mov rdi, r11",
                "call {resolve}",
                "mov r11, rax",
                "fxrstor64 [rsp]",
                "3:",
                "lea rsp, [rbp - 64]",
                ".irp register, r10, r9, r8, rdi, rsi, rdx, rcx, rax, rbp",
                "pop \\register",
                ".endr",
                ".cfi_def_cfa rsp, 8",
                ".cfi_restore rbp",
                $($jump_to_r11),+,
                "int3",
                ".cfi_endproc",
                area_len = sym SAVE_AREA_LEN,
                legacy_len = const LEGACY_AREA_LEN,
                components = const VECTOR_STATE,
                resolve = sym code::resolve,
            )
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
/// or the exception that [`exception::checked_personality`] caught.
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
        personality = sym exception::checked_personality,
        setjmp = sym os::_setjmp,
    )
}
