//! A stack on Linux ends in one guard page.

use std::ffi::c_void;
use std::os::unix::process::ExitStatusExt;

use fettle::{Function, Tier, When};

use crate::support::*;

/// How far to recurse with frames of this size.
pub fn depth(_size: i64) -> i64 {
    i64::MAX
}

/// Recurses until it faults, on a stack with one guard page, and checks that nothing below it was written.
pub fn assert_is_never_skipped(function: &Function, argument: i64) {
    const BELOW: usize = 4 << 20;
    const STACK: usize = 256 << 10;
    extern "C" fn start(call_of: *mut c_void) -> *mut c_void {
        let &(function, argument) = unsafe { &*call_of.cast::<(&Function, i64)>() };
        call(function, argument) as _
    }
    function.compile(Tier::Fast, When::Now).unwrap();
    let page = region::page::size();
    unsafe {
        let (access, sharing) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        let memory = libc::mmap(std::ptr::null_mut(), BELOW + page + STACK, access, sharing, -1, 0);
        assert_eq!(libc::mprotect(memory.add(BELOW), page, libc::PROT_NONE), 0);
        let child = os::fork(|| {
            libc::signal(libc::SIGSEGV, libc::SIG_DFL);
            let (mut attributes, mut thread, mut call_of) = (std::mem::zeroed(), 0, (function, argument));
            libc::pthread_attr_init(&mut attributes);
            assert_eq!(libc::pthread_attr_setstack(&mut attributes, memory.add(BELOW + page), STACK), 0);
            assert_eq!(libc::pthread_create(&mut thread, &attributes, start, (&raw mut call_of).cast()), 0);
            libc::pthread_join(thread, std::ptr::null_mut());
        });
        assert_eq!(os::wait(child).signal(), Some(libc::SIGSEGV));
        let below = std::slice::from_raw_parts(memory.cast::<u64>(), BELOW / 8);
        assert!(below.iter().all(|&word| word == 0), "a frame of {argument} bytes stepped over the guard");
        libc::munmap(memory, BELOW + page + STACK);
    }
}
