//! `fettle compile` and `fettle check` for wasm32, which make one module of the whole program.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Instant;

use fettle::{Error, ExceptionModel, Result, WasmModule};
use fettle_codegen::{Pass, Trace};

use crate::arguments::{Compile, Emit, Tier};
use crate::compile::Outcome;
use crate::files::{self, StatsFile};
use crate::report;

pub fn read(paths: &[PathBuf]) -> Result<WasmModule> {
    let mut module = WasmModule::new();
    paths.iter().try_for_each(|path| module.load_source(files::read(path)?))?;
    Ok(module)
}

/// Only compiling finds all that WebAssembly cannot express.
pub fn check(paths: &[PathBuf]) -> Result<()> {
    read(paths)?.with_tier(fettle::Tier::Fast).compile().map(drop)
}

pub fn compile(arguments: &Compile) -> Result<()> {
    let common = &arguments.common;
    if !common.harden.is_empty() || common.eh != ExceptionModel::Tables {
        return Err(Error::host("`--harden` and `--eh` are for native code, and the target is wasm32"));
    }
    let output = arguments.output.as_deref();
    if arguments.emit == Emit::Wasm && output.is_none() && std::io::stdout().is_terminal() {
        return Err(Error::host("a module is binary; name a file with `-o`, or use `--emit asm`"));
    }
    let stats = common.stats.as_deref().map(StatsFile::create).transpose()?;

    let start = Instant::now();
    let tier = if arguments.tier() == Tier::Opt { fettle::Tier::Opt } else { fettle::Tier::Fast };
    let mut module =
        read(&arguments.input.files)?.with_tier(tier).with_imported_memory(arguments.import_memory);
    if let Some(bytes) = arguments.stack_bytes {
        module = module.with_stack_bytes(bytes);
    }
    let mut outcome = Outcome { parse_time: start.elapsed(), ..Outcome::default() };
    outcome.trace.time_passes = arguments.time_passes;
    outcome.trace.verify_passes = common.check_compiler;
    outcome.trace.print_after = arguments.print_after.concat();
    let compiled = module.compile_traced(arguments.function.as_deref(), &mut outcome.trace)?;
    outcome.compile_time = start.elapsed() - outcome.parse_time;
    (outcome.compiled_fast, outcome.compiled_opt) = (compiled.plain_functions, compiled.optimized_functions);
    (outcome.instructions, outcome.code_bytes) = (compiled.instructions, compiled.code_bytes);

    let bytes = match arguments.emit {
        Emit::Wasm => compiled.bytes,
        Emit::Asm => wasmprinter::print_bytes(&compiled.bytes).map_err(Error::host)?.into(),
        Emit::Mir => {
            // A run of its own keeps this listing apart from that of `--print-after`.
            let mut trace = Trace::default();
            trace.print_after.push(Pass::Stackify);
            module.compile_traced(arguments.function.as_deref(), &mut trace)?;
            trace.listing.into()
        }
        Emit::Ir | Emit::None => Vec::new(),
    };
    report::note(&outcome.trace.listing);
    if arguments.time_passes {
        report::note(&outcome.time_table());
    }
    files::write(output, bytes)?;
    stats.map_or(Ok(()), |stats| stats.write(outcome.counters(outcome.compiled_fast + outcome.compiled_opt)))
}
