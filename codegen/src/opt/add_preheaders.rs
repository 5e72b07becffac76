//! Gives a loop that has one way in a block on that edge, for what is hoisted and for the allocator's moves.

use super::graph::{Graph, Link, Shape, Values};
use crate::ir::Opcode;

pub(super) fn add_preheaders(graph: &mut Graph) {
    let shape = Shape::of(graph);
    for &header in &shape.headers {
        let mut entries =
            shape.predecessors.of(header).iter().filter(|edge| !shape.order.is_in_loop(edge.from, header));
        if let (Some(&entry), None) = (entries.next(), entries.next())
            && graph.blocks[entry.from].edges.len() > 1
            && graph.node(graph.blocks[header].insts[0]).opcode != Opcode::LandingPad
        {
            let preheader = graph.add_block();
            let link = std::mem::replace(graph.link_mut(entry), Link::new(preheader, Values::new()));
            graph.append_jump(preheader, link);
        }
    }
}
