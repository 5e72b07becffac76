//! The memory that one graph leaves to the next. Most functions are small, so allocating it anew for each shows.

use std::rc::Rc;

use super::replacements::Replacements;
use super::{BasicBlock, Graph, Shape};
use crate::entity::EntityVec;
use crate::ir::function::Call;
use crate::ir::{Block, Name, Node, Symbol, Value};
use crate::opt::Referent;
use crate::opt::simplify::SimplifyBuffers;

/// Lists that are empty, and analyses that are out of date.
#[derive(Default)]
pub(crate) struct GraphBuffers {
    pub(super) nodes: EntityVec<Value, Node>,
    pub(super) value_pool: Vec<Value>,
    pub(super) calls: Vec<Call>,
    pub(super) symbols: EntityVec<Symbol, Name>,
    pub(super) referents: Vec<Referent>,
    pub(super) blocks: EntityVec<Block, BasicBlock>,
    pub(super) is_passed: Vec<bool>,
    pub(super) replacements: Replacements,
    pub(super) shape: Option<Shape>,
    pub(super) simplify: SimplifyBuffers,
}

impl Graph {
    pub(in crate::opt) fn into_buffers(mut self) -> GraphBuffers {
        self.tables.nodes.clear();
        self.tables.value_pool.clear();
        self.tables.calls.clear();
        self.tables.symbols.clear();
        self.referents.clear();
        self.blocks.clear();
        self.is_passed.clear();
        self.forget_replacements();
        GraphBuffers {
            nodes: self.tables.nodes,
            value_pool: self.tables.value_pool,
            calls: self.tables.calls,
            symbols: self.tables.symbols,
            referents: self.referents,
            blocks: self.blocks,
            is_passed: self.is_passed,
            replacements: self.replacements,
            shape: self.shape.and_then(Rc::into_inner),
            simplify: self.simplify_buffers,
        }
    }
}
