//! Where the optimising tier spends its time.

use anyhow::Result;
use fettle_codegen::{Architecture, Pass};

use super::SHORT_ROUNDS_FACTOR;
use crate::corpus::{Flavour, PROGRAMS};
use crate::figure::Samples;
use crate::process::{command, run};
use crate::report::Report;
use crate::tools::Tools;

pub fn measure(tools: &Tools) -> Result<Report> {
    let modules =
        PROGRAMS.iter().map(|program| program.module(tools, Flavour::Optimised, Architecture::X86_64));
    let modules = modules.collect::<Result<Vec<_>>>()?;
    let samples = Samples::interleaved(tools.rounds * SHORT_ROUNDS_FACTOR, &modules, |module| {
        run(command!(&tools.probe, "passes", module))
    })?;
    let by_program = samples.iter().map(shares).collect::<Result<Vec<_>>>()?;
    let row = |(index, pass): (usize, &Pass)| {
        let shares: Vec<_> = by_program.iter().map(|shares| shares[index]).collect();
        let mean = shares.iter().sum::<f64>() / shares.len() as f64;
        let cells = [mean].into_iter().chain(shares).map(|share| format!("{:.1}", 100.0 * share));
        (mean > 0.0).then(|| [format!("`{pass}`")].into_iter().chain(cells).collect())
    };
    let rows: Vec<_> = Pass::ALL.iter().enumerate().filter_map(row).collect();
    let mut report = Report::default();
    report.table(
        &[&["Share of the time, %", "Mean"], &PROGRAMS.map(|program| program.name)[..]].concat(),
        &rows,
    );
    Ok(report)
}

/// By pass, for one program.
fn shares(samples: &Samples) -> Result<Vec<f64>> {
    let times =
        Pass::ALL.iter().map(|pass| Ok(samples.figure(pass.name())?.best)).collect::<Result<Vec<_>>>()?;
    let total: f64 = times.iter().sum();
    Ok(times.iter().map(|time| time / total).collect())
}
