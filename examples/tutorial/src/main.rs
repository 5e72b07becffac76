//! Tiny, a small dynamic language. `docs/tutorial.md` takes it from an interpreter to a JIT.

mod bytecode;
mod jit;
mod parse;
mod translate;
mod value;
mod vm;
mod wasm;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Parser, ValueEnum};

/// How far the tutorial has come. Each step includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Step {
    /// Interpret everything
    Interpreter,
    /// Compile each function at its first call
    Lazy,
    /// Do arithmetic in line, behind guards
    Guards,
    /// Compile `try` and `catch` too
    Exceptions,
}

/// Runs a program in Tiny, the language of Fettle's tutorial.
#[derive(Parser)]
struct Options {
    /// The program
    file: PathBuf,
    /// Run it as this step of the tutorial does
    #[arg(long, value_enum, default_value_t = Step::Exceptions)]
    step: Step,
    /// Report translations and wrong guesses on standard error
    #[arg(long)]
    trace: bool,
    /// Write it as a WebAssembly module, for host.mjs to run
    #[arg(long, value_name = "FILE", conflicts_with_all = ["step", "trace"])]
    wasm: Option<PathBuf>,
}

fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    let program = Arc::new(parse::parse(&std::fs::read_to_string(&options.file)?)?);
    if let Some(file) = &options.wasm {
        return Ok(std::fs::write(file, wasm::compile(&program)?)?);
    }
    let jit = match options.step {
        Step::Interpreter => None,
        step => Some(jit::Jit::new(&program, step, options.trace)?),
    };
    let vm = vm::Vm::new(program, jit);
    vm.call(vm.program.main, &[]).map_err(|thrown| format!("uncaught exception: {thrown}"))?;
    Ok(())
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Err(error) = run(&options) {
        eprintln!("tiny: {}: {error}", options.file.display());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
