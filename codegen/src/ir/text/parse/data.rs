//! Data definitions.

use super::lexer::{Kind, Result};
use super::{FileParser, Global, GlobalKind, Reference};
use crate::ir::limits::MAX_DATA_BYTES;
use crate::ir::{DataDefinition, DataRelocation, Linkage, Name, Type};

impl FileParser<'_> {
    pub(super) fn data(&mut self, linkage: Linkage) -> Result<()> {
        let token = self.declared_name()?;
        let (mut writable, mut thread_local, mut align) = (false, false, 8);
        loop {
            match self.lexer.token.text {
                b"writable" => writable = self.lexer.eat("writable")?,
                b"thread_local" => thread_local = self.lexer.eat("thread_local")?,
                b"align" => align = self.lexer.alignment(align)?,
                _ => break,
            }
        }
        let mut data = DataDefinition {
            name: self.declare(token, Global { kind: GlobalKind::Data, thread_local, signature: None })?,
            linkage,
            size: 0,
            align,
            writable,
            thread_local,
            bytes: Vec::new(),
            relocations: Vec::new(),
            origin: token.offset,
        };
        self.lexer.skip_newlines()?;
        if !self.lexer.eat("{")? {
            return Err(self.lexer.expected("`writable`, `thread_local`, `align` or `{`"));
        }
        self.lexer.skip_newlines()?;
        let mut ty = None;
        while !self.lexer.eat("}")? {
            self.data_item(&mut data, &mut ty)?;
            if self.lexer.eat(",")? {
                self.lexer.skip_newlines()?;
            } else {
                self.lexer.end_line()?;
                ty = None;
            }
        }
        self.unit.data.push(data);
        Ok(())
    }

    /// Reads one item. A number or an address takes the type that was last stated in its list.
    fn data_item(&mut self, data: &mut DataDefinition, ty: &mut Option<Type>) -> Result<()> {
        let offset = self.lexer.token.offset;
        *ty = self.lexer.optional_type()?.or(*ty);
        let length = match (self.lexer.token.kind, *ty) {
            (Kind::String, _) => {
                let token = self.lexer.advance()?;
                self.append(data, &self.lexer.unquote(token)?, offset)?
            }
            _ if self.lexer.eat("zero")? => self.lexer.integer("a number of bytes")?,
            (Kind::Global, Some(ty)) if ty.is_word() => {
                let relocation = self.relocation(data.size, ty)?;
                data.relocations.push(relocation);
                ty.bytes().into()
            }
            (_, Some(ty)) => {
                let literal = self.lexer.literal()?;
                let bytes = u128::from(self.lexer.bits(literal, ty)?).to_le_bytes();
                self.append(data, &bytes[..ty.bytes() as usize], offset)?
            }
            (_, None) => return Err(self.lexer.expected("a string, a type and its values, `zero` or `}`")),
        };
        data.size = data.size.saturating_add(length);
        if data.size > MAX_DATA_BYTES {
            return Err(self.lexer.error(offset, format!("data can have at most {MAX_DATA_BYTES} bytes")));
        }
        Ok(())
    }

    fn append(&mut self, data: &mut DataDefinition, bytes: &[u8], offset: usize) -> Result<u64> {
        self.zeros.fill(&mut data.bytes, data.size).map_err(|message| self.lexer.error(offset, message))?;
        data.bytes.extend_from_slice(bytes);
        Ok(bytes.len() as u64)
    }

    /// Reads `@target - @base + addend`.
    fn relocation(&mut self, offset: u64, ty: Type) -> Result<DataRelocation> {
        let target = self.referenced_name()?;
        let is_relative = self.lexer.is("-") && self.lexer.peek()?.kind == Kind::Global;
        let relative_to =
            is_relative.then(|| self.lexer.advance().and_then(|_| self.referenced_name())).transpose()?;
        Ok(DataRelocation {
            offset,
            width: ty.bytes() as u8,
            target,
            relative_to,
            addend: self.lexer.displacement()?,
        })
    }

    fn referenced_name(&mut self) -> Result<Name> {
        let token = self.lexer.global()?;
        self.references.push(Reference::Address(token));
        self.lexer.name(token)
    }
}
