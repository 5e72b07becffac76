//! The host's callbacks. Any of them may `longjmp`, so no frame here holds memory while one runs.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use fettle::ir::Body;
use fettle::{CacheAnswer, CacheMiss, Event, Function, Host, Module, TakenExit, Tier, Trap};

use crate::convert::{Nothing, Number, Text};
use crate::error::{clear_last, from_callback};
use crate::exit::{ExitCallback, RawTakenExit};
use crate::inline_cache::{AnswerKind, CacheMissCallback, RawCacheMiss};
use crate::thread::RawTrap;

#[derive(Clone, Copy)]
pub(crate) enum EventKind {
    Compiled,
    Failed,
    CompiledLoop,
    Evicted,
}

enums! {
    /// What happened to a function. Later versions may report more, which a host should ignore.
    fettle_event_kind = EventKind {
        /// It has new code.
        FETTLE_EVENT_COMPILED = 1 => Compiled,
        /// It could not be compiled, and keeps any code that it has. `fettle_function_error` says why.
        FETTLE_EVENT_FAILED = 2 => Failed,
        /// One of its loops was hot, and can now move to optimised code without a return.
        FETTLE_EVENT_COMPILED_LOOP = 3 => CompiledLoop,
        /// It was cold and lost its code to the budget. Its next call compiles it.
        FETTLE_EVENT_EVICTED = 4 => Evicted,
    }
}

structs! {
    /// Something that happened to a function. Fields that do not apply are 0.
    fettle_event = RawEvent {
        /// The bytes that this version of the library fills.
        size: usize,
        kind: Number<EventKind>,
        /// The tier that compiled it.
        tier: Number<Tier>,
        /// The bytes of code and constants.
        code_bytes: usize,
        /// The time from verified IR to callable code.
        nanoseconds: u64,
    }
}

callbacks! {
    /// Supplies the body of a function that has none, on the thread that calls, compiles or queues it. The
    /// engine takes the body. To fail, give null: the thread's last error is then the reason. Threads that
    /// arrive together may each be asked, and one answer is used.
    fettle_body_callback = BodyCallback(data: *mut c_void, function: *const Function) -> *mut Body;

    /// Gives the address of a name that neither the module nor its imports define, or null. The module
    /// remembers it. The callback may instead define the name in the module, and give null.
    fettle_resolve_callback =
        ResolveCallback(data: *mut c_void, module: *const Module, name: Text) -> *const c_void;

    /// Handles a trap. If it returns, the innermost `fettle_thread_enter` takes the trap; if there is none,
    /// the process prints it and aborts.
    fettle_trap_callback = TrapCallback(data: *mut c_void, trap: *const RawTrap);

    /// Handles a poll of `function` that found its flag set. It may collect, or park the thread. The flag stays set
    /// until the host clears it.
    fettle_poll_callback = PollCallback(data: *mut c_void, function: *const Function, context: *mut c_void);

    /// Says that a function which had this user data, other than null, is gone, and that nothing can run its
    /// code any more. It must return.
    fettle_release_callback = ReleaseCallback(data: *mut c_void, user_data: *mut c_void);

    /// Reports what the engine did to a function, on the thread that did it.
    fettle_event_callback =
        EventCallback(data: *mut c_void, function: *const Function, event: *const RawEvent);

    /// Frees the host's data. It must return.
    fettle_finalizer = Finalizer(data: *mut c_void);
}

#[derive(Default)]
pub(crate) struct HostData {
    address: usize,
    finalizer: Finalizer,
}

impl HostData {
    pub fn new(data: *mut c_void, finalizer: Finalizer) -> Self {
        Self { address: data.expose_provenance(), finalizer }
    }

    fn pointer(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.address)
    }
}

