/* fettle.h: the C interface of Fettle, a JIT engine for language VMs. It is C99, and also C++.
 *
 * Generated from engine/capi/src by `FETTLE_BLESS=1 cargo test -p fettle-capi --lib`. Do not edit it.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * Errors. A call that fails gives null, false or 0, and `fettle_last_error` then says why. A null argument is
 * an error unless its function says otherwise, and its message repeats the error before it, so a chain of calls
 * needs one check. Builders, and the other objects that say so, instead keep their first error, and report it
 * when they are finished or used.
 *
 * Ownership. Each function says what it takes and what the caller must free. All other arguments are only
 * borrowed for the call, and strings and arrays are copied. A `const` pointer from the library is lent: never
 * free it. A callback's arguments last until it ends. Handles can be freed in any order. Strings are UTF-8,
 * and an empty array may be null.
 *
 * Threads. Each function says whether threads can share its arguments. No object may be freed or changed while
 * another thread uses it.
 *
 * Callbacks run with no lock held, and may use the library freely. They may also throw or `longjmp`, unless
 * they say otherwise or come from a queued compilation or from the promotion of hot code.
 *
 * Growth. Functions and constants are added, and never change. A struct that starts with `size` may gain
 * fields at its end; the others never change.
 *
 * Fettle is not a sandbox: generated code can touch any address.
 */

#ifndef FETTLE_H
#define FETTLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The header's version: 1.2.3 is 1002003. */
#define FETTLE_VERSION 1000

/* Bounds on input, which later versions may raise. */
#define FETTLE_MAX_VALUES 2097152
#define FETTLE_MAX_BLOCKS 524288
#define FETTLE_MAX_PARAMS 4096
#define FETTLE_MAX_RESULTS_PER_CLASS 4
#define FETTLE_MAX_SLOT_BYTES 268435456
#define FETTLE_MAX_ALIGN 65536
#define FETTLE_MAX_DATA_BYTES 68719476736
#define FETTLE_MAX_NAME_BYTES 65536
#define FETTLE_MAX_NESTING 128

/* --- Objects -------------------------------------------------------------------------------------------- */

/** How an engine works. It keeps its first error. */
typedef struct fettle_config fettle_config;

/** A handle to an engine, which compiles and holds code. The engine lives as long as any of its modules. */
typedef struct fettle_engine fettle_engine;

/** How a module finds the names that it does not define. It keeps its first error. */
typedef struct fettle_module_options fettle_module_options;

/** A handle to a module: a namespace to which functions and data can be added at any time. Its code and data
 * are freed once it has no handle, no function handle and no importer. No thread may then be running its
 * code. */
typedef struct fettle_module fettle_module;

/** The description of a data object. It keeps its first error. */
typedef struct fettle_data fettle_data;

/** Files of IR that are linked to one another by name. It can be linked into any number of modules. */
typedef struct fettle_program fettle_program;

/** The constructors and destructors of what was linked, which are the host's to call. */
typedef struct fettle_initializers fettle_initializers;

/** A handle to a function, which has one address for life. The handle keeps the function's module alive.
 * Freeing it leaves the function in the module. */
typedef struct fettle_function fettle_function;

/** The token by which one thread or fiber enters generated code. It may move between threads. */
typedef struct fettle_thread fettle_thread;

/** A handle to a side exit of one body, which all its tiers and inlined copies share. The handle keeps no
 * code alive. */
typedef struct fettle_exit fettle_exit;

/** A handle to a fact, such as "this global is unchanged", that holds until the host says otherwise. Code
 * names it in `fettle_build_assume`. Freeing the handle leaves the assumption in its module. */
typedef struct fettle_assumption fettle_assumption;

/** A handle to an inline cache of one body, which all its tiers and inlined copies share. The handle keeps no
 * code alive. */
typedef struct fettle_inline_cache fettle_inline_cache;

/** The stack of a thread or fiber that has stopped, for another to walk. */
typedef struct fettle_parked fettle_parked;

/** What a function takes and gives, and by which convention. It keeps its first error. */
typedef struct fettle_signature fettle_signature;

/** A C struct or union, flattened to its scalar fields. It keeps its first error. */
typedef struct fettle_layout fettle_layout;

/** The verified IR of one function. It refers to others by name, so it belongs to no module or engine. */
typedef struct fettle_body fettle_body;

/** Functions and data that are compiled together into one WebAssembly module. It needs no engine, and keeps
 * its first error. */
typedef struct fettle_wasm_module fettle_wasm_module;

/** Bytes that the library made. */
typedef struct fettle_buffer fettle_buffer;

/** Builds one function. Instructions go to the end of the current block, which is at first the entry. It
 * keeps its first error, so only `fettle_builder_finish` needs checking. */
typedef struct fettle_builder fettle_builder;

/* --- Constants ------------------------------------------------------------------------------------------ */

/** The type of a value. Integers have no sign, and pointers are `i64`. */
typedef uint32_t fettle_type;
enum {
    /** An 8-bit integer. Comparisons give 0 or 1 of this type. */
    FETTLE_I8 = 1,
    /** A 16-bit integer. */
    FETTLE_I16 = 2,
    /** A 32-bit integer. */
    FETTLE_I32 = 3,
    /** A 64-bit integer or an address. */
    FETTLE_I64 = 4,
    /** An IEEE 754 single. */
    FETTLE_F32 = 5,
    /** An IEEE 754 double. */
    FETTLE_F64 = 6,
    /** Sixteen bytes that are only loaded, stored, moved and passed. */
    FETTLE_V128 = 7,
    /** A word that a collector may change. It may hold a tagged non-pointer. */
    FETTLE_REF = 8
};

/** How arguments and results travel, and who saves which registers. */
typedef uint32_t fettle_convention;
enum {
    /** The platform's C convention. Only it has structs and variadics. */
    FETTLE_CONVENTION_C = 1,
    /** Up to four integer and four float results. The callee pops its stack arguments, so a tail call can
     * reach any signature with the same results. */
    FETTLE_CONVENTION_FAST = 2,
    /** For calls that seldom run: the callee saves every register that carries no argument or result. It
     * makes no tail calls. */
    FETTLE_CONVENTION_COLD = 3
};

/** A comparison of two integers. */
typedef uint32_t fettle_int_condition;
enum {
    /** Equal. */
    FETTLE_ICMP_EQ = 1,
    /** Not equal. */
    FETTLE_ICMP_NE = 2,
    /** Signed less. */
    FETTLE_ICMP_SLT = 3,
    /** Signed greater or equal. */
    FETTLE_ICMP_SGE = 4,
    /** Signed greater. */
    FETTLE_ICMP_SGT = 5,
    /** Signed less or equal. */
    FETTLE_ICMP_SLE = 6,
    /** Unsigned less. */
    FETTLE_ICMP_ULT = 7,
    /** Unsigned greater or equal. */
    FETTLE_ICMP_UGE = 8,
    /** Unsigned greater. */
    FETTLE_ICMP_UGT = 9,
    /** Unsigned less or equal. */
    FETTLE_ICMP_ULE = 10
};

/** A comparison of two floats. Operands are unordered when either is a NaN. */
typedef uint32_t fettle_float_condition;
enum {
    /** Ordered and equal: C's `==`. */
    FETTLE_FCMP_EQ = 1,
    /** Unordered or not equal: C's `!=`. */
    FETTLE_FCMP_NE = 2,
    /** Ordered and less. */
    FETTLE_FCMP_LT = 3,
    /** Unordered, greater or equal. */
    FETTLE_FCMP_NOT_LT = 4,
    /** Ordered and less or equal. */
    FETTLE_FCMP_LE = 5,
    /** Unordered or greater. */
    FETTLE_FCMP_NOT_LE = 6,
    /** Ordered and greater. */
    FETTLE_FCMP_GT = 7,
    /** Unordered, less or equal. */
    FETTLE_FCMP_NOT_GT = 8,
    /** Ordered and greater or equal. */
    FETTLE_FCMP_GE = 9,
    /** Unordered or less. */
    FETTLE_FCMP_NOT_GE = 10,
    /** Neither is a NaN. */
    FETTLE_FCMP_ORDERED = 11,
    /** Either is a NaN. */
    FETTLE_FCMP_UNORDERED = 12,
    /** Ordered and not equal. */
    FETTLE_FCMP_ORDERED_NE = 13,
    /** Unordered or equal. */
    FETTLE_FCMP_UNORDERED_EQ = 14
};

/** An operation that can fail. */
typedef uint32_t fettle_checked;
enum {
    /** Fails if the signed sum does not fit. */
    FETTLE_CHECKED_SADD = 1,
    /** Fails if the unsigned sum does not fit. */
    FETTLE_CHECKED_UADD = 2,
    /** Fails if the signed difference does not fit. */
    FETTLE_CHECKED_SSUB = 3,
    /** Fails if the unsigned difference is negative. */
    FETTLE_CHECKED_USUB = 4,
    /** Fails if the signed product does not fit. */
    FETTLE_CHECKED_SMUL = 5,
    /** Fails if the unsigned product does not fit. */
    FETTLE_CHECKED_UMUL = 6,
    /** Fails on a zero divisor. The minimum over -1 wraps. */
    FETTLE_CHECKED_SDIV = 7,
    /** Fails on a zero divisor. */
    FETTLE_CHECKED_UDIV = 8,
    /** Fails on a zero divisor. */
    FETTLE_CHECKED_SREM = 9,
    /** Fails on a zero divisor. */
    FETTLE_CHECKED_UREM = 10
};

/** The memory ordering of an atomic operation, as in C11. */
typedef uint32_t fettle_ordering;
enum {
    /** Atomic, and nothing more. */
    FETTLE_ORDERING_RELAXED = 1,
    /** Later accesses stay after it. */
    FETTLE_ORDERING_ACQUIRE = 2,
    /** Earlier accesses stay before it. */
    FETTLE_ORDERING_RELEASE = 3,
    /** Both acquire and release. */
    FETTLE_ORDERING_ACQ_REL = 4,
    /** Acquire and release, in one order that all threads see. */
    FETTLE_ORDERING_SEQ_CST = 5
};

/** What an atomic read-modify-write stores, given the old value and its operand. */
typedef uint32_t fettle_atomic_op;
enum {
    /** The operand. */
    FETTLE_ATOMIC_SWAP = 1,
    /** The sum. */
    FETTLE_ATOMIC_ADD = 2,
    /** The old value less the operand. */
    FETTLE_ATOMIC_SUB = 3,
    /** The bitwise and. */
    FETTLE_ATOMIC_AND = 4,
    /** The bitwise or. */
    FETTLE_ATOMIC_OR = 5,
    /** The bitwise exclusive or. */
    FETTLE_ATOMIC_XOR = 6
};

/** Whether the optimiser copies a function into its callers. */
typedef uint32_t fettle_inlining;
enum {
    /** Where that seems to pay. */
    FETTLE_INLINING_AUTO = 1,
    /** Wherever it can, whatever the function's size. */
    FETTLE_INLINING_ALWAYS = 2,
    /** Nowhere. */
    FETTLE_INLINING_NEVER = 3
};

/** How hard the compiler works. */
typedef uint32_t fettle_tier;
enum {
    /** It compiles as quickly as it can. */
    FETTLE_TIER_FAST = 1,
    /** It inlines, optimises, and allocates registers across the whole function. */
    FETTLE_TIER_OPT = 2
};

/** When functions get which tier. */
typedef uint32_t fettle_tiering;
enum {
    /** A function starts as fast code that counts, and is optimised once it is hot. */
    FETTLE_TIERING_AUTO = 1,
    /** A first call compiles fast code that does not count, and the function's IR is then freed. */
    FETTLE_TIERING_FAST = 2,
    /** A first call compiles optimised code. */
    FETTLE_TIERING_OPT = 3
};

/** The urgency of a queued compilation. Equals keep their order. */
typedef uint32_t fettle_priority;
enum {
    /** The function may be needed. */
    FETTLE_PRIORITY_LOW = 1,
    /** The function will be needed. */
    FETTLE_PRIORITY_NORMAL = 2,
    /** The function is needed next. */
    FETTLE_PRIORITY_HIGH = 3
};

