//! The unwinder of the Itanium ABI: telling it about generated code, and using it.

mod abi;
pub(super) mod frame;
mod personality;
mod placeholders;
mod search_table;
mod walk;

use std::ops::Range;
use std::ptr;

pub(super) use personality::checked_personality;
pub(crate) use personality::{personality, raise, resume};
pub(super) use placeholders::Placeholders;
pub(super) use search_table::SearchTable;
pub(crate) use walk::{find_checkpoint, frames};

/// How the unwinder finds the functions of one region.
pub(crate) enum Index {
    /// Through the dynamic loader, like those of any library.
    Table(SearchTable),
    /// In one table that is registered with libgcc.
    Placeholders(Placeholders),
    /// Registered one by one, which is all that LLVM's libunwind takes.
    List,
}

impl Index {
    /// Makes a function known.
    ///
    /// # Safety
    /// `code` is whole granules of this region that no other function has. `fde` was written by
    /// [`frame::append`] for that code, and stays until [`Self::remove`].
    pub(crate) unsafe fn add(&mut self, code: Range<usize>, fde: usize) {
        match self {
            Self::Table(table) => table.add(code, fde),
            // SAFETY: the caller's promise.
            Self::Placeholders(table) => unsafe { table.add(code, fde) },
            // SAFETY: the caller's promise.
            Self::List => unsafe { abi::__register_frame(ptr::with_exposed_provenance(fde)) },
        }
    }

    /// Forgets a function.
    ///
    /// # Safety
    /// It was added with the same arguments, and has not been removed.
    pub(crate) unsafe fn remove(&mut self, code: Range<usize>, fde: usize) {
        match self {
            Self::Table(table) => table.clear(code),
            Self::Placeholders(table) => table.clear(code),
            // SAFETY: it is registered, and still readable.
            Self::List => unsafe { abi::__deregister_frame(ptr::with_exposed_provenance(fde)) },
        }
    }
}