impl Drop for HostData {
    fn drop(&mut self) {
        if let Some(finalizer) = self.finalizer.0 {
            // SAFETY: the host gave the two together.
            unsafe { finalizer(self.pointer()) }
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub data: Arc<HostData>,
    pub body: BodyCallback,
    pub resolve: ResolveCallback,
    pub trap: TrapCallback,
    pub exit: ExitCallback,
    pub cache_miss: CacheMissCallback,
    pub poll: PollCallback,
    pub release: ReleaseCallback,
    pub event: EventCallback,
}

impl Host for Hooks {
    fn body(&self, function: &Function) -> fettle::Result<Body> {
        struct Defaults;
        impl Host for Defaults {}

        let Some(callback) = self.body.0 else { return Defaults.body(function) };
        clear_last();
        // SAFETY: the host vouches for its callback, and the arguments outlive the call.
        let body = unsafe { callback(self.data.pointer(), function) };
        if body.is_null() {
            return Err(from_callback(format_args!("the host gave no body for {:?}", function.name())));
        }
        // SAFETY: every body that C has is a box, and the callback gives this one up.
        Ok(*unsafe { Box::from_raw(body) })
    }

    fn resolve(&self, module: &Module, name: &str) -> Option<*const u8> {
        // SAFETY: as in `body`.
        let address = unsafe { self.resolve.0?(self.data.pointer(), module, name.into()) };
        (!address.is_null()).then_some(address.cast())
    }

    fn trap(&self, function: &Function, trap: Trap) {
        if let Some(callback) = self.trap.0 {
            // SAFETY: as in `body`.
            unsafe { callback(self.data.pointer(), &RawTrap::new(function, trap)) }
        }
    }

    fn exit(&self, function: &Function, exit: &TakenExit<'_>) -> bool {
        let Some(callback) = self.exit.0 else { return false };
        // SAFETY: as in `body`.
        unsafe { callback(self.data.pointer(), function, &RawTakenExit::new(exit)) }.get()
    }

    fn cache_miss(&self, function: &Function, miss: &CacheMiss<'_>) -> Option<CacheAnswer> {
        let mut value = 0;
        // SAFETY: as in `body`.
        let kind = unsafe {
            self.cache_miss.0?(self.data.pointer(), function, &RawCacheMiss::new(miss), &mut value)
        };
        Some(match kind.variant()? {
            AnswerKind::Keep => CacheAnswer::Keep(value),
            AnswerKind::Once => CacheAnswer::Once(value),
        })
    }

    fn poll(&self, function: &Function, context: *mut u8) {
        if let Some(callback) = self.poll.0 {
            // SAFETY: as in `body`.
            unsafe { callback(self.data.pointer(), function, context.cast()) }
        }
    }

    fn release(&self, user_data: usize) {
        if let Some(callback) = self.release.0 {
            // SAFETY: as in `body`.
            unsafe { callback(self.data.pointer(), ptr::with_exposed_provenance_mut(user_data)) }
        }
    }

    fn event(&self, function: &Function, event: Event) {
        if let Some((callback, event)) = self.event.0.zip(RawEvent::new(event)) {
            // SAFETY: as in `body`.
            unsafe { callback(self.data.pointer(), function, &event) }
        }
    }
}

impl RawEvent {
    fn new(event: Event) -> Option<Self> {
        let bare = |kind: EventKind| Self {
            size: size_of::<Self>(),
            kind: kind.into(),
            tier: Number::NOTHING,
            code_bytes: 0,
            nanoseconds: 0,
        };
        let compiled = |kind, tier: Tier, code_bytes, time: Duration| Self {
            tier: tier.into(),
            code_bytes,
            nanoseconds: time.as_nanos() as u64,
            ..bare(kind)
        };
        Some(match event {
            Event::Compiled { tier, code_bytes, time, .. } => {
                compiled(EventKind::Compiled, tier, code_bytes, time)
            }
            Event::CompiledLoop { code_bytes, time, .. } => {
                compiled(EventKind::CompiledLoop, Tier::Opt, code_bytes, time)
            }
            Event::Failed => bare(EventKind::Failed),
            Event::Evicted => bare(EventKind::Evicted),
            _ => return None,
        })
    }
}
