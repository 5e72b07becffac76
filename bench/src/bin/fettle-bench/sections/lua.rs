//! `fettle-lua` beside stock Lua and LuaJIT: hot code, cold code, and the time to start.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use super::SHORT_ROUNDS_FACTOR;
use crate::figure::{Figure, Samples};
use crate::process::{command, run};
use crate::report::{Aim, Report, duration, number};
use crate::tools::{Tools, cargo};

const BENCHMARKS: [&str; 8] =
    ["fib", "nbody", "spectral_norm", "mandelbrot", "fannkuch", "binary_trees", "method_calls", "json"];

/// Starting takes about a millisecond.
const START_ROUNDS_FACTOR: u32 = 100;

/// Stock Lua, `fettle-lua` and LuaJIT.
struct Contenders([PathBuf; 3]);

pub fn measure(tools: &Tools) -> Result<Report> {
    let (contenders, mut report) = (Contenders::build(tools)?, Report::default());
    hot_code(tools, &contenders, &mut report)?;

    let cold = tools.root.join("drivers/cold.lua");
    let mut rows = Vec::new();
    for (what, arguments, factor, clock, aim) in [
        ("A one-line script, elapsed", "-eprint(1)".as_ref(), START_ROUNDS_FACTOR, "elapsed_ns", 1.5),
        ("Cold code, CPU time", cold.as_os_str(), SHORT_ROUNDS_FACTOR, "cpu_ns", 1.05),
    ] {
        let times = figures(&contenders.run(tools.rounds * factor, arguments)?, clock)?;
        report.ratio(&format!("{what}, fettle-lua / stock"), &(&times[1] / &times[0]), Aim::AtMost(aim));
        rows.push([what.to_owned()].into_iter().chain(times.iter().map(duration)).collect());
    }
    report.table(&["Time", "Stock Lua", "fettle-lua", "LuaJIT"], &rows);
    Ok(report)
}

fn hot_code(tools: &Tools, contenders: &Contenders, report: &mut Report) -> Result<()> {
    let (mut rows, mut ours, mut ours_elapsed, mut luajit) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for name in BENCHMARKS {
        let script = tools.root.join(format!("../examples/lua/benchmarks/{name}.lua"));
        let samples = contenders.run(tools.rounds, script.as_os_str())?;
        let (cpu, elapsed) = (figures(&samples, "cpu_ns")?, figures(&samples, "elapsed_ns")?);
        let speedups = [&cpu[0] / &cpu[1], &cpu[0] / &cpu[2]];
        let cells = cpu.iter().map(duration).chain(speedups.iter().map(|speedup| number(speedup.best)));
        rows.push([name.to_owned()].into_iter().chain(cells).collect());
        ours.push(speedups[0].clone());
        luajit.push(speedups[1].clone());
        ours_elapsed.push(&elapsed[0] / &elapsed[1]);
    }
    let least = ours.iter().min_by(|a, b| a.best.total_cmp(&b.best)).context("there are no benchmarks")?;
    report.headline("Run time, stock Lua / fettle-lua", &Figure::geometric_mean(&ours), Aim::AtLeast(4.0));
    report.ratio(
        "Stock / fettle-lua, geometric mean of elapsed time",
        &Figure::geometric_mean(&ours_elapsed),
        Aim::None,
    );
    report.ratio("Stock / fettle-lua, the least", least, Aim::AtLeast(1.0));
    report.ratio("Stock / LuaJIT, geometric mean", &Figure::geometric_mean(&luajit), Aim::None);
    report.table(
        &["CPU time", "Stock Lua", "fettle-lua", "LuaJIT", "Stock / fettle-lua", "Stock / LuaJIT"],
        &rows,
    );
    Ok(())
}

fn figures(samples: &[Samples], name: &str) -> Result<Vec<Figure>> {
    samples.iter().map(|samples| samples.figure(name)).collect()
}

impl Contenders {
    fn build(tools: &Tools) -> Result<Self> {
        run(command!("luajit", "-v")).context("try `apt install luajit`")?;
        let mut build = cargo("build", &tools.root.join(".."));
        build.args(["--release", "--package=fettle-lua", "--message-format=json-render-diagnostics"]);
        let messages: Vec<Value> =
            run(build)?.output.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        let ours = messages.iter().find_map(|message| message["executable"].as_str());
        // The package's build script makes stock Lua, and names it in a variable.
        let mut variables = messages.iter().filter_map(|message| message["env"].as_array()).flatten();
        let stock = variables.find(|pair| pair[0] == "STOCK_LUA").and_then(|pair| pair[1].as_str());
        let (stock, ours) = stock.zip(ours).context("cargo did not name both builds of Lua")?;
        Ok(Self([stock, ours, "luajit"].map(PathBuf::from)))
    }

    /// Each must print what stock Lua does.
    fn run(&self, rounds: u32, argument: &OsStr) -> Result<Vec<Samples>> {
        let expected = run(command!(&self.0[0], "-E", argument))?.output;
        Samples::interleaved(rounds, &self.0, |lua| run(command!(lua, "-E", argument))?.expecting(&expected))
    }
}
