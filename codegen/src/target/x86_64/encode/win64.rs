//! Builds and leaves frames in the forms that the unwinder of Windows decodes.
//!
//! Its records place saved registers at most 240 bytes below the frame pointer, and set that last. So the prologue
//! proper goes only as far down as the registers, unless the whole frame fits. To the unwinder the rest is a dynamic
//! allocation. `rbp` points at its own saved value all the same, as on Linux.

use super::LEA;
use super::control::JUMP;
use super::format::{Form, Relative, Rm};
use super::frame::{Frame, PUSH, whole};
use crate::RelocationTarget;
use crate::ir::Type;
use crate::machine::Site;
use crate::machine::emit::{Label, PrologueStep};
use crate::target::x86_64::Emitter;
use crate::target::x86_64::convention::win64::GENERAL_ARGUMENTS;
use crate::target::x86_64::ops::Alu;
use crate::target::x86_64::registers::{self, CALLEE, RBP, RSP, SCRATCH};

impl Emitter<'_> {
    pub(super) fn win64_prologue(&mut self) {
        for reg in [RBP].into_iter().chain(self.frame.pushes().map(|(reg, _)| reg)) {
            self.asm.with_reg_in_opcode(PUSH, reg);
            self.prologue_step(PrologueStep::Push(reg));
        }
        let base = self.frame.base;
        let allocated = self.frame.below_pushes() - base;
        if allocated != 0 {
            self.alu_immediate(Alu::Sub, Type::I64, RSP.into(), allocated);
            self.prologue_step(PrologueStep::Allocate(allocated as u32));
        }
        self.asm.with_reg(LEA.wide(), RBP, Rm::at(RSP, -base));
        self.prologue_step(PrologueStep::SetFrame(RBP, -base as u32));
        let callee_saved = registers::of(self.subtarget).callee_saved;
        for (reg, offset) in self.frame.stores().filter(|&(reg, _)| callee_saved.contains(reg)) {
            self.store(Type::V128, reg, Rm::at(RBP, offset));
            self.prologue_step(PrologueStep::SaveVector(reg, (offset - base) as u32));
        }

        // Nothing below the stack pointer is safe, so the other registers wait until it is down.
        self.grow_frame_from(base);
        for (reg, offset) in self.frame.stores().filter(|&(reg, _)| !callee_saved.contains(reg)) {
            self.store(whole(reg), reg, Rm::at(RBP, offset));
        }
        if self.function.frame.fills_home {
            for (reg, offset) in GENERAL_ARGUMENTS.into_iter().zip((Frame::INCOMING..).step_by(8)) {
                self.store(Type::I64, reg, Rm::at(RBP, offset));
            }
        }
    }

    /// An epilogue that ends in a jump. Nothing may come between its instructions, so the padding goes before it.
    pub(super) fn win64_tail_jump(&mut self, site: &Site) {
        /// `lea rsp`, `pop rbp` and the jump's opcode.
        const FIXED_BYTES: u8 = 4 + 1 + 1;

        self.load_stored();
        if let Some(target) = site.target {
            if let RelocationTarget::Thunk(_) = target {
                self.load(Type::I64, SCRATCH, CALLEE.into());
            }
            let pops: u8 = self.frame.pushes().map(|(reg, _)| 1 + reg.number() / 8).sum();
            self.asm.put_flexible(Relative::PatchPadding(FIXED_BYTES + pops), Label::START);
        }
        self.asm.with_reg(LEA.wide(), RSP, Rm::at(RBP, self.frame.below_pushes()));
        self.pop_pushed();
        match site.target {
            Some(target) => self.transfer_unpadded(JUMP, target),
            None => {
                // The idle REX.W is how the unwinder tells this from a jump within the function.
                self.asm.with_digit(Form::one(0xff).wide(), JUMP.indirect, CALLEE);
                self.bar_speculation();
            }
        }
    }
}
