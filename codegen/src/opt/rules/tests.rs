//! Checks the rules on every 8-bit input, for all expressions of the shapes that they look at.
//!
//! A term's table is its result for each input, from the interpreter's arithmetic. Wherever a rule changes
//! an instruction over known terms, the tables before and after must be equal. A trap counts as a result.
//! The table of a load or a store is its address.

use rustc_hash::FxHashMap;

use super::{Rewritten, evaluate, rewrite};
use crate::ir::Opcode::{self, *};
use crate::ir::Type::{self, I8, I16, I32, I64};
use crate::ir::{Address, Format, Function, IntCondition, Node, Signature, Value};
use crate::opt::graph::{Graph, Origin};

const X: Value = Value(0);
const Y: Value = Value(1);
const EDGES: [i64; 11] = [0, 1, 2, 3, 5, 7, 8, 127, 128, -2, -1];

struct Terms {
    graph: Graph,
    inputs: usize,
    tables: FxHashMap<Value, Vec<Option<u64>>>,
    rewritten: usize,
}

impl Terms {
    fn new(variables: usize) -> Self {
        let signature = Signature::new(&[I8; 2], &[]);
        let inputs = 1 << (8 * variables);
        let table = |shift: usize| (0..inputs as u64).map(|input| Some(input >> shift & 0xff)).collect();
        Self {
            graph: Graph::new(&Function::empty("terms".into(), signature.clone()), signature),
            inputs,
            tables: [(X, table(0)), (Y, table(8))].into_iter().collect(),
            rewritten: 0,
        }
    }

    fn edges(&mut self, ty: Type) -> [Value; EDGES.len()] {
        EDGES.map(|number| self.graph.number(ty, number as u64))
    }

    fn result(&self, value: Value, input: usize) -> Option<u64> {
        self.graph.bits(value).or_else(|| self.tables[&value][input])
    }

    fn table(&self, node: &Node) -> Vec<Option<u64>> {
        (0..self.inputs).map(|input| evaluate(&self.graph, node, |value| self.result(value, input))).collect()
    }

    fn define(&mut self, node: Node) -> Value {
        let (table, value) = (self.table(&node), self.graph.add_node(node, Origin::default()));
        self.tables.insert(value, table);
        value
    }

    fn node(&self, opcode: Opcode, operands: &[Value]) -> Node {
        Node::new(opcode, Some(self.graph.ty(operands[0])), operands)
    }

    fn term(&mut self, opcode: Opcode, operands: &[Value]) -> Value {
        self.define(self.node(opcode, operands))
    }

    fn check(&mut self, node: Node) {
        let (ty, after) = match rewrite(&mut self.graph, &node) {
            None => return,
            Some(Rewritten::Node(simpler)) => (simpler.ty, self.table(&simpler)),
            Some(Rewritten::Value(value)) => {
                (self.graph.node(value).ty, (0..self.inputs).map(|input| self.result(value, input)).collect())
            }
        };
        let operands = node.args.map(|arg| self.graph.tables.nodes.get(arg.0 as usize));
        assert!(ty == node.ty && after == self.table(&node), "{node:?} of {operands:?}");
        self.rewritten += 1;
    }

    fn check_unary(&mut self, a: Value) {
        let from = self.graph.ty(a);
        opcodes(&[Format::IntUnary]).for_each(|opcode| self.check(self.node(opcode, &[a])));
        for &to in Type::ALL.iter().filter(|&&to| to.is_int() && to != from) {
            let conversions: &[_] = if to.bits() < from.bits() { &[Trunc] } else { &[ZExt, SExt] };
            conversions.iter().for_each(|&opcode| self.check(Node::new(opcode, Some(to), &[a])));
        }
    }

    fn check_binary(&mut self, a: Value, b: Value) {
        let formats = &[Format::IntBinary, Format::Shift, Format::Division];
        opcodes(formats).for_each(|opcode| self.check(self.node(opcode, &[a, b])));
        IntCondition::ALL.iter().for_each(|&relation| self.check(comparison(relation, a, b)));
    }

    fn check_with_edges(&mut self, term: Value) {
        self.check_unary(term);
        self.edges(self.graph.ty(term)).into_iter().for_each(|number| self.check_binary(term, number));
    }

