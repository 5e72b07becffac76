//! Builds, compiles and calls inputs of a chosen size.

use anyhow::{Result, bail, ensure};
use fettle::ir::{BlockCall, Builder, IntCondition, Type};
use fettle::{Config, Module, Tiering};
use fettle_bench::{report, timed};

use crate::small::define_and_call;
use crate::{call, memory, new_module, signature};

pub fn measure(tiering: Tiering, shape: &str, count: i64) -> Result<()> {
    let shape = match shape {
        "blocks" => blocks,
        "cases" => cases,
        "functions" => functions,
        "guards" => guards,
        "nested loops" => nested_loops,
        "live values" => live_values,
        _ => bail!("unknown shape {shape:?}"),
    };
    let module = new_module(Config::new().with_tiering(tiering))?;
    // What the first function sets up would flatter the ratio.
    define_and_call(&module, -1)?;
    let before = memory("VmRSS")?;
    let (outcome, ns) = timed(|| shape(&module, count));
    report("total_ns", ns);
    let stayed_fast = module.engine().statistics().compiled_fast();
    ensure!(tiering == Tiering::Fast || stayed_fast == 0, "the function is too large to be optimised");
    report("grown_bytes", memory("VmHWM")? - before);
    outcome
}

fn guards(module: &Module, count: i64) -> Result<()> {
    ensure!(
        call(&module.define(crate::speculation::guards(count.try_into()?)?)?, 1, 3) == 4,
        "a guard failed"
    );
    Ok(())
}

/// A row of loops of four blocks each. Every loop adds `b` to a variable, in steps of one or two.
fn blocks(module: &Module, count: i64) -> Result<()> {
    let loops = count / 4;
    let mut b = Builder::new("blocks", signature());
    let (total, one, two) = (b.variable(Type::I64), b.int(Type::I64, 1), b.int(Type::I64, 2));
    b.set(total, b.param(0));
    for _ in 0..loops {
        let [header, odd, even, exit] = std::array::from_fn(|_| b.block());
        let left = b.block_param(header, Type::I64);
        b.jump((header, &[b.param(1)]));
        b.switch_to(header);
        let is_odd = b.and(left, one);
        b.branch(is_odd, odd, even);
        for (block, step) in [(odd, one), (even, two)] {
            b.switch_to(block);
            let old = b.get(total);
            let (new, left) = (b.add(old, step), b.sub(left, step));
            b.set(total, new);
            let goes_on = b.icmp(IntCondition::Sge, left, one);
            b.branch(goes_on, (header, &[left]), exit);
        }
        b.switch_to(exit);
    }
    let total = b.get(total);
    b.ret(&[total]);
    ensure!(call(&module.define(b.finish()?)?, 1, 3) == 1 + 3 * loops, "the loops gave a wrong sum");
    Ok(())
}

/// A switch on `a`, half dense and half sparse, whose cases each multiply `b` by their number.
fn cases(module: &Module, count: i64) -> Result<()> {
    let key = |index| if index < count / 2 { index } else { index * index };
    let mut b = Builder::new("cases", signature());
    let join = b.block();
    let result = b.block_param(join, Type::I64);
    let blocks: Vec<_> = (0..count).map(|_| b.block()).collect();
    let cases: Vec<_> =
        (0..).zip(&blocks).map(|(index, &block)| (key(index), BlockCall::from(block))).collect();
    b.switch(b.param(0), (join, &[b.param(0)]), &cases);
    for (index, block) in (0..).zip(blocks) {
        b.switch_to(block);
        let factor = b.int(Type::I64, index);
        let product = b.mul(b.param(1), factor);
        b.jump((join, &[product]));
    }
    b.switch_to(join);
    b.ret(&[result]);
    let function = module.define(b.finish()?)?;
    for index in [1, count - 1] {
        ensure!(call(&function, key(index), 3) == 3 * index, "case {index} gave a wrong product");
    }
    Ok(())
}

/// Loops within loops. Each adds `b` on the way in, and goes round again while the sum is below `a`.
fn nested_loops(module: &Module, count: i64) -> Result<()> {
    let mut b = Builder::new("nested", signature());
    let mut sum = b.int(Type::I64, 0);
    let mut open = |_| {
        let header = b.block();
        b.jump((header, &[sum]));
        b.switch_to(header);
        let carried = b.block_param(header, Type::I64);
        sum = b.add(carried, b.param(1));
        header
    };
    let headers: Vec<_> = (0..count).map(&mut open).collect();
    for (level, header) in (0..).zip(headers.into_iter().rev()) {
        let (level, after) = (b.int(Type::I64, level), b.block());
        let limit = b.sub(b.param(0), level);
        let again = b.icmp(IntCondition::Slt, sum, limit);
        b.branch(again, (header, &[sum]), after);
        b.switch_to(after);
    }
    b.ret(&[sum]);
    ensure!(call(&module.define(b.finish()?)?, 1, 3) == 3 * count, "the nest gave a wrong sum");
    Ok(())
}

/// A series of values, all live across a loop, that are then summed from the last.
fn live_values(module: &Module, count: i64) -> Result<()> {
    let mut b = Builder::new("live", signature());
    let mut value = b.param(0);
    let mut step = |_| {
        value = b.add(value, b.param(1));
        value
    };
    let values: Vec<_> = (0..count).map(&mut step).collect();
    let (header, exit, one) = (b.block(), b.block(), b.int(Type::I64, 1));
    b.jump((header, &[b.param(1)]));
    b.switch_to(header);
    let left = b.block_param(header, Type::I64);
    let left = b.sub(left, one);
    b.branch(left, (header, &[left]), exit);
    b.switch_to(exit);
    let sum = values.into_iter().rev().fold(left, |sum, value| b.add(sum, value));
    b.ret(&[sum]);
    ensure!(call(&module.define(b.finish()?)?, 0, 2) == count * (count + 1), "the values gave a wrong sum");
    Ok(())
}

pub fn functions(module: &Module, count: i64) -> Result<()> {
    (0..count).try_for_each(|index| define_and_call(module, index))
}
