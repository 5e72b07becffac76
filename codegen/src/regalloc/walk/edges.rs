//! Records the registers at the ends of edges, and finds the moves between them.

use super::{Point, Policy, Walk, point_of};
use crate::entity::Span;
use crate::machine::{MachineBlock, MachineEdge, MachineFunction, MachineInst, Move, Operand, Reg, RegSet};
use crate::reuse::Reuse;

const NONE: u32 = u32::MAX;
/// For each edge. Room that is reserved and not used costs less than growing does.
const USUAL_RESIDENTS: usize = 8;

#[derive(Clone, Copy)]
pub(in crate::regalloc) struct Resident {
    pub value: Operand,
    pub reg: Reg,
}

/// What the registers held at some point.
#[derive(Clone, Copy, Default)]
pub(in crate::regalloc) struct State {
    pub residents: Span,
    pub unsaved: RegSet,
}

/// A forward edge that waits for the walk to reach its target.
#[derive(Clone, Copy)]
pub(in crate::regalloc) struct Arrival {
    pub edge: usize,
    /// The registers at its start.
    pub state: State,
    pub point: Point,
    pub is_cold: bool,
    /// The arrival before it at the same block.
    previous: u32,
}

#[derive(Default)]
pub(in crate::regalloc) struct Edges {
    /// Backs every recorded state.
    pub residents: Vec<Resident>,
    /// By loop header, its registers on entry, parameters aside.
    pub entry_states: Vec<State>,
    arrivals: Vec<Arrival>,
    /// By block, its latest arrival.
    latest: Vec<u32>,
}

impl Edges {
    pub(super) fn reset(&mut self, function: &MachineFunction) {
        self.residents.restart(USUAL_RESIDENTS * function.edges.len());
        self.arrivals.restart(function.edges.len());
        self.latest.refill(function.blocks.len(), NONE);
        self.entry_states.resize(function.blocks.len(), State::default());
    }

    /// The edges that have arrived at a block, the latest first. The one edge from the block before it is
    /// left out if the block [`takes_state_as_is`].
    #[inline]
    pub fn arrivals(&self, block: usize) -> impl Iterator<Item = Arrival> {
        std::iter::successors(self.latest_arrival(block), |arrival| self.arrival_before(arrival))
    }

    #[inline]
    pub fn latest_arrival(&self, block: usize) -> Option<Arrival> {
        self.arrivals.get(self.latest[block] as usize).copied()
    }

    #[inline]
    pub fn arrival_before(&self, arrival: &Arrival) -> Option<Arrival> {
        self.arrivals.get(arrival.previous as usize).copied()
    }

    #[inline]
    pub fn residents(&self, state: State) -> &[Resident] {
        state.residents.of(&self.residents)
    }
}

/// Whether a block can start with its predecessor's registers, and the edge needs no moves.
#[inline]
pub(in crate::regalloc) fn takes_state_as_is(block: &MachineBlock) -> bool {
    block.has_one_predecessor && block.params.is_empty()
}

