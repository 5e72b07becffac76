//! Thread-local variables that come and go at run time.
//!
//! Each variable has an index into a table that each thread owns. A thread's copy is made when it
//! first asks, and is freed when the thread ends or the variable is dropped. Reading the table takes
//! no lock; every change to any table is made under the registry's.
//!
//! When the last variable goes, so does all memory, since the run time may be about to be unloaded. That
//! starts a new era, by which each thread can tell that its table is gone.

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustc_hash::FxHashSet;

use crate::os::Lock;
use crate::{Error, data, os};

/// A variable of which each thread has its own copy.
pub struct ThreadLocal(NonNull<Variable>);

// SAFETY: it owns the variable, which is `Send + Sync`. The pointer only keeps its address fixed.
unsafe impl Send for ThreadLocal {}
// SAFETY: as above.
unsafe impl Sync for ThreadLocal {}

pub(crate) struct Variable {
    index: usize,
    era: usize,
    /// For a variable of someone else's: finds the calling thread's copy.
    import: Option<Finder>,
}

type Finder = Box<dyn Fn() -> Option<usize> + Send + Sync>;

/// What a copy is made from.
struct Template {
    layout: Layout,
    /// What is written over the zeros, in order, each at its offset.
    pieces: Vec<(usize, Box<[u8]>)>,
}

/// The address of each of a thread's copies, or 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Table(*mut [AtomicUsize]);

// SAFETY: other threads reach a table only through the registry, which lists it while it is alive.
unsafe impl Send for Table {}

impl Table {
    const EMPTY: Self = Self(ptr::slice_from_raw_parts_mut(ptr::dangling_mut(), 0));

    /// The calling thread's table, if it has one from this era.
    fn current(era: usize) -> Self {
        // SAFETY: only this thread uses its words, and nothing holds a reference to them.
        let [address, len, its_era] = unsafe { os::thread_words().read() };
        let entries = ptr::slice_from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), len);
        if its_era == era { Self(entries) } else { Self::EMPTY }
    }

    fn make_current(self, era: usize) {
        // SAFETY: as in `current`.
        unsafe { os::thread_words().write([self.0.expose_provenance(), self.0.len(), era]) }
    }

    /// # Safety
    /// It has just left the registry, and its thread will not look at it again.
    unsafe fn free(self) {
        // SAFETY: every table in the registry came from a box.
        drop(unsafe { Box::from_raw(self.0) });
    }

    fn entries(&self) -> &[AtomicUsize] {
        // SAFETY: a table is freed only after it has left the registry, and its thread or its era.
        unsafe { &*self.0 }
    }
}

struct Registry {
    era: usize,
    /// By index. `None` if the variable is imported or the index is free.
    templates: Vec<Option<Template>>,
    free_indices: Vec<usize>,
    tables: FxHashSet<Table>,
}

/// A thread that has never had a table is in era 0.
static REGISTRY: Lock<Registry> = Lock::new(Registry::new(1));

impl ThreadLocal {
    /// A variable whose copies start as zeros.
    pub fn new(size: usize, align: usize) -> Result<Self, Error> {
        let template = Template { layout: data::layout(size, align)?, pieces: Vec::new() };
        Ok(Self::register(Some(template), None))
    }

    /// A variable that a library owns. `find` runs once on each thread that uses it, and gives the
    /// address of that thread's copy.
    pub fn imported(find: impl Fn() -> Option<usize> + Send + Sync + 'static) -> Self {
        Self::register(None, Some(Box::new(find)))
    }

    fn register(template: Option<Template>, import: Option<Finder>) -> Self {
        let mut registry = REGISTRY.lock();
        let index = registry.free_indices.pop().unwrap_or_else(|| {
            registry.templates.push(None);
            registry.templates.len() - 1
        });
        registry.templates[index] = template;
        Self(NonNull::from(Box::leak(Box::new(Variable { index, era: registry.era, import }))))
    }

    /// Sets the bytes at `offset` in every copy made from now on.
    ///
    /// # Panics
    /// If the variable is imported, or the bytes would not lie within it.
    pub fn initialise(&self, offset: usize, bytes: &[u8]) {
        let mut registry = REGISTRY.lock();
        let template = registry.templates[self.variable().index].as_mut().expect("not imported");
        assert!(template.layout.size().checked_sub(offset).is_some_and(|room| bytes.len() <= room));
        template.pieces.push((offset, bytes.into()));
    }

