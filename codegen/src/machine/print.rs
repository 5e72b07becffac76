//! Prints a machine function, for people who work on the compiler or want to see what it did.

use std::fmt::{Display, Formatter, Result};

use super::{
    Fixed, MachineBlock, MachineConstant, MachineFunction, MachineInst, Move, OpInfo, Operand, RegisterInfo,
    slots_in,
};
use crate::RelocationTarget;
use crate::ir::Function;

/// A machine function, before or after allocation, with what is needed to print it.
pub(crate) struct Listing<'a> {
    pub source: &'a Function,
    pub function: &'a MachineFunction,
    pub ops: &'a [OpInfo; 256],
    pub registers: &'a RegisterInfo,
}

impl Display for Listing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, "machine function {:?} {{", self.source.name())?;
        for (index, block) in self.function.blocks.iter().enumerate() {
            self.block(f, index, block)?;
        }
        writeln!(f, "}}")
    }
}

impl Listing<'_> {
    fn block(&self, f: &mut Formatter<'_>, index: usize, block: &MachineBlock) -> Result {
        let function = self.function;
        let cold = if block.is_cold { " cold" } else { "" };
        let marked = |is_marked| if is_marked { " marked" } else { "" };
        let marker = marked(block.is_indirect_target);
        writeln!(f, "m{index}({}){cold}{marker}:", self.list(block.params.of(&function.operand_pool)))?;
        let mut edits = block.edits.of(&function.edits).iter().peekable();
        for position in block.insts.range() {
            while let Some(edit) = edits.next_if(|edit| edit.before as usize == position) {
                writeln!(f, "    {}", self.action(edit.action))?;
            }
            writeln!(f, "    {}", self.inst(&function.insts[position]))?;
        }
        for (number, edge) in (block.edges.start..).zip(block.edges.of(&function.edges)) {
            let marker = marked(function.indirect_edges.binary_search(&number).is_ok());
            writeln!(
                f,
                "    -> m{}({}){marker}",
                edge.target,
                self.list(edge.args.of(&function.operand_pool))
            )?;
            for &action in edge.moves.of(&function.move_pool) {
                writeln!(f, "        {}", self.action(action))?;
            }
        }
        Ok(())
    }

    pub fn inst(&self, inst: &MachineInst) -> String {
        let info = &self.ops[usize::from(inst.op)];
        let in_slots = |mask| -> Vec<_> {
            let operands = slots_in(mask).map(|slot| inst.operands[slot]);
            operands
                .filter(|&operand| operand != Operand::NONE)
                .map(|operand| self.operand(operand))
                .collect()
        };
        let (mut outputs, mut inputs) = (in_slots(info.defs), in_slots(info.uses));
        let payloads = slots_in(!(info.defs | info.uses) & 0xf).map(|slot| inst.operands[slot]);
        inputs.extend(payloads.filter(|&slot| slot != Operand::NONE).map(|slot| format!("#{}", slot.bits())));
        if inst.shift != 0 {
            inputs.push(format!("<< {}", inst.shift));
        }
        if info.has(OpInfo::SITE) {
            let site = self.function.site(inst);
            let fixed = |fixed: &Fixed| {
                format!("{} in {}", self.operand(fixed.value), (self.registers.name)(fixed.reg))
            };
            outputs.extend(site.defs.of(&self.function.fixed_pool).iter().map(fixed));
            inputs.extend(site.target.map(|target| self.target(target)));
            inputs.extend(site.uses.of(&self.function.fixed_pool).iter().map(fixed));
            inputs.extend(
                site.roots
                    .of(&self.function.roots)
                    .iter()
                    .map(|root| format!("root {}", self.operand(root.slot))),
            );
        } else if inst.immediate != 0 {
            inputs.push(inst.immediate.to_string());
        }
        let equals = if outputs.is_empty() { "" } else { " = " };
        let variant = if inst.variant == 0 { String::new() } else { format!("/{}", inst.variant) };
        let text =
            format!("{}{equals}{}{variant}.{} {}", outputs.join(", "), info.name, inst.ty, inputs.join(", "));
        text.trim_end().to_owned()
    }

    fn action(&self, action: Move) -> String {
        format!("{} <- {}", self.operand(action.to), self.operand(action.from))
    }

    fn list(&self, operands: &[Operand]) -> String {
        operands.iter().map(|&operand| self.operand(operand)).collect::<Vec<_>>().join(", ")
    }

    pub fn operand(&self, operand: Operand) -> String {
        match operand {
            Operand::NONE => "_".into(),
            Operand::LOCALS => "locals".into(),
            Operand::INCOMING => "incoming".into(),
            Operand::OUTGOING => "outgoing".into(),
            _ if operand.is_virtual() => format!("v{}", operand.index()),
            _ if operand.is_spill() => format!("spill[{}]", self.function.spill_offsets[operand.index()]),
            _ if operand.is_constant() => match self.function.constants[operand.index()] {
                MachineConstant::Bits(bits) => format!("${bits:#x}"),
                MachineConstant::Linked(target, offset) => format!("${}{offset:+}", self.target(target)),
                MachineConstant::Local(offset) => format!("$locals{offset:+}"),
            },
            _ => (self.registers.name)(operand.reg()),
        }
    }

    fn target(&self, target: RelocationTarget) -> String {
        target.describe(self.source)
    }
}
