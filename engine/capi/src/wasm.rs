//! WebAssembly modules.

use std::ffi::c_void;

use fettle::ir::Body;
use fettle::{Data, Tier, WasmModule};

use crate::convert::{Bytes, Finished};
use crate::error::Draft;

/// Bytes that the library made.
pub(crate) struct Buffer(Vec<u8>);

objects! {
    /// Functions and data that are compiled together into one WebAssembly module. It needs no engine, and keeps
    /// its first error.
    fettle_wasm_module = Draft<WasmModule>, fettle_wasm_module_free(module);
    /// Bytes that the library made.
    fettle_buffer = Buffer, fettle_buffer_free(buffer);
}

functions! {
    /// An empty module that will be optimised, and will have its own memory with a stack of 1 MiB.
    fn fettle_wasm_module_new() -> Box<Draft<WasmModule>> { Draft::new(WasmModule::new()) }
}

setters! {
    module: WasmModule = WasmModule::new();

    /// Chooses between compiling quickly and optimising.
    fn fettle_wasm_module_set_tier(tier: Tier) { module.with_tier(tier) }

    /// Whether the module imports its memory and its table, so that it can join one that is running.
    fn fettle_wasm_module_set_imported_memory(enabled: bool) { module.with_imported_memory(enabled) }

    /// Sets the size of the stack that holds slots. A module that imports its memory uses its host's.
    fn fettle_wasm_module_set_stack_bytes(bytes: u32) { module.with_stack_bytes(bytes) }
}

methods! {
    module: WasmModule, crate::convert::Scope::none();

    /// Adds a function that is exported under the body's name.
    fn fettle_wasm_module_define(body: Box<Body>) { module.define(*body)? }

    /// Adds a data object, whose address is exported under its name.
    fn fettle_wasm_module_define_data(name: &str, data: Finished<Data>) { module.define_data(name, data)? }

    /// Adds a file of `.fet` text, or of LLVM text for x86-64 or AArch64. `name` is what errors call it.
    fn fettle_wasm_module_load(name: &str, text[size]: Bytes) { module.load(name, text)? }
}

functions! {
    /// Links and compiles what has been added, and gives the module in the binary format. Names that nothing
    /// defines are imported from `env`.
    fn fettle_wasm_module_compile(module: Finished<WasmModule>) -> Box<Buffer> { Buffer(module.compile()?).into() }

    /// Its bytes, which last as long as the buffer.
    fn fettle_buffer_data(buffer: &Buffer) -> *const c_void { buffer.0.as_ptr().cast() }

    /// How many there are.
    fn fettle_buffer_size(buffer: &Buffer) -> usize { buffer.0.len() }
}
