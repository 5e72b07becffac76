//! AArch64 machine code.

use std::arch::{asm, naked_asm};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;

use fettle_runtime::{Hardening, Link, Target};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode};

use super::os::Denial;
use super::{Function, bytes_at};

/// The distances that a branch covers, from the start of its field.
pub const REACH: Range<isize> = -1 << 27..1 << 27;
pub const INSTRUCTION_ALIGN: isize = 4;
/// Where in a stub its branch is.
pub const STUB_BRANCH: usize = 8;

const BTI_C: u32 = 0xd503_245f;
const RET: u32 = 0xd65f_03c0;

pub fn hardenings() -> [Hardening; 1] {
    [Hardening { sls: true, bti: true, pac: true, ..Hardening::default() }]
}

pub fn impossible_hardenings() -> [(Hardening, &'static str); 1] {
    [(Hardening { retpoline: true, ..Hardening::default() }, "x86-64")]
}

fn assemble(instructions: &[u32]) -> Vec<u8> {
    instructions.iter().flat_map(|instruction| instruction.to_le_bytes()).collect()
}

/// Returns `value`.
pub fn constant(value: u32) -> Function<'static> {
    let (movz, movk) = (0x5280_0000 | (value & 0xffff) << 5, 0x72a0_0000 | (value >> 16) << 5);
    Function { bytes: assemble(&[BTI_C, movz, movk, RET]), ..Function::default() }
}

/// Returns the word that is linked into it.
pub fn word(value: u64) -> Function<'static> {
    let bytes = assemble(&[BTI_C, 0x5800_0060, RET, 0, 0, 0]); // ldr x0, . + 12
    Function { bytes, links: vec![Link { offset: 16, target: Target::Word(value) }], ..Function::default() }
}

/// Returns with every register as it was.
pub fn nothing() -> Function<'static> {
    Function { bytes: assemble(&[BTI_C, RET]), ..Function::default() }
}

/// Jumps to `target` with its argument in `x16`, as code does to a thunk.
pub fn thunk_caller(target: Target<'_>) -> Function<'_> {
    let bytes = assemble(&[BTI_C, 0xaa00_03f0, 0x1400_0000]); // mov x16, x0
    Function { bytes, links: vec![Link { offset: 8, target }], ..Function::default() }
}

/// Returns what it finds in `x16`.
pub fn thunk() -> Function<'static> {
    Function { bytes: assemble(&[BTI_C, 0xaa10_03e0, RET]), ..Function::default() }
}

