//! The options of an engine.

use std::ffi::c_void;
use std::sync::Arc;

use fettle::{Config, DebugAid, ExceptionModel, Feature, Hardening, Limit, Tiering};

use crate::convert::Code;
use crate::error::{Draft, Failure};
use crate::exit::ExitCallback;
use crate::host::{
    BodyCallback, EventCallback, Finalizer, Hooks, HostData, PollCallback, ReleaseCallback, ResolveCallback,
    TrapCallback,
};
use crate::inline_cache::CacheMissCallback;

#[derive(Clone, Default)]
pub(crate) struct Settings {
    config: Config,
    hooks: Hooks,
}

impl Settings {
    pub fn to_config(&self) -> Config {
        self.config.clone().with_host(Arc::new(self.hooks.clone()))
    }

    fn with(self, change: impl FnOnce(Config) -> Config) -> Self {
        Self { config: change(self.config), ..self }
    }

    fn with_hooks(self, change: impl FnOnce(Hooks) -> Hooks) -> Self {
        Self { hooks: change(self.hooks), ..self }
    }
}

fn budget(bytes: usize) -> Option<usize> {
    (bytes != usize::MAX).then_some(bytes)
}

objects! {
    /// How an engine works. It keeps its first error.
    fettle_config = Draft<Settings>, fettle_config_free(config);
}

functions! {
    /// The defaults: at most one worker, all the features of this CPU, no hardening and no callbacks.
    fn fettle_config_new() -> Box<Draft<Settings>> { Draft::new(Settings::default()) }
}

