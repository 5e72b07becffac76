//! The way from IR to bytes.

#[cfg(test)]
mod tests;

use std::time::Instant;

use rustc_hash::FxHashMap;

use crate::analysis::BlockOrder;
use crate::entity::Entity;
use crate::expand::{Use, expand};
use crate::ir::{Block, Builder, Function, IrError, Param, Place, Signature, Type, Value};
use crate::machine::emit::{Assembler, EmitBuffers, Emitter};
use crate::machine::harden::{build_thunk, harden};
use crate::machine::select::{SelectionBuffers, select};
use crate::machine::{
    Assignment, Listing, Location, MachineFunction, Operand, Placement, RegSet, SharedOp, Target, count, sjlj,
};
use crate::opt::{
    GraphBuffers, Library, Linked, LoopEntry, Request, SlotHome, can_leave_fast_frame, optimize_with,
};
use crate::regalloc::{FastAllocator, GlobalAllocator, check_allocation};
use crate::target::aarch64::Aarch64;
use crate::target::x86_64::X86_64;
use crate::{Architecture, ArgumentPlace, CompiledFunction, ExceptionModel, Pass, Subtarget, Thunk, Trace};

/// Compiles functions one after another, reusing its buffers.
pub struct Compiler {
    back_end: Box<dyn BackEnd + Send>,
    graph_buffers: Option<GraphBuffers>,
}

impl Compiler {
    /// A compiler for one subtarget.
    pub fn new(subtarget: Subtarget) -> Self {
        Self::of(subtarget.architecture(), subtarget)
    }

    /// Like [`Self::new`], for a subtarget of this machine. A program that uses only this is linked without
    /// the other back ends.
    pub fn for_host(subtarget: Subtarget) -> Self {
        assert_eq!(Some(subtarget.architecture()), Architecture::host());
        Self::of(Architecture::host().unwrap_or(subtarget.architecture()), subtarget)
    }

    #[inline(always)]
    fn of(architecture: Architecture, subtarget: Subtarget) -> Self {
        let back_end: Box<dyn BackEnd + Send> = match architecture {
            Architecture::X86_64 | Architecture::Win64 => Box::new(Pipeline::<X86_64>::new(subtarget)),
            Architecture::Aarch64 => Box::new(Pipeline::<Aarch64>::new(subtarget)),
        };
        Self { back_end, graph_buffers: None }
    }

    /// Does what [`optimize`](crate::opt::optimize) does.
    pub fn optimize(
        &mut self,
        function: &Linked,
        request: Request,
        library: &mut dyn Library,
        trace: &mut Trace,
    ) -> Result<Linked, IrError> {
        optimize_with(&mut self.graph_buffers, function, request, library, trace)
    }

    /// Compiles a function. One that has been through [`optimize`](crate::opt::optimize) gets the optimising
    /// tier's allocator and layout. The result lasts until the next call.
    pub fn compile(&mut self, function: &Function) -> Result<&CompiledFunction, IrError> {
        self.compile_traced(function, &mut Trace::default())
    }

    /// Compiles a function, and records what `trace` asks for.
    pub fn compile_traced(
        &mut self,
        function: &Function,
        trace: &mut Trace,
    ) -> Result<&CompiledFunction, IrError> {
        self.back_end.compile(function, false, trace)
    }

    /// Compiles a function to fast code that counts its entries and the turns of its loops.
    pub fn compile_counting(
        &mut self,
        function: &Function,
        trace: &mut Trace,
    ) -> Result<&CompiledFunction, IrError> {
        self.back_end.compile(function, true, trace)
    }

    /// How the code of [`Self::compile_counting`] can leave at one of its counted loops, unless the rest of
    /// the function needs its own frame. Nothing is kept for this: it compiles the function again.
    pub fn loop_entry(&mut self, function: &Function, header: Block) -> Option<LoopEntry> {
        // Under `sjlj`, a loop may start at a block that the preparation added.
        let is_own = header.index() < function.blocks.len();
        let expanded = expand(function, Use::FastCode);
        let function = expanded.as_ref().unwrap_or(function);
        (is_own && can_leave_fast_frame(function, header))
            .then(|| self.back_end.loop_entry(function, header))?
    }

    /// Says whether the code that it makes from now on can be patched; see [`Subtarget::with_patchable`].
    pub fn set_patchable(&mut self, is_patchable: bool) {
        self.back_end.set_patchable(is_patchable);
    }

    /// Where a function of this signature finds its `ref` arguments. There are none if it cannot be compiled.
    pub fn ref_arguments(&self, signature: &Signature) -> Vec<ArgumentPlace> {
        let assignment = self.back_end.assign(signature).unwrap_or_default();
        let place = |(param, placement): (&Param, &Placement)| match (param.ty(), placement) {
            (Type::Ref, Placement::Scalar(Location::Reg(reg))) => Some(ArgumentPlace::Register(reg.number())),
            (Type::Ref, &Placement::Scalar(Location::Stack(offset))) => Some(ArgumentPlace::Stack(offset)),
            _ => None,
        };
        signature.params().iter().zip(&assignment.params).filter_map(place).collect()
    }

