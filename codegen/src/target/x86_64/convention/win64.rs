//! Arguments on Windows, by Microsoft's "x64 calling convention".
//!
//! In `c` each argument has a word of stack, and the first four travel in registers all the same. `fast` and `cold`
//! use the same registers, but fill the two kinds independently and leave no stack for them.

use smallvec::smallvec;

use crate::ir::{Convention, Param, Signature, StructLayout, Type};
use crate::machine::{Assignment, Location, Piece, Placement, Reg, StructResult};
use crate::target::x86_64::registers::{R8, R9, RAX, RCX, RDX, xmm};

pub const GENERAL_ARGUMENTS: [Reg; 4] = [RCX, RDX, R8, R9];
const FLOAT_ARGUMENTS: [Reg; 4] = [xmm(0), xmm(1), xmm(2), xmm(3)];

/// The stack that belongs to the register arguments.
pub const HOME_BYTES: u32 = 32;
/// A `va_list` is the address of the next argument.
pub const VA_LIST_BYTES: u32 = 8;

pub(super) fn assign(signature: &Signature, assignment: &mut Assignment) {
    let mut params = signature.params();
    if signature.convention() != Convention::C {
        for param in params {
            let location = assignment.take_scalar(param.ty(), &GENERAL_ARGUMENTS, &FLOAT_ARGUMENTS);
            assignment.params.push(Placement::Scalar(location));
        }
        return;
    }
    assignment.struct_result = signature.struct_result().map(struct_result);
    if matches!(assignment.struct_result, Some(StructResult::Pieces(_))) {
        assignment.params.push(Placement::ResultBuffer);
        params = &params[1..];
    }
    for (position, param) in params.iter().enumerate() {
        let placement = place(param, position);
        if let (Placement::Scalar(Location::Reg(reg)), Some(_)) = (&placement, signature.fixed_params())
            && reg.is_float()
        {
            assignment.repeated_floats.push((*reg, GENERAL_ARGUMENTS[position]));
        }
        assignment.params.push(placement);
    }
    assignment.general_count = params.len().min(GENERAL_ARGUMENTS.len()) as u32;
    assignment.stack_bytes = HOME_BYTES.max(8 * params.len() as u32);
    assignment.copy_align = 16;
}

/// Where among a variadic function's stack arguments those after the `...` start.
pub fn first_variadic(own: &Assignment) -> u32 {
    own.stack_bytes - HOME_BYTES + 8 * own.general_count
}

fn place(param: &Param, position: usize) -> Placement {
    let location = |regs: &[Reg]| {
        regs.get(position).map_or(Location::Stack(8 * position as u32), |&reg| Location::Reg(reg))
    };
    match (param, location(&GENERAL_ARGUMENTS)) {
        (Param::Struct(layout), word) if !is_word(layout) => Placement::Indirect(word),
        (Param::Struct(layout), Location::Reg(reg)) => Placement::Pieces(smallvec![whole(layout, reg)]),
        (Param::Struct(_), Location::Stack(offset)) => Placement::StackCopy(offset),
        (_, word) if param.ty() == Type::V128 => Placement::Indirect(word),
        (_, word) if param.ty().is_word() => Placement::Scalar(word),
        _ => Placement::Scalar(location(&FLOAT_ARGUMENTS)),
    }
}

fn struct_result(layout: &StructLayout) -> StructResult {
    match layout.size() {
        // Microsoft's C has no empty struct. This is what GCC does.
        0 => StructResult::Pieces(smallvec![]),
        _ if is_word(layout) => StructResult::Pieces(smallvec![whole(layout, RAX)]),
        _ => StructResult::Memory { address_in: Some(RAX) },
    }
}

/// Whether a struct travels as an integer does, whatever its fields' types.
fn is_word(layout: &StructLayout) -> bool {
    matches!(layout.size(), 1 | 2 | 4 | 8) && !layout.fields().is_empty()
}

fn whole(layout: &StructLayout, reg: Reg) -> Piece {
    Piece { reg, offset: 0, bytes: layout.size() as u8 }
}
