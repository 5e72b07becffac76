//! Gives numbers and addresses to what code refers to, at the first reference. What nothing reaches from an export
//! is so left out of the module.

use rustc_hash::FxHashMap;

use super::Options;
use super::convention::{FunctionType, VaList};
use super::ops::{Callee, Global};
use super::symbols::{Definition, Symbols};
use crate::ir::{Signature, Type};
use crate::opt::Referent;

/// How many of the lowest bytes of a module's own memory hold nothing. The shadow stack ends above them.
const OWN_UNUSED_BYTES: u32 = 1 << 16;
/// The same for an imported memory, where it is the rule of the usual linkers.
const IMPORTED_UNUSED_BYTES: u32 = 1 << 10;

/// An address. That of a function is its index in the table.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Location {
    pub base: Option<Global>,
    pub offset: u32,
}

pub(super) struct Linker<'a> {
    pub symbols: Symbols<'a>,
    pub options: Options,
    va_list: VaList,
    pub types: Vec<FunctionType>,
    type_indices: FxHashMap<FunctionType, u32>,
    /// Each with the index of its type. An undefined name is imported once for each type with which it is called.
    pub imported_functions: Vec<(Referent, u32)>,
    pub defined_functions: Vec<(Referent, u32)>,
    callees: FxHashMap<(Referent, u32), Callee>,
    pub imported_addresses: Vec<Referent>,
    /// The functions that have an address.
    pub table: Vec<Callee>,
    /// The data that has one, in ascending order, with its offset.
    pub data: Vec<(Referent, u32)>,
    pub data_end: u64,
    pub data_align: u32,
    locations: FxHashMap<Referent, Location>,
    /// The types of the exception's tag and of a block that catches one, once code needs them.
    pub exception_types: Option<[u32; 2]>,
}

impl<'a> Linker<'a> {
    pub fn new(symbols: Symbols<'a>, options: Options, va_list: VaList) -> Self {
        let stack_top = u64::from(OWN_UNUSED_BYTES) + u64::from(options.stack_bytes).next_multiple_of(16);
        Self {
            symbols,
            options,
            va_list,
            types: Vec::new(),
            type_indices: FxHashMap::default(),
            imported_functions: Vec::new(),
            defined_functions: Vec::new(),
            callees: FxHashMap::default(),
            imported_addresses: Vec::new(),
            table: Vec::new(),
            data: Vec::new(),
            data_end: if options.imports_memory { 0 } else { stack_top },
            data_align: 1,
            locations: FxHashMap::default(),
            exception_types: None,
        }
    }

    pub fn va_list(&self) -> VaList {
        self.va_list
    }

    /// No object has an address below this.
    pub fn unused_low_bytes(&self) -> u32 {
        if self.options.imports_memory { IMPORTED_UNUSED_BYTES } else { OWN_UNUSED_BYTES }
    }

    /// Where the shadow stack starts in a module's own memory, and its data too.
    pub fn stack_top(&self) -> u32 {
        OWN_UNUSED_BYTES + self.options.stack_bytes.next_multiple_of(16)
    }

    pub fn type_index(&mut self, ty: FunctionType) -> u32 {
        *self.type_indices.entry(ty).or_insert_with_key(|ty| {
            self.types.push(ty.clone());
            self.types.len() as u32 - 1
        })
    }

    pub fn use_exceptions(&mut self) {
        if self.exception_types.is_none() {
            let words = vec![Type::I64; 2];
            let thrown = FunctionType { params: words.clone(), results: Vec::new() };
            let caught = FunctionType { params: Vec::new(), results: words };
            self.exception_types = Some([thrown, caught].map(|ty| self.type_index(ty)));
        }
    }

    /// The function that a direct call reaches. The optimiser can find a callee that the source has only as an
    /// address, and that may be no function or have another type: such a call stays indirect.
    pub fn callee(&mut self, referent: Referent, signature: &Signature) -> Option<Callee> {
        let (referent, offset) = self.symbols.resolve(referent);
        let is_direct = match &self.symbols.entries[referent].definition {
            Definition::Function(linked) => {
                offset == 0 && FunctionType::of(linked.body.signature()) == FunctionType::of(signature)
            }
            Definition::Undefined { is_weak, called_as } => !is_weak && called_as.is_some(),
            _ => false,
        };
        is_direct.then(|| self.function(referent, signature))
    }

