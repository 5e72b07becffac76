//! The part of the resolver that is the same on every system: keeping all registers around a call.

use std::arch::x86_64::__cpuid_count;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The state components that hold vector registers: SSE, AVX, and the three of AVX-512.
pub(crate) const VECTOR_STATE: u32 = 0b1110_0110;
/// What `fxsave` writes. The 64-byte header of `xsave` follows it.
pub(crate) const LEGACY_AREA_LEN: usize = 512;

/// The bytes that the resolver needs for vector registers. Just the legacy area means no `xsave`.
pub(crate) static SAVE_AREA_LEN: AtomicUsize = AtomicUsize::new(0);

/// Must run before any resolver does.
pub(crate) fn initialise() {
    if SAVE_AREA_LEN.load(Ordering::Acquire) == 0 {
        SAVE_AREA_LEN.store(save_area_len(), Ordering::Release);
    }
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

/// Defines a routine that calls [`resolve`](crate::code::resolve) with the slot in `r11`, and leaves with the result
/// there and every other register as it found it. `enter` pushes and sets `rbp`, and `leave` follows its `pop`.
macro_rules! define_resolver {
    (
        $name:ident,
        enter: [$($enter:literal),+],
        call: [$($call:literal),+],
        leave: [$($leave:literal),+],
        $($operands:tt)*
    ) => {
        /// # Safety
        /// Only a dispatcher jumps here, with the address of a live slot in `r11`, and after `initialise` has run.
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn $name() {
            std::arch::naked_asm!(
                $($enter),+,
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
                $($call),+,
                "mov r11, rax",
                "xor edx, edx",
                "mov eax, {components}",
                "xrstor64 [rsp]",
                "jmp 3f",
                "2:",
                "fxsave64 [rsp]",
                $($call),+,
                "mov r11, rax",
                "fxrstor64 [rsp]",
                "3:",
                "lea rsp, [rbp - 64]",
                ".irp register, r10, r9, r8, rdi, rsi, rdx, rcx, rax, rbp",
                "pop \\register",
                ".endr",
                $($leave),+,
                area_len = sym $crate::arch::resolver::SAVE_AREA_LEN,
                legacy_len = const $crate::arch::resolver::LEGACY_AREA_LEN,
                components = const $crate::arch::resolver::VECTOR_STATE,
                resolve = sym $crate::code::resolve,
                $($operands)*
            )
        }
    };
}
pub(crate) use define_resolver;
