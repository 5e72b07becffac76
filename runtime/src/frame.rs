//! The frames of a stack. The unwinder finds them, since a host's frames may have no frame pointer.

use std::ptr;

use crate::{CodeSpace, os};

/// A call in progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Where its function starts. For generated code that is [`Code::address`](crate::Code::address).
    pub function: usize,
    /// Where it goes on: a return address, unless it `is_interrupted`.
    pub resumes_at: usize,
    /// Whether a signal or a fault stopped it, and not a call.
    pub is_interrupted: bool,
    /// Its frame pointer, if it is one of generated code or of the resolver.
    pub pointer: usize,
}

/// The frames of the calling thread or fiber, the innermost first.
pub fn frames() -> Vec<Frame> {
    os::unwind::frames()
}

/// A call that waits in the resolver for its function to get code.
#[derive(Clone, Copy, Debug)]
pub struct WaitingCall {
    /// The resolver's frame pointer.
    frame: usize,
}

impl Frame {
    /// The call that this frame holds up, if it is the resolver's and has saved the registers.
    pub fn waiting_call(&self) -> Option<WaitingCall> {
        (os::is_resolver(self.function) && !self.is_interrupted)
            .then_some(WaitingCall { frame: self.pointer })
    }
}

impl WaitingCall {
    /// What the stub was made with, if it is one of this space.
    ///
    /// # Safety
    /// The call is still waiting.
    pub unsafe fn context(self, space: &CodeSpace) -> Option<usize> {
        let saved = self.frame.wrapping_add_signed(os::SAVED_SLOT);
        // SAFETY: the resolver keeps the address of the stub's slot there.
        unsafe { space.stub_context(ptr::with_exposed_provenance::<usize>(saved).read()) }
    }

    /// Where the resolver keeps the general argument register with this number in an instruction.
    pub fn register(self, number: u8) -> usize {
        self.frame.wrapping_add_signed(os::saved_register(number))
    }

    /// Where the stack arguments start: above the frame pointer and the return address.
    pub fn stack_arguments(self) -> usize {
        self.frame + 2 * size_of::<usize>()
    }
}
