//! Each target passes on its first seeds, and on the inputs that once made it fail.

use std::path::Path;

use fettle_codegen::import::llvm;
use fettle_codegen::{Architecture, Source};
use fettle_fuzz::{TARGETS, files_in};

/// Those that compile whole programs take longer over each seed.
fn seeds_of(target: &str) -> u64 {
    if matches!(target, "text" | "llvm" | "conventions" | "engine" | "capi") { 100 } else { 10 }
}

#[test]
fn every_target_passes_its_inputs() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert_eq!(files_in(&root.join("fuzz_targets")).len(), TARGETS.len(), "each program has a check");
    for target in TARGETS {
        for seed in 0..seeds_of(target.name) {
            println!("{} seed {seed}", target.name);
            (target.check)(&(target.input)(seed));
        }
        for file in files_in(&root.join("regressions").join(target.name)) {
            println!("{}", file.display());
            (target.check)(&std::fs::read(file).unwrap());
        }
    }
}

/// Damage to an example that is refused anyway would reach little.
#[test]
fn the_rare_llvm_example_is_accepted() {
    let unit = llvm::read(Source::new("rare.ll", include_str!("../src/llvm/rare.ll")), Architecture::Aarch64);
    for function in unit.unwrap_or_else(|error| panic!("{error}")).functions {
        function.body.get().unwrap_or_else(|error| panic!("{error}"));
    }
}
