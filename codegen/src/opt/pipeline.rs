//! The order of the passes, and the preparation of callees for inlining.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::clone::Cloner;
use super::graph::{Graph, GraphBuffers};
use super::inline::{Callee, direct_callee, is_candidate};
use super::{Library, Linked, Referent, Request};
use crate::Pass::{self, *};
use crate::entity::Entity;
use crate::expand::{Use, expand};
use crate::ir::{Function, IrError, Place, verify};
use crate::{ExceptionModel, Trace};

/// The size beyond which a function stays in the fast tier.
pub const MAX_OPTIMIZED_INSTRUCTIONS: usize = 100_000;
/// How many levels of callees are prepared for one function's sake.
const MAX_PREPARATION_DEPTH: usize = 12;

/// The passes that shrink a function. A callee has been through them, and lost its dead code, when its size
/// is judged.
const SHRINKING: &[Pass] =
    &[Inline, ExpandCopies, PromoteSlots, MergeBlocks, Simplify, ThreadJumps, MergeBlocks];

/// The passes that shape a function for the machine.
const SHAPING: &[Pass] = &[
    FoldLabelTables,
    RotateLoops,
    FormSelects,
    MergeBlocks,
    Simplify,
    AddPreheaders,
    SplitConditions,
    RemoveDeadStores,
    RemoveDeadCode,
    EstimateFrequencies,
    MoveCode,
];

/// Optimises a function. Compiling the result gives the optimising tier's code. For many functions,
/// [`Compiler::optimize`](crate::Compiler::optimize) is quicker.
pub fn optimize(
    function: &Linked,
    request: Request,
    library: &mut dyn Library,
    trace: &mut Trace,
) -> Result<Linked, IrError> {
    optimize_with(&mut None, function, request, library, trace)
}

pub(crate) fn optimize_with(
    buffers: &mut Option<GraphBuffers>,
    function: &Linked,
    request: Request,
    library: &mut dyn Library,
    trace: &mut Trace,
) -> Result<Linked, IrError> {
    let mut optimizer = Optimizer { library, trace, buffers, callees: FxHashMap::default() };
    let is_prepared = function.body.optimized.is_some();
    if !is_prepared {
        optimizer.prepare_callees(function, request.exception_model)?;
    }
    let usual = if is_prepared { &[] } else { SHRINKING }.iter().chain(SHAPING);
    let passes: Vec<_> = request.passes.map_or_else(|| usual.copied().collect(), <[_]>::to_vec);
    let function = optimizer.expanded(function, Use::Optimizing);
    optimizer.run(&function, request, &passes, true)
}

struct Optimizer<'a> {
    library: &'a mut dyn Library,
    trace: &'a mut Trace,
    buffers: &'a mut Option<GraphBuffers>,
    /// The callees that have been looked at. One that is still being prepared counts as unfit, which ends
    /// recursion.
    callees: FxHashMap<Referent, Option<Callee>>,
}

