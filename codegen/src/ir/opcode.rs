//! The table of opcodes. The printer, parser, verifier and IR reference all follow from it.

/// An instruction's operands, results and attributes. Opcodes of one format are built, printed and
/// type-checked alike. `T` stands for one type throughout an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// No instruction: a value that belongs to no block's list. See [`Constant`](super::Constant).
    Floating,
    /// `(T) -> T`, an integer.
    IntUnary,
    /// `(T, T) -> T`, integers.
    IntBinary,
    /// `(T, T) -> T`, integers; may be `unchecked`.
    Division,
    /// `(T, any integer) -> T`.
    Shift,
    /// `(T, T) -> (T, i8)`, integers.
    Overflow,
    /// `(T, T) -> i8`, integers or `ref`, with an [`IntCondition`](super::IntCondition).
    IntCompare,
    /// `(T) -> T`, a float.
    FloatUnary,
    /// `(T, T) -> T`, floats.
    FloatBinary,
    /// `(T, T, T) -> T`, floats.
    FloatTernary,
    /// `(T, T) -> i8`, floats, with a [`FloatCondition`](super::FloatCondition).
    FloatCompare,
    /// One operand, and a result whose type is stated.
    Convert,
    /// `(any integer, T, T) -> T`.
    Select,
    /// `(base, index?) -> T`, with an [`Address`](super::Address).
    Load,
    /// `(T, base, index?)`, with an [`Address`](super::Address).
    Store,
    /// `(base) -> T`, an integer or `ref`, with an offset and an ordering.
    AtomicLoad,
    /// `(T, base)`, an integer or `ref`, with an offset and an ordering.
    AtomicStore,
    /// `(T, base) -> T`, an integer, with an offset, an ordering and an [`AtomicOp`](super::AtomicOp).
    AtomicRmw,
    /// `(expected: T, new: T, base) -> T`, integers or `ref`, with an offset and an ordering.
    AtomicCas,
    /// No operands, and an ordering.
    Fence,
    /// The operand and result types are always these.
    Fixed(&'static [super::Type], &'static [super::Type]),
    /// `(size: i64) -> i64`, with an alignment.
    StackAlloc,
    /// `() -> i8`, with an offset from the context.
    StackCheck,
    /// `(list: i64) -> T`, where `T` is `i32`, `i64` or `f64`.
    VaArg,
    /// `() -> i64`, with a symbol.
    ThreadLocal,
    /// `(callee: i64, arguments...) -> results...`, with a signature.
    Call,
    /// `() -> (exception: i64, selector: i32)`, with clauses.
    LandingPad,
    /// `(key: i64) -> i64`, with a number.
    InlineCache,
    /// `() -> ref`, with its first bits.
    Embedded,
    /// No operands, and an offset from the context.
    Poll,
    /// `() -> (i8, values...)`, with a number.
    Entry,
    /// `(any integer)`, with a trap code.
    TrapIf,
    /// No operands, and a trap code.
    Trap,
    /// One edge.
    Jump,
    /// `(any integer)` and two edges: not zero, then zero.
    Branch,
    /// `(any integer)` and a table of cases.
    Switch,
    /// A symbol and two edges: valid, then invalid.
    Assume,
    /// A number, then values of any type but `v128`; may be `linkable`.
    Exit,
    /// The function's results.
    Return,
}

/// How an instruction may be moved or dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Its results depend on its operands alone.
    Pure,
    /// It reads state that others change, and can go if nothing uses it.
    Reads,
    /// It changes state or may trap: it stays, and in order.
    Writes,
    /// It ends its block.
    Terminates,
}

macro_rules! opcodes {
    ($($variant:ident $name:literal $format:expr, $effect:ident, $doc:literal;)*) => {
        /// What an instruction does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Opcode {
            $(#[doc = $doc] $variant,)*
        }

        /// An opcode's [description](Opcode::description), as a literal for the builder's docs.
        macro_rules! description {
            $(($variant) => { $doc };)*
        }
        pub(super) use description;

        impl Opcode {
            /// Every opcode, in the table's order.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The name in the text form.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The opcode that has this name in the text form.
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }

            /// The operands, results and attributes.
            #[inline(always)]
            pub const fn format(self) -> Format {
                use super::Type::*;
                use Format::*;
                match self { $(Self::$variant => $format,)* }
            }

            /// The effect of the plain form; see also [`Node::effect`](super::Node::effect).
            #[inline]
            pub const fn effect(self) -> Effect {
                match self { $(Self::$variant => Effect::$effect,)* }
            }

            /// The meaning, as the IR reference gives it.
            pub const fn description(self) -> &'static str {
                match self { $(Self::$variant => $doc,)* }
            }
        }
    };
}

