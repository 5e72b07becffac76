//! Whether ten times the input costs about ten times as much.

use anyhow::Result;

use crate::corpus::SQLITE;
use crate::figure::Samples;
use crate::process::{command, run};
use crate::report::{Aim, Report, duration, number, size};
use crate::tools::Tools;

/// Each tier, with its shapes and their two sizes. Those of the optimising tier are within its limit.
const TIERS: [(&str, &[&str], [u32; 2]); 4] = [
    ("fast", &["blocks", "cases", "functions"], [10_000, 100_000]),
    ("opt", &["blocks", "cases", "nested loops", "live values"], [1_500, 15_000]),
    ("fast", &["guards"], [1_000, 10_000]),
    ("opt", &["guards"], [1_000, 10_000]),
];

pub fn measure(tools: &Tools) -> Result<Report> {
    let mut report = Report::default();
    let mut rows = Vec::new();
    let inputs =
        TIERS.iter().flat_map(|&(tier, shapes, sizes)| shapes.iter().map(move |shape| (tier, shape, sizes)));
    for (tier, shape, sizes) in inputs {
        let samples = Samples::interleaved(tools.rounds, &sizes, |count| {
            run(command!(&tools.probe, "growth", tier, shape, count.to_string()))
        })?;
        for (what, name) in [("Time", "total_ns"), ("Memory", "grown_bytes")] {
            let ratio = &samples[1].figure(name)? / &samples[0].figure(name)?;
            report.ratio(&format!("{what} for ten times the {shape}, {tier}"), &ratio, Aim::AtMost(15.0));
        }
        for (count, samples) in sizes.into_iter().zip(&samples) {
            let (time, memory) = (samples.figure("total_ns")?, samples.figure("grown_bytes")?);
            rows.push(vec![
                format!("{} {shape}, {tier}", number(count.into())),
                duration(&time),
                size(&memory),
            ]);
        }
    }
    measure_sqlite(tools, &mut report, &mut rows)?;
    report.table(&["Input", "Time", "Memory"], &rows);
    Ok(report)
}

/// The whole command reads, links and compiles every function, and then runs a `main` that does nothing.
fn measure_sqlite(tools: &Tools, report: &mut Report, rows: &mut Vec<Vec<String>>) -> Result<()> {
    let main = tools.work.join("nothing.fet");
    std::fs::write(&main, "fettle 1\nfunction @main() -> i32 {\n    return 0\n}\n")?;
    let modules = [SQLITE.copies(tools, 1)?, SQLITE.copies(tools, 10)?];
    for tier in ["fast", "opt"] {
        let samples = Samples::interleaved(tools.rounds, &modules, |module| {
            run(command!(&tools.fettle, "run", "--eager", "--tier", tier, module, &main))
        })?;
        for (what, name) in [("Time", "cpu_ns"), ("Memory", "peak_bytes")] {
            let ratio = &samples[1].figure(name)? / &samples[0].figure(name)?;
            report.ratio(&format!("{what} for ten times SQLite, {tier}"), &ratio, Aim::AtMost(15.0));
        }
        for (input, samples) in ["SQLite", "Ten times SQLite"].into_iter().zip(&samples) {
            let (time, memory) = (samples.figure("cpu_ns")?, samples.figure("peak_bytes")?);
            rows.push(vec![format!("{input}, {tier}"), duration(&time), size(&memory)]);
        }
    }
    Ok(())
}
