//! Whatever the verifier accepts compiles, on every target and in both tiers. So does what the reducer leaves.

use fettle::{Tier, WasmModule};
use fettle_codegen::Architecture;
use fettle_codegen::ir::random::Choices;
use fettle_codegen::ir::{Unit, reduce, text};

use crate::input::Input;
use crate::{mutation, subtargets, wasm};

const ATTEMPTS: usize = 40;
const REDUCTIONS: usize = 6;
/// Each attempt parses the whole text.
const MAX_TEXT_BYTES: usize = 40_000;

pub fn check(input: &[u8]) {
    let mut input = Input::new(input);
    let subtargets: Vec<_> = Architecture::ALL.iter().map(|&it| subtargets::any(&mut input, it)).collect();
    let (is_reduced, unit) = (input.up_to(7) == 0, input.program());
    let text = text::print(&if is_reduced { partly_reduced(unit, &mut input) } else { unit }).unwrap();
    if text.len() <= MAX_TEXT_BYTES {
        let (text, _) = mutation::with_words_swapped(&text, ATTEMPTS, &mut input);
        assert!(mutation::accepts(text.as_bytes(), &subtargets));
    }
    if input.up_to(3) == 0 {
        check_webassembly(&mut input);
    }
}

/// Most programs have something that this target refuses, so it gets one of its own. It may refuse what a swap has made
/// of that, but a module must be valid.
fn check_webassembly(input: &mut Input) {
    let text = text::print(&wasm::oracle::random_program(input)).unwrap();
    if text.len() > MAX_TEXT_BYTES {
        return;
    }
    let (text, _) = mutation::with_words_swapped(&text, ATTEMPTS, input);
    for tier in [Tier::Fast, Tier::Opt] {
        let mut module = WasmModule::new().with_tier(tier);
        module.load("changed.fet", text.as_str()).unwrap();
        if let Ok(bytes) = module.compile() {
            wasm::oracle::validate(&bytes).unwrap_or_else(|error| panic!("{text}{tier:?}: {error}"));
        }
    }
}

/// Takes some of the reducer's first offers.
fn partly_reduced(unit: Unit, input: &mut Input) -> Unit {
    let mut taken = 0;
    reduce(unit, |_| {
        let takes = taken < REDUCTIONS && input.up_to(7) == 0;
        taken += usize::from(takes);
        takes
    })
    .unwrap()
}
