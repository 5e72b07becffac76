//! Many functions, and large ones.

use std::sync::Arc;

use fettle::ir::{Body, Builder, IntCondition, Ordering, Type, Value};
use fettle::{Config, Function, Module};
use fettle_codegen::Trace;
use fettle_codegen::opt::{Linked, Request, optimize};

use crate::support::process::{self, isolated, on_small_stack};
use crate::support::*;

fn module_of_lazy_bodies() -> Module {
    let body = |function: &Function| Ok(adding(function.name(), function.name().parse().unwrap()));
    Hooks { body: Some(Box::new(body)), ..Hooks::default() }.module()
}

fn declare_many(module: &Module, count: usize) -> impl Iterator<Item = Function> {
    let signature = unary();
    (0..count).map(move |i| module.declare(i.to_string(), signature.clone()).unwrap())
}

#[test]
fn of_100_000_functions_only_those_called_are_compiled() {
    isolated(|| {
        let module = module_of_lazy_bodies();
        let before = process::heap_bytes();
        declare_many(&module, 100_000).for_each(drop);
        let each = (process::heap_bytes() - before) / 100_000;
        println!("an idle function holds {each} bytes of heap");
        assert!(each <= 320);

        for i in [0, 7, 99_999] {
            assert_eq!(call_named(&module, &i.to_string(), 1), i + 1);
        }
        let statistics = module.engine().statistics();
        assert_eq!((statistics.functions(), statistics.compiled_fast()), (100_000, 3));
    });
}

#[test]
fn functions_published_one_by_one_share_mappings_and_are_freed_in_any_order() {
    isolated(|| {
        let module = module_of_lazy_bodies();
        let (before, count) = (process::code_mappings(), process::repetitions(100_000));
        let publish = |(function, i): (Function, i64)| (call(&function, 0) == i).then_some(function).unwrap();
        let mut functions: Vec<_> = declare_many(&module, count).zip(0..).map(publish).collect();
        assert!(process::code_mappings() < before + 200, "{} mappings", process::code_mappings());
        let mappings = process::mappings();
        assert!(!mappings.iter().any(|mapping| mapping.is_writable() && mapping.is_executable()));

        functions.drain(..count / 2).for_each(|function| function.remove());
        let mut random = Random(1);
        while !functions.is_empty() {
            functions.swap_remove(random.below(functions.len())).remove();
        }
        assert_eq!(module.engine().statistics().live_code_bytes(), 0);
    });
}

#[test]
fn a_function_of_a_million_instructions_runs() {
    let mut b = Builder::new("f", unary());
    let (mut value, mut expected) = (b.param(0), 5i64);
    for i in 0..500_000 {
        let constant = b.int(Type::I64, i);
        let mixed = b.xor(value, constant);
        value = b.add(mixed, b.param(0));
        expected = (expected ^ i).wrapping_add(5);
    }
    b.ret(&[value]);
    let body = b.finish().unwrap();
    assert!(body.instruction_count() > 1_000_000);
    assert_eq!(call(&module_with(Config::new()).define(body).unwrap(), 5), expected);
}

/// Each shape is built at a size, and gives that size when it is called with 1.
type Shape = fn(&mut Builder, i64);

/// Blocks that each leave for a common exit, or go on to the next.
fn chain(b: &mut Builder, size: i64) {
    let (exit, count) = (b.block(), b.variable(Type::I64));
    for _ in 0..size {
        let (old, next) = (b.get(count), b.block());
        let new = b.add(old, b.param(0));
        b.set(count, new);
        b.branch(new, next, exit);
        b.switch_to(next);
    }
    b.jump(exit);
    b.switch_to(exit);
    let count = b.get(count);
    b.ret(&[count]);
}

/// Cases that are part dense and part sparse.
fn switch(b: &mut Builder, size: i64) {
    let blocks: Vec<_> = (0..size).map(|_| b.block()).collect();
    let cases: Vec<_> =
        (0..size).zip(&blocks).map(|(i, &to)| (if i < size / 2 { i } else { i * i }, to.into())).collect();
    b.switch(b.param(0), blocks[0], &cases);
    for (i, &block) in (0..).zip(&blocks) {
        b.switch_to(block);
        let result = b.int(Type::I64, size * i);
        b.ret(&[result]);
    }
}

/// Loops within loops, each of which runs once.
fn nest(b: &mut Builder, size: i64) {
    let (mut count, mut headers) = (b.int(Type::I64, 0), Vec::new());
    for _ in 0..size {
        let header = b.block();
        b.jump((header, &[count]));
        b.switch_to(header);
        let carried = b.block_param(header, Type::I64);
        count = b.add(carried, b.param(0));
        headers.push(header);
    }
    for header in headers.into_iter().rev() {
        let (again, after) = (b.icmp(IntCondition::Slt, count, b.param(0)), b.block());
        b.branch(again, (header, &[count]), after);
        b.switch_to(after);
    }
    b.ret(&[count]);
}

/// Values that are all live across as many blocks.
fn live_set(b: &mut Builder, size: i64) {
    let mut power = b.param(0);
    let mut next_power = |_| {
        power = b.mul(power, b.param(0));
        power
    };
    let values = (0..size).map(&mut next_power).collect();
    sum_across_blocks(b, values, |_, value| value);
}

