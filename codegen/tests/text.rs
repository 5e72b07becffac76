//! The `.fet` text reads back what it writes, in whatever form an editor saves it.

use fettle_codegen::Source;
use fettle_codegen::ir::text::{is_fet, parse, print};
use fettle_codegen::ir::{Format, Opcode};

const SAMPLES: [&str; 4] = [
    include_str!("../../examples/hello.fet"),
    include_str!("../../examples/bytecode.fet"),
    include_str!("../../examples/tail_calls.fet"),
    VERSION_1,
];

/// Every form that version 1 has, as it is printed. Lines may be added to it, and never changed.
const VERSION_1: &str = include_str!("version_1.fet");

fn reprint(text: impl Into<Vec<u8>>) -> String {
    let source = Source::new("test.fet", text.into());
    assert!(is_fet(&source));
    parse(source).and_then(|unit| print(&unit)).unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn version_1_prints_as_it_was_written() {
    let printed = reprint(VERSION_1);
    printed.lines().zip(VERSION_1.lines()).for_each(|(printed, written)| assert_eq!(printed, written));
    assert_eq!(printed.len(), VERSION_1.len());
}

#[test]
fn every_instruction_is_in_a_file_that_is_kept() {
    let kept = [VERSION_1, include_str!("../../engine/cli/tests/promises/version_1/arithmetic.fet")].concat()
        + include_str!("../../engine/cli/tests/promises/version_1/structure.fet");
    let used: Vec<_> =
        kept.lines().filter_map(|line| line.rsplit(" = ").next()?.split_whitespace().next()).collect();
    let instructions = Opcode::ALL.iter().filter(|opcode| opcode.format() != Format::Floating);
    let missing: Vec<_> = instructions.filter(|opcode| !used.contains(&opcode.name())).collect();
    assert!(missing.is_empty(), "version_1.fet lacks {missing:?}");
}

#[test]
fn the_way_a_file_is_saved_does_not_matter() {
    for sample in SAMPLES {
        let clean = reprint(sample);
        let variants = [
            clean.clone(),
            sample.replace('\n', "\r\n"),
            sample.replace('\n', "\r"),
            sample.replace('\n', " \n\n"),
            sample.replace('\n', " ; remark\n"),
            sample.replace("    ", "\t"),
            format!("\u{feff}{sample}"),
            sample.trim_end().to_owned(),
        ];
        variants.into_iter().for_each(|variant| assert_eq!(reprint(variant), clean));
    }
}
