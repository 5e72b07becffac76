//! Reads everything outside function bodies, and makes the [`Unit`].

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::abi::Prototype;
use super::attributes::{self, AttributeGroups, Traits};
use super::data::{BlockAddresses, DataReader};
use super::intrinsics::Intrinsic;
use super::lexer::Lexer;
use super::metadata::Metadata;
use super::outline::{Outline, read_entity};
use super::target::Target;
use super::type_syntax::skip_address_space;
use super::types::{Ty, TypeTable, Types};
use super::{Fault, Parsed, bail, body, show};
use crate::ir::{
    Body, BodyReader, Function, FunctionDefinition, Import, Inlining, Linkage, Name, Signature, Unit,
};
use crate::{Architecture, Source, SourceError};

/// What reading a body needs to know. It does not change once the top level is read.
pub(super) struct Module {
    pub source: Source,
    pub target: Target,
    pub types: TypeTable,
    pub attribute_groups: AttributeGroups,
    pub metadata: Metadata,
    pub globals: Globals,
    pub block_addresses: BlockAddresses,
    definitions: Vec<Definition>,
}

/// A function, a variable or an alias.
pub(super) struct Global {
    /// The name by which it is linked.
    pub name: Name,
    pub thread_local: bool,
    pub traits: Traits,
    pub intrinsic: Option<&'static Intrinsic>,
    /// Of a function that is no intrinsic.
    pub interface: Option<Arc<Interface>>,
}

/// A prototype and its signature, made once for all the functions and calls that have it.
pub(super) struct Interface {
    pub prototype: Prototype,
    pub signature: Signature,
}

/// The globals, by their names in the text.
#[derive(Default)]
pub(super) struct Globals(FxHashMap<Name, Global>);

impl Globals {
    pub fn get(&self, name: &str) -> Option<&Global> {
        self.0.get(name)
    }

    /// Takes `@name`.
    pub fn parse(&self, lexer: &mut Lexer<'_>) -> Parsed<&Global> {
        let start = lexer.offset();
        let name = lexer.name(b'@')?;
        match self.get(&name) {
            None => bail!(start, "`@{name}` is not defined or declared"),
            Some(_) if name.starts_with("llvm.") => bail!(start, "`@{name}` has no address"),
            Some(global) => Ok(global),
        }
    }

    fn add(&mut self, name: &str, origin: usize) -> Parsed<&mut Global> {
        let key = Name::from(name);
        // A leading 1 asks for the rest of the name to be used exactly, as it always is here.
        let name = name.strip_prefix('\u{1}').map_or_else(|| key.clone(), Name::from);
        match self.0.entry(key) {
            Entry::Occupied(_) => bail!(origin, "`@{name}` is defined twice"),
            Entry::Vacant(entry) => Ok(entry.insert(Global {
                name,
                thread_local: false,
                traits: Traits::default(),
                intrinsic: None,
                interface: None,
            })),
        }
    }
}

/// A function that has a body.
pub(super) struct Definition {
    pub name: Name,
    pub interface: Arc<Interface>,
    pub inlining: Inlining,
    pub origin: usize,
    /// The offset of each parameter's name, if it has one.
    pub param_names: Box<[Option<usize>]>,
    /// The offset of the personality's name, if it has one.
    pub personality: Option<usize>,
    /// From the opening brace on.
    pub body: Range<usize>,
}

impl BodyReader for Module {
    fn read(&self, index: usize) -> Result<Function, SourceError> {
        body::read(self, &self.definitions[index]).map_err(|fault| fault.locate(&self.source))
    }
}

/// The words between `define` or `=` and the type, as far as they matter.
#[derive(Clone, Copy)]
pub(super) struct Prefix {
    pub linkage: Linkage,
    /// There is no initialiser.
    pub is_external: bool,
    /// There is a body or an initialiser, but only as a copy of one elsewhere.
    pub is_copy: bool,
    pub thread_local: bool,
}

