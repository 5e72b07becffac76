//! `fettle run`: what a linker, a loader and the C start-up would do for a program.

use std::ffi::{CString, OsString, c_char, c_int};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use fettle::ir::{Convention, Param, TrapCode};
use fettle::{
    Config, Engine, Error, Escape, Event, Function, Host, Initializers, Module, ModuleOptions, Program,
    Result, Tier, Tiering, Trap, When,
};
use fettle_codegen::ir::Linkage;
use fettle_runtime::Library;

use crate::arguments::{Cpu, Run, RunTier};
use crate::files::{self, StatsFile};
use crate::os;
use crate::report::{self, Progress};

/// How the C library calls `main` and constructors. They may declare fewer parameters.
type Entry = unsafe extern "C-unwind" fn(c_int, *mut *mut c_char, *mut *mut c_char) -> c_int;

/// The running program. It is never dropped: its threads and exit handlers outlast `main`.
static PROCESS: OnceLock<Process> = OnceLock::new();

struct Process {
    main: Function,
    initializers: Initializers,
    /// The tier whose code never comes back to the compiler.
    last_tier: Tier,
    stats: Option<StatsFile>,
    /// Tells the process that the command started from the children that it forks.
    id: u32,
}

/// Gives the program's exit status.
pub fn run(arguments: Run) -> Result<c_int> {
    let process = load(&arguments)?;
    let process = PROCESS.get_or_init(|| process);
    let argv = argument_vector(arguments);
    // SAFETY: running the program is what the user asked for, and `load` has checked the entry's signature.
    unsafe {
        let call = |entry: Entry| entry(argv.len() as c_int - 1, argv.as_ptr().cast_mut(), os::environment());
        os::name_program(argv[0]);
        // Handlers run in reverse order, so those of the program come before these.
        libc::atexit(at_exit);
        os::at_quick_exit(write_stats_or_fail);
        for constructor in process.initializers.constructors() {
            call(std::mem::transmute::<*const u8, Entry>(constructor));
        }
        let status = call(process.main.cast());
        Ok(if process.main.signature().results().is_empty() { 0 } else { status })
    }
}

fn load(arguments: &Run) -> Result<Process> {
    let stats = arguments.common.stats.as_deref().map(StatsFile::create).transpose()?;
    let sources = files::read_all(&arguments.files)?;
    let libraries = arguments.load.iter().map(open_library).collect::<Result<_>>()?;
    let config = configure(arguments).with_host(Arc::new(Loader { libraries }));
    let module = Engine::new(config)?.module(ModuleOptions::new());
    let program = Program::read(&module.engine(), sources)?;
    let initializers = module.link(&program)?;
    let main = find_entry(&module, &arguments.entry)?;
    if arguments.eager {
        let tier = if matches!(arguments.tier, RunTier::Opt) { Tier::Opt } else { Tier::Fast };
        compile_everything(&program, &module, tier)?;
    }
    let last_tier = if matches!(arguments.tier, RunTier::Fast) { Tier::Fast } else { Tier::Opt };
    Ok(Process { main, initializers, last_tier, stats, id: std::process::id() })
}

fn configure(arguments: &Run) -> Config {
    let tiering = match arguments.tier {
        RunTier::Auto => Tiering::Auto,
        RunTier::Fast => Tiering::Fast,
        RunTier::Opt => Tiering::Opt,
    };
    let config = Config::new()
        .with_tiering(tiering)
        .with_workers(arguments.workers)
        .with_compiler_checks(arguments.common.check_compiler)
        .with_exception_model(arguments.common.eh);
    let config =
        arguments.limit.iter().fold(config, |config, &(limit, value)| config.with_limit(limit, value));
    let config = arguments.hot_calls.into_iter().fold(config, Config::with_hot_calls);
    let config = arguments.hot_turns.into_iter().fold(config, Config::with_hot_turns);
    let config = arguments.common.harden.iter().fold(config, |config, &it| config.with_hardening(it, true));
    if arguments.common.cpu == Cpu::Baseline { config.with_baseline_cpu() } else { config }
}

fn compile_everything(program: &Program, module: &Module, tier: Tier) -> Result<()> {
    let functions = module.functions();
    let progress = Progress::new("Compiling", functions.len());
    for function in functions {
        function.compile(tier, When::Now)?;
        progress.advance();
    }
    // Weak definitions that lost are not in the module, but a fault in one is still the input's.
    for (index, unit) in program.units().iter().enumerate() {
        let mut weak = unit.functions.iter().filter(|function| function.linkage == Linkage::Weak);
        weak.try_for_each(|function| match program.exporter(&function.name) == Some(index) {
            true => Ok(()),
            false => function.body.get().map(drop),
        })?;
    }
    Ok(())
}

