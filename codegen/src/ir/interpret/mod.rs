//! The reference interpreter: what each operation means, written to be plainly right.
//!
//! It is the oracle for compiled code, so it never guesses. Where the IR leaves a result open, as for an
//! access outside every object or a read of bytes that nothing wrote, it stops with [`Stop::Undefined`].
//! Its addresses are its own, and a program whose result depends on them cannot be compared.
//!
//! A value is a `u128` that holds its bits, zero-extended.

pub(crate) mod arithmetic;
mod calls;
mod effects;
mod link;
mod memory;
mod sites;

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use memory::Memory;
pub use sites::{Host, TakenExit, records_name};

use super::{Block, Constant, Format, Function, Name, Opcode, Position, TrapCode, Unit, Value};
use crate::SourceError;
use crate::entity::{Entity, EntityVec};

/// Why a call did not return.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Stop {
    /// An instruction at this position trapped.
    #[error("{0}")]
    Trap(TrapCode, Position),
    /// An exception with this tag and payload left the outermost function.
    #[error("uncaught exception with tag {0} and payload {1}")]
    Exception(u64, u64),
    /// The program did something that has no one meaning.
    #[error("undefined: {0}")]
    Undefined(String),
    /// The program used up its instructions, its stack or its memory.
    #[error("out of {0}")]
    Exhausted(&'static str),
}

fn undefined<T>(message: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Undefined(message.into()))
}

type HostFunction = Box<dyn FnMut(&mut Memory, &[u128]) -> Result<Vec<u128>, Stop>>;

enum Callee {
    Defined(Arc<Function>),
    /// A function, and the site of the extra entry through which it is called.
    Entry(Arc<Function>, usize),
    Host(HostFunction),
    /// The handler in the record of a function's site.
    Handler(Arc<Function>, usize),
}

/// Runs the functions of one unit, on one thread. Data keeps its contents between calls.
pub struct Interpreter {
    memory: Memory,
    addresses: FxHashMap<Name, u64>,
    callees: FxHashMap<u64, Callee>,
    frames: Vec<Frame>,
    /// How many values the frames hold together.
    stacked_values: usize,
    /// The tag and payload of each exception in flight, by its address.
    exceptions: FxHashMap<u64, (u64, u64)>,
    fuel: u64,
    host: Rc<dyn Host>,
    /// The address of the link in each record of a linkable exit, and the exit's number.
    links: Vec<(u64, u32)>,
}

struct Frame {
    function: Arc<Function>,
    values: EntityVec<Value, u128>,
    block: Block,
    /// The place in `block` of the instruction that is running.
    index: usize,
    slots: Vec<u64>,
    /// Objects that go with the frame: its slots, and its copies of arguments.
    objects: Vec<u64>,
    /// What `stack_alloc` gave and `stack_save` marked, in order.
    dynamic: Vec<u64>,
    variadic_arguments: u64,
    /// The site and the values of the extra entry through which the call came.
    entered: Option<(usize, Vec<u128>)>,
}

/// The results of the outermost function, once it has returned.
type Finished = Option<Vec<u128>>;

impl Interpreter {
    /// Lays out the unit's data. Constructors are not run.
    pub fn new(unit: &Unit) -> Result<Self, SourceError> {
        let mut interpreter = Self {
            memory: Memory::default(),
            addresses: FxHashMap::default(),
            callees: FxHashMap::default(),
            frames: Vec::new(),
            stacked_values: 0,
            exceptions: FxHashMap::default(),
            fuel: u64::MAX,
            host: Rc::new(()),
            links: Vec::new(),
        };
        interpreter.link(unit)?;
        Ok(interpreter)
    }

    /// Supplies an imported function. It throws by returning [`Stop::Exception`].
    pub fn bind(
        &mut self,
        name: &str,
        function: impl FnMut(&mut Memory, &[u128]) -> Result<Vec<u128>, Stop> + 'static,
    ) {
        self.add_callee(name, Callee::Host(Box::new(function)));
    }

    /// Allows this many more instructions. There is no limit at first.
    pub fn set_fuel(&mut self, instructions: u64) {
        self.fuel = instructions;
    }

