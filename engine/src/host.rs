//! The hooks by which the engine calls its host.

use std::time::Duration;

use crate::{CacheAnswer, CacheMiss, Error, ErrorKind, Function, Module, Result, TakenExit, Tier, Trap, ir};

/// What the engine asks of the program that embeds it. Every method has a default.
///
/// A method runs with no lock held, so it may use the engine freely. It may also leave by a panic, an
/// exception or `longjmp`, with two exceptions: [`Host::release`] must return, and so must any method
/// that a queued compilation, the optimisation of hot code, or an eviction calls.
///
/// The code that called a method is still running. So without [reclamation](crate::Config::with_reclamation), the
/// handler of an exit, a miss, a poll or a trap must not [remove](Function::remove) its own function or any other on
/// the stack, nor drop the last handle of their modules. It may [replace](Function::replace) them.
///
/// A host that keeps an [`Engine`](crate::Engine), [`Module`] or [`Function`] of its own engine keeps
/// that engine alive. The arguments lead to all three, so it seldom has to.
#[allow(unused_variables)]
pub trait Host: Send + Sync + 'static {
    /// Supplies the body of a function that has none, on the thread that calls it or asks to compile it.
    ///
    /// Threads that arrive together may each be asked, and one of their answers is used.
    fn body(&self, function: &Function) -> Result<ir::Body> {
        Err(Error::new(ErrorKind::NoBody, format_args!("function {:?} has no body", function.name())))
    }

    /// Gives the address of a name that neither the module nor its imports define. The module remembers
    /// it. The method may instead define the name in the module, and return `None`.
    fn resolve(&self, module: &Module, name: &str) -> Option<*const u8> {
        None
    }

    /// Handles a trap. If this returns, the innermost [`Thread::enter`](crate::Thread::enter) takes the
    /// trap; if there is none, the process prints it and aborts.
    fn trap(&self, function: &Function, trap: Trap) {}

    /// Handles a side exit of `function`, which then returns the exit's results. It may collect.
    ///
    /// If this gives `false`, the function traps with [`TrapCode::NO_HANDLER`](ir::TrapCode::NO_HANDLER).
    fn exit(&self, function: &Function, exit: &TakenExit<'_>) -> bool {
        false
    }

    /// Gives the value for a key that an inline cache of `function` lacks. It may collect.
    ///
    /// If this gives none, the function traps with [`TrapCode::NO_HANDLER`](ir::TrapCode::NO_HANDLER).
    fn cache_miss(&self, function: &Function, miss: &CacheMiss<'_>) -> Option<CacheAnswer> {
        None
    }

    /// Handles a [poll](ir::Builder::poll) of `function` that found its flag set. It may collect, or park the thread.
    /// The flag stays set until the host clears it.
    fn poll(&self, function: &Function, context: *mut u8) {}

    /// Says that a function which had this [`Function::user_data`], other than 0, is gone, and that nothing can
    /// run its code any more. Whatever that pointed to may now be freed. With reclamation, this comes on whichever
    /// thread frees the code.
    fn release(&self, user_data: usize) {}

    /// Reports what the engine did to a function, on the thread that did it.
    fn event(&self, function: &Function, event: Event) {}
}

/// Something that happened to a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// It has new code.
    #[non_exhaustive]
    Compiled {
        /// The tier that compiled it.
        tier: Tier,
        /// The bytes of code and constants.
        code_bytes: usize,
        /// The time from verified IR to callable code.
        time: Duration,
    },
    /// One of its loops was hot, and can now move to optimised code without a return.
    #[non_exhaustive]
    CompiledLoop {
        /// The bytes of code and constants.
        code_bytes: usize,
        /// The time from verified IR to callable code.
        time: Duration,
    },
    /// It could not be compiled, and keeps any code that it has. [`Function::error`] says why.
    Failed,
    /// It was cold and lost its code to the [budget](crate::Config::with_code_budget). Its next call compiles it.
    Evicted,
}
