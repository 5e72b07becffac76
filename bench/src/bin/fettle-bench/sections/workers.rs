//! What a second worker gains when all of a large program is queued for the optimising tier.

use anyhow::Result;
use fettle_codegen::Architecture;

use super::SHORT_ROUNDS_FACTOR;
use crate::corpus::{Flavour, SQLITE};
use crate::figure::Samples;
use crate::process::{command, run};
use crate::report::{Aim, Report, duration};
use crate::tools::Tools;

pub fn measure(tools: &Tools) -> Result<Report> {
    let module = SQLITE.module(tools, Flavour::Optimised, Architecture::X86_64)?;
    let samples = Samples::interleaved(tools.rounds * SHORT_ROUNDS_FACTOR, &["1", "2"], |count| {
        run(command!(&tools.probe, "workers", count, &module))
    })?;
    let (one, two) = (samples[0].figure("compile_elapsed_ns")?, samples[1].figure("compile_elapsed_ns")?);
    let mut report = Report::default();
    report.headline("Time to optimise SQLite, one worker / two", &(&one / &two), Aim::AtLeast(1.8));
    let row = vec!["Optimising SQLite".into(), duration(&one), duration(&two)];
    report.table(&["Elapsed time", "One worker", "Two"], &[row]);
    Ok(report)
}
