//! x86-64 machine code.

#[cfg_attr(target_os = "linux", path = "x86_64/linux.rs")]
#[cfg_attr(windows, path = "x86_64/windows.rs")]
mod system;

use std::arch::{asm, naked_asm};
use std::ops::Range;

use fettle_runtime::{Hardening, Link, Target};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};

pub use self::system::*;
use super::{Function, bytes_at};

/// The distances that a branch covers, from the start of its field.
pub const REACH: Range<isize> = i32::MIN as isize + 4..i32::MAX as isize + 5;
pub const INSTRUCTION_ALIGN: isize = 1;

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

pub fn hardenings() -> [Hardening; 2] {
    let sls = Hardening { sls: true, ..Hardening::default() };
    [Hardening { retpoline: true, ..sls }, Hardening { cet: true, ..sls }]
}

pub fn impossible_hardenings() -> [(Hardening, &'static str); 2] {
    let none = Hardening::default();
    [
        (Hardening { retpoline: true, cet: true, ..none }, "shadow stack"),
        (Hardening { bti: true, ..none }, "AArch64"),
    ]
}

/// Returns `value`.
pub fn constant(value: u32) -> Function<'static> {
    let bytes = [&ENDBR64[..], &[0xb8], &value.to_le_bytes(), &[0xc3]].concat(); // mov eax, value; ret
    Function { bytes, ..Function::default() }
}

/// Returns the word that is linked into it.
pub fn word(value: u64) -> Function<'static> {
    let bytes = [&ENDBR64[..], &[0x48, 0xb8], &[0; 8], &[0xc3]].concat(); // mov rax, value; ret
    Function { bytes, links: vec![Link { offset: 6, target: Target::Word(value) }], ..Function::default() }
}

/// Returns with every register as it was.
pub fn nothing() -> Function<'static> {
    Function { bytes: [&ENDBR64[..], &[0xc3]].concat(), ..Function::default() }
}

/// Jumps to `target` with its argument in `r11`, as code does to a thunk.
pub fn thunk_caller(target: Target<'_>) -> Function<'_> {
    let mut function = jumper(target);
    function.bytes[4..7].copy_from_slice(&ARGUMENT_TO_R11);
    function
}

/// Returns what it finds in `r11`.
pub fn thunk() -> Function<'static> {
    Function { bytes: [&ENDBR64[..], &[0x4c, 0x89, 0xd8, 0xc3]].concat(), ..Function::default() }
}

