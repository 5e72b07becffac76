//! Modules: open namespaces of functions and data, and the unit in which memory is given back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fettle_codegen::ir::Name;
use fettle_codegen::sort_by_word;
use fettle_runtime::DataSegment;

use crate::engine::Core;
use crate::limits::Share;
use crate::record::{Kind, Record};
use crate::replace::Remains;
use crate::sharing::Weight;
use crate::statistics::Counter;
use crate::symbols::Item;
use crate::sync::{self, Map, Mutex};
use crate::task::Goal;
use crate::{Engine, Error, Function, ModuleOptions, Result, Tier, When, ir};

/// A namespace to which functions and data can be added at any time.
///
/// Clones share one module. Its code and data are freed once it has no handle, no [`Function`] handle
/// and no importer; by then no thread may be running its code. With reclamation they may, and the module goes
/// on working until their pins have ended.
pub struct Module(pub(crate) Arc<ModuleData>);

pub(crate) struct ModuleData {
    /// The references that are [`Module`]s. The others are the reclaimer's.
    handles: AtomicUsize,
    pub weight: Weight,
    pub entries: Map<Name, Item>,
    /// The names that were asked for, and the addresses that came back.
    pub answers: Map<Name, Option<usize>>,
    /// Held while `entries` changes, which makes a link all or nothing.
    pub linked: Mutex<Linked>,
    pub options: ModuleOptions,
    pub core: Arc<Core>,
}

/// What the module keeps that need have no entry.
#[derive(Default)]
pub(crate) struct Linked {
    pub functions: Vec<Arc<Record>>,
    pub segments: Vec<DataSegment>,
    pub data_bytes: usize,
    pub data_shares: Vec<Share>,
    /// Whatever data points to, so that its address stays valid.
    pub referents: Vec<Item>,
    /// Removed functions to whose code a call site still leads, because it could not be patched.
    pub stranded: Vec<Remains>,
}

impl Module {
    pub(crate) fn new(core: Arc<Core>, options: ModuleOptions) -> Self {
        core.counters.add(Counter::LiveModules, 1);
        let (entries, answers) = (sync::map(), sync::map());
        let (handles, weight, linked) = (AtomicUsize::new(0), Weight::new(), Mutex::default());
        Self::of(Arc::new(ModuleData { handles, weight, entries, answers, linked, options, core }))
    }

    pub(crate) fn of(data: Arc<ModuleData>) -> Self {
        data.handles.fetch_add(1, Ordering::Relaxed);
        Self(data)
    }

    pub(crate) fn is_only_handle(&self) -> bool {
        self.0.handles.load(Ordering::Acquire) == 1
    }

    /// The name from its options.
    pub fn name(&self) -> &str {
        &self.0.options.name
    }

    /// The engine that it belongs to.
    pub fn engine(&self) -> Engine {
        Engine::of(&self.0.core)
    }

    /// Adds a function that has an address and no body. The body comes from [`Function::define`], or else
    /// from [`Host::body`](crate::Host::body) at the first call.
    pub fn declare(&self, name: impl Into<Name>, signature: ir::Signature) -> Result<Function> {
        self.add_function(Record::new(self, name.into(), signature, Kind::Plain)?)
    }

    /// As [`Self::declare`], for a function that [`Function::replace`] can give one body after another. The
    /// optimiser infers nothing from its body, and inlines it only behind a check point.
    pub fn declare_replaceable(&self, name: impl Into<Name>, signature: ir::Signature) -> Result<Function> {
        self.add_function(Record::new(self, name.into(), signature, Kind::Replaceable)?)
    }

    /// Adds a function with this body, under the body's name. It is compiled at its first call.
    pub fn define(&self, body: ir::Body) -> Result<Function> {
        let record = Record::new(self, body.name().clone(), body.signature().clone(), Kind::Plain)?;
        let function = Function::new(record, self.clone());
        function.define(body)?;
        self.add_defined(Arc::clone(&function.record))
    }

    /// The name is published last, so that no other thread finds the function without its body.
    pub(crate) fn add_defined(&self, record: Arc<Record>) -> Result<Function> {
        self.add_function(Arc::clone(&record)).inspect_err(|_| drop(record.remove(&self.0)))
    }

    /// Gives a name to a function or to data of the host's.
    pub fn bind(&self, name: impl Into<Name>, address: *const u8) -> Result<()> {
        self.add(name.into(), Item::Address(address.expose_provenance()))
    }

