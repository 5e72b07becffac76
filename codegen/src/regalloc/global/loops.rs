//! Chooses the registers of a loop's header, which each of its backward edges must restore.
//!
//! A register saves a load whenever the loop would otherwise fetch the value. It costs one whenever the
//! loop takes the register away again: at a call, unless it is callee-saved, and where the body's own values
//! need every register. Values are weighed so in turn, the most used first.

use super::GlobalWalk;
use super::distances::bank;
use super::joins::Candidate;
use crate::machine::{Reg, RegSet};
use crate::regalloc::walk::Arrival;
use crate::sort::{descending, sort_by_word};

/// How many registers of a bank a header always leaves to the body.
const HEADROOM: usize = 2;
/// Pressures are told apart up to this.
const MAX_PRESSURE: usize = Reg::COUNT / 2;

/// A loop that the walk is in.
pub(super) struct OpenLoop {
    last: usize,
    /// Those that its header has filled.
    pub registers: RegSet,
    /// The webs in them, each with its notes from before.
    overruled: Vec<(usize, Option<Reg>, Option<bool>)>,
}

/// What is left of one bank of registers.
struct Room {
    /// By number of live values that the loop itself defines, how often it has at least so many.
    crowding: [f32; MAX_PRESSURE + 1],
    registers: usize,
    lasting: usize,
    seated: usize,
    invariants: usize,
}

impl GlobalWalk<'_> {
    /// `entries` is how often the loop is entered.
    pub(super) fn choose_for_loop(
        &self,
        header: usize,
        model: Arrival,
        entries: f32,
        candidates: &mut Vec<Candidate>,
    ) {
        let (liveness, turns) = (self.policy.liveness, self.function.blocks[header].frequency);
        let last = liveness.loop_ends[header] as usize;
        candidates.clear();
        for &value in liveness.live_in.get(header) {
            let (priority, arriving) =
                (liveness.use_weight(value, header, last), self.values[value.index()].edge_reg);
            let is_saved = !self.policy.notes.values[value.index()].arrives_unsaved;
            let (allowed, wishes) = (self.registers.allocatable(value.class()), [arriving, None]);
            if priority > 0.0 || arriving.is_some() {
                candidates.push(Candidate { value, is_param: false, is_saved, allowed, wishes, priority });
            }
        }
        for (candidate, _) in self.parameter_candidates(header, model) {
            // In memory a variable costs a store besides its loads, and both delay the next turn.
            let priority = 2.0 * liveness.use_weight(candidate.value, header, last);
            candidates.push(Candidate { priority, wishes: [candidate.wishes[1], None], ..candidate });
        }
        sort_by_word(candidates, |candidate| descending(candidate.priority));

        let calls = liveness.call_weight(header, last);
        let mut rooms = self.rooms(header, last);
        candidates.retain_mut(|candidate| {
            let room = &mut rooms[bank(candidate.value)];
            let spare = room.registers - room.invariants;
            let squeeze =
                if candidate.is_param { 0.0 } else { room.crowding[spare.min(MAX_PRESSURE)].min(turns) };
            let crossings = if candidate.is_param {
                self.policy.distances.crossings(candidate.value).min(calls)
            } else {
                calls
            };
            // One that arrives in a register also saves being loaded after the loop.
            let gain = candidate.priority.min(2.0 * turns)
                + if candidate.wishes[0].is_some() { entries } else { -entries };
            // The body's own values need callee-saved registers too.
            let lasting_reserve = usize::from(gain < 0.5 * turns) + usize::from(candidate.priority == 0.0);
            let lasts = crossings > 0.5 * entries && room.lasting > lasting_reserve && gain > squeeze;
            let cost = squeeze + if lasts { 0.0 } else { crossings.min(turns) };
            if room.seated + HEADROOM >= room.registers || gain <= cost {
                return false;
            }
            if lasts {
                candidate.allowed = candidate.allowed & self.registers.callee_saved;
                room.lasting -= 1;
            }
            candidate.is_saved |= cost > 0.0;
            room.seated += 1;
            room.invariants += usize::from(!candidate.is_param);
            true
        });
    }

    fn rooms(&self, header: usize, last: usize) -> [Room; 2] {
        let liveness = self.policy.liveness;
        let mut rooms = [RegSet::GENERAL, RegSet::FLOAT].map(|bank| Room {
            crowding: [0.0; MAX_PRESSURE + 1],
            registers: (self.registers.all_allocatable() & bank).len(),
            lasting: (self.registers.callee_saved & self.registers.all_allocatable() & bank).len(),
            seated: 0,
            invariants: 0,
        });
        let mut through = [0; 2];
        liveness.live_in.get(header).iter().for_each(|&value| through[bank(value)] += 1);
        let mut block = header;
        while block <= last {
            // An inner loop makes its own choice. It counts as one block, which runs whenever it is entered.
            let inner_end =
                Some(liveness.loop_ends[block] as usize).filter(|&end| end != 0 && block != header);
            let frequency = self.function.blocks[block - usize::from(inner_end.is_some())].frequency;
            for (bank, room) in rooms.iter_mut().enumerate() {
                let own = self.policy.distances.pressures[block][bank].saturating_sub(through[bank]) as usize;
                room.crowding[(own + usize::from(inner_end.is_some()) * HEADROOM).min(MAX_PRESSURE)] +=
                    frequency;
            }
            block = inner_end.unwrap_or(block) + 1;
        }
        for room in &mut rooms {
            (0..MAX_PRESSURE).rev().for_each(|count| room.crowding[count] += room.crowding[count + 1]);
        }
        rooms
    }

    /// Makes the values that the header has seated aim for those registers throughout the loop.
    pub(super) fn open_loop(&mut self, header: usize) {
        let (last, mut overruled) =
            (self.policy.liveness.loop_ends[header] as usize, Vec::with_capacity(self.occupied.len()));
        for reg in self.occupied {
            let web = self.policy.webs.owner(self.occupant(reg)).index();
            let notes = &mut self.policy.notes.values[web];
            overruled.push((
                web,
                notes.aim.replace(reg),
                notes.lasts.replace(self.registers.callee_saved.contains(reg)),
            ));
        }
        self.policy.notes.loops.push(OpenLoop { last, registers: self.occupied, overruled });
    }

    /// Takes back what the loops that end before `block` have decided.
    pub(super) fn close_loops(&mut self, block: usize) {
        while let Some(closed) = self.policy.notes.loops.pop_if(|open| open.last < block) {
            for (web, aim, lasts) in closed.overruled {
                let notes = &mut self.policy.notes.values[web];
                (notes.aim, notes.lasts) = (aim, lasts);
            }
        }
    }
}
