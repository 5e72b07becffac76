//! Instruction selection: the walk, and all that does not depend on the target.
//!
//! Blocks and instructions are visited last to first, so every use of a value is met before its definition.
//! Asking for a value's operand marks it as needed. An instruction that has no effect, and that is not
//! needed when the walk reaches it, is either dead or has been folded into each of its users, and is
//! skipped. So selection counts no uses and removes dead code on the way.

mod arithmetic;
mod calls;
mod entry;
mod memory;
mod patterns;
mod structs;

use std::marker::PhantomData;

pub(crate) use arithmetic::computed_as;
pub(crate) use patterns::Test;

use super::{
    Assignment, Class, Fixed, MachineBlock, MachineConstant, MachineEdge, MachineFunction, MachineInst,
    Memory, Operand, Reg, RegSet, RegisterInfo, SharedOp, Site, Target,
};
use crate::analysis::BlockOrder;
use crate::entity::{Entity, EntityVec, Span};
use crate::ir::{Block, Effect, Function, IrError, Node, Opcode, Place, Slot, SlotKind, Type, Value};
use crate::reuse::Reuse;
use crate::{Helper, RelocationTarget, Subtarget};

/// The second input of an arithmetic operation.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Input {
    Operand(Operand),
    /// A number, sign-extended from the operation's type.
    Immediate(i64),
}

impl From<Operand> for Input {
    fn from(operand: Operand) -> Self {
        Self::Operand(operand)
    }
}

impl From<i64> for Input {
    fn from(immediate: i64) -> Self {
        Self::Immediate(immediate)
    }
}

/// The memory that selection reuses from one function to the next.
#[derive(Default)]
pub(crate) struct SelectionBuffers {
    needed: EntityVec<Value, bool>,
    slots: EntityVec<Slot, Memory>,
    own: Assignment,
    spare_assignment: Option<Box<Assignment>>,
    fixed: Vec<Fixed>,
    /// The address of each vector that the function receives in memory, with the index of its parameter.
    vector_homes: Vec<(usize, Operand)>,
}

impl SelectionBuffers {
    /// Where each slot of the latest function is: among the locals, or where a virtual register points.
    pub fn slots(&self) -> &[Memory] {
        &self.slots
    }
}

/// Selects one function.
pub(crate) struct Selector<'a, T> {
    pub source: &'a Function,
    pub output: &'a mut MachineFunction,
    pub subtarget: Subtarget,
    registers: &'static RegisterInfo,
    order: &'a BlockOrder,
    /// By edge, if the optimiser has estimated them.
    frequencies: &'a [f32],
    /// Whether any instruction has a position or comes from an inlined call.
    has_origins: bool,
    buffers: &'a mut SelectionBuffers,
    /// The instruction being selected.
    current: Value,
    /// The instructions before it in its block.
    earlier: &'a [Value],
    /// A local for moving the odd-sized parts of structs.
    bounce_buffer: Option<Memory>,
    /// Where the function builds a struct that it returns in registers.
    result_buffer: Option<Memory>,
    may_trap: bool,
    error: Option<IrError>,
    target: PhantomData<T>,
}

