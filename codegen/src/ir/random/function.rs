//! The state of one function's generation, and how values are chosen and observed.

use rustc_hash::FxHashSet;

use super::control::Label;
use super::heap::RootSlot;
use super::memory::Region;
use super::signatures::Interface;
use super::speculation::{Numbered, Sites};
use super::{CONTEXT, Callee, Choices, MAX_STEPS, Options, TRACE, constants, finish, vm};
use crate::ir::Inlining::{Always, Auto, Never};
use crate::ir::{Address, Builder, FloatCondition, Function, Name, Position, Type, Value, Variable};

type Statement = fn(&mut Generator<'_>);

const STATEMENTS: &[Statement] = &[
    |g| g.integer_operation(),
    |g| g.integer_operation(),
    |g| g.integer_operation(),
    |g| g.idiom(),
    |g| g.idiom(),
    |g| g.float_operation(),
    |g| g.conversion(),
    |g| g.comparison_or_select(),
    |g| g.checked_operation(),
    |g| g.load_or_store(),
    |g| g.load_or_store(),
    |g| g.atomic_operation(),
    |g| g.bulk_operation(),
    |g| g.stack_operation(),
    |g| g.call_any(),
    |g| g.conditional(),
    |g| g.use_variable(),
    |g| g.side_exit(),
    |g| g.use_field(),
    |g| g.repeated_access(),
    |g| g.decided_branch(),
    |g| g.repeated_test(),
    |g| g.short_choice(),
];

const SPECULATIVE_STATEMENTS: &[Statement] = &[
    |g| g.guard(),
    |g| g.guard(),
    |g| g.check_point(),
    |g| g.inline_cache(),
    |g| g.heap_operation(),
    |g| g.heap_operation(),
    |g| g.safepoint(),
    |g| g.call_any(),
];

/// How deep conditionals and stack marks nest.
const MAX_DEPTH: u32 = 2;

/// What the code at some point may use.
#[derive(Clone, Default)]
pub(super) struct Scope {
    pub values: Vec<Value>,
    pub regions: Vec<Region>,
}

pub(super) struct Generated {
    pub function: Function,
    /// A bound on the instructions that it runs.
    pub steps: u64,
    pub exits: Vec<Numbered>,
    pub entries: Vec<Numbered>,
}

pub(super) struct Generator<'a> {
    pub choices: &'a mut dyn Choices,
    pub options: Options,
    pub types: &'a [Type],
    pub callees: &'a [Callee],
    pub sites: &'a mut Sites,
    pub interface: &'a Interface,
    pub b: Builder,
    pub scope: Scope,
    pub hash: Variable,
    /// How many backward edges may still be taken, and how many at the start.
    pub laps: Variable,
    pub max_laps: u64,
    /// The sum of the steps of every call that was made.
    pub callee_steps: u64,
    /// A landing pad that any call may unwind to.
    pub shared_pad: Option<Label>,
    /// One way out in this many is a throw, where exceptions are allowed.
    pub throw_odds: u64,
    /// Places in slots whose addresses nothing else sees.
    pub fields: Vec<(Address, Type)>,
    /// Whether to make a body of about the size that is inlined unasked.
    pub is_small: bool,
    /// Whether exits may be linkable, which keeps the function's loops in their tier.
    pub may_link: bool,
    pub is_link_target: bool,
    pub exits: Vec<Numbered>,
    pub entries: Vec<Numbered>,
    pub root_slots: Vec<RootSlot>,
    variables: Vec<Variable>,
    statements: Vec<Statement>,
    unused: FxHashSet<Value>,
    /// One operand in this many is any value in scope, and not a recent one. It sets the pressure.
    reach: u64,
    depth: u32,
    line: u32,
}

impl<'a> Generator<'a> {
    pub fn new(
        choices: &'a mut dyn Choices,
        options: Options,
        types: &'a [Type],
        callees: &'a [Callee],
        sites: &'a mut Sites,
        name: &Name,
        interface: &'a Interface,
    ) -> Self {
        let mut b = Builder::new(name.clone(), interface.signature.clone());
        let mut statements = choices.mix(STATEMENTS);
        if options.speculation {
            statements.extend(choices.mix(SPECULATIVE_STATEMENTS));
        }
        Self {
            sites,
            may_link: options.speculation && choices.one_in(3),
            is_link_target: false,
            exits: Vec::new(),
            entries: Vec::new(),
            root_slots: Vec::new(),
            options,
            types,
            callees,
            interface,
            scope: Scope::default(),
            hash: b.variable(Type::I64),
            laps: b.variable(Type::I32),
            max_laps: choices.skewed(&[2, 6, 15]) as u64,
            callee_steps: 0,
            shared_pad: None,
            throw_odds: choices.pick(&[100, 4, 2]),
            fields: Vec::new(),
            is_small: choices.one_in(4),
            variables: Vec::new(),
            statements,
            unused: FxHashSet::default(),
            reach: choices.pick(&[20, 3, 1]),
            depth: 0,
            line: 0,
            choices,
            b,
        }
    }

