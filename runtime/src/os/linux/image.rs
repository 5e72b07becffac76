//! Address space that the dynamic loader counts as a shared library.
//!
//! Every unwinder finds a library's tables through the loader, without a lock of its own and at a cost
//! that does not depend on what else is loaded. So code is kept within a library: a few hundred bytes
//! of ELF whose segments are all zeros, and whose `PT_GNU_EH_FRAME` points at a table that we keep.

use std::fs;
use std::io::{self, Write};
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym, PF_R, PF_W, PF_X};

use super::debug::gdb;
use super::descriptor::Descriptor;
use super::elf::{self, Plain, Section};
use super::memory::memory_file;
use super::{Library, cpu, fork};
use crate::os::CHUNK;

/// The file.
#[repr(C)]
struct Contents {
    header: Elf64_Ehdr,
    segments: [Elf64_Phdr; 5],
    dynamic: [[u64; 2]; 6],
    /// One bucket and one chain, both empty.
    hash: [u32; 4],
    gdb_descriptor: gdb::Descriptor,
    gdb_function: [u8; 8],
    symbols: [u8; size_of::<Elf64_Sym>()],
    strings: [u8; 7],
    /// Set once the image is in use.
    claimed: u8,
}

// SAFETY: it has no padding.
unsafe impl Plain for Contents {}

/// A loaded image: its headers, then writable zeros for the search table, then room for code.
pub(crate) struct LoadedImage {
    start: usize,
    library: Option<Library>,
    /// The loader knows the library by this descriptor's number, which must not be used again meanwhile.
    _file: Descriptor,
}

impl LoadedImage {
    /// What the headers add to the size of an image.
    pub(crate) const HEADER_LEN: usize = CHUNK;
    const GDB_FUNCTION: usize = Self::HEADER_LEN + CHUNK + offset_of!(Contents, gdb_function);

    /// Loads an image, at `hint` if that is vacant and not 0. Both lengths are whole chunks.
    ///
    /// The loader can wait for another thread's constructors, so the caller must hold no lock.
    pub(crate) fn load(hint: usize, table_len: usize, code_len: usize) -> io::Result<Self> {
        Self::open(Contents::new(hint, table_len, code_len, 0).bytes())
    }

    /// Loads an image with no room for code, whose symbols are those of GDB's JIT interface.
    pub(super) fn load_for_gdb() -> io::Result<Self> {
        let section = |name, flags, address, symbol, len| Section {
            name,
            flags,
            address,
            contents: elf::Contents::Symbol { name: symbol, len },
        };
        let (descriptor, descriptor_len) =
            (offset_of!(Contents, gdb_descriptor), size_of::<gdb::Descriptor>());
        let sections = [
            section(".bss", elf::WRITABLE, descriptor, "__jit_debug_descriptor", descriptor_len),
            section(
                ".text",
                elf::EXECUTABLE,
                Self::GDB_FUNCTION,
                "__jit_debug_register_code",
                cpu::EMPTY_FUNCTION.len(),
            ),
        ];
        // The file is mapped a second time as the code, so that the function is there before GDB looks.
        let mut file = Contents::new(0, CHUNK, size_of::<Contents>(), size_of::<Contents>()).bytes().to_vec();
        elf::append_sections(&mut file, sections);
        Self::open(&file)
    }

    fn open(contents: &[u8]) -> io::Result<Self> {
        let mut file = memory_file()?;
        file.write_all(contents)?;

        // A debugger opens this path too, and would take `self` for its own. The link, unlike `getpid`,
        // is right when `/proc` belongs to another PID namespace.
        let process = Path::new("/proc").join(fs::read_link("/proc/self")?);
        // The loader knows libraries by name, and the host may have loaded one of its own as `fd/N`.
        let path = process.join(format!("fd/../fd/{}", file.as_raw_fd()));
        let mut image = Self { start: 0, library: None, _file: Descriptor::new(file)? };
        // SAFETY: the image has no constructors.
        let library = fork::in_loader(|| unsafe { Library::open(&path) }).map_err(io::Error::other)?;
        image.start = image.library.insert(library).dynamic_section()? - offset_of!(Contents, dynamic);

        // If the host has closed descriptors wholesale, the loader answers with an earlier image.
        let claimed = ptr::with_exposed_provenance_mut(image.start + offset_of!(Contents, claimed));
        // SAFETY: only images have such a name. The first segment is writable, and stays while `image` does.
        if unsafe { AtomicBool::from_ptr(claimed) }.swap(true, Ordering::Relaxed) {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        Ok(image)
    }

    pub(super) fn gdb_descriptor(&self) -> usize {
        self.start + offset_of!(Contents, gdb_descriptor)
    }

    pub(super) fn gdb_function(&self) -> usize {
        self.start + Self::GDB_FUNCTION
    }

    /// Where unwinders look for the search table. The room for code follows it.
    pub(crate) fn table(&self) -> usize {
        self.start + Self::HEADER_LEN
    }
}

impl Drop for LoadedImage {
    fn drop(&mut self) {
        fork::in_loader(|| self.library = None);
    }
}

impl Contents {
    /// The code starts as the first `code_from_file` bytes of the file, and is otherwise zeros.
    fn new(base: usize, table_len: usize, code_len: usize, code_from_file: usize) -> Self {
        const DT_HASH: u64 = 4;
        const DT_STRTAB: u64 = 5;
        const DT_SYMTAB: u64 = 6;
        const DT_STRSZ: u64 = 10;
        const DT_SYMENT: u64 = 11;

        let address = |offset: usize| (base + offset) as u64;
        let segment = |p_type, p_flags, offset: usize, file_len: usize, len: usize| Elf64_Phdr {
            p_type,
            p_flags,
            p_offset: (offset % CHUNK) as u64,
            p_vaddr: address(offset),
            p_paddr: address(offset),
            p_filesz: file_len as u64,
            p_memsz: len as u64,
            p_align: if p_type == libc::PT_LOAD { region::page::size() as u64 } else { 8 },
        };
        let code = LoadedImage::HEADER_LEN + table_len;
        let dynamic = [
            [DT_HASH, address(offset_of!(Self, hash))],
            [DT_SYMTAB, address(offset_of!(Self, symbols))],
            [DT_SYMENT, size_of::<Elf64_Sym>() as u64],
            [DT_STRTAB, address(offset_of!(Self, strings))],
            [DT_STRSZ, 1],
            [0, 0],
        ];
        let dynamic_len = size_of_val(&dynamic);
        let segments = [
            segment(libc::PT_LOAD, PF_R | PF_W, 0, size_of::<Self>(), code),
            segment(libc::PT_LOAD, PF_R | PF_X, code, code_from_file, code_len),
            segment(libc::PT_DYNAMIC, PF_R | PF_W, offset_of!(Self, dynamic), dynamic_len, dynamic_len),
            segment(libc::PT_GNU_EH_FRAME, PF_R, LoadedImage::HEADER_LEN, 0, table_len),
            // Without this, the loader would make every stack executable.
            segment(libc::PT_GNU_STACK, PF_R | PF_W, 0, 0, 0),
        ];
        let header = elf::header(libc::ET_DYN, segments.len());
        Self {
            header,
            segments,
            dynamic,
            hash: [1, 1, 0, 0],
            gdb_descriptor: gdb::Descriptor::new(),
            gdb_function: cpu::EMPTY_FUNCTION,
            symbols: [0; _],
            strings: [0; _],
            claimed: 0,
        }
    }
}
