//! A stack on Windows grows by one page whenever its guard page is touched. So every page must be touched in order.

use std::arch::asm;

use fettle::{Function, Tier, When};
use windows_sys::Win32::System::Memory::{PAGE_GUARD, PAGE_READWRITE, VirtualProtect};

use crate::support::*;

const PAGE: usize = 4096;

/// How far to recurse with frames of this size.
pub fn depth(size: i64) -> i64 {
    1 + (300 << 10) / size
}

/// The address down to which this thread's stack has grown.
fn stack_limit() -> usize {
    let limit;
    unsafe { asm!("mov {}, gs:[0x10]", out(reg) limit) };
    limit
}

/// The function gives the lowest address that it wrote. The guard must have moved down that far.
pub fn assert_is_never_skipped(function: &Function, argument: i64) {
    function.compile(Tier::Fast, When::Now).unwrap();
    let recurse = || {
        // Wine commits a stack at once. But it moves a guard as Windows does, and one that is skipped stays behind.
        let here = stack_limit();
        let guard = ((&raw const here).addr() & !(PAGE - 1)) - 2 * PAGE;
        if stack_limit() < guard {
            assert_ne!(unsafe { VirtualProtect(guard as _, PAGE, PAGE_READWRITE | PAGE_GUARD, &mut 0) }, 0);
        }
        let lowest = call(function, argument) as usize;
        (guard, lowest, stack_limit())
    };
    let thread = std::thread::Builder::new().stack_size(16 << 20);
    let (guard, lowest, limit) =
        std::thread::scope(|scope| thread.spawn_scoped(scope, recurse).unwrap().join().unwrap());
    assert!(lowest < guard - (200 << 10));
    assert!(
        (lowest - (64 << 10)..=lowest).contains(&limit),
        "a frame of {argument} bytes stepped over the guard"
    );
}