    /// The address of a function or of data.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.addresses.get(name).copied()
    }

    /// The program's memory.
    pub fn memory(&mut self) -> &mut Memory {
        &mut self.memory
    }

    /// Calls a function that the unit defines.
    pub fn call(&mut self, name: &str, args: &[u128]) -> Result<Vec<u128>, Stop> {
        let result = self.run(self.defined(name)?, args);
        while !self.frames.is_empty() {
            self.pop_frame();
        }
        result
    }

    fn add_callee(&mut self, name: &str, callee: Callee) {
        let address = *self.addresses.entry(name.into()).or_insert_with(|| self.memory.unique_address());
        self.callees.insert(address, callee);
    }

    fn defined(&self, name: &str) -> Result<Arc<Function>, Stop> {
        match self.address_of(name).and_then(|address| self.callees.get(&address)) {
            Some(Callee::Defined(function)) => Ok(Arc::clone(function)),
            _ => undefined(format!("the unit defines no function {name:?}")),
        }
    }

    fn run(&mut self, function: Arc<Function>, args: &[u128]) -> Result<Vec<u128>, Stop> {
        let signature = function.signature().clone();
        if args.len() != signature.params().len() {
            return undefined(format!("{} arguments are passed to {signature}", args.len()));
        }
        let frame = self.new_frame(function, &signature, args)?;
        self.frames.push(frame);
        loop {
            self.fuel = self.fuel.checked_sub(1).ok_or(Stop::Exhausted("fuel"))?;
            match (self.step(), self.frames.last()) {
                (Ok(None), _) => {}
                (Ok(Some(results)), _) => return Ok(results),
                (Err(Stop::Undefined(cause)), Some(Frame { function, block, .. })) => {
                    return undefined(format!("in function {:?}, block {block}: {cause}", function.name()));
                }
                (Err(stop), _) => return Err(stop),
            }
        }
    }

    fn step(&mut self) -> Result<Finished, Stop> {
        let frame = self.frame();
        let (function, inst) = (Arc::clone(&frame.function), frame.inst());
        let operands: smallvec::SmallVec<[u128; 4]> =
            function.operands(inst).iter().map(|&operand| self.value(operand)).collect::<Result<_, _>>()?;
        let node = function.node(inst);
        let trap = |code| Err(Stop::Trap(code, function.position(inst)));
        let edge = match node.opcode() {
            Opcode::Call | Opcode::Invoke | Opcode::TailCall => {
                let (signature, is_tail) = (function.call_signature(inst), node.opcode() == Opcode::TailCall);
                return self.call_address(operands[0] as u64, signature, &operands[1..], is_tail);
            }
            Opcode::Exit | Opcode::InlineCache | Opcode::Embedded | Opcode::Entry => {
                return self.visit_site(&function, inst, &operands);
            }
            Opcode::Poll => return self.poll(node.offset()),
            Opcode::Assume => usize::from(!self.host.is_valid(function.symbol_name(node.symbol()))),
            Opcode::Return => return self.leave(&operands),
            Opcode::Throw => return self.throw(operands[0] as u64, operands[1] as u64),
            Opcode::Resume => return self.unwind(operands[0] as u64),
            Opcode::Unreachable => return undefined("control reached `unreachable`"),
            Opcode::Trap => return trap(node.trap_code()),
            Opcode::TrapIf if operands[0] != 0 => return trap(node.trap_code()),
            Opcode::Jump => 0,
            Opcode::Branch => usize::from(operands[0] == 0),
            Opcode::Switch | Opcode::IndirectBranch => {
                let cases = function.cases(inst);
                match cases.binary_search_by_key(&operands[0], |case| case.value.into()) {
                    Ok(found) => cases[found].edge as usize,
                    Err(_) if node.opcode() == Opcode::Switch => 0,
                    Err(_) => return undefined(format!("no target has the address {}", operands[0])),
                }
            }
            opcode if opcode.format() == Format::Division && operands[1] == 0 && !node.is_unchecked() => {
                return trap(TrapCode::DIVISION_BY_ZERO);
            }
            _ => {
                let results = self.operate(&function, inst, &operands)?;
                self.frame_mut().complete(&results);
                return Ok(None);
            }
        };
        self.take_edge(edge).map(|()| None)
    }

    fn take_edge(&mut self, index: usize) -> Result<(), Stop> {
        let frame = self.frame();
        let edge = frame.function.edges(frame.block)[index];
        let args = frame.function.edge_args(&edge).iter().map(|&arg| self.value(arg));
        let args: Vec<u128> = args.collect::<Result<_, _>>()?;
        self.frame_mut().enter(edge.target(), &args);
        Ok(())
    }

    fn value(&self, value: Value) -> Result<u128, Stop> {
        let frame = self.frame();
        Ok(u128::from(match frame.function.node(value).constant() {
            None => return Ok(frame.values[value]),
            Some(Constant::Bits(bits)) => bits,
            Some(Constant::Symbol(symbol, offset)) => {
                self.symbol(frame.function.symbol_name(symbol))?.wrapping_add_signed(offset)
            }
            Some(Constant::Slot(slot)) => frame.slots[slot.index()],
            Some(Constant::Selector(tag)) => calls::selector(tag),
        }))
    }

    fn symbol(&self, name: &str) -> Result<u64, Stop> {
        self.address_of(name).map_or_else(|| undefined(format!("nothing defines {name:?}")), Ok)
    }

    fn frame(&self) -> &Frame {
        self.frames.last().expect("an instruction runs in a frame")
    }

    fn frame_mut(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("an instruction runs in a frame")
    }
}

impl Frame {
    fn inst(&self) -> Value {
        self.function.insts(self.block)[self.index]
    }

    fn opcode(&self) -> Opcode {
        self.function.node(self.inst()).opcode()
    }

    fn enter(&mut self, block: Block, args: &[u128]) {
        (self.block, self.index) = (block, 0);
        self.function.params(block).iter().zip(args).for_each(|(&param, &arg)| self.values[param] = arg);
    }

    /// Gives the running instruction its results, and moves past it.
    fn complete(&mut self, results: &[u128]) {
        for (result, &bits) in self.function.results(self.inst()).zip(results) {
            self.values[result] = bits & u128::MAX >> (128 - self.function.ty(result).bits());
        }
        if self.opcode() == Opcode::Invoke {
            self.enter(self.function.edges(self.block)[0].target(), &[]);
        } else {
            self.index += 1;
        }
    }
}
