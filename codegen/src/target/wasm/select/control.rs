//! Branches, switches, returns and traps.

use rustc_hash::FxHashMap;

use super::Selector;
use crate::ir::Type::{I32, I64};
use crate::ir::{Block, Case, Edge, Opcode, Value};
use crate::machine::emit::dense_clusters;
use crate::target::wasm::function::{Exit, Link, Reg, Regs};
use crate::target::wasm::ops::Numeric::*;
use crate::target::wasm::ops::{MAX_TABLE_ENTRIES, Op};

/// The most clusters that are tried one after another rather than halved.
const MAX_LINEAR_CLUSTERS: usize = 3;

impl Selector<'_, '_> {
    pub(super) fn control(&mut self, inst: Value) {
        let (node, position) = (self.source.node(inst), self.source.position(inst));
        match node.opcode {
            Opcode::Jump => {
                let links = self.links();
                self.close(Exit::Jump, links);
            }
            Opcode::Branch => {
                let (links, condition) = (self.links(), self.condition(node.args[0]));
                self.decide(condition, Exit::Branch, links);
            }
            Opcode::Switch | Opcode::IndirectBranch => self.switch(inst),
            Opcode::Return => {
                let results = self.source.operands(inst).iter().zip(self.source.signature.results());
                let results: Regs = results.map(|(&value, result)| self.passed(value, result)).collect();
                self.leave();
                self.effect(Op::Return, &results);
            }
            Opcode::Trap => self.effect(Op::Trap(node.trap_code(), position), &[]),
            Opcode::TrapIf => {
                let condition = self.condition(node.args[0]);
                self.effect(Op::TrapIf(node.trap_code(), position), &[condition]);
            }
            Opcode::Unreachable => self.effect(Op::Unreachable, &[]),
            opcode => unreachable!("`{opcode}` is refused before selection"),
        }
    }

    /// The edges of the current block, with their arguments in the forms that their targets take.
    pub(super) fn links(&mut self) -> Vec<Link> {
        self.source.edges(self.origin).iter().map(|edge| self.link(edge)).collect()
    }

    fn link(&mut self, edge: &Edge) -> Link {
        let mut link = Link::from(edge.target);
        for (&arg, &param) in self.source.edge_args(edge).iter().zip(self.source.params(edge.target)) {
            let is_narrow = self.source.ty(param).bits() < 32;
            link.args.push(if is_narrow {
                self.unsigned(arg)
            } else {
                self.working(arg, self.working_type(param))
            });
            if self.exceptions.contains_key(&param) {
                link.args.extend(self.contents_of(arg));
            }
        }
        link
    }

    pub(super) fn close(&mut self, exit: Exit, links: impl IntoIterator<Item = Link>) {
        let block = &mut self.output.blocks[self.block];
        (block.exit, block.links) = (exit, links.into_iter().collect());
    }

    pub(super) fn decide(&mut self, operand: Reg, exit: Exit, links: impl IntoIterator<Item = Link>) {
        self.effect(Op::Decide, &[operand]);
        self.close(exit, links);
    }

    /// A balanced search over clusters of cases, each a table or a single case. An indirect branch has no default,
    /// so its first edge serves.
    fn switch(&mut self, inst: Value) {
        let (mut links, value) = (self.links(), self.unsigned(self.source.node(inst).args[0]));
        let mut clusters = Vec::new();
        for cases in dense_clusters(self.source.cases(inst)) {
            let part = |case: &Case| (case.value - cases[0].value) / MAX_TABLE_ENTRIES as u64;
            clusters.extend(cases.chunk_by(|a, b| part(a) == part(b)));
        }
        if clusters.is_empty() {
            return self.close(Exit::Jump, links.drain(..1));
        }
        let start = self.block;
        // An edge that several tests may take has its moves once, in a block of its own.
        for link in links.iter_mut().filter(|link| clusters.len() > 1 && !link.args.is_empty()) {
            self.block = self.add_block();
            let moves = std::mem::replace(link, self.block.into());
            self.close(Exit::Jump, [moves]);
        }
        let mut waiting: Vec<(Block, &[&[Case]])> = vec![(start, &clusters)];
        while let Some((block, clusters)) = waiting.pop() {
            self.block = block;
            if clusters.len() > MAX_LINEAR_CLUSTERS {
                let (low, high) = clusters.split_at(clusters.len() / 2);
                let halves = [(self.add_block(), low), (self.add_block(), high)];
                let is_low = self.with(LtU, value, high[0][0].value);
                self.decide(is_low, Exit::Branch, halves.map(|(block, _)| block.into()));
                waiting.extend(halves);
            } else {
                let rest = (clusters.len() > 1).then(|| (self.add_block(), &clusters[1..]));
                self.try_cluster(
                    value,
                    clusters[0],
                    &links,
                    rest.map_or_else(|| links[0].clone(), |(next, _)| next.into()),
                );
                waiting.extend(rest);
            }
        }
    }

    fn try_cluster(&mut self, value: Reg, cases: &[Case], links: &[Link], otherwise: Link) {
        if let [case] = cases {
            let is_equal =
                if case.value == 0 { self.unary(Eqz, value) } else { self.with(Eq, value, case.value) };
            return self.decide(is_equal, Exit::Branch, [links[case.edge as usize].clone(), otherwise]);
        }
        let (low, mut entries) = (cases[0].value, Vec::new());
        let (mut own_links, mut places) = (vec![otherwise], FxHashMap::default());
        for case in cases {
            entries.resize((case.value - low) as usize, 0);
            entries.push(*places.entry(case.edge).or_insert_with(|| {
                own_links.push(links[case.edge as usize].clone());
                own_links.len() as u32 - 1
            }));
        }
        let mut index = self.with(Add, value, low.wrapping_neg());
        if self.ty(index) == I64 {
            let length = entries.len() as u64;
            let choice = [self.unary(Wrap, index), self.number(I32, length), self.with(LtU, index, length)];
            index = self.select_between(choice);
        }
        self.decide(index, Exit::Table(entries), own_links);
    }
}
