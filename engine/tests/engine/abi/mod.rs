//! Calling conventions: against the C compilers, through lazy stubs, and under tail calls.

mod signatures;

use std::hint::black_box;

use fettle::ir::{Builder, Convention, Param, Signature, Type, Value};
use fettle::{Function, Module, Tier};

use crate::support::*;

/// A module whose functions are optimised in their second call. Compiling need not happen to use every
/// register that carries an argument, so the host overwrites them.
fn hot_module() -> Module {
    type Floats = extern "C" fn(f64, f64, f64, f64, f64, f64, f64, f64);
    type Words = extern "C" fn(i64, i64, i64, i64, i64, i64, i64, i64);
    extern "C" fn ignore<T>(_: T, _: T, _: T, _: T, _: T, _: T, _: T, _: T) {}
    let event = |_: &Function, _| {
        black_box::<Floats>(ignore)(1., 2., 3., 4., 5., 6., 7., 8.);
        black_box::<Words>(ignore)(1, 2, 3, 4, 5, 6, 7, 8);
    };
    let hooks = Hooks { event: Some(Box::new(event)), ..Hooks::default() };
    module_with(tiering_at_once().with_host(std::sync::Arc::new(hooks)))
}

#[test]
fn the_upper_bits_of_small_arguments_and_results_are_not_trusted() {
    extern "C" fn dirty(x: u64) -> u64 {
        x
    }
    const BITS: u64 = 0xdead_beef_8bad_f080;
    let module = module();
    module.bind("dirty", dirty as _).unwrap();
    for ty in [Type::I8, Type::I16, Type::I32] {
        for is_signed in [false, true] {
            let param = if is_signed && ty != Type::I32 { Param::Signed(ty) } else { ty.into() };
            // Enough parameters that some arrive on the stack.
            let signature = Signature::from_params(vec![param.clone(); 10], vec![Type::I64.into()]);
            let mut b = Builder::new(format!("{ty} {is_signed}"), signature);
            let (callee, bits) = (b.address_of("dirty"), b.bits(Type::I64, BITS));
            let result =
                b.call(callee, &Signature::from_params(vec![Type::I64.into()], vec![param]), &[bits])[0];
            let mut sum = b.int(Type::I64, 0);
            for value in (0..10).map(|index| b.param(index)).chain([result]).collect::<Vec<_>>() {
                let wide = if is_signed { b.sext(Type::I64, value) } else { b.zext(Type::I64, value) };
                sum = b.add(sum, wide);
            }
            b.ret(&[sum]);
            let function: extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> i64 =
                unsafe { module.define(b.finish().unwrap()).unwrap().cast() };
            let high = BITS << (64 - ty.bits());
            let each =
                if is_signed { high as i64 >> (64 - ty.bits()) } else { (high >> (64 - ty.bits())) as i64 };
            assert_eq!(function(BITS, BITS, BITS, BITS, BITS, BITS, BITS, BITS, BITS, BITS), 11 * each);
        }
    }
}

/// Defines a function that keeps `count` integers and as many floats live across a call of `callee`.
/// It gives the sum of them all: `x * count * (count + 1)`.
fn define_crowded(module: &Module, name: &str, own: Convention, callee: (&str, Convention), count: i64) {
    let mut b = Builder::new(name, unary().with_convention(own));
    let mut make = |factor| {
        let factor = b.int(Type::I64, factor);
        let word = b.mul(b.param(0), factor);
        (word, b.sint_to_float(Type::F64, word))
    };
    let live: Vec<_> = (1..=count).map(&mut make).collect();
    let address = b.address_of(callee.0);
    b.call(address, &unary().with_convention(callee.1), &[b.param(0)]);
    let mut sum = b.int(Type::I64, 0);
    for (word, float) in live {
        let converted = b.float_to_sint(Type::I64, float);
        let both = b.add(word, converted);
        sum = b.add(sum, both);
    }
    b.ret(&[sum]);
    module.define(b.finish().unwrap()).unwrap();
}

