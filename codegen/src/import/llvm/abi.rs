//! Turns LLVM's function types into signatures.
//!
//! A front end has already applied most of the C ABI, so most values travel as their parts. What is
//! left is what LLVM's back ends do: vectors and the rarer floats go in vector registers, `x86_fp80`
//! in memory, and an `i128` or AArch64's array takes either registers or the stack, never both. A
//! value that cannot travel as parts is described to the back end as a struct.

use smallvec::{SmallVec, smallvec};

use super::types::{Kind, Shape, Ty, Types};
use crate::Architecture;
use crate::ir::limits::{MAX_PARAMS, MAX_RESULTS_PER_CLASS};
use crate::ir::verify::check_signature;
use crate::ir::{Convention, FieldType, Param, Signature, StructLayout, Type};

/// What attributes say about how a value is passed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Mode {
    Plain,
    ZeroExtend,
    SignExtend,
    ByValue {
        size: u32,
        align: u32,
    },
    StructResult {
        size: u32,
        align: u32,
    },
    /// A pointer to an operand of inline assembly.
    Pointee(Ty),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Passing {
    pub ty: Ty,
    pub mode: Mode,
}

impl From<Ty> for Passing {
    fn from(ty: Ty) -> Self {
        Self { ty, mode: Mode::Plain }
    }
}

/// The type of a function or a call, with the attributes that bear on it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Prototype {
    pub convention: Convention,
    pub result: Passing,
    pub params: SmallVec<[Passing; 8]>,
    /// How many parameters precede the `...`, if there is one.
    pub fixed: Option<usize>,
}

/// The type of the vector registers that carry a scalar or vector, unless it travels as its parts.
pub(super) fn vector_carrier(leaf: Ty, architecture: Architecture) -> Option<Type> {
    // For Windows, LLVM makes a vector of one lane a scalar, and widens any other so that it travels by address.
    if architecture == Architecture::Win64 && leaf.is_vector() {
        return if leaf.lanes() == 1 {
            vector_carrier(leaf.element(), architecture)
        } else {
            Some(Type::V128)
        };
    }
    (leaf.is_vector() || leaf.kind == Kind::Float && leaf.native().is_none()).then(|| {
        match leaf.total_bits() {
            0..=32 => Type::F32,
            33..=64 => Type::F64,
            _ => Type::V128,
        }
    })
}

/// The registers of each class, integer and then vector, for arguments and for results.
fn registers(architecture: Architecture) -> ([usize; 2], usize) {
    match architecture {
        Architecture::X86_64 => ([6, 8], 2),
        Architecture::Aarch64 => ([8, 8], 4),
        // An argument's position alone decides where it goes, so the parts of one are never kept together.
        Architecture::Win64 => ([usize::MAX; 2], 2),
    }
}

fn count_by_class(params: &[Param]) -> [usize; 2] {
    let integers = params.iter().filter(|param| param.ty().is_int()).count();
    [integers, params.len() - integers]
}

impl Prototype {
    /// A prototype that has no parameters yet.
    pub fn new(convention: Convention, result: Passing) -> Self {
        Self { convention, result, params: SmallVec::new(), fixed: None }
    }

    /// The signature, or why there is none. Every type must be one that a value can have.
    pub fn signature(&self, types: &Types<'_>, architecture: Architecture) -> Result<Signature, String> {
        let is_c = self.convention == Convention::C;
        let (mut free, c_result_registers) = registers(architecture);
        let result_registers = if is_c { c_result_registers } else { MAX_RESULTS_PER_CLASS };
        let mut results = carriers(self.result, types, architecture);
        let mut params = Vec::with_capacity(self.params.len());
        let mut struct_result = None;
        // On Windows, GCC returns an `fp128` as it does a struct.
        if has_x87(self.result.ty, types)
            || is_c && architecture == Architecture::Win64 && self.result.ty == Ty::QUAD
            || count_by_class(&results).iter().any(|&count| count > result_registers)
        {
            struct_result = Some(memory_result(self.result.ty, types));
            results.clear();
            params.push(Type::I64.into());
        }
        if let Some(&Passing { mode: Mode::StructResult { size, align }, .. }) = self.params.first() {
            if self.result.ty != Ty::VOID {
                return Err("a function with an `sret` parameter must return `void`".into());
            }
            struct_result = Some(StructLayout::new(size, align));
        }
        // AArch64 has a register of its own for the result's address.
        free[0] -= usize::from(struct_result.is_some() && architecture == Architecture::X86_64);

        let mut fixed = params.len();
        for (index, &param) in self.params.iter().enumerate() {
            // A variadic value of several parts stays whole, as a struct, for a target that passes it in memory.
            if Some(index) == self.fixed && architecture != Architecture::Win64 {
                free = [0; 2];
            }
            match param.mode {
                Mode::StructResult { .. } if index == 0 => params.push(Type::I64.into()),
                Mode::StructResult { .. } => {
                    return Err("`sret` on any but the first parameter is not supported".into());
                }
                Mode::ByValue { size, align } => params.push(StructLayout::new(size, align).into()),
                _ if is_c => params.extend(assign(param, &mut free, types, architecture)),
                _ => params.extend(carriers(param, types, architecture)),
            }
            if params.len() > MAX_PARAMS {
                return Err(format!("a call may pass only {MAX_PARAMS} scalars"));
            }
            if Some(index) < self.fixed {
                fixed = params.len();
            }
        }
        let mut signature =
            Signature::from_params(params, results.into_vec()).with_convention(self.convention);
        if let Some(layout) = struct_result {
            signature = signature.with_struct_result(layout);
        }
        if self.fixed.is_some() {
            signature = signature.with_variadic(fixed);
        }
        check_signature(&signature).map(|()| signature)
    }
}

