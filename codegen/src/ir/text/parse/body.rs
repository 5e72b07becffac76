//! A function's body: its labels, its names, and the way from a verifier's fault back to the text.
//!
//! A first walk over the lines makes the blocks and notes each value's stated type. The second can then
//! give a type to every operand, even one whose definition comes later.

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::lexer::{Kind, Lexer, Result, Token};
use super::{Globals, Header};
use crate::SourceError;
use crate::entity::{Entity, EntityVec};
use crate::ir::limits::{MAX_BLOCKS, MAX_VALUES, too_large};
use crate::ir::verify::{Fault, find_fault};
use crate::ir::{
    Block, Builder, Constant, Function, Inlining, Opcode, Personality, Place, Position, Type, Value,
};

/// Skips a body and its `}`, and gives the number of lines that start with a name. Each of those is a value, as is each
/// instruction, so most functions that have too many are refused here, before anything is built.
pub(super) fn skim(lexer: &mut Lexer<'_>, origin: usize, brace: usize) -> Result<usize> {
    let (mut named, mut unnamed) = (0, 0);
    while !lexer.eat("}")? {
        match lexer.token.kind {
            Kind::End => return Err(lexer.unclosed(brace)),
            Kind::Local => named += 1,
            Kind::Word if Opcode::from_name(lexer.token.as_str()).is_some() => {
                // A label may have an opcode's name.
                unnamed += usize::from(!matches!(lexer.peek()?.text, b":" | b"("));
            }
            _ => {}
        }
        if named + unnamed > MAX_VALUES {
            return Err(lexer.error(origin, too_large("values", MAX_VALUES)));
        }
        lexer.skip_line()?;
        lexer.skip_newlines()?;
    }
    Ok(named)
}

pub(super) fn parse(header: &Header<'_>, globals: &Globals) -> Result<Function> {
    let mut parser = BodyParser {
        lexer: header.body,
        builder: Builder::new(header.name.clone(), header.signature.clone()),
        globals,
        header,
        locals: FxHashMap::with_capacity_and_hasher(header.params.len() + header.names, FxBuildHasher),
        labels: FxHashMap::default(),
        blocks: EntityVec::filled(1, BlockInfo { origin: header.origin, params: Vec::new() }),
        constants: FxHashMap::default(),
        origins: Vec::new(),
    };
    for (index, &name) in header.params.iter().enumerate() {
        parser.declare(name, Local::Defined(parser.builder.param(index)))?;
    }
    parser.lexer.skip_newlines()?;
    let start = parser.lexer;
    parser.survey()?;
    parser.lexer = start;
    while !parser.lexer.is("}") {
        parser.line()?;
        parser.check_size()?;
        parser.lexer.end_line()?;
    }
    parser.finish()
}

#[derive(Clone, Copy)]
pub(super) enum Local {
    /// Its definition is still to come, and states this type.
    Ahead(Option<Type>),
    /// Its definition is still to come, and this placeholder stands for it.
    Awaited(Value),
    Defined(Value),
}

#[derive(Clone)]
pub(super) struct BlockInfo {
    origin: usize,
    pub params: Vec<Type>,
}

/// `%name` or `%name: type`, left of an `=`.
pub(super) type Definition<'a> = (Token<'a>, Option<Type>);

struct Label<'a> {
    name: Token<'a>,
    cold: bool,
    params: Vec<(Token<'a>, Type)>,
}

pub(super) struct BodyParser<'a> {
    pub lexer: Lexer<'a>,
    pub builder: Builder,
    pub globals: &'a Globals,
    pub header: &'a Header<'a>,
    pub locals: FxHashMap<&'a [u8], Local>,
    pub labels: FxHashMap<&'a [u8], Block>,
    pub blocks: EntityVec<Block, BlockInfo>,
    pub constants: FxHashMap<(Type, Constant), Value>,
    /// The first value that each instruction's line made, and where its opcode stands.
    origins: Vec<(Value, usize)>,
}

impl<'a> BodyParser<'a> {
    fn survey(&mut self) -> Result<()> {
        let mut before_code = true;
        while !self.lexer.is("}") {
            if let Some(label) = self.label()? {
                self.declare_block(label, before_code)?;
                before_code = false;
            }
            for (name, ty) in self.definitions()? {
                self.declare(name, Local::Ahead(ty))?;
            }
            before_code &= Opcode::from_name(self.lexer.token.as_str()).is_none_or(Opcode::is_constant);
            self.check_size()?;
            self.lexer.skip_line()?;
            self.lexer.skip_newlines()?;
        }
        Ok(())
    }

