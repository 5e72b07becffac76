//! Checks that a function is valid IR, so that later passes need not.
//!
//! The builder has seen to the structure: indices are in range, and each block ends with its one
//! terminator. What is left is types, dominance, signatures, exceptions and limits. Blocks that cannot be
//! reached are checked too, but may use any value.

mod control;
mod dominance;
mod exceptions;
mod operations;
mod signature;
mod sites;

pub(crate) use dominance::{Definition, definitions};
pub(crate) use signature::check_signature;

use super::limits::{MAX_ALIGN, MAX_NAME_BYTES, MAX_SLOT_BYTES};
use super::{Function, IrError, Place, Type, Value};

/// Checks `function`. [`Builder::finish`](super::Builder::finish) calls this.
pub fn verify(function: &Function) -> Result<(), IrError> {
    find_fault(function).map_err(|fault| match fault.operand {
        Some(operand) => IrError::new(function, fault.place, format!("{operand} {}", fault.message)),
        None => IrError::new(function, fault.place, fault.message),
    })
}

/// What is wrong, in a form that lets a reader use the names in its text.
pub(crate) struct Fault {
    pub place: Place,
    /// The subject of `message`, which then starts with a verb.
    pub operand: Option<Value>,
    pub message: String,
}

type Check<T = ()> = Result<T, Box<Fault>>;

/// Like [`verify`], with the fault in parts.
pub(crate) fn find_fault(function: &Function) -> Check {
    find_fault_except_dominance(function)?;
    dominance::check(function)
}

/// For a reader that has checked dominance on its own input.
pub(crate) fn find_fault_except_dominance(function: &Function) -> Check {
    check_frame(function).map_err(|message| fault(Place::Function, message))?;
    for block in function.blocks() {
        for &inst in function.insts(block) {
            Inst { function, inst }.check_operation()?;
        }
        Inst { function, inst: function.terminator(block) }.check_edges(block)?;
    }
    Ok(())
}

#[cold]
fn fault(place: Place, message: impl Into<String>) -> Box<Fault> {
    Box::new(Fault { place, operand: None, message: message.into() })
}

fn check_frame(function: &Function) -> Result<(), String> {
    if let Some(name) =
        function.symbols().iter().chain([&function.name]).find(|name| name.len() > MAX_NAME_BYTES)
    {
        return Err(format!("a name has {} bytes, and the limit is {MAX_NAME_BYTES}", name.len()));
    }
    let signature = &function.signature;
    check_signature(signature)?;
    if signature.fixed_params().is_some_and(|fixed| fixed != signature.params().len()) {
        return Err("a variadic function lists only its fixed parameters".into());
    }
    let mut bytes = 0;
    for slot in function.slots() {
        check_alignment(slot.align)?;
        // The back end may order the slots as it likes, so each counts with its worst padding.
        bytes += u64::from(slot.size) + u64::from(slot.align) - 1;
    }
    if bytes > MAX_SLOT_BYTES {
        return Err(format!("the slots take {bytes} bytes, and the limit is {MAX_SLOT_BYTES}"));
    }
    Ok(())
}

fn check_alignment(align: u32) -> Result<(), String> {
    if align.is_power_of_two() && align <= MAX_ALIGN {
        return Ok(());
    }
    Err(format!("an alignment must be a power of two up to {MAX_ALIGN}, and {align} is not"))
}

/// An instruction under scrutiny.
#[derive(Clone, Copy)]
struct Inst<'a> {
    function: &'a Function,
    inst: Value,
}

impl Inst<'_> {
    /// A fault whose message follows the opcode's name.
    #[cold]
    fn fault(self, message: impl std::fmt::Display) -> Box<Fault> {
        fault(Place::Inst(self.inst), format!("`{}` {message}", self.function.node(self.inst).opcode))
    }

    #[inline]
    fn require(self, holds: bool, message: &str) -> Check {
        if holds { Ok(()) } else { Err(self.fault(message)) }
    }

    #[inline]
    fn expect(self, operand: Value, ty: Type) -> Check {
        match self.function.nodes[operand].ty {
            Some(actual) if actual == ty => Ok(()),
            _ => Err(self.mismatch(operand, ty.name())),
        }
    }

    /// The type of `operand`, which must be of the kind that `accepts` tests and `kind` names.
    #[inline]
    fn expect_kind(self, operand: Value, (kind, accepts): (&str, impl Fn(Type) -> bool)) -> Check<Type> {
        self.function.nodes[operand].ty.filter(|&ty| accepts(ty)).ok_or_else(|| self.mismatch(operand, kind))
    }

    #[cold]
    fn mismatch(self, operand: Value, needed: &str) -> Box<Fault> {
        let opcode = self.function.node(self.inst).opcode;
        let message = match self.function.node(operand).ty {
            Some(actual) => format!("has type {actual}, where `{opcode}` needs {needed}"),
            None => "has no result to use".to_owned(),
        };
        Box::new(Fault { place: Place::Inst(self.inst), operand: Some(operand), message })
    }

    /// Checks a list of arguments or results against the types that receive it.
    #[inline]
    fn expect_list(
        self,
        values: &[Value],
        types: impl ExactSizeIterator<Item = Type>,
        receiver: &str,
    ) -> Check {
        if values.len() != types.len() {
            return Err(self.fault(format!(
                "passes {} value(s), and {receiver} {}",
                values.len(),
                types.len()
            )));
        }
        values.iter().zip(types).try_for_each(|(&value, ty)| self.expect(value, ty))
    }
}
