//! What a target supplies to the machine layer.

use super::emit::{Comparison, Emitter, Flexible, JumpTable, Label};
use super::select::{Input, Selector};
use super::{Assignment, FrameNeeds, MachineInst, Move, OpInfo, Operand, Reg, RegisterInfo, SharedOp};
use crate::ir::{Node, Opcode, Position, Signature, TrapCode, Type, Value};
use crate::{Subtarget, Thunk};

/// An instruction set and its calling conventions.
///
/// The bits of a register above its value's type are unspecified, with two exceptions on which selection
/// relies to drop extensions: a load or a comparison fills the register with zeros, and the plain 32-bit
/// arithmetic, logic and shift operations clear its upper half.
pub(crate) trait Target: Sized + 'static {
    #[cfg_attr(not(feature = "disassemble"), expect(dead_code, reason = "only listings need it"))]
    const ARCHITECTURE: crate::Architecture;

    /// The instructions whose bytes depend on where they and their labels end up.
    type Flexible: Flexible;
    /// Where the parts of a frame are.
    type Frame;

    /// Every opcode's description, from [`OpInfo::table`].
    const OPS: &'static [OpInfo; 256];
    /// Whether locals lie below [`Operand::LOCALS`] rather than above. The first ones, which are the small
    /// ones, should be nearest the frame pointer.
    const LOCALS_GROW_DOWN: bool;
    /// The size of the largest function that its branches can span.
    const MAX_CODE_BYTES: usize;

    fn registers(subtarget: Subtarget) -> &'static RegisterInfo;

    /// The size of the platform's `va_list`.
    fn va_list_bytes(subtarget: Subtarget) -> u32;

    /// Fills in an empty assignment, or says why the convention cannot carry the signature.
    fn assign(subtarget: Subtarget, signature: &Signature, assignment: &mut Assignment)
    -> Result<(), String>;

    /// Selects an instruction that [`Selector`] leaves to the target.
    fn select(selector: &mut Selector<Self>, inst: Value, node: &Node);

    /// Selects `add`, `sub`, `mul`, `and`, `or`, `xor` or a shift on `i32` or `i64`, or the high half of a
    /// product of `i64`s.
    fn select_binary(
        selector: &mut Selector<Self>,
        opcode: Opcode,
        ty: Type,
        to: Operand,
        a: Operand,
        b: Input,
    );

    /// The [`Memory::index`](super::Memory::index) and `shift` of an address that adds `index << shift`.
    fn select_index(selector: &mut Selector<Self>, index: Value, shift: u8) -> (Operand, u8);

    fn lay_out_frame(subtarget: Subtarget, needs: &FrameNeeds) -> Self::Frame;

    /// The thunk through which the subtarget's hardening sends an indirect `Call` or `TailCall`, if any.
    fn thunk_for(subtarget: Subtarget, op: SharedOp) -> Option<Thunk>;

    /// Encodes the marker on which an indirect jump may land.
    fn mark_indirect_target(emitter: &mut Emitter<Self>);

    /// The offsets from the frame pointer of [`Operand::LOCALS`] and of the spill area.
    fn locals_and_spills(frame: &Self::Frame) -> (i32, i32);

    /// Subtracts one from the function's `i32` counter with this index, and jumps if that is then negative.
    /// The counter's address is left in the general scratch register, which loads and stores do not change.
    fn count(emitter: &mut Emitter<Self>, counter: usize, run_out: Label);

    fn prologue(emitter: &mut Emitter<Self>);

    /// Encodes one of the target's own instructions, branches aside, or a shared one up to `Return`.
    fn encode(emitter: &mut Emitter<Self>, inst: &MachineInst);

    /// Encodes a move between different places. It may change the flags unless `keep_flags` is set.
    fn encode_move(emitter: &mut Emitter<Self>, action: Move, keep_flags: bool);

    fn jump(emitter: &mut Emitter<Self>, label: Label);

    /// Encodes a no-op that one aligned store can turn into a jump to `label`, and gives its length.
    fn check_point(emitter: &mut Emitter<Self>, label: Label) -> u32;

    /// The four bytes that, at the start of such a no-op, make it jump `distance` bytes from there.
    fn diversion(distance: i32) -> u32;

    /// Jumps if a branch instruction's condition is equal to `when`.
    fn branch(emitter: &mut Emitter<Self>, inst: &MachineInst, when: bool, label: Label);

    /// Jumps if the unsigned `i32` or `i64` in `value` compares so with `constant`.
    fn branch_on_constant(
        emitter: &mut Emitter<Self>,
        ty: Type,
        value: Reg,
        comparison: Comparison,
        constant: u64,
        label: Label,
    );

    fn jump_through_table(emitter: &mut Emitter<Self>, table: &JumpTable);

    /// Calls [`Helper::Trap`](crate::Helper::Trap).
    fn trap(emitter: &mut Emitter<Self>, code: TrapCode, position: Position);

    /// Encodes an instruction that faults.
    fn unreachable(emitter: &mut Emitter<Self>);

    /// Opens the code at which the unwinder resumes after `call` has thrown.
    fn landing(emitter: &mut Emitter<Self>, call: &MachineInst);
}
