//! Compilations that wait in the queue.

use std::sync::{Arc, Weak};

use crate::compile::improve;
use crate::engine::Core;
use crate::queue::Job;
use crate::record::Record;
use crate::symbols::Item;
use crate::{Function, Priority, Tier};

/// What a compilation is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    /// Code of this tier, or of a better one.
    Code(Tier),
    /// A way into optimised code from the loop that last became hot.
    Loop,
}

impl Goal {
    pub const ALL: [Self; 3] = [Self::Code(Tier::Fast), Self::Code(Tier::Opt), Self::Loop];

    pub fn task_id(self, record: *const Record) -> usize {
        record.addr()
            | match self {
                Self::Code(Tier::Fast) => 0,
                Self::Code(Tier::Opt) => 1,
                Self::Loop => 2,
            }
    }
}

/// A queued compilation. It keeps neither the function nor its module alive.
pub(crate) struct Task(Weak<Record>, Goal);

impl Task {
    pub fn queue(core: &Core, record: &Arc<Record>, goal: Goal, priority: Priority) {
        if record.awaits(goal) {
            core.queue.push(Self(Arc::downgrade(record), goal), priority);
        }
    }

    pub fn queue_callees(function: &Function, referents: &[Item]) {
        let core = function.core();
        for referent in referents {
            if let Item::Function(callee) = referent
                && callee.module.ptr_eq(&function.record.module)
                && callee.state.lock().code().is_none()
            {
                Self::queue(core, callee, Goal::Code(core.config.tiering.first_tier()), Priority::Low);
            }
        }
    }
}

impl Job for Task {
    fn id(&self) -> usize {
        self.1.task_id(self.0.as_ptr())
    }

    fn run(self) {
        let Self(record, goal) = self;
        if let Some(function) = record.upgrade().filter(|record| record.awaits(goal)).and_then(Function::of) {
            improve(&function, goal);
        }
    }
}
