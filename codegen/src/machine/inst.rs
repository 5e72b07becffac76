//! Machine instructions, the roles of their operands, and the opcodes that every target has.

use super::Operand;
use crate::ir::Type;

/// One instruction, or a short fixed sequence. Its opcode's [`OpInfo`] says what the slots are for, so an
/// allocator never looks at the opcode itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MachineInst {
    /// A [`SharedOp`], or above those one of the target's.
    pub op: u8,
    pub ty: Type,
    /// Which of a family of instructions: a condition, an arithmetic operation.
    pub variant: u8,
    /// The shift of an index or an operand.
    pub shift: u8,
    pub operands: [Operand; 4],
    /// An immediate, an address's offset, or the index of the instruction's [`Site`](super::Site).
    pub immediate: i32,
}

const _: () = assert!(size_of::<MachineInst>() == 24);

impl MachineInst {
    #[inline]
    pub fn new<const N: usize>(op: impl Into<u8>, ty: Type, given: [Operand; N]) -> Self {
        let mut operands = [Operand::NONE; 4];
        operands[..N].copy_from_slice(&given);
        Self { op: op.into(), ty, variant: 0, shift: 0, operands, immediate: 0 }
    }

    #[inline]
    pub fn with_variant(self, variant: impl Into<u8>) -> Self {
        Self { variant: variant.into(), ..self }
    }

    #[inline]
    pub fn with_shift(self, shift: impl Into<u8>) -> Self {
        Self { shift: shift.into(), ..self }
    }

    #[inline]
    pub fn with_immediate(self, immediate: i32) -> Self {
        Self { immediate, ..self }
    }

    /// Puts an address in the last two slots, the shift and the immediate.
    #[inline]
    pub fn with_memory(mut self, memory: Memory) -> Self {
        self.operands[2] = memory.base;
        self.operands[3] = memory.index;
        Self { shift: memory.shift, immediate: memory.offset, ..self }
    }

    #[inline]
    pub fn memory(&self) -> Memory {
        Memory { base: self.operands[2], index: self.operands[3], shift: self.shift, offset: self.immediate }
    }

    #[inline]
    pub fn is(&self, op: impl Into<u8>) -> bool {
        self.op == op.into()
    }
}

/// The address `base + (index << shift) + offset`. A target may say more about its index in `shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Memory {
    pub base: Operand,
    /// [`Operand::NONE`] if there is none.
    pub index: Operand,
    pub shift: u8,
    pub offset: i32,
}

impl Memory {
    #[inline]
    pub fn at(base: impl Into<Operand>, offset: i32) -> Self {
        Self { base: base.into(), index: Operand::NONE, shift: 0, offset }
    }

    #[inline]
    pub fn plus(self, bytes: u32) -> Self {
        Self { offset: self.offset.wrapping_add(bytes as i32), ..self }
    }
}

/// What an instruction does with one of its slots. A slot that holds no virtual register or constant is
/// left alone, whatever its role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Nothing: the slot is empty or holds a payload.
    Skip,
    /// Reads a register.
    Use,
    /// Reads a register or a spill slot.
    Any,
    /// Writes a register, which may be that of any input.
    Def,
    /// Writes a register, which may be that of slot 1 but of no other input: the two-address form.
    Reuse,
    /// Writes a register that no input has. A temporary is one of these that nothing reads.
    Early,
}

/// What shared code knows about an opcode. Each mask has a bit for each slot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OpInfo {
    pub name: &'static str,
    pub uses: u8,
    pub may_be_spilled: u8,
    pub defs: u8,
    pub early_defs: u8,
    pub is_two_address: bool,
    traits: u8,
}

impl OpInfo {
    /// It has fixed registers, which the [`Site`](super::Site) that its immediate names describes.
    pub const SITE: u8 = 1;
    /// A site that calls a function and comes back.
    pub const CALL: u8 = 2;
    /// It reads the flags, so the moves before it must leave them alone.
    pub const FLAGS: u8 = 4;
    /// A conditional branch. At the end of a block it chooses between the first edge and the second.
    /// Anywhere else it leads to the trap whose code is its immediate.
    pub const BRANCH: u8 = 8;

    pub const fn new(name: &'static str, roles: &[Role], traits: u8) -> Self {
        let mut info =
            Self { name, uses: 0, may_be_spilled: 0, defs: 0, early_defs: 0, is_two_address: false, traits };
        let mut slot = 0;
        while slot < roles.len() {
            match roles[slot] {
                Role::Skip => {}
                Role::Use | Role::Any => info.uses |= 1 << slot,
                Role::Def | Role::Reuse | Role::Early => info.defs |= 1 << slot,
            }
            match roles[slot] {
                Role::Any => info.may_be_spilled |= 1 << slot,
                Role::Reuse => info.is_two_address = true,
                Role::Early => info.early_defs |= 1 << slot,
                _ => {}
            }
            slot += 1;
        }
        info
    }

