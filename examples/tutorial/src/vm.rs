//! The state of a run, and the interpreter.

use std::io::Write;
use std::sync::Arc;

use crate::bytecode::{Op, Pc, Program};
use crate::jit::Jit;
use crate::value::{Outcome, Value};

/// How much of the native stack a program may use. The compiler runs beyond that.
const STACK_BYTES: usize = 1 << 20;

/// Compiled code gets its address as the context.
#[repr(C)]
pub struct Vm {
    /// The first field, which is where compiled code looks for it.
    stack_limit: usize,
    pub program: Arc<Program>,
    pub jit: Option<Jit>,
}

impl Vm {
    pub fn new(program: Arc<Program>, jit: Option<Jit>) -> Self {
        Self { stack_limit: stack_pointer() - STACK_BYTES, program, jit }
    }

    pub fn call(&self, routine: usize, arguments: &[Value]) -> Outcome {
        match &self.jit {
            Some(jit) => jit.call(self, routine, arguments),
            None => self.interpret(routine, arguments),
        }
    }

    pub fn interpret(&self, routine: usize, arguments: &[Value]) -> Outcome {
        if stack_pointer() < self.stack_limit {
            return Err(Value::STACK_OVERFLOW);
        }
        self.resume(routine, 0, arguments)
    }

    /// Runs a routine from `pc`, with these values in its first registers.
    pub fn resume(&self, routine: usize, mut pc: Pc, values: &[Value]) -> Outcome {
        let routine = &self.program.routines[routine];
        let mut r = values.to_vec();
        r.resize(routine.registers, Value::FALSE);
        loop {
            let instruction = &routine.code[pc];
            pc += 1;
            let result = match instruction.op {
                Op::Constant { to, value } => Ok((to, value)),
                Op::Move { to, from } => Ok((to, r[from])),
                Op::Binary { to, operator, left, right } => {
                    operator.apply(r[left], r[right]).map(|v| (to, v))
                }
                Op::Call { to, routine, arity } => self.call(routine, &r[to..to + arity]).map(|v| (to, v)),
                Op::JumpIfFalse(condition, _) if r[condition] != Value::FALSE => continue,
                Op::Jump(target) | Op::JumpIfFalse(_, target) => {
                    pc = target;
                    continue;
                }
                Op::Print(from) => Ok((from, print(r[from]))),
                Op::Throw(from) => Err(r[from]),
                Op::Return(from) => return Ok(r[from]),
            };
            match (result, instruction.handler) {
                (Ok((to, value)), _) => r[to] = value,
                (Err(thrown), Some(handler)) => (pc, r[handler.register]) = (handler.pc, thrown),
                (Err(thrown), None) => return Err(thrown),
            }
        }
    }
}

/// Gives the value back.
pub extern "C-unwind" fn print(value: Value) -> Value {
    if let Err(error) = writeln!(std::io::stdout(), "{value}") {
        eprintln!("tiny: cannot print: {error}");
        std::process::exit(1);
    }
    value
}

fn stack_pointer() -> usize {
    let local = 0u8;
    std::hint::black_box(&raw const local).addr()
}
