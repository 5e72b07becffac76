//! Every engine compiles and runs every program, and must print what the native build prints.

use anyhow::{Context, Result};
use fettle_codegen::Architecture;

use crate::corpus::{self, Flavour, PROGRAMS, Program};
use crate::engines::Engine::{self, Cranelift, CraneliftSinglePass, FettleFast, FettleOpt, LlvmO0, Native};
use crate::engines::{COMPILERS, ENGINES};
use crate::figure::{Figure, Samples};
use crate::plot::{self, Point};
use crate::process::{command, run};
use crate::report::{Aim, Report, number};
use crate::tools::Tools;

/// One flavour's samples, by program and then by engine.
struct Results(Vec<Vec<Samples>>);

impl Results {
    fn by_program(&self, engine: Engine, name: &str) -> Result<Vec<Figure>> {
        self.0.iter().map(|samples| samples[engine as usize].figure(name)).collect()
    }

    fn instructions(&self) -> Result<Vec<Figure>> {
        self.by_program(LlvmO0, "instructions")
    }

    /// The whole corpus's total for each of LLVM's instructions.
    fn per_instruction(&self, engine: Engine, name: &str) -> Result<Figure> {
        Ok(&Figure::sum(&self.by_program(engine, name)?) / &Figure::sum(&self.instructions()?))
    }

    fn compile_ns(&self, engine: Engine) -> Result<Figure> {
        self.per_instruction(engine, "compile_ns")
    }

    fn run_ratios(&self, engine: Engine) -> Result<Vec<Figure>> {
        Ok(quotients(&self.by_program(engine, "run_ns")?, &self.by_program(Native, "run_ns")?))
    }

    fn run_ratio(&self, engine: Engine) -> Result<Figure> {
        Ok(Figure::geometric_mean(&self.run_ratios(engine)?))
    }
}

fn quotients(dividends: &[Figure], divisors: &[Figure]) -> Vec<Figure> {
    dividends.iter().zip(divisors).map(|(dividend, divisor)| dividend / divisor).collect()
}

pub fn measure(tools: &Tools) -> Result<Report> {
    corpus::build_all(tools)?;
    for program in &PROGRAMS {
        let module = program.module(tools, Flavour::Vectorised, Architecture::X86_64)?;
        let expected = run(command!(program.native(tools)?))?.output;
        let checked = run(command!(&tools.fettle, "run", &module))?.expecting(&expected);
        checked.with_context(|| format!("Fettle on {}", module.display()))?;
    }
    let mut report = Report::default();
    let mut panels = Vec::new();
    for flavour in [Flavour::Optimised, Flavour::Raw] {
        let samples = PROGRAMS.iter().map(|program| measure_program(tools, program, flavour));
        let results = Results(samples.collect::<Result<_>>()?);
        add_ratios(&mut report, flavour, &results)?;
        add_opt_ratios(&mut report, tools, flavour, &results)?;
        add_tables(&mut report, flavour, &results)?;
        let point = |&engine: &Engine| {
            let (compile_ns, run_ratio) = (results.compile_ns(engine)?.best, results.run_ratio(engine)?.best);
            Ok(Point {
                label: engine.name(),
                is_ours: matches!(engine, FettleFast | FettleOpt),
                compile_ns,
                run_ratio,
            })
        };
        panels.push((
            format!("From {} IR", flavour.name()),
            COMPILERS.iter().map(point).collect::<Result<_>>()?,
        ));
    }
    report.plot = Some(plot::draw(&panels)?);
    Ok(report)
}

fn measure_program(tools: &Tools, program: &Program, flavour: Flavour) -> Result<Vec<Samples>> {
    eprintln!("  {}, {}", program.name, flavour.name());
    let (module, native) = (program.module(tools, flavour, Architecture::X86_64)?, program.native(tools)?);
    let expected = run(command!(&native))?.output;
    Samples::interleaved(tools.rounds, &ENGINES, |engine| {
        let outcome = engine
            .prepare(tools, &module, &native)
            .and_then(|prepared| prepared.run(&[])?.expecting(&expected));
        outcome.with_context(|| format!("{} on {}", engine.name(), module.display()))
    })
}

