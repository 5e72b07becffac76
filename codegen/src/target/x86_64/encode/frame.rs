//! Lays out, builds and takes down frames.
//!
//! ```text
//!   incoming arguments
//!   return address
//!   caller's rbp           <- rbp
//!   pushed registers
//!   stored registers          xmm registers, and on Windows those that only `cold` preserves
//!   spill slots
//!   locals
//!   dynamic allocations
//!   outgoing arguments     <- rsp
//! ```

use super::LEA;
use super::control::JUMP;
use super::format::{Form, Rm};
use super::hardening::RET;
use crate::Subtarget;
use crate::ir::Type;
use crate::machine::emit::{Cfi, MAX_FRAME_OFFSET};
use crate::machine::{FrameNeeds, MachineInst, Memory, Operand, Reg, RegSet};
use crate::target::x86_64::Emitter;
use crate::target::x86_64::convention::system_v::{FIRST_SAVED_FLOAT, FLOAT_ARGUMENTS, GENERAL_ARGUMENTS};
use crate::target::x86_64::ops::{Alu, Condition};
use crate::target::x86_64::registers::{self, DWARF_RETURN_ADDRESS, RAX, RBP, RSP, SCRATCH, dwarf_number};

/// The smallest guard page. The stack is touched at least this often as it grows.
const PROBE_INTERVAL: i32 = 4096;
/// The most bytes of a tail call's arguments that are copied without a loop.
const UNROLLED_COPY_BYTES: u32 = 128;

pub(super) const PUSH: Form = Form::one(0x50);
const POP: Form = Form::one(0x58);

/// Where the parts of a frame are, as offsets from `rbp`.
pub(crate) struct Frame {
    pushed: RegSet,
    stored: RegSet,
    /// Where the stored registers start. Each has 16 bytes.
    stores: i32,
    /// On Windows, the stack pointer at the end of the prologue that the unwinder knows.
    pub(super) base: i32,
    pub spills: i32,
    /// The top of the locals.
    pub locals: i32,
    /// The stack pointer after the prologue, before any alignment beyond 16.
    bottom: i32,
}

impl Frame {
    pub(super) const INCOMING: i32 = 16;

    pub fn new(subtarget: Subtarget, needs: &FrameNeeds) -> Self {
        let below = |offset: i32, bytes: u64| offset - bytes.next_multiple_of(16) as i32;
        let unwound = needs.saved() & registers::of(subtarget).callee_saved;
        let pushed = if subtarget.is_win64() { unwound } else { needs.saved() } & RegSet::GENERAL;
        let below_saves = |stored: RegSet| below(0, (8 * pushed.len() + 16 * stored.len()) as u64);
        let stored = needs.saved() - pushed;
        let stores = below_saves(stored);
        let spills = below(stores, needs.spill_bytes);
        let bottom = below(spills, needs.locals_bytes) - needs.outgoing_bytes() as i32;
        let base =
            if -bottom <= MAX_FRAME_OFFSET as i32 { bottom } else { below_saves(unwound & RegSet::FLOAT) };
        Self { pushed, stored, stores, base, spills, locals: spills, bottom }
    }

    /// Each pushed register, with its offset.
    pub(super) fn pushes(&self) -> impl Iterator<Item = (Reg, i32)> + use<> {
        self.pushed.into_iter().zip((1..).map(|count| -8 * count))
    }

    pub(super) fn below_pushes(&self) -> i32 {
        -8 * self.pushed.len() as i32
    }

    /// Each stored register, with its offset. Those that Windows preserves come last, and so lie highest.
    pub(super) fn stores(&self) -> impl Iterator<Item = (Reg, i32)> + use<> {
        self.stored.into_iter().zip((self.stores..).step_by(16))
    }
}

/// The type that moves all of a register.
pub(super) fn whole(reg: Reg) -> Type {
    if reg.is_float() { Type::V128 } else { Type::I64 }
}

