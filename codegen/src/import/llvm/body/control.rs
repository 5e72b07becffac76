//! Blocks, and the instructions that end them.

use rustc_hash::FxHashSet;

use super::Body;
use super::locals::Local;
use crate::entity::{EntityVec, entity};
use crate::import::llvm::lexer::LocalName;
use crate::import::llvm::lower::Val;
use crate::import::llvm::types::Ty;
use crate::import::llvm::{Fault, Parsed, bail, literal};
use crate::ir::limits::{MAX_BLOCKS, too_large};
use crate::ir::{Block, BlockCall, IntCondition, Opcode, Value};
use crate::sort::sort_by_word;

entity! {
    /// A block of the text. Translating it may take several of the IR's.
    pub(super) LabelId, "label"
}

pub(super) const FIRST: LabelId = LabelId(0);

pub(super) struct Label<'s> {
    pub name: LocalName<'s>,
    /// The first of its blocks in the IR.
    pub block: Block,
    /// Where it is first mentioned.
    pub origin: usize,
    is_defined: bool,
    /// It is a landing pad, ends in `unreachable` or calls a cold function.
    pub is_rare: bool,
    pub returns: bool,
}

/// An edge between blocks of the text.
pub(super) struct Link {
    pub from: LabelId,
    pub to: LabelId,
    /// The IR's edge, and the block that it leaves.
    pub edge: usize,
    pub block: Block,
    pub is_unlikely: bool,
}

/// The control flow as the text has it.
#[derive(Default)]
pub(super) struct Graph<'s> {
    pub labels: EntityVec<LabelId, Label<'s>>,
    pub links: Vec<Link>,
    current: u32,
    /// The targets of the last terminator, as it lists them.
    pub targets: Vec<LabelId>,
}

impl<'s> Graph<'s> {
    #[inline]
    pub fn current(&self) -> LabelId {
        LabelId(self.current)
    }

    pub fn current_label(&mut self) -> &mut Label<'s> {
        &mut self.labels[LabelId(self.current)]
    }

    pub fn is_in_first_block(&self) -> bool {
        self.current() == FIRST
    }

    #[inline]
    fn add(&mut self, name: LocalName<'s>, block: Block, origin: usize) -> LabelId {
        let label = Label { name, block, origin, is_defined: false, is_rare: false, returns: false };
        self.labels.push(label)
    }
}

impl<'s> Body<'s> {
    pub(super) fn start_first_block(&mut self) -> Parsed<()> {
        let (start, name) = (self.lexer.offset(), self.lexer.label()?);
        let name = self.locals.claim(name, start)?;
        self.graph.add(name, self.first_block, start);
        self.graph.current_label().is_defined = true;
        if !matches!(std::mem::replace(self.locals.entry(name), Local::Label(FIRST)), Local::Unseen) {
            bail!(start, "`{name}` is defined twice");
        }
        // Data already holds the addresses of these blocks, which the builder gives out in order.
        for &offset in self.module.block_addresses.get(&self.definition.name).into_iter().flatten() {
            let label = self.label_named(self.lexer_at(offset).local_name()?, offset)?;
            self.take_address(label, offset)?;
        }
        Ok(())
    }

    pub(super) fn start_block(&mut self) -> Parsed<()> {
        let (start, name) = (self.lexer.offset(), self.lexer.label()?);
        let name = self.locals.claim(name, start)?;
        self.graph.current = self.label_named(name, start)?.0;
        let label = self.graph.current_label();
        if std::mem::replace(&mut label.is_defined, true) {
            bail!(start, "the block `{name}` is defined twice");
        }
        self.lower.start_block(label.block);
        self.phis.are_allowed = true;
        Ok(())
    }

    pub(super) fn check_labels(&self) -> Parsed<()> {
        match self.graph.labels.iter().find(|label| !label.is_defined) {
            Some(label) => bail!(label.origin, "the block `{}` is not defined", label.name),
            None => Ok(()),
        }
    }

