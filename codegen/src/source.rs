//! Input text, and errors that point into it.

use std::sync::Arc;

/// The bytes of an input file and the name that errors call it by. Cloning one is cheap.
#[derive(Clone)]
pub struct Source {
    name: Arc<str>,
    bytes: Arc<dyn AsRef<[u8]> + Send + Sync>,
}

impl Source {
    /// Wraps a `String`, a `Vec<u8>`, a mapped file or the like.
    pub fn new(name: &str, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { name: name.into(), bytes: Arc::new(bytes) }
    }

    /// The name that errors call it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text, less any byte-order mark. Offsets count from here.
    pub fn bytes(&self) -> &[u8] {
        let bytes = (*self.bytes).as_ref();
        bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)
    }

    /// An error at a byte offset.
    #[cold]
    #[doc(hidden)]
    pub fn error(&self, offset: usize, message: impl Into<String>) -> SourceError {
        let bytes = self.bytes();
        let (before, after) = bytes.split_at(offset.min(bytes.len()));
        let is_line_end =
            |&at: &usize| matches!(bytes[at], b'\n' | b'\r') && !bytes[at..].starts_with(b"\r\n");
        let line_start = (0..before.len()).rfind(is_line_end).map_or(0, |end| end + 1);
        let line_ends = match before.contains(&b'\r') {
            true => (0..before.len()).filter(is_line_end).count(),
            // The place may lie a hundred megabytes in, and this loop is vectorised.
            false => before.iter().filter(|&&byte| byte == b'\n').count(),
        };
        let line_end = after.iter().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(after.len());
        let left: Vec<char> = String::from_utf8_lossy(&before[line_start..]).chars().collect();
        let right = String::from_utf8_lossy(&after[..line_end]);

        let mut excerpt = String::from(if left.len() > CONTEXT_CHARS { "..." } else { "" });
        excerpt.extend(left[left.len().saturating_sub(CONTEXT_CHARS)..].iter().copied().map(printable));
        let excerpt_offset = excerpt.len();
        let mut rest = right.chars();
        excerpt.extend(rest.by_ref().take(CONTEXT_CHARS).map(printable));
        excerpt.push_str(if rest.next().is_some() { "..." } else { "" });

        SourceError(Box::new(Details {
            file: self.name.clone(),
            line: line_ends + 1,
            column: left.len() + 1,
            excerpt,
            excerpt_offset,
            message: shorten(&message.into()),
        }))
    }
}

/// How much of a line an error shows on each side of its place.
const CONTEXT_CHARS: usize = 60;
/// Messages quote names from the input, which can be of any length.
const MESSAGE_CHARS: usize = 400;

/// Keeps the input from steering a terminal.
fn printable(c: char) -> char {
    match c {
        '\t' => ' ',
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    }
}

fn shorten(message: &str) -> String {
    let chars: Vec<char> = message.chars().map(printable).collect();
    if chars.len() <= MESSAGE_CHARS {
        return chars.into_iter().collect();
    }
    let (head, tail) = (&chars[..MESSAGE_CHARS / 2], &chars[chars.len() - MESSAGE_CHARS / 2..]);
    head.iter().chain(&['.'; 3]).chain(tail).collect()
}

impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Source({:?})", self.name)
    }
}

/// Why a reader that was given a limit stopped.
#[derive(Debug)]
pub enum ReadError {
    /// The text is at fault.
    Invalid(SourceError),
    /// It defines more functions than were allowed.
    TooManyFunctions(SourceError),
}

impl ReadError {
    pub(crate) fn too_many_functions(source: &Source, offset: usize, most: usize) -> Self {
        let message = format!("the file has more than {most} functions, which is all that the limit allows");
        Self::TooManyFunctions(source.error(offset, message))
    }

    pub(crate) fn into_inner(self) -> SourceError {
        let (Self::Invalid(error) | Self::TooManyFunctions(error)) = self;
        error
    }
}

impl From<SourceError> for ReadError {
    fn from(error: SourceError) -> Self {
        Self::Invalid(error)
    }
}

/// A fault in input text. It prints as `file:line:column: cause`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}:{}:{}: {}", .0.file, .0.line, .0.column, .0.message)]
pub struct SourceError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    file: Arc<str>,
    line: usize,
    column: usize,
    excerpt: String,
    excerpt_offset: usize,
    message: String,
}

impl SourceError {
    /// The name of the input.
    pub fn file(&self) -> &str {
        &self.0.file
    }

    /// The line, from 1.
    pub fn line(&self) -> usize {
        self.0.line
    }

    /// The column in characters, from 1.
    pub fn column(&self) -> usize {
        self.0.column
    }

    /// The line's text, shortened if long, and the byte offset of the fault within it.
    pub fn excerpt(&self) -> (&str, usize) {
        (&self.0.excerpt, self.0.excerpt_offset)
    }

    /// The cause, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }
}
