//! Structured exception handling: telling the system's unwinder about generated code, and using it.

mod function_table;
mod handler;
mod records;
mod suspension;
mod walk;

use windows_sys::Win32::System::Diagnostics::Debug::CONTEXT;

pub(super) use function_table::FunctionTable;
pub(super) use handler::checked_handler;
pub(crate) use handler::{personality, raise, resume};
pub(crate) use records::Records;
pub(crate) use walk::{find_checkpoint, frames};

/// The system needs a `CONTEXT` aligned, and its Rust type is not.
#[derive(Default)]
#[repr(C, align(16))]
struct Registers(CONTEXT);