impl Prefix {
    fn parse(lexer: &mut Lexer<'_>) -> Parsed<Self> {
        let mut prefix =
            Self { linkage: Linkage::Public, is_external: false, is_copy: false, thread_local: false };
        loop {
            skip_address_space(lexer)?;
            let word = lexer.peek_word();
            match word {
                b"private" | b"internal" => prefix.linkage = Linkage::Private,
                b"weak" | b"weak_odr" | b"linkonce" | b"linkonce_odr" | b"common" => {
                    prefix.linkage = Linkage::Weak
                }
                b"external" => prefix.is_external = true,
                b"extern_weak" => (prefix.linkage, prefix.is_external) = (Linkage::Weak, true),
                b"available_externally" => prefix.is_copy = true,
                b"thread_local" => prefix.thread_local = true,
                b"appending"
                | b"dso_local"
                | b"dso_preemptable"
                | b"default"
                | b"hidden"
                | b"protected"
                | b"dllimport"
                | b"dllexport"
                | b"unnamed_addr"
                | b"local_unnamed_addr"
                | b"externally_initialized" => {}
                _ => return Ok(prefix),
            }
            lexer.skip(word);
            if word == b"thread_local" && lexer.peek() == b'(' {
                lexer.skip_group()?;
            }
        }
    }

    pub fn import(self, name: Name, origin: usize) -> Import {
        Import { name, weak: self.linkage == Linkage::Weak, thread_local: self.thread_local, origin }
    }
}

pub(super) fn read(source: &Source, outline: &Outline, architecture: Architecture) -> Parsed<Unit> {
    let text = source.bytes();
    let mut target = Target::new(architecture);
    // The triple follows the layout, but makes the better message if both are foreign.
    for extent in outline.settings.iter().rev() {
        read_entity(text, extent, |lexer| target.read_setting(lexer))?;
    }
    let no_types = TypeTable::default();
    let mut reader = Reader {
        architecture,
        types: Types::new(&no_types, target.wide_int_align),
        attribute_groups: AttributeGroups::read(text, &outline.attribute_groups)?,
        metadata: Metadata::read(text, &outline.metadata)?,
        globals: Globals::default(),
        interfaces: FxHashMap::default(),
        definitions: Vec::new(),
        unit: Unit { architecture: Some(architecture), ..Unit::new(source.clone()) },
    };
    reader.read_types(text, &outline.types)?;
    reader.globals.0.reserve(outline.variables.len() + outline.functions.len());
    let variables: Vec<_> = outline
        .variables
        .iter()
        .map(|extent| reader.declare_variable(text, extent))
        .collect::<Parsed<_>>()?;
    for extent in &outline.functions {
        read_entity(text, extent, |lexer| reader.read_function(lexer, extent))?;
    }

    let Reader { mut types, attribute_groups, metadata, globals, definitions, mut unit, .. } = reader;
    let mut data = DataReader::new(&mut types, &globals, &metadata, &mut unit);
    for (name, prefix, rest, origin) in variables {
        read_entity(text, &rest, |lexer| data.read_variable(lexer, name, prefix, origin))?;
    }
    let block_addresses = data.finish(definitions.iter().map(|(definition, _)| &definition.name))?;

    let (definitions, linkages): (Vec<_>, Vec<_>) = definitions.into_iter().unzip();
    let (source, types) = (source.clone(), types.own);
    let module = Arc::new(Module {
        source,
        target,
        types,
        attribute_groups,
        metadata,
        globals,
        block_addresses,
        definitions,
    });
    let functions = module.definitions.iter().zip(linkages).enumerate();
    unit.functions.extend(functions.map(|(index, (definition, linkage))| FunctionDefinition {
        name: definition.name.clone(),
        linkage,
        signature: definition.interface.signature.clone(),
        body: Body::Deferred(module.clone(), index),
        origin: definition.origin,
    }));
    if module.globals.0.keys().any(|name| name.starts_with('\u{1}')) {
        drop_repeated_imports(&mut unit);
    }
    Ok(unit)
}

