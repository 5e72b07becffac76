//! Reads LLVM's `.ll` text.
//!
//! A file is read in three steps. `outline` finds where each top-level entity starts, and jumps over
//! function bodies at the speed of a byte search. `module` then reads the entities in the order that
//! they depend on each other, so nothing is ever patched up later. `body` reads one function when it
//! is asked for, in a single pass with no syntax tree: it checks each instruction as written, and hands
//! it to `lower`, which expresses LLVM's types and operations in the IR's.

mod abi;
mod attributes;
mod body;
mod data;
mod intrinsics;
mod lexer;
mod literal;
mod lower;
mod metadata;
mod module;
mod operator;
mod outline;
mod target;
mod type_syntax;
mod types;

use crate::ir::Unit;
use crate::{Architecture, ReadError, Source, SourceError};

/// The width of an integer type, in bits.
const MAX_INT_BITS: u32 = 4096;
/// The IR values that one vector, struct or array value is split into.
const MAX_PARTS: u32 = 1024;

/// Reads a module that is meant for `architecture`. Function bodies are read when first needed.
pub fn read(source: Source, architecture: Architecture) -> Result<Unit, SourceError> {
    read_within(source, architecture, usize::MAX).map_err(ReadError::into_inner)
}

/// As [`read`], and stops at once where the module defines more functions than this.
pub fn read_within(
    source: Source,
    architecture: Architecture,
    most_functions: usize,
) -> Result<Unit, ReadError> {
    let outline =
        outline::Outline::new(source.bytes(), most_functions).map_err(|fault| fault.locate(&source))?;
    if let Some(offset) = outline.excess {
        return Err(ReadError::too_many_functions(&source, offset, most_functions));
    }
    Ok(module::read(&source, &outline, architecture).map_err(|fault| fault.locate(&source))?)
}

/// The architecture that a module's triple names, if it has one.
pub fn architecture(source: &Source) -> Result<Option<Architecture>, SourceError> {
    target::named_architecture(source.bytes()).map_err(|fault| fault.locate(source))
}

/// An error and its byte offset. It is one word, so that results stay in registers.
#[derive(Debug)]
struct Fault(Box<(usize, String)>);

type Parsed<T> = Result<T, Fault>;

impl Fault {
    #[cold]
    fn new(offset: usize, message: impl Into<String>) -> Self {
        Self(Box::new((offset, message.into())))
    }

    /// Valid LLVM IR that this reader does not take.
    #[cold]
    fn unsupported(offset: usize, feature: impl std::fmt::Display) -> Self {
        Self::new(offset, format!("{feature} is not supported"))
    }

    fn locate(self, source: &Source) -> SourceError {
        let (offset, message) = *self.0;
        source.error(offset, message)
    }
}

/// Returns a [`Fault`] at an offset, with a formatted message.
macro_rules! bail {
    ($offset:expr, $($message:tt)*) => {
        return Err($crate::import::llvm::Fault::new($offset, format!($($message)*)))
    };
}
use bail;

/// Bytes of the input, for a message.
fn show(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}
