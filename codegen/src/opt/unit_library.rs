//! The optimiser's view of files that are not linked into a module, for tools that only compile.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::{Library, Linked, Referent, is_candidate};
use crate::ir::interpret::records_name;
use crate::ir::{DataDefinition, Function, FunctionDefinition, Linkage, Name, SITES_SYMBOL, Unit};

/// Supplies the bodies and constants of some units.
#[derive(Debug)]
pub struct UnitLibrary<'a> {
    /// By referent.
    definitions: Vec<(Name, Definition<'a>)>,
    private: Vec<FxHashMap<Name, Referent>>,
    public: FxHashMap<Name, Referent>,
    read: FxHashMap<Referent, Option<Linked>>,
    prepared: FxHashMap<Referent, Linked>,
    parse_time: Duration,
    /// The name of an assumption that is to count as invalid.
    pub invalid: Option<Name>,
}

#[derive(Clone, Copy, Debug)]
enum Definition<'a> {
    Function(usize, &'a FunctionDefinition),
    Data(&'a DataDefinition),
    Unknown,
}

impl<'a> UnitLibrary<'a> {
    /// A library that has read no body yet. `exporter` gives the index of the unit whose definition a public name has.
    pub fn new(units: &'a [Unit], exporter: impl Fn(&str) -> Option<usize>) -> Self {
        let (mut definitions, mut public) = (Vec::new(), FxHashMap::default());
        let mut private = vec![FxHashMap::default(); units.len()];
        for (index, unit) in units.iter().enumerate() {
            let functions =
                unit.functions.iter().map(|f| (&f.name, f.linkage, Definition::Function(index, f)));
            let data = unit.data.iter().map(|data| (&data.name, data.linkage, Definition::Data(data)));
            let aliases = unit.aliases.iter().map(|alias| (&alias.name, alias.linkage, Definition::Unknown));
            for (name, linkage, definition) in functions.chain(data).chain(aliases) {
                if linkage == Linkage::Private {
                    private[index].insert(name.clone(), definitions.len());
                } else if exporter(name) == Some(index) {
                    public.insert(name.clone(), definitions.len());
                }
                definitions.push((name.clone(), definition));
            }
        }
        let (read, prepared) = Default::default();
        Self { definitions, private, public, read, prepared, parse_time: Duration::ZERO, invalid: None }
    }

    /// Finds what the names mean in a body of the file with this index.
    pub fn link(&mut self, unit: usize, body: Arc<Function>) -> Linked {
        // Each body has sites of its own.
        let records = || records_name(body.name());
        let names =
            body.symbols().iter().map(|name| if **name == *SITES_SYMBOL { records() } else { name.clone() });
        let referent = |name: Name| match self.private[unit].get(&name) {
            Some(&referent) => referent,
            None => *self.public.entry(name).or_insert_with_key(|name| {
                self.definitions.push((name.clone(), Definition::Unknown));
                self.definitions.len() - 1
            }),
        };
        Linked { referents: names.map(referent).collect(), body }
    }

    /// The name that a referent stands for.
    pub fn name(&self, referent: Referent) -> &Name {
        &self.definitions[referent].0
    }

    /// Makes the next result independent of the earlier ones, which matter where functions call each other.
    pub fn forget_prepared_bodies(&mut self) {
        self.prepared.clear();
    }

    /// The time spent reading callees since this was last asked.
    pub fn take_parse_time(&mut self) -> Duration {
        std::mem::take(&mut self.parse_time)
    }
}

impl Library for UnitLibrary<'_> {
    fn body(&mut self, referent: Referent) -> Option<Linked> {
        let Definition::Function(unit, function) = self.definitions[referent].1 else { return None };
        if let Some(prepared) = self.prepared.get(&referent) {
            return Some(prepared.clone());
        }
        if !self.read.contains_key(&referent) {
            let start = Instant::now();
            let body = function.body.get().ok().filter(|body| is_candidate(body));
            self.parse_time += start.elapsed();
            let linked = body.map(|body| self.link(unit, body));
            self.read.insert(referent, linked);
        }
        self.read[&referent].clone()
    }

    fn keep(&mut self, referent: Referent, prepared: Linked) {
        self.prepared.insert(referent, prepared);
    }

    fn constant_bytes(&mut self, referent: Referent) -> Option<&[u8]> {
        let Definition::Data(data) = self.definitions[referent].1 else { return None };
        (!data.writable && !data.thread_local && data.relocations.is_empty()).then_some(&data.bytes)
    }

    fn is_invalid(&mut self, assumption: Referent) -> bool {
        self.invalid.as_ref() == Some(self.name(assumption))
    }
}
