//! The part of the stress test that invalidates assumptions, links exits and resets inline caches.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use fettle::ir::{Body, Builder, IntCondition, SideExit, Type};
use fettle::{Assumption, Function, Module, Thread};

use super::enter;
use crate::support::*;

/// The arguments that take the check point and the exit. Greater ones are keys of the cache.
const ASSUME: i64 = 0;
const EXIT: i64 = 1;

const INVALID: i64 = -1;
pub const HANDLED: i64 = 100;
const LINKED: i64 = 200;

/// What the miss handler answers. It grows before each reset.
pub static ANSWER: AtomicI64 = AtomicI64::new(0);

pub struct Speculating {
    function: Function,
    /// It may inline the function.
    caller: Function,
    link_target: Function,
    /// The present body's generation and assumption. Held for every change.
    current: Mutex<(i64, Assumption)>,
    /// The latest generation whose assumption is known to be invalid, and the answer as of the latest reset.
    invalidated: AtomicI64,
    reset: AtomicI64,
}

/// Gives a body that yields `generation` while its new assumption holds.
fn body(module: &Module, generation: i64) -> (Body, Assumption) {
    let assumption = module.assumption(format!("assumption{generation}")).unwrap();
    let mut b = Builder::new("speculating", unary());
    let (assuming, invalid, other, x) = (b.block(), b.block(), b.block(), b.param(0));
    b.branch(x, other, assuming);

    b.switch_to(assuming);
    b.assume(assumption.name(), invalid);
    let generation = b.int(Type::I64, generation);
    b.ret(&[generation]);
    b.switch_to(invalid);
    let result = b.int(Type::I64, INVALID);
    b.ret(&[result]);

    b.switch_to(other);
    let exit = b.int(Type::I64, EXIT);
    let stays = b.icmp(IntCondition::Ne, x, exit);
    b.guard(stays, SideExit::new(0, &[x]).with_linkable(true));
    let value = b.inline_cache(0, x);
    b.ret(&[value]);
    (b.finish().unwrap(), assumption)
}

impl Speculating {
    pub fn new(module: &Module) -> Self {
        let (function, (body, assumption)) =
            (module.declare_replaceable("speculating", unary()), body(module, 1));
        Self {
            function: function.inspect(|function| function.define(body).unwrap()).unwrap(),
            caller: module.define(calling("speculator", &["speculating"])).unwrap(),
            link_target: module.define(adding("link_target", LINKED - EXIT)).unwrap(),
            current: Mutex::new((1, assumption)),
            invalidated: AtomicI64::new(0),
            reset: AtomicI64::new(0),
        }
    }

    pub fn call(&self, thread: &Thread, random: &mut Random) {
        let (invalidated, reset) = (self.invalidated.load(SeqCst), self.reset.load(SeqCst));
        let argument = random.pick(&[ASSUME, ASSUME, ASSUME, EXIT, EXIT, 2, 2, 2, 3, 4, 5, 6]);
        let result = enter(thread, random, || call(&self.caller, argument)).unwrap();
        let is_right = match argument {
            ASSUME => result == INVALID || result > invalidated,
            EXIT => [HANDLED, LINKED].contains(&result),
            _ => (reset..=ANSWER.load(SeqCst)).contains(&result),
        };
        assert!(is_right, "{argument} gave {result}, after invalidation {invalidated} and reset {reset}");
    }

    pub fn change(&self, random: &mut Random) {
        let (generation, assumption) = &mut *self.current.lock().unwrap();
        match random.below(8) {
            0 if assumption.is_valid() => {
                assumption.invalidate().unwrap();
                self.invalidated.store(*generation, SeqCst);
            }
            0 => {
                *generation += 1;
                let (body, new) = body(self.function.module(), *generation);
                self.function.replace(body).unwrap();
                std::mem::replace(assumption, new).remove();
            }
            1 | 2 => self.function.exit(0).unwrap().link(&self.link_target).unwrap(),
            3 | 4 => self.function.exit(0).unwrap().unlink(),
            _ => {
                let answer = ANSWER.fetch_add(1, SeqCst) + 1;
                self.function.inline_cache(0).unwrap().reset();
                self.reset.store(answer, SeqCst);
            }
        }
    }
}
