//! AArch64.

pub(super) mod glue;

use std::arch::asm;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::Hardening;

/// The bits of a `b` or `bl` that hold its distance, in instructions.
const BRANCH_FIELD: u32 = (1 << 26) - 1;

/// None: `long double` is the 128-bit format, whose routines are libgcc's.
pub(crate) fn builtin(_name: &str) -> Option<*const ()> {
    None
}

pub(crate) fn check_hardening(hardening: Hardening) -> Result<(), &'static str> {
    if hardening.retpoline || hardening.cet {
        return Err("`retpoline` and `cet` exist only on x86-64");
    }
    Ok(())
}

/// Whether a `b` or `bl` at `field` can go to `target`.
pub(crate) fn reaches(field: usize, target: usize) -> bool {
    (-1 << 27..1 << 27).contains(&(target.wrapping_sub(field) as isize)) && target.is_multiple_of(4)
}

/// The instruction `old` at `field`, changed to go to `target`, which it reaches.
pub(crate) fn aim_branch(old: u32, field: usize, target: usize) -> u32 {
    debug_assert!(reaches(field, target));
    old & !BRANCH_FIELD | (target.wrapping_sub(field) >> 2) as u32 & BRANCH_FIELD
}

/// Whether one aligned store can change the field at this offset of a function.
pub(crate) fn is_patchable(offset: u32) -> bool {
    offset.is_multiple_of(4)
}

/// Replaces one `b` or `bl` with another, which the architecture allows under a running core.
///
/// # Safety
/// The field is aligned and writable.
pub(crate) unsafe fn store_branch(field: usize, value: u32) {
    // SAFETY: the caller's promise.
    unsafe { AtomicU32::from_ptr(ptr::with_exposed_provenance_mut(field)) }.store(value, Ordering::Release);
}

/// Makes bytes written through one view of a page visible to instruction fetches through another.
/// Other cores must still serialise.
///
/// # Safety
/// Both ranges are mapped.
pub(crate) unsafe fn flush(written_at: usize, run_at: usize, len: usize) {
    /// CTR_EL0.IDC: instruction fetches see the data cache.
    const NO_CLEANING: usize = 1 << 28;
    /// CTR_EL0.DIC: stores invalidate the instruction cache.
    const NO_INVALIDATING: usize = 1 << 29;

    let lines = |start: usize, log2_words: usize| {
        let line = 4 << (log2_words & 0xf);
        (start - start % line..start + len).step_by(line)
    };
    let cache_type: usize;
    // SAFETY: Linux lets programs use these instructions, which change no memory's contents.
    unsafe {
        asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack, preserves_flags));
        if cache_type & NO_CLEANING == 0 {
            for line in lines(written_at, cache_type >> 16) {
                asm!("dc cvau, {}", in(reg) line, options(nostack, preserves_flags));
            }
        }
        asm!("dsb ish", options(nostack, preserves_flags));
        if cache_type & NO_INVALIDATING == 0 {
            for line in lines(run_at, cache_type) {
                asm!("ic ivau, {}", in(reg) line, options(nostack, preserves_flags));
            }
            asm!("dsb ish", options(nostack, preserves_flags));
        }
    }
    serialise();
}

/// Discards the instructions that this core has fetched ahead.
pub(crate) fn serialise() {
    // SAFETY: a barrier changes no state.
    unsafe { asm!("isb", options(nostack, preserves_flags)) };
}

/// The FPCR register: rounding and exception traps.
#[derive(Clone, Copy)]
pub(super) struct FloatMode(u64);

impl FloatMode {
    pub(super) const DEFAULT: Self = Self(0);

    pub(super) fn get() -> Self {
        let mode;
        // SAFETY: it only reads the register.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack, preserves_flags)) };
        Self(mode)
    }

    pub(super) fn set(self) {
        // SAFETY: the value is the default, or what the caller's own code had set.
        unsafe { asm!("msr fpcr, {}", in(reg) self.0, options(nostack)) };
    }
}
