//! Changes to text that reach IR which the generator never makes, and what must hold of any text.

use std::collections::{BTreeMap, BTreeSet};

use fettle_codegen::ir::random::Choices;
use fettle_codegen::ir::text::{parse, print};
use fettle_codegen::ir::{Function, Opcode, Type};
use fettle_codegen::{Compiler, Source, Subtarget, Trace};

use crate::units::optimized;

/// Parts of the errors with which a target may refuse valid IR.
const TARGETS_LIMITS: [&str; 3] = ["cannot be honoured", "on this target", "returns twice"];

/// Whether the text is valid. If it is, it must print stably and faithfully, and compile in both tiers.
pub fn accepts(text: &[u8], subtargets: &[Subtarget]) -> bool {
    let Ok(unit) = parse(Source::new("changed.fet", text.to_vec())) else { return false };
    let printed = print(&unit).unwrap();
    let again =
        parse(Source::new("printed.fet", printed.clone())).unwrap_or_else(|error| panic!("{printed}{error}"));
    assert!(print(&again).unwrap() == printed, "{printed}");
    let mut compilers: Vec<_> = subtargets.iter().copied().map(Compiler::new).collect();
    // A printer that always drops something is stable too.
    for (first, second) in unit.functions.iter().zip(&again.functions) {
        let [first, second] = [first, second].map(|it| essence(&it.body.get().unwrap(), &mut compilers[0]));
        assert!(first == second, "printing has changed a function of\n{printed}");
    }
    for definition in unit.functions.iter().chain(&optimized(&unit, None).functions) {
        for compiler in &mut compilers {
            let mut trace = Trace { check_allocation: true, ..Trace::default() };
            if let Err(error) = compiler.compile_traced(&definition.body.get().unwrap(), &mut trace) {
                assert!(TARGETS_LIMITS.iter().any(|it| error.message().contains(it)), "{printed}{error}");
            }
        }
    }
    true
}

/// What does not depend on the printer: a body's code, and all its numbers, also those that no code needs.
fn essence(body: &Function, compiler: &mut Compiler) -> (Option<Vec<u8>>, BTreeSet<String>) {
    let insts = body.blocks().flat_map(|block| body.insts(block));
    let operands = insts.flat_map(|&inst| body.operands(inst)).map(|&operand| body.node(operand));
    let numbers = operands.filter(|node| node.opcode() == Opcode::Const).map(|node| format!("{node:?}"));
    (compiler.compile(body).ok().map(|code| code.bytes.clone()), numbers.collect())
}

/// The text cut short, or with a word dropped, replaced or added.
pub fn damaged(text: &[u8], choices: &mut dyn Choices) -> Vec<u8> {
    let mut words: Vec<_> = text.split_inclusive(|byte| !byte.is_ascii_alphanumeric()).collect();
    let [place, other] = [(); 2].map(|()| choices.up_to(words.len() as u64 - 1) as usize);
    match choices.up_to(3) {
        0 => words.truncate(place),
        1 => words[place] = b"",
        2 => words[place] = words[other],
        _ => words.insert(place, words[other]),
    }
    words.concat()
}

/// Swaps values, labels, types, opcodes and numbers for others of their kind, and keeps each swap that leaves the
/// text valid. Gives the new text and how many it kept.
pub fn with_words_swapped(text: &str, attempts: usize, choices: &mut dyn Choices) -> (String, usize) {
    let mut words: Vec<String> = text.split_inclusive([' ', '(', '[', '\n', ',']).map(Into::into).collect();
    let groups = places_by_opcode(&words);
    let mut kept = 0;
    for _ in 0..attempts {
        let places = &groups[choices.up_to(groups.len() as u64 - 1) as usize];
        let place = places[choices.up_to(places.len() as u64 - 1) as usize];
        // A value or a label of another function seldom fits.
        let other = (place + choices.up_to(400) as usize).saturating_sub(300).min(place + 1);
        let Some((wanted, length)) = kind(&words[place]) else { continue };
        let same_kind =
            |word: &String| kind(word).filter(|it| it.0 == wanted).map(|it| word[..it.1].to_owned());
        let Some(new) = words[other..].iter().find_map(same_kind) else { continue };
        let old = words[place].clone();
        words[place].replace_range(..length, &new);
        match parse(Source::new("changed.fet", words.concat())) {
            Ok(_) => kept += usize::from(words[place] != old),
            Err(_) => words[place] = old,
        }
    }
    (words.concat(), kept)
}

/// The words that can be swapped, by the opcode of their line, so that a rare instruction is changed as often as any.
fn places_by_opcode(words: &[String]) -> Vec<Vec<usize>> {
    let (mut groups, mut start) = (BTreeMap::<_, Vec<_>>::new(), 0);
    for line in words.split_inclusive(|word| word.ends_with('\n')) {
        let opcode = line.iter().find_map(|word| Opcode::from_name(word.trim_end())).map(Opcode::name);
        for place in (start..start + line.len()).filter(|&place| kind(&words[place]).is_some()) {
            groups.entry(opcode).or_default().push(place);
        }
        start += line.len();
    }
    groups.into_values().collect()
}

/// A number for the kind of a word, and its length without what follows it.
fn kind(word: &str) -> Option<(usize, usize)> {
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
}
