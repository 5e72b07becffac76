//! Data that the host describes, as opposed to data that a file defines.

use fettle_codegen::Source;
use fettle_codegen::ir::{DataDefinition, DataRelocation, Linkage, Name, Unit};

use crate::{Error, Module, Program, Result};

/// The description of a data object, for [`Module::define_data`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Data(DataDefinition);

impl Data {
    /// A constant that holds these bytes, aligned to 16.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self(DataDefinition {
            name: Name::default(),
            linkage: Linkage::Public,
            size: bytes.len() as u64,
            align: 16,
            writable: false,
            thread_local: false,
            bytes,
            relocations: Vec::new(),
            origin: 0,
        })
    }

    /// A writable object of `size` zeros, aligned to 16.
    pub fn zeroed(size: u64) -> Self {
        Self(DataDefinition { size, writable: true, ..Self::new([]).0 })
    }

    /// Sets the alignment, a power of two.
    pub fn with_align(self, align: u32) -> Self {
        Self(DataDefinition { align, ..self.0 })
    }

    /// Whether code may write it.
    pub fn with_writable(self, writable: bool) -> Self {
        Self(DataDefinition { writable, ..self.0 })
    }

    /// Whether each thread has its own copy, which code finds with
    /// [`Builder::thread_local`](crate::ir::Builder::thread_local).
    pub fn with_thread_local(self, thread_local: bool) -> Self {
        Self(DataDefinition { thread_local, ..self.0 })
    }

    /// Stores the address of `target`, plus `addend`, in the eight bytes at `offset`.
    pub fn with_address(mut self, offset: u64, target: impl Into<Name>, addend: i64) -> Self {
        let target = target.into();
        self.0.relocations.push(DataRelocation { offset, width: 8, target, relative_to: None, addend });
        self
    }

    pub(crate) fn named(&self, name: &str) -> DataDefinition {
        DataDefinition { name: name.into(), ..self.0.clone() }
    }
}

impl Module {
    /// Adds a data object, which lasts as long as the module. Whatever it points to, other than itself,
    /// must have an address by now. [`Self::lookup`] gives its own.
    pub fn define_data(&self, name: &str, data: &Data) -> Result<()> {
        for DataRelocation { target, .. } in &data.0.relocations {
            let is_known = &**target == name || self.find(target).is_some();
            if !is_known && !self.ask(target) {
                return Err(Error::undefined(target));
            }
        }
        let mut unit = Unit::new(Source::new("", ""));
        unit.data.push(data.named(name));
        self.link(&Program::from_units(vec![unit])?).map(drop)
    }
}
