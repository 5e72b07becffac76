//! Calls with a known value in every register that a callee must preserve.

use std::arch::naked_asm;

use windows_sys::Win32::System::Diagnostics::Debug::CONTEXT;

/// `rbx`, `rbp`, `rsi`, `rdi`, `r12` to `r15`, and the halves of `xmm6` to `xmm15`.
pub type Preserved = [u64; 28];

pub const SENTINELS: Preserved = {
    let (mut all, mut index) = ([0; 28], 0);
    while index < all.len() {
        all[index] = 0x5e47_0000_0000_0000 + 0x0101 * index as u64;
        index += 1;
    }
    all
};

pub fn of(context: &CONTEXT) -> Preserved {
    let CONTEXT { Rbx, Rbp, Rsi, Rdi, R12, R13, R14, R15, .. } = *context;
    let vectors = unsafe { context.Anonymous.FltSave.XmmRegisters };
    let halves = vectors[6..].iter().flat_map(|vector| [vector.Low, vector.High as u64]);
    [Rbx, Rbp, Rsi, Rdi, R12, R13, R14, R15].into_iter().chain(halves).collect::<Vec<_>>().try_into().unwrap()
}

/// Calls `function(first, second)` with these processor flags added. Gives its result, if the sentinels survive.
pub fn call(function: *const u8, [first, second]: [usize; 2], flags: u64) -> i64 {
    let mut registers = SENTINELS;
    let result = unsafe { call_with(&mut registers, &[first, second, function as usize, flags as usize]) };
    assert_eq!(registers, SENTINELS);
    result
}

macro_rules! each_register {
    ($general:literal, $vector:literal) => {
        concat!(
            ".set .Lat, 0\n.irp r, rbx, rbp, rsi, rdi, r12, r13, r14, r15\n",
            $general,
            "\n.set .Lat, .Lat + 8\n.endr\n.irp r, xmm6, xmm7, xmm8, xmm9, xmm10, xmm11, xmm12, xmm13, xmm14, xmm15\n",
            $vector,
            "\n.set .Lat, .Lat + 16\n.endr",
        )
    };
}

#[unsafe(naked)]
pub unsafe extern "C-unwind" fn call_with(registers: &mut Preserved, call: &[usize; 4]) -> i64 {
    naked_asm!(
        ".seh_proc {this}",
        "sub rsp, 264",
        ".seh_stackalloc 264",
        each_register!(
            "mov [rsp + 32 + .Lat], \\r\n.seh_savereg \\r, 32 + .Lat",
            "movups [rsp + 32 + .Lat], \\r\n.seh_savexmm \\r, 32 + .Lat"
        ),
        ".seh_endprologue",
        "mov [rsp + 256], rcx",
        each_register!("mov \\r, [rcx + .Lat]", "movups \\r, [rcx + .Lat]"),
        "mov rax, [rdx + 16]",
        "mov r8, [rdx + 24]",
        "mov rcx, [rdx]",
        "mov rdx, [rdx + 8]",
        "pushfq",
        "or [rsp], r8",
        "popfq",
        "call rax",
        "mov rcx, [rsp + 256]",
        each_register!("mov [rcx + .Lat], \\r", "movups [rcx + .Lat], \\r"),
        each_register!("mov \\r, [rsp + 32 + .Lat]", "movups \\r, [rsp + 32 + .Lat]"),
        "add rsp, 264",
        "ret",
        ".seh_endproc",
        this = sym call_with,
    )
}
