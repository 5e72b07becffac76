//! Random programs give the same results interpreted and compiled, however the engine is set up.

use fettle_codegen::ir::text;

use crate::input::Input;
use crate::oracle::{self, Setup};

/// Each round finds the data as the last one left it, and fails other guards.
const ROUNDS: usize = 4;

pub fn check(input: &[u8]) {
    let mut input = Input::new(input);
    let setups = Setup::one_of_each_tiering(&mut input);
    let unit = input.program();
    if std::env::var_os("FETTLE_PRINT").is_some() {
        println!("{}; {setups:?}", text::print(&unit).unwrap());
    }
    let expected = oracle::interpret(&unit, ROUNDS).unwrap();
    for setup in setups {
        let (actual, ..) = oracle::execute(unit.clone(), ROUNDS, setup).unwrap();
        assert_eq!(actual, expected, "{setup:?}");
    }
}
