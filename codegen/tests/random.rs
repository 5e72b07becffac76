//! Random programs are well defined, use the whole IR, and survive being printed and read.

use std::collections::HashSet;

use fettle_codegen::ir::interpret::Stop;
use fettle_codegen::ir::random::{self, Choices, Options, Seeded, vm};
use fettle_codegen::ir::text::{parse, print};
use fettle_codegen::ir::{Format, Linkage, Opcode, Type, Unit};
use fettle_codegen::{Architecture, Compiler, Source, Subtarget, Trace};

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

/// Whether the text is valid. If it is, it must print stably, and nothing that takes IR may panic on it.
fn accepts(text: &[u8]) -> bool {
    let Ok(unit) = parse(Source::new("changed.fet", text.to_vec())) else { return false };
    let printed = print(&unit).unwrap();
    assert!(
        print(&parse(Source::new("printed.fet", printed.clone())).unwrap()).unwrap() == printed,
        "{printed}"
    );
    let mut compiler = Compiler::new(Subtarget::baseline(Architecture::X86_64));
    for definition in &unit.functions {
        let mut trace = Trace { check_allocation: true, ..Trace::default() };
        if let Err(error) = compiler.compile_traced(&definition.body.get().unwrap(), &mut trace) {
            let is_targets_limit = ["cannot be honoured", "on this target", "returns twice"]
                .iter()
                .any(|it| error.message().contains(it));
            assert!(is_targets_limit, "{printed}{error}");
        }
    }
    true
}

#[test]
fn damaged_text_is_read_or_refused_without_a_panic() {
    let text = include_bytes!("version_1.fet");
    let words: Vec<_> = text.split_inclusive(|byte| !byte.is_ascii_alphanumeric()).collect();
    let mut choices = Seeded::new(0);
    let is_accepted = |_: &u32| {
        let mut damaged = words.clone();
        let [place, other] = [(); 2].map(|()| choices.up_to(words.len() as u64 - 1) as usize);
        match choices.up_to(3) {
            0 => damaged.truncate(place),
            1 => damaged[place] = b"",
            2 => damaged[place] = words[other],
            _ => damaged.insert(place, words[other]),
        }
        accepts(&damaged.concat())
    };
    let accepted = (0..1000).filter(is_accepted).count();
    assert!((50..500).contains(&accepted), "{accepted}");
}

/// Swapping one value, label, type, opcode or number for another reaches IR that the generator never makes.
#[test]
fn what_the_verifier_accepts_compiles() {
    let kind = |word: &str| {
        let word = word.trim_end_matches(|c: char| !c.is_alphanumeric());
        let is_numbered =
            |prefix| word.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_numeric));
        let is_label = word.strip_prefix('b').is_some_and(|rest| rest.parse::<u32>().is_ok());
        let kinds = [
            is_numbered("%"),
            is_label,
            is_numbered(""),
            Type::from_name(word).is_some(),
            Opcode::from_name(word).is_some(),
        ];
        kinds.iter().position(|&is_kind| is_kind).map(|kind| (kind, word.len()))
    };
    let mut accepted = 0;
    for seed in 0..PROGRAMS {
        let mut choices = Seeded::new(seed);
        let text = print(&program(&mut choices)).unwrap();
        if text.len() > 15_000 {
            continue;
        }
        let mut words: Vec<String> =
            text.split_inclusive([' ', '(', '[', '\n', ',']).map(Into::into).collect();
        for _ in 0..150 {
            let [place, other] = [(); 2].map(|()| choices.up_to(words.len() as u64 - 1) as usize);
            let Some((wanted, length)) = kind(&words[place]) else { continue };
            let same_kind =
                |word: &String| kind(word).filter(|it| it.0 == wanted).map(|it| word[..it.1].to_owned());
            let Some(new) = words[other..].iter().find_map(same_kind) else { continue };
            let old = words[place].clone();
            words[place].replace_range(..length, &new);
            // Changes that are kept add up.
            if accepts(words.concat().as_bytes()) { accepted += 1 } else { words[place] = old }
        }
    }
    assert!(accepted > 100, "{accepted}");
}
