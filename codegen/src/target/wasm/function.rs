//! A function between selection and encoding: WebAssembly's instructions on SSA registers, in a graph of blocks.

use std::fmt;

use smallvec::SmallVec;

use super::ops::Op;
use crate::analysis::ControlFlow;
use crate::entity::{EntityVec, Span, entity};
use crate::ir::{Block, Type};

entity! {
    /// A value that will be on the operand stack or in a local.
    pub(super) Reg, "r"
}

pub(super) type Regs = SmallVec<[Reg; 4]>;

#[derive(Default)]
pub(super) struct WasmFunction {
    /// The IR's blocks, then those that selection has added.
    pub blocks: EntityVec<Block, WasmBlock>,
    pub regs: EntityVec<Reg, RegData>,
    pub operand_pool: Vec<Reg>,
}

impl WasmFunction {
    /// Empties the other blocks, so that no later pass follows their edges. Selection leaves such blocks behind an edge
    /// that no case takes.
    pub fn keep_only(&mut self, reachable: &[Block]) {
        let mut kept = EntityVec::filled(self.blocks.len(), WasmBlock::default());
        for &block in reachable {
            kept[block] = std::mem::take(&mut self.blocks[block]);
        }
        self.blocks = kept;
    }
}

#[derive(Clone, Copy)]
pub(super) struct RegData {
    pub ty: Type,
    /// The instruction that gives a constant. It is repeated at each use, and the register has no definition.
    pub constant: Option<Op>,
}

#[derive(Clone, Default)]
pub(super) struct WasmBlock {
    pub params: Regs,
    pub insts: Vec<Inst>,
    /// What [`stackify`](super::stackify::stackify) makes of the instructions.
    pub steps: Vec<Step>,
    pub exit: Exit,
    pub links: SmallVec<[Link; 2]>,
    pub is_cold: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Inst {
    pub op: Op,
    pub operands: Span,
    /// A range of registers.
    pub results: Span,
}

impl Inst {
    pub fn results(&self) -> impl Iterator<Item = Reg> + use<> {
        (self.results.start..self.results.end).map(Reg)
    }
}

/// How a block chooses among its edges.
#[derive(Clone, Debug, Default)]
pub(super) enum Exit {
    /// It has none.
    #[default]
    Leave,
    Jump,
    /// The first if the operand of [`Op::Decide`] is not zero, else the second.
    Branch,
    /// The edge at that operand's place in this list, or the first if there is no such place.
    Table(Vec<u32>),
    /// The first if the call that ends the block returns, and the second if it throws. The call has the exception's
    /// tag and payload as two more results.
    Invoke,
}

/// An edge.
#[derive(Clone)]
pub(super) struct Link {
    pub target: Block,
    pub args: Regs,
}

impl From<Block> for Link {
    fn from(target: Block) -> Self {
        Self { target, args: Regs::new() }
    }
}

/// An instruction of the stack machine.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Op(Op),
    Get(Reg),
    Set(Reg),
    Tee(Reg),
    Drop,
    /// Starts the call of an [`Exit::Invoke`].
    Try,
    /// Ends it. The steps that follow run if it threw, and find the tag and payload on the stack.
    Catch,
}

impl ControlFlow for WasmFunction {
    fn block_count(&self) -> usize {
        self.blocks.len()
    }

    fn edge_count(&self, block: Block) -> usize {
        self.blocks[block].links.len()
    }

    fn successor(&self, block: Block, edge: usize) -> Block {
        self.blocks[block].links[edge].target
    }

    fn first_edge(&self, _: Block) -> usize {
        0
    }

    fn is_cold(&self, block: Block) -> bool {
        self.blocks[block].is_cold
    }

    fn ends_with_branch(&self, block: Block) -> bool {
        matches!(self.blocks[block].exit, Exit::Branch | Exit::Invoke)
    }
}

impl fmt::Display for WasmFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |regs: &[Reg]| {
            let show = |&reg: &Reg| match self.regs[reg].constant {
                Some(op) => format!("{op:?}"),
                None => reg.to_string(),
            };
            regs.iter().map(show).collect::<Vec<_>>().join(", ")
        };
        for (block, contents) in self.blocks.keys().zip(self.blocks.iter()) {
            writeln!(f, "{block}({}):", list(&contents.params))?;
            for inst in &contents.insts {
                let (results, operands) =
                    (list(&inst.results().collect::<Regs>()), inst.operands.of(&self.operand_pool));
                let equals = if results.is_empty() { "" } else { " = " };
                writeln!(f, "    {results}{equals}{:?} {}", inst.op, list(operands))?;
            }
            contents.steps.iter().try_for_each(|step| writeln!(f, "    {step:?}"))?;
            write!(f, "    {:?}", contents.exit)?;
            contents.links.iter().try_for_each(|link| write!(f, " {}({})", link.target, list(&link.args)))?;
            writeln!(f)?;
        }
        Ok(())
    }
}
