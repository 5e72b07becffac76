//! Values, and the operations on them.

use std::fmt;

/// Any value, in 64 bits. A float is itself. The others lie among the NaNs that arithmetic never makes,
/// with a tag in the upper half and their contents in the lower.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Value(pub u64);

/// The lowest tag, so whatever is below it is a float.
pub const INTEGER_TAG: u64 = 0xfff9_0000 << 32;
pub const BOOLEAN_TAG: u64 = 0xfffa_0000 << 32;
const ERROR_TAG: u64 = 0xfffb_0000 << 32;

/// A value, or the value that was thrown instead.
pub type Outcome = Result<Value, Value>;

impl Value {
    pub const FALSE: Self = Self(BOOLEAN_TAG);
    pub const TRUE: Self = Self(BOOLEAN_TAG | 1);
    pub const TYPE_ERROR: Self = Self(ERROR_TAG);
    pub const STACK_OVERFLOW: Self = Self(ERROR_TAG | 1);

    pub fn parse(word: &str) -> Option<Self> {
        if word.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit()) {
            return word.parse().map(Self::integer).or_else(|_| word.parse().map(Self::float)).ok();
        }
        word.parse().ok().map(Self::boolean)
    }

    /// An integer has 32 bits. One that does not fit becomes a float.
    pub fn integer(number: i64) -> Self {
        match i32::try_from(number) {
            Ok(small) => Self(INTEGER_TAG | u64::from(small.cast_unsigned())),
            Err(_) => Self::float(number as f64),
        }
    }

    pub fn float(number: f64) -> Self {
        Self(number.to_bits())
    }

    pub fn boolean(truth: bool) -> Self {
        if truth { Self::TRUE } else { Self::FALSE }
    }

    pub fn as_integer(self) -> Option<i64> {
        (self.0 >> 32 == INTEGER_TAG >> 32).then_some(i64::from(self.0 as i32))
    }

    pub fn as_float(self) -> Option<f64> {
        (self.0 < INTEGER_TAG).then_some(f64::from_bits(self.0))
    }

    fn as_number(self) -> Option<f64> {
        self.as_float().or(self.as_integer().map(|integer| integer as f64))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::FALSE => f.write_str("false"),
            Self::TRUE => f.write_str("true"),
            Self::TYPE_ERROR => f.write_str("type error"),
            Self::STACK_OVERFLOW => f.write_str("stack overflow"),
            _ => match self.as_integer() {
                Some(integer) => write!(f, "{integer}"),
                None => write!(f, "{:?}", f64::from_bits(self.0)),
            },
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Less,
    Equal,
}

impl Operator {
    pub fn parse(word: &str) -> Option<Self> {
        let index = ["+", "-", "*", "<", "="].iter().position(|&symbol| symbol == word)?;
        Some([Self::Add, Self::Subtract, Self::Multiply, Self::Less, Self::Equal][index])
    }

    pub fn apply(self, left: Value, right: Value) -> Outcome {
        let (a, b) = match (left.as_number(), right.as_number()) {
            (Some(a), Some(b)) => (a, b),
            _ if self == Self::Equal => return Ok(Value::boolean(left == right)),
            _ => return Err(Value::TYPE_ERROR),
        };
        Ok(match (self, left.as_integer().zip(right.as_integer())) {
            (Self::Add, Some((a, b))) => Value::integer(a + b),
            (Self::Subtract, Some((a, b))) => Value::integer(a - b),
            (Self::Multiply, Some((a, b))) => Value::integer(a * b),
            (Self::Add, None) => Value::float(a + b),
            (Self::Subtract, None) => Value::float(a - b),
            (Self::Multiply, None) => Value::float(a * b),
            (Self::Less, _) => Value::boolean(a < b),
            (Self::Equal, _) => Value::boolean(a == b),
        })
    }
}
