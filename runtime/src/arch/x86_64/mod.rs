//! x86-64.

mod f80;
pub(super) mod glue;
pub(crate) mod resolver;

use std::arch::asm;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use f80::builtin;

use crate::Hardening;

pub(crate) fn check_hardening(hardening: Hardening) -> Result<(), &'static str> {
    if hardening.bti || hardening.pac {
        return Err("`bti` and `pac` exist only on AArch64");
    }
    if hardening.retpoline && hardening.cet {
        return Err("`retpoline` overwrites return addresses, which the shadow stack of `cet` forbids");
    }
    Ok(())
}

fn displacement(field: usize, target: usize) -> isize {
    target.wrapping_sub(field + 4) as isize
}

/// Whether a call or jump whose `rel32` is at `field` can go to `target`.
pub(crate) fn reaches(field: usize, target: usize) -> bool {
    i32::try_from(displacement(field, target)).is_ok()
}

/// What the field at `field` must hold to go to `target`, which it reaches.
pub(crate) fn aim_branch(_old: u32, field: usize, target: usize) -> u32 {
    debug_assert!(reaches(field, target));
    displacement(field, target) as u32
}

/// Whether one aligned store can change the field at this offset of a function.
pub(crate) fn is_patchable(offset: u32) -> bool {
    offset % 8 <= 4
}

/// Changes a field so that a running core sees all of the old value or all of the new.
///
/// # Safety
/// The field is patchable and writable, and no other thread writes near it.
pub(crate) unsafe fn store_branch(field: usize, value: u32) {
    // SAFETY: the aligned word around the field is in the same page.
    let word = unsafe { AtomicU64::from_ptr(ptr::with_exposed_provenance_mut(field & !7)) };
    let shift = field % 8 * 8;
    let others = word.load(Ordering::Relaxed) & !(u64::from(u32::MAX) << shift);
    word.store(others | u64::from(value) << shift, Ordering::Release);
}

/// Does nothing: instruction caches are coherent, also between two views of a page.
///
/// # Safety
/// On other architectures, both ranges must be mapped.
pub(crate) unsafe fn flush(_written_at: usize, _run_at: usize, _len: usize) {}

/// Discards the instructions that this core has fetched ahead.
pub(crate) fn serialise() {
    std::hint::black_box(std::arch::x86_64::__cpuid(0));
}

/// The MXCSR register, with its rounding, exception masks and sticky flags, and the x87's control word.
#[derive(Clone, Copy)]
pub(super) struct FloatMode(u32, f80::Control);

impl FloatMode {
    pub(super) const DEFAULT: Self = Self(0x1f80, f80::Control::DEFAULT);

    pub(super) fn get() -> Self {
        let mut mode = 0;
        // SAFETY: it writes only `mode`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
        Self(mode, f80::Control::get())
    }

    pub(super) fn set(self) {
        // SAFETY: the value is the default, or what the caller's own code had set.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const self.0, options(nostack)) };
        // MinGW's `rint` and its kin round with the x87.
        self.1.set();
    }
}
