//! What both encoders write is what disassemblers, which share no code with them, read.
//!
//! All code of a random program must decode, use only the features that were allowed, and branch only to the starts
//! of instructions. That says nothing of operands. The unit tests try every register in every instruction, which
//! leaves numbers and addresses: for those, a function of one operation is decoded and then run by a model of the few
//! instructions that it can have.

mod aarch64;
mod x86_64;

use std::collections::BTreeSet;

use fettle_codegen::ir::random::Choices;
use fettle_codegen::ir::{Address, Builder, Function, Signature, Type, Value};
use fettle_codegen::{
    Architecture, CompiledFunction, Compiler, Feature, Pass, Subtarget, Thunk, Trace, disassemble,
};

use crate::input::Input;
use crate::subtargets;
use crate::truncated;
use crate::units::optimized;

const PROBES: usize = 40;

type Operation = fn(&mut Builder, Value, Value) -> Value;

/// What is asked of every instruction.
struct Decoded {
    offset: usize,
    branch_target: Option<usize>,
    feature: Option<Feature>,
}

/// What a probe did.
#[derive(Debug, PartialEq, Eq)]
enum Effect {
    Returned(u64),
    /// The address and the size.
    Loaded(u64, u32),
    Stored(u64, u32),
}

pub fn check(input: &[u8]) {
    let mut input = Input::new(input);
    let architecture = input.pick(Architecture::ALL);
    // The model of x86-64 takes its arguments as on Linux.
    let modelled = if architecture.is_x86_64() { Architecture::X86_64 } else { architecture };
    let mut plain = Compiler::new(Subtarget::baseline(modelled));
    for _ in 0..PROBES {
        let args = [(); 2].map(|()| input.up_to(u64::MAX));
        let (probe, expected) =
            if input.flag() { arithmetic(&mut input, args) } else { access(&mut input, args) };
        let code = plain.compile(&probe).unwrap();
        let run = if architecture.is_x86_64() { x86_64::run } else { aarch64::run };
        let actual = match (run(&code.bytes, args), probe.signature().results()) {
            (Effect::Returned(bits), [result]) => Effect::Returned(truncated(result.ty(), bits)),
            (effect, _) => effect,
        };
        assert_eq!(actual, expected, "{args:x?}\n{probe}{}", disassemble(&probe, code, architecture));
    }

    let subtarget = subtargets::any(&mut input, architecture);
    let print_after = if input.up_to(15) == 0 { Pass::ALL.to_vec() } else { Vec::new() };
    let (mut compiler, is_optimized, unit) = (Compiler::new(subtarget), input.flag(), input.program());
    for &thunk in Thunk::ALL {
        // A subtarget refuses those that it has no use for.
        if let Ok(code) = compiler.compile_thunk(thunk) {
            audit(code, subtarget).unwrap_or_else(|fault| panic!("{thunk}: {fault}"));
        }
    }
    for definition in if is_optimized { optimized(&unit, None) } else { unit }.functions {
        let body = definition.body.get().unwrap();
        let compile = if is_optimized { Compiler::compile_traced } else { Compiler::compile_counting };
        let mut trace = Trace { print_after: print_after.clone(), ..Trace::default() };
        let code = compile(&mut compiler, &body, &mut trace).unwrap();
        let listing = disassemble(&body, code, architecture);
        audit(code, subtarget).unwrap_or_else(|fault| panic!("{listing}{subtarget:?}: {fault}"));
    }
}

fn audit(compiled: &CompiledFunction, subtarget: Subtarget) -> Result<(), String> {
    let decode = if subtarget.architecture().is_x86_64() { x86_64::decode } else { aarch64::decode };
    let insts = decode(&compiled.bytes[..compiled.code_len])?;
    let starts: BTreeSet<_> = insts.iter().map(|inst| inst.offset).chain([compiled.code_len]).collect();
    for Decoded { offset, branch_target, feature } in insts {
        if let Some(feature) = feature.filter(|&feature| !subtarget.has(feature)) {
            return Err(format!("the instruction at {offset:#x} needs {feature}"));
        }
        if branch_target.is_some_and(|target| !starts.contains(&target)) {
            return Err(format!("the branch at {offset:#x} goes to no instruction"));
        }
    }
    Ok(())
}

/// A number near the edge of some immediate field, or of a form that one can hold.
fn number(input: &mut Input) -> u64 {
    let magnitude = match input.up_to(4) {
        0 => (1u64 << input.up_to(63)).wrapping_add(input.up_to(32)) - 1,
        1 => input.up_to(0xfff) << input.up_to(16),
        2 => (0..4).fold(0, |bits, _| bits << 16 | input.pick(&[0, 0xffff, 1, 0x8000, 0x1234])),
        3 => {
            let period = 2 << input.up_to(5);
            let run = u64::MAX >> (63 - input.up_to(period - 1));
            (0..64)
                .step_by(period as usize)
                .fold(0u64, |bits, at| bits | run << at)
                .rotate_left(input.up_to(63) as u32)
        }
        _ => input.up_to(u64::MAX) >> input.up_to(63),
    };
    if input.flag() { magnitude.wrapping_neg() } else { magnitude }
}

/// A function that returns a number, or combines it with its argument.
fn arithmetic(input: &mut Input, [argument, _]: [u64; 2]) -> (Function, Effect) {
    let (ty, number) = (input.pick(&[Type::I64, Type::I32]), number(input));
    let (operation, expected) = input.pick::<(Operation, _)>(&[
        (|_, _, number| number, number),
        (Builder::add, argument.wrapping_add(number)),
        (Builder::sub, argument.wrapping_sub(number)),
        (Builder::and, argument & number),
        (Builder::or, argument | number),
        (Builder::xor, argument ^ number),
    ]);
    let mut b = Builder::new("probe", Signature::new(&[ty], &[ty]));
    let (first, second) = (b.param(0), b.bits(ty, truncated(ty, number)));
    let result = operation(&mut b, first, second);
    b.ret(&[result]);
    (b.finish().unwrap(), Effect::Returned(truncated(ty, expected)))
}

/// A function that loads or stores at an address of any form.
fn access(input: &mut Input, [base, index]: [u64; 2]) -> (Function, Effect) {
    let (ty, offset) = (input.pick(Type::ALL), number(input) as i32);
    let offset = input.pick(&[offset, offset, offset.wrapping_mul(ty.bytes() as i32), 0]);
    let shift = input.flag().then(|| input.up_to(3) as u8);
    let mut b = Builder::new("probe", Signature::new(&[Type::I64, Type::I64, ty], &[ty]));
    let address = Address::new(b.param(0), offset);
    let address = shift.map_or(address, |shift| address.with_index(b.param(1), shift));
    let place = base.wrapping_add(shift.map_or(0, |shift| index << shift)).wrapping_add_signed(offset.into());
    let (result, expected) = if input.flag() {
        (b.load(ty, address), Effect::Loaded(place, ty.bytes()))
    } else {
        b.store(b.param(2), address);
        (b.param(2), Effect::Stored(place, ty.bytes()))
    };
    b.ret(&[result]);
    (b.finish().unwrap(), expected)
}