    /// A function with a random graph.
    pub fn body(mut self) -> Generated {
        self.receive_arguments();
        self.b.set_inlining(self.choices.pick(&[Auto, Auto, Always, Always, Never]));
        self.add_fields();
        if self.options.speculation {
            self.add_root_slots();
        }
        for _ in 0..self.choices.skewed(if self.is_small { &[1] } else { &[0, 4, 24] }) {
            let ty = self.any_type();
            let (variable, value) = (self.b.variable(ty), self.value(ty));
            self.b.set(variable, value);
            self.variables.push(variable);
        }
        let outermost = self.scope.clone();
        self.shared_pad =
            (self.options.exceptions && !self.is_small && self.choices.one_in(2)).then(|| self.label());
        self.graph();
        if let Some(pad) = self.shared_pad.take() {
            let exit = self.b.block();
            self.scope = outermost;
            self.landing_pad(&pad, exit);
            self.leave();
        }
        let function = finish(self.b);
        let steps = (function.instruction_count() as u64 + self.callee_steps) * (self.max_laps + 2);
        Generated { function, steps, exits: self.exits, entries: self.entries }
    }

    /// A short function that calls no other, for an exit to be linked to.
    pub fn link_target(self) -> Generated {
        Self { callees: &[], is_small: true, may_link: false, is_link_target: true, ..self }.body()
    }

    /// A function that calls one other with arguments from memory, and returns a hash of its results.
    pub fn driver(mut self, callee: usize) -> Function {
        self.may_link = false;
        self.receive_arguments();
        if self.options.speculation {
            // An exception or a trap may have left it set.
            let (context, zero) = (self.b.address_of(CONTEXT), self.b.int(Type::I64, 0));
            self.b.store(zero, Address::new(context, vm::PINNED));
        }
        (0..self.choices.skewed(&[4, 30])).for_each(|_| self.load_any());
        self.call(callee);
        self.observe_from(0, u64::MAX);
        let hash = self.b.get(self.hash);
        self.b.ret(&[hash]);
        finish(self.b)
    }

    /// Whether a call fits in the half of the steps that callees may take. If so, it is counted.
    pub fn afford(&mut self, callee: &Callee) -> bool {
        let fits = (self.callee_steps + callee.steps) * (self.max_laps + 2) <= MAX_STEPS / 2;
        self.callee_steps += if fits { callee.steps } else { 0 };
        fits
    }

    pub fn statements(&mut self, limits: &[usize]) {
        for _ in 0..self.choices.skewed(limits) {
            if self.choices.one_in(10) {
                self.line += 1;
                self.b.set_position(Position { line: self.line, column: self.choices.up_to(80) as u32 });
            }
            self.choices.pick(&self.statements)(self);
        }
    }

