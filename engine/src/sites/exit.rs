//! Side exits: what the host's handler gets, and how an exit is counted and linked.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use fettle_codegen::ir::Site;
use rustc_hash::FxHashMap;

use super::{Numbered, Running, SiteRecord, Sites};
use crate::ir::limits::MAX_RESULTS_PER_CLASS;
use crate::ir::{Position, Type};
use crate::record::Record;
use crate::{Error, ErrorKind, Function, Result, ir};

/// A side exit of one body. All tiers and all inlined copies of that body share it.
#[derive(Clone)]
pub struct Exit {
    sites: Arc<Sites>,
    index: usize,
}

/// An exit that has just been taken, as [`Host::exit`](crate::Host::exit) gets it.
pub struct TakenExit<'a> {
    site: &'a Running,
    context: usize,
    values: &'a [Cell<u64>],
    results: &'a [Cell<u64>],
}

/// The functions that a body's exits lead to. Holding their records keeps their addresses from being reused.
#[derive(Default)]
pub(super) struct Links {
    /// By site.
    current: FxHashMap<usize, Arc<Record>>,
    /// By id, the former ones. Without reclamation, nothing tells when no thread is about to call one.
    former: FxHashMap<usize, Arc<Record>>,
}

struct Description<'a> {
    id: u32,
    types: &'a [Type],
    is_linkable: bool,
    position: Position,
}

impl Sites {
    #[inline]
    fn exit(&self, index: usize) -> Description<'_> {
        let Site::Exit { id, ref types, is_linkable, position } = self.sites[index] else {
            unreachable!("the site is an exit's")
        };
        Description { id, types, is_linkable, position }
    }
}

impl Function {
    /// The exit of its present body that has this number.
    pub fn exit(&self, id: u32) -> Option<Exit> {
        let sites = self.sites()?;
        Some(Exit { index: sites.find(Numbered::Exit, id)?, sites })
    }

    /// The exits of its present body, in the order of their numbers.
    pub fn exits(&self) -> Vec<Exit> {
        let Some(sites) = self.sites() else { return Vec::new() };
        sites
            .numbered(Numbered::Exit, 0)
            .map(|(_, index)| Exit { sites: Arc::clone(&sites), index })
            .collect()
    }
}

impl Exit {
    /// The number that the builder was given.
    pub fn id(&self) -> u32 {
        self.sites.exit(self.index).id
    }

    /// The types of its values.
    pub fn types(&self) -> &[Type] {
        self.sites.exit(self.index).types
    }

    /// How often it has gone to the handler. Threads count without locking, so this may fall short.
    pub fn count(&self) -> u64 {
        self.sites.records[self.index].count.load(Relaxed)
    }

    /// What a function must take and give to be linked to it: its values, and the results and the convention
    /// of its own function. The target may also mark a parameter as its context.
    pub fn link_signature(&self) -> ir::Signature {
        self.sites.owner.signature.for_link(self.types())
    }

    /// From now on, makes the exit a tail call of `target` with its values, in place of the handler's call.
    ///
    /// The exit must be [linkable](ir::SideExit::with_linkable). The target must have the
    /// [signature](Self::link_signature), and belong to the same module or to one that it imports.
    ///
    /// A target that has been removed is refused. If it is removed later the link stays, and the exit is then a call
    /// of a function that cannot be compiled, so unlink it first.
    pub fn link(&self, target: &Function) -> Result<()> {
        if target.record.is_removed() {
            return Err(target.record.removed());
        }
        let (wanted, given) = (self.link_signature(), target.signature());
        let own_module = Function::of(Arc::clone(&self.sites.owner)).map(|owner| owner.module().clone());
        let cause = if !self.sites.exit(self.index).is_linkable {
            "it was not built as linkable".to_owned()
        } else if *given != given.context().map_or(wanted.clone(), |index| wanted.clone().with_context(index))
        {
            format!("it needs the signature {wanted}, and that has {given}")
        } else if !own_module
            .is_some_and(|own| own == *target.module() || own.0.options.imports.contains(target.module()))
        {
            "that is neither in its module nor in one of the imports".to_owned()
        } else {
            self.aim(Some(target));
            return Ok(());
        };
        let (id, owner, target) = (self.id(), &self.sites.owner.name, target.name());
        let message = format!("exit {id} of function {owner:?} cannot be linked to {target:?}: {cause}");
        Err(Error::new(ErrorKind::Contract, message))
    }

    /// Sends the exit to the handler again.
    pub fn unlink(&self) {
        self.aim(None);
    }