/** Instructions beyond an architecture's baseline. */
typedef uint32_t fettle_feature;
enum {
    /** x86-64: float rounding. */
    FETTLE_FEATURE_SSE41 = 1,
    /** x86-64: `popcnt`. */
    FETTLE_FEATURE_POPCNT = 2,
    /** x86-64: `lzcnt`. */
    FETTLE_FEATURE_LZCNT = 3,
    /** x86-64: `tzcnt`. */
    FETTLE_FEATURE_BMI1 = 4,
    /** x86-64: shifts by any register. */
    FETTLE_FEATURE_BMI2 = 5,
    /** x86-64: fused multiply-add. */
    FETTLE_FEATURE_FMA = 6,
    /** AArch64: atomic read-modify-write instructions. */
    FETTLE_FEATURE_LSE = 7
};

/** How an exception finds its landing pad. */
typedef uint32_t fettle_exception_model;
enum {
    /** The system's unwinder reads tables. A call that does not throw costs nothing extra. */
    FETTLE_EXCEPTIONS_TABLES = 1,
    /** Functions that have landing pads link themselves into a chain, and a throw is a `longjmp`. It needs no
     * unwinder, and works only with Fettle's own personality. */
    FETTLE_EXCEPTIONS_SJLJ = 2
};

/** A defence against attacks on control flow, whether real or speculative. */
typedef uint32_t fettle_hardening;
enum {
    /** x86-64: indirect calls and jumps go through a return, which their predictor cannot steer. */
    FETTLE_HARDENING_RETPOLINE = 1,
    /** x86-64: whatever an indirect branch can reach starts with `endbr64`. */
    FETTLE_HARDENING_CET = 2,
    /** A barrier stops speculation from running on past a return or an indirect branch. */
    FETTLE_HARDENING_SLS = 3,
    /** AArch64: whatever an indirect branch can reach starts with `bti`, and code pages enforce it. */
    FETTLE_HARDENING_BTI = 4,
    /** AArch64: return addresses are signed while they are on the stack. */
    FETTLE_HARDENING_PAC = 5
};

/** A bound on what an engine takes. The first four can only be lowered. */
typedef uint32_t fettle_limit;
enum {
    /** The bytes of a name that a module is given. */
    FETTLE_LIMIT_NAME_BYTES = 1,
    /** The instructions, constants and parameters of one body. */
    FETTLE_LIMIT_VALUES = 2,
    /** The blocks of one body. */
    FETTLE_LIMIT_BLOCKS = 3,
    /** The fixed part of one compiled frame, with its spills and outgoing arguments. */
    FETTLE_LIMIT_FRAME_BYTES = 4,
    /** The functions that have been declared and not removed. */
    FETTLE_LIMIT_FUNCTIONS = 5,
    /** The bytes of data in all modules. A thread-local counts once. */
    FETTLE_LIMIT_DATA_BYTES = 6,
    /** The bytes of all code that has yet to be freed. */
    FETTLE_LIMIT_CODE_BYTES = 7
};

/** A help to debugging or profiling. The environment variable `FETTLE_DEBUG` can turn on more: it holds their
 * words, separated by commas. */
typedef uint32_t fettle_debug_aid;
enum {
    /** `symbols`: gdb sees the names, frames and source lines of generated functions. */
    FETTLE_DEBUG_SYMBOLS = 1,
    /** `breakpoints`: as `symbols`, and gdb can also stop in them. No call is patched then. */
    FETTLE_DEBUG_BREAKPOINTS = 2,
    /** `perf-map`: lists each function in `/tmp/perf-PID.map`. */
    FETTLE_DEBUG_PERF_MAP = 3,
    /** `jitdump`: records each function's code and lines in `jit-PID.dump`, for `perf inject --jit`. */
    FETTLE_DEBUG_JITDUMP = 4,
    /** `ir`: prints each function's IR to standard error before it is compiled. */
    FETTLE_DEBUG_PRINT_IR = 5,
    /** `asm`: prints each function's assembly to standard error. It needs the feature `disassemble`. */
    FETTLE_DEBUG_PRINT_ASSEMBLY = 6
};

/** The class of an error, or 0 for none. Later versions may have more. */
typedef uint32_t fettle_error_kind;
enum {
    /** An argument is null, out of range, of the wrong type or of another function. */
    FETTLE_ERROR_ARGUMENT = 1,
    /** Text, IR, data or a configuration is malformed, or is more than the target can compile. */
    FETTLE_ERROR_INVALID = 2,
    /** Nothing defines a name that is used. */
    FETTLE_ERROR_UNDEFINED = 3,
    /** A name or a body is defined twice. */
    FETTLE_ERROR_DUPLICATE = 4,
    /** A function has no body, and the host supplied none. */
    FETTLE_ERROR_NO_BODY = 5,
    /** The function was removed. */
    FETTLE_ERROR_REMOVED = 6,
    /** The build of a cached module asked for that module. */
    FETTLE_ERROR_CYCLE = 7,
    /** The system refused memory or executable pages, or is not one that Fettle runs on. */
    FETTLE_ERROR_SYSTEM = 8,
    /** A callback failed. */
    FETTLE_ERROR_HOST = 9,
    /** A trap ended a checked call. */
    FETTLE_ERROR_TRAP = 10,
    /** An exception ended a checked call. */
    FETTLE_ERROR_EXCEPTION = 11,
    /** A bug in Fettle. */
    FETTLE_ERROR_INTERNAL = 12,
    /** The host broke a rule, as by replacing a function that is not replaceable, or ending a pin that it
     * lacks. */
    FETTLE_ERROR_CONTRACT = 13,
    /** More is needed than a limit of the engine's allows. */
    FETTLE_ERROR_LIMIT = 14
};

/** Why a function trapped. */
typedef uint32_t fettle_trap_code;
enum {
    /** An integer was divided by zero. */
    FETTLE_TRAP_DIVISION_BY_ZERO = 1,
    /** Checked arithmetic overflowed. */
    FETTLE_TRAP_OVERFLOW = 2,
    /** The stack-limit check failed. */
    FETTLE_TRAP_STACK_OVERFLOW = 3,
    /** The function cannot be compiled, and has no fallback. */
    FETTLE_TRAP_NO_CODE = 4,
    /** The function was called with no pin, in an engine that reclaims code. */
    FETTLE_TRAP_NOT_PINNED = 5,
    /** The host's callback did not handle a side exit, or the miss of an inline cache. */
    FETTLE_TRAP_NO_HANDLER = 6,
    /** The first of the 65,536 codes that are the host's to define. */
    FETTLE_TRAP_USER = 256
};

/** What happened to a function. Later versions may report more, which a host should ignore. */
typedef uint32_t fettle_event_kind;
enum {
    /** It has new code. */
    FETTLE_EVENT_COMPILED = 1,
    /** It could not be compiled, and keeps any code that it has. `fettle_function_error` says why. */
    FETTLE_EVENT_FAILED = 2,
    /** One of its loops was hot, and can now move to optimised code without a return. */
    FETTLE_EVENT_COMPILED_LOOP = 3,
    /** It was cold and lost its code to the budget. Its next call compiles it. */
    FETTLE_EVENT_EVICTED = 4
};

/** How many keys an inline cache has met since it was last reset. */
typedef uint32_t fettle_cache_state;
enum {
    /** None. */
    FETTLE_CACHE_EMPTY = 1,
    /** One, which generated code tests by itself. */
    FETTLE_CACHE_MONOMORPHIC = 2,
    /** A few. All but the first cost a call. */
    FETTLE_CACHE_POLYMORPHIC = 3,
    /** More than it holds. It keeps the first few, and the callback is asked for any other each time. */
    FETTLE_CACHE_GENERIC = 4
};

/** For how long the host's value for a key holds. */
typedef uint32_t fettle_cache_answer;
enum {
    /** Until the cache is reset. */
    FETTLE_ANSWER_KEEP = 1,
    /** This time only. */
    FETTLE_ANSWER_ONCE = 2
};

/** The type of a struct's field: any `fettle_type`, or one of these. */
typedef uint32_t fettle_field_type;
enum {
    /** C's `long double`. */
    FETTLE_LONG_DOUBLE = 256,
    /** C's `long double _Complex`. */
    FETTLE_COMPLEX_LONG_DOUBLE = 257
};

/** A reason to enter a landing pad. */
typedef uint32_t fettle_clause_kind;
enum {
    /** The exception matches the clause's one tag. The selector is the tag's, and positive. */
    FETTLE_CLAUSE_CATCH = 1,
    /** The exception matches none of the clause's tags. The selector is negative. */
    FETTLE_CLAUSE_FILTER = 2,
    /** Any exception passes through on its way to a handler. There are no tags, and the selector is 0. */
    FETTLE_CLAUSE_CLEANUP = 3
};

/* --- Structs -------------------------------------------------------------------------------------------- */

/** An SSA value of one builder. All zeros is no value. */
typedef struct fettle_value {
    uint64_t id;
} fettle_value;

/** A basic block of one builder, or a block with arguments from `fettle_builder_target`. */
typedef struct fettle_block {
    uint64_t id;
} fettle_block;

/** A mutable variable of one builder. */
typedef struct fettle_variable {
    uint64_t id;
} fettle_variable;

/** Something that the landing pads of one builder can catch. */
typedef struct fettle_tag {
    uint64_t id;
} fettle_tag;

/** UTF-8 that the library owns. No zero byte ends it, so print it with `"%.*s"`. */
typedef struct fettle_text {
    const char *data;
    size_t size;
} fettle_text;

/** One of an engine's counters. */
typedef struct fettle_statistic {
    /** It lasts as long as the library. */
    fettle_text name;
    uint64_t value;
} fettle_statistic;

/** A file of `.fet` or LLVM text. */
typedef struct fettle_source {
    /** What errors call the file. */
    const char *name;
    const void *text;
    size_t text_size;
} fettle_source;

/** Why and where a function trapped. */
typedef struct fettle_trap {
    /** The bytes that this version of the library fills. */
    size_t size;
    const fettle_function *function;
    /** The function's context argument. It is null if the function has none, or has no code. */
    void *context;
    fettle_trap_code code;
    /** The position that the builder gave the instruction, or 0. */
    uint32_t line;
    uint32_t column;
    /** Zero. It keeps later fields out of the padding. */
    uint32_t reserved;
} fettle_trap;

/** An exception that no landing pad caught. */
typedef struct fettle_exception {
    /** The bytes that this version of the library fills. */
    size_t size;
    uint64_t tag;
    uint64_t payload;
} fettle_exception;

/** Something that happened to a function. Fields that do not apply are 0. */
typedef struct fettle_event {
    /** The bytes that this version of the library fills. */
    size_t size;
    fettle_event_kind kind;
    /** The tier that compiled it. */
    fettle_tier tier;
    /** The bytes of code and constants. */
    size_t code_bytes;
    /** The time from verified IR to callable code. */
    uint64_t nanoseconds;
} fettle_event;

/** An exit that has just been taken. */
typedef struct fettle_taken_exit {
    /** The bytes that this version of the library fills. */
    size_t size;
    /** The function's context argument, or null if it has none. */
    void *context;
    /** The bits of each value, zero-extended. A walk reports those of type `ref` as roots, so read one again
     * after a collection. */
    const uint64_t *values;
    /** The bits that the function will return, at first zeros. They are not roots, so set them last. */
    uint64_t *results;
    uint32_t value_count;
    uint32_t result_count;
    /** The number that the builder was given. */
    uint32_t id;
    /** The position that the builder gave it, or 0. */
    uint32_t line;
    uint32_t column;
    /** Zero. It keeps later fields out of the padding. */
    uint32_t reserved;
    /** How often it has gone to the callback, this time included. */
    uint64_t count;
    /** The library's own. */
    const void *internal;
} fettle_taken_exit;

/** A key that an inline cache lacks. */
typedef struct fettle_cache_miss {
    /** The bytes that this version of the library fills. */
    size_t size;
    /** The function's context argument, or null if it has none. */
    void *context;
    uint64_t key;
    /** The number that the builder gave the cache. */
    uint32_t id;
    /** Zero. It keeps later fields out of the padding. */
    uint32_t reserved;
    /** The library's own. */
    const void *internal;
} fettle_cache_miss;

