//! Reads calls, and the instructions that deal with exceptions.

use smallvec::SmallVec;

use super::Body;
use super::assembly::Assembly;
use crate::Architecture;
use crate::import::llvm::abi::Prototype;
use crate::import::llvm::attributes::{self, Traits};
use crate::import::llvm::intrinsics::Intrinsic;
use crate::import::llvm::lower::{Callee, Exit, Val};
use crate::import::llvm::module::Global;
use crate::import::llvm::operator::skip_flags;
use crate::import::llvm::type_syntax::skip_address_space;
use crate::import::llvm::types::{Shape, Ty};
use crate::import::llvm::{Fault, Parsed, bail};
use crate::ir::exception::Family;
use crate::ir::{Clause, Constant, Convention, Personality, Tag, TagId, Value};

enum Target<'s> {
    /// An address, with the function's declaration if it is named directly.
    Address(Value, Option<&'s Global>),
    Intrinsic(&'static Intrinsic),
    Assembly(Assembly),
}

/// What `call`, `invoke` and `callbr` have in common.
struct Site<'s> {
    target: Target<'s>,
    /// Where the callee is.
    origin: usize,
    prototype: Prototype,
    args: SmallVec<[Val; 8]>,
    traits: Traits,
}

impl<'s> Body<'s> {
    /// Reads a call whose first word is `word`.
    pub(super) fn call(&mut self, word: &[u8]) -> Parsed<Val> {
        if word != b"call" {
            self.lexer.expect_word("call")?;
        }
        let site = self.site()?;
        let start = self.origins.last().map_or(site.origin, |&(_, start)| start);
        let conventions = [site.prototype.convention, self.definition.interface.prototype.convention];
        let wants_tail = word == b"musttail" || word == b"tail" && conventions == [Convention::Fast; 2];
        let exit = match word {
            _ if wants_tail && self.return_follows(start, site.prototype.result.ty)? => Exit::Tail,
            b"musttail" => bail!(start, "a `musttail` call must be followed by a `ret` of its result"),
            _ if site.traits.returns_twice => Exit::ReturnTwice,
            _ => Exit::Return,
        };
        self.make_call(&site, exit)
    }

    /// Whether the next instruction returns the result of the one at `start`.
    fn return_follows(&mut self, start: usize, result: Ty) -> Parsed<bool> {
        let mut ahead = self.lexer;
        while ahead.eat(b',') {
            self.module.metadata.attachment(&mut ahead)?;
        }
        let name = match self.lexer_at(start) {
            mut named if named.peek() == b'%' => named.local_name()?,
            _ => self.locals.next_name(),
        };
        Ok(ahead.eat_word("ret")
            && self.lower.types.parse(&mut ahead)? == result
            && (result == Ty::VOID || ahead.peek() == b'%' && ahead.local_name()? == name))
    }

    pub(super) fn invoke(&mut self) -> Parsed<Val> {
        let site = self.site()?;
        self.lexer.expect_word("to")?;
        let normal = self.target()?;
        self.lexer.expect_word("unwind")?;
        let pad = self.target()?;
        if site.traits.returns_twice || !matches!(site.target, Target::Address(..)) {
            return Err(Fault::unsupported(
                site.origin,
                "`invoke` of an intrinsic, assembly or a `returns_twice` function",
            ));
        }
        let (block, first_edge) = (self.lower.b.current_block(), self.lower.b.next_edge());
        let result = self.make_call(&site, Exit::Unwind(self.block_of(pad)))?;
        self.link(block, first_edge + 1, pad);
        self.jump(normal);
        self.graph.targets.clear();
        Ok(result)
    }

    /// `callbr`, whose assembly does nothing and so never jumps.
    pub(super) fn assembly_branch(&mut self) -> Parsed<Val> {
        let site = self.site()?;
        if !matches!(site.target, Target::Assembly(_)) {
            bail!(site.origin, "`callbr` takes only inline assembly");
        }
        self.lexer.expect_word("to")?;
        let mut targets = vec![self.target()?];
        targets.extend(self.target_list()?);
        let result = self.make_call(&site, Exit::Return)?;
        self.jump_to_first(&targets);
        self.graph.targets.clear();
        Ok(result)
    }

