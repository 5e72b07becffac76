//! The record that follows a function from declaration to removal.

use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use fettle_codegen::ir::{Body, Name};
use fettle_runtime::Stub;

use crate::engine::Core;
use crate::inlining::Inlinee;
use crate::module::ModuleData;
use crate::reclaim::Garbage;
use crate::sites::Sites;
use crate::statistics::Counter;
use crate::symbols::{Item, Scope};
use crate::sync::Mutex;
use crate::task::Goal;
use crate::tiering::Profile;
use crate::version::{Hold, Version};
use crate::{Error, ErrorKind, Limit, Module, Result, Tier, ir};

/// All that the engine keeps of one function. A host may declare millions, so it is small.
pub(crate) struct Record {
    pub name: Name,
    pub signature: ir::Signature,
    pub module: Weak<ModuleData>,
    /// Set once the record has the address that the stub passes to the resolver.
    stub: OnceLock<Stub>,
    pub user_data: AtomicUsize,
    /// How many [`Hold`](crate::version::Hold)s it has.
    pub holds: AtomicU32,
    pub kind: Kind,
    /// Held to change the stage or the code, and so for a whole compilation.
    pub claim: Mutex<()>,
    /// Held only briefly, so that a query never waits for the compiler. The stub's target changes under it.
    pub state: Mutex<State>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Plain,
    Replaceable,
    /// An extra entry of another function.
    Entry,
}

pub(crate) struct State {
    pub stage: Stage,
    pub error: Option<Error>,
    pub fallback: Option<std::num::NonZeroUsize>,
    pub extras: Option<Box<Extras>>,
}

/// What few functions need.
#[derive(Default)]
pub(crate) struct Extras {
    pub inlinee: Inlinee,
    /// What is unlinked, and cannot be freed before the function is.
    pub superseded: Vec<Garbage>,
    /// Counts replacements, so that what was learnt of one body is not applied to the next.
    pub generation: u64,
    /// Whether the code budget has it in a queue.
    pub is_sampled: bool,
    /// Those of its present body.
    pub sites: Option<Arc<Sites>>,
    /// If it is an extra entry, the function whose code it has. This goes with the entry's own last hold.
    pub entered: Option<Hold>,
}

pub(crate) enum Stage {
    Declared,
    Defined(Definition),
    Compiled(Box<Installed>),
    Removed,
}

#[derive(Clone)]
pub(crate) struct Definition {
    pub body: Body,
    pub origin: Origin,
    /// The meaning of its symbols, once that is settled. It is the same in its code and in every copy.
    pub referents: Option<Arc<[Item]>>,
    pub sites: Option<Arc<Sites>>,
}

/// The file that a body came from, and its offset there.
pub(crate) type Origin = Option<(Arc<Scope>, usize)>;

/// A body, and the meaning of each of its symbols.
#[derive(Clone)]
pub(crate) struct Bound {
    pub body: Arc<ir::Body>,
    pub referents: Arc<[Item]>,
}

/// What a function has once its body has been compiled.
#[derive(Default)]
pub(crate) struct Installed {
    /// Its code in each tier. Calls go to the better.
    pub fast: Option<Arc<Version>>,
    pub opt: Option<Arc<Version>>,
    pub is_too_large_to_optimize: bool,
    /// The body, while tiering, inlining or eviction may need it.
    pub kept: Option<Bound>,
    /// The counters of its latest fast code, which may have been retired.
    pub profile: Weak<Profile>,
}

impl Record {
    pub fn new(module: &Module, name: Name, signature: ir::Signature, kind: Kind) -> Result<Arc<Self>> {
        module.0.core.config.limits.check_name(&name)?;
        module.0.core.take(Limit::Functions, 1, &name)?;
        let record = Arc::new(Self {
            name,
            signature,
            module: Arc::downgrade(&module.0),
            stub: OnceLock::new(),
            user_data: AtomicUsize::new(0),
            holds: AtomicU32::new(1),
            kind,
            claim: Mutex::default(),
            state: Mutex::new(State { stage: Stage::Declared, error: None, fallback: None, extras: None }),
        });
        let stub = module.0.core.space.stub(Arc::as_ptr(&record).expose_provenance());
        let stub = stub.map_err(Error::system)?;
        record.stub.get_or_init(|| stub);
        Ok(record)
    }

    /// The word by which stubs, traps and the queue know the function. Its low three bits are 0.
    pub fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub fn stub(&self) -> &Stub {
        self.stub.get().expect("a record gets its stub when it is made")
    }

    /// Whether the function has a body, and has yet to reach the goal.
    pub fn awaits(&self, goal: Goal) -> bool {
        match &self.state.lock().stage {
            Stage::Defined(_) => goal != Goal::Loop,
            Stage::Compiled(installed) => installed.awaits(goal),
            Stage::Declared | Stage::Removed => false,
        }
    }

    pub fn generation(&self) -> u64 {
        if self.kind == Kind::Replaceable { self.state.lock().generation() } else { 0 }
    }

    pub fn is_removed(&self) -> bool {
        matches!(self.state.lock().stage, Stage::Removed)
    }

    pub fn removed(&self) -> Error {
        Error::new(ErrorKind::Removed, format_args!("function {:?} was removed", self.name))
    }

    /// Sends calls to the resolver again. After an error, some may still go where they did.
    pub fn reset(&self, state: &State) -> Result<()> {
        // A function that has had code may have call sites that an earlier attempt failed to patch.
        if state.installed().is_none() && self.stub().target().is_none() {
            return Ok(());
        }
        self.stub().reset().map_err(Error::system)
    }

