//! Reads one function body, in a single pass.
//!
//! Each instruction is checked and translated as it is met. A value that is used before its definition
//! gets a placeholder. What needs the whole graph waits for the end: the operands of phis, which become
//! arguments of edges, the dominance of definitions over uses, and which blocks are cold.

mod assembly;
mod calls;
mod cold;
mod control;
mod instructions;
mod locals;
mod memory;
mod operands;
mod phis;

use super::lexer::{Lexer, LocalName, line_end};
use super::lower::Lowering;
use super::metadata::Hint;
use super::module::{Definition, Module};
use super::types::{Ty, Types};
use super::{Fault, Parsed, bail};
use crate::ir::limits::{MAX_VALUES, too_large};
use crate::ir::verify::{find_fault_except_dominance, verify};
use crate::ir::{Block, Builder, Function, Personality, Place, Value};

/// A typical instruction's share of the text, for sizing arrays.
const BYTES_PER_INSTRUCTION: usize = 48;

pub(super) fn read(module: &Module, definition: &Definition) -> Parsed<Function> {
    if has_too_many_results(&module.source.bytes()[definition.body.clone()]) {
        return Err(Fault::new(definition.origin, too_large("values", MAX_VALUES)));
    }
    let mut body = Body::new(module, definition, false);
    if let Err(fault) = body.read_blocks() {
        if !body.lacks_prologue {
            return Err(fault);
        }
        body = Body::new(module, definition, true);
        body.read_blocks()?;
    }
    body.finish()
}

/// Counts the lines that start with a name, which takes a tenth of the time that reading them would. The last
/// instruction has none.
fn has_too_many_results(body: &[u8]) -> bool {
    let precedes_name = |&end: &usize| body[end + 1..].iter().find(|&&byte| byte != b' ') == Some(&b'%');
    body.len() > MAX_VALUES * "%0=\n".len()
        && memchr::memchr_iter(b'\n', body).filter(precedes_name).nth(MAX_VALUES - 1).is_some()
}

struct Body<'s> {
    module: &'s Module,
    definition: &'s Definition,
    lexer: Lexer<'s>,
    lower: Lowering<'s>,
    locals: locals::Locals<'s>,
    graph: control::Graph<'s>,
    phis: phis::Phis<'s>,
    /// The block for the text's first one. If that is not the entry, the entry is a prologue: it stays
    /// open to the end, for those constants of phis that take instructions to compute.
    first_block: Block,
    /// Whether such a constant was met with no prologue. That is so rare that the body is read again.
    lacks_prologue: bool,
    /// The first value and the offset of each instruction, to place the IR verifier's errors.
    origins: Vec<(Value, usize)>,
    /// How many constants the one that is being read lies within.
    constant_depth: usize,
    /// The last `llvm.expect`: a value and what it is likely to be.
    expectation: Option<(Value, u64)>,
}

impl<'s> Body<'s> {
    fn new(module: &'s Module, definition: &'s Definition, has_prologue: bool) -> Self {
        let instructions = (definition.body.len() / BYTES_PER_INSTRUCTION).min(MAX_VALUES);
        let mut builder = Builder::new(definition.name.clone(), definition.interface.signature.clone());
        builder.reserve(instructions);
        builder.set_inlining(definition.inlining);
        let first_block = if has_prologue { builder.block() } else { Function::ENTRY };
        let types = Types::new(&module.types, module.target.wide_int_align);
        Self {
            module,
            definition,
            lexer: Lexer::new(module.source.bytes(), definition.body.start),
            lower: Lowering::new(builder, types, module.target.architecture),
            locals: locals::Locals::new(instructions, definition.body.len()),
            graph: control::Graph::default(),
            phis: phis::Phis::default(),
            first_block,
            lacks_prologue: false,
            origins: Vec::with_capacity(instructions),
            constant_depth: 0,
            expectation: None,
        }
    }