    /// The function that the module has under this name.
    pub fn function(&self, name: &str) -> Option<Function> {
        match self.entry(name)? {
            Item::Function(record) => Function::of(record),
            _ => None,
        }
    }

    /// The address of what the module defines or binds under this name. For a thread-local it is that of
    /// the calling thread's copy. An assumption has none.
    pub fn lookup(&self, name: &str) -> Option<*const u8> {
        let address = match self.entry(name)? {
            Item::ThreadLocal(variable) => variable.address(),
            shared => shared.address()?,
        };
        Some(std::ptr::with_exposed_provenance(address))
    }

    /// All its functions, with those that are private to a file, in the order of their names.
    pub fn functions(&self) -> Vec<Function> {
        let mut records = self.0.records();
        records.retain(|record| !record.is_removed());
        records.sort_unstable_by(|a, b| (&a.name, Arc::as_ptr(a)).cmp(&(&b.name, Arc::as_ptr(b))));
        records.dedup_by(|a, b| Arc::ptr_eq(a, b));
        records.into_iter().map(|record| Function::new(record, self.clone())).collect()
    }

    /// Compiles or queues every function that has a body, and stops at the first error. Callbacks must
    /// not leave by `longjmp`.
    pub fn compile(&self, tier: Tier, when: When) -> Result<()> {
        let functions = self.functions();
        functions.iter().filter(|f| f.record.awaits(Goal::Code(tier))).try_for_each(|f| f.compile(tier, when))
    }

    fn add_function(&self, record: Arc<Record>) -> Result<Function> {
        self.add(record.name.clone(), Item::Function(Arc::clone(&record)))?;
        self.0.core.counters.add(Counter::Functions, 1);
        Ok(Function::new(record, self.clone()))
    }

    fn add(&self, name: Name, item: Item) -> Result<()> {
        self.0.core.config.limits.check_name(&name)?;
        let _changing = self.0.linked.lock();
        match self.0.entries.entry(name) {
            dashmap::Entry::Occupied(entry) => return Err(Error::duplicate(entry.key())),
            dashmap::Entry::Vacant(entry) => entry.insert(item),
        };
        Ok(())
    }

    /// Frees a function's name, if the name is still that function's.
    pub(crate) fn forget(&self, record: &Arc<Record>) {
        let _changing = self.0.linked.lock();
        let is_it =
            |_: &Name, item: &Item| matches!(item, Item::Function(other) if Arc::ptr_eq(other, record));
        self.0.entries.remove_if(&record.name, is_it);
    }
}

impl ModuleData {
    /// Every function of the module, at least once.
    fn records(&self) -> Vec<Arc<Record>> {
        let linked = self.linked.lock();
        let named = self.entries.iter().filter_map(|entry| match entry.value() {
            Item::Function(record) => Some(Arc::clone(record)),
            _ => None,
        });
        named.chain(linked.functions.iter().cloned()).collect()
    }
}

impl Clone for Module {
    fn clone(&self) -> Self {
        Self::of(Arc::clone(&self.0))
    }
}

/// The last handle leaves a reference with the reclaimer, so that pinned threads find the module whole. They may make
/// new handles, and then it happens again.
impl Drop for Module {
    fn drop(&mut self) {
        let reclaimer = &self.0.core.reclaimer;
        if self.0.handles.fetch_sub(1, Ordering::AcqRel) == 1 && reclaimer.is_on() {
            reclaimer.retire(Box::new(Arc::clone(&self.0)));
            reclaimer.collect();
        }
    }
}

impl Drop for ModuleData {
    fn drop(&mut self) {
        // In the order of their addresses, since that of the table would miss the cache at every step.
        let mut records = self.records();
        sort_by_word(&mut records, |record| record.id() as u64);
        self.entries.clear();
        // Functions refer to one another in cycles, which removing them breaks.
        records.iter().for_each(|record| drop(record.remove(self)));
        self.core.counters.subtract(Counter::LiveDataBytes, self.linked.lock().data_bytes);
        self.core.counters.subtract(Counter::LiveModules, 1);

        // A chain of imports can be of any length, so it is dropped by a loop.
        let mut imports = std::mem::take(&mut self.options.imports);
        while let Some(import) = imports.pop().map(|import| Arc::clone(&import.0)) {
            if let Some(mut last) = Arc::into_inner(import) {
                imports.append(&mut last.options.imports);
            }
        }
    }
}

/// Two handles are equal if they are of one module.
impl PartialEq for Module {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Module {}

impl std::hash::Hash for Module {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl std::fmt::Debug for Module {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Module").field(&self.name()).finish()
    }
}
