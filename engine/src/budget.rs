//! The soft budget for code, which sends cold functions back to their lazy stubs.
//!
//! Calls are direct and optimised code counts nothing, so coldness is sampled. As code nears the budget, the
//! functions that were looked at longest ago are *armed*: they keep their code, but their next call goes through
//! the resolver, which links it again. One that is still armed after a while is cold.
//!
//! Time is measured in bytes compiled. An engine that compiles nothing therefore does nothing here, and the cost of
//! sampling is in proportion to that of compiling, however much of the code is hot.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use crate::engine::Core;
use crate::record::{Installed, Record, State};
use crate::statistics::Counter;
use crate::sync::Mutex;
use crate::{Event, Function};

pub(crate) struct Budget {
    limit: usize,
    queues: Mutex<Queues>,
}

/// A function that has code is in one of them, oldest first.
#[derive(Default)]
struct Queues {
    linked: VecDeque<Weak<Record>>,
    armed: VecDeque<Armed>,
    armed_bytes: usize,
}

struct Armed {
    record: Weak<Record>,
    code_bytes: usize,
    /// The time when it was armed.
    since: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, queues: Mutex::default() }
    }

    /// Starts to watch a function that has been given code.
    pub fn watch(&self, record: &Arc<Record>, state: &mut State) {
        if !std::mem::replace(&mut state.extras().is_sampled, true) {
            let linked = &mut self.queues.lock().linked;
            if linked.len() == linked.capacity() {
                linked.retain(|record| record.strong_count() > 0);
                linked.reserve(linked.len());
            }
            linked.push_back(Arc::downgrade(record));
        }
    }

    /// Evicts and arms what is due. The thread holds no lock.
    pub fn enforce(&self, core: &Core) {
        let now = core.counters.get(Counter::CodeBytes);
        let current = || core.counters.get(Counter::LiveCurrentCodeBytes);
        while current() > self.limit
            && let Some(record) = self.next_to_judge(now)
        {
            if let Some(function) = record.upgrade().and_then(Function::of)
                && self.evict_if_cold(&function)
            {
                core.counters.add(Counter::Evictions, 1);
                core.host().event(&function, Event::Evicted);
            }
        }
        while let Some(record) = self.next_to_arm(current()) {
            record.upgrade().inspect(|record| self.arm(record, now));
        }
    }

    /// A function has as long to be called as it takes to compile a quarter of the budget.
    fn next_to_judge(&self, now: usize) -> Option<Weak<Record>> {
        let mut queues = self.queues.lock();
        let armed = queues.armed.pop_front_if(|armed| now.saturating_sub(armed.since) > self.limit / 4)?;
        queues.armed_bytes -= armed.code_bytes;
        Some(armed.record)
    }

    /// Half of the budget is left alone.
    fn next_to_arm(&self, current: usize) -> Option<Weak<Record>> {
        let mut queues = self.queues.lock();
        (current.saturating_sub(queues.armed_bytes) > self.limit / 2).then(|| queues.linked.pop_front())?
    }

    fn arm(&self, record: &Arc<Record>, now: usize) {
        let mut state = record.state.lock();
        match state.installed().map_or(0, Installed::code_bytes) {
            0 => state.extras().is_sampled = false,
            code_bytes => {
                // Eviction tries again, and heeds the error.
                let _ = record.reset(&state);
                let mut queues = self.queues.lock();
                queues.armed.push_back(Armed { record: Arc::downgrade(record), code_bytes, since: now });
                queues.armed_bytes += code_bytes;
            }
        }
    }

    fn evict_if_cold(&self, function: &Function) -> bool {
        let record = &function.record;
        let _claim = record.claim.lock();
        let mut state = record.state.lock();
        state.extras().is_sampled = false;
        if state.code().is_none() {
            return false;
        }
        if record.stub().target().is_some() {
            self.watch(record, &mut state);
            return false;
        }
        let unlinked = state.change(&function.module().0, |state| {
            state.installed_mut().map(|installed| [installed.fast.take(), installed.opt.take()])
        });
        record.relink(&mut state, function.core(), unlinked.into_iter().flatten().flatten());
        true
    }
}
