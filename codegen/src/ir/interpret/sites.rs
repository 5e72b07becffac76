//! Exits, inline caches, polls and extra entries, and the host that they ask.
//!
//! The instructions are run as they are described, with no help from their expansion. Code that has been
//! expanded runs too, on records that [`Interpreter::add_records`] keeps as an engine would.

use std::rc::Rc;
use std::sync::Arc;

use super::{Callee, Finished, Interpreter, Memory, Stop, undefined};
use crate::entity::Entity;
use crate::ir::{Function, Name, Position, SITE_LAYOUT, SITES_SYMBOL, Site, TrapCode, Type, Value};

const WORD_BYTES: u32 = 8;

/// The host's part in what an instruction means. The defaults are the engine's. A handler throws by returning
/// [`Stop::Exception`].
#[allow(unused_variables)]
pub trait Host {
    /// The results of the function that takes an exit, or none if there is no handler.
    fn exit(&self, memory: &mut Memory, exit: &TakenExit<'_>) -> Option<Result<Vec<u64>, Stop>> {
        None
    }

    /// The function to which linkable exits of this number are linked now.
    fn link(&self, id: u32) -> Option<Name> {
        None
    }

    /// The value for a key. A cache may keep it or ask again, so it must always be the same.
    fn cache_miss(&self, memory: &mut Memory, id: u32, key: u64) -> Option<Result<u64, Stop>> {
        None
    }

    /// Handles a poll that found its flag set.
    fn poll(&self, memory: &mut Memory, context: u64) -> Result<(), Stop> {
        Ok(())
    }

    /// Whether an assumption holds now.
    fn is_valid(&self, assumption: &str) -> bool {
        true
    }

    /// What the collector has made of an embedded `ref`. It must not change while the interpreter is in use.
    fn embedded(&self, bits: u64) -> u64 {
        bits
    }
}

impl Host for () {}

/// What an exit's handler gets.
#[derive(Debug)]
pub struct TakenExit<'a> {
    /// The host's number for the exit.
    pub id: u32,
    /// The function's context argument, or 0.
    pub context: u64,
    /// The type and the bits of each value.
    pub values: &'a [(Type, u64)],
    /// The types of the function's results.
    pub results: &'a [Type],
}

/// The name under which [`Interpreter::add_records`] puts the records of a function's sites.
pub fn records_name(function: &str) -> Name {
    format!("{SITES_SYMBOL}.{function}").into()
}

impl Interpreter {
    /// Replaces the host, which at first has only defaults.
    pub fn set_host(&mut self, host: Rc<dyn Host>) {
        self.host = host;
    }

    /// Gives a name to an extra entry of a function that the unit defines.
    pub fn define_entry(&mut self, function: &str, id: u32, name: &str) -> Result<(), Stop> {
        let function = self.defined(function)?;
        let is_wanted = |site: &Site| matches!(*site, Site::Entry { id: other, .. } if other == id);
        let Some(site) = function.sites().iter().position(is_wanted) else {
            return undefined(format!("{:?} has no entry {id}", function.name()));
        };
        self.add_callee(name, Callee::Entry(function, site));
        Ok(())
    }

    /// Makes the records that the expansion of a function refers to, once the host is set.
    pub fn add_records(&mut self, function: &Arc<Function>) -> Result<(), Stop> {
        let size = function.sites().len() as u64 * SITE_LAYOUT.size as u64;
        let records = self.memory.allocate(size, WORD_BYTES)?;
        self.memory.fill(records, 0, size)?;
        self.addresses.insert(records_name(function.name()), records);
        for (index, site) in function.sites().iter().enumerate() {
            let (record, handler) =
                (records + index as u64 * SITE_LAYOUT.size as u64, self.memory.unique_address());
            self.callees.insert(handler, Callee::Handler(Arc::clone(function), index));
            self.memory.set_word(field(record, SITE_LAYOUT.handler), handler)?;
            let word = field(record, SITE_LAYOUT.word);
            match *site {
                Site::Embedded(bits) => self.memory.set_word(word, self.host.embedded(bits))?,
                Site::Exit { id, is_linkable: true, .. } => self.links.push((word, id)),
                _ => {}
            }
        }
        self.update_links()
    }

