//! A function's handle.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::compile::{ensure_body, reach};
use crate::engine::Core;
use crate::record::Record;
use crate::task::{Goal, Task};
use crate::{Error, Module, Result, ir};

/// A function of a [`Module`]. It has one address for life, and the handle keeps its module alive.
#[derive(Clone)]
pub struct Function {
    pub(crate) record: Arc<Record>,
    module: Module,
}

/// How hard the compiler works. A greater tier makes better code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Tier {
    /// It compiles as quickly as it can.
    Fast,
    /// It inlines, optimises, and allocates registers across the whole function.
    Opt,
}

/// When a function is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum When {
    /// On the calling thread, before the request returns.
    Now,
    /// By a worker or by [`Engine::finish_queue`](crate::Engine::finish_queue). A call that comes sooner
    /// does not wait for its turn.
    Queued(Priority),
}

/// The urgency of a queued compilation. Equals keep their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// The function may be needed.
    Low,
    /// The function will be needed.
    #[default]
    Normal,
    /// The function is needed next.
    High,
}

impl Function {
    /// Its name in its module.
    pub fn name(&self) -> &str {
        &self.record.name
    }

    /// What it takes and gives.
    pub fn signature(&self) -> &ir::Signature {
        &self.record.signature
    }

    /// The module that it belongs to.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The address by which it is called, whether or not it has a body or code yet.
    pub fn address(&self) -> *const u8 {
        std::ptr::with_exposed_provenance(self.record.stub().address())
    }

    /// The address as a function pointer, such as `extern "C-unwind" fn(i64) -> i64`.
    ///
    /// # Safety
    ///
    /// `F` must be a function pointer that matches the signature, in the C convention, and `"C-unwind"` if
    /// an exception or a panic can leave the call. Every call must be sound for what the IR does, and
    /// must end before the function is removed or its module is freed. With reclamation, every call must
    /// instead be made under a [pin](crate::Thread::pin) that began before then.
    ///
    /// What the IR does includes all that the host supplies: bound and resolved addresses, fallbacks, a retpoline
    /// thunk, later bodies, and the bits that handlers and walks store. Under
    /// [`ExceptionModel::Sjlj`](crate::ExceptionModel::Sjlj), no `longjmp` may leave a function that has landing
    /// pads, and a panic or a foreign exception that leaves one must also leave the checked call around it.
    pub unsafe fn cast<F: Copy>(&self) -> F {
        const { assert!(size_of::<F>() == size_of::<*const u8>(), "not a function pointer") };
        // SAFETY: the sizes are equal, and the caller vouches for the type.
        unsafe { std::mem::transmute_copy(&self.address()) }
    }

    /// Compiles the function ahead of its first call, or queues it. Either way a missing body is asked for
    /// on this thread. A function that has code of this tier or a better one keeps it.
    ///
    /// A function of more than 100,000 instructions gets fast code whatever the tier. One that has fast code
    /// under [`Tiering::Fast`](crate::Tiering::Fast) has no IR left, and cannot be optimised.
    pub fn compile(&self, tier: Tier, when: When) -> Result<()> {
        let succeeded = match when {
            When::Now => reach(self, tier).is_some(),
            When::Queued(_) => ensure_body(self),
        };
        if !succeeded {
            // There is no error if another thread has succeeded since.
            return self.error().map_or(Ok(()), Err);
        }
        if let When::Queued(priority) = when {
            Task::queue(self.core(), &self.record, Goal::Code(tier), priority);
        }
        Ok(())
    }

    /// Withdraws a queued compilation, and tells whether one was still waiting.
    pub fn cancel(&self) -> bool {
        self.record.cancel_tasks(&self.module.0)
    }

    /// The tier of its code, if it has any.
    pub fn tier(&self) -> Option<Tier> {
        self.record.state.lock().code().map(|(tier, _)| tier)
    }

    /// Why the latest attempt to compile it failed, unless it has a new body or code since.
    pub fn error(&self) -> Option<Error> {
        self.record.state.lock().error.clone()
    }

    /// Names the code that takes a call, arguments intact, if the function cannot be compiled. Calls then
    /// stay there until [`Self::define`] or [`Self::compile`] succeeds. With no fallback, such a call
    /// traps with [`TrapCode::NO_CODE`](ir::TrapCode::NO_CODE), and the next one tries again.
    pub fn set_fallback(&self, fallback: Option<*const u8>) -> Result<()> {
        let _claim = self.record.claim.lock();
        let mut state = self.record.state.lock();
        state.fallback = fallback.and_then(|address| address.expose_provenance().try_into().ok());
        if state.code().is_some() { Ok(()) } else { self.record.reset(&state) }
    }

    /// A word of the host's, at first 0. [`Host::release`](crate::Host::release) gets it in the end.
    pub fn user_data(&self) -> usize {
        self.record.user_data.load(Ordering::Acquire)
    }

    /// Sets [`Self::user_data`].
    pub fn set_user_data(&self, user_data: usize) {
        self.record.user_data.store(user_data, Ordering::Release);
    }

    pub(crate) fn new(record: Arc<Record>, module: Module) -> Self {
        Self { record, module }
    }

    /// A handle, if the module still exists.
    pub(crate) fn of(record: Arc<Record>) -> Option<Self> {
        let module = Module::of(record.module.upgrade()?);
        Some(Self { record, module })
    }

    /// A handle that counts no reference, and so loses nothing if a callback never returns.
    ///
    /// # Safety
    ///
    /// `id` must be a [`Record::id`], and the record and its module must outlive the handle.
    pub(crate) unsafe fn borrow(id: usize) -> ManuallyDrop<Self> {
        // SAFETY: both pointers come from live `Arc`s, and the copies are never dropped.
        unsafe {
            let record = Arc::<Record>::from_raw(std::ptr::with_exposed_provenance(id));
            let module = Module(Arc::from_raw(record.module.as_ptr()));
            ManuallyDrop::new(Self { record, module })
        }
    }

    pub(crate) fn core(&self) -> &Core {
        &self.module.0.core
    }
}

/// Two handles are equal if they are of one function.
impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.record, &other.record)
    }
}

impl Eq for Function {}

impl std::hash::Hash for Function {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.record.id().hash(state);
    }
}

impl std::fmt::Debug for Function {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Function").field(&self.name()).finish()
    }
}
