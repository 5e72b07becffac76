//! The optimiser keeps a program's meaning, and the global allocator's work passes the checker.

mod cloning;
mod inlining;
mod outcomes;
mod random;
mod units;

use std::sync::Arc;

use fettle_codegen::Source;
use fettle_codegen::ir::interpret::{Interpreter, Stop};
use fettle_codegen::ir::{Function, Unit, text};

fn parse(declarations: &str) -> Unit {
    text::parse(Source::new("test", format!("fettle 1\n{declarations}")))
        .unwrap_or_else(|error| panic!("{error}"))
}

fn body(unit: &Unit, name: &str) -> Arc<Function> {
    unit.functions.iter().find(|function| &*function.name == name).unwrap().body.get().unwrap()
}

fn call(unit: &Unit, name: &str, args: &[u128]) -> Result<Vec<u128>, Stop> {
    Interpreter::new(unit).unwrap().call(name, args)
}
