//! The optimiser's passes, in any order, and the cloner keep what a program does in the interpreter.

use std::sync::Arc;

use fettle_codegen::Pass;
use fettle_codegen::ir::random::Choices;
use fettle_codegen::ir::verify;

use crate::input::Input;
use crate::outcomes::{outcomes, outcomes_after, with_cloned_entries};
use crate::units::{mapped, optimized};

pub fn check(input: &[u8]) {
    let mut input = Input::new(input);
    let longest = input.pick(&[1, 4, 24]);
    let passes: Vec<_> = (0..=input.up_to(longest)).map(|_| input.pick(Pass::on_ir())).collect();
    let is_usual_order = input.up_to(3) == 0;
    let original = input.program();
    let expected = outcomes(&original);

    let unit = with_cloned_entries(original);
    let clones = mapped(&unit, |body| {
        let clone = body.clone_as(body.name().clone());
        verify(&clone).unwrap();
        Arc::new(clone)
    });
    assert_eq!(outcomes(&clones), expected, "cloning");
    let passes = (!is_usual_order).then_some(&passes[..]);
    assert_eq!(outcomes_after(&optimized(&unit, passes), &unit), expected, "{passes:?}");
}
