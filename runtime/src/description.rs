//! What debuggers and profilers are told of generated code.

/// What tools show of a function. Names may hold any text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Description<'a> {
    /// Its name.
    pub name: &'a str,
    /// How many of its first bytes are instructions.
    pub code_len: usize,
    /// The source file that `lines` refer to. If it is empty, the function's name stands in.
    pub file: &'a str,
    /// Its source positions, by ascending offset.
    pub lines: &'a [Line],
    /// The calls that were inlined into it. Their numbers count from 1, and a call follows its parent.
    pub inlined: &'a [InlinedCall<'a>],
}

/// A call that has been replaced by a copy of its callee.
#[derive(Clone, Copy, Debug)]
pub struct InlinedCall<'a> {
    /// The callee's name.
    pub name: &'a str,
    /// The callee's source file. If it is empty, the name stands in.
    pub file: &'a str,
    /// The line of the call; 0 if unknown.
    pub line: u32,
    /// The number of the inlined call that it was in, or 0.
    pub parent: u32,
}

/// The source position of the code from an offset on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    /// Where in the function it starts to hold.
    pub offset: u32,
    /// The line, from 1; 0 if unknown.
    pub line: u32,
    /// The column, from 1; 0 if unknown.
    pub column: u32,
    /// The number of the inlined call that it lies in, or 0.
    pub frame: u32,
}
