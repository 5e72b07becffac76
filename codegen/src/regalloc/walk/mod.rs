//! The greedy walk over a block's instructions, which both allocators make.
//!
//! The walk keeps track of which value each register holds. An operand that is in no register is loaded;
//! when no register is free, the value whose next use is furthest away gives up its own. A value that lives
//! across a call prefers a callee-saved register. Otherwise it prefers the one that is hinted for it, and then
//! that of an operand which dies as it is born.
//!
//! The allocators differ in what they know of a value's future, which is their [`Policy`], and in the
//! registers with which they enter each block.

mod edges;
mod sites;

pub(super) use edges::{Arrival, Edges, Resident, State, takes_state_as_is};

use super::parallel_move::ParallelMove;
use crate::entity::Span;
use crate::machine::{
    Class, Edit, MachineFunction, MachineInst, Move, OpInfo, Operand, Reg, RegSet, RegisterInfo, slots_in,
};
use crate::reuse::Reuse;

/// A place in the order of instructions: twice an instruction's index, or one more for a block's edges.
pub(super) type Point = u32;

/// Stands for a next use when there is none.
pub(super) const NEVER: u32 = u32::MAX;

#[inline]
pub(super) fn point_of(inst: usize) -> Point {
    2 * inst as Point
}

/// What an allocator knows about one virtual register.
#[derive(Clone, Copy)]
pub(super) struct ValueState {
    /// The point before which the value is in its `home`: just after its instruction, or its block's start.
    pub born: Point,
    /// The last point at which it may be needed, or 0 if it never is.
    pub end: Point,
    /// When it is next used, in the policy's own measure.
    pub next_use: u32,
    /// The register that a site wants it in, or the value whose register it had best share.
    pub hint: Operand,
    /// The register that holds it now.
    pub reg: Option<Reg>,
    /// The register in which it is defined. A block parameter that has none is defined in its spill slot.
    pub home: Option<Reg>,
    /// Its register at the start of the edge that is being looked at.
    pub edge_reg: Option<Reg>,
    /// Whether anything reads its spill slot.
    pub is_spilled: bool,
}

impl ValueState {
    pub const UNUSED: Self = Self {
        born: 0,
        end: 0,
        next_use: NEVER,
        hint: Operand::NONE,
        reg: None,
        home: None,
        edge_reg: None,
        is_spilled: false,
    };

    /// The store that fills a value's spill slot right after its definition, unless it is defined there.
    pub fn store_at_definition(&self, slot: Operand) -> Option<Edit> {
        Some(Edit {
            before: self.born / 2,
            action: Move { to: slot, from: self.home?.into(), class: slot.class() },
        })
    }
}

/// What the walk asks an allocator.
pub(super) trait Policy {
    /// Whether a value may be stored where it loses its register, rather than always where it is defined.
    const STORES_LATE: bool;

    /// Whether the use at `point`, which the walk has just passed, leaves the value dead.
    fn is_dead(state: &ValueState, point: Point) -> bool;

    /// Whether a register is likely to be lost again before a use that comes so late.
    fn is_far(&self, next_use: u32, position: usize) -> bool;

    /// Whether a value should be in a register that calls preserve.
    fn must_last(&self, value: Operand, state: &ValueState) -> bool;

    fn hint(&self, value: Operand, values: &[ValueState]) -> Option<Reg>;

    /// The registers that are better left to the values that are hinted for them.
    fn spoken_for(&self) -> RegSet;

    /// A value's spill slot, which it may share with values that are never live beside it.
    fn slot(&self, value: Operand) -> Operand;

    fn passed_call(&mut self, point: Point);

    /// A value has got a register.
    fn placed(&mut self, value: Operand, reg: Reg);

    /// A value's spill slot is read for the first time.
    fn spilled(&mut self, value: Operand, state: &ValueState);

    /// The edit with this index stores a value that has lost its register.
    fn stored(&mut self, value: Operand, edit: usize);
}