/// Turns `source`, whose blocks are in `order`, into `output`.
pub(crate) fn select<T: Target>(
    source: &Function,
    order: &BlockOrder,
    subtarget: Subtarget,
    buffers: &mut SelectionBuffers,
    output: &mut MachineFunction,
) -> Result<(), IrError> {
    output.clear();
    // Room that is not used costs less than growing does.
    output.blocks.restart(order.blocks().len());
    output.insts.restart(2 * source.insts.len());
    output.edges.restart(source.edges.len());
    output.operand_pool.restart(source.value_pool.len());
    output.virtual_count = source.value_count();
    let frequencies = source.optimized.as_ref().map(|optimized| &optimized.frequencies[..]);
    let frequencies = frequencies.filter(|frequencies| frequencies.len() == source.edges.len());
    output.has_frequencies = frequencies.is_some();
    output.has_refs = source.nodes.iter().any(|node| node.ty == Some(Type::Ref))
        || source.slots.iter().any(|slot| slot.kind == SlotKind::Roots);
    buffers.needed.refill(source.value_count(), false);
    buffers.own.clear();
    let refuse = |message: String| IrError::new(source, Place::Function, message);
    T::assign(subtarget, source.signature(), &mut buffers.own).map_err(refuse)?;
    let mut selector = Selector::<T> {
        source,
        output,
        subtarget,
        registers: T::registers(subtarget),
        order,
        frequencies: frequencies.unwrap_or_default(),
        has_origins: !source.positions.is_empty()
            || source.optimized.as_ref().is_some_and(|optimized| !optimized.frames.is_empty()),
        buffers,
        current: Value::NONE,
        earlier: &[],
        bounce_buffer: None,
        result_buffer: None,
        may_trap: false,
        error: None,
        target: PhantomData,
    };
    selector.plan_frame();
    selector.select_blocks();
    if let Some(error) = selector.error {
        return Err(error);
    }
    if output.virtual_count.max(output.constants.len()) > Operand::INDEX_LIMIT {
        return Err(refuse(format!("the function needs more than {} machine values", Operand::INDEX_LIMIT)));
    }
    if output.has_refs {
        super::roots::find_roots(source, output, T::OPS).map_err(refuse)?;
    }
    spread_coldness(output);
    if output.has_frequencies {
        sum_frequencies(output);
    }
    Ok(())
}

/// Makes a block cold if every earlier block that leads to it is.
fn spread_coldness(function: &mut MachineFunction) {
    if !function.blocks.iter().any(|block| block.is_cold) {
        return;
    }
    let mut is_warm = vec![false; function.blocks.len()];
    is_warm[0] = true;
    for (index, block) in function.blocks.iter_mut().enumerate() {
        block.is_cold = index != 0 && (block.is_cold || !is_warm[index]);
        if !block.is_cold {
            block.edges.of(&function.edges).iter().for_each(|edge| is_warm[edge.target as usize] = true);
        }
    }
}

/// A block runs as often as it is left, or if it never is, as often as it is entered.
fn sum_frequencies(function: &mut MachineFunction) {
    function.blocks[0].frequency = 1.0;
    function.edges.iter().for_each(|edge| function.blocks[edge.target as usize].frequency += edge.frequency);
    for block in function.blocks.iter_mut().filter(|block| !block.edges.is_empty()) {
        block.frequency = block.edges.of(&function.edges).iter().map(|edge| edge.frequency).sum();
    }
}

impl<'a, T: Target> Selector<'a, T> {
    fn select_blocks(&mut self) {
        let order = self.order.blocks();
        self.output.blocks.resize(order.len(), MachineBlock::default());
        for (position, &block) in order.iter().enumerate().rev() {
            let start = self.output.insts.len();
            self.select_edges(position, block);
            self.select_body(block);
            self.select_opening(position, block);
            self.output.blocks[position].insts = Span::new(start, self.output.insts.len());
        }
        self.output.insts.reverse();
        let count = self.output.insts.len() as u32;
        for block in &mut self.output.blocks {
            block.insts = Span { start: count - block.insts.end, end: count - block.insts.start };
        }
    }

    fn select_edges(&mut self, position: usize, block: Block) {
        let source = self.source;
        let first = self.output.edges.len();
        for (number, edge) in source.blocks[block].edges.range().zip(source.edges(block)) {
            let target = self.order.position(edge.target);
            let is_backward = target <= position;
            self.output.blocks[target].is_loop_header |= is_backward;
            let start = self.output.operand_pool.len();
            for (&arg, &param) in source.edge_args(edge).iter().zip(source.params(edge.target)) {
                // The uses of a loop header's parameters are yet to be seen.
                let arg =
                    if is_backward || self.is_needed(param) { self.operand(arg) } else { Operand::NONE };
                self.output.operand_pool.push(arg);
            }
            let args = Span::new(start, self.output.operand_pool.len());
            let frequency = self.frequencies.get(number).copied().unwrap_or(0.0);
            self.output.edges.push(MachineEdge {
                target: target as u32,
                args,
                moves: Span::default(),
                frequency,
            });
        }
        self.output.blocks[position].edges = Span::new(first, self.output.edges.len());
    }

