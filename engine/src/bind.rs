//! Finds what a body's symbols mean, and settles that for its own code and for every copy of it.

use std::sync::Arc;

use fettle_codegen::ir::{Body, SITES_SYMBOL};

use crate::record::{Definition, Stage};
use crate::symbols::Item;
use crate::{Function, ir};

/// What each of the body's symbols means, or the index of one that is unknown. Those before `next` were
/// known at the last attempt, so they are looked at last: that keeps a series of attempts linear.
pub(crate) fn find_symbols(
    function: &Function,
    definition: &Definition,
    body: &ir::Body,
    next: usize,
) -> Result<Arc<[Item]>, usize> {
    if let Some(settled) = &definition.referents {
        return Ok(Arc::clone(settled));
    }
    let (module, names) = (function.module(), body.symbols());
    let find = |index: usize| {
        let name = &names[index];
        if let Some(sites) = definition.sites.as_ref().filter(|_| **name == *SITES_SYMBOL) {
            return Ok(Item::Sites(Arc::clone(sites)));
        }
        let private = definition.origin.as_ref().and_then(|(scope, _)| scope.private.get(name));
        // A link that is in progress has published some of its names and not yet others.
        let after_link = || {
            let _unchanging = module.0.linked.lock();
            module.find(name)
        };
        let in_module = || module.find(name).or_else(after_link);
        let shared = || match &definition.sites {
            Some(sites) => sites.assumed.find(name, in_module),
            None => in_module(),
        };
        private.cloned().or_else(shared).ok_or(index)
    };
    let next = next.min(names.len());
    let mut items: Vec<_> = (next..names.len()).chain(0..next).map(find).collect::<Result<_, _>>()?;
    items.rotate_right(next);
    Ok(items.into())
}

/// Keeps a body that has been read from text, so that it is not read again.
pub(crate) fn keep_read(function: &Function, body: &Arc<ir::Body>) {
    function.record.state.lock().change(&function.module().0, |state| {
        if let Stage::Defined(Definition { body: unread @ Body::Deferred(..), .. }) = &mut state.stage {
            *unread = Body::Ready(Arc::clone(body));
        }
    });
}

/// Settles what a definition's symbols mean, and gives that. Whichever comes first does so: the function's own
/// compilation, or that of a caller which copies it. There is nothing if the function has moved on from `definition`.
pub(crate) fn settle(
    function: &Function,
    definition: &Definition,
    found: &Arc<[Item]>,
) -> Option<Arc<[Item]>> {
    let Stage::Defined(current) = &mut function.record.state.lock().stage else { return None };
    let is_same = match (&current.body, &definition.body) {
        (Body::Ready(current), Body::Ready(seen)) => Arc::ptr_eq(current, seen),
        // Only a function's first body comes from a file.
        _ => current.origin.is_some(),
    };
    is_same.then(|| Arc::clone(current.referents.get_or_insert_with(|| Arc::clone(found))))
}
