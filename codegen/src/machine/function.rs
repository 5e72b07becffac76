//! A function as machine instructions, before and after register allocation.

use super::{Class, Counting, FrameNeeds, MachineInst, Operand, Reg, RegSet};
use crate::RelocationTarget;
use crate::entity::Span;
use crate::ir::Value;

/// Machine instructions in SSA form, in blocks that follow their dominators.
///
/// An allocator replaces the operands where they stand and lists the moves that it needs beside them, so
/// no instruction is ever inserted or copied.
#[derive(Clone, Default)]
pub(crate) struct MachineFunction {
    pub blocks: Vec<MachineBlock>,
    pub insts: Vec<MachineInst>,
    pub edges: Vec<MachineEdge>,
    /// Backs the parameters of blocks and the arguments of edges.
    pub operand_pool: Vec<Operand>,
    pub sites: Vec<Site>,
    /// Backs the operands of sites.
    pub fixed_pool: Vec<Fixed>,
    pub constants: Vec<MachineConstant>,
    /// The number of virtual registers. The first ones are the IR's values, by index.
    pub virtual_count: usize,
    pub frame: FrameNeeds,
    /// Whether some load or store must be made just as it stands.
    pub has_volatile_accesses: bool,
    /// A thunk has no prologue.
    pub is_thunk: bool,
    /// Whether the optimiser has estimated how often blocks and edges run.
    pub has_frequencies: bool,
    pub counting: Option<Counting>,
    /// Whether it has `ref` values or root slots.
    pub has_refs: bool,
    /// Backs the roots of sites.
    pub roots: Vec<Root>,
    /// The local and the number of words of each root slot.
    pub root_slots: Vec<(i32, u32)>,

    /// The allocator's moves within blocks, in order.
    pub edits: Vec<Edit>,
    /// Backs the allocator's moves on edges.
    pub move_pool: Vec<Move>,
    /// By virtual register, the offset of its slot in the spill area, if it has one.
    pub spill_offsets: Vec<u32>,

    /// In ascending order, the edges whose out-of-line code is marked as an indirect branch's target.
    pub indirect_edges: Vec<u32>,
}

impl MachineFunction {
    /// Empties the function and keeps its memory.
    pub fn clear(&mut self) {
        self.blocks.clear();
        self.insts.clear();
        self.edges.clear();
        self.operand_pool.clear();
        self.sites.clear();
        self.fixed_pool.clear();
        self.constants.clear();
        self.frame = FrameNeeds::default();
        self.has_volatile_accesses = false;
        self.edits.clear();
        self.move_pool.clear();
        self.is_thunk = false;
        self.has_frequencies = false;
        self.counting = None;
        self.has_refs = false;
        self.roots.clear();
        self.root_slots.clear();
        self.indirect_edges.clear();
    }

    #[inline]
    pub fn site(&self, inst: &MachineInst) -> &Site {
        &self.sites[inst.immediate as usize]
    }

    /// The local in which a call keeps the stack pointer for its landing pad, if that could not work it out.
    #[inline]
    pub fn saved_stack_pointer(&self, call: &MachineInst) -> Option<i32> {
        let is_needed = self.frame.is_dynamic && call.variant == 1 && self.site(call).callee_pops;
        self.frame.saved_stack_pointer.filter(|_| is_needed)
    }

    /// The parameters of an edge's target, each with its argument. That of an unused parameter may be
    /// [`Operand::NONE`].
    #[inline]
    pub fn bindings(&self, edge: &MachineEdge) -> impl DoubleEndedIterator<Item = (Operand, Operand)> {
        let params = self.blocks[edge.target as usize].params.of(&self.operand_pool);
        params.iter().copied().zip(edge.args.of(&self.operand_pool).iter().copied())
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MachineBlock {
    pub insts: Span,
    pub params: Span,
    pub edges: Span,
    /// The allocator's moves within the block.
    pub edits: Span,
    /// The IR's `landing_pad`, if the block opens with one.
    pub landing_pad: Option<Value>,
    /// How often it runs for each entry of the function, if that has been estimated.
    pub frequency: f32,
    pub has_one_predecessor: bool,
    /// Whether an edge leads here from this block or a later one.
    pub is_loop_header: bool,
    pub is_cold: bool,
    /// Whether hardening marks it as the target of an indirect branch.
    pub is_indirect_target: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MachineEdge {
    pub target: u32,
    pub args: Span,
    /// The allocator's moves, in order, to be made when the edge is taken.
    pub moves: Span,
    pub frequency: f32,
}

/// The fixed registers of a call, or of another instruction that has some.
///
/// The instruction's own slots get registers outside `clobbers`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Site {
    pub uses: Span,
    pub defs: Span,
    /// The registers in which no value survives. They include those of `uses` and `defs`.
    pub clobbers: RegSet,
    /// What a direct call calls, or the thunk through which an indirect one goes.
    pub target: Option<RelocationTarget>,
    /// The size of a call's stack arguments.
    pub stack_bytes: u32,
    /// Whether the callee removes them.
    pub callee_pops: bool,
    /// Whether `longjmp` may come back to the call's return address, by an indirect branch.
    pub returns_twice: bool,
    /// Whether a collector may move objects during the call.
    pub collects: bool,
    /// If so, the `ref` values that are live across it.
    pub roots: Span,
    /// If it calls an exit's handler, the local that holds the values.
    pub exit_values: Option<i32>,
}

/// A `ref` that a collector may change, and the spill slot in which the allocator has it then.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Root {
    pub value: Operand,
    pub slot: Operand,
}

/// A value, and the register in which a site takes or gives it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fixed {
    pub value: Operand,
    pub reg: Reg,
}

/// A value that can be loaded anywhere, with no register but its own and the scratch registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MachineConstant {
    /// A number, zero-extended to the register's width.
    Bits(u64),
    /// An address that is known once the function is linked, plus an offset.
    Linked(RelocationTarget, i64),
    /// The address at this offset from [`Operand::LOCALS`].
    Local(i32),
}

/// A copy to a register or a spill slot, from either of those or a constant.
///
/// A copy between two slots leaves the scratch register of its own class alone, since that may be holding
/// a value to break a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Move {
    pub to: Operand,
    pub from: Operand,
    pub class: Class,
}

/// A move to make before an instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edit {
    pub before: u32,
    pub action: Move,
}