/** A key that an inline cache has. */
typedef struct fettle_cache_entry {
    uint64_t key;
    uint64_t value;
} fettle_cache_entry;

/** A call of one of the engine's functions that is in progress. */
typedef struct fettle_frame {
    /** The bytes that this version of the library fills. */
    size_t size;
    const fettle_function *function;
    /** The file that the position refers to. It is empty if the builder was given none. */
    fettle_text source_file;
    /** The position that the builder gave the call or the exit that the function is at, or 0. */
    uint32_t line;
    uint32_t column;
    /** Whether it is a copy within the next frame, which then has the roots of both. An inlined call shows
     * only if its function has positions. */
    bool is_inlined;
    /** The library's own. */
    const void *internal;
} fettle_frame;

/** An argument that is known, for `fettle_body_specialize`. */
typedef struct fettle_known_argument {
    /** The index of its parameter. */
    size_t index;
    uint64_t bits;
} fettle_known_argument;

/** Where a load or store goes: `base + (index << shift) + offset`. Zero the fields that you do not need. */
typedef struct fettle_address {
    /** `sizeof(fettle_address)`, so that later versions can add fields. */
    size_t size;
    /** An `i64` or a `ref`. */
    fettle_value base;
    /** An `i64`, or no value. */
    fettle_value index;
    int32_t offset;
    /** From 0 to 3. */
    uint8_t shift;
    /** Promises that the access overlaps none of another non-zero class. */
    uint8_t alias_class;
    /** Makes the access happen exactly once, and in order with other effects. */
    bool is_volatile;
    /** Zero. */
    uint8_t reserved;
} fettle_address;

/** One entry of a switch. */
typedef struct fettle_case {
    int64_t value;
    fettle_block target;
} fettle_case;

/** One clause of a landing pad. */
typedef struct fettle_clause {
    fettle_clause_kind kind;
    const fettle_tag *tags;
    size_t tag_count;
} fettle_clause;

/* --- Callbacks ------------------------------------------------------------------------------------------ */

/** The address of any function. Cast it to the function's own type to call it. */
typedef void (*fettle_code)(void);

/** Fills a new module for the cache. To fail, give false: the thread's last error is then the reason. It may
 * throw, and must not `longjmp`. */
typedef bool (*fettle_cache_callback)(void *data, const fettle_module *module);

/** What a checked call runs. */
typedef void (*fettle_call_callback)(void *data);

/** Supplies the body of a function that has none, on the thread that calls, compiles or queues it. The engine
 * takes the body. To fail, give null: the thread's last error is then the reason. Threads that arrive
 * together may each be asked, and one answer is used. */
typedef fettle_body *(*fettle_body_callback)(void *data, const fettle_function *function);

/** Gives the address of a name that neither the module nor its imports define, or null. The module remembers
 * it. The callback may instead define the name in the module, and give null. */
typedef const void *(*fettle_resolve_callback)(void *data, const fettle_module *module, fettle_text name);

/** Handles a trap. If it returns, the innermost `fettle_thread_enter` takes the trap; if there is none, the
 * process prints it and aborts. */
typedef void (*fettle_trap_callback)(void *data, const fettle_trap *trap);

/** Handles a poll of `function` that found its flag set. It may collect, or park the thread. The flag stays
 * set until the host clears it. */
typedef void (*fettle_poll_callback)(void *data, const fettle_function *function, void *context);

/** Says that a function which had this user data, other than null, is gone, and that nothing can run its code
 * any more. It must return. */
typedef void (*fettle_release_callback)(void *data, void *user_data);

/** Reports what the engine did to a function, on the thread that did it. */
typedef void (*fettle_event_callback)(void *data, const fettle_function *function, const fettle_event *event);

/** Frees the host's data. It must return. */
typedef void (*fettle_finalizer)(void *data);

/** Handles a side exit of `function`, which then returns the exit's results. It may collect. If it gives
 * false, the function traps with `FETTLE_TRAP_NO_HANDLER`. */
typedef bool (*fettle_exit_callback)(void *data, const fettle_function *function,
                                     const fettle_taken_exit *exit);

/** Stores in `value` the value for a key that an inline cache of `function` lacks. It may collect. If it
 * gives 0, or any other number that is no answer, the function traps with `FETTLE_TRAP_NO_HANDLER`. */
typedef fettle_cache_answer (*fettle_cache_miss_callback)(void *data, const fettle_function *function,
                                                          const fettle_cache_miss *miss, uint64_t *value);

/** Visits one frame of a walk, and gives whether to go on. It may throw, and must not `longjmp`. */
typedef bool (*fettle_frame_callback)(void *data, const fettle_frame *frame);

/** Visits a word that holds a `ref`, and may change it. The word may be null, or whatever else the program
 * keeps in a `ref`. The callback may throw, and must not `longjmp`. */
typedef void (*fettle_root_callback)(void *data, uint64_t *root);

/* --- Errors --------------------------------------------------------------------------------------------- */

/** The message of this thread's last error, or "" if it has had none. A call that succeeds may leave an older
 * error in place. This and the texts below last until the thread's next call that can fail.
 * Any thread. */
const char *fettle_last_error(void);

/** The class of this thread's last error, or 0.
 * Any thread. */
fettle_error_kind fettle_last_error_kind(void);

/** If the last error lies in `.fet` or LLVM text, its line, from 1. Otherwise 0.
 * Any thread. */
size_t fettle_last_error_line(void);

/** If the last error lies in text, its column in characters, from 1. Otherwise 0.
 * Any thread. */
size_t fettle_last_error_column(void);

/** If the last error lies in text, the name of the file. Otherwise empty.
 * Any thread. */
fettle_text fettle_last_error_file(void);

/** If the last error lies in text, its message without the place. Otherwise empty.
 * Any thread. */
fettle_text fettle_last_error_cause(void);

/** If the last error lies in text, that line, shortened if long. Otherwise empty. `offset`, unless null,
 * receives the byte at which the fault lies in it.
 * Any thread. */
fettle_text fettle_last_error_excerpt(size_t *offset);

/** Makes a `FETTLE_ERROR_HOST` this thread's last error. A callback says so why it fails.
 * Any thread. */
void fettle_set_error(const char *message);

/** Forgets this thread's last error.
 * Any thread. */
void fettle_clear_error(void);

/* --- Strings -------------------------------------------------------------------------------------------- */

/** Frees a string that the library gave as `char *`. Does nothing with null.
 * Any thread. */
void fettle_string_free(char *string);

/* --- Configuration -------------------------------------------------------------------------------------- */

/** Does nothing with null.
 * Frees `config`. One thread at a time for each `config`. */
void fettle_config_free(fettle_config *config);

/** The defaults: at most one worker, all the features of this CPU, no hardening and no callbacks.
 * Free the result with `fettle_config_free`. Any thread. */
fettle_config *fettle_config_new(void);

/** Sets how many threads may compile in the background. Each starts when it is first needed, and with 0 no
 * thread is ever started.
 * One thread at a time for each `config`. */
void fettle_config_set_workers(fettle_config *config, size_t workers);

/** Chooses when functions get which tier. The default is `FETTLE_TIERING_AUTO`.
 * One thread at a time for each `config`. */
void fettle_config_set_tiering(fettle_config *config, fettle_tiering tiering);

/** Sets after how many calls a function is hot, from 1 to 2,000,000,000. The default may change.
 * One thread at a time for each `config`. */
void fettle_config_set_hot_calls(fettle_config *config, uint32_t calls);

/** Sets after how many turns a loop is hot, from 1 to 2,000,000,000. The default may change.
 * One thread at a time for each `config`. */
void fettle_config_set_hot_turns(fettle_config *config, uint32_t turns);

/** Whether compiling a function queues, at low priority, those that it refers to and that have bodies.
 * One thread at a time for each `config`. */
void fettle_config_set_prefetch_callees(fettle_config *config, bool enabled);

/** Whether each register allocation is proved right before its code is used. This is slow.
 * One thread at a time for each `config`. */
void fettle_config_set_compiler_checks(fettle_config *config, bool enabled);

/** Whether code is freed under running threads. In return, every call of generated code must be made under
 * `fettle_thread_pin` or `fettle_thread_enter`. It is off by default.
 * One thread at a time for each `config`. */
void fettle_config_set_reclamation(fettle_config *config, bool enabled);

/** With false, the engine works as it must where it can neither patch code nor sync cores: calls go through
 * the resolver, a pin uses a fence, and a check point tests a flag.
 * One thread at a time for each `config`. */
void fettle_config_set_code_patching(fettle_config *config, bool enabled);

/** Sets the bytes of code beyond which cold functions go back to their lazy stubs. The budget is soft, and
 * needs reclamation. `SIZE_MAX`, the default, means none.
 * One thread at a time for each `config`. */
void fettle_config_set_code_budget(fettle_config *config, size_t bytes);

/** Sets the bytes of text, IR, code and data beyond which `fettle_engine_cached` drops the modules that were
 * asked for longest ago, and have no handle or importer. `SIZE_MAX`, the default, means none.
 * One thread at a time for each `config`. */
void fettle_config_set_cache_budget(fettle_config *config, size_t bytes);

/** Sets a limit. What would exceed it fails with `FETTLE_ERROR_LIMIT`. One that can only be lowered stays at
 * its default if `value` is more.
 * One thread at a time for each `config`. */
void fettle_config_set_limit(fettle_config *config, fettle_limit limit, uint64_t value);

/** Turns an aid to debugging or profiling on or off.
 * One thread at a time for each `config`. */
void fettle_config_set_debug_aid(fettle_config *config, fettle_debug_aid aid, bool enabled);

/** Forbids every instruction beyond the architecture's baseline.
 * One thread at a time for each `config`. */
void fettle_config_set_baseline_cpu(fettle_config *config);

/** Allows or forbids a CPU feature. One that this CPU lacks stays forbidden.
 * One thread at a time for each `config`. */
void fettle_config_set_feature(fettle_config *config, fettle_feature feature, bool allowed);

/** Chooses how exceptions find their landing pads. The default is `FETTLE_EXCEPTIONS_TABLES`.
 * One thread at a time for each `config`. */
void fettle_config_set_exception_model(fettle_config *config, fettle_exception_model model);

/** Turns a hardening on or off. `fettle_engine_new` refuses one of another architecture, or two that
 * conflict.
 * One thread at a time for each `config`. */
void fettle_config_set_hardening(fettle_config *config, fettle_hardening hardening, bool enabled);

/** Under `FETTLE_HARDENING_RETPOLINE`, has functions use the host's thunk. Like `__x86_indirect_thunk_r11`,
 * it must jump to `r11` and leave the stack and the other registers alone.
 * One thread at a time for each `config`. */
void fettle_config_set_retpoline_thunk(fettle_config *config, fettle_code thunk);

/** Sets the `data` that every callback receives. `finalizer`, unless null, gets it once the configuration and
 * all engines made from it are gone, which may be on a worker. No callback comes after that.
 * One thread at a time for each `config`. */
void fettle_config_set_host_data(fettle_config *config, void *data, fettle_finalizer finalizer);

/** Sets the callback that supplies bodies, or with null removes it.
 * One thread at a time for each `config`. */
void fettle_config_set_body_callback(fettle_config *config, fettle_body_callback callback);

/** Sets the callback that resolves names, or with null removes it.
 * One thread at a time for each `config`. */
void fettle_config_set_resolve_callback(fettle_config *config, fettle_resolve_callback callback);

/** Sets the callback that handles traps, or with null removes it.
 * One thread at a time for each `config`. */
void fettle_config_set_trap_callback(fettle_config *config, fettle_trap_callback callback);

/** Sets the callback that handles side exits, or with null removes it.
 * One thread at a time for each `config`. */
void fettle_config_set_exit_callback(fettle_config *config, fettle_exit_callback callback);

/** Sets the callback that handles the misses of inline caches, or with null removes it.
 * One thread at a time for each `config`. */
void fettle_config_set_cache_miss_callback(fettle_config *config, fettle_cache_miss_callback callback);

/** Sets the callback that handles polls, or with null removes it.
 * One thread at a time for each `config`. */
void fettle_config_set_poll_callback(fettle_config *config, fettle_poll_callback callback);

/** Sets the callback that gets back user data, or with null removes it.
 * One thread at a time for each `config`. */
