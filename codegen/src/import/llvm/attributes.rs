//! Attributes of functions, parameters and results. Few change the code; the rest are promises.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::abi::{Mode, Passing};
use super::lexer::Lexer;
use super::outline::read_entity;
use super::types::{Ty, Types};
use super::{Fault, Parsed, bail, show};
use crate::Architecture;
use crate::ir::limits::{MAX_ALIGN, MAX_SLOT_BYTES};
use crate::ir::{Convention, Inlining};

/// What matters about a function or a call.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    pub cold: bool,
    pub returns_twice: bool,
    pub naked: bool,
    pub inlining: Inlining,
}

impl std::ops::BitOrAssign for Traits {
    fn bitor_assign(&mut self, other: Self) {
        self.cold |= other.cold;
        self.returns_twice |= other.returns_twice;
        self.naked |= other.naked;
        if other.inlining != Inlining::Auto && self.inlining != Inlining::Never {
            self.inlining = other.inlining;
        }
    }
}

/// Those that may be written after a function's parameters. A group may have any, since new ones keep
/// coming; here an unknown word is rather a mistake, or the next instruction.
const FUNCTION_ATTRIBUTES: &str = "\
    alignstack allockind allocsize alwaysinline argmemonly builtin cold convergent \
    disable_sanitizer_instrumentation fn_ret_thunk_extern hot inaccessiblemem_or_argmemonly \
    inaccessiblememonly inlinehint jumptable memory minsize mustprogress naked nobuiltin nocallback \
    nocf_check noduplicate nofree noimplicitfloat noinline nomerge nonlazybind noprofile norecurse \
    noredzone noreturn nosanitize_bounds nosanitize_coverage nosync nounwind null_pointer_is_valid \
    optdebug optforfuzzing optnone optsize readnone readonly returns_twice safestack sanitize_address \
    sanitize_hwaddress sanitize_memory sanitize_thread shadowcallstack skipprofile speculatable \
    speculative_load_hardening ssp sspreq sspstrong strictfp uwtable vscale_range willreturn writeonly";

/// A module's `attributes #N = { ... }`.
#[derive(Default)]
pub(super) struct AttributeGroups(FxHashMap<u64, Traits>);

impl AttributeGroups {
    pub fn read(text: &[u8], extents: &[Range<usize>]) -> Parsed<Self> {
        let mut groups = Self::default();
        for extent in extents {
            read_entity(text, extent, |lexer| {
                lexer.expect_word("attributes")?;
                lexer.expect(b'#')?;
                let traits = groups.0.entry(lexer.number()?).or_default();
                lexer.expect(b'=')?;
                lexer.expect(b'{')?;
                while !lexer.eat(b'}') {
                    *traits |= function_attribute(lexer)?;
                }
                Ok(())
            })?;
        }
        Ok(groups)
    }

    /// Takes the attributes that follow a function's parameters or a call's arguments.
    pub fn parse(&self, lexer: &mut Lexer<'_>) -> Parsed<Traits> {
        let mut traits = Traits::default();
        loop {
            let start = lexer.offset();
            let is_known = |word| FUNCTION_ATTRIBUTES.split(' ').any(|known| known.as_bytes() == word);
            traits |= match lexer.peek() {
                b'#' if lexer.byte(start + 1).is_ascii_digit() => {
                    lexer.expect(b'#')?;
                    let id = lexer.number()?;
                    let undefined =
                        || Fault::new(start, format!("the attribute group `#{id}` is not defined"));
                    *self.0.get(&id).ok_or_else(undefined)?
                }
                b'"' | b'a'..=b'z' if lexer.at_line_start() => return Ok(traits),
                b'"' => function_attribute(lexer)?,
                b'a'..=b'z' if is_known(lexer.peek_word()) => function_attribute(lexer)?,
                _ => return Ok(traits),
            };
        }
    }
}

fn function_attribute(lexer: &mut Lexer<'_>) -> Parsed<Traits> {
    let name = match lexer.peek_word() {
        _ if lexer.peek() == b'"' => lexer.raw_string().map(|_| &[][..])?,
        [] => return Err(lexer.expected("an attribute")),
        _ => lexer.word(),
    };
    if lexer.peek() == b'(' || lexer.eat(b'=') {
        lexer.skip_group()?;
    }
    let inlining = match name {
        b"alwaysinline" => Inlining::Always,
        b"noinline" | b"optnone" => Inlining::Never,
        _ => Inlining::Auto,
    };
    Ok(Traits {
        cold: name == b"cold",
        returns_twice: name == b"returns_twice",
        naked: name == b"naked",
        inlining,
    })
}

/// Takes the attributes of a parameter or an argument, which follow its type.
#[inline]
pub(super) fn parameter(lexer: &mut Lexer<'_>, types: &mut Types<'_>, ty: Ty) -> Parsed<Passing> {
    let start = lexer.offset();
    let mode = passing_mode(lexer, types)?;
    passing(ty, mode, types, start)
}

