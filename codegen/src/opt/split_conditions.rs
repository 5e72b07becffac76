//! Turns a branch on the `and` or `or` of comparisons into a branch on each, which needs no value for either.

use smallvec::smallvec;

use super::graph::{BasicBlock, Graph, Link, Values};
use crate::ir::{Block, Node, Opcode, Value};

/// How deep a condition may nest and still be split.
const MAX_DEPTH: usize = 3;

pub(super) fn split_conditions(graph: &mut Graph) {
    let is_compound = |block: &BasicBlock| {
        let last =
            block.insts.last().map(|&last| graph.node(last)).filter(|last| last.opcode == Opcode::Branch);
        last.is_some_and(|branch| matches!(graph.node(branch.args[0]).opcode, Opcode::And | Opcode::Or))
    };
    let mut waiting: Vec<_> =
        graph.blocks.keys().filter(|&block| is_compound(&graph.blocks[block])).collect();
    while let Some(block) = waiting.pop() {
        if let Some(second) = try_split(graph, block) {
            waiting.extend([block, second]);
        }
    }
}

/// Splits a block's branch once, and gives the new block that has the second part.
fn try_split(graph: &mut Graph, block: Block) -> Option<Block> {
    let branch = Some(graph.terminator(block)).filter(|_| graph.ends_with_branch(block))?;
    let condition = graph.node(branch).args[0];
    let Node { opcode: opcode @ (Opcode::And | Opcode::Or), args: [a, b, _], .. } = *graph.node(condition)
    else {
        return None;
    };
    if !is_boolean(graph, condition, MAX_DEPTH) {
        return None;
    }
    let (second, edges) = (graph.add_block(), graph.blocks[block].edges.clone());
    graph.append(second, Node::new(Opcode::Branch, None, &[b]), graph.origin(branch));
    graph.blocks[second].is_cold = graph.blocks[block].is_cold;
    let onward = Link::new(second, Values::new());
    graph.blocks[block].edges = match opcode {
        Opcode::And => smallvec![onward, edges[1].clone()],
        _ => smallvec![edges[0].clone(), onward],
    };
    graph.blocks[second].edges = edges;
    graph.node_mut(branch).args[0] = a;
    Some(second)
}

/// Whether a value is made of comparisons alone, and so is 0 or 1.
fn is_boolean(graph: &Graph, value: Value, depth: usize) -> bool {
    match *graph.node(value) {
        Node { opcode: Opcode::ICmp | Opcode::FCmp, .. } => true,
        Node { opcode: Opcode::And | Opcode::Or, args: [a, b, _], .. } if depth > 0 => {
            is_boolean(graph, a, depth - 1) && is_boolean(graph, b, depth - 1)
        }
        _ => false,
    }
}
