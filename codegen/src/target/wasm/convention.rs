//! How arguments travel. All three conventions are alike, since the engine decides about registers.
//!
//! Scalars are WebAssembly's parameters and results. A struct is passed as an address, and the callee copies it. A
//! variadic function has one more parameter: the address of its other arguments, laid out as they would be on a
//! native stack.

use super::ops::carrier;
use crate::Architecture;
use crate::ir::{Param, Signature, Type};

/// The size of the smallest variadic argument.
pub(super) const CELL_BYTES: u32 = 8;

/// The type of a function in a module.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct FunctionType {
    pub params: Vec<Type>,
    pub results: Vec<Type>,
}

impl FunctionType {
    pub fn of(signature: &Signature) -> Self {
        let carriers = |params: &[Param]| params.iter().map(|param| carrier(param.ty())).collect::<Vec<_>>();
        let mut params = carriers(fixed_params(signature));
        params.extend(signature.fixed_params().map(|_| Type::I64));
        Self { params, results: carriers(signature.results()) }
    }
}

pub(super) fn fixed_params(signature: &Signature) -> &[Param] {
    &signature.params()[..signature.fixed_params().unwrap_or(signature.params().len())]
}

/// The offset of each variadic argument of a call, and the size and alignment of all together.
pub(super) fn variadic_offsets(signature: &Signature) -> (Vec<u32>, u32, u32) {
    let (mut offsets, mut end, mut strictest) = (Vec::new(), 0u32, CELL_BYTES);
    for param in &signature.params()[fixed_params(signature).len()..] {
        let (size, align) = match param {
            Param::Struct(layout) => (layout.size(), layout.align()),
            _ => (param.ty().bytes(), param.ty().bytes()),
        };
        let offset = end.next_multiple_of(align);
        offsets.push(offset);
        (end, strictest) = (offset + size.next_multiple_of(CELL_BYTES), strictest.max(align));
    }
    (offsets, end, strictest)
}

/// A `va_list`. A C compiler reads that of its own target in line, so this is the native one, in the state where
/// the registers are used up and the rest is on the stack.
#[derive(Clone, Copy)]
pub(super) struct VaList {
    pub size: u32,
    /// The offset of the address of the next argument.
    pub next: u32,
    /// The offset of the two 32-bit counts for the registers, and their bits, if it has them.
    pub used_up: Option<(u32, u64)>,
}

impl VaList {
    /// `architecture` is the one that a program's text was made for, if any.
    pub fn of(architecture: Option<Architecture>) -> Self {
        match architecture {
            Some(Architecture::Aarch64) => Self { size: 32, next: 0, used_up: Some((24, 0)) },
            Some(Architecture::X86_64) | None => {
                Self { size: 24, next: 8, used_up: Some((0, 176 << 32 | 48)) }
            }
            Some(Architecture::Win64) => Self { size: 8, next: 0, used_up: None },
        }
    }
}
