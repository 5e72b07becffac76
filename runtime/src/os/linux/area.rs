//! Address space for code, with the tables by which unwinders and tools know what is in it.

use std::io;
use std::ops::Range;

use super::debug::Tools;
use super::image::LoadedImage;
use super::memory::{Reservation, host_address, vacancy_near};
use super::pages::Pages;
use super::unwind::{Index, Placeholders, SearchTable, frame};
use crate::arch::Glue;
use crate::os::{BackEnd, CHUNK, area_len};
use crate::{Description, Error, Handler, Options};

/// Where among a function's bytes its unwind records are.
#[derive(Clone, Copy)]
pub(crate) struct Records {
    fde: usize,
}

impl Records {
    /// Appends the records for everything that is in `bytes` now.
    pub(crate) fn append(bytes: &mut Vec<u8>, cfi: &[u8], handler: Option<Handler>) -> Self {
        Self { fde: frame::append(bytes, cfi, handler) }
    }

    pub(crate) fn append_to_glue(glue: &mut Glue) -> Self {
        Self::append(&mut glue.bytes, &frame::glue_instructions(&glue.depths), None)
    }
}

/// What keeps the address space reserved.
enum Holder {
    Loader { _image: LoadedImage },
    Kernel { _reservation: Reservation },
}

pub(crate) struct Area {
    range: Range<usize>,
    pub(crate) pages: Pages,
    index: Index,
    tools: Tools,
    /// Last, so that it is dropped after all that points into it.
    _holder: Holder,
}

impl Area {
    /// Makes an area of at least `room` bytes, with the first of `back_ends` that works. Earlier ones have `reserved`
    /// bytes. The caller must hold no lock.
    pub(crate) fn new(
        options: &Options,
        back_ends: &[BackEnd],
        room: usize,
        reserved: usize,
    ) -> Result<Self, Error> {
        let (holder, range, index) =
            reserve(options, room, reserved).map_err(Error::system("reserve room for code"))?;

        // SAFETY: the range is whole chunks, which `holder` keeps for longer than the pages live.
        let open = |&back_end| unsafe { Pages::new(range.clone(), back_end, options.hardening.bti) };
        let pages = back_ends[1..].iter().fold(open(&back_ends[0]), |pages, next| {
            pages.or_else(|first_error| open(next).map_err(|_| first_error))
        });
        let pages = pages.map_err(Error::code_pages)?;

        let tools = Tools::new(options)?;
        Ok(Self { range, pages, index, tools, _holder: holder })
    }

    pub(crate) fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    /// Creates the profiler's files now, while a failure can be reported. The caller holds a heap's lock.
    pub(crate) fn create_files(&self) -> Result<(), Error> {
        self.tools.create_files()
    }

    /// Writes a function and makes it known to unwinders. Linux needs no list of its entries.
    ///
    /// # Safety
    /// `code` is whole granules of this area that no other function has. `records` were appended to `bytes`.
    pub(crate) unsafe fn add(
        &mut self,
        code: Range<usize>,
        bytes: &mut [u8],
        records: Records,
        _entries: &[usize],
    ) -> io::Result<()> {
        self.pages.write(code.start, bytes)?;
        // SAFETY: the caller's promise.
        unsafe { self.index.add(code.clone(), code.start + records.fde) };
        Ok(())
    }

    /// # Safety
    /// A function was added at `address` with these records, and has not been removed.
    pub(crate) unsafe fn describe(
        &mut self,
        address: usize,
        records: Records,
        description: &Description<'_>,
    ) {
        // SAFETY: the caller's promise.
        unsafe { self.tools.add(description, address, frame::Fde::read(address + records.fde).records()) }
    }

    /// # Safety
    /// The function was added with the same arguments, and has not been removed.
    pub(crate) unsafe fn remove(&mut self, code: Range<usize>, records: Records) {
        self.tools.remove(code.start);
        // SAFETY: the caller's promise.
        unsafe { self.index.remove(code.clone(), code.start + records.fde) };
    }
}

/// Reserves at least `room` bytes for code, within a loaded image if that can be done.
fn reserve(options: &Options, room: usize, reserved: usize) -> io::Result<(Holder, Range<usize>, Index)> {
    let vacancy = |len| vacancy_near(options.near.unwrap_or_else(host_address), len);

    let len = area_len(options.region_size, room);
    let table_len = SearchTable::len_for(len).next_multiple_of(CHUNK);
    if options.loader
        && let Ok(image) =
            LoadedImage::load(vacancy(LoadedImage::HEADER_LEN + table_len + len), table_len, len)
    {
        let code = image.table() + table_len..image.table() + table_len + len;
        // SAFETY: the image has these bytes just before the code, and outlives the table.
        let table = unsafe { SearchTable::new(image.table(), code.clone()) };
        return Ok((Holder::Loader { _image: image }, code, Index::Table(table)));
    }

    // Placeholders take time and memory whether or not they are used, so these regions start small.
    let len = area_len(options.region_size.min(reserved), room);
    let table_len = Placeholders::len_for(len).next_multiple_of(CHUNK);
    let total = table_len + len + CHUNK;
    let reservation = Reservation::new(vacancy(total), total)?;
    reservation.open(table_len)?;
    let code = reservation.address() + table_len..reservation.address() + table_len + len;
    // SAFETY: the reservation has these bytes before the code and a chunk after it, and outlives the table.
    let table = unsafe { Placeholders::register(reservation.address(), code.clone()) };
    Ok((Holder::Kernel { _reservation: reservation }, code, table.map_or(Index::List, Index::Placeholders)))
}
