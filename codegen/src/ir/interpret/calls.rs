//! Calls, returns and exceptions. Frames are a list, so the program's depth is not the host's.

use std::sync::Arc;

use super::{Callee, Finished, Frame, Interpreter, Stop, undefined};
use crate::entity::{Entity, EntityVec};
use crate::ir::{Block, Clause, Function, Opcode, Param, Personality, Signature, Site, Tag, TagId, Value};

/// A variadic argument is kept as a byte for its type, then its eight bytes.
pub(super) const VARIADIC_CELL: u64 = 9;
const MAX_STACKED_VALUES: usize = 1 << 24;

pub(super) fn selector(tag: TagId) -> u64 {
    tag.index() as u64 + 1
}

impl Interpreter {
    pub(super) fn call_address(
        &mut self,
        address: u64,
        signature: &Signature,
        args: &[u128],
        is_tail: bool,
    ) -> Result<Finished, Stop> {
        let outcome = match self.callees.get_mut(&address) {
            None => return undefined("the callee is no function that is defined or bound"),
            Some(Callee::Host(function)) => function(&mut self.memory, args),
            Some(Callee::Handler(function, site)) => {
                let (function, site) = (Arc::clone(function), *site);
                self.handle(&function, site, args).map(|word| vec![word.into()])
            }
            Some(Callee::Defined(function)) => {
                let function = Arc::clone(function);
                let frame = self.new_frame(function, signature, args)?;
                return Ok(self.push_frame(frame, is_tail));
            }
            Some(Callee::Entry(function, site)) => {
                let (function, site) = (Arc::clone(function), *site);
                let frame = self.entered_frame(function, site, signature, args)?;
                return Ok(self.push_frame(frame, is_tail));
            }
        };
        if let Some(results) = outcome.as_ref().ok().filter(|it| it.len() != signature.results().len()) {
            return undefined(format!("a host function gave {} results for {signature}", results.len()));
        }
        self.finish_host_call(outcome, is_tail)
    }

    pub(super) fn finish_host_call(
        &mut self,
        outcome: Result<Vec<u128>, Stop>,
        is_tail: bool,
    ) -> Result<Finished, Stop> {
        self.update_links()?;
        match outcome {
            Ok(results) if is_tail => self.leave(&results),
            Ok(results) => Ok(self.deliver(&results)),
            Err(Stop::Exception(tag, payload)) => self.throw(tag, payload),
            Err(stop) => Err(stop),
        }
    }

    /// The new frame has copied its structs by now, so a tail call can free the frame that may hold them.
    fn push_frame(&mut self, frame: Frame, is_tail: bool) -> Finished {
        if is_tail {
            self.pop_frame();
        }
        self.frames.push(frame);
        None
    }

    fn entered_frame(
        &mut self,
        function: Arc<Function>,
        site: usize,
        call: &Signature,
        args: &[u128],
    ) -> Result<Frame, Stop> {
        let Site::Entry { types, .. } = &function.sites()[site] else {
            unreachable!("the site is an entry's")
        };
        let (own, whole) = (function.signature().clone(), function.signature().for_entry(types));
        if !agree(call, &whole) {
            return undefined(format!(
                "an entry of {:?} is {whole}, and is called as {call}",
                function.name()
            ));
        }
        let (args, values) = args.split_at(own.params().len());
        Ok(Frame { entered: Some((site, values.to_vec())), ..self.new_frame(function, &own, args)? })
    }

