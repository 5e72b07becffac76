//! Selects stores, atomic operations and variadic arguments.

use super::integer::alu_of;
use crate::ir::{AtomicOp, Node, Opcode, Ordering, Type, Value};
use crate::machine::{Class, MachineInst, Memory, Operand, RegSet};
use crate::target::x86_64::Selector;
use crate::target::x86_64::convention::system_v::{FIRST_SAVED_FLOAT, SAVE_AREA_BYTES, va_list};
use crate::target::x86_64::convention::win64;
use crate::target::x86_64::ops::{Alu, Op, Unary};
use crate::target::x86_64::registers::RAX;

const NONE: Operand = Operand::NONE;

impl Selector<'_> {
    pub(super) fn select_store(&mut self, node: &Node) {
        let (value, memory) = (node.args[0], self.address(node.address()));
        let ty = self.source.ty(value);
        let (alu, stored) = self.update_in_place(node).map_or((None, value), |(alu, by)| (Some(alu), by));
        let immediate =
            self.immediate(stored).filter(|_| ty != Type::V128).map(|bits| Operand::payload(bits as u32));
        let store = match (alu, immediate) {
            (None, None) => {
                let value = self.operand(value);
                return self.store(ty, value, memory);
            }
            (None, Some(payload)) => MachineInst::new(Op::StoreImmediate, ty, [payload]),
            (Some(alu), Some(payload)) => {
                MachineInst::new(Op::AluStoreImmediate, ty, [payload]).with_variant(alu)
            }
            (Some(alu), None) => {
                MachineInst::new(Op::AluStore, ty, [NONE, self.operand(stored)]).with_variant(alu)
            }
        };
        self.push(store.with_memory(memory));
    }

    /// The operation and its other operand, if a store writes back what was just loaded and changed.
    fn update_in_place(&self, store: &Node) -> Option<(Alu, Value)> {
        let value = store.args[0];
        let opcode = self.node(value).opcode;
        let alu = alu_of(opcode)?;
        let [a, b, _] = self.foldable(value, opcode)?.args;
        let is_old_value =
            |old: Value| self.is_foldable_load(old, value) && self.node(old).address() == store.address();
        if is_old_value(a) {
            Some((alu, b))
        } else {
            (alu != Alu::Sub && is_old_value(b)).then_some((alu, a))
        }
    }

    /// Every x86 load acquires and every store releases, so only sequential consistency costs more.
    pub(super) fn select_atomic(&mut self, inst: Value, node: &Node) {
        let is_sequential = node.ordering() == Ordering::SeqCst;
        let Some((&base, values)) = self.source.operands(inst).split_last() else {
            if is_sequential {
                self.push(MachineInst::new(Op::Fence, Type::I32, []));
            }
            return;
        };
        let (to, memory) = (self.result(inst), Memory::at(self.operand(base), node.offset()));
        let Some(&value) = values.last() else { return self.load(self.source.ty(inst), to, memory) };
        let (ty, value) = (self.source.ty(value), self.operand(value));
        let swap = |op, value| MachineInst::new(op, ty, [to, value]).with_memory(memory);
        let alu = match (node.opcode, node.atomic_op()) {
            (Opcode::AtomicStore, _) if !is_sequential => return self.store(ty, value, memory),
            (Opcode::AtomicCas, _) => {
                let (expected, address) = (self.operand(values[0]), self.pointer(memory));
                let exchange = MachineInst::new(Op::CompareExchange, ty, [NONE, value, address]);
                return self.push_fixed(exchange, &[(expected, RAX)], &[(to, RAX)], RegSet::EMPTY);
            }
            (Opcode::AtomicStore, _) | (_, AtomicOp::Swap) => return self.push(swap(Op::Exchange, value)),
            (_, AtomicOp::Add) => return self.push(swap(Op::ExchangeAdd, value)),
            (_, AtomicOp::Sub) => {
                let negated = self.temporary(Class::Word);
                self.push(
                    MachineInst::new(Op::Unary, Type::I64, [negated, value]).with_variant(Unary::Negate),
                );
                return self.push(swap(Op::ExchangeAdd, negated));
            }
            (_, AtomicOp::And) => Alu::And,
            (_, AtomicOp::Or) => Alu::Or,
            (_, AtomicOp::Xor) => Alu::Xor,
        };
        let retry = MachineInst::new(Op::AtomicLoop, ty, [NONE, value, self.pointer(memory)]);
        self.push_fixed(retry.with_variant(alu), &[], &[(to, RAX)], RegSet::EMPTY);
    }

    pub(super) fn select_va_start(&mut self, node: &Node) {
        let save_area = self.register_save_area(SAVE_AREA_BYTES);
        let (list, own) = (self.shared_address(node.args[0]), self.own_assignment());
        let on_stack = Memory::at(Operand::INCOMING, own.stack_bytes as i32);
        let offsets = [
            (va_list::GENERAL_OFFSET, 8 * own.general_count),
            (va_list::FLOAT_OFFSET, FIRST_SAVED_FLOAT + 16 * own.float_count),
        ];
        for (field, offset) in offsets {
            self.push(
                MachineInst::new(Op::StoreImmediate, Type::I32, [Operand::payload(offset)])
                    .with_memory(list.plus(field)),
            );
        }
        for (field, area) in [(va_list::NEXT_ON_STACK, on_stack), (va_list::SAVE_AREA, save_area)] {
            let pointer = self.pointer(area);
            self.store(Type::I64, pointer, list.plus(field));
        }
    }

    pub(super) fn select_win64_va_start(&mut self, node: &Node) {
        self.output.frame.fills_home = true;
        let list = self.shared_address(node.args[0]);
        let first =
            self.pointer(Memory::at(Operand::INCOMING, win64::first_variadic(self.own_assignment()) as i32));
        self.store(Type::I64, first, list);
    }

    pub(super) fn select_va_arg(&mut self, inst: Value, node: &Node) {
        let (ty, address) = (self.source.ty(inst), self.temporary(Class::Word));
        let operands = [address, self.operand(node.args[0])];
        self.push(MachineInst::new(Op::NextVariadic, ty, operands));
        self.load(ty, self.result(inst), Memory::at(address, 0));
    }
}