impl<P: Policy> Walk<'_, P> {
    /// Leaves each of a block's forward edges for its target to find, and hands each backward one to
    /// `connect`, with the states at its two ends.
    #[inline]
    pub fn depart(&mut self, index: usize, connect: impl Fn(&mut Self, usize, State, State)) {
        let MachineBlock { edges, is_cold, .. } = self.function.blocks[index];
        let mut recorded = None;
        for edge in edges.range() {
            let target = self.function.edges[edge].target as usize;
            if target == index + 1 && takes_state_as_is(&self.function.blocks[target]) {
                continue;
            }
            let state = *recorded.get_or_insert_with(|| self.record_state(RegSet::EMPTY));
            if target <= index {
                connect(self, edge, state, self.edges.entry_states[target]);
                continue;
            }
            let Edges { arrivals, latest, .. } = self.edges;
            let previous = std::mem::replace(&mut latest[target], arrivals.len() as u32);
            arrivals.push(Arrival { edge, state, point: point_of(self.position) - 1, is_cold, previous });
        }
    }

    /// Takes the registers, less `params`, as a block's state on entry, and hands each edge that has arrived
    /// there to `connect`.
    #[inline]
    pub fn admit(&mut self, block: usize, params: RegSet, connect: impl Fn(&mut Self, usize, State, State)) {
        let entry = self.record_state(params);
        self.edges.entry_states[block] = entry;
        let mut next = self.edges.latest_arrival(block);
        while let Some(arrival) = next {
            connect(self, arrival.edge, arrival.state, entry);
            next = self.edges.arrival_before(&arrival);
        }
    }

    fn record_state(&mut self, except: RegSet) -> State {
        let resident = |reg: Reg| Resident { value: self.occupants[reg.index()], reg };
        let residents =
            Span::append(&mut self.edges.residents, (self.occupied - except).into_iter().map(resident));
        State { residents, unsaved: self.unsaved }
    }

    /// Makes the registers hold what they did in `state`, as far as `is_live` holds for it.
    #[inline]
    pub fn restore_state(&mut self, state: State, is_live: impl Fn(&Self, Operand) -> bool) {
        self.occupied.into_iter().for_each(|reg| self.forget(reg));
        for resident in state.residents.range() {
            let Resident { value, reg } = self.edges.residents[resident];
            if is_live(self, value) {
                self.occupy(reg, value, !state.unsaved.contains(reg));
            }
        }
    }

    /// Empties the registers for whose values `is_live` fails.
    #[inline]
    pub fn retain_live(&mut self, is_live: impl Fn(&Self, Operand) -> bool) {
        for reg in self.occupied {
            if !is_live(self, self.occupant(reg)) {
                self.forget(reg);
            }
        }
    }

    /// The registers in which the unwinder, and no move on an edge, delivers values to a block.
    pub fn arriving_registers(&self, block: &MachineBlock, insts: &[MachineInst]) -> RegSet {
        match block.landing_pad {
            Some(_) => self.function.site(&insts[block.insts.start as usize]).clobbers,
            None => RegSet::EMPTY,
        }
    }

    /// Sets or clears the `edge_reg` of each value in a state.
    #[inline]
    pub fn mark_edge_regs(&mut self, state: State, is_set: bool) {
        for resident in self.edges.residents(state) {
            self.values[resident.value.index()].edge_reg = is_set.then_some(resident.reg);
        }
    }

    /// The parameters of an edge's target that are used, each with its argument, by their place in its list.
    #[inline]
    pub fn binding(&self, edge: usize, index: usize) -> Option<(Operand, Operand)> {
        let MachineEdge { target, args, .. } = self.function.edges[edge];
        let pool = &self.function.operand_pool;
        let param = pool[self.function.blocks[target as usize].params.start as usize + index];
        (self.values[param.index()].end != 0).then(|| (param, pool[args.start as usize + index]))
    }

    /// Gives an edge the moves that turn the marked registers at its start into those that its target
    /// expects. Its moves are those in the pool from `first_move` on.
    pub fn add_edge_moves(&mut self, edge: usize, entry: State, first_move: usize) {
        for resident in entry.residents.range() {
            let Resident { value, reg } = self.edges.residents[resident];
            let from = self.source_of(value, |state| state.edge_reg);
            self.moves.add(Move { to: reg.into(), from, class: value.class() });
        }
        for index in 0..self.function.edges[edge].args.len() {
            let Some((param, arg)) = self.binding(edge, index) else { continue };
            let to = self.values[param.index()].home.map_or_else(|| self.policy.slot(param), Operand::from);
            let is_there = arg.is_virtual() && to == self.policy.slot(arg);
            let from =
                if is_there { self.spill_slot(arg) } else { self.source_of(arg, |state| state.edge_reg) };
            self.moves.add(Move { to, from, class: param.class() });
        }
        let pool = &mut self.function.move_pool;
        self.moves.drain(self.registers, |action| pool.push(action));
        self.function.edges[edge].moves = Span::new(first_move, pool.len());
    }
}
