//! Modules, and the data and text that go into them.

use std::ffi::c_void;

use fettle::ir::{Body, Signature};
use fettle::{
    Data, Engine, Function, Initializers, Module, ModuleOptions, Priority, Program, Source, Tier, When,
};

use crate::convert::{Bytes, Char, Code, Finished, List, Out, Room, Text, arg, fill};
use crate::error::{Draft, Failure};

objects! {
    /// How a module finds the names that it does not define. It keeps its first error.
    fettle_module_options = Draft<ModuleOptions>, fettle_module_options_free(options);
    /// A handle to a module: a namespace to which functions and data can be added at any time. Its code and
    /// data are freed once it has no handle, no function handle and no importer. No thread may then be
    /// running its code.
    fettle_module = Module, fettle_module_free(module);
    /// The description of a data object. It keeps its first error.
    fettle_data = Draft<Data>, fettle_data_free(data);
    /// Files of IR that are linked to one another by name. It can be linked into any number of modules.
    fettle_program = Program, fettle_program_free(program);
    /// The constructors and destructors of what was linked, which are the host's to call.
    fettle_initializers = Initializers, fettle_initializers_free(initializers);
}

structs! {
    /// A file of `.fet` or LLVM text.
    fettle_source = RawSource {
        /// What errors call the file.
        name: *const Char,
        text: *const c_void,
        text_size: usize,
    }
}

arg! {
    impl for Source: |raw: RawSource, _, scope| -> Source {
        let name = <&str>::read(raw.name, 0, scope).map_err(|failure| failure.in_field("name"))?;
        let text = Bytes::read(raw.text, raw.text_size, scope).map_err(|failure| failure.in_field("text"))?;
        Ok(Source::new(name, text.to_vec()))
    }
}

fn hand_over(initializers: Initializers, place: Option<&mut *mut Initializers>) -> bool {
    if let Some(place) = place {
        *place = Box::into_raw(initializers.into());
    }
    true
}

functions! {
    /// The defaults: no name, no imports, and the symbols of the process in view.
    fn fettle_module_options_new() -> Box<Draft<ModuleOptions>> { Draft::new(ModuleOptions::new()) }
}

setters! {
    options: ModuleOptions = ModuleOptions::new();

    /// Names the module, for the host's own use.
    fn fettle_module_options_set_name(name: &str) { options.with_name(name) }

    /// Makes visible what `module` defines or binds, now or later, and keeps it alive. Earlier imports hide
    /// later ones.
    fn fettle_module_options_add_import(module: &Module) { options.with_import(module) }

    /// Whether a name that nothing else supplies is sought in the process, and in the C, math and C++
    /// libraries.
    fn fettle_module_options_set_process_symbols(enabled: bool) { options.with_process_symbols(enabled) }
}

functions! {
    /// A new, empty module. A null `options` means the defaults.
    fn fettle_module_new(engine: &Engine, options: Option<Finished<ModuleOptions>>) -> Box<Module> {
        engine.module(options.cloned().unwrap_or_default()).into()
    }

    /// Another handle to the same module.
    fn fettle_module_clone(module: &Module) -> Box<Module> { module.clone().into() }

    /// Whether two handles are of one module.
    fn fettle_module_equals(module: &Module, other: &Module) -> bool { module == other }

    /// The name from its options, which lasts as long as the handle.
    fn fettle_module_name(module: &Module) -> Text { module.name().into() }

    /// The engine that it belongs to.
    fn fettle_module_engine(module: &Module) -> Box<Engine> { module.engine().into() }

    /// Adds a function that has an address and no body. The body comes from `fettle_function_define`, or else
    /// from the body callback at the first call.
    fn fettle_module_declare(module: &Module, name: &str, signature: Finished<Signature>) -> Box<Function> {
        module.declare(name, signature.clone())?.into()
    }

    /// As `fettle_module_declare`, for a function that `fettle_function_replace` can give one body after another.
    fn fettle_module_declare_replaceable(
        module: &Module,
        name: &str,
        signature: Finished<Signature>,
    ) -> Box<Function> {
        module.declare_replaceable(name, signature.clone())?.into()
    }

    /// Adds a function with this body, under the body's name. It is compiled at its first call.
    fn fettle_module_define(module: &Module, body: Box<Body>) -> Box<Function> {
        module.define(*body)?.into()
    }

    /// Gives a name to data of the host's.
    fn fettle_module_bind(module: &Module, name: &str, address: *const c_void) -> bool {
        module.bind(name, address.cast()).map(|()| true)?
    }

    /// Gives a name to a function of the host's.
    fn fettle_module_bind_code(module: &Module, name: &str, code: Code) -> bool {
        module.bind(name, code.address().ok_or_else(|| Failure::null().about("code"))?).map(|()| true)?
    }

    /// The function that the module has under this name. Having none is an error.
    fn fettle_module_function(module: &Module, name: &str) -> Box<Function> {
        module.function(name).ok_or_else(|| Failure::absent("function", name))?.into()
    }

    /// The address of what the module defines or binds under this name. For a thread-local it is that of the
    /// calling thread's copy. Having none is an error.
    fn fettle_module_lookup(module: &Module, name: &str) -> *mut c_void {
        module.lookup(name).ok_or_else(|| Failure::absent("symbol", name))?.cast_mut().cast()
    }

    /// Stores handles to its first `capacity` functions, in the order of their names, and gives how many it
    /// has. The caller frees each that was stored.
    fn fettle_module_functions(module: &Module, functions[capacity]: Room<*mut Function>) -> usize {
        fill(functions, module.functions(), |function| Box::into_raw(function.into()))
    }

    /// A constant that holds a copy of these bytes, aligned to 16.
    fn fettle_data_new(bytes[size]: Bytes) -> Box<Draft<Data>> { Draft::new(Data::new(bytes)) }

    /// A writable object of `size` zeros, aligned to 16.
    fn fettle_data_zeroed(size: u64) -> Box<Draft<Data>> { Draft::new(Data::zeroed(size)) }
}

