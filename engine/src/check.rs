//! The checks on a body that depend on its engine and on what its names mean, which the verifier cannot know.

use fettle_codegen::Entity;
use fettle_codegen::ir::{Constant, Opcode, Value};
use rustc_hash::FxHashSet;

use crate::engine::Core;
use crate::symbols::Item;
use crate::{Error, ErrorKind, Result, ir};

/// `referents` holds the meaning of each of the body's symbols.
pub(crate) fn check(core: &Core, body: &ir::Body, referents: &[Item]) -> Result<()> {
    core.config.limits.check_body(body)?;
    let complaint = |inst| match body.node(inst).opcode() {
        Opcode::Call | Opcode::TailCall | Opcode::Invoke => wrong_convention(body, inst, referents),
        Opcode::Assume => no_assumption(body, inst, referents),
        _ => None,
    };
    let in_instructions =
        body.blocks().find_map(|block| body.insts(block).iter().copied().find_map(complaint));
    match in_instructions.or_else(|| addressed_assumption(body, referents)) {
        Some(complaint) => {
            Err(Error::new(ErrorKind::Invalid, format_args!("in function {:?}: {complaint}", body.name())))
        }
        None => Ok(()),
    }
}

/// C programs call functions with other parameters than they have, but another convention never works.
fn wrong_convention(body: &ir::Body, call: Value, referents: &[Item]) -> Option<String> {
    let Constant::Symbol(symbol, 0) = body.node(body.operands(call)[0]).constant()? else { return None };
    let Item::Function(callee) = &referents[symbol.index()] else { return None };
    let (used, declared) = (body.call_signature(call).convention(), callee.signature.convention());
    (used != declared)
        .then(|| format!("{:?} has the convention `{declared}`, and is called with `{used}`", callee.name))
}

fn no_assumption(body: &ir::Body, check_point: Value, referents: &[Item]) -> Option<String> {
    let symbol = body.node(check_point).symbol();
    (!matches!(referents[symbol.index()], Item::Assumption(_)))
        .then(|| format!("{:?} is assumed, and is no assumption", body.symbol_name(symbol)))
}

fn addressed_assumption(body: &ir::Body, referents: &[Item]) -> Option<String> {
    let named = body.symbols().iter().zip(referents);
    let assumptions: FxHashSet<_> =
        named.filter(|(_, item)| matches!(item, Item::Assumption(_))).map(|(name, _)| name).collect();
    if assumptions.is_empty() {
        return None;
    }
    let name = body.addressed_names().find(|name| assumptions.contains(name))?;
    Some(format!("{name:?} is an assumption, and has no address"))
}
