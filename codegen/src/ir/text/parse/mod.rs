//! Reads a file's declarations, then its function bodies, which may so refer to any of them.

mod body;
mod control;
mod data;
mod instruction;
mod lexer;
mod literal;
mod operand;
mod signature;
mod speculation;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::lexer::{Kind, Lexer, Result, Token};
use super::{DEFAULT_PRIORITY, VERSION};
use crate::ir::{
    Alias, Body, Convention, FunctionDefinition, Import, Initializer, InnerZeros, Linkage, Name, Param,
    Signature, Unit,
};
use crate::{Architecture, ReadError, Source};

/// Whether a file is meant as `.fet` text rather than as LLVM's. It need not be valid.
pub fn is_fet(source: &Source) -> bool {
    // A file that lacks its version line gets the message that says so.
    let openers = ["fettle", "function", "data", "import", "private", "weak"];
    Lexer::new(source).is_ok_and(|lexer| openers.iter().any(|word| lexer.is(word)))
}

/// Reads and verifies a `.fet` file.
pub fn parse(source: Source) -> Result<Unit> {
    parse_within(source, usize::MAX).map_err(ReadError::into_inner)
}

/// As [`parse`], and stops at once where the file defines more functions than this.
pub fn parse_within(source: Source, most_functions: usize) -> std::result::Result<Unit, ReadError> {
    let mut parser = FileParser {
        lexer: Lexer::new(&source)?,
        unit: Unit::new(source.clone()),
        globals: Globals::default(),
        references: Vec::new(),
        headers: Vec::new(),
        signatures: FxHashSet::default(),
        zeros: InnerZeros::default(),
    };
    parser.version()?;
    while parser.lexer.token.kind != Kind::End {
        parser.declaration()?;
        if let Some(excess) = parser.headers.get(most_functions) {
            return Err(ReadError::too_many_functions(&source, excess.origin, most_functions));
        }
        parser.lexer.end_line()?;
    }
    Ok(parser.finish()?)
}

/// What the file says of a name.
#[derive(Clone)]
struct Global {
    kind: GlobalKind,
    thread_local: bool,
    signature: Option<Signature>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum GlobalKind {
    Function,
    Data,
    Alias,
    Import,
}

#[derive(Default)]
struct Globals(FxHashMap<Name, Global>);

impl Globals {
    fn find<'a>(&self, lexer: &Lexer<'a>, token: Token<'a>) -> Result<(&Name, &Global)> {
        self.0.get_key_value(&lexer.name(token)?).ok_or_else(|| {
            lexer.error(token.offset, format!("{token} is neither defined nor imported in this file"))
        })
    }

    /// Finds a name that has one address, as a thread-local does not.
    fn addressable<'a>(&self, lexer: &Lexer<'a>, token: Token<'a>) -> Result<(&Name, &Global)> {
        let (name, global) = self.find(lexer, token)?;
        if global.thread_local {
            let message = format!("{token} is a thread-local, whose address only `thread_local` gives");
            return Err(lexer.error(token.offset, message));
        }
        Ok((name, global))
    }
}

