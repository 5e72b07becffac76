//! Address space: reserving it, and finding some near the host.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::{io, mem, ptr};

use libc::{
    MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, PROT_NONE, PROT_READ, PROT_WRITE,
};

use crate::os::places_near;

/// Address space, unmapped on drop.
pub(crate) struct Reservation {
    address: usize,
    len: usize,
}

impl Reservation {
    /// Reserves `len` inaccessible bytes, at `hint` if that is vacant and not 0.
    pub(crate) fn new(hint: usize, len: usize) -> io::Result<Self> {
        Self::map(hint, len, PROT_NONE, MAP_PRIVATE, None)
    }

    /// Makes the first `len` bytes readable and writable.
    pub(crate) fn open(&self, len: usize) -> io::Result<()> {
        assert!(len <= self.len);
        // SAFETY: the pages are ours, and no reference points into them.
        match unsafe { libc::mprotect(pointer(self.address), len, PROT_READ | PROT_WRITE) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub(crate) fn address(&self) -> usize {
        self.address
    }

    /// Maps the same fresh pages twice: with `protection`, and writable.
    pub(super) fn twice(len: usize, protection: c_int) -> io::Result<(Self, Self)> {
        // Anonymous pages are the first choice, since `perf` consults a map file only for those. Emulators
        // and Valgrind cannot alias them, and some security policies let only files be executed.
        Self::twice_anonymous(len, protection).or_else(|_| {
            let file = memory_file()?;
            file.set_len(len as u64)?;
            let view = |protection| Self::map(0, len, protection, MAP_SHARED, Some(&file));
            Ok((view(protection)?, view(PROT_READ | PROT_WRITE)?))
        })
    }

    fn twice_anonymous(len: usize, protection: c_int) -> io::Result<(Self, Self)> {
        // Born executable, since policies such as PR_SET_MDWE let a mapping lose that right but not gain it.
        let first = Self::map(0, len, protection, MAP_SHARED, None)?;
        // SAFETY: with an old size of 0, `mremap` leaves the old mapping alone.
        let alias = unsafe { libc::mremap(pointer(first.address), 0, len, libc::MREMAP_MAYMOVE) };
        let second = Self { address: mapped(alias)?, len };
        second.open(len)?;
        Ok((first, second))
    }

    fn map(
        hint: usize,
        len: usize,
        protection: c_int,
        sharing: c_int,
        file: Option<&File>,
    ) -> io::Result<Self> {
        // SAFETY: without MAP_FIXED, nothing is replaced.
        Ok(Self { address: unsafe { map(hint, len, protection, sharing, file) }?, len })
    }

    /// Moves the pages to `address` in one step, as other threads see it, and gives them up.
    ///
    /// # Safety
    /// The caller owns what is there, which is replaced.
    pub(super) unsafe fn move_to(self, address: usize) -> io::Result<()> {
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: the source is ours and the destination the caller's.
        mapped(unsafe { libc::mremap(pointer(self.address), self.len, self.len, flags, pointer(address)) })?;
        mem::forget(self);
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: the range is ours.
        unsafe { libc::munmap(pointer(self.address), self.len) };
    }
}

/// Puts fresh private pages at `address`.
///
/// # Safety
/// The caller owns what is there, and nothing uses it.
pub(super) unsafe fn replace(address: usize, len: usize, protection: c_int) -> io::Result<()> {
    // SAFETY: the caller's promise.
    unsafe { map(address, len, protection, MAP_PRIVATE | MAP_FIXED, None) }.map(drop)
}

/// # Safety
/// With `MAP_FIXED`, as for [`replace`].
unsafe fn map(
    address: usize,
    len: usize,
    protection: c_int,
    flags: c_int,
    file: Option<&File>,
) -> io::Result<usize> {
    let (source, descriptor) = file.map_or((MAP_ANONYMOUS, -1), |file| (0, file.as_raw_fd()));
    // SAFETY: the caller's promise.
    mapped(unsafe {
        libc::mmap(pointer(address), len, protection, flags | source | MAP_NORESERVE, descriptor, 0)
    })
}

/// An empty file that exists only in memory.
pub(super) fn memory_file() -> io::Result<File> {
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(c"fettle".as_ptr(), libc::MFD_CLOEXEC) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, and so ours.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

fn mapped(result: *mut c_void) -> io::Result<usize> {
    if result == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(result.expose_provenance()) }
}

fn pointer(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

/// Where the executable or library that holds the run time starts.
pub(crate) fn host_address() -> usize {
    unsafe extern "C" {
        static __ehdr_start: u8;
    }
    (&raw const __ehdr_start).addr()
}

/// An address near `anchor` at which `len` bytes were vacant just now, or 0.
///
/// Left to itself, the kernel maps terabytes away from the executable, where no direct call reaches.
pub(crate) fn vacancy_near(anchor: usize, len: usize) -> usize {
    let is_vacant = |&hint: &usize| Reservation::new(hint, len).is_ok_and(|probe| probe.address == hint);
    places_near(anchor, len).find(is_vacant).unwrap_or(0)
}
