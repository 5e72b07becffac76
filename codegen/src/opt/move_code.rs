//! Moves pure instructions to where they run least often: out of loops, and down to their only user's block.

use super::graph::{Graph, Shape};
use crate::entity::Entity;
use crate::ir::{Block, Effect, Format, Function, Node, Opcode, Value};
use crate::sort::sort_by_word;

/// How many loops one instruction may leave.
const MAX_HOISTS: usize = 4;
/// How many instructions a loop variable's step may pass.
const MAX_DELAY: usize = 32;
/// An instruction moves only to a block that runs at most this share as often.
const WORTHWHILE_SHARE: f32 = 0.7;

pub(super) fn move_code(graph: &mut Graph) {
    let shape = Shape::of(graph);
    let in_loops =
        shape.blocks().iter().copied().filter(|&block| shape.order.innermost_loop(block).is_some());
    if !shape.headers.is_empty() {
        hoist(graph, &shape, in_loops.clone());
    }
    if shape.blocks().len() > 1 {
        sink(graph, &shape);
    }
    if !shape.headers.is_empty() {
        graph.note_passed_values();
        in_loops.for_each(|block| delay_steps(graph, block));
    }
}

#[inline]
fn is_movable(node: &Node) -> bool {
    node.effect() == Effect::Pure && node.opcode.format() != Format::Overflow
}

/// Whether selection makes an instruction part of its user, at no cost, if they share a block.
fn is_free_beside_user(node: &Node) -> bool {
    matches!(node.opcode, Opcode::ICmp | Opcode::FCmp)
}

fn hoist(graph: &mut Graph, shape: &Shape, in_loops: impl Iterator<Item = Block>) {
    let (dominators, mut homes) = (shape.dominators(), graph.homes());
    let above = |&block: &Block| Some(dominators.parent(shape.order.innermost_loop(block)?));
    for block in in_loops {
        let Some(nearest) = above(&block) else { continue };
        graph.retain_insts(block, |graph, inst| {
            let node = graph.node(inst);
            let has_operands = |&place: &Block| {
                let home = |arg: &Value| homes.get(arg.index()).copied().unwrap_or(Function::ENTRY);
                node.args.iter().all(|arg| dominators.dominates(home(arg), place))
            };
            if !has_operands(&nearest) || !is_movable(node) || is_free_beside_user(node) {
                return true;
            }
            let places =
                std::iter::successors(Some(nearest), above).take(MAX_HOISTS).take_while(has_operands);
            let frequency = |block: Block| graph.blocks[block].frequency;
            let best = places.min_by(|&a, &b| frequency(a).total_cmp(&frequency(b)));
            let Some(place) = best.filter(|&place| frequency(place) < WORTHWHILE_SHARE * frequency(block))
            else {
                return true;
            };
            let insts = &mut graph.blocks[place].insts;
            insts.insert(insts.len() - 1, inst);
            homes[inst] = place;
            false
        });
    }
}

/// By value, the one block that uses it, or else one of two marks. One more entry takes the notes for empty
/// operand slots, which saves a branch for each.
struct Users(Vec<Block>);

impl Users {
    const NONE: Block = Block(u32::MAX);
    const SEVERAL: Block = Block(u32::MAX - 1);

    #[inline]
    fn note(&mut self, values: &[Value], block: Block) {
        let spare = self.0.len() - 1;
        for value in values {
            let user = &mut self.0[value.index().min(spare)];
            *user = if (*user == Self::NONE) | (*user == block) { block } else { Self::SEVERAL };
        }
    }

    #[inline]
    fn only(&self, value: Value) -> Option<Block> {
        Some(self.0[value.index()]).filter(|&user| user < Self::SEVERAL)
    }
}

fn sink(graph: &mut Graph, shape: &Shape) {
    let mut users = Users(vec![Users::NONE; graph.value_count() + 1]);
    // The instructions that sink, the last first, each with where it goes.
    let mut sunk: Vec<(Block, Value)> = Vec::new();
    for &block in shape.blocks().iter().rev() {
        let (contents, earlier) = (&graph.blocks[block], sunk.len());
        contents.edges.iter().for_each(|link| users.note(&link.args, block));
        for &inst in contents.insts.iter().rev() {
            let user = users.only(inst).unwrap_or(block);
            let sinks = user != block && should_sink(graph, shape, inst, block, user);
            users.note(&graph.node(inst).args, if sinks { user } else { block });
            if sinks {
                sunk.push((user, inst));
            } else if let Some(span) = graph.tables.pooled_operands(inst) {
                users.note(span.of(&graph.tables.value_pool), block);
            }
        }
        if sunk.len() > earlier {
            let mut leaving = sunk[earlier..].iter().rev().peekable();
            graph.retain_insts(block, |_, inst| leaving.next_if(|&&(_, next)| next == inst).is_none());
        }
    }
    sort_by_word(&mut sunk, |&(block, _)| block.0.into());
    for arrivals in sunk.chunk_by(|a, b| a.0 == b.0) {
        let block = arrivals[0].0;
        let start = usize::from(graph.node(graph.blocks[block].insts[0]).opcode == Opcode::LandingPad);
        graph.blocks[block].insts.insert_many(start, arrivals.iter().rev().map(|&(_, inst)| inst));
    }
}

/// Moves each step of a loop's variable past the other uses of the old value in its block, so that the two
/// can share a register.
fn delay_steps(graph: &mut Graph, block: Block) {
    for index in (0..graph.body(block).len()).rev() {
        let step = graph.blocks[block].insts[index];
        let Node { opcode, args: [old, by, _], .. } = *graph.node(step);
        if opcode != Opcode::Add || graph.bits(by).is_none() || !graph.may_be_step(step) {
            continue;
        }
        let later = graph.body(block)[index + 1..].iter().take(MAX_DELAY).map(|&inst| graph.operands(inst));
        let passable = later.take_while(|operands| !operands.contains(&step));
        let last_use = (1..).zip(passable).filter(|(_, operands)| operands.contains(&old)).last();
        // An overflow check must stay next to its branch.
        if let Some((distance, _)) = last_use
            && graph.node(graph.blocks[block].insts[index + distance]).opcode.format() != Format::Overflow
        {
            graph.blocks[block].insts[index..=index + distance].rotate_left(1);
        }
    }
}

fn should_sink(graph: &Graph, shape: &Shape, inst: Value, from: Block, to: Block) -> bool {
    let node = graph.node(inst);
    if !is_movable(node) {
        return false;
    }
    let variables =
        graph.operands(inst).iter().filter(|&&operand| !graph.node(operand).opcode.is_constant()).count();
    let share = graph.blocks[to].frequency / graph.blocks[from].frequency;
    let is_next = shape.order.sole_predecessor(to) == Some(from);
    let enters_loop =
        shape.order.innermost_loop(to).is_some_and(|header| !shape.order.is_in_loop(from, header));
    // Sinking makes the operands live longer in place of the result, so it pays only if they are no more.
    match is_free_beside_user(node) {
        true => variables <= 1 || is_next,
        false => !enters_loop && share < WORTHWHILE_SHARE && (variables <= 1 || is_next),
    }
}
