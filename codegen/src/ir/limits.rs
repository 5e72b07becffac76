//! Bounds on input. They keep every index in 32 bits and every offset in 31.

/// Values in one function: instructions, constants and parameters together.
pub const MAX_VALUES: usize = 1 << 21;
/// Blocks in one function.
pub const MAX_BLOCKS: usize = 1 << 19;
/// Parameters of a signature.
pub const MAX_PARAMS: usize = 1 << 12;
/// Results of a signature in each register class, integer and float.
pub const MAX_RESULTS_PER_CLASS: usize = 4;
/// Bytes of a function's slots, or of a call's arguments. A compiled frame has more, and a limit of its own.
pub const MAX_SLOT_BYTES: u64 = 1 << 28;
/// The alignment of a slot, a struct, a stack allocation or data.
pub const MAX_ALIGN: u32 = 1 << 16;
/// Bytes of one data object.
pub const MAX_DATA_BYTES: u64 = 1 << 36;
/// Bytes of the name of a function, of data, or of anything that they refer to.
pub const MAX_NAME_BYTES: usize = 1 << 16;
/// The depth to which types and constants nest in text.
pub const MAX_NESTING: usize = 128;
/// Zeros in the data of one file that other bytes follow. They take memory while it is read, so a short file could ask
/// for any amount.
pub(crate) const MAX_INNER_ZEROS: u64 = 1 << 28;

/// A reader's complaint when it stops in mid-function, and so does not know the whole size.
#[cold]
pub(crate) fn too_large(what: &str, limit: usize) -> String {
    format!("the function has more than {limit} {what}, which is the limit")
}