    /// Runs `body` and then forgets what it defined.
    pub fn nested<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let (values, regions) = (self.scope.values.len(), self.scope.regions.len());
        self.depth += 1;
        let result = body(self);
        self.depth -= 1;
        self.scope.values.truncate(values);
        self.scope.regions.truncate(regions);
        result
    }

    /// A few statements whose values are observed, unless the nesting is already deep.
    pub fn inner_statements(&mut self) {
        let start = self.scope.values.len();
        if self.depth <= MAX_DEPTH {
            self.statements(&[0, 3]);
        }
        self.observe_from(start, 10);
    }

    fn use_variable(&mut self) {
        if self.variables.is_empty() {
            return;
        }
        let variable = self.choices.pick(&self.variables);
        let old = self.b.get(variable);
        let new = self.value(self.ty(old));
        self.b.set(variable, new);
        self.define(old);
    }

    pub fn ty(&self, value: Value) -> Type {
        self.b.type_of(value).expect("the generator uses its own values")
    }

    pub fn any_type(&mut self) -> Type {
        self.choices.pick(self.types)
    }

    /// A type whose values can be kept in any memory.
    pub fn plain_type(&mut self) -> Type {
        let ty = self.any_type();
        self.unmanaged(ty)
    }

    /// One of `allowed`, and for preference one that this program favours.
    pub fn type_among(&mut self, allowed: &[Type]) -> Type {
        let favoured = self.any_type();
        let ty = if allowed.contains(&favoured) { favoured } else { self.choices.pick(allowed) };
        if ty == Type::Ref && !self.has_refs() { Type::I64 } else { ty }
    }

    pub fn integer_type(&mut self) -> Type {
        self.type_among(&[Type::I64, Type::I32, Type::I16, Type::I8])
    }

    pub fn define(&mut self, value: Value) {
        self.scope.values.push(value);
        self.unused.insert(value);
    }

    pub fn constant(&mut self, ty: Type) -> Value {
        if self.is_managed(ty) {
            return self.constant_ref();
        }
        let bits = constants::bits(self.choices, ty);
        self.b.bits(ty, bits)
    }

    /// An operand: a constant, a value in scope, or one made for the purpose.
    pub fn value(&mut self, ty: Type) -> Value {
        match self.choices.up_to(11) {
            0 | 1 => self.constant(ty),
            2 => self.load(ty),
            // The register keeps the bits that are cut off, and nothing may depend on them.
            3 if ty.is_int() && ty != Type::I64 => {
                let wide = self.variable_value(Type::I64);
                self.b.trunc(ty, wide)
            }
            _ => self.variable_value(ty),
        }
    }

    /// A value that is not a constant.
    pub fn variable_value(&mut self, ty: Type) -> Value {
        let reach = if self.choices.one_in(self.reach) { usize::MAX } else { 1 + self.choices.count(2) };
        let in_scope = self.scope.values.iter().rev().copied().filter(|&value| self.ty(value) == ty);
        let candidates: Vec<Value> = in_scope.take(reach).collect();
        if candidates.is_empty() {
            let value = self.load(ty);
            self.scope.values.push(value);
            return value;
        }
        let value = self.choices.pick(&candidates);
        // A use often hides some of a value's bits, so many are observed as well.
        if self.choices.one_in(2) {
            self.unused.remove(&value);
        }
        value
    }

    pub fn values(&mut self, types: &[Type]) -> Vec<Value> {
        types.iter().map(|&ty| self.value(ty)).collect()
    }

    /// A value whose bits are the same everywhere, which those of a computed NaN are not.
    pub fn exact_value(&mut self, ty: Type) -> Value {
        let value = self.value(ty);
        self.canonical(value)
    }

    pub fn canonical(&mut self, value: Value) -> Value {
        let ty = self.ty(value);
        if !ty.is_float() || self.b.node(value).constant().is_some() {
            return value;
        }
        let is_nan = self.b.fcmp(FloatCondition::Unordered, value, value);
        let substitute = self.b.bits(ty, 0x7fc0_0000);
        self.b.select(is_nan, substitute, value)
    }

    /// Mixes every bit of a value into the hash.
    pub fn observe(&mut self, value: Value) {
        self.unused.remove(&value);
        let value = self.canonical(value);
        let word = match self.ty(value) {
            Type::I64 => value,
            Type::Ref if self.options.speculation => self.identity(value),
            Type::Ref => self.b.ref_to_int(value),
            Type::F64 => self.b.bitcast(Type::I64, value),
            Type::F32 => {
                let bits = self.b.bitcast(Type::I32, value);
                self.b.zext(Type::I64, bits)
            }
            Type::V128 => {
                let slot = self.b.stack_slot(16, 8);
                self.b.store(value, slot);
                let [low, high] = [0, 8].map(|offset| self.b.load(Type::I64, Address::new(slot, offset)));
                mix(&mut self.b, low, high)
            }
            _ if self.choices.one_in(2) => self.b.sext(Type::I64, value),
            _ => self.b.zext(Type::I64, value),
        };
        let hash = self.b.get(self.hash);
        let hash = mix(&mut self.b, hash, word);
        self.b.set(self.hash, hash);
    }

    /// Observes the unused values from this place in the scope on, but for one in `spared`.
    pub fn observe_from(&mut self, start: usize, spared: u64) {
        for index in start..self.scope.values.len() {
            let value = self.scope.values[index];
            if self.unused.contains(&value) && !self.choices.one_in(spared) {
                self.observe(value);
            }
        }
    }

    /// Records the hash and the variables in memory, before control leaves the function.
    pub fn record(&mut self) {
        for index in 0..self.variables.len() {
            if self.depth == 0 || self.choices.one_in(4) {
                let value = self.b.get(self.variables[index]);
                self.observe(value);
            }
        }
        let (trace, hash) = (self.b.address_of(TRACE), self.b.get(self.hash));
        let old = self.b.load(Type::I64, trace);
        let new = mix(&mut self.b, old, hash);
        self.b.store(new, trace);
    }
}

/// A step of a hash that loses nothing of either operand.
pub(super) fn mix(b: &mut Builder, hash: Value, word: Value) -> Value {
    let count = b.int(Type::I64, 7);
    let rotated = b.rotl(hash, count);
    b.add(rotated, word)
}
