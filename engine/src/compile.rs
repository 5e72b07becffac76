//! Takes a function from its declaration to callable code.
//!
//! The host may be needed on the way, for a body or a symbol, and its callbacks may re-enter, throw or
//! `longjmp`. So the work is split in two. An *attempt* claims the function and goes as far as it can
//! alone; it returns a plain [`Step`], with every lock released and every temporary dropped. The loop
//! around it, whose frame has no destructor, then calls the host and attempts again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use fettle_codegen::Helper;
use fettle_codegen::ir::{Body, Position, TrapCode};

use crate::bind::{find_symbols, keep_read, settle};
use crate::generate::{Obstacle, generate};
use crate::record::{Bound, Definition, Stage};
use crate::statistics::Counter;
use crate::task::Goal;
use crate::thread::{Trap, raise};
use crate::tiering::{HOT_ENTRY, Profile, on_hot_call};
use crate::{Error, ErrorKind, Event, Function, Result, Tier, check, debug};

#[derive(Clone, Copy)]
enum Step<'a> {
    /// The goal is met, and the function has code at this address, unless a loop was the goal. There is an event if
    /// this attempt made code.
    Done(Option<usize>, Option<Event>),
    NeedsBody,
    /// The body's symbol with this index and name is unknown.
    NeedsSymbol(usize, &'a str),
    /// The code calls a routine that has yet to be looked up.
    NeedsHelper(Helper),
    /// The error is in the function's record.
    Failed,
}

/// Where the call of a function that has no code arrives, and one that finds its fast code hot. Gives the
/// address at which it goes on.
///
/// # Safety
///
/// `word` must be what one of the function's stubs was made with, and a call of that stub must be waiting for this,
/// under the terms of [`Function::cast`] and [`Thread::enter`](crate::Thread::enter).
pub(crate) unsafe extern "C-unwind" fn on_stub_call(word: usize) -> usize {
    // SAFETY: the call came through the fast code that owns the profile. Only `remove` could free that code at once,
    // which the caller excludes; with reclamation, the caller's pin keeps it.
    let profile = (word & HOT_ENTRY != 0).then(|| unsafe { Profile::borrow(word & !HOT_ENTRY) });
    // SAFETY: the word is the id of a record, which the same terms keep alive with its module.
    let function = unsafe { Function::borrow(profile.map_or(word, Profile::owner)) };
    // SAFETY: nothing here has a destructor, and the caller vouches for the frames above.
    let trap = |code| unsafe { raise(&function, Trap::new(code, 0, Position::default())) };
    let reclaimer = &function.core().reclaimer;
    if profile.is_none() && reclaimer.is_on() && reclaimer.is_nothing_pinned() {
        trap(TrapCode::NOT_PINNED);
    }
    profile
        .and_then(|profile| on_hot_call(&function, profile))
        .or_else(|| first_code(&function))
        .or_else(|| fall_back(&function))
        .unwrap_or_else(|| trap(TrapCode::NO_CODE))
}

fn first_code(function: &Function) -> Option<usize> {
    linked_code(function).or_else(|| reach(function, function.core().config.tiering.first_tier()))
}

/// The address of the function's code, if it has any. An entry that the budget has armed is linked again.
pub(crate) fn linked_code(function: &Function) -> Option<usize> {
    let state = function.record.state.lock();
    let (_, address) = state.code()?;
    if function.record.stub().target().is_none() {
        // If that fails, the next call comes here again.
        let _ = function.record.route(&state);
    }
    Some(address)
}

/// Compiles the function unless it has code of this tier or a better one, and gives the address of its code.
pub(crate) fn reach(function: &Function, tier: Tier) -> Option<usize> {
    pursue(function, Goal::Code(tier), ensure_body)
}

/// Compiles for a goal that nobody waits for. If the function has lost its body meanwhile, it is left so.
pub(crate) fn improve(function: &Function, goal: Goal) {
    pursue(function, goal, |_| false);
}

fn pursue(function: &Function, goal: Goal, get_body: fn(&Function) -> bool) -> Option<usize> {
    let (core, mut next_symbol) = (function.core(), 0);
    loop {
        let generation = function.record.generation();
        let step = attempt(function, goal, next_symbol);
        core.reclaimer.collect();
        let missing = match step {
            Step::Done(address, None) => return address,
            Step::Done(address, Some(event)) => {
                if let Some(budget) = &core.budget {
                    budget.enforce(core);
                    core.reclaimer.collect();
                }
                core.host().event(function, event);
                return address;
            }
            Step::NeedsBody if get_body(function) => continue,
            Step::NeedsBody => return None,
            Step::NeedsSymbol(index, name) if function.module().ask(name) => {
                next_symbol = index + 1;
                continue;
            }
            Step::NeedsSymbol(_, name) => name,
            Step::NeedsHelper(helper) if core.helpers.look_up(helper) => continue,
            Step::NeedsHelper(helper) => helper.name(),
            Step::Failed => break,
        };
        if fail(function, goal, generation, lack_of(missing, function)) {
            break;
        }
    }
    core.host().event(function, Event::Failed);
    None
}