    #[inline]
    fn label_named(&mut self, name: LocalName<'s>, offset: usize) -> Parsed<LabelId> {
        match self.locals.entry(name) {
            Local::Label(label) => Ok(*label),
            Local::Unseen if self.graph.labels.len() == MAX_BLOCKS => {
                bail!(offset, "{}", too_large("blocks", MAX_BLOCKS))
            }
            unseen @ Local::Unseen => {
                let label = self.graph.add(name, self.lower.b.block(), offset);
                *unseen = Local::Label(label);
                Ok(label)
            }
            _ => bail!(offset, "`{name}` is both a value and a block"),
        }
    }

    /// Takes `%name`.
    #[inline]
    pub(super) fn label(&mut self) -> Parsed<LabelId> {
        let (start, name) = (self.lexer.offset(), self.lexer.local_name()?);
        self.label_named(name, start)
    }

    /// Takes `label %name`.
    #[inline]
    pub(super) fn target(&mut self) -> Parsed<LabelId> {
        self.lexer.expect_word("label")?;
        match (self.lexer.offset(), self.label()?) {
            (start, FIRST) => bail!(start, "nothing may branch to the entry block"),
            (_, label) => Ok(label),
        }
    }

    /// Takes `[label %a, label %b]`.
    pub(super) fn target_list(&mut self) -> Parsed<Vec<LabelId>> {
        let mut targets = Vec::new();
        self.lexer.expect(b'[')?;
        while self.lexer.next_item(b']', targets.is_empty())? {
            targets.push(self.target()?);
        }
        Ok(targets)
    }

    #[inline]
    pub(super) fn block_of(&self, label: LabelId) -> Block {
        self.graph.labels[label].block
    }

    /// Notes that `edge`, which leaves `block`, goes to a block of the text.
    #[inline]
    pub(super) fn link(&mut self, block: Block, edge: usize, to: LabelId) {
        self.graph.links.push(Link { from: self.graph.current(), to, edge, block, is_unlikely: false });
    }

    /// Notes where the edges of the terminator that was just built go.
    #[inline]
    fn link_last(&mut self, targets: &[LabelId]) {
        let (block, first) = (self.lower.b.current_block(), self.lower.b.next_edge() - targets.len());
        targets.iter().zip(first..).for_each(|(&to, edge)| self.link(block, edge, to));
    }

    /// Like [`Self::link_last`] for a terminator that has one edge for each distinct target.
    fn link_distinct(&mut self, targets: &[LabelId]) {
        let mut seen = FxHashSet::default();
        self.link_last(&targets.iter().copied().filter(|&target| seen.insert(target)).collect::<Vec<_>>());
    }

    pub(super) fn jump(&mut self, target: LabelId) {
        self.lower.b.jump(self.block_of(target));
        self.link_last(&[target]);
    }

    pub(super) fn branch(&mut self) -> Parsed<Val> {
        self.graph.targets.clear();
        if self.lexer.peek() == b'l' {
            let target = self.target()?;
            self.jump(target);
            return Ok(Val::VOID);
        }
        let condition = self.operand_of(Ty::BOOL)?.word();
        self.lexer.expect(b',')?;
        let if_true = self.target()?;
        self.lexer.expect(b',')?;
        let if_false = self.target()?;
        self.lower.b.branch(condition, self.block_of(if_true), self.block_of(if_false));
        self.link_last(&[if_true, if_false]);
        self.graph.targets.extend([if_true, if_false]);
        if let Some(is_likely) = self.expected_outcome(condition) {
            self.graph.weigh_last_edges(&[is_likely.into(), (!is_likely).into()]);
        }
        Ok(Val::VOID)
    }

    /// What the last `llvm.expect` says of a condition. An optimiser would have made it branch weights.
    #[inline]
    fn expected_outcome(&mut self, condition: Value) -> Option<bool> {
        let (value, likely) = self.expectation.take()?;
        let node = self.lower.b.node(condition);
        if condition == value {
            return Some(likely != 0);
        }
        let other = (node.opcode == Opcode::ICmp && node.args[0] == value)
            .then(|| self.lower.known(node.args[1]))??;
        match node.int_condition() {
            IntCondition::Eq => Some(likely == other),
            IntCondition::Ne => Some(likely != other),
            _ => None,
        }
    }

