//! Turns short copies and fills into loads and stores, which later passes can see through.

use smallvec::SmallVec;

use super::graph::Graph;
use crate::ir::{Address, Node, Opcode, Type, Value};

/// The most bytes that are expanded when a slot takes part, in the hope of promoting it. Otherwise only what
/// fits one register is: selection does the rest with wider moves.
const MAX_SLOT_BYTES: u64 = 32;

pub(super) fn expand_copies(graph: &mut Graph) {
    // Looking through the nodes as they lie is much quicker than going by blocks, and mostly finds nothing.
    if graph.tables.nodes.keys().all(|value| pieces(graph, value).is_none()) {
        return;
    }
    for block in graph.blocks.keys() {
        if graph.blocks[block].insts.iter().all(|&inst| pieces(graph, inst).is_none()) {
            continue;
        }
        for inst in std::mem::take(&mut graph.blocks[block].insts) {
            let Some((ty, count)) = pieces(graph, inst) else {
                graph.blocks[block].insts.push(inst);
                continue;
            };
            let (Node { opcode, args: [to, from, _], .. }, origin) = (*graph.node(inst), graph.origin(inst));
            let offsets = (0..count).map(|piece| (piece * ty.bytes()) as i32);
            let read = |offset| match graph.bits(from).filter(|_| opcode == Opcode::MemSet) {
                Some(byte) => graph.number(ty, u64::from_ne_bytes([byte as u8; 8])),
                None => graph.append(block, Node::access(Some(ty), None, Address::new(from, offset)), origin),
            };
            let values: SmallVec<[Value; 4]> = offsets.clone().map(read).collect();
            for (value, offset) in values.into_iter().zip(offsets) {
                graph.append(block, Node::access(None, Some(value), Address::new(to, offset)), origin);
            }
        }
    }
}

/// The type and number of the accesses that can stand for an instruction.
#[inline]
fn pieces(graph: &Graph, inst: Value) -> Option<(Type, u32)> {
    let Node { opcode, args: [to, from, length], .. } = *graph.node(inst);
    if !(matches!(opcode, Opcode::MemCopy | Opcode::MemMove)
        || (opcode == Opcode::MemSet && graph.bits(from).is_some()))
    {
        return None;
    }
    let length = graph.bits(length).filter(|&length| length <= MAX_SLOT_BYTES)? as u32;
    let ty = [Type::I64, Type::I32, Type::I16, Type::I8]
        .into_iter()
        .find(|ty| length.is_multiple_of(ty.bytes()))?;
    let has_slot = [to, from].iter().any(|&end| graph.node(end).opcode == Opcode::SlotAddress);
    (length / ty.bytes() <= if has_slot { 4 } else { 1 }).then_some((ty, length / ty.bytes()))
}
