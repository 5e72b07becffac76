//! `.fet` text never causes a panic. Whatever parses prints and parses back the same, and compiles.

use std::path::Path;
use std::sync::LazyLock;

use fettle_codegen::ir::text;
use fettle_codegen::{Architecture, Subtarget};

use crate::input::{self, Input};
use crate::{files_in, mutation};

/// The cases of the file tests, each after the head of its file, and a file that has all the syntax.
static EXAMPLES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut examples = vec![include_str!("../../codegen/tests/version_1.fet").to_owned()];
    let folders = files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../engine/tests/files"));
    for path in folders.iter().flat_map(|folder| files_in(folder)) {
        let file = std::fs::read_to_string(path).unwrap();
        let file: String = file.split_inclusive('\n').filter(|line| !line.starts_with(";=")).collect();
        let mut parts = file.split("\n; ---");
        let head = parts.next().unwrap_or_default();
        examples
            .extend(parts.map(|case| format!("{head}\n;{case}")).filter(|it| it.len() < MAX_EXAMPLE_BYTES));
    }
    examples
});
const MAX_EXAMPLE_BYTES: usize = 4096;

pub fn check(input: &[u8]) {
    let architecture = Architecture::ALL[input.len() % Architecture::ALL.len()];
    mutation::accepts(input, &[Subtarget::baseline(architecture)]);
}

/// Each example in turn, and then the same with damage.
pub fn input(seed: u64) -> Vec<u8> {
    let example = &EXAMPLES[seed as usize % EXAMPLES.len()];
    if seed < EXAMPLES.len() as u64 {
        return example.clone().into();
    }
    let bytes = input::from_seed(seed);
    let mut input = Input::new(&bytes);
    let printed = (input.flag() && input.flag()).then(|| text::print(&input.program()).unwrap());
    mutation::damaged(printed.as_ref().unwrap_or(example).as_bytes(), &mut input)
}