setters! {
    data: Data = Data::zeroed(0);

    /// Sets the alignment, a power of two.
    fn fettle_data_set_align(align: u32) { data.with_align(align) }

    /// Whether code may write it.
    fn fettle_data_set_writable(enabled: bool) { data.with_writable(enabled) }

    /// Whether each thread has its own copy, which code finds with `fettle_build_thread_local`.
    fn fettle_data_set_thread_local(enabled: bool) { data.with_thread_local(enabled) }

    /// Stores the address of `target`, plus `addend`, in the eight bytes at `offset`.
    fn fettle_data_add_address(offset: u64, target: &str, addend: i64) {
        data.with_address(offset, target, addend)
    }
}

functions! {
    /// Reads copies of `.fet` and LLVM text, told apart by content. A fault inside the body of an LLVM
    /// function is found when it is compiled. Reading stops at `engine`'s limit on functions; the program can be
    /// linked into the modules of any engine.
    fn fettle_program_read(engine: &Engine, sources[count]: List<Source>) -> Box<Program> {
        Program::read(engine, sources)?.into()
    }

    /// Stores the first `capacity` constructors, in the order in which to call them, and gives how many there
    /// are.
    fn fettle_initializers_constructors(
        initializers: &Initializers,
        constructors[capacity]: Room<Code>,
    ) -> usize {
        fill(constructors, initializers.constructors().collect(), Code::at)
    }

    /// Stores the first `capacity` destructors, in the order in which to call them, and gives how many there
    /// are.
    fn fettle_initializers_destructors(
        initializers: &Initializers,
        destructors[capacity]: Room<Code>,
    ) -> usize {
        fill(destructors, initializers.destructors().collect(), Code::at)
    }
}

reentrant_functions! {
    /// Adds a data object, which lasts as long as the module. Whatever it points to, other than itself, must
    /// have an address by now.
    fn fettle_module_define_data(module: &Module, name: &str, data: Finished<Data>) -> bool {
        module.define_data(name, data).map(|()| true)?
    }

    /// Adds a program's functions and data: all of them, or after an error none. `initializers`, unless null,
    /// receives an object that the caller frees.
    fn fettle_module_link(module: &Module, program: &Program, initializers: Out<*mut Initializers>) -> bool {
        hand_over(module.link(program)?, initializers)
    }

    /// Reads one file and links it, as `fettle_program_read` and `fettle_module_link` do. Callbacks must not
    /// `longjmp`.
    fn fettle_module_load(
        module: &Module,
        name: &str,
        text[size]: Bytes,
        initializers: Out<*mut Initializers>,
    ) -> bool {
        hand_over(module.link(&read_one(module, name, text)?)?, initializers)
    }

    /// Compiles every function that has a body, and stops at the first error. Callbacks must not `longjmp`.
    fn fettle_module_compile(module: &Module, tier: Tier) -> bool {
        module.compile(tier, When::Now).map(|()| true)?
    }

    /// Queues every function that has a body. Callbacks must not `longjmp`.
    fn fettle_module_queue(module: &Module, tier: Tier, priority: Priority) -> bool {
        module.compile(tier, When::Queued(priority)).map(|()| true)?
    }
}

/// Reading calls no callback, so a panic in a reader can be caught.
fn read_one(module: &Module, name: &str, text: &[u8]) -> crate::error::Result<Program> {
    crate::error::catching("fettle_module_load", || {
        Ok(Program::read(&module.engine(), [Source::new(name, text.to_vec())])?)
    })
}
