//! Restores SSA form after edges were added, by passing values through stack slots.
//!
//! Such a value is stored where it is defined, and loaded at each use that its definition no longer
//! dominates. Its other uses keep it in a register: no path to them from the definition goes through the
//! dispatch block, or there would be one from the entry too.
//!
//! A `ref` always goes through a root slot. A collector must see it at any call that may throw back to a
//! `setjmp` at which it was live, and no edge shows that.

use crate::analysis::{Dominators, Predecessors};
use crate::entity::EntityVec;
use crate::ir::edit::Editor;
use crate::ir::verify::{Definition, definitions};
use crate::ir::{Address, Block, Edge, Function, Node, SlotKind, Type, Value};

pub(super) fn demote(function: &Function) -> Function {
    let dominators = Dominators::new(function, &Predecessors::new(function));
    let reach = Reach { function, definitions: definitions(function), dominators };
    let mut editor = Editor::new(function.clone());
    let mut homes = EntityVec::<Value, Option<Address>>::filled(function.value_count(), None);
    for block in function.blocks() {
        for (position, value) in uses(function, block) {
            if reach.misses(value, block, position) && homes[value].is_none() {
                let (bytes, is_ref) = (function.ty(value).bytes(), function.ty(value) == Type::Ref);
                let slot = editor.slot(bytes, bytes, if is_ref { SlotKind::Roots } else { SlotKind::Plain });
                homes[value] = Some(Address::from(slot).with_volatile(true));
            }
        }
    }

    let save = |editor: &mut Editor, value: Value| {
        if let Some(home) = homes[value] {
            editor.push(Node::access(None, Some(value), home));
        }
    };
    for block in function.blocks() {
        editor.open(block);
        function.params(block).iter().for_each(|&param| save(&mut editor, param));
        for (position, &inst) in function.insts(block).iter().enumerate() {
            let fetch = |editor: &mut Editor, value: Value| match homes[value] {
                Some(home) if reach.misses(value, block, position) => {
                    editor.push(Node::access(Some(function.ty(value)), None, home))
                }
                _ => value,
            };
            editor.map_operands(inst, fetch);
            if inst != function.terminator(block) {
                editor.keep(inst);
                function.results(inst).for_each(|result| save(&mut editor, result));
                continue;
            }
            let copy = |edge: &Edge| {
                let args: Vec<_> =
                    function.edge_args(edge).iter().map(|&arg| fetch(&mut editor, arg)).collect();
                editor.edge(edge.target, &args)
            };
            let edges: Vec<_> = function.edges(block).iter().map(copy).collect();
            editor.close(inst, &edges);
        }
    }
    editor.function
}

/// Each value that a block uses, with the position of the instruction that does.
fn uses(function: &Function, block: Block) -> impl Iterator<Item = (usize, Value)> {
    let insts = function.insts(block);
    let operands = insts.iter().map(|&inst| function.operands(inst)).enumerate();
    let args = function.edges(block).iter().map(|edge| (insts.len() - 1, function.edge_args(edge)));
    operands.chain(args).flat_map(|(position, values)| values.iter().map(move |&value| (position, value)))
}

struct Reach<'a> {
    function: &'a Function,
    definitions: EntityVec<Value, Definition>,
    dominators: Dominators,
}

impl Reach<'_> {
    /// Whether control can get to this instruction of `block` without defining `value`, or that is a `ref`.
    fn misses(&self, value: Value, block: Block, position: usize) -> bool {
        let (definition, node) = (self.definitions[value], self.function.node(value));
        self.dominators.is_reachable(block)
            && match definition.block == block {
                _ if node.ty == Some(Type::Ref) => !node.opcode.is_constant(),
                true => definition.after as usize > position,
                false => !self.dominators.dominates(definition.block, block),
            }
    }
}