/// Slots that are.
fn live_slots(b: &mut Builder, size: i64) {
    let slots: Vec<_> = (0..size).map(|_| b.stack_slot(8, 8)).collect();
    slots.iter().for_each(|&slot| b.store(b.param(0), slot));
    sum_across_blocks(b, slots, |b, slot| b.load(Type::I64, slot));
}

/// Returns the sum of what `read` makes of each source, with a branch and a join for each.
fn sum_across_blocks(b: &mut Builder, sources: Vec<Value>, read: fn(&mut Builder, Value) -> Value) {
    let mut sum = b.int(Type::I64, 0);
    for source in sources {
        let (value, aside, next) = (read(b, source), b.block(), b.block());
        sum = b.add(sum, value);
        b.branch(sum, next, aside);
        b.switch_to(aside);
        b.fence(Ordering::SeqCst);
        b.jump(next);
        b.switch_to(next);
    }
    b.ret(&[sum]);
}

/// Loops that test at the top, and whose counters are all used after the last.
fn loops_in_a_row(b: &mut Builder, size: i64) {
    let (zero, one) = (b.int(Type::I64, 0), b.int(Type::I64, 1));
    let count_up = |_| {
        let (test, body, after) = (b.block(), b.block(), b.block());
        let counter = b.block_param(test, Type::I64);
        b.jump((test, &[zero]));
        b.switch_to(test);
        let goes_on = b.icmp(IntCondition::Slt, counter, b.param(0));
        b.branch(goes_on, body, after);
        b.switch_to(body);
        let next = b.add(counter, one);
        b.jump((test, &[next]));
        b.switch_to(after);
        counter
    };
    let counters: Vec<_> = (0..size).map(count_up).collect();
    let sum = counters.into_iter().fold(zero, |sum, counter| b.add(sum, counter));
    b.ret(&[sum]);
}

/// An interpreter's loop, in which every handler has a join and passes one value back unchanged.
fn latches(b: &mut Builder, size: i64) {
    let (dispatch, exit, result) = (b.block(), b.block(), b.int(Type::I64, size));
    let (state, carried) = (b.block_param(dispatch, Type::I64), b.block_param(dispatch, Type::I64));
    let handlers: Vec<_> = (0..size).map(|_| b.block()).collect();
    b.jump((dispatch, &[b.param(0), result]));
    b.switch_to(dispatch);
    let cases: Vec<_> = (1..).zip(handlers.iter().map(|&handler| handler.into())).collect();
    b.switch(state, exit, &cases);
    for (index, handler) in (0..).zip(handlers) {
        let (join, next) = (b.block(), b.int(Type::I64, -index));
        let (chosen, same) = (b.block_param(join, Type::I64), b.block_param(join, Type::I64));
        b.switch_to(handler);
        b.branch(b.param(0), (join, &[next, carried]), (join, &[state, carried]));
        b.switch_to(join);
        b.jump((dispatch, &[chosen, same]));
    }
    b.switch_to(exit);
    b.ret(&[carried]);
}

fn shaped(shape: Shape, size: i64) -> Body {
    let mut b = Builder::new("f", unary());
    shape(&mut b, size);
    b.finish().unwrap()
}

const SHAPES: [(&str, Shape); 7] = [
    ("chain", chain),
    ("switch", switch),
    ("nest", nest),
    ("live set", live_set),
    ("live slots", live_slots),
    ("loops in a row", loops_in_a_row),
    ("latches", latches),
];

/// Time is the benchmarks' to measure. Here a quadratic pass would meet the watchdog, and one that
/// recurses the end of the small stack.
fn assert_linear(least: i64, prepare: fn(Body) -> Body) {
    for (name, shape) in SHAPES {
        // Arrays grow by doubling, so one size can be unlucky. The sum over an octave is not.
        let [small, large] = [least, 10 * least].map(|base| {
            [base, base * 5 / 4, base * 8 / 5].into_iter().fold([0; 3], |sums, size| {
                let module = module_with(Config::new());
                let (peak, total) = process::heap_use(|| {
                    assert_eq!(
                        call(&module.define(prepare(shaped(shape, size))).unwrap(), 1),
                        size,
                        "{name}"
                    );
                });
                [
                    sums[0] + peak,
                    sums[1] + total,
                    sums[2] + module.engine().statistics().code_bytes() as usize,
                ]
            })
        });
        println!("{name}: from {small:?} to {large:?}");
        assert!((0..3).all(|i| large[i] <= 15 * small[i]), "{name} grows too fast");
    }
}

#[test]
fn ten_times_the_size_takes_at_most_fifteen_times_the_memory_and_the_code() {
    isolated(|| on_small_stack(|| assert_linear(1000, |body| body)));
}

#[test]
fn the_same_holds_for_the_optimiser_and_its_allocator() {
    isolated(|| {
        on_small_stack(|| {
            assert_linear(300, |body| {
                let linked = Linked { body: Arc::new(body), referents: Arc::new([]) };
                let optimized = optimize(&linked, Request::default(), &mut (), &mut Trace::default());
                Arc::unwrap_or_clone(optimized.unwrap().body)
            })
        });
    });
}