    /// Stops at the line that goes past a limit, however much text follows.
    #[inline]
    fn check_size(&self) -> Result<()> {
        let values = self.builder.next_value().index().max(self.locals.len());
        let (what, limit) = match () {
            () if values > MAX_VALUES => ("values", MAX_VALUES),
            () if self.blocks.len() > MAX_BLOCKS => ("blocks", MAX_BLOCKS),
            () => return Ok(()),
        };
        Err(self.lexer.error(self.header.origin, too_large(what, limit)))
    }

    fn declare(&mut self, name: Token<'a>, local: Local) -> Result<()> {
        match self.locals.insert(name.text, local) {
            None => Ok(()),
            Some(_) => Err(self.lexer.error(name.offset, format!("{name} is already defined"))),
        }
    }

    fn declare_block(&mut self, Label { name, cold, params }: Label<'a>, is_entry: bool) -> Result<()> {
        let info = BlockInfo { origin: name.offset, params: params.iter().map(|&(_, ty)| ty).collect() };
        let block = if is_entry {
            if !params.is_empty() {
                let message =
                    "the first block takes the function's parameters; start with a `jump` to this one";
                return Err(self.lexer.error(name.offset, message));
            }
            self.blocks[Function::ENTRY] = info;
            Function::ENTRY
        } else {
            self.blocks.push(info);
            self.builder.block()
        };
        if self.labels.insert(name.text, block).is_some() {
            return Err(self.lexer.error(name.offset, format!("the label {name} is already defined")));
        }
        if cold {
            self.builder.set_cold(block);
        }
        params.into_iter().try_for_each(|(name, ty)| {
            let param = self.builder.block_param(block, ty);
            self.declare(name, Local::Defined(param))
        })
    }