void fettle_config_set_release_callback(fettle_config *config, fettle_release_callback callback);

/** Sets the callback that hears of events, or with null removes it.
 * One thread at a time for each `config`. */
void fettle_config_set_event_callback(fettle_config *config, fettle_event_callback callback);

/* --- Engines -------------------------------------------------------------------------------------------- */

/** Does nothing with null.
 * Frees `engine`. One thread at a time for each `engine`. */
void fettle_engine_free(fettle_engine *engine);

/** The library's version, in the form of `FETTLE_VERSION`, which is the header's.
 * Any thread. */
uint32_t fettle_version(void);

/** The library's version as text, which lasts as long as the library.
 * Any thread. */
const char *fettle_version_string(void);

/** A new engine. A null `config` means the defaults.
 * Free the result with `fettle_engine_free`. Any thread. */
fettle_engine *fettle_engine_new(const fettle_config *config);

/** Another handle to the same engine.
 * Free the result with `fettle_engine_free`. Any thread. */
fettle_engine *fettle_engine_clone(const fettle_engine *engine);

/** Takes a module out of the cache. Gives null, with no error, if none is cached under `key` and `options`.
 * Free the result with `fettle_module_free`. Any thread. */
fettle_module *fettle_engine_uncache(const fettle_engine *engine, const void *key, size_t key_size,
                                     const fettle_module_options *options);

/** Takes every module out of the cache.
 * Any thread. */
void fettle_engine_clear_cache(const fettle_engine *engine);

/** Compiles what is queued, on this thread too, and returns when all of it is done.
 * Any thread. */
void fettle_engine_finish_queue(const fettle_engine *engine);

/** Frees what was retired and no pin protects. The engine also does so whenever it retires or compiles
 * something, and when a pin is renewed or a token freed, but never when a pin ends.
 * Any thread. */
void fettle_engine_reclaim(const fettle_engine *engine);

/** Reads all counters at one moment, and stores the first `capacity`. Gives how many there are.
 * Any thread. */
size_t fettle_engine_statistics(const fettle_engine *engine, fettle_statistic *statistics, size_t capacity);

/** One counter, such as "compiled_fast" or "live_code_bytes".
 * Any thread. */
uint64_t fettle_engine_statistic(const fettle_engine *engine, const char *name);

/** The assembly that this engine makes of a body in a tier. Nothing is linked, inlined or installed.
 * Free the result with `fettle_string_free`. Any thread. */
char *fettle_engine_disassemble(const fettle_engine *engine, const fettle_body *body, fettle_tier tier);

/** The module that is cached under `key` and `options`, which may be null. If there is none, `build` fills a
 * new one, while other threads that ask for it wait. If `build` fails, nothing is cached. The cache lasts
 * until the engine's last `fettle_engine` handle is freed.
 * Free the result with `fettle_module_free`. Any thread. */
fettle_module *fettle_engine_cached(const fettle_engine *engine, const void *key, size_t key_size,
                                    const fettle_module_options *options, fettle_cache_callback build,
                                    void *data);

/* --- Modules, data and text ----------------------------------------------------------------------------- */

/** Does nothing with null.
 * Frees `options`. One thread at a time for each `options`. */
void fettle_module_options_free(fettle_module_options *options);

/** Does nothing with null.
 * Frees `module`. One thread at a time for each `module`. */
void fettle_module_free(fettle_module *module);

/** Does nothing with null.
 * Frees `data`. One thread at a time for each `data`. */
void fettle_data_free(fettle_data *data);

/** Does nothing with null.
 * Frees `program`. One thread at a time for each `program`. */
void fettle_program_free(fettle_program *program);

/** Does nothing with null.
 * Frees `initializers`. One thread at a time for each `initializers`. */
void fettle_initializers_free(fettle_initializers *initializers);

/** The defaults: no name, no imports, and the symbols of the process in view.
 * Free the result with `fettle_module_options_free`. Any thread. */
fettle_module_options *fettle_module_options_new(void);

/** Names the module, for the host's own use.
 * One thread at a time for each `options`. */
void fettle_module_options_set_name(fettle_module_options *options, const char *name);

/** Makes visible what `module` defines or binds, now or later, and keeps it alive. Earlier imports hide later
 * ones.
 * One thread at a time for each `options`. */
void fettle_module_options_add_import(fettle_module_options *options, const fettle_module *module);

/** Whether a name that nothing else supplies is sought in the process, and in the C, math and C++ libraries.
 * One thread at a time for each `options`. */
void fettle_module_options_set_process_symbols(fettle_module_options *options, bool enabled);

/** A new, empty module. A null `options` means the defaults.
 * Free the result with `fettle_module_free`. Any thread. */
fettle_module *fettle_module_new(const fettle_engine *engine, const fettle_module_options *options);

/** Another handle to the same module.
 * Free the result with `fettle_module_free`. Any thread. */
fettle_module *fettle_module_clone(const fettle_module *module);

/** Whether two handles are of one module.
 * Any thread. */
bool fettle_module_equals(const fettle_module *module, const fettle_module *other);

/** The name from its options, which lasts as long as the handle.
 * Any thread. */
fettle_text fettle_module_name(const fettle_module *module);

/** The engine that it belongs to.
 * Free the result with `fettle_engine_free`. Any thread. */
fettle_engine *fettle_module_engine(const fettle_module *module);

/** Adds a function that has an address and no body. The body comes from `fettle_function_define`, or else
 * from the body callback at the first call.
 * Free the result with `fettle_function_free`. Any thread. */
fettle_function *fettle_module_declare(const fettle_module *module, const char *name,
                                       const fettle_signature *signature);

/** As `fettle_module_declare`, for a function that `fettle_function_replace` can give one body after another.
 * Free the result with `fettle_function_free`. Any thread. */
fettle_function *fettle_module_declare_replaceable(const fettle_module *module, const char *name,
                                                   const fettle_signature *signature);

/** Adds a function with this body, under the body's name. It is compiled at its first call.
 * Takes `body`, even on failure. Free the result with `fettle_function_free`. One thread at a time for each
 * `body`. */
fettle_function *fettle_module_define(const fettle_module *module, fettle_body *body);

/** Gives a name to data of the host's.
 * Any thread. */
bool fettle_module_bind(const fettle_module *module, const char *name, const void *address);

/** Gives a name to a function of the host's.
 * Any thread. */
bool fettle_module_bind_code(const fettle_module *module, const char *name, fettle_code code);

/** The function that the module has under this name. Having none is an error.
 * Free the result with `fettle_function_free`. Any thread. */
fettle_function *fettle_module_function(const fettle_module *module, const char *name);

/** The address of what the module defines or binds under this name. For a thread-local it is that of the
 * calling thread's copy. Having none is an error.
 * Any thread. */
void *fettle_module_lookup(const fettle_module *module, const char *name);

/** Stores handles to its first `capacity` functions, in the order of their names, and gives how many it has.
 * The caller frees each that was stored.
 * Any thread. */
size_t fettle_module_functions(const fettle_module *module, fettle_function **functions, size_t capacity);

/** A constant that holds a copy of these bytes, aligned to 16.
 * Free the result with `fettle_data_free`. Any thread. */
fettle_data *fettle_data_new(const void *bytes, size_t size);

/** A writable object of `size` zeros, aligned to 16.
 * Free the result with `fettle_data_free`. Any thread. */
fettle_data *fettle_data_zeroed(uint64_t size);

/** Sets the alignment, a power of two.
 * One thread at a time for each `data`. */
void fettle_data_set_align(fettle_data *data, uint32_t align);

/** Whether code may write it.
 * One thread at a time for each `data`. */
void fettle_data_set_writable(fettle_data *data, bool enabled);

/** Whether each thread has its own copy, which code finds with `fettle_build_thread_local`.
 * One thread at a time for each `data`. */
void fettle_data_set_thread_local(fettle_data *data, bool enabled);

/** Stores the address of `target`, plus `addend`, in the eight bytes at `offset`.
 * One thread at a time for each `data`. */
void fettle_data_add_address(fettle_data *data, uint64_t offset, const char *target, int64_t addend);

/** Reads copies of `.fet` and LLVM text, told apart by content. A fault inside the body of an LLVM function
 * is found when it is compiled. Reading stops at `engine`'s limit on functions; the program can be linked
 * into the modules of any engine.
 * Free the result with `fettle_program_free`. Any thread. */
fettle_program *fettle_program_read(const fettle_engine *engine, const fettle_source *sources, size_t count);

/** Stores the first `capacity` constructors, in the order in which to call them, and gives how many there
 * are.
 * Any thread. */
size_t fettle_initializers_constructors(const fettle_initializers *initializers, fettle_code *constructors,
                                        size_t capacity);

/** Stores the first `capacity` destructors, in the order in which to call them, and gives how many there are.
 * Any thread. */
size_t fettle_initializers_destructors(const fettle_initializers *initializers, fettle_code *destructors,
                                       size_t capacity);

/** Adds a data object, which lasts as long as the module. Whatever it points to, other than itself, must have
 * an address by now.
 * Any thread. */
bool fettle_module_define_data(const fettle_module *module, const char *name, const fettle_data *data);

/** Adds a program's functions and data: all of them, or after an error none. `initializers`, unless null,
 * receives an object that the caller frees.
 * Any thread. */
bool fettle_module_link(const fettle_module *module, const fettle_program *program,
                        fettle_initializers **initializers);

/** Reads one file and links it, as `fettle_program_read` and `fettle_module_link` do. Callbacks must not
 * `longjmp`.
 * Any thread. */
bool fettle_module_load(const fettle_module *module, const char *name, const void *text, size_t size,
                        fettle_initializers **initializers);

/** Compiles every function that has a body, and stops at the first error. Callbacks must not `longjmp`.
 * Any thread. */
bool fettle_module_compile(const fettle_module *module, fettle_tier tier);

/** Queues every function that has a body. Callbacks must not `longjmp`.
 * Any thread. */
bool fettle_module_queue(const fettle_module *module, fettle_tier tier, fettle_priority priority);

/* --- Functions ------------------------------------------------------------------------------------------ */

/** Does nothing with null.
 * Frees `function`. One thread at a time for each `function`. */
void fettle_function_free(fettle_function *function);

/** Another handle to the same function, such as one that outlasts a callback.
 * Free the result with `fettle_function_free`. Any thread. */
fettle_function *fettle_function_clone(const fettle_function *function);

/** Whether two handles are of one function.
 * Any thread. */
bool fettle_function_equals(const fettle_function *function, const fettle_function *other);

/** Its name in its module, which lasts as long as the handle.
 * Any thread. */
fettle_text fettle_function_name(const fettle_function *function);

/** What it takes and gives.
 * Free the result with `fettle_signature_free`. Any thread. */
fettle_signature *fettle_function_signature(const fettle_function *function);

/** The module that it belongs to, which is lent for as long as `function` lasts.
 * Any thread. */
const fettle_module *fettle_function_module(const fettle_function *function);

/** The address by which it is called, whether or not it has a body or code yet. The address keeps nothing
 * alive: every call must end before the function is removed or its module is freed, or with reclamation be
 * made under a pin that began before then.
 * Any thread. */
fettle_code fettle_function_address(const fettle_function *function);

/** Gives the function its body, or a new one in place of a body that failed to compile.
 * Takes `body`, even on failure. One thread at a time for each `body`. */
bool fettle_function_define(const fettle_function *function, fettle_body *body);

/** Adds to the module a function that enters the present body through its `fettle_build_entry` with this
 * number. It takes this function's parameters and then the entry's. A missing body is asked for on this
 * thread.
 * It is compiled, optimised and removed as any other, and keeps that body if this function is replaced. It
 * shares the body's exits, caches, assumptions and embedded references, and callbacks get this function. So
 * this one is not released until the entry is removed and its code is freed.
 * Free the result with `fettle_function_free`. Any thread. */
fettle_function *fettle_function_define_entry(const fettle_function *function, uint32_t id, const char *name);

/** Whether it came from `fettle_module_declare_replaceable`.
 * Any thread. */
bool fettle_function_is_replaceable(const fettle_function *function);

