//! Arguments on Linux, by section 3.2.3 of the System V psABI. `fast` and `cold` take theirs as `c` does.

use smallvec::SmallVec;

use super::{FLOAT_RESULTS, GENERAL_RESULTS};
use crate::ir::{FieldType, Param, Signature, StructLayout, Type};
use crate::machine::{Assignment, Location, Piece, Placement, Reg, StructResult};
use crate::target::x86_64::ops::Op;
use crate::target::x86_64::registers::{R8, R9, RAX, RCX, RDI, RDX, RSI, xmm};

pub const GENERAL_ARGUMENTS: [Reg; 6] = [RDI, RSI, RDX, RCX, R8, R9];
pub const FLOAT_ARGUMENTS: [Reg; 8] = [xmm(0), xmm(1), xmm(2), xmm(3), xmm(4), xmm(5), xmm(6), xmm(7)];

/// Where a variadic function's register save area has its first float register.
pub const FIRST_SAVED_FLOAT: u32 = 8 * GENERAL_ARGUMENTS.len() as u32;
pub const SAVE_AREA_BYTES: u32 = FIRST_SAVED_FLOAT + 16 * FLOAT_ARGUMENTS.len() as u32;

/// The size of a `va_list`, and the offsets of its fields.
pub mod va_list {
    pub const BYTES: u32 = 24;
    pub const GENERAL_OFFSET: u32 = 0;
    pub const FLOAT_OFFSET: u32 = 4;
    pub const NEXT_ON_STACK: u32 = 8;
    pub const SAVE_AREA: u32 = 16;
}

pub(super) fn assign(signature: &Signature, assignment: &mut Assignment) {
    let mut params = signature.params();
    if let Some(layout) = signature.struct_result() {
        let result = struct_result(layout);
        if !matches!(result, StructResult::Memory { .. }) {
            assignment.params.push(Placement::ResultBuffer);
            params = &params[1..];
        }
        assignment.struct_result = Some(result);
    }
    for param in params {
        let placement = match param {
            Param::Struct(layout) => struct_param(layout, assignment),
            scalar => Placement::Scalar(scalar_param(scalar.ty(), assignment)),
        };
        assignment.params.push(placement);
    }
    assignment.float_count_in = signature.fixed_params().map(|_| RAX);
}

#[inline]
fn scalar_param(ty: Type, assignment: &mut Assignment) -> Location {
    assignment.take_scalar(ty, &GENERAL_ARGUMENTS, &FLOAT_ARGUMENTS)
}

fn struct_param(layout: &StructLayout, assignment: &mut Assignment) -> Placement {
    let general = &GENERAL_ARGUMENTS[assignment.general_count as usize..];
    let float = &FLOAT_ARGUMENTS[assignment.float_count as usize..];
    let Some(pieces) = pieces(layout, general, float) else {
        return Placement::StackCopy(assignment.take_stack(layout.size(), layout.align()));
    };
    for piece in &pieces {
        *if piece.reg.is_float() { &mut assignment.float_count } else { &mut assignment.general_count } += 1;
    }
    Placement::Pieces(pieces)
}

fn struct_result(layout: &StructLayout) -> StructResult {
    let x87 = |parts| StructResult::Stacked { parts, push: Op::X87Load.into(), pop: Op::X87Store.into() };
    if layout.size() == 32 && layout.fields() == [(0, FieldType::ComplexLongDouble)] {
        return x87(2);
    }
    if classify(layout) == [Eightbyte::X87, Eightbyte::X87Up] {
        return x87(1);
    }
    pieces(layout, &GENERAL_RESULTS, &FLOAT_RESULTS)
        .map_or(StructResult::Memory { address_in: Some(RAX) }, StructResult::Pieces)
}

/// The registers that a struct takes from the start of each list, unless it travels in memory.
fn pieces(layout: &StructLayout, general: &[Reg], float: &[Reg]) -> Option<SmallVec<[Piece; 4]>> {
    let (mut general, mut float) = (general.iter(), float.iter());
    let mut pieces = SmallVec::<[Piece; 4]>::new();
    for (offset, class) in [0, 8].into_iter().zip(classify(layout)) {
        let bytes = layout.size().saturating_sub(offset.into()).min(8) as u8;
        match (class, pieces.last_mut()) {
            (Eightbyte::Empty, _) => {}
            (Eightbyte::Integer, _) => pieces.push(Piece { reg: *general.next()?, offset, bytes }),
            (Eightbyte::SseUp, Some(lower)) if lower.reg.is_float() => lower.bytes += bytes,
            (Eightbyte::Sse | Eightbyte::SseUp, _) => {
                pieces.push(Piece { reg: *float.next()?, offset, bytes })
            }
            (Eightbyte::X87 | Eightbyte::X87Up | Eightbyte::Memory, _) => return None,
        }
    }
    Some(pieces)
}

/// The class of eight bytes of a struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Eightbyte {
    Empty,
    Integer,
    Sse,
    SseUp,
    X87,
    X87Up,
    Memory,
}

impl Eightbyte {
    fn merge(&mut self, other: Self) {
        use Eightbyte::{Empty, Integer, Memory, Sse, X87, X87Up};
        *self = match (*self, other) {
            (same, _) if same == other => same,
            (Empty, _) => other,
            (Memory, _) | (_, Memory) => Memory,
            (Integer, _) | (_, Integer) => Integer,
            (X87 | X87Up, _) | (_, X87 | X87Up) => Memory,
            _ => Sse,
        };
    }
}

fn classify(layout: &StructLayout) -> [Eightbyte; 2] {
    let is_misaligned = |&(offset, ty): &(u32, FieldType)| offset % ty.bytes() != 0;
    let is_opaque = layout.fields().is_empty() && layout.size() > 0;
    if layout.size() > 16 || is_opaque || layout.fields().iter().any(is_misaligned) {
        return [Eightbyte::Memory; 2];
    }
    let mut classes = [Eightbyte::Empty; 2];
    for &(offset, ty) in layout.fields() {
        let parts: &[_] = match ty {
            FieldType::Value(Type::V128) => &[Eightbyte::Sse, Eightbyte::SseUp],
            FieldType::Value(ty) if ty.is_word() => &[Eightbyte::Integer],
            FieldType::Value(_) => &[Eightbyte::Sse],
            FieldType::LongDouble | FieldType::ComplexLongDouble => &[Eightbyte::X87, Eightbyte::X87Up],
        };
        classes.iter_mut().skip(offset as usize / 8).zip(parts).for_each(|(class, &part)| class.merge(part));
    }
    classes
}
