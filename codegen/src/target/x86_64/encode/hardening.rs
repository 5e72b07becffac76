//! Encodes markers, barriers and the retpoline.

use super::format::{Form, Relative, Rm};
use crate::Hardening;
use crate::ir::Type;
use crate::machine::emit::{Cfi, PrologueStep};
use crate::target::x86_64::Emitter;
use crate::target::x86_64::registers::{RSP, SCRATCH, dwarf_number};

const ENDBR64: u32 = u32::from_le_bytes([0xf3, 0x0f, 0x1e, 0xfa]);
const LFENCE: u32 = u32::from_le_bytes([0x0f, 0xae, 0xe8, 0]);
const PAUSE: Form = Form::one(0x90).prefixed(0xf3);
const INT3: Form = Form::one(0xcc);
const CALL: Form = Form::one(0xe8);
pub(super) const RET: Form = Form::one(0xc3);

impl Emitter<'_> {
    /// Under `cet`, lets an indirect call or jump land here.
    #[inline]
    pub(in crate::target::x86_64) fn mark_indirect_target(&mut self) {
        if self.subtarget.is_hardened(Hardening::Cet) {
            self.asm.put(ENDBR64.into(), 4);
        }
    }

    /// Under `sls`, stops speculation that runs on past the return or indirect jump before it.
    #[inline]
    pub(super) fn bar_speculation(&mut self) {
        if self.subtarget.is_hardened(Hardening::Sls) {
            self.asm.bare(INT3);
        }
    }

    /// Jumps to `r11` by calling forward and replacing the return address. The processor predicts that the
    /// return goes to just after the call, where a loop holds it until it knows better.
    pub(super) fn retpoline(&mut self) {
        let redirect = self.asm.label();
        self.asm.bare(CALL);
        self.asm.put_flexible(Relative::Displacement, redirect);
        self.cfi(Cfi::Cfa(dwarf_number(RSP), 16));
        self.prologue_step(PrologueStep::Allocate(8));
        let hold = self.asm.here();
        self.asm.bare(PAUSE);
        self.asm.put(LFENCE.into(), 3);
        self.jump(hold);
        self.asm.bind(redirect);
        self.store(Type::I64, SCRATCH, Rm::at(RSP, 0));
        self.asm.bare(RET);
        self.bar_speculation();
    }
}
