//! Writes a function. Values are numbered in the order in which they are written, so the text does
//! not depend on the order in which they were built.

use std::fmt::{self, Display, Formatter};

use rustc_hash::FxHashMap;

use super::flag;
use super::spelling::{commas, displacement, global, number, quoted, signature};
use crate::entity::{EntityVec, Groups};
use crate::ir::limits::MAX_BLOCKS;
use crate::ir::text::TRAP_NAMES;
use crate::ir::text::implied::{self, Implied};
use crate::ir::{
    Address, Block, Case, Clause, Constant, Edge, Format, Function, Inlining, Opcode, Personality, Position,
    Signature, Site, SlotKind, Tag, TagId, TrapCode, Type, Value,
};

/// The function as `.fet` text, without the lines that a file needs around it.
impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        FunctionPrinter::new(self, &FxHashMap::default()).write(f, &self.name)
    }
}

pub(super) struct FunctionPrinter<'a> {
    function: &'a Function,
    /// The signatures that the file declares, which a call need not repeat.
    declared: &'a FxHashMap<&'a str, &'a Signature>,
    numbers: EntityVec<Value, u32>,
}

impl<'a> FunctionPrinter<'a> {
    pub fn new(function: &'a Function, declared: &'a FxHashMap<&'a str, &'a Signature>) -> Self {
        let mut numbers = EntityVec::filled(function.value_count(), 0);
        let defined = function.blocks().flat_map(|block| {
            let results = function.insts(block).iter().flat_map(|&inst| function.results(inst));
            function.params(block).iter().copied().chain(results)
        });
        defined.zip(0..).for_each(|(value, number)| numbers[value] = number);
        Self { function, declared, numbers }
    }

    pub fn write(&self, f: &mut Formatter<'_>, name: &str) -> fmt::Result {
        let function = self.function;
        writeln!(f, "function {}{} {{", global(name), signature(&function.signature, true))?;
        if let Some(file) = function.source_file() {
            writeln!(f, "    source {}", quoted(file.as_bytes()))?;
        }
        if function.inlining() != Inlining::Auto {
            writeln!(f, "    inline {}", function.inlining())?;
        }
        match function.personality() {
            Some(Personality::Fettle) => writeln!(f, "    personality fettle")?,
            Some(Personality::Named(name)) => writeln!(f, "    personality {}", global(name))?,
            None => {}
        }
        for (index, slot) in function.slots().iter().enumerate() {
            match slot.kind {
                SlotKind::Roots => writeln!(f, "    %s{index} = root_slot {}", slot.size / 8)?,
                _ => writeln!(f, "    %s{index} = slot {} align {}", slot.size, slot.align)?,
            }
        }
        let mut position = Position::default();
        for block in function.blocks() {
            self.label(f, block)?;
            for &inst in function.insts(block) {
                if std::mem::replace(&mut position, function.position(inst)) != position {
                    writeln!(f, "    position {}:{}", position.line, position.column)?;
                }
                self.instruction(f, block, inst)?;
            }
        }
        writeln!(f, "}}")
    }

    fn label(&self, f: &mut Formatter<'_>, block: Block) -> fmt::Result {
        let cold = if self.function.is_cold(block) { "cold " } else { "" };
        match self.function.params(block) {
            _ if block == Function::ENTRY && cold.is_empty() => Ok(()),
            params @ [_, ..] if block != Function::ENTRY => {
                writeln!(
                    f,
                    "{cold}{block}({}):",
                    fmt::from_fn(|f| self.definitions(f, params.iter().copied()))
                )
            }
            _ => writeln!(f, "{cold}{block}:"),
        }
    }

    fn definitions(&self, f: &mut Formatter<'_>, values: impl Iterator<Item = Value>) -> fmt::Result {
        commas(f, values, |f, value| write!(f, "%{}: {}", self.numbers[value], self.function.ty(value)))
    }

    fn instruction(&self, f: &mut Formatter<'_>, block: Block, inst: Value) -> fmt::Result {
        let node = self.function.node(inst);
        f.write_str("    ")?;
        self.definitions(f, self.function.results(inst))?;
        write!(f, "{}{}", if node.ty().is_some() { " = " } else { "" }, self.opcode(inst))?;
        match node.opcode().format() {
            Format::IntCompare => write!(f, " {}", node.int_condition())?,
            Format::FloatCompare => write!(f, " {}", node.float_condition())?,
            Format::AtomicRmw => write!(f, " {}", node.atomic_op())?,
            _ => {}
        }
        self.listed_operands(f, inst)?;
        self.attributes(f, inst)?;
        self.edges(f, inst, self.function.edges(block))?;
        writeln!(f)
    }

