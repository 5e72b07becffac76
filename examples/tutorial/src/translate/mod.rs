//! Step 2: bytecode to IR.
//!
//! This needs no engine. A body reaches its host only through the names and the signature below.

mod exceptions;
mod guards;

use fettle::ir::{self, Block, Body, Builder, IntCondition, Signature, Type, Variable};

use crate::Step;
use crate::bytecode::{Op, Pc, Program, Register, Routine};
use crate::value::{Operator, Value};

pub use exceptions::EXCEPTION_TAG;
pub use guards::Guess;

/// Host functions. A dot keeps their names apart from a program's.
pub const APPLY: &str = "tiny.apply";
pub const PRINT: &str = "tiny.print";

/// Every routine takes the VM, its own index, and the address of its arguments.
pub fn signature() -> Signature {
    Signature::new(&[Type::I64; 3], &[Type::I64]).with_context(0)
}

/// `guesses` has one for each instruction.
pub fn translate(program: &Program, index: usize, step: Step, guesses: &[Guess]) -> fettle::Result<Body> {
    let routine = &program.routines[index];
    if step < Step::Exceptions && routine.code.iter().any(|instruction| instruction.handler.is_some()) {
        return Err(fettle::Error::host("`try` is not compiled before step 4"));
    }
    let mut b = Builder::new(routine.name.as_str(), signature());
    let registers = (0..routine.registers).map(|_| b.variable(Type::I64)).collect();
    let blocks = routine.code.iter().map(|_| b.block()).collect();
    let arguments = b.stack_slot(8 * routine.registers as u32, 8);
    let mut translator = Translator { b, program, routine, registers, blocks, arguments, pads: Vec::new() };
    translator.prologue();
    for (pc, &guess) in guesses.iter().enumerate() {
        translator.instruction(pc, if step < Step::Guards { Guess::Anything } else { guess });
    }
    translator.landing_pads();
    Ok(translator.b.finish()?)
}

struct Translator<'a> {
    b: Builder,
    program: &'a Program,
    routine: &'a Routine,
    registers: Vec<Variable>,
    /// One for each instruction.
    blocks: Vec<Block>,
    /// Where a call's arguments go.
    arguments: ir::Value,
    pads: Vec<exceptions::Pad>,
}

impl Translator<'_> {
    fn prologue(&mut self) {
        let too_deep = self.b.block();
        self.b.check_stack(0, too_deep);
        for index in 0..self.routine.arity {
            let argument = self.b.load(Type::I64, word(self.b.param(2), index));
            self.set(index, argument);
        }
        self.b.jump(self.blocks[0]);
        self.b.switch_to(too_deep);
        let error = self.constant(Value::STACK_OVERFLOW.0);
        self.throw(error, None);
    }

    fn instruction(&mut self, pc: Pc, guess: Guess) {
        self.b.switch_to(self.blocks[pc]);
        let (to, result) = match self.routine.code[pc].op {
            Op::Constant { to, value } => (to, self.constant(value.0)),
            Op::Move { to, from } => (to, self.get(from)),
            Op::Binary { to, operator, left, right } => {
                let operands = [self.get(left), self.get(right)];
                match guess {
                    Guess::Integers => (to, self.integer_operation(pc, operator, operands)),
                    Guess::Floats => (to, self.float_operation(pc, operator, operands)),
                    Guess::Anything => (to, self.generic_operation(pc, operator, operands)),
                }
            }
            Op::Call { to, routine, arity } => (to, self.call_routine(pc, routine, to..to + arity)),
            Op::Jump(target) => return self.b.jump(self.blocks[target]),
            Op::JumpIfFalse(condition, target) => {
                let (condition, falsehood) = (self.get(condition), self.constant(Value::FALSE.0));
                let is_false = self.b.icmp(IntCondition::Eq, condition, falsehood);
                return self.b.branch(is_false, self.blocks[target], self.blocks[pc + 1]);
            }
            Op::Print(from) => {
                let value = self.get(from);
                (from, self.call(pc, PRINT, &Signature::new(&[Type::I64], &[Type::I64]), &[value]))
            }
            Op::Throw(from) => {
                let (value, pad) = (self.get(from), self.pad(pc));
                return self.throw(value, pad);
            }
            Op::Return(from) => {
                let value = self.get(from);
                return self.b.ret(&[value]);
            }
        };
        self.set(to, result);
        self.b.jump(self.blocks[pc + 1]);
    }

    fn generic_operation(&mut self, pc: Pc, operator: Operator, [left, right]: [ir::Value; 2]) -> ir::Value {
        let signature = Signature::new(&[Type::I32, Type::I64, Type::I64], &[Type::I64]);
        let operator = self.b.int(Type::I32, operator as i64);
        self.call(pc, APPLY, &signature, &[operator, left, right])
    }

    fn call_routine(&mut self, pc: Pc, routine: usize, arguments: std::ops::Range<Register>) -> ir::Value {
        for (index, register) in arguments.enumerate() {
            let value = self.get(register);
            self.b.store(value, word(self.arguments, index));
        }
        let operands = [self.b.param(0), self.constant(routine as u64), self.arguments];
        self.call(pc, &self.program.routines[routine].name, &signature(), &operands)
    }

    fn get(&mut self, register: Register) -> ir::Value {
        self.b.get(self.registers[register])
    }

    fn set(&mut self, register: Register, value: ir::Value) {
        self.b.set(self.registers[register], value);
    }

    fn constant(&mut self, bits: u64) -> ir::Value {
        self.b.bits(Type::I64, bits)
    }
}

fn word(array: ir::Value, index: usize) -> ir::Address {
    ir::Address::new(array, 8 * index as i32)
}
