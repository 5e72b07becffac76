//! Writes an allocated machine function out as bytes and tables.
//!
//! This module decides what goes where: warm blocks, then cold ones, then the moves of edges that have no
//! room in line, traps, and data. The target encodes each instruction.

mod assembler;
mod cfi;
mod control;
mod counters;
mod exception_table;
mod layout;
mod safepoints;
mod switch;
mod unwind_info;

use rustc_hash::FxHashMap;

pub(crate) use assembler::{Assembler, Flexible, Label};
pub(crate) use cfi::Cfi;
#[cfg(feature = "wasm")]
pub(crate) use switch::dense_clusters;
pub(crate) use switch::{Comparison, JumpTable, clusters};
pub(crate) use unwind_info::{MAX_FRAME_OFFSET, PrologueStep};

use self::assembler::Mark;
use self::counters::CounterLabels;
use self::exception_table::CallSite;
use self::layout::Layout;
use self::safepoints::Safepoint;
use super::{MachineFunction, Target};
use crate::entity::Span;
use crate::ir::{Function, IrError, Place, Position, TrapCode, Value};
use crate::{CompiledFunction, Relocation, RelocationKind, RelocationTarget, Subtarget};

/// A constant that code loads from the end of its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Literal {
    /// Eight bytes, aligned to 8.
    Bits(u64),
    /// The address of something plus an offset.
    Linked(RelocationTarget, i64),
}

/// An edge whose moves are made out of line.
#[derive(Clone, Copy)]
struct Detour {
    label: Label,
    edge: u32,
    /// For an unwind edge, the index of its call.
    thrower: Option<u32>,
    origin: Origin,
}

/// Where code comes from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Origin {
    position: Position,
    /// The number of an inlined call, or 0.
    frame: u32,
}

/// A call that has an unwind edge.
struct Invoke {
    start: Mark,
    end: Mark,
    landing: Label,
    pad: Value,
}

/// The memory that emission reuses from one function to the next.
#[derive(Default)]
pub(crate) struct EmitBuffers {
    layout: Layout,
    detours: Vec<Detour>,
    traps: Vec<(Label, TrapCode, Origin)>,
    literals: Vec<(Label, Literal)>,
    literal_labels: FxHashMap<Literal, Label>,
    tables: Vec<(Label, Span)>,
    table_pool: Vec<Label>,
    relocations: Vec<(Mark, Relocation)>,
    cfi: Vec<(Mark, Cfi)>,
    prologue: Vec<(Mark, PrologueStep)>,
    origins: Vec<(Mark, Origin)>,
    /// By instruction, the one table that a switch needs, if that is all. Copies of its block share it.
    dispatches: FxHashMap<i32, Option<JumpTable>>,
    /// Each loop's counter, and where the loop goes on if that has run out to no effect.
    resumptions: Vec<(usize, Label)>,
    invokes: Vec<Invoke>,
    safepoints: Vec<Safepoint>,
}

/// Emits one function.
pub(crate) struct Emitter<'a, T: Target> {
    pub asm: Assembler<T::Flexible>,
    pub function: &'a MachineFunction,
    pub frame: T::Frame,
    pub subtarget: Subtarget,
    source: &'a Function,
    buffers: &'a mut EmitBuffers,
    origin: Origin,
    counter_labels: Option<CounterLabels>,
}

impl<'a, T: Target> Emitter<'a, T> {
    pub fn new(
        source: &'a Function,
        function: &'a MachineFunction,
        frame: T::Frame,
        subtarget: Subtarget,
        mut asm: Assembler<T::Flexible>,
        buffers: &'a mut EmitBuffers,
    ) -> Self {
        asm.reset(function.blocks.len());
        buffers.detours.clear();
        buffers.traps.clear();
        buffers.literals.clear();
        buffers.literal_labels.clear();
        buffers.tables.clear();
        buffers.table_pool.clear();
        buffers.relocations.clear();
        buffers.cfi.clear();
        buffers.prologue.clear();
        buffers.origins.clear();
        buffers.dispatches.clear();
        buffers.invokes.clear();
        buffers.safepoints.clear();
        Self {
            asm,
            function,
            frame,
            subtarget,
            source,
            buffers,
            origin: Origin::default(),
            counter_labels: None,
        }
    }

    /// Emits the function into `output`.
    pub fn emit(&mut self, output: &mut CompiledFunction) -> Result<(), IrError> {
        if !self.function.is_thunk {
            T::prologue(self);
        }
        self.count_entry();
        self.emit_blocks();
        self.emit_detours();
        self.emit_counter_exits();
        for index in 0..self.buffers.traps.len() {
            let (label, code, origin) = self.buffers.traps[index];
            self.asm.bind(label);
            self.set_origin(origin);
            T::trap(self, code, origin.position);
        }
        self.finish(output)
    }

