//! Removes the instructions and parameters on which no effect depends, cycles of them included.
//!
//! One backward sweep meets every use before its definition, except where a loop's parameter turns out to be live
//! and needs what a later block passes to it. Only those values are followed one by one.

use super::graph::{Graph, Shape};
use crate::entity::{Entity, EntityVec};
use crate::ir::{Block, Effect, Opcode, Value};

pub(super) fn remove_dead_code(graph: &mut Graph) {
    let shape = Shape::of(graph);
    let mut sweep = Sweep {
        graph,
        shape: &shape,
        states: vec![State::default(); graph.value_count() + 1],
        places: EntityVec::filled(graph.value_count(), (Block(0), 0)),
        waiting: Vec::new(),
    };
    let suspects: Vec<_> = shape.blocks().iter().rev().filter(|&&block| sweep.visit(block)).collect();
    let states = sweep.states;
    let is_live = |value: Value| states[value.index()].is_live;
    let mut has_dead_params = false;
    for &block in suspects {
        graph.retain_insts(block, |_, inst| is_live(inst));
        has_dead_params |=
            block != Block(0) && !graph.blocks[block].params.iter().all(|&param| is_live(param));
    }
    if has_dead_params {
        graph.retain_params(is_live);
    }
}

#[derive(Clone, Copy, Default)]
struct State {
    is_live: bool,
    /// Whether the sweep found it dead as it went by.
    was_passed_over: bool,
}

struct Sweep<'a> {
    graph: &'a Graph,
    shape: &'a Shape,
    /// By value. One more entry takes the marks for empty operand slots, which saves a branch for each.
    states: Vec<State>,
    /// By parameter that was passed over, its block and its index there.
    places: EntityVec<Value, (Block, u32)>,
    waiting: Vec<Value>,
}

impl Sweep<'_> {
    /// Says whether anything in a block is dead so far.
    fn visit(&mut self, block: Block) -> bool {
        let (graph, mut has_dead) = (self.graph, false);
        let (states, spare) = (&mut self.states[..], graph.value_count());
        for &inst in graph.blocks[block].insts.iter().rev() {
            let node = graph.node(inst);
            let is_needed = states[inst.index()].is_live
                | matches!(node.effect(), Effect::Writes | Effect::Terminates)
                || graph.tables.later_results(inst).any(|result| states[result.index()].is_live);
            states[inst.index()] = State { is_live: is_needed, was_passed_over: !is_needed };
            if !is_needed {
                graph
                    .tables
                    .later_results(inst)
                    .for_each(|result| states[result.index()].was_passed_over = true);
                has_dead = true;
                continue;
            }
            node.args.iter().for_each(|arg| states[arg.index().min(spare)].is_live = true);
            if let Some(span) = graph.tables.pooled_operands(inst) {
                span.of(&graph.tables.value_pool).iter().for_each(|arg| states[arg.index()].is_live = true);
            }
        }
        let params = &graph.blocks[block].params;
        for (index, &param) in (0..).zip(params) {
            if self.states[param.index()].is_live {
                self.need_args(block, index);
                self.revive();
            } else {
                (self.states[param.index()].was_passed_over, self.places[param]) = (true, (block, index));
                has_dead = true;
            }
        }
        has_dead
    }

    fn need_args(&mut self, block: Block, index: u32) {
        for &edge in self.shape.predecessors.of(block) {
            self.need(self.graph.link(edge).args[index as usize]);
        }
    }

    #[inline]
    fn need(&mut self, value: Value) {
        let live = State { is_live: true, was_passed_over: false };
        if std::mem::replace(&mut self.states[value.index()], live).was_passed_over {
            self.waiting.push(value);
        }
    }

    /// Follows the values that have turned out to be live after the sweep went by them.
    fn revive(&mut self) {
        while let Some(value) = self.waiting.pop() {
            match self.graph.node(value).opcode {
                Opcode::Param => self.need_args(self.places[value].0, self.places[value].1),
                Opcode::Result => self.need(Value(value.0 - 1)),
                _ => self.graph.operands(value).iter().for_each(|&operand| self.need(operand)),
            }
        }
    }
}