    /// Sends calls to the function's best code, or to the resolver if it has none.
    pub fn route(&self, state: &State) -> Result<()> {
        match state.code() {
            // SAFETY: the code has the function's signature, and is freed only after calls have been sent elsewhere.
            Some((_, address)) => unsafe { self.stub().redirect(address) }.map_err(Error::system),
            None => self.reset(state),
        }
    }

    /// Routes calls after a change of code, and retires the versions that the change took out.
    pub fn relink(&self, state: &mut State, core: &Core, unlinked: impl IntoIterator<Item = Arc<Version>>) {
        let is_routed = self.route(state).is_ok();
        for version in unlinked {
            if is_routed {
                state.retire(core, Box::new(version));
            } else {
                // A call site that could not be patched still leads there.
                state.extras().superseded.push(Box::new(version));
            }
        }
    }
}

/// A function that is removed gives its place back then. This is for one that never got into its module.
impl Drop for Record {
    fn drop(&mut self) {
        if self.module.strong_count() > 0
            && !self.is_removed()
            && let Some(module) = self.module.upgrade()
        {
            module.core.give_back(Limit::Functions, 1);
        }
    }
}

impl Definition {
    /// A body of `owner`'s, with new records for its sites.
    pub fn new(module: &Module, owner: &Arc<Record>, body: Body, origin: Origin) -> Self {
        let sites = match &body {
            Body::Ready(body) => Sites::new(module, owner, body, &origin),
            // Only LLVM text is deferred, and that has no sites.
            Body::Deferred(..) => None,
        };
        Self { body, origin, referents: None, sites }
    }
}

impl State {
    /// The tier and address of the code that calls go to.
    pub fn code(&self) -> Option<(Tier, usize)> {
        self.installed()?.code()
    }

    pub fn installed(&self) -> Option<&Installed> {
        if let Stage::Compiled(installed) = &self.stage { Some(installed) } else { None }
    }

    pub fn installed_mut(&mut self) -> Option<&mut Installed> {
        if let Stage::Compiled(installed) = &mut self.stage { Some(installed) } else { None }
    }

    /// The counters of the body's latest fast code, while that exists.
    pub fn profile(&self) -> Option<Arc<Profile>> {
        self.installed()?.profile.upgrade()
    }

    pub fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub fn generation(&self) -> u64 {
        self.extras.as_ref().map_or(0, |extras| extras.generation)
    }

    /// Takes something of this function's that has been unlinked, and that running code may still use. It is
    /// dropped once the older pins have ended or been renewed, or without reclamation with the function.
    ///
    /// The caller calls [`Reclaimer::collect`](crate::reclaim::Reclaimer::collect) once it holds no lock.
    pub fn retire(&mut self, core: &Core, garbage: Garbage) {
        if core.reclaimer.is_on() {
            core.reclaimer.retire(garbage);
        } else if matches!(self.stage, Stage::Removed) {
            core.reclaimer.drop_unlocked(garbage);
        } else {
            self.extras().superseded.push(garbage);
        }
    }

    /// Moves to another stage, and gives the old one.
    pub fn advance(&mut self, module: &ModuleData, stage: Stage) -> Stage {
        self.error = None;
        self.change(module, |state| {
            state.extras.iter_mut().for_each(|extras| (extras.inlinee.prepared, extras.sites) = (None, None));
            if let Stage::Defined(Definition { sites: sites @ Some(_), .. }) = &stage {
                state.extras().sites.clone_from(sites);
            }
            std::mem::replace(&mut state.stage, stage)
        })
    }

    /// Makes a change, and accounts for the memory that it takes or gives back.
    pub fn change<R>(&mut self, module: &ModuleData, change: impl FnOnce(&mut Self) -> R) -> R {
        let before = self.footprint();
        let result = change(self);
        for ((counter, old), (_, new)) in before.into_iter().zip(self.footprint()) {
            if new != old {
                let growth = new.wrapping_sub(old).cast_signed();
                module.core.counters.adjust(counter, growth);
                module.weight.adjust(&module.core, growth);
            }
        }
        result
    }

    fn footprint(&self) -> [(Counter, usize); 2] {
        let (body, code_bytes) = match &self.stage {
            Stage::Defined(Definition { body: Body::Ready(body), .. }) => (Some(body), 0),
            Stage::Compiled(installed) => {
                (installed.kept.as_ref().map(|kept| &kept.body), installed.code_bytes())
            }
            _ => (None, 0),
        };
        let prepared = self.extras.as_ref().and_then(|extras| extras.inlinee.prepared.as_ref());
        let bodies = body.into_iter().chain(prepared.map(|prepared| &prepared.body));
        [
            (Counter::LiveIrBytes, bodies.map(|body| body.heap_bytes()).sum()),
            (Counter::LiveCurrentCodeBytes, code_bytes),
        ]
    }
}

impl Installed {
    /// There is none if it was evicted, or if optimised code was withdrawn and no fast code was left.
    pub fn code(&self) -> Option<(Tier, usize)> {
        let of = |tier, version: &Option<Arc<Version>>| Some((tier, version.as_ref()?.code.address()));
        of(Tier::Opt, &self.opt).or_else(|| of(Tier::Fast, &self.fast))
    }

    pub fn code_bytes(&self) -> usize {
        self.fast.iter().chain(&self.opt).map(|version| version.code.size()).sum()
    }

    pub fn awaits(&self, goal: Goal) -> bool {
        match goal {
            Goal::Code(tier) => {
                self.code().is_none_or(|(current, _)| current < tier && !self.is_too_large_to_optimize)
            }
            Goal::Loop => self.profile.upgrade().is_some_and(|profile| profile.wanted_loop().is_some()),
        }
    }
}
