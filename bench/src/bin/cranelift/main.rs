//! Cranelift as a peer: `cranelift backtracking|single-pass FILE.ll [ARG...]` compiles a program and runs it.
//!
//! Fettle's reader reads the file and each function is translated to CLIF, so both compilers start from
//! the same IR. Only the step from CLIF to bytes is timed. `cranelift peak FILE.ll` gauges its memory instead.

mod abi;
mod control;
mod link;
mod operations;
mod translate;

use anyhow::{Result, anyhow, bail, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::FunctionBuilderContext;
use fettle_bench::{gauged, read_module, report, timed};
use fettle_codegen::Architecture;

use link::Linker;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().collect();
    let (isa, path) = match &args[1..] {
        [mode, path, ..] if mode == "backtracking" => (host("speed", "backtracking")?, path),
        [mode, path, ..] if mode == "single-pass" => (host("none", "single_pass")?, path),
        [mode, path] if mode == "peak" => return gauge_memory(host("speed", "backtracking")?, path),
        _ => bail!("usage: cranelift backtracking|single-pass|peak FILE.ll [ARG...]"),
    };
    ensure!(Architecture::host() == Some(Architecture::X86_64), "the translation to CLIF is for x86-64");
    let (unit, bodies) = read_module(path, Architecture::X86_64)?;
    let mut linker = Linker::new(isa.clone(), &unit)?;

    let mut scratch = FunctionBuilderContext::new();
    let mut functions = Vec::new();
    for body in &bodies {
        let function = translate::function(body, &mut linker, &mut scratch);
        let function = function.map_err(|error| error.context(format!("translating {}", body.name())))?;
        cranelift_codegen::verify_function(&function, &*isa)?;
        functions.push(function);
    }

    let mut context = Context::new();
    let mut compile_ns = 0.0;
    for (function, body) in functions.into_iter().zip(&bodies) {
        context.clear();
        context.func = function;
        let (failure, ns) = timed(|| context.compile(&*isa, &mut ControlPlane::default()).err());
        if let Some(failure) = failure {
            bail!("compiling {}: {}", body.name(), failure.inner);
        }
        compile_ns += ns;
        linker.define(body.name(), &context)?;
    }
    report("compile_ns", compile_ns);

    let main = linker.finish(&unit)?;
    let words =
        args[2..].iter().map(|arg| std::ffi::CString::new(arg.as_str())).collect::<Result<Vec<_>, _>>()?;
    let argv: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
    // SAFETY: running the program is what the user asked for, and `argv` is as C's start-up makes it.
    // C's `exit` flushes the streams that the program wrote to.
    unsafe { libc::exit(main(words.len() as i32, argv.as_ptr())) }
}

/// The twin of `probe peak`. It holds one function as CLIF at a time, and gathers the code in one buffer.
fn gauge_memory(isa: OwnedTargetIsa, path: &str) -> Result<()> {
    let (unit, bodies) = read_module(path, Architecture::X86_64)?;
    let mut linker = Linker::new(isa.clone(), &unit)?;
    let (image, bytes) = gauged(|| {
        let (mut scratch, mut context, mut image) =
            (FunctionBuilderContext::new(), Context::new(), Vec::new());
        for body in &bodies {
            context.clear();
            context.func = translate::function(body, &mut linker, &mut scratch)?;
            let code = context.compile(&*isa, &mut ControlPlane::default());
            let code = code.map_err(|failure| anyhow!("compiling {}: {}", body.name(), failure.inner))?;
            image.extend_from_slice(code.code_buffer());
        }
        anyhow::Ok(image)
    })?;
    std::hint::black_box(image?);
    report("compile_peak_bytes", bytes);
    Ok(())
}

fn host(opt_level: &str, allocator: &str) -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    flags.set("opt_level", opt_level)?;
    flags.set("regalloc_algorithm", allocator)?;
    flags.set("enable_verifier", "false")?;
    // Fettle always keeps one too, and a variadic function finds its stack arguments by it.
    flags.set("preserve_frame_pointers", "true")?;
    flags.set("enable_multi_ret_implicit_sret", "true")?;
    Ok(cranelift_native::builder()
        .map_err(|problem| anyhow!(problem))?
        .finish(settings::Flags::new(flags))?)
}
