//! Value types, and the small enumerations that instructions carry.

/// Declares an enumeration whose variants have names in the text form.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum $name {
            $($(#[$doc])* $variant,)*
        }

        impl $name {
            /// Every variant, in the order of declaration.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The name in the text form.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            /// The variant that has this name in the text form.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use named_enum;

named_enum! {
    /// The type of a value. Integers have no sign, and pointers are `i64`.
    #[non_exhaustive]
    Type {
        /// An 8-bit integer. Comparisons give 0 or 1 of this type.
        I8 = "i8",
        /// A 16-bit integer.
        I16 = "i16",
        /// A 32-bit integer.
        I32 = "i32",
        /// A 64-bit integer or an address.
        I64 = "i64",
        /// An IEEE 754 single.
        F32 = "f32",
        /// An IEEE 754 double.
        F64 = "f64",
        /// Sixteen bytes that are only loaded, stored, moved and passed.
        V128 = "v128",
        /// A word that a collector may change. It may hold a tagged non-pointer.
        Ref = "ref",
    }
}

impl Type {
    /// The size in bytes.
    #[inline]
    pub const fn bytes(self) -> u32 {
        match self {
            Self::I8 => 1,
            Self::I16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 | Self::Ref => 8,
            Self::V128 => 16,
        }
    }

    /// The size in bits.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.bytes() * 8
    }

    /// Whether this is `i8`, `i16`, `i32` or `i64`.
    #[inline]
    pub const fn is_int(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is `f32` or `f64`.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether values of this type live in general registers: integers and `ref`.
    #[inline]
    pub(crate) const fn is_word(self) -> bool {
        self.is_int() || matches!(self, Self::Ref)
    }

    /// The part of `bits` that a value of this type holds, zero-extended.
    #[inline]
    pub(crate) const fn truncate(self, bits: u64) -> u64 {
        let unused = 64u32.saturating_sub(self.bits());
        bits << unused >> unused
    }

    /// The part of `bits` that a value of this type holds, sign-extended.
    #[inline]
    pub(crate) const fn sign_extend(self, bits: u64) -> i64 {
        let unused = 64u32.saturating_sub(self.bits());
        (bits << unused) as i64 >> unused
    }
}

named_enum! {
    /// A comparison of two integers.
    IntCondition {
        /// Equal.
        Eq = "eq",
        /// Not equal.
        Ne = "ne",
        /// Signed less.
        Slt = "slt",
        /// Signed greater or equal.
        Sge = "sge",
        /// Signed greater.
        Sgt = "sgt",
        /// Signed less or equal.
        Sle = "sle",
        /// Unsigned less.
        Ult = "ult",
        /// Unsigned greater or equal.
        Uge = "uge",
        /// Unsigned greater.
        Ugt = "ugt",
        /// Unsigned less or equal.
        Ule = "ule",
    }
}

impl IntCondition {
    /// The condition that holds exactly when this one does not.
    pub const fn inverse(self) -> Self {
        Self::ALL[self as usize ^ 1]
    }

    /// The condition that gives the same answer with the operands exchanged.
    pub const fn swapped(self) -> Self {
        match self {
            Self::Eq | Self::Ne => self,
            Self::Slt => Self::Sgt,
            Self::Sge => Self::Sle,
            Self::Sgt => Self::Slt,
            Self::Sle => Self::Sge,
            Self::Ult => Self::Ugt,
            Self::Uge => Self::Ule,
            Self::Ugt => Self::Ult,
            Self::Ule => Self::Uge,
        }
    }

    /// Whether the operands are read as signed.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::Slt | Self::Sge | Self::Sgt | Self::Sle)
    }
}

named_enum! {
    /// A comparison of two floats. Operands are unordered when either is a NaN.
    FloatCondition {
        /// Ordered and equal: C's `==`.
        Eq = "eq",
        /// Unordered or not equal: C's `!=`.
        Ne = "ne",
        /// Ordered and less.
        Lt = "lt",
        /// Unordered, greater or equal.
        NotLt = "not_lt",
        /// Ordered and less or equal.
        Le = "le",
        /// Unordered or greater.
        NotLe = "not_le",
        /// Ordered and greater.
        Gt = "gt",
        /// Unordered, less or equal.
        NotGt = "not_gt",
        /// Ordered and greater or equal.
        Ge = "ge",
        /// Unordered or less.
        NotGe = "not_ge",
        /// Neither is a NaN.
        Ordered = "ordered",
        /// Either is a NaN.
        Unordered = "unordered",
        /// Ordered and not equal.
        OrderedNe = "ordered_ne",
        /// Unordered or equal.
        UnorderedEq = "unordered_eq",
    }
}

impl FloatCondition {
    /// The condition that holds exactly when this one does not.
    pub const fn inverse(self) -> Self {
        Self::ALL[self as usize ^ 1]
    }
}

named_enum! {
    /// The memory ordering of an atomic operation, as in C11.
    Ordering {
        /// Atomic, and nothing more.
        Relaxed = "relaxed",
        /// Later accesses stay after it.
        Acquire = "acquire",
        /// Earlier accesses stay before it.
        Release = "release",
        /// Both acquire and release.
        AcqRel = "acq_rel",
        /// Acquire and release, in one order that all threads see.
        SeqCst = "seq_cst",
    }
}

named_enum! {
    /// What an atomic read-modify-write stores, given the old value and its operand.
    #[non_exhaustive]
    AtomicOp {
        /// The operand.
        Swap = "swap",
        /// The sum.
        Add = "add",
        /// The old value less the operand.
        Sub = "sub",
        /// The bitwise and.
        And = "and",
        /// The bitwise or.
        Or = "or",
        /// The bitwise exclusive or.
        Xor = "xor",
    }
}

/// Why a function trapped. Codes below [`TrapCode::FIRST_USER`] are Fettle's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TrapCode(u32);

impl TrapCode {
    /// An integer was divided by zero.
    pub const DIVISION_BY_ZERO: Self = Self(1);
    /// Checked arithmetic overflowed.
    pub const OVERFLOW: Self = Self(2);
    /// The stack-limit check failed.
    pub const STACK_OVERFLOW: Self = Self(3);
    /// A function was called that cannot be compiled and has no fallback.
    pub const NO_CODE: Self = Self(4);
    /// A function was called with no pin, in an engine that reclaims code.
    pub const NOT_PINNED: Self = Self(5);
    /// An exit was taken, or an inline cache missed, and the host did not handle that.
    pub const NO_HANDLER: Self = Self(6);
    /// The lowest number that is the host's to define.
    pub const FIRST_USER: u32 = 256;

    /// The host's own code number `code`.
    pub const fn user(code: u16) -> Self {
        Self(Self::FIRST_USER + code as u32)
    }

    /// The argument of [`Self::user`], if this is one of the host's codes.
    pub fn as_user(self) -> Option<u16> {
        self.0.checked_sub(Self::FIRST_USER)?.try_into().ok()
    }

    /// The code that has this number.
    pub const fn from_number(number: u32) -> Self {
        Self(number)
    }

    /// The number that generated code reports.
    pub const fn number(self) -> u32 {
        self.0
    }
}

impl std::fmt::Display for TrapCode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (*self, self.as_user()) {
            (Self::DIVISION_BY_ZERO, _) => f.write_str("division by zero"),
            (Self::OVERFLOW, _) => f.write_str("integer overflow"),
            (Self::STACK_OVERFLOW, _) => f.write_str("stack overflow"),
            (Self::NO_CODE, _) => f.write_str("no code"),
            (Self::NOT_PINNED, _) => f.write_str("call without a pin"),
            (Self::NO_HANDLER, _) => f.write_str("exit or cache miss without a handler"),
            (_, Some(code)) => write!(f, "user trap {code}"),
            (_, None) => write!(f, "trap {}", self.0),
        }
    }
}

/// A place in the host's source text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Position {
    /// The line, from 1; 0 if unknown.
    pub line: u32,
    /// The column, from 1; 0 if unknown.
    pub column: u32,
}

/// How a position travels from generated code to the engine. Not part of the stable surface.
#[doc(hidden)]
impl Position {
    /// Both numbers in one word, the line in the low half.
    pub const fn to_bits(self) -> u64 {
        (self.column as u64) << 32 | self.line as u64
    }

    /// The inverse of [`Self::to_bits`].
    pub const fn from_bits(bits: u64) -> Self {
        Self { line: bits as u32, column: (bits >> 32) as u32 }
    }
}
