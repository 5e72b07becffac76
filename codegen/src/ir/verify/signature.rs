//! The rules for signatures.

use super::check_alignment;
use crate::ir::limits::{MAX_PARAMS, MAX_RESULTS_PER_CLASS, MAX_SLOT_BYTES};
use crate::ir::{Convention, Param, Signature, StructLayout, Type};

/// Checks what holds for the signature of a definition and of a call alike.
pub(crate) fn check_signature(signature: &Signature) -> Result<(), String> {
    let params = signature.params();
    if params.len() > MAX_PARAMS {
        return Err(format!("the signature has {} parameters, and the limit is {MAX_PARAMS}", params.len()));
    }
    let only_in_c = |what: &str| match signature.convention() {
        Convention::C => Ok(()),
        other => Err(format!("the `{other}` convention has no {what}")),
    };
    let is_address = |index: usize| params.get(index) == Some(&Param::Value(Type::I64));

    let mut bytes = 0;
    for param in params.iter().chain(signature.results()) {
        match param {
            Param::Value(_) | Param::Signed(Type::I8 | Type::I16) => bytes += 16,
            Param::Signed(ty) => return Err(format!("only i8 and i16 can be `signed`, and {ty} cannot")),
            Param::Struct(layout) => {
                only_in_c("structs")?;
                check_layout(layout)?;
                bytes += u64::from(layout.size()) + u64::from(layout.align());
            }
        }
    }
    if bytes > MAX_SLOT_BYTES {
        return Err(format!("the arguments take {bytes} bytes, and the limit is {MAX_SLOT_BYTES}"));
    }
    check_results(signature.results())?;
    if let Some(layout) = signature.struct_result() {
        only_in_c("structs")?;
        check_layout(layout)?;
        if !is_address(0) || !signature.results().is_empty() || signature.fixed_params() == Some(0) {
            return Err(
                "a struct result needs an i64 first parameter for its address, and no other result".into()
            );
        }
    }
    if let Some(fixed) = signature.fixed_params() {
        only_in_c("variadic functions")?;
        if fixed > params.len() {
            return Err(format!("the signature has {} parameters, so {fixed} cannot be fixed", params.len()));
        }
        if params[fixed..].contains(&Param::Value(Type::Ref)) {
            return Err("a variadic argument cannot be a `ref`, since no collector would find it".into());
        }
    }
    if signature.context().is_some_and(|index| !is_address(index)) {
        return Err("the context must be an i64 parameter".into());
    }
    Ok(())
}

fn check_results(results: &[Param]) -> Result<(), String> {
    if results.iter().any(|result| matches!(result, Param::Struct(_))) {
        return Err("a struct cannot be one of a list of results".into());
    }
    let words = results.iter().filter(|result| result.ty().is_word()).count();
    if words.max(results.len() - words) > MAX_RESULTS_PER_CLASS {
        let limit = MAX_RESULTS_PER_CLASS;
        return Err(format!("a signature has at most {limit} integer and {limit} float or vector results"));
    }
    Ok(())
}

fn check_layout(layout: &StructLayout) -> Result<(), String> {
    check_alignment(layout.align())?;
    let size = u64::from(layout.size());
    if size > MAX_SLOT_BYTES {
        return Err(format!("the struct has {size} bytes, and the limit is {MAX_SLOT_BYTES}"));
    }
    match layout.fields().iter().find(|(offset, field)| u64::from(*offset) + u64::from(field.bytes()) > size)
    {
        Some((offset, _)) => Err(format!("the field at offset {offset} ends past the struct's {size} bytes")),
        None => Ok(()),
    }
}
