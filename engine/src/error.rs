//! The one error type of the public API.

use std::fmt::Display;
use std::sync::Arc;

use fettle_codegen::ir::IrError;
use fettle_codegen::{ReadError, Source, SourceError};

/// The result of an engine operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. The engine stays usable after any error. Cloning one is cheap.
#[derive(Clone)]
pub struct Error(Arc<(ErrorKind, Cause)>);

enum Cause {
    Message(String),
    InText(SourceError),
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Text, IR or data is malformed, or is more than the target can compile.
    Invalid,
    /// Nothing defines a name that is used.
    Undefined,
    /// A name or a body is defined twice.
    Duplicate,
    /// A function has no body, and the host supplied none.
    NoBody,
    /// The function was removed.
    Removed,
    /// The build of a cached module asked for that module.
    Cycle,
    /// The system refused memory or executable pages, or is not one that Fettle runs on.
    System,
    /// The host made it with [`Error::host`].
    Host,
    /// The host broke a rule, as by replacing a function that is not replaceable, or ending a pin that it lacks.
    Contract,
    /// More is needed than a [`Limit`](crate::Limit) allows.
    Limit,
}

impl Error {
    /// An error of the host's own, to return from a callback.
    pub fn host(message: impl Display) -> Self {
        Self::new(ErrorKind::Host, message)
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// The file, line and column, if the fault lies in text.
    pub fn in_text(&self) -> Option<&SourceError> {
        match &self.0.1 {
            Cause::InText(error) => Some(error),
            Cause::Message(_) => None,
        }
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Arc::new((kind, Cause::Message(message.to_string()))))
    }

    pub(crate) fn system(error: impl Display) -> Self {
        Self::new(ErrorKind::System, error)
    }

    pub(crate) fn undefined(name: &str) -> Self {
        Self::new(ErrorKind::Undefined, format_args!("undefined symbol {name:?}"))
    }

    pub(crate) fn duplicate(name: &str) -> Self {
        Self::new(ErrorKind::Duplicate, format_args!("{name:?} is already defined in the module"))
    }

    /// Places the error in `source`, unless it has a place, or what it is about came from no text.
    #[cold]
    pub(crate) fn at(self, source: &Source, offset: usize) -> Self {
        match &self.0.1 {
            Cause::Message(message) if !source.bytes().is_empty() => {
                Self(Arc::new((self.kind(), Cause::InText(source.error(offset, message)))))
            }
            _ => self,
        }
    }
}

impl From<SourceError> for Error {
    fn from(error: SourceError) -> Self {
        Self(Arc::new((ErrorKind::Invalid, Cause::InText(error))))
    }
}

#[doc(hidden)]
impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Invalid(error) => error.into(),
            ReadError::TooManyFunctions(error) => Self(Arc::new((ErrorKind::Limit, Cause::InText(error)))),
        }
    }
}

#[doc(hidden)]
impl From<fettle_codegen::HardeningError> for Error {
    fn from(error: fettle_codegen::HardeningError) -> Self {
        Self::new(ErrorKind::Invalid, error)
    }
}

impl From<IrError> for Error {
    fn from(error: IrError) -> Self {
        Self::new(ErrorKind::Invalid, error)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.0.1 {
            Cause::Message(message) => f.write_str(message),
            Cause::InText(error) => error.fmt(f),
        }
    }
}

impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}
