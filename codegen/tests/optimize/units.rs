//! Optimises whole units, with no engine.

use std::sync::Arc;

use fettle_codegen::ir::{Body, Function, Unit};
use fettle_codegen::opt::{Linked, Request, UnitLibrary, optimize};
use fettle_codegen::{Pass, Trace};

/// The unit with each body replaced.
pub fn mapped(unit: &Unit, mut map: impl FnMut(Arc<Function>) -> Arc<Function>) -> Unit {
    let mut unit = unit.clone();
    for definition in &mut unit.functions {
        definition.body = Body::Ready(map(definition.body.get().unwrap()));
    }
    unit
}

/// The unit after these passes, or after all. Each pass's output is verified. The assumption `@invalid` is so.
pub fn optimized(unit: &Unit, passes: Option<&[Pass]>) -> Unit {
    let mut library = UnitLibrary::new(std::slice::from_ref(unit), |_| Some(0));
    library.invalid = Some("invalid".into());
    mapped(unit, |body| {
        let (linked, mut trace) = (library.link(0, body), Trace { verify_passes: true, ..Trace::default() });
        let outcome = optimize(&linked, Request { passes, ..Request::default() }, &mut library, &mut trace);
        let Linked { body, referents } = outcome.unwrap_or_else(|error| panic!("{}{error}", linked.body));
        let names = referents.iter().map(|&referent| library.name(referent).clone());
        Arc::new(Arc::unwrap_or_clone(body).with_symbols(names))
    })
}
