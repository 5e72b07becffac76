//! Drops dead code, and turns the rest into trees whose inner values stay on the operand stack.
//!
//! A block is written backwards. The last instruction that has no place yet is a root, and each of its operands,
//! the last first, is either read from a local or computed on the spot. It is computed there if this is its
//! first use in its own block and its instruction can sink this far; any other uses then get it from a
//! `local.tee`. Sinking passes only instructions that have no place yet, so it is enough to know the latest of
//! those that read and that write.

use super::function::{Exit, Inst, Reg, RegData, Step, WasmFunction};
use crate::analysis::Predecessors;
use crate::entity::EntityVec;
use crate::ir::{Block, Effect, Function};
use crate::steps::step;

#[derive(Clone, Copy)]
enum Definition {
    /// A constant, or a parameter of the function.
    None,
    Param(Block, u32),
    Inst(Block, u32),
}

pub(super) fn stackify(function: &mut WasmFunction) {
    let definitions = definitions(function);
    let uses = count_live_uses(function, &definitions);
    drop_dead_params(function, &uses);
    let mut writer = Writer {
        regs: &function.regs,
        operand_pool: &function.operand_pool,
        definitions: &definitions,
        uses_ahead: EntityVec::filled(uses.len(), 0),
        uses: &uses,
        block: Function::ENTRY,
        insts: Vec::new(),
        reads: Vec::new(),
        writes: Vec::new(),
        operands: Vec::new(),
        reversed: Vec::new(),
    };
    for (block, contents) in function.blocks.keys().zip(function.blocks.iter_mut()) {
        writer.start(block, &std::mem::take(&mut contents.insts));
        writer.write_block(matches!(contents.exit, Exit::Invoke));
        contents.steps = writer.reversed.drain(..).rev().collect();
    }
}

fn definitions(function: &WasmFunction) -> EntityVec<Reg, Definition> {
    let mut definitions = EntityVec::filled(function.regs.len(), Definition::None);
    for (block, contents) in function.blocks.keys().zip(function.blocks.iter()) {
        for (index, &param) in (0..).zip(&contents.params).filter(|_| block != Function::ENTRY) {
            definitions[param] = Definition::Param(block, index);
        }
        for (index, inst) in (0..).zip(&contents.insts) {
            inst.results().for_each(|result| definitions[result] = Definition::Inst(block, index));
        }
    }
    definitions
}

/// Counts only the uses on which some effect depends.
fn count_live_uses(function: &WasmFunction, definitions: &EntityVec<Reg, Definition>) -> EntityVec<Reg, u32> {
    let predecessors = Predecessors::new(function);
    let operands = |inst: &Inst| inst.operands.of(&function.operand_pool);
    let has_effect = |inst: &&Inst| inst.op.effect() == Effect::Writes;
    let effects = function.blocks.iter().flat_map(|block| &block.insts).filter(has_effect);
    let mut waiting: Vec<Reg> = effects.flat_map(operands).copied().collect();
    let mut uses = EntityVec::filled(function.regs.len(), 0);
    while let Some(reg) = waiting.pop() {
        step();
        uses[reg] += 1;
        match definitions[reg] {
            Definition::Param(block, index) if uses[reg] == 1 => {
                let links =
                    predecessors.of(block).iter().map(|it| &function.blocks[it.from].links[it.edge as usize]);
                waiting.extend(links.map(|link| link.args[index as usize]));
            }
            Definition::Inst(block, index) if uses[reg] == 1 => {
                let inst =
                    Some(&function.blocks[block].insts[index as usize]).filter(|inst| !has_effect(inst));
                waiting.extend(inst.into_iter().flat_map(operands));
            }
            _ => {}
        }
    }
    uses
}

fn drop_dead_params(function: &mut WasmFunction, uses: &EntityVec<Reg, u32>) {
    for block in function.blocks.keys() {
        let mut links = std::mem::take(&mut function.blocks[block].links);
        for link in &mut links {
            let mut params = function.blocks[link.target].params.iter();
            link.args.retain(|_| params.next().is_some_and(|&param| uses[param] != 0));
        }
        function.blocks[block].links = links;
    }
    function.blocks.iter_mut().skip(1).for_each(|block| block.params.retain(|param| uses[*param] != 0));
}

