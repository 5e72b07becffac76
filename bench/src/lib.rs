//! What the measured programs share: clocks, memory gauges, and the way that they report.

use std::sync::Arc;

use anyhow::{Context, Result};
use fettle_codegen::ir::{Function, Unit};
use fettle_codegen::{Architecture, Source};

/// Hands one figure to the harness, which gathers every JSON object on standard error.
pub fn report(name: &str, value: f64) {
    eprintln!("{}", serde_json::json!({ name: value }));
}

/// Runs `work`, and gives the nanoseconds of CPU time that the process spent on it.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let started = nanoseconds(libc::CLOCK_PROCESS_CPUTIME_ID);
    let result = work();
    (result, nanoseconds(libc::CLOCK_PROCESS_CPUTIME_ID) - started)
}

/// The time in nanoseconds on a clock that all processes share.
pub fn now() -> f64 {
    nanoseconds(libc::CLOCK_MONOTONIC)
}

fn nanoseconds(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable, and the call keeps no pointer to it.
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// The value of a `name: value` line in a file of `/proc`.
pub fn proc_field(file: &str, name: &str) -> Result<String> {
    let text = std::fs::read_to_string(file).with_context(|| format!("reading {file}"))?;
    let field = text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name);
    Ok(field.with_context(|| format!("{file} has no {name}"))?.1.trim().to_owned())
}

/// The bytes in a field of this process's status: `VmRSS` is resident now, and `VmHWM` the peak.
pub fn memory(field: &str) -> Result<f64> {
    let text = proc_field("/proc/self/status", field)?;
    Ok(text.trim_end_matches(" kB").parse::<f64>()? * 1024.0)
}

/// Runs `work`, and gives the most bytes by which it raised the process's resident memory.
pub fn gauged<T>(work: impl FnOnce() -> T) -> Result<(T, f64)> {
    // Memory that is free but resident would hide what reuses it.
    // SAFETY: it has no preconditions.
    unsafe { libc::malloc_trim(0) };
    std::fs::write("/proc/self/clear_refs", "5").context("resetting the peak of resident memory")?;
    let before = memory("VmRSS")?;
    let result = work();
    Ok((result, memory("VmHWM")? - before))
}

/// Reads a `.ll` file and every body in it. The bodies are in the order of [`Unit::functions`].
pub fn read_module(path: &str, architecture: Architecture) -> Result<(Unit, Vec<Arc<Function>>)> {
    let text = std::fs::read(path).with_context(|| format!("reading {path}"))?;
    let unit = fettle_codegen::import::llvm::read(Source::new(path, text), architecture)?;
    let bodies = unit.functions.iter().map(|function| function.body.get()).collect::<Result<_, _>>()?;
    Ok((unit, bodies))
}
