//! Puts the sections of a module together. The names that it shares with its host are those of LLVM's linker, and
//! of the convention for dynamic linking if it imports its memory.

use wasm_encoder::{
    CodeSection, ConstExpr, CustomSection, DataCountSection, DataSection, ElementSection, Elements, Encode,
    ExportKind, ExportSection, FunctionSection, GlobalSection, GlobalType, ImportSection, InstructionSink,
    MemorySection, MemoryType, Module, NameMap, NameSection, RefType, StartSection, TableSection, TableType,
    TagKind, TagSection, TagType, TypeSection, ValType,
};

use super::convention::FunctionType;
use super::data::Image;
use super::link::{Linker, Location};
use super::ops::{Callee, value_type};
use crate::ir::Name;

const HOST: &str = "env";
const MEMORY: &str = "memory";
const TABLE: &str = "__indirect_function_table";
const STACK_POINTER: &str = "__stack_pointer";
const HEAP_BASE: &str = "__heap_base";
const MEMORY_BASE: &str = "__memory_base";
const TABLE_BASE: &str = "__table_base";
const EXCEPTION: &str = "__fettle_exception";
const TRAP_CODE: &str = "__fettle_trap_code";
const TRAP_POSITION: &str = "__fettle_trap_position";
pub(super) const CONSTRUCTORS: &str = "__wasm_call_ctors";
pub(super) const DESTRUCTORS: &str = "__wasm_call_dtors";

/// The names that a program can neither export nor import.
pub(super) const RESERVED: [&str; 11] = [
    MEMORY,
    TABLE,
    STACK_POINTER,
    HEAP_BASE,
    MEMORY_BASE,
    TABLE_BASE,
    EXCEPTION,
    TRAP_CODE,
    TRAP_POSITION,
    CONSTRUCTORS,
    DESTRUCTORS,
];

const PAGE_BYTES: u64 = 1 << 16;
/// The subsection of `dylink.0` that says how much memory and table a module needs.
const DYLINK_MEMORY_INFO: u8 = 1;

pub(super) enum Export {
    Function(Callee),
    Address(Location),
}

/// The sections to which the memory, the table and the globals add, whether they are imported or defined.
#[derive(Default)]
struct Sections {
    imports: ImportSection,
    tables: TableSection,
    memories: MemorySection,
    tags: TagSection,
    globals: GlobalSection,
    exports: ExportSection,
    global_names: NameMap,
    global_count: u32,
}

/// `bodies` has one for each function that the linker has as defined.
pub(super) fn assemble(
    mut linker: Linker<'_>,
    image: &Image,
    mut bodies: Vec<Vec<u8>>,
    exports: &[(Name, Export)],
) -> Vec<u8> {
    let mut functions = FunctionSection::new();
    linker.defined_functions.iter().for_each(|&(_, ty)| _ = functions.function(ty));
    let start = image.start_function(&linker).map(|body| {
        functions.function(linker.type_index(FunctionType { params: Vec::new(), results: Vec::new() }));
        bodies.push(body);
        StartSection { function_index: linker.function_index(Callee::Defined(bodies.len() as u32 - 1)) }
    });
    let linker = &linker;
    let mut sections = Sections::default();
    sections.import_undefined(linker);
    sections.add_shared_state(linker);
    sections.export(linker, exports);

    let (mut module, imports_memory) = (Module::new(), linker.options.imports_memory);
    if imports_memory {
        module.section(&needs(linker));
    }
    module.section(&types(linker));
    if !sections.imports.is_empty() {
        module.section(&sections.imports);
    }
    module.section(&functions);
    if !imports_memory {
        module.section(&sections.tables).section(&sections.memories);
    }
    if !sections.tags.is_empty() {
        module.section(&sections.tags);
    }
    module.section(&sections.globals).section(&sections.exports);
    start.iter().for_each(|start| _ = module.section(start));
    if !linker.table.is_empty() {
        let indices = linker.table.iter().map(|&callee| linker.function_index(callee)).collect();
        let offset = constant(linker, linker.table_start());
        module.section(ElementSection::new().active(None, &offset, Elements::Functions(indices)));
    }
    if imports_memory {
        module.section(&DataCountSection { count: image.segments.len() as u32 });
    }
    let (mut code, mut data) = (CodeSection::new(), DataSection::new());
    bodies.iter().for_each(|body| _ = code.raw(body));
    for (offset, bytes) in &image.segments {
        match imports_memory {
            true => data.passive(bytes.iter().copied()),
            false => data.active(0, &ConstExpr::i32_const(*offset as i32), bytes.iter().copied()),
        };
    }
    module.section(&code).section(&data).section(&names(linker, &sections.global_names));
    module.finish()
}

