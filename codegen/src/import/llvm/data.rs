//! Reads variables and aliases, and evaluates their constants into bytes and relocations.

use rustc_hash::{FxHashMap, FxHashSet};

use super::attributes::storage_alignment;
use super::lexer::{Lexer, LocalName};
use super::literal::{self, low_mask};
use super::metadata::Metadata;
use super::module::{Globals, Placement, Prefix};
use super::operator::{Cast, ElementWalk, int_operator, skip_flags};
use super::type_syntax::check_nesting;
use super::types::{Kind, Shape, Ty, Types};
use super::{Fault, Parsed, bail, show};
use crate::ir::limits::{MAX_DATA_BYTES, MAX_NESTING};
use crate::ir::{Alias, DataDefinition, DataRelocation, Initializer, InnerZeros, Name, Opcode, Unit};

/// For each function, the blocks whose addresses are in data, by the offsets of their names. A
/// block's address is its place in the list, from 1, so data is complete before any body is read.
pub(super) type BlockAddresses = FxHashMap<Name, Vec<usize>>;

const DEFAULT_PRIORITY: u32 = 65535;

/// A constant of up to 64 bits that a linker could compute: `plus - minus + addend`.
#[derive(Default)]
struct Linear {
    plus: Option<Name>,
    minus: Option<Name>,
    addend: i64,
}

impl Linear {
    fn number(addend: i64) -> Self {
        Self { addend, ..Self::default() }
    }

    fn as_number(&self) -> Option<i64> {
        (self.plus.is_none() && self.minus.is_none()).then_some(self.addend)
    }

    fn add(self, other: Self) -> Option<Self> {
        let (mut plus, mut minus) = ([self.plus, other.plus], [self.minus, other.minus]);
        for (added, subtracted) in [(0, 1), (1, 0)] {
            if plus[added] == minus[subtracted] {
                (plus[added], minus[subtracted]) = (None, None);
            }
        }
        let only = |[first, second]: [Option<Name>; 2]| {
            (first.is_none() || second.is_none()).then(|| first.or(second))
        };
        Some(Self { plus: only(plus)?, minus: only(minus)?, addend: self.addend.wrapping_add(other.addend) })
    }

    fn negated(self) -> Self {
        Self { plus: self.minus, minus: self.plus, addend: self.addend.wrapping_neg() }
    }
}

/// The contents of a variable. The bytes end with the last that is not zero.
struct Image {
    bytes: Vec<u8>,
    relocations: Vec<DataRelocation>,
    /// Those of the file so far.
    zeros: InnerZeros,
}

impl Image {
    /// Sets the bits of `bytes`, from bit `shift` of byte `offset` on.
    fn write(&mut self, offset: u64, shift: u32, bytes: &[u8], origin: usize) -> Parsed<()> {
        let Some(last) = bytes.iter().rposition(|&byte| byte != 0) else { return Ok(()) };
        let spills = u16::from(bytes[last]) << shift > 0xFF;
        let end = offset + last as u64 + 1 + u64::from(spills);
        self.zeros.fill(&mut self.bytes, offset).map_err(|message| Fault::new(origin, message))?;
        self.bytes.resize(self.bytes.len().max(end as usize), 0);
        let mut carry = 0;
        for (target, &byte) in self.bytes[offset as usize..].iter_mut().zip(bytes[..=last].iter().chain(&[0]))
        {
            let [low, high] = (u16::from(byte) << shift).to_le_bytes();
            *target |= low | std::mem::replace(&mut carry, high);
        }
        Ok(())
    }
}

pub(super) struct DataReader<'a, 'm, 's> {
    types: &'a mut Types<'m>,
    globals: &'a Globals,
    metadata: &'a Metadata,
    unit: &'a mut Unit,
    block_addresses: BlockAddresses,
    block_numbers: FxHashMap<(Name, LocalName<'s>), i64>,
    zeros: InnerZeros,
}

