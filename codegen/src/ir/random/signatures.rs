//! Signatures in every convention, often with more arguments than there are registers.

use super::{Callee, Choices, Options};
use crate::ir::Convention::{C, Cold, Fast};
use crate::ir::limits::MAX_RESULTS_PER_CLASS;
use crate::ir::{Convention, FieldType, Param, Signature, StructLayout, Type};

/// How many results of each class the C convention has on every target.
const PORTABLE_C_RESULTS: usize = 2;

/// What a function and its callers agree on.
#[derive(Clone)]
pub(super) struct Interface {
    pub signature: Signature,
    /// The arguments that every call passes after the `...`.
    pub variadic: Vec<Type>,
}

impl From<Signature> for Interface {
    fn from(signature: Signature) -> Self {
        Self { signature, variadic: Vec::new() }
    }
}

pub(super) fn interface(
    choices: &mut dyn Choices,
    options: Options,
    types: &[Type],
    earlier: &[Callee],
) -> Interface {
    // Tail calls need functions that are alike.
    let model = (!earlier.is_empty() && choices.one_in(2))
        .then(|| &earlier[choices.count(earlier.len() - 1)].interface);
    let (convention, results) = match model {
        Some(model) if model.signature.convention() != Fast && !choices.one_in(3) => return model.clone(),
        Some(model) => (model.signature.convention(), model.signature.results().to_vec()),
        None => {
            let convention = choices.pick(&[C, C, Fast, Fast, Cold]);
            (convention, results(choices, types, convention))
        }
    };
    let is_c = convention == C;
    let struct_odds = choices.pick(&[1000, 8, 2]);
    let mut params: Vec<Param> = (0..choices.skewed(&[3, 10, 30]))
        .map(|_| {
            if is_c && choices.one_in(struct_odds) { layout(choices).into() } else { scalar(choices, types) }
        })
        .collect();
    let context =
        choices.one_in(if options.speculation { 2 } else { 3 }).then(|| choices.count(params.len()));
    if let Some(index) = context {
        params.insert(index, Type::I64.into());
    }

    let returns_struct = is_c && choices.one_in(3);
    let mut signature = if returns_struct {
        params.insert(0, Type::I64.into());
        Signature::from_params(params, Vec::new()).with_struct_result(layout(choices))
    } else {
        Signature::from_params(params, results).with_convention(convention)
    };
    if let Some(index) = context {
        signature = signature.with_context(index + usize::from(returns_struct));
    }
    if is_c && choices.one_in(4) {
        let fixed = signature.params().len();
        let variadic =
            choices.list(20, |choices| choices.pick(&[Type::I32, Type::I64, Type::F64, Type::F64]));
        return Interface { signature: signature.with_variadic(fixed), variadic };
    }
    signature.into()
}

fn scalar(choices: &mut dyn Choices, types: &[Type]) -> Param {
    match choices.pick(types) {
        ty @ (Type::I8 | Type::I16) if choices.one_in(2) => Param::Signed(ty),
        ty => Param::Value(ty),
    }
}

fn results(choices: &mut dyn Choices, types: &[Type], convention: Convention) -> Vec<Param> {
    let limit = if convention == C { PORTABLE_C_RESULTS } else { MAX_RESULTS_PER_CLASS };
    let mut counts = [0; 2];
    let mut results: Vec<_> = (0..choices.skewed(&[1, 2, 12])).map(|_| scalar(choices, types)).collect();
    results.retain(|result| {
        let count = &mut counts[usize::from(result.ty().is_word())];
        *count += 1;
        *count <= limit
    });
    results
}

fn layout(choices: &mut dyn Choices) -> StructLayout {
    use Type::{F32, F64, I8, I16, I32, I64, V128};
    let types = choices.pick::<&[Type]>(&[
        &[I64, F64],
        &[I8],
        &[F32],
        &[F64],
        &[I8, I16, I32, F32],
        &[V128],
        Type::ALL,
    ]);
    let fields: Vec<Type> = (0..=choices.skewed(&[1, 3, 15])).map(|_| choices.pick(types)).collect();
    let natural = StructLayout::of(fields.iter().copied());
    match choices.up_to(9) {
        // One that has no fields, and may be over-aligned.
        7 => {
            let align = choices.pick(&[1, 8, 16, 32, 64]);
            StructLayout::new((1 + choices.up_to(190) as u32).next_multiple_of(align), align)
        }
        // A union.
        8 => {
            let size = natural.align();
            fields.iter().fold(StructLayout::new(size, size), |union, &ty| union.with_field(0, ty))
        }
        // A packed struct.
        9 => {
            let packed = StructLayout::new(fields.iter().map(|ty| ty.bytes()).sum(), 1);
            fields
                .iter()
                .fold((packed, 0), |(packed, at), &ty| (packed.with_field(at, ty), at + ty.bytes()))
                .0
        }
        _ => natural,
    }
}

/// Offsets and types that cover the bytes that survive passing a struct. None is a float or a `ref`.
pub(super) fn pieces(layout: &StructLayout) -> Vec<(u32, Type)> {
    if layout.fields().is_empty() {
        let words = (0..layout.size() / 8).map(|word| (8 * word, Type::I64));
        return words.chain((layout.size() & !7..layout.size()).map(|byte| (byte, Type::I8))).collect();
    }
    let same_size = |field| match field {
        FieldType::Value(Type::F32) => Type::I32,
        FieldType::Value(ty) if !ty.is_float() && ty != Type::Ref => ty,
        _ => Type::I64,
    };
    layout.fields().iter().map(|&(offset, field)| (offset, same_size(field))).collect()
}
