//! Random programs that end, and that have one result on every target and in the interpreter.
//!
//! A program's public functions take nothing and return an `i64`. Calling them in any order, any number of
//! times, gives results and traps that two implementations can compare; the last of them is a digest
//! of all writable data.
//!
//! Four rules keep a program well defined. Addresses are kept apart from numbers, and used only within
//! their objects. A NaN is made canonical before anything looks at its bits. Each backward edge spends
//! from a counter. A function calls only those made before it, and only while a bound on its running time
//! allows. So that a wrong value shows, values that nothing else uses are mixed into a hash.
//!
//! A program that [speculates](Options::with_speculation) needs the host in [`vm`].

mod arithmetic;
mod calls;
mod choices;
mod constants;
mod control;
mod function;
mod heap;
mod memory;
mod plan;
mod redundancy;
mod signatures;
mod speculation;
pub mod vm;

use std::sync::Arc;

pub use choices::{Choices, Seeded};

use self::function::{Generated, Generator};
use self::signatures::Interface;
use self::speculation::Sites;
use super::{
    Address, Body, Builder, DataDefinition, DataRelocation, Function, FunctionDefinition, Import, Linkage,
    Name, Signature, Type, Unit,
};
use crate::Source;

/// No call of a public function runs more instructions than this.
pub const MAX_STEPS: u64 = 1_000_000;

/// Data that every program has.
const MEMORY: &str = "memory";
const CONSTANTS: &str = "constants";
const THREAD_MEMORY: &str = "thread_memory";
/// A hash of what functions computed, which outlasts traps and tail calls.
const TRACE: &str = "trace";
/// A stack limit that is never reached, then one that always is, then what [`vm`] keeps.
const CONTEXT: &str = "context";
/// Where the objects of a program that speculates start out.
const HEAP: &str = "heap";
/// The address of each private function.
const FUNCTIONS: &str = "functions";
/// The block addresses up to `LABEL_COUNT`, the highest first, with zeros for some.
const LABELS: &str = "labels";
const LABEL_COUNT: i64 = 24;
const DATA_BYTES: u32 = 256;
const DATA_ALIGN: u32 = 64;

/// What a program may contain.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    exceptions: bool,
    speculation: bool,
    portable: bool,
}

impl Options {
    /// Allows throws, unwind edges and landing pads, under Fettle's own personality.
    #[must_use]
    pub fn with_exceptions(self, exceptions: bool) -> Self {
        Self { exceptions, ..self }
    }

    /// Allows guards, check points, inline caches, extra entries and polls, and makes `ref` values point to objects
    /// that a collector may move.
    #[must_use]
    pub fn with_speculation(self, speculation: bool) -> Self {
        Self { speculation, ..self }
    }

    /// Leaves out what needs a native stack: frame and return addresses, calls that return twice, and tail calls
    /// with variadic arguments.
    #[must_use]
    pub fn with_portable(self, portable: bool) -> Self {
        Self { portable, ..self }
    }
}

/// A function that later ones may call.
struct Callee {
    name: Name,
    interface: Interface,
    /// A bound on the instructions that one call runs.
    steps: u64,
}

/// Makes a program.
pub fn program(choices: &mut dyn Choices, options: Options) -> Unit {
    let (mut types, mut sites) = (choices.mix(Type::ALL), Sites::default());
    if options.speculation {
        types.extend(std::iter::repeat_n(Type::Ref, choices.pick(&[1, 3, 12])));
        sites.has_tags = choices.one_in(3);
    }
    let unit = Unit::new(Source::new("random", ""));
    let mut program = Program { choices, options, types, sites, callees: Vec::new(), unit };
    for index in 0..=program.choices.skewed(&[0, 2, 5]) {
        program.add_function(format!("f{index}").into());
    }
    let interface = Interface::from(test_signature());
    for index in 0..program.callees.len() {
        let function = program.generator(&format!("test{index}").into(), &interface).driver(index);
        define(&mut program.unit, Linkage::Public, function);
    }
    let Program { choices, sites, callees, mut unit, .. } = program;
    define(&mut unit, Linkage::Public, digest(options));
    unit.data = data(choices, &callees);
    if options.speculation {
        add_host(&mut unit, choices, sites.guards);
    }
    unit
}

struct Program<'a> {
    choices: &'a mut dyn Choices,
    options: Options,
    types: Vec<Type>,
    sites: Sites,
    callees: Vec<Callee>,
    unit: Unit,
}

impl Program<'_> {
    fn generator<'a>(&'a mut self, name: &Name, interface: &'a Interface) -> Generator<'a> {
        let Self { choices, options, types, sites, callees, .. } = self;
        Generator::new(*choices, *options, types, callees, sites, name, interface)
    }

    /// Adds a function, those that its exits are linked to, and its extra entries.
    fn add_function(&mut self, name: Name) {
        let interface = signatures::interface(self.choices, self.options, &self.types, &self.callees);
        let Generated { function, mut steps, exits, entries } = self.generator(&name, &interface).body();
        define(&mut self.unit, Linkage::Private, function);
        let mut link_steps = 0;
        for (id, types) in exits.into_iter().filter(|(id, _)| id & vm::EXIT_IS_LINKABLE != 0) {
            let link = Interface::from(interface.signature.for_link(&types));
            let target = self.generator(&vm::link_name(id), &link).link_target();
            link_steps = link_steps.max(target.steps);
            define(&mut self.unit, Linkage::Private, target.function);
        }
        steps += link_steps;
        for (id, types) in entries {
            let (name, interface) = (vm::entry_name(&name, id), interface.signature.for_entry(&types).into());
            self.unit.imports.push(import(&name));
            self.callees.push(Callee { name, interface, steps });
        }
        self.callees.push(Callee { name, interface, steps });
    }
}

