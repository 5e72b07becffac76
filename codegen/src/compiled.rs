//! What compiling a function gives: bytes, and the tables needed to link and unwind them.

use crate::ir::types::named_enum;
use crate::ir::{Block, Function, Position, Symbol};
use crate::{StackMap, Thunk};

/// A function's machine code. It runs at any address that is a multiple of [`Self::ALIGN`].
#[derive(Clone, Debug, Default)]
pub struct CompiledFunction {
    /// The instructions, entered at offset 0, then the constants, jump tables and exception table.
    pub bytes: Vec<u8>,
    /// How many of the bytes are instructions.
    pub code_len: usize,
    /// The size of the frame's fixed part, within a few words.
    pub frame_bytes: u64,
    /// The addresses to fill in, in ascending order.
    pub relocations: Vec<Relocation>,
    /// DWARF call-frame instructions, for a CIE with code alignment 1, data alignment -8 and the
    /// state at a function's entry. For Windows, an `UNWIND_INFO` that names no handler.
    pub cfi: Vec<u8>,
    /// The source position that holds from each offset on, in ascending order.
    pub positions: Vec<(u32, Position)>,
    /// For each of those positions, the number of the inlined call that it lies in, or 0; see
    /// [`Function::inlined_calls`].
    pub inline_frames: Vec<u32>,
    /// If the code counts, the loop header for each of its [`RelocationTarget::Counters`] after the first.
    pub counted_loops: Vec<Block>,
    /// What the unwinder needs beyond `cfi`, if a call has an unwind edge.
    pub exceptions: Option<ExceptionTable>,
    /// Where its frame has roots.
    pub stack_map: StackMap,
}

/// How exceptions find a function's landing pads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExceptionTable {
    /// The personality routine.
    pub personality: RelocationTarget,
    /// The offset in the function's bytes of the table that the routine reads.
    pub lsda: u32,
}

impl CompiledFunction {
    /// The alignment that the bytes need.
    pub const ALIGN: usize = 16;
}

/// A place in the bytes that refers to something outside them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// Where the field is.
    pub offset: u32,
    /// The form of the field.
    pub kind: RelocationKind,
    /// What it refers to.
    pub target: RelocationTarget,
}

/// The form of a relocated field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationKind {
    /// Eight bytes that become the target's address plus this addend.
    Absolute8(i64),
    /// A direct call or tail jump, which one aligned store can patch: on x86-64 a `rel32` that lies
    /// within eight aligned bytes, on AArch64 a `bl` or `b`.
    Call,
    /// The start of a no-op, which one aligned store of these four bytes turns into a jump. The target is the
    /// assumption that it checks.
    CheckPoint(u32),
}

/// What a relocation refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RelocationTarget {
    /// A function or data, by the function's own symbol table.
    Symbol(Symbol),
    /// The word that [`Helper::ThreadLocal`] takes to find this thread-local.
    ThreadLocal(Symbol),
    /// A routine of the run time or the C library.
    Helper(Helper),
    /// The engine's one copy of a thunk.
    Thunk(Thunk),
    /// A word by which the engine knows this function, for [`Helper::Trap`].
    Owner,
    /// The same word for a function that has been inlined.
    InlinedOwner(Symbol),
    /// A word by which the engine knows this code's counters, for [`Helper::HotLoop`].
    Profile,
    /// The function's `i32` counters: one for its entries, then one for each loop. Each counts down, and has
    /// run out when it is negative.
    Counters,
    /// Where a call goes, with its arguments as they came, when the entry's counter has run out.
    HotEntry,
}

impl RelocationTarget {
    /// The target's name, for a listing of `function`.
    pub(crate) fn describe(self, function: &Function) -> String {
        match self {
            Self::Symbol(symbol) => format!("{:?}", function.symbol_name(symbol)),
            Self::ThreadLocal(symbol) => format!("thread_local {:?}", function.symbol_name(symbol)),
            Self::Helper(helper) => helper.name().into(),
            Self::Thunk(thunk) => thunk.name().into(),
            Self::Owner => "owner".into(),
            Self::InlinedOwner(symbol) => format!("owner {:?}", function.symbol_name(symbol)),
            Self::Profile => "profile".into(),
            Self::Counters => "counters".into(),
            Self::HotEntry => "hot_entry".into(),
        }
    }
}

named_enum! {
    /// A routine that generated code calls, in the C convention. Those whose names do not start with
    /// `__fettle` are the C library's.
    Helper {
        /// `(code: u32, context: usize, owner: usize, position: u64) -> !`. The context is 0 if the
        /// function has none; the position is [`Position::to_bits`].
        Trap = "__fettle_trap",
        /// `(profile: usize, counter: *mut i32) -> usize`, when a loop's counter has run out. It gives the rest of
        /// the function from that loop on, or else the counter's index; see
        /// [`Compiler::loop_entry`](crate::Compiler::loop_entry).
        HotLoop = "__fettle_hot_loop",
        /// `(word: usize) -> address`.
        ThreadLocal = "__fettle_thread_local",
        /// `(tag: u64, payload: u64) -> !`.
        Throw = "__fettle_throw",
        /// `(exception) -> tag: u64`.
        TagOf = "__fettle_tag_of",
        /// `(exception) -> payload: u64`, which ends the exception.
        Catch = "__fettle_catch",
        /// Fettle's own personality routine, which only the unwinder calls.
        Personality = "__fettle_personality",
        /// `(exception) -> !`.
        Resume = "_Unwind_Resume",
        /// `(exception) -> !`, under Fettle's own personality, whose pads may send on what they caught.
        OwnResume = "__fettle_resume",
        /// `(context)`: makes a function context the thread's innermost.
        SjljLink = "__fettle_sjlj_link",
        /// `(context)`: takes it out again.
        SjljUnlink = "__fettle_sjlj_unlink",
        /// `(tag: u64, payload: u64) -> !`, in the setjmp/longjmp model.
        SjljThrow = "__fettle_sjlj_throw",
        /// `(exception) -> !`, in the setjmp/longjmp model.
        SjljResume = "__fettle_sjlj_resume",
        /// `(context) -> i32`, which returns again, and not with 0, when a throw lands.
        SetJump = "__fettle_set_jump",
        /// Copies bytes.
        MemCopy = "memcpy",
        /// Copies bytes that may overlap.
        MemMove = "memmove",
        /// Fills bytes.
        MemSet = "memset",
        /// Rounds an `f32` down.
        FloorF32 = "floorf",
        /// Rounds an `f64` down.
        FloorF64 = "floor",
        /// Rounds an `f32` up.
        CeilF32 = "ceilf",
        /// Rounds an `f64` up.
        CeilF64 = "ceil",
        /// Rounds an `f32` towards zero.
        TruncF32 = "truncf",
        /// Rounds an `f64` towards zero.
        TruncF64 = "trunc",
        /// Rounds an `f32` to the nearest integer.
        NearestF32 = "nearbyintf",
        /// Rounds an `f64` to the nearest integer.
        NearestF64 = "nearbyint",
        /// Multiplies and adds `f32`s.
        FmaF32 = "fmaf",
        /// Multiplies and adds `f64`s.
        FmaF64 = "fma",
    }
}
