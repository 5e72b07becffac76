//! Exceptions of Fettle's own personality.
//!
//! All have one WebAssembly tag, whose two values are Fettle's tag and payload. An `invoke` catches every one, and
//! its pad matches the clauses and throws again if none applies. An exception has no object in memory: its two
//! words go in registers beside the value that stands for it, through block parameters and selections.

use super::widths::Arguments;
use super::{Extension, Selector};
use crate::analysis::BlockOrder;
use crate::ir::Type::{self, I32, I64};
use crate::ir::{Block, Clause, Function, IrError, Node, Opcode, Tag, TagId, Value};
use crate::target::wasm::function::{Exit, Link, Reg, Regs};
use crate::target::wasm::ops::Numeric::Eq;
use crate::target::wasm::ops::Op;

impl Selector<'_, '_> {
    /// Follows the operand of each `catch` and `resume` back to its pads.
    pub(super) fn trace_exceptions(
        &mut self,
        order: &BlockOrder,
        arguments: &Arguments<'_>,
    ) -> Result<(), IrError> {
        let source = self.source;
        let insts = order.blocks().iter().flat_map(|&block| source.insts(block));
        for &user in insts.filter(|&&inst| matches!(source.node(inst).opcode, Opcode::Catch | Opcode::Resume))
        {
            let mut waiting = vec![source.node(user).args[0]];
            while let Some(value) = waiting.pop() {
                match source.node(value).opcode {
                    // A variable may start as a number.
                    opcode if opcode.is_constant() || self.exceptions.contains_key(&value) => continue,
                    Opcode::LandingPad => {}
                    Opcode::Select => waiting.extend(&source.operands(value)[1..]),
                    Opcode::Param if !source.params(Function::ENTRY).contains(&value) => {
                        waiting.extend(arguments.of(value))
                    }
                    _ => {
                        let message = format!(
                            "in WebAssembly, `{}` needs its exception from a `landing_pad` of the same function, and \
                             not through memory or a call",
                            source.node(user).opcode
                        );
                        return Err(self.refuse(user, message));
                    }
                }
                let contents = [self.reg(I64), self.reg(I64)];
                self.exceptions.insert(value, contents);
            }
        }
        Ok(())
    }

    /// The tag and payload that go with a value.
    pub(super) fn contents_of(&mut self, exception: Value) -> [Reg; 2] {
        self.exceptions.get(&exception).copied().unwrap_or_else(|| [self.number(I64, 0); 2])
    }

    pub(super) fn select_exception(&mut self, select: Value, condition: Reg) {
        if self.exceptions.contains_key(&select) {
            let [_, a, b] = self.source.node(select).args;
            let (a, b) = (self.contents_of(a), self.contents_of(b));
            let chosen = [0, 1].map(|word| self.select_between([a[word], b[word], condition]));
            self.exceptions.insert(select, chosen);
        }
    }

    /// What an unwind edge passes after its own arguments: the stack pointer, the tag and the payload.
    pub(super) fn pad_params(&mut self, block: Block) -> Regs {
        let is_pad = self.source.node(self.source.insts(block)[0]).opcode == Opcode::LandingPad;
        let types: &[Type] = if is_pad { &[I32, I64, I64] } else { &[] };
        types.iter().map(|&ty| self.reg(ty)).collect()
    }

    pub(super) fn selector(&mut self, tag: TagId) -> Reg {
        self.number(I32, u64::from(tag.0) + 1)
    }

    /// Ends the block with a call, and gives its first result.
    pub(super) fn invoke(&mut self, call: Op, operands: &[Reg], mut results: Vec<Type>) -> Reg {
        self.linker.use_exceptions();
        let (mut links, top, returned) = (self.links(), self.unwound_stack_pointer(), results.len() as u32);
        results.extend([I64, I64]);
        let first = self.inst(call, operands, &results);
        links[1].args.extend([top, Reg(first.0 + returned), Reg(first.0 + returned + 1)]);
        self.close(Exit::Invoke, links);
        first
    }

    /// Only a pad of a dynamic frame reads it.
    fn unwound_stack_pointer(&mut self) -> Reg {
        if self.frame.is_dynamic { self.stack_pointer() } else { self.number(I32, 0) }
    }

    pub(super) fn exception(&mut self, inst: Value) {
        let Node { opcode, args: [first, second, _], .. } = *self.source.node(inst);
        match opcode {
            Opcode::LandingPad => self.landing_pad(inst),
            Opcode::Catch => {
                let contents = self.contents_of(first);
                self.source.results(inst).zip(contents).for_each(|(result, reg)| self.define(result, reg));
            }
            Opcode::Resume => {
                let contents = self.contents_of(first);
                self.throw(contents);
            }
            _ => {
                let [tag, payload] = [self.whole(first), self.whole(second)];
                let Some(mut link) = self.links().pop() else { return self.throw([tag, payload]) };
                link.args.extend([self.unwound_stack_pointer(), tag, payload]);
                self.close(Exit::Jump, [link]);
            }
        }
    }

    /// The frame stays on the shadow stack, since whoever catches sets the stack pointer.
    fn throw(&mut self, contents: [Reg; 2]) {
        self.linker.use_exceptions();
        self.effect(Op::Throw, &contents);
    }

    fn landing_pad(&mut self, inst: Value) {
        let [.., top, tag, payload] = self.output.blocks[self.block].params[..] else {
            unreachable!("a pad has three parameters of its own")
        };
        let clauses = self.source.clauses(inst);
        let (mut selector, mut takes_all) = (self.number(I32, 0), clauses.contains(&Clause::Cleanup));
        for clause in clauses.iter().rev() {
            let &Clause::Catch(caught) = clause else { continue };
            let chosen = self.selector(caught);
            let expected = match self.source.tag(caught) {
                Tag::Any => {
                    (selector, takes_all) = (chosen, true);
                    continue;
                }
                &Tag::Number(number) => self.number(I64, number),
                Tag::Symbol(name) => {
                    let address = self.symbol(self.source.symbol_named(name), 0);
                    self.widen(address)
                }
            };
            let matches = self.binary(Eq, tag, expected);
            selector = self.select_between([chosen, selector, matches]);
        }
        if !takes_all {
            let [entered, passed] = [self.add_block(), self.add_block()];
            self.decide(selector, Exit::Branch, [entered, passed].map(Link::from));
            self.block = passed;
            self.throw([tag, payload]);
            self.block = entered;
        }
        self.resume_frame(top);
        // Code may test an exception against zero, to see whether it has one.
        let handle = self.number(I64, 1);
        self.define(inst, handle);
        self.define_as(Value(inst.0 + 1), selector, Extension::Zero);
        self.exceptions.insert(inst, [tag, payload]);
    }
}