    /// The function that it is linked to.
    pub fn target(&self) -> Option<Function> {
        let target = self.sites.links.lock().current.get(&self.index).cloned();
        Function::of(target?)
    }

    fn aim(&self, target: Option<&Function>) {
        let mut links = self.sites.links.lock();
        let address = target.map_or(0, |target| target.address().addr());
        self.sites.records[self.index].word.store(address as u64, Release);
        let former = match target {
            Some(target) => links.current.insert(self.index, Arc::clone(&target.record)),
            None => links.current.remove(&self.index),
        };
        // A thread may have read its address a moment ago.
        let Some(former) = former else { return };
        if self.sites.core.reclaimer.is_on() {
            drop(links);
            self.sites.retire(Box::new(former));
        } else {
            links.former.insert(former.id(), former);
        }
    }
}

impl TakenExit<'_> {
    /// The number that the builder was given.
    #[inline]
    pub fn id(&self) -> u32 {
        self.site.sites.exit(self.site.index).id
    }

    /// How often it has gone to the handler, this time included.
    #[inline]
    pub fn count(&self) -> u64 {
        self.site.sites.records[self.site.index].count.load(Relaxed)
    }

    /// The position that the builder gave it.
    pub fn position(&self) -> Position {
        self.site.sites.exit(self.site.index).position
    }

    /// The function's context argument, or null if it has none.
    #[inline]
    pub fn context(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.context)
    }

    /// The bits of each value, zero-extended. A walk reports those of type `ref` as roots, so read one again after
    /// a collection.
    #[inline]
    pub fn values(&self) -> &[Cell<u64>] {
        self.values
    }

    /// The bits that the function will return, at first zeros. They are not roots, so set them last.
    #[inline]
    pub fn results(&self) -> &[Cell<u64>] {
        self.results
    }

    /// A handle by which to link it. The function may have another body by now.
    pub fn exit(&self) -> Exit {
        Exit { sites: Arc::clone(&self.site.sites), index: self.site.index }
    }
}

/// The words of an exit's buffer after the first.
///
/// # Safety
///
/// The buffer must have that many, and last for `'a`.
unsafe fn words<'a>(buffer: usize, count: usize) -> &'a [Cell<u64>] {
    // SAFETY: the caller's promise.
    unsafe {
        std::slice::from_raw_parts(std::ptr::with_exposed_provenance::<Cell<u64>>(buffer).add(1), count)
    }
}

/// # Safety
///
/// Only the code of the record's own exit may call it, with the buffer in which it has put the values.
pub(super) unsafe extern "C-unwind" fn on_exit(record: &SiteRecord, context: usize, buffer: u64) -> u64 {
    record.count_one();
    // SAFETY: that code is running until this returns.
    let site = unsafe { Running::at(record) };
    let Description { types, position, .. } = site.sites.exit(site.index);
    let results = [const { Cell::new(0) }; 2 * MAX_RESULTS_PER_CLASS];
    let results = &results[..site.function.signature().results().len()];
    // SAFETY: the buffer is in that code's frame, with room for the values and for the results.
    let (values, returned) =
        unsafe { (words(buffer as usize, types.len()), words(buffer as usize, results.len())) };
    if !site.function.core().host().exit(&site.function, &TakenExit { site: &site, context, values, results })
    {
        // SAFETY: generated code called this.
        unsafe { site.trap_unhandled(context, position) }
    }
    returned.iter().zip(results).for_each(|(word, result)| word.set(result.get()));
    0
}

impl Sites {
    /// Of the exit whose values are in a buffer, gives the id of its function and its position, and adds the
    /// addresses of the values that are roots.
    ///
    /// # Safety
    ///
    /// Its handler must be running.
    pub unsafe fn exit_in_progress(buffer: usize, roots: &mut Vec<usize>) -> (usize, Position) {
        // SAFETY: the code has put the address of its record in the buffer's first word.
        let site = unsafe { Running::at(*std::ptr::with_exposed_provenance::<&SiteRecord>(buffer)) };
        let Description { types, position, .. } = site.sites.exit(site.index);
        let refs = (1..).zip(types).filter(|&(_, &ty)| ty == Type::Ref);
        roots.extend(refs.map(|(word, _)| buffer + word * size_of::<u64>()));
        (site.sites.owner.id(), position)
    }
}

impl std::fmt::Debug for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Exit").field("id", &self.id()).field("count", &self.count()).finish()
    }
}

impl std::fmt::Debug for TakenExit<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TakenExit").field("id", &self.id()).field("values", &self.values).finish()
    }
}