    /// Builds a thunk that this compiler's code refers to. It has no relocations.
    pub fn compile_thunk(&mut self, thunk: Thunk) -> Result<&CompiledFunction, IrError> {
        let mut builder = Builder::new(thunk.name(), Signature::new(&[], &[]));
        builder.unreachable();
        self.back_end.compile_thunk(thunk, &builder.finish()?)
    }
}

trait BackEnd {
    fn compile(
        &mut self,
        function: &Function,
        counts: bool,
        trace: &mut Trace,
    ) -> Result<&CompiledFunction, IrError>;

    fn loop_entry(&mut self, function: &Function, header: Block) -> Option<LoopEntry>;

    fn set_patchable(&mut self, is_patchable: bool);

    fn assign(&self, signature: &Signature) -> Option<Assignment>;

    /// `source` only lends the thunk a name.
    fn compile_thunk(&mut self, thunk: Thunk, source: &Function) -> Result<&CompiledFunction, IrError>;
}

/// The passes for one target, with the memory that each keeps.
struct Pipeline<T: Target> {
    subtarget: Subtarget,
    order: BlockOrder,
    selection: SelectionBuffers,
    machine: MachineFunction,
    allocator: FastAllocator,
    global_allocator: GlobalAllocator,
    assembler: Assembler<T::Flexible>,
    emission: EmitBuffers,
    output: CompiledFunction,
}

impl<T: Target> BackEnd for Pipeline<T> {
    fn compile(
        &mut self,
        source: &Function,
        counts: bool,
        trace: &mut Trace,
    ) -> Result<&CompiledFunction, IrError> {
        let start = trace.start();
        let expanded = expand(source, Use::FastCode);
        expanded.iter().for_each(|expanded| self.record(Pass::Expand, expanded, trace, start));
        let source = expanded.as_ref().unwrap_or(source);
        let prepared = self.prepare_exceptions(source, trace)?;
        let source = prepared.as_ref().unwrap_or(source);
        let refuse = |message| IrError::new(source, Place::Function, message);
        let all = T::registers(self.subtarget);
        let fewer = (trace.withheld_registers != 0).then(|| all.withholding(trace.withheld_registers));
        let registers = fewer.as_ref().unwrap_or(all);

        self.run(Pass::Order, source, trace, |this| this.order.adopt_or_compute(source));
        self.try_run(Pass::Select, source, trace, |this| {
            select::<T>(source, &this.order, this.subtarget, &mut this.selection, &mut this.machine)
        })?;
        let unallocated = trace.check_allocation.then(|| self.machine.insts.clone());
        self.run(Pass::Allocate, source, trace, |this| {
            let is_global = this.machine.has_frequencies && !counts;
            if !(is_global && this.global_allocator.allocate(&mut this.machine, T::OPS, registers)) {
                this.allocator.allocate(&mut this.machine, T::OPS, registers);
            }
        });
        if let Some(unallocated) = unallocated {
            check_allocation(&unallocated, &self.listing(source))
                .map_err(|fault| refuse(format!("the register allocation is wrong: {fault}")))?;
        }
        let frame = self.try_run(Pass::Frame, source, trace, |this| {
            if counts {
                count::<T>(this.subtarget, &mut this.machine, |machine, header| {
                    this.allocator
                        .registers_at(machine, header)
                        .fold(RegSet::EMPTY, |set, (_, reg)| set | reg)
                });
            }
            this.machine.frame.check_size().map_err(refuse)?;
            Ok(T::lay_out_frame(this.subtarget, &this.machine.frame))
        })?;
        self.run(Pass::Harden, source, trace, |this| harden::<T>(source, this.subtarget, &mut this.machine));
        self.try_run(Pass::Encode, source, trace, |this| this.encode(source, frame))?;
        if let Some(prepared) = &prepared {
            sjlj::restore_helpers(prepared, &mut self.output);
        }
        let headers = self.machine.counting.iter().flat_map(|counting| &counting.headers);
        self.output.counted_loops.clear();
        self.output.counted_loops.extend(headers.map(|&header| self.order.blocks()[header as usize]));
        Ok(&self.output)
    }

