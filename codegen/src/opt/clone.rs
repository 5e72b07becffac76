//! Clone and prune: copies a function's body into a graph, folding as it goes. It inlines, specialises, and starts
//! in mid-function.
//!
//! A block is copied when the first edge to it is, and a branch that folds copies only the edge that it
//! takes, so what constants make unreachable is never visited. Any such order meets definitions before their
//! uses, unless the copy starts in mid-function. Then a value from before the start may be defined again
//! around an outer loop: its uses all name the value that came in, and are sorted out at the end.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Definition, Graph, Link, Origin, Values};
use super::rules::{self, Rewritten};
use super::{Linked, Referent};
use crate::entity::{Entity, EntityVec, Span};
use crate::ir::function::Call;
use crate::ir::{
    Block, Clause, Constant, Edge, Function, InlinedCall, Name, Node, Opcode, Personality, SITES_SYMBOL,
    Symbol, Tag, TagId, Type, Value,
};
use crate::reuse::Reuse;
use crate::sort::sort_by_word;

/// Where control goes when it leaves an inlined body.
pub(super) struct CallSite {
    pub continuation: Block,
    pub unwind: Option<Link>,
    /// The number of the inlined call.
    pub frame: u32,
    /// That of the call itself.
    pub origin: Origin,
}

pub(super) struct Cloner<'a> {
    pub graph: &'a mut Graph,
    source: &'a Function,
    referents: &'a [Referent],
    site: Option<CallSite>,
    values: EntityVec<Value, Value>,
    blocks: EntityVec<Block, Option<Block>>,
    edges_into: EntityVec<Block, u32>,
    slots: Vec<Option<Value>>,
    tags: FxHashMap<TagId, TagId>,
    /// What to add to the number of one of the source's own inlined calls.
    frame_base: u32,
    waiting: VecDeque<Block>,
    /// Whether each value came in from before the start. It is empty for a copy from the entry.
    came_in: EntityVec<Value, bool>,
    /// The values that came in and have been defined again in the current block, with what they were.
    shadowed: Vec<(Value, Value)>,
    redefinitions: Vec<Definition>,
    /// If the copy is an extra entry's, that one's site and its values.
    pub entered: Option<(u32, Values)>,
}

impl<'a> Cloner<'a> {
    pub fn new(graph: &'a mut Graph, linked: &'a Linked, site: Option<CallSite>) -> Self {
        let source = &*linked.body;
        let mut edges_into = EntityVec::filled(source.blocks.len(), 0);
        source.edges.iter().for_each(|edge| edges_into[edge.target] += 1);
        let mut cloner = Self {
            frame_base: graph.inlined.len() as u32,
            graph,
            source,
            referents: &linked.referents,
            site,
            values: EntityVec::filled(source.value_count(), Value::NONE),
            blocks: EntityVec::filled(source.blocks.len(), None),
            edges_into,
            slots: vec![None; source.slots.len()],
            tags: FxHashMap::default(),
            waiting: VecDeque::with_capacity(source.blocks.len()),
            came_in: EntityVec::default(),
            shadowed: Vec::new(),
            redefinitions: Vec::new(),
            entered: None,
        };
        for call in source.inlined_calls() {
            let call = InlinedCall {
                callee: cloner.symbol(call.callee),
                parent: cloner.frame(call.parent),
                ..call.clone()
            };
            cloner.graph.inlined.push(call);
        }
        if !source.sites.is_empty() {
            cloner.name(&SITES_SYMBOL.into());
        }
        if cloner.graph.tables.personality.is_none() {
            cloner.graph.tables.personality = source.personality().map(|personality| match personality {
                Personality::Named(name) => Personality::Named(cloner.name(name)),
                own => own.clone(),
            });
        }
        cloner
    }

    /// Copies the whole body, with `args` for its parameters, to the end of the open block `into`.
    pub fn copy_from_entry(&mut self, into: Block, args: &[Value]) {
        for (&param, &arg) in self.source.params(Function::ENTRY).iter().zip(args) {
            self.values[param] = arg;
        }
        self.blocks[Function::ENTRY] = Some(into);
        self.waiting.push_back(Function::ENTRY);
        self.copy_waiting();
    }

