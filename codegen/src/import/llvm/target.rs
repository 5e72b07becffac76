//! Checks that a module's triple and data layout are those of the chosen architecture.

use super::lexer::Lexer;
use super::outline::Outline;
use super::{Fault, Parsed, bail, show};
use crate::Architecture;

/// What the layout of types and the form of calls depend on.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub architecture: Architecture,
    /// The alignment of integers wider than 64 bits.
    pub wide_int_align: u32,
}

/// What a triple stands for, if Fettle has its instructions and its C ABI.
fn architecture(triple: &str) -> Option<Architecture> {
    let (machine, system) = triple.split_once('-').unwrap_or((triple, ""));
    let is_any =
        |names: &[&str]| system.split('-').any(|part| names.iter().any(|name| part.starts_with(name)));
    match (machine, is_any(&["windows", "win32", "mingw"])) {
        _ if is_any(&["apple", "darwin", "macos", "cygwin", "cygnus", "uefi"]) => None,
        ("x86_64" | "amd64", false) => Some(Architecture::X86_64),
        ("x86_64" | "amd64", true) => Some(Architecture::Win64),
        ("aarch64" | "arm64", false) => Some(Architecture::Aarch64),
        _ => None,
    }
}

fn unknown_triple(triple: &str, offset: usize) -> Fault {
    let known = "the 64-bit `x86_64-linux`, `aarch64-linux` or `x86_64-w64-windows-gnu`";
    Fault::new(offset, format!("the module is for `{triple}`; make it for {known}"))
}

pub(super) fn named_architecture(text: &[u8]) -> Parsed<Option<Architecture>> {
    for extent in Outline::new(text, usize::MAX)?.settings {
        let mut lexer = Lexer::new(text, extent.start);
        if lexer.eat_word("target") && lexer.eat_word("triple") && lexer.eat(b'=') {
            let (start, triple) = (lexer.offset(), show(&lexer.string()?).into_owned());
            let named = || architecture(&triple).ok_or_else(|| unknown_triple(&triple, start));
            return (!triple.is_empty()).then(named).transpose();
        }
    }
    Ok(None)
}

impl Target {
    pub fn new(architecture: Architecture) -> Self {
        Self { architecture, wide_int_align: 16 }
    }

    /// Reads a `target`, `source_filename`, `module asm` or comdat line.
    pub fn read_setting(&mut self, lexer: &mut Lexer<'_>) -> Parsed<()> {
        let start = lexer.offset();
        if lexer.peek() == b'$' {
            // A comdat's members are weak, so one copy of each wins without regard to the group.
            lexer.name(b'$')?;
            lexer.expect(b'=')?;
            lexer.expect_word("comdat")?;
            return lexer.skip_group();
        }
        if lexer.eat_word("module") {
            lexer.expect_word("asm")?;
            return match lexer.string()?.trim_ascii() {
                // libstdc++'s headers make such a reference to force a library to be linked.
                text if text.is_empty()
                    || text.starts_with(b".globl ") && !text.contains(&b'\n') && !text.contains(&b';') =>
                {
                    Ok(())
                }
                _ => Err(Fault::unsupported(start, "module-level inline assembly")),
            };
        }
        lexer.eat_word("target");
        let is_setting = |word: &[u8]| matches!(word, b"triple" | b"datalayout" | b"source_filename");
        if !is_setting(lexer.peek_word()) {
            return Err(lexer.expected("`triple` or `datalayout`"));
        }
        let setting = lexer.word();
        lexer.expect(b'=')?;
        let (start, value) = (lexer.offset(), lexer.string()?);
        match setting {
            _ if value.is_empty() => Ok(()),
            b"triple" => self.check_triple(&show(&value), start),
            b"datalayout" => self.read_layout(&show(&value), start),
            _ => Ok(()),
        }
    }

    fn check_triple(&self, triple: &str, offset: usize) -> Parsed<()> {
        if architecture(triple).ok_or_else(|| unknown_triple(triple, offset))? != self.architecture {
            bail!(offset, "the module is for `{triple}`, and the target is {}", self.architecture);
        }
        Ok(())
    }

    fn read_layout(&mut self, layout: &str, offset: usize) -> Parsed<()> {
        self.wide_int_align = 8;
        for specification in layout.split('-') {
            let mut fields = specification.split(':');
            let (subject, value) = (fields.next().unwrap_or(""), fields.next());
            let agrees = match subject {
                "E" => false,
                "p" | "p0" => value == Some("64"),
                "i8" | "i16" | "i32" | "i64" | "f16" | "f32" | "f64" | "f128" | "v64" | "v128" => {
                    value == Some(&subject[1..])
                }
                "f80" => value == Some("128"),
                "i128" if value == Some("128") => {
                    self.wide_int_align = 16;
                    true
                }
                "i128" => value == Some("64"),
                _ => true,
            };
            if !agrees {
                bail!(offset, "the data layout's `{specification}` is not that of {}", self.architecture);
            }
        }
        Ok(())
    }
}
