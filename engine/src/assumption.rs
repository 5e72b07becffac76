//! Facts on which code depends without testing them.

use std::sync::{Arc, OnceLock, Weak};

use fettle_runtime::Tripwire;
use rustc_hash::FxHashMap;

use crate::engine::Core;
use crate::module::ModuleData;
use crate::symbols::Item;
use crate::{Error, Module, Result, ir};

/// A fact, such as "this global is unchanged", that holds until the host says otherwise. Code names it in a
/// [check point](ir::Builder::assume), which costs at most a no-op. Clones share one assumption.
#[derive(Clone)]
pub struct Assumption(pub(crate) Arc<Fact>);

pub(crate) struct Fact {
    name: ir::Name,
    module: Weak<ModuleData>,
    pub wire: Tripwire,
}

impl Module {
    /// The assumption that the module has under this name. If the name is free, a new and valid one gets it.
    pub fn assumption(&self, name: impl Into<ir::Name>) -> Result<Assumption> {
        let name = name.into();
        self.0.core.config.limits.check_name(&name)?;
        let _changing = self.0.linked.lock();
        let new = || Item::Assumption(Assumption::new(&self.0.core, name.clone(), Arc::downgrade(&self.0)));
        match &*self.0.entries.entry(name.clone()).or_insert_with(new) {
            Item::Assumption(assumption) => Ok(assumption.clone()),
            _ => Err(Error::duplicate(&name)),
        }
    }
}

impl Assumption {
    pub(crate) fn new(core: &Core, name: ir::Name, module: Weak<ModuleData>) -> Self {
        Self(Arc::new(Fact { name, module, wire: core.space.tripwire() }))
    }

    /// Its name in its module.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether it has yet to be invalidated. Once this gives `false`, no thread passes its check points.
    pub fn is_valid(&self) -> bool {
        !self.0.wire.has_diverted_all()
    }

    /// Whether an invalidation has begun, so that new code need not have the valid path.
    pub(crate) fn is_given_up(&self) -> bool {
        self.0.wire.is_pulled()
    }

    /// Diverts every check point that names it, for good, in running code and in code yet to be compiled.
    ///
    /// Once this returns no thread passes one, but a thread that is already past one runs on to the next. So
    /// invalidate first, and then change what was assumed. It fails only if the system refuses to patch code or to
    /// synchronise cores; the fact must then stay true until another attempt succeeds.
    pub fn invalidate(&self) -> Result<()> {
        self.0.wire.pull().map_err(Error::system)
    }

    /// Frees its name for a new assumption. Bodies that have been defined keep this one.
    pub fn remove(&self) {
        if let Some(module) = self.0.module.upgrade() {
            let _changing = module.linked.lock();
            module
                .entries
                .remove_if(self.name(), |_, item| matches!(item, Item::Assumption(it) if it == self));
        }
    }
}

/// What the check points of one body depend on.
///
/// A body relies on the facts that held when it was built. If its names were looked up only when it is compiled, one
/// that has since been given to a new assumption would make its check points valid again.
pub(crate) struct Assumed(FxHashMap<ir::Name, OnceLock<Assumption>>);

impl Assumed {
    /// Binds the names that are assumptions by now.
    pub fn new(module: &Module, body: &ir::Body) -> Self {
        let name = |symbol| (body.symbol_name(symbol).clone(), OnceLock::new());
        let assumed = Self(body.assumed_symbols().map(name).collect());
        assumed.0.keys().for_each(|name| drop(assumed.find(name, || module.find(name))));
        assumed
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What a name means in the body: the first assumption that it was found to be, or else what `look_up` gives.
    pub fn find(&self, name: &str, look_up: impl FnOnce() -> Option<Item>) -> Option<Item> {
        let Some(binding) = self.0.get(name) else { return look_up() };
        match binding.get().cloned().map(Item::Assumption).or_else(look_up)? {
            Item::Assumption(found) => Some(Item::Assumption(binding.get_or_init(|| found).clone())),
            other => Some(other),
        }
    }
}

/// Two handles are equal if they are of one assumption.
impl PartialEq for Assumption {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Assumption {}

impl std::fmt::Debug for Assumption {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Assumption").field("name", &self.name()).field("is_valid", &self.is_valid()).finish()
    }
}