    /// Copies what can be reached from `start`, and makes the open block `into` jump there. `inputs` has the
    /// value of each of that block's parameters, and of all that is live there.
    pub fn copy_from_block(&mut self, into: Block, start: Block, inputs: &FxHashMap<Value, Value>) {
        // An input may be a selector, which is a tag's number, so every tag keeps its own.
        self.source.tags.keys().for_each(|tag| _ = self.tag(tag));
        // As parameters of a block of their own, the inputs are beyond the reach of folding.
        let gate = self.graph.add_block();
        let params = self.source.params(start);
        let own: FxHashSet<_> = params.iter().collect();
        let mut outer: Vec<_> = inputs.iter().filter(|(value, _)| !own.contains(value)).collect();
        sort_by_word(&mut outer, |(value, _)| value.0.into());
        self.came_in.refill(self.source.value_count(), false);
        for &(&value, _) in &outer {
            self.values[value] = self.graph.add_param(gate, self.source.ty(value));
            self.came_in[value] = true;
        }
        self.graph.append_jump(into, Link::new(gate, outer.iter().map(|&(_, &input)| input).collect()));
        self.edges_into[start] += 1;
        let link = self.link_to(start, params.iter().map(|param| inputs[param]).collect());
        self.graph.append_jump(gate, link);
        self.copy_waiting();
        self.graph.merge_definitions(&self.redefinitions);
    }

    /// Gives a slot an address other than that of a new slot.
    pub fn bind_slot(&mut self, slot: usize, address: Value) {
        self.slots[slot] = Some(address);
    }

    /// The copy of a block, if it could be reached.
    pub fn copy_of(&self, block: Block) -> Option<Block> {
        *self.blocks.get(block.index())?
    }

    fn copy_waiting(&mut self) {
        while let Some(block) = self.waiting.pop_front() {
            let Some(mut into) = self.blocks[block] else { continue };
            if !self.came_in.is_empty() {
                for (index, &param) in self.source.params(block).iter().enumerate() {
                    self.define(param, self.graph.blocks[into].params[index], into);
                }
            }
            let insts = self.source.insts(block);
            self.graph.blocks[into].insts.reserve(insts.len());
            for &inst in &insts[..insts.len() - 1] {
                into = self.copy_inst(inst, into);
            }
            self.copy_terminator(block, into);
            self.shadowed.drain(..).for_each(|(value, input)| self.values[value] = input);
        }
    }

    /// Copies an instruction that is no terminator, and gives the block in which to go on.
    #[inline]
    fn copy_inst(&mut self, inst: Value, into: Block) -> Block {
        let mut node = self.copy_node(inst);
        if node.opcode == Opcode::Entry && self.entered.is_some() {
            self.resolve_entry(inst);
            return into;
        }
        if self.came_in.get(inst.index()) != Some(&true) {
            match rules::rewrite(self.graph, &node) {
                Some(Rewritten::Value(value)) => {
                    self.values[inst] = value;
                    return into;
                }
                Some(Rewritten::Node(simpler)) => node = simpler,
                None => {}
            }
        }
        let unwind =
            self.site.as_ref().and_then(|site| site.unwind.clone().filter(|_| node.opcode == Opcode::Call));
        let Some(unwind) = unwind else {
            self.append(inst, node, into, into);
            return into;
        };
        let next = self.graph.add_block();
        self.graph.blocks[next].is_cold = self.graph.blocks[into].is_cold;
        self.append(inst, Node { opcode: Opcode::Invoke, ..node }, into, next);
        self.graph.blocks[into].edges.extend([Link::new(next, Values::new()), unwind]);
        next
    }

    fn resolve_entry(&mut self, inst: Value) {
        let given = self.entered.clone().filter(|&(site, _)| site == self.source.node(inst).immediate);
        self.values[inst] = self.graph.number(Type::I8, given.is_some().into());
        let mut given = given.into_iter().flat_map(|(_, values)| values);
        for result in self.source.later_results(inst) {
            self.values[result] =
                given.next().unwrap_or_else(|| self.graph.number(self.source.ty(result), 0));
        }
    }