impl<'a, 'm, 's> DataReader<'a, 'm, 's> {
    pub fn new(
        types: &'a mut Types<'m>,
        globals: &'a Globals,
        metadata: &'a Metadata,
        unit: &'a mut Unit,
    ) -> Self {
        Self {
            types,
            globals,
            metadata,
            unit,
            block_addresses: Default::default(),
            block_numbers: Default::default(),
            zeros: InnerZeros::default(),
        }
    }

    /// Reads what follows the prefix of a variable or an alias.
    pub fn read_variable(
        &mut self,
        lexer: &mut Lexer<'s>,
        name: Name,
        prefix: Prefix,
        origin: usize,
    ) -> Parsed<()> {
        let writable = match lexer.peek_word() {
            b"global" => true,
            b"constant" => false,
            b"alias" => return self.read_alias(lexer, name, prefix, origin),
            b"ifunc" => return Err(Fault::unsupported(lexer.offset(), "`ifunc`")),
            _ => return Err(lexer.expected("`global`, `constant` or `alias`")),
        };
        lexer.word();
        if prefix.is_external {
            self.types.parse(lexer)?;
            self.read_placement(lexer)?;
            self.unit.imports.push(prefix.import(name, origin));
            return Ok(());
        }
        let (ty, layout) = self.types.parse_sized(lexer)?;
        if layout.size > MAX_DATA_BYTES {
            bail!(origin, "`@{name}` has {} bytes, and the limit is {MAX_DATA_BYTES}", layout.size);
        }
        let mut image = Image { bytes: Vec::new(), relocations: Vec::new(), zeros: self.zeros };
        self.constant(lexer, ty, 0, &mut image, 0)?;
        self.zeros = image.zeros;
        let placement = self.read_placement(lexer)?;
        match &*name {
            "llvm.global_ctors" => {
                self.unit.constructors.extend(initializers(&image, ty, self.types, origin)?)
            }
            "llvm.global_dtors" => {
                self.unit.destructors.extend(initializers(&image, ty, self.types, origin)?)
            }
            _ if name.starts_with("llvm.") => {}
            _ if prefix.is_copy => self.unit.imports.push(prefix.import(name, origin)),
            _ => {
                self.add_section_initializers(placement.section, &image);
                let align = storage_alignment(placement.align.unwrap_or(layout.align.into()), origin)?;
                let (Image { bytes, relocations, .. }, Prefix { linkage, thread_local, .. }) =
                    (image, prefix);
                let size = layout.size;
                self.unit.data.push(DataDefinition {
                    name,
                    linkage,
                    size,
                    align,
                    writable,
                    thread_local,
                    bytes,
                    relocations,
                    origin,
                });
            }
        }
        Ok(())
    }

