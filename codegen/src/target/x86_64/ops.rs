//! The machine opcodes of x86-64, and the variants that they take.
//!
//! Arithmetic has three addresses here. The encoder adds the move when the result's register is not the
//! first operand's. Whatever sets the flags directly precedes whatever reads them.

use crate::ir::IntCondition;
use crate::machine::{MachineInst, SharedOp, machine_ops, variants};

machine_ops! {
    Op from SharedOp::ALL.len();

    /// A commutative [`Alu`] operation. `add` may leave the flags as they are.
    Alu "alu" [Def, Any, Any];
    /// An [`Alu`] operation in the two-address form, which sets the flags.
    AluOrdered "alu_ordered" [Reuse, Any, Any];
    /// With a shift of 1, nothing reads its flags.
    AluImmediate "alu_immediate" [Def, Any];
    AluLoad "alu_load" [Reuse, Any, Use, Use];
    /// Changes memory in place.
    AluStore "alu_store" [Skip, Use, Use, Use];
    /// Changes memory in place by its payload.
    AluStoreImmediate "alu_store_immediate" [Skip, Skip, Use, Use];
    /// Stores its payload, sign-extended.
    StoreImmediate "store_immediate" [Skip, Skip, Use, Use];
    Multiply "multiply" [Def, Any, Any];
    MultiplyImmediate "multiply_immediate" [Def, Any];
    /// `neg` or `not`, by [`Unary`].
    Unary "unary" [Def, Any];
    /// `mul` or `imul` of `rax` into `rdx:rax`, by [`Unary`].
    MultiplyWide "multiply_wide" [Skip, Any] SITE;
    /// `div` or `idiv` of `rax`, by [`Unary`]. With a shift of 1 it takes care of a divisor of -1.
    Divide "divide" [Skip, Use] SITE;
    ShiftImmediate "shift_immediate" [Def, Any];
    /// A [`Shift`] by `cl`.
    ShiftByCl "shift_by_cl" [Def, Any] SITE;
    /// One of BMI2's shifts.
    ShiftByAny "shift_by_any" [Def, Any, Use];
    ByteSwap "byte_swap" [Def, Any];
    /// `popcnt`, `tzcnt` or `lzcnt`, by its opcode byte.
    CountBits "count_bits" [Def, Any];
    /// `bsf` or `bsr`, by its opcode byte. It gives the immediate for zero.
    ScanBits "scan_bits" [Def, Any];

    Compare "compare" [Skip, Use, Any];
    CompareImmediate "compare_immediate" [Skip, Any];
    CompareLoad "compare_load" [Skip, Use, Use, Use];
    /// Compares memory with its payload.
    CompareMemory "compare_memory" [Skip, Skip, Use, Use];
    Test "test" [Skip, Use, Any];
    TestImmediate "test_immediate" [Skip, Any];
    /// Gives 0 or 1 by a [`Condition`], in the whole register.
    SetIf "set_if" [Def] FLAGS;
    /// Gives the first operand if a plain [`Condition`] holds, else the second.
    Select "select" [Def, Any, Any] FLAGS;
    /// The same for floats and vectors, with a branch.
    SelectFloat "select_float" [Def, Use, Use] FLAGS;
    BranchIf "branch_if" [] FLAGS BRANCH;

    /// Scalar arithmetic, by its opcode byte.
    Float "float" [Reuse, Any, Any];
    FloatCommutative "float_commutative" [Def, Any, Any];
    FloatLoad "float_load" [Reuse, Any, Use, Use];
    /// `andps`, `orps` or `xorps`, by its opcode byte.
    FloatLogic "float_logic" [Def, Use, Use];
    /// `sqrt` or the conversion to the other width, by its opcode byte. The type is the operand's.
    FloatUnary "float_unary" [Def, Any];
    /// SSE4.1's rounding, with the mode as its immediate.
    Round "round" [Def, Any];
    /// Takes the addend first.
    MultiplyAdd "multiply_add" [Reuse, Any, Use, Any];
    FloatCompare "float_compare" [Skip, Use, Any];
    /// From a signed `i32`, or with variant 1 `i64`.
    IntToFloat "int_to_float" [Def, Any];
    /// Takes a temporary last.
    U64ToFloat "u64_to_float" [Def, Use, Skip, Early];
    /// To a signed `i32`, or with variant 1 `i64`. A value that does not fit gives the minimum.
    FloatToInt "float_to_int" [Def, Any];
    /// The same, saturating.
    FloatToIntSaturating "float_to_int_saturating" [Def, Use];
    /// To an unsigned `i32`, or with variant 1 `i64`, saturating. Takes a float temporary last.
    FloatToUnsigned "float_to_unsigned" [Def, Use, Skip, Early];
    BitsToFloat "bits_to_float" [Def, Use];
    FloatToBits "float_to_bits" [Def, Use];
    X87Load "x87_load" [Skip, Skip, Use, Use];
    X87Store "x87_store" [Skip, Skip, Use, Use];

    Exchange "exchange" [Early, Any, Use];
    ExchangeAdd "exchange_add" [Early, Any, Use];
    /// Takes the expected value in `rax`, and gives the old one there.
    CompareExchange "compare_exchange" [Skip, Use, Use] SITE;
    /// An [`Alu`] operation in a loop around `cmpxchg`. It gives the old value in `rax`.
    AtomicLoop "atomic_loop" [Skip, Use, Use] SITE;
    Fence "fence" [];
    /// Steps a `va_list` past a value of its type, and gives that value's address.
    NextVariadic "next_variadic" [Early, Use];
    /// Gives the address by which the unwinder of Windows knows the frame.
    FrameBase "frame_base" [Def];
}

