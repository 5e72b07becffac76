//! Removes a store that a later one in its block overwrites before anything can read it.

use super::graph::Graph;
use super::memory::{Extent, is_plain_access};
use crate::ir::{Effect, Opcode, Value};

/// How many later stores are remembered at once.
const MAX_LATER_STORES: usize = 16;

pub(super) fn remove_dead_stores(graph: &mut Graph) {
    let mut later: Vec<Extent> = Vec::new();
    for block in graph.blocks.keys() {
        let is_store = |&inst: &Value| usize::from(graph.node(inst).opcode == Opcode::Store);
        if graph.body(block).iter().map(is_store).sum::<usize>() < 2 {
            continue;
        }
        later.clear();
        let mut dead = Vec::new();
        for &inst in graph.body(block).iter().rev() {
            let node = graph.node(inst);
            if !is_plain_access(node) {
                // A trap's handler can read memory too.
                if node.effect() != Effect::Pure {
                    later.clear();
                }
                continue;
            }
            let extent = Extent::of(graph, node);
            if node.opcode == Opcode::Load {
                later.retain(|store| !store.may_overlap(&extent, graph));
            } else if later.iter().any(|store| store.is_same(&extent)) {
                dead.push(inst);
            } else if later.len() < MAX_LATER_STORES {
                later.push(extent);
            }
        }
        if !dead.is_empty() {
            graph.retain_insts(block, |_, inst| dead.pop_if(|&mut next| next == inst).is_none());
        }
    }
}
