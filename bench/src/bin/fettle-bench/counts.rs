//! Counts the instructions that compiling executes, and that the compiled code does, and holds them to a record.
//! Unlike times, counts repeat on a busy machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fettle_codegen::Architecture;

use crate::corpus::{Flavour, PROGRAMS};
use crate::kernels::KERNELS;
use crate::process::{command, run};
use crate::report::{Report, number};
use crate::tools::Tools;

/// By how much a count may exceed its record. That of compiling also depends on the Rust compiler and the C library.
const COMPILE_TOLERANCE: f64 = 0.03;
const RUN_TOLERANCE: f64 = 0.01;

/// The rest of the corpus would take callgrind minutes more.
const SMALL_PROGRAMS: usize = 4;

/// By what is counted, which starts with `compile` or `run`.
type Counts = BTreeMap<String, u64>;

fn record_path(tools: &Tools) -> PathBuf {
    tools.root.join("counts.json")
}

pub fn record(tools: &Tools) -> Result<()> {
    Ok(std::fs::write(record_path(tools), serde_json::to_string_pretty(&count_all(tools)?)? + "\n")?)
}

/// Prints each count beside its record, and fails if any has slipped.
pub fn check(tools: &Tools) -> Result<()> {
    let path = record_path(tools);
    let text = std::fs::read(&path).with_context(|| format!("reading {}", path.display()))?;
    let recorded = serde_json::from_slice(&text).with_context(|| format!("reading {}", path.display()))?;
    let (report, slips) = compare(&recorded, &count_all(tools)?)?;
    println!("{}", report.markdown());
    ensure!(
        slips.is_empty(),
        "these have slipped: {}. If that is meant, use --record-counts",
        slips.join("; ")
    );
    Ok(())
}

fn compare(recorded: &Counts, counts: &Counts) -> Result<(Report, Vec<String>)> {
    ensure!(recorded.keys().eq(counts.keys()), "the record is of other programs; use --record-counts");
    let (mut rows, mut slips) = (Vec::new(), Vec::new());
    for ((what, &count), &before) in counts.iter().zip(recorded.values()) {
        let change = count as f64 / before as f64 - 1.0;
        let tolerance = if what.starts_with("compile") { COMPILE_TOLERANCE } else { RUN_TOLERANCE };
        let verdict = match change.abs() > tolerance {
            true if change > 0.0 => "**slipped**",
            true => "better: record it",
            false => "",
        };
        slips.extend((change > tolerance).then(|| what.clone()));
        let change = format!("{:+.1}%", 100.0 * change);
        rows.push(vec![what.clone(), number(before as f64), number(count as f64), change, verdict.into()]);
    }
    let mut report = Report::default();
    report.table(&["Instructions", "Recorded", "Now", "Change", ""], &rows);
    Ok((report, slips))
}

fn count_all(tools: &Tools) -> Result<Counts> {
    run(command!("valgrind", "--version")).context("try `apt install valgrind`")?;
    let mut counts = Counts::new();
    let mut add = |name: &str, tier: &str, flavour: Flavour, module: &Path, native: &Path| {
        let what = format!("{name}, {}, {tier}", flavour.name());
        eprintln!("counting {what}");
        let [compiling, running] = count(tools, tier, module, native).with_context(|| what.clone())?;
        counts.extend([(format!("compile {what}"), compiling), (format!("run {what}"), running)]);
        anyhow::Ok(())
    };
    for program in &PROGRAMS[..SMALL_PROGRAMS] {
        for (tier, flavour) in
            [("fast", Flavour::Optimised), ("opt", Flavour::Optimised), ("opt", Flavour::Raw)]
        {
            let module = program.module(tools, flavour, Architecture::X86_64)?;
            add(program.name, tier, flavour, &module, &program.native(tools)?)?;
        }
    }
    for kernel in KERNELS {
        add(kernel.0, "opt", Flavour::Raw, &kernel.module(tools, Flavour::Raw)?, &kernel.native(tools)?)?;
    }
    Ok(counts)
}

/// The instructions to compile a program, and to run one round of it.
fn count(tools: &Tools, tier: &str, module: &Path, native: &Path) -> Result<[u64; 2]> {
    let profile = tools.work.join("callgrind.out");
    let mut valgrind =
        command!("valgrind", "--tool=callgrind", "--toggle-collect=counted", "--dump-after=counted");
    valgrind.arg(format!("--callgrind-out-file={}", profile.display()));
    valgrind.arg(&tools.probe).args(["count", tier]).arg(module);
    run(valgrind)?.expecting(&run(command!(native, "1"))?.output)?;
    let total = |part: &str| {
        let path = profile.with_added_extension(part);
        let text = std::fs::read_to_string(&path).with_context(|| format!("reading {}", path.display()))?;
        // A later run must not find it, if that makes none.
        std::fs::remove_file(&path)?;
        let total = text.lines().find_map(|line| line.strip_prefix("totals: ")?.parse().ok());
        total.filter(|&total| total != 0).context("callgrind counted nothing")
    };
    Ok([total("1")?, total("2")?])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slips(compiling: u64, running: u64) -> Vec<String> {
        let counts =
            |compiling, running| Counts::from([("compile a".into(), compiling), ("run a".into(), running)]);
        compare(&counts(1000, 1000), &counts(compiling, running)).unwrap().1
    }

    #[test]
    fn a_count_slips_when_it_grows_past_its_tolerance() {
        assert!(slips(1029, 1009).is_empty() && slips(500, 500).is_empty());
        assert_eq!(slips(1031, 1009), ["compile a"]);
        assert_eq!(slips(1029, 1011), ["run a"]);
    }

    #[test]
    fn a_record_of_other_programs_is_refused() {
        assert!(compare(&Counts::from([("run a".into(), 1)]), &Counts::from([("run b".into(), 1)])).is_err());
    }
}
