//! x86-64 machine code for Linux, with call-frame information.

use fettle_runtime::{Link, Target};

use crate::support::Function;
use crate::support::os::Denial;

/// `mov r11, rdi`
pub const ARGUMENT_TO_R11: [u8; 3] = [0x49, 0x89, 0xfb];

/// Returns one more than `target` does. Meanwhile it has spoilt a callee-saved register.
pub fn caller(target: Target<'_>) -> Function<'_> {
    #[rustfmt::skip]
    let bytes = vec![
        0xf3, 0x0f, 0x1e, 0xfa, // endbr64
        0x53,                   // push rbx
        0x31, 0xdb,             // xor ebx, ebx
        0xe8, 0, 0, 0, 0,       // call target
        0x48, 0xff, 0xc0,       // inc rax
        0x5b,                   // pop rbx
        0xc3,                   // ret
    ];
    let cfi = vec![0x45, 0x0e, 16, 0x83, 2, 0x4b, 0x0e, 8, 0xc3];
    Function { bytes, cfi, links: vec![Link { offset: 8, target }], handler: None }
}

/// A [`caller`] with a landing pad, whose offset comes with it.
pub fn caller_with_pad<'a>(target: Target<'a>, pad: Target<'a>) -> (Function<'a>, u8) {
    let mut function = caller(target);
    let offset = function.bytes.len() as u8;
    #[rustfmt::skip]
    function.bytes.extend([
        0xf3, 0x0f, 0x1e, 0xfa, // endbr64
        0x48, 0x89, 0xc7,       // mov rdi, rax
        0x48, 0x89, 0xd6,       // mov rsi, rdx
        0xe8, 0, 0, 0, 0,       // call pad
        0x5b,                   // pop rbx
        0xc3,                   // ret
    ]);
    function.cfi.extend([0x41, 0x0e, 16, 0x83, 2, 0x50, 0x0e, 8, 0xc3]);
    function.links.push(Link { offset: u32::from(offset) + 11, target: pad });
    (function, offset)
}

/// Has the kernel refuse this thread's requests for executable memory.
pub fn deny(denial: Denial) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};

    let step = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0);
    let flags = if denial == Denial::Shared { libc::MAP_SHARED as u32 } else { u32::MAX };
    let mut filter = [
        load(0), // The call's number.
        step(BPF_JMP | BPF_JEQ, libc::SYS_mmap as u32, 5),
        load(32), // Its protection.
        step(BPF_JMP | BPF_JSET, libc::PROT_EXEC as u32, 3),
        load(40), // Its flags.
        step(BPF_JMP | BPF_JSET, flags, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel copies the program.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &program), 0);
    }
}
