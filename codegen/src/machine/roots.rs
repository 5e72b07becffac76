//! Finds, for each call, the `ref` values that are live across it.
//!
//! A collector must see exactly those: a dead value's slot may hold anything, and the fast allocator's own
//! intervals overstate what is live. From each use the search goes up through predecessors until it meets the
//! definition, and one backward scan of each block that makes a call does the rest. The allocators then keep
//! each root of a collecting call in its spill slot and in no register, where a walk can change it.

use super::{MachineFunction, MachineInst, OpInfo, Operand, Root, slots_in};
use crate::entity::{Groups, Span};
use crate::ir::{Function, Type};
use crate::sort::sort_by_word;

/// The most pairs of a value and a block or a call that it lives through, for each instruction and in all.
const PAIRS_PER_INST: usize = 256;
const FREE_PAIRS: usize = 1 << 22;

/// Whether an operand is one of the IR's values, and a `ref`. No temporary holds one across a call.
pub(crate) fn is_ref(source: &Function, operand: Operand) -> bool {
    operand.is_virtual() && source.nodes.get(operand.index()).is_some_and(|node| node.ty == Some(Type::Ref))
}

pub(crate) fn find_roots(
    source: &Function,
    function: &mut MachineFunction,
    ops: &[OpInfo; 256],
) -> Result<(), String> {
    let budget = FREE_PAIRS + PAIRS_PER_INST * function.insts.len();
    let too_many =
        || format!("`ref` values live through blocks and calls more than {budget} times, which is the limit");
    let live_in = live_in(source, function, ops, budget).ok_or_else(too_many)?;
    let mut live = LiveSet::new(source);
    for index in 0..function.blocks.len() {
        let block = function.blocks[index];
        let is_call = |inst: &MachineInst| ops[usize::from(inst.op)].has(OpInfo::CALL);
        if !block.insts.of(&function.insts).iter().any(is_call) {
            continue;
        }
        live.members.clear();
        for edge in block.edges.of(&function.edges) {
            let args = edge.args.of(&function.operand_pool);
            live_in.get(edge.target as usize).iter().chain(args).for_each(|&value| live.insert(value));
        }
        for position in block.insts.range().rev() {
            let inst = function.insts[position];
            defs(function, &inst, ops).for_each(|value| live.remove(value));
            if is_call(&inst) {
                let site = &mut function.sites[inst.immediate as usize];
                if site.returns_twice && !live.members.is_empty() {
                    return Err(
                        "a `ref` is live across a call that returns twice; keep it in a root slot".into()
                    );
                }
                if function.roots.len() > budget {
                    return Err(too_many());
                }
                let roots = live.members.iter().filter(|_| site.collects);
                site.roots =
                    Span::append(&mut function.roots, roots.map(|&value| Root { value, slot: value }));
            }
            uses(function, &inst, ops).for_each(|value| live.insert(value));
        }
    }
    Ok(())
}

/// By block, the `ref` values that are live into it, its parameters aside.
fn live_in(
    source: &Function,
    function: &MachineFunction,
    ops: &[OpInfo; 256],
    budget: usize,
) -> Option<Groups<Operand>> {
    let (mut homes, mut used) = (vec![0; source.value_count()], Vec::new());
    let is_tracked = |&value: &Operand| is_ref(source, value);
    for (index, block) in function.blocks.iter().enumerate() {
        let insts = block.insts.of(&function.insts).iter();
        let params = block.params.of(&function.operand_pool).iter().copied();
        let defined = insts.clone().flat_map(|inst| defs(function, inst, ops)).chain(params);
        defined.filter(is_tracked).for_each(|value| homes[value.index()] = index);
        let args =
            block.edges.of(&function.edges).iter().flat_map(|edge| edge.args.of(&function.operand_pool));
        let read = insts.flat_map(|inst| uses(function, inst, ops)).chain(args.copied());
        used.extend(read.filter(is_tracked).map(|value| (value, index)));
    }
    let edges = function.blocks.iter().enumerate().flat_map(|(from, block)| {
        block.edges.of(&function.edges).iter().map(move |edge| (edge.target as usize, from))
    });
    let predecessors = Groups::new(function.blocks.len(), edges);

    sort_by_word(&mut used, |(value, _)| value.index() as u64);
    let (mut latest, mut waiting, mut pairs) =
        (vec![Operand::NONE; function.blocks.len()], Vec::new(), Vec::new());
    for (value, block) in used {
        waiting.push(block);
        while let Some(block) = waiting.pop() {
            if block != homes[value.index()] && std::mem::replace(&mut latest[block], value) != value {
                pairs.push((block, value));
                waiting.extend(predecessors.get(block));
            }
        }
        if pairs.len() > budget {
            return None;
        }
    }
    Some(Groups::new(function.blocks.len(), pairs.iter().copied()))
}

fn uses<'a>(
    function: &'a MachineFunction,
    inst: &'a MachineInst,
    ops: &[OpInfo; 256],
) -> impl Iterator<Item = Operand> + use<'a> {
    let info = &ops[usize::from(inst.op)];
    operands(function, inst, info.uses, info.has(OpInfo::SITE).then(|| function.site(inst).uses))
}

fn defs<'a>(
    function: &'a MachineFunction,
    inst: &'a MachineInst,
    ops: &[OpInfo; 256],
) -> impl Iterator<Item = Operand> + use<'a> {
    let info = &ops[usize::from(inst.op)];
    operands(function, inst, info.defs, info.has(OpInfo::SITE).then(|| function.site(inst).defs))
}

fn operands(
    function: &MachineFunction,
    inst: &MachineInst,
    slots: u8,
    fixed: Option<Span>,
) -> impl Iterator<Item = Operand> {
    let fixed = fixed.unwrap_or_default().of(&function.fixed_pool).iter().map(|fixed| fixed.value);
    slots_in(slots).map(|slot| inst.operands[slot]).chain(fixed)
}

/// A set of `ref` values that ignores other operands, and is emptied by clearing `members` (Briggs and Torczon).
struct LiveSet<'a> {
    source: &'a Function,
    members: Vec<Operand>,
    /// By value, its place among the members if it is one.
    places: Vec<u32>,
}

impl<'a> LiveSet<'a> {
    fn new(source: &'a Function) -> Self {
        Self { source, members: Vec::new(), places: vec![0; source.value_count()] }
    }

    fn place(&self, value: Operand) -> Option<usize> {
        let place = *self.places.get(value.index())? as usize;
        (self.members.get(place) == Some(&value)).then_some(place)
    }

    fn insert(&mut self, value: Operand) {
        if is_ref(self.source, value) && self.place(value).is_none() {
            self.places[value.index()] = self.members.len() as u32;
            self.members.push(value);
        }
    }

    fn remove(&mut self, value: Operand) {
        if let Some(place) = self.place(value) {
            self.members.swap_remove(place);
            self.members.get(place).inspect(|moved| self.places[moved.index()] = place as u32);
        }
    }
}