struct Writer<'a> {
    regs: &'a EntityVec<Reg, RegData>,
    operand_pool: &'a [Reg],
    definitions: &'a EntityVec<Reg, Definition>,
    uses: &'a EntityVec<Reg, u32>,
    /// By register, its uses by instructions of its own block that have not been written.
    uses_ahead: EntityVec<Reg, u32>,
    block: Block,
    /// The block's instructions, less those that are dead or have been written.
    insts: Vec<Option<Inst>>,
    /// The indices of those that read and of those that write. Some may have been written since.
    reads: Vec<usize>,
    writes: Vec<usize>,
    /// The operands that the current tree still needs, the last on top.
    operands: Vec<Reg>,
    reversed: Vec<Step>,
}

impl Writer<'_> {
    fn start(&mut self, block: Block, insts: &[Inst]) {
        self.block = block;
        self.insts.clear();
        self.reads.clear();
        self.writes.clear();
        for (index, &inst) in insts.iter().enumerate() {
            let effect = inst.op.effect();
            let is_live = effect == Effect::Writes || inst.results().any(|result| self.uses[result] != 0);
            self.insts.push(is_live.then_some(inst));
            self.reads.extend((effect == Effect::Reads).then_some(index));
            self.writes.extend((effect == Effect::Writes).then_some(index));
            for &operand in inst.operands.of(self.operand_pool) {
                self.uses_ahead[operand] += u32::from(is_live && self.own_index(operand).is_some());
            }
        }
    }

    /// Where this block defines a register, if an instruction of it does.
    fn own_index(&self, reg: Reg) -> Option<usize> {
        match self.definitions[reg] {
            Definition::Inst(block, index) if block == self.block => Some(index as usize),
            _ => None,
        }
    }

    fn write_block(&mut self, ends_with_invoke: bool) {
        for index in (0..self.insts.len()).rev() {
            let Some(root) = self.insts[index].take() else { continue };
            let is_tried = ends_with_invoke && index + 1 == self.insts.len();
            let keep = |result: Reg| if self.uses[result] == 0 { Step::Drop } else { Step::Set(result) };
            let returned = root.results.len() - if is_tried { 2 } else { 0 };
            self.reversed
                .extend(root.results().skip(returned).map(keep).chain(is_tried.then_some(Step::Catch)));
            self.reversed.extend(root.results().take(returned).map(keep));
            self.write_inst(root);
            while let Some(operand) = self.operands.pop() {
                step();
                self.write_operand(operand, is_tried);
            }
            self.reversed.extend(is_tried.then_some(Step::Try));
        }
    }

    fn write_inst(&mut self, inst: Inst) {
        self.reversed.push(Step::Op(inst.op));
        self.operands.extend(inst.operands.of(self.operand_pool));
    }

    fn write_operand(&mut self, reg: Reg, is_tried: bool) {
        if let Some(op) = self.regs[reg].constant {
            return self.reversed.push(Step::Op(op));
        }
        if let Some(index) = self.own_index(reg) {
            self.uses_ahead[reg] -= 1;
            if self.uses_ahead[reg] == 0
                && let Some(inst) = self.insts[index]
                && self.can_sink(index, &inst, is_tried)
            {
                self.insts[index] = None;
                self.reversed.extend((self.uses[reg] > 1).then_some(Step::Tee(reg)));
                return self.write_inst(inst);
            }
        }
        self.reversed.push(Step::Get(reg));
    }

    fn can_sink(&mut self, index: usize, inst: &Inst, is_tried: bool) -> bool {
        let passes = |others: &mut Vec<usize>| {
            while others.pop_if(|&mut other| self.insts[other].is_none()).is_some() {}
            others.last().is_some_and(|&other| other > index)
        };
        match inst.op.effect() {
            Effect::Pure => true,
            Effect::Reads => !passes(&mut self.writes),
            // What another call throws must not reach the pad of the one that is tried.
            _ => {
                inst.results.len() == 1 && !is_tried && !passes(&mut self.writes) && !passes(&mut self.reads)
            }
        }
    }
}
