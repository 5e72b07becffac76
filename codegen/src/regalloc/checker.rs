//! Proves an allocation right, without trusting anything that the allocator knew.
//!
//! It runs the allocated function symbolically. Each register and spill slot holds the set of names, virtual
//! registers or constants, whose current value it is known to have. Moves copy sets, definitions replace
//! them, edges add the names of parameters, and joins intersect. Once nothing changes, every operand must
//! hold the name that the instruction had there before allocation.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::machine::roots::is_ref;
use crate::machine::{
    Class, Listing, MachineEdge, MachineFunction, MachineInst, Move, OpInfo, Operand, Reg, RegSet, Root,
    slots_in,
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Reg(usize),
    /// The eight bytes at this offset in the spill area.
    Spill(u32),
}

type Names = SmallVec<[Operand; 2]>;

#[derive(Clone, Default)]
struct State(FxHashMap<Place, Names>);

impl State {
    /// Keeps what `other` knows too, and says whether that lost anything.
    fn intersect(&mut self, other: &Self) -> bool {
        let mut changed = false;
        self.0.retain(|place, names| {
            let count = names.len();
            names.retain(|name| other.0.get(place).is_some_and(|theirs| theirs.contains(name)));
            changed |= names.len() != count;
            !names.is_empty()
        });
        changed
    }
}

/// Checks the allocation in `after` against the instructions as they were `before` it.
pub(crate) fn check_allocation(before: &[MachineInst], after: &Listing) -> Result<(), String> {
    let function = after.function;
    let mut entries: Vec<Option<State>> = vec![None; function.blocks.len()];
    entries[0] = Some(State::default());
    // States only shrink, so an operand that is wrong at some visit is wrong at the last.
    let mut pending = BTreeSet::from([0]);
    while let Some(index) = pending.pop_first() {
        let block = &function.blocks[index];
        let mut run = Run { listing: after, function, state: entries[index].clone().unwrap_or_default() };
        let mut edits = block.edits.of(&function.edits).iter().peekable();
        for position in block.insts.range() {
            while let Some(edit) = edits.next_if(|edit| edit.before as usize == position) {
                run.make_move(edit.action)?;
            }
            run.execute(&before[position], &function.insts[position])
                .map_err(|fault| format!("in m{index}, at `{}`: {fault}", after.inst(&before[position])))?;
        }
        for edge in block.edges.of(&function.edges) {
            let mut taken = Run { state: run.state.clone(), ..run };
            taken.follow(edge).map_err(|fault| format!("from m{index} to m{}: {fault}", edge.target))?;
            let target = edge.target as usize;
            let changed = match &mut entries[target] {
                Some(known) => known.intersect(&taken.state),
                unvisited => {
                    *unvisited = Some(taken.state);
                    true
                }
            };
            if changed {
                pending.insert(target);
            }
        }
    }
    Ok(())
}

struct Run<'a> {
    listing: &'a Listing<'a>,
    function: &'a MachineFunction,
    state: State,
}

