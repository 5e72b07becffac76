//! What one source file defines and needs: the readers' output, and the engine's input.

use std::sync::Arc;

use super::limits::MAX_INNER_ZEROS;
use super::{Function, Name, Signature};
use crate::Architecture;
use crate::source::{Source, SourceError};

/// The functions and data of one file. Each name is defined or imported once, and every name that
/// the file uses is one of them. An `origin` is a byte offset into [`Unit::source`].
#[derive(Clone, Debug)]
pub struct Unit {
    /// The text that it was read from.
    pub source: Source,
    /// The architecture that its layouts and calls assume, if it assumes one.
    pub architecture: Option<Architecture>,
    /// The functions that it defines.
    pub functions: Vec<FunctionDefinition>,
    /// The data that it defines.
    pub data: Vec<DataDefinition>,
    /// Second names for its definitions.
    pub aliases: Vec<Alias>,
    /// What it takes from elsewhere. Names of run-time helpers that a reader adds need no entry.
    pub imports: Vec<Import>,
    /// Functions to run before `main`, the lowest priority first.
    pub constructors: Vec<Initializer>,
    /// Functions to run at exit, the highest priority first.
    pub destructors: Vec<Initializer>,
}

impl Unit {
    /// A unit that defines nothing yet.
    pub fn new(source: Source) -> Self {
        Self {
            source,
            architecture: None,
            functions: Vec::new(),
            data: Vec::new(),
            aliases: Vec::new(),
            imports: Vec::new(),
            constructors: Vec::new(),
            destructors: Vec::new(),
        }
    }
}

/// Who can refer to a definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// Only its own unit.
    Private,
    /// Anyone. A second public definition is an error.
    Public,
    /// Anyone, but a public or an earlier weak definition wins.
    Weak,
}

/// A function that a [`Unit`] defines.
#[derive(Clone, Debug)]
pub struct FunctionDefinition {
    /// Its name.
    pub name: Name,
    /// Who can refer to it.
    pub linkage: Linkage,
    /// What it takes and gives.
    pub signature: Signature,
    /// Its instructions.
    pub body: Body,
    /// Where it is defined.
    pub origin: usize,
}

/// A function's instructions, or the means to read them when they are needed.
#[derive(Clone)]
pub enum Body {
    /// Read and verified.
    Ready(Arc<Function>),
    /// The body with this index in a reader that has so far only skimmed it.
    Deferred(Arc<dyn BodyReader>, usize),
}

/// Reads function bodies on demand, from any thread.
pub trait BodyReader: Send + Sync {
    /// Reads and verifies one body.
    fn read(&self, index: usize) -> Result<Function, SourceError>;
}

impl Body {
    /// The verified function. A deferred body is read anew each time.
    pub fn get(&self) -> Result<Arc<Function>, SourceError> {
        match self {
            Self::Ready(function) => Ok(Arc::clone(function)),
            Self::Deferred(reader, index) => reader.read(*index).map(Arc::new),
        }
    }
}

impl std::fmt::Debug for Body {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Ready(function) => function.fmt(f),
            Self::Deferred(_, index) => write!(f, "Deferred({index})"),
        }
    }
}

/// A data object that a [`Unit`] defines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataDefinition {
    /// Its name.
    pub name: Name,
    /// Who can refer to it.
    pub linkage: Linkage,
    /// Its size in bytes.
    pub size: u64,
    /// Its alignment in bytes, a power of two.
    pub align: u32,
    /// Whether the program may write it.
    pub writable: bool,
    /// Whether each thread has its own copy.
    pub thread_local: bool,
    /// Its first bytes. The rest are zero.
    pub bytes: Vec<u8>,
    /// Addresses to store over those bytes.
    pub relocations: Vec<DataRelocation>,
    /// Where it is defined.
    pub origin: usize,
}

/// Counts the zeros that a reader has had to fill in, over a whole file.
#[derive(Clone, Copy, Default)]
pub(crate) struct InnerZeros(u64);

impl InnerZeros {
    /// Extends the first bytes of some data as far as `offset`, unless they reach it already.
    pub fn fill(&mut self, bytes: &mut Vec<u8>, offset: u64) -> Result<(), String> {
        let zeros = offset.saturating_sub(bytes.len() as u64);
        self.0 += zeros;
        if self.0 > MAX_INNER_ZEROS {
            return Err(format!(
                "a file's data can have at most {MAX_INNER_ZEROS} zeros that other bytes follow"
            ));
        }
        bytes.resize(bytes.len() + zeros as usize, 0);
        Ok(())
    }
}

/// Stores `target + addend - relative_to` in data, little-endian.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataRelocation {
    /// The byte offset within the object.
    pub offset: u64,
    /// 1, 2, 4 or 8 bytes. A difference must fit them as a signed number; an address is truncated.
    pub width: u8,
    /// The symbol whose address is added.
    pub target: Name,
    /// The symbol whose address is subtracted, if any.
    pub relative_to: Option<Name>,
    /// The constant part.
    pub addend: i64,
}

/// A second name for a function, or for a place in data, of the same [`Unit`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alias {
    /// The new name.
    pub name: Name,
    /// Who can refer to it.
    pub linkage: Linkage,
    /// The definition, which is not itself an alias.
    pub target: Name,
    /// The offset into it.
    pub offset: i64,
    /// Where it is defined.
    pub origin: usize,
}

/// A name that a [`Unit`] uses and does not define.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    /// The name.
    pub name: Name,
    /// Whether its address is null, and no error, if nothing defines it.
    pub weak: bool,
    /// Whether it is a thread-local.
    pub thread_local: bool,
    /// Where it is declared.
    pub origin: usize,
}

/// A constructor or destructor: a C function with no parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Initializer {
    /// Its rank among the others; 65535 is the usual.
    pub priority: u32,
    /// The function's name.
    pub function: Name,
}
