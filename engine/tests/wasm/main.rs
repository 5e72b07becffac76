//! The wasm32 target. Every module is validated by wasmparser, and runs in Node.

// Node is started by a shell script, and a module does not depend on the system that compiled it.
#![cfg(target_os = "linux")]

mod oracle;
#[path = "../random/sweep.rs"]
mod sweep;
mod wasm_modules;
mod wasm_programs;

use fettle_codegen::Source;
use fettle_codegen::ir::{Unit, reduce, text};

use self::oracle::Setup;

/// Gives the number of functions in the first setup, and how many of them are irreducible.
fn check(name: &str, unit: &Unit, rounds: usize, setups: &[Setup]) -> (usize, usize) {
    let calls = oracle::calls(unit, rounds);
    let expected = oracle::interpret(unit, &calls).unwrap_or_else(|cause| panic!("{name}: {cause}"));
    let compare = |&setup| {
        let compiled = oracle::compare(unit, setup, &calls, &expected).unwrap_or_else(|failure| {
            eprintln!("Reducing {name}, which gives {failure}");
            panic!("{}\n{name} fails with {setup:?}", reduced(unit.clone(), failure, rounds, setup))
        });
        (compiled.plain_functions + compiled.optimized_functions, compiled.irreducible_functions)
    };
    setups.iter().map(compare).collect::<Vec<_>>()[0]
}

/// A smaller program that fails in the same way, and its failure.
fn reduced(unit: Unit, mut failure: String, rounds: usize, setup: Setup) -> String {
    /// Bounds the time that a failing test takes.
    const MAX_ATTEMPTS: usize = 3000;
    let mut attempts = 0..MAX_ATTEMPTS;
    let fails_alike = |candidate: &Unit| {
        let calls = oracle::calls(candidate, rounds);
        let expected = attempts.next().and_then(|_| oracle::interpret(candidate, &calls).ok());
        let new = expected.and_then(|expected| oracle::compare(candidate, setup, &calls, &expected).err());
        new.filter(|new| new.split(':').next() == failure.split(':').next())
            .map(|new| failure = new)
            .is_some()
    };
    let smaller = reduce(unit, fails_alike).unwrap();
    format!("{}\n{failure}", text::print(&smaller).unwrap())
}

fn parse(name: &str, text: &str) -> Unit {
    text::parse(Source::new(name, text.to_owned())).unwrap_or_else(|error| panic!("{error}"))
}
