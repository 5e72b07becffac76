//! Replaces calls with copies of their callees, which have had their own calls inlined first.

use rustc_hash::FxHashMap;

use super::clone::{CallSite, Cloner};
use super::estimate_frequencies::estimate_frequencies;
use super::graph::{BasicBlock, Graph, Link, Shape, Values};
use super::{Linked, Referent};
use crate::entity::Entity;
use crate::ir::{
    Block, Constant, Function, InlinedCall, Inlining, Node, Opcode, Param, Personality, SlotData, SlotKind,
    Type, Value,
};
use crate::sort::{descending, sort_by_word};

/// The size up to which a callee is inlined at an ordinary call, beyond the cost of its arguments.
const USUAL_SIZE: usize = 16;
/// The same at a call that runs at least `HOT_FREQUENCY` times for each entry.
const HOT_SIZE: usize = 50;
const HOT_FREQUENCY: f32 = 3.0;
/// The same at a call outside loops that runs less than `RARE_FREQUENCY` times. Nothing adds to it.
const RARE_SIZE: usize = 12;
const RARE_FREQUENCY: f32 = 0.3;
/// The same in a cold block, where only shrinking pays.
const COLD_SIZE: usize = 4;
/// What making no call of its own adds to the first two sizes: the caller may then need to save nothing.
const LEAF_BONUS: usize = 24;
/// What each constant argument adds to them, for the folding that it may allow.
const CONSTANT_BONUS: usize = 5;
/// The size, before simplification, beyond which a callee is not even looked at.
const MAX_CANDIDATE_SIZE: usize = 80;
/// The same for one that makes several calls, and so is unlikely to become a leaf.
const MAX_CALLING_CANDIDATE_SIZE: usize = 56;
/// A function may grow by its own size, and by this many instructions more.
const FREE_GROWTH: usize = 600;
/// The size beyond which a function takes in no callee, whatever the hints.
const MAX_SIZE: usize = 50_000;
/// The most bytes that inlining adds to a frame. A recursive function pays them at every level.
const MAX_FRAME_GROWTH: u64 = 1024;

/// Whether a function is worth preparing for its callers.
pub fn is_candidate(body: &Function) -> bool {
    match body.inlining {
        Inlining::Auto if body.calls.len() > 2 => body.instruction_count() <= MAX_CALLING_CANDIDATE_SIZE,
        Inlining::Auto => body.instruction_count() <= MAX_CANDIDATE_SIZE,
        Inlining::Always => body.instruction_count() <= MAX_SIZE,
        Inlining::Never => false,
    }
}

/// The symbol that a call names directly.
pub(super) fn direct_callee(function: &Function, callee: Value) -> Option<crate::ir::Symbol> {
    match function.node(callee).constant()? {
        Constant::Symbol(symbol, 0) => Some(symbol),
        _ => None,
    }
}

/// A function that can be inlined somewhere, with what decides where.
pub(super) struct Callee {
    linked: Linked,
    /// Whether it hands its context to a trap or checks the stack through it.
    uses_context: bool,
    may_trap: bool,
    frame_bytes: u64,
    /// Its instructions, less those that only leave through an exit.
    size: usize,
    /// If it can be replaced, the assumption that this is still its body.
    unreplaced: Option<Referent>,
}

impl Callee {
    /// Refuses a body that depends on having a frame of its own.
    pub fn new(linked: Linked, unreplaced: Option<Referent>) -> Option<Self> {
        use Opcode::{FrameAddress, ReturnAddress, StackAlloc, StackRestore, StackSave, TailCall, VaStart};
        let body = &*linked.body;
        let mut needs_frame = body.calls.iter().any(|call| call.returns_twice);
        let (mut may_trap, mut checks_stack) = (false, false);
        // A prepared body has no node that is not in use.
        for node in body.nodes.iter() {
            needs_frame |= matches!(
                node.opcode,
                FrameAddress | ReturnAddress | StackAlloc | StackRestore | StackSave | TailCall | VaStart
            );
            may_trap |= node.may_trap();
            checks_stack |= node.opcode == Opcode::StackExhausted;
        }
        // A struct that returns in registers is built apart from the caller's memory.
        let has_result_buffer =
            body.signature.struct_result().is_some_and(|layout| !layout.fields().is_empty());
        if needs_frame || has_result_buffer {
            return None;
        }
        let uses_context = may_trap || checks_stack;
        let copies = body.signature.params().iter().filter_map(struct_slot);
        let frame_bytes =
            body.slots().iter().copied().chain(copies).map(|slot| u64::from(slot.size + slot.align)).sum();
        let has_exits = body.slots().iter().any(|slot| slot.kind == SlotKind::ExitValues);
        let exits = body.blocks().filter(|&block| body.is_cold(block)).map(|block| body.insts(block).len());
        let size = body.instruction_count() - if has_exits { exits.sum() } else { 0 };
        Some(Self { linked, uses_context, may_trap, frame_bytes, size, unreplaced })
    }
}

