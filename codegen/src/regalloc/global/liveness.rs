//! Finds where each value is defined, where it is live, and how much it is used where.

use super::distances::CALL_DISTANCE;
use super::live_sets::LiveSetSearch;
use crate::entity::{Groups, Span};
use crate::machine::{MachineFunction, MachineInst, OpInfo, Operand, RegisterInfo, slots_in};
use crate::regalloc::walk::{Point, point_of};
use crate::reuse::Reuse;

/// The live sets may have this many entries for each instruction, and `FREE_ENTRIES` more.
const ENTRIES_PER_INST: usize = 48;
const FREE_ENTRIES: usize = 50_000;

#[derive(Clone, Copy)]
pub(super) struct Definition {
    pub value: Operand,
    pub block: u32,
    pub is_param: bool,
    /// Whether it is an argument, or a parameter that has one other than a constant.
    pub is_passed: bool,
}

/// A use of a parameter, or of a value from another block. No other use matters beyond its block.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub value: Operand,
    block: u32,
    /// From the block's start.
    pub distance: u32,
}

#[derive(Clone, Copy)]
pub(super) struct BlockSummary {
    /// The distance from its start to its end.
    pub length: u32,
    /// The uses that its instructions make.
    pub uses: Span,
}

#[derive(Default)]
pub(super) struct Liveness {
    /// By block, the values that are live into it, its parameters aside. The passed ones come first.
    pub live_in: Groups<Operand>,
    /// By block, the last block from which an edge leads back to it, or 0.
    pub loop_ends: Vec<u32>,
    /// By virtual register.
    pub definitions: Vec<Definition>,
    pub blocks: Vec<BlockSummary>,
    /// In the order of blocks.
    pub uses: Vec<Use>,
    /// By virtual register, the block of each of those uses, in order.
    users: Groups<u32>,
    /// The running sum of the frequencies of those blocks.
    use_weights: Vec<f64>,
    /// By block, the running sum of the frequencies of calls that keep only callee-saved registers.
    call_weights: Vec<f64>,
    predecessors: Groups<u32>,
    search: LiveSetSearch,
}

/// Whether a call keeps no more than the callee-saved registers.
#[inline]
pub(super) fn is_full_call(
    function: &MachineFunction,
    inst: &MachineInst,
    info: &OpInfo,
    registers: &RegisterInfo,
) -> bool {
    info.has(OpInfo::CALL)
        && (registers.all_allocatable() - registers.callee_saved - function.site(inst).clobbers).is_empty()
}

impl Liveness {
    /// Gives up if the sets grow too large.
    pub fn compute(
        &mut self,
        function: &MachineFunction,
        ops: &[OpInfo; 256],
        registers: &RegisterInfo,
    ) -> bool {
        self.find_predecessors(function);
        self.collect_uses(function, ops, registers);
        self.group_uses(function);

        let budget = FREE_ENTRIES + ENTRIES_PER_INST * function.insts.len();
        self.search
            .run(&self.definitions, &self.users, &self.predecessors, budget, &mut self.live_in)
            .is_some()
    }

    fn find_predecessors(&mut self, function: &MachineFunction) {
        let edges = (0..).zip(&function.blocks).flat_map(|(from, block)| {
            block.edges.of(&function.edges).iter().map(move |edge| (edge.target as usize, from))
        });
        self.predecessors.rebuild(function.blocks.len(), edges);
        self.loop_ends.clear();
        let last_latch = |block: usize| {
            self.predecessors.get(block).last().copied().filter(|&from| from as usize >= block)
        };
        self.loop_ends.extend((0..function.blocks.len()).map(|block| last_latch(block).unwrap_or(0)));
    }