#[rustfmt::skip]
opcodes! {
    Const          "const"           Floating,     Pure, "A number.";
    SymbolAddress  "symbol_address"  Floating,     Pure, "The address of a function or of data, plus an offset.";
    SlotAddress    "slot_address"    Floating,     Pure, "The address of a stack slot.";
    Selector       "selector"        Floating,     Pure, "The selector that a landing pad receives for a tag.";
    Param          "param"           Floating,     Pure, "A block's parameter.";
    Result         "result"          Floating,     Pure, "A second or later result of the instruction before it.";
    Placeholder    "placeholder"     Floating,     Pure, "A stand-in while building. A finished function uses none.";

    Add            "add"             IntBinary,    Pure, "The wrapping sum.";
    Sub            "sub"             IntBinary,    Pure, "The wrapping difference.";
    Mul            "mul"             IntBinary,    Pure, "The low half of the product.";
    SMulHigh       "smul_high"       IntBinary,    Pure, "The high half of the signed product.";
    UMulHigh       "umul_high"       IntBinary,    Pure, "The high half of the unsigned product.";
    And            "and"             IntBinary,    Pure, "The bitwise and.";
    Or             "or"              IntBinary,    Pure, "The bitwise or.";
    Xor            "xor"             IntBinary,    Pure, "The bitwise exclusive or.";
    SMin           "smin"            IntBinary,    Pure, "The signed minimum.";
    SMax           "smax"            IntBinary,    Pure, "The signed maximum.";
    UMin           "umin"            IntBinary,    Pure, "The unsigned minimum.";
    UMax           "umax"            IntBinary,    Pure, "The unsigned maximum.";
    SDiv           "sdiv"            Division,     Writes, "The signed quotient, rounded to zero. Traps on zero; the minimum over -1 wraps.";
    UDiv           "udiv"            Division,     Writes, "The unsigned quotient. Traps on zero.";
    SRem           "srem"            Division,     Writes, "The remainder of `sdiv`, with the dividend's sign. Traps on zero.";
    URem           "urem"            Division,     Writes, "The remainder of `udiv`. Traps on zero.";
    Shl            "shl"             Shift,        Pure, "A left shift by the count modulo the width. Every count may have any integer type.";
    LShr           "lshr"            Shift,        Pure, "A right shift that brings in zeros, by the count modulo the width.";
    AShr           "ashr"            Shift,        Pure, "A right shift that copies the sign, by the count modulo the width.";
    RotL           "rotl"            Shift,        Pure, "A left rotation.";
    RotR           "rotr"            Shift,        Pure, "A right rotation.";
    Neg            "neg"             IntUnary,     Pure, "The wrapping negation.";
    Not            "not"             IntUnary,     Pure, "The bitwise complement.";
    Abs            "abs"             IntUnary,     Pure, "The wrapping absolute value.";
    Clz            "clz"             IntUnary,     Pure, "The number of leading zeros; the width for zero.";
    Ctz            "ctz"             IntUnary,     Pure, "The number of trailing zeros; the width for zero.";
    Popcount       "popcount"        IntUnary,     Pure, "The number of one bits.";
    Bswap          "bswap"           IntUnary,     Pure, "The bytes in reverse order.";
    SAddOverflow   "sadd_overflow"   Overflow,     Pure, "The wrapping sum, and 1 if the signed sum does not fit.";
    UAddOverflow   "uadd_overflow"   Overflow,     Pure, "The wrapping sum, and 1 if the unsigned sum does not fit.";
    SSubOverflow   "ssub_overflow"   Overflow,     Pure, "The wrapping difference, and 1 if the signed difference does not fit.";
    USubOverflow   "usub_overflow"   Overflow,     Pure, "The wrapping difference, and 1 if the unsigned difference is negative.";
    SMulOverflow   "smul_overflow"   Overflow,     Pure, "The wrapping product, and 1 if the signed product does not fit.";
    UMulOverflow   "umul_overflow"   Overflow,     Pure, "The wrapping product, and 1 if the unsigned product does not fit.";
    ICmp           "icmp"            IntCompare,   Pure, "1 if the condition holds, else 0. A `ref` takes only `eq` and `ne`.";

    FAdd           "fadd"            FloatBinary,  Pure, "The sum.";
    FSub           "fsub"            FloatBinary,  Pure, "The difference.";
    FMul           "fmul"            FloatBinary,  Pure, "The product.";
    FDiv           "fdiv"            FloatBinary,  Pure, "The quotient.";
    CopySign       "copysign"        FloatBinary,  Pure, "The first operand with the sign of the second.";
    FNeg           "fneg"            FloatUnary,   Pure, "The operand with its sign flipped.";
    FAbs           "fabs"            FloatUnary,   Pure, "The operand with its sign cleared.";
    Sqrt           "sqrt"            FloatUnary,   Pure, "The square root.";
    Floor          "floor"           FloatUnary,   Pure, "The nearest integer that is not greater.";
    Ceil           "ceil"            FloatUnary,   Pure, "The nearest integer that is not less.";
    FTrunc         "ftrunc"          FloatUnary,   Pure, "The nearest integer towards zero.";
    Nearest        "nearest"         FloatUnary,   Pure, "The nearest integer, ties to even.";
    Fma            "fma"             FloatTernary, Pure, "`a * b + c`, rounded once.";
    FCmp           "fcmp"            FloatCompare, Pure, "1 if the condition holds, else 0.";

    ZExt           "zext"            Convert,      Pure, "A wider integer, filled with zeros.";
    SExt           "sext"            Convert,      Pure, "A wider integer, filled with the sign.";
    Trunc          "trunc"           Convert,      Pure, "A narrower integer: the low bits.";
    Promote        "promote"         Convert,      Pure, "An `f32` as an `f64`.";
    Demote         "demote"          Convert,      Pure, "An `f64` rounded to an `f32`.";
    SIntToFloat    "sint_to_float"   Convert,      Pure, "A signed `i32` or `i64` rounded to a float.";
    UIntToFloat    "uint_to_float"   Convert,      Pure, "An unsigned `i32` or `i64` rounded to a float.";
    FloatToSInt    "float_to_sint"   Convert,      Pure, "A float rounded towards zero to a signed `i32` or `i64`. Saturates; NaN gives 0.";
    FloatToUInt    "float_to_uint"   Convert,      Pure, "A float rounded towards zero to an unsigned `i32` or `i64`. Saturates; NaN gives 0.";
    Bitcast        "bitcast"         Convert,      Pure, "The same bits, between `i32` and `f32` or `i64` and `f64`.";
    RefToInt       "ref_to_int"      Convert,      Reads, "The bits that a `ref` holds now, as an `i64`.";
    IntToRef       "int_to_ref"      Convert,      Reads, "An `i64` as a `ref`.";
    Select         "select"          Select,       Pure, "The second operand if the first is not zero, else the third.";

    Load           "load"            Load,         Reads, "Reads memory, which need not be aligned.";
    Store          "store"           Store,        Writes, "Writes memory, which need not be aligned.";
    AtomicLoad     "atomic_load"     AtomicLoad,   Writes, "Reads aligned memory atomically.";
    AtomicStore    "atomic_store"    AtomicStore,  Writes, "Writes aligned memory atomically.";
    AtomicRmw      "atomic_rmw"      AtomicRmw,    Writes, "Changes aligned memory atomically, and gives the old value.";
    AtomicCas      "atomic_cas"      AtomicCas,    Writes, "Stores the new value if memory holds the expected one, and gives the old value.";
    Fence          "fence"           Fence,        Writes, "Orders memory accesses.";
    MemCopy        "memcpy"          Fixed(&[I64, I64, I64], &[]), Writes, "Copies (destination, source, length) bytes between ranges that are equal or disjoint.";
    MemMove        "memmove"         Fixed(&[I64, I64, I64], &[]), Writes, "Copies (destination, source, length) bytes between ranges that may overlap.";
    MemSet         "memset"          Fixed(&[I64, I8, I64], &[]),  Writes, "Fills (destination, byte, length).";
    ThreadLocal    "thread_local"    ThreadLocal,  Reads, "The address of this thread's copy of a thread-local.";

    StackAlloc     "stack_alloc"     StackAlloc,   Writes, "The address of new stack memory, which lasts until the return or a `stack_restore`.";
    StackSave      "stack_save"      Fixed(&[], &[I64]), Reads, "A mark for `stack_restore`.";
    StackRestore   "stack_restore"   Fixed(&[I64], &[]), Writes, "Frees what `stack_alloc` gave since the mark.";
    StackExhausted "stack_exhausted" StackCheck,   Reads, "1 if the stack pointer is below the address stored at this offset from the context.";
    FrameAddress   "frame_address"   Fixed(&[], &[I64]), Reads, "The frame pointer; on Windows, the frame's base.";
    ReturnAddress  "return_address"  Fixed(&[], &[I64]), Reads, "The address to which this function returns.";
    VaStart        "va_start"        Fixed(&[I64], &[]), Writes, "Sets up the platform's `va_list` (at most 32 bytes) in a variadic function.";
    VaCopy         "va_copy"         Fixed(&[I64, I64], &[]), Writes, "Copies a `va_list` (destination, source).";
    VaArg          "va_arg"          VaArg,        Writes, "The next argument of a `va_list`.";

    Call           "call"            Call,         Writes, "Calls a function, directly if the callee is a symbol's address.";
    TrapIf         "trap_if"         TrapIf,       Writes, "Traps if the operand is not zero.";
    LandingPad     "landing_pad"     LandingPad,   Writes, "Opens a block that unwind edges reach, and gives the exception and its selector.";
    Catch          "catch"           Fixed(&[I64], &[I64, I64]), Writes, "Ends an exception that `throw` raised, and gives its tag and payload.";

    InlineCache    "inline_cache"    InlineCache,  Writes, "The value that a cache has for a key, or else the one that the host's miss handler gives.";
    Embedded       "embedded"        Embedded,     Reads, "A `ref` that the function keeps, and that a collector can change.";
    Poll           "poll"            Poll,         Writes, "Calls the host's poll handler if the `i32` at this offset from the context is not zero.";
    Entry          "entry"           Entry,        Reads, "1 and its values if the call came through this extra entry, else zeros.";
    Jump           "jump"            Jump,         Terminates, "Goes to a block.";
    Branch         "branch"          Branch,       Terminates, "Takes the first edge if the operand is not zero, else the second.";
    Switch         "switch"          Switch,       Terminates, "Takes the edge of the matching case, or the default.";
    IndirectBranch "indirect_branch" Switch,       Terminates, "Goes to the block that has this `i64` address, which must be in the table.";
    Assume         "assume"          Assume,       Terminates, "A check point: takes the first edge while an assumption is valid, else the second.";
    Exit           "exit"            Exit,         Terminates, "Returns what the host's exit handler makes of the values.";
    Return         "return"          Return,       Terminates, "Returns the results.";
    TailCall       "tail_call"       Call,         Terminates, "Replaces this frame with a call's.";
    Invoke         "invoke"          Call,         Terminates, "A call with two edges: the first for its return, the second for an exception.";
    Throw          "throw"           Fixed(&[I64, I64], &[]), Terminates, "Raises an exception with a tag and a payload. It may have an unwind edge.";
    Resume         "resume"          Fixed(&[I64], &[]), Terminates, "Carries on unwinding with a landing pad's exception.";
    Trap           "trap"            Trap,         Terminates, "Traps.";
    Unreachable    "unreachable"     Fixed(&[], &[]), Terminates, "Promises that control never gets here.";
}

impl Opcode {
    /// Whether it ends a block.
    #[inline]
    pub const fn is_terminator(self) -> bool {
        matches!(self.effect(), Effect::Terminates)
    }

    /// Whether it ends a block that no function which is going well reaches.
    #[inline]
    pub(crate) const fn gives_up(self) -> bool {
        matches!(self, Self::Unreachable | Self::Trap | Self::Throw | Self::Resume)
    }

    /// Whether it is a [`Constant`](super::Constant), usable anywhere in its function.
    #[inline]
    pub const fn is_constant(self) -> bool {
        matches!(self, Self::Const | Self::SymbolAddress | Self::SlotAddress | Self::Selector)
    }
}

impl std::fmt::Display for Opcode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}
