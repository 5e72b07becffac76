//! Automatic tiering: the counters of fast code, and what happens when one runs out.
//!
//! A counter that runs out is wound up again at once, and the thread asks for better code. If a worker is to
//! make it, the thread goes on in fast code and asks again each time the counter runs out. So no request has
//! to be remembered, and one that is cancelled, or lost in a `fork`, is only late.
//!
//! A hot loop in a function that is called often needs no more than better code for the next call. A way in
//! from the loop itself is compiled only for a call that stays: the first, or one that outlasts the promotion.
//!
//! Counters belong to the code that counts them, and so outlast its retirement. Once the function has another body
//! or other fast code, they ask for nothing more.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::sync::{Arc, OnceLock};

use fettle_runtime::Stub;

use crate::compile::{improve, linked_code};
use crate::engine::Core;
use crate::ir::Block;
use crate::record::{Record, State};
use crate::sync::{self, Mutex};
use crate::task::{Goal, Task};
use crate::version::Version;
use crate::{Error, Function, Priority, Result, Tier};

/// When functions get which tier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tiering {
    /// A function starts as fast code that counts, and is optimised once it is hot.
    #[default]
    Auto,
    /// A first call compiles fast code that does not count, and the function's IR is then freed.
    Fast,
    /// A first call compiles optimised code.
    Opt,
}

impl Tiering {
    pub(crate) fn first_tier(self) -> Tier {
        if self == Self::Opt { Tier::Opt } else { Tier::Fast }
    }
}

/// The most that a counter is wound up to. Racing threads take a counter below 0, but never far.
pub(crate) const MAX_THRESHOLD: u32 = 2_000_000_000;

/// Marks the word of the stub by which a call leaves fast code, to tell it from the function's own.
pub(crate) const HOT_ENTRY: usize = 1;

/// The counter of a function's calls. Those of its loops follow.
const CALLS: usize = 0;

/// What one piece of fast code counts.
pub(crate) struct Profile {
    /// The id of the function.
    owner: usize,
    /// Generated code counts these down without synchronising, so a count is an estimate.
    counters: Box<[AtomicI32]>,
    /// For each loop, the address of its stub while that leads to optimised code, or else 0.
    ways_in: Box<[AtomicUsize]>,
    hot_entry: OnceLock<Stub>,
    tally: Mutex<Tally>,
}

struct Tally {
    /// All that each counter has been wound up by.
    granted: Box<[i64]>,
    loops: Box<[Loop]>,
    /// The counter of the loop that most recently asked for a way in.
    wanted: Option<usize>,
}

struct Loop {
    header: Block,
    rest: Rest,
    /// Leads to the optimised rest of the function. A thread may be about to call it, so it stays.
    stub: Option<Stub>,
}

/// The rest of the function, from a loop on.
enum Rest {
    Untried,
    Ready(Arc<Version>),
    Impossible,
}

impl Profile {
    pub fn new(function: &Function, headers: &[Block]) -> Result<Arc<Self>> {
        let config = &function.core().config;
        let steps = |counter| if counter == CALLS { config.hot_calls } else { config.hot_turns };
        let steps = (0..=headers.len()).map(steps);
        let profile = Arc::new(Self {
            owner: function.record.id(),
            counters: steps.clone().map(|steps| AtomicI32::new(steps as i32)).collect(),
            ways_in: headers.iter().map(|_| AtomicUsize::new(0)).collect(),
            hot_entry: OnceLock::new(),
            tally: Mutex::new(Tally {
                granted: steps.map(i64::from).collect(),
                loops: headers
                    .iter()
                    .map(|&header| Loop { header, rest: Rest::Untried, stub: None })
                    .collect(),
                wanted: None,
            }),
        });
        let hot_entry = function.core().space.stub(profile.id() | HOT_ENTRY).map_err(Error::system)?;
        profile.hot_entry.get_or_init(|| hot_entry);
        Ok(profile)
    }

