//! The cloner as users have it: a function under another name, or with some arguments fixed.

use std::sync::Arc;

use super::Linked;
use super::clone::Cloner;
use super::graph::{Graph, Values};
use super::merge_blocks::merge_blocks;
use super::remove_dead_code::remove_dead_code;
use super::simplify::simplify;
use crate::ir::{Function, IrError, Name, Param, Place, Site, Type, Value};

impl Function {
    /// A copy under another name, less what constants make unreachable. Calls that the function makes to
    /// itself still go to the original.
    pub fn clone_as(&self, name: impl Into<Name>) -> Self {
        self.copy(name.into(), &vec![None; self.signature.params().len()])
    }

    /// Like [`Self::clone_as`], for calls in which some arguments are known. Each is given by its parameter's
    /// index and its bits, and the copy lacks that parameter.
    ///
    /// A struct, a `v128`, the context and the address for a struct result cannot be fixed.
    pub fn specialize(&self, name: impl Into<Name>, arguments: &[(usize, u64)]) -> Result<Self, IrError> {
        let signature = &self.signature;
        let mut fixed = vec![None; signature.params().len()];
        for &(index, bits) in arguments {
            let obstacle = match signature.params().get(index) {
                None => "there is none",
                Some(Param::Struct(_) | Param::Value(Type::V128)) => "it does not fit in 64 bits",
                _ if signature.context() == Some(index) => "it is the context",
                _ if index == 0 && signature.struct_result().is_some() => "it is the address for the result",
                _ if fixed[index].replace(bits).is_some() => "it is given twice",
                _ => continue,
            };
            return Err(IrError::new(
                self,
                Place::Function,
                format!("parameter {index} cannot be fixed: {obstacle}"),
            ));
        }
        Ok(self.copy(name.into(), &fixed))
    }

    fn copy(&self, name: Name, fixed: &[Option<u64>]) -> Self {
        let mut graph = Graph::new(self, self.signature.retaining_params(|index| fixed[index].is_none()));
        graph.tables.name = name;
        let mut remaining = (0..).map(Value);
        let argument = |(param, fixed): (&Param, &Option<u64>)| match *fixed {
            Some(bits) => Some(graph.number(param.ty(), bits)),
            None => remaining.next(),
        };
        let args: Values = self.signature.params().iter().zip(fixed).filter_map(argument).collect();
        self.prune(graph, &args, None)
    }

    /// The function as it runs when it is called through an extra entry. It has the same sites. Not part of the
    /// stable surface.
    #[doc(hidden)]
    pub fn entered_at(&self, id: u32, name: Name) -> Option<Self> {
        let (site, types) = (0..).zip(&self.sites).find_map(|(index, site)| match site {
            Site::Entry { id: other, types } if *other == id => Some((index, types)),
            _ => None,
        })?;
        let mut graph = Graph::new(self, self.signature.for_entry(types));
        graph.tables.name = name;
        let params = graph.blocks[Self::ENTRY].params.clone();
        let (own, extra) = params.split_at(self.signature.params().len());
        Some(self.prune(graph, own, Some((site, extra.into()))))
    }

    fn prune(&self, mut graph: Graph, args: &[Value], entered: Option<(u32, Values)>) -> Self {
        let linked = Linked { body: Arc::new(self.clone()), referents: (0..self.symbols.len()).collect() };
        let mut cloner = Cloner::new(&mut graph, &linked, None);
        cloner.entered = entered;
        cloner.copy_from_entry(Self::ENTRY, args);
        merge_blocks(&mut graph);
        simplify(&mut graph, &mut ());
        merge_blocks(&mut graph);
        remove_dead_code(&mut graph);
        Self { optimized: None, ..graph.pack() }
    }
}
