//! Turns IR into WebAssembly's instructions, on registers.
//!
//! A register has one of WebAssembly's types, so an `i8` or `i16` is held in an `i32`, and so is an `i64` whose
//! upper half nothing reads or that was extended from 32 bits. [`Held`] says what is known of the other bits, and
//! each use asks for the form that it needs. Whatever turns out to be unused is dropped later.

mod calls;
mod control;
mod exceptions;
mod float;
mod frame;
mod integer;
mod memory;
mod widths;

use rustc_hash::FxHashMap;

use self::frame::Frame;
use self::widths::{Arguments, Widths};
use super::function::{Inst, Reg, RegData, WasmBlock, WasmFunction};
use super::link::Linker;
use super::ops::Numeric::{self, *};
use super::ops::{Op, carrier};
use crate::analysis::{BlockOrder, Dominators, Predecessors};
use crate::entity::{EntityVec, Span};
use crate::ir::Type::{self, I8, I16, I32, I64};
use crate::ir::{Block, Constant, Format, Function, IntCondition, IrError, Opcode, Place, Value};
use crate::opt::{Linked, Referent};

/// From so many reads of an `i64`'s low half on, a local for it takes less room than wrapping at each.
const MIN_SHARED_WRAPS: u32 = 5;

pub(super) fn select(linked: &Linked, linker: &mut Linker<'_>) -> Result<WasmFunction, IrError> {
    let source = &*linked.body;
    let mut order = BlockOrder::default();
    order.compute(source);
    let arguments = Arguments::new(source, &order);
    let mut selector = Selector {
        source,
        referents: &linked.referents,
        linker,
        output: WasmFunction::default(),
        block: Function::ENTRY,
        origin: Function::ENTRY,
        dominators: Dominators::new(source, &Predecessors::new(source)),
        widths: Widths::new(source, &arguments),
        held: EntityVec::filled(source.value_count(), None),
        low_halves: EntityVec::filled(source.value_count(), None),
        sums: FxHashMap::default(),
        exceptions: FxHashMap::default(),
        frame: Frame::new(source)?,
    };
    selector.trace_exceptions(&order, &arguments)?;
    source.blocks().for_each(|block| selector.declare_block(block));
    selector.enter();
    for &block in order.blocks() {
        (selector.block, selector.origin) = (block, block);
        source.params(block).iter().for_each(|&param| selector.keep_low_half(param));
        for &inst in source.insts(block) {
            selector.select(inst)?;
            if !source.node(inst).opcode.is_terminator() {
                selector.keep_low_half(inst);
            }
        }
    }
    Ok(selector.output)
}

/// The register that has a value, or its low bits.
#[derive(Clone, Copy)]
struct Held {
    reg: Reg,
    extension: Extension,
}

/// How the wider of a register and its value follows from the narrower.
#[derive(Clone, Copy, PartialEq)]
enum Extension {
    Unknown,
    Zero,
    Sign,
}

/// A base, an index with its shift, and a number.
type Terms = (Value, Option<(Value, u8)>, i32);

struct Selector<'a, 'u> {
    source: &'a Function,
    referents: &'a [Referent],
    linker: &'a mut Linker<'u>,
    output: WasmFunction,
    /// The block that is being written, and the IR's block that it is for.
    block: Block,
    origin: Block,
    dominators: Dominators,
    widths: Widths,
    held: EntityVec<Value, Option<Held>>,
    low_halves: EntityVec<Value, Option<Reg>>,
    /// The latest sum of some terms, with the block that has it.
    sums: FxHashMap<Terms, (Reg, Block)>,
    /// The tag and payload of each value that is an exception.
    exceptions: FxHashMap<Value, [Reg; 2]>,
    frame: Frame,
}