impl Emitter<'_> {
    pub(in crate::target::x86_64) fn prologue(&mut self) {
        self.mark_indirect_target();
        if self.subtarget.is_win64() { self.win64_prologue() } else { self.system_v_prologue() }
    }

    fn system_v_prologue(&mut self) {
        self.asm.with_reg_in_opcode(PUSH, RBP);
        self.cfi(Cfi::Cfa(dwarf_number(RSP), Frame::INCOMING));
        self.cfi(Cfi::Saved(dwarf_number(RBP), -Frame::INCOMING));
        self.load(Type::I64, RBP, RSP.into());
        self.cfi(Cfi::Cfa(dwarf_number(RBP), Frame::INCOMING));
        self.frame.pushes().for_each(|(reg, _)| self.asm.with_reg_in_opcode(PUSH, reg));
        let callee_saved = registers::of(self.subtarget).callee_saved;
        for (reg, offset) in self.frame.pushes().filter(|&(reg, _)| callee_saved.contains(reg)) {
            self.cfi(Cfi::Saved(dwarf_number(reg), offset - Frame::INCOMING));
        }
        self.grow_frame_from(self.frame.below_pushes());
        self.frame.stores().for_each(|(reg, offset)| self.store(whole(reg), reg, Rm::at(RBP, offset)));

        if let Some(area) = self.function.frame.register_save_area {
            let general = GENERAL_ARGUMENTS.into_iter().zip((0..).step_by(8));
            for (reg, offset) in
                general.chain(FLOAT_ARGUMENTS.into_iter().zip((FIRST_SAVED_FLOAT..).step_by(16)))
            {
                self.store(whole(reg), reg, self.memory(Memory::at(Operand::LOCALS, area).plus(offset)));
            }
        }
    }

    /// Takes the stack pointer from this offset to the bottom of the frame.
    pub(super) fn grow_frame_from(&mut self, offset: i32) {
        let untouched = self.frame.below_pushes() - self.frame.bottom;
        if untouched >= PROBE_INTERVAL || self.function.frame.is_realigned() {
            self.compute_bottom(SCRATCH);
            self.grow_stack_to_scratch();
        } else if offset != self.frame.bottom {
            self.alu_immediate(Alu::Sub, Type::I64, RSP.into(), offset - self.frame.bottom);
        }
    }

    fn compute_bottom(&mut self, to: Reg) {
        self.asm.with_reg(LEA.wide(), to, Rm::at(RBP, self.frame.bottom));
        if self.function.frame.is_realigned() {
            self.alu_immediate(Alu::And, Type::I64, to.into(), -(self.function.frame.stack_align() as i32));
        }
    }

    /// Puts the stack pointer back where the prologue left it.
    pub(super) fn reset_stack_pointer(&mut self) {
        self.compute_bottom(RSP);
    }

    /// Lowers the stack pointer a page at a time, so that it cannot step over a guard page.
    fn grow_stack_to_scratch(&mut self) {
        let probe = |emitter: &mut Self| emitter.test(Type::I32, RSP, Rm::at(RSP, 0));
        let next_page = self.asm.here();
        probe(self);
        self.alu_immediate(Alu::Sub, Type::I64, RSP.into(), PROBE_INTERVAL);
        self.alu(Alu::Compare, Type::I64, RSP, SCRATCH.into());
        self.jump_if(Condition::ABOVE, next_page);
        self.load(Type::I64, RSP, SCRATCH.into());
        probe(self);
    }

    /// The new memory takes the place of the outgoing arguments, which move down with the stack pointer.
    pub(super) fn allocate_stack(&mut self, address: Reg, size: Reg, align: u32) {
        let needs = &self.function.frame;
        let (outgoing, align) = (needs.outgoing_bytes() as i32, align.max(needs.stack_align()));
        let fits = self.asm.label();
        self.load(Type::I64, SCRATCH, RSP.into());
        self.alu(Alu::Sub, Type::I64, SCRATCH, size.into());
        self.jump_if(Condition::ABOVE_OR_EQUAL, fits);
        // A size that would wrap around must run into the guard page too.
        self.load_bits(SCRATCH, align.into());
        self.asm.bind(fits);
        self.asm.with_reg(LEA.wide(), address, Rm::at(SCRATCH, outgoing));
        self.alu_immediate(Alu::And, Type::I64, address.into(), -(align as i32));
        self.asm.with_reg(LEA.wide(), SCRATCH, Rm::at(address, -outgoing));
        self.grow_stack_to_scratch();
    }

    pub(super) fn return_to_caller(&mut self) {
        self.epilogue();
        match self.function.frame.popped_bytes() {
            0 => self.asm.bare(RET),
            bytes => {
                // The limit on parameters keeps this within 16 bits.
                self.asm.bare(Form::one(0xc2));
                self.asm.immediate(Type::I16, bytes as i32);
            }
        }
        self.bar_speculation();
        self.cfi(Cfi::Recall);
    }

    /// Takes the frame down to the return address. The caller recalls the CFI once control has left.
    fn epilogue(&mut self) {
        self.load_stored();
        let rest = self.frame.below_pushes() - self.frame.bottom;
        if self.function.frame.is_dynamic || self.function.frame.is_realigned() {
            self.asm.with_reg(LEA.wide(), RSP, Rm::at(RBP, self.frame.below_pushes()));
        } else if rest != 0 {
            self.alu_immediate(Alu::Add, Type::I64, RSP.into(), rest);
        }
        // What has been popped stays readable, in the red zone, so only the CFA needs describing.
        self.pop_pushed();
        self.cfi(Cfi::Remember);
        self.cfi(Cfi::Cfa(dwarf_number(RSP), 8));
    }

    pub(super) fn load_stored(&mut self) {
        self.frame.stores().for_each(|(reg, offset)| self.load(whole(reg), reg, Rm::at(RBP, offset)));
    }

    pub(super) fn pop_pushed(&mut self) {
        (self.frame.pushed.into_iter().rev().chain([RBP]))
            .for_each(|reg| self.asm.with_reg_in_opcode(POP, reg));
    }

    /// The stack arguments wait in the outgoing area, and move up to end where the incoming ones end.
    pub(super) fn tail_call(&mut self, inst: &MachineInst) {
        let site = self.function.site(inst);
        let shrinkage = self.function.frame.shrinkage_for(site);
        if shrinkage == 0 {
            let home = if site.callee_pops {
                0
            } else {
                registers::of(self.subtarget).home_bytes.min(site.stack_bytes)
            };
            self.copy_arguments(home as i32, site.stack_bytes - home, Frame::INCOMING, true);
            if self.subtarget.is_win64() {
                return self.win64_tail_jump(site);
            }
            self.epilogue();
        } else {
            self.replace_frame(site.stack_bytes, Frame::INCOMING + shrinkage);
        }
        self.transfer(JUMP, site);
        self.cfi(Cfi::Recall);
    }

    /// The arguments may overwrite all that the prologue saved, so that moves into registers first. No
    /// argument of the `fast` convention is in `rax`.
    fn replace_frame(&mut self, bytes: u32, arguments: i32) {
        self.load_stored();
        self.frame.pushes().for_each(|(reg, offset)| self.load(Type::I64, reg, Rm::at(RBP, offset)));
        self.load(Type::I64, RAX, Rm::at(RBP, 0));
        self.load(Type::I64, SCRATCH, Rm::at(RBP, 8));
        self.cfi(Cfi::Remember);
        self.frame.pushes().for_each(|(reg, _)| self.cfi(Cfi::Restored(dwarf_number(reg))));
        self.cfi(Cfi::Moved(dwarf_number(RBP), dwarf_number(RAX)));
        self.cfi(Cfi::Moved(DWARF_RETURN_ADDRESS, dwarf_number(SCRATCH)));
        self.copy_arguments(0, bytes, arguments, false);
        self.asm.with_reg(LEA.wide(), RSP, Rm::at(RBP, arguments));
        self.cfi(Cfi::Cfa(dwarf_number(RSP), 0));
        self.load(Type::I64, RBP, RAX.into());
        self.asm.with_reg_in_opcode(PUSH, SCRATCH);
        self.cfi(Cfi::Cfa(dwarf_number(RSP), 8));
    }

    /// Copies the arguments from offset `start` on. The last word goes first, since the two ranges may overlap.
    fn copy_arguments(&mut self, start: i32, bytes: u32, to: i32, is_scratch_free: bool) {
        let copy_word = |emitter: &mut Self, index: Option<Reg>, offset: i32| {
            let offset = start + offset;
            emitter.load(
                Type::F64,
                emitter.float_scratch(),
                Rm::Memory { base: RSP, index, shift: 0, offset },
            );
            emitter.store(
                Type::F64,
                emitter.float_scratch(),
                Rm::Memory { base: RBP, index, shift: 0, offset: to + offset },
            );
        };
        if bytes <= UNROLLED_COPY_BYTES || !is_scratch_free {
            return (0..bytes as i32).step_by(8).rev().for_each(|offset| copy_word(self, None, offset));
        }
        self.load_bits(SCRATCH, bytes.into());
        let next_word = self.asm.here();
        copy_word(self, Some(SCRATCH), -8);
        self.alu_immediate(Alu::Sub, Type::I64, SCRATCH.into(), 8);
        self.jump_if(Condition::NOT_EQUAL, next_word);
    }
}
