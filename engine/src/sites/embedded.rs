//! The `ref` values that bodies hold. Code loads each from its record, so changing one patches nothing.

use std::sync::{Arc, Weak};

use fettle_codegen::ir::Site;

use super::Sites;
use crate::sync::Mutex;
use crate::{Engine, Root};

/// The bodies of an engine that have embedded references.
#[derive(Default)]
pub(crate) struct Embedders(Mutex<Vec<Weak<Sites>>>);

impl Embedders {
    pub(super) fn note(&self, sites: &Arc<Sites>) {
        if sites.embedded().next().is_none() {
            return;
        }
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|sites| sites.strong_count() > 0);
            let len = all.len();
            all.reserve(len);
        }
        all.push(Arc::downgrade(sites));
    }
}

impl Sites {
    fn embedded(&self) -> impl Iterator<Item = &Root> {
        let records = self.sites.iter().zip(&self.records);
        records
            .filter(|(site, _)| matches!(site, Site::Embedded(_)))
            .map(|(_, record)| Root::of(&record.word))
    }
}

impl Engine {
    /// Visits each [embedded](crate::ir::Builder::embedded) `ref` of each body that may yet run: also of those that
    /// have no code so far, and of those that have been replaced or removed while something still holds their code.
    /// `visit` must not leave by `longjmp`.
    pub fn walk_embedded(&self, mut visit: impl FnMut(&Root)) {
        let all: Vec<_> = self.core.embedders.0.lock().iter().filter_map(Weak::upgrade).collect();
        all.iter().flat_map(|sites| sites.embedded()).for_each(&mut visit);
    }
}
