//! Control Flow Guard: a host that is built with it checks each indirect call against a map of valid targets.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::OnceLock;
use std::{io, mem};

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Memory::{CFG_CALL_TARGET_INFO, PAGE_TARGETS_INVALID};
use windows_sys::Win32::System::SystemServices::CFG_CALL_TARGET_VALID;
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetProcessMitigationPolicy, ProcessControlFlowGuardPolicy,
};
use windows_sys::core::BOOL;

use super::pages::pointer;
use super::{check, library};

/// The map has a bit for each multiple of this.
const TARGET_ALIGN: usize = 16;

type SetTargets =
    unsafe extern "system" fn(HANDLE, *mut c_void, usize, u32, *mut CFG_CALL_TARGET_INFO) -> BOOL;

/// The way to change the map.
#[derive(Clone, Copy)]
pub(super) struct FlowGuard(SetTargets);

impl FlowGuard {
    /// The protection flag for pages in which no address is a target yet.
    pub(super) const NO_TARGETS: u32 = PAGE_TARGETS_INVALID;

    /// `None` unless the process has the guard on.
    pub(super) fn of_process() -> Option<Self> {
        const ENABLED: u32 = 1;
        static SET_TARGETS: OnceLock<Option<usize>> = OnceLock::new();
        let mut flags = 0_u32;
        // SAFETY: this policy is one word of flags.
        unsafe {
            GetProcessMitigationPolicy(
                GetCurrentProcess(),
                ProcessControlFlowGuardPolicy,
                (&raw mut flags).cast(),
                4,
            )
        };
        // Wine lacks the function, so it cannot be imported.
        let find = || {
            library::lookup_once(
                &SET_TARGETS,
                windows_sys::w!("kernelbase.dll"),
                c"SetProcessValidCallTargets",
            )
        };
        // SAFETY: that is its type.
        (flags & ENABLED != 0)
            .then(find)?
            .map(|set| Self(unsafe { mem::transmute::<*mut c_void, SetTargets>(pointer(set)) }))
    }

    /// Makes ascending offsets within `code` valid.
    pub(super) fn allow(self, code: Range<usize>, offsets: impl Iterator<Item = usize>) -> io::Result<()> {
        self.set(code, offsets, CFG_CALL_TARGET_VALID as usize)
    }

    /// Makes all of `code` invalid. If that fails, a stray call there is merely not stopped.
    pub(super) fn forbid(self, code: Range<usize>) {
        let _ = self.set(code.clone(), (0..code.len()).step_by(TARGET_ALIGN), 0);
    }

    fn set(self, code: Range<usize>, offsets: impl Iterator<Item = usize>, flags: usize) -> io::Result<()> {
        let page = region::page::size();
        let pages = code.start - code.start % page..code.end.next_multiple_of(page);
        let target =
            |offset| CFG_CALL_TARGET_INFO { Offset: code.start - pages.start + offset, Flags: flags };
        let mut targets: Vec<_> = offsets.map(target).collect();
        let (start, count) = (pointer(pages.start), targets.len() as u32);
        // SAFETY: the array has that many targets, and the call changes only the map.
        check(
            count == 0
                || unsafe { self.0(GetCurrentProcess(), start, pages.len(), count, targets.as_mut_ptr()) }
                    != 0,
        )
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::collections::BTreeSet;

    use super::*;

    thread_local! {
        static VALID: RefCell<BTreeSet<usize>> = const { RefCell::new(BTreeSet::new()) };
    }

    /// Keeps the map, and holds its caller to what Microsoft documents.
    unsafe extern "system" fn model(
        _: HANDLE,
        start: *mut c_void,
        len: usize,
        count: u32,
        targets: *mut CFG_CALL_TARGET_INFO,
    ) -> BOOL {
        // SAFETY: the caller passes an array.
        let targets = unsafe { std::slice::from_raw_parts(targets, count as usize) };
        let is_sound =
            |target: &CFG_CALL_TARGET_INFO| target.Offset.is_multiple_of(16) && target.Offset < len;
        if !targets.iter().all(is_sound) || !targets.is_sorted_by(|a, b| a.Offset < b.Offset) {
            return 0;
        }
        for target in targets {
            let address = start.addr() + target.Offset;
            VALID.with_borrow_mut(|valid| {
                if target.Flags == 1 { valid.insert(address) } else { valid.remove(&address) }
            });
        }
        1
    }

    #[test]
    fn only_the_entries_of_live_code_are_targets() {
        let (guard, first, second) = (FlowGuard(model), 0x1_0fc0..0x1_1040, 0x1_1040..0x1_1080);
        guard.allow(first.clone(), [0, 48, 112].into_iter()).unwrap();
        guard.allow(second.clone(), [0].into_iter()).unwrap();
        assert_eq!(VALID.with_borrow(Clone::clone), [0x1_0fc0, 0x1_0ff0, 0x1_1030, 0x1_1040].into());
        guard.forbid(first);
        assert_eq!(VALID.with_borrow(Clone::clone), [0x1_1040].into());
        assert!(guard.allow(second, [8].into_iter()).is_err());
    }
}