/// Makes a tail call.
pub fn jumper(target: Target<'_>) -> Function<'_> {
    let bytes = [&ENDBR64[..], &[0x90; 4], &[0xe9, 0, 0, 0, 0]].concat();
    Function { bytes, links: vec![Link { offset: 9, target }], ..Function::default() }
}

/// Where the branch whose field is at `field` leads.
pub fn branch_target(field: usize) -> usize {
    (field + 4).wrapping_add_signed(i32::from_le_bytes(bytes_at(field, 4).try_into().unwrap()) as isize)
}

/// All registers but `rsp` and `r11`, and two stack arguments.
#[derive(Clone, Debug, PartialEq)]
#[repr(C)]
pub struct Registers {
    pub integers: [u64; 16],
    pub vectors: [[u64; 8]; 32],
}

macro_rules! harness {
    ($name:ident, $move:literal, $prefix:literal, $numbers:literal) => {
        #[unsafe(naked)]
        unsafe extern "sysv64" fn $name(input: &Registers, output: &mut Registers, target: usize) {
            naked_asm!(
                ".irp register, rbx, rbp, r12, r13, r14, r15, rsi",
                "push \\register",
                ".endr",
                concat!(".irp n, ", $numbers),
                concat!($move, " ", $prefix, "\\n, [rdi + 128 + 64 * \\n]"),
                ".endr",
                "mov r11, rdx",
                ".irp n, 15,14,13,12,11,10,9,8,7,6,5,4,3,2,1,0",
                "push [rdi + 8 * \\n]",
                ".endr",
                ".irp register, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r12, r13, r14, r15",
                "pop \\register",
                ".endr",
                "call r11",
                ".irp register, r15, r14, r13, r12, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax",
                "push \\register",
                ".endr",
                "mov rdi, [rsp + 128]",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                "pop [rdi + 8 * \\n]",
                ".endr",
                concat!(".irp n, ", $numbers),
                concat!($move, " [rdi + 128 + 64 * \\n], ", $prefix, "\\n"),
                ".endr",
                ".irp register, rsi, r15, r14, r13, r12, rbp, rbx",
                "pop \\register",
                ".endr",
                "ret",
            )
        }
    };
}

harness!(with_xmm, "movups", "xmm", "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15");
harness!(with_ymm, "vmovups", "ymm", "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15");
harness!(
    with_zmm,
    "vmovups",
    "zmm",
    "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
);

/// Loads the registers, at the widest that this CPU has, calls `target` and reads them back.
pub fn call_with(input: &Registers, target: usize) -> Registers {
    let harness = match (is_x86_feature_detected!("avx512f"), is_x86_feature_detected!("avx")) {
        (true, _) => with_zmm,
        (false, true) => with_ymm,
        (false, false) => with_xmm,
    };
    let mut output = input.clone();
    // SAFETY: the CPU has the instructions, and tests pass a live function.
    unsafe { harness(input, &mut output, target) };
    output
}

/// Puts `value` in the callee-saved registers that [`caller`] spoils, calls `target`, and reads them back.
pub fn saved_across(target: super::Entry, argument: usize, value: usize) -> usize {
    let after;
    // SAFETY: it is a C call on either system, and `rbx` is put back.
    unsafe {
        asm!(
            "xchg rbx, r12", "sub rsp, 32", "call {}", "add rsp, 32", "xchg rbx, r12",
            in(reg) target, inout("r12") value => after, in("rdi") argument, in("rcx") argument, clobber_abi("C"),
        );
    }
    after
}

/// Decodes every path from `entry`, short of calls that return, and checks its defences. Gives the
/// number of indirect jumps and returns that it met.
pub fn audit(entry: usize, entered_indirectly: bool, hardening: Hardening) -> usize {
    let decode = |at: usize| Decoder::with_ip(64, bytes_at(at, 15), at as u64, DecoderOptions::NONE).decode();
    if hardening.cet && entered_indirectly {
        assert_eq!(decode(entry).mnemonic(), Mnemonic::Endbr64);
    }
    let (mut pending, mut seen, mut exits) = (vec![entry], std::collections::HashSet::new(), 0);
    while let Some(at) = pending.pop() {
        if !seen.insert(at) {
            continue;
        }
        let instruction = decode(at);
        let (next, target) = (instruction.next_ip() as usize, instruction.near_branch_target() as usize);
        match instruction.flow_control() {
            FlowControl::Call if decode(next).mnemonic() == Mnemonic::Pause => {
                assert_eq!(decode(next + 2).mnemonic(), Mnemonic::Lfence);
                assert_eq!(decode(next + 5).near_branch_target() as usize, next);
                assert!(!hardening.cet);
                pending.push(target);
            }
            FlowControl::Next | FlowControl::Call => pending.push(next),
            FlowControl::ConditionalBranch => pending.extend([next, target]),
            FlowControl::UnconditionalBranch => pending.push(target),
            flow @ (FlowControl::IndirectBranch | FlowControl::Return) => {
                assert_eq!(flow == FlowControl::Return, hardening.retpoline);
                assert_eq!(decode(next).mnemonic(), Mnemonic::Int3);
                exits += 1;
            }
            flow => panic!("{flow:?} at {at:#x}"),
        }
    }
    exits
}

/// The resolver's address, by way of an unresolved stub's slot.
pub fn resolver_of(stub: usize) -> usize {
    let read = |at| usize::from_le_bytes(bytes_at(at, 8).try_into().unwrap());
    let slots = read(branch_target(branch_target(stub + STUB_BRANCH) + 3));
    read(slots + read(stub + 6) as u32 as usize)
}

/// Where in a stub the field of its branch is.
pub const STUB_BRANCH: usize = 11;
