//! Links a program into a module.
//!
//! First the host is asked for the names that nothing defines. Then, with the module's entries held
//! still, everything is made on the side: records, data, addresses in data. Only when nothing can fail
//! any more is it published, so a link that fails leaves no definition behind.

mod data;
mod program;

use std::sync::Arc;

use fettle_codegen::Source;
use fettle_codegen::ir::{Alias, FunctionDefinition, Import, Initializer, Linkage, Name, Unit};
use fettle_codegen::sort_by_word;
use fettle_runtime::ThreadLocal;
use rustc_hash::FxHashMap;

pub use program::Program;
#[cfg(feature = "wasm")]
pub(crate) use {data::validate as validate_data, program::read_unit};

use crate::limits::Share;
use crate::module::Linked;
use crate::record::{Definition, Kind, Record, Stage};
use crate::statistics::Counter;
use crate::symbols::{Item, Scope};
use crate::{Error, ErrorKind, Limit, Module, Result};

/// What a linked program wants run at its start and end. The engine runs none of it.
///
/// Each address is that of a C function that needs no arguments, and is valid while the module lives.
#[derive(Clone, Debug, Default)]
pub struct Initializers {
    constructors: Vec<usize>,
    destructors: Vec<usize>,
}

impl Initializers {
    /// The constructors, in the order in which to call them.
    pub fn constructors(&self) -> impl DoubleEndedIterator<Item = *const u8> {
        self.constructors.iter().copied().map(std::ptr::with_exposed_provenance)
    }

    /// The destructors, in the order in which to call them.
    pub fn destructors(&self) -> impl DoubleEndedIterator<Item = *const u8> {
        self.destructors.iter().copied().map(std::ptr::with_exposed_provenance)
    }
}

impl Module {
    /// Reads one file of `.fet` or LLVM text, and links it. `name` is what errors call the file.
    ///
    /// If [`Host::resolve`](crate::Host::resolve) may leave by `longjmp`, use [`Self::link`] instead.
    pub fn load(&self, name: &str, text: impl Into<Vec<u8>>) -> Result<Initializers> {
        self.link(&Program::read(&self.engine(), [Source::new(name, text.into())])?)
    }

    /// Adds a program's functions and data: all of them, or after an error none. Every name that it
    /// imports must be found now. A weak definition yields to an entry that the module already has.
    pub fn link(&self, program: &Program) -> Result<Initializers> {
        self.0.core.counters.add_time(Counter::ParseNs, program.take_parse_time());
        self.ask_for_imports(program)?;
        let foreign_thread_locals = self.import_thread_locals(program)?;

        let mut linked = self.0.linked.lock();
        let mut link = Link {
            module: self,
            program,
            public: FxHashMap::default(),
            private: foreign_thread_locals,
            functions: Vec::new(),
            data: data::Segments::default(),
            data_share: Share::new(&self.0.core, Limit::DataBytes),
        };
        link.define_all()?;
        link.fill_data()?;
        let initializers = link.initializers()?;
        link.publish(&mut linked);
        Ok(initializers)
    }

    /// The host may never return, so nothing here has a destructor.
    fn ask_for_imports(&self, program: &Program) -> Result<()> {
        for unit in &program.units {
            for import in &unit.imports {
                let is_sought = !import.thread_local && self.is_foreign(program, import);
                if is_sought && !self.ask(&import.name) && !import.weak {
                    return Err(Error::undefined(&import.name).at(&unit.source, import.origin));
                }
            }
        }
        Ok(())
    }

    /// For each file, the thread-locals that it takes from shared libraries.
    fn import_thread_locals(&self, program: &Program) -> Result<Vec<FxHashMap<Name, Item>>> {
        let import = |unit: &Unit, import: &Import| {
            let name = import.name.clone();
            if !self.0.options.process_symbols || fettle_runtime::find_symbol(&name).is_none() {
                return Err(Error::undefined(&name).at(&unit.source, import.origin));
            }
            let variable = ThreadLocal::imported(move || fettle_runtime::find_symbol(&name));
            Ok((import.name.clone(), Item::ThreadLocal(Arc::new(variable))))
        };
        let of_unit = |unit: &Unit| {
            let foreign = unit.imports.iter().filter(|i| i.thread_local && self.is_foreign(program, i));
            foreign.map(|foreign| import(unit, foreign)).collect()
        };
        program.units.iter().map(of_unit).collect()
    }

