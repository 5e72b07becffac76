//! Serves a program that speculates: makes an engine do what the [`Vm`] decides, and collects in every callback.
//!
//! A handler may throw, and under `sjlj` that runs no destructor, so none holds a borrow when it does.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use fettle::ir::{self, Type};
use fettle::{CacheAnswer, CacheMiss, Engine, Error, Event, Exit, Function, Module, Program, TakenExit};
use fettle_codegen::ir::interpret::{self, Host as _, Stop};
use fettle_codegen::ir::random::vm::{self, Vm};
use fettle_codegen::ir::{Linkage, Unit};

use super::heap::{Heap, Process};

/// Caches are reset, and a function is replaced if it can be, after this many events.
const UPHEAVAL_PERIOD: u64 = 7;
/// Each replacement costs a compilation.
const MAX_REPLACEMENTS: usize = 12;

/// How functions get their bodies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bodies {
    Defined,
    /// From the host, at the first call.
    Lazy,
    /// Again and again, while they run.
    Replaced,
}

/// What a run has exercised.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    pub collections: usize,
    pub roots: usize,
}

thread_local! {
    static SERVED: RefCell<Option<Rc<Served>>> = const { RefCell::new(None) };
    /// A function that fails to be optimised goes on in fast code, which would hide the failure.
    static FAILURE: Cell<Option<Error>> = const { Cell::new(None) };
}

struct Served {
    engine: Engine,
    module: Module,
    vm: Vm,
    heap: Heap,
    bodies: HashMap<String, ir::Body>,
    /// The functions that have a body of their own.
    functions: Vec<Function>,
    /// Those of bodies that have been replaced, and may still run.
    former_exits: RefCell<Vec<Exit>>,
    replacements: Cell<usize>,
    coverage: Cell<Coverage>,
}

/// Loads a program that needs the [`Vm`], and serves it on this thread until [`finish`].
pub fn load(module: &Module, mut unit: Unit, mode: Bodies) -> fettle::Result<()> {
    module.bind(vm::COLLECT, collect as *const u8)?;
    module.bind(vm::PEEK, peek as *const u8)?;
    module.bind(vm::SURVEY, survey as *const u8)?;
    vm::ASSUMPTIONS.iter().try_for_each(|&(name, _)| module.assumption(name).map(drop))?;
    let (entries, mut bodies, mut functions) = (vm::entries(&unit), HashMap::new(), Vec::new());
    for definition in std::mem::take(&mut unit.functions) {
        let (name, body) = (definition.name, ir::Body::clone(&definition.body.get().unwrap()));
        let declare = if mode == Bodies::Replaced { Module::declare_replaceable } else { Module::declare };
        let function = declare(module, name.clone(), definition.signature)?;
        if mode != Bodies::Lazy || entries.iter().any(|(owner, ..)| *owner == name) {
            function.define(body.clone())?;
        }
        for (_, id, entry) in entries.iter().filter(|(owner, ..)| *owner == name) {
            function.define_entry(*id, entry.clone())?;
        }
        bodies.insert(name.to_string(), body);
        functions.push(function);
    }
    unit.imports.clear();
    unit.data.iter_mut().for_each(|data| data.linkage = Linkage::Public);
    module.link(&Program::from_units(vec![unit])?)?;

    let address_of = |name: &str| module.lookup(name).map_or(0, |address| address.expose_provenance() as u64);
    let vm = Vm::new(address_of, &Process(&|| {})).unwrap();
    let (engine, module, heap) = (module.engine(), module.clone(), Heap::new());
    let (former_exits, replacements, coverage) = Default::default();
    let served = Served { engine, module, vm, heap, bodies, functions, former_exits, replacements, coverage };
    served.catch_up();
    SERVED.set(Some(Rc::new(served)));
    Ok(())
}

/// Ends the service. It is an error if any function failed to compile.
pub fn finish() -> fettle::Result<Coverage> {
    let coverage = SERVED.take().map(|served| served.coverage.get());
    FAILURE.take().map_or(Ok(coverage.unwrap_or_default()), Err)
}

impl Served {
    fn collect(&self) {
        self.try_to_collect().unwrap_or_else(|error| panic!("no collection: {error}"));
    }

    fn try_to_collect(&self) -> fettle::Result<()> {
        let found = self.heap.collect(&self.engine, &self.vm)?;
        let Coverage { collections, roots } = self.coverage.get();
        self.coverage.set(Coverage { collections: collections + 1, roots: roots + found });
        Ok(())
    }

