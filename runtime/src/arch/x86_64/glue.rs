//! Stubs, which change only `r11` and the flags, and veneers, which change nothing: one may lead to a
//! thunk that takes its target in `r11`.

use crate::Hardening;
use crate::arch::{Glue, SLOT_LEN, STUB_LEN};

/// The bytes before the first stub of a block.
pub(crate) const DISPATCHER_LEN: usize = 48;
/// Where in a stub the field of its branch is.
pub(crate) const STUB_BRANCH: usize = 11;

const INT3: u8 = 0xcc;
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
const NOP4: [u8; 4] = [0x0f, 0x1f, 0x40, 0x00];

/// A dispatcher, and `count` stubs whose slots start at the address `slots`.
pub(crate) fn stub_block(slots: usize, count: usize, hardening: Hardening) -> Glue {
    const LITERAL: usize = DISPATCHER_LEN - 8;

    let mut glue = Glue::default();
    glue.bytes.extend([0x4c, 0x03, 0x1d]); // add r11, [rip + LITERAL]
    glue.rel32(LITERAL);
    glue.jump_through(hardening, 0x23, |_| {}); // [r11]
    glue.literal(LITERAL, slots);

    for index in 0..count {
        glue.entries.push(glue.bytes.len());
        glue.bytes.extend(if hardening.cet { ENDBR64 } else { NOP4 });
        glue.bytes.extend([0x41, 0xbb]); // mov r11d, the slot's offset
        glue.bytes.extend(((index * SLOT_LEN) as u32).to_le_bytes());
        glue.bytes.push(0xe9); // jmp dispatcher
        debug_assert_eq!(glue.bytes.len(), DISPATCHER_LEN + index * STUB_LEN + STUB_BRANCH);
        glue.rel32(0);
        glue.bytes.push(INT3);
    }
    glue
}

/// A jump to any address. Only direct branches lead to it, so it needs no `endbr64`.
pub(crate) fn veneer(target: usize, hardening: Hardening) -> Glue {
    let literal = if hardening.retpoline { 32 } else { 8 };
    let mut glue = Glue::default();
    glue.jump_through(hardening, 0x25, |glue| glue.rel32(literal)); // [rip + literal]
    glue.literal(literal, target);
    glue
}

impl Glue {
    /// Appends a field that leads to the offset `target`.
    fn rel32(&mut self, target: usize) {
        self.bytes.extend(super::aim_branch(0, self.bytes.len(), target).to_le_bytes());
    }

    /// Pads with traps up to `offset`, and puts a word there.
    fn literal(&mut self, offset: usize, value: usize) {
        assert!(self.bytes.len() < offset);
        self.bytes.resize(offset, INT3);
        self.bytes.extend(value.to_le_bytes());
    }

    /// Jumps to the address that is in memory, and changes no register. `modrm` is that of a `jmp`,
    /// with any base register among `r8` to `r15`; `displacement` appends the rest of the operand.
    fn jump_through(&mut self, hardening: Hardening, modrm: u8, displacement: impl FnOnce(&mut Self)) {
        const JMP_TO_PUSH: u8 = 0x10;

        if !hardening.retpoline {
            self.bytes.extend([0x41, 0xff, modrm]); // jmp [operand]
            return displacement(self);
        }
        // The return goes to what replaces its address. Speculation follows the call's, into a loop.
        self.bytes.extend([0xe8, 7, 0, 0, 0]); // call over the loop
        self.note_depth(1);
        self.bytes.extend([0xf3, 0x90, 0x0f, 0xae, 0xe8, 0xeb, 0xf9]); // pause; lfence; jmp pause
        self.bytes.extend([0x41, 0xff, modrm | JMP_TO_PUSH]); // push [operand]
        displacement(self);
        self.note_depth(2);
        self.bytes.extend([0x8f, 0x04, 0x24]); // pop [rsp]
        self.note_depth(1);
        self.bytes.push(0xc3); // ret
        self.note_depth(0);
    }

    fn note_depth(&mut self, words: u8) {
        self.depths.push((self.bytes.len(), words));
    }
}
