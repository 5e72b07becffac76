//! The host of programs that speculate, for the interpreter and for an engine alike.
//!
//! What it does depends only on what the program has shown it, and never on an address or on how the code was
//! compiled. Exits, polls and calls of [`COLLECT`] are its *events*: it hashes what each passes, and as they
//! mount up it invalidates assumptions and undoes links.
//!
//! The heap is a fixed set of objects, each a serial number, a word of data and two `ref` fields. A `ref` is the
//! address of one, or is odd or null. A collector may move them all at once, and must then update the address of
//! the first, which the context has.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use super::{CONTEXT, FUNCTIONS};
use crate::ir::interpret::{Host, Interpreter, Memory, Stop, TakenExit};
use crate::ir::{Name, Site, Type, Unit};

/// How many objects there are.
pub const OBJECTS: u64 = 16;
/// The size of each.
pub const OBJECT_BYTES: u64 = 32;
pub(super) const DATA_FIELD: i32 = 8;
pub(super) const REF_FIELDS: i32 = 16;

/// Offsets in the context, after its stack limits. The first flag is always set.
pub(super) const POLL_FLAGS: [i32; 2] = [16, 20];
/// A word that is not zero during a call that was promised not to collect.
pub const PINNED: i32 = 24;
/// The address of the first object.
pub const HEAP_ADDRESS: i32 = 32;
pub(super) const GLOBALS: i32 = 40;
pub(super) const GLOBAL_COUNT: u64 = 8;

/// The second flag's value that makes the poll throw.
pub(super) const THROWING_POLL: u64 = 2;

/// `(i64, ref) -> ref`, a collecting call.
pub const COLLECT: &str = "collect";
/// `(ref) -> i64`, which never collects.
pub const PEEK: &str = "peek";
/// `() -> i64`, a hash of the heap and of all events.
pub const SURVEY: &str = "survey";

/// Each assumption, and the number of events after which it is invalid.
pub const ASSUMPTIONS: [(&str, u64); 5] =
    [("invalid", 0), ("brief", 2), ("short", 9), ("long", 40), ("valid", !0)];

/// The data in which each guard counts how often it was reached, in an `i32`.
pub(super) const PASSAGES: &str = "passages";
/// Each guard has failed by the time it was reached this often.
pub(super) const PATIENCE: u64 = 3;

/// The low bits of an exit's number say what its handler does.
pub(super) const EXIT_READS_SLOT: u32 = 1;
pub(super) const EXIT_THROWS: u32 = 2;
pub(super) const EXIT_IS_LINKABLE: u32 = 4;
pub(super) const EXIT_NUMBER_STEP: u32 = 8;

/// The cache that maps indices to functions, and the one whose handler throws for the key 1.
pub(super) const CALL_CACHE: u32 = 0;
pub(super) const THROWING_CACHE: u32 = 1;

/// All links are undone after this many events.
const LINK_LIFE: u64 = 32;
const TAG: u64 = 1;

type Result<T> = std::result::Result<T, Stop>;

/// Where a program runs.
pub trait World {
    /// Reads eight bytes.
    fn word(&self, address: u64) -> Result<u64>;

    /// Writes eight bytes.
    fn set_word(&mut self, address: u64, bits: u64) -> Result<()>;

    /// Is called wherever a collector may run.
    fn collect(&mut self);
}

impl World for Memory {
    fn word(&self, address: u64) -> Result<u64> {
        self.word(address)
    }

    fn set_word(&mut self, address: u64, bits: u64) -> Result<()> {
        self.set_word(address, bits)
    }

    fn collect(&mut self) {}
}

/// The state of the host.
#[derive(Debug)]
pub struct Vm {
    context: u64,
    functions: u64,
    first_heap: u64,
    hash: Cell<u64>,
    events: Cell<u64>,
    links: RefCell<BTreeSet<u32>>,
}

pub(super) fn link_name(exit: u32) -> Name {
    format!("link{exit}").into()
}

pub(super) fn entry_name(function: &str, id: u32) -> Name {
    format!("{function}.entry{id}").into()
}

/// The extra entries that a program imports: the function, the number and the name of each.
pub fn entries(unit: &Unit) -> Vec<(Name, u32, Name)> {
    let bodies = unit.functions.iter().filter_map(|function| function.body.get().ok());
    let mut entries = Vec::new();
    for body in bodies {
        entries.extend(body.sites().iter().filter_map(|site| match *site {
            Site::Entry { id, .. } => Some((body.name().clone(), id, entry_name(body.name(), id))),
            _ => None,
        }));
    }
    entries.retain(|(.., name)| unit.imports.iter().any(|import| import.name == *name));
    entries
}

