//! x86-64 machine code for Windows, with an `UNWIND_INFO`.

use fettle_runtime::{Link, Target};

use crate::support::Function;

/// `mov r11, rcx`
pub const ARGUMENT_TO_R11: [u8; 3] = [0x49, 0x89, 0xcb];

/// Returns one more than `target` does. Meanwhile it has spoilt a callee-saved register.
pub fn caller(target: Target<'_>) -> Function<'_> {
    #[rustfmt::skip]
    let bytes = vec![
        0xf3, 0x0f, 0x1e, 0xfa, // endbr64
        0x53,                   // push rbx
        0x48, 0x83, 0xec, 32,   // sub rsp, 32
        0x31, 0xdb,             // xor ebx, ebx
        0xe8, 0, 0, 0, 0,       // call target
        0x48, 0xff, 0xc0,       // inc rax
        0x48, 0x83, 0xc4, 32,   // add rsp, 32
        0x5b,                   // pop rbx
        0xc3,                   // ret
    ];
    let cfi = vec![1, 9, 2, 0, 9, 0x32, 5, 0x30];
    Function { bytes, cfi, links: vec![Link { offset: 12, target }], handler: None }
}

/// A [`caller`] with a landing pad, whose offset comes with it.
pub fn caller_with_pad<'a>(target: Target<'a>, pad: Target<'a>) -> (Function<'a>, u8) {
    let mut function = caller(target);
    let offset = function.bytes.len() as u8;
    #[rustfmt::skip]
    function.bytes.extend([
        0xf3, 0x0f, 0x1e, 0xfa, // endbr64
        0x48, 0x89, 0xc1,       // mov rcx, rax
        0xe8, 0, 0, 0, 0,       // call pad
        0x90,                   // nop
        0x48, 0x83, 0xc4, 32,   // add rsp, 32
        0x5b,                   // pop rbx
        0xc3,                   // ret
    ]);
    function.links.push(Link { offset: u32::from(offset) + 8, target: pad });
    (function, offset)
}
