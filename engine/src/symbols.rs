//! What names stand for, and the order in which a module looks for them.
//!
//! A name means the first of these that exists: a private definition of the file that uses it, an entry
//! of the module, an entry of one of its imports, the host's answer, a symbol of the process. The last
//! two run foreign code, so they are *asked* with no lock held, and the module remembers the answer.

use std::sync::Arc;

use fettle_codegen::Source;
use fettle_codegen::ir::Name;
use fettle_runtime::ThreadLocal;
use rustc_hash::FxHashMap;

use crate::record::Record;
use crate::sites::Sites;
use crate::sync::gate;
use crate::{Assumption, Module};

#[derive(Clone)]
pub(crate) enum Item {
    Function(Arc<Record>),
    /// Data that never changes.
    Constant {
        address: usize,
        size: usize,
    },
    /// Other data, or anything of the host's.
    Address(usize),
    ThreadLocal(Arc<ThreadLocal>),
    Assumption(Assumption),
    /// The records of a body's sites. Only that body knows them, by [`SITES_SYMBOL`](fettle_codegen::ir::SITES_SYMBOL).
    Sites(Arc<Sites>),
}

impl Item {
    /// The address that all threads share.
    pub fn address(&self) -> Option<usize> {
        match self {
            Self::Function(record) => Some(record.stub().address()),
            Self::Address(address) | Self::Constant { address, .. } => Some(*address),
            Self::ThreadLocal(_) | Self::Assumption(_) => None,
            Self::Sites(sites) => Some(sites.address()),
        }
    }
}

/// What the functions of one file share.
pub(crate) struct Scope {
    pub source: Source,
    pub private: FxHashMap<Name, Item>,
}

impl Module {
    /// What the module itself defines or binds under a name.
    pub(crate) fn entry(&self, name: &str) -> Option<Item> {
        let _pass = gate::enter();
        self.0.entries.get(name).map(|item| item.clone())
    }

    /// What a name is known to mean, without asking anyone.
    pub(crate) fn find(&self, name: &str) -> Option<Item> {
        let _pass = gate::enter();
        std::iter::once(self)
            .chain(&self.0.options.imports)
            .find_map(|module| module.entry(name))
            .or_else(|| self.0.answers.get(name).and_then(|answer| answer.value().map(Item::Address)))
    }

    /// Asks the host and the process for a name, and tells whether [`Self::find`] now knows it.
    ///
    /// The host may never return, so nothing here has a destructor.
    pub(crate) fn ask(&self, name: &str) -> bool {
        let answer = self.0.core.host().resolve(self, name).map(<*const u8>::expose_provenance);
        if self.find(name).is_some() {
            return true;
        }
        // The LLVM reader calls routines of the run time, which no file declares.
        let is_visible = self.0.options.process_symbols || name.starts_with("__fettle_");
        let in_process = || is_visible.then(|| fettle_runtime::find_symbol(name))?;
        let Some(address) = answer.or_else(in_process) else { return false };
        let _pass = gate::enter();
        self.0.answers.entry(name.into()).or_default().get_or_insert(address);
        true
    }

    /// A copy of a name that has no destructor, to pass to [`Self::ask`].
    pub(crate) fn intern(&self, name: &Name) -> &str {
        let _pass = gate::enter();
        let key = Arc::as_ptr(self.0.answers.entry(name.clone()).or_default().key());
        // SAFETY: `answers` never loses a key while the module lives, and an `Arc`'s text never moves.
        unsafe { &*key }
    }
}