/** Gives a replaceable function another body, or its first, while threads may be running it. Calls that have
 * begun go on in the old code, and those that begin after this returns run the new body.
 * Takes `body`, even on failure. One thread at a time for each `body`. */
bool fettle_function_replace(const fettle_function *function, fettle_body *body);

/** As `fettle_function_replace`, but leaves the function with no body. The next call asks the body callback.
 * Any thread. */
bool fettle_function_undefine(const fettle_function *function);

/** Withdraws a queued compilation, and tells whether one was still waiting.
 * Any thread. */
bool fettle_function_cancel(const fettle_function *function);

/** The tier of its code, or 0 if it has none.
 * Any thread. */
fettle_tier fettle_function_tier(const fettle_function *function);

/** Whether the latest attempt to compile it failed. If so, the reason becomes the thread's last error.
 * Any thread. */
bool fettle_function_error(const fettle_function *function);

/** Names the code that takes a call, arguments intact, if the function cannot be compiled. With null, such a
 * call traps with `FETTLE_TRAP_NO_CODE`, and the next one tries again.
 * Any thread. */
bool fettle_function_set_fallback(const fettle_function *function, fettle_code fallback);

/** A word of the host's, at first null. The release callback gets it in the end.
 * Any thread. */
void *fettle_function_user_data(const fettle_function *function);

/** Sets what `fettle_function_user_data` gives.
 * Any thread. */
void fettle_function_set_user_data(const fettle_function *function, void *user_data);

/** Frees the function's code, body and name. With reclamation that waits for older pins to end; without, no
 * thread may be running it. The handle must still be freed.
 * Any thread. */
void fettle_function_remove(const fettle_function *function);

/** Compiles the function now, on this thread.
 * Any thread. */
bool fettle_function_compile(const fettle_function *function, fettle_tier tier);

/** Leaves the function to a worker, or to `fettle_engine_finish_queue`. A missing body is asked for on this
 * thread. A call that comes sooner does not wait for its turn.
 * Any thread. */
bool fettle_function_queue(const fettle_function *function, fettle_tier tier, fettle_priority priority);

/* --- Checked calls -------------------------------------------------------------------------------------- */

/** Does nothing with null.
 * Frees `thread`. One thread at a time for each `thread`. */
void fettle_thread_free(fettle_thread *thread);

/** A new token.
 * Free the result with `fettle_thread_free`. Any thread. */
fettle_thread *fettle_thread_new(const fettle_engine *engine);

/** The trap that ended the latest checked call, or null. It lasts, and keeps its function's module alive,
 * until the token's next checked call ends, or the token is freed.
 * One thread at a time for each `thread`. */
const fettle_trap *fettle_thread_trap(const fettle_thread *thread);

/** The exception that ended the latest checked call, or null. It lasts as a trap does.
 * One thread at a time for each `thread`. */
const fettle_exception *fettle_thread_exception(const fettle_thread *thread);

/** Makes a checked call: runs `call`, and takes any trap or Fettle exception that nothing inside it handles.
 * Gives true if `call` returned. Checked calls nest, and C++ exceptions pass through them. The call holds a
 * pin, and ends with it any that are made inside and left over.
 * A trap discards the frames between, as `longjmp` does. Under `FETTLE_EXCEPTIONS_SJLJ` so does an exception,
 * and the host may neither leave this call by `longjmp` nor switch fibers within it. No `longjmp` may then
 * leave a function that has landing pads, and a C++ exception that leaves one must also leave this call.
 * One thread at a time for each `thread`. */
bool fettle_thread_enter(const fettle_thread *thread, fettle_call_callback call, void *data);

/** Raises an exception from a host function, and does not return. A landing pad that catches `tag`, or a
 * checked call, must be there to take it. C frames between need unwind tables, which are the default.
 * Any thread. */
void fettle_throw(uint64_t tag, uint64_t payload);

/* --- Pins ----------------------------------------------------------------------------------------------- */

/** Keeps all that a call could reach from now on from being freed, until the matching `fettle_thread_unpin`.
 * Pins nest. Neither call takes a lock or an atomic read-modify-write.
 * With reclamation, a thread or fiber must be pinned from before it reads a function's address until the call
 * has ended. Without, pins are only counted.
 * One thread at a time for each `thread`. */
void fettle_thread_pin(const fettle_thread *thread);

/** Ends the latest pin. It is an error if there is none.
 * One thread at a time for each `thread`. */
bool fettle_thread_unpin(const fettle_thread *thread);

/** How many pins the token holds. Save it beside a `setjmp`, for `fettle_thread_restore_pins`.
 * One thread at a time for each `thread`. */
size_t fettle_thread_pin_mark(const fettle_thread *thread);

/** Ends the pins made since `mark` was saved, which a `longjmp` or an exception has left. It is an error if
 * the token holds fewer than it did then.
 * One thread at a time for each `thread`. */
bool fettle_thread_restore_pins(const fettle_thread *thread, size_t mark);

/** Makes the token's pins as if they began now, except that they keep the code on the calling stack, and its
 * modules. A main loop that never returns calls this now and then. It is an error if there is no pin.
 * All the generated frames that the token protects must be on the calling stack, and C frames above them need
 * unwind tables. Addresses that were read earlier must not be used if their function may have been removed
 * since, or if their module may have been freed and has no frame on the stack.
 * One thread at a time for each `thread`. */
bool fettle_thread_renew_pin(const fettle_thread *thread);

/* --- Side exits ----------------------------------------------------------------------------------------- */

/** Does nothing with null.
 * Frees `exit`. One thread at a time for each `exit`. */
void fettle_exit_free(fettle_exit *exit);

/** The exit of the function's present body that has this number. Having none is an error.
 * Free the result with `fettle_exit_free`. Any thread. */
fettle_exit *fettle_function_exit(const fettle_function *function, uint32_t id);

/** Stores handles to the first `capacity` exits of its present body, in the order of their numbers, and gives
 * how many it has. The caller frees each that was stored.
 * Any thread. */
size_t fettle_function_exits(const fettle_function *function, fettle_exit **exits, size_t capacity);

/** A handle to the exit that a running callback was given. The function may have another body by now.
 * Free the result with `fettle_exit_free`. Any thread. */
fettle_exit *fettle_taken_exit_handle(const fettle_taken_exit *exit);

/** Another handle to the same exit.
 * Free the result with `fettle_exit_free`. Any thread. */
fettle_exit *fettle_exit_clone(const fettle_exit *exit);

/** The number that the builder was given.
 * Any thread. */
uint32_t fettle_exit_id(const fettle_exit *exit);

/** Stores the types of its first `capacity` values, and gives how many it has.
 * Any thread. */
size_t fettle_exit_types(const fettle_exit *exit, fettle_type *types, size_t capacity);

/** How often it has gone to the callback. Threads count without locking, so this may fall short.
 * Any thread. */
uint64_t fettle_exit_count(const fettle_exit *exit);

/** What a function must take and give to be linked to it: its values, and the results and the convention of
 * its own function. The target may also mark a parameter as its context.
 * Free the result with `fettle_signature_free`. Any thread. */
fettle_signature *fettle_exit_link_signature(const fettle_exit *exit);

/** From now on, makes the exit a tail call of `target` with its values, in place of the callback. The exit
 * must have been built as linkable. The target must have its `fettle_exit_link_signature`, and belong to the
 * same module or to one that it imports.
 * A target that has been removed is refused. If it is removed later the link stays, and the exit is then a
 * call of a function that cannot be compiled, so unlink it first.
 * Any thread. */
bool fettle_exit_link(const fettle_exit *exit, const fettle_function *target);

/** Sends the exit to the callback again.
 * Any thread. */
void fettle_exit_unlink(const fettle_exit *exit);

/** The function that it is linked to. Gives null, with no error, if there is none.
 * Free the result with `fettle_function_free`. Any thread. */
fettle_function *fettle_exit_target(const fettle_exit *exit);

/* --- Assumptions ---------------------------------------------------------------------------------------- */

/** Does nothing with null.
 * Frees `assumption`. One thread at a time for each `assumption`. */
void fettle_assumption_free(fettle_assumption *assumption);

/** The assumption that the module has under this name. If the name is free, a new and valid one gets it.
 * Free the result with `fettle_assumption_free`. Any thread. */
fettle_assumption *fettle_module_assumption(const fettle_module *module, const char *name);

/** Another handle to the same assumption.
 * Free the result with `fettle_assumption_free`. Any thread. */
fettle_assumption *fettle_assumption_clone(const fettle_assumption *assumption);

/** Whether two handles are of one assumption.
 * Any thread. */
bool fettle_assumption_equals(const fettle_assumption *assumption, const fettle_assumption *other);

/** Its name in its module, which lasts as long as the handle.
 * Any thread. */
fettle_text fettle_assumption_name(const fettle_assumption *assumption);

/** Whether it has yet to be invalidated. Once this gives false, no thread passes its check points.
 * Any thread. */
bool fettle_assumption_is_valid(const fettle_assumption *assumption);

/** Diverts every check point that names it, for good, in running code and in code yet to be compiled.
 * Once this returns no thread passes one, but a thread that is already past one runs on to the next. So
 * invalidate first, and then change what was assumed. It fails only if the system refuses to patch code or to
 * synchronise cores; the fact must then stay true until another attempt succeeds.
 * Any thread. */
bool fettle_assumption_invalidate(const fettle_assumption *assumption);

/** Frees its name for a new assumption. Bodies that have been defined keep this one. The handle must still be
 * freed.
 * Any thread. */
void fettle_assumption_remove(const fettle_assumption *assumption);

/* --- Inline caches -------------------------------------------------------------------------------------- */

/** Does nothing with null.
 * Frees `cache`. One thread at a time for each `cache`. */
void fettle_inline_cache_free(fettle_inline_cache *cache);

/** The inline cache of the function's present body that has this number. Having none is an error.
 * Free the result with `fettle_inline_cache_free`. Any thread. */
fettle_inline_cache *fettle_function_inline_cache(const fettle_function *function, uint32_t id);

/** Stores handles to the first `capacity` inline caches of its present body, in the order of their numbers,
 * and gives how many it has. The caller frees each that was stored.
 * Any thread. */
size_t fettle_function_inline_caches(const fettle_function *function, fettle_inline_cache **caches,
                                     size_t capacity);

/** A handle to the cache whose miss a running callback was given, by which to reset it later. The function
 * may have another body by now.
 * Free the result with `fettle_inline_cache_free`. Any thread. */
fettle_inline_cache *fettle_cache_miss_inline_cache(const fettle_cache_miss *miss);

/** Another handle to the same cache.
 * Free the result with `fettle_inline_cache_free`. Any thread. */
fettle_inline_cache *fettle_inline_cache_clone(const fettle_inline_cache *cache);

/** The number that the builder was given.
 * Any thread. */
uint32_t fettle_inline_cache_id(const fettle_inline_cache *cache);

/** How many keys it has met.
 * Any thread. */
fettle_cache_state fettle_inline_cache_state(const fettle_inline_cache *cache);

/** Stores its first `capacity` keys with their values, the oldest first, and gives how many it has.
 * Any thread. */
size_t fettle_inline_cache_entries(const fettle_inline_cache *cache, fettle_cache_entry *entries,
                                   size_t capacity);

/** How often it had the key. This is an estimate, and optimised code does not count hits of the first key.
 * Any thread. */
uint64_t fettle_inline_cache_hits(const fettle_inline_cache *cache);

/** How often the callback was asked.
 * Any thread. */
uint64_t fettle_inline_cache_misses(const fettle_inline_cache *cache);

/** Empties it, and keeps the counts. A lookup that begins after this returns gets no value that the callback
 * was asked for before it began.
 * Any thread. */
void fettle_inline_cache_reset(const fettle_inline_cache *cache);

/* --- Walks ---------------------------------------------------------------------------------------------- */

/** Does nothing with null.
 * Frees `parked`. One thread at a time for each `parked`. */
void fettle_parked_free(fettle_parked *parked);

/** Records the calling stack, before the thread waits for a collector or switches to another fiber. The
 * result serves until the host's function that calls this returns to generated code.
 * Free the result with `fettle_parked_free`. One thread at a time for each `thread`. */
fettle_parked *fettle_thread_park(const fettle_thread *thread);

