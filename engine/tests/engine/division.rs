//! Compiled division by constants, in both tiers, against Rust's.

use fettle::ir::{Address, Body, Builder, Signature, TrapCode, Type, Value};
use fettle::{Config, Escape, Tiering};

use crate::support::*;

const TIERINGS: [Tiering; 2] = [Tiering::Fast, Tiering::Opt];
const OPERATIONS: [fn(&mut Builder, Value, Value) -> Value; 4] =
    [Builder::udiv, Builder::urem, Builder::sdiv, Builder::srem];

fn unsigned(ty: Type, bits: u64) -> u64 {
    bits & u64::MAX >> (64 - ty.bits())
}

fn signed(ty: Type, bits: u64) -> i64 {
    (bits << (64 - ty.bits())) as i64 >> (64 - ty.bits())
}

/// The results of [`OPERATIONS`].
fn expected(ty: Type, dividend: u64, divisor: u64) -> [u64; 4] {
    let [(a, x), (b, y)] = [dividend, divisor].map(|bits| (unsigned(ty, bits), signed(ty, bits)));
    [a / b, a % b, x.wrapping_div(y) as u64, x.wrapping_rem(y) as u64].map(|bits| unsigned(ty, bits))
}

fn narrowed(b: &mut Builder, ty: Type, value: Value) -> Value {
    if ty == Type::I64 { value } else { b.trunc(ty, value) }
}

/// Applies each operation to a dividend in a register, whose upper bits may be anything, and to one that it
/// loads, whose upper bits the selector knows.
fn dividing(ty: Type, divisor: u64) -> Body {
    let mut b = Builder::new(format!("by {divisor}"), Signature::new(&[Type::I64; 3], &[]));
    let (bits, place, results) = (b.param(0), b.param(1), b.param(2));
    let dividends = [narrowed(&mut b, ty, bits), b.load(ty, Address::new(place, 0))];
    let cases = dividends.into_iter().flat_map(|dividend| OPERATIONS.map(|operation| (dividend, operation)));
    for (index, (dividend, operation)) in (0..).zip(cases) {
        let divisor = b.bits(ty, divisor);
        let result = operation(&mut b, dividend, divisor);
        let wide = if ty == Type::I64 { result } else { b.zext(Type::I64, result) };
        b.store(wide, Address::new(results, 8 * index));
    }
    b.ret(&[]);
    b.finish().unwrap()
}

fn check(ty: Type, divisors: impl IntoIterator<Item = u64>, mut dividends: impl FnMut(u64) -> Vec<u64>) {
    let modules = TIERINGS.map(|tiering| module_with(Config::new().with_tiering(tiering)));
    let mut random = Random(0);
    for divisor in divisors {
        let dividends = dividends(divisor);
        for (module, tiering) in modules.iter().zip(TIERINGS) {
            let function: extern "C" fn(u64, &u64, &mut [[u64; 4]; 2]) =
                unsafe { module.define(dividing(ty, divisor)).unwrap().cast() };
            for &dividend in &dividends {
                let dirty = unsigned(ty, dividend) | random.next() & !unsigned(ty, u64::MAX);
                let mut results = [[0; 4]; 2];
                function(dirty, &dirty, &mut results);
                let right = expected(ty, dividend, divisor);
                assert_eq!(results, [right; 2], "{ty} {dirty:#x} by {divisor:#x} in {tiering:?}");
            }
        }
    }
}

#[test]
fn every_byte_by_every_byte() {
    check(Type::I8, 1..256, |_| (0..256).collect());
}

/// Small numbers, those around each power of two, factors of those, and others of each length, in both signs.
fn telling_divisors(ty: Type) -> impl Iterator<Item = u64> {
    let mut random = Random(1);
    let by_length = (1..ty.bits()).flat_map(|log| {
        let power = 1 << log;
        [power - 1, power, power + 1, power | random.next() & (power - 1)]
    });
    let factors = [641, 6_700_417, 274_177, 67_280_421_310_721];
    let both_signs = (1..26).chain(factors).chain(by_length).flat_map(|n: u64| [n, n.wrapping_neg()]);
    let divisors: std::collections::BTreeSet<_> = both_signs.map(|bits| unsigned(ty, bits)).collect();
    divisors.into_iter()
}

/// A quotient steps at each multiple, and a reciprocal's error is greatest at the last of a range.
fn around_multiples(ty: Type, divisor: u64, random: &mut Random) -> Vec<u64> {
    const EACH: u64 = 16;
    let (highest, magnitude) = (unsigned(ty, u64::MAX), signed(ty, divisor).unsigned_abs());
    let mut centres = vec![highest, highest / 2 + 1];
    for (step, limit) in [(divisor, highest), (magnitude, highest / 2 + 1)] {
        let last = limit / step;
        for near in 0..EACH.min(last) + 1 {
            let multiples = [near, last - near, random.next() % last + 1].map(|factor| factor * step);
            centres.extend(multiples.into_iter().flat_map(|multiple| [multiple, multiple.wrapping_neg()]));
        }
    }
    centres.into_iter().flat_map(|centre| [centre.wrapping_sub(1), centre, centre.wrapping_add(1)]).collect()
}

#[test]
fn wider_types_around_the_multiples_of_their_divisors() {
    let mut random = Random(2);
    for ty in [Type::I16, Type::I32, Type::I64] {
        check(ty, telling_divisors(ty), |divisor| around_multiples(ty, divisor, &mut random));
    }
}

#[test]
fn a_constant_zero_traps_even_if_the_result_is_unused() {
    for tiering in TIERINGS {
        let module = module_with(Config::new().with_tiering(tiering));
        for ty in [Type::I8, Type::I16, Type::I32, Type::I64] {
            for (index, operation) in OPERATIONS.into_iter().enumerate() {
                let mut b = Builder::new(format!("{ty} {index}"), unary());
                let bits = b.param(0);
                let (dividend, zero) = (narrowed(&mut b, ty, bits), b.int(ty, 0));
                operation(&mut b, dividend, zero);
                b.ret(&[bits]);
                let function = module.define(b.finish().unwrap()).unwrap();
                let Err(Escape::Trap(_, trap)) = checked(&function, 5) else {
                    panic!("{} does not trap in {tiering:?}", function.name())
                };
                assert_eq!(trap.code(), TrapCode::DIVISION_BY_ZERO);
            }
        }
    }
}
