//! What the parser makes, and what the interpreter and the translator read.

use crate::value::{Operator, Value};

pub type Register = usize;
/// The index of an instruction in its routine.
pub type Pc = usize;

#[derive(Clone, Copy)]
pub enum Op {
    Constant { to: Register, value: Value },
    Move { to: Register, from: Register },
    Binary { to: Register, operator: Operator, left: Register, right: Register },
    // The arguments are in the registers from `to` on.
    Call { to: Register, routine: usize, arity: usize },
    Jump(Pc),
    JumpIfFalse(Register, Pc),
    Print(Register),
    Throw(Register),
    Return(Register),
}

/// Where an exception goes, and the register that receives it.
#[derive(Clone, Copy)]
pub struct Handler {
    pub pc: Pc,
    pub register: Register,
}

pub struct Instruction {
    pub op: Op,
    /// That of the innermost `try` around it.
    pub handler: Option<Handler>,
}

/// A function of the language. Its arguments arrive in its first registers.
#[derive(Default)]
pub struct Routine {
    pub name: String,
    pub arity: usize,
    pub registers: usize,
    pub code: Vec<Instruction>,
}

pub struct Program {
    pub routines: Vec<Routine>,
    pub main: usize,
}
