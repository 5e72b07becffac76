//! The run time of Fettle: everything that generated code needs from the process it runs in.
//!
//! A [`CodeSpace`] turns bytes into callable [`Code`] that unwinders know, and hands out [`Stub`]s:
//! stable addresses that resolve lazily and can be redirected under running threads. Around it are
//! data, thread-locals, symbol lookup, exceptions, traps, and support for debuggers and profilers.
//!
//! This crate knows no IR. It serves the `fettle` crate, and its interface is not stable.

mod arch;
mod code;
mod data;
mod description;
mod error;
mod exception;
mod frame;
mod options;
mod os;
mod symbols;
mod thread_local;

pub use arch::with_default_float_mode;
pub use code::{Code, CodeSpace, Handler, Image, Link, Resolver, Statistics, Stub, Target, Tripwire};
pub use data::DataSegment;
pub use description::{Description, InlinedCall, Line};
pub use error::Error;
pub use exception::{Escape, SJLJ_CONTEXT, Trap, checked_call, checked_sjlj_call, raise_trap, throw};
pub use frame::{Frame, WaitingCall, frames};
pub use options::{Hardening, Options};
pub use os::cores::{enable_core_sync, fence_all_threads};
pub use os::{ForkHooks, Library, keeping_errno, set_fork_hooks, trusted_variable, with_signals_blocked};
pub use symbols::find_symbol;
pub use thread_local::ThreadLocal;
