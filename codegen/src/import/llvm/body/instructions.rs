//! Tells instructions apart, and reads those that only compute.

use super::Body;
use crate::import::llvm::lower::{FloatOperator, FloatPredicate, Val};
use crate::import::llvm::operator::{Cast, int_operator, skip_flags};
use crate::import::llvm::types::{Kind, Member, Ty};
use crate::import::llvm::{Fault, MAX_PARTS, Parsed, bail, show};
use crate::ir::exception::Family;
use crate::ir::{FloatCondition, IntCondition, Opcode};

impl Body<'_> {
    /// Reads from the opcode to the metadata. Gives [`Val::VOID`] if there is no result.
    #[inline]
    pub(super) fn instruction(&mut self) -> Parsed<Val> {
        let (before, word) = (self.lexer, self.lexer.word());
        let start = before.offset();
        let is_first = std::mem::replace(&mut self.phis.are_allowed, false);
        match word {
            b"load" => self.load(),
            b"store" => self.store(),
            b"br" => self.branch(),
            b"call" | b"tail" | b"musttail" | b"notail" => self.call(word),
            b"phi" if is_first => self.phi(start),
            b"landingpad" if is_first => self.landing_pad(),
            b"phi" | b"landingpad" => bail!(start, "only `phi` may come before `{}` in a block", show(word)),
            b"alloca" => self.alloca(),
            b"ret" => self.ret(),
            b"switch" => self.switch(),
            b"indirectbr" => self.indirect_branch(),
            b"invoke" => self.invoke(),
            b"callbr" => self.assembly_branch(),
            b"resume" => self.resume(),
            b"unreachable" => Ok(self.unreachable()),
            b"fence" => self.fence(),
            b"cmpxchg" => self.compare_exchange(),
            b"atomicrmw" => self.atomic_update(),
            b"va_arg" => self.va_arg(),
            b"catchswitch" | b"catchpad" | b"catchret" | b"cleanuppad" | b"cleanupret" => Err(Fault::new(
                start,
                format!("`{}` cannot be compiled: {}", show(word), Family::FUNCLET_ADVICE),
            )),
            _ => self.computation(word)?.ok_or_else(|| {
                match before.peek() == b'}' || self.lexer.peek() == b':' {
                    true => Fault::new(start, "the block before this has no terminator"),
                    false => before.expected("an instruction"),
                }
            }),
        }
    }

    #[inline]
    fn computation(&mut self, word: &[u8]) -> Parsed<Option<Val>> {
        // As a sum, it can become part of an address.
        let word: &[u8] = if word == b"or" && self.lexer.eat_word("disjoint") { b"add" } else { word };
        skip_flags(&mut self.lexer)?;
        let value = match word {
            b"getelementptr" => self.element_address(),
            b"icmp" => self.compare_ints(),
            b"select" => self.select(),
            b"fadd" => self.float_arithmetic(FloatOperator::Add),
            b"fsub" => self.float_arithmetic(FloatOperator::Sub),
            b"fmul" => self.float_arithmetic(FloatOperator::Mul),
            b"fdiv" => self.float_arithmetic(FloatOperator::Div),
            b"frem" => self.float_arithmetic(FloatOperator::Rem),
            b"fneg" => self.negate(),
            b"fcmp" => self.compare_floats(),
            b"freeze" => self.typed_operand(),
            b"extractvalue" => self.extract_value(),
            b"insertvalue" => self.insert_value(),
            b"extractelement" => self.extract_element(),
            b"insertelement" => self.insert_element(),
            b"shufflevector" => self.shuffle(),
            _ => match (int_operator(word), Cast::from_word(word)) {
                (Some(opcode), _) => self.arithmetic(opcode),
                (_, Some(cast)) => self.cast(cast),
                _ => return Ok(None),
            },
        };
        value.map(Some)
    }

    /// `TYPE a, b`.
    #[inline]
    fn operand_pair(&mut self, kind: &str, accepts: impl FnOnce(Ty) -> bool) -> Parsed<(Val, Val)> {
        let a = self.operand_where(kind, accepts)?;
        self.lexer.expect(b',')?;
        Ok((a, self.operand(a.ty)?))
    }

    fn arithmetic(&mut self, opcode: Opcode) -> Parsed<Val> {
        let (a, b) = self.operand_pair("an integer", |ty| ty.kind == Kind::Int)?;
        Ok(self.lower.arithmetic(opcode, a, b))
    }

    fn float_arithmetic(&mut self, operator: FloatOperator) -> Parsed<Val> {
        let (a, b) = self.operand_pair("a float", |ty| ty.kind == Kind::Float)?;
        Ok(self.lower.float_arithmetic(operator, a, b))
    }

    fn negate(&mut self) -> Parsed<Val> {
        let value = self.operand_where("a float", |ty| ty.kind == Kind::Float)?;
        Ok(self.lower.map(value.ty, [value], |lower, lane| lower.change_sign(Opcode::FNeg, &lane)))
    }

    fn compare_ints(&mut self) -> Parsed<Val> {
        use IntCondition::{Eq, Ne, Sge, Sgt, Sle, Slt, Uge, Ugt, Ule, Ult};
        let condition = self.lexer.keyword(|word| {
            Some(match word {
                b"eq" => Eq,
                b"ne" => Ne,
                b"slt" => Slt,
                b"sle" => Sle,
                b"sgt" => Sgt,
                b"sge" => Sge,
                b"ult" => Ult,
                b"ule" => Ule,
                b"ugt" => Ugt,
                b"uge" => Uge,
                _ => return None,
            })
        });
        let condition = condition.ok_or_else(|| self.lexer.expected("a condition, such as `eq`"))?;
        let (a, b) =
            self.operand_pair("an integer or a pointer", |ty| matches!(ty.kind, Kind::Int | Kind::Ptr))?;
        Ok(self.lower.compare(condition, a, b))
    }

    fn compare_floats(&mut self) -> Parsed<Val> {
        let predicate = self.lexer.keyword(|word| {
            Some(FloatPredicate::When(match word {
                b"oeq" => FloatCondition::Eq,
                b"one" => FloatCondition::OrderedNe,
                b"olt" => FloatCondition::Lt,
                b"ole" => FloatCondition::Le,
                b"ogt" => FloatCondition::Gt,
                b"oge" => FloatCondition::Ge,
                b"ord" => FloatCondition::Ordered,
                b"ueq" => FloatCondition::UnorderedEq,
                b"une" => FloatCondition::Ne,
                b"ult" => FloatCondition::NotGe,
                b"ule" => FloatCondition::NotGt,
                b"ugt" => FloatCondition::NotLe,
                b"uge" => FloatCondition::NotLt,
                b"uno" => FloatCondition::Unordered,
                b"true" | b"false" => return Some(FloatPredicate::Always(word == b"true")),
                _ => return None,
            }))
        });
        let predicate = predicate.ok_or_else(|| self.lexer.expected("a condition, such as `oeq`"))?;
        let (a, b) = self.operand_pair("a float", |ty| ty.kind == Kind::Float)?;
        Ok(self.lower.compare_floats(predicate, a, b))
    }

    pub(super) fn cast(&mut self, cast: Cast) -> Parsed<Val> {
        let value = self.typed_operand()?;
        let to = cast.parse_target(&mut self.lexer, &mut self.lower.types, value.ty)?;
        Ok(self.lower.cast(cast, value, to))
    }

    fn select(&mut self) -> Parsed<Val> {
        let condition = self.operand_where("`i1`", |ty| ty.element() == Ty::BOOL)?;
        self.lexer.expect(b',')?;
        let lanes = condition.ty.lanes();
        let if_true =
            self.operand_where("a vector as long as the condition", |ty| lanes == 0 || ty.lanes() == lanes)?;
        self.lexer.expect(b',')?;
        let if_false = self.operand_of(if_true.ty)?;
        Ok(self.lower.select(condition, if_true, if_false))
    }

    /// Follows `, 0, 1` into a struct or array.
    fn member_path(&mut self, ty: Ty) -> Parsed<Member> {
        let mut member = Member { ty, offset: 0, first_part: 0 };
        self.lexer.expect(b',')?;
        loop {
            let (start, index) = (self.lexer.offset(), self.lexer.number()?);
            let Some(inner) = self.lower.types.member(member.ty, index) else {
                bail!(start, "type `{}` has no member {index}", self.lower.types.show(member.ty));
            };
            member = Member { first_part: member.first_part + inner.first_part, ..inner };
            if !self.lexer.eat_operand_comma() {
                return self.lower.types.check_value_type(member.ty, start).map(|()| member);
            }
        }
    }

    fn extract_value(&mut self) -> Parsed<Val> {
        let whole = self.typed_operand()?;
        let member = self.member_path(whole.ty)?;
        Ok(self.lower.extract(whole, member))
    }

    fn insert_value(&mut self) -> Parsed<Val> {
        let whole = self.typed_operand()?;
        self.lexer.expect(b',')?;
        let (start, value) = (self.lexer.offset(), self.typed_operand()?);
        let member = self.member_path(whole.ty)?;
        self.lower.types.check_same(value.ty, member.ty, start)?;
        Ok(self.lower.insert(whole, member.first_part as usize, value))
    }

    /// A vector and the comma after it.
    fn vector(&mut self) -> Parsed<Val> {
        let vector = self.operand_where("a vector", Ty::is_vector)?;
        self.lexer.expect(b',').map(|()| vector)
    }

    pub(super) fn extract_element(&mut self) -> Parsed<Val> {
        let (vector, index) = (self.vector()?, self.operand_where("an integer", Ty::is_int)?);
        Ok(self.lower.extract_element(vector, index))
    }

    pub(super) fn insert_element(&mut self) -> Parsed<Val> {
        let vector = self.vector()?;
        let element = self.operand_of(vector.ty.element())?;
        self.lexer.expect(b',')?;
        let index = self.operand_where("an integer", Ty::is_int)?;
        Ok(self.lower.insert_element(vector, element, index))
    }

    pub(super) fn shuffle(&mut self) -> Parsed<Val> {
        let first = self.vector()?;
        let second = self.operand_of(first.ty)?;
        self.lexer.expect(b',')?;
        let (start, most) = (self.lexer.offset(), MAX_PARTS as usize / first.ty.element().numeric_parts());
        let mask = self.operand_where("a vector of `i32`", |ty| {
            ty.element() == Ty::I32 && (1..=most).contains(&ty.lanes())
        })?;
        let result = self.lower.shuffle(first, second, mask);
        result.ok_or_else(|| {
            Fault::new(start, format!("the mask must hold constants below {}", first.ty.lanes() * 2))
        })
    }
}
