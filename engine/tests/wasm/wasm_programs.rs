//! Random programs, and operations on hard values, give the same results in Node and interpreted.
//!
//! `FETTLE_SEEDS=0..100000` chooses the programs, for a long campaign or to repeat a failure.

use std::fmt::Write;
use std::ops::Range;

use fettle_codegen::ir::random::{Choices, Seeded};

use crate::oracle::{self, Setup};
use crate::{check, parse, sweep};

/// Each round finds the data as the last one left it, and so takes other paths.
const ROUNDS: usize = 3;

fn seeds() -> Range<u64> {
    let Ok(seeds) = std::env::var("FETTLE_SEEDS") else { return 0..600 };
    let number =
        |text: &str| text.parse::<u64>().expect("FETTLE_SEEDS is a number, or a range such as 0..1000");
    match seeds.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&seeds)..number(&seeds) + 1,
    }
}

#[test]
fn random_programs() {
    let (mut functions, mut irreducible) = (0, 0);
    for seed in seeds() {
        let unit = oracle::random_program(&mut Seeded::new(seed));
        let setups = &[Setup::ALL[seed as usize % Setup::ALL.len()]];
        let counts = check(&format!("FETTLE_SEEDS={seed}"), &unit, ROUNDS, setups);
        (functions, irreducible) = (functions + counts.0, irreducible + counts.1);
    }
    println!("{} programs had {functions} functions, {irreducible} of them irreducible", seeds().count());
    assert!(irreducible >= seeds().count() / 30, "only {irreducible} functions are irreducible");
}

#[test]
fn edge_values() {
    for (opcode, program) in sweep::programs() {
        check(opcode.name(), &parse(opcode.name(), &program), 1, &[Setup::ALL[0], Setup::ALL[2]]);
    }
}

/// WebAssembly has no `fma`, and only operands that nearly cancel or that tie show a wrong one.
#[test]
fn fused_multiply_add_rounds_once() {
    let choices = &mut Seeded::new(0);
    for (ty, word, fraction_bits, highest) in [("f32", "i32", 23, 0xff), ("f64", "i64", 52, 0x7ff)] {
        let mut cases = String::new();
        const CASES: u64 = 30_000;
        for _ in 0..CASES {
            let (a, target) =
                (choices.up_to(highest), [choices.up_to(highest), 0, highest][choices.up_to(2) as usize]);
            let b = (target + highest / 2).saturating_sub(a + choices.up_to(4));
            let distance = [2, fraction_bits + 4, 3 * fraction_bits][choices.up_to(2) as usize];
            let c = (target + choices.up_to(2 * distance)).saturating_sub(distance);
            for exponent in [a, b, c] {
                let (all, count) = ((1 << fraction_bits) - 1, choices.up_to(fraction_bits));
                let fractions = [choices.up_to(all), choices.up_to(all) << count, 1 << count, all >> count];
                let fraction = fractions[choices.up_to(3) as usize] & all;
                let bits =
                    (choices.up_to(1) * (highest + 1) + exponent.min(highest)) << fraction_bits | fraction;
                writeln!(cases, "i64 {bits}").unwrap();
            }
        }
        let widen = if ty == "f32" { "zext %bits" } else { "xor %bits, 0" };
        let program = format!(
            "fettle 1
            private data @cases {{\n{cases}}}
            function @test() -> i64 {{
                jump loop({}, 0)
            loop(%end: i64, %hash: i64):
                %at = sub %end, 24
                %a: {ty} = load [@cases + %at]
                %b: {ty} = load [@cases + %at + 8]
                %c: {ty} = load [@cases + %at + 16]
                %product = fmul %a, %b
                %opposite = fneg %product
                %fused = fma %a, %b, %c
                %error = fma %a, %b, %opposite
                %mixed = call @mix(%hash, %fused)
                %next = call @mix(%mixed, %error)
                branch %at, loop(%at, %next), done
            done:
                return %next
            }}
            private function @mix(%hash: i64, %x: {ty}) -> i64 {{
                %is_nan = fcmp unordered %x, %x
                %exact = select %is_nan, 7, %x
                %bits: {word} = bitcast %exact
                %wide: i64 = {widen}
                %turned = rotl %hash, 7
                %sum = add %turned, %wide
                return %sum
            }}",
            24 * CASES
        );
        check(ty, &parse(ty, &program), 1, &Setup::ALL[..2]);
    }
}
