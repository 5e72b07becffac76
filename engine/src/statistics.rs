//! What an engine has done, and what it holds.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

macro_rules! statistics {
    ($(#[doc = $doc:literal] $name:ident: $variant:ident,)*) => {
        #[derive(Clone, Copy)]
        pub(crate) enum Counter {
            $($variant,)*
        }

        const NAMES: &[&str] = &[$(stringify!($name)),*];

        impl Statistics {
            $(
                #[doc = $doc]
                pub fn $name(&self) -> u64 {
                    self.0[Counter::$variant as usize]
                }
            )*
        }
    };
}

statistics! {
    /// Functions declared so far.
    functions: Functions,
    /// Compilations in the fast tier so far.
    compiled_fast: CompiledFast,
    /// Compilations of whole functions in the optimising tier so far.
    compiled_opt: CompiledOpt,
    /// Compilations so far of the rest of a function, for a hot loop to move into.
    compiled_loops: CompiledLoops,
    /// Compilations that failed so far.
    failures: Failures,
    /// IR instructions compiled so far.
    ir_instructions: IrInstructions,
    /// Nanoseconds spent on the way from text to verified IR.
    parse_ns: ParseNs,
    /// Nanoseconds spent on the way from verified IR to callable code, on all threads together.
    compile_ns: CompileNs,
    /// Bytes of code and constants generated so far.
    code_bytes: CodeBytes,
    /// Call sites patched so far.
    patched_call_sites: PatchedCallSites,
    /// Requests to the module cache that needed no build.
    cache_hits: CacheHits,
    /// Builds that the module cache started.
    cache_misses: CacheMisses,
    /// Modules that the cache has dropped for its budget.
    cache_evictions: CacheEvictions,
    /// Functions that have lost their code to the budget.
    evictions: Evictions,
    /// Modules that exist now.
    live_modules: LiveModules,
    /// Bytes of IR that are held now: to be compiled, optimised or inlined.
    live_ir_bytes: LiveIrBytes,
    /// Bytes of code that exist now.
    live_code_bytes: LiveCodeBytes,
    /// Those bytes of code that are neither retired nor for a loop to move into. The code budget limits them.
    live_current_code_bytes: LiveCurrentCodeBytes,
    /// Bytes that the modules in the cache take now. The cache's budget limits them.
    live_cached_bytes: LiveCachedBytes,
    /// Bytes of data that exist now, thread-locals aside.
    live_data_bytes: LiveDataBytes,
}

/// An engine's counters at one moment.
#[derive(Clone, PartialEq, Eq)]
pub struct Statistics([u64; NAMES.len()]);

impl Statistics {
    /// Each counter with the name of its method. Later versions may have more.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        NAMES.iter().copied().zip(self.0)
    }

    pub(crate) fn with(mut self, counter: Counter, value: u64) -> Self {
        self.0[counter as usize] = value;
        self
    }
}

impl std::fmt::Debug for Statistics {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[derive(Default)]
pub(crate) struct Counters([AtomicU64; NAMES.len()]);

impl Counters {
    pub fn add(&self, counter: Counter, amount: usize) {
        self.0[counter as usize].fetch_add(amount as u64, Ordering::Relaxed);
    }

    pub fn subtract(&self, counter: Counter, amount: usize) {
        self.0[counter as usize].fetch_sub(amount as u64, Ordering::Relaxed);
    }

    pub fn adjust(&self, counter: Counter, growth: isize) {
        self.0[counter as usize].fetch_add((growth as i64).cast_unsigned(), Ordering::Relaxed);
    }

    /// A race may take a counter below 0 for a moment, which reads as 0.
    pub fn get(&self, counter: Counter) -> usize {
        self.0[counter as usize].load(Ordering::Relaxed).cast_signed().max(0) as usize
    }

    pub fn add_time(&self, counter: Counter, time: Duration) {
        self.add(counter, time.as_nanos() as usize);
    }

    pub fn read(&self) -> Statistics {
        Statistics(
            self.0.each_ref().map(|counter| counter.load(Ordering::Relaxed).cast_signed().max(0) as u64),
        )
    }
}
