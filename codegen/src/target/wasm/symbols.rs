//! What the names of a program mean. It is also the optimiser's view of the program.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Error, Origin};
use crate::Source;
use crate::entity::Entity;
use crate::ir::{Builder, Constant, DataDefinition, Initializer, Linkage, Name, Signature, Unit, text};
use crate::opt::{Library, Linked, Referent};

pub(super) struct Symbols<'a> {
    /// By referent.
    pub entries: Vec<Entry<'a>>,
    /// The public definitions, in the order of their files.
    pub exports: Vec<Referent>,
    public: FxHashMap<Name, Referent>,
    /// By file, all that it defines.
    own: Vec<FxHashMap<Name, (Referent, Linkage)>>,
    /// Whether `support.fet` has become the last of those files.
    has_support: bool,
    /// The bodies that the optimiser has prepared for inlining.
    prepared: FxHashMap<Referent, Linked>,
}

pub(super) struct Entry<'a> {
    pub name: Name,
    pub origin: Origin,
    pub definition: Definition<'a>,
}

#[derive(Clone)]
pub(super) enum Definition<'a> {
    Function(Linked),
    /// With the index of its file.
    Data(&'a DataDefinition, usize),
    /// A definition that is no alias, and an offset into it.
    Alias(Referent, i64),
    Undefined {
        is_weak: bool,
        /// The signature of some direct call, if there is one.
        called_as: Option<Signature>,
    },
}

const UNKNOWN: Definition<'_> = Definition::Undefined { is_weak: false, called_as: None };

impl<'a> Symbols<'a> {
    /// Reads every body. `exporter` gives the file whose definition a public name has.
    pub fn new(units: &'a [Unit], exporter: &dyn Fn(&str) -> Option<usize>) -> Result<Self, Error> {
        let (entries, exports, public, own, prepared) = Default::default();
        let mut symbols = Self { entries, exports, public, own, has_support: false, prepared };
        for (file, unit) in units.iter().enumerate() {
            symbols.declare(unit, &|name| exporter(name) == Some(file));
        }
        for (unit, import) in
            units.iter().flat_map(|unit| unit.imports.iter().map(move |import| (unit, import)))
        {
            let is_first = !symbols.public.contains_key(&import.name);
            let referent = symbols.public_referent(&import.name, Origin::new(unit, import.origin));
            if let Definition::Undefined { is_weak, .. } = &mut symbols.entries[referent].definition {
                *is_weak = import.weak && (is_first || *is_weak);
            }
        }
        for (file, unit) in units.iter().enumerate() {
            symbols.define_functions(file, unit)?;
            for data in &unit.data {
                symbols.define(file, &data.name, Definition::Data(data, file));
            }
            for alias in &unit.aliases {
                symbols.define(
                    file,
                    &alias.name,
                    Definition::Alias(symbols.own[file][&alias.target].0, alias.offset),
                );
            }
        }
        Ok(symbols)
    }

    fn declare(&mut self, unit: &Unit, is_exported: &dyn Fn(&str) -> bool) {
        let functions = unit.functions.iter().map(|it| (&it.name, it.linkage, it.origin));
        let data = unit.data.iter().map(|it| (&it.name, it.linkage, it.origin));
        let aliases = unit.aliases.iter().map(|it| (&it.name, it.linkage, it.origin));
        let mut own = FxHashMap::default();
        for (name, linkage, offset) in functions.chain(data).chain(aliases) {
            let referent = self.add(name, Origin::new(unit, offset), UNKNOWN);
            own.insert(name.clone(), (referent, linkage));
            if linkage != Linkage::Private && is_exported(name) {
                self.public.insert(name.clone(), referent);
                self.exports.push(referent);
            }
        }
        self.own.push(own);
    }

    fn add(&mut self, name: &Name, origin: Origin, definition: Definition<'a>) -> Referent {
        self.entries.push(Entry { name: name.clone(), origin, definition });
        self.entries.len() - 1
    }

    fn define(&mut self, file: usize, name: &str, definition: Definition<'a>) {
        self.entries[self.own[file][name].0].definition = definition;
    }

    fn define_functions(&mut self, file: usize, unit: &Unit) -> Result<(), Error> {
        for function in &unit.functions {
            let (body, origin) = (function.body.get()?, Origin::new(unit, function.origin));
            let referents = body.symbols().iter().map(|name| self.referent(file, name, &origin)).collect();
            let linked = Linked { body, referents };
            self.note_calls(&linked);
            self.define(file, &function.name, Definition::Function(linked));
        }
        Ok(())
    }

