//! The work of both allocators passes the checker, also when most registers are withheld from them.

use fettle_codegen::ir::random::Choices;
use fettle_codegen::{Architecture, Compiler, Trace};

use crate::input::Input;
use crate::subtargets;
use crate::units::optimized;

pub fn check(input: &[u8]) {
    let mut input = Input::new(input);
    let architecture = input.pick(Architecture::ALL);
    let mut compiler = Compiler::new(subtargets::any(&mut input, architecture));
    let [some, more] = [(); 2].map(|()| input.up_to(u64::MAX));
    let withheld_registers = input.pick(&[0, some, some | more, u64::MAX]);
    let unit = input.program();
    let mut trace = Trace { check_allocation: true, withheld_registers, ..Trace::default() };
    for definition in unit.functions.iter().chain(&optimized(&unit, None).functions) {
        let body = definition.body.get().unwrap();
        compiler.compile_traced(&body, &mut trace).unwrap_or_else(|error| panic!("{body}{error}"));
    }
}
