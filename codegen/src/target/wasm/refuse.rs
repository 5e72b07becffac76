//! What a program may not have in WebAssembly, however it is optimised.

use super::Error;
use super::convention::FunctionType;
use super::symbols::{Definition, Symbols};
use crate::Architecture;
use crate::entity::Entity;
use crate::ir::{Constant, Format, Function, IrError, Opcode, Personality, Place, Type, Value};
use crate::opt::Linked;

pub(super) fn check(symbols: &Symbols<'_>, architecture: Option<Architecture>) -> Result<(), Error> {
    for entry in &symbols.entries {
        let Definition::Function(linked) = &entry.definition else { continue };
        for &inst in &linked.body.insts {
            if let Some(cause) = obstacle(&linked.body, inst).or_else(|| wrong_type(linked, inst, symbols)) {
                return Err(entry.origin.refuse(IrError::new(&linked.body, Place::Inst(inst), cause)));
            }
        }
        if architecture == Some(Architecture::X86_64)
            && let Some(inst) = wide_variadic_read(&linked.body)
        {
            let cause = "WebAssembly cannot express `va_arg` of an `__int128` in text for x86-64: make it for AArch64";
            return Err(entry.origin.refuse(IrError::new(&linked.body, Place::Inst(inst), cause.to_owned())));
        }
    }
    Ok(())
}

/// Finds clang's code for that: a test for two free registers, and then a read of 16 aligned bytes of stack.
/// The caller passes two unrelated `i64`s, so nothing can tell it to align them.
fn wide_variadic_read(function: &Function) -> Option<Value> {
    let other_operand = |inst: Value, opcode: Opcode, number: i64| {
        let operands = (function.node(inst).opcode == opcode).then(|| function.operands(inst))?;
        (function.node(operands[1]).constant() == Some(Constant::Bits(number as u64))).then_some(operands[0])
    };
    let tests_registers =
        |inst| [32, 33].into_iter().any(|limit| other_operand(inst, Opcode::ICmp, limit).is_some());
    let takes_aligned = |inst| {
        other_operand(inst, Opcode::Add, 16)
            .and_then(|aligned| other_operand(aligned, Opcode::And, -16))
            .and_then(|padded| other_operand(padded, Opcode::Add, 15))
            .is_some_and(|next| function.ty(next) == Type::I64)
    };
    function
        .blocks()
        .filter(|&block| {
            function.operands(function.terminator(block)).first().is_some_and(|&it| tests_registers(it))
        })
        .flat_map(|block| function.edges(block))
        .flat_map(|edge| function.insts(edge.target()).iter().copied())
        .find(|&inst| takes_aligned(inst))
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