    pub(super) fn switch(&mut self) -> Parsed<Val> {
        let value = self.operand_where("an integer", Ty::is_int)?;
        self.lexer.expect(b',')?;
        let (mut targets, mut cases) = (vec![self.target()?], Vec::new());
        self.lexer.expect(b'[')?;
        while !self.lexer.eat(b']') {
            let (start, ty) = (self.lexer.offset(), self.value_type()?);
            self.lower.types.check_same(ty, value.ty, start)?;
            let number = literal::number(&mut self.lexer, ty)?;
            let number =
                number.or_else(|| (ty == Ty::BOOL && self.lexer.eat_word("false")).then(|| [0][..].into()));
            cases.push((number.ok_or_else(|| self.lexer.expected("a number"))?, start));
            self.lexer.expect(b',')?;
            targets.push(self.target()?);
        }
        let mut seen = FxHashSet::default();
        if let Some(&(_, start)) = cases.iter().find(|(number, _)| !seen.insert(number)) {
            bail!(start, "the `switch` already has this case");
        }

        let cases = cases.iter().map(|(number, _)| number).zip(&targets[1..]);
        if value.ty.word().is_some() {
            let cases: Vec<_> =
                cases.map(|(number, &target)| (number[0] as i64, self.block_of(target).into())).collect();
            self.lower.b.switch(value.word(), self.block_of(targets[0]), &cases);
            self.link_distinct(&targets);
        } else {
            for (number, &target) in cases {
                let (number, next) = (self.lower.constant(value.ty, number), self.lower.b.block());
                let differs = self.lower.compare(IntCondition::Ne, value, number);
                self.lower.b.branch(differs.word(), next, self.block_of(target));
                self.link_last(&[target]);
                self.lower.b.switch_to(next);
            }
            self.jump(targets[0]);
        }
        self.graph.targets = targets;
        Ok(Val::VOID)
    }

    /// Ends the block with edges to all `targets`, of which only the first is ever taken.
    pub(super) fn jump_to_first(&mut self, targets: &[LabelId]) {
        let never: Vec<_> =
            (1..).zip(&targets[1..]).map(|(case, &target)| (case, self.block_of(target).into())).collect();
        let zero = self.lower.zero(Ty::I32).word();
        self.lower.b.switch(zero, self.block_of(targets[0]), &never);
        self.link_distinct(targets);
    }

    pub(super) fn indirect_branch(&mut self) -> Parsed<Val> {
        self.graph.targets.clear();
        let address = self.operand_of(Ty::PTR)?;
        self.lexer.expect(b',')?;
        let mut targets = self.target_list()?;
        sort_by_word(&mut targets, |target| target.0.into());
        targets.dedup();
        if targets.is_empty() {
            return Ok(self.unreachable());
        }
        let blocks: Vec<BlockCall<'_>> = targets.iter().map(|&target| self.block_of(target).into()).collect();
        self.lower.b.indirect_branch(address.word(), &blocks);
        self.link_last(&targets);
        Ok(Val::VOID)
    }

    /// The operands of `blockaddress`.
    pub(super) fn block_address(&mut self) -> Parsed<Val> {
        let start = self.lexer.offset();
        if self.module.globals.parse(&mut self.lexer)?.name != self.definition.name {
            return Err(Fault::unsupported(start, "in code, the address of another function's block"));
        }
        self.lexer.expect(b',')?;
        let (start, label) = (self.lexer.offset(), self.label()?);
        let address = self.take_address(label, start)?;
        Ok(self.lower.int(Ty::PTR, address))
    }

    fn take_address(&mut self, label: LabelId, offset: usize) -> Parsed<i64> {
        if label == FIRST {
            bail!(offset, "the entry block has no address");
        }
        Ok(self.lower.b.block_address(self.block_of(label)))
    }

    pub(super) fn ret(&mut self) -> Parsed<Val> {
        let result = self.definition.interface.prototype.result;
        let (start, ty) = (self.lexer.offset(), self.lower.types.parse(&mut self.lexer)?);
        self.lower.types.check_same(ty, result.ty, start)?;
        let value = if ty == Ty::VOID { Val::VOID } else { self.operand(ty)? };
        self.lower.ret(value, result.mode);
        self.graph.current_label().returns = true;
        Ok(Val::VOID)
    }

    pub(super) fn unreachable(&mut self) -> Val {
        self.lower.b.unreachable();
        self.graph.current_label().is_rare = true;
        Val::VOID
    }
}