    fn places(&self, address: Address) -> Vec<u64> {
        let place = |input| {
            let bits = |value| self.result(value, input).unwrap();
            let scaled = address.index.map_or(0, |(index, shift)| bits(index) << shift);
            bits(address.base).wrapping_add(scaled).wrapping_add_signed(address.offset.into())
        };
        (0..self.inputs).map(place).collect()
    }

    /// Checks that a load and a store reach the same place, and change in nothing else.
    fn check_accesses(&mut self, address: Address) {
        let marked = address.with_alias_class(5).with_volatile(true);
        for (ty, stored, old) in [(Some(I16), None, address), (None, Some(X), marked)] {
            let node = Node::access(ty, stored, old);
            let Some(rewritten) = rewrite(&mut self.graph, &node) else { continue };
            let Rewritten::Node(simpler) = rewritten else { panic!("{node:?} is gone") };
            let new @ Address { base, index, offset, .. } = simpler.address();
            assert_eq!(simpler, Node::access(ty, stored, Address { base, index, offset, ..old }));
            let is_scale_valid = index.is_none_or(|(_, shift)| shift <= 3);
            assert!(is_scale_valid && self.places(new) == self.places(old), "{old:?} became {new:?}");
            self.rewritten += 1;
        }
    }

    /// Fails a test whose shapes no longer meet the rules.
    fn expect_rewritten(self, least: usize) {
        assert!(self.rewritten >= least, "only {} instructions were rewritten", self.rewritten);
    }
}

fn opcodes(formats: &'static [Format]) -> impl Iterator<Item = Opcode> {
    Opcode::ALL.iter().copied().filter(|opcode| formats.contains(&opcode.format()))
}

fn comparison(relation: IntCondition, a: Value, b: Value) -> Node {
    Node::new(ICmp, Some(I8), &[a, b]).with_flags(relation as u8, 0)
}

#[test]
fn a_variable_and_any_number() {
    let mut terms = Terms::new(1);
    for bits in 0..256 {
        let number = terms.graph.number(I8, bits);
        terms.check_binary(X, number);
        terms.check_binary(number, X);
    }
    terms.check_binary(X, X);
    terms.expect_rewritten(5000);
}

#[test]
fn two_operations_with_numbers() {
    let mut terms = Terms::new(1);
    for number in terms.edges(I8) {
        for opcode in opcodes(&[Format::IntBinary, Format::Shift]) {
            let inner = terms.term(opcode, &[X, number]);
            terms.check_with_edges(inner);
        }
    }
    for opcode in opcodes(&[Format::IntUnary]) {
        let inner = terms.term(opcode, &[X]);
        terms.check_with_edges(inner);
    }
    terms.expect_rewritten(10_000);
}

/// Every pair of numbers, under the operations whose numbers a rule combines. With `FETTLE_EXHAUSTIVE=1`,
/// under every two operations, which takes minutes.
#[test]
fn two_operations_with_any_numbers() {
    let is_exhaustive = std::env::var_os("FETTLE_EXHAUSTIVE").is_some();
    let mut terms = Terms::new(1);
    let numbers: Vec<_> = (0..256).map(|bits| terms.graph.number(I8, bits)).collect();
    for opcode in opcodes(&[Format::IntBinary, Format::Shift]) {
        let is_combined = matches!(opcode, Add | Mul | And | Or | Xor | Shl | LShr | AShr);
        for &first in &numbers {
            let inner = terms.term(opcode, &[X, first]);
            if is_exhaustive {
                numbers.iter().for_each(|&second| terms.check_binary(inner, second));
            } else if is_combined {
                numbers.iter().for_each(|&second| terms.check(terms.node(opcode, &[inner, second])));
            }
        }
    }
    terms.expect_rewritten(500_000);
}

