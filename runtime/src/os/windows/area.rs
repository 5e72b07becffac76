//! Address space for code, with the tables by which the system knows what is in it.

use std::io;
use std::ops::Range;

use super::pages::Pages;
use super::unwind::{FunctionTable, Records};
use crate::os::{BackEnd, area_len};
use crate::{Description, Error, Options};

pub(crate) struct Area {
    /// First, so that the system forgets the code before it goes.
    table: FunctionTable,
    pub(crate) pages: Pages,
}

impl Area {
    /// Makes an area of at least `room` bytes. Windows has only aliased pages.
    pub(crate) fn new(
        options: &Options,
        _: &[BackEnd],
        room: usize,
        _reserved: usize,
    ) -> Result<Self, Error> {
        if options.debugger || options.debug_symbols {
            return Err(Error::Unsupported("the interface for debuggers"));
        }
        if options.perf_map || options.jitdump {
            return Err(Error::Unsupported("`perf`"));
        }
        let near = options.near.unwrap_or_else(host_address);
        let pages = Pages::new(near, area_len(options.region_size, room)).map_err(Error::code_pages)?;
        let table = FunctionTable::new(pages.range()).map_err(Error::system("register a function table"))?;
        Ok(Self { table, pages })
    }

    pub(crate) fn range(&self) -> Range<usize> {
        self.pages.range()
    }

    /// There are none.
    pub(crate) fn create_files(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Writes a function, lets the host call it at the offsets `entries`, and makes it known to the unwinder.
    ///
    /// # Safety
    /// `code` is whole granules of this area that no other function has. `records` were appended to `bytes`.
    pub(crate) unsafe fn add(
        &mut self,
        code: Range<usize>,
        bytes: &mut [u8],
        records: Records,
        entries: &[usize],
    ) -> io::Result<()> {
        let entry = records.place(bytes, code.start - self.range().start);
        self.pages.write(code.start, bytes)?;
        self.table.make_room(&code)?;
        self.pages.allow_calls(code.clone(), entries.iter().copied().chain(records.handler()))?;
        self.table.add(code, entry);
        Ok(())
    }

    /// No tool listens.
    ///
    /// # Safety
    /// As on other systems, the function has been added.
    pub(crate) unsafe fn describe(&mut self, _address: usize, _: Records, _: &Description<'_>) {}

    /// # Safety
    /// The function was added with the same arguments, and has not been removed.
    pub(crate) unsafe fn remove(&mut self, code: Range<usize>, _: Records) {
        self.pages.forbid_calls(code.clone());
        self.table.clear(code);
    }
}

/// Where the executable or library that holds the run time starts.
fn host_address() -> usize {
    unsafe extern "C" {
        static __ImageBase: u8;
    }
    (&raw const __ImageBase).addr()
}
