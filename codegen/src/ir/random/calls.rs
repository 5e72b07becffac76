//! Arguments and results on both sides of a call, and exceptions.

use super::control::Label;
use super::function::Generator;
use super::signatures::{Interface, pieces};
use super::{CONSTANTS, CONTEXT, FUNCTIONS, MEMORY, vm};
use crate::ir::{
    Address, Block, Clause, Convention, IntCondition, Opcode, Param, Personality, Signature, StructLayout,
    Tag, Type, Value,
};

/// Numeric tags run from 1 to this.
const TAGS: u64 = 3;
/// So many scalars need no stack in any target's C convention, and so never hinder a tail call.
const PORTABLE_REGISTER_ARGUMENTS: usize = 4;

impl Generator<'_> {
    pub(super) fn receive_arguments(&mut self) {
        self.add_data_regions();
        let signature = &self.interface.signature;
        for (index, param) in signature.params().iter().enumerate() {
            let value = self.b.param(index);
            match param {
                _ if holds_address(signature, index) => {}
                Param::Struct(layout) => {
                    self.observe_alignment(value, layout.align());
                    self.read_struct(value, layout);
                    // The copy is the callee's to change.
                    self.write_struct(value, layout);
                }
                _ => self.define(value),
            }
        }
        if signature.fixed_params().is_some() {
            self.read_variadic_arguments();
        }
        if self.choices.one_in(2) {
            self.observe_from(0, 4);
        }
    }

    fn read_variadic_arguments(&mut self) {
        let mut list = self.b.stack_slot(32, 8);
        self.b.va_start(list);
        for &ty in &self.interface.variadic {
            if self.choices.one_in(8) {
                let copy = self.b.stack_slot(32, 8);
                self.b.va_copy(copy, list);
                self.b.va_arg(ty, list);
                list = copy;
            }
            let value = self.b.va_arg(ty, list);
            self.define(value);
        }
    }

    fn read_struct(&mut self, base: Value, layout: &StructLayout) {
        for (offset, ty) in pieces(layout) {
            let value = self.b.load(ty, Address::new(base, offset as i32));
            self.observe(value);
        }
    }

    pub(super) fn write_struct(&mut self, base: Value, layout: &StructLayout) {
        for (offset, ty) in pieces(layout) {
            let value = self.value(ty);
            self.b.store(value, Address::new(base, offset as i32));
        }
    }

    /// Ends the block with a return or a tail call.
    pub(super) fn leave(&mut self) {
        let own = &self.interface.signature;
        let can_replace = |Interface { signature: callee, variadic }: &Interface| match own.convention() {
            convention if callee.convention() != convention || callee.results() != own.results() => false,
            _ if self.options.portable && !variadic.is_empty() => false,
            Convention::C if callee == own && variadic.is_empty() => true,
            Convention::C => {
                let may_be_copied =
                    |param: &Param| matches!(param, Param::Struct(_)) || param.ty() == Type::V128;
                let has_copy = callee.params().iter().any(may_be_copied);
                let has_copy = has_copy || callee.struct_result().or(own.struct_result()).is_some();
                !has_copy && callee.params().len() + variadic.len() <= PORTABLE_REGISTER_ARGUMENTS
            }
            Convention::Fast => true,
            _ => false,
        };
        let callees = self.callees;
        let candidates: Vec<_> =
            (0..callees.len()).filter(|&it| can_replace(&callees[it].interface)).collect();
        self.record();
        if self.may_end_with_exit() {
            return self.exit();
        }
        if !candidates.is_empty() && self.choices.one_in(2) {
            let index = self.choices.pick(&candidates);
            if self.afford(&callees[index]) {
                let (callee, signature, args) = self.call_operands(index, self.b.param(0));
                return self.b.tail_call(callee, &signature, &args);
            }
        }
        if self.options.exceptions && self.choices.one_in(self.throw_odds) {
            let (tag, payload) =
                (self.b.bits(Type::I64, 1 + self.choices.up_to(TAGS - 1)), self.value(Type::I64));
            return self.b.throw(tag, payload, None);
        }
        if let Some(layout) = own.struct_result() {
            self.write_struct(self.b.param(0), layout);
        }
        let results: Vec<_> = own.results().iter().map(|result| self.value(result.ty())).collect();
        self.b.ret(&results);
    }

    pub(super) fn call_any(&mut self) {
        if let Some(last) = self.callees.len().checked_sub(1) {
            let index = self.choices.count(last);
            if self.afford(&self.callees[index]) {
                self.call(index);
            }
        }
    }

    pub(super) fn call(&mut self, index: usize) {
        let layout = self.callees[index].interface.signature.struct_result();
        let buffer = layout.map(|layout| self.b.stack_slot(layout.size(), layout.align()));
        let (callee, signature, args) = self.call_operands(index, buffer.unwrap_or(Value::NONE));
        let receive = |g: &mut Self, results: &[Value]| {
            results.iter().for_each(|&result| g.define(result));
            buffer.zip(layout).into_iter().for_each(|(buffer, layout)| g.read_struct(buffer, layout));
        };
        if self.options.exceptions && !self.choices.one_in(8) {
            return self.with_landing_pad(|g, pad, pad_args, join| {
                let (start, results) =
                    (g.scope.values.len(), g.b.invoke(callee, &signature, &args, (pad, pad_args)));
                receive(g, &results);
                g.observe_from(start, 10);
                g.b.jump(join);
            });
        }
        let results = match signature.convention() {
            _ if self.options.speculation && self.choices.one_in(10) => {
                self.call_pinned(callee, &signature, &args)
            }
            // No `ref` may live across such a call.
            Convention::C if self.choices.one_in(16) && !self.has_refs() && !self.options.portable => {
                self.b.call_returning_twice(callee, &signature, &args).to_vec()
            }
            _ => self.b.call(callee, &signature, &args).to_vec(),
        };
        receive(self, &results);
    }

    fn call_operands(&mut self, index: usize, struct_result: Value) -> (Value, Signature, Vec<Value>) {
        let target = &self.callees[index];
        let mut signature = target.interface.signature.clone();
        target.interface.variadic.iter().for_each(|&ty| signature.push_param(ty.into()));
        let callee = if self.options.speculation && self.choices.one_in(5) {
            let key = self.b.int(Type::I64, index as i64);
            self.b.inline_cache(vm::CALL_CACHE, key)
        } else if self.choices.one_in(3) {
            let table = self.b.address_of(FUNCTIONS);
            self.b.load(Type::I64, Address::new(table, 8 * index as i32))
        } else {
            self.b.address_of(&target.name)
        };
        let args = signature.params().iter().enumerate().map(|(index, param)| match param {
            _ if signature.context() == Some(index) => match self.interface.signature.context() {
                Some(own) if !self.choices.one_in(4) => self.b.param(own),
                _ => self.b.address_of(CONTEXT),
            },
            _ if holds_address(&signature, index) => struct_result,
            Param::Struct(layout) => self.struct_argument(layout),
            _ => self.value(param.ty()),
        });
        let args = args.collect();
        (callee, signature, args)
    }

    fn struct_argument(&mut self, layout: &StructLayout) -> Value {
        let is_alike = |param: &Param| matches!(param, Param::Struct(own) if **own == *layout);
        match (self.choices.up_to(3), self.interface.signature.params().iter().rposition(is_alike)) {
            (0, _) => self.b.address_of(self.choices.pick(&[CONSTANTS, MEMORY])),
            // In a tail call, this lies where the callee's arguments go.
            (1 | 2, Some(index)) => self.b.param(index),
            _ => {
                let slot = self.b.stack_slot(layout.size(), layout.align());
                self.write_struct(slot, layout);
                slot
            }
        }
    }

    /// Ends the block with a throw. If a pad of this function takes it, control goes on at `next`.
    pub(super) fn throw(&mut self, next: Block) {
        let tag = match self.choices.up_to(TAGS) {
            0 => self.b.address_of(CONTEXT),
            number => self.b.bits(Type::I64, number),
        };
        let payload = self.value(Type::I64);
        // An address is not the same everywhere, so it never gets out of the function.
        if self.b.node(tag).opcode() != Opcode::Const {
            return self.catch_symbol(tag, payload, next);
        }
        if self.choices.one_in(2) {
            self.with_landing_pad(|g, pad, args, _| g.b.throw(tag, payload, Some((pad, args).into())));
            self.b.jump(next);
        } else {
            self.b.throw(tag, payload, None);
        }
    }

    fn catch_symbol(&mut self, tag: Value, payload: Value, next: Block) {
        self.b.set_personality(Personality::Fettle);
        let pad = self.b.block();
        self.b.throw(tag, payload, Some(pad.into()));
        self.b.switch_to(pad);
        let clause = Clause::Catch(self.b.tag(Tag::Symbol(CONTEXT.into())));
        let (exception, _) = self.b.landing_pad(&[clause]);
        let (_, payload) = self.b.catch(exception);
        self.observe(payload);
        self.b.jump(next);
    }

    /// Runs `raise`, which ends its block and is given a pad, its arguments and the block to go on in.
    fn with_landing_pad(&mut self, raise: impl FnOnce(&mut Self, Block, &[Value], Block)) {
        let shared = self.shared_pad.clone().filter(|_| !self.choices.one_in(3));
        let (pad, join) = (shared.clone().unwrap_or_else(|| self.label()), self.b.block());
        let (_, args) = self.edge(&pad);
        self.nested(|g| raise(g, pad.block, &args, join));
        match shared {
            Some(_) => self.b.switch_to(join),
            None => self.landing_pad(&pad, join),
        }
    }

    /// Fills a pad, and goes on at `join`.
    pub(super) fn landing_pad(&mut self, pad: &Label, join: Block) {
        self.b.set_personality(Personality::Fettle);
        self.b.switch_to(pad.block);
        self.nested(|g| g.handle_exception(&pad.params));
        self.b.jump(join);
        self.b.switch_to(join);
    }

    fn handle_exception(&mut self, params: &[Value]) {
        let mut tags = self.choices.list(3, |choices| Some(choices.up_to(TAGS)).filter(|&tag| tag != 0));
        tags.extend(self.choices.one_in(2).then_some(None));
        let tags: Vec<_> =
            tags.into_iter().map(|tag| self.b.tag(tag.map_or(Tag::Any, Tag::Number))).collect();
        let mut clauses: Vec<_> = tags.iter().copied().map(Clause::Catch).collect();
        if clauses.is_empty() || self.choices.one_in(2) {
            clauses.push(Clause::Cleanup);
        }
        let (exception, selector) = self.b.landing_pad(&clauses);
        params.iter().for_each(|&param| self.observe(param));
        for tag in tags {
            let expected = self.b.selector(tag);
            let is_chosen = self.b.icmp(IntCondition::Eq, selector, expected);
            self.observe(is_chosen);
        }
        self.record();
        let (handler, cleanup) = (self.b.block(), self.b.block());
        self.b.branch(selector, handler, cleanup);
        self.b.switch_to(cleanup);
        self.b.resume(exception);
        self.b.switch_to(handler);
        let (tag, payload) = self.b.catch(exception);
        self.observe(tag);
        self.observe(payload);
        self.inner_statements();
    }
}

/// Whether a parameter is the context, or the place for a struct result.
fn holds_address(signature: &Signature, index: usize) -> bool {
    signature.context() == Some(index) || (index == 0 && signature.struct_result().is_some())
}
