//! What the optimiser learns of callees and constants, and what becomes of the copies that it makes.
//!
//! A function knows the callers that hold copies of it, so that its removal can withdraw their code. A caller
//! signs up under its own claim, and a removal takes that claim after the callee is gone. So either the caller
//! sees the removal and compiles again, or the removal sees the caller's new code.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use fettle_codegen::ir::Body;
use fettle_codegen::opt::{self, Library, Linked, Referent, Request};
use fettle_codegen::{Compiler, Entity, Trace, sort_by_word};
use rustc_hash::FxHashMap;

use crate::bind::{find_symbols, keep_read, settle};
use crate::engine::Core;
use crate::record::{Bound, Record, Stage};
use crate::symbols::Item;
use crate::version::Hold;
use crate::{Assumption, Function, Result, check};

/// A function that has been replaced more often than this is no longer inlined, since each time costs its callers
/// their optimised code.
const MAX_INLINED_GENERATION: u64 = 8;

/// What a function has once the optimiser has looked at it as a callee.
#[derive(Default)]
pub(crate) struct Inlinee {
    /// The body with its own callees inlined.
    pub prepared: Option<Bound>,
    /// If it is replaceable, the assumption behind which callers have copies of its present body.
    pub unreplaced: Option<Assumption>,
    /// The functions that have been optimised with copies of it, by their ids. Not all got as far as code.
    callers: FxHashMap<usize, Weak<Record>>,
}

pub(crate) struct Optimized {
    pub bound: Bound,
    pub inlined: Box<[Hold]>,
    /// The part of the time that went into reading callees.
    pub parse_time: Duration,
}

/// Optimises a function whose claim the thread holds.
pub(crate) fn optimize(
    function: &Function,
    plain: &Bound,
    request: Request,
    inlines: bool,
    compiler: &mut Compiler,
    trace: &mut Trace,
) -> Result<Optimized> {
    let mut callees = Callees {
        root: function,
        inlines,
        items: Vec::new(),
        words: FxHashMap::default(),
        unreplaced: FxHashMap::default(),
        parse_time: Duration::ZERO,
    };
    loop {
        let linked = compiler.optimize(&callees.link(plain), request, &mut callees, trace)?;
        let bound = callees.bind(linked);
        let mut inlined: Vec<_> = bound.inlined().cloned().collect();
        sort_by_word(&mut inlined, |callee| callee.id() as u64);
        inlined.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let core = &function.module().0.core;
        if let Some(inlined) =
            inlined.iter().map(|callee| callee.add_inliner(&function.record, core)).collect()
        {
            return Ok(Optimized { bound, inlined, parse_time: callees.parse_time });
        }
    }
}

impl Bound {
    /// Whether preparing the body again would give the same.
    fn is_current(&self) -> bool {
        !self.inlined().any(|inner| inner.is_removed())
            && self.referents.iter().all(|item| !matches!(item, Item::Assumption(it) if it.is_given_up()))
    }

    fn inlined(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.body.inlined_calls().iter().filter_map(|call| match &self.referents[call.callee.index()] {
            Item::Function(record) => Some(record),
            _ => None,
        })
    }
}

impl Record {
    /// Gives nothing if the function has been removed.
    fn add_inliner(self: &Arc<Self>, caller: &Arc<Self>, core: &Arc<Core>) -> Option<Hold> {
        let mut state = self.state.lock();
        if matches!(state.stage, Stage::Removed) {
            return None;
        }
        let callers = &mut state.extras().inlinee.callers;
        if callers.len() == callers.capacity() {
            callers.retain(|_, caller| caller.strong_count() > 0);
            callers.reserve(callers.len());
        }
        callers.insert(caller.id(), Arc::downgrade(caller));
        Some(Hold::new(self, core))
    }

    /// Retires the code that holds copies of this function. The thread holds no claim.
    pub fn withdraw_copies(&self) {
        let callers = self.state.lock().extras.as_ref().map(|extras| extras.inlinee.callers.clone());
        let callers = callers.iter().flat_map(FxHashMap::values).filter_map(Weak::upgrade);
        callers.filter_map(Function::of).for_each(|caller| caller.withdraw_copies_of(self));
    }
}

impl Function {
    /// If it has inlined `callee`, sends calls back to the fast code, or if there is none to the compiler.
    fn withdraw_copies_of(&self, callee: &Record) {
        let _claim = self.record.claim.lock();
        let mut state = self.record.state.lock();
        let profile = state.profile();
        let has_copy =
            state.installed().and_then(|it| it.opt.as_ref()).is_some_and(|opt| opt.has_copy_of(callee))
                || profile.as_ref().is_some_and(|profile| profile.has_copy_of(callee));
        if has_copy {
            let opt = state.change(&self.module().0, |state| state.installed_mut()?.opt.take());
            let loops = profile.map(|profile| profile.start_over(self.core())).unwrap_or_default();
            self.record.relink(&mut state, self.core(), opt.into_iter().chain(loops));
        }
    }
}