/// Asks the host for the body if there is none, and tells whether the function has got past that stage.
pub(crate) fn ensure_body(function: &Function) -> bool {
    let is_declared = || matches!(function.record.state.lock().stage, Stage::Declared);
    loop {
        let generation = function.record.generation();
        let error = if is_declared() {
            // Another thread, or the callback itself, may define or replace the function first.
            let body = function.core().host().body(function);
            match body.and_then(|body| function.define_unless_replaced(body, Some(generation))) {
                Err(error) if is_declared() => error,
                _ => continue,
            }
        } else if function.record.is_removed() {
            function.record.removed()
        } else {
            return true;
        };
        if fail(function, Goal::Code(Tier::Fast), generation, error) {
            break;
        }
    }
    function.core().host().event(function, Event::Failed);
    false
}

fn lack_of(name: &str, function: &Function) -> Error {
    Error::new(
        ErrorKind::Undefined,
        format_args!("undefined symbol {name:?} in function {:?}", function.name()),
    )
}

/// Records an error, and tells whether it stands: the function may have been replaced since `generation`.
fn fail(function: &Function, goal: Goal, generation: u64, error: Error) -> bool {
    let mut state = function.record.state.lock();
    if state.generation() != generation {
        return false;
    }
    function.core().counters.add(Counter::Failures, 1);
    state.error = match &state.stage {
        Stage::Compiled(installed) if !installed.awaits(goal) => None,
        Stage::Defined(Definition { origin: Some((scope, offset)), .. }) => {
            Some(error.at(&scope.source, *offset))
        }
        _ => Some(error),
    };
    true
}

/// Sends this call to the fallback, if there is one, and later calls too.
fn fall_back(function: &Function) -> Option<usize> {
    let _claim = function.record.claim.lock();
    let state = function.record.state.lock();
    if let Some((_, address)) = state.code() {
        return Some(address);
    }
    let fallback = state.fallback?.get();
    if state.error.is_some() {
        // SAFETY: the host vouches for the fallback when it calls the function. If the stub cannot be
        // changed, the next call comes here again.
        let _ = unsafe { function.record.stub().redirect(fallback) };
    }
    Some(fallback)
}

fn attempt(function: &Function, goal: Goal, next_symbol: usize) -> Step<'_> {
    let _claim = function.record.claim.lock();
    // No host code runs here, so only a fault of Fettle's can panic. A host in C could not catch that.
    let attempt = || catch_unwind(AssertUnwindSafe(|| attempt_claimed(function, goal, next_symbol)));
    let error = match fettle_runtime::with_default_float_mode(attempt) {
        Ok(Ok(step)) => return step,
        Ok(Err(Obstacle::NeedsHelper(helper))) => return Step::NeedsHelper(helper),
        Ok(Err(Obstacle::Failed(error))) => error,
        Err(panic) => {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            let (name, cause) = (function.name(), cause.unwrap_or("a panic"));
            Error::system(format_args!("internal error in function {name:?}: {cause}"))
        }
    };
    fail(function, goal, function.record.generation(), error);
    Step::Failed
}

fn attempt_claimed(function: &Function, goal: Goal, next_symbol: usize) -> Result<Step<'_>, Obstacle> {
    let core = function.core();
    let done = |event| Step::Done(function.record.state.lock().code().map(|(_, address)| address), event);
    let state = function.record.state.lock();
    let definition = match &state.stage {
        Stage::Declared | Stage::Removed => return Ok(Step::NeedsBody),
        Stage::Defined(_) if goal == Goal::Loop => return Ok(Step::Done(None, None)),
        Stage::Defined(definition) => definition.clone(),
        Stage::Compiled(installed) => {
            let kept = installed.awaits(goal).then(|| installed.kept.clone());
            drop(state);
            return match kept {
                None => Ok(done(None)),
                Some(Some(kept)) => generate(function, &kept, goal, Instant::now()).map(done),
                Some(None) => Err(no_ir_left(function).into()),
            };
        }
    };
    drop(state);
    let mut start = Instant::now();
    let body = definition.body.get()?;
    if let Body::Deferred(..) = definition.body {
        let asked = std::mem::replace(&mut start, Instant::now());
        core.counters.add_time(Counter::ParseNs, start - asked);
    }
    let referents = match find_symbols(function, &definition, &body, next_symbol) {
        Ok(referents) => referents,
        Err(index) => {
            let name = function.module().intern(&body.symbols()[index]);
            keep_read(function, &body);
            return Ok(Step::NeedsSymbol(index, name));
        }
    };
    debug::announce_body(core, &body);
    check::check(core, &body, &referents)?;
    let referents = settle(function, &definition, &referents).unwrap_or(referents);
    generate(function, &Bound { body, referents }, goal, start).map(done)
}

fn no_ir_left(function: &Function) -> Error {
    let name = function.name();
    let message = format!("function {name:?} cannot be optimised: an engine of the fast tier keeps no IR");
    Error::new(ErrorKind::NoBody, message)
}