impl Sections {
    fn import_undefined(&mut self, linker: &Linker<'_>) {
        let name = |referent: usize| &*linker.symbols.entries[referent].name;
        for &(referent, ty) in &linker.imported_functions {
            self.imports.import(HOST, name(referent), wasm_encoder::EntityType::Function(ty));
        }
        linker.imported_addresses.iter().for_each(|&referent| self.import_global(name(referent), false));
    }

    /// Adds the globals in the order in which the linker counts them.
    fn add_shared_state(&mut self, linker: &Linker<'_>) {
        let memory = |minimum| MemoryType {
            minimum,
            maximum: None,
            memory64: false,
            shared: false,
            page_size_log2: None,
        };
        let table = |minimum| TableType {
            element_type: RefType::FUNCREF,
            table64: false,
            minimum,
            maximum: None,
            shared: false,
        };
        let tag = linker
            .exception_types
            .map(|[thrown, _]| TagType { kind: TagKind::Exception, func_type_idx: thrown });
        if linker.options.imports_memory {
            self.imports.import(HOST, MEMORY, memory(0)).import(HOST, TABLE, table(0));
            tag.into_iter().for_each(|tag| _ = self.imports.import(HOST, EXCEPTION, tag));
            self.import_global(STACK_POINTER, true);
            self.import_global(MEMORY_BASE, false);
            self.import_global(TABLE_BASE, false);
        } else {
            self.memories.memory(memory(linker.data_end.div_ceil(PAGE_BYTES)));
            self.tables.table(table(u64::from(linker.table_start().offset) + linker.table.len() as u64));
            self.exports.export(MEMORY, ExportKind::Memory, 0).export(TABLE, ExportKind::Table, 0);
            if let Some(tag) = tag {
                self.tags.tag(tag);
                self.exports.export(EXCEPTION, ExportKind::Tag, 0);
            }
            self.export_global(
                STACK_POINTER,
                ValType::I32,
                true,
                &ConstExpr::i32_const(linker.stack_top() as i32),
            );
        }
        self.export_global(TRAP_CODE, ValType::I32, true, &ConstExpr::i32_const(0));
        self.export_global(TRAP_POSITION, ValType::I64, true, &ConstExpr::i64_const(0));
        if !linker.options.imports_memory {
            let free = ConstExpr::i32_const(linker.data_end.next_multiple_of(16) as i32);
            self.export_global(HEAP_BASE, ValType::I32, false, &free);
        }
    }

    fn export(&mut self, linker: &Linker<'_>, exports: &[(Name, Export)]) {
        for (name, export) in exports {
            match *export {
                Export::Function(callee) => {
                    _ = self.exports.export(name, ExportKind::Func, linker.function_index(callee))
                }
                Export::Address(location) => {
                    self.export_global(name, ValType::I32, false, &constant(linker, location))
                }
            }
        }
    }

    fn import_global(&mut self, name: &str, mutable: bool) {
        self.imports.import(HOST, name, GlobalType { val_type: ValType::I32, mutable, shared: false });
        self.name_global(name);
    }

    fn export_global(&mut self, name: &str, val_type: ValType, mutable: bool, value: &ConstExpr) {
        self.globals.global(GlobalType { val_type, mutable, shared: false }, value);
        self.exports.export(name, ExportKind::Global, self.global_count);
        self.name_global(name);
    }

    fn name_global(&mut self, name: &str) {
        self.global_names.append(self.global_count, name);
        self.global_count += 1;
    }
}

fn constant(linker: &Linker<'_>, Location { base, offset }: Location) -> ConstExpr {
    let mut bytes = Vec::new();
    let mut sink = InstructionSink::new(&mut bytes);
    match base.map(|base| linker.global_index(base)) {
        None => sink.i32_const(offset as i32),
        Some(base) if offset == 0 => sink.global_get(base),
        Some(base) => sink.global_get(base).i32_const(offset as i32).i32_add(),
    };
    ConstExpr::raw(bytes)
}

fn types(linker: &Linker<'_>) -> TypeSection {
    let mut types = TypeSection::new();
    for FunctionType { params, results } in &linker.types {
        types.ty().function(params.iter().copied().map(value_type), results.iter().copied().map(value_type));
    }
    types
}

fn needs(linker: &Linker<'_>) -> CustomSection<'static> {
    let (mut sizes, mut data) = (Vec::new(), vec![DYLINK_MEMORY_INFO]);
    for number in [linker.data_end as u32, linker.data_align.ilog2(), linker.table.len() as u32, 0] {
        number.encode(&mut sizes);
    }
    sizes[..].encode(&mut data);
    CustomSection { name: "dylink.0".into(), data: data.into() }
}

fn names(linker: &Linker<'_>, globals: &NameMap) -> NameSection {
    let (mut names, mut functions) = (NameSection::new(), NameMap::new());
    for (index, &(referent, _)) in
        (0..).zip(linker.imported_functions.iter().chain(&linker.defined_functions))
    {
        functions.append(index, &linker.symbols.entries[referent].name);
    }
    names.functions(&functions);
    names.globals(globals);
    names
}