    fn copy_terminator(&mut self, block: Block, into: Block) {
        let (inst, edges) = (self.source.terminator(block), self.source.edges(block));
        let node = self.copy_node(inst);
        if let Some(taken) = rules::taken_edge(self.graph, &node) {
            let link = self.copy_edge(&edges[taken]);
            return self.graph.append_jump(into, link);
        }
        if let (Some(site), Opcode::Return) = (&self.site, node.opcode) {
            let results = &self.graph.tables.value_pool[node.immediate as usize..];
            return self.graph.append_jump(into, Link::new(site.continuation, results.into()));
        }
        self.graph.blocks[into].edges.reserve_exact(edges.len());
        for edge in edges {
            let link = self.copy_edge(edge);
            self.graph.blocks[into].edges.push(link);
        }
        if let (Some(site), Opcode::Throw, []) = (&self.site, node.opcode, edges) {
            self.graph.blocks[into].edges.extend(site.unwind.clone());
        }
        self.append(inst, node, into, into);
    }

    /// Adds the copy of an instruction, whose results can be used from the block `home` on.
    #[inline]
    fn append(&mut self, inst: Value, node: Node, into: Block, home: Block) {
        let origin = self.origin(inst, &node);
        let copy = self.graph.append(into, node, origin);
        self.define(inst, copy, home);
        for result in self.source.later_results(inst) {
            let copy = self.graph.add_node(*self.source.node(result), origin);
            self.define(result, copy, home);
        }
    }

    #[inline]
    fn define(&mut self, value: Value, copy: Value, block: Block) {
        let before = std::mem::replace(&mut self.values[value], copy);
        if self.came_in.get(value.index()) == Some(&true) {
            self.shadowed.push((value, before));
            self.redefinitions.push(Definition { original: before, block, value: copy });
        }
    }

    /// A call that has no position counts as the one that was inlined, so that a stack trace keeps the caller's.
    #[inline]
    fn origin(&self, inst: Value, node: &Node) -> Origin {
        let position = self.source.position(inst);
        if Origin::shows_frame(position, node) {
            return Origin { position, frame: self.frame(self.source.inline_frame(inst)) };
        }
        match (&self.site, node.opcode) {
            (Some(site), Opcode::Call | Opcode::Invoke) => site.origin,
            _ => Origin { position, frame: 0 },
        }
    }

    fn frame(&self, number: u32) -> u32 {
        if number == 0 { self.site.as_ref().map_or(0, |site| site.frame) } else { self.frame_base + number }
    }

    #[inline]
    fn copy_edge(&mut self, edge: &Edge) -> Link {
        let mut args = Values::with_capacity(edge.args.len());
        self.source.edge_args(edge).iter().for_each(|&arg| args.push(self.value(arg)));
        self.link_to(edge.target, args)
    }

    #[inline]
    fn link_to(&mut self, target: Block, args: Values) -> Link {
        if let Some(copy) = self.blocks[target] {
            return Link::new(copy, args);
        }
        let copy = self.graph.add_block();
        self.graph.blocks[copy].is_cold = self.source.is_cold(target);
        self.blocks[target] = Some(copy);
        self.waiting.push_back(target);
        let params = self.source.params(target);
        if self.edges_into[target] == 1 && self.came_in.is_empty() {
            params.iter().zip(&args).for_each(|(&param, &arg)| self.values[param] = arg);
            return Link::new(copy, Values::new());
        }
        for &param in params {
            let value = self.graph.add_param(copy, self.source.ty(param));
            if self.came_in.is_empty() {
                self.values[param] = value;
            }
        }
        Link::new(copy, args)
    }

