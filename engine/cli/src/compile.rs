//! `fettle compile` and `fettle check`, which need no engine and so work for any target.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use fettle::{Error, Program, Result};
use fettle_codegen::ir::{Body, FunctionDefinition, text};
use fettle_codegen::opt::{MAX_OPTIMIZED_INSTRUCTIONS, Request, UnitLibrary};
use fettle_codegen::{Compiler, Pass, Subtarget, Trace, disassemble};

use crate::arguments::{Compile, Cpu, Emit, Input, Target, Tier};
use crate::files::{self, StatsFile};
use crate::merge::merge;
use crate::report::{self, Progress};

pub fn check(input: &Input) -> Result<()> {
    if input.target == Some(Target::Wasm32) {
        return crate::wasm::check(&input.files);
    }
    let program = files::read_program(&input.files, input.target)?;
    let functions = functions(&program);
    let progress = Progress::new("Checking", functions.len());
    for (_, function) in functions {
        function.body.get()?;
        progress.advance();
    }
    Ok(())
}

pub fn compile(arguments: &Compile) -> Result<()> {
    let is_wasm = arguments.input.target == Some(Target::Wasm32);
    if is_wasm && arguments.emit != Emit::Ir {
        return crate::wasm::compile(arguments);
    }
    if !is_wasm
        && (arguments.emit == Emit::Wasm || arguments.import_memory || arguments.stack_bytes.is_some())
    {
        return Err(Error::host(
            "`--emit wasm`, `--import-memory` and `--stack-bytes` need `--target wasm32`",
        ));
    }
    let stats = arguments.common.stats.as_deref().map(StatsFile::create).transpose()?;
    let architecture = files::architecture(arguments.input.target)?;
    let host = Subtarget::host()
        .filter(|host| arguments.common.cpu == Cpu::Host && host.architecture() == architecture);
    let machine = host.unwrap_or(Subtarget::baseline(architecture));
    let subtarget =
        machine.with_exception_model(arguments.common.eh).with_hardenings(&arguments.common.harden)?;

    let start = Instant::now();
    let mut program = files::read_program(&arguments.input.files, arguments.input.target)?;
    let prints_all_ir = arguments.emit == Emit::Ir && arguments.function.is_none();
    if prints_all_ir && program.units().len() > 1 {
        // Inlining carries private names from one file to another, so they must be distinct by then.
        program = Program::from_units(vec![merge(&program)?])?;
    }
    let mut total = Outcome { parse_time: start.elapsed(), ..Outcome::default() };
    let functions = functions(&program);
    if let Some(name) = &arguments.function
        && !functions.iter().any(|(_, function)| *function.name == **name)
    {
        return Err(Error::host(format_args!("the input defines no function {name:?}")));
    }
    for outcome in compile_all(arguments, subtarget, &program, &functions) {
        total.add(outcome?);
    }
    if prints_all_ir {
        let mut unit = program.units()[0].clone();
        for (function, body) in unit.functions.iter_mut().zip(total.bodies.drain(..)) {
            function.body = Body::Ready(body);
        }
        total.output = text::print(&unit)?;
    }
    report::note(&total.trace.listing);
    if arguments.time_passes {
        report::note(&total.time_table());
    }
    files::write(arguments.output.as_deref(), &total.output)?;
    stats.map_or(Ok(()), |stats| stats.write(total.counters(functions.len())))
}

/// Each function with the index of its file.
fn functions(program: &Program) -> Vec<(usize, &FunctionDefinition)> {
    let units = program.units().iter().enumerate();
    units.flat_map(|(index, unit)| unit.functions.iter().map(move |function| (index, function))).collect()
}

/// The outcomes in the order of the input, at least up to the first error, whatever the number of jobs.
fn compile_all(
    arguments: &Compile,
    subtarget: Subtarget,
    program: &Program,
    functions: &[(usize, &FunctionDefinition)],
) -> impl Iterator<Item = Result<Outcome>> {
    let (next, progress) = (AtomicUsize::new(0), Progress::new("Compiling", functions.len()));
    let work = || {
        let library = (arguments.tier() == Tier::Opt)
            .then(|| UnitLibrary::new(program.units(), |name| program.exporter(name)));
        let mut job = Job { arguments, subtarget, program, library, compiler: Compiler::new(subtarget) };
        let mut outcomes = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(&(unit, function)) = functions.get(index) else { return outcomes };
            let outcome = job.compile(unit, function);
            if outcome.is_err() {
                next.store(functions.len(), Ordering::Relaxed);
            }
            outcomes.push((index, outcome));
            progress.advance();
        }
    };
    let mut outcomes = std::thread::scope(|scope| {
        // Whatever threads the system refuses, this one still does the work.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..arguments.jobs.min(functions.len())).map_while(spawn).collect();
        let mut outcomes = work();
        for other in others {
            outcomes.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        outcomes
    });
    outcomes.sort_by_key(|&(index, _)| index);
    outcomes.into_iter().map(|(_, outcome)| outcome)
}

struct Job<'a> {
    arguments: &'a Compile,
    subtarget: Subtarget,
    program: &'a Program,
    /// Only the optimising tier has one.
    library: Option<UnitLibrary<'a>>,
    compiler: Compiler,
}