/// Whether a program needs this host.
pub fn is_needed(unit: &Unit) -> bool {
    unit.data.iter().any(|data| &*data.name == super::HEAP)
}

/// An interpreter for a program, with this host if it needs one.
pub fn interpreter(unit: &Unit) -> Result<Interpreter> {
    let mut interpreter = Interpreter::new(unit).map_err(|error| Stop::Undefined(error.to_string()))?;
    if !is_needed(unit) {
        return Ok(interpreter);
    }
    let [context, functions] = [CONTEXT, FUNCTIONS].map(|name| interpreter.address_of(name));
    let vm = Rc::new(Vm::at(context.unwrap_or(0), functions.unwrap_or(0), interpreter.memory())?);
    for name in [COLLECT, PEEK, SURVEY] {
        let vm = Rc::clone(&vm);
        interpreter.bind(name, move |memory, args| {
            let result = match (name, args) {
                (COLLECT, &[number, reference]) => vm.collect(memory, number as u64, reference as u64),
                (PEEK, &[reference]) => vm.peek(memory, reference as u64),
                _ => vm.survey(memory),
            };
            Ok(vec![result?.into()])
        });
    }
    interpreter.set_host(vm);
    entries(unit)
        .iter()
        .try_for_each(|(function, id, name)| interpreter.define_entry(function, *id, name))?;
    Ok(interpreter)
}

/// How many guards the program has reached, and how many of those are sure to have failed.
pub fn guard_counts(interpreter: &mut Interpreter) -> (usize, usize) {
    let Some(start) = interpreter.address_of(PASSAGES) else { return (0, 0) };
    let words = (start..).step_by(4).map_while(|address| interpreter.memory().read(address, 4).ok());
    let counts = words.map(|bytes| bytes.iter().rfold(0, |count, &byte| count << 8 | u64::from(byte)));
    counts.fold((0, 0), |(reached, failed), count| {
        (reached + usize::from(count > 0), failed + usize::from(count >= PATIENCE))
    })
}

impl Vm {
    /// The host of a program that has not yet run, given the addresses of its data.
    pub fn new(address_of: impl Fn(&str) -> u64, world: &dyn World) -> Result<Self> {
        Self::at(address_of(CONTEXT), address_of(FUNCTIONS), world)
    }

    fn at(context: u64, functions: u64, world: &dyn World) -> Result<Self> {
        let first_heap = world.word(context + HEAP_ADDRESS as u64)?;
        let (hash, events, links) = Default::default();
        Ok(Self { context, functions, first_heap, hash, events, links })
    }

    /// The address of a part of the context.
    pub fn field(&self, offset: i32) -> u64 {
        self.context + offset as u64
    }

    /// The address of each `ref` in the context, and in the heap if that is at this address.
    pub fn fields(&self, heap: u64) -> impl Iterator<Item = u64> {
        let objects = (0..OBJECTS).map(move |index| heap + index * OBJECT_BYTES + REF_FIELDS as u64);
        let globals = (self.field(GLOBALS)..).step_by(8).take(GLOBAL_COUNT as usize);
        globals.chain(objects.flat_map(|first| [first, first + 8]))
    }

    /// How many events there have been.
    pub fn events(&self) -> u64 {
        self.events.get()
    }

    /// The function [`COLLECT`].
    pub fn collect(&self, world: &mut dyn World, number: u64, reference: u64) -> Result<u64> {
        self.event(&[number, self.peek(world, reference)?]);
        self.safepoint(world)?;
        self.object(world, self.hash.get())
    }

    /// The function [`PEEK`]: what tells a `ref` from others, wherever its object is.
    pub fn peek(&self, world: &dyn World, reference: u64) -> Result<u64> {
        if reference % 2 == 1 || reference == 0 { Ok(reference) } else { world.word(reference) }
    }

    /// The function [`SURVEY`].
    pub fn survey(&self, world: &dyn World) -> Result<u64> {
        let heap = world.word(self.field(HEAP_ADDRESS))?;
        let data = (0..OBJECTS).map(|index| world.word(heap + index * OBJECT_BYTES + DATA_FIELD as u64));
        let references = self.fields(heap).map(|field| self.peek(world, world.word(field)?));
        data.chain(references).try_fold(self.hash.get(), |hash, word| Ok(mix(hash, word?)))
    }

