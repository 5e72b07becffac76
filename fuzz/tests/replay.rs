//! Each target passes on its first seeds, and on the inputs that once made it fail.

use std::path::Path;

use fettle_fuzz::{TARGETS, files_in};

const SEEDS: u64 = 10;

#[test]
fn every_target_passes_its_inputs() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert_eq!(files_in(&root.join("fuzz_targets")).len(), TARGETS.len(), "each program has a check");
    for target in TARGETS {
        for seed in 0..SEEDS {
            println!("{} seed {seed}", target.name);
            (target.check)(&(target.input)(seed));
        }
        for file in files_in(&root.join("regressions").join(target.name)) {
            println!("{}", file.display());
            (target.check)(&std::fs::read(file).unwrap());
        }
    }
}