    /// An instruction's node, with its operands and table entries moved over.
    #[inline]
    fn copy_node(&mut self, inst: Value) -> Node {
        let source = self.source;
        let mut node = *source.node(inst);
        match node.opcode {
            Opcode::Call | Opcode::TailCall | Opcode::Invoke => {
                let call =
                    Call { operands: self.copy_list(source.operands(inst)), ..source.call(inst).clone() };
                node.immediate = self.graph.tables.calls.len() as u32;
                self.graph.tables.calls.push(call);
            }
            Opcode::Return | Opcode::Exit => node.immediate = self.copy_list(source.operands(inst)).start,
            Opcode::Switch | Opcode::IndirectBranch => {
                node.immediate = self.graph.tables.switches.len() as u32;
                self.graph.tables.switches.push(source.cases(inst).into());
            }
            Opcode::LandingPad => {
                let clauses = source.clauses(inst).iter().map(|clause| self.clause(clause)).collect();
                node.immediate = self.graph.tables.pads.len() as u32;
                self.graph.tables.pads.push(clauses);
            }
            Opcode::ThreadLocal | Opcode::Assume => node.immediate = self.symbol(node.symbol()).0,
            _ => {}
        }
        let mut copy = |arg: Value| if arg == Value::NONE { arg } else { self.value(arg) };
        Node { args: [copy(node.args[0]), copy(node.args[1]), copy(node.args[2])], ..node }
    }

    fn copy_list(&mut self, values: &[Value]) -> Span {
        let start = self.graph.tables.value_pool.len();
        for &value in values {
            let copy = self.value(value);
            self.graph.tables.value_pool.push(copy);
        }
        Span::new(start, self.graph.tables.value_pool.len())
    }

    /// The copy of a constant, or of a value that has been defined.
    #[inline]
    pub fn value(&mut self, value: Value) -> Value {
        match self.values[value] {
            Value::NONE => self.copy_constant(value),
            known => known,
        }
    }

    #[inline(never)]
    fn copy_constant(&mut self, value: Value) -> Value {
        let constant = self.source.node(value).constant().expect("a definition is copied before its uses");
        self.values[value] = self.constant(self.source.ty(value), constant);
        self.values[value]
    }

    #[inline]
    pub fn constant(&mut self, ty: Type, constant: Constant) -> Value {
        let constant = match constant {
            Constant::Bits(_) => constant,
            Constant::Symbol(symbol, offset) => Constant::Symbol(self.symbol(symbol), offset),
            Constant::Selector(tag) => Constant::Selector(self.tag(tag)),
            Constant::Slot(slot) => {
                return *self.slots[slot.index()].get_or_insert_with(|| {
                    let copy = self.graph.tables.slots.push(self.source.slots[slot]);
                    self.graph.constant(ty, Constant::Slot(copy))
                });
            }
        };
        self.graph.constant(ty, constant)
    }

    fn symbol(&mut self, symbol: Symbol) -> Symbol {
        self.graph.symbol(self.source.symbol_name(symbol), self.referents[symbol.index()])
    }

    /// The graph's name for what a tag or a personality names.
    fn name(&mut self, name: &Name) -> Name {
        let symbol = self.symbol(self.source.symbol_named(name));
        self.graph.tables.symbols[symbol].clone()
    }

    fn tag(&mut self, id: TagId) -> TagId {
        if let Some(&known) = self.tags.get(&id) {
            return known;
        }
        let tag = match self.source.tag(id) {
            Tag::Symbol(name) => Tag::Symbol(self.name(name)),
            other => other.clone(),
        };
        let tags = &mut self.graph.tables.tags;
        // A function's own tags are distinct, but an inlined one's may be known already.
        let known = self.site.as_ref().and_then(|_| tags.iter().position(|known| *known == tag));
        let copy = known.map_or_else(|| tags.push(tag), TagId::new);
        self.tags.insert(id, copy);
        copy
    }

    fn clause(&mut self, clause: &Clause) -> Clause {
        match clause {
            Clause::Catch(tag) => Clause::Catch(self.tag(*tag)),
            Clause::Filter(tags) => Clause::Filter(tags.iter().map(|&tag| self.tag(tag)).collect()),
            Clause::Cleanup => Clause::Cleanup,
        }
    }
}
