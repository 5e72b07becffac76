//! Engines, with their cache, queue and statistics.

use std::ffi::c_void;

use fettle::ir::Body;
use fettle::{Config, Engine, Module, ModuleOptions, Tier};

use crate::config::Settings;
use crate::convert::{Bool, Bytes, Char, Finished, Room, Text, fill};
use crate::error::{Failure, clear_last, from_callback};

/// The package's version as one number: 1.2.3 is 1002003.
pub(crate) const VERSION: u32 = {
    const fn part(text: &str) -> u32 {
        let Ok(number) = u32::from_str_radix(text, 10) else { panic!("a version's parts are numbers") };
        number
    }
    part(env!("CARGO_PKG_VERSION_MAJOR")) * 1_000_000
        + part(env!("CARGO_PKG_VERSION_MINOR")) * 1_000
        + part(env!("CARGO_PKG_VERSION_PATCH"))
};

objects! {
    /// A handle to an engine, which compiles and holds code. The engine lives as long as any of its modules.
    fettle_engine = Engine, fettle_engine_free(engine);
}

structs! {
    /// One of an engine's counters.
    fettle_statistic = Statistic {
        /// It lasts as long as the library.
        name: Text,
        value: u64,
    }
}

callbacks! {
    /// Fills a new module for the cache. To fail, give false: the thread's last error is then the reason.
    /// It may throw, and must not `longjmp`.
    fettle_cache_callback = CacheCallback(data: *mut c_void, module: *const Module) -> Bool;
}

functions! {
    /// The library's version, in the form of `FETTLE_VERSION`, which is the header's.
    fn fettle_version() -> u32 { VERSION }

    /// The library's version as text, which lasts as long as the library.
    fn fettle_version_string() -> *const Char { concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast() }

    /// A new engine. A null `config` means the defaults.
    fn fettle_engine_new(config: Option<Finished<Settings>>) -> Box<Engine> {
        Engine::new(config.map_or_else(Config::new, Settings::to_config))?.into()
    }

    /// Another handle to the same engine.
    fn fettle_engine_clone(engine: &Engine) -> Box<Engine> { engine.clone().into() }

    /// Takes a module out of the cache. Gives null, with no error, if none is cached under `key` and
    /// `options`.
    fn fettle_engine_uncache(
        engine: &Engine,
        key[key_size]: Bytes,
        options: Option<Finished<ModuleOptions>>,
    ) -> Option<Box<Module>> {
        engine.uncache(key, options.cloned().unwrap_or_default()).map(Box::new)
    }

    /// Takes every module out of the cache.
    fn fettle_engine_clear_cache(engine: &Engine) { engine.clear_cache() }

    /// Compiles what is queued, on this thread too, and returns when all of it is done.
    fn fettle_engine_finish_queue(engine: &Engine) { engine.finish_queue() }

    /// Frees what was retired and no pin protects. The engine also does so whenever it retires or compiles
    /// something, and when a pin is renewed or a token freed, but never when a pin ends.
    fn fettle_engine_reclaim(engine: &Engine) { engine.reclaim() }

    /// Reads all counters at one moment, and stores the first `capacity`. Gives how many there are.
    fn fettle_engine_statistics(engine: &Engine, statistics[capacity]: Room<Statistic>) -> usize {
        let counters = engine.statistics().iter().collect();
        fill(statistics, counters, |(name, value)| Statistic { name: name.into(), value })
    }

    /// One counter, such as "compiled_fast" or "live_code_bytes".
    fn fettle_engine_statistic(engine: &Engine, name: &str) -> u64 {
        let counter = engine.statistics().iter().find(|&(known, _)| known == name);
        let unknown = || Failure::argument(format_args!("is {name:?}, which is no counter")).about("name");
        counter.ok_or_else(unknown)?.1
    }

    /// The assembly that this engine makes of a body in a tier. Nothing is linked, inlined or installed.
    fn fettle_engine_disassemble(engine: &Engine, body: &Body, tier: Tier) -> String {
        engine.disassemble(body, tier)?
    }
}

reentrant_functions! {
    /// The module that is cached under `key` and `options`, which may be null. If there is none, `build`
    /// fills a new one, while other threads that ask for it wait. If `build` fails, nothing is cached. The
    /// cache lasts until the engine's last `fettle_engine` handle is freed.
    fn fettle_engine_cached(
        engine: &Engine,
        key[key_size]: Bytes,
        options: Option<Finished<ModuleOptions>>,
        build: CacheCallback,
        data: *mut c_void,
    ) -> Box<Module> {
        let build = build.0.ok_or_else(|| Failure::null().about("build"))?;
        let fill = |module: &Module| {
            clear_last();
            // SAFETY: the host vouches for its callback, and the module outlives the call.
            let succeeded = unsafe { build(data, module) }.get();
            if succeeded { Ok(()) } else { Err(from_callback("the host did not build the module")) }
        };
        engine.cached(key, options.cloned().unwrap_or_default(), fill)?.into()
    }
}
