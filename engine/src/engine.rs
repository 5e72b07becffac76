//! The engine: what all modules share.

use std::sync::{Arc, Weak};

use fettle_codegen::{Compiler, Hardening, Subtarget};
use fettle_runtime::{CodeSpace, Options};

use crate::budget::Budget;
use crate::cache::Cache;
use crate::compile::on_stub_call;
use crate::helpers::Helpers;
use crate::limits::Usage;
use crate::queue::Queue;
use crate::reclaim::{Fencing, Reclaimer};
use crate::sharing::ModuleCache;
use crate::sites::Embedders;
use crate::statistics::{Counter, Counters};
use crate::sync::{Mutex, gate};
use crate::task::Task;
use crate::thunks::Thunks;
use crate::tiering::MAX_THRESHOLD;
use crate::version::Versions;
use crate::{Config, Error, ErrorKind, Host, Module, ModuleOptions, Result, Statistics, Thread};

/// Compiles and holds code. Clones share one engine, which lives as long as any of its modules.
#[derive(Clone)]
pub struct Engine {
    pub(crate) core: Arc<Core>,
    /// Cached modules refer to the core, so it is the handles that own the cache.
    pub(crate) cache: Arc<ModuleCache>,
}

pub(crate) struct Core {
    pub queue: Queue<Task>,
    pub config: Config,
    pub subtarget: Subtarget,
    pub space: CodeSpace,
    pub counters: Counters,
    /// Compilers that are not in use, with their buffers.
    pub compilers: Mutex<Vec<Compiler>>,
    pub helpers: Helpers,
    pub thunks: Thunks,
    pub usage: Usage,
    pub versions: Versions,
    pub embedders: Embedders,
    pub reclaimer: Reclaimer,
    pub budget: Option<Budget>,
    cache: Mutex<Weak<ModuleCache>>,
}

impl Core {
    pub fn host(&self) -> &dyn Host {
        gate::assert_outside();
        &*self.config.host
    }
}

impl Engine {
    /// A new engine. It fails on a machine for which Fettle has no back end or with an option that cannot
    /// work, and may fail, now or at the first declaration, where the system denies executable memory.
    pub fn new(mut config: Config) -> Result<Self> {
        let subtarget = subtarget_of(&config)?;
        check_thresholds(&config)?;
        if config.code_budget.is_some() && !config.reclamation {
            return Err(Error::new(ErrorKind::Invalid, "a code budget needs reclamation"));
        }
        config.debug_aids = config.debug_aids.with_environment()?;
        let options =
            config.debug_aids.configure(space_options(subtarget)).with_core_sync(config.code_patching);
        gate::close_at_fork();
        let space = CodeSpace::new(options, on_stub_call).map_err(Error::system)?;
        let fencing = || if space.can_divert() { Fencing::Remote } else { Fencing::Local };
        Ok(Self::of(&Arc::new(Core {
            queue: Queue::new(config.workers),
            reclaimer: Reclaimer::new(config.reclamation.then(fencing)),
            budget: config.code_budget.map(Budget::new),
            config,
            subtarget,
            space,
            counters: Counters::default(),
            compilers: Mutex::default(),
            helpers: Helpers::new(),
            thunks: Thunks::default(),
            usage: Usage::default(),
            versions: Versions::default(),
            embedders: Embedders::default(),
            cache: Mutex::default(),
        })))
    }

    /// A new, empty module.
    pub fn module(&self, options: ModuleOptions) -> Module {
        Module::new(Arc::clone(&self.core), options)
    }

    /// Compiles what is queued, on this thread too, and returns when all of it is done. Called from a
    /// queued compilation's callback, it does not wait for other threads.
    pub fn finish_queue(&self) {
        self.core.queue.finish();
    }

    /// Frees what was retired and no pin protects. The engine also does so whenever it retires or compiles
    /// something, and when a pin is renewed or a token dropped, but never when a pin ends.
    pub fn reclaim(&self) {
        self.core.reclaimer.collect_all();
    }

    /// A token by which the calling thread, or one of its fibers, pins code and makes checked calls.
    pub fn thread(&self) -> Thread {
        Thread::new(Arc::clone(&self.core))
    }

    /// What the engine has done so far, and what it holds.
    pub fn statistics(&self) -> Statistics {
        let patched = self.core.space.statistics().patched_call_sites;
        self.core.counters.read().with(Counter::PatchedCallSites, patched)
    }

    pub(crate) fn of(core: &Arc<Core>) -> Self {
        let mut current = core.cache.lock();
        let cache =
            current.upgrade().unwrap_or_else(|| Arc::new(Cache::new(core.config.cache_budget.is_some())));
        *current = Arc::downgrade(&cache);
        Self { core: Arc::clone(core), cache }
    }
}

fn subtarget_of(config: &Config) -> Result<Subtarget> {
    let machine = config.subtarget.ok_or_else(unsupported_machine)?;
    let subtarget =
        machine.with_exception_model(config.exception_model).with_hardenings(&config.hardenings)?;
    let complaint = match config.retpoline_thunk {
        Some(0) => "the host's retpoline thunk is null",
        Some(_) if !subtarget.is_hardened(Hardening::Retpoline) => {
            "the host's retpoline thunk needs the hardening `retpoline`"
        }
        _ => return Ok(subtarget),
    };
    Err(Error::new(ErrorKind::Invalid, complaint))
}

fn check_thresholds(config: &Config) -> Result<()> {
    for (unit, threshold) in [("calls", config.hot_calls), ("turns", config.hot_turns)] {
        if !(1..=MAX_THRESHOLD).contains(&threshold) {
            let complaint = format!("the threshold of {threshold} {unit} is not from 1 to {MAX_THRESHOLD}");
            return Err(Error::new(ErrorKind::Invalid, complaint));
        }
    }
    Ok(())
}

/// The run time hardens its stubs and veneers as the compiler does functions.
fn space_options(subtarget: Subtarget) -> Options {
    Options::new().with_hardening(fettle_runtime::Hardening {
        retpoline: subtarget.is_hardened(Hardening::Retpoline),
        cet: subtarget.is_hardened(Hardening::Cet),
        sls: subtarget.is_hardened(Hardening::Sls),
        bti: subtarget.is_hardened(Hardening::Bti),
        pac: subtarget.is_hardened(Hardening::Pac),
    })
}

pub(crate) fn unsupported_machine() -> Error {
    Error::system(format_args!("Fettle has no back end for {}", std::env::consts::ARCH))
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Engine").field(&self.core.config).finish()
    }
}
