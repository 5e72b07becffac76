//! Encodes x86-64 machine instructions.

mod control;
mod float;
mod format;
mod frame;
mod hardening;
mod integer;
mod memory;
mod moves;
mod win64;

pub(crate) use format::{JUMP_LEN, Relative};
pub(crate) use frame::Frame;

use self::format::{Form, Rm};
use super::Emitter;
use super::ops::Op;
use super::registers::{RBP, RSP};
use crate::ir::Type;
use crate::machine::{MachineInst, Memory, Operand, SharedOp};

const LEA: Form = Form::one(0x8d);

impl Emitter<'_> {
    #[inline]
    pub(super) fn encode(&mut self, inst: &MachineInst) {
        use Op::*;
        let Some(op) = Op::of(inst) else { return self.encode_shared(inst) };
        match op {
            Alu | AluOrdered | AluImmediate | AluLoad | Multiply | MultiplyImmediate | Unary
            | MultiplyWide | Divide => {
                self.encode_arithmetic(op, inst);
            }
            ShiftImmediate | ShiftByCl | ShiftByAny | ByteSwap | CountBits | ScanBits => {
                self.encode_bits(op, inst)
            }
            Compare | CompareImmediate | CompareLoad | CompareMemory | Test | TestImmediate | SetIf
            | Select | SelectFloat | BranchIf => self.encode_conditional(op, inst),
            Float | FloatCommutative | FloatLoad | FloatLogic | FloatUnary | Round | MultiplyAdd
            | FloatCompare => {
                self.encode_float(op, inst);
            }
            IntToFloat | U64ToFloat | FloatToInt | FloatToIntSaturating | FloatToUnsigned | BitsToFloat
            | FloatToBits => self.encode_conversion(op, inst),
            AluStore | AluStoreImmediate | StoreImmediate | X87Load | X87Store | Exchange | ExchangeAdd
            | CompareExchange | AtomicLoop | Fence | NextVariadic => self.encode_memory(op, inst),
            FrameBase => self.asm.with_reg(LEA.wide(), inst.operands[0].reg(), Rm::at(RBP, self.frame.base)),
        }
    }

    #[inline]
    fn encode_shared(&mut self, inst: &MachineInst) {
        let [to, from, ..] = inst.operands;
        match SharedOp::of(inst) {
            Some(SharedOp::Load) if inst.variant == 0 => {
                self.load(inst.ty, to.reg(), self.memory(inst.memory()))
            }
            Some(SharedOp::Load) => self.load_signed(inst.ty, to.reg(), self.memory(inst.memory())),
            Some(SharedOp::Store) => self.store(inst.ty, from.reg(), self.memory(inst.memory())),
            Some(SharedOp::Address) => {
                self.asm.with_reg(LEA.sized(inst.ty), to.reg(), self.memory(inst.memory()))
            }
            Some(SharedOp::Extend) if inst.variant == 0 => self.load(inst.ty, to.reg(), from.reg().into()),
            Some(SharedOp::Extend) => self.load_signed(inst.ty, to.reg(), from.reg().into()),
            Some(SharedOp::StackAlloc) => self.allocate_stack(to.reg(), from.reg(), inst.immediate as u32),
            Some(SharedOp::StackSave) => self.load(Type::I64, to.reg(), RSP.into()),
            Some(SharedOp::StackRestore) => self.load(Type::I64, RSP, from.reg().into()),
            Some(SharedOp::Call) => self.call(inst),
            Some(SharedOp::TailCall) => self.tail_call(inst),
            Some(SharedOp::ThunkJump) => self.retpoline(),
            Some(SharedOp::Return) => self.return_to_caller(),
            _ => unreachable!("shared code emits the other opcodes"),
        }
    }

    /// A register or a spill slot.
    #[inline]
    fn rm(&self, operand: Operand) -> Rm {
        match operand.as_reg() {
            Some(reg) => reg.into(),
            None => self.in_spill_slot(operand, 0),
        }
    }

    #[inline]
    fn memory(&self, Memory { base, index, shift, offset }: Memory) -> Rm {
        let (base, start) = match base {
            Operand::LOCALS => (RBP, self.frame.locals),
            Operand::INCOMING => (RBP, Frame::INCOMING),
            Operand::OUTGOING => (RSP, 0),
            _ => (base.reg(), 0),
        };
        Rm::Memory { base, index: index.as_reg(), shift, offset: start + offset }
    }
}
