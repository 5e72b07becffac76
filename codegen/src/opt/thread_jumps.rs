//! Where the arguments on an edge decide its target's branch, gives that edge a copy of the target that
//! jumps straight on.

use smallvec::SmallVec;

use super::graph::{Graph, Shape};
use super::rules::{edge_for, evaluate};
use crate::analysis::Incoming;
use crate::ir::{Block, Opcode, Value};

/// The size of the largest block that is copied.
const MAX_COPIED_INSTS: usize = 6;
const MAX_COPIED_PARAMS: usize = 16;
/// Copying a block copies its edges, so a large switch is left alone.
const MAX_COPIED_EDGES: usize = 16;

pub(super) fn thread_jumps(graph: &mut Graph) {
    let shape = Shape::of(graph);
    let mut definitions = Vec::new();
    // From the last block, so that the copies of a block have edges that are threaded already.
    for &block in shape.blocks().iter().rev() {
        let contents = &graph.blocks[block];
        // A way around a loop's header would give the loop a second entry.
        let is_candidate = (1..=MAX_COPIED_PARAMS).contains(&contents.params.len())
            && (2..=MAX_COPIED_EDGES).contains(&contents.edges.len())
            && !shape.order.is_loop_header(block)
            && graph.is_duplicable(block, MAX_COPIED_INSTS);
        if !is_candidate {
            continue;
        }
        let mut copies: SmallVec<[(usize, Block); 2]> = SmallVec::new();
        for &incoming in shape.predecessors.of(block) {
            let Some(edge) = decided_edge(graph, block, incoming) else { continue };
            let copy =
                copies.iter().find(|&&(taken, _)| taken == edge).map(|&(_, copy)| copy).unwrap_or_else(
                    || {
                        let copy = graph.duplicate_block(block, &mut definitions);
                        graph.keep_only_edge(copy, edge);
                        copies.push((edge, copy));
                        copy
                    },
                );
            graph.link_mut(incoming).target = copy;
        }
    }
    drop(shape);
    graph.merge_definitions(&definitions);
}

/// The edge by which control leaves a block when it comes in by `incoming`.
fn decided_edge(graph: &Graph, block: Block, incoming: Incoming) -> Option<usize> {
    let bindings = graph.blocks[block].params.iter().zip(&graph.link(incoming).args);
    let mut known: SmallVec<[(Value, u64); 8]> =
        bindings.filter_map(|(&param, &arg)| Some((param, graph.bits(arg)?))).collect();
    if known.is_empty() {
        return None;
    }
    let bits = |known: &[(Value, u64)], value: Value| {
        graph.bits(value).or_else(|| known.iter().find(|&&(other, _)| other == value).map(|&(_, bits)| bits))
    };
    for &inst in graph.body(block) {
        let result = evaluate(graph, graph.node(inst), |operand| bits(&known, operand));
        known.extend(result.map(|result| (inst, result)));
    }
    let terminator = graph.node(graph.terminator(block));
    debug_assert_ne!(terminator.opcode, Opcode::Invoke);
    edge_for(graph, terminator, bits(&known, terminator.args[0])?)
}
