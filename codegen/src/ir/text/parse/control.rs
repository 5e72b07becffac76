//! Branches, calls, traps and exceptions.

use super::body::BodyParser;
use super::lexer::{Kind, Result};
use super::operand::{Operands, Target, Values};
use crate::ir::text::TRAP_NAMES;
use crate::ir::{Case, Clause, Opcode, Param, Signature, TrapCode, Type, Value};

impl BodyParser<'_> {
    /// Reads what follows the listed operands, and gives the first result.
    pub(super) fn control(&mut self, opcode: Opcode, operands: &[Value]) -> Result<Option<Value>> {
        match opcode {
            Opcode::Call | Opcode::TailCall | Opcode::Invoke => return self.call(opcode),
            Opcode::LandingPad => return self.landing_pad().map(Some),
            Opcode::Switch | Opcode::IndirectBranch => self.table(opcode, operands[0])?,
            Opcode::Return => self.ret()?,
            Opcode::Jump => {
                let target = self.target()?;
                self.builder.jump(target.call());
            }
            Opcode::Branch => {
                let (if_true, if_false) = (self.target_after(",")?, self.target_after(",")?);
                self.builder.branch(operands[0], if_true.call(), if_false.call());
            }
            Opcode::Trap => {
                let code = self.trap_code()?;
                self.builder.trap(code);
            }
            Opcode::TrapIf => {
                self.lexer.expect(",")?;
                let code = self.trap_code()?;
                self.builder.trap_if(operands[0], code);
            }
            Opcode::Throw => {
                let unwind = self.lexer.eat("unwind")?.then(|| self.target()).transpose()?;
                self.builder.throw(operands[0], operands[1], unwind.as_ref().map(Target::call));
            }
            Opcode::Resume => self.builder.resume(operands[0]),
            _ => self.builder.unreachable(),
        }
        Ok(None)
    }

    pub(super) fn target_after(&mut self, separator: &str) -> Result<Target> {
        self.lexer.expect(separator)?;
        self.target()
    }

    fn ret(&mut self) -> Result<()> {
        let mut operands = Operands::new();
        while if operands.is_empty() { !self.lexer.at_line_end() } else { self.lexer.eat(",")? } {
            operands.push(self.operand()?);
        }
        let results = self.header.signature.results();
        let values = self.values(&operands, |_, index| results.get(index).map(Param::ty))?;
        self.builder.ret(&values);
        Ok(())
    }

    fn trap_code(&mut self) -> Result<TrapCode> {
        if let Some(&(_, code)) = TRAP_NAMES.iter().find(|(name, _)| self.lexer.is(name)) {
            self.lexer.advance()?;
            Ok(code)
        } else if self.lexer.eat("user")? {
            self.lexer.integer("a trap code").map(TrapCode::user)
        } else {
            self.lexer.integer("a trap code such as `overflow` or `user 1`").map(TrapCode::from_number)
        }
    }

    /// Reads `{ default: edge, 1, 2: edge }`, where each entry is one edge.
    fn table(&mut self, opcode: Opcode, value: Value) -> Result<()> {
        let ty = self.builder.type_of(value).filter(|ty| ty.is_int()).unwrap_or(Type::I64);
        let open = self.lexer.token.offset;
        self.lexer.expect("{")?;
        self.lexer.skip_newlines()?;
        let (mut targets, mut cases, mut default) = (Vec::new(), Vec::new(), None);
        while !self.lexer.eat("}")? {
            let edge = targets.len() as u32;
            loop {
                if opcode == Opcode::Switch && default.is_none() && self.lexer.eat("default")? {
                    default = Some(edge);
                } else {
                    let literal = self.lexer.literal()?;
                    cases.push(Case { value: self.lexer.bits(literal, ty)?, edge });
                }
                if !self.lexer.eat(",")? {
                    break;
                }
                self.lexer.skip_newlines()?;
            }
            targets.push(self.target_after(":")?);
            if self.lexer.eat(",")? { self.lexer.skip_newlines() } else { self.lexer.end_line() }?;
        }
        if opcode == Opcode::Switch {
            let default = default.ok_or_else(|| self.lexer.error(open, "a `switch` needs a `default`"))?;
            targets[..=default as usize].rotate_right(1);
            for case in cases.iter_mut().filter(|case| case.edge <= default) {
                case.edge = (case.edge + 1) % (default + 1);
            }
        }
        let targets: Vec<_> = targets.iter().map(Target::call).collect();
        self.builder.branch_table(opcode, value, &targets, cases);
        Ok(())
    }

    fn call(&mut self, opcode: Opcode) -> Result<Option<Value>> {
        let (callee, signature, args) = self.callee_and_arguments()?;
        let results = match opcode {
            Opcode::TailCall => {
                self.builder.tail_call(callee, &signature, &args);
                return Ok(None);
            }
            Opcode::Invoke => {
                let offset = self.lexer.token.offset;
                let (normal, unwind) = (self.target_after("to")?, self.target_after("unwind")?);
                if !normal.1.is_empty() {
                    return Err(self
                        .lexer
                        .error(offset, "the edge by which an `invoke` returns takes no arguments"));
                }
                self.builder.invoke_to(callee, &signature, &args, normal.0, unwind.call())
            }
            _ if self.lexer.eat("returns_twice")? => {
                self.builder.call_returning_twice(callee, &signature, &args)
            }
            _ if self.lexer.eat("no_collection")? => {
                self.builder.call_without_collection(callee, &signature, &args)
            }
            _ => self.builder.call(callee, &signature, &args),
        };
        Ok(results.first().copied())
    }

    fn callee_and_arguments(&mut self) -> Result<(Value, Signature, Values)> {
        let token = self.lexer.token;
        let callee = self.operand()?;
        let callee = self.value(callee, Some(Type::I64))?;
        let operands = self.operand_list()?;
        let declared = match token.kind {
            _ if self.lexer.eat("as")? => Some(self.lexer.signature(None)?),
            Kind::Global => self.globals.find(&self.lexer, token)?.1.signature.clone(),
            _ => None,
        };
        let Some(mut signature) = declared else {
            let message = "the callee's signature is not declared; add one, as in `as (i64) -> i32`";
            return Err(self.lexer.error(token.offset, message));
        };

        let listed = signature.params().len();
        let is_open = signature.fixed_params() == Some(listed) && operands.len() > listed;
        let (fixed, extra) = operands.split_at(if is_open { listed } else { operands.len() });
        let mut args = self.values(fixed, |_, index| signature.params().get(index).map(Param::ty))?;
        for &operand in extra {
            let value = self.value(operand, None)?;
            signature.push_param(self.builder.type_of(value).unwrap_or(Type::I64).into());
            args.push(value);
        }
        Ok((callee, signature, args))
    }

    fn landing_pad(&mut self) -> Result<Value> {
        let mut clauses = Vec::new();
        while clauses.is_empty() || self.lexer.eat(",")? {
            clauses.push(if self.lexer.eat("cleanup")? {
                Clause::Cleanup
            } else if self.lexer.eat("catch")? {
                Clause::Catch(self.tag()?)
            } else if self.lexer.eat("filter")? {
                let mut tags = Vec::new();
                self.list(|parser| parser.tag().map(|tag| tags.push(tag)))?;
                Clause::Filter(tags)
            } else {
                return Err(self.lexer.expected("`catch`, `filter` or `cleanup`"));
            });
        }
        Ok(self.builder.landing_pad(&clauses).0)
    }
}
