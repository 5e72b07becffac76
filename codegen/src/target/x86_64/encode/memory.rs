//! Encodes updates of memory, atomic operations and steps through a `va_list`.

use super::format::{Form, Rm};
use crate::ir::Type;
use crate::machine::{MachineInst, Reg};
use crate::target::x86_64::Emitter;
use crate::target::x86_64::convention::system_v::{FIRST_SAVED_FLOAT, SAVE_AREA_BYTES, va_list};
use crate::target::x86_64::ops::{Alu, Condition, Op};
use crate::target::x86_64::registers::{RAX, RSP, SCRATCH};

const LOCK: Form = Form::one(0xf0);
const X87_EXTENDED: Form = Form::one(0xdb);

impl Emitter<'_> {
    pub(super) fn encode_memory(&mut self, op: Op, inst: &MachineInst) {
        let (ty, [first, value, address, _]) = (inst.ty, inst.operands);
        match op {
            Op::StoreImmediate => self.store_immediate(ty, first.bits() as i32, self.memory(inst.memory())),
            Op::AluStore => {
                self.asm.with_reg(
                    Form::one(inst.variant * 8 + 1).sized(ty),
                    value.reg(),
                    self.memory(inst.memory()),
                );
            }
            Op::AluStoreImmediate => {
                self.alu_immediate(inst.variant, ty, self.memory(inst.memory()), first.bits() as i32)
            }
            Op::X87Load => self.asm.with_digit(X87_EXTENDED, 5, self.memory(inst.memory())),
            Op::X87Store => self.asm.with_digit(X87_EXTENDED, 7, self.memory(inst.memory())),
            Op::Exchange => {
                self.prime(ty, first.reg(), self.rm(value));
                self.asm.with_reg(Form::one(0x87).sized(ty), first.reg(), self.memory(inst.memory()));
            }
            Op::ExchangeAdd => {
                self.prime(ty, first.reg(), self.rm(value));
                self.asm.bare(LOCK);
                self.asm.with_reg(Form::two(0xc1).sized(ty), first.reg(), self.memory(inst.memory()));
            }
            Op::CompareExchange => self.compare_exchange(ty, value.reg(), address.reg()),
            Op::AtomicLoop => {
                self.load(ty, RAX, Rm::at(address.reg(), 0));
                let retry = self.asm.here();
                self.load(Type::I64, SCRATCH, RAX.into());
                self.alu(inst.variant, Type::I64, SCRATCH, value.reg().into());
                self.compare_exchange(ty, SCRATCH, address.reg());
                self.jump_if(Condition::NOT_EQUAL, retry);
            }
            Op::Fence => {
                // A locked operation that changes nothing orders as `mfence` does, and sooner.
                self.asm.bare(LOCK);
                self.alu_immediate(Alu::Or, Type::I32, Rm::at(RSP, 0), 0);
            }
            _ if self.subtarget.is_win64() => {
                self.load(Type::I64, first.reg(), Rm::at(value.reg(), 0));
                self.alu_immediate(Alu::Add, Type::I64, Rm::at(value.reg(), 0), 8);
            }
            _ => self.next_variadic(ty, first.reg(), value.reg()),
        }
    }

    fn compare_exchange(&mut self, ty: Type, new: Reg, address: Reg) {
        self.asm.bare(LOCK);
        self.asm.with_reg(Form::two(0xb1).sized(ty), new, Rm::at(address, 0));
    }

    /// Section 3.5.7 of the psABI, for a scalar.
    fn next_variadic(&mut self, ty: Type, address: Reg, list: Reg) {
        let field = |offset: u32| Rm::at(list, offset as i32);
        let (offset, step, end) = match ty.is_word() {
            true => (field(va_list::GENERAL_OFFSET), 8, FIRST_SAVED_FLOAT),
            false => (field(va_list::FLOAT_OFFSET), 16, SAVE_AREA_BYTES),
        };
        let (on_stack, done) = (self.asm.label(), self.asm.label());
        self.load(Type::I32, address, offset);
        self.alu_immediate(Alu::Compare, Type::I32, address.into(), end as i32);
        self.jump_if(Condition::ABOVE_OR_EQUAL, on_stack);
        self.alu_immediate(Alu::Add, Type::I32, offset, step);
        self.alu(Alu::Add, Type::I64, address, field(va_list::SAVE_AREA));
        self.jump(done);
        self.asm.bind(on_stack);
        self.load(Type::I64, address, field(va_list::NEXT_ON_STACK));
        self.alu_immediate(Alu::Add, Type::I64, field(va_list::NEXT_ON_STACK), 8);
        self.asm.bind(done);
    }
}
