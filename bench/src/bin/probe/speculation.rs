//! Times a loop around one call, with each of the things that a dynamic language adds to it.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use fettle::ir::{
    Body, Builder, Convention, Inlining, IntCondition, IrError, SideExit, Signature, Type, Value,
};
use fettle::{CacheAnswer, CacheMiss, Config, Function, Host, TakenExit, Tier, Tiering, When};
use fettle_bench::{report, timed};

use crate::{call, new_module, signature};

const TURNS: i64 = 10_000_000;
const EXIT_VALUES: usize = 8;

/// Every way through `step` gives its first argument plus its second.
struct Adder;

impl Host for Adder {
    fn exit(&self, _: &Function, exit: &TakenExit<'_>) -> bool {
        exit.results()[0].set(exit.values().iter().map(std::cell::Cell::get).sum());
        true
    }

    fn cache_miss(&self, function: &Function, _: &CacheMiss<'_>) -> Option<CacheAnswer> {
        Some(CacheAnswer::Keep(function.module().function("step")?.address() as u64))
    }
}

pub fn measure(kind: &str) -> Result<()> {
    let module = new_module(Config::new().with_tiering(Tiering::Opt).with_host(Arc::new(Adder)))?;
    module.assumption("fact")?;
    let step = module.define(match kind {
        "direct" | "cached" | "polymorphic" | "guard" | "assumption" | "poll" => {
            adding("step", step_signature())?
        }
        "exit" | "linked" => exiting(kind == "linked")?,
        _ => bail!("no such kind of call"),
    })?;
    if let Some(exit) = step.exit(0).filter(|_| kind == "linked") {
        exit.link(&module.define(adding("bridge", exit.link_signature())?)?)?;
    }
    let caller = module.define(repeating(kind)?)?;
    module.compile(Tier::Opt, When::Now)?;
    let flag = 0i32;
    let context = (&raw const flag).expose_provenance() as i64;
    let (sum, ns) = timed(|| call(&caller, context, TURNS));
    ensure!(sum == TURNS, "the loop gave {sum}");
    let exits = step.exit(0).map_or(0, |exit| exit.count());
    ensure!(exits == if kind == "exit" { TURNS as u64 } else { 0 }, "the handler ran {exits} times");
    report("turn_ns", ns / TURNS as f64);
    Ok(())
}

fn step_signature() -> Signature {
    signature().with_convention(Convention::Fast)
}

/// The sum of all its arguments.
fn adding(name: &str, signature: Signature) -> Result<Body, IrError> {
    let mut b = Builder::new(name, signature.clone());
    b.set_inlining(Inlining::Never);
    let sum = (1..signature.params().len()).fold(b.param(0), |sum, index| b.add(sum, b.param(index)));
    b.ret(&[sum]);
    b.finish()
}

/// Fails a guard whose values add up to the sum of its arguments.
fn exiting(is_linkable: bool) -> Result<Body, IrError> {
    let mut b = Builder::new("step", step_signature());
    b.set_inlining(Inlining::Never);
    let (step, negated) = (b.param(1), b.neg(b.param(1)));
    let values: [Value; EXIT_VALUES] = [b.param(0), step, step, negated, step, negated, step, negated];
    let is_backward = b.icmp(IntCondition::Slt, step, negated);
    b.guard(is_backward, SideExit::new(0, &values).with_linkable(is_linkable));
    b.ret(&[step]);
    b.finish()
}

/// `(context, count) -> count`, by calling `step` that many times.
fn repeating(kind: &str) -> Result<Body, IrError> {
    let mut b = Builder::new("repeat", signature().with_context(0));
    let (again, done, invalid) = (b.block(), b.block(), b.block());
    let (left, sum) = (b.block_param(again, Type::I64), b.block_param(again, Type::I64));
    let (zero, one, step) = (b.int(Type::I64, 0), b.int(Type::I64, 1), b.address_of("step"));
    b.jump((again, &[b.param(1), zero]));

    b.switch_to(again);
    let mut callee = step;
    match kind {
        "cached" => callee = b.inline_cache(0, b.param(0)),
        "polymorphic" => {
            let key = b.and(left, one);
            callee = b.inline_cache(0, key);
        }
        "guard" => {
            let is_in_range = b.icmp(IntCondition::Slt, sum, b.param(1));
            b.guard(is_in_range, SideExit::new(0, &[left, sum]));
        }
        "assumption" => b.assume("fact", invalid),
        "poll" => b.poll(0),
        _ => {}
    }
    let sum = b.call(callee, &step_signature(), &[sum, one])[0];
    let left = b.sub(left, one);
    b.branch(left, (again, &[left, sum]), done);

    b.switch_to(done);
    b.ret(&[sum]);
    b.switch_to(invalid);
    b.ret(&[zero]);
    b.finish()
}

/// A function with `count` guards of eight values each. It adds its arguments, unless the first is negative.
pub fn guards(count: u32) -> Result<Body, IrError> {
    let mut b = Builder::new("guards", signature());
    let mut values = [b.param(1); EXIT_VALUES];
    for id in 0..count {
        let (index, number) = (id as usize % EXIT_VALUES, b.int(Type::I64, !i64::from(id)));
        values[index] = b.xor(values[(index + 1) % EXIT_VALUES], number);
        let differs = b.icmp(IntCondition::Ne, b.param(0), number);
        b.guard(differs, SideExit::new(id, &values));
    }
    let sum = b.add(b.param(0), b.param(1));
    b.ret(&[sum]);
    b.finish()
}