/// A use of a name outside any function, to be checked when all names are known.
#[derive(Clone, Copy)]
enum Reference<'a> {
    Address(Token<'a>),
    Initializer(Token<'a>),
    AliasTarget(Token<'a>, usize),
}

/// A function whose body has only been skipped.
struct Header<'a> {
    name: Name,
    linkage: Linkage,
    signature: Signature,
    params: Box<[Token<'a>]>,
    origin: usize,
    body: Lexer<'a>,
    /// About how many names its lines define.
    names: usize,
}

struct FileParser<'a> {
    lexer: Lexer<'a>,
    unit: Unit,
    globals: Globals,
    references: Vec<Reference<'a>>,
    headers: Vec<Header<'a>>,
    /// Functions that are alike share one, to save memory.
    signatures: FxHashSet<Signature>,
    zeros: InnerZeros,
}

impl<'a> FileParser<'a> {
    fn version(&mut self) -> Result<()> {
        if !self.lexer.eat("fettle")? {
            return Err(self.lexer.expected(&format!("`fettle {VERSION}`, which opens every file")));
        }
        let offset = self.lexer.token.offset;
        let version: u64 = self.lexer.integer("a version")?;
        if !(1..=VERSION).contains(&version) {
            let message = format!("the file has version {version}, and this release reads version {VERSION}");
            return Err(self.lexer.error(offset, message));
        }
        self.lexer.end_line()?;
        if self.lexer.eat("architecture")? {
            let architecture =
                self.lexer.choice("an architecture", Architecture::ALL, Architecture::from_name)?;
            self.unit.architecture = Some(architecture);
            self.lexer.end_line()?;
        }
        Ok(())
    }

    fn declaration(&mut self) -> Result<()> {
        let linkage = match () {
            () if self.lexer.eat("private")? => Linkage::Private,
            () if self.lexer.eat("weak")? => Linkage::Weak,
            () => Linkage::Public,
        };
        let expected = match (self.lexer.token.text, linkage) {
            (b"function", _) => return self.function(linkage),
            (b"data", _) => return self.data(linkage),
            (b"alias", _) => return self.alias(linkage),
            (b"import", Linkage::Public | Linkage::Weak) => return self.import(linkage == Linkage::Weak),
            (b"constructor" | b"destructor", Linkage::Public) => return self.initializer(),
            (_, Linkage::Private) => "`function`, `data` or `alias`",
            (_, Linkage::Weak) => "`function`, `data`, `alias` or `import`",
            (_, Linkage::Public) => "`function`, `data`, `alias`, `import`, `constructor` or `destructor`",
        };
        Err(self.lexer.expected(expected))
    }

    /// Takes a declaration's keyword and name.
    fn declared_name(&mut self) -> Result<Token<'a>> {
        self.lexer.advance()?;
        self.lexer.global()
    }

    fn declare(&mut self, token: Token<'a>, global: Global) -> Result<Name> {
        let name = self.lexer.name(token)?;
        match self.globals.0.insert(name.clone(), global) {
            None => Ok(name),
            Some(_) => Err(self.lexer.error(token.offset, format!("{token} is already defined or imported"))),
        }
    }

    fn function(&mut self, linkage: Linkage) -> Result<()> {
        let token = self.declared_name()?;
        let mut params = Vec::new();
        let signature = self.lexer.signature(Some(&mut params))?;
        let signature = self.signatures.get(&signature).cloned().unwrap_or_else(|| {
            self.signatures.insert(signature.clone());
            signature
        });
        let global =
            Global { kind: GlobalKind::Function, thread_local: false, signature: Some(signature.clone()) };
        let name = self.declare(token, global)?;
        self.lexer.skip_newlines()?;
        let brace = self.lexer.token.offset;
        self.lexer.expect("{")?;
        let body = self.lexer;
        let names = body::skim(&mut self.lexer, token.offset, brace)?;
        let params = params.as_slice().into();
        self.headers.push(Header { name, linkage, signature, params, origin: token.offset, body, names });
        Ok(())
    }

    fn import(&mut self, weak: bool) -> Result<()> {
        let token = self.declared_name()?;
        let thread_local = self.lexer.eat("thread_local")?;
        let signature =
            (!thread_local && self.lexer.is("(")).then(|| self.lexer.signature(None)).transpose()?;
        let name = self.declare(token, Global { kind: GlobalKind::Import, thread_local, signature })?;
        self.unit.imports.push(Import { name, weak, thread_local, origin: token.offset });
        Ok(())
    }

    fn alias(&mut self, linkage: Linkage) -> Result<()> {
        let token = self.declared_name()?;
        let name =
            self.declare(token, Global { kind: GlobalKind::Alias, thread_local: false, signature: None })?;
        self.lexer.expect("=")?;
        let target = self.lexer.global()?;
        self.references.push(Reference::AliasTarget(target, self.unit.aliases.len()));
        let (target, offset) = (self.lexer.name(target)?, self.lexer.displacement()?);
        self.unit.aliases.push(Alias { name, linkage, target, offset, origin: token.offset });
        Ok(())
    }

    fn initializer(&mut self) -> Result<()> {
        let is_constructor = self.lexer.is("constructor");
        let token = self.declared_name()?;
        self.references.push(Reference::Initializer(token));
        let priority =
            if self.lexer.eat("priority")? { self.lexer.integer("a priority")? } else { DEFAULT_PRIORITY };
        let list = if is_constructor { &mut self.unit.constructors } else { &mut self.unit.destructors };
        list.push(Initializer { priority, function: self.lexer.name(token)? });
        Ok(())
    }

    /// Gives each alias what is known of its target.
    fn resolve_aliases(&mut self) -> Result<()> {
        for &reference in &self.references {
            let Reference::AliasTarget(token, index) = reference else { continue };
            let alias = &self.unit.aliases[index];
            let (_, target) = self.globals.find(&self.lexer, token)?;
            let fault = match target.kind {
                GlobalKind::Alias | GlobalKind::Import => "must be a function or data that this file defines",
                GlobalKind::Function if alias.offset != 0 => "is a function, so its alias takes no offset",
                GlobalKind::Function | GlobalKind::Data => {
                    self.globals
                        .0
                        .insert(alias.name.clone(), Global { kind: GlobalKind::Alias, ..target.clone() });
                    continue;
                }
            };
            return Err(self.lexer.error(token.offset, format!("{token} {fault}")));
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Unit> {
        self.resolve_aliases()?;
        for &reference in &self.references {
            let (Reference::Address(token) | Reference::Initializer(token)) = reference else { continue };
            let (_, global) = self.globals.addressable(&self.lexer, token)?;
            let fault = match (reference, &global.signature) {
                (Reference::Address(_), _) => continue,
                _ if global.kind == GlobalKind::Data => "is data, and cannot be run",
                (_, Some(signature)) if !suits_start_up(signature) => {
                    "must have the `c` convention and no struct, since the start-up code calls it"
                }
                _ => continue,
            };
            return Err(self.lexer.error(token.offset, format!("{token} {fault}")));
        }
        for header in self.headers {
            let body = Body::Ready(Arc::new(body::parse(&header, &self.globals)?));
            let Header { name, linkage, signature, origin, .. } = header;
            self.unit.functions.push(FunctionDefinition { name, linkage, signature, body, origin });
        }
        Ok(self.unit)
    }
}

/// Whether a caller that knows nothing of a function can call it without harm to its own stack or memory.
fn suits_start_up(signature: &Signature) -> bool {
    let takes_struct = signature.params().iter().any(|param| matches!(param, Param::Struct(_)));
    signature.convention() == Convention::C && signature.struct_result().is_none() && !takes_struct
}