    fn listed_operands(&self, f: &mut Formatter<'_>, inst: Value) -> fmt::Result {
        let function = self.function;
        let opcode = function.node(inst).opcode();
        let listed = &function.operands(inst)[..implied::listed_operands(opcode)];
        let shows_type = |&(index, &value): &(usize, &Value)| {
            implied::operand(opcode, index) == Implied::Shared
                && function.node(value).opcode() != Opcode::Const
        };
        let shared = match implied::result(opcode) {
            Implied::Shared => Some(function.ty(inst)),
            _ => listed.iter().enumerate().find(shows_type).map(|(_, &value)| function.ty(value)),
        };
        f.write_str(if listed.is_empty() { "" } else { " " })?;
        commas(f, listed.iter().enumerate(), |f, (index, &value)| {
            let ty = match implied::operand(opcode, index) {
                Implied::Shared | Implied::Count => shared,
                Implied::Fixed(ty) => Some(ty),
                Implied::Nothing => None,
            };
            self.operand(value, ty).fmt(f)
        })
    }

    fn attributes(&self, f: &mut Formatter<'_>, inst: Value) -> fmt::Result {
        let (node, operands) = (self.function.node(inst), self.function.operands(inst));
        let listed = implied::listed_operands(node.opcode());
        let comma = if listed > 0 { "," } else { "" };
        match node.opcode().format() {
            Format::Load | Format::Store => write!(f, "{comma} {}", self.address(node.address())),
            Format::AtomicLoad | Format::AtomicStore | Format::AtomicRmw | Format::AtomicCas => {
                let address = Address::new(operands[listed], node.offset());
                write!(f, "{comma} {} {}", self.address(address), node.ordering())
            }
            Format::Fence => write!(f, " {}", node.ordering()),
            Format::StackAlloc => write!(f, " align {}", node.align()),
            Format::StackCheck | Format::Poll => write!(f, " {}", node.offset()),
            Format::InlineCache | Format::Embedded | Format::Entry | Format::Exit => self.site(f, inst),
            Format::ThreadLocal | Format::Assume => {
                write!(f, " {}", global(self.function.symbol_name(node.symbol())))
            }
            Format::Trap | Format::TrapIf => write!(f, "{comma} {}", trap_code(node.trap_code())),
            Format::Call => self.call(f, inst),
            Format::LandingPad => write!(f, " {}", self.clauses(inst)),
            Format::Return if !operands.is_empty() => write!(f, " {}", self.typed_by_place(operands)),
            _ => flag("unchecked", implied::has_check(node.opcode()) && node.is_unchecked()).fmt(f),
        }
    }

    fn edges(&self, f: &mut Formatter<'_>, inst: Value, edges: &[Edge]) -> fmt::Result {
        let separators: &[&str] = match self.function.node(inst).opcode() {
            Opcode::Switch | Opcode::IndirectBranch => return self.table(f, inst, edges),
            Opcode::Jump => &[" "],
            Opcode::Branch | Opcode::Assume => &[", ", ", "],
            Opcode::Invoke => &[" to ", " unwind "],
            Opcode::Throw => &[" unwind "],
            _ => &[],
        };
        separators
            .iter()
            .zip(edges)
            .try_for_each(|(separator, edge)| write!(f, "{separator}{}", self.edge(edge)))
    }

    /// A branch on an index into a label table may have a case that is no block address. It is printed as a
    /// `switch`, so that it can be read back: any default will do, since no other index is defined.
    fn opcode(&self, inst: Value) -> Opcode {
        let is_address = |case: &Case| (1..=MAX_BLOCKS as u64).contains(&case.value);
        match self.function.node(inst).opcode() {
            Opcode::IndirectBranch
                if self.function.optimized.is_some() && !self.function.cases(inst).iter().all(is_address) =>
            {
                Opcode::Switch
            }
            opcode => opcode,
        }
    }

    fn table(&self, f: &mut Formatter<'_>, inst: Value, edges: &[Edge]) -> fmt::Result {
        let ty = self.function.ty(self.function.operands(inst)[0]);
        let has_default = self.opcode(inst) == Opcode::Switch;
        let cases = self.function.cases(inst).iter().map(|case| (case.edge as usize, Some(case.value)));
        let entries = Groups::new(edges.len(), has_default.then_some((0, None)).into_iter().chain(cases));
        writeln!(f, " {{")?;
        // Folding a label table leaves no case for a target that the table lacks.
        for (index, edge) in edges.iter().enumerate().filter(|&(index, _)| !entries.get(index).is_empty()) {
            f.write_str("        ")?;
            commas(f, entries.get(index), |f, entry| match *entry {
                Some(value) => number(ty, value).fmt(f),
                None => f.write_str("default"),
            })?;
            writeln!(f, ": {}", self.edge(edge))?;
        }
        f.write_str("    }")
    }

    fn edge(&self, edge: &Edge) -> impl Display {
        fmt::from_fn(move |f| match self.function.edge_args(edge) {
            [] => write!(f, "{}", edge.target()),
            args => write!(f, "{}({})", edge.target(), self.typed_by_place(args)),
        })
    }