    fn select_body(&mut self, block: Block) {
        let source = self.source;
        self.earlier = source.insts(block);
        let start = self.output.insts.len();
        while let [earlier @ .., inst] = self.earlier {
            self.earlier = earlier;
            let node = source.node(*inst);
            if !self.is_needed(*inst) && matches!(node.effect(), Effect::Pure | Effect::Reads) {
                continue;
            }
            self.current = *inst;
            let marker = (self.has_origins && node.opcode != Opcode::Jump).then(|| self.origin_marker(*inst));
            // One marker serves a run of instructions, so it moves up to the earliest.
            if marker.is_some() && self.output.insts[start..].last() == marker.as_ref() {
                self.output.insts.pop();
            }
            self.in_order(|selector| selector.select_inst(*inst, node));
            self.output.insts.extend(marker);
        }
    }

    fn origin_marker(&self, inst: Value) -> MachineInst {
        let position = self.source.position(inst);
        let payloads = [position.line, position.column, self.source.inline_frame(inst)];
        MachineInst::new(SharedOp::Position, Type::I32, payloads.map(Operand::payload))
    }

    /// Selects what happens on entering a block, and describes the block.
    fn select_opening(&mut self, position: usize, block: Block) {
        let source = self.source;
        let predecessor = self.order.sole_predecessor(block);
        let mut landing_pad = None;
        if block == Function::ENTRY {
            self.in_order(Self::receive_parameters);
        } else {
            let params = source.params(block).iter().map(|&param| Self::value_reg(source, param));
            self.output.blocks[position].params = Span::append(&mut self.output.operand_pool, params);
        }
        if !source.pads.is_empty() {
            let first = source.insts(block)[0];
            if source.node(first).opcode == Opcode::LandingPad {
                landing_pad = Some(first);
                self.in_order(|selector| selector.receive_exception(first));
            } else if let Some(invoke) = predecessor.map(|block| source.terminator(block))
                && source.node(invoke).opcode == Opcode::Invoke
            {
                self.in_order(|selector| selector.receive_results(invoke));
            }
        }
        let last = source.node(source.terminator(block)).opcode;

        let output = &mut self.output.blocks[position];
        output.is_cold = source.is_cold(block) || last.gives_up() || landing_pad.is_some();
        output.has_one_predecessor = predecessor.is_some();
        output.landing_pad = landing_pad;
    }

    /// Lets `select` push instructions first to last, though the function is built last to first.
    #[inline]
    fn in_order(&mut self, select: impl FnOnce(&mut Self)) {
        let start = self.output.insts.len();
        select(self);
        if self.output.insts.len() > start + 1 {
            self.output.insts[start..].reverse();
        }
    }

