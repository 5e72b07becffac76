//! Builder methods for branches, calls, checks and exceptions.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Builder;
use crate::entity::Span;
use crate::ir::function::Call;
use crate::ir::{
    Block, Case, Clause, Constant, Edge, IntCondition, Node, Opcode, Signature, Tag, TagId, TrapCode, Type,
    Value,
};
use crate::sort::sort_by_word;

/// A block and the arguments for its parameters. Write `block` or `(block, &[a, b])`.
#[derive(Clone, Copy, Debug)]
pub struct BlockCall<'a> {
    pub(super) block: Block,
    args: &'a [Value],
}

impl From<Block> for BlockCall<'_> {
    fn from(block: Block) -> Self {
        Self { block, args: &[] }
    }
}

impl<'a, Args: AsRef<[Value]> + ?Sized> From<(Block, &'a Args)> for BlockCall<'a> {
    fn from((block, args): (Block, &'a Args)) -> Self {
        Self { block, args: args.as_ref() }
    }
}

/// An operation that can fail; see [`Builder::checked`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Checked {
    /// Fails if the signed sum does not fit.
    SAdd,
    /// Fails if the unsigned sum does not fit.
    UAdd,
    /// Fails if the signed difference does not fit.
    SSub,
    /// Fails if the unsigned difference is negative.
    USub,
    /// Fails if the signed product does not fit.
    SMul,
    /// Fails if the unsigned product does not fit.
    UMul,
    /// Fails on a zero divisor. The minimum over -1 wraps.
    SDiv,
    /// Fails on a zero divisor.
    UDiv,
    /// Fails on a zero divisor.
    SRem,
    /// Fails on a zero divisor.
    URem,
}

/// What a failed check does.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Failure<'a> {
    /// It traps with the check's own code.
    Trap,
    /// It goes to this block, which becomes cold. Building goes on in a new block.
    Goto(BlockCall<'a>),
}

impl From<Block> for Failure<'_> {
    fn from(block: Block) -> Self {
        Self::Goto(block.into())
    }
}

/// The results of a call, as a slice.
#[derive(Clone, Debug)]
pub struct Results(SmallVec<[Value; 4]>);

impl std::ops::Deref for Results {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

impl Builder {
    /// Goes to a block.
    pub fn jump<'a>(&mut self, target: impl Into<BlockCall<'a>>) {
        self.terminate(Node::new(Opcode::Jump, None, &[]), &[target.into()]);
    }

