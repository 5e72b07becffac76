use super::*;
use crate::ir::{Body, Builder, Function, FunctionDefinition, Linkage, Signature, Type};
use crate::steps;
use crate::structure::tests::{SHAPES, function_of};

fn unit_of(function: Function) -> Unit {
    let (name, signature) = (function.name().clone(), function.signature().clone());
    let mut unit = Unit::new(Source::new("", ""));
    let body = Body::Ready(function.into());
    unit.functions.push(FunctionDefinition { name, linkage: Linkage::Public, signature, body, origin: 0 });
    unit
}

/// The steps that compiling takes, and the bytes that it gives.
fn cost(function: Function) -> [usize; 2] {
    let (units, options) = ([unit_of(function)], Options { optimizes: false, ..Options::default() });
    let mut bytes = 0;
    let steps = steps::count(|| {
        bytes = compile(&units, &|_| Some(0), None, options, &mut Trace::default()).unwrap().code_bytes
    });
    [steps, bytes]
}

fn assert_grows_linearly(name: &str, size: u32, function: impl Fn(u32) -> Function) {
    let (small, large) = (cost(function(size)), cost(function(10 * size)));
    assert!(small[0] > size as usize, "{name}: no steps are counted");
    assert!(
        (0..2).all(|it| large[it] <= 15 * small[it]),
        "{name}: steps and bytes go from {small:?} to {large:?}"
    );
}

/// The larger nests are also too deep for any pass that recurses.
#[test]
fn ten_times_the_blocks_or_nesting_cost_at_most_fifteen_times_as_much() {
    for (name, shape) in SHAPES {
        assert_grows_linearly(name, 4000, |size| function_of(&shape(size)));
    }
}

#[test]
fn so_do_ten_times_the_values_that_are_live_in_every_block() {
    assert_grows_linearly("live values", 2000, |size| {
        let mut b = Builder::new("live", Signature::new(&[Type::I64], &[Type::I64]));
        let mut values = vec![b.param(0)];
        for _ in 0..size {
            values.push(b.mul(values[values.len() - 1], b.param(0)));
            let next = b.block();
            b.jump(next);
            b.switch_to(next);
        }
        let sum = values.into_iter().reduce(|sum, value| b.add(sum, value)).unwrap();
        b.ret(&[sum]);
        b.finish().unwrap()
    });
}