fn add_ratios(report: &mut Report, flavour: Flavour, results: &Results) -> Result<()> {
    let flavour = flavour.name();
    let lead = |peer: Engine| {
        let what = format!("Compile time, {} / Fettle fast, {flavour}", peer.name());
        anyhow::Ok((what, &results.compile_ns(peer)? / &results.compile_ns(FettleFast)?))
    };
    lead(LlvmO0).map(|(what, ratio)| report.headline(&what, &ratio, Aim::AtLeast(15.0)))?;
    lead(Cranelift).map(|(what, ratio)| report.ratio(&what, &ratio, Aim::AtLeast(5.0)))?;
    lead(CraneliftSinglePass).map(|(what, ratio)| report.ratio(&what, &ratio, Aim::None))?;
    let what = format!("Run time, Fettle fast / clang -O2, {flavour}");
    report.headline(&what, &results.run_ratio(FettleFast)?, Aim::AtMost(1.7));
    let run = &results.run_ratio(FettleFast)? / &results.run_ratio(LlvmO0)?;
    report.ratio(&format!("Run time, Fettle fast / LLVM -O0, {flavour}"), &run, Aim::AtMost(1.0));
    let parse =
        &results.per_instruction(LlvmO0, "parse_ns")? / &results.per_instruction(FettleFast, "parse_ns")?;
    report.ratio(&format!("Parse time, LLVM / Fettle, {flavour}"), &parse, Aim::AtLeast(2.0));
    Ok(())
}

fn add_opt_ratios(report: &mut Report, tools: &Tools, flavour: Flavour, results: &Results) -> Result<()> {
    let (name, is_raw) = (flavour.name(), flavour == Flavour::Raw);
    let own = results.by_program(FettleOpt, "compile_ns")?;
    let lead = |peer: &[Figure]| Figure::geometric_mean(&quotients(peer, &own));
    let what = format!("Compile time, Cranelift speed / Fettle opt, {name}");
    let ratio = lead(&results.by_program(Cranelift, "compile_ns")?);
    if !is_raw {
        report.headline(&what, &ratio, Aim::AtLeast(4.0));
    } else {
        report.ratio(&what, &ratio, Aim::None);
        // One round is enough for so wide a gap, and it takes a minute.
        let whole = |program: &Program| {
            let module = program.module(tools, flavour, Architecture::X86_64)?;
            let outcome = run(command!(&tools.llvm_backend, "opt", module, tools.work.join("llvm.o")))?;
            Ok(Figure::new(vec![outcome.figures["compile_ns"]]))
        };
        let ratio = lead(&PROGRAMS.iter().map(whole).collect::<Result<Vec<_>>>()?);
        report.ratio("Compile time, LLVM's `opt -O2` and back end / Fettle opt, raw", &ratio, Aim::None);
    }
    let aim = Aim::AtMost(if is_raw { 1.15 } else { 1.05 });
    report.headline(
        &format!("Run time, Fettle opt / clang -O2, {name}"),
        &results.run_ratio(FettleOpt)?,
        aim,
    );
    let against_cranelift = quotients(&results.run_ratios(FettleOpt)?, &results.run_ratios(Cranelift)?);
    let worst =
        against_cranelift.iter().max_by(|a, b| a.best.total_cmp(&b.best)).context("there are no programs")?;
    report.ratio(
        &format!("Run time, Fettle opt / Cranelift speed, {name}, worst program"),
        worst,
        Aim::AtMost(1.0),
    );
    Ok(())
}

fn add_tables(report: &mut Report, flavour: Flavour, results: &Results) -> Result<()> {
    let row = |name: &str, all: Figure, programs: Vec<Figure>| -> Vec<String> {
        let numbers = [all].into_iter().chain(programs).map(|figure| number(figure.best));
        [name.to_owned()].into_iter().chain(numbers).collect()
    };
    let instructions = results.instructions()?;
    let time_row = |name, engine, figure| -> Result<_> {
        let programs = quotients(&results.by_program(engine, figure)?, &instructions);
        Ok(row(name, results.per_instruction(engine, figure)?, programs))
    };
    let (mut compile, mut run) = (Vec::new(), Vec::new());
    for &engine in COMPILERS {
        compile.push(time_row(engine.name(), engine, "compile_ns")?);
        run.push(row(engine.name(), results.run_ratio(engine)?, results.run_ratios(engine)?));
    }
    compile.push(time_row("*Fettle's parser, with its verifier*", FettleFast, "parse_ns")?);
    compile.push(time_row("*Fettle's verifier alone*", FettleFast, "verify_ns")?);
    compile.push(time_row("*LLVM's parser*", LlvmO0, "parse_ns")?);
    compile.push(row("*Instructions*", Figure::sum(&instructions), instructions.clone()));

    for (title, rows) in [("Compile time, ns per instruction", compile), ("Run time, clang -O2 = 1", run)] {
        let title = format!("{title}, {}", flavour.name());
        report.table(&[&[&title, "All"], &PROGRAMS.map(|program| program.name)[..]].concat(), &rows);
    }
    Ok(())
}
