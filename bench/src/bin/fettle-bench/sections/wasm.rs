//! Fettle's WebAssembly beside clang's, in Node, and how its compile time grows.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::corpus::{PROGRAMS, Program};
use crate::figure::{Figure, Samples};
use crate::process::{Outcome, command, run};
use crate::report::{Aim, Report, duration, number, size};
use crate::tools::Tools;

/// With these, the engine has optimised every function before a driver starts its clock.
const NODE_FLAGS: [&str; 2] = ["--no-liftoff", "--no-wasm-lazy-compilation"];

/// The successors of a block, given its number and that of the last.
type Shape = fn(u32, u32) -> [u32; 2];

const SHAPES: [(&str, Shape); 3] = [
    ("blocks", |at, last| [at + 1, (at + 3).min(last)]),
    ("nested loops", |at, last| [at + 1, if at <= last / 2 { at + 1 } else { last - at }]),
    ("nested loops with two entries", |at, last| {
        [at + 1, if at <= last / 2 { last - at - 1 } else { last - at }]
    }),
];

/// Each tier with its two numbers of blocks. Those of the optimising tier are within its limit.
const TIERS: [(&str, [u32; 2]); 2] = [("fast", [10_000, 100_000]), ("opt", [4_000, 40_000])];

pub fn measure(tools: &Tools) -> Result<Report> {
    let (mut report, mut rows) = (Report::default(), Vec::new());
    // The others need much more of a C library.
    for program in &PROGRAMS[..3] {
        let expected = run(command!(program.native(tools)?))?.output;
        let modules = [with_fettle(tools, program)?, program.clang_wasm(tools)?];
        // lz4 hashes differently with 32-bit pointers, so clang's module is held only to its driver's round trip.
        let samples = Samples::interleaved(tools.rounds, &modules, |module| {
            let outcome = in_node(tools, module)?;
            if *module == modules[0] { outcome.expecting(&expected) } else { Ok(outcome) }
        })?;
        let mut row = vec![program.name.to_owned()];
        for (what, name, show) in
            [("Run time", "run_ns", duration as fn(&Figure) -> String), ("Size", "bytes", size)]
        {
            let (ours, theirs) = (samples[0].figure(name)?, samples[1].figure(name)?);
            report.ratio(
                &format!("{what}, Fettle / clang, {}", program.name),
                &(&ours / &theirs),
                Aim::AtMost(1.3),
            );
            row.extend([show(&ours), show(&theirs)]);
        }
        rows.push(row);
    }
    report.table(&["Program", "Fettle's time", "clang's time", "Fettle's size", "clang's size"], &rows);
    growth(tools, &mut report)?;
    Ok(report)
}

fn with_fettle(tools: &Tools, program: &Program) -> Result<PathBuf> {
    let (text, module) =
        (program.freestanding(tools)?, tools.work.join(format!("{}.fettle.wasm", program.name)));
    run(command!(&tools.fettle, "compile", text, "--target", "wasm32", "--emit", "wasm", "-o", &module))?;
    Ok(module)
}

fn in_node(tools: &Tools, module: &Path) -> Result<Outcome> {
    let mut node = command!(tools.root.join("../.ci/node"));
    node.args(NODE_FLAGS).arg(tools.root.join("drivers/host.mjs")).arg(module);
    let mut outcome = run(node)?;
    outcome.figures.insert("bytes".into(), module.metadata()?.len() as f64);
    Ok(outcome)
}

fn growth(tools: &Tools, report: &mut Report) -> Result<()> {
    let mut rows = Vec::new();
    for (tier, counts) in TIERS {
        for (name, shape) in SHAPES {
            let samples = Samples::interleaved(tools.rounds, &counts, |&count| {
                let file = tools.work.join("shape.fet");
                std::fs::write(&file, function(shape, count)?)?;
                run(command!(
                    &tools.fettle,
                    "compile",
                    &file,
                    "--target",
                    "wasm32",
                    "--tier",
                    tier,
                    "--emit",
                    "none"
                ))
            })?;
            let (small, large) = (samples[0].figure("cpu_ns")?, samples[1].figure("cpu_ns")?);
            let what = format!("Compile time for ten times the {name}, {tier}");
            report.ratio(&what, &(&large / &small), Aim::AtMost(15.0));
            rows.push(vec![
                format!("{name}, {tier}"),
                number(counts[0].into()),
                duration(&small),
                duration(&large),
            ]);
        }
    }
    report.table(&["Input", "Blocks", "Compile time", "For ten times as many"], &rows);
    Ok(())
}

fn function(shape: Shape, last: u32) -> Result<String> {
    let mut text = String::from("fettle 1\nfunction @f(%v0: i32) -> i32 {\n");
    for at in 0..last {
        let ([first, second], next) = (shape(at, last), at + 1);
        writeln!(text, "%w{at} = mul %v{at}, 3\nbranch %w{at}, b{first}(%w{at}), b{second}(%w{at})")?;
        writeln!(text, "b{next}(%v{next}: i32):")?;
    }
    Ok(text + &format!("return %v{last}\n}}\n"))
}
