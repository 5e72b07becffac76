//! Tidies control flow: bypasses blocks that only jump, joins each block to a successor that has no other way in,
//! and drops parameters that merge nothing.

use super::graph::{BasicBlock, Graph, Shape};
use crate::entity::{Entity, EntityVec};
use crate::ir::{Block, Function, Opcode, Value};

/// Each edge that bypasses a block gets a copy of that block's arguments.
const MAX_BYPASSED_ARGS: usize = 64;

pub(super) fn merge_blocks(graph: &mut Graph) {
    if graph.blocks.len() == 1 {
        return;
    }
    if !graph.are_blocks_merged {
        bypass_empty_blocks(graph);
        join_chains(graph);
    }
    if !graph.are_params_merged {
        let shape = Shape::of(graph);
        if shape.blocks()[1..].iter().any(|&block| has_redundant_param(graph, &shape, block)) {
            remove_redundant_params(graph, &shape);
            graph.may_simplify = true;
        }
    }
    graph.apply_replacements();
    (graph.are_blocks_merged, graph.are_params_merged) = (true, true);
}

/// It counts edges for itself, since a [`Shape`] would not outlast the first join.
fn join_chains(graph: &mut Graph) {
    let (mut ways_in, mut reached) = (graph.per_block(0u32), Vec::with_capacity(graph.blocks.len()));
    reached.push(Function::ENTRY);
    let mut next = 0;
    while let Some(&block) = reached.get(next) {
        for target in graph.successors(block) {
            ways_in[target] += 1;
            if ways_in[target] == 1 {
                reached.push(target);
            }
        }
        next += 1;
    }
    for &block in &reached {
        while let [link] = &graph.blocks[block].edges[..]
            && ways_in[link.target] == 1
            && graph.node(graph.terminator(block)).opcode == Opcode::Jump
        {
            let target = link.target;
            let next = std::mem::take(&mut graph.blocks[target]);
            for (index, &param) in next.params.iter().enumerate() {
                graph.replace(param, graph.blocks[block].edges[0].args[index]);
            }
            let merged = &mut graph.blocks[block];
            merged.insts.pop();
            merged.insts.extend_from_slice(&next.insts);
            merged.edges = next.edges;
            merged.is_cold |= next.is_cold && block != Function::ENTRY;
            merged.measured = merged.measured.or(next.measured);
            graph.note_changed_edges();
        }
    }
    // Spares the analysis from finding those that were bypassed, and then starting again without their edges.
    graph
        .blocks
        .keys()
        .skip(1)
        .filter(|&block| ways_in[block] == 0)
        .for_each(|block| graph.blocks[block].clear());
}

fn bypass_empty_blocks(graph: &mut Graph) {
    let mut is_empty: Vec<_> = graph.blocks.iter().map(|block| can_bypass(graph, block)).collect();
    // From the last, so that a chain of such blocks mostly goes in one step each.
    for block in graph.blocks.keys().rev() {
        let edges = &graph.blocks[block].edges;
        // An `invoke` must keep the block to which it returns.
        if edges.iter().any(|link| is_empty[link.target.index()])
            && graph.node(graph.terminator(block)).opcode != Opcode::Invoke
        {
            for edge in 0..edges.len() {
                let target = graph.blocks[block].edges[edge].target;
                if is_empty[target.index()] {
                    graph.blocks[block].edges[edge] = graph.blocks[target].edges[0].clone();
                }
            }
            graph.note_changed_edges();
        }
        if let [first, rest @ ..] = &graph.blocks[block].edges[..]
            && !rest.is_empty()
            && rest.iter().all(|link| link.target == first.target && link.args == first.args)
            && graph.node(graph.terminator(block)).opcode != Opcode::Invoke
        {
            graph.keep_only_edge(block, 0);
            is_empty[block.index()] = can_bypass(graph, &graph.blocks[block]);
        }
    }
}

#[inline]
fn can_bypass(graph: &Graph, block: &BasicBlock) -> bool {
    matches!(block.insts[..], [only] if graph.node(only).opcode == Opcode::Jump)
        && block.params.is_empty()
        && !block.is_cold
        && block.edges[0].args.len() <= MAX_BYPASSED_ARGS
}

/// Most functions have none, and this finds that out with no tables.
#[inline]
fn has_redundant_param(graph: &mut Graph, shape: &Shape, block: Block) -> bool {
    (0..graph.blocks[block].params.len()).any(|index| {
        let param = graph.blocks[block].params[index];
        let args =
            shape.predecessors.of(block).iter().map(|&edge| graph.resolve(graph.link(edge).args[index]));
        let mut others = args.filter(|&arg| arg != param);
        others.next().is_none_or(|first| others.all(|arg| arg == first))
    })
}

/// A parameter whose arguments are all one value, or itself, is that value. Removing one may show another.
fn remove_redundant_params(graph: &mut Graph, shape: &Shape) {
    /// A parameter, as its block and its index there.
    type Param = (Block, usize);
    // By value, the parameters that were found to merge it with another, as a list through `watchers`.
    let mut first_watcher: EntityVec<Value, u32> = graph.per_value(u32::MAX);
    let mut watchers: Vec<(Param, u32)> = Vec::new();
    let params_of = |&block: &Block| (0..graph.blocks[block].params.len()).map(move |index| (block, index));
    let mut waiting: Vec<Param> = shape.blocks()[1..].iter().rev().flat_map(params_of).collect();
    // By parameter, how many edges are known to pass nothing but itself and one other value, and that value.
    let mut progress = graph.per_value((0u32, Value::NONE));
    let (mut is_removed, mut is_watching) = (graph.per_value(false), graph.per_value(false));
    let mut has_removed = false;
    while let Some((block, index)) = waiting.pop() {
        let param = graph.blocks[block].params[index];
        let (mut passed, known) = progress[param];
        let known = if known == Value::NONE { known } else { graph.resolve(known) };
        let mut distinct = [if known == param { Value::NONE } else { known }, Value::NONE];
        for &incoming in &shape.predecessors.of(block)[passed as usize..] {
            let arg = graph.resolve(graph.link(incoming).args[index]);
            if arg != param && arg != distinct[0] {
                distinct[usize::from(distinct[0] != Value::NONE)] = arg;
            }
            if distinct[1] != Value::NONE {
                break;
            }
            passed += 1;
        }
        if distinct[1] == Value::NONE {
            graph.replace(param, distinct[0]);
            (is_removed[param], has_removed) = (true, true);
            let mut next = first_watcher[param];
            while let Some(&(watcher, after)) = watchers.get(next as usize) {
                if std::mem::take(&mut is_watching[graph.blocks[watcher.0].params[watcher.1]]) {
                    waiting.push(watcher);
                }
                next = after;
            }
            continue;
        }
        (progress[param], is_watching[param]) = ((passed, distinct[0]), true);
        for witness in distinct.into_iter().filter(|&witness| graph.node(witness).opcode == Opcode::Param) {
            let after = std::mem::replace(&mut first_watcher[witness], watchers.len() as u32);
            watchers.push(((block, index), after));
        }
    }
    if has_removed {
        graph.retain_params(|param| !is_removed[param]);
    }
}
