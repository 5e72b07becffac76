//! WebAssembly modules, which need no engine.

use fettle_codegen::ir::{Body, FunctionDefinition, Linkage, Name, Unit, text};
use fettle_codegen::wasm::{self, Compiled, Options};
use fettle_codegen::{Architecture, Source, Trace};
use rustc_hash::FxHashSet;

use crate::link::{read_unit, validate_data};
use crate::{Data, Error, ErrorKind, Program, Result, Tier, ir};

/// Functions and data that are compiled together into one WebAssembly module, for the target wasm32.
///
/// Public definitions are exported under their names, and names that nothing defines are imported from `env`.
///
/// ```
/// use fettle::WasmModule;
/// use fettle::ir::{Builder, Signature, Type};
///
/// let mut b = Builder::new("add", Signature::new(&[Type::I64, Type::I64], &[Type::I64]));
/// let sum = b.add(b.param(0), b.param(1));
/// b.ret(&[sum]);
///
/// let mut module = WasmModule::new();
/// module.define(b.finish()?)?;
/// assert!(module.compile()?.starts_with(b"\0asm"));
/// # Ok::<(), fettle::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct WasmModule {
    options: Options,
    /// The first has what came from no file.
    units: Vec<Unit>,
    /// The names that it defines.
    defined: FxHashSet<Name>,
}

impl Default for WasmModule {
    fn default() -> Self {
        Self::new()
    }
}

impl WasmModule {
    /// An empty module that will be optimised, and will have its own memory with a stack of 1 MiB.
    pub fn new() -> Self {
        let units = vec![Unit::new(Source::new("", ""))];
        Self { options: Options::default(), units, defined: FxHashSet::default() }
    }

    /// Chooses between compiling quickly and optimising.
    pub fn with_tier(mut self, tier: Tier) -> Self {
        self.options.optimizes = tier == Tier::Opt;
        self
    }

    /// Whether the module imports its memory and its table, so that it can join one that is running.
    pub fn with_imported_memory(mut self, enabled: bool) -> Self {
        self.options.imports_memory = enabled;
        self
    }

    /// Sets the size of the stack that holds slots. A module that imports its memory uses its host's.
    pub fn with_stack_bytes(mut self, bytes: u32) -> Self {
        self.options.stack_bytes = bytes;
        self
    }

    /// Adds a public function, under the body's name.
    pub fn define(&mut self, body: ir::Body) -> Result<()> {
        let (name, signature) = (self.claim(body.name())?, body.signature().clone());
        let (linkage, body) = (Linkage::Public, Body::Ready(body.into()));
        self.units[0].functions.push(FunctionDefinition { name, linkage, signature, body, origin: 0 });
        Ok(())
    }

    /// Adds a public data object.
    pub fn define_data(&mut self, name: &str, data: &Data) -> Result<()> {
        let definition = data.named(name);
        validate_data(&definition)?;
        self.claim(name)?;
        self.units[0].data.push(definition);
        Ok(())
    }

    /// Adds a file of `.fet` text, or of LLVM text for x86-64 or AArch64. `name` is what errors call it. All files
    /// that were made for an architecture must agree in it.
    pub fn load(&mut self, name: &str, text: impl Into<Vec<u8>>) -> Result<()> {
        self.load_source(Source::new(name, text.into()))
    }

    /// Links and compiles what has been added, and gives the module in the binary format. What WebAssembly cannot
    /// express is an error of the kind [`ErrorKind::Invalid`].
    pub fn compile(&self) -> Result<Vec<u8>> {
        self.compile_traced(None, &mut Trace::default()).map(|compiled| compiled.bytes)
    }

    fn claim(&mut self, name: &str) -> Result<Name> {
        let name = Name::from(name);
        if self.defined.insert(name.clone()) { Ok(name) } else { Err(Error::duplicate(&name)) }
    }
}

/// For the command and for tools. Not part of the stable surface.
#[doc(hidden)]
impl WasmModule {
    pub fn load_source(&mut self, source: Source) -> Result<()> {
        let read = || match self.units.iter().find_map(|unit| unit.architecture) {
            Some(architecture) => read_unit(source, architecture, usize::MAX),
            None if text::is_fet(&source) => Ok(text::parse(source)?),
            None => made_for(&source).and_then(|architecture| read_unit(source, architecture, usize::MAX)),
        };
        let unit = fettle_runtime::with_default_float_mode(|| read().and_then(with_bodies_read))?;
        self.add_unit(unit);
        Ok(())
    }

    pub fn add_unit(&mut self, unit: Unit) {
        self.units.push(unit);
    }

    /// The files, without what came from none.
    pub fn into_program(mut self) -> Result<Program> {
        Program::from_units(self.units.split_off(1))
    }

    /// With `only`, the module exports just the function of that name.
    pub fn compile_traced(&self, only: Option<&str>, trace: &mut Trace) -> Result<Compiled> {
        // What came from no file goes last, so that a clash can point into the file.
        let program = Program::from_units([&self.units[1..], &self.units[..1]].concat())?;
        let compile =
            || wasm::compile(program.units(), &|name| program.exporter(name), only, self.options, trace);
        fettle_runtime::with_default_float_mode(compile).map_err(|error| match error {
            wasm::Error::Unreadable(error) => error.into(),
            wasm::Error::Refused(origin, cause) => {
                Error::new(ErrorKind::Invalid, cause).at(&origin.source, origin.offset)
            }
        })
    }
}

/// All bodies will be needed, so a fault in one may as well be found now.
fn with_bodies_read(mut unit: Unit) -> Result<Unit> {
    for function in &mut unit.functions {
        function.body = Body::Ready(function.body.get()?);
    }
    Ok(unit)
}

/// The architecture for which to read LLVM text. It must not depend on the host, so that neither does the module.
fn made_for(source: &Source) -> Result<Architecture> {
    #[cfg(feature = "llvm")]
    if let Some(architecture) = fettle_codegen::import::llvm::architecture(source)? {
        return Ok(architecture);
    }
    let _ = source;
    Ok(Architecture::X86_64)
}