impl Run<'_> {
    fn execute(&mut self, before: &MachineInst, after: &MachineInst) -> Result<(), String> {
        let info = &self.listing.ops[usize::from(before.op)];
        let site = if info.has(OpInfo::SITE) { *self.function.site(before) } else { Default::default() };
        let is_allocated =
            |&slot: &usize| before.operands[slot].is_virtual() || before.operands[slot].is_constant();
        let mut inputs = RegSet::EMPTY;
        for slot in slots_in(info.uses).filter(is_allocated) {
            let (name, place) = (before.operands[slot], after.operands[slot]);
            if !place.is_spill() || info.may_be_spilled & 1 << slot == 0 {
                inputs |= self.register(place, name.class(), site.clobbers)?;
            }
            self.expect(place, name)?;
        }
        for fixed in site.uses.of(&self.function.fixed_pool) {
            self.expect(fixed.reg.into(), fixed.value)?;
        }
        if site.collects {
            self.collect(site.roots.of(&self.function.roots))?;
        }
        let first_input = after.operands[1].as_reg().map_or(RegSet::EMPTY, RegSet::from);
        let mut taken = site.clobbers;
        for slot in slots_in(info.defs) {
            let name = before.operands[slot];
            let overlaps = match info.early_defs & 1 << slot != 0 {
                true => inputs,
                false if info.is_two_address => inputs - first_input,
                false => RegSet::EMPTY,
            };
            let reg = self.register(after.operands[slot], name.class(), taken | overlaps)?;
            taken |= reg;
            self.write(reg.into(), name.class(), smallvec![name]);
        }
        self.clobber(site.clobbers | RegSet::of(&self.listing.registers.scratch));
        for fixed in site.defs.of(&self.function.fixed_pool) {
            self.write(fixed.reg.into(), fixed.value.class(), smallvec![fixed.value]);
        }
        Ok(())
    }

    /// A collector moves everything, and mends only the roots.
    fn collect(&mut self, roots: &[Root]) -> Result<(), String> {
        roots.iter().try_for_each(|root| self.expect(root.slot, root.value))?;
        let mended: Vec<_> = roots.iter().flat_map(|root| self.places(root.slot, Class::Word)).collect();
        if (1..mended.len()).any(|index| mended[..index].contains(&mended[index])) {
            return Err("two roots share a slot, which a collector would move twice".into());
        }
        for (_, names) in self.state.0.iter_mut().filter(|(place, _)| !mended.contains(place)) {
            names.retain(|name| !is_ref(self.listing.source, *name));
        }
        Ok(())
    }

    fn follow(&mut self, edge: &MachineEdge) -> Result<(), String> {
        let target = &self.function.blocks[edge.target as usize];
        for &action in edge.moves.of(&self.function.move_pool) {
            if target.landing_pad.is_some() {
                let registers = self.listing.registers;
                if action
                    .to
                    .as_reg()
                    .is_some_and(|reg| reg == registers.exception || reg == registers.selector)
                {
                    return Err("a move overwrites what the unwinder passes".into());
                }
            }
            self.make_move(action)?;
        }
        let mut params_of: FxHashMap<Operand, Names> = FxHashMap::default();
        for (param, arg) in self.function.bindings(edge) {
            params_of.entry(arg).or_default().push(param);
        }
        let params = target.params.of(&self.function.operand_pool);
        self.state.0.retain(|_, names| {
            let bound: Names =
                names.iter().filter_map(|name| params_of.get(name)).flatten().copied().collect();
            names.retain(|name| !params.contains(name));
            names.extend(bound);
            !names.is_empty()
        });
        Ok(())
    }

    fn make_move(&mut self, Move { to, from, class }: Move) -> Result<(), String> {
        let scratch = self.listing.registers.scratch;
        if let Some(reg) = to.as_reg().filter(|&reg| reg != scratch[class as usize]) {
            self.register(reg.into(), class, RegSet::EMPTY)?;
        }
        let mut names = if from.is_constant() { smallvec![from] } else { self.read(from, class) };
        names.retain(|name| name.class() == class);
        if from.is_constant() {
            self.clobber(RegSet::of(&scratch));
        } else if from.is_spill() && to.is_spill() {
            self.clobber(RegSet::of(&scratch) - scratch[class as usize]);
        }
        self.write(to, class, names);
        Ok(())
    }

    /// The register in `place`, if it suits the class, is none of `forbidden`, and the frame knows of it.
    fn register(&self, place: Operand, class: Class, forbidden: RegSet) -> Result<Reg, String> {
        let allowed = (self.listing.registers.allocatable(class) & self.function.frame.written) - forbidden;
        let refuse = || format!("{} is not allowed here", self.listing.operand(place));
        place.as_reg().filter(|&reg| allowed.contains(reg)).ok_or_else(refuse)
    }

    fn expect(&self, place: Operand, name: Operand) -> Result<(), String> {
        if self.read(place, name.class()).contains(&name) {
            return Ok(());
        }
        Err(format!("{} does not hold {}", self.listing.operand(place), self.listing.operand(name)))
    }

    fn places(&self, operand: Operand, class: Class) -> SmallVec<[Place; 2]> {
        let Some(reg) = operand.as_reg() else {
            let start = self.function.spill_offsets[operand.index()];
            return (start..start + class.widest_type().bytes()).step_by(8).map(Place::Spill).collect();
        };
        smallvec![Place::Reg(reg.index())]
    }

    fn read(&self, operand: Operand, class: Class) -> Names {
        let mut parts = self.places(operand, class).into_iter().map(|place| self.state.0.get(&place));
        let mut names = parts.next().flatten().cloned().unwrap_or_default();
        parts.for_each(|part| names.retain(|name| part.is_some_and(|part| part.contains(name))));
        names
    }

    fn write(&mut self, operand: Operand, class: Class, names: Names) {
        for place in self.places(operand, class) {
            self.state.0.insert(place, names.clone());
        }
    }

    fn clobber(&mut self, regs: RegSet) {
        for reg in regs {
            self.state.0.remove(&Place::Reg(reg.index()));
        }
    }
}
