//! Numbers, names and types.

use super::lexer::{Kind, Lexer, Result, Token};
use crate::ir::limits::MAX_ALIGN;
use crate::ir::limits::MAX_NAME_BYTES;
use crate::ir::text::float_fields;
use crate::ir::{Name, Type};

/// A number as written. Its bits depend on the type that its place gives it.
#[derive(Clone, Copy)]
pub(super) struct Literal<'a> {
    negative: bool,
    token: Token<'a>,
    nan_payload: Option<u64>,
    pub offset: usize,
}

impl<'a> Lexer<'a> {
    pub fn at_literal(&self) -> bool {
        self.token.kind == Kind::Number || self.is("-") || self.is("inf") || self.is("nan")
    }

    pub fn literal(&mut self) -> Result<Literal<'a>> {
        let offset = self.token.offset;
        let negative = self.eat("-")?;
        if !self.at_literal() || self.is("-") {
            return Err(self.expected("a number"));
        }
        let token = self.advance()?;
        let mut nan_payload = None;
        if token.text == b"nan" && self.eat("(")? {
            let payload = self.expect_kind(Kind::Number, "a payload")?;
            nan_payload = Some(self.magnitude(payload)?);
            self.expect(")")?;
        }
        Ok(Literal { negative, token, nan_payload, offset })
    }

    /// The bits of a number of type `ty`. An integer may be written signed or unsigned.
    pub fn bits(&self, literal: Literal<'_>, ty: Type) -> Result<u64> {
        if ty.is_float() {
            return self.float_bits(literal, ty);
        }
        let (value, width) = (self.value(literal)?, ty.bits().min(64));
        let lowest = if ty == Type::V128 { 0 } else { -1 << (width - 1) };
        if (lowest..1 << width).contains(&value) {
            Ok(ty.truncate(value as u64))
        } else if ty == Type::V128 {
            Err(self.error(literal.offset, "a v128 constant cannot be negative"))
        } else {
            Err(self.error(literal.offset, format!("{value} does not fit in {ty}")))
        }
    }

    /// Reads an integer that `T` can hold.
    pub fn integer<T: TryFrom<i128>>(&mut self, what: &str) -> Result<T> {
        if !self.at_literal() {
            return Err(self.expected(what));
        }
        let literal = self.literal()?;
        self.narrow(self.value(literal)?, literal.offset, what)
    }

    /// Reads `+ N` or `- N`, and gives 0 if there is neither.
    pub fn displacement<T: TryFrom<i128>>(&mut self) -> Result<T> {
        if self.is("-") || self.eat("+")? {
            return self.integer("an offset");
        }
        self.narrow(0, self.token.offset, "an offset")
    }

    /// Reads `align N` if it is there.
    pub fn alignment(&mut self, default: u32) -> Result<u32> {
        if !self.eat("align")? {
            return Ok(default);
        }
        let offset = self.token.offset;
        match self.integer::<u32>("an alignment")? {
            align if align.is_power_of_two() && align <= MAX_ALIGN => Ok(align),
            _ => Err(self.error(offset, format!("an alignment must be a power of two up to {MAX_ALIGN}"))),
        }
    }

    pub fn ty(&mut self) -> Result<Type> {
        self.choice("a type", Type::ALL, Type::from_name)
    }

    /// Takes the current token if it is a type.
    pub fn optional_type(&mut self) -> Result<Option<Type>> {
        let is_type = self.token.kind == Kind::Word && Type::from_name(self.token.as_str()).is_some();
        is_type.then(|| self.ty()).transpose()
    }

    /// The text that a string or a global stands for.
    pub fn name(&self, token: Token<'a>) -> Result<Name> {
        let bytes = self.unquote(token)?;
        if bytes.len() > MAX_NAME_BYTES {
            return Err(self.error(
                token.offset,
                format!("a name has {} bytes, and the limit is {MAX_NAME_BYTES}", bytes.len()),
            ));
        }
        std::str::from_utf8(&bytes)
            .map(Name::from)
            .map_err(|_| self.error(token.offset, "a name must be UTF-8"))
    }

    pub fn global(&mut self) -> Result<Token<'a>> {
        self.expect_kind(Kind::Global, "a name that starts with `@`")
    }

    fn narrow<T: TryFrom<i128>>(&self, value: i128, offset: usize, what: &str) -> Result<T> {
        T::try_from(value).map_err(|_| self.error(offset, format!("{value} is out of range for {what}")))
    }

    fn value(&self, literal: Literal<'_>) -> Result<i128> {
        let magnitude = i128::from(self.magnitude(literal.token)?);
        Ok(if literal.negative { -magnitude } else { magnitude })
    }

    fn magnitude(&self, token: Token<'_>) -> Result<u64> {
        let (digits, radix) = match token.text {
            [b'0', b'x' | b'X', digits @ ..] if digits.iter().any(|&digit| digit != b'_') => (digits, 16),
            digits => (digits, 10),
        };
        digits.iter().filter(|&&digit| digit != b'_').try_fold(0u64, |value, &digit| {
            let digit = char::from(digit).to_digit(radix);
            let digit =
                digit.ok_or_else(|| self.error(token.offset, format!("{token} is not an integer")))?;
            let next = value.checked_mul(radix.into()).and_then(|value| value.checked_add(digit.into()));
            next.ok_or_else(|| self.error(token.offset, format!("{token} does not fit in 64 bits")))
        })
    }

    fn float_bits(&self, literal: Literal<'_>, ty: Type) -> Result<u64> {
        let [sign, exponent, fraction] = float_fields(ty);
        let Literal { negative, token, nan_payload, offset } = literal;
        let magnitude = match token.text {
            b"inf" => exponent,
            b"nan" => match nan_payload.unwrap_or(fraction / 2 + 1) {
                payload if (1..=fraction).contains(&payload) => exponent | payload,
                _ => {
                    return Err(
                        self.error(offset, format!("an {ty} NaN has a payload of 1 to {fraction:#x}"))
                    );
                }
            },
            _ => {
                let digits = token.as_str().replace('_', "");
                let parsed = match ty {
                    Type::F32 => digits.parse().map(|value: f32| u64::from(value.to_bits())),
                    _ => digits.parse().map(f64::to_bits),
                };
                match parsed {
                    Ok(bits) if bits != exponent => bits,
                    Ok(_) => return Err(self.error(offset, format!("{token} does not fit in {ty}"))),
                    Err(_) => return Err(self.error(offset, format!("{token} is not a decimal number"))),
                }
            }
        };
        Ok(if negative { sign | magnitude } else { magnitude })
    }
}
