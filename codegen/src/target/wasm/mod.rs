//! The wasm32 target: a whole program in, a WebAssembly module out.
//!
//! An engine allocates the registers and links nothing, so this target has no part in the machine layer. A function
//! goes through [`select`], the passes of [`structure`](crate::structure), [`stackify`] and [`locals`]. It is encoded
//! once all are that far, because a module's imports are numbered before its own functions.

mod convention;
mod data;
mod encode;
mod function;
mod link;
mod locals;
mod module;
mod ops;
mod refuse;
mod select;
mod stackify;
mod symbols;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use self::convention::VaList;
use self::data::Image;
use self::encode::{Prepared, encode};
use self::link::Linker;
use self::module::{CONSTRUCTORS, DESTRUCTORS, Export, RESERVED};
use self::symbols::{Definition, Symbols};
use crate::ir::{Initializer, IrError, Name, Place, Unit};
use crate::opt::{Linked, MAX_OPTIMIZED_INSTRUCTIONS, Referent, Request, optimize};
use crate::structure::{merge_entries, place_markers, sort_blocks};
use crate::{Pass, Source, SourceError, Trace, sort_by_word};

/// The limits that the JavaScript interface gives all engines.
const MAX_PARAMS: usize = 1000;
const MAX_LOCALS: usize = 50_000;
const MAX_BODY_BYTES: usize = 7_654_321;

/// How to make a module.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether functions go through the optimiser.
    pub optimizes: bool,
    /// Whether the memory, the table, the stack pointer and the exception's tag are the host's.
    pub imports_memory: bool,
    /// The size of the shadow stack in a module's own memory.
    pub stack_bytes: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self { optimizes: true, imports_memory: false, stack_bytes: 1 << 20 }
    }
}

/// A module, and what went into it.
#[derive(Clone, Debug, Default)]
pub struct Compiled {
    /// The binary format.
    pub bytes: Vec<u8>,
    /// How many functions did not go through the optimiser.
    pub plain_functions: usize,
    /// How many did.
    pub optimized_functions: usize,
    /// How many of them all have a loop with several entries.
    pub irreducible_functions: usize,
    /// The instructions that they had before.
    pub instructions: usize,
    /// The size of their bodies.
    pub code_bytes: usize,
}

/// Why there is no module.
#[derive(Debug)]
pub enum Error {
    /// A body could not be read.
    Unreadable(SourceError),
    /// WebAssembly cannot express the definition at this place.
    Refused(Origin, String),
}

impl From<SourceError> for Error {
    fn from(error: SourceError) -> Self {
        Self::Unreadable(error)
    }
}

/// Where something is defined.
#[derive(Clone, Debug)]
pub struct Origin {
    /// The text, which is empty if there was none.
    pub source: Source,
    /// A byte offset into it.
    pub offset: usize,
}

impl Origin {
    fn new(unit: &Unit, offset: usize) -> Self {
        Self { source: unit.source.clone(), offset }
    }

    fn none() -> Self {
        Self { source: Source::new("", ""), offset: 0 }
    }

    fn refuse(&self, cause: impl Display) -> Error {
        Error::Refused(self.clone(), cause.to_string())
    }
}

/// Links files into one module. `exporter` gives the index of the file whose definition a public name has.
/// With `only`, the module exports just the function of that name.
pub fn compile(
    units: &[Unit],
    exporter: &dyn Fn(&str) -> Option<usize>,
    only: Option<&str>,
    options: Options,
    trace: &mut Trace,
) -> Result<Compiled, Error> {
    let mut symbols = Symbols::new(units, exporter)?;
    let architecture = units.iter().find_map(|unit| unit.architecture);
    refuse::check(&symbols, architecture)?;
    check_names(&symbols, &symbols.exports)?;
    symbols.export_initializers(CONSTRUCTORS, &by_priority(units, |unit| &unit.constructors));
    let mut destructors = by_priority(units, |unit| &unit.destructors);
    destructors.reverse();
    symbols.export_initializers(DESTRUCTORS, &destructors);
    if let Some(name) = only {
        let absent = || Origin::none().refuse(format_args!("the input defines no function {name:?}"));
        symbols.exports = vec![symbols.function_named(name).ok_or_else(absent)?];
    }

    let mut linker = Linker::new(symbols, options, VaList::of(architecture));
    let exports: Vec<_> =
        linker.symbols.exports.clone().into_iter().map(|it| export(&mut linker, it)).collect();
    let (mut image, mut functions, mut compiled) = (Image::default(), Vec::new(), Compiled::default());
    image.catch_up(&mut linker)?;
    while let Some(&(referent, _)) = linker.defined_functions.get(functions.len()) {
        let prepared = prepare(referent, &mut linker, &mut compiled, trace);
        functions.push(prepared.map_err(|error| linker.symbols.entries[referent].origin.refuse(error))?);
        image.catch_up(&mut linker)?;
    }
    let imported = linker.imported_functions.iter().map(|&(referent, _)| referent);
    check_names(
        &linker.symbols,
        &imported.chain(linker.imported_addresses.iter().copied()).collect::<Vec<_>>(),
    )?;

    let start = trace.start();
    let bodies: Vec<_> = functions.into_iter().map(|prepared| encode(&prepared, &linker)).collect();
    if let Some(index) = bodies.iter().position(|body| body.len() > MAX_BODY_BYTES) {
        let entry = &linker.symbols.entries[linker.defined_functions[index].0];
        let (name, size) = (&entry.name, bodies[index].len());
        return Err(entry.origin.refuse(format_args!(
            "function {name:?} has {size} bytes, and WebAssembly allows {MAX_BODY_BYTES}"
        )));
    }
    compiled.code_bytes = bodies.iter().map(Vec::len).sum();
    compiled.bytes = module::assemble(linker, &image, bodies, &exports);
    trace.add_time(Pass::Encode, start);
    Ok(compiled)
}

