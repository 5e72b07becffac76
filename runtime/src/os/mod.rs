//! Everything that depends on the operating system. Each system has the same names:
//!
//! | Names | Job |
//! |---|---|
//! | `Area`, `Records` | Executable pages, and telling unwinders and tools what is in them |
//! | `cores` | Making other threads see new code |
//! | `unwind` | Raising exceptions, their personality, and walking the stack |
//! | `resolver`, `enter_checked`, `set_jump` and their kin | The routines in assembly |
//! | `Library`, `find_symbol`, `builtin` | Symbols |
//! | `Lock`, `Errno`, `thread_words`, `chain_word`, `at_thread_exit` | Threads |

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;

#[cfg(all(windows, target_arch = "x86_64"))]
mod windows;
#[cfg(all(windows, target_arch = "x86_64"))]
pub use windows::*;

#[cfg(not(any(target_os = "linux", all(windows, target_arch = "x86_64"))))]
compile_error!("Fettle's run time supports only Linux, and Windows on x86-64");

use std::mem::MaybeUninit;
use std::ops::Range;

/// The unit in which pages are mapped, copied and given back: a multiple of every page size.
pub(crate) const CHUNK: usize = 256 << 10;

/// Functions start at multiples of this, so that an unwinder's table with one entry for each finds them all.
pub(crate) const GRANULE: usize = 64;

/// The reach of a call on AArch64, and so the largest area on every target.
pub(crate) const LARGEST_AREA: usize = 128 << 20;

/// How code is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BackEnd {
    /// Through a second view of shared pages. Running code can be patched.
    Aliased,
    /// As a debugger writes it.
    Private,
}

/// Room for a `jmp_buf` on any supported system. AArch64's is the largest, with 312 bytes.
pub(crate) type JumpBuffer = MaybeUninit<[u128; 20]>;

/// What the client of the run time does around `fork`. The run time is usable in all three.
pub trait ForkHooks: Sync {
    /// Runs before the fork, on the forking thread.
    fn prepare(&self);
    /// Runs after the fork in the parent, or after a fork that failed.
    fn parent(&self);
    /// Runs after the fork in the child, which has no other thread.
    fn child(&self);
}

/// Runs `action`, and leaves `errno` as it was.
pub fn keeping_errno<R>(action: impl FnOnce() -> R) -> R {
    let errno = Errno::save();
    let result = action();
    errno.restore();
    result
}

/// The size of an area that should have `wish` bytes, and must have `room`.
fn area_len(wish: usize, room: usize) -> usize {
    wish.clamp(room.max(1), LARGEST_AREA).next_multiple_of(CHUNK)
}

/// The positions among the granules of `area` of those that `code` takes.
fn granules(area: &Range<usize>, code: &Range<usize>) -> Range<usize> {
    (code.start - area.start) / GRANULE..(code.end - area.start) / GRANULE
}

/// Addresses near `anchor` at which to try for `len` bytes.
fn places_near(anchor: usize, len: usize) -> impl Iterator<Item = usize> {
    /// Above an executable lies its heap, which must be left room to grow.
    const HEAP_ROOM: usize = 1 << 30;
    const TRIES: usize = 16;

    let anchor = anchor - anchor % CHUNK;
    let stride = len.next_multiple_of(CHUNK);
    let below = (1..=TRIES).filter_map(move |step| anchor.checked_sub(step * stride));
    let above = (0..TRIES).filter_map(move |step| anchor.checked_add(HEAP_ROOM + step * stride));
    below.chain(above)
}