fn import(name: &str) -> Import {
    Import { name: name.into(), weak: false, thread_local: false, origin: 0 }
}

fn test_signature() -> Signature {
    Signature::new(&[], &[Type::I64])
}

fn define(unit: &mut Unit, linkage: Linkage, function: Function) {
    let (name, signature) = (function.name().clone(), function.signature().clone());
    unit.functions.push(FunctionDefinition {
        name,
        linkage,
        signature,
        body: Body::Ready(Arc::new(function)),
        origin: 0,
    });
}

fn finish(builder: Builder) -> Function {
    builder.finish().unwrap_or_else(|error| panic!("the generator made invalid IR: {error}"))
}

fn digest(options: Options) -> Function {
    let mut b = Builder::new("digest", test_signature());
    let (shared, own, trace) = (b.address_of(MEMORY), b.thread_local(THREAD_MEMORY), b.address_of(TRACE));
    let (body, exit) = (b.block(), b.block());
    let (offset, old) = (b.block_param(body, Type::I64), b.block_param(body, Type::I64));
    let mut start = [b.int(Type::I64, DATA_BYTES.into()), b.load(Type::I64, trace)];
    if options.speculation {
        let survey = b.address_of(vm::SURVEY);
        let heap = b.call(survey, &test_signature(), &[])[0];
        start[1] = function::mix(&mut b, start[1], heap);
    }
    b.jump((body, &start));
    b.switch_to(body);
    let hash = [shared, own].into_iter().fold(old, |hash, base| {
        let word = b.load(Type::I64, Address::new(base, -8).with_index(offset, 0));
        function::mix(&mut b, hash, word)
    });
    let step = b.int(Type::I64, 8);
    let next = b.sub(offset, step);
    b.branch(next, (body, &[next, hash]), exit);
    b.switch_to(exit);
    b.ret(&[hash]);
    finish(b)
}

fn object(name: &str, writable: bool, bytes: Vec<u8>) -> DataDefinition {
    DataDefinition {
        name: name.into(),
        linkage: Linkage::Private,
        size: bytes.len() as u64,
        align: DATA_ALIGN,
        writable,
        thread_local: name == THREAD_MEMORY,
        bytes,
        relocations: Vec::new(),
        origin: 0,
    }
}

fn pointer(offset: u64, target: &str, addend: u64) -> DataRelocation {
    DataRelocation { offset, width: 8, target: target.into(), relative_to: None, addend: addend as i64 }
}

/// A branch through the table may list a target that the table lacks, which leaves an edge that no case takes.
fn is_in_labels(address: i64) -> bool {
    address <= LABEL_COUNT && address % 3 != 0
}

fn data(choices: &mut dyn Choices, callees: &[Callee]) -> Vec<DataDefinition> {
    let mut contents = || {
        let word = |choices: &mut dyn Choices| match choices.up_to(3) {
            0 => constants::bits(choices, Type::I64),
            1 => constants::bits(choices, Type::F64),
            2 => constants::bits(choices, Type::I32) | constants::bits(choices, Type::F32) << 32,
            _ => choices.bits(),
        };
        (0..DATA_BYTES / 8).flat_map(|_| word(choices).to_le_bytes()).collect()
    };
    let relocations =
        callees.iter().zip(0..).map(|(callee, index)| pointer(8 * index, &callee.name, 0)).collect();
    let labels = (1..=LABEL_COUNT).rev().map(|address| if is_in_labels(address) { address } else { 0 });
    vec![
        object(MEMORY, true, contents()),
        object(CONSTANTS, false, contents()),
        object(THREAD_MEMORY, true, contents()),
        object(TRACE, true, vec![0; 8]),
        object(CONTEXT, false, [[0; 8], [0xff; 8]].concat()),
        object(LABELS, false, labels.flat_map(i64::to_le_bytes).collect()),
        DataDefinition { relocations, ..object(FUNCTIONS, false, vec![0; 8 * callees.len()]) },
    ]
}

/// Adds the names and the data that a program shares with its host.
fn add_host(unit: &mut Unit, choices: &mut dyn Choices, guards: u32) {
    let assumptions = vm::ASSUMPTIONS.map(|(name, _)| name);
    unit.imports.extend([vm::COLLECT, vm::PEEK, vm::SURVEY].into_iter().chain(assumptions).map(import));
    let words = (0..vm::OBJECTS).flat_map(|index| [1000 + 2 * index, choices.bits(), 0, 0]);
    let mut heap = object(HEAP, true, words.flat_map(u64::to_le_bytes).collect());
    let mut reference = |offset| pointer(offset, HEAP, vm::OBJECT_BYTES * choices.up_to(vm::OBJECTS - 1));
    let fields =
        (0..heap.size).step_by(8).filter(|offset| offset % vm::OBJECT_BYTES >= vm::REF_FIELDS as u64);
    heap.relocations = fields.map(&mut reference).collect();

    let context = unit.data.iter_mut().find(|data| &*data.name == CONTEXT).expect("each program has one");
    (context.writable, context.size) = (true, vm::GLOBALS as u64 + 8 * vm::GLOBAL_COUNT);
    context.bytes.resize(context.size as usize, 0);
    context.bytes[vm::POLL_FLAGS[0] as usize] = 1;
    context.relocations.push(pointer(vm::HEAP_ADDRESS as u64, HEAP, 0));
    context.relocations.extend((vm::GLOBALS as u64..context.size).step_by(8).map(reference));
    unit.data.extend([heap, object(vm::PASSAGES, true, vec![0; 4 * (1 + guards as usize)])]);
}
