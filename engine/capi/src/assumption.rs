//! Facts on which code depends without testing them.

use fettle::{Assumption, Module};

use crate::convert::Text;

objects! {
    /// A handle to a fact, such as "this global is unchanged", that holds until the host says otherwise. Code names
    /// it in `fettle_build_assume`. Freeing the handle leaves the assumption in its module.
    fettle_assumption = Assumption, fettle_assumption_free(assumption);
}

functions! {
    /// The assumption that the module has under this name. If the name is free, a new and valid one gets it.
    fn fettle_module_assumption(module: &Module, name: &str) -> Box<Assumption> {
        module.assumption(name)?.into()
    }

    /// Another handle to the same assumption.
    fn fettle_assumption_clone(assumption: &Assumption) -> Box<Assumption> { assumption.clone().into() }

    /// Whether two handles are of one assumption.
    fn fettle_assumption_equals(assumption: &Assumption, other: &Assumption) -> bool { assumption == other }

    /// Its name in its module, which lasts as long as the handle.
    fn fettle_assumption_name(assumption: &Assumption) -> Text { assumption.name().into() }

    /// Whether it has yet to be invalidated. Once this gives false, no thread passes its check points.
    fn fettle_assumption_is_valid(assumption: &Assumption) -> bool { assumption.is_valid() }

    /// Diverts every check point that names it, for good, in running code and in code yet to be compiled.
    ///
    /// Once this returns no thread passes one, but a thread that is already past one runs on to the next. So
    /// invalidate first, and then change what was assumed. It fails only if the system refuses to patch code or to
    /// synchronise cores; the fact must then stay true until another attempt succeeds.
    fn fettle_assumption_invalidate(assumption: &Assumption) -> bool {
        assumption.invalidate().map(|()| true)?
    }

    /// Frees its name for a new assumption. Bodies that have been defined keep this one. The handle must still
    /// be freed.
    fn fettle_assumption_remove(assumption: &Assumption) { assumption.remove() }
}