    /// The word from which `__fettle_thread_local` finds the calling thread's copy.
    pub fn word(&self) -> usize {
        self.0.as_ptr().expose_provenance()
    }

    /// The address of the calling thread's copy.
    pub fn address(&self) -> usize {
        address_of(self.variable())
    }

    fn variable(&self) -> &Variable {
        // SAFETY: it lives until `drop`.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for ThreadLocal {
    fn drop(&mut self) {
        // SAFETY: `register` leaked this box.
        let variable = unsafe { Box::from_raw(self.0.as_ptr()) };
        let mut registry = REGISTRY.lock();
        registry.tables.iter().for_each(|table| registry.free_copy(table, variable.index));
        registry.templates[variable.index] = None;
        registry.free_indices.push(variable.index);
        if registry.free_indices.len() == registry.templates.len() {
            // SAFETY: with no variable left, no thread is reading its table, and a new era hides them all.
            registry.tables.drain().for_each(|table| unsafe { table.free() });
            *registry = Registry::new(variable.era + 1);
        }
    }
}

impl Registry {
    const fn new(era: usize) -> Self {
        let tables = FxHashSet::with_hasher(rustc_hash::FxBuildHasher);
        Self { era, templates: Vec::new(), free_indices: Vec::new(), tables }
    }

    fn free_copy(&self, table: &Table, index: usize) {
        let copy = table.entries().get(index).map_or(0, |entry| entry.swap(0, Relaxed));
        if let (1.., Some(template)) = (copy, &self.templates[index]) {
            // SAFETY: `Template::instantiate` allocated it, and the table held its only address.
            unsafe { alloc::dealloc(ptr::with_exposed_provenance_mut(copy), template.layout) }
        }
    }

    /// Gives the calling thread a table of `len` entries, which start as those of its old one.
    fn resize_table(&mut self, len: usize) {
        let old = Table::current(self.era);
        let copies = (0..len).map(|index| old.entries().get(index).map_or(0, |entry| entry.load(Relaxed)));
        let new = Table(Box::into_raw(copies.map(AtomicUsize::new).collect()));
        new.make_current(self.era);
        if self.tables.remove(&old) {
            // SAFETY: this thread has just replaced it.
            unsafe { old.free() };
        }
        if len > 0 {
            self.tables.insert(new);
        }
    }
}

impl Template {
    fn instantiate(&self) -> usize {
        // SAFETY: the layout is not empty.
        let copy = unsafe { alloc::alloc_zeroed(self.layout) };
        if copy.is_null() {
            alloc::handle_alloc_error(self.layout);
        }
        for (offset, bytes) in &self.pieces {
            // SAFETY: the memory is fresh, and `initialise` checked that the piece fits.
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), copy.add(*offset), bytes.len()) };
        }
        copy.expose_provenance()
    }
}

/// `__fettle_thread_local`.
pub(crate) extern "C" fn address_of(variable: &Variable) -> usize {
    match Table::current(variable.era).entries().get(variable.index).map(|entry| entry.load(Relaxed)) {
        Some(copy @ 1..) => copy,
        _ => first_use(variable),
    }
}

#[cold]
#[inline(never)]
fn first_use(variable: &Variable) -> usize {
    // To the program this is a mere mention of a variable, which may lie between a call and its check.
    let errno = os::Errno::save();
    let imported = variable.import.as_ref().and_then(|find| find());
    let mut registry = REGISTRY.lock();
    let len = Table::current(variable.era).entries().len();
    if len == 0 {
        os::at_thread_exit(free_table);
    }
    if len <= variable.index {
        registry.resize_table((variable.index + 1).next_power_of_two());
    }
    let copy =
        registry.templates[variable.index].as_ref().map(Template::instantiate).or(imported).unwrap_or(0);
    Table::current(variable.era).entries()[variable.index].store(copy, Relaxed);
    drop(registry);
    errno.restore();
    copy
}

extern "C" fn free_table(round: *mut c_void) {
    // Other destructors of this thread may yet run generated code.
    if os::postpone_thread_exit(round) {
        return;
    }
    let mut registry = REGISTRY.lock();
    let table = Table::current(registry.era);
    (0..table.entries().len().min(registry.templates.len()))
        .for_each(|index| registry.free_copy(&table, index));
    registry.resize_table(0);
}
