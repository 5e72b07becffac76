//! Random programs are well defined, use the whole IR, and survive being printed and read.

mod mutation;
#[path = "optimize/units.rs"]
mod units;

use std::collections::HashSet;

use fettle_codegen::ir::interpret::Stop;
use fettle_codegen::ir::random::{self, Choices, Options, Seeded, vm};
use fettle_codegen::ir::text::{parse, print};
use fettle_codegen::ir::{Format, Linkage, Opcode, Unit};
use fettle_codegen::{Architecture, Source, Subtarget};

const PROGRAMS: u64 = 150;

fn program(choices: &mut dyn Choices) -> Unit {
    let speculation = choices.up_to(1) == 1;
    random::program(choices, Options::default().with_exceptions(true).with_speculation(speculation))
}

fn outcomes(unit: &Unit) -> Vec<Result<Vec<u128>, Stop>> {
    let mut interpreter = vm::interpreter(unit).unwrap();
    let tests = unit.functions.iter().filter(|function| function.linkage == Linkage::Public);
    let run = |name: &str| {
        interpreter.set_fuel(random::MAX_STEPS);
        let outcome = interpreter.call(name, &[]);
        if let Err(stop @ (Stop::Undefined(_) | Stop::Exhausted(_))) = &outcome {
            panic!("{name}: {stop}\n{}", print(unit).unwrap());
        }
        outcome
    };
    tests.map(|function| &*function.name).map(run).collect()
}

#[test]
fn text_keeps_the_form_and_the_meaning_of_a_program() {
    let (mut calls, mut returns) = (0, 0);
    for seed in 0..PROGRAMS {
        let unit = program(&mut Seeded::new(seed));
        let text = print(&unit).unwrap();
        let read = parse(Source::new("random.fet", text.clone()))
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(print(&read).unwrap() == text, "seed {seed}");
        let expected = outcomes(&unit);
        assert_eq!(outcomes(&read), expected, "seed {seed}");
        calls += expected.len();
        returns += expected.iter().filter(|outcome| outcome.is_ok()).count();
    }
    // A program that traps early tests little.
    assert!((calls * 7 / 10..calls).contains(&returns), "{returns} of {calls} calls return");
}

#[test]
fn programs_use_every_instruction() {
    let mut used = HashSet::new();
    for definition in (0..PROGRAMS).flat_map(|seed| program(&mut Seeded::new(seed)).functions) {
        let function = definition.body.get().unwrap();
        used.extend(
            function
                .blocks()
                .flat_map(|block| function.insts(block))
                .map(|&inst| function.node(inst).opcode()),
        );
    }
    let is_missed = |opcode: &&Opcode| opcode.format() != Format::Floating && !used.contains(opcode);
    assert_eq!(Opcode::ALL.iter().find(is_missed), None);
}

/// A fuzzer's input: any choices at first, and zeros once it has run out.
struct Finite<F>(usize, F);

impl<F: FnMut(u64) -> u64> Choices for Finite<F> {
    fn up_to(&mut self, max: u64) -> u64 {
        self.0 = self.0.saturating_sub(1);
        if self.0 == 0 { 0 } else { self.1(max) }
    }
}

#[test]
fn any_choices_give_a_program() {
    for length in (0..3000).step_by(97) {
        let mut seeded = Seeded::new(length as u64);
        outcomes(&program(&mut Finite(length, |max| seeded.up_to(max))));
        outcomes(&program(&mut Finite(length, |max| max)));
        outcomes(&program(&mut Finite(length, |max| max / 2)));
    }
}

#[test]
fn damaged_text_is_read_or_refused_without_a_panic() {
    let mut choices = Seeded::new(0);
    let subtargets = [Subtarget::baseline(Architecture::X86_64)];
    let is_accepted = |_: &u32| {
        mutation::accepts(&mutation::damaged(include_bytes!("version_1.fet"), &mut choices), &subtargets)
    };
    let accepted = (0..1000).filter(is_accepted).count();
    assert!((50..500).contains(&accepted), "{accepted}");
}

#[test]
fn what_the_verifier_accepts_compiles() {
    let subtargets: Vec<_> = Architecture::ALL.iter().copied().map(Subtarget::baseline).collect();
    let mut swaps = 0;
    for seed in 0..PROGRAMS {
        let mut choices = Seeded::new(seed);
        let text = print(&program(&mut choices)).unwrap();
        if text.len() <= 15_000 {
            let (text, kept) = mutation::with_words_swapped(&text, 50, &mut choices);
            assert!(mutation::accepts(text.as_bytes(), &subtargets));
            swaps += kept;
        }
    }
    assert!(swaps > 100, "{swaps}");
}