    fn site(&mut self) -> Parsed<Site<'s>> {
        skip_flags(&mut self.lexer)?;
        let convention = attributes::convention(&mut self.lexer, self.module.target.architecture)?;
        let mode = attributes::passing_mode(&mut self.lexer, &mut self.lower.types)?;
        skip_address_space(&mut self.lexer)?;
        let (type_start, stated) = (self.lexer.offset(), self.lower.types.parse(&mut self.lexer)?);
        let result = match self.lower.types.shape(stated) {
            Some(&Shape::Function { result, .. }) => result,
            _ => stated,
        };
        if result != Ty::VOID {
            self.lower.types.check_value_type(result, type_start)?;
        }
        let result = attributes::passing(result, mode, &self.lower.types, type_start)?;
        let prototype = Prototype::new(convention, result);
        let (origin, target) = (self.lexer.offset(), self.callee()?);
        let mut site = Site { target, origin, prototype, args: SmallVec::new(), traits: Traits::default() };
        self.arguments(&mut site)?;
        if let Some(Shape::Function { params, variadic, .. }) = self.lower.types.shape(stated) {
            let count_fits =
                if *variadic { site.args.len() >= params.len() } else { site.args.len() == params.len() };
            if !count_fits || params.iter().zip(&site.args).any(|(&param, arg)| param != arg.ty) {
                bail!(origin, "the arguments do not match the type `{}`", self.lower.types.show(stated));
            }
            site.prototype.fixed = variadic.then_some(params.len());
        }
        if self.module.target.architecture == Architecture::Win64 {
            self.pass_variadic_vectors_as_integers(&mut site);
        }
        site.traits = self.module.attribute_groups.parse(&mut self.lexer)?;
        if let Target::Address(_, Some(global)) = site.target {
            site.traits |= global.traits;
        }
        if self.lexer.peek() == b'[' {
            // Those of `llvm.assume` are only more promises.
            if !matches!(site.target, Target::Intrinsic(_)) {
                return Err(Fault::unsupported(self.lexer.offset(), "an operand bundle"));
            }
            self.lexer.skip_group()?;
        }
        Ok(site)
    }

    /// On Windows, `va_arg` reads a short vector from the argument's own word.
    fn pass_variadic_vectors_as_integers(&mut self, site: &mut Site<'s>) {
        let Some(fixed) = site.prototype.fixed else { return };
        for (arg, passing) in site.args.iter_mut().zip(&mut site.prototype.params).skip(fixed) {
            if arg.ty.is_vector() && matches!(arg.ty.total_bits(), 8 | 16 | 32 | 64) {
                *arg = self.lower.bitcast(*arg, Ty::int(arg.ty.total_bits()));
                *passing = arg.ty.into();
            }
        }
    }

    fn callee(&mut self) -> Parsed<Target<'s>> {
        let start = self.lexer.offset();
        if self.lexer.eat_word("asm") {
            return Assembly::parse(&mut self.lexer, start).map(Target::Assembly);
        }
        if self.lexer.peek() != b'@' {
            return Ok(Target::Address(self.operand(Ty::PTR)?.word(), None));
        }
        let name = self.lexer.name(b'@')?;
        match self.module.globals.get(&name) {
            // An intrinsic needs no declaration.
            global if name.starts_with("llvm.") => {
                match global.map_or_else(|| Intrinsic::named(&name), |global| global.intrinsic) {
                    Some(intrinsic) => Ok(Target::Intrinsic(intrinsic)),
                    None => Err(Fault::unsupported(start, format_args!("the intrinsic `{name}`"))),
                }
            }
            Some(global) => Ok(Target::Address(self.global_address(global).word(), Some(global))),
            None => bail!(start, "`@{name}` is not defined or declared"),
        }
    }

    fn arguments(&mut self, site: &mut Site<'s>) -> Parsed<()> {
        self.lexer.expect(b'(')?;
        while self.lexer.next_item(b')', site.args.is_empty())? {
            let start = self.lexer.offset();
            if self.lexer.eat_word("...") {
                return Err(Fault::unsupported(start, "forwarding variadic arguments"));
            }
            if matches!(site.target, Target::Intrinsic(_)) && self.lexer.eat_word("metadata") {
                while !matches!(self.lexer.peek(), b',' | b')') {
                    self.lexer.skip_group()?;
                }
                site.args.push(Val::VOID.retyped(Ty::METADATA));
                continue;
            }
            let ty = self.value_type()?;
            site.prototype.params.push(attributes::parameter(&mut self.lexer, &mut self.lower.types, ty)?);
            site.args.push(self.operand(ty)?);
        }
        Ok(())
    }

    fn make_call(&mut self, site: &Site<'s>, exit: Exit) -> Parsed<Val> {
        let Site { origin, prototype, args, .. } = site;
        let (address, declared) = match &site.target {
            Target::Address(address, global) => {
                (*address, global.and_then(|global| global.interface.as_deref()))
            }
            Target::Intrinsic(intrinsic) => return self.intrinsic(intrinsic, site),
            Target::Assembly(assembly) => {
                return assembly.lower(&mut self.lower, prototype, args, *origin);
            }
        };
        self.graph.current_label().is_rare |= site.traits.cold;
        let own;
        let signature = match declared.filter(|declared| declared.prototype == *prototype) {
            Some(declared) => &declared.signature,
            None => {
                own = self.lower.signature(prototype).map_err(|cause| Fault::new(*origin, cause))?;
                &own
            }
        };
        Ok(self.lower.call(Callee { address, prototype, signature }, args, exit))
    }

    fn intrinsic(&mut self, intrinsic: &Intrinsic, site: &Site<'s>) -> Parsed<Val> {
        let (result, args) = (site.prototype.result.ty, &site.args);
        if !intrinsic.accepts(result, args, &self.lower.types) {
            let name = self.lexer_at(site.origin).name(b'@')?;
            bail!(site.origin, "these are not the argument and result types of `{name}`");
        }
        if intrinsic.is_type_id() {
            let tag = self.tag(args[0].word(), site.origin)?;
            return Ok(Val::new(Ty::I32, self.lower.b.selector(tag)));
        }
        if intrinsic.is_expectation() && result.word().is_some() {
            self.expectation = self.lower.known(args[1].word()).map(|likely| (args[0].word(), likely));
        }
        Ok(self.lower.intrinsic(intrinsic, result, args))
    }

    /// What a pointer to a `type_info` catches.
    fn tag(&mut self, pointer: Value, offset: usize) -> Parsed<TagId> {
        let tag = match self.lower.b.node(pointer).constant() {
            Some(Constant::Bits(0)) => Tag::Any,
            Some(Constant::Symbol(symbol, 0)) => Tag::Symbol(self.lower.b.symbol_name(symbol).clone()),
            _ => bail!(offset, "the type of an exception must be a global or `null`"),
        };
        Ok(self.lower.b.tag(tag))
    }

    /// The type that `landingpad` gives and `resume` takes.
    fn exception_type(&mut self) -> Parsed<Ty> {
        let (start, ty) = (self.lexer.offset(), self.value_type()?);
        match self.lower.types.shape(ty) {
            Some(Shape::Struct { fields, .. }) if fields[..] == [Ty::PTR, Ty::I32] => Ok(ty),
            _ => Err(Fault::unsupported(start, "an exception of any type but `{ ptr, i32 }`")),
        }
    }

    pub(super) fn landing_pad(&mut self) -> Parsed<Val> {
        let ty = self.exception_type()?;
        let is_cleanup = self.lexer.eat_word("cleanup");
        let mut clauses = Vec::new();
        loop {
            let start = self.lexer.offset();
            if self.lexer.eat_word("catch") {
                let caught = self.operand_of(Ty::PTR)?;
                clauses.push(Clause::Catch(self.tag(caught.word(), start)?));
            } else if self.lexer.eat_word("filter") {
                let allowed = self.typed_operand()?;
                let tags = self.lower.parts(allowed).into_iter().map(|pointer| self.tag(pointer, start));
                clauses.push(Clause::Filter(tags.collect::<Parsed<_>>()?));
            } else {
                break;
            }
        }
        clauses.extend(is_cleanup.then_some(Clause::Cleanup));
        // Clang writes `catch ptr null` for a pad that aborts, even in C, whose personality reads no clause.
        if self.lower.b.personality().and_then(Personality::family) == Some(Family::C) {
            clauses = vec![Clause::Cleanup];
        }
        self.graph.current_label().is_rare = true;
        let (exception, selector) = self.lower.b.landing_pad(&clauses);
        Ok(self.lower.pack(ty, &[exception, selector]))
    }

    pub(super) fn resume(&mut self) -> Parsed<Val> {
        let ty = self.exception_type()?;
        let exception = self.operand(ty)?;
        self.lower.b.resume(self.lower.parts(exception)[0]);
        Ok(Val::VOID)
    }
}