/// A bare name is a file of the current directory if there is one, and otherwise the loader's to find.
fn open_library(path: &PathBuf) -> Result<Library> {
    let found = if path.is_file() { &PathBuf::from(".").join(path) } else { path };
    // SAFETY: the user asked for this library's initialisers to run.
    unsafe { Library::open_global(found) }.map_err(Error::host)
}

fn find_entry(module: &Module, name: &str) -> Result<Function> {
    let missing = || format!("the input defines no public function {name:?}; --entry can name another");
    let function = module.function(name).ok_or_else(|| Error::host(missing()))?;
    let signature = function.signature();
    let are_integers = |params: &[Param], most| {
        params.len() <= most && params.iter().all(|p| !matches!(p, Param::Struct(_)) && p.ty().is_int())
    };
    let is_plain = signature.convention() == Convention::C && signature.struct_result().is_none();
    if is_plain && are_integers(signature.params(), 3) && are_integers(signature.results(), 1) {
        return Ok(function);
    }
    Err(Error::host(format_args!(
        "{name:?} cannot be called as `main`: it must have the C convention, take at most argc, argv and envp, \
         and return an integer or nothing"
    )))
}

/// C's `argv`, which starts with the first file's name and ends with a null pointer.
fn argument_vector(Run { files, arguments, .. }: Run) -> &'static [*mut c_char] {
    let words = files.into_iter().take(1).map(OsString::from).chain(arguments);
    let words = words
        .map(|word| CString::new(os::argument_bytes(word)).expect("an argument holds no NUL").into_raw());
    words.chain([std::ptr::null_mut()]).collect::<Vec<_>>().leak()
}

extern "C" fn at_exit() {
    let Some(process) = PROCESS.get() else { return };
    for destructor in process.initializers.destructors() {
        // SAFETY: the program named this function as a destructor.
        unsafe { std::mem::transmute::<*const u8, extern "C-unwind" fn()>(destructor)() };
    }
    if process.stats.is_some() {
        flush_streams();
        write_stats_or_fail();
    }
}

extern "C" fn write_stats_or_fail() {
    if PROCESS.get().is_some_and(|process| !process.write_stats()) {
        // SAFETY: it has no preconditions, and an exit handler cannot call `exit` again.
        unsafe { libc::_exit(1) };
    }
}

impl Process {
    /// Tells whether all went well.
    fn write_stats(&self) -> bool {
        let Some(stats) = self.stats.as_ref().filter(|_| self.id == std::process::id()) else { return true };
        let counters = self.main.module().engine().statistics();
        stats.write(counters.iter()).map_err(|error| report::error(&error)).is_ok()
    }
}

fn flush_streams() {
    // SAFETY: a null pointer stands for every open stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Compiles all of the running program for the last time.
#[cfg_attr(windows, expect(dead_code, reason = "only signal handlers need it"))]
pub fn finish_compiling() {
    let Some(process) = PROCESS.get() else { return };
    for function in process.main.module().functions() {
        // A function that cannot be compiled is reported if it is ever called.
        let _ = function.compile(process.last_tier, When::Now);
    }
}

struct Loader {
    libraries: Vec<Library>,
}

impl Host for Loader {
    fn resolve(&self, _: &Module, name: &str) -> Option<*const u8> {
        let in_library = || self.libraries.iter().find_map(|library| library.symbol(name));
        os::wrapper(name).or_else(|| in_library().map(std::ptr::with_exposed_provenance))
    }

    fn event(&self, function: &Function, event: Event) {
        if event == Event::Failed
            && function.tier().is_some()
            && let Some(error) = function.error()
        {
            report::note(&format!("fettle: warning: hot code stays in the fast tier: {error}\n"));
        }
    }

    /// The program cannot go on, so its exit handlers do not run.
    fn trap(&self, function: &Function, trap: Trap) {
        flush_streams();
        let bad_input = function.error().filter(|_| trap.code() == TrapCode::NO_CODE);
        let status = bad_input.as_ref().map(report::error);
        if status.is_none() {
            report::note(&format!("fettle: trap: {}\n", Escape::Trap(function.clone(), trap)));
        }
        PROCESS.get().map(Process::write_stats);
        match status {
            // SAFETY: it has no preconditions.
            Some(status) => unsafe { libc::_exit(status) },
            None => std::process::abort(),
        }
    }
}