#[test]
fn addresses() {
    let mut terms = Terms::new(1);
    let base = terms.define(Node::new(SExt, Some(I64), &[X]));
    // It fills all 64 bits, and no scale makes it the base.
    let factor = terms.graph.number(I64, 0x9e37_79b9_7f4a_7c15);
    let index = terms.term(Mul, &[base, factor]);
    // Where a scaled number stops fitting an offset, and where it wraps.
    let limits = [28, 29, 30, 31, 32, 61, 62, 63].map(|log| 1i64 << log);
    let around = |limit: i64| [limit.wrapping_sub(1), limit, limit.wrapping_neg(), !limit];
    for bits in (-128..128).chain(limits.into_iter().flat_map(around)) {
        let number = terms.graph.number(I64, bits as u64);
        let [moved_base, moved, shifted] =
            [(Add, base), (Add, index), (Shl, index)].map(|(opcode, a)| terms.term(opcode, &[a, number]));
        let two = terms.graph.number(I64, 2);
        let nested = [terms.term(Shl, &[moved, two]), terms.term(Add, &[shifted, two])];
        let others = [Sub, Or, LShr].map(|opcode| terms.term(opcode, &[index, number]));
        for offset in [0, -1, i32::MAX, i32::MIN] {
            for base in [moved_base].into_iter().chain(others) {
                terms.check_accesses(Address::new(base, offset));
            }
            for shift in 0..=3 {
                terms.check_accesses(Address::new(moved_base, offset).with_index(moved, shift));
                for index in [number, moved, shifted].into_iter().chain(nested).chain(others) {
                    terms.check_accesses(Address::new(base, offset).with_index(index, shift));
                }
            }
        }
    }
    terms.expect_rewritten(30_000);
}

#[test]
fn comparisons_and_conversions_as_operands() {
    let mut terms = Terms::new(1);
    let [_, _, _, _, five, .., minus_two, _] = terms.edges(I8);
    let mut narrow = vec![X, terms.term(And, &[X, five]), terms.term(LShr, &[X, five])];
    narrow.extend(IntCondition::ALL.iter().map(|&relation| terms.define(comparison(relation, X, minus_two))));
    for value in narrow {
        terms.check_with_edges(value);
        for (opcode, ty) in [(ZExt, I16), (SExt, I16), (ZExt, I32), (SExt, I32)] {
            let wide = terms.define(Node::new(opcode, Some(ty), &[value]));
            terms.check_with_edges(wide);
        }
        for ty in [I8, I32] {
            let [zero, one, two, ..] = terms.edges(ty);
            for [a, b] in [[one, zero], [zero, one], [two, zero], [two, two]] {
                terms.check(Node::new(Select, Some(ty), &[value, a, b]));
            }
        }
    }
    let wide = terms.define(Node::new(SExt, Some(I32), &[X]));
    let square = terms.term(Mul, &[wide, wide]);
    let cut = terms.define(Node::new(Trunc, Some(I16), &[square]));
    terms.check_with_edges(cut);
    for number in terms.edges(I8) {
        terms.check(Node::new(Select, Some(I32), &[number, wide, square]));
    }
    terms.expect_rewritten(5000);
}

#[test]
fn pairs_of_shifts() {
    let mut terms = Terms::new(1);
    let other = terms.term(Not, &[X]);
    let mut shifts = Vec::new();
    for count in 0..=9 {
        let count = terms.graph.number(I8, count);
        shifts.extend(
            [(Shl, X), (LShr, X), (AShr, X), (LShr, other)].map(|(op, a)| terms.term(op, &[a, count])),
        );
    }
    for (&a, &b) in shifts.iter().flat_map(|a| shifts.iter().map(move |b| (a, b))) {
        terms.check_binary(a, b);
    }
    terms.expect_rewritten(500);
}

#[test]
fn two_variables() {
    let mut terms = Terms::new(2);
    let [zero, .., three, _, seven, _, _, _, _, _] = terms.edges(I8);
    let [sum, difference, mixed] = [Add, Sub, Xor].map(|opcode| terms.term(opcode, &[X, Y]));
    let counts = [three, seven].map(|mask| terms.term(And, &[Y, mask]));
    for inner in [sum, difference, mixed, terms.term(Neg, &[Y]), counts[0], counts[1]] {
        terms.check_unary(inner);
        for variable in [X, Y] {
            terms.check_binary(inner, variable);
            terms.check_binary(variable, inner);
        }
    }
    terms.check_binary(mixed, zero);
    for widen in [ZExt, SExt] {
        let count = terms.define(Node::new(widen, Some(I32), &[Y]));
        opcodes(&[Format::Shift]).for_each(|opcode| terms.check(terms.node(opcode, &[X, count])));
    }
    terms.expect_rewritten(50);
}