#[test]
fn callee_saved_registers_survive_a_return_and_an_unwind_in_every_convention() {
    for &convention in Convention::ALL {
        for (leaf, throws) in [(negate as *const u8, 0), (native::address("throw_integer"), 1)] {
            let module = module();
            module.bind("leaf", leaf).unwrap();
            define_crowded(&module, "inner", convention, ("leaf", Convention::C), 40);
            define_crowded(&module, "outer", Convention::C, ("inner", convention), 30);
            // The first call goes through both lazy stubs.
            for _ in 0..2 {
                let outer = module.lookup("outer").unwrap().expose_provenance();
                assert_eq!(os::call(native::address("keeps_sentinels"), [outer, 3]), 1);
                assert_eq!(native::leaver("take_destructor_count")(0), throws);
            }
        }
    }
}

#[test]
fn a_lazy_stub_keeps_whatever_the_callee_must_keep() {
    for &convention in Convention::ALL {
        let module = module();
        module.bind("leaf", negate as _).unwrap();
        define_crowded(&module, "inner", convention, ("leaf", Convention::C), 40);
        define_crowded(&module, "outer", Convention::C, ("inner", convention), 30);
        assert_eq!([3, 3].map(|x| call_named(&module, "outer", x)), [3 * 30 * 31; 2], "{convention}");
    }
}

#[test]
fn the_hot_entry_keeps_whatever_the_callee_must_keep() {
    for &convention in Convention::ALL {
        let module = hot_module();
        module.bind("leaf", negate as _).unwrap();
        define_crowded(&module, "inner", convention, ("leaf", Convention::C), 40);
        // Each caller runs once, so that none is optimised and takes the callee in.
        for (outer, tier) in [("first", Tier::Fast), ("second", Tier::Opt), ("third", Tier::Opt)] {
            define_crowded(&module, outer, Convention::C, ("inner", convention), 30);
            assert_eq!(call_named(&module, outer, 3), 3 * 30 * 31, "{convention}");
            assert_eq!(module.function("inner").unwrap().tier(), Some(tier), "{convention}");
        }
    }
}

/// Two functions that call each other in tail position, each with this many arguments, most of them on the
/// stack. The first counts down; the others move along by one place at each call.
fn assert_tail_calls_use_no_stack(convention: Convention, arities: [usize; 2]) {
    const CALLS: i64 = 100_000_000;
    let signatures =
        arities.map(|n| Signature::new(&vec![Type::I64; n], &[Type::I64]).with_convention(convention));
    let (module, names) = (module(), ["ping", "pong"]);
    for (own, other) in [(0, 1), (1, 0)] {
        let mut b = Builder::new(names[own], signatures[own].clone());
        let (again, done) = (b.block(), b.block());
        b.branch(b.param(0), again, done);
        b.switch_to(again);
        let one = b.int(Type::I64, 1);
        // A ring of eleven values, repeated to fill the callee's parameters.
        let ring = (0..arities[other] - 1).map(|index| b.param(1 + (index + 1) % 11));
        let mut arguments: Vec<Value> = ring.collect();
        arguments.insert(0, b.sub(b.param(0), one));
        let callee = b.address_of(names[other]);
        b.tail_call(callee, &signatures[other], &arguments);
        b.switch_to(done);
        let digits = (1..=11).fold(b.param(0), |digits, index| {
            let four = b.int(Type::I64, 4);
            let shifted = b.shl(digits, four);
            b.or(shifted, b.param(index))
        });
        b.ret(&[digits]);
        module.define(b.finish().unwrap()).unwrap();
    }
    let mut b = Builder::new("start", unary());
    let mut arguments: Vec<_> =
        (0..arities[0] as i64 - 1).map(|index| b.int(Type::I64, index % 11)).collect();
    arguments.insert(0, b.param(0));
    let callee = b.address_of("ping");
    let result = b.call(callee, &signatures[0], &arguments);
    b.ret(&result);
    let start = module.define(b.finish().unwrap()).unwrap();
    for calls in [0, 1, 2, CALLS] {
        assert_eq!(
            call(&start, calls),
            (0..11).fold(0, |digits, index| digits << 4 | ((index + calls) % 11))
        );
    }
}

#[test]
fn a_hundred_million_tail_calls_between_unequal_fast_signatures() {
    assert_tail_calls_use_no_stack(Convention::Fast, [12, 21]);
}

#[test]
fn a_hundred_million_tail_calls_between_equal_c_signatures() {
    assert_tail_calls_use_no_stack(Convention::C, [12, 12]);
}
