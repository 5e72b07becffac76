//! Calls, and the reading of variadic arguments.

use super::Selector;
use crate::entity::Entity;
use crate::ir::Type::{self, I64};
use crate::ir::{Address, Constant, IrError, Opcode, Param, Value};
use crate::target::wasm::convention::{CELL_BYTES, FunctionType, fixed_params, variadic_offsets};
use crate::target::wasm::function::{Reg, Regs};
use crate::target::wasm::ops::Numeric::Add;
use crate::target::wasm::ops::{Op, carrier};

impl Selector<'_, '_> {
    pub(super) fn call(&mut self, inst: Value) -> Result<(), IrError> {
        let (opcode, signature) = (self.source.node(inst).opcode, self.source.call_signature(inst));
        let (target, is_tail) = (self.source.operands(inst)[0], opcode == Opcode::TailCall);
        let callee = match self.source.node(target).constant() {
            Some(Constant::Symbol(symbol, 0)) => {
                self.linker.callee(self.referents[symbol.index()], signature)
            }
            _ => None,
        };
        let mut operands = self.arguments(inst, is_tail)?;
        let op = match callee {
            Some(callee) if is_tail => Op::ReturnCall(callee),
            Some(callee) => Op::Call(callee),
            None => {
                operands.push(self.low(target));
                let ty = self.linker.type_index(FunctionType::of(signature));
                if is_tail { Op::ReturnCallIndirect(ty) } else { Op::CallIndirect(ty) }
            }
        };
        let types: Vec<Type> = signature.results().iter().map(|result| carrier(result.ty())).collect();
        let first = match opcode {
            Opcode::Call => self.inst(op, &operands, &types),
            Opcode::Invoke => self.invoke(op, &operands, types),
            _ => {
                self.leave();
                self.inst(op, &operands, &[])
            }
        };
        self.source.results(inst).zip(first.0..).for_each(|(result, reg)| self.define(result, Reg(reg)));
        Ok(())
    }

    /// An argument or a result.
    pub(super) fn passed(&mut self, value: Value, param: &Param) -> Reg {
        self.extended(value, matches!(param, Param::Signed(_)))
    }

    fn arguments(&mut self, call: Value, is_tail: bool) -> Result<Regs, IrError> {
        let signature = self.source.call_signature(call);
        let fixed = fixed_params(signature);
        let (args, variadic) = self.source.operands(call)[1..].split_at(fixed.len());
        let mut operands = Regs::new();
        for (&arg, param) in args.iter().zip(fixed) {
            operands.push(match param {
                // The callee's frame takes the place of this one, so the struct waits in static memory.
                Param::Struct(layout) if is_tail => {
                    let place = self.linker.reserve(layout.size().into(), layout.align());
                    let (place, original) = (self.location(place), self.low(arg));
                    self.copy(place, original, layout.size());
                    self.widen(place)
                }
                _ => self.passed(arg, param),
            });
        }
        if is_tail && !variadic.is_empty() {
            return Err(self.refuse(call, "a `tail_call` has no place for variadic arguments in WebAssembly"));
        }
        let cells =
            variadic.iter().zip(&signature.params()[fixed.len()..]).zip(variadic_offsets(signature).0);
        for ((&arg, param), offset) in cells {
            if let Param::Struct(layout) = param {
                let (cell, original) = (self.frame_address(offset), self.low(arg));
                self.copy(cell, original, layout.size());
            } else {
                let value = self.passed(arg, param);
                self.store(self.ty(value), (self.frame.pointer(), offset), value);
            }
        }
        operands.extend(signature.fixed_params().map(|_| self.widen(self.frame.pointer())));
        Ok(operands)
    }

    pub(super) fn variadic(&mut self, inst: Value) {
        let (node, layout) = (self.source.node(inst), self.linker.va_list());
        let mut field = |offset: u32| self.pointer(Address::new(node.args[0], offset as i32));
        match node.opcode {
            Opcode::VaStart => {
                let (next, counts) =
                    (field(layout.next), layout.used_up.map(|(offset, bits)| (field(offset), bits)));
                let first = self.frame.variadic_arguments.expect("the verifier asks for a variadic function");
                self.store(I64, next, first);
                if let Some((counts, bits)) = counts {
                    let used_up = self.number(I64, bits);
                    self.store(I64, counts, used_up);
                }
            }
            Opcode::VaCopy => {
                let (to, from) = (self.low(node.args[0]), self.low(node.args[1]));
                self.copy(to, from, layout.size);
            }
            _ => {
                let next = field(layout.next);
                let cell = self.load(Type::I32, next);
                let (result, after) =
                    (self.load(self.source.ty(inst), (cell, 0)), self.with(Add, cell, CELL_BYTES.into()));
                self.store(Type::I32, next, after);
                self.define(inst, result);
            }
        }
    }
}