type Params = SmallVec<[Param; 2]>;

/// The values that carry `passing` if it is not in memory.
fn carriers(passing: Passing, types: &Types<'_>, architecture: Architecture) -> Params {
    if let (Mode::SignExtend, Some(word @ (Type::I8 | Type::I16))) = (passing.mode, passing.ty.word()) {
        return smallvec![Param::Signed(word)];
    }
    let of_leaf = |leaf: Ty| match vector_carrier(leaf, architecture) {
        Some(carrier) => std::iter::repeat_n(carrier.into(), leaf.total_bits().div_ceil(128) as usize),
        None => std::iter::repeat_n(leaf.part_type().into(), leaf.numeric_parts()),
    };
    types.leaves(passing.ty).iter().flat_map(|leaf| of_leaf(leaf.ty)).collect()
}

/// The parameters for one of LLVM's, given the registers that are still `free`.
fn assign(param: Passing, free: &mut [usize; 2], types: &Types<'_>, architecture: Architecture) -> Params {
    if has_x87(param.ty, types) {
        return smallvec![opaque_struct(param.ty, types).into()];
    }
    let carriers = carriers(param, types, architecture);
    let needed = count_by_class(&carriers);
    let is_aarch64 = architecture == Architecture::Aarch64;
    let is_pair = param.ty.is_int() && carriers.len() == 2;
    let is_block = is_aarch64
        && matches!(types.shape(param.ty), Some(Shape::Array(..)))
        && is_c_block(param.ty, &carriers, types);
    let skips_register = is_aarch64 && is_pair && free[0] % 2 == 1;
    let fits = needed[0] <= free[0] && needed[1] <= free[1] && !skips_register;
    let as_struct = (is_pair || is_block) && !fits;
    // On x86-64, later arguments still get the registers that a struct could not use.
    if !as_struct || is_aarch64 {
        free[0] = free[0].saturating_sub(needed[0] + usize::from(skips_register));
        free[1] = free[1].saturating_sub(needed[1]);
    }
    if !as_struct {
        return carriers;
    }
    let layout = opaque_struct(param.ty, types);
    let stride = layout.size() / carriers.len() as u32;
    let fields = (0..).step_by(stride as usize).zip(&carriers);
    smallvec![fields.fold(layout, |layout, (offset, carrier)| layout.with_field(offset, carrier.ty())).into()]
}

/// Whether an array is how clang writes a small struct or a homogeneous aggregate.
fn is_c_block(ty: Ty, carriers: &[Param], types: &Types<'_>) -> bool {
    let Some(first) = carriers.first().map(Param::ty) else { return false };
    let most = if first.is_int() { 2 } else { 4 };
    carriers.len() <= most
        && carriers.iter().all(|carrier| carrier.ty() == first)
        && opaque_struct(ty, types).size() == first.bytes() * carriers.len() as u32
}

fn has_x87(ty: Ty, types: &Types<'_>) -> bool {
    types.leaves(ty).iter().any(|leaf| leaf.ty == Ty::X87)
}

fn opaque_struct(ty: Ty, types: &Types<'_>) -> StructLayout {
    let layout = types
        .layout(ty)
        .map_or(StructLayout::new(0, 1), |layout| StructLayout::new(layout.size as u32, layout.align));
    if ty == Ty::X87 { layout.with_field(0, FieldType::LongDouble) } else { layout }
}

fn memory_result(ty: Ty, types: &Types<'_>) -> StructLayout {
    match types.leaves(ty)[..] {
        [only] if only.ty == Ty::X87 => StructLayout::of([FieldType::LongDouble]),
        [real, imaginary] if [real.ty, imaginary.ty] == [Ty::X87; 2] => {
            StructLayout::of([FieldType::ComplexLongDouble])
        }
        _ => opaque_struct(ty, types),
    }
}
