//! Turns source text into bytecode in one pass.

use crate::bytecode::{Handler, Instruction, Op, Pc, Program, Register, Routine};
use crate::value::{Operator, Value};

type Result<T> = std::result::Result<T, String>;

/// This bounds the parser's own recursion too, since each level of nesting takes a register.
const MAX_REGISTERS: usize = 250;

pub fn parse(source: &str) -> Result<Program> {
    let spaced = source.replace('(', " ( ").replace(')', " ) ");
    let mut parser = Parser::default();
    for (text, line) in spaced.lines().zip(1..) {
        let words = text.split_whitespace().take_while(|word| !word.starts_with(';'));
        parser.tokens.extend(words.map(|word| (word, line)));
    }
    // Names first, so that a routine can call one that follows it.
    parser.names = parser.tokens.windows(2).filter(|two| two[0].0 == "fn").map(|two| two[1].0).collect();
    let mut routines = Vec::new();
    while parser.position < parser.tokens.len() {
        routines.push(parser.routine(routines.len())?);
    }
    if let Some(&(end, index, _)) = parser.calls.iter().find(|call| routines[call.1].arity != call.2) {
        parser.position = end;
        return parser.error(&format!("`{}` has another number of parameters", routines[index].name));
    }
    let main = routines.iter().position(|routine| routine.name == "main" && routine.arity == 0);
    Ok(Program { main: main.ok_or("there is no `(fn main () ...)`")?, routines })
}

