//! GDB's JIT interface: a list of in-memory ELF files, and a function to call when that changes.
//!
//! GDB finds the list and the function by name, in any loaded file. Were they ours, they would vanish
//! from a stripped library, and clash with those of any other JIT in the same program. So they are in a
//! small image that is loaded for the purpose.

use std::{io, mem, ptr};

use rustc_hash::FxHashMap;

use super::{Subject, dwarf};
use crate::os::linux::elf::{self, Contents, Plain, Section};
use crate::os::linux::image::LoadedImage;

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;

/// `struct jit_descriptor`. Its pointers are the addresses of entries.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Descriptor {
    version: u32,
    action: u32,
    relevant: usize,
    first: usize,
}

impl Descriptor {
    pub(crate) fn new() -> Self {
        Self { version: 1, ..Self::default() }
    }
}

/// `struct jit_code_entry`, and the file that it points to.
#[repr(C)]
struct Entry {
    next: usize,
    previous: usize,
    file_address: usize,
    file_len: usize,
    file: Vec<u8>,
}

pub(crate) struct Gdb {
    image: LoadedImage,
    /// The address of each function's entry, by that of its code.
    entries: FxHashMap<usize, usize>,
}

impl Gdb {
    /// The caller must hold no lock.
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { image: LoadedImage::load_for_gdb()?, entries: FxHashMap::default() })
    }

    pub(crate) fn add(&mut self, subject: &Subject<'_>) {
        self.remove(subject.address);
        let file = symbol_file(subject);
        let next = self.descriptor().first;
        let entry = Entry {
            next,
            previous: 0,
            file_address: file.as_ptr().expose_provenance(),
            file_len: file.len(),
            file,
        };
        let entry = Box::into_raw(Box::new(entry)).expose_provenance();
        if let Some(next) = self.entry(next) {
            next.previous = entry;
        }
        self.descriptor().first = entry;
        self.entries.insert(subject.address, entry);
        self.notify(REGISTER, entry);
    }

    /// Withdraws the function at an address, if it was added.
    pub(crate) fn remove(&mut self, address: usize) {
        let Some(entry) = self.entries.remove(&address) else { return };
        let &mut Entry { next, previous, .. } = self.entry(entry).expect("an entry is never at 0");
        match self.entry(previous) {
            Some(previous) => previous.next = next,
            None => self.descriptor().first = next,
        }
        if let Some(next) = self.entry(next) {
            next.previous = previous;
        }
        self.notify(UNREGISTER, entry);
        // SAFETY: `add` leaked this box, and it has left the list.
        drop(unsafe { Box::from_raw(ptr::with_exposed_provenance_mut::<Entry>(entry)) });
    }

    fn notify(&mut self, action: u32, entry: usize) {
        (self.descriptor().action, self.descriptor().relevant) = (action, entry);
        // SAFETY: the function only returns. GDB has a breakpoint in it.
        unsafe { mem::transmute::<usize, extern "C" fn()>(self.image.gdb_function())() };
    }

    fn descriptor(&mut self) -> &mut Descriptor {
        // SAFETY: it is in the writable part of the image, which is ours alone.
        unsafe { &mut *ptr::with_exposed_provenance_mut(self.image.gdb_descriptor()) }
    }

    fn entry(&mut self, address: usize) -> Option<&mut Entry> {
        // SAFETY: each address in the list is 0 or that of a live entry, which is ours alone.
        unsafe { ptr::with_exposed_provenance_mut::<Entry>(address).as_mut() }
    }
}

/// An ELF file that gives a function's name, unwind data and lines at their addresses in this process.
fn symbol_file(subject: &Subject<'_>) -> Vec<u8> {
    let code = Contents::Symbol { name: &subject.name, len: subject.code.len() };
    let eh_frame = Contents::Bytes(subject.eh_frame);
    let loaded = [
        Section { name: ".text", flags: elf::EXECUTABLE, address: subject.address, contents: code },
        Section {
            name: ".eh_frame",
            flags: elf::READ_ONLY,
            address: subject.eh_frame.as_ptr().addr(),
            contents: eh_frame,
        },
    ];
    let dwarf = dwarf::sections(subject);
    let dwarf = dwarf.iter().map(|(name, bytes)| Section {
        name,
        flags: elf::NOT_LOADED,
        address: 0,
        contents: Contents::Bytes(bytes),
    });

    let mut file = elf::header(libc::ET_EXEC, 0).bytes().to_vec();
    elf::append_sections(&mut file, loaded.into_iter().chain(dwarf));
    file
}