    #[inline]
    fn select_inst(&mut self, inst: Value, node: &'a Node) {
        let [a, b, _] = node.args;
        let plain = |op: SharedOp| MachineInst::new(op, Type::I64, []);
        match node.opcode {
            Opcode::Load => {
                let memory = self.address(node.address());
                self.load(self.source.ty(inst), self.result(inst), memory);
            }
            Opcode::ZExt | Opcode::SExt => self.select_extension(inst, a, node.opcode == Opcode::SExt),
            Opcode::RefToInt | Opcode::IntToRef => {
                let from = self.operand(a);
                self.copy(self.result(inst), from);
            }
            Opcode::SDiv | Opcode::UDiv | Opcode::SRem | Opcode::URem => {
                if !self.divide_by_constant(inst, node) {
                    T::select(self, inst, node);
                }
            }
            Opcode::SMulHigh | Opcode::UMulHigh => self.multiply_high(inst, node),
            Opcode::MemCopy | Opcode::MemMove => self.select_memory_copy(node),
            Opcode::MemSet => self.select_memory_fill(node),
            Opcode::VaCopy => {
                let (to, from) = (self.address(a.into()), self.address(b.into()));
                self.copy_bytes(to, from, T::va_list_bytes(self.subtarget));
            }
            Opcode::ThreadLocal => {
                let word = MachineConstant::Linked(RelocationTarget::ThreadLocal(node.symbol()), 0);
                let word = self.constant(Class::Word, word);
                self.call_helper(Helper::ThreadLocal, &[word], &[self.result(inst)]);
            }
            Opcode::StackAlloc | Opcode::StackSave | Opcode::StackRestore => self.select_stack(inst, node),
            Opcode::FrameAddress if !self.subtarget.is_win64() => {
                self.copy(self.result(inst), self.registers.frame_pointer.into())
            }
            Opcode::Call | Opcode::Invoke => self.select_call(inst, node.opcode),
            Opcode::TailCall => self.select_tail_call(inst),
            Opcode::Return => self.select_return(inst),
            Opcode::Catch | Opcode::Throw | Opcode::Resume => self.select_exception_call(inst, node),
            // `select_opening` defines a pad's results.
            Opcode::LandingPad => {}
            Opcode::Jump => self.push(plain(SharedOp::Jump)),
            Opcode::Assume => self.select_check_point(node),
            Opcode::Switch | Opcode::IndirectBranch => {
                let ty = if self.source.ty(a) == Type::I64 { Type::I64 } else { Type::I32 };
                let operands = [self.temporary(Class::Word), self.extended(a, false, ty)];
                self.push(MachineInst::new(SharedOp::Switch, ty, operands).with_immediate(inst.0 as i32));
            }
            Opcode::Trap => {
                self.may_trap = true;
                self.push(plain(SharedOp::Trap).with_immediate(node.trap_code().number() as i32));
            }
            Opcode::Unreachable => self.push(plain(SharedOp::Unreachable)),
            _ => T::select(self, inst, node),
        }
    }

    fn select_check_point(&mut self, node: &Node) {
        let flag = match self.subtarget.is_patchable() {
            true => Operand::NONE,
            false => self
                .constant(Class::Word, MachineConstant::Linked(RelocationTarget::Symbol(node.symbol()), 0)),
        };
        self.push(
            MachineInst::new(SharedOp::CheckPoint, Type::I8, [flag]).with_immediate(node.immediate as i32),
        );
    }

    fn select_stack(&mut self, inst: Value, node: &Node) {
        let (op, to, from) = match node.opcode {
            Opcode::StackAlloc => (SharedOp::StackAlloc, self.result(inst), self.operand(node.args[0])),
            Opcode::StackSave => (SharedOp::StackSave, self.result(inst), Operand::NONE),
            _ => (SharedOp::StackRestore, Operand::NONE, self.operand(node.args[0])),
        };
        self.output.frame.is_dynamic |= op != SharedOp::StackSave;
        self.push(MachineInst::new(op, Type::I64, [to, from]).with_immediate(node.align() as i32));
    }
}

/// What targets build their selection from.
impl<'a, T: Target> Selector<'a, T> {
    #[inline]
    pub fn push(&mut self, inst: MachineInst) {
        self.output.insts.push(inst);
    }

    /// Adds a conditional branch that leads to a trap.
    pub fn push_trap_branch(&mut self, branch: MachineInst, code: crate::ir::TrapCode) {
        self.may_trap = true;
        self.push(branch.with_immediate(code.number() as i32));
    }

    /// Adds an instruction that has fixed registers, and changes `clobbers` too.
    pub fn push_fixed(
        &mut self,
        inst: MachineInst,
        uses: &[(Operand, Reg)],
        defs: &[(Operand, Reg)],
        clobbers: RegSet,
    ) {
        let fixed = |&(value, reg): &(Operand, Reg)| Fixed { value, reg };
        let site = Site {
            uses: Span::append(&mut self.output.fixed_pool, uses.iter().map(fixed)),
            defs: Span::append(&mut self.output.fixed_pool, defs.iter().map(fixed)),
            clobbers,
            ..Site::default()
        };
        self.push_site(inst, site);
    }

    #[inline]
    fn push_site(&mut self, inst: MachineInst, mut site: Site) {
        for fixed in [site.uses, site.defs].iter().flat_map(|span| span.of(&self.output.fixed_pool)) {
            site.clobbers |= fixed.reg;
        }
        self.push(inst.with_immediate(self.output.sites.len() as i32));
        self.output.sites.push(site);
    }

