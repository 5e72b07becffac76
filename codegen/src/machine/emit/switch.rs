//! Emits a switch as a balanced search over clusters of cases, each a jump table or a single case.

use super::{Emitter, Label};
use crate::entity::Span;
use crate::ir::{Case, Opcode, Type, Value};
use crate::machine::{MachineBlock, MachineInst, Reg, Target};
use crate::{Hardening, Subtarget};

/// The fewest cases that are worth a table.
const MIN_TABLE_CASES: usize = 4;
/// The most entries that a table may have for each of its cases.
const MAX_ENTRIES_PER_CASE: u64 = 8;
/// The most clusters that are tried one after another rather than halved.
const MAX_LINEAR_CLUSTERS: usize = 3;

/// How a switch compares its value with a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    UnsignedAtLeast,
}

/// A jump to entry `value - low` of a table.
#[derive(Clone, Copy)]
pub(crate) struct JumpTable {
    /// `i32` or `i64`. An `i32` value's upper half is unspecified.
    pub ty: Type,
    /// It must keep its contents if the jump goes to `out_of_range`.
    pub value: Reg,
    pub temporary: Reg,
    pub low: u64,
    pub len: u32,
    /// Where to go if there is no such entry, unless there is sure to be one.
    pub out_of_range: Option<Label>,
    /// The first of the entries, which are [`Flexible::table_entry`](super::Flexible::table_entry).
    pub entries: Label,
}

impl<T: Target> Emitter<'_, T> {
    pub(super) fn emit_switch(&mut self, block: &MachineBlock, inst: &MachineInst, next: u32) {
        if let Some(table) = self.dispatch(block, inst) {
            return T::jump_through_table(self, &table);
        }
        let (switch, labels) = (Value(inst.immediate as u32), &self.edge_labels(block));
        let (ty, value) = (inst.ty, inst.operands[1].reg());
        let clusters = clusters(self.source.cases(switch), self.subtarget);
        let mut waiting = vec![(&clusters[..], None)];
        while let Some((mut clusters, start)) = waiting.pop() {
            if let Some(label) = start {
                self.asm.bind(label);
            }
            while clusters.len() > MAX_LINEAR_CLUSTERS {
                let ((low, high), label) = (clusters.split_at(clusters.len() / 2), self.asm.label());
                T::branch_on_constant(self, ty, value, Comparison::UnsignedAtLeast, high[0][0].value, label);
                waiting.push((high, Some(label)));
                clusters = low;
            }
            let mut has_ended = false;
            for (index, &cases) in clusters.iter().enumerate() {
                let is_last = index + 1 == clusters.len();
                if let [case] = cases {
                    T::branch_on_constant(
                        self,
                        ty,
                        value,
                        Comparison::Equal,
                        case.value,
                        labels[case.edge as usize],
                    );
                } else if is_last {
                    let table = self.final_table(inst, cases, labels);
                    T::jump_through_table(self, &table);
                    has_ended = true;
                } else {
                    let onward = self.asm.label();
                    let table = self.table(inst, cases, labels, Some(onward));
                    T::jump_through_table(self, &table);
                    self.asm.bind(onward);
                }
            }
            has_ended |= waiting.is_empty() && self.falls_through(block.edges.start, next);
            if !has_ended {
                T::jump(self, labels[0]);
            }
        }
    }

    /// The table that is all that a switch needs, if there is one.
    pub(super) fn dispatch(&mut self, block: &MachineBlock, inst: &MachineInst) -> Option<JumpTable> {
        if let Some(&known) = self.buffers.dispatches.get(&inst.immediate) {
            return known;
        }
        let table = match clusters(self.source.cases(Value(inst.immediate as u32)), self.subtarget)[..] {
            [cases @ [_, _, ..]] => {
                let labels = self.edge_labels(block);
                Some(self.final_table(inst, cases, &labels))
            }
            _ => None,
        };
        self.buffers.dispatches.insert(inst.immediate, table);
        table
    }

    fn edge_labels(&mut self, block: &MachineBlock) -> Vec<Label> {
        (block.edges.start..block.edges.end).map(|edge| self.edge_label(edge)).collect()
    }

    /// A table after which only the default is left, and an indirect branch has none.
    fn final_table(&mut self, inst: &MachineInst, cases: &[Case], labels: &[Label]) -> JumpTable {
        let has_default = self.source.node(Value(inst.immediate as u32)).opcode == Opcode::Switch;
        self.table(inst, cases, labels, has_default.then_some(labels[0]))
    }

    fn table(
        &mut self,
        inst: &MachineInst,
        cases: &[Case],
        labels: &[Label],
        out_of_range: Option<Label>,
    ) -> JumpTable {
        let (low, pool) = (cases[0].value, &mut self.buffers.table_pool);
        let start = pool.len();
        for case in cases {
            pool.resize(start + (case.value - low) as usize, labels[0]);
            pool.push(labels[case.edge as usize]);
        }
        let (span, entries) = (Span::new(start, pool.len()), self.asm.label());
        self.buffers.tables.push((entries, span));
        let (temporary, value) = (inst.operands[0].reg(), inst.operands[1].reg());
        JumpTable { ty: inst.ty, value, temporary, low, len: span.len() as u32, out_of_range, entries }
    }
}

/// The tables and single cases that a switch is made of.
pub(crate) fn clusters(cases: &[Case], subtarget: Subtarget) -> Vec<&[Case]> {
    // A retpoline is always mispredicted, which costs more than a tree of comparisons.
    if subtarget.is_hardened(Hardening::Retpoline) {
        return cases.chunks(1).collect();
    }
    dense_clusters(cases)
}

/// Splits sorted cases, greedily, into runs that are dense enough for a table, and single cases.
pub(crate) fn dense_clusters(mut cases: &[Case]) -> Vec<&[Case]> {
    let mut clusters = Vec::new();
    while let Some(first) = cases.first() {
        let is_dense = |count: usize| {
            cases[count - 1].value - first.value < MAX_ENTRIES_PER_CASE * count.max(MIN_TABLE_CASES) as u64
        };
        let dense = match is_dense(cases.len()) {
            true => cases.len(),
            false => (1..=cases.len()).take_while(|&count| is_dense(count)).count(),
        };
        let (cluster, rest) = cases.split_at(if dense >= MIN_TABLE_CASES { dense } else { 1 });
        clusters.push(cluster);
        cases = rest;
    }
    clusters
}
