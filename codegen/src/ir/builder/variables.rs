//! Mutable variables, turned into SSA when the function is finished.
//!
//! While building, a variable has one known value per block: the last one set there. Reading it before
//! any is set opens a *merge*: "its value on entry to this block". Once the whole graph is known, each
//! merge takes one input per incoming edge, which may open merges in the predecessors. So the front
//! end never has to say that a block has all its predecessors.
//!
//! Most merges are trivial: all their inputs are one value, or the merge itself. Those are replaced
//! by that value, which can make others trivial in turn. A merge that is not trivial has two distinct
//! inputs as witnesses, and is looked at again only when one of those is replaced. What is left becomes
//! block parameters. This is the construction of Braun et al. (2013) with no recursion.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Builder;
use crate::analysis::Predecessors;
use crate::entity::{Entity, EntityVec, Span, entity};
use crate::ir::limits::MAX_VALUES;
use crate::ir::{Block, IrError, Place, Type, Value};

entity! {
    /// A mutable variable of a function that is being built.
    pub Variable, "var"
}
entity! {
    MergeId, "merge"
}

/// Bounds the work for a function in which many variables live across many blocks.
const MAX_MERGE_INPUTS: usize = 2 * MAX_VALUES;

#[derive(Default)]
pub(super) struct Variables {
    types: EntityVec<Variable, Type>,
    latest: FxHashMap<(Block, Variable), Definition>,
    merges: EntityVec<MergeId, Merge>,
    inputs: Vec<Definition>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Definition {
    Value(Value),
    Merge(MergeId),
    /// Nothing was set on the way here.
    Zero,
}

struct Merge {
    block: Block,
    variable: Variable,
    /// What the front end was given, if it read the variable here.
    placeholder: Option<Value>,
    inputs: Span,
    /// Inputs before this one are known to be the merge itself or equal to `witness`.
    cursor: u32,
    witness: Option<Definition>,
    replacement: Option<Definition>,
    watchers: SmallVec<[MergeId; 2]>,
}

impl Builder {
    /// A new variable. It is zero until it is set.
    pub fn variable(&mut self, ty: Type) -> Variable {
        self.variables.types.push(ty)
    }

    /// The type of a variable, or `None` if it is no variable of this function.
    #[inline]
    pub fn type_of_variable(&self, variable: Variable) -> Option<Type> {
        self.variables.types.get(variable.index()).copied()
    }

    /// Assigns a variable.
    pub fn set(&mut self, variable: Variable, value: Value) {
        let value = self.known(value);
        let ty = self.variable_type(variable);
        if self.type_of(value) != Some(ty) {
            self.fail(format!("{variable} has type {ty}, and {value} does not"));
        } else if self.is_terminated() {
            self.fail(format!("{variable} is set after the terminator of block {}", self.current));
        }
        self.variables.latest.insert((self.current, variable), Definition::Value(value));
    }

    /// The value that a variable has at this point.
    pub fn get(&mut self, variable: Variable) -> Value {
        let ty = self.variable_type(variable);
        match self.variables.at_end(self.current, variable) {
            Definition::Value(value) => value,
            Definition::Zero => self.bits(ty, 0),
            Definition::Merge(merge) => {
                let value = self.variables.merges[merge].placeholder.unwrap_or_else(|| self.placeholder(ty));
                *self.variables.merges[merge].placeholder.insert(value)
            }
        }
    }

    fn variable_type(&mut self, variable: Variable) -> Type {
        self.type_of_variable(variable).unwrap_or_else(|| {
            self.fail(format!("{variable} is no variable of this function"));
            Type::I64
        })
    }

