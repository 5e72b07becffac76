//! Executable pages that are never writable at the same address.
//!
//! Changing protections would split mappings, and would fault the threads that run neighbouring
//! functions. So pages are executable from the start, and are written by another way in:
//!
//! - **Aliased.** Shared memory with a second, writable view. One store patches running
//!   code. But `fork` leaves shared memory shared, so a chunk mapped before the latest fork is
//!   frozen: whichever side first wants to write it takes a copy, and swaps that in under its
//!   running threads.
//! - **Private.** Ordinary memory, written as a debugger would, through the process's `mem` file.
//!   Breakpoints work, but such a write can tear, so running code must not be patched.

use std::ffi::c_int;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::{io, ptr};

use libc::{PROT_EXEC, PROT_NONE, PROT_READ};

use super::descriptor::Descriptor;
use super::fork;
use super::memory::{Reservation, replace};
use crate::arch;
use crate::os::{BackEnd, CHUNK};

/// The way in for writes.
enum Door {
    /// The writable view of all chunks.
    Alias(Reservation),
    /// The `mem` file of the process as it was in a fork generation.
    File(Descriptor, u64),
}

/// A range of address space, made executable chunk by chunk as it is written.
pub(crate) struct Pages {
    start: usize,
    protection: c_int,
    /// The fork generation in which each chunk was mapped, if it is.
    chunks: Vec<Option<u64>>,
    door: Door,
}

impl Pages {
    /// Takes over `range`, and proves that code can be written to its start. With `guarded`, indirect
    /// branches must land on a marker.
    ///
    /// # Safety
    /// The range is whole chunks of reserved address space, unused by others while this lives.
    pub(crate) unsafe fn new(range: Range<usize>, back_end: BackEnd, guarded: bool) -> io::Result<Self> {
        let door = match back_end {
            BackEnd::Aliased => Door::Alias(Reservation::new(0, range.len())?),
            BackEnd::Private => open_mem()?,
        };
        let protection = PROT_READ | PROT_EXEC | if guarded { guard_flag() } else { 0 };
        // `perf` hears of a mapping but not of its moves, so it must see the whole range executable once.
        // SAFETY: the range is ours, and holds nothing.
        unsafe { replace(range.start, range.len(), protection) }?;
        let mut pages =
            Self { start: range.start, protection, chunks: vec![None; range.len() / CHUNK], door };
        pages.write(range.start, &[0])?;
        Ok(pages)
    }

    pub(crate) fn back_end(&self) -> BackEnd {
        match self.door {
            Door::Alias(_) => BackEnd::Aliased,
            Door::File(..) => BackEnd::Private,
        }
    }

    pub(crate) fn mapped_bytes(&self) -> usize {
        self.chunks.iter().flatten().count() * CHUNK
    }

    /// Writes bytes that no thread is running.
    pub(crate) fn write(&mut self, address: usize, bytes: &[u8]) -> io::Result<()> {
        self.prepare(address, bytes.len())?;
        let written_at = match &self.door {
            Door::Alias(view) => {
                let alias = view.address() + (address - self.start);
                // SAFETY: `prepare` checked the range and mapped it, for this process alone.
                unsafe { ptr::copy(bytes.as_ptr(), ptr::with_exposed_provenance_mut(alias), bytes.len()) };
                alias
            }
            Door::File(file, _) => {
                file.file().write_all_at(bytes, address as u64)?;
                address
            }
        };
        // SAFETY: both ranges are mapped.
        unsafe { arch::flush(written_at, address, bytes.len()) };
        Ok(())
    }

    /// Replaces the field of a branch that threads may be running.
    pub(crate) fn patch(&mut self, field: usize, value: u32) -> io::Result<()> {
        // Functions start at aligned addresses, so the low bits of the address serve as an offset.
        assert!(arch::is_patchable(field as u32));
        self.prepare(field, size_of::<u32>())?;
        let Door::Alias(view) = &self.door else { unreachable!("private pages are never patched") };
        let alias = view.address() + (field - self.start);
        // SAFETY: the field is patchable, `prepare` mapped both views, and `&mut self` excludes other writers.
        unsafe {
            arch::store_branch(alias, value);
            arch::flush(alias, field, size_of::<u32>());
        }
        Ok(())
    }

    /// Gives back the chunks that lie wholly within `unused`.
    pub(crate) fn release(&mut self, unused: Range<usize>) {
        for index in (unused.start - self.start).div_ceil(CHUNK)..(unused.end - self.start) / CHUNK {
            if self.chunks[index].take().is_none() {
                continue;
            }
            // Only by mapping over them: discarding their contents would reach across a fork. If this
            // fails, the memory merely stays until the chunk is mapped again.
            let view = if let Door::Alias(view) = &self.door { Some(view.address()) } else { None };
            for start in view.into_iter().chain([self.start]) {
                // SAFETY: the chunk is ours, and holds nothing.
                let _ = unsafe { replace(start + index * CHUNK, CHUNK, PROT_NONE) };
            }
        }
    }

    /// Makes a range ready for writing.
    fn prepare(&mut self, address: usize, len: usize) -> io::Result<()> {
        let now = fork::generation();
        if matches!(&self.door, Door::File(file, opened) if *opened != now || !file.is_ours()) {
            // A child's inherited descriptor leads into its parent.
            self.door = open_mem()?;
        }
        let offset = address - self.start;
        for index in offset / CHUNK..(offset + len).div_ceil(CHUNK) {
            let mapped = self.chunks[index];
            match &self.door {
                Door::Alias(view) if mapped != Some(now) => {
                    self.map_aliased(view, index, mapped.is_some())?
                }
                // SAFETY: the chunk is ours, and holds nothing.
                Door::File(..) if mapped.is_none() => unsafe {
                    replace(self.start + index * CHUNK, CHUNK, self.protection)?;
                },
                _ => {}
            }
            self.chunks[index] = Some(now);
        }
        Ok(())
    }

    /// Gives a chunk new pages in both views.
    fn map_aliased(&self, view: &Reservation, index: usize, keep_contents: bool) -> io::Result<()> {
        let address = self.start + index * CHUNK;
        let (executable, writable) = Reservation::twice(CHUNK, self.protection)?;
        if keep_contents {
            let copy = ptr::with_exposed_provenance_mut::<u8>(writable.address());
            // SAFETY: all three are mapped, and neither process writes a frozen chunk.
            unsafe {
                ptr::copy_nonoverlapping(ptr::with_exposed_provenance(address), copy, CHUNK);
                arch::flush(writable.address(), executable.address(), CHUNK);
            }
        }
        // SAFETY: both places are ours. A thread that runs in the chunk finds the same bytes there.
        unsafe {
            executable.move_to(address)?;
            writable.move_to(view.address() + index * CHUNK)
        }
    }
}

fn open_mem() -> io::Result<Door> {
    Ok(Door::File(Descriptor::new(File::options().write(true).open("/proc/self/mem")?)?, fork::generation()))
}

/// `PROT_BTI`, which the kernel refuses unless the CPU has the feature.
#[cfg(target_arch = "aarch64")]
fn guard_flag() -> c_int {
    if std::arch::is_aarch64_feature_detected!("bti") { libc::PROT_BTI } else { 0 }
}

#[cfg(not(target_arch = "aarch64"))]
fn guard_flag() -> c_int {
    0
}