    fn lexer_at(&self, offset: usize) -> Lexer<'s> {
        Lexer::new(self.lexer.text(), offset)
    }

    fn read_blocks(&mut self) -> Parsed<()> {
        self.read_header()?;
        self.lexer.expect(b'{')?;
        self.start_first_block()?;
        loop {
            while !self.read_instruction()? {}
            while self.lexer.eat_word("uselistorder") {
                self.lexer.move_to(line_end(self.lexer.text(), self.lexer.offset()));
            }
            if self.lexer.peek() == b'}' {
                return Ok(());
            }
            self.start_block()?;
        }
    }

    fn read_header(&mut self) -> Parsed<()> {
        let Definition { interface, param_names, personality, origin, .. } = self.definition;
        if let Some(offset) = *personality {
            let routine = self.module.globals.parse(&mut self.lexer_at(offset))?;
            self.lower.b.set_personality(Personality::Named(routine.name.clone()));
        }
        self.lower.start_block(self.first_block);
        let values = self.lower.receive_params(&interface.prototype, &interface.signature);
        for (value, &offset) in values.into_iter().zip(param_names) {
            let name = offset.map(|offset| self.lexer_at(offset).local_name()).transpose()?;
            self.define(name, value, offset.unwrap_or(*origin))?;
        }
        Ok(())
    }

    /// Gives whether it ended its block.
    #[inline]
    fn read_instruction(&mut self) -> Parsed<bool> {
        let start = self.lexer.offset();
        let mut name: Option<LocalName<'s>> = None;
        if self.lexer.peek() == b'%' {
            name = Some(self.lexer.local_name()?);
            self.lexer.expect(b'=')?;
        } else if self.lexer.eat(b'#') {
            return self.skip_debug_record().map(|()| false);
        }
        let (first_value, opcode) = (self.lower.b.next_value(), self.lexer);
        self.origins.push((first_value, start));
        self.lower.start_instruction();
        let value = self.instruction()?;
        if let Some(refusal) = self.lower.refusal.take() {
            return Err(Fault::new(start, refusal));
        }
        self.check_size(start)?;
        match name {
            _ if value.ty != Ty::VOID => self.define(name, value, start)?,
            Some(name) => bail!(start, "the instruction has no result that `{name}` could name"),
            None => {}
        }
        let is_terminator = self.lower.b.is_terminated();
        while self.lexer.eat(b',') {
            match self.module.metadata.attachment(&mut self.lexer)? {
                Hint::BranchWeights(weights) if is_terminator => self.graph.weigh_last_edges(weights),
                &Hint::AliasClass(class) if matches!(opcode.peek_word(), b"load" | b"store") => {
                    self.lower.b.set_alias_class_since(first_value, class);
                }
                _ => {}
            }
        }
        Ok(is_terminator)
    }

    #[inline]
    fn check_size(&self, offset: usize) -> Parsed<()> {
        if self.lower.size() > MAX_VALUES {
            return Err(Fault::new(offset, too_large("values", MAX_VALUES)));
        }
        Ok(())
    }

    fn skip_debug_record(&mut self) -> Parsed<()> {
        if !self.lexer.peek_word().starts_with(b"dbg_") {
            return Err(self.lexer.expected("a debug record"));
        }
        self.lexer.word();
        self.lexer.skip_group()
    }

    fn finish(mut self) -> Parsed<Function> {
        self.check_labels()?;
        self.connect_phis()?;
        self.graph.mark_cold_blocks(&mut self.lower.b);
        if self.first_block != Function::ENTRY {
            self.lower.b.switch_to(Function::ENTRY);
            self.lower.b.jump(self.first_block);
        }
        self.locals.resolve_early_uses()?;

        let Self { lower, locals, origins, definition, lexer, .. } = self;
        let fault = |place, message: &str| {
            let before = |inst| &origins[..origins.partition_point(|&(first, _)| first <= inst)];
            let origin = if let Place::Inst(inst) = place { before(inst).last() } else { None };
            Fault::new(origin.map_or(definition.origin, |&(_, offset)| offset), message)
        };
        let function = lower.b.finish_unverified().map_err(|error| fault(error.place(), error.message()))?;
        locals.check_dominance(&function, lexer.text())?;
        find_fault_except_dominance(&function).map_err(|found| match found.operand {
            Some(_) => fault(found.place, &format!("an operand {}", found.message)),
            None => fault(found.place, &found.message),
        })?;
        debug_assert_eq!(verify(&function), Ok(()), "translation keeps definitions above their uses");
        Ok(function)
    }
}
