//! The walk at a call, or at another instruction that has fixed registers.

use super::{Inputs, Policy, Walk, point_of};
use crate::machine::{Edit, MachineInst, Move, OpInfo, Reg, RegSet};

impl<P: Policy> Walk<'_, P> {
    pub(super) fn allocate_site(&mut self, inst: &mut MachineInst, info: &OpInfo, is_cold: bool) {
        let (site, point) = (*self.function.site(inst), point_of(self.position));
        let inputs = self.place_inputs(inst, info, site.clobbers);
        self.occupied -= inputs.dying;
        for index in site.uses.range() {
            let fixed = self.function.fixed_pool[index];
            let from = self.source_of(fixed.value, |state| state.reg);
            self.moves.add(Move { to: fixed.reg.into(), from, class: fixed.value.class() });
            if fixed.value.is_virtual()
                && P::is_dead(&self.pass_use(fixed.value), point)
                && let Some(reg) = from.as_reg()
            {
                self.forget(reg);
            }
        }
        for index in site.roots.range() {
            let value = self.function.roots[index].value;
            if let Some(reg) = self.values[value.index()].reg {
                self.give_up(reg);
            }
            self.function.roots[index].slot = self.spill_slot(value);
        }
        // Nothing outlives a return, and saving more registers for a cold call's sake would slow every entry.
        let is_last = !info.has(OpInfo::CALL) && site.defs.is_empty() && info.defs == 0;
        let refuges = match is_last {
            true => RegSet::EMPTY,
            false if is_cold => self.written,
            false => self.registers.all_allocatable(),
        };
        self.evacuate(site.clobbers, refuges - site.clobbers - inputs.all);
        let before = self.position as u32;
        self.moves.drain(self.registers, |action| self.edits.push(Edit { before, action }));
        if info.has(OpInfo::CALL) {
            self.policy.passed_call(point);
        }

        self.written |= site.clobbers;
        self.place_outputs(inst, info, Inputs { dying: RegSet::EMPTY, ..inputs }, site.clobbers);
        for index in site.defs.range() {
            let fixed = self.function.fixed_pool[index];
            if !self.define(fixed.value, fixed.reg) {
                self.occupied -= fixed.reg;
            }
        }
    }

    /// Empties `clobbers`. The values that are next used soonest get what is free among `refuges`.
    #[inline]
    fn evacuate(&mut self, clobbers: RegSet, refuges: RegSet) {
        let next_use = |walk: &Self, reg| walk.values[walk.occupant(reg).index()].next_use;
        while !(refuges - self.occupied).is_empty()
            && let Some(reg) = (self.occupied & clobbers).into_iter().min_by_key(|&reg| next_use(self, reg))
        {
            let class = self.occupant(reg).class();
            if let Some(refuge) = self.relocate(reg, refuges) {
                self.moves.add(Move { to: refuge.into(), from: reg.into(), class });
            }
        }
        (self.occupied & clobbers).into_iter().for_each(|reg| self.give_up(reg));
    }

    /// Takes a value out of its register, and gives it a free one among `refuges` if there is one.
    #[inline]
    pub fn relocate(&mut self, reg: Reg, refuges: RegSet) -> Option<Reg> {
        let value = self.occupant(reg);
        let (state, is_saved) = (&self.values[value.index()], !self.unsaved.contains(reg));
        let free = self.free_registers(value.class()) & refuges;
        // A register that the prologue has yet to save costs as much as a slot does.
        let is_worth_a_save =
            if P::STORES_LATE { self.policy.must_last(value, state) } else { !state.is_spilled };
        let free = if is_worth_a_save { free } else { free - (self.registers.callee_saved - self.written) };
        let Some(refuge) = self.best_of(value, free, RegSet::EMPTY) else {
            self.give_up(reg);
            return None;
        };
        self.forget(reg);
        self.occupy(refuge, value, is_saved);
        Some(refuge)
    }
}
