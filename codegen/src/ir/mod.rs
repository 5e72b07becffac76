//! The intermediate representation: SSA with block parameters, in dense arrays.
//!
//! Every operation has one result on every target and in the interpreter, NaN payloads aside.

mod builder;
pub(crate) mod edit;
mod error;
pub(crate) mod exception;
pub(crate) mod function;
pub mod interpret;
pub mod limits;
mod node;
mod opcode;
pub mod random;
mod reduce;
mod signature;
mod site;
pub mod text;
pub(crate) mod types;
mod unit;
pub(crate) mod verify;

pub use builder::{BlockCall, Builder, Checked, Failure, Results, SideExit, Variable};
pub use error::{IrError, Place, abbreviated};
pub use exception::{Clause, Personality, Tag};
pub(crate) use function::Call;
pub use function::{Case, Edge, Function, InlinedCall, Inlining, Name, SlotData, SlotKind};
pub(crate) use node::NodeKey;
pub use node::{Address, Block, Constant, Node, Slot, Symbol, TagId, Value};
pub use opcode::{Effect, Format, Opcode};
pub use reduce::reduce;
pub use signature::{Convention, FieldType, Param, Signature, StructLayout};
pub use site::{SITE_LAYOUT, SITES_SYMBOL, Site, SiteLayout};
pub use types::{AtomicOp, FloatCondition, IntCondition, Ordering, Position, TrapCode, Type};
pub(crate) use unit::InnerZeros;
pub use unit::{
    Alias, Body, BodyReader, DataDefinition, DataRelocation, FunctionDefinition, Import, Initializer,
    Linkage, Unit,
};
pub use verify::verify;
