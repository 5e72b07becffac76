//! Sites: the places at which a body keeps state of its own while it runs, or calls its host.

use std::sync::Arc;

use super::{Function, Name, Position, Signature, Type};

/// The name by which a body knows the records of its sites, which every tier and every inlined copy shares.
pub const SITES_SYMBOL: &str = "__fettle_sites";

/// What some of a body's instructions refer to. Its place in [`Function::sites`] is that of its record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Site {
    /// A side exit.
    Exit {
        /// The host's number for it.
        id: u32,
        /// Those of its values.
        types: Arc<[Type]>,
        /// Whether it can be linked to a function.
        is_linkable: bool,
        /// That of the first instruction that takes it.
        position: Position,
    },
    /// The inline cache for which the host has this number.
    InlineCache(u32),
    /// A `ref` that a collector may change, with its first bits.
    Embedded(u64),
    /// All the function's polls.
    Poll,
    /// An extra entry.
    Entry {
        /// The host's number for it.
        id: u32,
        /// What it takes after the function's own parameters.
        types: Arc<[Type]>,
    },
}

/// The parts of a site's record that generated code knows, as offsets of 8-byte words.
#[derive(Clone, Copy, Debug)]
pub struct SiteLayout {
    /// The size of the whole.
    pub size: i32,
    /// An exit's link, the address of a cache's first key and value, or else 0; or an embedded `ref`.
    pub word: i32,
    /// The hits that fast code counts for a cache.
    pub count: i32,
    /// A C function `(record, context, argument) -> word`. A cache passes its key, and gets the value. An exit
    /// passes the address of a word that holds the record's address. Its values follow that, each
    /// zero-extended to a word, and the results come back in their place.
    pub handler: i32,
}

/// What the engine must agree with.
pub const SITE_LAYOUT: SiteLayout = SiteLayout { size: 32, word: 0, count: 8, handler: 16 };

/// Not part of the stable surface.
#[doc(hidden)]
impl Function {
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// The function with other names for its symbols.
    pub fn with_symbols(mut self, names: impl IntoIterator<Item = Name>) -> Self {
        self.symbols.iter_mut().zip(names).for_each(|(old, new)| *old = new);
        self
    }

    /// The site of an `exit`, `inline_cache`, `embedded` or `entry`.
    pub fn site_index(&self, inst: super::Value) -> usize {
        match self.pooled_operands(inst) {
            Some(_) => self.node(self.operands(inst)[0]).bits() as usize,
            None => self.node(inst).immediate as usize,
        }
    }
}

/// Not part of the stable surface.
#[doc(hidden)]
impl Signature {
    /// That of a function to which an exit with values of these types can be linked.
    pub fn for_link(&self, types: &[Type]) -> Self {
        let params = types.iter().map(|&ty| ty.into()).collect();
        Self::from_params(params, self.results().to_vec()).with_convention(self.convention())
    }

    /// That of an extra entry with parameters of these types.
    pub fn for_entry(&self, types: &[Type]) -> Self {
        let mut signature = self.clone();
        types.iter().for_each(|&ty| signature.push_param(ty.into()));
        signature
    }
}
