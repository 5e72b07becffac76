//! Giving a function a body, another body or none, and removing it.

use std::sync::Arc;

use fettle_codegen::ir::Body;

use crate::module::ModuleData;
use crate::reclaim::Garbage;
use crate::record::{Definition, Kind, Record, Stage};
use crate::task::Goal;
use crate::version::Hold;
use crate::{Assumption, Error, ErrorKind, Function, Limit, Result, ir};

impl Function {
    /// Gives the function its body, or a new one in place of a body that failed to compile.
    pub fn define(&self, body: ir::Body) -> Result<()> {
        self.define_unless_replaced(body, None)
    }

    /// Whether it came from [`Module::declare_replaceable`](crate::Module::declare_replaceable).
    pub fn is_replaceable(&self) -> bool {
        self.record.kind == Kind::Replaceable
    }

    /// Gives a replaceable function another body, or its first, while threads may be running it. Calls that have
    /// begun go on in the old code. Those that begin after this returns run the new body, which the first compiles.
    ///
    /// The old code is freed once the pins that are older have ended, or without reclamation with the function.
    pub fn replace(&self, body: ir::Body) -> Result<()> {
        self.replace_stage(self.stage_with(body)?)
    }

    /// As [`Self::replace`], but leaves the function with no body. The next call asks
    /// [`Host::body`](crate::Host::body), and an answer that is already on its way is not used.
    pub fn undefine(&self) -> Result<()> {
        self.replace_stage(Stage::Declared)
    }

    /// Frees the function's name, body and code. With reclamation, threads may be running it, and the code and
    /// the address last until their pins have ended. Without, no thread may be running it.
    ///
    /// Its address stays reserved while a handle, or code or data of the engine's, refers to it. A call
    /// that still arrives is one to a function that cannot be compiled.
    ///
    /// Callers that have inlined it lose their optimised code, so that the same holds for them. A call of one
    /// that has already begun may still run its copy, so [`Host::release`](crate::Host::release) waits until
    /// that code is freed too.
    ///
    /// If the system refuses the pages for a patch, callers may go on reaching the code, which then lasts as long as
    /// the module.
    pub fn remove(&self) {
        let (module, reclaimer) = (&self.module().0, &self.core().reclaimer);
        self.module().forget(&self.record);
        let remains = self.record.remove(module);
        self.record.withdraw_copies();
        match remains {
            Some(remains) if reclaimer.is_on() => reclaimer.retire(Box::new(remains)),
            remains => drop(remains),
        }
        reclaimer.collect();
    }

    /// A body that was asked for in an earlier `generation` is out of date, and is dropped.
    pub(crate) fn define_unless_replaced(&self, body: ir::Body, generation: Option<u64>) -> Result<()> {
        let stage = self.stage_with(body)?;
        let claim = self.record.claim.lock();
        let mut state = self.record.state.lock();
        let had_body = match state.stage {
            _ if generation.is_some_and(|asked| asked != state.generation()) => return Ok(()),
            Stage::Declared => false,
            Stage::Defined(_) if state.error.is_some() => true,
            Stage::Defined(_) | Stage::Compiled(_) => {
                let message = format!("function {:?} already has a body", self.name());
                return Err(Error::new(ErrorKind::Duplicate, message));
            }
            Stage::Removed => return Err(self.record.removed()),
        };
        self.record.reset(&state)?;
        state.advance(&self.module().0, stage);
        drop((state, claim));
        if had_body {
            self.record.withdraw_copies();
            self.core().reclaimer.collect();
        }
        Ok(())
    }

    fn stage_with(&self, body: ir::Body) -> Result<Stage> {
        if body.signature() != self.signature() {
            let message = format!("the body of {:?} does not have the declared signature", self.name());
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        self.core().config.limits.check_body(&body)?;
        Ok(Stage::Defined(Definition::new(self.module(), &self.record, Body::Ready(body.into()), None)))
    }

    fn replace_stage(&self, stage: Stage) -> Result<()> {
        if !self.is_replaceable() {
            let message = format!("function {:?} was not declared replaceable", self.name());
            return Err(Error::new(ErrorKind::Contract, message));
        }
        let (core, record) = (self.core(), &self.record);
        let claim = record.claim.lock();
        let mut state = record.state.lock();
        if matches!(state.stage, Stage::Removed) {
            return Err(record.removed());
        }
        // Callers that have a copy of the body call the function from now on.
        let unreplaced = &mut state.extras().inlinee.unreplaced;
        unreplaced.iter().try_for_each(Assumption::invalidate)?;
        let was_copied = unreplaced.take().is_some();
        record.reset(&state)?;
        state.extras().generation += 1;
        if let Stage::Compiled(installed) = state.advance(&self.module().0, stage) {
            state.retire(core, Box::new((installed.fast, installed.opt)));
        }
        drop(state);
        record.cancel_tasks(&self.module().0);
        drop(claim);
        if was_copied {
            record.withdraw_copies();
        }
        core.reclaimer.collect();
        Ok(())
    }
}

/// What a removed function leaves, and running code may still need.
pub(crate) struct Remains {
    _stage: Stage,
    _superseded: Vec<Garbage>,
    _itself: Hold,
}

impl Record {
    /// Unlinks the function, unless that has been done.
    pub fn remove(self: &Arc<Self>, module: &ModuleData) -> Option<Remains> {
        let _claim = self.claim.lock();
        let mut state = self.state.lock();
        if matches!(state.stage, Stage::Removed) {
            return None;
        }
        // Once the module is gone, so is everything that could call the stub.
        let is_unreachable = self.module.strong_count() == 0 || self.reset(&state).is_ok();
        let remains = Remains {
            _stage: state.advance(module, Stage::Removed),
            _superseded: state
                .extras
                .as_mut()
                .map(|it| std::mem::take(&mut it.superseded))
                .unwrap_or_default(),
            _itself: Hold::take_over(self, &module.core),
        };
        drop(state);
        self.cancel_tasks(module);
        module.core.give_back(Limit::Functions, 1);
        if !is_unreachable {
            module.linked.lock().stranded.push(remains);
            return None;
        }
        Some(remains)
    }

    /// Withdraws its queued compilations, and tells whether there were any.
    pub fn cancel_tasks(&self, module: &ModuleData) -> bool {
        module.core.queue.cancel(Goal::ALL.map(|goal| goal.task_id(self)))
    }
}
