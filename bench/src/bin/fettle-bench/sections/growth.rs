//! Whether ten times the input costs about ten times as much.

use anyhow::Result;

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
    report.table(&["Input", "Time", "Memory"], &rows);
    Ok(report)
}
