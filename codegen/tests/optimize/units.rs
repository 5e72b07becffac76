//! Optimises whole units, with no engine.

use std::collections::HashMap;
use std::sync::Arc;

use fettle_codegen::ir::interpret::records_name;
use fettle_codegen::ir::{Body, Function, Name, SITES_SYMBOL, Unit};
use fettle_codegen::opt::{Library, Linked, Referent, Request, optimize};
use fettle_codegen::{Pass, Trace};

/// A unit's functions, in which a name always means the same thing, and the assumption `@invalid` is so.
#[derive(Default)]
struct UnitLibrary {
    referents: HashMap<Name, Referent>,
    names: Vec<Name>,
    bodies: HashMap<Referent, Linked>,
    constants: HashMap<Referent, Vec<u8>>,
}

impl UnitLibrary {
    fn new(unit: &Unit) -> Self {
        let mut library = Self::default();
        for definition in &unit.functions {
            let (referent, linked) =
                (library.referent(&definition.name), library.link(definition.body.get().unwrap()));
            library.bodies.insert(referent, linked);
        }
        let constants = unit
            .data
            .iter()
            .filter(|data| !data.writable && !data.thread_local && data.relocations.is_empty());
        for data in constants {
            let referent = library.referent(&data.name);
            library.constants.insert(referent, data.bytes.clone());
        }
        library
    }

    fn referent(&mut self, name: &Name) -> Referent {
        *self.referents.entry(name.clone()).or_insert_with(|| {
            self.names.push(name.clone());
            self.names.len() - 1
        })
    }

    fn link(&mut self, body: Arc<Function>) -> Linked {
        let records = records_name(body.name());
        let names = body.symbols().iter().map(|name| if **name == *SITES_SYMBOL { &records } else { name });
        Linked { referents: names.map(|name| self.referent(name)).collect(), body }
    }
}

impl Library for UnitLibrary {
    fn body(&mut self, function: Referent) -> Option<Linked> {
        self.bodies.get(&function).cloned()
    }

    fn keep(&mut self, function: Referent, prepared: Linked) {
        self.bodies.insert(function, prepared);
    }

    fn constant_bytes(&mut self, data: Referent) -> Option<&[u8]> {
        self.constants.get(&data).map(Vec::as_slice)
    }

    fn is_invalid(&mut self, assumption: Referent) -> bool {
        &*self.names[assumption] == "invalid"
    }
}

/// The unit with each body replaced.
pub fn mapped(unit: &Unit, mut map: impl FnMut(Arc<Function>) -> Arc<Function>) -> Unit {
    let mut unit = unit.clone();
    for definition in &mut unit.functions {
        definition.body = Body::Ready(map(definition.body.get().unwrap()));
    }
    unit
}

/// The unit after these passes, or after all. Each pass's output is verified.
pub fn optimized(unit: &Unit, passes: Option<&[Pass]>) -> Unit {
    let mut library = UnitLibrary::new(unit);
    mapped(unit, |body| {
        let (linked, mut trace) = (library.link(body), Trace { verify_passes: true, ..Trace::default() });
        let outcome = optimize(&linked, Request { passes, ..Request::default() }, &mut library, &mut trace);
        let Linked { body, referents } = outcome.unwrap_or_else(|error| panic!("{}{error}", linked.body));
        let names = referents.iter().map(|&referent| library.names[referent].clone());
        Arc::new(Arc::unwrap_or_clone(body).with_symbols(names))
    })
}
