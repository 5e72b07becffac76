//! What a function costs that is never called, and the peak memory of a large program.

use anyhow::Result;
use fettle_codegen::Architecture;

use crate::corpus::{Flavour, SQLITE};
use crate::figure::Samples;
use crate::process::{command, run};
use crate::report::{Aim, Report, number, size};
use crate::tools::Tools;

const DECLARED: u32 = 100_000;
const CALLED: u32 = 100;

pub fn measure(tools: &Tools) -> Result<Report> {
    let module = SQLITE.module(tools, Flavour::Optimised, Architecture::X86_64)?;
    let expected = run(command!(SQLITE.native(tools)?))?.output;
    let measurements: [&dyn Fn() -> _; 6] = [
        &|| run(command!(&tools.probe, "idle", DECLARED.to_string(), CALLED.to_string())),
        &|| run(command!(&tools.fettle, "run", &module))?.expecting(&expected),
        &|| run(command!(&tools.fettle, "run", "--eager", &module))?.expecting(&expected),
        &|| run(command!(&tools.llvm_backend, "O0", &module, tools.work.join("llvm.o"))),
        &|| run(command!(&tools.probe, "peak", &module)),
        &|| run(command!(&tools.cranelift, "peak", &module)),
    ];
    let samples = Samples::interleaved(tools.rounds, &measurements, |measure| measure())?;

    let peak = |index: usize| samples[index].figure("peak_bytes").map(|bytes| size(&bytes));
    let (ours, cranelift) =
        (samples[4].figure("compile_peak_bytes")?, samples[5].figure("compile_peak_bytes")?);
    let compiled = format!("Functions compiled, of {} declared and {CALLED} called", number(DECLARED.into()));
    let text = std::fs::metadata(&module)?.len() as f64 / f64::from(1 << 20);
    let rows = [
        (compiled, samples[0].figure("compiled")?.range().1.to_string()),
        ("Resident memory for each idle function".into(), size(&samples[0].figure("idle_bytes")?)),
        ("Peak on SQLite, `fettle run`".into(), peak(1)?),
        ("Peak on SQLite, `fettle run --eager`".into(), peak(2)?),
        ("Peak on SQLite, LLVM -O0, without running it".into(), peak(3)?),
        ("Added at the peak by compiling SQLite, Fettle opt".into(), size(&ours)),
        ("Added at the peak by compiling SQLite, Cranelift speed".into(), size(&cranelift)),
        ("SQLite's `.ll` text".into(), format!("{} MiB", number(text))),
    ];
    let mut report = Report::default();
    let what = "Peak memory to compile SQLite, Fettle opt / Cranelift speed";
    report.headline(what, &(&ours / &cranelift), Aim::AtMost(1.0));
    report.table(&["Memory", "Measured"], &rows.map(|(what, value)| vec![what, value]));
    Ok(report)
}
