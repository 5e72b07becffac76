//! The targets. Each native one has the same files, and meets the rest of the compiler at [`Target`].
//!
//! [`Target`]: crate::machine::Target

pub(crate) mod aarch64;
#[cfg(all(test, feature = "disassemble"))]
mod decoding;
#[cfg(feature = "wasm")]
pub mod wasm;
pub(crate) mod x86_64;
