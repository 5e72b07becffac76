//! What each hardening costs the corpus: code size on both targets, and run time on this machine.

use anyhow::{Context, Result};
use fettle_codegen::{Architecture, Hardening};

use crate::corpus::{self, Flavour, PROGRAMS};
use crate::figure::{Figure, Samples};
use crate::process::{command, run};
use crate::report::{Report, number};
use crate::tools::Tools;

pub fn measure(tools: &Tools) -> Result<Report> {
    corpus::build_all(tools)?;
    let mut report = Report::default();
    let mut sizes = Vec::new();
    for architecture in [Architecture::X86_64, Architecture::Aarch64] {
        let plain = code_bytes(tools, architecture, None)?;
        for hardening in hardenings(architecture) {
            let growth = code_bytes(tools, architecture, Some(hardening))? / plain - 1.0;
            sizes.push(vec![format!("{architecture}, `{hardening}`"), format!("{:+.1}%", 100.0 * growth)]);
        }
    }
    report.table(&["Hardening", "Code size"], &sizes);
    let header = [&["Run time on x86_64, unhardened = 1", "All"], &PROGRAMS.map(|program| program.name)[..]];
    report.table(&header.concat(), &run_times(tools)?);
    Ok(report)
}

fn hardenings(architecture: Architecture) -> impl Iterator<Item = Hardening> {
    Hardening::ALL.iter().copied().filter(move |hardening| hardening.exists_on(architecture))
}

fn flag(hardening: Option<Hardening>) -> Option<String> {
    hardening.map(|hardening| format!("--harden={hardening}"))
}

fn code_bytes(tools: &Tools, architecture: Architecture, hardening: Option<Hardening>) -> Result<f64> {
    let stats = tools.work.join("hardening.json");
    let sizes = PROGRAMS.iter().map(|program| {
        let module = program.module(tools, Flavour::Optimised, architecture)?;
        let mut fettle = command!(&tools.fettle, "compile", module, "--emit=none", "--stats", &stats);
        fettle.args(["--target", architecture.name()]).args(flag(hardening));
        run(fettle)?;
        let counters: serde_json::Value = serde_json::from_slice(&std::fs::read(&stats)?)?;
        counters["code_bytes"].as_f64().context("the statistics lack `code_bytes`")
    });
    sizes.sum()
}

/// A row for each hardening. Every run must print what the native build does.
fn run_times(tools: &Tools) -> Result<Vec<Vec<String>>> {
    let contenders: Vec<_> = [None].into_iter().chain(hardenings(Architecture::X86_64).map(Some)).collect();
    let mut programs = Vec::new();
    for program in &PROGRAMS {
        let module = program.module(tools, Flavour::Optimised, Architecture::X86_64)?;
        let expected = run(command!(program.native(tools)?))?.output;
        programs.push(Samples::interleaved(tools.rounds, &contenders, |&hardening| {
            let mut fettle = command!(&tools.fettle, "run", "--eager", "--tier=fast", &module);
            fettle.args(flag(hardening));
            run(fettle)?.expecting(&expected).with_context(|| format!("{} with {hardening:?}", program.name))
        })?);
    }
    let row = |(hardening, index): (Hardening, usize)| {
        let ratio =
            |samples: &Vec<Samples>| Ok(&samples[index].figure("run_ns")? / &samples[0].figure("run_ns")?);
        let ratios = programs.iter().map(ratio).collect::<Result<Vec<_>>>()?;
        let figures = [Figure::geometric_mean(&ratios)].into_iter().chain(ratios);
        Ok([format!("`{hardening}`")].into_iter().chain(figures.map(|figure| number(figure.best))).collect())
    };
    hardenings(Architecture::X86_64).zip(1..).map(row).collect()
}
