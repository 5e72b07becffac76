//! Pins, by which a thread says that it may be in generated code.

use std::cell::Cell;
use std::sync::Arc;

use fettle_codegen::sort_by_word;

use crate::engine::Core;
use crate::reclaim::Note;
use crate::sync::gate::Runner;
use crate::{Error, ErrorKind, Result, Thread};

/// The pins of one token.
pub(crate) struct Pins {
    depth: Cell<usize>,
    /// There is none if reclamation is off.
    note: Option<Arc<Note>>,
}

impl Pins {
    pub fn new(core: &Core) -> Self {
        let note = core.reclaimer.is_on().then(Note::new).inspect(|note| core.reclaimer.enrol(note));
        Self { depth: Cell::new(0), note }
    }

    /// Notes that the token is on this thread now, which matters after a `fork`.
    #[inline]
    fn follow(&self, note: &Note) {
        let me = Runner::current();
        if note.runner() != me {
            self.move_to(me, note);
        }
    }

    #[cold]
    fn move_to(&self, me: Runner, note: &Note) {
        if !note.runner().exists() {
            self.lower_to(0);
        }
        note.set_runner(me);
    }

    #[inline]
    fn lower_to(&self, depth: usize) {
        self.depth.set(depth);
        if let (0, Some(note)) = (depth, &self.note) {
            note.unpin();
        }
    }
}

impl Thread {
    /// Keeps all that a call could reach from now on from being freed, until the matching [`Self::unpin`]. Pins
    /// nest. Neither call takes a lock or an atomic read-modify-write.
    ///
    /// With [`Config::with_reclamation`](crate::Config::with_reclamation), a thread or fiber must be pinned from
    /// before it reads a function's address until the call has ended. [`Self::enter`] pins by itself.
    /// Without reclamation, pins are only counted.
    #[inline]
    pub fn pin(&self) {
        if let Some(note) = &self.pins.note {
            self.pins.follow(note);
            if self.pins.depth.get() == 0 {
                self.engine.reclaimer.pin(note);
            }
        }
        self.pins.depth.set(self.pins.depth.get() + 1);
    }

    /// Ends the latest pin. It is an error if there is none.
    #[inline]
    pub fn unpin(&self) -> Result<()> {
        self.pins.lower_to(self.pins.depth.get().checked_sub(1).ok_or_else(not_pinned)?);
        Ok(())
    }

    /// How many pins the token holds. Save it beside a `setjmp`, for [`Self::restore_pins`].
    #[inline]
    pub fn pin_mark(&self) -> usize {
        self.pins.depth.get()
    }

    /// Ends the pins made since `mark` was saved, whose [`Self::unpin`] a `longjmp` or an exception has skipped.
    /// It is an error if the token holds fewer than it did then.
    pub fn restore_pins(&self, mark: usize) -> Result<()> {
        let depth = self.pin_mark();
        if mark > depth {
            let complaint = format_args!("the mark is of {mark} pins, and the token holds {depth}");
            return Err(Error::new(ErrorKind::Contract, complaint));
        }
        self.pins.lower_to(mark);
        Ok(())
    }

    /// Makes the token's pins as if they began now, except that they keep the code on the calling stack, and its
    /// modules. A main loop that never returns calls this now and then, so that it does not stop all freeing. It
    /// costs a few loads unless something was retired since the last time. It is an error if there is no pin.
    ///
    /// Inside a callback that a function's first call makes, the pins stay as they are.
    ///
    /// # Safety
    ///
    /// All the generated frames that the token protects must be on the calling stack, and every host frame above
    /// them must have unwind tables. Addresses that were read earlier must not be used if their function may have
    /// been removed since, or if their module may have been dropped and has no frame on the stack.
    pub unsafe fn renew_pin(&self) -> Result<()> {
        self.pins.note.iter().for_each(|note| self.pins.follow(note));
        if self.pin_mark() == 0 {
            return Err(not_pinned());
        }
        let core = &*self.engine;
        let Some(note) = self.pins.note.as_ref().filter(|note| core.reclaimer.has_retired_since(note)) else {
            return Ok(());
        };
        let mut frames = fettle_runtime::frames();
        // A call that waits in the resolver is about to enter code that has no frame yet.
        if frames.iter().all(|frame| frame.waiting_call().is_none()) {
            sort_by_word(&mut frames, |frame| frame.function as u64);
            frames.dedup_by_key(|frame| frame.function);
            let versions = frames.iter().filter_map(|frame| core.versions.at(frame.function));
            let kept: Vec<_> = versions.map(|version| (version.record().module.upgrade(), version)).collect();
            core.reclaimer.renew(note, Box::new(kept));
        }
        Ok(())
    }

    /// Pins until the scope ends, which also ends the pins that a trap or an exception has skipped.
    pub(crate) fn pin_for_scope(&self) -> impl Drop + use<'_> {
        struct Scope<'a>(&'a Pins, usize);

        impl Drop for Scope<'_> {
            fn drop(&mut self) {
                self.0.lower_to(self.1.min(self.0.depth.get()));
            }
        }

        self.pin();
        Scope(&self.pins, self.pin_mark() - 1)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.pins.note.iter().for_each(|note| self.engine.reclaimer.dismiss(note));
    }
}

#[cold]
fn not_pinned() -> Error {
    Error::new(ErrorKind::Contract, "the token holds no pin")
}
