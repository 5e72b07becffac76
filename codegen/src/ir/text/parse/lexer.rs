//! Splits text into tokens.

use std::borrow::Cow;

use crate::ir::text::is_name_byte;
use crate::{Source, SourceError};

pub(super) type Result<T> = std::result::Result<T, SourceError>;

/// The bytes that decide where a line ends.
const SHAPES_LINES: [bool; 256] = {
    let (mut table, mut bytes) = ([false; 256], b"\n\r\";()[]{}".as_slice());
    while let [byte, rest @ ..] = bytes {
        (table[*byte as usize], bytes) = (true, rest);
    }
    table
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// `%name`.
    Local,
    /// `@name` or `@"name"`.
    Global,
    /// Starts with a digit; a sign is a token of its own.
    Number,
    String,
    Punctuation,
    Newline,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a [u8],
    pub offset: usize,
}

impl Token<'_> {
    /// The text of a word, a number or a local, all of which are ASCII.
    pub fn as_str(&self) -> &str {
        std::str::from_utf8(self.text).unwrap_or_default()
    }
}

impl std::fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.kind {
            Kind::Newline => f.write_str("the end of the line"),
            Kind::End => f.write_str("the end of the file"),
            _ => write!(f, "`{}`", String::from_utf8_lossy(self.text)),
        }
    }
}

