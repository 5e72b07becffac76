//! What the run time's own operations cost, with no compiler involved.

#[allow(dead_code)]
#[path = "../tests/runtime/support/mod.rs"]
mod support;

use std::hint::black_box;
use std::panic::{catch_unwind, resume_unwind};
use std::time::Instant;

use fettle_runtime::{CodeSpace, Options, Target, Trap, checked_call, raise_trap, throw};
use support::host::{caller, constant};
use support::{call, debugged, host_call, redirect, resolver, space_with};

const MANY: usize = 100_000;

/// Prints the time for one of `count` runs, from the quickest of `batches`.
fn measure(name: &str, batches: usize, count: usize, mut action: impl FnMut()) {
    let batch = |_| {
        let start = Instant::now();
        (0..count).for_each(|_| action());
        start.elapsed()
    };
    let quickest = (0..batches).map(batch).min().unwrap_or_default();
    println!("{name:<56}{:>12.1} ns", quickest.as_nanos() as f64 / count as f64);
}

extern "C-unwind" fn panics(_: usize) -> usize {
    resume_unwind(Box::new(()))
}

extern "C-unwind" fn throws(_: usize) -> usize {
    // SAFETY: it runs under a checked call, and every frame can be unwound.
    unsafe { throw(1, 2) }
}

extern "C-unwind" fn traps(_: usize) -> usize {
    // SAFETY: the frames that it skips own nothing.
    unsafe { raise_trap(Trap { code: 0, context: 0, owner: 0, position: 0 }) };
    0
}

fn start_up() {
    let body = constant(1);
    let mut kept = Vec::with_capacity(MANY);
    let mut publish = |space: &CodeSpace| {
        let (stub, code) = (space.stub(0).unwrap(), body.install(space));
        redirect(&stub, code.address());
        call(stub.address(), 0);
        kept.push((stub, code));
    };
    let mut space = None;
    measure("first space, function and call", 1, 1, || {
        publish(space.insert(CodeSpace::new(Options::new(), resolver).unwrap()));
    });
    let space = space.unwrap();
    measure("each further function, one thread", 20, 1000, || publish(&space));
    std::thread::spawn(std::thread::park);
    measure("each further function, several threads", 20, 1000, || publish(&space));
}

fn calls() {
    for (name, options) in [
        ("call of a patched stub", Some(Options::new())),
        ("call through a slot", debugged()),
        ("call through the resolver", Some(Options::new().with_core_sync(false))),
    ] {
        let Some(options) = options else { continue };
        let space = space_with(options);
        let (stub, body) = (space.stub(0).unwrap(), constant(1).install(&space));
        let site = caller(Target::Stub(&stub)).install(&space);
        redirect(&stub, body.address());
        if name.contains("patched") {
            let direct = caller(Target::Call(body.address())).install(&space);
            let entry = direct.address();
            measure("direct call", 200, 10_000, || _ = call(black_box(entry), 0));
        }
        let entry = site.address();
        measure(name, 200, 10_000, || _ = call(black_box(entry), 0));
    }
    let space = space_with(Options::new());
    let bodies = [constant(1), caller(host_call(traps)), caller(host_call(throws))];
    for (name, body) in
        ["checked call", "checked call that traps", "checked call that catches"].iter().zip(bodies)
    {
        let code = body.install(&space);
        // SAFETY: the frames that a trap skips own nothing.
        measure(name, 100, 100, || _ = unsafe { checked_call(|| call(code.address(), 0)) });
    }
}

fn unwinding(scheme: &str, options: Options) {
    for count in [1, MANY] {
        let (space, function) = (space_with(options), caller(host_call(panics)));
        let mut codes: Vec<_> = (0..count).map(|_| function.install(&space)).collect();
        let entry = codes[count / 2].address();
        let name = |what| format!("{scheme}, {count} live: {what}");
        measure(&name("first panic"), 1, 1, || _ = catch_unwind(|| call(entry, 0)));
        measure(&name("later panics"), 100, 100, || _ = catch_unwind(|| call(entry, 0)));
        measure(&name("the host's own panics"), 100, 100, || _ = catch_unwind(|| panics(0)));
        measure(&name("freeing one"), 1, count, || _ = codes.pop());
    }
}

fn main() {
    start_up();
    calls();
    unwinding("loaded image", Options::new());
    unwinding("placeholders", Options::new().with_loader(false));
}
