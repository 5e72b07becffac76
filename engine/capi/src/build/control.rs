//! Builder functions for branches, calls, checks and exceptions.

use fettle::ir::{self, Clause, Personality, Results, Signature, Tag, TagId, TrapCode, Value};

use super::Building;
use super::handles::{I64, Int, RawBlock, RawTag, RawValue, Target};
use crate::convert::{Finished, List, Number, Out, arg};
use crate::error::Failure;
use crate::signature::element;

#[derive(Clone, Copy)]
pub(crate) enum ClauseKind {
    Catch,
    Filter,
    Cleanup,
}

enums! {
    /// A reason to enter a landing pad.
    fettle_clause_kind = ClauseKind {
        /// The exception matches the clause's one tag. The selector is the tag's, and positive.
        FETTLE_CLAUSE_CATCH = 1 => Catch,
        /// The exception matches none of the clause's tags. The selector is negative.
        FETTLE_CLAUSE_FILTER = 2 => Filter,
        /// Any exception passes through on its way to a handler. There are no tags, and the selector is 0.
        FETTLE_CLAUSE_CLEANUP = 3 => Cleanup,
    }
}

structs! {
    /// One entry of a switch.
    fettle_case = Case {
        value: i64,
        target: RawBlock,
    }

    /// One clause of a landing pad.
    fettle_clause = RawClause {
        kind: Number<ClauseKind>,
        tags: *const RawTag,
        tag_count: usize,
    }
}

arg! {
    impl for Case: |raw: Self, _, scope| -> (i64, Target) {
        Ok((raw.value, Target::read(raw.target, 0, scope).map_err(|failure| failure.in_field("target"))?))
    }
    impl for Clause: |raw: RawClause, _, scope| -> Clause {
        let kind = ClauseKind::read(raw.kind, 0, scope).map_err(|failure| failure.in_field("kind"))?;
        let tags = <List<TagId>>::read(raw.tags, raw.tag_count, scope)
            .map_err(|failure| failure.in_field("tags"))?;
        match (kind, &tags[..]) {
            (ClauseKind::Catch, &[tag]) => Ok(Clause::Catch(tag)),
            (ClauseKind::Filter, tags) => Ok(Clause::Filter(tags.to_vec())),
            (ClauseKind::Cleanup, []) => Ok(Clause::Cleanup),
            _ => Err(Failure::argument("must be 1 for a catch, and 0 for a cleanup").in_field("tag_count")),
        }
    }
}

impl Building {
    /// Keeps a call's results for `fettle_builder_call_result`, and gives the first.
    #[inline]
    pub(super) fn called(&mut self, results: Results) -> Option<Value> {
        self.latest_call.insert(results).first().copied()
    }
}