    /// Runs an `exit`, an `inline_cache`, an `embedded` or an `entry`.
    pub(super) fn visit_site(
        &mut self,
        function: &Function,
        inst: Value,
        operands: &[u128],
    ) -> Result<Finished, Stop> {
        let index = function.site_index(inst);
        let results = match &function.sites()[index] {
            Site::Exit { id, types, is_linkable, .. } => {
                let values = &operands[1..];
                if let Some(target) = self.host.link(*id).filter(|_| *is_linkable) {
                    let signature = function.signature().for_link(types);
                    return self.call_address(self.symbol(&target)?, &signature, values, true);
                }
                let values = values.iter().map(|&bits| bits as u64).collect();
                let results = self.ask_exit_handler(function, index, self.context(), values);
                return self.finish_host_call(results.map(widened), true);
            }
            &Site::InlineCache(id) => self.ask_miss_handler(id, operands[0] as u64).map(|it| vec![it.into()]),
            &Site::Embedded(bits) => Ok(vec![self.host.embedded(bits).into()]),
            Site::Entry { types, .. } => Ok(match &self.frame().entered {
                Some((site, values)) if *site == index => [&[1], &values[..]].concat(),
                _ => vec![0; 1 + types.len()],
            }),
            Site::Poll => unreachable!("a poll does not name its site"),
        };
        self.finish_host_call(results, false)
    }

    pub(super) fn poll(&mut self, flag_offset: i32) -> Result<Finished, Stop> {
        let context = self.context();
        let is_set = self.memory.load(field(context, flag_offset), Type::I32.bytes())? != 0;
        let outcome = if is_set { self.host.poll(&mut self.memory, context) } else { Ok(()) };
        self.finish_host_call(outcome.map(|()| Vec::new()), false)
    }

    /// What a record's handler does for expanded code.
    pub(super) fn handle(&mut self, function: &Function, index: usize, args: &[u128]) -> Result<u64, Stop> {
        let [record, context, argument] = std::array::from_fn(|index| args[index] as u64);
        match &function.sites()[index] {
            Site::Exit { types, .. } => {
                if self.memory.word(argument)? != record {
                    return undefined("an exit's buffer does not start with its record");
                }
                let words = (argument..).step_by(WORD_BYTES as usize).skip(1);
                let values = words.clone().take(types.len()).map(|address| self.memory.word(address));
                let values = values.collect::<Result<_, _>>()?;
                let results = self.ask_exit_handler(function, index, context, values)?;
                words.zip(results).try_for_each(|(address, bits)| self.memory.set_word(address, bits))?;
                Ok(0)
            }
            &Site::InlineCache(id) => {
                let (value, first) = (self.ask_miss_handler(id, argument)?, field(record, SITE_LAYOUT.word));
                if self.memory.word(first)? == 0 {
                    let pair = self.memory.allocate(2 * u64::from(WORD_BYTES), WORD_BYTES)?;
                    self.memory.store(
                        pair,
                        2 * WORD_BYTES,
                        u128::from(value) << 64 | u128::from(argument),
                    )?;
                    self.memory.set_word(first, pair)?;
                }
                Ok(value)
            }
            Site::Poll => self.host.poll(&mut self.memory, context).map(|()| 0),
            Site::Embedded(_) | Site::Entry { .. } => undefined("the site has no handler"),
        }
    }

    /// Brings the records up to date, whenever the host has run.
    pub(super) fn update_links(&mut self) -> Result<(), Stop> {
        for &(word, id) in &self.links {
            let target = self.host.link(id).map_or(Ok(0), |name| self.symbol(&name))?;
            self.memory.set_word(word, target)?;
        }
        Ok(())
    }

    /// The running function's context argument, or 0.
    pub(super) fn context(&self) -> u64 {
        let frame = self.frame();
        frame.function.signature().context().map_or(0, |index| frame.values[Value::new(index)] as u64)
    }

    fn ask_exit_handler(
        &mut self,
        function: &Function,
        index: usize,
        context: u64,
        values: Vec<u64>,
    ) -> Result<Vec<u64>, Stop> {
        let Site::Exit { id, ref types, position, .. } = function.sites()[index] else {
            unreachable!("the site is an exit's")
        };
        let values: Vec<_> = types.iter().copied().zip(values).collect();
        let results: Vec<_> = function.signature().results().iter().map(|result| result.ty()).collect();
        let exit = TakenExit { id, context, values: &values, results: &results };
        let bits = self.host.exit(&mut self.memory, &exit).unwrap_or_else(|| unhandled(position))?;
        Ok(results.iter().zip(bits).map(|(ty, bits)| ty.truncate(bits)).collect())
    }

    fn ask_miss_handler(&mut self, id: u32, key: u64) -> Result<u64, Stop> {
        self.host.cache_miss(&mut self.memory, id, key).unwrap_or_else(|| unhandled(Position::default()))
    }
}

fn unhandled<T>(position: Position) -> Result<T, Stop> {
    Err(Stop::Trap(TrapCode::NO_HANDLER, position))
}

fn widened(words: Vec<u64>) -> Vec<u128> {
    words.into_iter().map(u128::from).collect()
}

fn field(base: u64, offset: i32) -> u64 {
    base.wrapping_add_signed(offset.into())
}
