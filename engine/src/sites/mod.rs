//! The state that a body keeps at its exits, inline caches, polls, embedded references and check points.
//!
//! A body has one array of records, made when it is defined. Its fast code, its optimised code, its extra
//! entries and the copies in its callers all use that one, so nothing has to be carried from tier to tier.

mod embedded;
mod entry;
mod exit;
mod inline_cache;

use std::mem::{ManuallyDrop, offset_of};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use fettle_codegen::ir::{SITE_LAYOUT, Site};
use fettle_codegen::sort_by_word;

pub(crate) use self::embedded::Embedders;
pub use self::exit::{Exit, TakenExit};
pub use self::inline_cache::{CacheAnswer, CacheMiss, CacheState, InlineCache};
use crate::assumption::Assumed;
use crate::engine::Core;
use crate::ir::{Position, TrapCode};
use crate::reclaim::Garbage;
use crate::record::{Origin, Record};
use crate::sync::Mutex;
use crate::thread::raise;
use crate::{Function, Module, Trap, ir};

/// What generated code knows of a site; see [`SITE_LAYOUT`].
#[repr(C)]
pub(crate) struct SiteRecord {
    word: AtomicU64,
    /// Threads count without locking, so this is an estimate.
    count: AtomicU64,
    handler: Handler,
    /// The address of the [`Sites`] that it belongs to.
    sites: usize,
}

type Handler = unsafe extern "C-unwind" fn(record: &SiteRecord, context: usize, argument: u64) -> u64;

const _: () = assert!(
    size_of::<SiteRecord>() == SITE_LAYOUT.size as usize
        && offset_of!(SiteRecord, word) == SITE_LAYOUT.word as usize
        && offset_of!(SiteRecord, count) == SITE_LAYOUT.count as usize
        && offset_of!(SiteRecord, handler) == SITE_LAYOUT.handler as usize
);

/// The sites of one body.
pub(crate) struct Sites {
    core: Arc<Core>,
    /// The function whose body it is. Removing that one breaks the cycle.
    owner: Arc<Record>,
    sites: Box<[Site]>,
    records: Box<[SiteRecord]>,
    /// By site, what an inline cache has beyond its record.
    caches: Box<[Option<Box<inline_cache::Cache>>]>,
    links: Mutex<exit::Links>,
    pub assumed: Assumed,
    /// The exits, and then the inline caches, each in the order of their numbers.
    by_number: Box<[(Numbered, u32, u32)]>,
    /// What extra entries are made from, if it has any.
    source: Option<(Arc<ir::Body>, Origin)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Numbered {
    Exit,
    InlineCache,
}

impl Sites {
    /// A body that has neither sites nor check points needs none.
    pub fn new(
        module: &Module,
        owner: &Arc<Record>,
        body: &Arc<ir::Body>,
        origin: &Origin,
    ) -> Option<Arc<Self>> {
        let (core, sites, assumed) = (&module.0.core, body.sites(), Assumed::new(module, body));
        if sites.is_empty() && assumed.is_empty() {
            return None;
        }
        let numbered = (0..).zip(sites).filter_map(|(index, site)| match *site {
            Site::Exit { id, .. } => Some((Numbered::Exit, id, index)),
            Site::InlineCache(id) => Some((Numbered::InlineCache, id, index)),
            _ => None,
        });
        let mut by_number: Box<[_]> = numbered.collect();
        sort_by_word(&mut by_number, |&(kind, id, _)| (kind as u64) << 32 | u64::from(id));
        let caches =
            sites.iter().map(|site| matches!(site, Site::InlineCache(_)).then(Box::default)).collect();
        let has_entries = sites.iter().any(|site| matches!(site, Site::Entry { .. }));
        let new = Arc::new_cyclic(|this: &Weak<Self>| Self {
            core: Arc::clone(core),
            owner: Arc::clone(owner),
            sites: sites.into(),
            records: sites
                .iter()
                .map(|site| SiteRecord::new(site, this.as_ptr().expose_provenance()))
                .collect(),
            caches,
            links: Mutex::default(),
            assumed,
            source: has_entries.then(|| (Arc::clone(body), origin.clone())),
            by_number,
        });
        core.embedders.note(&new);
        Some(new)
    }

    /// Takes what code of this body may have read a moment ago.
    fn retire(&self, garbage: Garbage) {
        self.owner.state.lock().retire(&self.core, garbage);
        self.core.reclaimer.collect();
    }

    /// That of the first record.
    pub fn address(&self) -> usize {
        self.records.as_ptr().expose_provenance()
    }

    /// The sites of a kind, each with its number, from this number on.
    fn numbered(&self, kind: Numbered, first: u32) -> impl Iterator<Item = (u32, usize)> {
        let start = self.by_number.partition_point(|&(other, id, _)| (other, id) < (kind, first));
        let of_kind = self.by_number[start..].iter().take_while(move |&&(other, ..)| other == kind);
        of_kind.map(|&(_, id, index)| (id, index as usize))
    }

    fn find(&self, kind: Numbered, id: u32) -> Option<usize> {
        self.numbered(kind, id).next().filter(|&(found, _)| found == id).map(|(_, index)| index)
    }
}

impl SiteRecord {
    fn new(site: &Site, sites: usize) -> Self {
        let handler = match site {
            Site::Exit { .. } => exit::on_exit,
            Site::InlineCache(_) => inline_cache::on_miss,
            _ => on_poll,
        };
        let word = if let Site::Embedded(bits) = *site { bits } else { 0 };
        Self { word: word.into(), count: 0.into(), handler, sites }
    }

    fn count_one(&self) {
        self.count.store(self.count.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

/// A site whose code is running. It has no destructor, since the host's handler may never return.
struct Running {
    sites: ManuallyDrop<Arc<Sites>>,
    index: usize,
    function: ManuallyDrop<Function>,
}

impl Running {
    /// # Safety
    ///
    /// Code that refers to the record must be running, under the terms of [`Function::cast`], for as long as the
    /// result is used.
    #[inline]
    unsafe fn at(record: &SiteRecord) -> Self {
        // SAFETY: the code's version holds its sites, and they their owner. Nothing here holds the module: whoever
        // called the code does, by a handle or a pin. Neither copy is ever dropped.
        let (sites, function) = unsafe {
            let sites =
                ManuallyDrop::new(Arc::<Sites>::from_raw(std::ptr::with_exposed_provenance(record.sites)));
            let function = Function::borrow(sites.owner.id());
            (sites, function)
        };
        let index = (std::ptr::from_ref(record).addr() - sites.address()) / size_of::<SiteRecord>();
        Self { sites, index, function }
    }

    /// # Safety
    ///
    /// Generated code must have called the handler that calls this.
    #[cold]
    unsafe fn trap_unhandled(&self, context: usize, position: Position) -> ! {
        // SAFETY: no handler's frame has a destructor, and that code runs under the terms of `Thread::enter`.
        unsafe { raise(&self.function, Trap::new(TrapCode::NO_HANDLER, context, position)) }
    }
}

/// # Safety
///
/// Only the code of the record's own poll may call it.
unsafe extern "C-unwind" fn on_poll(record: &SiteRecord, context: usize, _: u64) -> u64 {
    // SAFETY: that code is running until this returns.
    let Running { function, .. } = unsafe { Running::at(record) };
    function.core().host().poll(&function, std::ptr::with_exposed_provenance_mut(context));
    0
}

impl Function {
    /// Those of its present body.
    fn sites(&self) -> Option<Arc<Sites>> {
        self.record.state.lock().extras.as_ref()?.sites.clone()
    }
}
