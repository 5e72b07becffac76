//! Exits, check points, inline caches, entries and what a collector needs.

use super::body::BodyParser;
use super::lexer::Result;
use super::operand::Values;
use crate::ir::{Opcode, SideExit, Type, Value};

impl BodyParser<'_> {
    /// Reads what follows the listed operands, and gives the first result.
    pub(super) fn speculation(&mut self, opcode: Opcode, operands: &[Value]) -> Result<Option<Value>> {
        match opcode {
            Opcode::InlineCache => {
                self.lexer.expect(",")?;
                let id = self.lexer.integer("the cache's number")?;
                return Ok(Some(self.builder.inline_cache(id, operands[0])));
            }
            Opcode::Embedded => {
                let literal = self.lexer.literal()?;
                return Ok(Some(self.builder.embedded(self.lexer.bits(literal, Type::Ref)?)));
            }
            Opcode::Entry => {
                let (id, mut types) = (self.lexer.integer("the entry's number")?, Vec::new());
                self.lexer.list(|lexer| lexer.ty().map(|ty| types.push(ty)))?;
                return Ok(Some(self.builder.entry_test(id, &types)));
            }
            Opcode::Poll => self.builder.poll(self.lexer.integer("an offset")?),
            Opcode::Assume => {
                let token = self.lexer.global()?;
                let assumption = self.builder.shared_symbol(self.globals.addressable(&self.lexer, token)?.0);
                let (valid, invalid) = (self.target_after(",")?, self.target_after(",")?);
                self.builder.check_point(assumption, valid.call(), invalid.call());
            }
            _ => {
                let id = self.lexer.integer("the exit's number")?;
                let values = self.operand_list()?.into_iter().map(|operand| self.value(operand, None));
                let values: Values = values.collect::<Result<_>>()?;
                self.builder.exit(SideExit::new(id, &values).with_linkable(self.lexer.eat("linkable")?));
            }
        }
        Ok(None)
    }
}