/// Makes a tail call.
pub fn jumper(target: Target<'_>) -> Function<'_> {
    Function {
        bytes: assemble(&[BTI_C, 0x1400_0000]),
        links: vec![Link { offset: 4, target }],
        ..Function::default()
    }
}

/// Returns one more than `target` does. Meanwhile it has spoilt a callee-saved register.
pub fn caller(target: Target<'_>) -> Function<'_> {
    let bytes = assemble(&[
        BTI_C,
        0xa9bf_7bf3, // stp x19, x30, [sp, #-16]!
        0xd280_0013, // mov x19, #0
        0x9400_0000, // bl target
        0x9100_0400, // add x0, x0, #1
        0xa8c1_7bf3, // ldp x19, x30, [sp], #16
        RET,
    ]);
    let cfi = vec![0x48, 0x0e, 16, 0x93, 2, 0x9e, 1, 0x50, 0x0e, 0, 0xd3, 0xde];
    Function { bytes, cfi, links: vec![Link { offset: 12, target }], handler: None }
}

/// A [`caller`] with a landing pad, whose offset comes with it.
pub fn caller_with_pad<'a>(target: Target<'a>, pad: Target<'a>) -> (Function<'a>, u8) {
    let mut function = caller(target);
    let offset = function.bytes.len() as u8;
    function.bytes.extend(assemble(&[
        0xd503_249f, // bti j
        0x9400_0000, // bl pad
        0xa8c1_7bf3, // ldp x19, x30, [sp], #16
        RET,
    ]));
    function.cfi.extend([0x44, 0x0e, 16, 0x93, 2, 0x9e, 1, 0x4c, 0x0e, 0, 0xd3, 0xde]);
    function.links.push(Link { offset: u32::from(offset) + 4, target: pad });
    (function, offset)
}

fn instruction(at: usize) -> u32 {
    u32::from_le_bytes(bytes_at(at, 4).try_into().unwrap())
}

/// Where the branch at `field` leads.
pub fn branch_target(field: usize) -> usize {
    field.wrapping_add_signed(((instruction(field) << 6) as i32 >> 4) as isize)
}

/// `x0` to `x15` and `x18` to `x29`, two stack arguments, and the vector registers.
#[derive(Clone, Debug, PartialEq)]
#[repr(C)]
pub struct Registers {
    pub integers: [u64; 32],
    pub vectors: [[u64; 2]; 32],
}

#[unsafe(naked)]
unsafe extern "C" fn harness(input: &Registers, output: &mut Registers, target: usize) {
    naked_asm!(
        "sub sp, sp, #256",
        ".irp n, 1,19,20,21,22,23,24,25,26,27,28,29,30",
        "str x\\n, [sp, #8 * \\n]",
        ".endr",
        ".irp n, 8,9,10,11,12,13,14,15",
        "str d\\n, [sp, #8 * \\n]",
        ".endr",
        "mov x16, x0",
        "mov x17, x2",
        "ldp x0, x1, [x16, #240]",
        "stp x0, x1, [sp, #-16]!",
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
        "ldr q\\n, [x16, #256 + 16 * \\n]",
        ".endr",
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,18,19,20,21,22,23,24,25,26,27,28,29",
        "ldr x\\n, [x16, #8 * \\n]",
        ".endr",
        "blr x17",
        "ldr x16, [sp, #24]",
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,18,19,20,21,22,23,24,25,26,27,28,29",
        "str x\\n, [x16, #8 * \\n]",
        ".endr",
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
        "str q\\n, [x16, #256 + 16 * \\n]",
        ".endr",
        "ldp x0, x1, [sp], #16",
        "stp x0, x1, [x16, #240]",
        ".irp n, 19,20,21,22,23,24,25,26,27,28,29,30",
        "ldr x\\n, [sp, #8 * \\n]",
        ".endr",
        ".irp n, 8,9,10,11,12,13,14,15",
        "ldr d\\n, [sp, #8 * \\n]",
        ".endr",
        "add sp, sp, #256",
        "ret",
    )
}

/// Loads the registers, calls `target` and reads them back.
pub fn call_with(input: &Registers, target: usize) -> Registers {
    let mut output = input.clone();
    // SAFETY: tests pass a live function.
    unsafe { harness(input, &mut output, target) };
    output
}

/// Puts `value` in the callee-saved register that [`caller`] spoils, calls `target`, and reads it back.
pub fn saved_across(target: super::Entry, argument: usize, value: usize) -> usize {
    let after;
    // SAFETY: it is a C call, and `x19` is put back.
    unsafe {
        asm!(
            "mov x21, x19", "mov x19, x20", "blr x1", "mov x20, x19", "mov x19, x21",
            in("x0") argument, in("x1") target, inout("x20") value => after, out("x21") _, clobber_abi("C"),
        );
    }
    after
}

thread_local! {
    static DENIAL: Cell<Option<Denial>> = const { Cell::new(None) };
}

/// Refuses this thread's requests for executable memory. An emulator has no seccomp, so this stands in
/// for the C library's `mmap`.
pub fn deny(denial: Denial) {
    DENIAL.set(Some(denial));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    at: usize,
    len: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    let applies = |denial| denial == Denial::All || flags & libc::MAP_SHARED != 0;
    // SAFETY: `errno` is this thread's, and the caller answers for the mapping.
    unsafe {
        if protection & libc::PROT_EXEC != 0 && DENIAL.get().is_some_and(applies) {
            *libc::__errno_location() = libc::EPERM;
            return libc::MAP_FAILED;
        }
        libc::syscall(libc::SYS_mmap, at, len, protection as i64, flags as i64, file as i64, offset)
            as *mut c_void
    }
}

/// Decodes the path from `entry` to its indirect jump, and checks its defences. Gives the number of
/// indirect jumps that it met.
pub fn audit(entry: usize, entered_indirectly: bool, _: Hardening) -> usize {
    const PACIASP: u32 = 0xd503_233f;
    const AUTIASP: u32 = 0xd503_23bf;

    let decode = |at| InstDecoder::default().decode(&mut U8Reader::new(bytes_at(at, 4))).unwrap().opcode;
    assert!(!entered_indirectly || instruction(entry) == BTI_C);
    let (mut at, mut signed) = (entry, false);
    loop {
        signed ^= matches!(instruction(at), PACIASP | AUTIASP);
        at = match decode(at) {
            Opcode::B => branch_target(at),
            Opcode::BR => break,
            Opcode::BLR | Opcode::RET => panic!("an indirect call or a return at {at:#x}"),
            opcode => {
                assert!(signed || opcode != Opcode::BL, "an unsigned return address is on the stack");
                at + 4
            }
        };
    }
    assert!(!signed);
    assert!(matches!(instruction(at) >> 5 & 31, 16 | 17), "only these may lead to a `bti c`");
    assert!(matches!((decode(at + 4), decode(at + 8)), (Opcode::DSB(_), Opcode::ISB)));
    1
}

/// The resolver's address, by way of an unresolved stub's slot.
pub fn resolver_of(stub: usize) -> usize {
    let read = |at| usize::from_le_bytes(bytes_at(at, 8).try_into().unwrap());
    let immediate = |at| (instruction(at) >> 5 & 0xffff) as usize;
    let dispatcher = branch_target(stub + STUB_BRANCH);
    read(read(dispatcher + 4 * immediate(dispatcher)) + immediate(stub + 4))
}