/** Visits the frames of this engine's functions on the calling stack, the innermost first. C frames between
 * need unwind tables, which are the default. Gives false only for an error, and not if `visit` stops the
 * walk.
 * One thread at a time for each `thread`. */
bool fettle_thread_walk(const fettle_thread *thread, fettle_frame_callback visit, void *data);

/** As `fettle_thread_walk`. The frames must still exist as they were parked, until this returns. So their
 * stack must not have been freed, and the thread must not have returned into them, or left them by an
 * exception, a trap or `longjmp`. It is an error if the frames are seen to be gone, but that cannot always be
 * seen.
 * Any thread. */
bool fettle_parked_walk(const fettle_parked *parked, fettle_frame_callback visit, void *data);

/** Visits the roots of all the frames of `fettle_thread_walk`. If any frame is at no safepoint, it fails and
 * visits none.
 * One thread at a time for each `thread`. */
bool fettle_thread_walk_roots(const fettle_thread *thread, fettle_root_callback visit, void *data);

/** As `fettle_thread_walk_roots`, under the terms of `fettle_parked_walk`.
 * Any thread. */
bool fettle_parked_walk_roots(const fettle_parked *parked, fettle_root_callback visit, void *data);

/** Visits the roots of the frame that a running callback was given: its live `ref` values, the words of its
 * root slots, and the values of the exit that it is taking. For a call that still waits for code, the
 * arguments.
 * It is an error if the function has `ref` values and is at no safepoint: it is in a call that was promised
 * not to collect, or in a callback for hot code, or a signal has interrupted it.
 * Any thread. */
bool fettle_frame_walk_roots(const fettle_frame *frame, fettle_root_callback visit, void *data);

/** Visits each `fettle_build_embedded` of each body that may yet run: also of those that have no code so far,
 * and of those that have been replaced or removed while something still holds their code.
 * Any thread. */
bool fettle_engine_walk_embedded(const fettle_engine *engine, fettle_root_callback visit, void *data);

/* --- Signatures ----------------------------------------------------------------------------------------- */

/** Does nothing with null.
 * Frees `signature`. One thread at a time for each `signature`. */
void fettle_signature_free(fettle_signature *signature);

/** Does nothing with null.
 * Frees `layout`. One thread at a time for each `layout`. */
void fettle_layout_free(fettle_layout *layout);

/** A signature of plain values in the C convention.
 * Free the result with `fettle_signature_free`. Any thread. */
fettle_signature *fettle_signature_new(const fettle_type *params, size_t param_count,
                                       const fettle_type *results, size_t result_count);

/** Chooses the convention.
 * One thread at a time for each `signature`. */
void fettle_signature_set_convention(fettle_signature *signature, fettle_convention convention);

/** Makes the function variadic after its first `fixed_params` parameters. A definition lists only those; a
 * call lists all that it passes.
 * One thread at a time for each `signature`. */
void fettle_signature_set_variadic(fettle_signature *signature, size_t fixed_params);

/** Marks an `i64` parameter as the context: traps report it, and the stack limit is at an offset from it.
 * One thread at a time for each `signature`. */
void fettle_signature_set_context(fettle_signature *signature, size_t index);

/** Has the C convention extend an `i8` or `i16` parameter with its sign, and not with zeros.
 * One thread at a time for each `signature`. */
void fettle_signature_set_signed_param(fettle_signature *signature, size_t index);

/** Has the C convention extend an `i8` or `i16` result with its sign, and not with zeros.
 * One thread at a time for each `signature`. */
void fettle_signature_set_signed_result(fettle_signature *signature, size_t index);

/** Makes a parameter a struct that is passed by value. In the IR the caller gives its address, and the callee
 * gets that of its own copy.
 * One thread at a time for each `signature`. */
void fettle_signature_set_struct_param(fettle_signature *signature, size_t index,
                                       const fettle_layout *layout);

/** Makes the function return a struct by value, and so nothing else. Parameter 0 must be an `i64`: the
 * address to which the callee writes the struct.
 * One thread at a time for each `signature`. */
void fettle_signature_set_struct_result(fettle_signature *signature, const fettle_layout *layout);

/** A copy, which can be changed on its own.
 * Free the result with `fettle_signature_free`. Any thread. */
fettle_signature *fettle_signature_clone(const fettle_signature *signature);

/** Whether two signatures say the same.
 * Any thread. */
bool fettle_signature_equals(const fettle_signature *signature, const fettle_signature *other);

/** The calling convention.
 * Any thread. */
fettle_convention fettle_signature_convention(const fettle_signature *signature);

/** The number of parameters.
 * Any thread. */
size_t fettle_signature_param_count(const fettle_signature *signature);

/** The type of the value that stands for a parameter.
 * Any thread. */
fettle_type fettle_signature_param(const fettle_signature *signature, size_t index);

/** Whether a parameter is extended with its sign.
 * Any thread. */
bool fettle_signature_is_signed_param(const fettle_signature *signature, size_t index);

/** The struct that a parameter passes. Gives null, with no error, if it passes none.
 * Free the result with `fettle_layout_free`. Any thread. */
fettle_layout *fettle_signature_struct_param(const fettle_signature *signature, size_t index);

/** The number of results.
 * Any thread. */
size_t fettle_signature_result_count(const fettle_signature *signature);

/** The type of a result.
 * Any thread. */
fettle_type fettle_signature_result(const fettle_signature *signature, size_t index);

/** Whether a result is extended with its sign.
 * Any thread. */
bool fettle_signature_is_signed_result(const fettle_signature *signature, size_t index);

/** The struct that is returned through parameter 0. Gives null, with no error, if none is.
 * Free the result with `fettle_layout_free`. Any thread. */
fettle_layout *fettle_signature_struct_result(const fettle_signature *signature);

/** Whether the function is variadic. `count`, unless null, receives how many parameters precede the `...`.
 * Any thread. */
bool fettle_signature_fixed_params(const fettle_signature *signature, size_t *count);

/** Whether a parameter is the context. `index`, unless null, receives which.
 * Any thread. */
bool fettle_signature_context(const fettle_signature *signature, size_t *index);

/** A struct with no described fields. Until it has one, it travels in memory whatever its size.
 * Free the result with `fettle_layout_free`. Any thread. */
fettle_layout *fettle_layout_new(uint32_t size, uint32_t align);

/** The struct that C lays out for these fields in this order.
 * Free the result with `fettle_layout_free`. Any thread. */
fettle_layout *fettle_layout_of(const fettle_field_type *fields, size_t count);

/** Adds a field at a byte offset. Fields may overlap, as those of a union do.
 * One thread at a time for each `layout`. */
void fettle_layout_add_field(fettle_layout *layout, uint32_t offset, fettle_field_type type);

/** The size in bytes.
 * Any thread. */
uint32_t fettle_layout_size(const fettle_layout *layout);

/** The alignment in bytes.
 * Any thread. */
uint32_t fettle_layout_align(const fettle_layout *layout);

/** The number of fields.
 * Any thread. */
size_t fettle_layout_field_count(const fettle_layout *layout);

/** The type of a field. `offset`, unless null, receives its place.
 * Any thread. */
fettle_field_type fettle_layout_field(const fettle_layout *layout, size_t index, uint32_t *offset);

/** The size of a type in bytes.
 * Any thread. */
uint32_t fettle_type_bytes(fettle_field_type type);

/* --- Bodies --------------------------------------------------------------------------------------------- */

/** Does nothing with null.
 * Frees `body`. One thread at a time for each `body`. */
void fettle_body_free(fettle_body *body);

/** An exact copy.
 * Free the result with `fettle_body_free`. Any thread. */
fettle_body *fettle_body_clone(const fettle_body *body);

/** A copy under another name, less what constants make unreachable. Calls that the function makes to itself
 * still go to the original.
 * Free the result with `fettle_body_free`. Any thread. */
fettle_body *fettle_body_clone_as(const fettle_body *body, const char *name);

/** Like `fettle_body_clone_as`, for calls in which some arguments are known. The copy lacks their parameters.
 * Free the result with `fettle_body_free`. Any thread. */
fettle_body *fettle_body_specialize(const fettle_body *body, const char *name,
                                    const fettle_known_argument *arguments, size_t count);

/** Its name, which lasts as long as the body.
 * Any thread. */
fettle_text fettle_body_name(const fettle_body *body);

/** What it takes and gives.
 * Free the result with `fettle_signature_free`. Any thread. */
fettle_signature *fettle_body_signature(const fettle_body *body);

/** The number of instructions. Constants and block parameters are not instructions.
 * Any thread. */
size_t fettle_body_instruction_count(const fettle_body *body);

/** Roughly the memory that it holds, in bytes.
 * Any thread. */
size_t fettle_body_heap_bytes(const fettle_body *body);

/** The body as `.fet` text.
 * Free the result with `fettle_string_free`. Any thread. */
char *fettle_body_to_string(const fettle_body *body);

/* --- WebAssembly ---------------------------------------------------------------------------------------- */

/** Does nothing with null.
 * Frees `module`. One thread at a time for each `module`. */
void fettle_wasm_module_free(fettle_wasm_module *module);

/** Does nothing with null.
 * Frees `buffer`. One thread at a time for each `buffer`. */
void fettle_buffer_free(fettle_buffer *buffer);

/** An empty module that will be optimised, and will have its own memory with a stack of 1 MiB.
 * Free the result with `fettle_wasm_module_free`. Any thread. */
fettle_wasm_module *fettle_wasm_module_new(void);

/** Chooses between compiling quickly and optimising.
 * One thread at a time for each `module`. */
void fettle_wasm_module_set_tier(fettle_wasm_module *module, fettle_tier tier);

/** Whether the module imports its memory and its table, so that it can join one that is running.
 * One thread at a time for each `module`. */
void fettle_wasm_module_set_imported_memory(fettle_wasm_module *module, bool enabled);

/** Sets the size of the stack that holds slots. A module that imports its memory uses its host's.
 * One thread at a time for each `module`. */
void fettle_wasm_module_set_stack_bytes(fettle_wasm_module *module, uint32_t bytes);

/** Adds a function that is exported under the body's name.
 * Takes `body`, even on failure. One thread at a time for each `module`. */
void fettle_wasm_module_define(fettle_wasm_module *module, fettle_body *body);

/** Adds a data object, whose address is exported under its name.
 * One thread at a time for each `module`. */
void fettle_wasm_module_define_data(fettle_wasm_module *module, const char *name, const fettle_data *data);

/** Adds a file of `.fet` text, or of LLVM text for x86-64 or AArch64. `name` is what errors call it.
 * One thread at a time for each `module`. */
void fettle_wasm_module_load(fettle_wasm_module *module, const char *name, const void *text, size_t size);

/** Links and compiles what has been added, and gives the module in the binary format. Names that nothing
 * defines are imported from `env`.
 * Free the result with `fettle_buffer_free`. Any thread. */
fettle_buffer *fettle_wasm_module_compile(const fettle_wasm_module *module);

/** Its bytes, which last as long as the buffer.
 * Any thread. */
const void *fettle_buffer_data(const fettle_buffer *buffer);

/** How many there are.
 * Any thread. */
size_t fettle_buffer_size(const fettle_buffer *buffer);

/* --- Building: blocks, variables and constants ---------------------------------------------------------- */

/** Does nothing with null.
 * Frees `builder`. One thread at a time for each `builder`. */
void fettle_builder_free(fettle_builder *builder);

/** Starts a function. End it with `fettle_builder_finish`, or abandon it with `fettle_builder_free`.
 * Free the result with `fettle_builder_free`. Any thread. */
fettle_builder *fettle_builder_new(const char *name, const fettle_signature *signature);

/** Completes and verifies the function, or reports the builder's first error.
 * Takes `builder`, even on failure. Free the result with `fettle_body_free`. One thread at a time for each
 * `builder`. */
fettle_body *fettle_builder_finish(fettle_builder *builder);

/** Makes room for about this many more instructions.
 * One thread at a time for each `builder`. */
void fettle_builder_reserve(fettle_builder *builder, size_t instructions);

/** The function's parameter number `index`.
 * One thread at a time for each `builder`. */
fettle_value fettle_builder_param(fettle_builder *builder, size_t index);

/** The type of a value.
 * One thread at a time for each `builder`. */
