//! The optimising tier's register allocator.
//!
//! It makes the same [`Walk`] as the fast one, so a live range is split wherever that helps, but it knows
//! much more. Liveness is exact, and a next use is a distance along the likeliest paths, with loop exits,
//! cold edges and calls counted as long (Braun and Hack, 2009). A parameter and its arguments form a web
//! where they are never live together; a web shares one spill slot and aims for one register. A loop's
//! header chooses its registers by weighing each value's uses in the loop against the calls and the
//! pressure there, and a join follows its hottest edges.
//!
//! A value that loses its register is stored on the spot, for the time being. When the walk is over, a
//! value whose stores would run more often than its definition is stored once there instead. So what only
//! a cold call displaces is saved in the cold block, and what a loop displaces is saved before it.

mod distances;
mod joins;
mod live_sets;
mod liveness;
mod loops;
mod webs;

use distances::{CALL_DISTANCE, Distances};
use liveness::Liveness;
use webs::Webs;

use super::spill_slots::{SpillSlots, Spilled};
use super::walk::{NEVER, Point, Policy, ValueState, Walk, WalkBuffers};
use crate::entity::Span;
use crate::machine::{MachineFunction, OpInfo, Operand, Reg, RegSet, RegisterInfo};
use crate::reuse::Reuse;
use crate::sort::sort_by_word;

/// The memory that allocation reuses from one function to the next.
#[derive(Default)]
pub(crate) struct GlobalAllocator {
    liveness: Liveness,
    distances: Distances,
    webs: Webs,
    walk: WalkBuffers,
    slots: SpillSlots,
    notes: Notes,
}

/// What the walk leaves for the choice of stores, and its own scratch space.
#[derive(Default)]
struct Notes {
    /// By virtual register.
    values: Vec<ValueNotes>,
    /// The values whose spill slots are read, or are their homes.
    spilled: Vec<Operand>,
    stores: Vec<Store>,
    /// The loops around the current block.
    loops: Vec<loops::OpenLoop>,
    candidates: Vec<joins::Candidate>,
}

#[derive(Clone, Copy, Default)]
struct ValueNotes {
    /// One more than the latest block that the value was found to be live into.
    live_into: u32,
    /// How often its stores would run.
    store_cost: f32,
    /// At a join, how often it arrives in a register.
    presence: f32,
    /// At a join, whether it arrives unsaved on some edge.
    arrives_unsaved: bool,
    /// Of a web: the register that it aims for.
    aim: Option<Reg>,
    /// Of a web: whether a loop's header has put it in a callee-saved register or in another.
    lasts: Option<bool>,
}

/// A store that may yet be cancelled.
#[derive(Clone, Copy)]
struct Store {
    value: Operand,
    /// An index into the walk's edits, or with `is_on_edge` into the function's pool of moves.
    index: u32,
    is_on_edge: bool,
}

impl GlobalAllocator {
    /// Allocates as [`FastAllocator`](super::FastAllocator) does. It refuses, and leaves the function as it
    /// was, if so many values are live in so many blocks that the work would not be near linear.
    #[must_use]
    pub fn allocate(
        &mut self,
        function: &mut MachineFunction,
        ops: &[OpInfo; 256],
        registers: &RegisterInfo,
    ) -> bool {
        if !self.liveness.compute(function, ops, registers) {
            return false;
        }
        self.walk.reset(function);
        self.distances.compute(function, ops, registers, &self.liveness, &mut self.walk);
        self.webs.build(function, &self.liveness, &self.distances.ranges);
        let notes = &mut self.notes;
        notes.values.refill(function.virtual_count, ValueNotes::default());
        notes.spilled.clear();
        notes.stores.clear();
        notes.loops.clear();
        let (liveness, distances, webs) = (&self.liveness, &self.distances, &self.webs);
        let policy = Global { liveness, distances, webs, notes, frequency: 1.0, clock_origin: 0 };
        Walk::new(policy, &mut self.walk, function, ops, registers)
            .run(GlobalWalk::enter_block, GlobalWalk::leave_block);

        self.assign_slots(function);
        self.choose_stores(function);
        true
    }

    /// Gives a slot to each web that has a spilled member, for as long as any member needs it.
    fn assign_slots(&mut self, function: &mut MachineFunction) {
        let mut lives: Vec<_> = (self.notes.spilled.iter())
            .map(|&value| {
                let ValueState { born, end, .. } = self.walk.values[value.index()];
                let (first_write, last_write) = self.liveness.writes(function, value).unwrap_or((born, end));
                Spilled {
                    value: self.webs.owner(value),
                    start: born.min(first_write),
                    end: end.max(last_write),
                }
            })
            .collect();
        sort_by_word(&mut lives, |life| life.value.index() as u64);
        let join = |lives: &[Spilled]| {
            lives.iter().copied().reduce(|a, b| Spilled {
                start: a.start.min(b.start),
                end: a.end.max(b.end),
                ..a
            })
        };
        self.slots.spilled.clear();
        self.slots.spilled.extend(lives.chunk_by(|a, b| a.value == b.value).filter_map(join));
        self.slots.assign(function);
    }