impl Selector<'_, '_> {
    fn declare_block(&mut self, block: Block) {
        let mut contents = WasmBlock { is_cold: self.source.is_cold(block), ..WasmBlock::default() };
        for &param in self.source.params(block) {
            let is_own = block != Function::ENTRY;
            let reg =
                self.reg(if is_own { self.working_type(param) } else { carrier(self.source.ty(param)) });
            // Edges pass narrow integers zero-extended. A host may pass anything.
            let is_clean = is_own && self.source.ty(param).bits() < 32;
            self.define_as(param, reg, if is_clean { Extension::Zero } else { Extension::Unknown });
            contents.params.push(reg);
            contents.params.extend(self.exceptions.get(&param).into_iter().flatten().copied());
        }
        contents.params.extend(self.pad_params(block));
        self.output.blocks.push(contents);
    }

    fn select(&mut self, inst: Value) -> Result<(), IrError> {
        let opcode = self.source.node(inst).opcode;
        match (opcode, opcode.format()) {
            (_, Format::IntUnary | Format::IntBinary) => self.arithmetic(inst),
            (_, Format::Shift) => self.shift(inst),
            (_, Format::Division) => self.division(inst),
            (_, Format::Overflow) => self.overflow(inst),
            (_, Format::IntCompare) => self.compare(inst),
            (Opcode::ZExt | Opcode::SExt | Opcode::Trunc | Opcode::RefToInt | Opcode::IntToRef, _) => {
                self.resize(inst)
            }
            (_, Format::FloatUnary | Format::FloatBinary | Format::FloatTernary | Format::Convert) => {
                self.float(inst)
            }
            (_, Format::FloatCompare) => self.compare_floats(inst),
            (_, Format::Select) => self.selection(inst),
            (_, Format::Load | Format::Store) => self.access(inst),
            (_, Format::AtomicLoad | Format::AtomicStore | Format::AtomicRmw | Format::AtomicCas) => {
                self.atomic(inst)
            }
            (Opcode::Fence, _) => {}
            (Opcode::MemCopy | Opcode::MemMove | Opcode::MemSet, _) => self.bulk(inst),
            (Opcode::ThreadLocal, _) => {
                let address = self.symbol(self.source.node(inst).symbol(), 0);
                self.define_as(inst, address, Extension::Zero);
            }
            (Opcode::StackAlloc | Opcode::StackSave | Opcode::StackRestore | Opcode::StackExhausted, _) => {
                self.stack(inst)
            }
            (Opcode::VaStart | Opcode::VaCopy | Opcode::VaArg, _) => self.variadic(inst),
            (_, Format::Call) => return self.call(inst),
            (Opcode::LandingPad | Opcode::Catch | Opcode::Throw | Opcode::Resume, _) => self.exception(inst),
            _ => self.control(inst),
        }
        Ok(())
    }

    fn selection(&mut self, inst: Value) {
        let ([condition, a, b], ty) = (self.source.node(inst).args, self.working_type(inst));
        let operands = [self.working(a, ty), self.working(b, ty), self.condition(condition)];
        let result = self.select_between(operands);
        self.define_as(inst, result, self.zero_if(inst, self.is_clean(a) && self.is_clean(b)));
        self.select_exception(inst, operands[2]);
    }

    fn refuse(&self, inst: Value, message: impl Into<String>) -> IrError {
        IrError::new(self.source, Place::Inst(inst), message)
    }
}

/// Making instructions. These have hundreds of callers, and are kept out of line to keep the library small.
impl Selector<'_, '_> {
    fn reg(&mut self, ty: Type) -> Reg {
        self.output.regs.push(RegData { ty, constant: None })
    }

    fn ty(&self, reg: Reg) -> Type {
        self.output.regs[reg].ty
    }

    #[inline(never)]
    fn number(&mut self, ty: Type, bits: u64) -> Reg {
        self.output.regs.push(RegData { ty, constant: Some(Op::Const(ty, ty.truncate(bits))) })
    }