    /// Adds the block parameters and edge arguments that carry variables between blocks.
    pub(super) fn connect_variables(&mut self) -> Result<(), IrError> {
        if self.variables.merges.is_empty() {
            return Ok(());
        }
        let predecessors = Predecessors::new(&self.function);
        let mut variables = std::mem::take(&mut self.variables);
        if !variables.gather_inputs(&predecessors) {
            let message =
                format!("variables cross edges more than {MAX_MERGE_INPUTS} times, which is the limit");
            return Err(IrError::new(&self.function, Place::Function, message));
        }
        variables.replace_trivial_merges(&self.function.nodes);

        let mut params = EntityVec::<MergeId, Value>::default();
        for merge in variables.merges.iter() {
            let ty = variables.types[merge.variable];
            params.push(if merge.replacement.is_none() {
                self.new_param(merge.block, ty)
            } else {
                Value::NONE
            });
        }
        for id in variables.merges.keys() {
            let Merge { block, variable, placeholder, inputs, replacement, .. } = variables.merges[id];
            let ty = variables.types[variable];
            let value_of = |builder: &mut Self, definition| match definition {
                Definition::Value(value) => value,
                Definition::Merge(merge) => params[merge],
                Definition::Zero => builder.bits(ty, 0),
            };
            if let Some(placeholder) = placeholder {
                let value = value_of(self, variables.find(Definition::Merge(id)));
                self.resolve(placeholder, value);
            }
            if replacement.is_none() {
                for (incoming, input) in predecessors.of(block).iter().zip(inputs.range()) {
                    let value = value_of(self, variables.find(variables.inputs[input]));
                    self.append_edge_arg(incoming.edge as usize, value);
                }
            }
        }
        self.check_size()
    }
}

impl Variables {
    /// The variable's latest definition in `block`, which is a new merge if it has none.
    fn at_end(&mut self, block: Block, variable: Variable) -> Definition {
        *self.latest.entry((block, variable)).or_insert_with(|| {
            Definition::Merge(self.merges.push(Merge {
                block,
                variable,
                placeholder: None,
                inputs: Span::default(),
                cursor: 0,
                witness: None,
                replacement: None,
                watchers: SmallVec::new(),
            }))
        })
    }

    /// Returns whether the inputs stayed within their limit.
    fn gather_inputs(&mut self, predecessors: &Predecessors) -> bool {
        let mut next = MergeId::new(0);
        while self.merges.contains(next) && self.inputs.len() <= MAX_MERGE_INPUTS {
            let Merge { block, variable, .. } = self.merges[next];
            let start = self.inputs.len();
            for incoming in predecessors.of(block) {
                let input = self.at_end(incoming.from, variable);
                self.inputs.push(input);
            }
            self.merges[next].inputs = Span::new(start, self.inputs.len());
            next.0 += 1;
        }
        self.inputs.len() <= MAX_MERGE_INPUTS
    }

    fn replace_trivial_merges(&mut self, nodes: &[crate::ir::Node]) {
        // `set(x, get(y))` stores a placeholder; seeing the merge behind it finds more trivial ones.
        let placeholders = self.merges.keys().filter_map(|id| Some((self.merges[id].placeholder?, id)));
        let mut merge_of = vec![None; nodes.len()];
        placeholders.for_each(|(value, id)| merge_of[value.index()] = Some(id));
        for input in &mut self.inputs {
            if let Definition::Value(value) = *input {
                *input = merge_of[value.index()].map_or(*input, Definition::Merge);
            }
        }

        let mut pending: Vec<MergeId> = self.merges.keys().collect();
        while let Some(id) = pending.pop() {
            if self.merges[id].replacement.is_some() {
                continue;
            }
            match self.distinct_inputs(id) {
                [Some(first), Some(second)] => {
                    for witness in [first, second] {
                        if let Definition::Merge(watched) = witness
                            && self.merges[watched].watchers.last() != Some(&id)
                        {
                            self.merges[watched].watchers.push(id);
                        }
                    }
                }
                [only, _] => {
                    self.merges[id].replacement = Some(only.unwrap_or(Definition::Zero));
                    pending.extend(std::mem::take(&mut self.merges[id].watchers));
                }
            }
        }
    }

    /// Up to two distinct inputs that are not the merge itself.
    fn distinct_inputs(&mut self, id: MergeId) -> [Option<Definition>; 2] {
        let Merge { inputs, cursor, witness, .. } = self.merges[id];
        let itself = Definition::Merge(id);
        let mut first = witness.map(|witness| self.find(witness)).filter(|&witness| witness != itself);
        for position in cursor as usize..inputs.len() {
            let input = self.find(self.inputs[inputs.start as usize + position]);
            if input != itself && *first.get_or_insert(input) != input {
                (self.merges[id].cursor, self.merges[id].witness) = (position as u32, first);
                return [first, Some(input)];
            }
        }
        [first, None]
    }

    /// Follows replacements to their end, and shortens the path.
    fn find(&mut self, start: Definition) -> Definition {
        let mut end = start;
        while let Definition::Merge(id) = end
            && let Some(next) = self.merges[id].replacement
        {
            end = next;
        }
        let mut link = start;
        while let Definition::Merge(id) = link
            && let Some(next) = &mut self.merges[id].replacement
        {
            link = std::mem::replace(next, end);
        }
        end
    }
}
