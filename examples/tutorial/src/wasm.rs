//! Step 5: the same translator, for a host that cannot run native code.

use fettle::{Data, WasmModule};

use crate::Step;
use crate::bytecode::Program;
use crate::translate::{Guess, translate};

/// Stands in for the `Vm`, of which compiled code reads only the stack limit.
const VM: &str = "tiny.vm";

/// A module for `host.mjs`. It has no interpreter to exit to, so it guesses nothing.
pub fn compile(program: &Program) -> fettle::Result<Vec<u8>> {
    let mut module = WasmModule::new();
    module.define_data(VM, &Data::zeroed(8))?;
    for (index, routine) in program.routines.iter().enumerate() {
        let guesses = vec![Guess::Anything; routine.code.len()];
        module.define(translate(program, index, Step::Exceptions, &guesses)?)?;
    }
    module.compile()
}
