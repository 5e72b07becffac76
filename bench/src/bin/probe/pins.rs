//! Times what reclamation adds: pins, their renewal, and replacing a function.

use std::hint::black_box;

use anyhow::{Result, ensure};
use fettle::Config;
use fettle::ir::{Body, Builder, IrError, Type};
use fettle_bench::{report, timed};

use crate::{call, new_module, signature};

const PINS: u32 = 10_000_000;
const REPLACEMENTS: u32 = 20_000;

pub fn measure(patching: bool) -> Result<()> {
    let module = new_module(Config::new().with_reclamation(true).with_code_patching(patching))?;
    let (engine, function) = (module.engine(), module.declare_replaceable("f", signature())?);
    let thread = engine.thread();
    let pin_and_unpin = |_| {
        black_box(&thread).pin();
        Ok(black_box(&thread).unpin()?)
    };
    each("pin_ns", PINS, pin_and_unpin)?;

    thread.pin();
    // SAFETY: no generated code is running.
    let renew = || Ok(unsafe { black_box(&thread).renew_pin() }?);
    each("nested_pin_ns", PINS, pin_and_unpin)?;
    each("renew_ns", PINS, |_| renew())?;
    each("replace_ns", REPLACEMENTS, |i| {
        function.replace(giving(i.into())?)?;
        ensure!(call(&function, 0, 0) == i64::from(i), "a call ran an old body");
        renew()
    })?;
    let statistics = engine.statistics();
    ensure!(statistics.live_code_bytes() == statistics.live_current_code_bytes(), "old code was not freed");
    Ok(())
}

/// Reports the time for one of `count` steps.
fn each(name: &str, count: u32, step: impl FnMut(u32) -> Result<()>) -> Result<()> {
    let (outcome, ns) = timed(|| (0..count).try_for_each(step));
    report(name, ns / f64::from(count));
    outcome
}

fn giving(result: i64) -> Result<Body, IrError> {
    let mut b = Builder::new("f", signature());
    let result = b.int(Type::I64, result);
    b.ret(&[result]);
    b.finish()
}
