//! Keeps the contents of stack slots in values.
//!
//! A slot qualifies if its address is only ever the base of plain accesses at constant offsets, and any two
//! of those touch the same bytes or none in common. Each such field becomes a variable.

use rustc_hash::FxHashMap;

use super::graph::{Graph, Reacher, Shape};
use super::memory::is_plain_access;
use crate::entity::EntityVec;
use crate::ir::{Block, Node, Opcode, Slot, SlotData, SlotKind, Type, Value};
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
            let field = access(graph, &node).and_then(|(slot, offset, _)| fields.get(&(slot, offset)));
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
    graph.apply_replacements();
}

fn as_type(graph: &mut Graph, block: Block, access: Value, value: Value, ty: Type) -> Value {
    if graph.ty(value) == ty {
        return value;
    }
    graph.append(block, Node::new(Opcode::Bitcast, Some(ty), &[value]), graph.origin(access))
}

/// The slot, offset and type of a plain access that lies within a slot.
#[inline]
fn access(graph: &Graph, node: &Node) -> Option<(Slot, u32, Type)> {
    let address = Some(node).filter(|node| is_plain_access(node))?.address();
    let slot = slot_of(graph, address.base).filter(|_| address.index.is_none())?;
    let (offset, ty) =
        (u32::try_from(address.offset).ok()?, node.ty.unwrap_or_else(|| graph.ty(node.args[0])));
    let SlotData { size, kind, .. } = graph.tables.slots[slot];
    // A root slot keeps an object alive until it is overwritten, and a value only until its last use.
    (offset + ty.bytes() <= size && kind != SlotKind::Roots).then_some((slot, offset, ty))
}

#[inline]
fn slot_of(graph: &Graph, value: Value) -> Option<Slot> {
    let node = graph.node(value);
    (node.opcode == Opcode::SlotAddress).then_some(Slot(node.immediate))
}

/// The variable and the type for each field of each slot that qualifies.
fn find_fields(graph: &Graph) -> FxHashMap<(Slot, u32), (u32, Type)> {
    let mut escapes = EntityVec::<Slot, bool>::filled(graph.tables.slots.len(), false);
    let mut accesses = Vec::new();
    for block in graph.blocks.iter() {
        let mut escape = |values: &[Value]| {
            values.iter().filter_map(|&value| slot_of(graph, value)).for_each(|slot| escapes[slot] = true);
        };
        for &inst in &block.insts {
            let node = graph.node(inst);
            match access(graph, node) {
                Some(field) => {
                    accesses.push(field);
                    escape(&node.args[..usize::from(node.opcode == Opcode::Store)]);
                }
                None => escape(graph.operands(inst)),
            }
        }
        block.edges.iter().for_each(|link| escape(&link.args));
    }
    accesses.retain(|&(slot, ..)| !escapes[slot]);
    // A float comes first among the accesses to its field, since the others are mostly copies.
    sort_by_word(&mut accesses, |&(_, offset, ty)| {
        u64::from(offset) << 9 | u64::from(!ty.is_float()) << 8 | ty as u64
    });
    sort_by_word(&mut accesses, |&(slot, ..)| slot.0.into());
    accesses.dedup();

    let is_compatible = |pair: &[(Slot, u32, Type)]| {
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
