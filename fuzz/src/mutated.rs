//! Whatever the verifier accepts compiles, on every target and in both tiers.

use fettle_codegen::Architecture;
use fettle_codegen::ir::text;

use crate::input::Input;
use crate::{mutation, subtargets};

const ATTEMPTS: usize = 40;
/// Each attempt parses the whole text.
const MAX_TEXT_BYTES: usize = 40_000;

pub fn check(input: &[u8]) {
    let mut input = Input::new(input);
    let subtargets: Vec<_> = Architecture::ALL.iter().map(|&it| subtargets::any(&mut input, it)).collect();
    let text = text::print(&input.program()).unwrap();
    if text.len() <= MAX_TEXT_BYTES {
        let (text, _) = mutation::with_words_swapped(&text, ATTEMPTS, &mut input);
        assert!(mutation::accepts(text.as_bytes(), &subtargets));
    }
}