fettle_type fettle_builder_type_of(fettle_builder *builder, fettle_value value);

/** A new, empty block. Every block must end with a terminator.
 * One thread at a time for each `builder`. */
fettle_block fettle_builder_block(fettle_builder *builder);

/** Adds a parameter to a block other than the entry.
 * One thread at a time for each `builder`. */
fettle_value fettle_builder_block_param(fettle_builder *builder, fettle_block block, fettle_type type);

/** A block with arguments for its parameters. Give it wherever an instruction takes a block to go to.
 * One thread at a time for each `builder`. */
fettle_block fettle_builder_target(fettle_builder *builder, fettle_block block, const fettle_value *args,
                                   size_t count);

/** The address of a block: a small number, counted from 1, that can be kept in data.
 * One thread at a time for each `builder`. */
int64_t fettle_builder_block_address(fettle_builder *builder, fettle_block block);

/** Says that a block seldom runs, so that it is placed out of line.
 * One thread at a time for each `builder`. */
void fettle_builder_set_cold(fettle_builder *builder, fettle_block block);

/** Makes `block` the one that instructions are added to.
 * One thread at a time for each `builder`. */
void fettle_builder_switch_to(fettle_builder *builder, fettle_block block);

/** The block that instructions are added to.
 * One thread at a time for each `builder`. */
fettle_block fettle_builder_current_block(fettle_builder *builder);

/** Whether the current block has its terminator.
 * One thread at a time for each `builder`. */
bool fettle_builder_is_terminated(fettle_builder *builder);

/** Names the host's source file, which positions refer to.
 * One thread at a time for each `builder`. */
void fettle_builder_set_source_file(fettle_builder *builder, const char *file);

/** Gives the instructions that follow a position in the host's source. Both count from 1, and 0 is unknown.
 * One thread at a time for each `builder`. */
void fettle_builder_set_position(fettle_builder *builder, uint32_t line, uint32_t column);

/** Says whether the optimiser should copy this function into its callers.
 * One thread at a time for each `builder`. */
void fettle_builder_set_inlining(fettle_builder *builder, fettle_inlining inlining);

/** A new variable, which the builder turns into SSA. It is zero until it is set.
 * One thread at a time for each `builder`. */
fettle_variable fettle_builder_variable(fettle_builder *builder, fettle_type type);

/** The type of a variable.
 * One thread at a time for each `builder`. */
fettle_type fettle_builder_type_of_variable(fettle_builder *builder, fettle_variable variable);

/** Assigns a variable.
 * One thread at a time for each `builder`. */
void fettle_build_set(fettle_builder *builder, fettle_variable variable, fettle_value value);

/** The value that a variable has at this point.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_get(fettle_builder *builder, fettle_variable variable);

/** An integer or `ref` constant: the low bits of `value`. Any block can use a constant.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_int(fettle_builder *builder, fettle_type type, int64_t value);

/** An `f32` constant.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_f32(fettle_builder *builder, float value);

/** An `f64` constant.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_f64(fettle_builder *builder, double value);

/** A constant of any type, from its bits. A `v128` gets zeros in its high half.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_bits(fettle_builder *builder, fettle_type type, uint64_t bits);

/** The address of the function or data that has this name where the function is linked.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_address_of(fettle_builder *builder, const char *name);

/* --- Building: arithmetic ------------------------------------------------------------------------------- */

/** The wrapping sum.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_add(fettle_builder *builder, fettle_value a, fettle_value b);

/** The wrapping difference.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_sub(fettle_builder *builder, fettle_value a, fettle_value b);

/** The low half of the product.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_mul(fettle_builder *builder, fettle_value a, fettle_value b);

/** The high half of the signed product.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_smul_high(fettle_builder *builder, fettle_value a, fettle_value b);

/** The high half of the unsigned product.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_umul_high(fettle_builder *builder, fettle_value a, fettle_value b);

/** The bitwise and.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_and(fettle_builder *builder, fettle_value a, fettle_value b);

/** The bitwise or.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_or(fettle_builder *builder, fettle_value a, fettle_value b);

/** The bitwise exclusive or.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_xor(fettle_builder *builder, fettle_value a, fettle_value b);

/** The signed minimum.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_smin(fettle_builder *builder, fettle_value a, fettle_value b);

/** The signed maximum.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_smax(fettle_builder *builder, fettle_value a, fettle_value b);

/** The unsigned minimum.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_umin(fettle_builder *builder, fettle_value a, fettle_value b);

/** The unsigned maximum.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_umax(fettle_builder *builder, fettle_value a, fettle_value b);

/** The signed quotient, rounded to zero. Traps on zero; the minimum over -1 wraps.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_sdiv(fettle_builder *builder, fettle_value a, fettle_value b);

/** The unsigned quotient. Traps on zero.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_udiv(fettle_builder *builder, fettle_value a, fettle_value b);

/** The remainder of `fettle_build_sdiv`, with the dividend's sign. Traps on zero.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_srem(fettle_builder *builder, fettle_value a, fettle_value b);

/** The remainder of `fettle_build_udiv`. Traps on zero.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_urem(fettle_builder *builder, fettle_value a, fettle_value b);

/** A left shift. The count has any integer type, and is taken modulo the width.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_shl(fettle_builder *builder, fettle_value value, fettle_value count);

/** A right shift that brings in zeros; the count is as for `fettle_build_shl`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_lshr(fettle_builder *builder, fettle_value value, fettle_value count);

/** A right shift that copies the sign; the count is as for `fettle_build_shl`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_ashr(fettle_builder *builder, fettle_value value, fettle_value count);

/** A left rotation.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_rotl(fettle_builder *builder, fettle_value value, fettle_value count);

/** A right rotation.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_rotr(fettle_builder *builder, fettle_value value, fettle_value count);

/** The wrapping negation.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_neg(fettle_builder *builder, fettle_value value);

/** The bitwise complement.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_not(fettle_builder *builder, fettle_value value);

/** The wrapping absolute value.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_abs(fettle_builder *builder, fettle_value value);

/** The number of leading zeros; the width for zero.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_clz(fettle_builder *builder, fettle_value value);

/** The number of trailing zeros; the width for zero.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_ctz(fettle_builder *builder, fettle_value value);

/** The number of one bits.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_popcount(fettle_builder *builder, fettle_value value);

/** The bytes in reverse order.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_bswap(fettle_builder *builder, fettle_value value);

/** The float sum.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_fadd(fettle_builder *builder, fettle_value a, fettle_value b);

/** The float difference.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_fsub(fettle_builder *builder, fettle_value a, fettle_value b);

/** The float product.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_fmul(fettle_builder *builder, fettle_value a, fettle_value b);

/** The float quotient.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_fdiv(fettle_builder *builder, fettle_value a, fettle_value b);

/** `magnitude` with the sign of `sign`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_copysign(fettle_builder *builder, fettle_value magnitude, fettle_value sign);

/** The float with its sign flipped.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_fneg(fettle_builder *builder, fettle_value value);

/** The float with its sign cleared.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_fabs(fettle_builder *builder, fettle_value value);

/** The square root.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_sqrt(fettle_builder *builder, fettle_value value);

/** The nearest integer that is not greater.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_floor(fettle_builder *builder, fettle_value value);

/** The nearest integer that is not less.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_ceil(fettle_builder *builder, fettle_value value);

/** The nearest integer towards zero.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_ftrunc(fettle_builder *builder, fettle_value value);

/** The nearest integer, ties to even.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_nearest(fettle_builder *builder, fettle_value value);

/** `a * b + c`, rounded once.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_fma(fettle_builder *builder, fettle_value a, fettle_value b, fettle_value c);

/** The wrapping sum. `overflowed` receives whether the signed sum does not fit.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_sadd_overflow(fettle_builder *builder, fettle_value a, fettle_value b,
                                        fettle_value *overflowed);

/** The wrapping sum. `overflowed` receives whether the unsigned sum does not fit.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_uadd_overflow(fettle_builder *builder, fettle_value a, fettle_value b,
                                        fettle_value *overflowed);

/** The wrapping difference. `overflowed` receives whether the signed difference does not fit.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_ssub_overflow(fettle_builder *builder, fettle_value a, fettle_value b,
                                        fettle_value *overflowed);

/** The wrapping difference. `overflowed` receives whether the unsigned difference is negative.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_usub_overflow(fettle_builder *builder, fettle_value a, fettle_value b,
                                        fettle_value *overflowed);

/** The wrapping product. `overflowed` receives whether the signed product does not fit.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_smul_overflow(fettle_builder *builder, fettle_value a, fettle_value b,
                                        fettle_value *overflowed);

/** The wrapping product. `overflowed` receives whether the unsigned product does not fit.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_umul_overflow(fettle_builder *builder, fettle_value a, fettle_value b,
                                        fettle_value *overflowed);

/** A wider integer, filled with zeros.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_zext(fettle_builder *builder, fettle_type to, fettle_value value);

/** A wider integer, filled with the sign.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_sext(fettle_builder *builder, fettle_type to, fettle_value value);

/** A narrower integer: the low bits.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_trunc(fettle_builder *builder, fettle_type to, fettle_value value);

/** A signed `i32` or `i64` rounded to a float.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_sint_to_float(fettle_builder *builder, fettle_type to, fettle_value value);

/** An unsigned `i32` or `i64` rounded to a float.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_uint_to_float(fettle_builder *builder, fettle_type to, fettle_value value);

/** A float rounded towards zero to a signed `i32` or `i64`. Saturates; NaN gives 0.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_float_to_sint(fettle_builder *builder, fettle_type to, fettle_value value);

/** A float rounded towards zero to an unsigned `i32` or `i64`. Saturates; NaN gives 0.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_float_to_uint(fettle_builder *builder, fettle_type to, fettle_value value);

/** The same bits, between `i32` and `f32` or `i64` and `f64`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_bitcast(fettle_builder *builder, fettle_type to, fettle_value value);

/** An `f32` as an `f64`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_promote(fettle_builder *builder, fettle_value value);

/** An `f64` rounded to an `f32`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_demote(fettle_builder *builder, fettle_value value);

/** The bits that a `ref` holds now.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_ref_to_int(fettle_builder *builder, fettle_value value);

/** An `i64` as a `ref`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_int_to_ref(fettle_builder *builder, fettle_value value);

/** Promises that a division never has a zero divisor or divides the minimum by -1, or that a float-to-integer
 * conversion is always in range, and so drops the check. Gives `result`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_unchecked(fettle_builder *builder, fettle_value result);

/** Integer arithmetic that traps when it fails.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_checked(fettle_builder *builder, fettle_checked op, fettle_value a, fettle_value b);

/** Integer arithmetic that goes to `failure`, which becomes cold, when it fails. Building goes on in a new
 * block.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_checked_or(fettle_builder *builder, fettle_checked op, fettle_value a,
                                     fettle_value b, fettle_block failure);

/** Compares integers, or tests `ref`s for equality, giving an `i8` of 0 or 1.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_icmp(fettle_builder *builder, fettle_int_condition condition, fettle_value a,
                               fettle_value b);

/** Compares floats, giving an `i8` of 0 or 1.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_fcmp(fettle_builder *builder, fettle_float_condition condition, fettle_value a,
                               fettle_value b);

/** `if_true` if the integer `condition` is not zero, else `if_false`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_select(fettle_builder *builder, fettle_value condition, fettle_value if_true,
                                 fettle_value if_false);

/* --- Building: memory and the stack --------------------------------------------------------------------- */

/** Reads memory, which need not be aligned, `offset` bytes from an `i64` or `ref`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_load(fettle_builder *builder, fettle_type type, fettle_value base, int32_t offset);

/** Writes memory, which need not be aligned, `offset` bytes from an `i64` or `ref`.
 * One thread at a time for each `builder`. */
void fettle_build_store(fettle_builder *builder, fettle_value value, fettle_value base, int32_t offset);

/** A load that has an index or an alias class, or is volatile.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_load_at(fettle_builder *builder, fettle_type type, const fettle_address *address);

/** A store that has an index or an alias class, or is volatile.
 * One thread at a time for each `builder`. */
void fettle_build_store_at(fettle_builder *builder, fettle_value value, const fettle_address *address);