fn struct_slot(param: &Param) -> Option<SlotData> {
    let Param::Struct(layout) = param else { return None };
    Some(SlotData { size: layout.size(), align: layout.align(), kind: SlotKind::Plain })
}

pub(super) fn inline(graph: &mut Graph, callees: &FxHashMap<Referent, Option<Callee>>) {
    if graph.has_second_returns()
        || !graph.referents.iter().any(|referent| matches!(callees.get(referent), Some(Some(_))))
    {
        return;
    }
    let size = graph.instruction_count();
    let mut inliner = Inliner { graph, callees, size, size_budget: 2 * size + FREE_GROWTH, frame_growth: 0 };
    let mut blocks: Vec<_> =
        inliner.graph.blocks.keys().filter(|&block| inliner.has_candidate(block)).collect();
    if blocks.is_empty() {
        return;
    }
    estimate_frequencies(inliner.graph);
    // The hottest calls get the budget first.
    sort_by_word(&mut blocks, |&block| descending(inliner.graph.blocks[block].frequency));
    let shape = Shape::of(inliner.graph);
    for block in blocks {
        let allowance = allowance(&inliner.graph.blocks[block], shape.order.innermost_loop(block).is_some());
        inliner.visit(block, allowance);
    }
    graph.may_simplify = true;
}

fn allowance(block: &BasicBlock, is_in_loop: bool) -> usize {
    match block.frequency {
        _ if block.is_cold => COLD_SIZE,
        HOT_FREQUENCY.. => HOT_SIZE,
        ..RARE_FREQUENCY if !is_in_loop => RARE_SIZE,
        _ => USUAL_SIZE,
    }
}

struct Inliner<'a> {
    graph: &'a mut Graph,
    callees: &'a FxHashMap<Referent, Option<Callee>>,
    size: usize,
    size_budget: usize,
    frame_growth: u64,
}

impl<'a> Inliner<'a> {
    fn has_candidate(&self, block: Block) -> bool {
        let may_pay =
            |&inst: &Value| self.callee_of(inst).is_some_and(|callee| self.pays(inst, callee, HOT_SIZE));
        self.graph.blocks[block].insts.iter().any(may_pay)
    }

