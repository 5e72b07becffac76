//! The optimising tier's passes over the IR. Each is one file, and `pipeline` lists them in order.

mod add_preheaders;
mod clone;
mod enter_loop;
mod estimate_frequencies;
mod expand_copies;
mod fold_label_tables;
mod form_selects;
mod graph;
mod inline;
mod memory;
mod merge_blocks;
mod move_code;
mod pipeline;
mod promote_slots;
mod remove_dead_code;
mod remove_dead_stores;
mod rotate_loops;
mod rules;
mod simplify;
mod slots;
mod specialize;
mod split_conditions;
mod thread_jumps;
mod unit_library;

use std::sync::Arc;

pub use enter_loop::LoopEntry;
pub(crate) use enter_loop::{SlotHome, can_leave_fast_frame};
pub(crate) use graph::GraphBuffers;
pub use inline::is_candidate;
pub(crate) use pipeline::optimize_with;
pub use pipeline::{MAX_OPTIMIZED_INSTRUCTIONS, optimize};
pub use unit_library::UnitLibrary;

use crate::ir::{Block, Function};
use crate::{ExceptionModel, Pass};

/// A word by which a [`Library`] knows what a symbol stands for. Equal words mean the same thing.
pub type Referent = usize;

/// A body, and what each of its symbols stands for.
#[derive(Clone, Debug)]
pub struct Linked {
    /// The body.
    pub body: Arc<Function>,
    /// By symbol.
    pub referents: Arc<[Referent]>,
}

/// What the optimiser may learn about the things that a function refers to.
pub trait Library {
    /// The body of a function that may be inlined: as it was defined, or as [`Self::keep`] last gave it.
    fn body(&mut self, function: Referent) -> Option<Linked>;

    /// Offers a body that has been prepared for inlining, so that the next caller need not do that again.
    fn keep(&mut self, function: Referent, prepared: Linked);

    /// The contents of data that never changes.
    fn constant_bytes(&mut self, data: Referent) -> Option<&[u8]>;

    /// If the function whose body was just given can be replaced, the assumption that it has not been since.
    fn unreplaced(&mut self, _function: Referent) -> Option<Referent> {
        None
    }

    /// Whether an assumption is invalid already.
    fn is_invalid(&mut self, _assumption: Referent) -> bool {
        false
    }
}

/// The library that knows nothing.
impl Library for () {
    fn body(&mut self, _: Referent) -> Option<Linked> {
        None
    }

    fn keep(&mut self, _: Referent, _: Linked) {}

    fn constant_bytes(&mut self, _: Referent) -> Option<&[u8]> {
        None
    }
}

/// How to optimise a function.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    /// Loop headers, each with how often fast code counted it for one entry.
    pub loop_frequencies: &'a [(Block, f32)],
    /// If set, the result is the rest of the function from this loop on.
    pub loop_entry: Option<&'a LoopEntry>,
    /// If set, these passes run on the function in place of the usual ones.
    pub passes: Option<&'a [Pass]>,
    /// The model for which the result will be compiled.
    pub exception_model: ExceptionModel,
}
