//! The twin of `llvm/backend.cpp`.

use std::sync::Arc;

use anyhow::Result;
use fettle_bench::{gauged, read_module, report, timed};
use fettle_codegen::ir::{Body, Function, Unit, verify};
use fettle_codegen::opt::{MAX_OPTIMIZED_INSTRUCTIONS, Request, UnitLibrary};
use fettle_codegen::{Architecture, Compiler, Pass, Subtarget, Trace};

/// What is measured of compiling. Each disturbs the others, so one process does only one.
#[derive(Clone, Copy)]
pub enum Gauge {
    Time,
    /// The time of each pass.
    Passes,
    Memory,
}

/// Reads a module, and compiles every function into one buffer.
pub fn module(architecture: Architecture, path: &str) -> Result<()> {
    let (_unit, bodies) = read(architecture, path)?;
    compile_all(architecture, &bodies, Gauge::Time, |_, body, _| Ok(Arc::clone(body)))
}

/// The same in the optimising tier.
pub fn optimized_module(architecture: Architecture, path: &str, gauge: Gauge) -> Result<()> {
    let (mut unit, bodies) = read(architecture, path)?;
    for (function, body) in unit.functions.iter_mut().zip(&bodies) {
        function.body = Body::Ready(Arc::clone(body));
    }
    let (units, mut library) = ([unit], None);
    compile_all(architecture, &bodies, gauge, |compiler, body, trace| {
        if body.instruction_count() > MAX_OPTIMIZED_INSTRUCTIONS {
            return Ok(Arc::clone(body));
        }
        // Made here, so that it is timed.
        let library = library.get_or_insert_with(|| UnitLibrary::new(&units, |_| Some(0)));
        let linked = library.link(0, Arc::clone(body));
        Ok(compiler.optimize(&linked, Request::default(), library, trace)?.body)
    })
}

fn read(architecture: Architecture, path: &str) -> Result<(Unit, Vec<Arc<Function>>)> {
    let (module, parse_ns) = timed(|| read_module(path, architecture));
    module.inspect(|_| report("parse_ns", parse_ns))
}

fn compile_all(
    architecture: Architecture,
    bodies: &[Arc<Function>],
    gauge: Gauge,
    mut prepare: impl FnMut(&mut Compiler, &Arc<Function>, &mut Trace) -> Result<Arc<Function>>,
) -> Result<()> {
    let host = Subtarget::host().filter(|host| host.architecture() == architecture);
    let (mut image, mut code_bytes) = (Vec::new(), 0);
    let mut trace = Trace { time_passes: matches!(gauge, Gauge::Passes), ..Trace::default() };
    let work = || {
        let mut compiler = Compiler::new(host.unwrap_or(Subtarget::baseline(architecture)));
        bodies.iter().try_for_each(|body| {
            let body = prepare(&mut compiler, body, &mut trace)?;
            let function = compiler.compile_traced(&body, &mut trace)?;
            image.extend_from_slice(&function.bytes);
            code_bytes += function.code_len;
            anyhow::Ok(())
        })
    };
    let (name, (compiled, figure)) = match gauge {
        Gauge::Time | Gauge::Passes => ("compile_ns", timed(work)),
        Gauge::Memory => ("compile_peak_bytes", gauged(work)?),
    };
    compiled?;
    std::hint::black_box(image);
    report(name, figure);
    if trace.time_passes {
        Pass::ALL
            .iter()
            .zip(trace.times)
            .for_each(|(pass, time)| report(pass.name(), time.as_nanos() as f64));
    }
    report("code_bytes", code_bytes as f64);

    // Last, so that it does not warm the caches for the compiler.
    let (verified, verify_ns) = timed(|| bodies.iter().try_for_each(|body| verify(body)));
    verified?;
    report("verify_ns", verify_ns);
    Ok(())
}
