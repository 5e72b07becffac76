//! Chooses the registers with which the global allocator enters a block, and mends the edges into it.

use super::distances::{CALL_DISTANCE, bank};
use super::{GlobalWalk, Store};
use crate::machine::{MachineInst, Move, Operand, Reg, RegSet};
use crate::regalloc::walk::{Arrival, Policy, Resident, State, takes_state_as_is};
use crate::sort::{descending, sort_by_word};

/// The share of a join's runs on which a value must arrive in a register in order to keep one: if the
/// enclosing loop wants it there, if it is used soon, and otherwise.
const SHARE_IF_WANTED: f32 = 0.3;
const SHARE_IF_USED_SOON: f32 = 0.5;
const SHARE_IF_IDLE: f32 = 0.9;

/// A value that is to be in a register when a block is entered.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub value: Operand,
    pub is_param: bool,
    pub is_saved: bool,
    /// The registers that will do.
    pub allowed: RegSet,
    /// The registers that it would like, the better first.
    pub wishes: [Option<Reg>; 2],
    /// Candidates with higher ones choose first.
    pub priority: f32,
}

impl GlobalWalk<'_> {
    pub(super) fn leave_block(&mut self, index: usize) {
        self.depart(index, |walk, edge, exit, entry| {
            let header = walk.function.edges[edge].target;
            for value in walk.policy.liveness.live_in.get(header as usize) {
                walk.policy.notes.values[value.index()].live_into = header + 1;
            }
            walk.connect(edge, exit, entry);
        });
    }

    pub(super) fn enter_block(&mut self, index: usize, insts: &[MachineInst]) {
        let block = self.function.blocks[index];
        (self.policy.frequency, self.policy.clock_origin) = (block.frequency, block.insts.start);
        self.close_loops(index);
        let (live_in, values) = (&self.policy.liveness.live_in, &mut *self.values);
        let (distances, all) =
            (&self.policy.distances.at_entry[live_in.range(index)], &mut self.policy.notes.values[..]);
        for (value, &distance) in live_in.get(index).iter().zip(distances) {
            let notes = &mut all[value.index()];
            (notes.live_into, notes.presence, notes.arrives_unsaved) = (index as u32 + 1, 0.0, false);
            values[value.index()].next_use = distance;
        }
        let is_live = |walk: &Self, value: Operand| walk.is_live_into(value, index);
        let frequency = |arrival: &Arrival| self.function.edges[arrival.edge].frequency;
        let Some(model) = self.edges.arrivals(index).max_by(|a, b| frequency(a).total_cmp(&frequency(b)))
        else {
            return self.retain_live(is_live);
        };
        if takes_state_as_is(&block) {
            return self.restore_state(model.state, is_live);
        }
        self.retain_live(|_, _| false);

        let mut candidates = std::mem::take(&mut self.policy.notes.candidates);
        let total = self.survey_arrivals(index, &mut candidates);
        self.mark_edge_regs(model.state, true);
        match block.is_loop_header {
            true => self.choose_for_loop(index, model, total, &mut candidates),
            false => self.choose_for_join(index, model, total, &mut candidates),
        }
        self.mark_edge_regs(model.state, false);
        let params = self.seat(&mut candidates, self.arriving_registers(&block, insts));
        self.policy.notes.candidates = candidates;
        for param in block.params.range() {
            let param = self.function.operand_pool[param];
            if self.values[param.index()].end != 0 && self.values[param.index()].home.is_none() {
                self.spill_slot(param);
            }
        }
        if block.is_loop_header {
            self.open_loop(index);
        }
        self.admit(index, params, Self::connect);
    }

    #[inline]
    fn is_live_into(&self, value: Operand, block: usize) -> bool {
        self.policy.notes.values[value.index()].live_into == block as u32 + 1
    }

    /// Lists the live values that arrive in a register on some forward edge, and notes how. Gives how often
    /// those edges are taken.
    fn survey_arrivals(&mut self, block: usize, candidates: &mut Vec<Candidate>) -> f32 {
        candidates.clear();
        let mut total = 0.0;
        for arrival in self.edges.arrivals(block) {
            let frequency = self.function.edges[arrival.edge].frequency.max(f32::MIN_POSITIVE);
            total += frequency;
            for resident in self.edges.residents(arrival.state) {
                let notes = &mut self.policy.notes.values[resident.value.index()];
                if notes.live_into != block as u32 + 1 {
                    continue;
                }
                if notes.presence == 0.0 {
                    let (allowed, wishes) =
                        (self.registers.allocatable(resident.value.class()), [None, Some(resident.reg)]);
                    candidates.push(Candidate {
                        value: resident.value,
                        is_param: false,
                        is_saved: true,
                        allowed,
                        wishes,
                        priority: 0.0,
                    });
                }
                notes.presence += frequency;
                notes.arrives_unsaved |= arrival.state.unsaved.contains(resident.reg);
            }
        }
        total
    }

    fn choose_for_join(&self, block: usize, model: Arrival, total: f32, candidates: &mut Vec<Candidate>) {
        let follows_model = 2.0 * self.function.edges[model.edge].frequency >= total;
        let is_wanted = |value| {
            self.policy.web_notes(value).aim.is_some_and(|reg| self.policy.spoken_for().contains(reg))
                && self.policy.web_notes(value).lasts.is_some()
        };
        let is_used_soon = |value: Operand| self.values[value.index()].next_use < CALL_DISTANCE;
        let complete = |candidate: &mut Candidate, arriving: Option<Reg>| {
            let aim = self.policy.hint(candidate.value, self.values);
            let is_led = follows_model || !is_wanted(candidate.value);
            let arriving = arriving.or(candidate.wishes[1]);
            candidate.wishes = if is_led { [arriving, aim] } else { [aim, arriving] };
            candidate.priority = -(self.values[candidate.value.index()].next_use as f32);
        };
        candidates.retain_mut(|candidate| {
            let (value, notes) = (candidate.value, &self.policy.notes.values[candidate.value.index()]);
            candidate.is_saved = !notes.arrives_unsaved;
            complete(candidate, self.values[value.index()].edge_reg);
            let share = match is_wanted(value) {
                true => SHARE_IF_WANTED,
                false if is_used_soon(value) => SHARE_IF_USED_SOON,
                false => SHARE_IF_IDLE,
            };
            notes.presence >= share * total
        });
        for (mut candidate, arg) in self.parameter_candidates(block, model) {
            let (param, arriving) = (candidate.value, candidate.wishes[1]);
            let is_in_its_slot =
                arg.is_virtual() && arriving.is_none() && self.policy.slot(arg) == self.policy.slot(param);
            if !is_in_its_slot || is_used_soon(param) || is_wanted(param) {
                complete(&mut candidate, arriving);
                candidates.push(candidate);
            }
        }
    }

    /// A block's parameters that are used, each with its argument on the edge whose registers are marked.
    pub(super) fn parameter_candidates(
        &self,
        block: usize,
        model: Arrival,
    ) -> impl Iterator<Item = (Candidate, Operand)> {
        (0..self.function.blocks[block].params.len()).filter_map(move |index| {
            let (value, arg) = self.binding(model.edge, index)?;
            let arriving = arg.is_virtual().then(|| self.values[arg.index()].edge_reg).flatten();
            let allowed = self.registers.allocatable(value.class());
            Some((
                Candidate {
                    value,
                    is_param: true,
                    is_saved: false,
                    allowed,
                    wishes: [None, arriving],
                    priority: 0.0,
                },
                arg,
            ))
        })
    }

    /// Gives the candidates registers outside `reserved`, as far as they go. Returns those of parameters.
    fn seat(&mut self, candidates: &mut Vec<Candidate>, reserved: RegSet) -> RegSet {
        self.rank(candidates, reserved);
        let registers = self.registers;
        let is_picky =
            |candidate: &Candidate| candidate.allowed != registers.allocatable(candidate.value.class());
        let mut params = RegSet::EMPTY;
        // Those that only some registers will do for go first, so that no other takes theirs.
        if candidates.iter().any(is_picky) {
            for round in 0..3 {
                candidates.retain(|it| !(is_picky(it) && self.try_seat(it, round, reserved, &mut params)));
            }
        }
        for round in 0..3 {
            candidates.retain(|it| !self.try_seat(it, round, reserved, &mut params));
        }
        params
    }

    /// If the candidates compete for registers, puts them in order and drops those for which none is left.
    fn rank(&self, candidates: &mut Vec<Candidate>, reserved: RegSet) {
        let mut room = [RegSet::GENERAL, RegSet::FLOAT]
            .map(|bank| ((self.registers.all_allocatable() & bank) - reserved).len());
        let (mut counts, mut wanted, mut contested) = ([0; 2], RegSet::EMPTY, RegSet::EMPTY);
        for &Candidate { value, wishes: [first, second], .. } in candidates.iter() {
            let wish = first.or(second).map_or(RegSet::EMPTY, RegSet::from);
            counts[bank(value)] += 1;
            (contested, wanted) = (contested | (wanted & wish), wanted | wish);
        }
        if contested.is_empty() && counts[0] <= room[0] && counts[1] <= room[1] {
            return;
        }
        sort_by_word(candidates, |candidate| descending(candidate.priority));
        candidates.retain(|candidate| {
            let room = &mut room[bank(candidate.value)];
            std::mem::replace(room, room.saturating_sub(1)) > 0
        });
    }

    /// Gives a candidate its wish of this round, or after its last any register, and says whether that was free.
    #[inline]
    fn try_seat(
        &mut self,
        candidate: &Candidate,
        round: usize,
        reserved: RegSet,
        params: &mut RegSet,
    ) -> bool {
        let (value, free) = (candidate.value, candidate.allowed - reserved - self.occupied);
        let wish = candidate.wishes.get(round).map(|wish| wish.filter(|&reg| free.contains(reg)));
        let Some(reg) = wish.unwrap_or_else(|| self.best_of(value, free, RegSet::EMPTY)) else {
            return false;
        };
        if candidate.is_param {
            self.define(value, reg);
            *params |= reg;
        } else {
            self.occupy(reg, value, candidate.is_saved);
        }
        true
    }

    /// Gives an edge its moves, after stores for the values that its target expects to find in their slots.
    /// The values that are live there must be the latest to have been marked so.
    fn connect(&mut self, edge: usize, exit: State, entry: State) {
        self.mark_edge_regs(exit, true);
        let first_move = self.function.move_pool.len();
        let mut unsaved = exit.unsaved;
        for resident in
            self.edges.residents(entry).iter().filter(|resident| entry.unsaved.contains(resident.reg))
        {
            unsaved -= self.values[resident.value.index()].edge_reg.map_or(RegSet::EMPTY, RegSet::from);
        }
        let target = self.function.edges[edge].target as usize;
        let if_live =
            |it: &Resident| if self.is_live_into(it.value, target) { it.reg.into() } else { RegSet::EMPTY };
        let due = unsaved
            & self.edges.residents(exit).iter().map(if_live).fold(RegSet::EMPTY, |all, one| all | one);
        if !due.is_empty() {
            for resident in exit.residents.range() {
                self.store_on_edge(edge, self.edges.residents[resident].value, due);
            }
        }
        for index in 0..self.function.edges[edge].args.len() {
            if let Some((param, arg)) = self.binding(edge, index)
                && self.values[param.index()].home.is_none()
                && arg.is_virtual()
                && self.policy.slot(arg) == self.policy.slot(param)
            {
                self.store_on_edge(edge, arg, exit.unsaved);
            }
        }
        self.add_edge_moves(edge, entry, first_move);
        self.mark_edge_regs(exit, false);
    }

    #[inline]
    fn store_on_edge(&mut self, edge: usize, value: Operand, unsaved: RegSet) {
        if let Some(reg) = self.values[value.index()].edge_reg.filter(|&reg| unsaved.contains(reg)) {
            let store = Store { value, index: self.function.move_pool.len() as u32, is_on_edge: true };
            self.policy.note_store(store, self.function.edges[edge].frequency);
            self.function.move_pool.push(Move {
                to: self.policy.slot(value),
                from: reg.into(),
                class: value.class(),
            });
        }
    }
}