variants! {
    /// The operations that share the classic encodings.
    Alu { Add = 0, Or = 1, And = 4, Sub = 5, Xor = 6, Compare = 7, }
}

variants! {
    /// The operations of opcode `F7`.
    Unary { Not = 2, Negate = 3, Multiply = 4, SignedMultiply = 5, Divide = 6, SignedDivide = 7, }
}

variants! {
    Shift { RotateLeft = 0, RotateRight = 1, Left = 4, Right = 5, SignedRight = 7, }
}

/// The last opcode bytes of the instructions that start with `0F` and serve as variants.
pub(super) mod second_byte {
    pub const SQUARE_ROOT: u8 = 0x51;
    pub const FLOAT_AND: u8 = 0x54;
    pub const FLOAT_OR: u8 = 0x56;
    pub const FLOAT_XOR: u8 = 0x57;
    pub const FLOAT_ADD: u8 = 0x58;
    pub const FLOAT_MULTIPLY: u8 = 0x59;
    pub const CHANGE_WIDTH: u8 = 0x5a;
    pub const FLOAT_SUBTRACT: u8 = 0x5c;
    pub const FLOAT_DIVIDE: u8 = 0x5e;
    pub const POPULATION: u8 = 0xb8;
    pub const TRAILING: u8 = 0xbc;
    pub const LEADING: u8 = 0xbd;
}

/// A test of the flags. The first sixteen are the hardware's, and are called plain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Condition(pub(super) u8);

impl Condition {
    pub const OVERFLOW: Self = Self(0);
    pub const BELOW: Self = Self(2);
    pub const ABOVE_OR_EQUAL: Self = Self(3);
    pub const EQUAL: Self = Self(4);
    pub const NOT_EQUAL: Self = Self(5);
    pub const BELOW_OR_EQUAL: Self = Self(6);
    pub const ABOVE: Self = Self(7);
    pub const SIGN: Self = Self(8);
    pub const PARITY: Self = Self(10);
    pub const LESS: Self = Self(12);
    pub const GREATER: Self = Self(15);
    /// Equal and no parity: how equal floats compare.
    pub const FLOAT_EQUAL: Self = Self(16);

    #[inline]
    pub fn of(inst: &MachineInst) -> Self {
        Self(inst.variant)
    }

    #[inline]
    pub fn negated_if(self, negate: bool) -> Self {
        Self(self.0 ^ u8::from(negate))
    }

    #[inline]
    pub fn negated(self) -> Self {
        self.negated_if(true)
    }

    #[inline]
    pub fn is_plain(self) -> bool {
        self.0 < Self::FLOAT_EQUAL.0
    }
}

impl From<IntCondition> for Condition {
    #[inline]
    fn from(relation: IntCondition) -> Self {
        match relation {
            IntCondition::Eq => Self::EQUAL,
            IntCondition::Ne => Self::NOT_EQUAL,
            IntCondition::Slt => Self::LESS,
            IntCondition::Sge => Self::LESS.negated(),
            IntCondition::Sgt => Self::GREATER,
            IntCondition::Sle => Self::GREATER.negated(),
            IntCondition::Ult => Self::BELOW,
            IntCondition::Uge => Self::ABOVE_OR_EQUAL,
            IntCondition::Ugt => Self::ABOVE,
            IntCondition::Ule => Self::BELOW_OR_EQUAL,
        }
    }
}

impl From<Condition> for u8 {
    #[inline]
    fn from(condition: Condition) -> u8 {
        condition.0
    }
}
