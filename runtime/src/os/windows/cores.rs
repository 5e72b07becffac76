//! Making other cores see new code.
//!
//! `FlushProcessWriteBuffers` interrupts every core that runs a thread of the process, which both drains its stores and
//! serialises it. It needs no registration, and cannot fail.

use std::sync::{Mutex, OnceLock, PoisonError};

use memmap2::{MmapOptions, MmapRaw};
use region::Protection;
use windows_sys::Win32::System::Threading::FlushProcessWriteBuffers;

use super::library;
use crate::arch;

/// Under Wine, whose `FlushProcessWriteBuffers` does nothing, a page with which to interrupt the cores.
static WINE_PAGE: Mutex<Option<MmapRaw>> = Mutex::new(None);

fn is_wine() -> bool {
    static VERSION: OnceLock<Option<usize>> = OnceLock::new();
    library::lookup_once(&VERSION, windows_sys::w!("ntdll.dll"), c"wine_get_version").is_some()
}

/// Tells that code can be patched under running threads, as it always can.
pub fn enable_core_sync() -> bool {
    true
}

/// Looks a symbol up now, while no lock is held.
pub(crate) fn initialise() {
    is_wine();
}

/// Makes every core see all code written so far, and tells whether it could.
pub(crate) fn sync_all() -> bool {
    // SAFETY: always safe.
    unsafe { FlushProcessWriteBuffers() };
    !is_wine() || interrupt_cores(&mut WINE_PAGE.lock().unwrap_or_else(PoisonError::into_inner)).is_some()
}

/// Takes a right from a page that is in use. The kernel below Wine must then have every core forget the page.
fn interrupt_cores(page: &mut Option<MmapRaw>) -> Option<()> {
    let page = match page {
        Some(page) => page,
        None => page.insert(MmapOptions::new().len(1).map_anon().ok()?.into()),
    };
    // SAFETY: the page is ours, and is writable when it is written.
    unsafe {
        region::protect(page.as_ptr(), 1, Protection::READ_WRITE).ok()?;
        page.as_mut_ptr().write_volatile(1);
        region::protect(page.as_ptr(), 1, Protection::NONE).ok()
    }
}

/// Has every thread of the process pass a full memory fence, and tells whether it could.
pub fn fence_all_threads() -> bool {
    sync_all()
}

/// Tells that [`sync_all`] is worth trying again.
pub(crate) fn note_slow_call() -> bool {
    true
}

/// Does nothing, since [`sync_this`] is too seldom needed to keep count.
pub(crate) fn announce() {}

/// Makes the calling core see all code written so far.
pub(crate) fn sync_this() {
    arch::serialise();
}
