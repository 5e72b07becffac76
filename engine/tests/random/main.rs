//! Random programs, and all operations on edge values, give the same results compiled and interpreted.
//!
//! `FETTLE_SEEDS=0..100000` chooses the programs, for a long campaign or to repeat a failure.

#[cfg_attr(windows, path = "in_thread.rs")]
mod isolate;
#[path = "../oracle/mod.rs"]
mod oracle;
mod sweep;

use std::ops::Range;

use fettle_codegen::Source;
use fettle_codegen::ir::random::{self, Options, Seeded, vm};
use fettle_codegen::ir::{Unit, text};

use self::oracle::Setup;

const PLAIN_SEEDS: Range<u64> = 0..300;
const SPECULATIVE_SEEDS: Range<u64> = 0..100;
/// Each round finds the data as the last one left it, and so takes other paths.
const ROUNDS: usize = 3;
const MAX_ROUNDS: usize = 16;

#[test]
fn random_programs() {
    let variants = Setup::variants();
    for seed in seeds(PLAIN_SEEDS) {
        let unit = random::program(&mut Seeded::new(seed), Options::default().with_exceptions(seed % 2 == 1));
        let variant = variants[(seed / 2) as usize % variants.len()];
        // A later threshold moves a later loop.
        let moving = Setup::moving_after([1, 1, 2, 4][(seed / 2) as usize % 4]);
        let setups = [&Setup::TIERS[..], &[moving, variant]].concat();
        check(&format!("FETTLE_SEEDS={seed}"), unit, ROUNDS, &setups);
    }
}

/// Every guard that is reached often enough fails, and every object moves wherever a collector may run.
#[test]
fn speculative_programs() {
    let (mut reached, mut failed) = (0, 0);
    for seed in seeds(SPECULATIVE_SEEDS) {
        let mut choices = Seeded::new(seed);
        let unit = speculative_program(&mut choices, seed % 2 == 1);
        let setups = Setup::one_of_each_tiering(&mut choices);
        let (rounds, guards) = rounds_to_fail_guards(&unit);
        (reached, failed) = (reached + guards.0, failed + guards.1);
        check(&format!("FETTLE_SEEDS={seed}"), unit, rounds, &setups);
    }
    println!("{failed} of {reached} guards that were reached have failed");
    assert!(failed >= reached * 3 / 4, "only {failed} of {reached} guards fail");
}

/// The test above finds nothing unless the programs hold references while the heap moves.
#[test]
fn speculative_programs_have_roots() {
    let complaint = isolate::in_child(|| {
        let run =
            |seed| oracle::execute(speculative_program(&mut Seeded::new(seed), true), 1, Setup::TIERS[3]);
        let coverages: Vec<_> = (0..20).map(|seed| run(seed).unwrap().2).collect();
        let rich = coverages.iter().filter(|it| it.collections > 5 && it.roots > it.collections).count();
        (rich < 5).then(|| format!("{coverages:?}"))
    });
    assert_eq!(complaint, None);
}

fn speculative_program(choices: &mut Seeded, exceptions: bool) -> Unit {
    random::program(choices, Options::default().with_exceptions(exceptions).with_speculation(true))
}

/// After how many rounds every guard that has been reached has also failed, and the two counts. Some guards are
/// never reached again, so there is a limit.
fn rounds_to_fail_guards(unit: &Unit) -> (usize, (usize, usize)) {
    let mut interpreter = vm::interpreter(unit).unwrap();
    let mut rounds = 0;
    loop {
        oracle::calls(unit, 1).iter().for_each(|name| _ = interpreter.call(name, &[]));
        rounds += 1;
        let (reached, failed) = vm::guard_counts(&mut interpreter);
        if rounds == MAX_ROUNDS || (rounds >= ROUNDS && reached == failed) {
            return (rounds, (reached, failed));
        }
    }
}

#[test]
fn edge_values() {
    for (opcode, program) in sweep::programs() {
        let unit = text::parse(Source::new(opcode.name(), program)).unwrap_or_else(|error| panic!("{error}"));
        check(opcode.name(), unit, 1, &Setup::TIERS);
    }
}

fn check(name: &str, unit: Unit, rounds: usize, setups: &[Setup]) {
    let expected = oracle::interpret(&unit, rounds).unwrap_or_else(|cause| panic!("{name}: {cause}"));
    for &setup in setups {
        if let Some(failure) = compare(&unit, &expected, rounds, setup) {
            eprintln!("Reducing {name}, which gives {failure}");
            let (text, failure) = reduced(unit, failure, rounds, setup);
            panic!("{text}\n{name} fails with {setup:?}: {failure}");
        }
    }
}

fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(seeds) = std::env::var("FETTLE_SEEDS") else { return default };
    let number =
        |text: &str| text.parse::<u64>().expect("FETTLE_SEEDS is a number, or a range such as 0..1000");
    match seeds.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&seeds)..number(&seeds) + 1,
    }
}

/// What goes wrong, if anything. The text up to the first colon is the kind of failure.
fn compare(unit: &Unit, expected: &[String], rounds: usize, setup: Setup) -> Option<String> {
    isolate::in_child(|| match oracle::execute(unit.clone(), rounds, setup) {
        Err(error) => Some(format!("refused: {error}")),
        Ok((actual, ..)) => {
            let (call, (actual, expected)) =
                actual.iter().zip(expected).enumerate().find(|(_, (a, b))| a != b)?;
            Some(format!("wrong outcome: call {call} gives `{actual}`, and should give `{expected}`"))
        }
    })
}

/// A smaller program that fails in the same way, and its failure.
fn reduced(unit: Unit, mut failure: String, rounds: usize, setup: Setup) -> (String, String) {
    /// Bounds the time that a failing test takes.
    const MAX_ATTEMPTS: usize = 6000;
    let mut attempts = 0..MAX_ATTEMPTS;
    let fails_alike = |candidate: &Unit| {
        let expected = attempts.next().and_then(|_| oracle::interpret(candidate, rounds).ok());
        let new = expected.and_then(|expected| compare(candidate, &expected, rounds, setup));
        new.filter(|new| new.split(':').next() == failure.split(':').next())
            .map(|new| failure = new)
            .is_some()
    };
    let smaller = fettle_codegen::ir::reduce(unit, fails_alike).unwrap();
    (text::print(&smaller).unwrap(), failure)
}