builder_methods! {
    builder;

    /// Goes to a block.
    fn fettle_build_jump(target: Target) { builder.ir.jump(builder.targets.get(target)) }

    /// Goes to `if_true` if the integer `condition` is not zero, else to `if_false`.
    fn fettle_build_branch(condition: Int, if_true: Target, if_false: Target) {
        builder.ir.branch(condition, builder.targets.get(if_true), builder.targets.get(if_false))
    }

    /// Goes to the target of the case whose low bits equal the integer `value`, else to `otherwise`.
    fn fettle_build_switch(value: Int, otherwise: Target, cases[count]: List<Case>) {
        let cases: Vec<_> =
            cases.iter().map(|&(value, target)| (value, builder.targets.get(target))).collect();
        builder.ir.switch(value, builder.targets.get(otherwise), &cases)
    }

    /// Goes to the block whose `fettle_builder_block_address` is `address`. It must be one of `targets`.
    fn fettle_build_indirect_branch(address: I64, targets[count]: List<Target>) {
        let targets: Vec<_> = targets.iter().map(|&target| builder.targets.get(target)).collect();
        builder.ir.indirect_branch(address, &targets)
    }

    /// Returns from the function.
    fn fettle_build_ret(results[count]: List<Value>) {
        builder.check_list(&results, builder.signature.results(), "results")?;
        builder.ir.ret(&results)
    }

    /// Promises that control never gets here.
    fn fettle_build_unreachable() { builder.ir.unreachable() }

    /// Traps, and ends the block.
    fn fettle_build_trap(code: TrapCode) { builder.ir.trap(code) }

    /// Traps if the integer `condition` is not zero.
    fn fettle_build_trap_if(condition: Int, code: TrapCode) { builder.ir.trap_if(condition, code) }

    /// Traps if the stack pointer is below the address stored `limit_offset` bytes into the context.
    fn fettle_build_check_stack(limit_offset: i32) { builder.ir.check_stack(limit_offset, ir::Failure::Trap) }

    /// Like `fettle_build_check_stack`, but goes to `failure`. Building goes on in a new block.
    fn fettle_build_check_stack_or(limit_offset: i32, failure: Target) {
        builder.ir.check_stack(limit_offset, ir::Failure::Goto(builder.targets.get(failure)))
    }

    /// Calls the function at an `i64` address, and gives its first result, if it has one. The call is direct
    /// if the address is a `fettle_build_address_of`.
    fn fettle_build_call(
        callee: I64,
        signature: Finished<Signature>,
        args[count]: List<Value>,
    ) -> Option<Value> {
        builder.check_list(&args, signature.params(), "args")?;
        let results = builder.ir.call(callee, signature, &args);
        builder.called(results)
    }

    /// Calls a function that may return more than once, as `setjmp` does.
    fn fettle_build_call_returning_twice(
        callee: I64,
        signature: Finished<Signature>,
        args[count]: List<Value>,
    ) -> Option<Value> {
        builder.check_list(&args, signature.params(), "args")?;
        let results = builder.ir.call_returning_twice(callee, signature, &args);
        builder.called(results)
    }

    /// Calls a function, and goes to the landing pad `unwind` if an exception leaves it. Building goes on in
    /// a new block, where the results are available.
    fn fettle_build_invoke(
        callee: I64,
        signature: Finished<Signature>,
        args[count]: List<Value>,
        unwind: Target,
    ) -> Option<Value> {
        builder.check_list(&args, signature.params(), "args")?;
        let results = builder.ir.invoke(callee, signature, &args, builder.targets.get(unwind));
        builder.called(results)
    }

    /// Result number `index` of the latest call or invoke.
    fn fettle_builder_call_result(index: usize) -> Value {
        *element(builder.latest_call.as_deref().unwrap_or_default(), index)?
    }

    /// Replaces this function's frame with a call's, and ends the block. The callee must have the same
    /// convention and results. A tail call that cannot be honoured is an error, never a plain call.
    fn fettle_build_tail_call(callee: I64, signature: Finished<Signature>, args[count]: List<Value>) {
        builder.check_list(&args, signature.params(), "args")?;
        builder.ir.tail_call(callee, signature, &args)
    }

    /// Gives the function Fettle's own personality. One that has landing pads needs this or a named one.
    fn fettle_builder_set_personality() { builder.ir.set_personality(Personality::Fettle) }

    /// Makes the function of this name the personality: "__gxx_personality_v0", C's, or one of the host's.
    fn fettle_builder_set_named_personality(name: &str) {
        builder.ir.set_personality(Personality::Named(name.into()))
    }

    /// The tag for exceptions thrown with this non-zero number.
    fn fettle_builder_tag(number: u64) -> TagId { builder.ir.tag(Tag::Number(number)) }

    /// The tag for exceptions whose tag, or C++ `type_info`, is this symbol's address.
    fn fettle_builder_symbol_tag(name: &str) -> TagId { builder.ir.tag(Tag::Symbol(name.into())) }

    /// The tag for everything that the personality can catch.
    fn fettle_builder_any_tag() -> TagId { builder.ir.tag(Tag::Any) }

    /// The `i32` selector that a landing pad receives when it catches `tag`.
    fn fettle_build_selector(tag: TagId) -> Value { builder.ir.selector(tag) }

    /// Opens a block that only unwind edges reach, and gives the exception. `selector`, unless null, receives
    /// that of the first clause that applies.
    fn fettle_build_landing_pad(clauses[count]: List<Clause>, selector: Out<RawValue>) -> Value {
        let results = builder.ir.landing_pad(&clauses);
        builder.split(results, selector)
    }

    /// Ends an exception that Fettle's own personality caught, and gives its tag. `payload`, unless null,
    /// receives its payload.
    fn fettle_build_catch(exception: I64, payload: Out<RawValue>) -> Value {
        let results = builder.ir.catch(exception);
        builder.split(results, payload)
    }

    /// Raises an exception with an `i64` tag and payload, and ends the block.
    fn fettle_build_throw(tag: I64, payload: I64) { builder.ir.throw(tag, payload, None) }

    /// Like `fettle_build_throw`, but this function's landing pad `unwind` sees the exception first.
    fn fettle_build_throw_to(tag: I64, payload: I64, unwind: Target) {
        builder.ir.throw(tag, payload, Some(builder.targets.get(unwind)))
    }

    /// Carries on unwinding with a landing pad's exception, and ends the block.
    fn fettle_build_resume(exception: I64) { builder.ir.resume(exception) }
}