    pub(super) fn new_frame(
        &mut self,
        function: Arc<Function>,
        call: &Signature,
        args: &[u128],
    ) -> Result<Frame, Stop> {
        let own = function.signature();
        if !agree(call, own) {
            return undefined(format!("{:?} is {own}, and is called as {call}", function.name()));
        }
        if self.stacked_values + function.value_count() > MAX_STACKED_VALUES {
            return Err(Stop::Exhausted("stack"));
        }
        let slots = function.slots().iter().map(|slot| self.memory.allocate(slot.size.into(), slot.align));
        let slots: Vec<u64> = slots.collect::<Result<_, _>>()?;
        let mut objects = slots.clone();
        let mut values = EntityVec::filled(function.value_count(), 0);
        for (index, (param, &arg)) in own.params().iter().zip(args).enumerate() {
            values[Value::new(index)] = match param {
                Param::Struct(layout) => {
                    let copy = self.memory.allocate(layout.size().into(), layout.align())?;
                    objects.push(copy);
                    self.memory.copy(copy, arg as u64, layout.size().into()).map(|()| copy.into())?
                }
                _ => arg & u128::MAX >> (128 - param.ty().bits()),
            };
        }
        let fixed = own.params().len();
        let variadic_arguments = self.memory.allocate((args.len() - fixed) as u64 * VARIADIC_CELL, 1)?;
        objects.push(variadic_arguments);
        for (index, (param, &arg)) in call.params()[fixed..].iter().zip(&args[fixed..]).enumerate() {
            let ty = if let Param::Value(ty) = param { *ty as u8 } else { u8::MAX };
            let cell = variadic_arguments + index as u64 * VARIADIC_CELL;
            self.memory.store(cell, VARIADIC_CELL as u32, arg << 8 | u128::from(ty))?;
        }
        self.stacked_values += values.len();
        let (block, dynamic) = (Function::ENTRY, Vec::new());
        Ok(Frame {
            function,
            values,
            block,
            index: 0,
            slots,
            objects,
            dynamic,
            variadic_arguments,
            entered: None,
        })
    }

    pub(super) fn pop_frame(&mut self) {
        if let Some(frame) = self.frames.pop() {
            self.stacked_values -= frame.values.len();
            frame.objects.iter().chain(&frame.dynamic).for_each(|&address| self.memory.free(address));
        }
    }

    pub(super) fn leave(&mut self, results: &[u128]) -> Result<Finished, Stop> {
        self.pop_frame();
        Ok(self.deliver(results))
    }

    fn deliver(&mut self, results: &[u128]) -> Finished {
        let Some(caller) = self.frames.last_mut() else { return Some(results.to_vec()) };
        caller.complete(results);
        None
    }

    pub(super) fn throw(&mut self, tag: u64, payload: u64) -> Result<Finished, Stop> {
        let exception = self.memory.unique_address();
        self.exceptions.insert(exception, (tag, payload));
        self.unwind(exception)
    }

    pub(super) fn exception(&self, address: u64) -> Result<(u64, u64), Stop> {
        self.exceptions
            .get(&address)
            .map_or_else(|| undefined("the operand is no exception in flight"), |&it| Ok(it))
    }

    /// Leaves frames until a landing pad takes the exception. The host catches what none does, so
    /// cleanups always run, and a search phase would change nothing.
    pub(super) fn unwind(&mut self, exception: u64) -> Result<Finished, Stop> {
        let (tag, payload) = self.exception(exception)?;
        while let Some(frame) = self.frames.last() {
            let edges = frame.function.edges(frame.block);
            if let (Opcode::Invoke | Opcode::Throw, Some(edge)) = (frame.opcode(), edges.last())
                && let Some(selector) = self.select_clause(&frame.function, edge.target(), tag)?
            {
                self.take_edge(edges.len() - 1)?;
                self.frame_mut().complete(&[exception.into(), selector.into()]);
                return Ok(None);
            }
            self.pop_frame();
        }
        self.exceptions.remove(&exception);
        Err(Stop::Exception(tag, payload))
    }

    /// The selector with which an exception enters `pad`, if it does.
    fn select_clause(&self, function: &Function, pad: Block, thrown: u64) -> Result<Option<u64>, Stop> {
        if function.personality() != Some(&Personality::Fettle) {
            return undefined("only Fettle's own personality can be interpreted");
        }
        let clauses = function.clauses(function.insts(pad)[0]);
        for clause in clauses {
            let &Clause::Catch(tag) = clause else { continue };
            let matches = match function.tag(tag) {
                Tag::Any => true,
                Tag::Number(number) => *number == thrown,
                Tag::Symbol(name) => self.symbol(name)? == thrown,
            };
            if matches {
                return Ok(Some(selector(tag)));
            }
        }
        Ok(clauses.contains(&Clause::Cleanup).then_some(0))
    }
}

/// Whether a call passes and receives its values as the callee expects on every target.
fn agree(call: &Signature, callee: &Signature) -> bool {
    call.convention() == callee.convention()
        && call.fixed_params() == callee.fixed_params()
        && call.params().get(..call.fixed_params().unwrap_or(call.params().len())) == Some(callee.params())
        && call.results() == callee.results()
        && call.struct_result() == callee.struct_result()
}
