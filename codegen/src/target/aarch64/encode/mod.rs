//! Encodes AArch64 machine instructions.

mod access;
mod control;
mod float;
mod format;
mod frame;
mod hardening;
mod integer;
mod memory;
mod moves;

pub(crate) use format::{Relative, jump_over};
pub(crate) use frame::Frame;

use self::access::{Access, Address};
use super::Emitter;
use super::ops::{Extension, Op};
use super::registers::{FP, SP};
use crate::machine::{MachineInst, Memory, Operand, SharedOp};

impl Emitter<'_> {
    #[inline]
    pub(super) fn encode(&mut self, inst: &MachineInst) {
        use Op::*;
        let Some(op) = Op::of(inst) else { return self.encode_shared(inst) };
        match op {
            Alu | AluExtended | AluImmediate | Multiply | Binary | Unary | Bitfield | Rotate | CountOnes
            | Compare | CompareExtended | CompareImmediate | Select => self.encode_integer(op, inst),
            SelectFloat | FloatBinary | FloatUnary | FloatMultiplyAdd | CopySign | FloatCompare | Convert => {
                self.encode_float(op, inst);
            }
            LoadAcquire | StoreRelease | Atomic | AtomicLoop | CompareSwap | CompareSwapLoop | Fence
            | NextVariadic => self.encode_memory(op, inst),
            SignedReturnAddress => self.strip_return_address(inst.operands[0].reg()),
            BranchIf | BranchIfZero | BranchIfBitZero => unreachable!("a branch is encoded with its label"),
        }
    }

    #[inline]
    fn encode_shared(&mut self, inst: &MachineInst) {
        let [to, from, ..] = inst.operands;
        match SharedOp::of(inst) {
            Some(SharedOp::Load) => {
                let access = if inst.variant == 0 { Access::Load } else { Access::LoadSigned };
                self.access(access, inst.ty, to.reg(), self.memory(inst.memory()));
            }
            Some(SharedOp::Store) => self.store(inst.ty, from.reg(), self.memory(inst.memory())),
            Some(SharedOp::Address) => self.compute_address(to.reg(), self.memory(inst.memory())),
            Some(SharedOp::Extend) => self.extend(inst.ty, inst.variant != 0, to.reg(), from.reg()),
            Some(SharedOp::StackAlloc) => self.allocate_stack(to.reg(), from.reg(), inst.immediate as u32),
            Some(SharedOp::StackSave) => self.add_constant(to.reg(), SP, 0),
            Some(SharedOp::StackRestore) => self.add_constant(SP, from.reg(), 0),
            Some(SharedOp::Call) => self.call(inst),
            Some(SharedOp::TailCall) => self.tail_call(inst),
            Some(SharedOp::ThunkJump) => self.barred_call(),
            Some(SharedOp::Return) => self.return_to_caller(),
            _ => unreachable!("shared code emits the other opcodes"),
        }
    }

    #[inline]
    fn memory(&self, Memory { base, index, shift, offset }: Memory) -> Address {
        let (base, start) = match base {
            Operand::LOCALS => (FP, self.frame.locals),
            Operand::INCOMING => (FP, self.frame.size),
            Operand::OUTGOING => (SP, 0),
            _ => (base.reg(), 0),
        };
        Address { base, index: index.as_reg().map(|index| (index, Extension(shift))), offset: start + offset }
    }

    #[inline]
    fn local(&self, offset: i32) -> Address {
        self.memory(Memory::at(Operand::LOCALS, offset))
    }
}