    fn call(&self, f: &mut Formatter<'_>, inst: Value) -> fmt::Result {
        let (operands, signature) = (self.function.operands(inst), self.function.call_signature(inst));
        write!(
            f,
            " {}({})",
            self.operand(operands[0], Some(Type::I64)),
            self.typed_by_place(&operands[1..])
        )?;
        let is_declared = matches!(self.function.node(operands[0]).constant(), Some(Constant::Symbol(symbol, 0))
            if self.declared.get(&**self.function.symbol_name(symbol)) == Some(&signature));
        if !is_declared {
            write!(f, " as {signature}")?;
        }
        flag("no_collection", !self.function.collects(inst) && !self.function.returns_twice(inst)).fmt(f)?;
        flag("returns_twice", self.function.returns_twice(inst)).fmt(f)
    }

    fn site(&self, f: &mut Formatter<'_>, inst: Value) -> fmt::Result {
        match &self.function.sites()[self.function.site_index(inst)] {
            Site::InlineCache(id) => write!(f, ", {id}"),
            Site::Embedded(bits) => write!(f, " {}", number(Type::Ref, *bits)),
            Site::Entry { id, types } => {
                write!(f, " {id}({})", fmt::from_fn(|f| commas(f, types.iter(), |f, ty| ty.fmt(f))))
            }
            Site::Exit { id, is_linkable, .. } => {
                write!(f, " {id}(")?;
                commas(f, &self.function.operands(inst)[1..], |f, &value| self.operand(value, None).fmt(f))?;
                write!(f, "){}", flag("linkable", *is_linkable))
            }
            Site::Poll => Ok(()),
        }
    }

    fn clauses(&self, inst: Value) -> impl Display {
        fmt::from_fn(move |f| {
            commas(f, self.function.clauses(inst), |f, clause| match clause {
                Clause::Cleanup => f.write_str("cleanup"),
                Clause::Catch(tag) => write!(f, "catch {}", self.tag(*tag)),
                Clause::Filter(tags) => {
                    write!(f, "filter({})", fmt::from_fn(|f| commas(f, tags, |f, &tag| self.tag(tag).fmt(f))))
                }
            })
        })
    }

    fn tag(&self, tag: TagId) -> impl Display {
        fmt::from_fn(move |f| match self.function.tag(tag) {
            Tag::Any => f.write_str("any"),
            Tag::Number(number) => write!(f, "{number}"),
            Tag::Symbol(name) => global(name).fmt(f),
        })
    }

    fn address(&self, address: Address) -> impl Display {
        fmt::from_fn(move |f| {
            write!(f, "[{}", self.operand(address.base(), Some(Type::I64)))?;
            match address.index() {
                Some((index, 0)) => write!(f, " + {}", self.operand(index, None))?,
                Some((index, shift)) => write!(f, " + {} * {}", self.operand(index, None), 1 << shift)?,
                None => {}
            }
            write!(
                f,
                "{}]{}",
                displacement(address.offset().into()),
                flag("volatile", address.is_volatile())
            )?;
            if address.alias_class() == 0 { Ok(()) } else { write!(f, " alias {}", address.alias_class()) }
        })
    }

    /// Operands whose types a signature or a block's parameters state.
    fn typed_by_place(&self, values: &[Value]) -> impl Display {
        fmt::from_fn(move |f| {
            commas(f, values, |f, &value| self.operand(value, Some(self.function.ty(value))).fmt(f))
        })
    }

    /// A number states its type unless that is `implied`.
    fn operand(&self, value: Value, implied: Option<Type>) -> impl Display {
        let ty = self.function.ty(value);
        fmt::from_fn(move |f| match self.function.node(value).constant() {
            None => write!(f, "%{}", self.numbers[value]),
            Some(Constant::Bits(bits)) if implied == Some(ty) => number(ty, bits).fmt(f),
            Some(Constant::Bits(bits)) => write!(f, "{ty} {}", number(ty, bits)),
            Some(Constant::Symbol(symbol, 0)) => global(self.function.symbol_name(symbol)).fmt(f),
            Some(Constant::Symbol(symbol, offset)) => {
                write!(f, "({}{})", global(self.function.symbol_name(symbol)), displacement(offset))
            }
            Some(Constant::Slot(slot)) => write!(f, "%{slot}"),
            Some(Constant::Selector(tag)) => write!(f, "selector {}", self.tag(tag)),
        })
    }
}

fn trap_code(code: TrapCode) -> impl Display {
    fmt::from_fn(move |f| match (TRAP_NAMES.iter().find(|&&(_, named)| named == code), code.as_user()) {
        (Some((name, _)), _) => f.write_str(name),
        (None, Some(user)) => write!(f, "user {user}"),
        (None, None) => write!(f, "{}", code.number()),
    })
}
