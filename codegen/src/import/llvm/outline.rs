//! Finds a file's top-level entities without parsing them.

use std::ops::Range;

use super::lexer::{Lexer, line_end, string_end};
use super::{Fault, Parsed, bail};

/// The extent of each entity, by kind and in the file's order. One ends where the next starts.
#[derive(Default)]
pub(super) struct Outline {
    /// `target`, `source_filename`, `module asm` and comdats.
    pub settings: Vec<Range<usize>>,
    pub types: Vec<Range<usize>>,
    pub attribute_groups: Vec<Range<usize>>,
    pub metadata: Vec<Range<usize>>,
    /// Variables and aliases.
    pub variables: Vec<Range<usize>>,
    /// Declarations and definitions.
    pub functions: Vec<Range<usize>>,
    /// Where the first definition starts that is one too many. The outline ends there.
    pub excess: Option<usize>,
}

#[derive(Clone, Copy)]
enum Entity {
    Setting,
    Type,
    AttributeGroup,
    Metadata,
    Variable,
    Declaration,
    Definition,
    /// Use-list orders and link-time summaries, which mean nothing here.
    Hint,
}

impl Outline {
    pub fn new(text: &[u8], most_definitions: usize) -> Parsed<Self> {
        if text.starts_with(b"BC\xC0\xDE") || text.starts_with(b"\xDE\xC0\x17\x0B") {
            bail!(0, "this is LLVM bitcode; `llvm-dis` turns it into text that can be read");
        }
        if text.starts_with(b"\xFF\xFE") || text.starts_with(b"\xFE\xFF") {
            bail!(0, "this is UTF-16 text; save it as UTF-8");
        }
        let (mut outline, mut definitions) = (Self::default(), 0);
        let mut lexer = Lexer::new(text, 0);
        while !lexer.at_end() {
            let start = lexer.offset();
            let entity =
                entity_at(lexer).ok_or_else(|| lexer.expected("a top-level entity, such as `define`"))?;
            match entity {
                Entity::Definition if definitions == most_definitions => {
                    return Ok(Self { excess: Some(start), ..outline });
                }
                Entity::Definition => skip_definition(&mut lexer).map(|()| definitions += 1)?,
                _ => skip_lines(&mut lexer)?,
            }
            let list = match entity {
                Entity::Setting => &mut outline.settings,
                Entity::Type => &mut outline.types,
                Entity::AttributeGroup => &mut outline.attribute_groups,
                Entity::Metadata => &mut outline.metadata,
                Entity::Variable => &mut outline.variables,
                Entity::Declaration | Entity::Definition => &mut outline.functions,
                Entity::Hint => continue,
            };
            list.push(start..lexer.offset());
        }
        Ok(outline)
    }
}

/// Reads one entity with `read`, which must take all of it.
pub(super) fn read_entity<'s, T>(
    text: &'s [u8],
    extent: &Range<usize>,
    read: impl FnOnce(&mut Lexer<'s>) -> Parsed<T>,
) -> Parsed<T> {
    let mut lexer = Lexer::new(text, extent.start);
    let result = read(&mut lexer)?;
    match lexer.offset().cmp(&extent.end) {
        std::cmp::Ordering::Equal => Ok(result),
        std::cmp::Ordering::Less => Err(lexer.expected("the end of the line")),
        std::cmp::Ordering::Greater => Err(Fault::new(extent.start, "this entity is incomplete")),
    }
}

fn entity_at(mut lexer: Lexer<'_>) -> Option<Entity> {
    let named = match lexer.peek() {
        b'%' => Entity::Type,
        b'@' => Entity::Variable,
        b'!' => Entity::Metadata,
        b'$' => Entity::Setting,
        b'^' => Entity::Hint,
        _ => {
            return match lexer.word() {
                b"define" => Some(Entity::Definition),
                b"declare" => Some(Entity::Declaration),
                b"attributes" => Some(Entity::AttributeGroup),
                b"target" | b"source_filename" | b"module" => Some(Entity::Setting),
                b"uselistorder" | b"uselistorder_bb" => Some(Entity::Hint),
                _ => None,
            };
        }
    };
    lexer.move_to(lexer.offset() + 1);
    if lexer.word().is_empty() && lexer.peek() == b'"' {
        lexer.raw_string().ok()?;
    }
    (lexer.peek() == b'=').then_some(named)
}

/// Goes to the next line that starts an entity.
fn skip_lines(lexer: &mut Lexer<'_>) -> Parsed<()> {
    let text = lexer.text();
    let mut at = lexer.offset();
    while let Some(length) = text[at..].iter().position(|byte| matches!(byte, b'\n' | b'\r' | b';' | b'"')) {
        at += length;
        if text[at] == b'"' {
            at = string_end(text, at)?;
            continue;
        }
        lexer.move_to(at);
        if entity_at(*lexer).is_some() {
            return Ok(());
        }
        at = lexer.offset();
    }
    lexer.move_to(text.len());
    Ok(())
}

fn skip_definition(lexer: &mut Lexer<'_>) -> Parsed<()> {
    let start = lexer.offset();
    // The result's type may have braces, but nothing does between the parameters and the body.
    while lexer.peek() != b'@' && !lexer.at_end() {
        lexer.skip_group()?;
    }
    let name = lexer.name(b'@')?;
    while lexer.peek() != b'{' {
        if lexer.at_end() {
            return Err(lexer.expected("`{`"));
        }
        lexer.skip_group()?;
    }
    match closing_brace(lexer.text(), lexer.offset())? {
        Some(brace) => lexer.move_to(brace + 1),
        None => bail!(start, "the file ends inside the body of `@{name}`: its `}}` is missing"),
    }
    Ok(())
}

/// The partner of the brace at `open`. Braces and quotes are rare and comments are not, so this looks
/// for the former and only then asks whether they are in a comment.
fn closing_brace(text: &[u8], open: usize) -> Parsed<Option<usize>> {
    let (mut at, mut depth) = (open, 0usize);
    while let Some(length) = memchr::memchr3(b'{', b'}', b'"', &text[at..]) {
        let (skipped, found) = (&text[at..at + length], at + length);
        let line = &skipped[memchr::memrchr2(b'\n', b'\r', skipped).unwrap_or(0)..];
        at = found + 1;
        match text[found] {
            _ if line.contains(&b';') => at = line_end(text, found),
            b'"' => at = string_end(text, found)?,
            b'{' => depth += 1,
            _ if depth == 1 => return Ok(Some(found)),
            _ => depth -= 1,
        }
    }
    Ok(None)
}