setters! {
    // A copy, so that a setter which fails does not finalise the host's data.
    config: Settings = config.clone();

    /// Sets how many threads may compile in the background. Each starts when it is first needed, and with 0
    /// no thread is ever started.
    fn fettle_config_set_workers(workers: usize) { config.with(|c| c.with_workers(workers)) }

    /// Chooses when functions get which tier. The default is `FETTLE_TIERING_AUTO`.
    fn fettle_config_set_tiering(tiering: Tiering) { config.with(|c| c.with_tiering(tiering)) }

    /// Sets after how many calls a function is hot, from 1 to 2,000,000,000. The default may change.
    fn fettle_config_set_hot_calls(calls: u32) { config.with(|c| c.with_hot_calls(calls)) }

    /// Sets after how many turns a loop is hot, from 1 to 2,000,000,000. The default may change.
    fn fettle_config_set_hot_turns(turns: u32) { config.with(|c| c.with_hot_turns(turns)) }

    /// Whether compiling a function queues, at low priority, those that it refers to and that have bodies.
    fn fettle_config_set_prefetch_callees(enabled: bool) { config.with(|c| c.with_prefetch_callees(enabled)) }

    /// Whether each register allocation is proved right before its code is used. This is slow.
    fn fettle_config_set_compiler_checks(enabled: bool) { config.with(|c| c.with_compiler_checks(enabled)) }

    /// Whether code is freed under running threads. In return, every call of generated code must be made under
    /// `fettle_thread_pin` or `fettle_thread_enter`. It is off by default.
    fn fettle_config_set_reclamation(enabled: bool) { config.with(|c| c.with_reclamation(enabled)) }

    /// With false, the engine works as it must where it can neither patch code nor sync cores: calls go through
    /// the resolver, a pin uses a fence, and a check point tests a flag.
    fn fettle_config_set_code_patching(enabled: bool) { config.with(|c| c.with_code_patching(enabled)) }

    /// Sets the bytes of code beyond which cold functions go back to their lazy stubs. The budget is soft, and
    /// needs reclamation. `SIZE_MAX`, the default, means none.
    fn fettle_config_set_code_budget(bytes: usize) { config.with(|c| c.with_code_budget(budget(bytes))) }

    /// Sets the bytes of text, IR, code and data beyond which `fettle_engine_cached` drops the modules that were
    /// asked for longest ago, and have no handle or importer. `SIZE_MAX`, the default, means none.
    fn fettle_config_set_cache_budget(bytes: usize) { config.with(|c| c.with_cache_budget(budget(bytes))) }

    /// Sets a limit. What would exceed it fails with `FETTLE_ERROR_LIMIT`. One that can only be lowered stays at its
    /// default if `value` is more.
    fn fettle_config_set_limit(limit: Limit, value: u64) { config.with(|c| c.with_limit(limit, value)) }

    /// Turns an aid to debugging or profiling on or off.
    fn fettle_config_set_debug_aid(aid: DebugAid, enabled: bool) {
        config.with(|c| c.with_debug_aid(aid, enabled))
    }

    /// Forbids every instruction beyond the architecture's baseline.
    fn fettle_config_set_baseline_cpu() { config.with(Config::with_baseline_cpu) }

    /// Allows or forbids a CPU feature. One that this CPU lacks stays forbidden.
    fn fettle_config_set_feature(feature: Feature, allowed: bool) {
        config.with(|c| c.with_feature(feature, allowed))
    }

    /// Chooses how exceptions find their landing pads. The default is `FETTLE_EXCEPTIONS_TABLES`.
    fn fettle_config_set_exception_model(model: ExceptionModel) {
        config.with(|c| c.with_exception_model(model))
    }

    /// Turns a hardening on or off. `fettle_engine_new` refuses one of another architecture, or two that
    /// conflict.
    fn fettle_config_set_hardening(hardening: Hardening, enabled: bool) {
        config.with(|c| c.with_hardening(hardening, enabled))
    }

    /// Under `FETTLE_HARDENING_RETPOLINE`, has functions use the host's thunk. Like
    /// `__x86_indirect_thunk_r11`, it must jump to `r11` and leave the stack and the other registers alone.
    fn fettle_config_set_retpoline_thunk(thunk: Code) {
        let thunk = thunk.address().ok_or_else(|| Failure::null().about("thunk"))?;
        config.with(|c| c.with_retpoline_thunk(thunk))
    }

    /// Sets the `data` that every callback receives. `finalizer`, unless null, gets it once the configuration
    /// and all engines made from it are gone, which may be on a worker. No callback comes after that.
    fn fettle_config_set_host_data(data: *mut c_void, finalizer: Finalizer) {
        config.with_hooks(|hooks| Hooks { data: Arc::new(HostData::new(data, finalizer)), ..hooks })
    }

    /// Sets the callback that supplies bodies, or with null removes it.
    fn fettle_config_set_body_callback(callback: BodyCallback) {
        config.with_hooks(|hooks| Hooks { body: callback, ..hooks })
    }

    /// Sets the callback that resolves names, or with null removes it.
    fn fettle_config_set_resolve_callback(callback: ResolveCallback) {
        config.with_hooks(|hooks| Hooks { resolve: callback, ..hooks })
    }

    /// Sets the callback that handles traps, or with null removes it.
    fn fettle_config_set_trap_callback(callback: TrapCallback) {
        config.with_hooks(|hooks| Hooks { trap: callback, ..hooks })
    }

    /// Sets the callback that handles side exits, or with null removes it.
    fn fettle_config_set_exit_callback(callback: ExitCallback) {
        config.with_hooks(|hooks| Hooks { exit: callback, ..hooks })
    }

    /// Sets the callback that handles the misses of inline caches, or with null removes it.
    fn fettle_config_set_cache_miss_callback(callback: CacheMissCallback) {
        config.with_hooks(|hooks| Hooks { cache_miss: callback, ..hooks })
    }

    /// Sets the callback that handles polls, or with null removes it.
    fn fettle_config_set_poll_callback(callback: PollCallback) {
        config.with_hooks(|hooks| Hooks { poll: callback, ..hooks })
    }

    /// Sets the callback that gets back user data, or with null removes it.
    fn fettle_config_set_release_callback(callback: ReleaseCallback) {
        config.with_hooks(|hooks| Hooks { release: callback, ..hooks })
    }

    /// Sets the callback that hears of events, or with null removes it.
    fn fettle_config_set_event_callback(callback: EventCallback) {
        config.with_hooks(|hooks| Hooks { event: callback, ..hooks })
    }
}