    fn choose_stores(&mut self, function: &mut MachineFunction) {
        let stores_early = |value: Operand| {
            let definition = &function.blocks[self.liveness.home_block(value)];
            definition.frequency <= self.notes.values[value.index()].store_cost
        };
        let early = self.notes.spilled.iter().filter(|&&value| stores_early(value));
        let mut early: Vec<_> = early
            .filter_map(|&value| {
                self.walk.values[value.index()].store_at_definition(self.webs.owner(value).spill())
            })
            .collect();
        sort_by_word(&mut early, |store| store.before.into());
        for &Store { value, index, is_on_edge } in &self.notes.stores {
            if !self.walk.values[value.index()].is_spilled || stores_early(value) {
                let action = match is_on_edge {
                    true => &mut function.move_pool[index as usize],
                    false => &mut self.walk.edits[index as usize].action,
                };
                action.to = action.from;
            }
        }
        self.walk.merge_edits(early.into_iter(), function);
        for edge in &mut function.edges {
            let mut end = edge.moves.start as usize;
            for index in edge.moves.range() {
                let action = function.move_pool[index];
                function.move_pool[end] = action;
                end += usize::from(action.to != action.from);
            }
            edge.moves = Span::new(edge.moves.start as usize, end);
        }
    }
}

type GlobalWalk<'a> = Walk<'a, Global<'a>>;

/// A value's next use is a distance from the start of the current block, and it is dead if it has none.
struct Global<'a> {
    liveness: &'a Liveness,
    distances: &'a Distances,
    webs: &'a Webs,
    notes: &'a mut Notes,
    /// That of the current block.
    frequency: f32,
    /// What to subtract from an instruction's position to get its distance from the start of its block.
    clock_origin: u32,
}

impl Global<'_> {
    #[inline]
    fn web_notes(&self, value: Operand) -> &ValueNotes {
        &self.notes.values[self.webs.owner(value).index()]
    }

    fn note_store(&mut self, store: Store, frequency: f32) {
        self.notes.values[store.value.index()].store_cost += frequency;
        self.notes.stores.push(store);
    }
}

impl Policy for Global<'_> {
    const STORES_LATE: bool = true;

    #[inline]
    fn is_dead(state: &ValueState, _: Point) -> bool {
        state.next_use == NEVER
    }

    #[inline]
    fn is_far(&self, next_use: u32, position: usize) -> bool {
        next_use.saturating_sub((position as u32).wrapping_sub(self.clock_origin)) >= CALL_DISTANCE / 4
    }

    #[inline]
    fn must_last(&self, value: Operand, _: &ValueState) -> bool {
        self.web_notes(value).lasts.unwrap_or_else(|| self.distances.should_last(value))
    }

    #[inline]
    fn hint(&self, value: Operand, values: &[ValueState]) -> Option<Reg> {
        self.web_notes(value).aim.or_else(|| match values[value.index()].hint {
            partner if partner.is_virtual() => {
                self.web_notes(partner).aim.or(values[partner.index()].hint.as_reg())
            }
            fixed => fixed.as_reg(),
        })
    }

    #[inline]
    fn spoken_for(&self) -> RegSet {
        self.notes.loops.last().map_or(RegSet::EMPTY, |open| open.registers)
    }

    #[inline]
    fn slot(&self, value: Operand) -> Operand {
        self.webs.owner(value).spill()
    }

    #[inline]
    fn passed_call(&mut self, _: Point) {
        self.clock_origin = self.clock_origin.wrapping_sub(CALL_DISTANCE);
    }

    #[inline]
    fn placed(&mut self, value: Operand, reg: Reg) {
        let web = &mut self.notes.values[self.webs.owner(value).index()];
        // Until a loop has decided, the latest register is the likeliest to agree with other paths.
        if web.lasts.is_none() {
            web.aim = Some(reg);
        }
    }

    fn spilled(&mut self, value: Operand, _: &ValueState) {
        self.notes.spilled.push(value);
    }

    fn stored(&mut self, value: Operand, edit: usize) {
        self.note_store(Store { value, index: edit as u32, is_on_edge: false }, self.frequency);
    }
}