    fn callee_of(&self, inst: Value) -> Option<&'a Callee> {
        if !matches!(self.graph.node(inst).opcode, Opcode::Call | Opcode::Invoke) {
            return None;
        }
        let symbol = direct_callee(&self.graph.tables, self.graph.operands(inst)[0])?;
        self.callees.get(&self.graph.referents[symbol.index()])?.as_ref()
    }

    fn visit(&mut self, mut block: Block, allowance: usize) {
        let contents = &mut self.graph.blocks[block];
        let (insts, edges) = (std::mem::take(&mut contents.insts), std::mem::take(&mut contents.edges));
        let is_cold = contents.is_cold;
        for inst in insts {
            let callee = self
                .callee_of(inst)
                .filter(|callee| self.is_sound(inst, callee) && self.pays(inst, callee, allowance));
            let Some(callee) = callee else {
                self.graph.blocks[block].insts.push(inst);
                continue;
            };
            let is_invoke = self.graph.node(inst).opcode == Opcode::Invoke;
            block = self.expand(block, inst, callee, is_invoke.then(|| edges[1].clone()));
            self.graph.blocks[block].is_cold = is_cold;
            if is_invoke {
                return self.graph.append_jump(block, edges[0].clone());
            }
        }
        self.graph.blocks[block].edges = edges;
    }

    fn is_sound(&self, call: Value, callee: &Callee) -> bool {
        let (own, body) = (&self.graph.tables, &*callee.linked.body);
        let own_context = own.signature.context().map(Value::new);
        let personality = |function: &Function, referents: &[Referent]| match function.personality()? {
            Personality::Named(name) => Some(Some(referents[function.symbol_named(name).index()])),
            _ => Some(None),
        };
        let personalities_agree = match personality(body, &callee.linked.referents) {
            None => true,
            // Its pads would need the clauses of the call's pad, and its `resume`s a way to reach that.
            Some(_) if own.node(call).opcode == Opcode::Invoke => false,
            theirs => [None, theirs].contains(&personality(own, &self.graph.referents)),
        };
        // The host may turn a trap into an exception, and a trap has no edge by which to reach the call's pad.
        let loses_pad = callee.may_trap && own.node(call).opcode == Opcode::Invoke;
        own.call_signature(call) == body.signature()
            && personalities_agree
            && !loses_pad
            && (!callee.uses_context
                || own_context == body.signature.context().map(|index| own.operands(call)[1 + index]))
    }

    fn pays(&self, call: Value, callee: &Callee, allowance: usize) -> bool {
        let (size, args) = (callee.size, &self.graph.operands(call)[1..]);
        let constants = args.iter().filter(|&&arg| self.graph.node(arg).opcode.is_constant()).count();
        let leaf_bonus = if callee.linked.body.calls.is_empty() { LEAF_BONUS } else { 0 };
        let bonus = if allowance < USUAL_SIZE { 0 } else { leaf_bonus + constants * CONSTANT_BONUS };
        let is_always = callee.linked.body.inlining == Inlining::Always;
        let is_affordable = size <= allowance + args.len() + bonus
            && (self.size + size <= self.size_budget || size <= COLD_SIZE + args.len());
        (is_always || is_affordable)
            && self.size + callee.linked.body.instruction_count() <= MAX_SIZE
            && self.frame_growth + callee.frame_bytes <= MAX_FRAME_GROWTH * if is_always { 64 } else { 1 }
    }

    /// Copies a callee to the end of `block`, and gives the open block in which its caller goes on.
    fn expand(&mut self, mut block: Block, call: Value, callee: &Callee, unwind: Option<Link>) -> Block {
        let (graph, body) = (&mut *self.graph, &*callee.linked.body);
        self.size += body.instruction_count();
        self.frame_growth += callee.frame_bytes;

        let origin = graph.origin(call);
        let symbol =
            direct_callee(&graph.tables, graph.operands(call)[0]).expect("only direct calls are inlined");
        let continuation = graph.add_block();
        if let Some(assumption) = callee.unreplaced {
            block = call_if_replaced(graph, block, call, assumption, continuation, unwind.clone());
        }
        let mut args: Values = graph.operands(call)[1..].into();
        for (arg, param) in args.iter_mut().zip(body.signature.params()) {
            if let Some(layout) = struct_slot(param) {
                let slot = graph.tables.slots.push(layout);
                let (copy, size) = (
                    graph.constant(Type::I64, Constant::Slot(slot)),
                    graph.number(Type::I64, layout.size.into()),
                );
                graph.append(block, Node::new(Opcode::MemCopy, None, &[copy, *arg, size]), origin);
                *arg = copy;
            }
        }
        // The call's results become the parameters, so their uses need no change.
        for result in graph.tables.results(call) {
            *graph.node_mut(result) = Node::new(Opcode::Param, Some(graph.ty(result)), &[]);
            graph.blocks[continuation].params.push(result);
        }
        let source_file = body.source_file.clone();
        graph.inlined.push(InlinedCall {
            callee: symbol,
            source_file,
            position: origin.position,
            parent: origin.frame,
        });
        let site = CallSite { continuation, unwind, origin, frame: graph.inlined.len() as u32 };
        Cloner::new(graph, &callee.linked, Some(site)).copy_from_entry(block, &args);
        continuation
    }
}

/// Ends `block` with a check point whose other arm makes the call after all, and gives the block for the copy.
fn call_if_replaced(
    graph: &mut Graph,
    block: Block,
    call: Value,
    assumption: Referent,
    continuation: Block,
    unwind: Option<Link>,
) -> Block {
    let [unchanged, replaced, returned] = [(); 3].map(|()| graph.add_block());
    let (origin, symbol) = (graph.origin(call), graph.symbol(&"unreplaced".into(), assumption));
    graph.append(block, Node::new(Opcode::Assume, None, &[]).with_immediate(symbol.0), origin);
    graph.blocks[block].edges.extend([unchanged, replaced].map(|target| Link::new(target, Values::new())));
    (graph.blocks[replaced].is_cold, graph.blocks[returned].is_cold) = (true, true);

    // The call's own results are about to become the continuation's parameters, so it gets new ones.
    let copy = graph.append(replaced, *graph.node(call), origin);
    for result in graph.tables.results(call).skip(1) {
        graph.add_node(*graph.node(result), origin);
    }
    let onward = Link::new(returned, Values::new());
    match unwind {
        Some(unwind) => graph.blocks[replaced].edges.extend([onward, unwind]),
        None => graph.append_jump(replaced, onward),
    }
    graph.append_jump(returned, Link::new(continuation, graph.tables.results(copy).collect()));
    unchanged
}
