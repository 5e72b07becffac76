//! Operations on numbers. Integers are computed exactly in 128 bits, and cut to size by the caller.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::{Stop, undefined};
use crate::ir::{FloatCondition, IntCondition, Node, Opcode, Type};

pub(crate) fn signed(ty: Type, bits: u128) -> i128 {
    ty.sign_extend(bits as u64).into()
}

/// An operation of the formats `IntUnary`, `IntBinary` and `Shift`.
pub(crate) fn integer(opcode: Opcode, ty: Type, a: u128, b: u128) -> u128 {
    let (width, signed_a, signed_b) = (ty.bits(), signed(ty, a), signed(ty, b));
    let count = (b % u128::from(width)) as u32;
    match opcode {
        Opcode::Add => a + b,
        Opcode::Sub => a.wrapping_sub(b),
        Opcode::Mul => a * b,
        Opcode::SMulHigh => ((signed_a * signed_b) >> width) as u128,
        Opcode::UMulHigh => (a * b) >> width,
        Opcode::And => a & b,
        Opcode::Or => a | b,
        Opcode::Xor => a ^ b,
        Opcode::SMin => signed_a.min(signed_b) as u128,
        Opcode::SMax => signed_a.max(signed_b) as u128,
        Opcode::UMin => a.min(b),
        Opcode::UMax => a.max(b),
        Opcode::Shl => a << count,
        Opcode::LShr => a >> count,
        Opcode::AShr => (signed_a >> count) as u128,
        Opcode::RotL => a << count | a >> (width - count),
        Opcode::RotR => a >> count | a << (width - count),
        Opcode::Neg => a.wrapping_neg(),
        Opcode::Not => !a,
        Opcode::Abs => signed_a.unsigned_abs(),
        Opcode::Clz => (a.leading_zeros() - (128 - width)).into(),
        Opcode::Ctz => a.trailing_zeros().min(width).into(),
        Opcode::Popcount => a.count_ones().into(),
        Opcode::Bswap => a.swap_bytes() >> (128 - width),
        _ => unreachable!("`{opcode}` is not integer arithmetic"),
    }
}

/// A division that does not trap.
pub(crate) fn divide(node: &Node, ty: Type, a: u128, b: u128) -> Result<u128, Stop> {
    let (signed_a, signed_b) = (signed(ty, a), signed(ty, b));
    let wraps =
        matches!(node.opcode(), Opcode::SDiv | Opcode::SRem) && a == 1 << (ty.bits() - 1) && signed_b == -1;
    Ok(match node.opcode() {
        _ if b == 0 || (wraps && node.is_unchecked()) => {
            return undefined("an `unchecked` division needed its check");
        }
        Opcode::SDiv => (signed_a / signed_b) as u128,
        Opcode::SRem => (signed_a % signed_b) as u128,
        Opcode::UDiv => a / b,
        _ => a % b,
    })
}

/// The result, and whether cutting it to size changes it.
pub(crate) fn overflowing(opcode: Opcode, ty: Type, a: u128, b: u128) -> [u128; 2] {
    let (signed_a, signed_b) = (signed(ty, a), signed(ty, b));
    let check_signed = |exact: i128| [exact as u128, (signed(ty, exact as u128) != exact).into()];
    let check_unsigned = |exact: u128| [exact, (exact >> ty.bits() != 0).into()];
    match opcode {
        Opcode::SAddOverflow => check_signed(signed_a + signed_b),
        Opcode::SSubOverflow => check_signed(signed_a - signed_b),
        Opcode::SMulOverflow => check_signed(signed_a * signed_b),
        Opcode::UAddOverflow => check_unsigned(a + b),
        Opcode::USubOverflow => check_unsigned(a.wrapping_sub(b)),
        _ => check_unsigned(a * b),
    }
}

