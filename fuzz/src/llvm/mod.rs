//! LLVM text never causes a panic, and whatever is accepted verifies.

mod operations;

use fettle_codegen::import::llvm;
use fettle_codegen::ir::random::Choices;
use fettle_codegen::ir::verify;
use fettle_codegen::{Architecture, Source};

use crate::input::{self, Input};
use crate::mutation;

const EXAMPLES: [&str; 3] = [
    include_str!("rare.ll"),
    include_str!("../../../codegen/tests/llvm/sample.ll"),
    include_str!("../../../engine/cli/tests/llvm/programs/handwritten.ll"),
];

/// Parts of the verifier's messages. The reader checks LLVM's types itself, so these mean that it has made wrong IR.
const MISTYPED_IR: [&str; 3] = ["an operand has type", " converts ", " must give the type"];

pub fn check(input: &[u8]) {
    // A message may quote a name that has these words.
    let text = String::from_utf8_lossy(input);
    let is_mistyped = |message: &str| MISTYPED_IR.iter().any(|it| message.contains(it) && !text.contains(it));
    for &architecture in Architecture::ALL {
        let Ok(unit) = llvm::read(Source::new("fuzzed.ll", input.to_vec()), architecture) else { continue };
        for function in &unit.functions {
            match function.body.get() {
                Ok(body) => verify(&body).unwrap_or_else(|error| panic!("{body}{error}")),
                Err(error) => assert!(!is_mistyped(error.message()), "{error}"),
            }
        }
    }
}

/// Each example for any target, and then those and functions of one instruction, some with damage.
pub fn input(seed: u64) -> Vec<u8> {
    let example = EXAMPLES[seed as usize % EXAMPLES.len()];
    let untargeted: String =
        example.split_inclusive('\n').filter(|line| !line.starts_with("target ")).collect();
    let bytes = input::from_seed(seed);
    let mut input = Input::new(&bytes);
    match input.up_to(7) {
        _ if seed < EXAMPLES.len() as u64 => untargeted.into(),
        0 => mutation::damaged(input.pick(&[example, &untargeted]).as_bytes(), &mut input),
        1 => mutation::damaged(operations::module(&mut input).as_bytes(), &mut input),
        _ => operations::module(&mut input).into(),
    }
}
