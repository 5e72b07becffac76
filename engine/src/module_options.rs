//! The options of a module.

use crate::Module;

/// How a [`Module`] finds the names that it does not define.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct ModuleOptions {
    pub(crate) name: String,
    pub(crate) imports: Vec<Module>,
    pub(crate) process_symbols: bool,
}

impl ModuleOptions {
    /// The defaults: no name, no imports, and the symbols of the process in view.
    pub fn new() -> Self {
        Self { name: String::new(), imports: Vec::new(), process_symbols: true }
    }

    /// Names the module, for the host's own use.
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Makes visible what `module` defines or binds, now or later, and keeps it alive. Earlier imports
    /// hide later ones. What `module` itself imports stays hidden.
    pub fn with_import(mut self, module: &Module) -> Self {
        self.imports.push(module.clone());
        self
    }

    /// Whether a name that nothing else supplies is sought in the process, and in the C, math and C++
    /// libraries.
    pub fn with_process_symbols(self, process_symbols: bool) -> Self {
        Self { process_symbols, ..self }
    }
}

impl Default for ModuleOptions {
    fn default() -> Self {
        Self::new()
    }
}
