//! Estimates how often each block and edge runs for one entry of the function.
//!
//! Frequency flows forwards in one pass. A loop's header multiplies what enters by a usual number of turns,
//! or takes what fast code counted, and no more leaves a loop than entered it. Branches are split by the
//! heuristics of Ball and Larus: loops go on, values are seldom equal, and error paths are rare.

use super::graph::{Graph, Shape};
use crate::ir::{Block, IntCondition, Opcode};

const USUAL_TURNS: f32 = 10.0;
/// The weight of an edge to a cold block, where an ordinary edge has 1.
const COLD_WEIGHT: f32 = 1.0 / 2000.0;
const UNLIKELY_WEIGHT: f32 = 0.55;
/// Frequencies are kept within this factor of 1, however deep loops and branches nest.
const RANGE: f32 = 1e12;

pub(super) fn estimate_frequencies(graph: &mut Graph) {
    let shape = Shape::of(graph);
    mark_cold_blocks(graph, &shape);
    // What enters each block by forward edges. For a header, that is what may leave its loop.
    let mut entering = graph.per_block(0.0f32);
    entering[Block(0)] = 1.0;
    let mut weights = Vec::new();
    for &block in shape.blocks() {
        let mut frequency = entering[block].max(1.0 / RANGE);
        if !shape.headers.is_empty()
            && let Some(left) = outermost_loop_left(&shape, block)
        {
            frequency = frequency.min(entering[left]);
        }
        entering[block] = frequency;
        if shape.order.is_loop_header(block) {
            frequency =
                graph.blocks[block].measured.map_or(frequency * USUAL_TURNS, |count| count.max(frequency));
        }
        frequency = frequency.min(RANGE);
        graph.blocks[block].frequency = frequency;

        let turns =
            shape.order.innermost_loop(block).map(|header| graph.blocks[header].frequency / entering[header]);
        weigh_edges(graph, &shape, block, turns.unwrap_or(1.0), &mut weights);
        let total: f32 = weights.iter().sum();
        for (link, weight) in graph.blocks[block].edges.iter_mut().zip(&weights) {
            link.frequency = frequency * weight / total;
            if !shape.is_backward(block, link.target) {
                entering[link.target] += link.frequency;
            }
        }
    }
}

/// The loop that every edge to a block comes out of, if there is one. Only one level is looked at.
fn outermost_loop_left(shape: &Shape, block: Block) -> Option<Block> {
    let mut forward = shape.predecessors.of(block).iter().filter(|edge| !shape.is_backward(edge.from, block));
    let header = shape
        .order
        .innermost_loop(forward.next()?.from)
        .filter(|&header| !shape.order.is_in_loop(block, header))?;
    forward.all(|edge| shape.order.is_in_loop(edge.from, header)).then_some(header)
}

/// A block is cold if it gives up, or if all that can follow it is cold.
fn mark_cold_blocks(graph: &mut Graph, shape: &Shape) {
    for &block in shape.blocks()[1..].iter().rev() {
        let contents = &graph.blocks[block];
        let last = graph.node(graph.terminator(block)).opcode;

        let is_doomed =
            !contents.edges.is_empty() && contents.edges.iter().all(|link| graph.blocks[link.target].is_cold);
        let is_pad =
            !graph.tables.pads.is_empty() && graph.node(contents.insts[0]).opcode == Opcode::LandingPad;
        graph.blocks[block].is_cold |= last.gives_up() || is_doomed || is_pad;
    }
}

fn weigh_edges(graph: &Graph, shape: &Shape, block: Block, turns: f32, weights: &mut Vec<f32>) {
    let (terminator, edges) = (graph.terminator(block), &graph.blocks[block].edges);
    let leaves_loop = |target| {
        shape.order.innermost_loop(block).is_some_and(|header| !shape.order.is_in_loop(target, header))
    };
    let weigh = |target: Block| match graph.blocks[target].is_cold {
        true => COLD_WEIGHT,
        false if leaves_loop(target) => 1.0 / (turns - 1.0).max(1.0),
        false => 1.0,
    };
    weights.clear();
    if edges.len() == 1 {
        return weights.push(1.0);
    }
    edges.iter().for_each(|link| weights.push(weigh(link.target)));
    let node = graph.node(terminator);
    if node.opcode == Opcode::Branch && weights[..] == [1.0; 2] {
        let condition = graph.node(node.args[0]);
        let is_zero = |value| graph.bits(value) == Some(0);
        let unlikely = match (condition.opcode == Opcode::ICmp).then(|| condition.int_condition()) {
            Some(IntCondition::Eq) => Some(0),
            Some(IntCondition::Ne) => Some(1),
            Some(IntCondition::Slt | IntCondition::Sle) if is_zero(condition.args[1]) => Some(0),
            Some(IntCondition::Sgt | IntCondition::Sge) if is_zero(condition.args[1]) => Some(1),
            _ => None,
        };
        unlikely.into_iter().for_each(|edge| weights[edge] *= UNLIKELY_WEIGHT);
        // An arm that calls is more often the slow path than the fast one.
        for (weight, link) in weights.iter_mut().zip(edges) {
            let is_arm = shape.predecessors.of(link.target).len() == 1;
            if is_arm && graph.body(link.target).iter().any(|&inst| graph.node(inst).opcode == Opcode::Call) {
                *weight *= UNLIKELY_WEIGHT;
            }
        }
    }
}