/// The optimiser's view of the engine, for one compilation. A referent is an index into `items`.
struct Callees<'a> {
    root: &'a Function,
    inlines: bool,
    items: Vec<Item>,
    words: FxHashMap<(std::mem::Discriminant<Item>, usize), Referent>,
    /// By replaceable callee, its assumption as of just before its body was taken.
    unreplaced: FxHashMap<Referent, Assumption>,
    parse_time: Duration,
}

impl Callees<'_> {
    fn link(&mut self, bound: &Bound) -> Linked {
        let referents = bound.referents.iter().map(|item| self.referent(item)).collect();
        Linked { body: Arc::clone(&bound.body), referents }
    }

    fn referent(&mut self, item: &Item) -> Referent {
        let word = match item {
            Item::Function(record) => Some(record.id()),
            Item::ThreadLocal(variable) => Some(variable.word()),
            Item::Assumption(assumption) => Some(assumption.0.wire.flag()),
            _ => item.address(),
        };
        *self.words.entry((std::mem::discriminant(item), word.unwrap_or(0))).or_insert_with(|| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }

    fn bind(&self, Linked { body, referents }: Linked) -> Bound {
        Bound { body, referents: referents.iter().map(|&referent| self.items[referent].clone()).collect() }
    }

    /// A callee that may be inlined. Its module is the root's or one that it keeps alive, so the handle frees nothing.
    fn function(&self, referent: Referent) -> Option<Function> {
        let Item::Function(record) = &self.items[referent] else { return None };

        // Another engine's functions have another host, and perhaps another exception model.
        Function::of(Arc::clone(record)).filter(|callee| std::ptr::eq(callee.core(), self.root.core()))
    }

    fn plain_body(&mut self, callee: &Function) -> Option<Bound> {
        let state = callee.record.state.lock();
        let definition = match &state.stage {
            Stage::Compiled(installed) => {
                return installed.kept.clone().filter(|kept| opt::is_candidate(&kept.body));
            }
            Stage::Defined(definition) if state.error.is_none() => definition.clone(),
            _ => return None,
        };
        drop(state);
        let start = Instant::now();
        let body = definition.body.get().ok()?;
        if let Body::Deferred(..) = definition.body {
            self.parse_time += start.elapsed();
            keep_read(callee, &body);
        }
        let referents =
            opt::is_candidate(&body).then(|| find_symbols(callee, &definition, &body, 0))?.ok()?;
        check::check(callee.core(), &body, &referents).ok()?;
        match settle(callee, &definition, &referents) {
            Some(referents) => Some(Bound { body, referents }),
            // It has been compiled, redefined or removed meanwhile.
            None => self.plain_body(callee),
        }
    }
}

impl Library for Callees<'_> {
    fn body(&mut self, referent: Referent) -> Option<Linked> {
        let callee = self.function(referent).filter(|_| self.inlines)?;
        let mut state = callee.record.state.lock();
        if callee.is_replaceable() {
            if state.generation() > MAX_INLINED_GENERATION {
                return None;
            }
            let new = || Assumption::new(callee.core(), callee.record.name.clone(), Weak::new());
            // The first stays, since the optimiser may still hold the body that it was taken for.
            self.unreplaced
                .entry(referent)
                .or_insert_with(|| state.extras().inlinee.unreplaced.get_or_insert_with(new).clone());
        }
        let prepared = state.extras.as_ref().and_then(|it| it.inlinee.prepared.clone());
        drop(state);
        let prepared = prepared.filter(Bound::is_current);
        let bound = prepared.or_else(|| self.plain_body(&callee))?;
        Some(self.link(&bound))
    }

    fn keep(&mut self, referent: Referent, prepared: Linked) {
        let Some(callee) = self.function(referent) else { return };
        let prepared = Some(self.bind(prepared));
        let mut state = callee.record.state.lock();
        if !matches!(state.stage, Stage::Removed)
            && self.unreplaced.get(&referent).is_none_or(|it| !it.is_given_up())
        {
            state.change(&callee.module().0, |state| state.extras().inlinee.prepared = prepared);
        }
    }

    fn unreplaced(&mut self, referent: Referent) -> Option<Referent> {
        let assumption = self.unreplaced.get(&referent)?.clone();
        Some(self.referent(&Item::Assumption(assumption)))
    }

    fn is_invalid(&mut self, referent: Referent) -> bool {
        matches!(&self.items[referent], Item::Assumption(assumption) if assumption.is_given_up())
    }

    fn constant_bytes(&mut self, referent: Referent) -> Option<&[u8]> {
        let Item::Constant { address, size } = self.items[referent] else { return None };
        // SAFETY: a constant is filled before its name is published, and lasts as long as its module.
        Some(unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address), size) })
    }
}
