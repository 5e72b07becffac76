//! The choices made when a code space is created.

/// Defences for the code that the run time itself generates: stubs, veneers and the resolver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hardening {
    /// x86-64: indirect jumps become returns, which the indirect-branch predictor cannot steer.
    pub retpoline: bool,
    /// x86-64: whatever an indirect branch can reach starts with `endbr64`.
    pub cet: bool,
    /// A barrier to straight-line speculation follows every indirect jump and return.
    pub sls: bool,
    /// AArch64: code pages are guarded, so an indirect branch must land on a `bti`.
    pub bti: bool,
    /// AArch64: return addresses are signed while they are on the stack.
    pub pac: bool,
}

/// How a [`CodeSpace`](crate::CodeSpace) maps, patches and registers its code.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Options {
    pub(crate) debugger: bool,
    pub(crate) debug_symbols: bool,
    pub(crate) perf_map: bool,
    pub(crate) jitdump: bool,
    pub(crate) hardening: Hardening,
    pub(crate) core_sync: bool,
    #[allow(dead_code, reason = "only Linux has a use for the loader")]
    pub(crate) loader: bool,
    pub(crate) region_size: usize,
    pub(crate) near: Option<usize>,
}

impl Options {
    /// The fastest configuration that the system allows.
    pub fn new() -> Self {
        Self {
            debugger: false,
            debug_symbols: false,
            perf_map: false,
            jitdump: false,
            hardening: Hardening::default(),
            core_sync: true,
            loader: true,
            // Half the reach of an AArch64 call, which leaves the other half for the host's code.
            region_size: 64 << 20,
            near: None,
        }
    }

    /// Uses private pages, in which a debugger can set breakpoints. No code is ever patched then:
    /// calls go through their stubs. This implies [`Self::with_debug_symbols`].
    pub fn with_debugger(self, debugger: bool) -> Self {
        Self { debugger, ..self }
    }

    /// Tells debuggers the names, frames and source lines of generated code.
    pub fn with_debug_symbols(self, debug_symbols: bool) -> Self {
        Self { debug_symbols, ..self }
    }

    /// Lists generated code in `/tmp/perf-PID.map`.
    pub fn with_perf_map(self, perf_map: bool) -> Self {
        Self { perf_map, ..self }
    }

    /// Records generated code in `jit-PID.dump`, in `$JITDUMPDIR` or the temporary folder.
    pub fn with_jitdump(self, jitdump: bool) -> Self {
        Self { jitdump, ..self }
    }

    /// Hardens stubs, veneers and the resolver.
    pub fn with_hardening(self, hardening: Hardening) -> Self {
        Self { hardening, ..self }
    }

    /// With `false`, behaves as where the system cannot synchronise cores: every call of a stub
    /// goes through the resolver.
    pub fn with_core_sync(self, core_sync: bool) -> Self {
        Self { core_sync, ..self }
    }

    /// With `false`, keeps clear of the dynamic loader and registers unwind data with the unwinder
    /// itself, as happens where the loader cannot be used.
    pub fn with_loader(self, loader: bool) -> Self {
        Self { loader, ..self }
    }

    /// How much address space to reserve for code at a time.
    pub fn with_region_size(self, region_size: usize) -> Self {
        Self { region_size, ..self }
    }

    /// Places code near this address, if there is room, rather than near the host's own code.
    pub fn with_placement(self, near: usize) -> Self {
        Self { near: Some(near), ..self }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}
