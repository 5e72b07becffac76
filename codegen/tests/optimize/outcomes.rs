//! What a random program does in the interpreter, before and after it is optimised.

use std::sync::Arc;

use fettle_codegen::ir::interpret::Stop;
use fettle_codegen::ir::random::vm;
use fettle_codegen::ir::{Body, FunctionDefinition, Linkage, Unit, text, verify};

/// The optimiser sees an extra entry only as a function of its own.
pub fn with_cloned_entries(mut unit: Unit) -> Unit {
    for (function, id, name) in vm::entries(&unit) {
        let owner = unit.functions.iter().find(|it| it.name == function).unwrap();
        let clone = owner.body.get().unwrap().entered_at(id, name.clone()).unwrap();
        verify(&clone).unwrap();
        unit.imports.retain(|import| import.name != name);
        let (signature, body) = (clone.signature().clone(), Body::Ready(Arc::new(clone)));
        unit.functions.push(FunctionDefinition {
            name,
            linkage: Linkage::Private,
            signature,
            body,
            origin: 0,
        });
    }
    unit
}

pub fn outcomes(unit: &Unit) -> Vec<Result<Vec<u128>, Stop>> {
    outcomes_after(unit, unit)
}

/// Those of a unit that was made from `original`, whose sites it may have had expanded.
pub fn outcomes_after(unit: &Unit, original: &Unit) -> Vec<Result<Vec<u128>, Stop>> {
    let mut interpreter = vm::interpreter(unit).unwrap();
    original.functions.iter().for_each(|it| interpreter.add_records(&it.body.get().unwrap()).unwrap());
    let tests = unit.functions.iter().filter(|function| function.linkage == Linkage::Public);
    // Guards fail, and exits are linked, only after a while.
    let rounds = std::iter::repeat_n(tests, if vm::is_needed(unit) { 2 } else { 1 });
    let call = |function: &FunctionDefinition| match interpreter.call(&function.name, &[]) {
        Err(stop @ Stop::Undefined(_)) => panic!("{}{stop}", text::print(unit).unwrap()),
        outcome => outcome,
    };
    rounds.flatten().map(call).collect()
}
