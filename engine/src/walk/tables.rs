//! What the engine keeps of each piece of code, so that a walk can explain its frames.

use fettle_codegen::{CompiledFunction, Entity, StackMap};

use crate::ir::{Name, Position};
use crate::record::Bound;
use crate::symbols::Item;

#[derive(Default)]
pub(crate) struct Tables {
    pub stack_map: StackMap,
    source_file: Option<Name>,
    /// From each offset on, the position and the number of the inlined call, or 0.
    origins: Box<[(u32, Position, u32)]>,
    inlined: Box<[InlinedCall]>,
}

struct InlinedCall {
    /// The id of its record.
    callee: usize,
    source_file: Option<Name>,
    position: Position,
    parent: u32,
}

/// One function's part in a frame.
pub(super) struct Activation<'a> {
    pub function: usize,
    pub source_file: Option<&'a str>,
    pub position: Position,
    pub is_inlined: bool,
}

impl Tables {
    /// Code that has no roots, positions or source file needs none.
    pub fn new(Bound { body, referents }: &Bound, compiled: &CompiledFunction) -> Option<Box<Self>> {
        if compiled.stack_map.is_empty() && compiled.positions.is_empty() && body.source_file().is_none() {
            return None;
        }
        let origins = compiled.positions.iter().zip(&compiled.inline_frames);
        let inlined = body.inlined_calls().iter().map(|call| InlinedCall {
            callee: match &referents[call.callee.index()] {
                Item::Function(callee) => callee.id(),
                _ => unreachable!("only functions are inlined"),
            },
            source_file: call.source_file.clone(),
            position: call.position,
            parent: call.parent,
        });
        Some(Box::new(Self {
            stack_map: compiled.stack_map.clone(),
            source_file: body.source_file().cloned(),
            origins: origins.map(|(&(offset, position), &frame)| (offset, position, frame)).collect(),
            inlined: inlined.collect(),
        }))
    }

    /// The functions that are active at an offset in `owner`'s code, the innermost first.
    pub(super) fn activations(&self, owner: usize, offset: u32) -> impl Iterator<Item = Activation<'_>> {
        let origin = self.origins[..self.origins.partition_point(|&(from, ..)| from <= offset)].last();
        let innermost = origin.map_or((Position::default(), 0), |&(_, position, frame)| (position, frame));
        let call = |frame: u32| frame.checked_sub(1).map(|index| &self.inlined[index as usize]);
        let places = std::iter::successors(Some(innermost), move |&(_, frame)| {
            call(frame).map(|it| (it.position, it.parent))
        });
        places.map(move |(position, frame)| Activation {
            function: call(frame).map_or(owner, |call| call.callee),
            source_file: call(frame).map_or(&self.source_file, |call| &call.source_file).as_deref(),
            position,
            is_inlined: frame != 0,
        })
    }
}
