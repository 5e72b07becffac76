//! Engines that reclaim code, and ways to stop inside it.

use std::cell::Cell;

use fettle::ir::{Body, Builder, Type};
use fettle::{Config, Engine, Module, ModuleOptions};

use super::unary;

/// Runs a test with reclamation: once with patching, and once with fences and no patching.
pub fn in_both_modes(test: impl Fn(&dyn Fn(Config) -> Config)) {
    for patching in [true, false] {
        println!("patching: {patching}");
        test(&|config| config.with_reclamation(true).with_code_patching(patching));
    }
}

type Visit<'a> = &'a dyn Fn(i64) -> i64;

thread_local!(static VISIT: Cell<Option<Visit<'static>>> = const { Cell::new(None) });

extern "C-unwind" fn visit(argument: i64) -> i64 {
    VISIT.get().map_or(argument, |visit| visit(argument))
}

/// A module whose code can call `visit`, which gives its argument back unless it is under [`visited`].
pub fn visitable(engine: &Engine, options: ModuleOptions) -> Module {
    let module = engine.module(options);
    module.bind("visit", visit as _).unwrap();
    module
}

/// Runs `work`, and `on_visit` in place of each call of `visit` that this thread makes meanwhile.
pub fn visited<R>(on_visit: impl Fn(i64) -> i64, work: impl FnOnce() -> R) -> R {
    let outer = VISIT.replace(Some(unsafe { std::mem::transmute::<Visit<'_>, Visit<'static>>(&on_visit) }));
    let result = work();
    VISIT.set(outer);
    result
}

/// `callee(x) + amount`.
pub fn calling_then_adding(name: &str, callee: &str, amount: i64) -> Body {
    let mut b = Builder::new(name, unary());
    let (callee, amount) = (b.address_of(callee), b.int(Type::I64, amount));
    let result = b.call(callee, &unary(), &[b.param(0)])[0];
    let sum = b.add(result, amount);
    b.ret(&[sum]);
    b.finish().unwrap()
}

/// For `i` from `x` down to 1, the sum of `i` passed through each callee in turn.
pub fn summing(name: &str, callees: &[&str]) -> Body {
    let mut b = Builder::new(name, unary());
    let (again, done) = (b.block(), b.block());
    let (left, sum) = (b.block_param(again, Type::I64), b.block_param(again, Type::I64));
    let (zero, one) = (b.int(Type::I64, 0), b.int(Type::I64, 1));
    b.jump((again, &[b.param(0), zero]));
    b.switch_to(again);
    let term = callees.iter().fold(left, |value, &callee| {
        let callee = b.address_of(callee);
        b.call(callee, &unary(), &[value])[0]
    });
    let (sum, left) = (b.add(sum, term), b.sub(left, one));
    b.branch(left, (again, &[left, sum]), done);
    b.switch_to(done);
    b.ret(&[sum]);
    b.finish().unwrap()
}

/// The bytes of code that wait to be freed, or that loops move into, after all that can be freed has been.
pub fn retired_bytes(engine: &Engine) -> u64 {
    engine.reclaim();
    let statistics = engine.statistics();
    statistics.live_code_bytes() - statistics.live_current_code_bytes()
}
