//! Walking the calling stack.

use std::ops::ControlFlow;
use std::ptr;

use windows_sys::Win32::System::Diagnostics::Debug::{
    CONTEXT, RtlCaptureContext, RtlLookupFunctionEntry, RtlVirtualUnwind, UNW_FLAG_NHANDLER,
};

use super::Registers;
use crate::Frame;
use crate::os::enter_checked;

pub(crate) fn frames() -> Vec<Frame> {
    let mut frames = Vec::new();
    walk::<()>(|frame, _| {
        frames.push(frame);
        ControlFlow::Continue(())
    });
    frames
}

/// The buffer of the innermost `enter_checked`, or 0.
pub(crate) fn find_checkpoint() -> usize {
    let found = walk(|frame, registers| match frame.function == (enter_checked as *const ()).addr() {
        true => ControlFlow::Break(registers.Rbx as usize),
        false => ControlFlow::Continue(()),
    });
    found.unwrap_or(0)
}

/// It ends at the stack's base, or at a caller that has no unwind data.
#[inline(never)]
fn walk<R>(mut visit: impl FnMut(Frame, &CONTEXT) -> ControlFlow<R>) -> Option<R> {
    let Registers(registers) = &mut Registers::default();
    let (mut base, mut data, mut establisher, mut is_interrupted) = (0, ptr::null_mut(), 0, false);
    // SAFETY: the registers are those of this frame, and then of each of its callers, whose stack is readable.
    unsafe {
        let word = |address: u64| ptr::with_exposed_provenance::<u64>(address as usize).read_volatile();
        RtlCaptureContext(registers);
        loop {
            let (address, stack) = (registers.Rip, registers.Rsp);
            let entry = RtlLookupFunctionEntry(address, &raw mut base, ptr::null_mut());
            if let Some(known) = entry.as_ref() {
                let function = base as usize + known.BeginAddress as usize;
                let (resumes_at, pointer) = (address as usize, registers.Rbp as usize);
                if let ControlFlow::Break(result) =
                    visit(Frame { function, resumes_at, is_interrupted, pointer }, registers)
                {
                    return Some(result);
                }
                let (data, establisher) = (&raw mut data, &raw mut establisher);
                RtlVirtualUnwind(
                    UNW_FLAG_NHANDLER,
                    base,
                    address,
                    entry,
                    registers,
                    data,
                    establisher,
                    ptr::null_mut(),
                );
            } else if is_interrupted {
                (registers.Rip, registers.Rsp) = (word(stack), stack + 8);
            }
            if registers.Rip == 0 || registers.Rsp <= stack {
                return None;
            }
            // Only a call leaves the address at which it goes on just below the stack pointer.
            is_interrupted = word(registers.Rsp - 8) != registers.Rip;
        }
    }
}
