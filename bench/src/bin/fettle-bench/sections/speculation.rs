//! What guards, exits, assumptions, inline caches and polls cost, in direct calls.

use anyhow::Result;

use super::SHORT_ROUNDS_FACTOR;
use crate::figure::Samples;
use crate::process::{command, run};
use crate::report::{Aim, Report, duration};
use crate::tools::Tools;

/// The probe's word for each kind of turn, what it has beyond a call, and the most that it may cost.
const KINDS: [(&str, &str, Option<f64>); 8] = [
    ("direct", "Nothing", None),
    ("guard", "A guard that passes", None),
    ("assumption", "A check point", None),
    ("poll", "A poll", None),
    ("cached", "A monomorphic cache for the callee", Some(1.3)),
    ("polymorphic", "A cache that has two keys in turn", None),
    ("linked", "A linked exit with eight values", Some(3.0)),
    ("exit", "An exit with eight values to the handler", Some(20.0)),
];

pub fn measure(tools: &Tools) -> Result<Report> {
    let samples = Samples::interleaved(tools.rounds * SHORT_ROUNDS_FACTOR, &KINDS, |(kind, ..)| {
        run(command!(&tools.probe, "speculation", kind))
    })?;
    let (mut report, mut rows, direct) = (Report::default(), Vec::new(), samples[0].figure("turn_ns")?);
    for ((_, what, limit), samples) in KINDS.into_iter().zip(&samples) {
        let turn = samples.figure("turn_ns")?;
        if let Some(limit) = limit {
            report.ratio(&format!("{what} / a direct call"), &(&turn / &direct), Aim::AtMost(limit));
        }
        rows.push(vec![what.to_owned(), duration(&turn)]);
    }
    report.table(&["Beyond one call, a turn of the loop has", "Time"], &rows);
    Ok(report)
}