    fn loop_entry(&mut self, source: &Function, header: Block) -> Option<LoopEntry> {
        self.compile(source, true, &mut Trace::default())
            .ok()
            .filter(|code| code.counted_loops.contains(&header))?;
        let (machine, counting) = (&self.machine, self.machine.counting.as_ref()?);
        if machine.frame.has_second_returns {
            return None;
        }
        let (locals, spills) = T::locals_and_spills(&T::lay_out_frame(self.subtarget, &machine.frame));
        let offset = |place: Operand| match place.as_reg() {
            Some(reg) => locals + counting.save_of(reg),
            None => spills + machine.spill_offsets[place.index()] as i32,
        };
        let places = self.allocator.places_at(machine, self.order.position(header)).into_iter();
        let values: FxHashMap<_, _> =
            places.map(|(value, place)| (Value(value.index() as u32), offset(place))).collect();
        let slots = self.selection.slots().iter().map(|slot| match slot.base {
            Operand::LOCALS => SlotHome::At(locals + slot.offset),
            pointer => values
                .get(&Value(pointer.index() as u32))
                .map_or(SlotHome::Unused, |&offset| SlotHome::Behind(offset)),
        });
        Some(LoopEntry { header, slots: slots.collect(), values })
    }

    fn set_patchable(&mut self, is_patchable: bool) {
        self.subtarget = self.subtarget.with_patchable(is_patchable);
    }

    fn assign(&self, signature: &Signature) -> Option<Assignment> {
        let mut assignment = Assignment::default();
        T::assign(self.subtarget, signature, &mut assignment).ok().map(|()| assignment)
    }

    fn compile_thunk(&mut self, thunk: Thunk, source: &Function) -> Result<&CompiledFunction, IrError> {
        if ![SharedOp::Call, SharedOp::TailCall]
            .iter()
            .any(|&op| T::thunk_for(self.subtarget, op) == Some(thunk))
        {
            return Err(IrError::new(source, Place::Function, "the subtarget has no use for this thunk"));
        }
        build_thunk(thunk, &mut self.machine);
        self.encode(source, T::lay_out_frame(self.subtarget, &self.machine.frame))?;
        Ok(&self.output)
    }
}

impl<T: Target> Pipeline<T> {
    fn new(subtarget: Subtarget) -> Self {
        Self {
            subtarget,
            order: BlockOrder::default(),
            selection: SelectionBuffers::default(),
            machine: MachineFunction::default(),
            allocator: FastAllocator::default(),
            global_allocator: GlobalAllocator::default(),
            assembler: Assembler::default(),
            emission: EmitBuffers::default(),
            output: CompiledFunction::default(),
        }
    }

    /// The function to compile in place of `source`, if its exception model needs another.
    fn prepare_exceptions(
        &mut self,
        source: &Function,
        trace: &mut Trace,
    ) -> Result<Option<Function>, IrError> {
        if self.subtarget.exception_model() != ExceptionModel::Sjlj {
            return Ok(None);
        }
        let start = trace.start();
        let prepared = sjlj::prepare(source)?;
        self.record(Pass::Sjlj, prepared.as_ref().unwrap_or(source), trace, start);
        Ok(prepared)
    }

    fn encode(&mut self, source: &Function, frame: T::Frame) -> Result<(), IrError> {
        let assembler = std::mem::take(&mut self.assembler);
        let mut emitter =
            Emitter::<T>::new(source, &self.machine, frame, self.subtarget, assembler, &mut self.emission);
        let outcome = emitter.emit(&mut self.output);
        self.assembler = emitter.asm;
        outcome
    }

    /// Runs a pass that cannot fail.
    fn run(&mut self, pass: Pass, source: &Function, trace: &mut Trace, body: impl FnOnce(&mut Self)) {
        let Ok(()) = self.try_run(pass, source, trace, |this| {
            body(this);
            Ok::<_, std::convert::Infallible>(())
        });
    }

    /// Runs a pass, and times and prints it if asked to.
    fn try_run<R, E>(
        &mut self,
        pass: Pass,
        source: &Function,
        trace: &mut Trace,
        body: impl FnOnce(&mut Self) -> Result<R, E>,
    ) -> Result<R, E> {
        let start = trace.start();
        let result = body(self)?;
        self.record(pass, source, trace, start);
        Ok(result)
    }

    #[inline]
    fn record(&self, pass: Pass, source: &Function, trace: &mut Trace, start: Option<Instant>) {
        trace.add_time(pass, start);
        trace.print(pass, || self.describe(pass, source));
    }

    /// The function as it stands after a pass.
    fn describe(&self, pass: Pass, source: &Function) -> String {
        match pass {
            Pass::Expand | Pass::Sjlj => source.to_string(),
            Pass::Order => format!("order of {:?}: {:?}\n", source.name(), self.order.blocks()),
            Pass::Frame | Pass::Harden => format!("; {}\n{}", self.machine.frame, self.listing(source)),
            #[cfg(feature = "disassemble")]
            Pass::Encode => crate::disassemble(source, &self.output, T::ARCHITECTURE),
            _ => self.listing(source).to_string(),
        }
    }

    fn listing<'a>(&'a self, source: &'a Function) -> Listing<'a> {
        Listing { source, function: &self.machine, ops: T::OPS, registers: T::registers(self.subtarget) }
    }
}