    fn is_foreign(&self, program: &Program, import: &Import) -> bool {
        program.export(&import.name).is_none() && self.find(&import.name).is_none()
    }
}

/// A link in progress. Files are known by their index in the program.
struct Link<'a> {
    module: &'a Module,
    program: &'a Program,
    public: FxHashMap<Name, Item>,
    private: Vec<FxHashMap<Name, Item>>,
    functions: Vec<(usize, &'a FunctionDefinition, Arc<Record>)>,
    data: data::Segments<'a>,
    data_share: Share,
}

impl<'a> Link<'a> {
    fn define_all(&mut self) -> Result<()> {
        let (units, limits) = (&self.program.units, &self.module.0.core.config.limits);
        // An alias names its own file's definition, even one that another file's hides.
        let mut aliased: FxHashMap<(usize, &str), Option<Item>> = FxHashMap::default();
        let mut needed_data = Vec::new();
        for (index, unit) in units.iter().enumerate() {
            aliased.extend(unit.aliases.iter().map(|alias| ((index, &*alias.target), None)));
            for function in &unit.functions {
                let is_chosen = self.is_chosen(index, &function.name, function.linkage)?;
                if is_chosen || aliased.contains_key(&(index, &*function.name)) {
                    let record = Record::new(
                        self.module,
                        function.name.clone(),
                        function.signature.clone(),
                        Kind::Plain,
                    )
                    .map_err(|error| error.at(&unit.source, function.origin))?;
                    let item = Item::Function(Arc::clone(&record));
                    aliased.entry((index, &function.name)).and_modify(|target| *target = Some(item.clone()));
                    self.functions.push((index, function, record));
                    if is_chosen {
                        self.name(index, &function.name, function.linkage, item);
                    }
                }
            }
            for data in &unit.data {
                let is_chosen = self.is_chosen(index, &data.name, data.linkage)?;
                if is_chosen || aliased.contains_key(&(index, &*data.name)) {
                    let taken = limits
                        .check_name(&data.name)
                        .and_then(|()| self.data_share.grow(data.size, &data.name));
                    taken.map_err(|error| error.at(&unit.source, data.origin))?;
                    needed_data.push((index, data, is_chosen));
                }
            }
        }
        let items = self.data.place(units, needed_data.iter().map(|&(index, data, _)| (index, data)))?;
        for ((index, data, is_chosen), item) in needed_data.into_iter().zip(items) {
            aliased.entry((index, &data.name)).and_modify(|target| *target = Some(item.clone()));
            if is_chosen {
                self.name(index, &data.name, data.linkage, item);
            }
        }
        for (index, unit) in units.iter().enumerate() {
            for alias in &unit.aliases {
                if self.is_chosen(index, &alias.name, alias.linkage)? {
                    let item = limits
                        .check_name(&alias.name)
                        .and_then(|()| offset_item(aliased[&(index, &*alias.target)].as_ref(), alias));
                    let item = item.map_err(|error| error.at(&unit.source, alias.origin))?;
                    self.name(index, &alias.name, alias.linkage, item);
                }
            }
        }
        (0..units.len()).try_for_each(|index| self.check_imports(index))
    }

    /// Whether a name, as its own file uses it, means that file's definition.
    fn is_chosen(&self, unit: usize, name: &str, linkage: Linkage) -> Result<bool> {
        if linkage == Linkage::Private {
            return Ok(true);
        }
        match self.program.export(name).filter(|export| export.unit == unit) {
            Some(_) if self.module.entry(name).is_none() => Ok(true),
            Some(export) if !export.is_weak => {
                Err(Error::duplicate(name).at(&self.program.units[unit].source, export.origin))
            }
            _ => Ok(false),
        }
    }