/// The memory that a walk reuses from one function to the next.
#[derive(Default)]
pub(super) struct WalkBuffers {
    pub values: Vec<ValueState>,
    /// For each use, the same value's use after it, the last use first.
    pub next_uses: Vec<u32>,
    /// The moves that the walk makes.
    pub edits: Vec<Edit>,
    pub edges: Edges,
    moves: ParallelMove,
}

impl WalkBuffers {
    pub fn reset(&mut self, function: &MachineFunction) {
        self.values.refill(function.virtual_count, ValueState::UNUSED);
        self.next_uses.restart(2 * function.insts.len());
        self.edits.restart(function.insts.len());
        self.edges.reset(function);
        self.moves.reserve(function.virtual_count);
    }

    /// Gives the function the walk's moves, with `stores`, which are in order too, among them. A move from a
    /// place to itself has been cancelled.
    pub fn merge_edits(&self, stores: impl Iterator<Item = Edit>, function: &mut MachineFunction) {
        let mut walked =
            self.edits.iter().copied().filter(|edit| edit.action.to != edit.action.from).peekable();
        for store in stores {
            while let Some(earlier) = walked.next_if(|edit| edit.before < store.before) {
                function.edits.push(earlier);
            }
            function.edits.push(store);
        }
        function.edits.extend(walked);
        let mut start = 0;
        for block in &mut function.blocks {
            let count =
                function.edits[start..].iter().take_while(|edit| edit.before < block.insts.end).count();
            block.edits = Span::new(start, start + count);
            start += count;
        }
    }
}

pub(super) struct Walk<'a, P> {
    pub policy: P,
    /// The function, with its instructions taken out.
    pub function: &'a mut MachineFunction,
    pub ops: &'a [OpInfo; 256],
    pub registers: &'a RegisterInfo,
    pub values: &'a mut [ValueState],
    pub edges: &'a mut Edges,
    next_uses: &'a mut Vec<u32>,
    moves: &'a mut ParallelMove,
    edits: &'a mut Vec<Edit>,
    /// The value in each register of `occupied`.
    occupants: [Operand; Reg::COUNT],
    pub occupied: RegSet,
    /// Those of the occupied registers whose values may not be in their spill slots. It is kept only for a
    /// policy that stores late.
    pub unsaved: RegSet,
    pub written: RegSet,
    /// The index of the instruction that is being allocated.
    pub position: usize,
}

/// The registers that an instruction's slots read.
#[derive(Clone, Copy, Default)]
struct Inputs {
    all: RegSet,
    /// Those whose contents nothing later needs.
    dying: RegSet,
}

impl<'a, P: Policy> Walk<'a, P> {
    pub fn new(
        policy: P,
        buffers: &'a mut WalkBuffers,
        function: &'a mut MachineFunction,
        ops: &'a [OpInfo; 256],
        registers: &'a RegisterInfo,
    ) -> Self {
        let WalkBuffers { values, next_uses, edits, edges, moves } = buffers;
        Self {
            policy,
            function,
            ops,
            registers,
            values,
            edges,
            next_uses,
            moves,
            edits,
            occupants: [Operand::NONE; Reg::COUNT],
            occupied: RegSet::EMPTY,
            unsaved: RegSet::EMPTY,
            written: RegSet::EMPTY,
            position: 0,
        }
    }

    /// Walks every block, between calls of `enter` and `leave` with its index.
    #[inline]
    pub fn run(
        &mut self,
        enter: impl Fn(&mut Self, usize, &[MachineInst]),
        leave: impl Fn(&mut Self, usize),
    ) {
        let mut insts = std::mem::take(&mut self.function.insts);
        for index in 0..self.function.blocks.len() {
            let (span, is_cold) = (self.function.blocks[index].insts, self.function.blocks[index].is_cold);
            self.position = span.start as usize;
            enter(self, index, &insts);
            for inst in &mut insts[span.range()] {
                let info = &self.ops[usize::from(inst.op)];
                if info.has(OpInfo::SITE) {
                    self.allocate_site(inst, info, is_cold);
                } else {
                    let inputs = self.place_inputs(inst, info, RegSet::EMPTY);
                    self.place_outputs(inst, info, inputs, RegSet::EMPTY);
                }
                self.position += 1;
            }
            leave(self, index);
        }
        self.function.insts = insts;
        self.function.frame.written = self.written;
    }

