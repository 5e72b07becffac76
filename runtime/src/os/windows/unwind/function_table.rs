//! A function table that changes while unwinders read it.
//!
//! The system bisects a sorted array of `RUNTIME_FUNCTION`s, and debuggers and profilers read it from outside. A table
//! for each function would make every registration and lookup walk a list of them. So an area has one, with an entry
//! for every granule of code. Those of a function all hold its range; a free one holds an empty range at its own
//! address. Either way both ends lie within the allocation that the entry belongs to. So whatever mixture of old and new
//! words a reader meets, the entry compares the same way with an address in any other function.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Release};
use std::{io, ptr};

use windows_sys::Win32::Foundation::RtlNtStatusToDosError;
use windows_sys::Win32::System::Diagnostics::Debug::{
    RtlAddGrowableFunctionTable, RtlDeleteGrowableFunctionTable, RtlGrowFunctionTable,
};
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};

use crate::os::windows::check;
use crate::os::windows::pages::pointer;
use crate::os::{CHUNK, GRANULE, granules};

/// A `RUNTIME_FUNCTION`. Its offsets count from the area's start.
#[derive(Clone, Copy)]
pub(in crate::os::windows) struct Entry {
    pub(super) begin: u32,
    pub(super) end: u32,
    pub(super) info: u32,
}

type Slot = [AtomicU32; 3];

pub(in crate::os::windows) struct FunctionTable {
    code: Range<usize>,
    slots: usize,
    /// How many slots are committed and known to the system: those of whole chunks of code.
    count: usize,
    /// The system's name for the table, or 0.
    handle: usize,
}

impl FunctionTable {
    /// Registers an empty table.
    pub(in crate::os::windows) fn new(code: Range<usize>) -> io::Result<Self> {
        let capacity = code.len() / GRANULE;
        // SAFETY: it only takes address space.
        let slots =
            unsafe { VirtualAlloc(ptr::null(), capacity * size_of::<Slot>(), MEM_RESERVE, PAGE_READWRITE) };
        check(!slots.is_null())?;
        let mut table = Self { code, slots: slots.expose_provenance(), count: 0, handle: 0 };
        table.commit(CHUNK / GRANULE)?;
        let (mut handle, Range { start, end }) = (ptr::null_mut::<c_void>(), table.code.clone());
        // SAFETY: the slots are sorted, and stay until `drop` has withdrawn them.
        match unsafe {
            RtlAddGrowableFunctionTable(
                &raw mut handle,
                slots.cast(),
                table.count as u32,
                capacity as u32,
                start,
                end,
            )
        } {
            0 => table.handle = handle.expose_provenance(),
            status => {
                // SAFETY: always safe.
                let code = unsafe { RtlNtStatusToDosError(status as i32) };
                return Err(io::Error::from_raw_os_error(code as i32));
            }
        }
        Ok(table)
    }

    /// Makes sure that there are slots for `code`.
    pub(in crate::os::windows) fn make_room(&mut self, code: &Range<usize>) -> io::Result<()> {
        let count = granules(&self.code, code).end.next_multiple_of(CHUNK / GRANULE);
        if count > self.count {
            self.commit(count)?;
            // SAFETY: the table is registered, and the new slots are sorted.
            unsafe { RtlGrowFunctionTable(pointer(self.handle), count as u32) };
        }
        Ok(())
    }

    fn commit(&mut self, count: usize) -> io::Result<()> {
        let (start, len) =
            (self.slots + self.count * size_of::<Slot>(), (count - self.count) * size_of::<Slot>());
        // SAFETY: the code lies within the area, so its slots lie within what `new` reserved.
        check(!unsafe { VirtualAlloc(pointer(start), len, MEM_COMMIT, PAGE_READWRITE) }.is_null())?;
        let new = std::mem::replace(&mut self.count, count)..count;
        self.clear_granules(new);
        Ok(())
    }

    pub(in crate::os::windows) fn add(&mut self, code: Range<usize>, entry: Entry) {
        granules(&self.code, &code).for_each(|granule| self.set(granule, entry));
    }

    pub(in crate::os::windows) fn clear(&mut self, code: Range<usize>) {
        self.clear_granules(granules(&self.code, &code));
    }

    fn clear_granules(&self, granules: Range<usize>) {
        for granule in granules {
            let own = (granule * GRANULE) as u32;
            self.set(granule, Entry { begin: own, end: own, info: 0 });
        }
    }

    fn set(&self, granule: usize, entry: Entry) {
        // SAFETY: these slots are committed.
        let slots = unsafe { std::slice::from_raw_parts(pointer(self.slots).cast::<Slot>(), self.count) };
        let [begin, end, info] = &slots[granule];
        info.store(entry.info, Release);
        begin.store(entry.begin, Release);
        end.store(entry.end, Release);
    }
}

impl Drop for FunctionTable {
    fn drop(&mut self) {
        // SAFETY: both are ours, and the system reads the slots no more.
        unsafe {
            if self.handle != 0 {
                RtlDeleteGrowableFunctionTable(pointer(self.handle));
            }
            VirtualFree(pointer(self.slots), 0, MEM_RELEASE);
        }
    }
}
