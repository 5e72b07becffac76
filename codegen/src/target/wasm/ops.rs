//! WebAssembly's instructions, as far as the selector uses them.

use wasm_encoder::{InstructionSink, ValType};

use crate::ir::Type::{self, F32, F64, I32, I64};
use crate::ir::{Effect, IntCondition, Position, TrapCode};

/// V8 takes no `br_table` of more than 65,520 entries.
pub(super) const MAX_TABLE_ENTRIES: usize = 1 << 15;

/// The type of the WebAssembly value that holds one of the IR's.
pub(super) fn carrier(ty: Type) -> Type {
    match ty {
        Type::I8 | Type::I16 => I32,
        Type::Ref => I64,
        _ => ty,
    }
}

pub(super) fn value_type(ty: Type) -> ValType {
    match carrier(ty) {
        I32 => ValType::I32,
        I64 => ValType::I64,
        F32 => ValType::F32,
        F64 => ValType::F64,
        _ => ValType::V128,
    }
}

/// A function, numbered among those of its kind. Imports come first in a module, and are counted last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Callee {
    Imported(u32),
    Defined(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Global {
    StackPointer,
    /// Where the data and the functions of a module start in a memory and a table that it imports.
    MemoryBase,
    TableBase,
    /// The address of an undefined name.
    Imported(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Op {
    /// A `v128` has zeros above these bits.
    Const(Type, u64),
    /// With the type of its first operand.
    Numeric(Numeric, Type),
    Select,
    /// With an offset. A narrow integer is zero-extended.
    Load(Type, u32),
    /// The same, as an effect that stays where it is.
    LoadVolatile(Type, u32),
    /// The same, sign-extended.
    LoadSigned(Type, u32),
    Store(Type, u32),
    MemoryCopy,
    MemoryFill,
    GlobalGet(Global),
    GlobalSet(Global),
    Call(Callee),
    /// With the index of a type.
    CallIndirect(u32),
    ReturnCall(Callee),
    ReturnCallIndirect(u32),
    Trap(TrapCode, Position),
    TrapIf(TrapCode, Position),
    Throw,
    Return,
    Unreachable,
    /// Leaves its operand on the stack, for the branch that ends its block.
    Decide,
}

impl Op {
    /// A division counts as pure: no instruction moves up, and so none passes the test of its divisor.
    pub fn effect(self) -> Effect {
        match self {
            Self::Const(..) | Self::Numeric(..) | Self::Select => Effect::Pure,
            Self::Load(..) | Self::LoadSigned(..) | Self::GlobalGet(Global::StackPointer) => Effect::Reads,
            Self::GlobalGet(_) => Effect::Pure,
            _ => Effect::Writes,
        }
    }
}

/// Each row has a name, the type of the result unless it is that of the operands, and the instruction for each
/// type of operand.
macro_rules! numeric {
    ($($name:ident $(-> $result:ident)?: $($ty:ident $instruction:ident),*;)*) => {
        /// An instruction that computes one number from others.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Numeric {
            $($name,)*
        }

        impl Numeric {
            pub fn result(self, operand: Type) -> Type {
                match self {
                    $(Self::$name => [$($result,)? operand][0],)*
                }
            }

            pub fn encode<'s, 'b>(
                self,
                operand: Type,
                sink: &'s mut InstructionSink<'b>,
            ) -> &'s mut InstructionSink<'b> {
                match (self, operand) {
                    $($((Self::$name, $ty) => sink.$instruction(),)*)*
                    _ => unreachable!("WebAssembly has no such operation on {operand}"),
                }
            }
        }
    };
}

numeric! {
    Add: I32 i32_add, I64 i64_add, F32 f32_add, F64 f64_add;
    Sub: I32 i32_sub, I64 i64_sub, F32 f32_sub, F64 f64_sub;
    Mul: I32 i32_mul, I64 i64_mul, F32 f32_mul, F64 f64_mul;
    DivS: I32 i32_div_s, I64 i64_div_s;
    DivU: I32 i32_div_u, I64 i64_div_u;
    RemS: I32 i32_rem_s, I64 i64_rem_s;
    RemU: I32 i32_rem_u, I64 i64_rem_u;
    And: I32 i32_and, I64 i64_and;
    Or: I32 i32_or, I64 i64_or;
    Xor: I32 i32_xor, I64 i64_xor;
    Shl: I32 i32_shl, I64 i64_shl;
    ShrS: I32 i32_shr_s, I64 i64_shr_s;
    ShrU: I32 i32_shr_u, I64 i64_shr_u;
    Rotl: I32 i32_rotl, I64 i64_rotl;
    Rotr: I32 i32_rotr, I64 i64_rotr;
    Clz: I32 i32_clz, I64 i64_clz;
    Ctz: I32 i32_ctz, I64 i64_ctz;
    Popcnt: I32 i32_popcnt, I64 i64_popcnt;

    Div: F32 f32_div, F64 f64_div;
    Copysign: F32 f32_copysign, F64 f64_copysign;
    Neg: F32 f32_neg, F64 f64_neg;
    Abs: F32 f32_abs, F64 f64_abs;
    Sqrt: F32 f32_sqrt, F64 f64_sqrt;
    Floor: F32 f32_floor, F64 f64_floor;
    Ceil: F32 f32_ceil, F64 f64_ceil;
    Trunc: F32 f32_trunc, F64 f64_trunc;
    Nearest: F32 f32_nearest, F64 f64_nearest;

    Eqz -> I32: I32 i32_eqz, I64 i64_eqz;
    Eq -> I32: I32 i32_eq, I64 i64_eq, F32 f32_eq, F64 f64_eq;
    Ne -> I32: I32 i32_ne, I64 i64_ne, F32 f32_ne, F64 f64_ne;
    LtS -> I32: I32 i32_lt_s, I64 i64_lt_s;
    GeS -> I32: I32 i32_ge_s, I64 i64_ge_s;
    GtS -> I32: I32 i32_gt_s, I64 i64_gt_s;
    LeS -> I32: I32 i32_le_s, I64 i64_le_s;
    LtU -> I32: I32 i32_lt_u, I64 i64_lt_u;
    GeU -> I32: I32 i32_ge_u, I64 i64_ge_u;
    GtU -> I32: I32 i32_gt_u, I64 i64_gt_u;
    LeU -> I32: I32 i32_le_u, I64 i64_le_u;
    Lt -> I32: F32 f32_lt, F64 f64_lt;
    Le -> I32: F32 f32_le, F64 f64_le;
    Gt -> I32: F32 f32_gt, F64 f64_gt;
    Ge -> I32: F32 f32_ge, F64 f64_ge;

    Extend8S: I32 i32_extend8_s;
    Extend16S: I32 i32_extend16_s;
    Wrap -> I32: I64 i32_wrap_i64;
    ExtendS -> I64: I32 i64_extend_i32_s;
    ExtendU -> I64: I32 i64_extend_i32_u;
    ToI32S -> I32: F32 i32_trunc_sat_f32_s, F64 i32_trunc_sat_f64_s;
    ToI32U -> I32: F32 i32_trunc_sat_f32_u, F64 i32_trunc_sat_f64_u;
    ToI64S -> I64: F32 i64_trunc_sat_f32_s, F64 i64_trunc_sat_f64_s;
    ToI64U -> I64: F32 i64_trunc_sat_f32_u, F64 i64_trunc_sat_f64_u;
    ToF32S -> F32: I32 f32_convert_i32_s, I64 f32_convert_i64_s;
    ToF32U -> F32: I32 f32_convert_i32_u, I64 f32_convert_i64_u;
    ToF64S -> F64: I32 f64_convert_i32_s, I64 f64_convert_i64_s;
    ToF64U -> F64: I32 f64_convert_i32_u, I64 f64_convert_i64_u;
    Demote -> F32: F64 f32_demote_f64;
    Promote -> F64: F32 f64_promote_f32;
    AsI32 -> I32: F32 i32_reinterpret_f32;
    AsI64 -> I64: F64 i64_reinterpret_f64;
    AsF32 -> F32: I32 f32_reinterpret_i32;
    AsF64 -> F64: I64 f64_reinterpret_i64;
}

impl Numeric {
    pub fn comparing(condition: IntCondition) -> Self {
        match condition {
            IntCondition::Eq => Self::Eq,
            IntCondition::Ne => Self::Ne,
            IntCondition::Slt => Self::LtS,
            IntCondition::Sge => Self::GeS,
            IntCondition::Sgt => Self::GtS,
            IntCondition::Sle => Self::LeS,
            IntCondition::Ult => Self::LtU,
            IntCondition::Uge => Self::GeU,
            IntCondition::Ugt => Self::GtU,
            IntCondition::Ule => Self::LeU,
        }
    }

    /// The comparison that holds exactly when this one does not, if there is one.
    pub fn inverse(self) -> Option<Self> {
        let condition = IntCondition::ALL.iter().find(|&&condition| Self::comparing(condition) == self)?;
        Some(Self::comparing(condition.inverse()))
    }
}