    fn function(&mut self, referent: Referent, signature: &Signature) -> Callee {
        let key = (referent, self.type_index(FunctionType::of(signature)));
        *self.callees.entry(key).or_insert_with(|| match self.symbols.entries[referent].definition {
            Definition::Function(_) => {
                self.defined_functions.push(key);
                Callee::Defined(self.defined_functions.len() as u32 - 1)
            }
            _ => {
                self.imported_functions.push(key);
                Callee::Imported(self.imported_functions.len() as u32 - 1)
            }
        })
    }

    /// The function that a name stands for, if it is known to be one.
    pub fn function_of(&mut self, referent: Referent) -> Option<Callee> {
        let (referent, offset) = self.symbols.resolve(referent);
        let signature = match &self.symbols.entries[referent].definition {
            Definition::Function(linked) if offset == 0 => linked.body.signature().clone(),
            Definition::Undefined { is_weak: false, called_as } => called_as.clone()?,
            _ => return None,
        };
        Some(self.function(referent, &signature))
    }

    pub fn fused_multiply_add(&mut self, ty: Type) -> Callee {
        let routine = self.symbols.support_routine(&format!("__fettle_fma_{ty}"));
        self.function(routine, &Signature::new(&[ty; 3], &[ty]))
    }

    pub fn locate(&mut self, referent: Referent) -> Location {
        let (referent, offset) = self.symbols.resolve(referent);
        let start = self.locations.get(&referent).copied().unwrap_or_else(|| self.place(referent));
        self.locations.insert(referent, start);
        Location { offset: start.offset.wrapping_add(offset as u32), ..start }
    }

    fn place(&mut self, referent: Referent) -> Location {
        if let Some(function) = self.function_of(referent) {
            self.table.push(function);
            let Location { base, offset } = self.table_start();
            return Location { base, offset: offset + self.table.len() as u32 - 1 };
        }
        match self.symbols.entries[referent].definition {
            Definition::Data(data, _) => {
                let location = self.reserve(data.size, data.align);
                self.data.push((referent, location.offset));
                location
            }
            Definition::Undefined { is_weak: true, .. } => Location { base: None, offset: 0 },
            _ => {
                self.imported_addresses.push(referent);
                Location { base: Some(Global::Imported(self.imported_addresses.len() as u32 - 1)), offset: 0 }
            }
        }
    }

    /// In a module's own table, the first entry is the null pointer's.
    pub fn table_start(&self) -> Location {
        match self.options.imports_memory {
            true => Location { base: Some(Global::TableBase), offset: 0 },
            false => Location { base: None, offset: 1 },
        }
    }

    /// Room in static memory. The address is wrong if that runs out, and the module is then refused.
    pub fn reserve(&mut self, size: u64, align: u32) -> Location {
        let offset = self.data_end.next_multiple_of(align.into());
        (self.data_end, self.data_align) = (offset + size.max(1), self.data_align.max(align));
        self.data_location(offset as u32)
    }

    pub fn data_location(&self, offset: u32) -> Location {
        Location { base: self.options.imports_memory.then_some(Global::MemoryBase), offset }
    }
}

/// The indices in the module, which hold once all code is selected.
impl Linker<'_> {
    pub fn function_index(&self, callee: Callee) -> u32 {
        match callee {
            Callee::Imported(index) => index,
            Callee::Defined(index) => self.imported_functions.len() as u32 + index,
        }
    }

    /// The globals are the addresses of undefined names, then those of [`Global`] that the module has, then those
    /// of a trap.
    pub fn global_index(&self, global: Global) -> u32 {
        let addresses = self.imported_addresses.len() as u32;
        match global {
            Global::Imported(index) => index,
            Global::StackPointer => addresses,
            Global::MemoryBase => addresses + 1,
            Global::TableBase => addresses + 2,
        }
    }

    /// Where a trap leaves its code and its position.
    pub fn trap_globals(&self) -> [u32; 2] {
        let last = if self.options.imports_memory { Global::TableBase } else { Global::StackPointer };
        [1, 2].map(|after| self.global_index(last) + after)
    }

    pub fn caught_type(&self) -> u32 {
        self.exception_types.expect("selecting an invoke adds them")[1]
    }
}