#[derive(Default)]
struct Parser<'a> {
    /// Each with its line.
    tokens: Vec<(&'a str, usize)>,
    position: usize,
    names: Vec<&'a str>,
    /// Where each call ends, its routine, and its number of arguments.
    calls: Vec<(usize, usize, usize)>,
    routine: Routine,
    scope: Vec<(&'a str, Register)>,
}

impl<'a> Parser<'a> {
    fn routine(&mut self, index: usize) -> Result<Routine> {
        self.expect("(").and_then(|()| self.expect("fn"))?;
        self.routine.name = self.name()?.into();
        if self.names[..index].contains(&self.routine.name.as_str()) {
            return self.error("a second function of this name");
        }
        self.expect("(")?;
        self.scope.clear();
        while !self.accept(")") {
            self.name().map(|name| self.scope.push((name, self.scope.len())))?;
        }
        self.routine.arity = self.scope.len();
        self.sequence(self.routine.arity)?;
        self.emit(Op::Return(self.routine.arity));
        Ok(std::mem::take(&mut self.routine))
    }

    /// One expression or more, and the closing parenthesis.
    fn sequence(&mut self, to: Register) -> Result<()> {
        self.expression(to)?;
        while !self.accept(")") {
            self.expression(to)?;
        }
        Ok(())
    }

    /// Leaves the value in `to`, and may use the registers above that.
    fn expression(&mut self, to: Register) -> Result<()> {
        self.routine.registers = self.routine.registers.max(to + 1);
        let op = match self.next()? {
            _ if to >= MAX_REGISTERS => return self.error("too many values at once"),
            "(" => Op::Move { to, from: self.form(to + 1).map(|()| to + 1)? },
            word => match Value::parse(word) {
                Some(value) => Op::Constant { to, value },
                None => Op::Move { to, from: self.variable(word)? },
            },
        };
        self.emit(op);
        Ok(())
    }

    /// What follows an opening parenthesis.
    fn form(&mut self, to: Register) -> Result<()> {
        self.routine.registers = self.routine.registers.max(to + 1);
        let (head, start) = (self.next()?, self.routine.code.len());
        if let Some(operator) = Operator::parse(head) {
            self.expression(to).and_then(|()| self.expression(to + 1))?;
            self.emit(Op::Binary { to, operator, left: to, right: to + 1 });
            return self.expect(")");
        }
        match head {
            "do" => return self.sequence(to),
            "let" => {
                let name = self.name()?;
                return self.expression(to).and_then(|()| self.scoped_sequence(name, to));
            }
            "set" => {
                let variable = self.next().and_then(|name| self.variable(name))?;
                self.expression(to).map(|()| self.emit(Op::Move { to: variable, from: to }))?;
            }
            "print" => _ = self.expression(to).map(|()| self.emit(Op::Print(to)))?,
            "throw" => _ = self.expression(to).map(|()| self.emit(Op::Throw(to)))?,
            "if" => {
                let to_else = self.expression(to).map(|()| self.emit(Op::JumpIfFalse(to, 0)))?;
                let to_end = self.expression(to).map(|()| self.emit(Op::Jump(0)))?;
                self.land(to_else);
                self.expression(to).map(|()| self.land(to_end))?;
            }
            "while" => {
                let to_end = self.expression(to).map(|()| self.emit(Op::JumpIfFalse(to, 0)))?;
                self.sequence(to).map(|()| self.emit(Op::Jump(start)))?;
                self.land(to_end);
                return Ok(());
            }
            "try" => {
                let to_end = self.expression(to).map(|()| self.emit(Op::Jump(0)))?;
                for inner in &mut self.routine.code[start..to_end] {
                    inner.handler.get_or_insert(Handler { pc: to_end + 1, register: to });
                }
                let name = self.expect("catch").and_then(|()| self.name())?;
                return self.scoped_sequence(name, to).map(|()| self.land(to_end));
            }
            _ => return self.call(head, to),
        }
        self.expect(")")
    }

    /// A sequence in which the value of `to` has a name.
    fn scoped_sequence(&mut self, name: &'a str, to: Register) -> Result<()> {
        self.scope.push((name, to));
        self.sequence(to + 1)?;
        self.scope.pop();
        self.emit(Op::Move { to, from: to + 1 });
        Ok(())
    }

    fn call(&mut self, name: &str, to: Register) -> Result<()> {
        let Some(routine) = self.names.iter().position(|&known| known == name) else {
            return self.error(&format!("no function is named `{name}`"));
        };
        let mut arity = 0;
        while !self.accept(")") {
            self.expression(to + arity).map(|()| arity += 1)?;
        }
        self.calls.push((self.position, routine, arity));
        self.emit(Op::Call { to, routine, arity });
        Ok(())
    }

    fn variable(&self, name: &str) -> Result<Register> {
        let found = self.scope.iter().rfind(|variable| variable.0 == name);
        found.map_or_else(|| self.error(&format!("`{name}` is no value")), |variable| Ok(variable.1))
    }

    fn name(&mut self) -> Result<&'a str> {
        let word = self.next()?;
        let is_name = word.starts_with(char::is_alphabetic) && !word.contains('.') && word != "fn";
        if is_name { Ok(word) } else { self.error(&format!("`{word}` is no name")) }
    }

    fn next(&mut self) -> Result<&'a str> {
        let Some(&(word, _)) = self.tokens.get(self.position) else { return self.error("unexpected end") };
        self.position += 1;
        Ok(word)
    }

    fn accept(&mut self, word: &str) -> bool {
        let is_next = self.tokens.get(self.position).is_some_and(|next| next.0 == word);
        self.position += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, word: &str) -> Result<()> {
        if self.next()? == word { Ok(()) } else { self.error(&format!("expected `{word}`")) }
    }

    fn error<T>(&self, message: &str) -> Result<T> {
        Err(format!("line {}: {message}", self.tokens[self.position - 1].1))
    }

    fn emit(&mut self, op: Op) -> Pc {
        self.routine.code.push(Instruction { op, handler: None });
        self.routine.code.len() - 1
    }

    /// Aims an earlier jump at the next instruction.
    fn land(&mut self, jump: Pc) {
        let here = self.routine.code.len();
        if let Op::Jump(target) | Op::JumpIfFalse(_, target) = &mut self.routine.code[jump].op {
            *target = here;
        }
    }
}