    /// Goes to `if_true` if the integer `condition` is not zero, else to `if_false`.
    pub fn branch<'a>(
        &mut self,
        condition: Value,
        if_true: impl Into<BlockCall<'a>>,
        if_false: impl Into<BlockCall<'a>>,
    ) {
        let node = self.checked_node(Opcode::Branch, None, &[condition]);
        self.terminate(node, &[if_true.into(), if_false.into()]);
    }

    /// Goes to the target of the case whose low bits equal the integer `value`, else to `default`.
    pub fn switch<'a>(
        &mut self,
        value: Value,
        default: impl Into<BlockCall<'a>>,
        cases: &[(i64, BlockCall<'a>)],
    ) {
        self.multiway(value, Some(default.into()), cases);
    }

    /// The address of a block: a small number, counted from 1, that can be kept in data.
    pub fn block_address(&mut self, block: Block) -> i64 {
        let (block, next) = (self.known_block(block), self.block_addresses.len() as u64 + 1);
        *self.block_addresses.entry(block).or_insert(next) as i64
    }

    /// Goes to the block whose [`Self::block_address`] is the `i64` `address`. It must be one of `targets`.
    pub fn indirect_branch(&mut self, address: Value, targets: &[BlockCall<'_>]) {
        let cases: Vec<_> =
            targets.iter().map(|&target| (self.block_address(target.block), target)).collect();
        self.multiway(address, None, &cases);
    }

    /// Returns from the function.
    pub fn ret(&mut self, results: &[Value]) {
        let list = self.value_list(results);
        self.terminate(Node::with_list(Opcode::Return, list.start, results.len()), &[]);
    }

    /// Promises that control never gets here.
    pub fn unreachable(&mut self) {
        self.terminate(Node::new(Opcode::Unreachable, None, &[]), &[]);
    }

    /// Traps, and ends the block.
    pub fn trap(&mut self, code: TrapCode) {
        self.terminate(Node::new(Opcode::Trap, None, &[]).with_immediate(code.number()), &[]);
    }

    /// Traps if the integer `condition` is not zero.
    pub fn trap_if(&mut self, condition: Value, code: TrapCode) {
        let node = self.checked_node(Opcode::TrapIf, None, &[condition]);
        self.push(node.with_immediate(code.number()));
    }

    /// Integer arithmetic that traps or leaves for a block when it fails.
    pub fn checked<'a>(&mut self, op: Checked, a: Value, b: Value, failure: impl Into<Failure<'a>>) -> Value {
        let (opcode, is_division) = match op {
            Checked::SAdd => (Opcode::SAddOverflow, false),
            Checked::UAdd => (Opcode::UAddOverflow, false),
            Checked::SSub => (Opcode::SSubOverflow, false),
            Checked::USub => (Opcode::USubOverflow, false),
            Checked::SMul => (Opcode::SMulOverflow, false),
            Checked::UMul => (Opcode::UMulOverflow, false),
            Checked::SDiv => (Opcode::SDiv, true),
            Checked::UDiv => (Opcode::UDiv, true),
            Checked::SRem => (Opcode::SRem, true),
            Checked::URem => (Opcode::URem, true),
        };
        let failure = failure.into();
        if !is_division {
            let (result, overflowed) = self.overflowing(opcode, a, b);
            self.fail_if(overflowed, TrapCode::OVERFLOW, failure);
            return result;
        }
        if let Failure::Goto(_) = failure {
            let zero = self.bits(self.type_of(b).unwrap_or(Type::I64), 0);
            let is_zero = self.icmp(IntCondition::Eq, b, zero);
            self.fail_if(is_zero, TrapCode::DIVISION_BY_ZERO, failure);
        }
        self.arithmetic(opcode, &[a, b])
    }

    /// Fails if the stack pointer is below the address stored `limit_offset` bytes into the context.
    pub fn check_stack<'a>(&mut self, limit_offset: i32, failure: impl Into<Failure<'a>>) {
        let exhausted = self.stack_exhausted(limit_offset);
        self.fail_if(exhausted, TrapCode::STACK_OVERFLOW, failure.into());
    }

    /// Calls the function at an `i64` address. The call is direct if that is an [`Self::address_of`].
    pub fn call(&mut self, callee: Value, signature: &Signature, args: &[Value]) -> Results {
        let node = self.call_node(Opcode::Call, callee, signature, args);
        let inst = self.push(node);
        self.call_results(inst, signature)
    }

    /// Calls a function that may return more than once, as `setjmp` does.
    pub fn call_returning_twice(&mut self, callee: Value, signature: &Signature, args: &[Value]) -> Results {
        let results = self.call(callee, signature, args);
        if let Some(call) = self.function.calls.last_mut() {
            call.returns_twice = true;
        }
        results
    }

    /// Replaces this function's frame with a call's, and ends the block. The callee must have the same
    /// convention and results. A tail call that cannot be honoured is an error, never a plain call.
    pub fn tail_call(&mut self, callee: Value, signature: &Signature, args: &[Value]) {
        let node = self.call_node(Opcode::TailCall, callee, signature, args);
        self.terminate(Node { ty: None, ..node }, &[]);
    }

    /// Calls a function, and goes to the landing pad `unwind` if an exception leaves it. Building goes
    /// on in a new block, where the results are available.
    pub fn invoke<'a>(
        &mut self,
        callee: Value,
        signature: &Signature,
        args: &[Value],
        unwind: impl Into<BlockCall<'a>>,
    ) -> Results {
        let normal = self.block();
        let results = self.invoke_to(callee, signature, args, normal, unwind.into());
        self.switch_to(normal);
        results
    }

    /// The function's handle for something that its landing pads catch.
    pub fn tag(&mut self, tag: Tag) -> TagId {
        if let Tag::Symbol(name) = &tag {
            self.shared_symbol(name);
        }
        *self.tags.entry(tag).or_insert_with_key(|tag| self.function.tags.push(tag.clone()))
    }

    /// The `i32` selector that a landing pad receives when it catches `tag`.
    pub fn selector(&mut self, tag: TagId) -> Value {
        self.check_tags(&[tag]);
        self.constant(Type::I32, Constant::Selector(tag))
    }

    /// Opens a block that only unwind edges reach. Gives the exception and the selector.
    pub fn landing_pad(&mut self, clauses: &[Clause]) -> (Value, Value) {
        for clause in clauses {
            match clause {
                Clause::Catch(tag) => self.check_tags(&[*tag]),
                Clause::Filter(tags) => self.check_tags(tags),
                Clause::Cleanup => {}
            }
        }
        let pad = self.function.pads.len() as u32;
        self.function.pads.push(clauses.into());
        let exception = self.push(Node::new(Opcode::LandingPad, Some(Type::I64), &[]).with_immediate(pad));
        (exception, self.push_result(Type::I32))
    }

    /// Ends an exception that Fettle's own personality caught. Gives its tag and payload.
    pub fn catch(&mut self, exception: Value) -> (Value, Value) {
        (self.operation(Opcode::Catch, Some(Type::I64), &[exception]), self.push_result(Type::I64))
    }

    /// Raises an exception with an `i64` tag and payload, and ends the block. With `unwind`, that
    /// landing pad of this function sees it first.
    pub fn throw(&mut self, tag: Value, payload: Value, unwind: Option<BlockCall<'_>>) {
        let node = self.checked_node(Opcode::Throw, None, &[tag, payload]);
        self.terminate(node, unwind.as_slice());
    }

    /// Carries on unwinding with a landing pad's exception, and ends the block.
    pub fn resume(&mut self, exception: Value) {
        let node = self.checked_node(Opcode::Resume, None, &[exception]);
        self.terminate(node, &[]);
    }

    /// An `invoke` that returns to `normal`, which must have no parameters and no other way in.
    pub(crate) fn invoke_to(
        &mut self,
        callee: Value,
        signature: &Signature,
        args: &[Value],
        normal: Block,
        unwind: BlockCall<'_>,
    ) -> Results {
        let node = self.call_node(Opcode::Invoke, callee, signature, args);
        let inst = self.terminate(node, &[normal.into(), unwind]);
        self.call_results(inst, signature)
    }

    /// A `switch`, or with no default an `indirect_branch`. Targets that are the same block and have
    /// no arguments share an edge; edges are in the order of first mention.
    pub(crate) fn multiway(
        &mut self,
        value: Value,
        default: Option<BlockCall<'_>>,
        cases: &[(i64, BlockCall<'_>)],
    ) {
        let ty = self.type_of(value).unwrap_or(Type::I64);
        let mut targets = Vec::new();
        let mut shared_edges = FxHashMap::default();
        let mut edge_to = |target| {
            let BlockCall { block, args } = target;
            let next = targets.len() as u32;
            let edge = if args.is_empty() { *shared_edges.entry(block).or_insert(next) } else { next };
            if edge == next {
                targets.push(target);
            }
            edge
        };
        default.map(&mut edge_to);
        let case =
            |&(value, target): &(i64, _)| Case { value: ty.truncate(value as u64), edge: edge_to(target) };
        let mut table: Vec<Case> = cases.iter().map(case).collect();
        let opcode = if default.is_some() { Opcode::Switch } else { Opcode::IndirectBranch };
        if opcode == Opcode::IndirectBranch {
            // Naming a target twice is harmless.
            sort_by_word(&mut table, |case| case.value);
            table.dedup();
        }
        self.branch_table(opcode, value, &targets, table);
    }

    /// A `switch` or `indirect_branch` with exactly these edges, which the cases index.
    pub(crate) fn branch_table(
        &mut self,
        opcode: Opcode,
        value: Value,
        targets: &[BlockCall<'_>],
        mut cases: Vec<Case>,
    ) {
        sort_by_word(&mut cases, |case| case.value);
        let node =
            self.checked_node(opcode, None, &[value]).with_immediate(self.function.switches.len() as u32);
        self.function.switches.push(cases.into());
        self.terminate(node, targets);
    }

    pub(super) fn terminate(&mut self, node: Node, targets: &[BlockCall<'_>]) -> Value {
        let first_edge = self.next_edge();
        for target in targets {
            let edge = Edge { target: self.known_block(target.block), args: self.value_list(target.args) };
            self.function.edges.push(edge);
        }
        let inst = self.push(node);
        self.function.blocks[self.current].edges = Span::new(first_edge, self.next_edge());
        self.terminated[self.current] = true;
        inst
    }

    fn fail_if(&mut self, condition: Value, code: TrapCode, failure: Failure<'_>) {
        match failure {
            Failure::Trap => self.trap_if(condition, code),
            Failure::Goto(target) => {
                let next = self.block();
                self.set_cold(target.block);
                self.branch(condition, target, next);
                self.switch_to(next);
            }
        }
    }

    fn call_node(&mut self, opcode: Opcode, callee: Value, signature: &Signature, args: &[Value]) -> Node {
        let operands = Span { start: self.value_list(&[callee]).start, end: self.value_list(args).end };
        let index = self.function.calls.len() as u32;
        self.function.calls.push(Call::new(signature.clone(), operands));
        Node::new(opcode, signature.results().first().map(|result| result.ty()), &[]).with_immediate(index)
    }

    fn call_results(&mut self, inst: Value, signature: &Signature) -> Results {
        let results = signature.results().iter().enumerate();
        Results(
            results
                .map(|(index, result)| if index == 0 { inst } else { self.push_result(result.ty()) })
                .collect(),
        )
    }

    fn check_tags(&mut self, tags: &[TagId]) {
        if tags.iter().any(|&tag| !self.function.tags.contains(tag)) {
            self.fail("the tag is not one of this function's");
        }
    }
}
