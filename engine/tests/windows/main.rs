//! What only Windows has: its unwinder, its exceptions and its function tables.

#![cfg(windows)]
#![allow(clippy::undocumented_unsafe_blocks)]

mod crossing;
mod sentinels;
mod stepping;
mod tables;

use fettle::{Config, Engine, Module, ModuleOptions};

fn module_with(config: Config) -> Module {
    Engine::new(config.with_workers(0).with_compiler_checks(true)).unwrap().module(ModuleOptions::new())
}

/// A function that gives `x + 1`, and meanwhile needs every register that a callee preserves. `call` stands where all
/// are live, and `rest` at the end.
fn greedy(name: &str, convention: &str, call: &str, rest: &str) -> String {
    let each = |count, line: &dyn Fn(usize) -> String| (0..count).map(line).collect::<String>();
    let loads =
        each(14, &|n| format!("%i{n}: i64 = load [@zeros] volatile\n%v{n}: v128 = load [@zeros] volatile\n"));
    let stores = each(14, &|n| format!("store %i{n}, [@zeros] volatile\nstore %v{n}, [@zeros] volatile\n"));
    format!(
        "function @{name}(%x: i64) {convention} -> i64 {{\n{loads}{call}\n{stores}%y = add %x, 1\nreturn %y\n{rest}\n}}\n"
    )
}

const ZEROS: &str = "fettle 1\ndata @zeros writable { i64 0, i64 0 }\n";
