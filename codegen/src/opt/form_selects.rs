//! Replaces a branch whose arms only compute a little and meet again with selections.

use super::graph::{Graph, Link, Shape};
use super::rules::{Rewritten, rewrite};
use crate::ir::{Block, Format, Node, Opcode, Value};

/// The most instructions, selections included, that are run in place of a branch.
const MAX_COST: usize = 4;

pub(super) fn form_selects(graph: &mut Graph) {
    let shape = Shape::of(graph);
    for &block in shape.blocks().iter().rev() {
        if graph.ends_with_branch(block) {
            try_form(graph, &shape, block);
        }
    }
}

fn try_form(graph: &mut Graph, shape: &Shape, block: Block) -> Option<()> {
    let [(true_insts, if_true), (false_insts, if_false)] =
        [arm(graph, shape, block, 0)?, arm(graph, shape, block, 1)?];
    // A choice between the ways into a loop is made too seldom to matter, or else is the loop's own test.
    if if_true.target != if_false.target || shape.order.is_loop_header(if_true.target) {
        return None;
    }
    let mut differing = if_true.args.iter().zip(&if_false.args).filter(|(a, b)| a != b);
    let cost = true_insts.len() + false_insts.len() + differing.clone().count();
    // Not every target can select a float without a branch.
    if cost > MAX_COST || !differing.all(|(&arg, _)| graph.ty(arg).is_word()) {
        return None;
    }
    let (speculated, mut joined, other_args) =
        ([true_insts, false_insts].concat(), if_true.clone(), if_false.args.clone());
    let branch = graph.blocks[block].insts.pop()?;
    graph.blocks[block].insts.extend(speculated);
    for (arg, other) in joined.args.iter_mut().zip(other_args).filter(|(arg, other)| *arg != other) {
        let select =
            Node::new(Opcode::Select, Some(graph.ty(other)), &[graph.node(branch).args[0], *arg, other]);
        *arg = match rewrite(graph, &select).unwrap_or(Rewritten::Node(select)) {
            Rewritten::Value(value) => value,
            Rewritten::Node(node) => graph.append(block, node, graph.origin(branch)),
        };
    }
    graph.append_jump(block, joined);
    Some(())
}

/// The instructions that only one edge of a branch runs, and the edge by which it goes on.
fn arm<'a>(graph: &'a Graph, shape: &Shape, block: Block, edge: usize) -> Option<(&'a [Value], &'a Link)> {
    let link = &graph.blocks[block].edges[edge];
    let target = &graph.blocks[link.target];
    if target.is_cold {
        return None;
    }
    if shape.predecessors.of(link.target).len() > 1 {
        return Some((&[], link));
    }
    let is_cheap = |&inst: &Value| {
        let opcode = graph.node(inst).opcode;
        matches!(opcode.format(), Format::IntBinary | Format::Shift | Format::IntCompare)
            || matches!(opcode, Opcode::ZExt | Opcode::SExt | Opcode::Trunc | Opcode::Neg | Opcode::Not)
    };
    let body = graph.body(link.target);
    let is_plain =
        target.params.is_empty() && graph.node(graph.terminator(link.target)).opcode == Opcode::Jump;
    (is_plain && body.len() < MAX_COST && body.iter().all(is_cheap)).then(|| (body, &target.edges[0]))
}