    /// Adds the data that the code refers to, and writes everything into `output`.
    pub fn finish(&mut self, output: &mut CompiledFunction) -> Result<(), IrError> {
        let code_end = self.asm.mark();
        self.emit_data();
        if self.asm.len() > T::MAX_CODE_BYTES {
            let message =
                format!("the code takes {} bytes, and the limit is {}", self.asm.len(), T::MAX_CODE_BYTES);
            return Err(IrError::new(self.source, Place::Function, message));
        }
        self.asm.finish(&mut output.bytes);
        output.code_len = self.asm.offset_of(code_end) as usize;
        output.frame_bytes = self.function.frame.bytes();
        self.write_tables(output);
        Ok(())
    }

    fn emit_data(&mut self) {
        if self.buffers.literals.is_empty() && self.buffers.tables.is_empty() {
            return;
        }
        self.asm.put_flexible(T::Flexible::ALIGN, Label::START);
        for index in 0..self.buffers.literals.len() {
            let (label, literal) = self.buffers.literals[index];
            self.asm.bind(label);
            match literal {
                Literal::Bits(bits) => self.asm.put(bits, 8),
                Literal::Linked(target, offset) => self.put_address(target, offset),
            }
        }
        for &(label, entries) in &self.buffers.tables {
            self.asm.bind(label);
            for (index, &entry) in entries.of(&self.buffers.table_pool).iter().enumerate() {
                self.asm.put_flexible(T::Flexible::table_entry(index as u32), entry);
            }
        }
    }

    fn write_tables(&self, output: &mut CompiledFunction) {
        let (asm, buffers) = (&self.asm, &*self.buffers);
        output.relocations.clear();
        output.relocations.extend(buffers.relocations.iter().map(|&(mark, relocation)| {
            let offset = asm.offset_of(mark) - relocation.offset;
            let kind = match relocation.kind {
                RelocationKind::CheckPoint(label) => RelocationKind::CheckPoint(T::diversion(
                    asm.offset_of_label(Label(label)).wrapping_sub(offset) as i32,
                )),
                kind => kind,
            };
            Relocation { offset, kind, ..relocation }
        }));
        self.write_stack_map(&mut output.stack_map);
        output.positions.clear();
        output.inline_frames.clear();
        for &(mark, Origin { position, frame }) in &buffers.origins {
            output.positions.push((asm.offset_of(mark), position));
            output.inline_frames.push(frame);
        }
        output.cfi.clear();
        if self.subtarget.is_win64() {
            let steps = buffers.prologue.iter().map(|&(mark, step)| (asm.offset_of(mark), step));
            unwind_info::encode(steps, &mut output.cfi);
        } else {
            cfi::encode(
                buffers.cfi.iter().map(|&(mark, change)| (asm.offset_of(mark), change)),
                &mut output.cfi,
            );
        }
        output.exceptions = None;
        if !buffers.invokes.is_empty() {
            let sites = buffers.invokes.iter().map(|invoke| CallSite {
                start: asm.offset_of(invoke.start),
                end: asm.offset_of(invoke.end),
                landing: asm.offset_of_label(invoke.landing),
                pad: invoke.pad,
            });
            exception_table::append(self.source, sites, output);
        }
    }

    fn set_origin(&mut self, origin: Origin) {
        if std::mem::replace(&mut self.origin, origin) != origin {
            self.buffers.origins.push((self.asm.mark(), origin));
        }
    }
}

/// What targets build their encoding from.
impl<T: Target> Emitter<'_, T> {
    /// Records a relocation of the last `bytes` bytes.
    #[inline]
    pub fn relocate_last(&mut self, bytes: u32, kind: RelocationKind, target: RelocationTarget) {
        self.buffers.relocations.push((self.asm.mark(), Relocation { offset: bytes, kind, target }));
    }

    /// Adds eight bytes that become an address.
    #[inline]
    pub fn put_address(&mut self, target: RelocationTarget, offset: i64) {
        self.asm.put(0, 8);
        self.relocate_last(8, RelocationKind::Absolute8(offset), target);
    }

    /// The function that a trap here belongs to.
    pub fn owner(&self) -> RelocationTarget {
        let inlined =
            self.origin.frame.checked_sub(1).map(|index| &self.source.inlined_calls()[index as usize]);
        inlined.map_or(RelocationTarget::Owner, |call| RelocationTarget::InlinedOwner(call.callee))
    }

    /// Records a change to the frame, which holds from here on.
    #[inline]
    pub fn cfi(&mut self, change: Cfi) {
        self.buffers.cfi.push((self.asm.mark(), change));
    }

    /// Records what the last instruction did, for Windows, which reads no [`Cfi`].
    pub fn prologue_step(&mut self, step: PrologueStep) {
        self.buffers.prologue.push((self.asm.mark(), step));
    }

    /// The label of a constant in the function's pool.
    pub fn literal(&mut self, literal: Literal) -> Label {
        *self.buffers.literal_labels.entry(literal).or_insert_with(|| {
            let label = self.asm.label();
            self.buffers.literals.push((label, literal));
            label
        })
    }
}
