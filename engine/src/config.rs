//! The options of an engine.

use std::sync::Arc;

use fettle_codegen::{ExceptionModel, Feature, Hardening, Subtarget};

use crate::debug::DebugAids;
use crate::limits::Limits;
use crate::{DebugAid, Host, Limit, Tiering};

/// How an [`Engine`](crate::Engine) works.
#[derive(Clone)]
#[must_use]
pub struct Config {
    pub(crate) host: Arc<dyn Host>,
    pub(crate) debug_aids: DebugAids,
    pub(crate) workers: usize,
    pub(crate) tiering: Tiering,
    pub(crate) hot_calls: u32,
    pub(crate) hot_turns: u32,
    pub(crate) prefetch_callees: bool,
    pub(crate) compiler_checks: bool,
    pub(crate) limits: Limits,
    pub(crate) reclamation: bool,
    pub(crate) code_patching: bool,
    pub(crate) code_budget: Option<usize>,
    pub(crate) cache_budget: Option<usize>,
    /// `None` on a machine that Fettle has no back end for.
    pub(crate) subtarget: Option<Subtarget>,
    pub(crate) exception_model: ExceptionModel,
    pub(crate) hardenings: Vec<Hardening>,
    pub(crate) retpoline_thunk: Option<usize>,
}

impl Config {
    /// The defaults: automatic tiering, at most one worker, all the features of this CPU, and a host with no hooks.
    pub fn new() -> Self {
        struct NoHooks;
        impl Host for NoHooks {}

        Self {
            host: Arc::new(NoHooks),
            debug_aids: DebugAids::default(),
            workers: 1,
            tiering: Tiering::Auto,
            hot_calls: 2_000,
            hot_turns: 20_000,
            prefetch_callees: false,
            compiler_checks: false,
            limits: Limits::new(),
            reclamation: false,
            code_patching: true,
            code_budget: None,
            cache_budget: None,
            subtarget: Subtarget::host(),
            exception_model: ExceptionModel::Tables,
            hardenings: Vec::new(),
            retpoline_thunk: None,
        }
    }

    /// Sets the hooks that the engine calls.
    pub fn with_host(self, host: Arc<dyn Host>) -> Self {
        Self { host, ..self }
    }

    /// Turns an aid to debugging or profiling on or off. The environment can turn on more.
    pub fn with_debug_aid(self, aid: DebugAid, enabled: bool) -> Self {
        Self { debug_aids: self.debug_aids.with(aid, enabled), ..self }
    }

    /// Sets how many threads may compile in the background. Each starts when it is first needed, and
    /// with 0 no thread is ever started: hot code is then optimised by the thread that runs it.
    pub fn with_workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Chooses when functions get which tier.
    pub fn with_tiering(self, tiering: Tiering) -> Self {
        Self { tiering, ..self }
    }

    /// Sets after how many calls a function is hot, from 1 to 2,000,000,000. The default may change.
    pub fn with_hot_calls(self, hot_calls: u32) -> Self {
        Self { hot_calls, ..self }
    }

    /// Sets after how many turns a loop is hot, from 1 to 2,000,000,000. The default may change.
    pub fn with_hot_turns(self, hot_turns: u32) -> Self {
        Self { hot_turns, ..self }
    }

    /// Whether compiling a function queues, at low priority, those that it refers to and that have bodies.
    pub fn with_prefetch_callees(self, prefetch_callees: bool) -> Self {
        Self { prefetch_callees, ..self }
    }

    /// Whether each register allocation is proved right, and each optimising pass's result verified, before
    /// the code is used. This is slow.
    pub fn with_compiler_checks(self, compiler_checks: bool) -> Self {
        Self { compiler_checks, ..self }
    }

    /// Sets a limit. What would exceed it fails with [`ErrorKind::Limit`](crate::ErrorKind::Limit). One that can only
    /// be lowered stays at its default if `value` is more.
    pub fn with_limit(self, limit: Limit, value: u64) -> Self {
        Self { limits: self.limits.with(limit, value), ..self }
    }

