//! Short ways to make engines, bodies and hosts.

pub mod compilers;
pub mod native;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(windows, path = "windows.rs")]
pub mod os;
pub mod pins;
pub mod process;

use std::sync::Arc;

use fettle::ir::{Body, Builder, Signature, Type};
use fettle::{
    Config, DebugAid, Engine, Error, Escape, Event, Function, Host, Module, ModuleOptions, Result, Trap,
};

/// The type of nearly every function in these tests.
pub type Unary = extern "C-unwind" fn(i64) -> i64;

pub fn unary() -> Signature {
    Signature::new(&[Type::I64], &[Type::I64])
}

pub fn module_with(config: Config) -> Module {
    Engine::new(config).unwrap().module(ModuleOptions::new())
}

pub fn module() -> Module {
    module_with(Config::new().with_compiler_checks(true))
}

/// Moves to optimised code at the first chance.
pub fn tiering_at_once() -> Config {
    Config::new().with_hot_calls(1).with_hot_turns(1).with_workers(0).with_compiler_checks(true)
}

/// With pages for a debugger's breakpoints, if this system has them.
pub fn debugged(config: Config) -> Option<Config> {
    os::HAS_DEBUGGER.then(|| config.with_debug_aid(DebugAid::Breakpoints, true))
}

pub fn fet(text: &str) -> String {
    format!("fettle 1\n{text}\n")
}

pub fn loaded(text: &str) -> Module {
    let module = module();
    module.load("test.fet", fet(text)).unwrap();
    module
}

/// `x + amount`.
pub fn adding(name: &str, amount: i64) -> Body {
    let mut b = Builder::new(name, unary());
    let amount = b.int(Type::I64, amount);
    let sum = b.add(b.param(0), amount);
    b.ret(&[sum]);
    b.finish().unwrap()
}

/// `x` passed through each callee in turn.
pub fn calling(name: &str, callees: &[impl AsRef<str>]) -> Body {
    let mut b = Builder::new(name, unary());
    let result = callees.iter().fold(b.param(0), |value, callee| {
        let callee = b.address_of(callee.as_ref());
        b.call(callee, &unary(), &[value])[0]
    });
    b.ret(&[result]);
    b.finish().unwrap()
}

pub fn call(function: &Function, argument: i64) -> i64 {
    assert_eq!(*function.signature(), unary());
    os::call(function.address(), [argument as usize, 0])
}

pub fn call_named(module: &Module, name: &str, argument: i64) -> i64 {
    call(&module.function(name).unwrap(), argument)
}

pub fn checked(function: &Function, argument: i64) -> Result<i64, Escape> {
    let thread = function.module().engine().thread();
    unsafe { thread.enter(|| call(function, argument)) }
}

pub extern "C-unwind" fn negate(x: i64) -> i64 {
    -x
}

type Hook<F> = Option<Box<F>>;
type BodyHook = dyn Fn(&Function) -> Result<Body> + Send + Sync;
type ResolveHook = dyn Fn(&Module, &str) -> Option<*const u8> + Send + Sync;
type TrapHook = dyn Fn(&Function, Trap) + Send + Sync;
type EventHook = dyn Fn(&Function, Event) + Send + Sync;

/// A host made of closures.
#[derive(Default)]
pub struct Hooks {
    pub body: Hook<BodyHook>,
    pub resolve: Hook<ResolveHook>,
    pub trap: Hook<TrapHook>,
    pub release: Hook<dyn Fn(usize) + Send + Sync>,
    pub event: Hook<EventHook>,
}

impl Hooks {
    pub fn config(self) -> Config {
        Config::new().with_host(Arc::new(self))
    }

    pub fn module(self) -> Module {
        module_with(self.config())
    }
}

impl Host for Hooks {
    fn body(&self, function: &Function) -> Result<Body> {
        self.body.as_ref().map_or_else(|| Err(Error::host("no body")), |hook| hook(function))
    }

    fn resolve(&self, module: &Module, name: &str) -> Option<*const u8> {
        self.resolve.as_ref()?(module, name)
    }

    fn trap(&self, function: &Function, trap: Trap) {
        self.trap.iter().for_each(|hook| hook(function, trap));
    }

    fn release(&self, user_data: usize) {
        self.release.iter().for_each(|hook| hook(user_data));
    }

    fn event(&self, function: &Function, event: Event) {
        self.event.iter().for_each(|hook| hook(function, event));
    }
}

/// What hooks saw, from any thread.
pub struct Log<T>(Arc<std::sync::Mutex<Vec<T>>>);

impl<T: Send> Log<T> {
    /// The log, and the function that adds to it.
    pub fn new() -> (Self, impl Fn(T) + Clone + Send + Sync) {
        let entries = Arc::new(std::sync::Mutex::new(Vec::new()));
        (Self(Arc::clone(&entries)), move |entry| entries.lock().unwrap().push(entry))
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
