//! Moves a loop's test from its top to its bottom, by copying the test ahead of the loop.

use smallvec::SmallVec;

use super::graph::{Graph, Shape};
use crate::ir::Block;

/// The size of the largest test that is copied.
const MAX_TEST_INSTS: usize = 12;
/// In a longer loop one jump counts for little, and restoring SSA form for the test's values costs much.
const MAX_LOOP_BLOCKS: usize = 32;

pub(super) fn rotate_loops(graph: &mut Graph) {
    let shape = Shape::of(graph);
    let mut rotations = Vec::new();
    for &header in &shape.headers {
        let is_long = shape.order.loop_size(header) > MAX_LOOP_BLOCKS;
        if is_long || !graph.ends_with_branch(header) || !graph.is_duplicable(header, MAX_TEST_INSTS) {
            continue;
        }
        let is_inside = |block| shape.order.is_in_loop(block, header);
        let incoming = shape.predecessors.of(header);
        let inside: SmallVec<[Block; 2]> =
            graph.successors(header).filter(|&block| is_inside(block)).collect();
        let tests_at_bottom =
            incoming.iter().any(|edge| is_inside(edge.from) && !graph.successors(edge.from).all(is_inside));
        // A body that other edges reach, such as an inner loop's header, would come to head two loops.
        if let [body] = inside[..]
            && !tests_at_bottom
            && shape.predecessors.of(body).len() == 1
        {
            rotations.push((header, body));
        }
    }
    let mut definitions = Vec::new();
    // From the last, since one loop's test may be what leads to the next loop.
    for (header, body) in rotations.into_iter().rev() {
        let guard = graph.duplicate_block(header, &mut definitions);
        let entries =
            shape.predecessors.of(header).iter().filter(|edge| !shape.order.is_in_loop(edge.from, header));
        entries.for_each(|&entry| graph.link_mut(entry).target = guard);
        graph.blocks[body].measured = graph.blocks[header].measured.take();
    }
    drop(shape);
    graph.merge_definitions(&definitions);
}
