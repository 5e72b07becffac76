//! Step 4: `throw`, `try` and `catch`.

use fettle::ir::{self, Block, Clause, Personality, Signature, Tag};

use super::Translator;
use crate::bytecode::{Handler, Pc};

/// Marks the language's exceptions. Their payload is the value that was thrown.
pub const EXCEPTION_TAG: u64 = 1;

pub(super) struct Pad {
    block: Block,
    handler: Handler,
}

impl Translator<'_> {
    pub(super) fn call(
        &mut self,
        pc: Pc,
        name: &str,
        signature: &Signature,
        args: &[ir::Value],
    ) -> ir::Value {
        let callee = self.b.address_of(name);
        match self.pad(pc) {
            Some(pad) => self.b.invoke(callee, signature, args, pad)[0],
            None => self.b.call(callee, signature, args)[0],
        }
    }

    pub(super) fn throw(&mut self, value: ir::Value, pad: Option<Block>) {
        let tag = self.constant(EXCEPTION_TAG);
        self.b.throw(tag, value, pad.map(Into::into));
    }

    /// The block to which an exception at `pc` unwinds, if that is within a `try`.
    pub(super) fn pad(&mut self, pc: Pc) -> Option<Block> {
        let handler = self.routine.code[pc].handler?;
        let block = self.b.block();
        self.pads.push(Pad { block, handler });
        Some(block)
    }

    pub(super) fn landing_pads(&mut self) {
        for Pad { block, handler } in std::mem::take(&mut self.pads) {
            self.b.set_personality(Personality::Fettle);
            self.b.switch_to(block);
            let ours = self.b.tag(Tag::Number(EXCEPTION_TAG));
            let (exception, _) = self.b.landing_pad(&[Clause::Catch(ours)]);
            let (_, thrown) = self.b.catch(exception);
            self.set(handler.register, thrown);
            self.b.jump(self.blocks[handler.pc]);
        }
    }
}
