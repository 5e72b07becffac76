//! Constant folding and algebraic rules, for one instruction at a time.
//!
//! The contract of a rule: it gives an existing value, or one new node over existing values, that has the
//! same result for every input on which the instruction is defined. It adds no other instruction. It may
//! look at the nodes behind the operands, since whatever those read is available here too. It makes the
//! instruction simpler or more canonical, and numbers go last.

mod address;
mod compare;
mod evaluate;
mod integer;
#[cfg(test)]
mod tests;

pub(super) use evaluate::evaluate;

use super::graph::Graph;
use crate::ir::{Format, Node, Opcode, Type, Value};

/// Rules seldom chain further than this, and the next pass goes on where they stop.
const MAX_STEPS: usize = 4;

pub(super) enum Rewritten {
    Value(Value),
    Node(Node),
}

/// The simplest form of an instruction that is no terminator, unless it has that already.
#[inline]
pub(super) fn rewrite(graph: &mut Graph, node: &Node) -> Option<Rewritten> {
    let first = Rule { graph, node }.apply()?;
    Some(rewrite_further(graph, first))
}

#[inline(never)]
fn rewrite_further(graph: &mut Graph, mut latest: Rewritten) -> Rewritten {
    for _ in 1..MAX_STEPS {
        let Rewritten::Node(node) = &latest else { break };
        let Some(simpler) = (Rule { graph, node }).apply() else { break };
        latest = simpler;
    }
    latest
}

/// The edge that a terminator takes, if its operand is a number.
pub(super) fn taken_edge(graph: &Graph, node: &Node) -> Option<usize> {
    edge_for(graph, node, graph.bits(node.args[0])?)
}

/// The edge that a terminator takes when its operand is `bits`.
pub(super) fn edge_for(graph: &Graph, node: &Node, bits: u64) -> Option<usize> {
    match node.opcode {
        Opcode::Branch => Some(usize::from(bits == 0)),
        Opcode::Switch | Opcode::IndirectBranch => {
            let cases = &graph.tables.switches[node.immediate as usize];
            Some(
                cases
                    .binary_search_by_key(&bits, |case| case.value)
                    .map_or(0, |index| cases[index].edge as usize),
            )
        }
        _ => None,
    }
}

/// An instruction that rules are tried on.
struct Rule<'a> {
    graph: &'a mut Graph,
    node: &'a Node,
}

impl Rule<'_> {
    #[inline(always)]
    fn apply(&mut self) -> Option<Rewritten> {
        let format = self.node.opcode.format();
        if matches!(format, Format::Load | Format::Store) {
            return self.fold_address();
        }
        if self.graph.bits(self.node.args[0]).is_some()
            && let Some(bits) = evaluate(self.graph, self.node, |operand| self.graph.bits(operand))
        {
            return self.number(bits);
        }
        match format {
            Format::IntBinary => self.arithmetic(),
            Format::Shift => self.shift(),
            Format::Division => self.division(),
            Format::IntCompare => self.comparison(),
            Format::Select => self.selection(),
            Format::Convert | Format::IntUnary | Format::FloatUnary => self.unary(),
            _ => None,
        }
    }

    fn ty(&self) -> Type {
        self.node.ty.unwrap_or(Type::I64)
    }

    /// The opcode and the first two operands behind a value.
    #[inline]
    fn behind(&self, value: Value) -> (Opcode, Value, Value) {
        let Node { opcode, args: [a, b, _], .. } = *self.graph.node(value);
        (opcode, a, b)
    }

    fn number(&mut self, bits: u64) -> Option<Rewritten> {
        Some(Rewritten::Value(self.graph.number(self.ty(), bits)))
    }

    fn becomes(&self, opcode: Opcode, operands: &[Value]) -> Option<Rewritten> {
        Some(Rewritten::Node(Node::new(opcode, self.node.ty, operands)))
    }

    /// The instruction `opcode value, bits`.
    fn becomes_with(&mut self, opcode: Opcode, value: Value, bits: u64) -> Option<Rewritten> {
        let number = self.graph.number(self.ty(), bits);
        self.becomes(opcode, &[value, number])
    }

    /// The bits that an integer may have set.
    fn possible_bits(&self, value: Value) -> u64 {
        let (ty, (opcode, a, b)) = (self.graph.ty(value), self.behind(value));
        let all = ty.truncate(u64::MAX);
        match opcode {
            Opcode::ICmp | Opcode::FCmp => 1,
            Opcode::ZExt if self.is_comparison(a) => 1,
            Opcode::ZExt => self.graph.ty(a).truncate(u64::MAX),
            Opcode::And => self.graph.bits(b).unwrap_or(all),
            Opcode::LShr => self.graph.bits(b).map_or(all, |count| all >> (count % u64::from(ty.bits()))),
            _ => all,
        }
    }

    fn is_comparison(&self, value: Value) -> bool {
        matches!(self.graph.node(value).opcode, Opcode::ICmp | Opcode::FCmp)
    }
}

fn same(value: Value) -> Option<Rewritten> {
    Some(Rewritten::Value(value))
}

/// The comparison that holds exactly when `node` does not, if that is a comparison.
pub(super) fn inverse(node: &Node) -> Option<Node> {
    match node.opcode {
        Opcode::ICmp => Some(node.with_flags(node.int_condition().inverse() as u8, 0)),
        Opcode::FCmp => Some(node.with_flags(node.float_condition().inverse() as u8, 0)),
        _ => None,
    }
}
