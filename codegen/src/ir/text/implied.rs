//! Which types the text may leave out. The parser and the printer both follow these rules.

use crate::ir::{Format, Opcode, Type};

/// The type that a bare number has in an operand's place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Implied {
    /// The instruction's `T`, which its result or another operand shows.
    Shared,
    /// `T` too, but the operand may have another type and so does not show it.
    Count,
    Fixed(Type),
    /// None: the number must state its type.
    Nothing,
}

/// For an operand that is not part of an address, a call, a return or an edge.
pub(super) fn operand(opcode: Opcode, index: usize) -> Implied {
    match (opcode.format(), index) {
        (Format::Shift, 1) => Implied::Count,
        (Format::Select, 0) | (Format::Convert | Format::TrapIf | Format::Branch | Format::Switch, _) => {
            Implied::Nothing
        }
        (Format::Fixed(operands, _), _) => {
            operands.get(index).map_or(Implied::Nothing, |&ty| Implied::Fixed(ty))
        }
        (Format::StackAlloc | Format::VaArg | Format::InlineCache, _) => Implied::Fixed(Type::I64),
        _ => Implied::Shared,
    }
}

/// The type of the first result.
pub(super) fn result(opcode: Opcode) -> Implied {
    use Opcode::{Demote, IntToRef, Promote, RefToInt};
    match (opcode, opcode.format()) {
        (Promote, _) => Implied::Fixed(Type::F64),
        (Demote, _) => Implied::Fixed(Type::F32),
        (IntToRef, _) | (_, Format::Embedded) => Implied::Fixed(Type::Ref),
        (RefToInt, _) | (_, Format::StackAlloc | Format::ThreadLocal | Format::InlineCache) => {
            Implied::Fixed(Type::I64)
        }
        (_, Format::IntCompare | Format::FloatCompare | Format::StackCheck) => Implied::Fixed(Type::I8),
        (_, Format::Fixed(_, &[ty, ..])) => Implied::Fixed(ty),
        _ if has_shared_result(opcode) => Implied::Shared,
        _ => Implied::Nothing,
    }
}

fn has_shared_result(opcode: Opcode) -> bool {
    use Format::*;
    matches!(
        opcode.format(),
        IntUnary
            | IntBinary
            | Division
            | Shift
            | Overflow
            | FloatUnary
            | FloatBinary
            | FloatTernary
            | Select
            | AtomicRmw
            | AtomicCas
    )
}

/// How many operands are listed with commas, before any address, attribute or edge.
pub(super) fn listed_operands(opcode: Opcode) -> usize {
    use Format::*;
    match opcode.format() {
        Floating | Load | AtomicLoad | Fence | StackCheck | ThreadLocal | Call | LandingPad | Trap | Jump
        | Return | Embedded | Poll | Entry | Assume | Exit => 0,
        IntUnary | FloatUnary | Convert | Store | AtomicStore | AtomicRmw | StackAlloc | VaArg | TrapIf
        | Branch | Switch | InlineCache => 1,
        IntBinary | Division | Shift | Overflow | IntCompare | FloatBinary | FloatCompare | AtomicCas => 2,
        FloatTernary | Select => 3,
        Fixed(operands, _) => operands.len(),
    }
}

/// Whether the instruction can be marked `unchecked`.
pub(super) fn has_check(opcode: Opcode) -> bool {
    opcode.format() == Format::Division || matches!(opcode, Opcode::FloatToSInt | Opcode::FloatToUInt)
}