/** Reads aligned memory atomically.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_atomic_load(fettle_builder *builder, fettle_type type, fettle_value base,
                                      int32_t offset, fettle_ordering ordering);

/** Writes aligned memory atomically.
 * One thread at a time for each `builder`. */
void fettle_build_atomic_store(fettle_builder *builder, fettle_value value, fettle_value base, int32_t offset,
                               fettle_ordering ordering);

/** Changes aligned memory atomically, and gives the old value.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_atomic_rmw(fettle_builder *builder, fettle_atomic_op op, fettle_value value,
                                     fettle_value base, int32_t offset, fettle_ordering ordering);

/** Stores `desired` if aligned memory holds `expected`, and gives the old value.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_atomic_cas(fettle_builder *builder, fettle_value expected, fettle_value desired,
                                     fettle_value base, int32_t offset, fettle_ordering ordering);

/** Orders memory accesses.
 * One thread at a time for each `builder`. */
void fettle_build_fence(fettle_builder *builder, fettle_ordering ordering);

/** Copies bytes between ranges that are equal or disjoint.
 * One thread at a time for each `builder`. */
void fettle_build_memcpy(fettle_builder *builder, fettle_value destination, fettle_value source,
                         fettle_value length);

/** Copies bytes between ranges that may overlap.
 * One thread at a time for each `builder`. */
void fettle_build_memmove(fettle_builder *builder, fettle_value destination, fettle_value source,
                          fettle_value length);

/** Fills memory with an `i8`.
 * One thread at a time for each `builder`. */
void fettle_build_memset(fettle_builder *builder, fettle_value destination, fettle_value byte,
                         fettle_value length);

/** The address of this thread's copy of the thread-local that has this name.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_thread_local(fettle_builder *builder, const char *name);

/** The address of a new stack slot, whose contents are at first unspecified.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_stack_slot(fettle_builder *builder, uint32_t size, uint32_t align);

/** The address of `size` new bytes of stack, which last until the return or `fettle_build_stack_restore`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_stack_alloc(fettle_builder *builder, fettle_value size, uint32_t align);

/** A mark for `fettle_build_stack_restore`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_stack_save(fettle_builder *builder);

/** Frees what `fettle_build_stack_alloc` gave since the mark.
 * One thread at a time for each `builder`. */
void fettle_build_stack_restore(fettle_builder *builder, fettle_value mark);

/** Whether the stack pointer is below the address stored `limit_offset` bytes into the context.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_stack_exhausted(fettle_builder *builder, int32_t limit_offset);

/** The frame pointer.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_frame_address(fettle_builder *builder);

/** The address to which the function returns.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_return_address(fettle_builder *builder);

/** Sets up the platform's `va_list`, for which 32 bytes aligned to 8 always suffice.
 * One thread at a time for each `builder`. */
void fettle_build_va_start(fettle_builder *builder, fettle_value list);

/** Copies a `va_list`.
 * One thread at a time for each `builder`. */
void fettle_build_va_copy(fettle_builder *builder, fettle_value destination, fettle_value source);

/** The next `i32`, `i64` or `f64` of a `va_list`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_va_arg(fettle_builder *builder, fettle_type type, fettle_value list);

/* --- Building: branches, calls and exceptions ----------------------------------------------------------- */

/** Goes to a block.
 * One thread at a time for each `builder`. */
void fettle_build_jump(fettle_builder *builder, fettle_block target);

/** Goes to `if_true` if the integer `condition` is not zero, else to `if_false`.
 * One thread at a time for each `builder`. */
void fettle_build_branch(fettle_builder *builder, fettle_value condition, fettle_block if_true,
                         fettle_block if_false);

/** Goes to the target of the case whose low bits equal the integer `value`, else to `otherwise`.
 * One thread at a time for each `builder`. */
void fettle_build_switch(fettle_builder *builder, fettle_value value, fettle_block otherwise,
                         const fettle_case *cases, size_t count);

/** Goes to the block whose `fettle_builder_block_address` is `address`. It must be one of `targets`.
 * One thread at a time for each `builder`. */
void fettle_build_indirect_branch(fettle_builder *builder, fettle_value address, const fettle_block *targets,
                                  size_t count);

/** Returns from the function.
 * One thread at a time for each `builder`. */
void fettle_build_ret(fettle_builder *builder, const fettle_value *results, size_t count);

/** Promises that control never gets here.
 * One thread at a time for each `builder`. */
void fettle_build_unreachable(fettle_builder *builder);

/** Traps, and ends the block.
 * One thread at a time for each `builder`. */
void fettle_build_trap(fettle_builder *builder, fettle_trap_code code);

/** Traps if the integer `condition` is not zero.
 * One thread at a time for each `builder`. */
void fettle_build_trap_if(fettle_builder *builder, fettle_value condition, fettle_trap_code code);

/** Traps if the stack pointer is below the address stored `limit_offset` bytes into the context.
 * One thread at a time for each `builder`. */
void fettle_build_check_stack(fettle_builder *builder, int32_t limit_offset);

/** Like `fettle_build_check_stack`, but goes to `failure`. Building goes on in a new block.
 * One thread at a time for each `builder`. */
void fettle_build_check_stack_or(fettle_builder *builder, int32_t limit_offset, fettle_block failure);

/** Calls the function at an `i64` address, and gives its first result, if it has one. The call is direct if
 * the address is a `fettle_build_address_of`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_call(fettle_builder *builder, fettle_value callee,
                               const fettle_signature *signature, const fettle_value *args, size_t count);

/** Calls a function that may return more than once, as `setjmp` does.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_call_returning_twice(fettle_builder *builder, fettle_value callee,
                                               const fettle_signature *signature, const fettle_value *args,
                                               size_t count);

/** Calls a function, and goes to the landing pad `unwind` if an exception leaves it. Building goes on in a
 * new block, where the results are available.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_invoke(fettle_builder *builder, fettle_value callee,
                                 const fettle_signature *signature, const fettle_value *args, size_t count,
                                 fettle_block unwind);

/** Result number `index` of the latest call or invoke.
 * One thread at a time for each `builder`. */
fettle_value fettle_builder_call_result(fettle_builder *builder, size_t index);

/** Replaces this function's frame with a call's, and ends the block. The callee must have the same convention
 * and results. A tail call that cannot be honoured is an error, never a plain call.
 * One thread at a time for each `builder`. */
void fettle_build_tail_call(fettle_builder *builder, fettle_value callee, const fettle_signature *signature,
                            const fettle_value *args, size_t count);

/** Gives the function Fettle's own personality. One that has landing pads needs this or a named one.
 * One thread at a time for each `builder`. */
void fettle_builder_set_personality(fettle_builder *builder);

/** Makes the function of this name the personality: "__gxx_personality_v0", C's, or one of the host's.
 * One thread at a time for each `builder`. */
void fettle_builder_set_named_personality(fettle_builder *builder, const char *name);

/** The tag for exceptions thrown with this non-zero number.
 * One thread at a time for each `builder`. */
fettle_tag fettle_builder_tag(fettle_builder *builder, uint64_t number);

/** The tag for exceptions whose tag, or C++ `type_info`, is this symbol's address.
 * One thread at a time for each `builder`. */
fettle_tag fettle_builder_symbol_tag(fettle_builder *builder, const char *name);

/** The tag for everything that the personality can catch.
 * One thread at a time for each `builder`. */
fettle_tag fettle_builder_any_tag(fettle_builder *builder);

/** The `i32` selector that a landing pad receives when it catches `tag`.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_selector(fettle_builder *builder, fettle_tag tag);

/** Opens a block that only unwind edges reach, and gives the exception. `selector`, unless null, receives
 * that of the first clause that applies.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_landing_pad(fettle_builder *builder, const fettle_clause *clauses, size_t count,
                                      fettle_value *selector);

/** Ends an exception that Fettle's own personality caught, and gives its tag. `payload`, unless null,
 * receives its payload.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_catch(fettle_builder *builder, fettle_value exception, fettle_value *payload);

/** Raises an exception with an `i64` tag and payload, and ends the block.
 * One thread at a time for each `builder`. */
void fettle_build_throw(fettle_builder *builder, fettle_value tag, fettle_value payload);

/** Like `fettle_build_throw`, but this function's landing pad `unwind` sees the exception first.
 * One thread at a time for each `builder`. */
void fettle_build_throw_to(fettle_builder *builder, fettle_value tag, fettle_value payload,
                           fettle_block unwind);

/** Carries on unwinding with a landing pad's exception, and ends the block.
 * One thread at a time for each `builder`. */
void fettle_build_resume(fettle_builder *builder, fettle_value exception);

/* --- Building: guards, inline caches, entries and safepoints -------------------------------------------- */

/** Goes on if the integer `condition` is not zero, and otherwise does as `fettle_build_exit`. Building goes
 * on in a new block.
 * One thread at a time for each `builder`. */
void fettle_build_guard(fettle_builder *builder, fettle_value condition, uint32_t id,
                        const fettle_value *values, size_t count);

/** As `fettle_build_guard`, with the exit of `fettle_build_exit_linkable`.
 * One thread at a time for each `builder`. */
void fettle_build_guard_linkable(fettle_builder *builder, fettle_value condition, uint32_t id,
                                 const fettle_value *values, size_t count);

/** Hands values of any type but `v128` to the exit callback, returns the results that it sets, and ends the
 * block. The host chooses `id`. Guards and exits that use the same one share a count and a link, and must
 * pass the same types.
 * One thread at a time for each `builder`. */
void fettle_build_exit(fettle_builder *builder, uint32_t id, const fettle_value *values, size_t count);

/** As `fettle_build_exit`, for an exit that `fettle_exit_link` accepts. It has the limits of a tail call.
 * One thread at a time for each `builder`. */
void fettle_build_exit_linkable(fettle_builder *builder, uint32_t id, const fettle_value *values,
                                size_t count);

/** A check point: goes on while the assumption of this name is valid, and otherwise goes to `invalid`, which
 * becomes cold. Building goes on in a new block.
 * The name means the assumption that has it when the body is defined, or if none does, when it is first
 * compiled.
 * One thread at a time for each `builder`. */
void fettle_build_assume(fettle_builder *builder, const char *assumption, fettle_block invalid);

/** The `i64` that the inline cache with this number has for an `i64` key. If it has none, the cache-miss
 * callback gives one, in a collecting call.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_inline_cache(fettle_builder *builder, uint32_t id, fettle_value key);

/** As `fettle_build_call`, of the address that `fettle_build_inline_cache` gives.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_cached_call(fettle_builder *builder, uint32_t id, fettle_value key,
                                      const fettle_signature *signature, const fettle_value *args,
                                      size_t count);

/** Makes an extra entry for `fettle_function_define_entry`, which takes the function's own parameters and
 * then values of `types`. A call of it runs the function up to here, and goes on in the block that this
 * gives. Any other call goes on in a new block, and so does building.
 * One thread at a time for each `builder`. */
fettle_block fettle_build_entry(fettle_builder *builder, uint32_t id, const fettle_type *types, size_t count);

/** Value number `index` of the latest `fettle_build_entry`, for use in its block.
 * One thread at a time for each `builder`. */
fettle_value fettle_builder_entry_value(fettle_builder *builder, size_t index);

/** A safepoint: if the `i32` at `flag_offset` bytes into the context is not zero, makes a collecting call to
 * the poll callback.
 * One thread at a time for each `builder`. */
void fettle_build_poll(fettle_builder *builder, int32_t flag_offset);

/** A `ref` that at first has these bits, and that `fettle_engine_walk_embedded` can find and change.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_embedded(fettle_builder *builder, uint64_t bits);

/** The address of a new stack slot of `count` words, each of which a walk reports as a root. Until the
 * function stores a `ref` in one, it holds null or a `ref` that an earlier call stored.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_root_slot(fettle_builder *builder, uint32_t count);

/** As `fettle_build_call`, and promises that no collector moves anything before the call returns. `ref`
 * values can then stay in registers.
 * One thread at a time for each `builder`. */
fettle_value fettle_build_call_without_collection(fettle_builder *builder, fettle_value callee,
                                                  const fettle_signature *signature, const fettle_value *args,
                                                  size_t count);

#ifdef __cplusplus
}
#endif

#endif