    /// Reads `cold name(params):` if the line starts so.
    fn label(&mut self) -> Result<Option<Label<'a>>> {
        let mut ahead = self.lexer;
        let cold = ahead.is("cold") && ahead.peek()?.kind == Kind::Word && ahead.eat("cold")?;
        if ahead.token.kind != Kind::Word {
            return Ok(None);
        }
        let name = ahead.advance()?;
        // An operand in parentheses starts with a global.
        let has_params = ahead.is("(") && ahead.peek()?.kind != Kind::Global;
        if !(cold || has_params || ahead.is(":")) {
            return Ok(None);
        }
        self.lexer = ahead;
        let mut params = Vec::new();
        if has_params {
            self.lexer.list(|lexer| {
                let name = lexer.expect_kind(Kind::Local, "a parameter such as `%x: i64`")?;
                lexer.expect(":")?;
                lexer.ty().map(|ty| params.push((name, ty)))
            })?;
        }
        self.lexer.expect(":")?;
        Ok(Some(Label { name, cold, params }))
    }

    /// Reads `%a: type, %b =` if the line starts so.
    fn definitions(&mut self) -> Result<SmallVec<[Definition<'a>; 2]>> {
        let mut definitions = SmallVec::new();
        while self.lexer.token.kind == Kind::Local {
            let name = self.lexer.advance()?;
            definitions.push((name, self.lexer.eat(":")?.then(|| self.lexer.ty()).transpose()?));
            if !self.lexer.eat(",")? {
                self.lexer.expect("=")?;
                break;
            }
            if self.lexer.token.kind != Kind::Local {
                return Err(self.lexer.expected("a name that starts with `%`"));
            }
        }
        Ok(definitions)
    }

    fn line(&mut self) -> Result<()> {
        if let Some(label) = self.label()? {
            self.builder.switch_to(self.labels[label.name.text]);
            if self.lexer.at_line_end() {
                return Ok(());
            }
        }
        let definitions = self.definitions()?;
        let word = self.lexer.expect_kind(Kind::Word, "an instruction or a label")?;
        self.origins.push((self.builder.next_value(), word.offset));
        let stated = definitions.first().and_then(|&(_, ty)| ty);
        let first = match word.text {
            b"const" => Some(self.named_constant(stated)?),
            b"slot" => Some(self.builder.stack_slot(self.lexer.integer("a size")?, self.lexer.alignment(8)?)),
            b"root_slot" => Some(self.builder.root_slot(self.lexer.integer("a number of roots")?)),
            b"position" | b"source" | b"inline" | b"personality" => self.directive(word).map(|()| None)?,
            _ => self.instruction(word, stated)?,
        };
        self.define(word, &definitions, first)
    }

    fn directive(&mut self, word: Token<'a>) -> Result<()> {
        match word.text {
            b"position" => {
                let line = self.lexer.integer("a line")?;
                let column = if self.lexer.eat(":")? { self.lexer.integer("a column")? } else { 0 };
                self.builder.set_position(Position { line, column });
            }
            b"inline" => {
                self.builder.set_inlining(self.lexer.choice(
                    "a policy",
                    Inlining::ALL,
                    Inlining::from_name,
                )?);
            }
            b"source" => {
                let file = self.lexer.expect_kind(Kind::String, "a file's name in quotes")?;
                self.builder.set_source_file(self.lexer.name(file)?);
            }
            _ if self.lexer.eat("fettle")? => self.builder.set_personality(Personality::Fettle),
            _ => {
                let token = self.lexer.expect_kind(Kind::Global, "`fettle` or a function's name")?;
                let (name, _) = self.globals.addressable(&self.lexer, token)?;
                self.builder.set_personality(Personality::Named(name.clone()));
            }
        }
        Ok(())
    }

    /// Names a line's results, which run from `first` to the newest value. They may all go unnamed.
    fn define(
        &mut self,
        word: Token<'a>,
        definitions: &[Definition<'a>],
        first: Option<Value>,
    ) -> Result<()> {
        let Some(&(first_name, _)) = definitions.first() else { return Ok(()) };
        let count = match first {
            Some(_) if word.text == b"const" => 1,
            Some(first) => self.builder.next_value().index() - first.index(),
            None => 0,
        };
        let Some(first) = first.filter(|_| count == definitions.len()) else {
            let message =
                format!("{word} has {count} result(s) here, and the line names {}", definitions.len());
            return Err(self.lexer.error(first_name.offset, message));
        };
        for (index, &(name, stated)) in definitions.iter().enumerate() {
            let value = Value::new(first.index() + index);
            if let Some((stated, actual)) = stated.zip(self.builder.type_of(value))
                && stated != actual
            {
                return Err(self.lexer.error(name.offset, format!("{name} has type {actual}, not {stated}")));
            }
            if let Some(Local::Awaited(placeholder)) = self.locals.insert(name.text, Local::Defined(value)) {
                self.builder.resolve(placeholder, value);
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Function> {
        let spare = Builder::new(self.header.name.clone(), self.header.signature.clone());
        let function = std::mem::replace(&mut self.builder, spare)
            .finish_unverified()
            .map_err(|error| self.lexer.error(self.origin(error.place()), error.message()))?;
        find_fault(&function).map_err(|fault| self.explain(&fault))?;
        Ok(function)
    }

    fn origin(&self, place: Place) -> usize {
        match place {
            Place::Function => self.header.origin,
            Place::Block(block) => self.blocks[block].origin,
            Place::Inst(inst) => {
                let after = self.origins.partition_point(|&(first, _)| first <= inst);
                self.origins[..after].last().map_or(self.header.origin, |&(_, offset)| offset)
            }
        }
    }

    /// Points at the operand at fault if the line names it, and else at the line.
    #[cold]
    fn explain(&self, fault: &Fault) -> SourceError {
        let origin = self.origin(fault.place);
        let Some(operand) = fault.operand else { return self.lexer.error(origin, &fault.message) };
        let is_operand = |token: &Token<'_>| matches!(self.locals.get(token.text), Some(&Local::Defined(value)) if value == operand);
        let mut lexer = self.header.body;
        while lexer.token.offset < origin && lexer.advance().is_ok() {}
        let mut line = lexer;
        let end = line.skip_line().map_or(origin, |()| line.token.offset);
        let tokens = std::iter::from_fn(|| lexer.advance().ok()).take_while(|token| token.offset < end);
        // Of two mentions the later is likelier at fault, as in `store %x, [%x]`.
        match tokens.filter(is_operand).last() {
            Some(token) => self.lexer.error(token.offset, format!("{token} {}", fault.message)),
            None => self.lexer.error(origin, format!("a constant {}", fault.message)),
        }
    }
}