    fn name(&mut self, unit: usize, name: &Name, linkage: Linkage, item: Item) {
        let names = if linkage == Linkage::Private { &mut self.private[unit] } else { &mut self.public };
        names.insert(name.clone(), item);
    }

    fn find(&self, unit: usize, name: &str) -> Option<Item> {
        self.private[unit]
            .get(name)
            .or_else(|| self.public.get(name))
            .cloned()
            .or_else(|| self.module.find(name))
    }

    /// Gives the weak imports that nothing defines a null address, and checks the kind of the others.
    fn check_imports(&mut self, index: usize) -> Result<()> {
        let unit = &self.program.units[index];
        for Import { name, weak, thread_local, origin } in &unit.imports {
            let error = match self.find(index, name) {
                None if *weak => {
                    self.name(index, name, Linkage::Private, Item::Address(0));
                    continue;
                }
                None => Error::undefined(name),
                Some(item) if matches!(item, Item::ThreadLocal(_)) == *thread_local => continue,
                Some(_) => {
                    let (here, there) = if *thread_local { ("is", "is not") } else { ("is not", "is") };
                    let message = format!("{name:?} {here} thread-local here, and its definition {there}");
                    Error::new(ErrorKind::Invalid, message)
                }
            };
            return Err(error.at(&unit.source, *origin));
        }
        Ok(())
    }

    fn fill_data(&mut self) -> Result<()> {
        let mut data = std::mem::take(&mut self.data);
        data.fill(&self.program.units, |unit, name| self.find(unit, name))?;
        self.data = data;
        Ok(())
    }

    fn initializers(&mut self) -> Result<Initializers> {
        let mut in_order = |list: fn(&Unit) -> &[Initializer]| {
            let units = self.program.units.iter().enumerate();
            let mut all: Vec<_> =
                units.flat_map(|(i, unit)| list(unit).iter().map(move |each| (i, each))).collect();
            sort_by_word(&mut all, |(_, initializer)| initializer.priority.into());
            let address = |(unit, Initializer { function, .. }): (usize, &Initializer)| {
                let item = self.find(unit, function);
                self.data.refer_to(item, function)
            };
            all.into_iter().map(address).collect::<Result<Vec<_>>>()
        };
        let (constructors, mut destructors) = (in_order(|u| &u.constructors)?, in_order(|u| &u.destructors)?);
        destructors.reverse();
        Ok(Initializers { constructors, destructors })
    }

    fn publish(self, linked: &mut Linked) {
        let core = &self.module.0.core;
        let scope = |(unit, private): (&Unit, _)| Arc::new(Scope { source: unit.source.clone(), private });
        let scopes: Vec<_> = self.program.units.iter().zip(self.private).map(scope).collect();
        core.counters.add(Counter::Functions, self.functions.len());
        for (unit, FunctionDefinition { body, origin, .. }, record) in self.functions {
            let definition = Definition::new(
                self.module,
                &record,
                body.clone(),
                Some((Arc::clone(&scopes[unit]), *origin)),
            );
            record.state.lock().advance(&self.module.0, Stage::Defined(definition));
            linked.functions.push(record);
        }
        let data_bytes = self.data.hand_over(linked);
        linked.data_shares.push(self.data_share);
        let text_bytes: usize = scopes.iter().map(|scope| scope.source.bytes().len()).sum();
        core.counters.add(Counter::LiveDataBytes, data_bytes);
        self.module.0.weight.adjust(core, (data_bytes + text_bytes).cast_signed());
        for (name, item) in self.public {
            self.module.0.entries.insert(name, item);
        }
    }
}

fn offset_item(target: Option<&Item>, alias: &Alias) -> Result<Item> {
    match target.ok_or_else(|| Error::undefined(&alias.target))? {
        whole if alias.offset == 0 => Ok(whole.clone()),
        Item::Address(address) | Item::Constant { address, .. } => {
            Ok(Item::Address(address.wrapping_add_signed(alias.offset as isize)))
        }
        _ => Err(Error::new(ErrorKind::Invalid, "an alias cannot point into a function or a thread-local")),
    }
}
