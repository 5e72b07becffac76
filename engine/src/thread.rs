//! Checked calls, and the traps and exceptions that end them.

use std::io::Write;
use std::sync::Arc;

use crate::engine::Core;
use crate::ir::{Position, TrapCode};
use crate::pin::Pins;
use crate::{ExceptionModel, Function};

/// The token by which one thread or fiber enters generated code. It may move between threads, as a fiber does,
/// but never serves two at once. Dropping it ends its pins.
pub struct Thread {
    pub(crate) engine: Arc<Core>,
    pub(crate) pins: Pins,
}

impl Thread {
    pub(crate) fn new(engine: Arc<Core>) -> Self {
        Self { pins: Pins::new(&engine), engine }
    }

    /// Makes a checked call: runs `call`, and takes any trap or Fettle exception that nothing inside it
    /// handles. Checked calls nest. Panics and foreign exceptions pass through. The call holds a
    /// [pin](Self::pin), and ends with it any that are made inside and left over.
    ///
    /// # Safety
    ///
    /// A trap discards the frames between it and this call, as `longjmp` does, so none of them may depend
    /// on running a destructor. Generated code must be called through `"C-unwind"` pointers.
    /// Under [`ExceptionModel::Sjlj`] an exception discards frames too, and the host may neither leave this
    /// call by `longjmp` nor switch fibers within it.
    pub unsafe fn enter<R>(&self, call: impl FnOnce() -> R) -> Result<R, Escape> {
        let _pin = self.pin_for_scope();
        // SAFETY: the caller keeps the same terms.
        let outcome = unsafe {
            match self.engine.subtarget.exception_model() {
                ExceptionModel::Sjlj => fettle_runtime::checked_sjlj_call(call),
                _ => fettle_runtime::checked_call(call),
            }
        };
        outcome.map_err(|escape| match escape {
            fettle_runtime::Escape::Trap(raw) => {
                // SAFETY: the call that trapped is part of this one, for which the caller or the pin keeps its code.
                let function = Function::clone(&*unsafe { Function::borrow(raw.owner) });
                Escape::Trap(function, Trap::from_raw(raw.code, raw.context, raw.position))
            }
            fettle_runtime::Escape::Exception { tag, payload } => Escape::Exception { tag, payload },
        })
    }
}

impl std::fmt::Debug for Thread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Thread").finish_non_exhaustive()
    }
}

/// Raises an exception from a host function, as the IR's `throw` does. It unwinds to a landing pad that
/// catches `tag`, or else to the innermost [`Thread::enter`], and runs the destructors on the way.
///
/// # Safety
///
/// One of the two must exist, and every frame up to it must allow unwinding: a Rust function that
/// generated code calls is `extern "C-unwind"`. No `catch_unwind` may lie between.
/// Under [`ExceptionModel::Sjlj`] the frames are discarded instead, so none may depend on a destructor.
pub unsafe fn throw(tag: u64, payload: u64) -> ! {
    // SAFETY: the caller keeps the same terms.
    unsafe { fettle_runtime::throw(tag, payload) }
}

/// How a checked call ended, if it did not return.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Escape {
    /// This function trapped.
    Trap(Function, Trap),
    /// No landing pad caught an exception.
    Exception {
        /// The tag that it was thrown with.
        tag: u64,
        /// The word that it carries.
        payload: u64,
    },
}

impl std::fmt::Display for Escape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exception { tag, payload } => {
                write!(f, "uncaught exception with tag {tag} and payload {payload}")
            }
            Self::Trap(function, trap) => {
                if let Some(error) = function.error().filter(|_| trap.code == TrapCode::NO_CODE) {
                    return error.fmt(f);
                }
                write!(f, "{} in function {:?}", trap.code, function.name())?;
                match trap.position {
                    Position { line: 0, .. } => Ok(()),
                    Position { line, column } => write!(f, " (source position {line}:{column})"),
                }
            }
        }
    }
}

impl std::error::Error for Escape {}

/// Why and where a function trapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trap {
    code: TrapCode,
    context: usize,
    position: Position,
}

impl Trap {
    /// The reason.
    pub fn code(self) -> TrapCode {
        self.code
    }

    /// The function's context argument. It is null if the function has none, or has no code.
    pub fn context(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.context)
    }

    /// The position that the builder gave the instruction.
    pub fn position(self) -> Position {
        self.position
    }

    pub(crate) fn new(code: TrapCode, context: usize, position: Position) -> Self {
        Self { code, context, position }
    }

    fn from_raw(code: u32, context: usize, position: u64) -> Self {
        Self::new(TrapCode::from_number(code), context, Position::from_bits(position))
    }
}

/// What generated code calls to trap.
///
/// # Safety
///
/// `owner` must be the id of the function that calls this.
pub(crate) unsafe extern "C-unwind" fn on_trap(code: u32, context: usize, owner: usize, position: u64) -> ! {
    // SAFETY: the running code's version holds the record, also that of a copy. Whoever called it keeps the module,
    // under the terms of `Thread::enter`.
    unsafe { raise(&Function::borrow(owner), Trap::from_raw(code, context, position)) }
}

/// Offers a trap to the host, then to the innermost checked call.
///
/// # Safety
///
/// No frame up to that call may depend on running a destructor.
pub(crate) unsafe fn raise(function: &Function, trap: Trap) -> ! {
    function.core().host().trap(function, trap);
    let raw = fettle_runtime::Trap {
        code: trap.code.number(),
        context: trap.context,
        owner: function.record.id(),
        position: trap.position.to_bits(),
    };
    // SAFETY: the caller keeps the same terms.
    unsafe { fettle_runtime::raise_trap(raw) };
    let _ = writeln!(std::io::stderr(), "fettle: unhandled trap: {}", Escape::Trap(function.clone(), trap));
    std::process::abort()
}
