//! The run time of small programs of kinds that the corpus lacks.

use anyhow::{Context, Result};

use crate::corpus::Flavour;
use crate::figure::{Figure, Samples};
use crate::kernels::{KERNELS, Kernel};
use crate::process::{command, run};
use crate::report::{Report, number};
use crate::tools::Tools;

const CONTENDERS: [(&str, Flavour); 4] = [
    ("opt", Flavour::Optimised),
    ("opt", Flavour::Raw),
    ("fast", Flavour::Optimised),
    ("fast", Flavour::Raw),
];

pub fn measure(tools: &Tools) -> Result<Report> {
    let by_kernel = KERNELS.iter().map(|&kernel| ratios(tools, kernel)).collect::<Result<Vec<_>>>()?;
    let row = |(index, (tier, flavour)): (usize, (&str, Flavour))| {
        let ratios: Vec<_> = by_kernel.iter().map(|ratios| ratios[index].clone()).collect();
        let figures = [Figure::geometric_mean(&ratios)].into_iter().chain(ratios);
        let name = format!("Fettle {tier}, {}", flavour.name());
        [name].into_iter().chain(figures.map(|figure| number(figure.best))).collect()
    };
    let rows: Vec<_> = CONTENDERS.into_iter().enumerate().map(row).collect();
    let mut report = Report::default();
    report.table(&[&["Run time, clang -O2 = 1", "All"], &KERNELS.map(|kernel| kernel.0)[..]].concat(), &rows);
    Ok(report)
}

/// Each contender's time against the native build's.
fn ratios(tools: &Tools, kernel: Kernel) -> Result<Vec<Figure>> {
    let native = kernel.native(tools)?;
    let expected = run(command!(&native))?.output;
    let contenders: Vec<_> = [None].into_iter().chain(CONTENDERS.map(Some)).collect();
    let samples = Samples::interleaved(tools.rounds, &contenders, |&contender| {
        let Some((tier, flavour)) = contender else { return run(command!(&native)) };
        let module = kernel.module(tools, flavour)?;
        let outcome = run(command!(&tools.fettle, "run", "--eager", "--tier", tier, &module))?;
        outcome.expecting(&expected).with_context(|| format!("Fettle {tier} on {}", module.display()))
    })?;
    let reference = samples[0].figure("run_ns")?;
    samples[1..].iter().map(|samples| Ok(&samples.figure("run_ns")? / &reference)).collect()
}