    /// Points every alias at a definition, and checks that addressed blocks are in `functions`.
    pub fn finish<'f>(self, functions: impl Iterator<Item = &'f Name>) -> Parsed<BlockAddresses> {
        if self.unit.aliases.is_empty() && self.block_addresses.is_empty() {
            return Ok(self.block_addresses);
        }
        let functions: FxHashSet<&Name> = functions.collect();
        if let Some((name, blocks)) = self.block_addresses.iter().find(|(name, _)| !functions.contains(name))
        {
            bail!(blocks[0], "`@{name}` has no body, and so no blocks");
        }
        let data: FxHashSet<&Name> = self.unit.data.iter().map(|data| &data.name).collect();
        let links: FxHashMap<Name, (Name, i64)> = self
            .unit
            .aliases
            .iter()
            .map(|alias| (alias.name.clone(), (alias.target.clone(), alias.offset)))
            .collect();
        for alias in &mut self.unit.aliases {
            for _ in 0..MAX_NESTING {
                let Some((target, offset)) = links.get(&alias.target) else { break };
                (alias.target, alias.offset) = (target.clone(), alias.offset.wrapping_add(*offset));
            }
            if !(functions.contains(&alias.target) || data.contains(&alias.target)) {
                bail!(
                    alias.origin,
                    "the alias `@{}` leads to no definition within {MAX_NESTING} steps",
                    alias.name
                );
            }
        }
        Ok(self.block_addresses)
    }

    fn read_alias(&mut self, lexer: &mut Lexer<'s>, name: Name, prefix: Prefix, origin: usize) -> Parsed<()> {
        lexer.expect_word("alias")?;
        self.types.parse(lexer)?;
        lexer.expect(b',')?;
        // An expression here states no type of its own.
        if !matches!(lexer.peek_word(), b"getelementptr" | b"bitcast" | b"inttoptr") {
            let (start, ty) = (lexer.offset(), self.types.parse(lexer)?);
            self.types.check_same(ty, Ty::PTR, start)?;
        }
        let Linear { plus: Some(target), minus: None, addend: offset } = self.linear(lexer, Ty::PTR, 0)?
        else {
            bail!(origin, "the alias `@{name}` must stand for the address of a global");
        };
        self.unit.aliases.push(Alias { name, linkage: prefix.linkage, target, offset, origin });
        self.read_placement(lexer).map(drop)
    }

    fn read_placement(&mut self, lexer: &mut Lexer<'s>) -> Parsed<Placement<'s>> {
        let mut placement = Placement::default();
        while lexer.eat(b',') {
            if lexer.peek() == b'!' {
                self.metadata.attachment(lexer)?;
            } else if !placement.parse_item(lexer)? {
                return Err(lexer.expected("a property of the variable, such as `align`"));
            }
        }
        if lexer.eat(b'#') {
            lexer.number()?;
        }
        Ok(placement)
    }

    /// The C start-up code calls the pointers that it finds in these sections.
    fn add_section_initializers(&mut self, section: &[u8], image: &Image) {
        let (list, suffix) =
            match (section.strip_prefix(b".init_array"), section.strip_prefix(b".fini_array")) {
                (Some(suffix), _) => (&mut self.unit.constructors, suffix),
                (_, Some(suffix)) => (&mut self.unit.destructors, suffix),
                _ => return,
            };
        let priority = show(suffix).trim_start_matches('.').parse().unwrap_or(DEFAULT_PRIORITY);
        list.extend(
            image
                .relocations
                .iter()
                .map(|pointer| Initializer { priority, function: pointer.target.clone() }),
        );
    }

    /// Writes a constant of type `ty` at bit `at` of the image.
    fn constant(
        &mut self,
        lexer: &mut Lexer<'s>,
        ty: Ty,
        at: u64,
        image: &mut Image,
        depth: usize,
    ) -> Parsed<()> {
        let (start, offset, shift) = (lexer.offset(), at / 8, (at % 8) as u32);
        check_nesting(depth, start)?;
        if literal::eat_zero(lexer, ty) {
            return Ok(());
        }
        if let Some(limbs) = literal::number(lexer, ty)? {
            let mut limbs = (offset..).step_by(8).zip(limbs);
            return limbs
                .try_for_each(|(offset, limb)| image.write(offset, shift, &limb.to_le_bytes(), start));
        }
        if ty.word().is_some() {
            let Linear { plus, minus: relative_to, addend } = self.linear(lexer, ty, depth)?;
            match (plus, ty.native()) {
                (None, _) if relative_to.is_none() => {
                    return image.write(
                        offset,
                        shift,
                        &(addend as u64 & low_mask(ty.bits())).to_le_bytes(),
                        start,
                    );
                }
                (Some(target), Some(word)) => {
                    image.relocations.push(DataRelocation {
                        offset,
                        width: word.bytes() as u8,
                        target,
                        relative_to,
                        addend,
                    });
                    return Ok(());
                }
                _ => return Err(not_linkable(start)),
            }
        }
        if let Some(bytes) = self.types.byte_string(lexer, ty)? {
            return image.write(offset, 0, &bytes, start);
        }
        // The elements of a vector have no padding, even between bits.
        let lane_at = |lane: u64| at + lane * u64::from(ty.bits());
        if ty.is_vector() && lexer.eat_word("splat") {
            lexer.expect(b'(')?;
            self.expect_type(lexer, ty.element())?;
            let value = *lexer;
            for lane in 0..ty.lanes() as u64 {
                *lexer = value;
                self.constant(lexer, ty.element(), lane_at(lane), image, depth + 1)?;
            }
            return lexer.expect(b')');
        }
        let mut index = 0;
        while let Some(member_ty) = self.types.next_member(lexer, ty, index)? {
            let member_at =
                self.types.member(ty, index).map_or_else(|| lane_at(index), |member| at + member.offset * 8);
            self.constant(lexer, member_ty, member_at, image, depth + 1)?;
            index += 1;
        }
        Ok(())
    }

    fn expect_type(&mut self, lexer: &mut Lexer<'s>, wanted: Ty) -> Parsed<()> {
        let (start, found) = (lexer.offset(), self.types.parse(lexer)?);
        self.types.check_same(found, wanted, start)
    }

    /// A constant of a one-word type. A number is sign-extended.
    fn linear(&mut self, lexer: &mut Lexer<'s>, ty: Ty, depth: usize) -> Parsed<Linear> {
        let start = lexer.offset();
        check_nesting(depth, start)?;
        if ty.word().is_none() {
            return Err(not_linkable(start));
        }
        let mut value = if literal::eat_zero(lexer, ty) {
            Linear::default()
        } else if let Some(limbs) = literal::number(lexer, ty)? {
            Linear::number(limbs[0] as i64)
        } else {
            let (found, value) = self.expression(lexer, ty, depth + 1)?;
            self.types.check_same(found, ty, start)?;
            value
        };
        value.addend = value.addend << (64 - ty.bits()) >> (64 - ty.bits());
        Ok(value)
    }

    fn typed_linear(&mut self, lexer: &mut Lexer<'s>, depth: usize) -> Parsed<(Ty, Linear)> {
        let ty = self.types.parse(lexer)?;
        Ok((ty, self.linear(lexer, ty, depth)?))
    }

    fn expression(&mut self, lexer: &mut Lexer<'s>, wanted: Ty, depth: usize) -> Parsed<(Ty, Linear)> {
        let start = lexer.offset();
        if lexer.eat_word("dso_local_equivalent") || lexer.eat_word("no_cfi") || lexer.peek() == b'@' {
            let global = self.globals.parse(lexer)?;
            return Ok((Ty::PTR, Linear { plus: Some(global.name.clone()), ..Linear::default() }));
        }
        let word = lexer.peek_word();
        let (operator, cast) = (int_operator(word), Cast::from_word(word));
        if operator.is_none() && cast.is_none() && !matches!(word, b"getelementptr" | b"blockaddress") {
            return Err(lexer.expected(format_args!("a constant of type `{}`", self.types.show(wanted))));
        }
        lexer.skip(word);
        skip_flags(lexer)?;
        lexer.expect(b'(')?;
        let (ty, value) = match (operator, cast) {
            (Some(operator), _) => self.arithmetic(lexer, operator, depth)?,
            (_, Some(cast)) => self.cast(lexer, cast, depth)?,
            _ if word == b"blockaddress" => (Ty::PTR, Some(self.block_address(lexer)?)),
            _ => (Ty::PTR, Some(self.element_address(lexer, depth)?)),
        };
        lexer.expect(b')')?;
        Ok((ty, value.ok_or_else(|| not_linkable(start))?))
    }

    fn arithmetic(
        &mut self,
        lexer: &mut Lexer<'s>,
        operator: Opcode,
        depth: usize,
    ) -> Parsed<(Ty, Option<Linear>)> {
        let (ty, a) = self.typed_linear(lexer, depth)?;
        lexer.expect(b',')?;
        self.expect_type(lexer, ty)?;
        let b = self.linear(lexer, ty, depth)?;
        let value = match (operator, a.as_number().zip(b.as_number())) {
            _ if ty.kind != Kind::Int => None,
            (Opcode::Add, _) => a.add(b),
            (Opcode::Sub, _) => a.add(b.negated()),
            (Opcode::Mul, Some((a, b))) => Some(Linear::number(a.wrapping_mul(b))),
            (Opcode::Xor, Some((a, b))) => Some(Linear::number(a ^ b)),
            (Opcode::Shl, Some((a, b))) => Some(Linear::number(a.wrapping_shl(b as u32))),
            _ => None,
        };
        Ok((ty, value))
    }

    fn cast(&mut self, lexer: &mut Lexer<'s>, cast: Cast, depth: usize) -> Parsed<(Ty, Option<Linear>)> {
        let (from, value) = self.typed_linear(lexer, depth)?;
        let to = cast.parse_target(lexer, self.types, from)?;
        let value = match cast {
            Cast::Trunc | Cast::Bitcast | Cast::PtrToInt => Some(value),
            Cast::IntToPtr if from.bits() == 64 => Some(value),
            Cast::IntToPtr | Cast::ZExt => {
                value.as_number().map(|bits| Linear::number(bits & low_mask(from.bits()) as i64))
            }
            Cast::SExt => value.as_number().map(Linear::number),
            _ => None,
        };
        Ok((to, value))
    }

    fn element_address(&mut self, lexer: &mut Lexer<'s>, depth: usize) -> Parsed<Linear> {
        let mut walk = ElementWalk::parse(lexer, self.types)?;
        self.expect_type(lexer, Ty::PTR)?;
        let base = self.linear(lexer, Ty::PTR, depth)?;
        while lexer.eat(b',') {
            lexer.eat_word("inrange");
            let (start, (ty, index)) = (lexer.offset(), self.typed_linear(lexer, depth)?);
            let index = index.as_number().filter(|_| ty.is_int()).ok_or_else(|| not_linkable(start))?;
            walk.step(self.types, Some(index), start)?;
        }
        Ok(Linear { addend: base.addend.wrapping_add(walk.offset), ..base })
    }

    fn block_address(&mut self, lexer: &mut Lexer<'s>) -> Parsed<Linear> {
        let function = &self.globals.parse(lexer)?.name;
        lexer.expect(b',')?;
        let (start, label) = (lexer.offset(), lexer.local_name()?);
        let number = self.block_numbers.entry((function.clone(), label)).or_insert_with(|| {
            let blocks = self.block_addresses.entry(function.clone()).or_default();
            blocks.push(start);
            blocks.len() as i64
        });
        Ok(Linear::number(*number))
    }
}

fn not_linkable(offset: usize) -> Fault {
    Fault::unsupported(offset, "in data, a constant that is no number, address or difference of addresses")
}

/// The entries of `llvm.global_ctors` or `llvm.global_dtors`.
fn initializers(image: &Image, ty: Ty, types: &Types<'_>, origin: usize) -> Parsed<Vec<Initializer>> {
    let entry = match types.shape(ty) {
        Some(&Shape::Array(entry, _)) => types.layout(entry).zip(types.member(entry, 1)),
        _ => None,
    };
    let Some((layout, pointer)) = entry.filter(|(_, pointer)| pointer.ty == Ty::PTR) else {
        bail!(origin, "expected an array of `{{ i32, ptr, ptr }}`, found `{}`", types.show(ty));
    };
    let initializer = |pointer: &DataRelocation| {
        let entry = (pointer.offset - pointer.offset % layout.size) as usize;
        let priority = std::array::from_fn(|index| image.bytes.get(entry + index).copied().unwrap_or(0));
        Initializer { priority: u32::from_le_bytes(priority), function: pointer.target.clone() }
    };
    Ok(image
        .relocations
        .iter()
        .filter(|found| found.offset % layout.size == pointer.offset)
        .map(initializer)
        .collect())
}