    #[inline]
    pub fn node(&self, value: Value) -> &'a Node {
        self.source.node(value)
    }

    /// Whether an instruction that has been selected reads the value from a register.
    #[inline]
    pub fn is_needed(&self, value: Value) -> bool {
        self.buffers.needed[value]
    }

    /// The virtual register that an instruction defines for one of its results.
    #[inline]
    pub fn result(&self, value: Value) -> Operand {
        Self::value_reg(self.source, value)
    }

    #[inline]
    fn value_reg(source: &Function, value: Value) -> Operand {
        Operand::virtual_reg(value.index(), Class::of(source.ty(value)))
    }

    /// The operand from which to read a value. This adds no instruction, so it leaves the flags alone.
    #[inline]
    pub fn operand(&mut self, value: Value) -> Operand {
        let node = self.node(value);
        if node.opcode.is_constant() || matches!(node.opcode, Opcode::Trunc | Opcode::ZExt | Opcode::Result) {
            return self.special_operand(value);
        }
        self.buffers.needed[value] = true;
        self.result(value)
    }

    fn special_operand(&mut self, mut value: Value) -> Operand {
        loop {
            let node = self.node(value);
            let constant = match node.opcode {
                Opcode::Const => MachineConstant::Bits(node.bits()),
                Opcode::SymbolAddress => {
                    MachineConstant::Linked(RelocationTarget::Symbol(node.symbol()), node.bits() as i64)
                }
                Opcode::Selector => MachineConstant::Bits(u64::from(node.immediate) + 1),
                Opcode::SlotAddress => match self.buffers.slots[Slot(node.immediate)] {
                    Memory { base: Operand::LOCALS, offset, .. } => MachineConstant::Local(offset),
                    over_aligned => return over_aligned.base,
                },
                Opcode::Trunc | Opcode::ZExt
                    if node.opcode == Opcode::Trunc || self.is_zero_extended(node.args[0]) =>
                {
                    value = node.args[0];
                    continue;
                }
                opcode => {
                    self.buffers.needed[value] = true;
                    if opcode == Opcode::Result {
                        self.buffers.needed[Value(value.0 - 1)] = true;
                    }
                    return self.result(value);
                }
            };
            return self.constant(Class::of(self.source.ty(value)), constant);
        }
    }

    /// A value as an immediate if it is a number, else as an operand.
    #[inline]
    pub fn input(&mut self, value: Value) -> Input {
        self.integer(value).map_or_else(|| self.operand(value).into(), Input::Immediate)
    }

    /// An operand for an input that the instruction cannot take as an immediate.
    #[inline]
    pub fn input_operand(&mut self, ty: Type, input: Input) -> Operand {
        match input {
            Input::Operand(operand) => operand,
            Input::Immediate(number) => self.bits(ty, ty.truncate(number as u64)),
        }
    }

    #[inline]
    pub fn temporary(&mut self, class: Class) -> Operand {
        self.output.virtual_count += 1;
        Operand::virtual_reg(self.output.virtual_count - 1, class)
    }

    #[inline]
    pub fn bits(&mut self, ty: Type, bits: u64) -> Operand {
        self.constant(Class::of(ty), MachineConstant::Bits(bits))
    }

    #[inline]
    fn constant(&mut self, class: Class, constant: MachineConstant) -> Operand {
        self.output.constants.push(constant);
        Operand::constant(self.output.constants.len() - 1, class)
    }

    pub fn copy(&mut self, to: Operand, from: Operand) {
        self.push(MachineInst::new(SharedOp::Copy, to.class().widest_type(), [to, from]));
    }

    /// Where the function's own parameters and results are.
    pub fn own_assignment(&self) -> &Assignment {
        &self.buffers.own
    }

    /// Refuses the current instruction.
    #[cold]
    pub fn fail(&mut self, message: impl Into<String>) {
        self.error = Some(IrError::new(self.source, Place::Inst(self.current), message));
    }
}
