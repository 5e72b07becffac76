//! Random programs make valid WebAssembly modules, which give the interpreter's results in Node.

#[path = "../../engine/tests/wasm/oracle.rs"]
pub(crate) mod oracle;

use self::oracle::Setup;
use crate::input::Input;

/// Each round finds the data as the last one left it, and so takes other paths.
const ROUNDS: usize = 3;

pub fn check(input: &[u8]) {
    let mut input = Input::new(input);
    let setup = input.pick(&Setup::ALL);
    let unit = oracle::random_program(&mut input);
    let calls = oracle::calls(&unit, ROUNDS);
    let expected = oracle::interpret(&unit, &calls).unwrap();
    if let Err(failure) = oracle::compare(&unit, setup, &calls, &expected) {
        panic!("{}\n{setup:?}: {failure}", fettle_codegen::ir::text::print(&unit).unwrap());
    }
}
