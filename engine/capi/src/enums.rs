//! The enumerations that mirror Rust's.

use fettle::ir::{AtomicOp, Checked, Convention, FloatCondition, Inlining, IntCondition, Ordering, Type};
use fettle::{DebugAid, ExceptionModel, Feature, Hardening, Limit, Priority, Tier, Tiering};

enums! {
    /// The type of a value. Integers have no sign, and pointers are `i64`.
    fettle_type = Type {
        /// An 8-bit integer. Comparisons give 0 or 1 of this type.
        FETTLE_I8 = 1 => I8,
        /// A 16-bit integer.
        FETTLE_I16 = 2 => I16,
        /// A 32-bit integer.
        FETTLE_I32 = 3 => I32,
        /// A 64-bit integer or an address.
        FETTLE_I64 = 4 => I64,
        /// An IEEE 754 single.
        FETTLE_F32 = 5 => F32,
        /// An IEEE 754 double.
        FETTLE_F64 = 6 => F64,
        /// Sixteen bytes that are only loaded, stored, moved and passed.
        FETTLE_V128 = 7 => V128,
        /// A word that a collector may change. It may hold a tagged non-pointer.
        FETTLE_REF = 8 => Ref,
    }

    /// How arguments and results travel, and who saves which registers.
    fettle_convention = Convention {
        /// The platform's C convention. Only it has structs and variadics.
        FETTLE_CONVENTION_C = 1 => C,
        /// Up to four integer and four float results. The callee pops its stack arguments, so a
        /// tail call can reach any signature with the same results.
        FETTLE_CONVENTION_FAST = 2 => Fast,
        /// For calls that seldom run: the callee saves every register that carries no argument or
        /// result. It makes no tail calls.
        FETTLE_CONVENTION_COLD = 3 => Cold,
    }

    /// A comparison of two integers.
    fettle_int_condition = IntCondition {
        /// Equal.
        FETTLE_ICMP_EQ = 1 => Eq,
        /// Not equal.
        FETTLE_ICMP_NE = 2 => Ne,
        /// Signed less.
        FETTLE_ICMP_SLT = 3 => Slt,
        /// Signed greater or equal.
        FETTLE_ICMP_SGE = 4 => Sge,
        /// Signed greater.
        FETTLE_ICMP_SGT = 5 => Sgt,
        /// Signed less or equal.
        FETTLE_ICMP_SLE = 6 => Sle,
        /// Unsigned less.
        FETTLE_ICMP_ULT = 7 => Ult,
        /// Unsigned greater or equal.
        FETTLE_ICMP_UGE = 8 => Uge,
        /// Unsigned greater.
        FETTLE_ICMP_UGT = 9 => Ugt,
        /// Unsigned less or equal.
        FETTLE_ICMP_ULE = 10 => Ule,
    }

    /// A comparison of two floats. Operands are unordered when either is a NaN.
    fettle_float_condition = FloatCondition {
        /// Ordered and equal: C's `==`.
        FETTLE_FCMP_EQ = 1 => Eq,
        /// Unordered or not equal: C's `!=`.
        FETTLE_FCMP_NE = 2 => Ne,
        /// Ordered and less.
        FETTLE_FCMP_LT = 3 => Lt,
        /// Unordered, greater or equal.
        FETTLE_FCMP_NOT_LT = 4 => NotLt,
        /// Ordered and less or equal.
        FETTLE_FCMP_LE = 5 => Le,
        /// Unordered or greater.
        FETTLE_FCMP_NOT_LE = 6 => NotLe,
        /// Ordered and greater.
        FETTLE_FCMP_GT = 7 => Gt,
        /// Unordered, less or equal.
        FETTLE_FCMP_NOT_GT = 8 => NotGt,
        /// Ordered and greater or equal.
        FETTLE_FCMP_GE = 9 => Ge,
        /// Unordered or less.
        FETTLE_FCMP_NOT_GE = 10 => NotGe,
        /// Neither is a NaN.
        FETTLE_FCMP_ORDERED = 11 => Ordered,
        /// Either is a NaN.
        FETTLE_FCMP_UNORDERED = 12 => Unordered,
        /// Ordered and not equal.
        FETTLE_FCMP_ORDERED_NE = 13 => OrderedNe,
        /// Unordered or equal.
        FETTLE_FCMP_UNORDERED_EQ = 14 => UnorderedEq,
    }

    /// An operation that can fail.
    fettle_checked = Checked {
        /// Fails if the signed sum does not fit.
        FETTLE_CHECKED_SADD = 1 => SAdd,
        /// Fails if the unsigned sum does not fit.
        FETTLE_CHECKED_UADD = 2 => UAdd,
        /// Fails if the signed difference does not fit.
        FETTLE_CHECKED_SSUB = 3 => SSub,
        /// Fails if the unsigned difference is negative.
        FETTLE_CHECKED_USUB = 4 => USub,
        /// Fails if the signed product does not fit.
        FETTLE_CHECKED_SMUL = 5 => SMul,
        /// Fails if the unsigned product does not fit.
        FETTLE_CHECKED_UMUL = 6 => UMul,
        /// Fails on a zero divisor. The minimum over -1 wraps.
        FETTLE_CHECKED_SDIV = 7 => SDiv,
        /// Fails on a zero divisor.
        FETTLE_CHECKED_UDIV = 8 => UDiv,
        /// Fails on a zero divisor.
        FETTLE_CHECKED_SREM = 9 => SRem,
        /// Fails on a zero divisor.
        FETTLE_CHECKED_UREM = 10 => URem,
    }

    /// The memory ordering of an atomic operation, as in C11.
    fettle_ordering = Ordering {
        /// Atomic, and nothing more.
        FETTLE_ORDERING_RELAXED = 1 => Relaxed,
        /// Later accesses stay after it.
        FETTLE_ORDERING_ACQUIRE = 2 => Acquire,
        /// Earlier accesses stay before it.
        FETTLE_ORDERING_RELEASE = 3 => Release,
        /// Both acquire and release.
        FETTLE_ORDERING_ACQ_REL = 4 => AcqRel,
        /// Acquire and release, in one order that all threads see.
        FETTLE_ORDERING_SEQ_CST = 5 => SeqCst,
    }

    /// What an atomic read-modify-write stores, given the old value and its operand.
    fettle_atomic_op = AtomicOp {
        /// The operand.
        FETTLE_ATOMIC_SWAP = 1 => Swap,
        /// The sum.
        FETTLE_ATOMIC_ADD = 2 => Add,
        /// The old value less the operand.
        FETTLE_ATOMIC_SUB = 3 => Sub,
        /// The bitwise and.
        FETTLE_ATOMIC_AND = 4 => And,
        /// The bitwise or.
        FETTLE_ATOMIC_OR = 5 => Or,
        /// The bitwise exclusive or.
        FETTLE_ATOMIC_XOR = 6 => Xor,
    }

    /// Whether the optimiser copies a function into its callers.
    fettle_inlining = Inlining {
        /// Where that seems to pay.
        FETTLE_INLINING_AUTO = 1 => Auto,
        /// Wherever it can, whatever the function's size.
        FETTLE_INLINING_ALWAYS = 2 => Always,
        /// Nowhere.
        FETTLE_INLINING_NEVER = 3 => Never,
    }

    /// How hard the compiler works.
    fettle_tier = Tier {
        /// It compiles as quickly as it can.
        FETTLE_TIER_FAST = 1 => Fast,
        /// It inlines, optimises, and allocates registers across the whole function.
        FETTLE_TIER_OPT = 2 => Opt,
    }

    /// When functions get which tier.
    fettle_tiering = Tiering {
        /// A function starts as fast code that counts, and is optimised once it is hot.
        FETTLE_TIERING_AUTO = 1 => Auto,
        /// A first call compiles fast code that does not count, and the function's IR is then freed.
        FETTLE_TIERING_FAST = 2 => Fast,
        /// A first call compiles optimised code.
        FETTLE_TIERING_OPT = 3 => Opt,
    }

    /// The urgency of a queued compilation. Equals keep their order.
    fettle_priority = Priority {
        /// The function may be needed.
        FETTLE_PRIORITY_LOW = 1 => Low,
        /// The function will be needed.
        FETTLE_PRIORITY_NORMAL = 2 => Normal,
        /// The function is needed next.
        FETTLE_PRIORITY_HIGH = 3 => High,
    }

    /// Instructions beyond an architecture's baseline.
    fettle_feature = Feature {
        /// x86-64: float rounding.
        FETTLE_FEATURE_SSE41 = 1 => Sse41,
        /// x86-64: `popcnt`.
        FETTLE_FEATURE_POPCNT = 2 => Popcnt,
        /// x86-64: `lzcnt`.
        FETTLE_FEATURE_LZCNT = 3 => Lzcnt,
        /// x86-64: `tzcnt`.
        FETTLE_FEATURE_BMI1 = 4 => Bmi1,
        /// x86-64: shifts by any register.
        FETTLE_FEATURE_BMI2 = 5 => Bmi2,
        /// x86-64: fused multiply-add.
        FETTLE_FEATURE_FMA = 6 => Fma,
        /// AArch64: atomic read-modify-write instructions.
        FETTLE_FEATURE_LSE = 7 => Lse,
    }

    /// How an exception finds its landing pad.
    fettle_exception_model = ExceptionModel {
        /// The system's unwinder reads tables. A call that does not throw costs nothing extra.
        FETTLE_EXCEPTIONS_TABLES = 1 => Tables,
        /// Functions that have landing pads link themselves into a chain, and a throw is a `longjmp`. It
        /// needs no unwinder, and works only with Fettle's own personality.
        FETTLE_EXCEPTIONS_SJLJ = 2 => Sjlj,
    }

    /// A defence against attacks on control flow, whether real or speculative.
    fettle_hardening = Hardening {
        /// x86-64: indirect calls and jumps go through a return, which their predictor cannot steer.
        FETTLE_HARDENING_RETPOLINE = 1 => Retpoline,
        /// x86-64: whatever an indirect branch can reach starts with `endbr64`.
        FETTLE_HARDENING_CET = 2 => Cet,
        /// A barrier stops speculation from running on past a return or an indirect branch.
        FETTLE_HARDENING_SLS = 3 => Sls,
        /// AArch64: whatever an indirect branch can reach starts with `bti`, and code pages enforce it.
        FETTLE_HARDENING_BTI = 4 => Bti,
        /// AArch64: return addresses are signed while they are on the stack.
        FETTLE_HARDENING_PAC = 5 => Pac,
    }

    /// A bound on what an engine takes. The first four can only be lowered.
    fettle_limit = Limit {
        /// The bytes of a name that a module is given.
        FETTLE_LIMIT_NAME_BYTES = 1 => NameBytes,
        /// The instructions, constants and parameters of one body.
        FETTLE_LIMIT_VALUES = 2 => Values,
        /// The blocks of one body.
        FETTLE_LIMIT_BLOCKS = 3 => Blocks,
        /// The fixed part of one compiled frame, with its spills and outgoing arguments.
        FETTLE_LIMIT_FRAME_BYTES = 4 => FrameBytes,
        /// The functions that have been declared and not removed.
        FETTLE_LIMIT_FUNCTIONS = 5 => Functions,
        /// The bytes of data in all modules. A thread-local counts once.
        FETTLE_LIMIT_DATA_BYTES = 6 => DataBytes,
        /// The bytes of all code that has yet to be freed.
        FETTLE_LIMIT_CODE_BYTES = 7 => CodeBytes,
    }

    /// A help to debugging or profiling. The environment variable `FETTLE_DEBUG` can turn on more: it holds
    /// their words, separated by commas.
    fettle_debug_aid = DebugAid {
        /// `symbols`: gdb sees the names, frames and source lines of generated functions.
        FETTLE_DEBUG_SYMBOLS = 1 => Symbols,
        /// `breakpoints`: as `symbols`, and gdb can also stop in them. No call is patched then.
        FETTLE_DEBUG_BREAKPOINTS = 2 => Breakpoints,
        /// `perf-map`: lists each function in `/tmp/perf-PID.map`.
        FETTLE_DEBUG_PERF_MAP = 3 => PerfMap,
        /// `jitdump`: records each function's code and lines in `jit-PID.dump`, for `perf inject --jit`.
        FETTLE_DEBUG_JITDUMP = 4 => Jitdump,
        /// `ir`: prints each function's IR to standard error before it is compiled.
        FETTLE_DEBUG_PRINT_IR = 5 => PrintIr,
        /// `asm`: prints each function's assembly to standard error. It needs the feature `disassemble`.
        FETTLE_DEBUG_PRINT_ASSEMBLY = 6 => PrintAssembly,
    }
}
