//! Values, blocks, variables and tags as C holds them, and the checks that they pass on the way in.
//!
//! A handle is an index beside the serial number of its builder, so one from another function is told at
//! once. Operands are checked for type here too, where the error can name the call and the argument. The
//! verifier remains the authority.

use fettle::ir::{Block, TagId, Type, Value, Variable};
use fettle_codegen::Entity;

use crate::convert::{Nothing, Scope, arg, returned};
use crate::error::{Failure, Result};

structs! {
    /// An SSA value of one builder. All zeros is no value.
    fettle_value = RawValue { id: u64, }
    /// A basic block of one builder, or a block with arguments from `fettle_builder_target`.
    fettle_block = RawBlock { id: u64, }
    /// A mutable variable of one builder.
    fettle_variable = RawVariable { id: u64, }
    /// Something that the landing pads of one builder can catch.
    fettle_tag = RawTag { id: u64, }
}

/// Set in the index of a block that stands for an entry of the builder's targets.
const HAS_ARGS: usize = 1 << 31;

/// Where an edge leads.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    Block(Block),
    WithArgs(usize),
}

#[inline]
fn pack(index: usize, owner: u32) -> u64 {
    u64::from(owner) << 32 | index as u64
}

#[inline]
fn unpack(id: u64, scope: &Scope<'_>) -> Result<usize> {
    if (id >> 32) as u32 == scope.owner { Ok(id as u32 as usize) } else { Err(stray(id)) }
}

#[cold]
#[inline(never)]
fn stray(id: u64) -> Failure {
    if id == 0 { Failure::null() } else { Failure::argument("belongs to another function") }
}

macro_rules! handles {
    ($($ty:ty = $raw:ident),*) => {$(
        impl Nothing for $raw {
            const NOTHING: Self = Self { id: 0 };
        }

        returned! {
            impl for $ty: |entity, owner| -> $raw { $raw { id: pack(entity.index(), owner) } }
        }
    )*};
}

handles!(Value = RawValue, Block = RawBlock, Variable = RawVariable, TagId = RawTag);

returned! {
    impl for Option<Value>: |value, owner| -> RawValue {
        value.map_or(RawValue::NOTHING, |value| value.into_raw(owner))
    }
    impl for Target: |target, owner| -> RawBlock {
        match target {
            Target::Block(block) => block.into_raw(owner),
            Target::WithArgs(index) => RawBlock { id: pack(index | HAS_ARGS, owner) },
        }
    }
}

/// A value whose type must be one that `accepts` holds for.
#[inline(always)]
fn typed(
    raw: RawValue,
    scope: &Scope<'_>,
    wanted: impl Fn() -> &'static str,
    accepts: impl Fn(Type) -> bool,
) -> Result<Value> {
    let value = Value::new(unpack(raw.id, scope)?);
    let ty = scope.builder.and_then(|builder| builder.type_of(value));
    scope.latest.set(ty);
    if ty.is_some_and(accepts) { Ok(value) } else { Err(refuse(ty, wanted)) }
}

/// Keeps the choice of words out of each export.
#[cold]
#[inline(never)]
fn refuse(ty: Option<Type>, wanted: impl Fn() -> &'static str) -> Failure {
    mistyped(ty, wanted())
}

#[cold]
#[inline(never)]
pub(crate) fn mistyped(ty: Option<Type>, wanted: &str) -> Failure {
    match ty {
        Some(ty) => Failure::argument(format_args!("has type {ty}, and must be {wanted}")),
        None => Failure::argument("is no value of this function"),
    }
}

macro_rules! operands {
    ($($name:ident = $wanted:literal: $($ty:ident)|+;)*) => {$(
        #[doc = concat!("A value that is ", $wanted, ".")]
        pub(crate) struct $name;

        arg! {
            impl for $name: |raw: RawValue, _, scope| -> Value {
                typed(raw, scope, || $wanted, |ty| matches!(ty, $(Type::$ty)|+))
            }
        }
    )*};
}

operands! {
    Int = "an integer": I8 | I16 | I32 | I64;
    Word = "an integer or a ref": I8 | I16 | I32 | I64 | Ref;
    Float = "a float": F32 | F64;
    Scalar = "an integer, a float or a ref": I8 | I16 | I32 | I64 | F32 | F64 | Ref;
    Base = "i64 or ref": I64 | Ref;
    I8 = "i8": I8;
    I64 = "i64": I64;
    F32 = "f32": F32;
    F64 = "f64": F64;
    Ref = "ref": Ref;
}

/// A value of the same type as the one before it.
pub(crate) struct Same;

arg! {
    impl for Value: |raw: RawValue, _, scope| -> Value { typed(raw, scope, || "", |_| true) }
    impl for Same: |raw: RawValue, _, scope| -> Value {
        let earlier = scope.latest.get();
        typed(raw, scope, || earlier.map_or("", Type::name), |ty| Some(ty) == earlier)
    }
    impl for Variable: |raw: RawVariable, _, scope| -> Variable {
        let variable = Variable::new(unpack(raw.id, scope)?);
        let ty = scope.builder.and_then(|builder| builder.type_of_variable(variable));
        ty.map(|_| variable).ok_or_else(|| Failure::argument("is no variable of this function"))
    }
    impl for TagId: |raw: RawTag, _, scope| -> TagId { unpack(raw.id, scope).map(TagId::new) }
    impl for Target: |raw: RawBlock, _, scope| -> Target {
        let index = unpack(raw.id, scope)?;
        match index.checked_sub(HAS_ARGS) {
            None => Ok(Target::Block(Block::new(index))),
            Some(target) if target < scope.targets => Ok(Target::WithArgs(target)),
            Some(_) => Err(Failure::argument("is no block of this function")),
        }
    }
    impl for Block: |raw: RawBlock, _, scope| -> Block {
        match Target::read(raw, 0, scope)? {
            Target::Block(block) => Ok(block),
            Target::WithArgs(_) => Err(Failure::argument("has arguments, and so serves only as a target")),
        }
    }
}