    /// Handles an exit, whose values must have been read after any collection.
    pub fn handle_exit(&self, world: &dyn World, exit: &TakenExit<'_>) -> Result<Vec<u64>> {
        let mut words =
            vec![exit.id.into(), (exit.context == self.context).into(), (exit.context == 0).into()];
        for (index, &(ty, bits)) in exit.values.iter().enumerate() {
            words.push(match ty {
                _ if index == 0 && exit.id & EXIT_READS_SLOT != 0 => world.word(bits)?,
                Type::Ref => self.peek(world, bits)?,
                Type::F32 if f32::from_bits(bits as u32).is_nan() => bits >> 32,
                Type::F64 if f64::from_bits(bits).is_nan() => 0,
                _ => bits,
            });
        }
        self.event(&words);
        let hash = self.hash.get();
        if exit.id & EXIT_IS_LINKABLE != 0 {
            self.links.borrow_mut().insert(exit.id);
        }
        if exit.id & EXIT_THROWS != 0 && hash.is_multiple_of(2) {
            return Err(Stop::Exception(TAG, hash));
        }
        let result = |(&ty, index)| match ty {
            Type::Ref => self.object(world, mix(hash, index)),
            _ => Ok(mix(hash, index)),
        };
        exit.results.iter().zip(0..).map(result).collect()
    }

    /// The value that an inline cache has for a key.
    pub fn look_up(&self, world: &mut dyn World, id: u32, key: u64) -> Result<u64> {
        self.safepoint(world)?;
        match id {
            CALL_CACHE => world.word(self.functions.wrapping_add(key.wrapping_mul(8))),
            THROWING_CACHE if key == 1 => Err(Stop::Exception(TAG, key)),
            _ => Ok(mix(id.into(), key)),
        }
    }

    /// Handles a poll, and clears the second flag.
    pub fn handle_poll(&self, world: &mut dyn World, context: u64) -> Result<()> {
        let flags = world.word(self.field(POLL_FLAGS[0]))?;
        world.set_word(self.field(POLL_FLAGS[0]), flags & u64::from(u32::MAX))?;
        self.event(&[flags, (context == self.context).into()]);
        self.safepoint(world)?;
        if flags >> 32 == THROWING_POLL { Err(Stop::Exception(TAG, flags)) } else { Ok(()) }
    }

    /// A program that has been reduced may keep what is no `ref` where a collector looks.
    fn safepoint(&self, world: &mut dyn World) -> Result<()> {
        world.collect();
        let heap = world.word(self.field(HEAP_ADDRESS))?;
        for field in self.fields(heap) {
            let bits = world.word(field)?;
            if bits != 0 && bits % 2 == 0 && bits.wrapping_sub(heap) >= OBJECTS * OBJECT_BYTES {
                return Err(Stop::Undefined(format!("a field holds {bits:#x}, which is no object")));
            }
        }
        Ok(())
    }

    fn object(&self, world: &dyn World, hash: u64) -> Result<u64> {
        Ok(world.word(self.field(HEAP_ADDRESS))? + hash % OBJECTS * OBJECT_BYTES)
    }

    fn event(&self, words: &[u64]) {
        self.hash.update(|hash| words.iter().copied().fold(hash, mix));
        self.events.update(|events| events + 1);
        if self.events().is_multiple_of(LINK_LIFE) {
            self.links.borrow_mut().clear();
        }
    }
}

impl Host for Vm {
    fn exit(&self, memory: &mut Memory, exit: &TakenExit<'_>) -> Option<Result<Vec<u64>>> {
        Some(self.handle_exit(memory, exit))
    }

    fn link(&self, id: u32) -> Option<Name> {
        self.links.borrow().contains(&id).then(|| link_name(id))
    }

    fn cache_miss(&self, memory: &mut Memory, id: u32, key: u64) -> Option<Result<u64>> {
        Some(self.look_up(memory, id, key))
    }

    fn poll(&self, memory: &mut Memory, context: u64) -> Result<()> {
        self.handle_poll(memory, context)
    }

    fn is_valid(&self, assumption: &str) -> bool {
        ASSUMPTIONS.iter().all(|&(name, life)| name != assumption || self.events() < life)
    }

    /// The bits are the object's place in the heap, counted from 1.
    fn embedded(&self, bits: u64) -> u64 {
        self.first_heap + bits.wrapping_sub(1) % OBJECTS * OBJECT_BYTES
    }
}

fn mix(hash: u64, word: u64) -> u64 {
    (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_add(1)
}
