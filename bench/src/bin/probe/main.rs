//! Fettle's side of each measurement. The harness starts a fresh process for every one.

mod build;
mod calls;
mod compile;
mod engine;
mod growth;
mod pins;
mod small;
mod speculation;
mod unwind;

use anyhow::{Context, Result, bail};
use fettle::ir::{Signature, Type};
use fettle::{Config, Engine, Function, Module, ModuleOptions, Tier, Tiering};
use fettle_bench::memory;
use fettle_codegen::Architecture;

use compile::Gauge;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["compile", target, path] => compile::module(architecture(target)?, path),
        ["optimize", target, path] => compile::optimized_module(architecture(target)?, path, Gauge::Time),
        ["peak", path] => compile::optimized_module(Architecture::X86_64, path, Gauge::Memory),
        ["passes", path] => compile::optimized_module(Architecture::X86_64, path, Gauge::Passes),
        ["workers", count, path] => engine::workers(count.parse()?, path),
        ["count", "fast", path] => engine::count(Tier::Fast, path),
        ["count", "opt", path] => engine::count(Tier::Opt, path),
        ["build", functions, steps] => build::measure(functions.parse()?, steps.parse()?),
        ["latency", count] => small::latency(count.parse()?),
        ["idle", declared, called] => small::idle(declared.parse()?, called.parse()?),
        ["calls", kind @ ("patched" | "direct")] => calls::measure(kind == "patched"),
        ["pins", kind @ ("default" | "fenced")] => pins::measure(kind == "default"),
        ["growth", "fast", shape, count] => growth::measure(Tiering::Fast, shape, count.parse()?),
        ["growth", "opt", shape, count] => growth::measure(Tiering::Opt, shape, count.parse()?),
        ["speculation", kind] => speculation::measure(kind),
        ["unwind", count] => unwind::measure(count.parse()?),
        _ => bail!("this program is for fettle-bench to run"),
    }
}

fn architecture(name: &str) -> Result<Architecture> {
    Architecture::from_name(name).context("unknown architecture")
}

fn new_module(config: Config) -> Result<Module> {
    Ok(Engine::new(config)?.module(ModuleOptions::new()))
}

/// The signature of every function that the probes build.
fn signature() -> Signature {
    Signature::new(&[Type::I64, Type::I64], &[Type::I64])
}

fn call(function: &Function, a: i64, b: i64) -> i64 {
    // SAFETY: the probes' functions have this signature and touch no memory, and the handle keeps the
    // module alive.
    unsafe { function.cast::<extern "C-unwind" fn(i64, i64) -> i64>()(a, b) }
}