    fn bits(&self, reg: Reg) -> Option<u64> {
        if let Some(Op::Const(_, bits)) = self.output.regs[reg].constant { Some(bits) } else { None }
    }

    /// Adds an instruction, and gives the first of its results, which are consecutive.
    #[inline(never)]
    fn inst(&mut self, op: Op, operands: &[Reg], results: &[Type]) -> Reg {
        let operands = Span::append(&mut self.output.operand_pool, operands.iter().copied());
        let results =
            Span::append(&mut self.output.regs, results.iter().map(|&ty| RegData { ty, constant: None }));
        self.output.blocks[self.block].insts.push(Inst { op, operands, results });
        Reg(results.start)
    }

    #[inline(never)]
    fn effect(&mut self, op: Op, operands: &[Reg]) {
        self.inst(op, operands, &[]);
    }

    #[inline(never)]
    fn unary(&mut self, numeric: Numeric, a: Reg) -> Reg {
        self.inst(Op::Numeric(numeric, self.ty(a)), &[a], &[numeric.result(self.ty(a))])
    }

    #[inline(never)]
    fn binary(&mut self, numeric: Numeric, a: Reg, b: Reg) -> Reg {
        self.inst(Op::Numeric(numeric, self.ty(a)), &[a, b], &[numeric.result(self.ty(a))])
    }

    /// An operation on an integer and a number.
    fn with(&mut self, numeric: Numeric, a: Reg, bits: u64) -> Reg {
        match (numeric, self.bits(a)) {
            (Add | Shl, _) if self.ty(a).truncate(bits) == 0 => a,
            (Add, Some(known)) => self.number(self.ty(a), known.wrapping_add(bits)),
            (And, Some(known)) => self.number(self.ty(a), known & bits),
            _ => {
                let b = self.number(self.ty(a), bits);
                self.binary(numeric, a, b)
            }
        }
    }

    /// The first operand if the third is not zero, else the second.
    #[inline(never)]
    fn select_between(&mut self, operands: [Reg; 3]) -> Reg {
        self.inst(Op::Select, &operands, &[self.ty(operands[0])])
    }

    #[inline(never)]
    fn add_block(&mut self) -> Block {
        self.output
            .blocks
            .push(WasmBlock { is_cold: self.source.is_cold(self.origin), ..WasmBlock::default() })
    }
}

/// The forms of a value.
impl Selector<'_, '_> {
    fn define(&mut self, value: Value, reg: Reg) {
        self.define_as(value, reg, Extension::Unknown);
    }

    fn define_as(&mut self, value: Value, reg: Reg, extension: Extension) {
        self.held[value] = Some(Held { reg, extension });
    }

    /// Whether an `i8` or `i16` has zeros above it.
    fn is_clean(&self, value: Value) -> bool {
        self.held[value].is_none_or(|held| held.extension == Extension::Zero)
    }

    /// What is known of a result that, if it is an `i8` or `i16`, may have zeros above it.
    fn zero_if(&self, inst: Value, is_clean: bool) -> Extension {
        if is_clean && self.source.ty(inst).bits() < 32 { Extension::Zero } else { Extension::Unknown }
    }

    /// The narrowest type that has all the bits of a value that are read.
    fn working_type(&self, value: Value) -> Type {
        match carrier(self.source.ty(value)) {
            I64 if !self.widths.is_wide[value] => I32,
            ty => ty,
        }
    }

    /// A constant is made anew for each use.
    fn held(&mut self, value: Value) -> Held {
        let reg = match self.source.node(value).constant() {
            None => return self.held[value].expect("a block is selected after its dominators"),
            Some(Constant::Bits(bits)) => self.number(carrier(self.source.ty(value)), bits),
            Some(Constant::Selector(tag)) => self.selector(tag),
            Some(Constant::Slot(slot)) => self.frame_address(self.frame.slot_offset(slot)),
            Some(Constant::Symbol(symbol, 0)) => self.symbol(symbol, 0),
            // The sum may be beyond 32 bits.
            Some(Constant::Symbol(symbol, offset)) => {
                let start = self.symbol(symbol, 0);
                let start = self.widen(start);
                self.with(Add, start, offset as u64)
            }
        };
        Held { reg, extension: Extension::Zero }
    }

