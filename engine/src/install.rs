//! Turns a compiled function's relocations into addresses, and hands it to the run time.

use fettle_codegen::{
    CompiledFunction, Entity, ExceptionTable, Relocation, RelocationKind, RelocationTarget,
};
use fettle_runtime::{Code, Handler, Image, Link, Target, Tripwire};

use crate::record::Bound;
use crate::symbols::Item;
use crate::tiering::Profile;
use crate::{Error, ErrorKind, Function, Result, debug, ir};

// Neither crate knows the other, so it falls to the engine to see that they agree.
const _: () = {
    let (compiler, [size, site, exception, tag]) =
        (fettle_codegen::SJLJ_CONTEXT, fettle_runtime::SJLJ_CONTEXT);
    assert!(compiler.size as usize == size && compiler.site as usize == site);
    assert!(compiler.exception as usize == exception && compiler.tag as usize == tag);
};

/// Code that counts needs a `profile`.
pub(crate) fn install(
    function: &Function,
    bound: &Bound,
    compiled: &CompiledFunction,
    profile: Option<&Profile>,
) -> Result<Code> {
    let linker = Linker { function, body: &bound.body, referents: &bound.referents, profile };
    let links = compiled.relocations.iter().map(|relocation| linker.link(relocation));
    let links = links.collect::<Result<Vec<_>>>()?;
    let handler = compiled.exceptions.map(|table| linker.handler(table)).transpose()?;
    let image = Image { bytes: &compiled.bytes, cfi: &compiled.cfi, handler, links: &links };
    let code = function.core().space.install(&image).map_err(Error::system)?;
    debug::announce_code(function.core(), function.name(), bound, compiled, &code);
    Ok(code)
}

struct Linker<'a> {
    function: &'a Function,
    body: &'a ir::Body,
    referents: &'a [Item],
    profile: Option<&'a Profile>,
}

impl<'a> Linker<'a> {
    fn link(&self, &Relocation { offset, kind, target }: &Relocation) -> Result<Link<'a>> {
        let target = match (kind, target) {
            (RelocationKind::Absolute8(addend), _) => {
                Target::Word((self.word(target)? as u64).wrapping_add_signed(addend))
            }
            (RelocationKind::Call, RelocationTarget::Symbol(symbol)) => match &self.referents[symbol.index()]
            {
                // Another engine patches only its own code.
                Item::Function(callee) if callee.stub().belongs_to(&self.function.core().space) => {
                    Target::Stub(callee.stub())
                }
                _ => Target::Call(self.word(target)?),
            },
            (RelocationKind::Call, _) => Target::Call(self.word(target)?),
            (RelocationKind::CheckPoint(jump), _) => Target::CheckPoint(self.tripwire(target)?, jump),
        };
        Ok(Link { offset, target })
    }

    fn tripwire(&self, target: RelocationTarget) -> Result<&'a Tripwire> {
        if let RelocationTarget::Symbol(symbol) = target
            && let Item::Assumption(assumption) = &self.referents[symbol.index()]
            && assumption.0.wire.belongs_to(&self.function.core().space)
        {
            return Ok(&assumption.0.wire);
        }
        let message =
            format!("function {:?} depends on an assumption of another engine", self.function.name());
        Err(Error::new(ErrorKind::Invalid, message))
    }

    fn handler(&self, table: ExceptionTable) -> Result<Handler> {
        Ok(Handler { personality: self.word(table.personality)?, lsda_offset: table.lsda })
    }

    fn word(&self, target: RelocationTarget) -> Result<usize> {
        let misuse = |symbol, complaint| {
            let (name, user) = (self.body.symbol_name(symbol), self.function.name());
            Error::new(ErrorKind::Invalid, format_args!("in function {user:?}: {name:?} {complaint}"))
        };
        let profile = || self.profile.expect("code that counts has a profile");
        match target {
            RelocationTarget::Symbol(symbol) => match &self.referents[symbol.index()] {
                // A check point that is not patched tests this.
                Item::Assumption(assumption) => Ok(assumption.0.wire.flag()),
                item => {
                    item.address().ok_or_else(|| misuse(symbol, "is a thread-local, and has no one address"))
                }
            },
            RelocationTarget::ThreadLocal(symbol) => match &self.referents[symbol.index()] {
                Item::ThreadLocal(variable) => Ok(variable.word()),
                _ => Err(misuse(symbol, "is not a thread-local")),
            },
            RelocationTarget::Helper(helper) => {
                self.function.core().helpers.address(helper).ok_or_else(|| Error::undefined(helper.name()))
            }
            RelocationTarget::Thunk(thunk) => self.function.core().thunk_address(thunk),
            RelocationTarget::Owner => Ok(self.function.record.id()),
            RelocationTarget::InlinedOwner(symbol) => match &self.referents[symbol.index()] {
                Item::Function(callee) => Ok(callee.id()),
                _ => Err(misuse(symbol, "is not a function")),
            },
            RelocationTarget::Profile => Ok(profile().id()),
            RelocationTarget::Counters => Ok(profile().counters_address()),
            RelocationTarget::HotEntry => Ok(profile().hot_entry_address()),
        }
    }
}