    #[inline]
    pub fn has(&self, traits: u8) -> bool {
        self.traits & traits != 0
    }

    /// The table of a target whose own opcodes are `own`, indexed by [`MachineInst::op`].
    pub const fn table(own: &[Self]) -> [Self; 256] {
        let mut table = [Self::new("invalid", &[], 0); 256];
        let (shared, rest) = table.split_at_mut(SharedOp::INFO.len());
        shared.copy_from_slice(SharedOp::INFO);
        rest.split_at_mut(own.len()).0.copy_from_slice(own);
        table
    }
}

/// The slots in a mask, from the first.
#[inline]
pub(crate) fn slots_in(mut mask: u8) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let slot = (mask != 0).then(|| mask.trailing_zeros() as usize % 4)?;
        mask &= mask - 1;
        Some(slot)
    })
}

/// Declares opcodes, numbered from `$first`: each with its name, its slots' roles and its traits.
macro_rules! machine_ops {
    ($(#[$meta:meta])* $name:ident from $first:expr;
     $($(#[$doc:meta])* $op:ident $text:literal [$($role:ident),*] $($trait:ident)*;)*) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name {
            $($(#[$doc])* $op,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$op),*];
            pub const INFO: &[$crate::machine::OpInfo] = &[$($crate::machine::OpInfo::new(
                $text,
                &[$($crate::machine::Role::$role),*],
                0 $(| $crate::machine::OpInfo::$trait)*,
            )),*];

            /// The opcode of an instruction, if it is one of these.
            #[inline]
            pub fn of(inst: &$crate::machine::MachineInst) -> Option<Self> {
                Self::ALL.get(usize::from(inst.op).wrapping_sub($first)).copied()
            }
        }

        impl From<$name> for u8 {
            #[inline]
            fn from(op: $name) -> u8 {
                (op as usize + $first) as u8
            }
        }
    };
}
pub(crate) use machine_ops;

/// Declares the variants of a family of instructions, numbered as the hardware numbers them.
macro_rules! variants {
    ($(#[$meta:meta])* $name:ident { $($variant:ident = $number:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum $name {
            $($variant = $number,)*
        }

        impl From<$name> for u8 {
            #[inline]
            fn from(variant: $name) -> u8 {
                variant as u8
            }
        }
    };
}
pub(crate) use variants;

machine_ops! {
    /// The opcodes that shared code selects and every target encodes.
    SharedOp from 0;

    /// Loads `ty`. A narrow integer is zero-extended, or with variant 1 sign-extended, to 64 bits.
    Load "load" [Def, Skip, Use, Use];
    Store "store" [Skip, Use, Use, Use];
    /// Computes an address.
    Address "address" [Def, Skip, Use, Use];
    /// Zero-extends `ty`, or with variant 1 sign-extends it, to 64 bits.
    Extend "extend" [Def, Use];
    /// Takes the size, and the alignment as its immediate.
    StackAlloc "stack_alloc" [Def, Use];
    StackSave "stack_save" [Def];
    StackRestore "stack_restore" [Skip, Use];
    /// Calls the site's target, or else the callee register. At the end of a block, the last edge is
    /// for an exception, and a first one for the return; such an `invoke` has variant 1.
    Call "call" [] SITE CALL;
    TailCall "tail_call" [] SITE;
    /// All that a [`Thunk`](crate::Thunk) does. Its variant says which.
    ThunkJump "thunk_jump" [];
    Return "return" [] SITE;

    // No target encodes the rest: `emit` builds them from the target's moves and jumps.
    Copy "copy" [Def, Any];
    /// Defines the values that are in fixed registers when a block is entered.
    Receive "receive" [] SITE;
    /// The line, the column and the inlined call, as payloads, of the instructions that follow in the block.
    Position "position" [];
    Jump "jump" [];
    /// Goes to its second edge once the assumption whose symbol is its immediate is invalid. Its payload is the
    /// constant with the address of that one's flag, if it must test that.
    CheckPoint "check_point" [];
    /// Takes a temporary and the zero-extended value. Its immediate is the IR instruction.
    Switch "switch" [Early, Use];
    /// Its immediate is the code.
    Trap "trap" [];
    Unreachable "unreachable" [];
}
