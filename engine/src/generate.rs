//! One run of the compiler, from a body whose names are known to published code.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fettle_codegen::opt::{self, MAX_OPTIMIZED_INSTRUCTIONS, Request};
use fettle_codegen::{Compiler, Helper, Trace};

use crate::inlining::{Optimized, optimize};
use crate::install::install;
use crate::limits::Share;
use crate::record::{Bound, Installed, Stage};
use crate::statistics::Counter;
use crate::symbols::Item;
use crate::task::{Goal, Task};
use crate::tiering::Profile;
use crate::version::{Hold, Version};
use crate::walk::Tables;
use crate::{Error, Event, Function, Limit, Tier, Tiering, debug};

/// A compiler that has seen more values than this is dropped, so that it does not keep its buffers.
const MAX_POOLED_VALUES: usize = 1 << 17;

/// Why a run made no code.
pub(crate) enum Obstacle {
    /// The code calls a routine that has yet to be looked up.
    NeedsHelper(Helper),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Obstacle {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Compiles a function whose claim the thread holds, and whose compilation began at `start`. There is no
/// event for a loop that cannot move.
pub(crate) fn generate(
    function: &Function,
    plain: &Bound,
    goal: Goal,
    start: Instant,
) -> Result<Option<Event>, Obstacle> {
    let core = function.core();
    let pooled = core.compilers.lock().pop();
    let checks = core.config.compiler_checks;
    let mut run = Run {
        function,
        plain,
        compiler: pooled.unwrap_or_else(|| Compiler::for_host(core.subtarget)),
        trace: Trace { check_allocation: checks, verify_passes: checks, ..Trace::default() },
        start,
        parse_time: Duration::ZERO,
    };
    let outcome = match goal {
        Goal::Loop => run.loop_entry(),
        Goal::Code(Tier::Opt) if !run.is_too_large() => run.optimized().map(Some),
        Goal::Code(_) => run.fast().map(Some),
    };
    if plain.body.value_count() <= MAX_POOLED_VALUES {
        core.compilers.lock().push(run.compiler);
    }
    outcome
}

struct Run<'a> {
    function: &'a Function,
    plain: &'a Bound,
    compiler: Compiler,
    trace: Trace,
    start: Instant,
    parse_time: Duration,
}

impl Run<'_> {
    fn is_too_large(&self) -> bool {
        self.plain.body.instruction_count() > MAX_OPTIMIZED_INSTRUCTIONS
    }

    fn fast(&mut self) -> Result<Event, Obstacle> {
        let (core, is_too_large) = (self.function.core(), self.is_too_large());
        let tiering = core.config.tiering;
        let version = self.emit(self.plain, tiering == Tiering::Auto && !is_too_large, Box::default())?;
        let code_bytes = version.code.size();
        let is_needed = tiering != Tiering::Fast && !is_too_large || core.budget.is_some();
        self.publish(|installed| {
            installed.kept = is_needed.then(|| self.plain.clone());
            installed.profile = version.profile.as_ref().map(Arc::downgrade).unwrap_or_default();
            installed.is_too_large_to_optimize = is_too_large;
            installed.fast.replace(version)
        });
        Ok(Event::Compiled {
            tier: Tier::Fast,
            code_bytes,
            time: self.count(Counter::CompiledFast, code_bytes),
        })
    }

    fn optimized(&mut self) -> Result<Event, Obstacle> {
        let (core, version) = (self.function.core(), self.emit_optimized(None)?);
        let code_bytes = version.code.size();
        self.publish(|installed| {
            // A caller may inline it, a fast frame may ask for a way in, or a callee's removal may undo this.
            let is_needed = opt::is_candidate(&self.plain.body)
                || installed.profile.upgrade().is_some_and(|profile| profile.has_loops())
                || !version.inlined.is_empty()
                || core.budget.is_some();
            (installed.opt, installed.kept) = (Some(version), is_needed.then(|| self.plain.clone()));
            // Fast code that cannot be freed may as well stay ready, in case this is withdrawn.
            installed.fast.take_if(|_| core.reclaimer.is_on())
        });
        Ok(Event::Compiled {
            tier: Tier::Opt,
            code_bytes,
            time: self.count(Counter::CompiledOpt, code_bytes),
        })
    }

