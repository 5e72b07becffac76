//! Executable pages that are never writable at the same address: two views of one section of the paging file.

use std::ffi::c_void;
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::{io, ptr};

use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Diagnostics::Debug::FlushInstructionCache;
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP, FILE_MAP_EXECUTE, FILE_MAP_READ, FILE_MAP_TARGETS_INVALID, FILE_MAP_WRITE,
    MEM_COMMIT, MEM_RESET, MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFileEx, PAGE_EXECUTE_READ,
    PAGE_EXECUTE_READWRITE, PAGE_PROTECTION_FLAGS, PAGE_READWRITE, SEC_RESERVE, UnmapViewOfFile,
    VIRTUAL_ALLOCATION_TYPE, VirtualAlloc,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::check;
use super::flow_guard::FlowGuard;
use crate::arch;
use crate::os::{BackEnd, CHUNK, places_near};

/// A view of all of a section, which it keeps alive.
struct View(usize);

impl View {
    /// Maps it at `address`, or anywhere if that is 0.
    fn new(section: &OwnedHandle, access: FILE_MAP, address: usize) -> io::Result<Self> {
        // SAFETY: the section is open, and nothing is ever mapped over.
        let view =
            unsafe { MapViewOfFileEx(section.as_raw_handle(), access, 0, 0, 0, pointer(address)) }.Value;
        check(!view.is_null()).map(|()| Self(view.expose_provenance()))
    }

    fn change_chunk(
        &self,
        index: usize,
        change: VIRTUAL_ALLOCATION_TYPE,
        protection: PAGE_PROTECTION_FLAGS,
    ) -> io::Result<()> {
        // SAFETY: the chunk is part of this view, and holds no code.
        check(!unsafe { VirtualAlloc(pointer(self.0 + index * CHUNK), CHUNK, change, protection) }.is_null())
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: the view is ours.
        unsafe { UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: pointer(self.0) }) };
    }
}

/// A range of address space, committed chunk by chunk as it is written.
pub(crate) struct Pages {
    executable: View,
    writable: View,
    /// Whether each chunk is in use.
    chunks: Vec<bool>,
    guard: Option<FlowGuard>,
}

impl Pages {
    /// Reserves `len` bytes, which are whole chunks, near an address if there is room.
    pub(super) fn new(near: usize, len: usize) -> io::Result<Self> {
        // Should a system refuse targets in a view, all of its addresses stay valid targets, as they are by default.
        let guarded = FlowGuard::of_process().and_then(|guard| Self::map(near, len, Some(guard)).ok());
        guarded.map_or_else(|| Self::map(near, len, None), Ok)
    }

    /// Proves that code can be written to the start, and called there.
    fn map(near: usize, len: usize, guard: Option<FlowGuard>) -> io::Result<Self> {
        // This is the most that any view may have. None has both rights.
        let rights = PAGE_EXECUTE_READWRITE | SEC_RESERVE;
        // SAFETY: the section has no file, attributes or name. A handle that is not null is new, and so ours.
        let section = unsafe {
            let handle =
                CreateFileMappingW(INVALID_HANDLE_VALUE, ptr::null(), rights, 0, len as u32, ptr::null());
            check(!handle.is_null()).map(|()| OwnedHandle::from_raw_handle(handle))
        }?;
        let access = FILE_MAP_READ | FILE_MAP_EXECUTE | guard.map_or(0, |_| FILE_MAP_TARGETS_INVALID);
        let nearby = places_near(near, len).find_map(|place| View::new(&section, access, place).ok());
        let executable = nearby.map_or_else(|| View::new(&section, access, 0), Ok)?;
        let writable = View::new(&section, FILE_MAP_READ | FILE_MAP_WRITE, 0)?;
        let mut pages = Self { executable, writable, chunks: vec![false; len / CHUNK], guard };
        let first = pages.executable.0..pages.executable.0 + 1;
        pages.write(first.start, &[0])?;
        pages.allow_calls(first.clone(), [0].into_iter())?;
        pages.forbid_calls(first);
        Ok(pages)
    }

    pub(super) fn range(&self) -> Range<usize> {
        self.executable.0..self.executable.0 + self.chunks.len() * CHUNK
    }

    pub(crate) fn back_end(&self) -> BackEnd {
        BackEnd::Aliased
    }

    pub(crate) fn mapped_bytes(&self) -> usize {
        self.chunks.iter().filter(|&&is_used| is_used).count() * CHUNK
    }

    /// Writes bytes that no thread is running.
    pub(super) fn write(&mut self, address: usize, bytes: &[u8]) -> io::Result<()> {
        let offset = address - self.executable.0;
        for index in offset / CHUNK..(offset + bytes.len()).div_ceil(CHUNK) {
            if !self.chunks[index] {
                self.writable.change_chunk(index, MEM_COMMIT, PAGE_READWRITE)?;
                let targets = self.guard.map_or(0, |_| FlowGuard::NO_TARGETS);
                self.executable.change_chunk(index, MEM_COMMIT, PAGE_EXECUTE_READ | targets)?;
                self.chunks[index] = true;
            }
        }
        // SAFETY: the loop checked the range and committed it.
        unsafe { ptr::copy(bytes.as_ptr(), pointer(self.writable.0 + offset).cast(), bytes.len()) };
        self.flush(address, bytes.len())
    }

    /// Replaces the field of a branch that threads may be running.
    pub(crate) fn patch(&mut self, field: usize, value: u32) -> io::Result<()> {
        let offset = field - self.executable.0;
        assert!(arch::is_patchable(offset as u32) && self.chunks[offset / CHUNK]);
        // SAFETY: the field is patchable and committed, and `&mut self` excludes other writers.
        unsafe { arch::store_branch(self.writable.0 + offset, value) };
        self.flush(field, size_of::<u32>())
    }

    /// The system's part matters where it emulates x86-64.
    fn flush(&self, address: usize, len: usize) -> io::Result<()> {
        // SAFETY: the range is mapped in both views.
        check(unsafe {
            arch::flush(self.writable.0 + (address - self.executable.0), address, len);
            FlushInstructionCache(GetCurrentProcess(), pointer(address), len) != 0
        })
    }

    /// Lets indirect calls into `code` at these offsets.
    pub(super) fn allow_calls(
        &self,
        code: Range<usize>,
        offsets: impl Iterator<Item = usize>,
    ) -> io::Result<()> {
        self.guard.map_or(Ok(()), |guard| guard.allow(code, offsets))
    }

    pub(super) fn forbid_calls(&self, code: Range<usize>) {
        self.guard.inspect(|guard| guard.forbid(code));
    }

    /// Gives back the memory of the chunks that lie wholly within `unused`. A section's pages stay committed.
    pub(crate) fn release(&mut self, unused: Range<usize>) {
        let start = self.executable.0;
        for index in (unused.start - start).div_ceil(CHUNK)..(unused.end - start) / CHUNK {
            if std::mem::take(&mut self.chunks[index]) {
                // If this fails, the memory merely stays until the chunk is used again.
                let _ = self.writable.change_chunk(index, MEM_RESET, PAGE_READWRITE);
            }
        }
    }
}

pub(super) fn pointer(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}