impl Job<'_> {
    fn compile(&mut self, unit: usize, function: &FunctionDefinition) -> Result<Outcome> {
        let arguments = self.arguments;
        let start = Instant::now();
        let mut body = function.body.get()?;
        let mut outcome = Outcome { parse_time: start.elapsed(), ..Outcome::default() };
        if arguments.function.as_ref().is_some_and(|name| **name != *function.name) {
            return Ok(outcome);
        }
        let source = &self.program.units()[unit].source;
        let refused = |error: fettle::ir::IrError| source.error(function.origin, error.to_string());
        outcome.trace.time_passes = arguments.time_passes;
        outcome.trace.check_allocation = arguments.common.check_compiler;
        outcome.trace.verify_passes = arguments.common.check_compiler;
        outcome.trace.print_after = arguments.print_after.concat();

        let instructions = body.instruction_count();
        let library = self.library.as_mut().filter(|_| instructions <= MAX_OPTIMIZED_INSTRUCTIONS);
        let is_optimized = library.is_some();
        if let Some(library) = library {
            if arguments.emit != Emit::None || !arguments.print_after.is_empty() {
                // A listing must not depend on which functions this job happened to get before.
                library.forget_prepared_bodies();
            }
            let start = Instant::now();
            let linked = library.link(unit, body);
            let request = Request { exception_model: self.subtarget.exception_model(), ..Request::default() };
            body =
                self.compiler.optimize(&linked, request, library, &mut outcome.trace).map_err(refused)?.body;
            let reading_callees = library.take_parse_time();
            outcome.parse_time += reading_callees;
            outcome.compile_time = start.elapsed() - reading_callees;
        }
        if arguments.emit == Emit::Ir {
            match arguments.function {
                Some(_) => outcome.output = body.to_string(),
                None => outcome.bodies.push(Arc::clone(&body)),
            }
            if arguments.print_after.is_empty() && !arguments.time_passes {
                return Ok(outcome);
            }
        }

        let start = Instant::now();
        let compiled = self.compiler.compile_traced(&body, &mut outcome.trace).map_err(refused)?;
        outcome.compile_time += start.elapsed();
        (outcome.compiled_fast, outcome.compiled_opt) = ((!is_optimized).into(), is_optimized.into());
        outcome.instructions = instructions;
        outcome.code_bytes = compiled.bytes.len();
        match arguments.emit {
            Emit::Asm => outcome.output = disassemble(&body, compiled, self.subtarget.architecture()),
            Emit::Mir => {
                // A run of its own keeps this listing apart from that of `--print-after`.
                let mut trace = Trace::default();
                trace.print_after.push(Pass::Harden);
                self.compiler.compile_traced(&body, &mut trace).map_err(refused)?;
                outcome.output = trace.listing;
            }
            Emit::Ir | Emit::Wasm | Emit::None => {}
        }
        Ok(outcome)
    }
}

/// What came of one function, or of all.
#[derive(Default)]
pub struct Outcome {
    pub output: String,
    pub trace: Trace,
    /// The bodies, if all are to be printed as one file.
    pub bodies: Vec<Arc<fettle::ir::Body>>,
    pub compiled_fast: usize,
    pub compiled_opt: usize,
    pub instructions: usize,
    pub code_bytes: usize,
    pub parse_time: Duration,
    pub compile_time: Duration,
}

impl Outcome {
    fn add(&mut self, other: Self) {
        if !self.output.is_empty() && !other.output.is_empty() {
            self.output.push('\n');
        }
        self.output += &other.output;
        self.trace.listing += &other.trace.listing;
        self.trace.times.iter_mut().zip(other.trace.times).for_each(|(sum, time)| *sum += time);
        self.bodies.extend(other.bodies);
        self.compiled_fast += other.compiled_fast;
        self.compiled_opt += other.compiled_opt;
        self.instructions += other.instructions;
        self.code_bytes += other.code_bytes;
        self.parse_time += other.parse_time;
        self.compile_time += other.compile_time;
    }

    pub fn counters(&self, functions: usize) -> [(&'static str, u64); 8] {
        [
            ("functions", functions as u64),
            ("compiled_fast", self.compiled_fast as u64),
            ("compiled_opt", self.compiled_opt as u64),
            ("ir_instructions", self.instructions as u64),
            ("parse_ns", self.parse_time.as_nanos() as u64),
            ("compile_ns", self.compile_time.as_nanos() as u64),
            ("code_bytes", self.code_bytes as u64),
            ("patched_call_sites", 0),
        ]
    }

    pub fn time_table(&self) -> String {
        let passes = Pass::ALL.iter().map(|pass| pass.name()).zip(self.trace.times);
        let passes = passes.filter(|(_, time)| !time.is_zero());
        let total = self.parse_time + self.compile_time;
        let mut table = format!("{:<22}{:>12}{:>8}{:>16}\n", "pass", "ms", "share", "ns/instruction");
        for (name, time) in [("read", self.parse_time)].into_iter().chain(passes).chain([("total", total)]) {
            let (ms, share) = (time.as_secs_f64() * 1e3, 100.0 * time.div_duration_f64(total));
            let each = time.as_nanos() as f64 / self.instructions.max(1) as f64;
            let _ = writeln!(table, "{name:<22}{ms:>12.3}{share:>7.1}%{each:>16.1}");
        }
        table
    }
}
