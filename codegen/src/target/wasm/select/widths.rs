//! Finds the `i64` values whose upper half matters.
//!
//! An address is an `i64` of which an access reads the low 32 bits, and those bits of a sum or a product depend
//! only on the same bits of its operands. So most address arithmetic, through block parameters too, needs no more.

use crate::analysis::{BlockOrder, Predecessors};
use crate::entity::EntityVec;
use crate::ir::{Format, Function, Opcode, Value};
use crate::steps::step;

pub(super) struct Widths {
    /// By value, whether anything reads more than its low 32 bits.
    pub is_wide: EntityVec<Value, bool>,
    /// By value, how many instructions read no more than those.
    pub low_reads: EntityVec<Value, u32>,
    /// By value, whether `sext` is all that reads it.
    pub is_only_extended: EntityVec<Value, bool>,
}

/// By block parameter, the arguments that it gets.
pub(super) struct Arguments<'a> {
    function: &'a Function,
    order: &'a BlockOrder,
    predecessors: Predecessors,
    places: EntityVec<Value, (crate::ir::Block, usize)>,
}

impl<'a> Arguments<'a> {
    pub fn new(function: &'a Function, order: &'a BlockOrder) -> Self {
        let mut places = EntityVec::filled(function.value_count(), (Function::ENTRY, 0));
        for block in function.blocks() {
            function
                .params(block)
                .iter()
                .enumerate()
                .for_each(|(index, &param)| places[param] = (block, index));
        }
        Self { function, order, predecessors: Predecessors::new(function), places }
    }

    pub fn of(&self, param: Value) -> impl Iterator<Item = Value> {
        let ((block, index), function) = (self.places[param], self.function);
        let incoming = self.predecessors.of(block).iter().filter(|it| self.order.is_reachable(it.from));
        incoming.map(move |it| function.edge_args(&function.edges[it.edge as usize])[index])
    }
}

impl Widths {
    pub fn new(function: &Function, arguments: &Arguments<'_>) -> Self {
        let mut is_only_extended = EntityVec::filled(function.value_count(), true);
        function
            .edges
            .iter()
            .flat_map(|edge| function.edge_args(edge))
            .for_each(|&arg| is_only_extended[arg] = false);
        let mut waiting = Vec::new();
        for &inst in &function.insts {
            let operands = function.operands(inst);
            operands
                .iter()
                .for_each(|&operand| is_only_extended[operand] &= function.node(inst).opcode == Opcode::SExt);
            waiting.extend(read_whole(function, inst));
        }
        let mut is_wide = EntityVec::filled(function.value_count(), false);
        while let Some(value) = waiting.pop() {
            step();
            if function.ty(value).bits() == 64 && !std::mem::replace(&mut is_wide[value], true) {
                match function.node(value).opcode {
                    Opcode::Param => waiting.extend(arguments.of(value)),
                    _ => waiting.extend(followed(function, value)),
                }
            }
        }
        let mut low_reads = EntityVec::filled(function.value_count(), 0);
        for &inst in &function.insts {
            let passed_on = if is_wide[inst] { followed(function, inst) } else { &[] };
            function.operands(inst).iter().for_each(|&operand| low_reads[operand] += 1);
            read_whole(function, inst).iter().chain(passed_on).for_each(|&operand| low_reads[operand] -= 1);
        }
        Self { is_wide, low_reads, is_only_extended }
    }
}

/// The operands of which an instruction needs as many bits as are needed of its result.
pub(super) fn followed(function: &Function, inst: Value) -> &[Value] {
    use Opcode::*;
    let node = function.node(inst);
    match node.opcode {
        Add | Sub | Mul | And | Or | Xor | Neg | Not | RefToInt | IntToRef => function.operands(inst),
        Shl if function.node(node.args[1]).opcode == Const && function.node(node.args[1]).bits() < 32 => {
            &node.args[..1]
        }
        Select => &node.args[1..],
        _ => &[],
    }
}

/// The operands of which an instruction needs all bits, whatever becomes of its result.
fn read_whole(function: &Function, inst: Value) -> &[Value] {
    use Opcode::*;
    let (opcode, operands) = (function.node(inst).opcode, function.operands(inst));
    match (opcode, opcode.format()) {
        (Select, _) => &operands[..1],
        _ if !followed(function, inst).is_empty() => &[],
        (Trunc | MemCopy | MemMove | MemSet | StackAlloc | StackRestore | VaStart | VaCopy | VaArg, _) => &[],
        (_, Format::Load | Format::AtomicLoad) => &[],
        (_, Format::Store | Format::AtomicStore | Format::AtomicRmw | Format::Shift) => &operands[..1],
        (_, Format::AtomicCas) => &operands[..2],
        (_, Format::Call) => &operands[1..],
        _ => operands,
    }
}
