//! What dynamic languages need, in every tier, with code that is patched and with code that tests flags.

mod assumptions;
mod caches;
mod entries;
mod exits;
mod reentry;
mod unusual;
mod walks;

use std::sync::Arc;

use fettle::{CacheAnswer, CacheMiss, Config, Function, Host, Module, TakenExit, Tiering, ir};

use crate::support::*;

type ExitHook = dyn Fn(&Function, &TakenExit) + Send + Sync;
type MissHook = dyn Fn(&Function, &CacheMiss) -> CacheAnswer + Send + Sync;
type PollHook = dyn Fn(&Function, *mut u8) + Send + Sync;
type BodyHook = dyn Fn(&Function) -> ir::Body + Send + Sync;

/// A host made of closures.
#[derive(Clone, Default)]
struct Handlers {
    exit: Option<Arc<ExitHook>>,
    miss: Option<Arc<MissHook>>,
    poll: Option<Arc<PollHook>>,
    body: Option<Arc<BodyHook>>,
}

impl Host for Handlers {
    fn exit(&self, function: &Function, exit: &TakenExit) -> bool {
        self.exit.as_ref().map(|hook| hook(function, exit)).is_some()
    }

    fn cache_miss(&self, function: &Function, miss: &CacheMiss) -> Option<CacheAnswer> {
        self.miss.as_ref().map(|hook| hook(function, miss))
    }

    fn poll(&self, function: &Function, context: *mut u8) {
        self.poll.iter().for_each(|hook| hook(function, context));
    }

    fn body(&self, function: &Function) -> fettle::Result<ir::Body> {
        Ok(self.body.as_ref().unwrap()(function))
    }
}

impl Handlers {
    fn on_exit(hook: impl Fn(&Function, &TakenExit) + Send + Sync + 'static) -> Self {
        Self { exit: Some(Arc::new(hook)), ..Self::default() }
    }

    fn on_miss(hook: impl Fn(&CacheMiss) -> CacheAnswer + Send + Sync + 'static) -> Self {
        Self { miss: Some(Arc::new(move |_, miss| hook(miss))), ..Self::default() }
    }

    fn module(&self, config: Config) -> Module {
        module_with(config.with_host(Arc::new(self.clone())).with_compiler_checks(true))
    }

    /// An empty module for each tier and each way of diverting code.
    fn modules(&self) -> impl Iterator<Item = Module> {
        let tiers = [Tiering::Fast, Tiering::Opt].map(|tiering| Config::new().with_tiering(tiering));
        let tiers = tiers.into_iter().chain([tiering_at_once()]);
        let configs = tiers.flat_map(|config| [true, false].map(|it| config.clone().with_code_patching(it)));
        configs.chain(debugged(tiering_at_once())).map(|config| self.module(config))
    }

    /// The function `f` of a text, in each of those.
    fn functions(&self, text: &str) -> impl Iterator<Item = Function> {
        self.modules().map(move |module| load(&module, text))
    }
}

fn load(module: &Module, text: &str) -> Function {
    module.load("test.fet", fet(text)).unwrap();
    module.function("f").unwrap()
}

/// The lines of the optimised code of a body.
fn listing_of(module: &Module, body: &ir::Body) -> Vec<String> {
    let listing = module.engine().disassemble(body, fettle::Tier::Opt).unwrap();
    listing.lines().skip(1).map(|line| line.trim().to_owned()).collect()
}

/// The instructions of the first loop in a listing, up to the branch that closes it.
fn first_loop(listing: &[String]) -> &[String] {
    let closes = |(end, line): (usize, &String)| {
        let label = format!("{}:", line.rsplit(' ').next()?);
        Some(&listing[listing[..end].iter().position(|line| *line == label)? + 1..=end])
    };
    listing.iter().enumerate().find_map(closes).unwrap_or_else(|| panic!("no loop in {listing:#?}"))
}

/// A loop that counts its parameter down, with whatever `turn` adds at each turn.
fn counting_down(turn: impl FnOnce(&mut ir::Builder, ir::Value)) -> ir::Body {
    let mut b = ir::Builder::new("f", unary());
    let (again, done) = (b.block(), b.block());
    let left = b.block_param(again, ir::Type::I64);
    b.jump((again, &[b.param(0)]));
    b.switch_to(again);
    turn(&mut b, left);
    let one = b.int(ir::Type::I64, 1);
    let next = b.sub(left, one);
    b.branch(next, (again, &[next]), done);
    b.switch_to(done);
    b.ret(&[next]);
    b.finish().unwrap()
}
