//! Makes an indirect branch through a constant table of block addresses branch on the table's index.
//!
//! That is how a threaded interpreter dispatches. Its own table and the branch's then take one load, not two.

use super::graph::{Graph, Shape};
use super::rules::{Rewritten, rewrite};
use super::simplify::constant_place;
use super::{Library, Referent};
use crate::ir::{Block, Case, Node, Opcode, Type, Value};

/// How many more entries a table may have than the branch has targets. Each branch reads all of its table.
const MAX_SPARE_ENTRIES: usize = 1024;

pub(super) fn fold_label_tables(graph: &mut Graph, library: &mut dyn Library) {
    let dispatches = |graph: &Graph, block: Block| {
        graph.blocks[block]
            .insts
            .last()
            .is_some_and(|&last| graph.node(last).opcode == Opcode::IndirectBranch)
    };
    if graph.blocks.keys().any(|block| dispatches(graph, block)) {
        let shape = Shape::of(graph);
        for &block in shape.blocks() {
            if dispatches(graph, block) {
                try_fold(graph, &shape, block, library);
            }
        }
    }
}

fn try_fold(graph: &mut Graph, shape: &Shape, block: Block, library: &mut dyn Library) -> Option<()> {
    let (branch, incoming) = (graph.terminator(block), shape.predecessors.of(block));
    let address = graph.node(branch).args[0];
    let param = graph.blocks[block]
        .params
        .iter()
        .position(|&param| param == address)
        .filter(|_| !incoming.is_empty());
    let lookups: Vec<_> = match param {
        Some(param) => {
            incoming.iter().map(|&edge| lookup(graph, graph.link(edge).args[param])).collect::<Option<_>>()?
        }
        None => vec![lookup(graph, address)?],
    };
    let (table, first_index) = lookups[0];
    // An index may be negative if the address points into the middle of its object.
    if table.1 != 0 || lookups.iter().any(|&(other, _)| other != table) {
        return None;
    }
    let (entries, old_cases) =
        (library.constant_bytes(table.0)?.as_chunks::<8>().0, graph.tables.cases(branch));
    if entries.len() > old_cases.len() + MAX_SPARE_ENTRIES {
        return None;
    }
    let case = |(index, entry): (u64, &[u8; 8])| {
        let found = old_cases.binary_search_by_key(&u64::from_le_bytes(*entry), |case| case.value).ok()?;
        Some(Case { value: index, edge: old_cases[found].edge })
    };
    let cases: Box<[Case]> = (0..).zip(entries).filter_map(case).collect();
    if cases.is_empty() {
        return None;
    }

    let index = if param.is_some() {
        for (&edge, (_, index)) in incoming.iter().zip(lookups) {
            let index = low_half(graph, edge.from, index);
            graph.link_mut(edge).args.push(index);
        }
        graph.add_param(block, Type::I64)
    } else {
        low_half(graph, block, first_index)
    };
    let number = graph.tables.switches.len() as u32;
    graph.tables.switches.push(cases);
    let node = graph.node_mut(branch);
    (node.args[0], node.immediate) = (index, number);
    Some(())
}

/// An index, at the end of a block, without the high bits that scaling it would have shifted out.
fn low_half(graph: &mut Graph, block: Block, index: Value) -> Value {
    // Those of a widened number are clear whenever it is within the table.
    if graph.node(index).opcode == Opcode::SExt {
        return index;
    }
    let mask = graph.number(Type::I64, u32::MAX.into());
    let masking = Node::new(Opcode::And, Some(Type::I64), &[index, mask]);
    match rewrite(graph, &masking).unwrap_or(Rewritten::Node(masking)) {
        Rewritten::Value(value) => value,
        Rewritten::Node(node) => {
            let masked = graph.add_node(node, graph.origin(graph.terminator(block)));
            let insts = &mut graph.blocks[block].insts;
            insts.insert(insts.len() - 1, masked);
            masked
        }
    }
}

/// The table and the index, if a value is an entry of a table of words.
fn lookup(graph: &Graph, value: Value) -> Option<((Referent, usize), Value)> {
    let address = Some(graph.node(value)).filter(|node| node.opcode == Opcode::Load)?.address();
    let (index, 3) = address.index.filter(|_| !address.volatile)? else { return None };
    Some((constant_place(graph, address.base, address.offset)?, index))
}
