//! Where a signature's arguments and results travel, as a target's calling convention decides it.

use smallvec::SmallVec;

use super::{Reg, RegSet};
use crate::ir::{Convention, Signature, Type};

/// Where one scalar travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    Reg(Reg),
    /// At this offset among the stack arguments, in at least eight bytes.
    Stack(u32),
}

/// A part of a struct that travels in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    pub reg: Reg,
    pub offset: u8,
    pub bytes: u8,
}

/// How one parameter travels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    Scalar(Location),
    /// A struct in registers. An empty one has no pieces.
    Pieces(SmallVec<[Piece; 4]>),
    /// A struct among the stack arguments, at this offset.
    StackCopy(u32),
    /// A struct or a vector that the caller copies, passing the address of the copy.
    Indirect(Location),
    /// The address for a struct result that comes back in registers: the callee never sees it.
    ResultBuffer,
}

/// How a struct result travels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StructResult {
    /// The callee writes it through parameter 0, and may have to return that address in a register.
    Memory {
        address_in: Option<Reg>,
    },
    Pieces(SmallVec<[Piece; 4]>),
    /// In 16-byte parts, on a register stack that the allocator knows nothing of. `push` and `pop` are the
    /// opcodes that move one part from and to memory. The first part is on top.
    Stacked {
        parts: u32,
        push: u8,
        pop: u8,
    },
}

/// The places of all of a signature's arguments and results.
#[derive(Clone, Debug, Default)]
pub(crate) struct Assignment {
    pub params: Vec<Placement>,
    pub results: SmallVec<[Reg; 8]>,
    pub struct_result: Option<StructResult>,
    /// How many general argument registers are taken.
    pub general_count: u32,
    /// How many float argument registers are taken.
    pub float_count: u32,
    /// Where a variadic call passes `float_count`, if the convention wants it.
    pub float_count_in: Option<Reg>,
    /// The float registers whose bits a variadic call repeats, each with the general register that gets them.
    pub repeated_floats: SmallVec<[(Reg, Reg); 4]>,
    /// The least alignment of an [`Placement::Indirect`] argument's copy.
    pub copy_align: u32,
    /// The size of the stack arguments, a multiple of 8, or of 16 if the callee pops them.
    pub stack_bytes: u32,
    pub stack_align: u32,
}

impl Assignment {
    pub fn clear(&mut self) {
        self.params.clear();
        self.results.clear();
        self.struct_result = None;
        self.repeated_floats.clear();
        (self.float_count_in, self.copy_align) = (None, 0);
        (self.general_count, self.float_count, self.stack_bytes, self.stack_align) = (0, 0, 0, 0);
    }

    /// Takes the next room among the stack arguments, and gives its offset.
    pub fn take_stack(&mut self, bytes: u32, align: u32) -> u32 {
        let offset = self.stack_bytes.next_multiple_of(align.max(8));
        self.stack_bytes = offset + bytes.next_multiple_of(8);
        self.stack_align = self.stack_align.max(align);
        offset
    }

    /// Takes the next argument register of a scalar's kind, or else room on the stack.
    #[inline]
    pub fn take_scalar(&mut self, ty: Type, general: &[Reg], float: &[Reg]) -> Location {
        let (regs, count) =
            if ty.is_word() { (general, &mut self.general_count) } else { (float, &mut self.float_count) };
        match regs.get(*count as usize) {
            Some(&reg) => {
                *count += 1;
                Location::Reg(reg)
            }
            None => Location::Stack(self.take_stack(ty.bytes(), ty.bytes())),
        }
    }

    /// Gives each of a signature's results the next register of its kind.
    pub fn assign_results(
        &mut self,
        signature: &Signature,
        general: &[Reg],
        float: &[Reg],
    ) -> Result<(), String> {
        let (mut general_left, mut float_left) = (general.iter(), float.iter());
        for result in signature.results() {
            let left = if result.ty().is_word() { &mut general_left } else { &mut float_left };
            self.results.push(*left.next().ok_or_else(|| {
                format!(
                    "on this target the `{}` convention returns at most {} integers and {} floats",
                    signature.convention(),
                    general.len(),
                    float.len()
                )
            })?);
        }
        Ok(())
    }

    /// The registers that carry a scalar argument or result: all that a `cold` callee may change.
    pub fn scalar_regs(&self) -> RegSet {
        let params = self.params.iter().filter_map(|placement| match placement {
            Placement::Scalar(Location::Reg(reg)) => Some(reg),
            _ => None,
        });
        params.chain(&self.results).fold(RegSet::EMPTY, |regs, &reg| regs | reg)
    }

    /// Whether a function of this signature removes its own stack arguments.
    #[inline]
    pub fn callee_pops(signature: &Signature) -> bool {
        signature.convention() == Convention::Fast
    }
}
