//! What a program may not have in WebAssembly, however it is optimised.

use super::Error;
use super::convention::FunctionType;
use super::symbols::{Definition, Symbols};
use crate::entity::Entity;
use crate::ir::{Constant, Format, Function, IrError, Opcode, Personality, Place, Value};
use crate::opt::Linked;

pub(super) fn check(symbols: &Symbols<'_>) -> Result<(), Error> {
    for entry in &symbols.entries {
        let Definition::Function(linked) = &entry.definition else { continue };
        for &inst in &linked.body.insts {
            if let Some(cause) = obstacle(&linked.body, inst).or_else(|| wrong_type(linked, inst, symbols)) {
                return Err(entry.origin.refuse(IrError::new(&linked.body, Place::Inst(inst), cause)));
            }
        }
    }
    Ok(())
}

fn obstacle(function: &Function, inst: Value) -> Option<String> {
    let opcode = function.node(inst).opcode;
    let cause = |what: &str, why: &str| Some(format!("WebAssembly cannot express {what}: {why}"));
    let why = match (opcode, function.personality()) {
        (Opcode::Assume | Opcode::InlineCache, _) => "it needs an engine that patches code",
        (Opcode::Exit | Opcode::Entry, _) => "it needs an engine that handles exits and patches their links",
        (Opcode::Poll | Opcode::Embedded, _) => "it serves a collector that walks the stack",
        (Opcode::FrameAddress | Opcode::ReturnAddress, _) => "code cannot walk the stack",
        (Opcode::LandingPad | Opcode::Resume, Some(Personality::Named(name))) => {
            return cause(&format!("the personality {name:?}"), "only Fettle's own needs no unwinder");
        }
        _ if opcode.format() == Format::Call && function.returns_twice(inst) => {
            return cause("`returns_twice`", "a call returns only once");
        }
        _ => return None,
    };
    cause(&format!("`{opcode}`"), why)
}

/// Native code lets C programs get away with this.
fn wrong_type(Linked { body, referents }: &Linked, inst: Value, symbols: &Symbols<'_>) -> Option<String> {
    let callee = body.operands(inst).first().filter(|_| body.node(inst).opcode.format() == Format::Call)?;
    let Constant::Symbol(symbol, 0) = body.node(*callee).constant()? else { return None };
    let entry = &symbols.entries[symbols.resolve(referents[symbol.index()]).0];
    let Definition::Function(callee) = &entry.definition else { return None };
    let (own, used) = (callee.body.signature(), body.call_signature(inst));
    (FunctionType::of(own) != FunctionType::of(used))
        .then(|| format!("{:?} is {own}, and WebAssembly cannot call it as {used}", entry.name))
}
