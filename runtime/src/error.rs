//! What can go wrong in the run time.

use std::io;
use std::path::PathBuf;

/// Why the run time could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A security policy forbids every way of making code executable.
    #[error("the system denies executable memory: {0}")]
    ExecutableMemoryDenied(#[source] io::Error),
    /// The system refused a request, most often for lack of memory.
    #[error("cannot {action}: {cause}")]
    System {
        /// What was being done.
        action: &'static str,
        /// The system's answer.
        #[source]
        cause: io::Error,
    },
    /// A function and its veneers do not fit within the reach of a direct call.
    #[error("a function of {0} bytes is too large to load")]
    CodeTooLarge(usize),
    /// An image describes a field that is not in its bytes, or that cannot be patched.
    #[error("the field at offset {offset} {problem}")]
    BadField {
        /// Where the field was said to be.
        offset: u32,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// No object can have this size and alignment.
    #[error("cannot allocate {size} bytes aligned to {align}")]
    BadLayout {
        /// The size in bytes.
        size: usize,
        /// The alignment in bytes.
        align: usize,
    },
    /// The chosen hardenings cannot work on this machine, or together.
    #[error("{0}")]
    BadHardening(&'static str),
    /// A file for a profiler could not be created.
    #[error("cannot create {}: {cause}", path.display())]
    File {
        /// Where it belongs.
        path: PathBuf,
        /// The system's answer.
        #[source]
        cause: io::Error,
    },
    /// The options ask for something that this system lacks.
    #[error("{0} is not available on this system")]
    Unsupported(&'static str),
    /// A shared library could not be loaded. This is the loader's message, which names it.
    #[error("cannot load a library: {0}")]
    Library(String),
}

impl Error {
    /// Tells a security policy from other reasons why code could not be mapped or written.
    pub(crate) fn code_pages(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::PermissionDenied => Self::ExecutableMemoryDenied(cause),
            _ => Self::System { action: "write code", cause },
        }
    }

    /// For `map_err`: says what the system refused.
    pub(crate) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::System { action, cause }
    }
}