pub(crate) fn compare_integers(condition: IntCondition, ty: Type, a: u128, b: u128) -> bool {
    match condition {
        IntCondition::Eq => a == b,
        IntCondition::Ne => a != b,
        IntCondition::Slt => signed(ty, a) < signed(ty, b),
        IntCondition::Sge => signed(ty, a) >= signed(ty, b),
        IntCondition::Sgt => signed(ty, a) > signed(ty, b),
        IntCondition::Sle => signed(ty, a) <= signed(ty, b),
        IntCondition::Ult => a < b,
        IntCondition::Uge => a >= b,
        IntCondition::Ugt => a > b,
        IntCondition::Ule => a <= b,
    }
}

/// Every `f32` is exactly an `f64`.
fn widened(ty: Type, bits: u128) -> f64 {
    if ty == Type::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) }
}

pub(crate) fn compare_floats(condition: FloatCondition, ty: Type, a: u128, b: u128) -> bool {
    let order = widened(ty, a).partial_cmp(&widened(ty, b));
    match condition {
        FloatCondition::Eq => order == Some(Equal),
        FloatCondition::Ne => order != Some(Equal),
        FloatCondition::Lt => order == Some(Less),
        FloatCondition::NotLt => order != Some(Less),
        FloatCondition::Le => matches!(order, Some(Less | Equal)),
        FloatCondition::NotLe => matches!(order, None | Some(Greater)),
        FloatCondition::Gt => order == Some(Greater),
        FloatCondition::NotGt => order != Some(Greater),
        FloatCondition::Ge => matches!(order, Some(Greater | Equal)),
        FloatCondition::NotGe => matches!(order, None | Some(Less)),
        FloatCondition::Ordered => order.is_some(),
        FloatCondition::Unordered => order.is_none(),
        FloatCondition::OrderedNe => matches!(order, Some(Less | Greater)),
        FloatCondition::UnorderedEq => matches!(order, None | Some(Equal)),
    }
}

/// An operation of the formats `FloatUnary`, `FloatBinary` and `FloatTernary`.
pub(crate) fn float(opcode: Opcode, ty: Type, operands: [u128; 3]) -> u128 {
    macro_rules! compute {
        ($float:ty) => {{
            let [a, b, c] = operands.map(|bits| <$float>::from_bits(bits as _));
            let result = match opcode {
                Opcode::FAdd => a + b,
                Opcode::FSub => a - b,
                Opcode::FMul => a * b,
                Opcode::FDiv => a / b,
                Opcode::CopySign => a.copysign(b),
                Opcode::FNeg => -a,
                Opcode::FAbs => a.abs(),
                Opcode::Sqrt => a.sqrt(),
                Opcode::Floor => a.floor(),
                Opcode::Ceil => a.ceil(),
                Opcode::FTrunc => a.trunc(),
                Opcode::Nearest => a.round_ties_even(),
                // With MinGW, `mul_add` rounds twice.
                Opcode::Fma => libm::Libm::<$float>::fma(a, b, c),
                _ => unreachable!("`{opcode}` is not float arithmetic"),
            };
            result.to_bits().into()
        }};
    }
    if ty == Type::F32 { compute!(f32) } else { compute!(f64) }
}

pub(crate) fn convert(node: &Node, from: Type, to: Type, bits: u128) -> Result<u128, Stop> {
    let to_float = |exact: i128| match to {
        Type::F32 => u128::from((exact as f32).to_bits()),
        _ => u128::from((exact as f64).to_bits()),
    };
    let to_integer = |lowest: i128| {
        let (value, highest) = (widened(from, bits), lowest + (1 << to.bits()) - 1);
        if node.is_unchecked() && (value.is_nan() || !(lowest..=highest).contains(&(value as i128))) {
            return undefined("an `unchecked` conversion needed its check");
        }
        Ok((value as i128).clamp(lowest, highest) as u128)
    };
    Ok(match node.opcode() {
        Opcode::SExt => signed(from, bits) as u128,
        Opcode::Promote => widened(from, bits).to_bits().into(),
        Opcode::Demote => (widened(from, bits) as f32).to_bits().into(),
        Opcode::SIntToFloat => to_float(signed(from, bits)),
        Opcode::UIntToFloat => to_float(bits as i128),
        Opcode::FloatToSInt => to_integer(-1 << (to.bits() - 1))?,
        Opcode::FloatToUInt => to_integer(0)?,
        _ => bits,
    })
}
