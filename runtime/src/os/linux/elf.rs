//! The little of ELF that loaders and debuggers need from us.

use std::mem::offset_of;
use std::{ptr, slice};

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};

use super::cpu;

// Section flags.
pub(super) const WRITABLE: u64 = 0b011;
pub(super) const READ_ONLY: u64 = 0b010;
pub(super) const EXECUTABLE: u64 = 0b110;
pub(super) const NOT_LOADED: u64 = 0;

const SHT_PROGBITS: u32 = 1;
const SHT_SYMTAB: u32 = 2;
const SHT_STRTAB: u32 = 3;
const SHT_NOBITS: u32 = 8;

/// A struct that is written to a file as it is.
///
/// # Safety
/// It has no padding.
pub(super) unsafe trait Plain: Sized {
    fn bytes(&self) -> &[u8] {
        // SAFETY: every byte is initialised.
        unsafe { slice::from_raw_parts(ptr::from_ref(self).cast(), size_of::<Self>()) }
    }
}

// SAFETY: ELF's structures are laid out without padding.
unsafe impl Plain for Elf64_Ehdr {}
// SAFETY: as above.
unsafe impl Plain for Elf64_Shdr {}
// SAFETY: as above.
unsafe impl Plain for Elf64_Sym {}

/// The header of a file for this machine, which `segments` program headers follow directly.
pub(super) fn header(kind: u16, segments: usize) -> Elf64_Ehdr {
    Elf64_Ehdr {
        // 64 bits, little-endian, version 1.
        e_ident: *b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0",
        e_type: kind,
        e_machine: cpu::ELF_MACHINE,
        e_version: libc::EV_CURRENT,
        e_entry: 0,
        e_phoff: if segments == 0 { 0 } else { size_of::<Elf64_Ehdr>() as u64 },
        e_shoff: 0,
        e_flags: 0,
        e_ehsize: size_of::<Elf64_Ehdr>() as u16,
        e_phentsize: size_of::<Elf64_Phdr>() as u16,
        e_phnum: segments as u16,
        e_shentsize: size_of::<Elf64_Shdr>() as u16,
        e_shnum: 0,
        e_shstrndx: 0,
    }
}

pub(super) struct Section<'a> {
    pub(super) name: &'a str,
    pub(super) flags: u64,
    pub(super) address: usize,
    pub(super) contents: Contents<'a>,
}

pub(super) enum Contents<'a> {
    Bytes(&'a [u8]),
    /// A global symbol that covers the section, whose bytes are only in memory.
    Symbol {
        name: &'a str,
        len: usize,
    },
}

/// Appends sections, and a table of their symbols, to a file that starts with a [`header`].
pub(super) fn append_sections<'a>(file: &mut Vec<u8>, sections: impl IntoIterator<Item = Section<'a>>) {
    const GLOBAL_OBJECT: u8 = 0x11;
    const GLOBAL_FUNCTION: u8 = 0x12;

    let mut strings = vec![0];
    let mut intern = |name: &str| {
        let offset = strings.len() as u32;
        strings.extend(name.bytes().chain([0]));
        offset
    };
    let mut store = |sh_name, sh_type, bytes: &[u8]| {
        file.resize(file.len().next_multiple_of(8), 0);
        let sh_offset = file.len() as u64;
        file.extend_from_slice(bytes);
        Elf64_Shdr {
            sh_name,
            sh_type,
            sh_flags: 0,
            sh_addr: 0,
            sh_offset,
            sh_size: bytes.len() as u64,
            sh_link: 0,
            sh_info: 0,
            sh_addralign: 1,
            sh_entsize: 0,
        }
    };

    // Both tables start with an entry of zeros.
    let mut headers = vec![Elf64_Shdr { sh_offset: 0, sh_addralign: 0, ..store(0, 0, &[]) }];
    let mut symbols = vec![0; size_of::<Elf64_Sym>()];
    for Section { name, flags, address, contents } in sections {
        let header = match contents {
            Contents::Bytes(bytes) => store(intern(name), SHT_PROGBITS, bytes),
            Contents::Symbol { name: symbol, len } => {
                let symbol = Elf64_Sym {
                    st_name: intern(symbol),
                    st_info: if flags == EXECUTABLE { GLOBAL_FUNCTION } else { GLOBAL_OBJECT },
                    st_other: 0,
                    st_shndx: headers.len() as u16,
                    st_value: address as u64,
                    st_size: len as u64,
                };
                symbols.extend_from_slice(symbol.bytes());
                Elf64_Shdr { sh_size: len as u64, ..store(intern(name), SHT_NOBITS, &[]) }
            }
        };
        headers.push(Elf64_Shdr { sh_flags: flags, sh_addr: address as u64, ..header });
    }
    let string_table = headers.len() + 1;
    headers.push(Elf64_Shdr {
        sh_link: string_table as u32,
        sh_info: 1, // The first global symbol.
        sh_entsize: size_of::<Elf64_Sym>() as u64,
        ..store(intern(".symtab"), SHT_SYMTAB, &symbols)
    });
    let name = intern(".strtab");
    headers.push(store(name, SHT_STRTAB, &strings));
    let table: Vec<u8> = headers.iter().flat_map(Plain::bytes).copied().collect();
    let table_offset = store(0, 0, &table).sh_offset;

    let mut set = |field: usize, bytes: &[u8]| file[field..][..bytes.len()].copy_from_slice(bytes);
    set(offset_of!(Elf64_Ehdr, e_shoff), &table_offset.to_le_bytes());
    set(offset_of!(Elf64_Ehdr, e_shnum), &(headers.len() as u16).to_le_bytes());
    set(offset_of!(Elf64_Ehdr, e_shstrndx), &(string_table as u16).to_le_bytes());
}
