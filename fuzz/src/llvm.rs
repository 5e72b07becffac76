//! LLVM text never causes a panic, and whatever is accepted verifies.

use fettle_codegen::import::llvm;
use fettle_codegen::ir::random::Seeded;
use fettle_codegen::ir::verify;
use fettle_codegen::{Architecture, Source};

use crate::mutation;

const EXAMPLES: [&str; 2] = [
    include_str!("../../codegen/tests/llvm/sample.ll"),
    include_str!("../../engine/cli/tests/llvm/programs/handwritten.ll"),
];

pub fn check(input: &[u8]) {
    for &architecture in Architecture::ALL {
        let Ok(unit) = llvm::read(Source::new("fuzzed.ll", input.to_vec()), architecture) else { continue };
        for body in unit.functions.iter().filter_map(|function| function.body.get().ok()) {
            verify(&body).unwrap_or_else(|error| panic!("{body}{error}"));
        }
    }
}

/// Each example for any target, and then the same with damage.
pub fn input(seed: u64) -> Vec<u8> {
    let lines = EXAMPLES[seed as usize % EXAMPLES.len()].split_inclusive('\n');
    let example: String = lines.filter(|line| !line.starts_with("target ")).collect();
    if seed < EXAMPLES.len() as u64 {
        return example.into();
    }
    mutation::damaged(example.as_bytes(), &mut Seeded::new(seed))
}