    /// Tells the engine, and any new bodies, what the `Vm` has decided.
    fn catch_up(&self) {
        self.heap.adopt_embedded(&self.engine, &self.vm);
        for (name, _) in vm::ASSUMPTIONS.iter().filter(|(name, _)| !self.vm.is_valid(name)) {
            self.module.assumption(*name).unwrap().invalidate().unwrap();
        }
        for exit in self.functions.iter().flat_map(Function::exits).chain(self.former_exits.borrow().clone())
        {
            match (self.vm.link(exit.id()), exit.target()) {
                (Some(name), None) => exit.link(&self.module.function(&name).unwrap()).unwrap(),
                (None, Some(_)) => exit.unlink(),
                _ => {}
            }
        }
    }

    /// Does what should make no difference to the program.
    fn upheave(&self) {
        self.functions.iter().flat_map(Function::inline_caches).for_each(|cache| cache.reset());
        let function = &self.functions[self.replacements.get() % self.functions.len().div_ceil(2)];
        if function.is_replaceable() && self.replacements.get() < MAX_REPLACEMENTS {
            self.replacements.update(|count| count + 1);
            self.former_exits.borrow_mut().extend(function.exits());
            match self.replacements.get() % 3 {
                0 => function.undefine().unwrap(),
                _ => function.replace(self.bodies[function.name()].clone()).unwrap(),
            }
        }
    }
}

/// Runs a handler, and throws if it says so. It gives nothing if the program has no `Vm`.
fn serve<T>(handler: impl FnOnce(&Served, &mut Process<'_>) -> Result<T, Stop>) -> Option<T> {
    let outcome = SERVED.with_borrow(Option::clone).map(|served| {
        let before = served.vm.events();
        let outcome = handler(&served, &mut Process(&|| served.collect()));
        if served.vm.events() != before {
            if served.vm.events().is_multiple_of(UPHEAVAL_PERIOD) {
                served.upheave();
            }
            served.catch_up();
        }
        outcome
    });
    match outcome? {
        Ok(result) => Some(result),
        // SAFETY: the program runs in `Thread::enter`, and no frame of the host's has anything to drop.
        Err(Stop::Exception(tag, payload)) => unsafe { fettle::throw(tag, payload) },
        Err(stop) => unreachable!("{stop}"),
    }
}

extern "C-unwind" fn collect(number: u64, reference: u64) -> u64 {
    serve(|served, world| served.vm.collect(world, number, reference)).unwrap()
}

extern "C-unwind" fn peek(reference: u64) -> u64 {
    serve(|served, world| served.vm.peek(world, reference)).unwrap()
}

extern "C-unwind" fn survey() -> u64 {
    serve(|served, world| served.vm.survey(world)).unwrap()
}

/// The hooks of an engine that has no workers.
pub struct Hooks;

impl fettle::Host for Hooks {
    fn body(&self, function: &Function) -> fettle::Result<ir::Body> {
        let supply = |served: &Served, _: &mut Process<'_>| {
            served.collect();
            Ok(served.bodies[function.name()].clone())
        };
        Ok(serve(supply).expect("any other program has all its bodies"))
    }

    fn exit(&self, function: &Function, exit: &TakenExit<'_>) -> bool {
        let handled = serve(|served, world| {
            served.collect();
            let values: Vec<_> =
                exit.exit().types().iter().copied().zip(exit.values().iter().map(Cell::get)).collect();
            let results: Vec<Type> =
                function.signature().results().iter().map(|result| result.ty()).collect();
            let context = exit.context().addr() as u64;
            let taken = interpret::TakenExit { id: exit.id(), context, values: &values, results: &results };
            let words = served.vm.handle_exit(world, &taken)?;
            exit.results().iter().zip(words).for_each(|(result, word)| result.set(word));
            Ok(())
        });
        handled.is_some()
    }

    fn cache_miss(&self, _: &Function, miss: &CacheMiss<'_>) -> Option<CacheAnswer> {
        let value = serve(|served, world| served.vm.look_up(world, miss.id(), miss.key()))?;
        Some(if miss.key() % 5 == 4 { CacheAnswer::Once(value) } else { CacheAnswer::Keep(value) })
    }

    fn poll(&self, _: &Function, context: *mut u8) {
        serve(|served, world| served.vm.handle_poll(world, context.addr() as u64));
    }

    fn event(&self, function: &Function, event: Event) {
        if event == Event::Failed {
            return FAILURE.set(function.error());
        }
        serve(|served, _| {
            served.catch_up();
            // This need not be a safepoint, but if the walk says that it is one, it must be right.
            let _ = served.try_to_collect();
            Ok(())
        });
    }
}