    #[inline(always)]
    fn place_inputs(&mut self, inst: &mut MachineInst, info: &OpInfo, reserved: RegSet) -> Inputs {
        let mut inputs = Inputs::default();
        for slot in slots_in(info.uses) {
            let operand = inst.operands[slot];
            let reg = if operand.is_virtual() {
                let state = self.pass_use(operand);
                let reg = match state.reg {
                    Some(reg) if !reserved.contains(reg) => reg,
                    None if info.may_be_spilled & 1 << slot != 0
                        && self.policy.is_far(state.next_use, self.position) =>
                    {
                        inst.operands[slot] = self.spill_slot(operand);
                        continue;
                    }
                    _ => self.load(operand, inputs.all | reserved),
                };
                if P::is_dead(&state, point_of(self.position)) {
                    self.values[operand.index()].reg = None;
                    inputs.dying |= reg;
                }
                reg
            } else if operand.is_constant() {
                let reg = self.load_constant(operand, inputs.all | reserved);
                inputs.dying |= reg;
                reg
            } else {
                continue;
            };
            inst.operands[slot] = reg.into();
            inputs.all |= reg;
        }
        inputs
    }

    #[inline(always)]
    fn place_outputs(&mut self, inst: &mut MachineInst, info: &OpInfo, inputs: Inputs, reserved: RegSet) {
        self.occupied -= inputs.dying;
        let first_input = inst.operands[1].as_reg().map_or(RegSet::EMPTY, RegSet::from);
        let (mut outputs, mut unused) = (reserved, RegSet::EMPTY);
        for slot in slots_in(info.defs) {
            let value = inst.operands[slot];
            let avoid = match info.early_defs & 1 << slot != 0 {
                true => inputs.all,
                false if info.is_two_address => inputs.all - first_input,
                false => RegSet::EMPTY,
            };
            let reg = self.choose(value, avoid | outputs, (inputs.dying & first_input).or_else(inputs.dying));
            if !self.define(value, reg) {
                unused |= reg;
            }
            inst.operands[slot] = reg.into();
            outputs |= reg;
        }
        self.occupied -= unused;
    }

    /// Notes that the walk has reached a value's next use.
    #[inline(always)]
    pub fn pass_use(&mut self, value: Operand) -> ValueState {
        let state = &mut self.values[value.index()];
        state.next_use = self.next_uses.pop().unwrap_or(NEVER);
        *state
    }

    /// Puts a new value in a register, and says whether anything needs it.
    #[inline(always)]
    pub fn define(&mut self, value: Operand, reg: Reg) -> bool {
        self.occupy(reg, value, false);
        let state = &mut self.values[value.index()];
        state.home = Some(reg);
        state.end != 0
    }

    #[inline(always)]
    pub fn occupy(&mut self, reg: Reg, value: Operand, is_saved: bool) {
        self.occupants[reg.index()] = value;
        self.values[value.index()].reg = Some(reg);
        self.occupied |= reg;
        self.written |= reg;
        if P::STORES_LATE {
            self.unsaved = if is_saved { self.unsaved - reg } else { self.unsaved | reg };
        }
        self.policy.placed(value, reg);
    }

    #[inline]
    pub fn occupant(&self, reg: Reg) -> Operand {
        self.occupants[reg.index()]
    }

    /// Empties a register, with no thought for its value.
    #[inline]
    pub fn forget(&mut self, reg: Reg) {
        self.values[self.occupant(reg).index()].reg = None;
        self.occupied -= reg;
    }

