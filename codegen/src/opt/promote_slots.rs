//! Keeps the contents of stack slots in values.
//!
//! A slot qualifies if its address is only ever the base of plain accesses at constant offsets, and any two
//! of those touch the same bytes or none in common. Each such field becomes a variable.

use rustc_hash::FxHashMap;

use super::graph::{Graph, Reacher, Shape};
use super::slots::{SlotAccess, SlotUses, slot_access};
use crate::ir::{Block, Node, Opcode, Slot, Type, Value};
use crate::sort::sort_by_word;

pub(super) fn promote_slots(graph: &mut Graph) {
    // After a second return a slot must have its latest contents, and a value would have its old ones.
    if graph.tables.slots.is_empty() || graph.has_second_returns() {
        return;
    }
    let fields = find_fields(graph);
    if fields.is_empty() {
        return;
    }
    let shape = Shape::of(graph);
    let mut reacher = Reacher::new(graph, &shape);
    for &block in shape.blocks() {
        for inst in std::mem::take(&mut graph.blocks[block].insts) {
            let node = *graph.node(inst);
            let field =
                slot_access(&graph.tables, &node).and_then(|(slot, offset, _)| fields.get(&(slot, offset)));
            match field {
                None => graph.blocks[block].insts.push(inst),
                Some(&(variable, ty)) if node.opcode == Opcode::Store => {
                    let value = as_type(graph, block, inst, node.args[0], ty);
                    reacher.define(variable, block, value);
                }
                Some(&(variable, ty)) => {
                    let value = reacher.latest(graph, variable, ty, block);
                    let value = as_type(graph, block, inst, value, graph.ty(inst));
                    graph.replace(inst, value);
                }
            }
        }
    }
    reacher.finish(graph);
    graph.may_simplify = true;
    graph.apply_replacements();
}

fn as_type(graph: &mut Graph, block: Block, access: Value, value: Value, ty: Type) -> Value {
    if graph.ty(value) == ty {
        return value;
    }
    graph.append(block, Node::new(Opcode::Bitcast, Some(ty), &[value]), graph.origin(access))
}

/// The variable and the type for each field of each slot that qualifies.
fn find_fields(graph: &Graph) -> FxHashMap<(Slot, u32), (u32, Type)> {
    let insts = graph.blocks.iter().flat_map(|block| &block.insts);
    let args = graph.blocks.iter().flat_map(|block| &block.edges).flat_map(|link| &link.args);
    let SlotUses { escapes, mut accesses } = SlotUses::new(&graph.tables, insts, args);
    accesses.retain(|&(slot, ..)| !escapes[slot]);
    // A float comes first among the accesses to its field, since the others are mostly copies.
    sort_by_word(&mut accesses, |&(_, offset, ty)| {
        u64::from(offset) << 9 | u64::from(!ty.is_float()) << 8 | ty as u64
    });
    sort_by_word(&mut accesses, |&(slot, ..)| slot.0.into());
    accesses.dedup();

    let is_compatible = |pair: &[SlotAccess]| {
        let ((_, start, ty), (_, next, other)) = (pair[0], pair[1]);
        start + ty.bytes() <= next
            || (start == next && ty.is_float() && other.is_int() && ty.bytes() == other.bytes())
    };
    let mut fields = FxHashMap::default();
    for of_slot in
        accesses.chunk_by(|a, b| a.0 == b.0).filter(|of_slot| of_slot.windows(2).all(is_compatible))
    {
        for &(slot, offset, ty) in of_slot {
            let variable = fields.len() as u32;
            fields.entry((slot, offset)).or_insert((variable, ty));
        }
    }
    fields
}