    fn loop_entry(&mut self) -> Result<Option<Event>, Obstacle> {
        let core = self.function.core();
        let Some(profile) = self.profile() else { return Ok(None) };
        let Some((counter, header)) = profile.wanted_loop() else { return Ok(None) };
        let entry = self.compiler.loop_entry(&self.plain.body, header);
        let version = match entry.map(|entry| self.emit_optimized(Some(&entry))) {
            Some(Ok(version)) => version,
            Some(Err(obstacle @ Obstacle::NeedsHelper(_))) => return Err(obstacle),
            // It is no fault of the function's, which may still be optimised as a whole.
            Some(Err(Obstacle::Failed(_))) | None => {
                profile.close_loop(counter);
                core.counters.add_time(Counter::CompileNs, self.start.elapsed());
                return Ok(None);
            }
        };
        let code_bytes = version.code.size();
        // SAFETY: the code was made for this loop.
        unsafe { profile.open_loop(core, counter, version) }?;
        Ok(Some(Event::CompiledLoop { code_bytes, time: self.count(Counter::CompiledLoops, code_bytes) }))
    }

    fn profile(&self) -> Option<Arc<Profile>> {
        self.function.record.state.lock().profile()
    }

    fn emit_optimized(&mut self, loop_entry: Option<&opt::LoopEntry>) -> Result<Arc<Version>, Obstacle> {
        let loop_frequencies = &self.profile().map(|profile| profile.loop_frequencies()).unwrap_or_default();
        let exception_model = self.function.core().subtarget.exception_model();
        let request = Request { loop_frequencies, loop_entry, exception_model, ..Request::default() };
        match self.emit_requested(request, true) {
            // The fault may be that of a callee that is never called. A host that checks wants to see it.
            Err(Obstacle::Failed(_)) if !self.trace.check_allocation => self.emit_requested(request, false),
            outcome => outcome,
        }
    }

    fn emit_requested(&mut self, request: Request, inlines: bool) -> Result<Arc<Version>, Obstacle> {
        let Optimized { bound, inlined, parse_time } =
            optimize(self.function, self.plain, request, inlines, &mut self.compiler, &mut self.trace)?;
        self.parse_time += parse_time;
        debug::announce_body(self.function.core(), &bound.body);
        self.emit(&bound, false, inlined)
    }

    fn emit(&mut self, bound: &Bound, counts: bool, inlined: Box<[Hold]>) -> Result<Arc<Version>, Obstacle> {
        if bound.referents.iter().any(|item| matches!(item, Item::Assumption(_))) {
            self.compiler.set_patchable(self.function.core().space.can_divert());
        }
        let compiled = match counts {
            true => self.compiler.compile_counting(&bound.body, &mut self.trace)?,
            false => self.compiler.compile_traced(&bound.body, &mut self.trace)?,
        };
        if let Some(helper) = self.function.core().helpers.unknown_in(compiled) {
            return Err(Obstacle::NeedsHelper(helper));
        }
        let (core, name) = (&self.function.module().0.core, self.function.name());
        core.config.limits.check(Limit::FrameBytes, compiled.frame_bytes, name)?;
        let mut share = Share::new(core, Limit::CodeBytes);
        share.grow(compiled.bytes.len() as u64, name)?;
        let profile = counts.then(|| Profile::new(self.function, &compiled.counted_loops)).transpose()?;
        let code = install(self.function, bound, compiled, profile.as_deref())?;
        let owner = Hold::new(&self.function.record, core);
        let tables = Tables::new(bound, compiled);
        Ok(Version {
            code,
            _referents: Arc::clone(&bound.referents),
            tables,
            _share: share,
            profile,
            inlined,
            owner,
        }
        .register())
    }

    /// Sends calls to the code that `install` puts in, and retires what that gives.
    fn publish(&self, install: impl FnOnce(&mut Installed) -> Option<Arc<Version>>) {
        let (core, record) = (self.function.core(), &self.function.record);
        let mut state = record.state.lock();
        state.error = None;
        let superseded = state.change(&self.function.module().0, |state| {
            let mut installed = match std::mem::replace(&mut state.stage, Stage::Declared) {
                Stage::Compiled(installed) => installed,
                _ => Box::default(),
            };
            let superseded = install(&mut installed);
            state.stage = Stage::Compiled(installed);
            superseded
        });
        record.relink(&mut state, core, superseded);
        core.budget.iter().for_each(|budget| budget.watch(record, &mut state));
        drop(state);
        if core.config.prefetch_callees {
            Task::queue_callees(self.function, &self.plain.referents);
        }
    }

    /// Adds the run to the statistics, and gives its time.
    fn count(&self, kind: Counter, code_bytes: usize) -> Duration {
        let (counters, time) = (&self.function.core().counters, self.start.elapsed() - self.parse_time);
        counters.add(kind, 1);
        counters.add(Counter::IrInstructions, self.plain.body.instruction_count());
        counters.add(Counter::CodeBytes, code_bytes);
        counters.add_time(Counter::ParseNs, self.parse_time);
        counters.add_time(Counter::CompileNs, time);
        time
    }
}
