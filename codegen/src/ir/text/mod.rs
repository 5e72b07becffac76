//! The `.fet` text: a [`Unit`](super::Unit) as people read and write it. `docs/ir.md` has the grammar.
//!
//! Files are kept, so what version 1 accepts it accepts for ever, with the same meaning. A later
//! release may add words to it, and needs a new version only to change one.

mod implied;
mod parse;
mod print;

pub use parse::{is_fet, parse, parse_within};
pub use print::print;

use super::TrapCode;

/// The version that is printed, and the newest that is read.
const VERSION: u64 = 1;

/// The priority of a constructor or destructor that states none.
const DEFAULT_PRIORITY: u32 = 65535;

const TRAP_NAMES: [(&str, TrapCode); 3] = [
    ("division_by_zero", TrapCode::DIVISION_BY_ZERO),
    ("overflow", TrapCode::OVERFLOW),
    ("stack_overflow", TrapCode::STACK_OVERFLOW),
];

/// Whether a name that holds this byte can go without quotes.
#[inline]
fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$')
}

/// The masks of a float type's sign, exponent and fraction.
fn float_fields(ty: super::Type) -> [u64; 3] {
    let sign = 1 << (ty.bits() - 1);
    let fraction = (1 << if ty == super::Type::F32 { 23 } else { 52 }) - 1;
    [sign, (sign - 1) & !fraction, fraction]
}