fn check_names(symbols: &Symbols<'_>, shared: &[Referent]) -> Result<(), Error> {
    match shared.iter().map(|&referent| &symbols.entries[referent]).find(|it| RESERVED.contains(&&*it.name)) {
        Some(entry) => {
            let name = &entry.name;
            Err(entry
                .origin
                .refuse(format_args!("a WebAssembly module keeps the name {name:?} for its own use")))
        }
        None => Ok(()),
    }
}

/// Each with the index of its file.
fn by_priority(units: &[Unit], list: impl Fn(&Unit) -> &Vec<Initializer>) -> Vec<(usize, &Initializer)> {
    let mut all = Vec::new();
    (0..)
        .zip(units)
        .for_each(|(file, unit)| all.extend(list(unit).iter().map(|initializer| (file, initializer))));
    sort_by_word(&mut all, |(_, initializer)| initializer.priority.into());
    all
}

fn export(linker: &mut Linker<'_>, referent: Referent) -> (Name, Export) {
    let export = linker
        .function_of(referent)
        .map_or_else(|| Export::Address(linker.locate(referent)), Export::Function);
    (linker.symbols.entries[referent].name.clone(), export)
}

/// Takes a function through every pass but the last.
fn prepare(
    referent: Referent,
    linker: &mut Linker<'_>,
    compiled: &mut Compiled,
    trace: &mut Trace,
) -> Result<Prepared, IrError> {
    let Definition::Function(mut linked) = linker.symbols.entries[referent].definition.clone() else {
        unreachable!("only a function has a body")
    };
    compiled.instructions += linked.body.instruction_count();
    if linker.options.optimizes && linked.body.instruction_count() <= MAX_OPTIMIZED_INSTRUCTIONS {
        linked = optimize(&linked, Request::default(), &mut linker.symbols, trace)?;
        compiled.optimized_functions += 1;
    } else {
        compiled.plain_functions += 1;
    }
    let prepared = lower(&linked, linker, trace)?;
    compiled.irreducible_functions += usize::from(prepared.flow.has_dispatch());

    let signatures = linked.body.calls.iter().map(|call| &call.signature).chain([linked.body.signature()]);
    let params = signatures.map(|it| convention::FunctionType::of(it).params.len()).max().unwrap_or(0);
    let locals = prepared.locals.types.len() + usize::from(prepared.flow.has_dispatch());
    for (count, most, what) in
        [(params, MAX_PARAMS, "parameters in a signature"), (locals, MAX_LOCALS, "locals")]
    {
        if count > most {
            let message = format!("it needs {count} {what}, and WebAssembly allows {most}");
            return Err(IrError::new(&linked.body, Place::Function, message));
        }
    }
    Ok(prepared)
}

fn lower(linked: &Linked, linker: &mut Linker<'_>, trace: &mut Trace) -> Result<Prepared, IrError> {
    let mut start = trace.start();
    let mut record = |pass: Pass, result: &dyn Display| {
        trace.add_time(pass, start);
        trace.print(pass, || format!("function {:?}\n{result}", linked.body.name()));
        start = trace.start();
    };
    let mut function = select::select(linked, linker)?;
    record(Pass::Select, &function);
    let flow = merge_entries(&function);
    record(Pass::MergeEntries, &flow);
    let layout = sort_blocks(&flow);
    record(Pass::SortBlocks, &layout);
    let nesting = place_markers(&flow, &layout);
    record(Pass::PlaceMarkers, &nesting.display(&flow));
    let order: Vec<_> = layout.blocks().iter().copied().filter(|&block| !flow.is_dispatch(block)).collect();
    function.keep_only(&order);
    stackify::stackify(&mut function);
    record(Pass::Stackify, &function);
    let locals = locals::assign_locals(&function, &order);
    record(Pass::Allocate, &locals);
    Ok(Prepared { function, flow, nesting, locals })
}