impl Optimizer<'_> {
    /// Prepares the small functions that `root` calls, and those that they call before them.
    fn prepare_callees(&mut self, root: &Linked, model: ExceptionModel) -> Result<(), IrError> {
        // Under `sjlj`, a callee's pads would give the whole caller a context, with its cost and its limits.
        let is_fit =
            |body: &Function| is_candidate(body) && (model != ExceptionModel::Sjlj || body.pads.is_empty());
        let mut path = vec![(None, root.clone(), 0)];
        while let Some((_, caller, next_call)) = path.last_mut() {
            let Some(call) = caller.body.calls.get(*next_call) else {
                if let Some((Some(referent), function, _)) = path.pop() {
                    let function = self.expanded(&function, Use::Inlining);
                    let prepared = self.run(
                        &function,
                        Request::default(),
                        &[SHRINKING, &[RemoveDeadCode]].concat(),
                        false,
                    )?;
                    self.library.keep(referent, prepared.clone());
                    self.callees.insert(referent, Callee::new(prepared, self.library.unreplaced(referent)));
                }
                continue;
            };
            *next_call += 1;
            let symbol = direct_callee(&caller.body, call.operands.of(&caller.body.value_pool)[0]);
            let Some(referent) = symbol.map(|symbol| caller.referents[symbol.index()]) else { continue };
            if self.callees.contains_key(&referent) || path.len() > MAX_PREPARATION_DEPTH {
                continue;
            }
            let mut ready = None;
            match self.library.body(referent).filter(|callee| is_fit(&callee.body)) {
                Some(prepared) if prepared.body.optimized.is_some() => {
                    ready = Callee::new(prepared, self.library.unreplaced(referent))
                }
                Some(plain) => path.push((Some(referent), plain, 0)),
                None => {}
            }
            self.callees.insert(referent, ready);
        }
        Ok(())
    }

    fn expanded(&mut self, function: &Linked, purpose: Use) -> Linked {
        let start = self.trace.start();
        let Some(body) = expand(&function.body, purpose) else { return function.clone() };
        self.trace.add_time(Expand, start);
        if purpose == Use::Optimizing {
            self.trace.print(Expand, || body.to_string());
        }
        Linked { body: Arc::new(body), referents: Arc::clone(&function.referents) }
    }

    /// If a pass gives up, starts again without it.
    fn run(
        &mut self,
        function: &Linked,
        request: Request,
        passes: &[Pass],
        is_root: bool,
    ) -> Result<Linked, IrError> {
        let start = self.trace.start();
        let mut graph = load(function, request, self.buffers);
        if graph.is_abandoned {
            return Err(IrError::new(
                &function.body,
                Place::Function,
                "too much is live at the loop to enter it",
            ));
        }
        self.finish_pass(Clone, &mut graph, start, is_root)?;
        for &pass in passes {
            let start = self.trace.start();
            self.apply(pass, &mut graph);
            if graph.is_abandoned {
                drop(graph);
                let others: Vec<_> = passes.iter().copied().filter(|&other| other != pass).collect();
                return self.run(function, request, &others, is_root);
            }
            self.finish_pass(pass, &mut graph, start, is_root)?;
        }
        let start = self.trace.start();
        let packed = Linked { body: Arc::new(graph.pack()), referents: graph.referents[..].into() };
        *self.buffers = Some(graph.into_buffers());
        self.trace.add_time(Clone, start);
        Ok(packed)
    }

    fn apply(&mut self, pass: Pass, graph: &mut Graph) {
        match pass {
            Inline => super::inline::inline(graph, &self.callees),
            ExpandCopies => super::expand_copies::expand_copies(graph),
            PromoteSlots => super::promote_slots::promote_slots(graph),
            MergeBlocks => super::merge_blocks::merge_blocks(graph),
            Simplify => super::simplify::simplify(graph, self.library),
            ThreadJumps => super::thread_jumps::thread_jumps(graph),
            FoldLabelTables => super::fold_label_tables::fold_label_tables(graph, self.library),
            RotateLoops => super::rotate_loops::rotate_loops(graph),
            FormSelects => super::form_selects::form_selects(graph),
            AddPreheaders => super::add_preheaders::add_preheaders(graph),
            SplitConditions => super::split_conditions::split_conditions(graph),
            RemoveDeadStores => super::remove_dead_stores::remove_dead_stores(graph),
            RemoveDeadCode => super::remove_dead_code::remove_dead_code(graph),
            EstimateFrequencies => super::estimate_frequencies::estimate_frequencies(graph),
            MoveCode => super::move_code::move_code(graph),
            _ => {}
        }
    }

    /// Times, prints and verifies, as the trace asks.
    fn finish_pass(
        &mut self,
        pass: Pass,
        graph: &mut Graph,
        start: Option<std::time::Instant>,
        is_root: bool,
    ) -> Result<(), IrError> {
        self.trace.add_time(pass, start);
        if is_root {
            self.trace.print(pass, || graph.pack().to_string());
        }
        if !self.trace.verify_passes {
            return Ok(());
        }
        let function = graph.pack();
        verify(&function).map_err(|fault| {
            IrError::new(&function, Place::Function, format!("the `{pass}` pass broke it: {fault}"))
        })
    }
}

fn load(function: &Linked, request: Request, buffers: &mut Option<GraphBuffers>) -> Graph {
    let mut graph;
    match request.loop_entry {
        Some(entry) => {
            graph = Graph::new(&function.body, entry.signature(&function.body));
            let mut cloner = Cloner::new(&mut graph, function, None);
            entry.copy(&function.body, &mut cloner);
            for &(header, frequency) in request.loop_frequencies {
                if let Some(copy) = cloner.copy_of(header) {
                    cloner.graph.blocks[copy].measured = Some(frequency);
                }
            }
        }
        None => {
            graph = Graph::load(function, buffers.take().unwrap_or_default());
            for &(header, frequency) in request.loop_frequencies {
                if let Some(block) = graph.blocks.get_mut(header.index()) {
                    block.measured = Some(frequency);
                }
            }
        }
    }
    graph
}