/// A place in the text and the token that stands there. Copy it to look ahead or to come back.
#[derive(Clone, Copy)]
pub(super) struct Lexer<'a> {
    source: &'a Source,
    bytes: &'a [u8],
    pub token: Token<'a>,
    /// Lines do not end inside parentheses and square brackets.
    open_brackets: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a Source) -> Result<Self> {
        let token = Token { kind: Kind::Newline, text: &[], offset: 0 };
        let mut lexer = Self { source, bytes: source.bytes(), token, open_brackets: 0 };
        lexer.skip_newlines()?;
        Ok(lexer)
    }

    /// Takes the current token.
    pub fn advance(&mut self) -> Result<Token<'a>> {
        let offset = self.skip_blanks(self.token.offset + self.token.text.len());
        let (kind, end) = self.scan(offset)?;
        Ok(std::mem::replace(&mut self.token, Token { kind, text: &self.bytes[offset..end], offset }))
    }

    /// The token after the current one.
    pub fn peek(mut self) -> Result<Token<'a>> {
        self.advance()?;
        Ok(self.token)
    }

    /// Whether the current token is this word or punctuation.
    pub fn is(&self, text: &str) -> bool {
        self.token.text == text.as_bytes()
    }

    /// Takes the current token if it is this word or punctuation.
    pub fn eat(&mut self, text: &str) -> Result<bool> {
        let found = self.is(text);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text)? { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn expect_kind(&mut self, kind: Kind, what: &str) -> Result<Token<'a>> {
        if self.token.kind == kind { self.advance() } else { Err(self.expected(what)) }
    }

    /// Takes a word that names one of `choices`.
    pub fn choice<T: Copy + std::fmt::Display>(
        &mut self,
        what: &str,
        choices: &[T],
        from_name: fn(&str) -> Option<T>,
    ) -> Result<T> {
        let Some(choice) = from_name(self.token.as_str()) else {
            let names: Vec<String> = choices.iter().map(T::to_string).collect();
            return Err(self.expected(&format!("{what} ({})", names.join(", "))));
        };
        self.advance()?;
        Ok(choice)
    }

    /// Reads `(item, ...)`. A comma may follow the last item.
    pub fn list(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.expect("(")?;
        while !self.eat(")")? {
            item(self)?;
            if !self.eat(",")? && !self.is(")") {
                return Err(self.expected("`,` or `)`"));
            }
        }
        Ok(())
    }

    pub fn skip_newlines(&mut self) -> Result<()> {
        while self.token.kind == Kind::Newline {
            self.advance()?;
        }
        Ok(())
    }

    pub fn at_line_end(&self) -> bool {
        matches!(self.token.kind, Kind::Newline | Kind::End) || self.is("}")
    }

    /// Moves to the start of the next line, or to the `}` that closes this one.
    pub fn end_line(&mut self) -> Result<()> {
        if self.at_line_end() { self.skip_newlines() } else { Err(self.expected("the end of the line")) }
    }

    /// Skips to the end of the line, and over any braces that open in it. It makes no tokens, and so finds few faults.
    pub fn skip_line(&mut self) -> Result<()> {
        if self.at_line_end() {
            return Ok(());
        }
        let (mut braces, mut outermost) = (usize::from(self.is("{")), self.token.offset);
        let mut offset = self.token.offset + self.token.text.len();
        loop {
            offset = self.run_end(offset, |byte| !SHAPES_LINES[usize::from(byte)]);
            let Some(&byte) = self.bytes.get(offset) else { break };
            match byte {
                b'"' => offset = self.string_end(offset)? - 1,
                b';' => offset = self.comment_end(offset) - 1,
                b'\n' | b'\r' if braces == 0 && self.open_brackets == 0 => break,
                b'}' if braces == 0 => break,
                b'}' => braces -= 1,
                b'{' if braces == 0 => (braces, outermost) = (1, offset),
                b'{' => braces += 1,
                _ => {}
            }
            self.count_bracket(byte);
            offset += 1;
        }
        if braces > 0 {
            return Err(self.unclosed(outermost));
        }
        self.token = Token { kind: Kind::Punctuation, text: &[], offset };
        self.advance().map(drop)
    }

    #[cold]
    pub fn unclosed(&self, brace: usize) -> SourceError {
        self.error(brace, "this `{` is never closed")
    }

    #[cold]
    pub fn error(&self, offset: usize, message: impl Into<String>) -> SourceError {
        self.source.error(offset, message)
    }

    #[cold]
    pub fn expected(&self, what: &str) -> SourceError {
        self.error(self.token.offset, format!("expected {what}, found {}", self.token))
    }

    /// The bytes that a string or a global stands for.
    pub fn unquote(&self, token: Token<'a>) -> Result<Cow<'a, [u8]>> {
        let (mut rest, end) = match token.text {
            [b'@', b'"', inner @ .., _] | [b'"', inner @ .., _] => {
                (inner, token.offset + token.text.len() - 1)
            }
            bare => return Ok(Cow::Borrowed(&bare[1..])),
        };
        let mut bytes = Vec::with_capacity(rest.len());
        let hex = |digit: u8| char::from(digit).to_digit(16).map(|value| value as u8);
        loop {
            let (byte, length) = match *rest {
                [] => return Ok(Cow::Owned(bytes)),
                [b'\\', b'x', high, low, ..] => {
                    (hex(high).zip(hex(low)).map(|(high, low)| high << 4 | low), 4)
                }
                [b'\\', b'n', ..] => (Some(b'\n'), 2),
                [b'\\', b'r', ..] => (Some(b'\r'), 2),
                [b'\\', b't', ..] => (Some(b'\t'), 2),
                [b'\\', b'0', ..] => (Some(0), 2),
                [b'\\', quoted @ (b'\\' | b'"'), ..] => (Some(quoted), 2),
                [b'\\', ..] => (None, 1),
                [plain, ..] => (Some(plain), 1),
            };
            let message =
                r#"unknown escape; the escapes are \n, \r, \t, \0, \\, \" and \x with two hex digits"#;
            bytes.push(byte.ok_or_else(|| self.error(end - rest.len(), message))?);
            rest = &rest[length..];
        }
    }

    fn skip_blanks(&self, mut offset: usize) -> usize {
        loop {
            match self.bytes.get(offset) {
                Some(b' ' | b'\t') => offset += 1,
                Some(b'\n' | b'\r') if self.open_brackets > 0 => offset += 1,
                Some(b';') => offset = self.comment_end(offset),
                _ => return offset,
            }
        }
    }

    fn comment_end(&self, start: usize) -> usize {
        self.run_end(start, |byte| !matches!(byte, b'\n' | b'\r'))
    }

    #[inline]
    fn count_bracket(&mut self, byte: u8) {
        self.open_brackets = match byte {
            b'(' | b'[' => self.open_brackets + 1,
            b')' | b']' => self.open_brackets.saturating_sub(1),
            b'{' | b'}' => 0,
            _ => self.open_brackets,
        };
    }

    #[inline]
    fn run_end(&self, start: usize, belongs: impl Fn(u8) -> bool) -> usize {
        start + self.bytes[start..].iter().take_while(|&&byte| belongs(byte)).count()
    }

    /// The kind and the end of the token that starts at `start`.
    fn scan(&mut self, start: usize) -> Result<(Kind, usize)> {
        Ok(match self.bytes[start..] {
            [] => (Kind::End, start),
            [b'\n' | b'\r', ..] => (Kind::Newline, start + 1),
            [b'0'..=b'9', ..] => (Kind::Number, self.number_end(start)),
            [b'.', b'.', b'.', ..] => (Kind::Punctuation, start + 3),
            [b'-', b'>', ..] => (Kind::Punctuation, start + 2),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => (Kind::Word, self.run_end(start, is_name_byte)),
            [b'%', first, ..] if is_name_byte(first) => (Kind::Local, self.run_end(start + 1, is_name_byte)),
            [b'@', first, ..] if is_name_byte(first) => (Kind::Global, self.run_end(start + 1, is_name_byte)),
            [b'@', b'"', ..] => (Kind::Global, self.string_end(start + 1)?),
            [sigil @ (b'%' | b'@'), ..] => {
                return Err(self.error(start, format!("a name must follow `{}`", char::from(sigil))));
            }
            [b'"', ..] => (Kind::String, self.string_end(start)?),
            [
                byte @ (b'(' | b')' | b'[' | b']' | b'{' | b'}' | b',' | b':' | b'=' | b'+' | b'-' | b'*'),
                ..,
            ] => {
                self.count_bracket(byte);
                (Kind::Punctuation, start + 1)
            }
            _ => return Err(self.stray_character(start)),
        })
    }

    fn number_end(&self, start: usize) -> usize {
        let end = self.run_end(start, is_name_byte);
        let has_signed_exponent = matches!(self.bytes[end - 1..], [b'e' | b'E', b'+' | b'-', ..])
            && !matches!(self.bytes[start..], [b'0', b'x' | b'X', ..]);
        if has_signed_exponent { self.run_end(end + 1, is_name_byte) } else { end }
    }

    fn string_end(&self, quote: usize) -> Result<usize> {
        let mut offset = quote + 1;
        loop {
            match self.bytes[offset..] {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\', ..] => offset += 2,
                [] | [b'\n' | b'\r', ..] => {
                    return Err(self.error(quote, "the string does not end on its line"));
                }
                _ => offset += 1,
            }
        }
        // Saving a file in another encoding must not change the program unnoticed.
        match std::str::from_utf8(&self.bytes[quote..offset]) {
            Ok(_) => Ok(offset + 1),
            Err(error) => Err(self.stray_character(quote + error.valid_up_to())),
        }
    }

    #[cold]
    fn stray_character(&self, offset: usize) -> SourceError {
        let first = self.bytes[offset..].utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
        let message = match first {
            None | Some('\0') => "the text is not UTF-8".to_owned(),
            Some(c @ ('#' | '/')) => format!("unexpected `{c}`; a comment starts with `;`"),
            Some(c) if c.is_ascii_graphic() => format!("unexpected `{c}`"),
            Some(c) => format!("unexpected character U+{:04X}", u32::from(c)),
        };
        self.error(offset, message)
    }
}
