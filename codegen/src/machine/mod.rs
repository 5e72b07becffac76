//! The machine layer: what every target shares between IR and bytes.
//!
//! [`select`] turns IR into a [`MachineFunction`], an allocator gives its values registers, and [`emit`]
//! writes it out. Each asks the [`Target`] for whatever differs between machines.

mod convention;
mod counting;
pub(crate) mod emit;
mod frame;
mod function;
pub(crate) mod harden;
mod inst;
mod operand;
mod print;
mod register;
pub(crate) mod roots;
pub(crate) mod select;
pub(crate) mod sjlj;
mod target;

pub(crate) use convention::{Assignment, Location, Piece, Placement, StructResult};
pub(crate) use counting::{Counting, count};
pub(crate) use frame::FrameNeeds;
pub use frame::MAX_COMPILED_FRAME_BYTES;
pub(crate) use function::{
    Edit, Fixed, MachineBlock, MachineConstant, MachineEdge, MachineFunction, Move, Root, Site,
};
pub(crate) use inst::{MachineInst, Memory, OpInfo, Role, SharedOp, machine_ops, slots_in, variants};
pub(crate) use operand::Operand;
pub(crate) use print::Listing;
pub(crate) use register::{Class, Reg, RegSet, RegisterInfo};
pub(crate) use target::Target;
