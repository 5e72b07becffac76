//! Lazy stubs: one address for a function's whole life.
//!
//! A stub is sixteen bytes of code and a slot of data. The code puts the slot's offset in a scratch
//! register and branches to the dispatcher at the start of its block, which jumps through the slot.
//! A call therefore takes one of three ways:
//!
//! 1. **Resolved by call.** The slot leads to the resolver, which saves all registers and calls
//!    [`resolve`]. This serves a stub with no target, and one whose target other cores may not see yet.
//! 2. **Through the slot**, which holds the target. This serves targets out of a branch's reach, and
//!    pages that cannot be patched.
//! 3. **Patched.** The stub's branch, and those of its callers, lead straight to the target.
//!
//! All three stay correct at all times, so a thread that is overtaken by a patch comes to no harm.

use std::sync::Arc;
use std::{fmt, ptr};

use super::CodeSpace;
use super::blocks::{STUBS_PER_BLOCK, Slot};
use crate::os::{Errno, GRANULE, cores};
use crate::{Error, arch};

/// Says where a call of a stub with no target goes. It gets the stub's context word.
///
/// It runs on the caller's thread with no lock held, and may re-enter the run time, throw or `longjmp`.
/// It normally redirects the stub first. The call goes on with its arguments and `errno` intact.
pub type Resolver = unsafe extern "C-unwind" fn(context: usize) -> usize;

/// A stable address that leads to a function, wherever that is at the time.
///
/// Dropping it frees the address for reuse, so by then nothing may call it.
pub struct Stub {
    space: CodeSpace,
    /// The address of its [`Slot`].
    slot: usize,
}

impl CodeSpace {
    /// Makes a stub with no target. Calling it passes `context` to the space's [`Resolver`].
    pub fn stub(&self, context: usize) -> Result<Stub, Error> {
        const BLOCK_ROOM: usize = arch::DISPATCHER_LEN + STUBS_PER_BLOCK * arch::STUB_LEN + 2 * GRANULE;

        let mut free = self.0.heap.lock().take_slot();
        if free.is_none() {
            let mut heap = self.lock_with_room(BLOCK_ROOM)?;
            heap.add_block(&self.0)?;
            free = heap.take_slot();
        }
        let stub = Stub { space: self.clone(), slot: free.expect("a new block has free slots") };
        let slot = stub.slot();
        slot.set_context(context);
        // What an earlier stub left behind is undone only now, since a drop could not report a failure.
        // SAFETY: the stub keeps its block installed, and nobody else has it yet.
        if slot.target().is_some() || unsafe { slot.entry().change_for(None) }.is_some() {
            stub.reset()?;
        }
        Ok(stub)
    }

    /// What the stub whose slot is at this address was made with, if it is one of this space.
    ///
    /// # Safety
    /// The stub is alive.
    pub(crate) unsafe fn stub_context(&self, slot: usize) -> Option<usize> {
        // SAFETY: a slot lives as long as its stub.
        let slot = unsafe { &*ptr::with_exposed_provenance::<Slot>(slot) };
        ptr::eq(slot.space(), &*self.0).then(|| slot.context())
    }
}

impl Stub {
    /// The address to call.
    pub fn address(&self) -> usize {
        self.slot().address()
    }

    /// Where calls go, unless to the resolver.
    pub fn target(&self) -> Option<usize> {
        self.slot().target()
    }

    /// Sends calls to `target`, while other threads may be making them. The stub and every call site
    /// linked to it are patched where that is possible.
    ///
    /// After an error, some calls may still go to the former target.
    ///
    /// # Safety
    /// `target` is a function that suits every caller, and stays while calls can reach it.
    pub unsafe fn redirect(&self, target: usize) -> Result<(), Error> {
        self.retarget(Some(target))
    }

    /// Sends calls to the resolver again.
    pub fn reset(&self) -> Result<(), Error> {
        self.retarget(None)
    }

    fn retarget(&self, target: Option<usize>) -> Result<(), Error> {
        // This waits for other cores, which may be waiting for the heap.
        let is_synced = target.is_some() && self.space.sync_cores();
        let mut heap = self.space.0.heap.lock();
        cores::announce();
        self.slot().set_target(target);
        heap.route(self.slot(), is_synced)
    }

    /// Whether code of `space` can be linked to it.
    pub fn belongs_to(&self, space: &CodeSpace) -> bool {
        Arc::ptr_eq(&self.space.0, &space.0)
    }

    pub(super) fn slot(&self) -> &Slot {
        // SAFETY: a slot lives until it is given back.
        unsafe { &*ptr::with_exposed_provenance(self.slot) }
    }
}

impl Drop for Stub {
    fn drop(&mut self) {
        let mut heap = self.space.0.heap.lock();
        heap.disown_sites(self.slot());
        // SAFETY: the slot was this stub's alone.
        unsafe { heap.free_slot(self.slot) };
    }
}

impl fmt::Debug for Stub {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Stub({:#x})", self.address())
    }
}

/// What the resolver calls, between saving and restoring registers. Gives the address to go on to.
///
/// Nothing here has a destructor while the host's resolver runs, since that may `longjmp`.
pub(crate) extern "C-unwind" fn resolve(slot: &Slot) -> usize {
    let errno = Errno::save();
    let space = slot.space();
    let target = match slot.target() {
        Some(target) => {
            if space.options.core_sync && cores::note_slow_call() {
                // If patching fails, calls keep coming this way, which is only slow.
                let _ = space.heap.lock().route(slot, false);
            }
            target
        }
        // SAFETY: whoever calls a stub vouches for the resolver and the context that it was made with.
        None => unsafe { (space.resolver)(slot.context()) },
    };
    if slot.published() != Some(target) {
        cores::sync_this();
    }
    errno.restore();
    target
}
