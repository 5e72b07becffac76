//! Makes a function out of the rest of another, from a loop's header on, for a fast frame to call.
//!
//! The new function gets the fast frame's address, and loads from it all that is live at the header. A value
//! that fast code folded into its users is computed again. A slot whose address never escapes is copied, so
//! that it can be promoted, and any other stays where it is.

use rustc_hash::FxHashMap;

use super::clone::Cloner;
use super::graph::Origin;
use super::slots::SlotUses;
use crate::analysis::{ControlFlow, Dominators, Predecessors};
use crate::entity::{Entity, EntityVec};
use crate::ir::{
    Address, Block, Constant, Convention, Effect, Format, Function, Node, Opcode, Signature, Slot, SlotKind,
    Type, Value,
};

/// The size of the largest slot that is copied.
const MAX_COPIED_SLOT_BYTES: u32 = 32;

const FRAME: Value = Value(0);
const CONTEXT: Value = Value(1);

/// Where fast code has its values when it reports that a loop is hot. Offsets count from its frame pointer.
#[derive(Clone, Debug)]
pub struct LoopEntry {
    pub(crate) header: Block,
    pub(crate) values: FxHashMap<Value, i32>,
    pub(crate) slots: Vec<SlotHome>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum SlotHome {
    At(i32),
    /// The slot's address is stored at this offset.
    Behind(i32),
    /// Nothing needs the slot's address any more.
    Unused,
}

/// Whether all that can follow a block works in another frame than the function's own.
pub(crate) fn can_leave_fast_frame(function: &Function, header: Block) -> bool {
    use Opcode::{FrameAddress, ReturnAddress, StackRestore, TailCall, VaStart};
    let needs_frame = |&inst: &Value| {
        matches!(function.node(inst).opcode, FrameAddress | ReturnAddress | StackRestore | TailCall | VaStart)
    };
    // The `sjlj` model adds blocks, which may head loops.
    header.index() < function.block_count()
        && function.signature().struct_result().is_none()
        && function.signature().convention() != Convention::Cold
        && !function.calls.iter().any(|call| call.returns_twice)
        && !reachable_from(function, header)
            .into_iter()
            .any(|block| function.insts(block).iter().any(needs_frame))
}

fn reachable_from(function: &Function, start: Block) -> Vec<Block> {
    let mut is_found = EntityVec::filled(function.block_count(), false);
    is_found[start] = true;
    let (mut found, mut next) = (vec![start], 0);
    while let Some(&block) = found.get(next) {
        found.extend(
            function.successors(block).filter(|&target| !std::mem::replace(&mut is_found[target], true)),
        );
        next += 1;
    }
    found
}

impl LoopEntry {
    /// The new function's signature: it takes the fast frame and the context.
    pub(super) fn signature(&self, source: &Function) -> Signature {
        let own = source.signature();
        let signature = Signature::from_params(vec![Type::I64.into(); 2], own.results().to_vec())
            .with_convention(own.convention());
        if own.context().is_some() { signature.with_context(CONTEXT.index()) } else { signature }
    }

    pub(super) fn copy(&self, source: &Function, cloner: &mut Cloner) {
        self.bind_slots(source, cloner);
        let mut known =
            FxHashMap::from_iter(source.signature().context().map(|index| (Value::new(index), CONTEXT)));
        let live = self.live_values(source);
        let inputs =
            live.into_iter().map(|value| (value, self.recover(source, cloner, value, &mut known))).collect();
        cloner.copy_from_block(Function::ENTRY, self.header, &inputs);
    }

    /// The header's parameters, and the values from before it that anything after it uses.
    fn live_values(&self, source: &Function) -> Vec<Value> {
        let dominators = Dominators::new(source, &Predecessors::new(source));
        let mut is_earlier = EntityVec::filled(source.value_count(), false);
        for block in
            source.blocks().filter(|&block| block != self.header && dominators.dominates(block, self.header))
        {
            let results = source.insts(block).iter().flat_map(|&inst| source.results(inst));
            results.chain(source.params(block).iter().copied()).for_each(|value| is_earlier[value] = true);
        }
        let mut live = source.params(self.header).to_vec();
        for block in reachable_from(source, self.header) {
            let args = source.edges(block).iter().flat_map(|edge| source.edge_args(edge));
            let uses = source.insts(block).iter().flat_map(|&inst| source.operands(inst)).chain(args);
            live.extend(uses.filter(|&&value| std::mem::take(&mut is_earlier[value])));
        }
        live
    }

    fn recover(
        &self,
        source: &Function,
        cloner: &mut Cloner,
        wanted: Value,
        known: &mut FxHashMap<Value, Value>,
    ) -> Value {
        let mut waiting = vec![wanted];
        while let Some(&value) = waiting.last() {
            let (mut node, ty) = (*source.node(value), source.ty(value));
            let recovered = if let Some(&known) = known.get(&value) {
                known
            } else if node.opcode.is_constant() {
                cloner.value(value)
            } else if let Some(&offset) = self.values.get(&value) {
                append(cloner, Node::access(Some(ty), None, Address::new(FRAME, offset)))
            } else if node.effect() != Effect::Pure
                || matches!(node.opcode.format(), Format::Floating | Format::Overflow)
            {
                // Fast code has no use for it, so only dead code does.
                cloner.graph.number(ty, 0)
            } else if let Some(&missing) =
                source.operands(value).iter().find(|operand| !known.contains_key(operand))
            {
                waiting.push(missing);
                continue;
            } else {
                node.args = node.args.map(|arg| known.get(&arg).copied().unwrap_or(arg));
                append(cloner, node)
            };
            known.insert(value, recovered);
            waiting.pop();
        }
        known[&wanted]
    }

    fn bind_slots(&self, source: &Function, cloner: &mut Cloner) {
        let args = source.edges.iter().flat_map(|edge| source.edge_args(edge));
        let escapes = SlotUses::new(source, source.insts.iter(), args).escapes;
        for (index, (&home, slot)) in self.slots.iter().zip(source.slots()).enumerate() {
            let address = match home {
                _ if slot.kind == SlotKind::ExitValues => continue,
                SlotHome::At(offset) => {
                    let offset = cloner.graph.number(Type::I64, i64::from(offset) as u64);
                    append(cloner, Node::new(Opcode::Add, Some(Type::I64), &[FRAME, offset]))
                }
                SlotHome::Behind(offset) => {
                    append(cloner, Node::access(Some(Type::I64), None, Address::new(FRAME, offset)))
                }
                SlotHome::Unused => continue,
            };
            // A root slot is never promoted, and a walk still finds it in the fast frame.
            if escapes[Slot::new(index)] || slot.kind == SlotKind::Roots || slot.size > MAX_COPIED_SLOT_BYTES
            {
                cloner.bind_slot(index, address);
            } else {
                let copy = cloner.constant(Type::I64, Constant::Slot(Slot::new(index)));
                let size = cloner.graph.number(Type::I64, slot.size.into());
                append(cloner, Node::new(Opcode::MemCopy, None, &[copy, address, size]));
            }
        }
    }
}

fn append(cloner: &mut Cloner, node: Node) -> Value {
    cloner.graph.append(Function::ENTRY, node, Origin::default())
}
