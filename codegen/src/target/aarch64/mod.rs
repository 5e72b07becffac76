//! AArch64 with the AAPCS64.

mod convention;
#[cfg(feature = "disassemble")]
pub(crate) mod disassemble;
mod encode;
mod immediates;
mod ops;
mod registers;
mod select;
#[cfg(all(test, feature = "disassemble"))]
mod tests;

use crate::ir::{Node, Opcode, Position, Signature, TrapCode, Type, Value};
use crate::machine::emit::{Comparison, JumpTable, Label};
use crate::machine::select::Input;
use crate::machine::{
    Assignment, FrameNeeds, MachineInst, Move, OpInfo, Operand, Reg, RegisterInfo, SharedOp, Target,
};
use crate::{Hardening, Subtarget, Thunk};

type Selector<'a> = crate::machine::select::Selector<'a, Aarch64>;
type Emitter<'a> = crate::machine::emit::Emitter<'a, Aarch64>;

pub(crate) struct Aarch64;

impl Target for Aarch64 {
    const ARCHITECTURE: crate::Architecture = crate::Architecture::Aarch64;

    type Flexible = encode::Relative;
    type Frame = encode::Frame;

    const OPS: &'static [OpInfo; 256] = &OpInfo::table(ops::Op::INFO);
    const LOCALS_GROW_DOWN: bool = false;
    const MAX_CODE_BYTES: usize = 1 << 27;

    fn registers(_: Subtarget) -> &'static RegisterInfo {
        &registers::AAPCS64
    }

    fn va_list_bytes(_: Subtarget) -> u32 {
        32
    }

    #[inline]
    fn assign(_: Subtarget, signature: &Signature, assignment: &mut Assignment) -> Result<(), String> {
        convention::assign(signature, assignment)
    }

    #[inline]
    fn select(selector: &mut Selector, inst: Value, node: &Node) {
        selector.select_own(inst, node);
    }

    fn select_binary(selector: &mut Selector, opcode: Opcode, ty: Type, to: Operand, a: Operand, b: Input) {
        selector.select_binary(opcode, ty, to, a, b);
    }

    #[inline]
    fn select_index(selector: &mut Selector, index: Value, shift: u8) -> (Operand, u8) {
        selector.select_index(index, shift)
    }

    fn lay_out_frame(_: Subtarget, needs: &FrameNeeds) -> Self::Frame {
        encode::Frame::new(needs)
    }

    fn thunk_for(subtarget: Subtarget, op: SharedOp) -> Option<Thunk> {
        (op == SharedOp::Call && subtarget.is_hardened(Hardening::Sls)).then_some(Thunk::BarredCall)
    }

    fn mark_indirect_target(emitter: &mut Emitter) {
        emitter.mark_indirect_target();
    }

    fn locals_and_spills(frame: &Self::Frame) -> (i32, i32) {
        (frame.locals, frame.spills)
    }

    fn count(emitter: &mut Emitter, counter: usize, run_out: Label) {
        emitter.count(counter, run_out);
    }

    fn prologue(emitter: &mut Emitter) {
        emitter.prologue();
    }

    #[inline]
    fn encode(emitter: &mut Emitter, inst: &MachineInst) {
        emitter.encode(inst);
    }

    #[inline]
    fn encode_move(emitter: &mut Emitter, action: Move, _: bool) {
        emitter.encode_move(action);
    }

    #[inline]
    fn jump(emitter: &mut Emitter, label: Label) {
        emitter.jump(label);
    }

    fn check_point(emitter: &mut Emitter, _: Label) -> u32 {
        emitter.check_point()
    }

    fn diversion(distance: i32) -> u32 {
        encode::jump_over(distance)
    }

    #[inline]
    fn branch(emitter: &mut Emitter, inst: &MachineInst, when: bool, label: Label) {
        emitter.branch(inst, when, label);
    }

    fn branch_on_constant(
        emitter: &mut Emitter,
        ty: Type,
        value: Reg,
        comparison: Comparison,
        constant: u64,
        label: Label,
    ) {
        emitter.branch_on_constant(ty, value, comparison, constant, label);
    }

    fn jump_through_table(emitter: &mut Emitter, table: &JumpTable) {
        emitter.jump_through_table(table);
    }

    fn trap(emitter: &mut Emitter, code: TrapCode, position: Position) {
        emitter.trap(code, position);
    }

    fn unreachable(emitter: &mut Emitter) {
        emitter.undefined_instruction();
    }

    fn landing(emitter: &mut Emitter, call: &MachineInst) {
        emitter.landing(call);
    }
}
