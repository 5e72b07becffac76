//! x86-64, with the System V ABI or that of Windows.

mod convention;
#[cfg(feature = "disassemble")]
pub(crate) mod disassemble;
mod encode;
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

type Selector<'a> = crate::machine::select::Selector<'a, X86_64>;
type Emitter<'a> = crate::machine::emit::Emitter<'a, X86_64>;

pub(crate) struct X86_64;

impl Target for X86_64 {
    const ARCHITECTURE: crate::Architecture = crate::Architecture::X86_64;

    type Flexible = encode::Relative;
    type Frame = encode::Frame;

    const OPS: &'static [OpInfo; 256] = &OpInfo::table(ops::Op::INFO);
    const LOCALS_GROW_DOWN: bool = true;
    const MAX_CODE_BYTES: usize = 1 << 30;

    fn registers(subtarget: Subtarget) -> &'static RegisterInfo {
        registers::of(subtarget)
    }

    fn va_list_bytes(subtarget: Subtarget) -> u32 {
        if subtarget.is_win64() {
            convention::win64::VA_LIST_BYTES
        } else {
            convention::system_v::va_list::BYTES
        }
    }

    #[inline]
    fn assign(
        subtarget: Subtarget,
        signature: &Signature,
        assignment: &mut Assignment,
    ) -> Result<(), String> {
        convention::assign(subtarget, signature, assignment)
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
        (selector.operand(index), shift)
    }

    fn lay_out_frame(subtarget: Subtarget, needs: &FrameNeeds) -> Self::Frame {
        encode::Frame::new(subtarget, needs)
    }

    fn thunk_for(subtarget: Subtarget, _: SharedOp) -> Option<Thunk> {
        subtarget.is_hardened(Hardening::Retpoline).then_some(Thunk::Retpoline)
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
    fn encode_move(emitter: &mut Emitter, action: Move, keep_flags: bool) {
        emitter.encode_move(action, keep_flags);
    }

    #[inline]
    fn jump(emitter: &mut Emitter, label: Label) {
        emitter.jump(label);
    }

    fn check_point(emitter: &mut Emitter, label: Label) -> u32 {
        emitter.asm.put_flexible(encode::Relative::CheckPoint, label);
        encode::JUMP_LEN
    }

    fn diversion(distance: i32) -> u32 {
        0xe9 | (distance as u32).wrapping_sub(encode::JUMP_LEN) << 8
    }

    #[inline]
    fn branch(emitter: &mut Emitter, inst: &MachineInst, when: bool, label: Label) {
        emitter.jump_if(ops::Condition::of(inst).negated_if(!when), label);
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
