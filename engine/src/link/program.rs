//! Files that were read together, and the choice among their definitions.

use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use fettle_codegen::ir::{DataDefinition, Linkage, Name, Unit, text};
use fettle_codegen::{Architecture, Source};
use rustc_hash::FxHashMap;

use crate::engine::Core;
use crate::{Engine, Error, ErrorKind, Limit, Result};

/// Files of IR that are linked to one another by name, ready for [`Module::link`](crate::Module::link).
///
/// A program belongs to no engine, and can be linked into any number of modules.
#[derive(Debug)]
pub struct Program {
    pub(super) units: Vec<Unit>,
    exports: FxHashMap<Name, Export>,
    /// The time that reading took, until an engine has counted it.
    parse_ns: AtomicU64,
}

/// The definition that a name has across files.
#[derive(Clone, Copy, Debug)]
pub(super) struct Export {
    pub unit: usize,
    pub origin: usize,
    pub is_weak: bool,
    /// The size, if it is weak data that holds only zeros: what C calls a common symbol.
    common_size: Option<u64>,
}

impl Program {
    /// Reads `.fet` and LLVM `.ll` text, told apart by content. The bodies of LLVM functions are only
    /// skimmed, so a fault inside one is found when it is compiled.
    ///
    /// A public definition hides weak ones, and two of them are an error. Among weak ones the first wins,
    /// or the largest if they are common symbols.
    ///
    /// Reading stops where the files define more functions than `engine`'s [`Limit::Functions`] allows. The engine
    /// has no other part in the result.
    pub fn read(engine: &Engine, sources: impl IntoIterator<Item = Source>) -> Result<Self> {
        let Core { subtarget, config, .. } = &*engine.core;
        let most_functions = usize::try_from(config.limits.get(Limit::Functions)).unwrap_or(usize::MAX);
        Self::read_within(subtarget.architecture(), most_functions, sources)
    }

    /// For the command, which also compiles for other machines. Not part of the stable surface.
    #[doc(hidden)]
    pub fn read_for(architecture: Architecture, sources: impl IntoIterator<Item = Source>) -> Result<Self> {
        Self::read_within(architecture, usize::MAX, sources)
    }

    fn read_within(
        architecture: Architecture,
        mut most_functions: usize,
        sources: impl IntoIterator<Item = Source>,
    ) -> Result<Self> {
        let start = Instant::now();
        let read = |source: Source| {
            let unit = read_unit(source, architecture, most_functions)?;
            // Weak definitions in several files may be one function.
            most_functions -=
                unit.functions.iter().filter(|function| function.linkage != Linkage::Weak).count();
            Ok(unit)
        };
        let units =
            fettle_runtime::with_default_float_mode(|| sources.into_iter().map(read).collect::<Result<_>>());
        let program = Self::from_units(units?)?;
        program.parse_ns.store(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        Ok(program)
    }

    /// For the command. Not part of the stable surface.
    #[doc(hidden)]
    pub fn units(&self) -> &[Unit] {
        &self.units
    }

    /// The index of the file whose definition a name has. For the command; not part of the stable surface.
    #[doc(hidden)]
    pub fn exporter(&self, name: &str) -> Option<usize> {
        self.export(name).map(|export| export.unit)
    }

    /// For tools that make IR in bulk. Not part of the stable surface.
    #[doc(hidden)]
    pub fn from_units(units: Vec<Unit>) -> Result<Self> {
        let mut exports = FxHashMap::<Name, Export>::default();
        for (index, unit) in units.iter().enumerate() {
            let functions = unit.functions.iter().map(|f| (&f.name, f.linkage, f.origin, None));
            let data = unit.data.iter().map(|d| (&d.name, d.linkage, d.origin, common_size(d)));
            let aliases = unit.aliases.iter().map(|a| (&a.name, a.linkage, a.origin, None));
            for (name, linkage, origin, common_size) in functions.chain(data).chain(aliases) {
                if linkage == Linkage::Private {
                    continue;
                }
                let new = Export { unit: index, origin, is_weak: linkage == Linkage::Weak, common_size };
                match exports.entry(name.clone()) {
                    Entry::Vacant(entry) => drop(entry.insert(new)),
                    Entry::Occupied(old) if !old.get().is_weak && !new.is_weak => {
                        let first = units[old.get().unit].source.error(old.get().origin, "");
                        let message =
                            format!("{name:?} is already defined at {}:{}", first.file(), first.line());
                        return Err(Error::new(ErrorKind::Duplicate, message).at(&unit.source, origin));
                    }
                    Entry::Occupied(mut old) if new.beats(old.get()) => drop(old.insert(new)),
                    Entry::Occupied(_) => {}
                }
            }
        }
        Ok(Self { units, exports, parse_ns: AtomicU64::new(0) })
    }

    pub(super) fn export(&self, name: &str) -> Option<&Export> {
        self.exports.get(name)
    }

    pub(super) fn take_parse_time(&self) -> Duration {
        Duration::from_nanos(self.parse_ns.swap(0, Ordering::Relaxed))
    }
}

impl Export {
    fn beats(&self, earlier: &Self) -> bool {
        !self.is_weak || self.common_size.zip(earlier.common_size).is_some_and(|(new, old)| new > old)
    }
}

fn common_size(data: &DataDefinition) -> Option<u64> {
    let is_zero = || data.relocations.is_empty() && data.bytes.iter().all(|&byte| byte == 0);
    (data.linkage == Linkage::Weak && is_zero()).then_some(data.size)
}

pub(crate) fn read_unit(source: Source, architecture: Architecture, most_functions: usize) -> Result<Unit> {
    let unit = match text::is_fet(&source) {
        true => text::parse_within(source, most_functions)?,
        #[cfg(feature = "llvm")]
        false => fettle_codegen::import::llvm::read_within(source, architecture, most_functions)?,
        #[cfg(not(feature = "llvm"))]
        false => {
            return Err(source.error(0, "this is not `.fet` text, and this build reads no LLVM IR").into());
        }
    };
    match unit.architecture {
        Some(assumed) if assumed != architecture => Err(unit
            .source
            .error(0, format!("the file is for {assumed}, and the target is {architecture}"))
            .into()),
        _ => Ok(unit),
    }
}