    /// # Safety
    ///
    /// `id` must be a [`Self::id`], and the profile must outlive the reference.
    pub unsafe fn borrow<'a>(id: usize) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { &*std::ptr::with_exposed_provenance(id) }
    }

    /// The word by which its code knows it.
    pub fn id(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance()
    }

    pub fn owner(&self) -> usize {
        self.owner
    }

    pub fn counters_address(&self) -> usize {
        self.counters.as_ptr().expose_provenance()
    }

    pub fn hot_entry_address(&self) -> usize {
        self.hot_entry.get().expect("a profile gets its stub when it is made").address()
    }

    pub fn has_loops(&self) -> bool {
        !self.ways_in.is_empty()
    }

    /// Whether a loop moves to code that has inlined `callee`.
    pub fn has_copy_of(&self, callee: &Record) -> bool {
        let tally = self.tally.lock();
        tally.loops.iter().any(|each| matches!(&each.rest, Rest::Ready(rest) if rest.has_copy_of(callee)))
    }

    /// Has the function prove hot again, and gives the code that its loops led to, for the caller to retire.
    pub fn start_over(&self, core: &Core) -> Vec<Arc<Version>> {
        let (mut tally, mut unlinked) = (self.tally.lock(), Vec::new());
        self.wind(&mut tally, CALLS, core.config.hot_calls);
        for counter in 1..self.counters.len() {
            self.ways_in[counter - 1].store(0, Release);
            self.wind(&mut tally, counter, core.config.hot_turns);
            if let Rest::Ready(version) = std::mem::replace(&mut tally.loops[counter - 1].rest, Rest::Untried)
            {
                unlinked.push(version);
            }
        }
        tally.wanted = None;
        unlinked
    }

    /// The turns for each call, of the loops that have run. One that has not may only be yet to come.
    pub fn loop_frequencies(&self) -> Vec<(Block, f32)> {
        let tally = self.tally.lock();
        let calls = self.count(&tally, CALLS).max(1) as f32;
        let turns = (1..).zip(&tally.loops).map(|(counter, each)| (each.header, self.count(&tally, counter)));
        turns.filter(|&(_, turns)| turns > 0).map(|(header, turns)| (header, turns as f32 / calls)).collect()
    }

    /// The counter and the header of the loop that waits for a way in.
    pub fn wanted_loop(&self) -> Option<(usize, Block)> {
        let tally = self.tally.lock();
        tally.wanted.map(|counter| (counter, tally.loops[counter - 1].header))
    }

    /// Records that a loop cannot move.
    pub fn close_loop(&self, counter: usize) {
        let tally = &mut *self.tally.lock();
        (tally.loops[counter - 1].rest, tally.wanted) = (Rest::Impossible, None);
    }

    /// Sends a loop to `rest` at its next turn.
    ///
    /// # Safety
    ///
    /// That must be the rest of the function from that loop on.
    pub unsafe fn open_loop(&self, core: &Core, counter: usize, rest: Arc<Version>) -> Result<()> {
        let tally = &mut *self.tally.lock();
        let each = &mut tally.loops[counter - 1];
        // A stub sees to it that every core has the new code in view. It has a target before any call.
        let stub = match &mut each.stub {
            Some(stub) => stub,
            none => none.insert(core.space.stub(0).map_err(Error::system)?),
        };
        let address = rest.code.address();
        // Even after an error the stub may lead there, for a thread that is about to call it.
        (each.rest, tally.wanted) = (Rest::Ready(rest), None);
        // SAFETY: the caller's promise, and the code stays until `start_over` has closed the way.
        unsafe { stub.redirect(address) }.map_err(Error::system)?;
        self.ways_in[counter - 1].store(stub.address(), Release);
        self.wind(tally, counter, 0);
        Ok(())
    }

    /// Whether a counter that runs out should lead to better code.
    fn may_ask(&self, state: &State) -> bool {
        state.error.is_none() && state.installed().is_some_and(|it| std::ptr::eq(it.profile.as_ptr(), self))
    }

    fn count(&self, tally: &Tally, counter: usize) -> i64 {
        tally.granted[counter] - i64::from(self.counters[counter].load(Relaxed))
    }

    /// Lets a counter count `steps` more before it runs out.
    fn wind(&self, tally: &mut Tally, counter: usize, steps: u32) {
        let left = self.counters[counter].swap(steps as i32, Relaxed);
        tally.granted[counter] += i64::from(steps) - i64::from(left);
    }
}

/// Has a worker compile, or does so now if there is none.
fn request(function: &Function, goal: Goal) {
    match function.core().config.workers {
        0 => improve(function, goal),
        _ => Task::queue(function.core(), &function.record, goal, Priority::Normal),
    }
}

/// Deals with a call that found its function hot, and gives the address at which it starts again. There is none if
/// the function has just lost its code.
pub(crate) fn on_hot_call(function: &Function, profile: &Profile) -> Option<usize> {
    sync::uninterrupted(|| {
        let may_ask = profile.may_ask(&function.record.state.lock());
        let steps = if may_ask { function.core().config.hot_calls } else { MAX_THRESHOLD };
        profile.wind(&mut profile.tally.lock(), CALLS, steps);
        if may_ask {
            request(function, Goal::Code(Tier::Opt));
        }
        linked_code(function)
    })
}

/// What fast code calls when a loop's counter has run out. It gives the rest of the function, or the counter's index
/// to stay in fast code.
///
/// # Safety
///
/// `profile` must be the id of the calling code's profile, and `address` that of one of its loops' counters.
pub(crate) unsafe extern "C" fn on_hot_loop(profile: usize, address: usize) -> usize {
    // SAFETY: the running code's version holds the profile.
    let profile = unsafe { Profile::borrow(profile) };
    let counter = (address - profile.counters_address()) / size_of::<AtomicI32>();
    let way_in = || profile.ways_in[counter - 1].load(Acquire);
    if way_in() == 0 {
        // SAFETY: that version holds the record too, and whoever called the code keeps the module.
        let function = unsafe { Function::borrow(profile.owner) };
        let ask = || examine_loop(&function, profile, counter).map(|goal| request(&function, goal));
        fettle_runtime::keeping_errno(|| sync::uninterrupted(ask));
    }
    let code = way_in();
    if code == 0 {
        return counter;
    }
    profile.counters[counter].store(0, Relaxed);
    code
}

/// Winds up a loop's counter, and tells what should be compiled for it.
fn examine_loop(function: &Function, profile: &Profile, counter: usize) -> Option<Goal> {
    let state = function.record.state.lock();
    let tally = &mut *profile.tally.lock();
    let is_optimized = matches!(state.code(), Some((Tier::Opt, _)));
    let goal = match tally.loops[counter - 1].rest {
        Rest::Ready(_) | Rest::Impossible => None,
        Rest::Untried if !profile.may_ask(&state) => None,
        Rest::Untried if !is_optimized && profile.count(tally, CALLS) > 1 => Some(Goal::Code(Tier::Opt)),
        Rest::Untried => {
            tally.wanted = Some(counter);
            // The whole function is promoted if it is ever called again.
            profile.wind(tally, CALLS, 0);
            Some(Goal::Loop)
        }
    };
    profile.wind(tally, counter, goal.map_or(MAX_THRESHOLD, |_| function.core().config.hot_turns));
    goal
}
