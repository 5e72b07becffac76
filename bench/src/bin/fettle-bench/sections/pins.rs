//! What reclamation costs, by default and where a pin needs a fence.

use anyhow::Result;

use super::SHORT_ROUNDS_FACTOR;
use crate::figure::Samples;
use crate::process::{command, run};
use crate::report::{Report, duration};
use crate::tools::Tools;

const ROWS: [(&str, &str); 4] = [
    ("Pin and unpin", "pin_ns"),
    ("The same inside another pin", "nested_pin_ns"),
    ("Renew a pin when nothing was retired", "renew_ns"),
    ("Build, replace, compile, call, renew and free a small function", "replace_ns"),
];

pub fn measure(tools: &Tools) -> Result<Report> {
    let samples = Samples::interleaved(tools.rounds * SHORT_ROUNDS_FACTOR, &["default", "fenced"], |kind| {
        run(command!(&tools.probe, "pins", kind))
    })?;
    let row = |(label, name): (&str, &str)| {
        Ok(vec![label.to_owned(), duration(&samples[0].figure(name)?), duration(&samples[1].figure(name)?)])
    };
    let mut report = Report::default();
    report
        .table(&["Time", "Default", "No patching"], &ROWS.into_iter().map(row).collect::<Result<Vec<_>>>()?);
    Ok(report)
}
