//! Instructions, by their formats in the opcode table.

use super::body::BodyParser;
use super::lexer::{Result, Token};
use super::operand::{Operand, Operands, Values};
use crate::ir::text::implied::{self, Implied};
use crate::ir::{AtomicOp, FloatCondition, Format, IntCondition, Node, Opcode, Ordering, Type, Value};

impl<'a> BodyParser<'a> {
    /// Reads what follows the opcode `word`, and gives the first result. `stated` is that result's type.
    pub(super) fn instruction(&mut self, word: Token<'a>, stated: Option<Type>) -> Result<Option<Value>> {
        let Some(opcode) =
            Opcode::from_name(word.as_str()).filter(|opcode| opcode.format() != Format::Floating)
        else {
            return Err(self.lexer.error(word.offset, format!("{word} is no instruction")));
        };
        if self.builder.is_terminated() {
            return Err(self
                .lexer
                .error(word.offset, format!("{word} follows a terminator, and needs a label")));
        }
        let lexer = &mut self.lexer;
        let variant = match opcode.format() {
            Format::IntCompare => {
                lexer.choice("a condition", IntCondition::ALL, IntCondition::from_name)? as u8
            }
            Format::FloatCompare => {
                lexer.choice("a condition", FloatCondition::ALL, FloatCondition::from_name)? as u8
            }
            Format::AtomicRmw => lexer.choice("an operation", AtomicOp::ALL, AtomicOp::from_name)? as u8,
            _ => 0,
        };
        let (operands, shared) = self.listed_operands(opcode, stated)?;
        if let Format::InlineCache
        | Format::Embedded
        | Format::Poll
        | Format::Entry
        | Format::Assume
        | Format::Exit = opcode.format()
        {
            return self.speculation(opcode, &operands);
        }
        if opcode.is_terminator()
            || matches!(opcode.format(), Format::Call | Format::LandingPad | Format::TrapIf)
        {
            return self.control(opcode, &operands);
        }

        let needs_type =
            matches!(opcode.format(), Format::Convert | Format::Load | Format::AtomicLoad | Format::VaArg);
        let ty = match implied::result(opcode) {
            Implied::Fixed(ty) => Some(ty),
            Implied::Shared => shared,
            _ if needs_type && stated.is_none() => {
                let message = format!("{word} needs its result's type, as in `%x: i64 = {opcode}`");
                return Err(self.lexer.error(word.offset, message));
            }
            _ => stated.filter(|_| needs_type),
        };
        let node = self.attributes(Node::new(opcode, ty, &operands).with_flags(variant, 0))?;
        let inst = self.builder.push(node);
        match opcode.format() {
            Format::Overflow => _ = self.builder.push_result(Type::I8),
            Format::Fixed(_, &[_, second]) => _ = self.builder.push_result(second),
            _ => {}
        }
        Ok(ty.map(|_| inst))
    }

    /// Reads the operands that commas separate, and finds the instruction's `T`.
    fn listed_operands(&mut self, opcode: Opcode, stated: Option<Type>) -> Result<(Values, Option<Type>)> {
        let mut operands = Operands::new();
        let mut shared = None;
        for index in 0..implied::listed_operands(opcode) {
            if index > 0 {
                self.lexer.expect(",")?;
            }
            let operand = self.operand()?;
            if let (Operand::Value(value), Implied::Shared) = (operand, implied::operand(opcode, index)) {
                shared = shared.or(self.builder.type_of(value));
            }
            operands.push(operand);
        }
        let shared = shared.or(stated.filter(|_| implied::result(opcode) == Implied::Shared));
        let values = operands.into_iter().enumerate().map(|(index, operand)| {
            let ty = match implied::operand(opcode, index) {
                Implied::Shared | Implied::Count => shared,
                Implied::Fixed(ty) => Some(ty),
                Implied::Nothing => None,
            };
            self.value(operand, ty)
        });
        Ok((values.collect::<Result<_>>()?, shared))
    }

    /// Completes `node` with what follows its listed operands.
    fn attributes(&mut self, node: Node) -> Result<Node> {
        Ok(match node.opcode.format() {
            Format::Load | Format::Store => self.access(node)?,
            Format::AtomicLoad | Format::AtomicStore | Format::AtomicRmw | Format::AtomicCas => {
                self.atomic(node)?
            }
            Format::Fence => node.with_flags(self.ordering()? as u8, 0),
            Format::StackAlloc => node.with_immediate(self.lexer.alignment(16)?),
            Format::StackCheck => node.with_immediate(self.lexer.integer::<i32>("an offset")? as u32),
            Format::ThreadLocal => {
                let token = self.lexer.global()?;
                let (name, global) = self.globals.find(&self.lexer, token)?;
                if !global.thread_local {
                    return Err(self.lexer.error(token.offset, format!("{token} is not a thread-local")));
                }
                node.with_immediate(self.builder.shared_symbol(name).0)
            }
            _ if implied::has_check(node.opcode) => node.with_flags(self.lexer.eat("unchecked")?.into(), 0),
            _ => node,
        })
    }

    fn access(&mut self, node: Node) -> Result<Node> {
        let stored = (node.opcode == Opcode::Store).then_some(node.args[0]);
        if stored.is_some() {
            self.lexer.expect(",")?;
        }
        let mut address = self.address()?.with_volatile(self.lexer.eat("volatile")?);
        if self.lexer.eat("alias")? {
            address = address.with_alias_class(self.lexer.integer("an alias class")?);
        }
        Ok(Node::access(node.ty, stored, address))
    }

    fn atomic(&mut self, mut node: Node) -> Result<Node> {
        let base_index = implied::listed_operands(node.opcode);
        if base_index > 0 {
            self.lexer.expect(",")?;
        }
        let offset = self.lexer.token.offset;
        let address = self.address()?;
        if address.index().is_some() {
            return Err(self.lexer.error(offset, "the address of an atomic operation takes no index"));
        }
        node.args[base_index] = address.base();
        let operation = node.flags[0];
        Ok(node.with_flags(self.ordering()? as u8, operation).with_immediate(address.offset() as u32))
    }

    fn ordering(&mut self) -> Result<Ordering> {
        self.lexer.choice("an ordering", Ordering::ALL, Ordering::from_name)
    }
}
