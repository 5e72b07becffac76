//! Fettle is a JIT engine for language VMs. Describe functions in a small SSA IR and get function
//! pointers back; Fettle compiles each at its first call, patches its callers, and optimises what is hot.
//!
//! ```
//! use fettle::ir::{Builder, Signature, Type};
//! use fettle::{Config, Engine, ModuleOptions};
//!
//! let mut b = Builder::new("add", Signature::new(&[Type::I64, Type::I64], &[Type::I64]));
//! let sum = b.add(b.param(0), b.param(1));
//! b.ret(&[sum]);
//!
//! let module = Engine::new(Config::new())?.module(ModuleOptions::new());
//! // SAFETY: the type matches the signature, and `module` outlives the call.
//! let add: extern "C-unwind" fn(i64, i64) -> i64 = unsafe { module.define(b.finish()?)?.cast() };
//! assert_eq!(add(2, 3), 5);
//! # Ok::<(), fettle::Error>(())
//! ```
//!
//! [`Engine`], [`Module`] and [`Function`] are cheap handles that any thread can use. A [`Host`] supplies
//! bodies and symbols on demand, and hears of traps and events.
//!
//! Fettle is not a sandbox: IR can touch any address, so running it is `unsafe`.

mod assumption;
mod bind;
mod budget;
mod cache;
mod check;
mod compile;
mod config;
mod data;
mod debug;
mod engine;
mod error;
mod function;
mod generate;
mod helpers;
mod host;
mod inlining;
mod install;
mod limits;
mod link;
mod listing;
#[cfg(test)]
mod models;
mod module;
mod module_options;
mod pin;
mod queue;
mod reclaim;
mod record;
mod replace;
mod sharing;
mod sites;
mod statistics;
mod symbols;
mod sync;
mod task;
mod thread;
mod thunks;
mod tiering;
mod version;
mod walk;
#[cfg(feature = "wasm")]
mod wasm;

pub use assumption::Assumption;
pub use config::Config;
pub use data::Data;
pub use debug::DebugAid;
pub use engine::Engine;
pub use error::{Error, ErrorKind, Result};
pub use fettle_codegen::{ExceptionModel, Feature, Hardening, Source, SourceError};
pub use function::{Function, Priority, Tier, When};
pub use host::{Event, Host};
pub use limits::Limit;
pub use link::{Initializers, Program};
pub use module::Module;
pub use module_options::ModuleOptions;
pub use sites::{CacheAnswer, CacheMiss, CacheState, Exit, InlineCache, TakenExit};
pub use statistics::Statistics;
pub use thread::{Escape, Thread, Trap, throw};
pub use tiering::Tiering;
pub use walk::{Frame, Parked, Root};
#[cfg(feature = "wasm")]
pub use wasm::WasmModule;

/// The intermediate representation, and the [`Builder`](ir::Builder) that makes it.
///
/// Where a signature in this module says `Function`, it means [`Body`](ir::Body).
pub mod ir {
    pub use fettle_codegen::ir::{
        Address, AtomicOp, Block, BlockCall, Builder, Checked, Clause, Convention, Failure, FieldType,
        FloatCondition, Function as Body, Inlining, IntCondition, IrError, Name, Ordering, Param,
        Personality, Place, Position, Results, SideExit, Signature, StructLayout, Tag, TagId, TrapCode, Type,
        Value, Variable, limits,
    };
}