    fn widen(&mut self, reg: Reg) -> Reg {
        match self.bits(reg) {
            Some(bits) => self.number(I64, bits),
            None => self.unary(ExtendU, reg),
        }
    }

    fn keep_low_half(&mut self, value: Value) {
        if self.source.ty(value).is_word() && self.widths.low_reads[value] >= MIN_SHARED_WRAPS {
            self.low_halves[value] = Some(self.low(value));
        }
    }

    /// An `i32` that has an integer's low bits, and anything above them.
    fn low(&mut self, value: Value) -> Reg {
        if let Some(Constant::Symbol(symbol, offset)) = self.source.node(value).constant() {
            return self.symbol(symbol, offset as u32);
        }
        let reg = self.held(value).reg;
        match (self.ty(reg), self.bits(reg)) {
            (I64, Some(bits)) => self.number(I32, bits),
            (I64, None) => self.low_halves[value].unwrap_or_else(|| self.unary(Wrap, reg)),
            _ => reg,
        }
    }

    /// All the bits of any value. An `i8` or `i16` may have anything above them.
    fn whole(&mut self, value: Value) -> Reg {
        let Held { reg, extension } = self.held(value);
        match extension {
            _ if self.ty(reg) == carrier(self.source.ty(value)) => reg,
            Extension::Zero => self.widen(reg),
            Extension::Sign => self.unary(ExtendS, reg),
            Extension::Unknown => unreachable!("the upper half of {value} was taken to be unread"),
        }
    }

    fn working(&mut self, value: Value, ty: Type) -> Reg {
        if ty == I32 { self.low(value) } else { self.whole(value) }
    }

    /// Like [`Self::whole`], with zeros above an `i8` or `i16`.
    fn unsigned(&mut self, value: Value) -> Reg {
        let (reg, ty) = (self.whole(value), self.source.ty(value));
        if self.is_clean(value) { reg } else { self.extend(reg, ty, false) }
    }

    /// Like [`Self::whole`], with its sign above an `i8` or `i16`.
    fn signed(&mut self, value: Value) -> Reg {
        let (reg, ty) = (self.whole(value), self.source.ty(value));
        let is_extended = self.held[value].is_some_and(|held| held.extension == Extension::Sign);
        if is_extended { reg } else { self.extend(reg, ty, true) }
    }

    fn extended(&mut self, value: Value, is_signed: bool) -> Reg {
        if is_signed { self.signed(value) } else { self.unsigned(value) }
    }

    /// Fills what a register has above an `i8` or `i16`.
    fn extend(&mut self, reg: Reg, ty: Type, is_signed: bool) -> Reg {
        match (ty, is_signed, self.bits(reg)) {
            (I8 | I16, false, _) => self.with(And, reg, ty.truncate(u64::MAX)),
            (I8 | I16, true, Some(bits)) => self.number(I32, ty.sign_extend(bits) as u64),
            (I8, true, None) => self.unary(Extend8S, reg),
            (I16, true, None) => self.unary(Extend16S, reg),
            _ => reg,
        }
    }

    /// An `i32` that is zero exactly when an integer is.
    fn condition(&mut self, mut value: Value) -> Reg {
        let node = self.source.node(value);
        if node.opcode == Opcode::ICmp
            && node.int_condition() == IntCondition::Ne
            && self.source.node(node.args[1]).constant() == Some(Constant::Bits(0))
        {
            value = node.args[0];
        }
        let reg = self.unsigned(value);
        if self.ty(reg) == I32 {
            return reg;
        }
        let is_zero = self.unary(Eqz, reg);
        self.unary(Eqz, is_zero)
    }
}