/// Checks that an attribute suits its type.
#[inline]
pub(super) fn passing(ty: Ty, mode: Mode, types: &Types<'_>, offset: usize) -> Parsed<Passing> {
    match mode {
        Mode::ByValue { .. } | Mode::StructResult { .. } | Mode::Pointee(_) if ty != Ty::PTR => {
            bail!(offset, "`byval`, `sret` and `elementtype` need a pointer, found `{}`", types.show(ty))
        }
        Mode::SignExtend | Mode::ZeroExtend if !ty.is_int() => {
            bail!(offset, "`signext` and `zeroext` need an integer, found `{}`", types.show(ty))
        }
        _ => Ok(Passing { ty, mode }),
    }
}

/// Takes the attributes of a parameter, an argument or a result.
pub(super) fn passing_mode(lexer: &mut Lexer<'_>, types: &mut Types<'_>) -> Parsed<Mode> {
    let (mut mode, mut stated_align) = (Mode::Plain, None);
    while matches!(lexer.peek(), b'a'..=b'z' | b'"') {
        let (start, word) = (lexer.offset(), lexer.peek_word());
        match word {
            b"noundef" | b"nonnull" | b"nocapture" | b"noalias" | b"readonly" | b"readnone"
            | b"writeonly" | b"writable" | b"returned" | b"immarg" | b"nofree" | b"allocptr"
            | b"allocalign" | b"inreg" | b"noext" | b"dead_on_unwind" => lexer.skip(word),
            []
            | b"dereferenceable"
            | b"dereferenceable_or_null"
            | b"range"
            | b"captures"
            | b"initializes"
            | b"nofpclass"
            | b"alignstack"
            | b"dead_on_return"
            | b"byref" => {
                function_attribute(lexer)?;
            }
            b"zeroext" | b"signext" => {
                lexer.skip(word);
                mode = if word == b"signext" { Mode::SignExtend } else { Mode::ZeroExtend };
            }
            b"align" => {
                lexer.skip(word);
                let parenthesised = lexer.eat(b'(');
                stated_align = Some(alignment(lexer)?);
                if parenthesised {
                    lexer.expect(b')')?;
                }
            }
            b"elementtype" => {
                lexer.skip(word);
                lexer.expect(b'(')?;
                mode = Mode::Pointee(types.parse(lexer)?);
                lexer.expect(b')')?;
            }
            b"byval" | b"sret" => {
                lexer.skip(word);
                lexer.expect(b'(')?;
                let (_, layout) = types.parse_sized(lexer)?;
                lexer.expect(b')')?;
                if layout.size > MAX_SLOT_BYTES {
                    bail!(
                        start,
                        "a struct in a call has {} bytes, and the limit is {MAX_SLOT_BYTES}",
                        layout.size
                    );
                }
                let (size, align) = (layout.size as u32, layout.align);
                mode = if word == b"sret" {
                    Mode::StructResult { size, align }
                } else {
                    Mode::ByValue { size, align }
                };
            }
            b"inalloca" | b"preallocated" | b"nest" | b"swiftself" | b"swiftasync" | b"swifterror" => {
                return Err(Fault::unsupported(start, format_args!("the attribute `{}`", show(word))));
            }
            _ => break,
        }
    }
    if let (Mode::ByValue { align, .. }, Some(stated)) = (&mut mode, stated_align) {
        *align = storage_alignment(stated, lexer.offset())?;
    }
    Ok(mode)
}

/// The number after `align`.
#[inline]
pub(super) fn alignment(lexer: &mut Lexer<'_>) -> Parsed<u64> {
    let start = lexer.offset();
    match lexer.number()? {
        align if align.is_power_of_two() => Ok(align),
        align => bail!(start, "the alignment {align} is not a power of two"),
    }
}

/// An alignment that Fettle must provide, rather than assume.
pub(super) fn storage_alignment(align: u64, offset: usize) -> Parsed<u32> {
    if align > MAX_ALIGN.into() {
        bail!(offset, "the alignment is {align}, and the limit is {MAX_ALIGN}");
    }
    Ok(align as u32)
}

/// Takes a calling convention if one comes next. `fastcc` and `coldcc` need only agree between caller
/// and callee, so they can be the C convention. `tailcc` needs one in which any tail call works.
#[inline]
pub(super) fn convention(lexer: &mut Lexer<'_>, architecture: Architecture) -> Parsed<Convention> {
    if lexer.eat_word("tailcc") {
        return Ok(Convention::Fast);
    }
    match lexer.peek_word() {
        word @ (b"ccc" | b"fastcc" | b"coldcc") => lexer.skip(word),
        word @ b"x86_64_sysvcc" if architecture == Architecture::X86_64 => lexer.skip(word),
        word @ b"win64cc" if architecture == Architecture::Win64 => lexer.skip(word),
        word @ ([.., b'c', b'c'] | [b'c', b'c', ..] | b"aarch64_vector_pcs") => {
            return Err(Fault::unsupported(
                lexer.offset(),
                format_args!("the calling convention `{}`", show(word)),
            ));
        }
        _ => {}
    }
    Ok(Convention::C)
}