/// `@name` and `@"\01name"` are two globals of one module, but one symbol.
fn drop_repeated_imports(unit: &mut Unit) {
    let functions = unit.functions.iter().map(|function| &function.name);
    let others = unit.data.iter().map(|data| &data.name).chain(unit.aliases.iter().map(|alias| &alias.name));
    let mut seen: FxHashSet<Name> = functions.chain(others).cloned().collect();
    unit.imports.retain(|import| seen.insert(import.name.clone()));
}

struct Reader<'m> {
    architecture: Architecture,
    types: Types<'m>,
    attribute_groups: AttributeGroups,
    metadata: Metadata,
    globals: Globals,
    interfaces: FxHashMap<Prototype, Arc<Interface>>,
    definitions: Vec<(Definition, Linkage)>,
    unit: Unit,
}

impl Reader<'_> {
    fn read_types(&mut self, text: &[u8], extents: &[Range<usize>]) -> Parsed<()> {
        let name_of = |extent: &Range<usize>| Lexer::new(text, extent.start).name(b'%');
        for extent in extents {
            let name = name_of(extent)?;
            if self.types.unread.insert(name.as_ref().into(), Some(extent.clone())).is_some() {
                bail!(extent.start, "the type `%{name}` is defined twice");
            }
        }
        extents
            .iter()
            .try_for_each(|extent| self.types.named(text, &name_of(extent)?, extent.start, 0).map(drop))
    }

    /// Makes a variable or alias known. Gives the extent of what is left to read, and its origin.
    fn declare_variable(
        &mut self,
        text: &[u8],
        extent: &Range<usize>,
    ) -> Parsed<(Name, Prefix, Range<usize>, usize)> {
        let mut lexer = Lexer::new(text, extent.start);
        let global = self.globals.add(&lexer.name(b'@')?, extent.start)?;
        lexer.expect(b'=')?;
        let prefix = Prefix::parse(&mut lexer)?;
        global.thread_local = prefix.thread_local;
        Ok((global.name.clone(), prefix, lexer.offset()..extent.end, extent.start))
    }

    fn read_function(&mut self, lexer: &mut Lexer<'_>, extent: &Range<usize>) -> Parsed<()> {
        let has_body = lexer.word() == b"define";
        while lexer.peek() == b'!' {
            self.metadata.attachment(lexer)?;
        }
        let mut prefix = Prefix::parse(lexer)?;
        let convention = attributes::convention(lexer, self.architecture)?;
        let mode = attributes::passing_mode(lexer, &mut self.types)?;
        let result_start = lexer.offset();
        let result = self.types.parse(lexer)?;
        if result != Ty::VOID {
            self.types.check_value_type(result, result_start)?;
        }
        let result = attributes::passing(result, mode, &self.types, result_start)?;
        let (origin, name) = (lexer.offset(), lexer.name(b'@')?);
        let is_intrinsic = name.starts_with("llvm.");
        let mut prototype = Prototype::new(convention, result);
        let param_names = self.read_params(lexer, &mut prototype, is_intrinsic)?;
        let (traits, personality) = self.read_function_suffix(lexer, extent.end)?;
        if has_body && (is_intrinsic || traits.naked) {
            return Err(Fault::unsupported(origin, "defining an intrinsic or a `naked` function"));
        }

        // C lets a function that is always inlined have no definition but this copy.
        if prefix.is_copy && traits.inlining == Inlining::Always {
            (prefix.is_copy, prefix.linkage) = (false, Linkage::Private);
        }
        let interface = if is_intrinsic { None } else { Some(self.interface(prototype, origin)?) };
        let global = self.globals.add(&name, origin)?;
        (global.traits, global.interface) = (traits, interface.clone());
        global.intrinsic = Intrinsic::named(&name);
        let (name, body) = (global.name.clone(), lexer.offset()..extent.end);
        if has_body {
            lexer.expect(b'{')?;
            lexer.move_to(extent.end);
        }
        match interface {
            Some(interface) if has_body && !prefix.is_copy => {
                let definition = Definition {
                    name,
                    interface,
                    inlining: traits.inlining,
                    origin,
                    param_names: param_names.into(),
                    personality,
                    body,
                };
                self.definitions.push((definition, prefix.linkage));
            }
            Some(_) => self.unit.imports.push(prefix.import(name, origin)),
            None => {}
        }
        Ok(())
    }

    /// Gives the offset of each parameter's name.
    fn read_params(
        &mut self,
        lexer: &mut Lexer<'_>,
        prototype: &mut Prototype,
        is_intrinsic: bool,
    ) -> Parsed<Vec<Option<usize>>> {
        let mut names = Vec::new();
        lexer.expect(b'(')?;
        while lexer.next_item(b')', names.is_empty())? {
            if lexer.eat_word("...") {
                prototype.fixed = Some(names.len());
                lexer.expect(b')')?;
                break;
            }
            let ty =
                if is_intrinsic { self.types.parse(lexer)? } else { self.types.parse_value_type(lexer)? };
            prototype.params.push(attributes::parameter(lexer, &mut self.types, ty)?);
            let start = lexer.offset();
            names.push(if lexer.peek() == b'%' { lexer.local_name().map(|_| Some(start))? } else { None });
        }
        Ok(names)
    }

    /// Reads from the parameters to the body or `end`. Gives the offset of the personality's name.
    fn read_function_suffix(&mut self, lexer: &mut Lexer<'_>, end: usize) -> Parsed<(Traits, Option<usize>)> {
        let (mut traits, mut personality) = (Traits::default(), None);
        loop {
            skip_address_space(lexer)?;
            let (start, word) = (lexer.offset(), lexer.peek_word());
            match word {
                _ if start >= end => break,
                b"unnamed_addr" | b"local_unnamed_addr" => lexer.skip(word),
                b"personality" => {
                    lexer.skip(word);
                    self.types.parse(lexer)?;
                    personality = Some(lexer.offset());
                    lexer.name(b'@')?;
                }
                b"prefix" | b"prologue" | b"gc" => {
                    return Err(Fault::unsupported(start, format_args!("a function with `{}`", show(word))));
                }
                [] if lexer.peek() == b'!' => drop(self.metadata.attachment(lexer)?),
                _ if Placement::default().parse_item(lexer)? => {}
                _ => traits |= self.attribute_groups.parse(lexer)?,
            }
            if lexer.offset() == start {
                break;
            }
        }
        Ok((traits, personality))
    }

    fn interface(&mut self, prototype: Prototype, origin: usize) -> Parsed<Arc<Interface>> {
        if let Some(interface) = self.interfaces.get(&prototype) {
            return Ok(interface.clone());
        }
        let signature =
            prototype.signature(&self.types, self.architecture).map_err(|cause| Fault::new(origin, cause))?;
        let interface = Arc::new(Interface { prototype: prototype.clone(), signature });
        self.interfaces.insert(prototype, interface.clone());
        Ok(interface)
    }
}

/// Where an object file would put a function or variable.
#[derive(Default)]
pub(super) struct Placement<'s> {
    pub section: &'s [u8],
    pub align: Option<u64>,
}

impl<'s> Placement<'s> {
    /// Takes one property, if one comes next.
    pub fn parse_item(&mut self, lexer: &mut Lexer<'s>) -> Parsed<bool> {
        if lexer.eat_word("align") {
            self.align = Some(attributes::alignment(lexer)?);
        } else if lexer.eat_word("section") {
            self.section = lexer.raw_string()?;
        } else if lexer.eat_word("partition") || lexer.eat_word("code_model") {
            lexer.raw_string()?;
        } else if lexer.eat_word("comdat") {
            if lexer.peek() == b'(' {
                lexer.skip_group()?;
            }
        } else {
            return Ok(lexer.eat_word("no_sanitize_address") || lexer.eat_word("no_sanitize_hwaddress"));
        }
        Ok(true)
    }
}
