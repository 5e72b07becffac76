//! The hardening pass: decides which branches go through thunks, and which places are marked as the
//! targets of indirect ones.
//!
//! It runs after allocation, and adds no instruction that needs a register. A barrier or a signature is
//! part of how a return or a jump is spelled, so the target's encoder adds those.

use super::emit::clusters;
use super::{MachineBlock, MachineFunction, MachineInst, SharedOp, Target};
use crate::entity::Span;
use crate::ir::{Function, Type, Value};
use crate::sort::sort_by_word;
use crate::{Hardening, RelocationTarget, Subtarget, Thunk};

pub(crate) fn harden<T: Target>(source: &Function, subtarget: Subtarget, function: &mut MachineFunction) {
    route_through_thunks::<T>(subtarget, function);
    if subtarget.is_hardened(Hardening::Cet) || subtarget.is_hardened(Hardening::Bti) {
        mark_indirect_targets(source, subtarget, function);
    }
}

/// Makes `function` the body of a thunk.
pub(crate) fn build_thunk(thunk: Thunk, function: &mut MachineFunction) {
    function.clear();
    function.is_thunk = true;
    function.insts.push(MachineInst::new(SharedOp::ThunkJump, Type::I64, []).with_variant(thunk as u8));
    function.blocks.push(MachineBlock { insts: Span::new(0, 1), ..MachineBlock::default() });
}

fn route_through_thunks<T: Target>(subtarget: Subtarget, function: &mut MachineFunction) {
    for op in [SharedOp::Call, SharedOp::TailCall] {
        let Some(thunk) = T::thunk_for(subtarget, op) else { continue };
        for inst in function.insts.iter().filter(|inst| inst.is(op)) {
            function.sites[inst.immediate as usize].target.get_or_insert(RelocationTarget::Thunk(thunk));
        }
    }
}

/// Marks what jump tables and the unwinder jump to, and nothing else: each marker is a place to which a
/// hijacked branch may still go.
fn mark_indirect_targets(source: &Function, subtarget: Subtarget, function: &mut MachineFunction) {
    for index in 0..function.blocks.len() {
        let MachineBlock { insts, edges, .. } = function.blocks[index];
        let last = function.insts[insts.end as usize - 1];
        if last.is(SharedOp::Switch) {
            let cases = source.cases(Value(last.immediate as u32));
            for table in clusters(cases, subtarget).into_iter().filter(|cluster| cluster.len() > 1) {
                let has_holes = table[table.len() - 1].value - table[0].value >= table.len() as u64;
                for edge in table.iter().map(|case| case.edge).chain(has_holes.then_some(0)) {
                    mark_table_edge(function, edges.start + edge);
                }
            }
        } else if let Some(unwind) = edges.range().last()
            && function.blocks[function.edges[unwind].target as usize].landing_pad.is_some()
        {
            function.indirect_edges.push(unwind as u32);
        }
    }
    sort_by_word(&mut function.indirect_edges, |&edge| edge.into());
}

/// A table leads to an edge's moves if it has any, and otherwise straight to its block.
fn mark_table_edge(function: &mut MachineFunction, index: u32) {
    let edge = function.edges[index as usize];
    if edge.moves.is_empty() {
        function.blocks[edge.target as usize].is_indirect_target = true;
    } else {
        function.indirect_edges.push(index);
    }
}