    /// Whether code is freed under running threads: replaced, superseded and evicted code, removed functions and
    /// dropped modules. In return, every call of generated code must be made under a [pin](crate::Thread::pin).
    /// It is off by default.
    pub fn with_reclamation(self, reclamation: bool) -> Self {
        Self { reclamation, ..self }
    }

    /// With `false`, the engine works as it must where it can neither patch code nor sync cores: calls go through
    /// the resolver, a pin uses a fence, and a check point tests a flag. Choose it if the process will later
    /// forbid itself `membarrier`.
    pub fn with_code_patching(self, code_patching: bool) -> Self {
        Self { code_patching, ..self }
    }

    /// Sets the bytes of code beyond which cold functions go back to their lazy stubs. The budget is soft: code
    /// that is in use stays. It needs [`Self::with_reclamation`], and keeps every function's IR.
    pub fn with_code_budget(self, bytes: Option<usize>) -> Self {
        Self { code_budget: bytes, ..self }
    }

    /// Sets the bytes of text, IR, code and data beyond which [`Engine::cached`](crate::Engine::cached) drops the
    /// modules that were asked for longest ago. One that has a handle or an importer stays.
    pub fn with_cache_budget(self, bytes: Option<usize>) -> Self {
        Self { cache_budget: bytes, ..self }
    }

    /// Forbids every instruction beyond the architecture's baseline.
    pub fn with_baseline_cpu(self) -> Self {
        Self { subtarget: self.subtarget.map(|host| Subtarget::baseline(host.architecture())), ..self }
    }

    /// Allows or forbids a CPU feature. One that this CPU lacks stays forbidden.
    pub fn with_feature(self, feature: Feature, allowed: bool) -> Self {
        let allowed = allowed && Subtarget::host().is_some_and(|host| host.has(feature));
        Self { subtarget: self.subtarget.map(|subtarget| subtarget.with_feature(feature, allowed)), ..self }
    }

    /// Chooses how exceptions find their landing pads. The default is [`ExceptionModel::Tables`].
    pub fn with_exception_model(self, exception_model: ExceptionModel) -> Self {
        Self { exception_model, ..self }
    }

    /// Turns a hardening on or off, for all the code that the engine generates. None is on by default.
    /// [`Engine::new`](crate::Engine::new) refuses one of another architecture, or two that conflict.
    pub fn with_hardening(mut self, hardening: Hardening, enabled: bool) -> Self {
        self.hardenings.retain(|&other| other != hardening);
        self.hardenings.extend(enabled.then_some(hardening));
        self
    }

    /// Under [`Hardening::Retpoline`], which must be on, has functions use the host's thunk instead of the
    /// engine's. Like `__x86_indirect_thunk_r11`, it must jump to `r11` and leave the stack and the other
    /// registers alone. It must last as long as the engine.
    pub fn with_retpoline_thunk(self, thunk: *const u8) -> Self {
        Self { retpoline_thunk: Some(thunk.expose_provenance()), ..self }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Config {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Config")
            .field("debug_aids", &self.debug_aids)
            .field("workers", &self.workers)
            .field("tiering", &self.tiering)
            .field("hot_calls", &self.hot_calls)
            .field("hot_turns", &self.hot_turns)
            .field("prefetch_callees", &self.prefetch_callees)
            .field("compiler_checks", &self.compiler_checks)
            .field("limits", &self.limits)
            .field("reclamation", &self.reclamation)
            .field("code_patching", &self.code_patching)
            .field("code_budget", &self.code_budget)
            .field("cache_budget", &self.cache_budget)
            .field("subtarget", &self.subtarget)
            .field("exception_model", &self.exception_model)
            .field("hardenings", &self.hardenings)
            .finish_non_exhaustive()
    }
}
