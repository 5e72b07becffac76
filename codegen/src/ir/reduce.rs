//! Shrinks a unit for as long as something about it stays true, such as that compiling it fails.
//!
//! Each rule names places in the unit and simplifies any set of them into a unit that is still valid. It is tried on all
//! its places at once, then on ever shorter runs of them (Zeller and Hildebrandt, 2002), and the rules take turns until
//! none gets anywhere. Nothing here uses the optimiser, which may be what fails.

mod function;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::function::Rule;
use super::{Body, Function, Name, Unit, Value};
use crate::SourceError;

/// The smallest form of `unit` that was found for which `is_interesting` holds. It gets each candidate in turn, and the
/// last for which it says yes is the result. This fails only if a body that was not yet read is bad.
pub fn reduce(mut unit: Unit, is_interesting: impl FnMut(&Unit) -> bool) -> Result<Unit, SourceError> {
    for function in &mut unit.functions {
        function.body = Body::Ready(function.body.get()?);
    }
    let mut reducer = Reducer { unit, is_interesting, has_shrunk: true };
    while std::mem::take(&mut reducer.has_shrunk) {
        for rule in Rule::ALL {
            reducer.shrink(|unit| places_of(rule, unit), |unit, places| apply(rule, unit, places));
            reducer.shrink(unused_names, remove_definitions);
        }
        reducer.shrink(initialized_data, clear_data);
    }
    Ok(reducer.unit)
}

struct Reducer<F> {
    unit: Unit,
    is_interesting: F,
    has_shrunk: bool,
}

impl<F: FnMut(&Unit) -> bool> Reducer<F> {
    /// Goes from the last place to the first, since uses follow definitions.
    fn shrink<P>(&mut self, find: impl Fn(&Unit) -> Vec<P>, simplify: impl Fn(&mut Unit, &[P]) -> bool) {
        let mut places = find(&self.unit);
        let mut run = places.len();
        while run > 0 {
            let mut end = places.len();
            while end > 0 {
                let (start, mut candidate) = (end.saturating_sub(run), self.unit.clone());
                if simplify(&mut candidate, &places[start..end]) && (self.is_interesting)(&candidate) {
                    (self.unit, self.has_shrunk) = (candidate, true);
                    places = find(&self.unit);
                }
                end = start.min(places.len());
            }
            run = run.min(places.len() + 1) / 2;
        }
    }
}

fn body(unit: &Unit, index: usize) -> &Function {
    let Body::Ready(body) = &unit.functions[index].body else { unreachable!("every body has been read") };
    body
}

fn places_of(rule: Rule, unit: &Unit) -> Vec<(usize, Value)> {
    let of_function = |index| rule.places(body(unit, index)).into_iter().map(move |place| (index, place));
    (0..unit.functions.len()).flat_map(of_function).collect()
}

fn apply(rule: Rule, unit: &mut Unit, places: &[(usize, Value)]) -> bool {
    places.chunk_by(|a, b| a.0 == b.0).all(|places| {
        let index = places[0].0;
        let simpler = rule.apply(body(unit, index), &places.iter().map(|&(_, place)| place).collect());
        let is_valid = super::verify(&simpler).is_ok();
        unit.functions[index].body = Body::Ready(Arc::new(simpler));
        is_valid
    })
}

/// By name, the names that its definition uses.
fn uses(unit: &Unit) -> FxHashMap<&Name, Vec<&Name>> {
    let functions = unit.functions.iter().enumerate();
    let functions = functions.map(|(index, it)| (&it.name, body(unit, index).used_names().collect()));
    let data = unit.data.iter().map(|data| {
        let targets =
            data.relocations.iter().flat_map(|it| std::iter::once(&it.target).chain(&it.relative_to));
        (&data.name, targets.collect())
    });
    let aliases = unit.aliases.iter().map(|alias| (&alias.name, vec![&alias.target]));
    functions.chain(data).chain(aliases).chain(unit.imports.iter().map(|it| (&it.name, Vec::new()))).collect()
}

/// The names that no other definition uses, in order.
fn unused_names(unit: &Unit) -> Vec<Name> {
    let uses = uses(unit);
    let used: FxHashSet<_> =
        uses.iter().flat_map(|(user, used)| used.iter().filter(move |&name| name != user)).collect();
    let mut unused: Vec<_> =
        uses.keys().filter(|name| !used.contains(name)).map(|&name| name.clone()).collect();
    unused.sort_unstable();
    unused
}

fn remove_definitions(unit: &mut Unit, names: &[Name]) -> bool {
    let stays = |name: &Name| names.binary_search(name).is_err();
    unit.functions.retain(|it| stays(&it.name));
    unit.data.retain(|it| stays(&it.name));
    unit.aliases.retain(|it| stays(&it.name));
    unit.imports.retain(|it| stays(&it.name));
    unit.constructors.retain(|it| stays(&it.function));
    unit.destructors.retain(|it| stays(&it.function));
    true
}

fn initialized_data(unit: &Unit) -> Vec<usize> {
    let has_contents =
        |&index: &usize| !(unit.data[index].bytes.is_empty() && unit.data[index].relocations.is_empty());
    (0..unit.data.len()).filter(has_contents).collect()
}

fn clear_data(unit: &mut Unit, indices: &[usize]) -> bool {
    for &index in indices {
        (unit.data[index].bytes, unit.data[index].relocations) = (Vec::new(), Vec::new());
    }
    true
}