    fn collect_uses(&mut self, function: &MachineFunction, ops: &[OpInfo; 256], registers: &RegisterInfo) {
        let blank = Definition { value: Operand::NONE, block: 0, is_param: false, is_passed: false };
        self.definitions.refill(function.virtual_count, blank);
        self.blocks.clear();
        self.uses.restart(function.insts.len() + function.operand_pool.len());
        self.call_weights.clear();
        self.call_weights.push(0.0);
        for (index, block) in (0..).zip(&function.blocks) {
            let first_use = self.uses.len();
            let mut notes = BlockNotes {
                definitions: &mut self.definitions,
                uses: &mut self.uses,
                block: index,
                distance: 0,
            };
            block.params.of(&function.operand_pool).iter().for_each(|&param| notes.define(param, true));
            let mut full_calls = 0;
            for inst in block.insts.of(&function.insts) {
                let info = &ops[usize::from(inst.op)];
                notes.note_inst(function, inst, info);
                full_calls += u32::from(is_full_call(function, inst, info, registers));
            }
            self.blocks
                .push(BlockSummary { length: notes.distance, uses: Span::new(first_use, notes.uses.len()) });
            for edge in block.edges.of(&function.edges).iter().filter(|edge| !edge.args.is_empty()) {
                function.bindings(edge).for_each(|(param, arg)| notes.pass(param, arg));
            }
            self.call_weights
                .push(self.call_weights[index as usize] + f64::from(full_calls) * f64::from(block.frequency));
        }
    }

    fn group_uses(&mut self, function: &MachineFunction) {
        self.users.rebuild(function.virtual_count, self.uses.iter().map(|it| (it.value.index(), it.block)));
        // Only loops ask for weights.
        if self.loop_ends.iter().all(|&end| end == 0) {
            return;
        }
        let mut sum = 0.0;
        self.use_weights.clear();
        self.use_weights.push(sum);
        self.use_weights.extend(self.users.items().iter().map(|&block| {
            sum += f64::from(function.blocks[block as usize].frequency);
            sum
        }));
    }

    pub fn home_block(&self, value: Operand) -> usize {
        self.definitions[value.index()].block as usize
    }

    /// The first and last points at which an edge writes a value, if it is a parameter.
    pub fn writes(&self, function: &MachineFunction, value: Operand) -> Option<(Point, Point)> {
        let definition = Some(self.definitions[value.index()]).filter(|definition| definition.is_param)?;
        let sources = self.predecessors.get(definition.block as usize);
        let end_of = |&block: &u32| point_of(function.blocks[block as usize].insts.end as usize) - 1;
        sources.first().map(end_of).zip(sources.last().map(end_of))
    }

    /// How often a value that is live at a loop's header is used in the blocks from there to `last`.
    pub fn use_weight(&self, value: Operand, header: usize, last: usize) -> f32 {
        let (start, blocks) = (self.users.range(value.index()).start, self.users.get(value.index()));
        let before = |limit: usize| {
            self.use_weights[start + blocks.partition_point(|&block| (block as usize) < limit)]
        };
        (before(last + 1) - before(header)) as f32
    }

    /// How often the blocks from `first` to `last` make calls.
    pub fn call_weight(&self, first: usize, last: usize) -> f32 {
        (self.call_weights[last + 1] - self.call_weights[first]) as f32
    }
}

/// Notes the definitions and uses of one block, from its start on.
struct BlockNotes<'a> {
    definitions: &'a mut [Definition],
    uses: &'a mut Vec<Use>,
    block: u32,
    distance: u32,
}

impl BlockNotes<'_> {
    #[inline]
    fn note_inst(&mut self, function: &MachineFunction, inst: &MachineInst, info: &OpInfo) {
        slots_in(info.uses).for_each(|slot| self.read(inst.operands[slot]));
        slots_in(info.defs).for_each(|slot| self.define(inst.operands[slot], false));
        let mut length = 1;
        if info.has(OpInfo::SITE) {
            let site = function.site(inst);
            site.uses.of(&function.fixed_pool).iter().for_each(|fixed| self.read(fixed.value));
            site.defs.of(&function.fixed_pool).iter().for_each(|fixed| self.define(fixed.value, false));
            length += if info.has(OpInfo::CALL) { CALL_DISTANCE } else { 0 };
        }
        self.distance = self.distance.saturating_add(length);
    }

    #[inline]
    fn define(&mut self, value: Operand, is_param: bool) {
        let definition = &mut self.definitions[value.index()];
        *definition = Definition { value, block: self.block, is_param, ..*definition };
    }

    #[inline]
    fn read(&mut self, value: Operand) {
        if value.is_virtual()
            && let Definition { block, is_param, .. } = self.definitions[value.index()]
            && (is_param | (block != self.block))
        {
            self.uses.push(Use { value, block: self.block, distance: self.distance });
        }
    }

    #[inline]
    fn pass(&mut self, param: Operand, arg: Operand) {
        if arg.is_virtual() {
            self.read(arg);
            self.definitions[arg.index()].is_passed = true;
            self.definitions[param.index()].is_passed = true;
        }
    }
}