    /// Empties a register whose value lives on.
    #[inline]
    fn give_up(&mut self, reg: Reg) {
        if P::STORES_LATE && self.unsaved.contains(reg) {
            let value = self.occupant(reg);
            self.policy.stored(value, self.edits.len());
            self.edit(Move { to: self.policy.slot(value), from: reg.into(), class: value.class() });
        }
        self.forget(reg);
    }

    /// Brings a value into a register outside `avoid`.
    fn load(&mut self, value: Operand, avoid: RegSet) -> Reg {
        let from = self.source_of(value, |state| state.reg);
        let is_saved = from.as_reg().is_none_or(|old| {
            self.forget(old);
            !self.unsaved.contains(old)
        });
        let reg = self.choose(value, avoid, RegSet::EMPTY);
        self.occupy(reg, value, is_saved);
        self.edit(Move { to: reg.into(), from, class: value.class() });
        reg
    }

    fn load_constant(&mut self, constant: Operand, avoid: RegSet) -> Reg {
        let allowed = self.registers.allocatable(constant.class()) - avoid;
        let reg = self.cheapest(allowed - self.occupied).first().unwrap_or_else(|| self.evict(allowed));
        self.written |= reg;
        self.edit(Move { to: reg.into(), from: constant, class: constant.class() });
        reg
    }

    #[inline]
    fn edit(&mut self, action: Move) {
        self.edits.push(Edit { before: self.position as u32, action });
    }

    /// Where to copy a value or a constant from, given the register that it is in, if any.
    #[inline]
    fn source_of(&mut self, value: Operand, reg: impl Fn(&ValueState) -> Option<Reg>) -> Operand {
        if !value.is_virtual() {
            return value;
        }
        reg(&self.values[value.index()]).map_or_else(|| self.spill_slot(value), Operand::from)
    }

    /// A value's spill slot, for reading. From now on the allocator sees to it that the slot is filled.
    #[inline]
    pub fn spill_slot(&mut self, value: Operand) -> Operand {
        let state = &mut self.values[value.index()];
        if !std::mem::replace(&mut state.is_spilled, true) {
            self.policy.spilled(value, state);
        }
        self.policy.slot(value)
    }

    /// An empty register for a value, outside `avoid`, and among `preferred` if nothing speaks against it.
    #[inline(always)]
    fn choose(&mut self, value: Operand, avoid: RegSet, preferred: RegSet) -> Reg {
        let allowed = self.registers.allocatable(value.class()) - avoid;
        self.best_of(value, allowed - self.occupied, preferred).unwrap_or_else(|| self.evict(allowed))
    }

    #[inline(always)]
    pub fn best_of(&self, value: Operand, free: RegSet, preferred: RegSet) -> Option<Reg> {
        let must_last = self.policy.must_last(value, &self.values[value.index()]);
        let suitable = if must_last { (free & self.registers.callee_saved).or_else(free) } else { free };
        let hint = self.policy.hint(value, self.values).filter(|&reg| suitable.contains(reg));
        hint.or_else(|| (suitable & preferred).or_else(self.cheapest(suitable)).first())
    }

    /// Those of `free` that nothing else wants and that the prologue need not save, as far as there are any.
    #[inline(always)]
    fn cheapest(&self, free: RegSet) -> RegSet {
        let unclaimed = (free - self.policy.spoken_for()).or_else(free);
        (unclaimed - self.registers.callee_saved).or_else(unclaimed)
    }

    /// Empties the register among `allowed` whose value is next used furthest away.
    fn evict(&mut self, allowed: RegSet) -> Reg {
        let (reg, _) =
            self.furthest_used(allowed).expect("a class has more registers than an instruction has slots");
        self.give_up(reg);
        reg
    }

    pub fn furthest_used(&self, among: RegSet) -> Option<(Reg, u32)> {
        let next_use = |reg: Reg| (reg, self.values[self.occupant(reg).index()].next_use);
        (among & self.occupied).into_iter().map(next_use).max_by_key(|&(_, next_use)| next_use)
    }

    pub fn free_registers(&self, class: Class) -> RegSet {
        self.registers.allocatable(class) - self.occupied
    }
}