    /// An import says neither that it is a function nor of which type, but a call does.
    fn note_calls(&mut self, Linked { body, referents }: &Linked) {
        for call in &body.calls {
            if let Some(Constant::Symbol(symbol, 0)) =
                body.node(call.operands.of(&body.value_pool)[0]).constant()
                && let Definition::Undefined { called_as, .. } =
                    &mut self.entries[referents[symbol.index()]].definition
            {
                called_as.get_or_insert_with(|| call.signature.clone());
            }
        }
    }

    /// What a name means in a file. `origin` is where it is used.
    pub fn referent(&mut self, file: usize, name: &Name, origin: &Origin) -> Referent {
        match self.own[file].get(name) {
            Some(&(referent, Linkage::Private)) => referent,
            _ => self.public_referent(name, origin.clone()),
        }
    }

    fn public_referent(&mut self, name: &Name, origin: Origin) -> Referent {
        let referent = self.public.get(name).copied().unwrap_or_else(|| self.add(name, origin, UNKNOWN));
        self.public.insert(name.clone(), referent);
        referent
    }

    /// The public function of a name, or else the first private one.
    pub fn function_named(&self, name: &str) -> Option<Referent> {
        let private = self.own.iter().filter_map(|own| Some(own.get(name)?.0));
        let mut candidates = self.public.get(name).copied().into_iter().chain(private);
        candidates.find(|&referent| matches!(self.entries[referent].definition, Definition::Function(_)))
    }

    /// The definition behind an alias, and the offset into it.
    pub fn resolve(&self, referent: Referent) -> (Referent, i64) {
        match self.entries[referent].definition {
            Definition::Alias(target, offset) => (target, offset),
            _ => (referent, 0),
        }
    }

    /// A routine of `support.fet`, which is read at the first need.
    pub fn support_routine(&mut self, name: &str) -> Referent {
        let file = self.own.len() - usize::from(self.has_support);
        if !std::mem::replace(&mut self.has_support, true) {
            let unit = text::parse(Source::new("", include_str!("support.fet"))).expect("the text is valid");
            self.declare(&unit, &|_| false);
            self.define_functions(file, &unit).expect("its bodies are read");
        }
        self.own[file][name].0
    }

    /// Exports a function that calls constructors or destructors in order, if there are any.
    pub fn export_initializers(&mut self, name: &str, initializers: &[(usize, &Initializer)]) {
        if initializers.is_empty() {
            return;
        }
        let (mut b, mut referents) = (Builder::new(name, Signature::new(&[], &[])), Vec::new());
        for &(file, initializer) in initializers {
            let referent = self.referent(file, &initializer.function, &Origin::none());
            // C lets them have the parameters of `main`.
            let signature = match &self.entries[self.resolve(referent).0].definition {
                Definition::Function(linked) => linked.body.signature().clone(),
                _ => Signature::new(&[], &[]),
            };
            let zeros: Vec<_> = signature.params().iter().map(|param| b.bits(param.ty(), 0)).collect();
            // Several files may have one private name, so each call gets a symbol of its own.
            let callee = b.address_of(&referents.len().to_string());
            referents.push(referent);
            b.call(callee, &signature, &zeros);
        }
        b.ret(&[]);
        let body = Arc::new(b.finish().expect("the calls match their signatures"));
        let linked = Linked { body, referents: referents.into() };
        let referent = self.add(&name.into(), Origin::none(), Definition::Function(linked));
        self.exports.push(referent);
    }
}

impl Library for Symbols<'_> {
    fn body(&mut self, function: Referent) -> Option<Linked> {
        let Definition::Function(linked) = &self.entries[function].definition else { return None };
        Some(self.prepared.get(&function).unwrap_or(linked).clone())
    }

    fn keep(&mut self, function: Referent, prepared: Linked) {
        self.prepared.insert(function, prepared);
    }

    fn constant_bytes(&mut self, data: Referent) -> Option<&[u8]> {
        let Definition::Data(data, _) = self.entries[data].definition else { return None };
        (!data.writable && !data.thread_local && data.relocations.is_empty()).then_some(&data.bytes)
    }
}
