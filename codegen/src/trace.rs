//! The compiler's passes by name, and what can be recorded about them.

use std::time::{Duration, Instant};

use crate::ir::types::named_enum;

named_enum! {
    /// A step of compilation, in the order in which they first run.
    #[non_exhaustive]
    Pass {
        /// Turns exits, inline caches and polls into loads, branches and calls.
        Expand = "expand",
        /// Copies a function into the optimiser's form, and out of it again.
        Clone = "clone",
        /// Replaces calls with copies of their callees.
        Inline = "inline",
        /// Turns short copies and fills into loads and stores.
        ExpandCopies = "expand-copies",
        /// Keeps the contents of stack slots in values.
        PromoteSlots = "promote-slots",
        /// Joins blocks, and drops parameters that merge nothing.
        MergeBlocks = "merge-blocks",
        /// Folds, numbers values, folds branches and forwards loads.
        Simplify = "simplify",
        /// Sends an edge past a branch that its arguments decide.
        ThreadJumps = "thread-jumps",
        /// Removes what no effect depends on.
        RemoveDeadCode = "remove-dead-code",
        /// Dispatches on the index into a constant table of block addresses.
        FoldLabelTables = "fold-label-tables",
        /// Moves a loop's test to its bottom.
        RotateLoops = "rotate-loops",
        /// Replaces short branches with selections.
        FormSelects = "form-selects",
        /// Gives loops a block ahead of them.
        AddPreheaders = "add-preheaders",
        /// Branches on each part of a compound condition.
        SplitConditions = "split-conditions",
        /// Removes stores that are overwritten.
        RemoveDeadStores = "remove-dead-stores",
        /// Estimates how often blocks and edges run.
        EstimateFrequencies = "estimate-frequencies",
        /// Moves pure instructions to where they run least often.
        MoveCode = "move-code",
        /// In the setjmp/longjmp model, turns unwind edges into plain control flow.
        Sjlj = "sjlj",
        /// Finds loops and orders the blocks.
        Order = "order",
        /// Turns IR into machine instructions on virtual registers.
        Select = "select",
        /// For structured control flow, gives each loop one entry.
        MergeEntries = "merge-entries",
        /// For structured control flow, makes each loop contiguous.
        SortBlocks = "sort-blocks",
        /// For structured control flow, nests `block` and `loop` scopes and turns branches into depths.
        PlaceMarkers = "place-markers",
        /// For a stack machine, keeps values on the operand stack.
        Stackify = "stackify",
        /// Gives each value a register or a stack slot, or a stack machine's local.
        Allocate = "allocate",
        /// Lays out the frame.
        Frame = "frame",
        /// Sends indirect branches through thunks, and marks their targets.
        Harden = "harden",
        /// Writes bytes and tables.
        Encode = "encode",
    }
}

/// What to record about a compilation, and what was recorded. It adds up over functions.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// Whether to add each pass's time to `times`.
    pub time_passes: bool,
    /// The passes after which to append the function to `listing`.
    pub print_after: Vec<Pass>,
    /// Whether to prove each register allocation right, and fail if it is not.
    pub check_allocation: bool,
    /// Whether to verify the IR after each of the optimiser's passes, and fail if it is not valid.
    pub verify_passes: bool,
    /// For tests, a bit for each register that the allocators should do without, as far as they can.
    pub withheld_registers: u64,
    /// The time spent in each pass, indexed by `Pass as usize`.
    pub times: [Duration; Pass::ALL.len()],
    /// The printed functions.
    pub listing: String,
}

impl Pass {
    /// The optimiser's passes that can be run alone and in any order; see [`Request`](crate::opt::Request).
    pub fn on_ir() -> &'static [Self] {
        &Self::ALL[Self::Inline as usize..=Self::MoveCode as usize]
    }
}

impl Trace {
    /// The time at which a pass starts, if passes are timed.
    #[inline]
    pub(crate) fn start(&self) -> Option<Instant> {
        self.time_passes.then(Instant::now)
    }

    #[inline]
    pub(crate) fn add_time(&mut self, pass: Pass, start: Option<Instant>) {
        if let Some(start) = start {
            self.times[pass as usize] += start.elapsed();
        }
    }

    /// Lists a function after a pass, if that is asked for.
    #[inline]
    pub(crate) fn print(&mut self, pass: Pass, describe: impl FnOnce() -> String) {
        if self.print_after.contains(&pass) {
            self.listing += &format!("; after {pass}\n{}", describe());
        }
    }
}
