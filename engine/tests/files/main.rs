//! Tests that are `.fet` files. The folder says what is done with each.
//!
//! A line that starts with `; ---` opens a case, which is read after the text above the first such line. A
//! case ends with what it should give, in lines that start with `;=`. `FETTLE_BLESS=1` rewrites those.

#[allow(dead_code, reason = "random programs use more of it")]
#[path = "../oracle/mod.rs"]
mod oracle;
#[path = "../../../codegen/tests/optimize/units.rs"]
mod units;

use std::collections::HashSet;
use std::path::Path;

use fettle_codegen::ir::{FunctionDefinition, Unit, text};
use fettle_codegen::{Architecture, Compiler, Pass, Source, SourceError, Subtarget, disassemble};

use self::oracle::Setup;

const CASE: &str = "; ---";
const EXPECTED: &str = ";=";

struct Case<'a> {
    /// The file's name, less its extension.
    file: &'a str,
    head: &'a str,
    text: &'a str,
}

impl Case<'_> {
    fn parse(&self) -> Result<Unit, SourceError> {
        text::parse(Source::new("case", [self.head, self.text].concat()))
    }

    /// Whether the title starts with "not".
    fn should_stay(&self) -> bool {
        self.text[CASE.len()..].starts_with(" not ")
    }

    fn unit(&self) -> Unit {
        self.parse().unwrap_or_else(|error| panic!("{}{error}", self.text))
    }
}

/// The error, with its line counted from the one that opens the case.
#[test]
fn errors() {
    check_folder("errors", |case| match case.parse() {
        Ok(_) => panic!("{}is accepted", case.text),
        Err(error) => format!(
            "{}:{}: {}",
            error.line() - case.head.lines().count() - 1,
            error.column(),
            error.message()
        ),
    });
}

/// The text as it is printed.
#[test]
fn print() {
    check_folder("print", |case| text::print(&case.unit()).unwrap());
}

/// The outcome of each test function, on which compiled code must agree with the interpreter.
#[test]
fn run() {
    check_folder("run", |case| {
        let mut moved_loops = 0;
        let expected =
            oracle::interpret(&case.unit(), 1).unwrap_or_else(|cause| panic!("{}{cause}", case.text));
        let moving = [1, 1000].map(Setup::moving_after);
        let mut setups = [&Setup::TIERS[..], &moving].concat();
        if case.file == "collection" {
            setups = setups.into_iter().flat_map(Setup::for_speculation).collect();
        }
        for setup in [setups, Setup::variants()].concat() {
            let (actual, statistics, coverage) = oracle::execute(case.unit(), 1, setup)
                .unwrap_or_else(|error| panic!("{setup:?}\n{}{error}", case.text));
            assert_eq!(actual, expected, "{setup:?}\n{}", case.text);
            assert!(case.file != "collection" || coverage.collections > 0, "{}never collects", case.text);
            moved_loops += statistics.compiled_loops();
        }
        assert!(case.file != "loops" || moved_loops >= 2, "{}has no loop that moves", case.text);
        expected.join("\n")
    });
}

/// The outcomes in the interpreter alone, or why it gives none.
#[test]
fn interpret() {
    check_folder("interpret", |case| {
        oracle::interpret(&case.unit(), 1).map_or_else(|cause| cause, |lines| lines.join("\n"))
    });
}

/// The last function after the pass that the file is named for. Just the cases whose titles start with "not"
/// must stay as they are, and each pass has cases of both kinds.
#[test]
fn passes() {
    let mut covered = HashSet::new();
    check_folder("passes", |case| {
        let (pass, unit) = (Pass::from_name(case.file).expect("the file is named for a pass"), case.unit());
        let last = |unit: &Unit| unit.functions.last().unwrap().body.get().unwrap().to_string();
        let after = |passes: &[Pass]| last(&units::optimized(&unit, Some(passes)));
        let (old, new) = match pass {
            Pass::Clone => (last(&unit), after(&[])),
            Pass::EstimateFrequencies => (after(&[]), after(&[pass])),
            _ => (after(&[Pass::EstimateFrequencies]), after(&[Pass::EstimateFrequencies, pass])),
        };
        let should_stay = case.should_stay();
        assert!((new == old) == should_stay, "{pass} makes\n{}into\n{new}", case.text);
        covered.insert((pass, should_stay));
        if should_stay { "unchanged".into() } else { new }
    });
    for &pass in Pass::on_ir() {
        assert!(covered.contains(&(pass, true)) && covered.contains(&(pass, false)), "{pass} lacks cases");
    }
}

/// The last function after all passes. Just the cases whose titles start with "not" must keep as many of what their
/// file is about as the function had after inlining alone.
#[test]
fn speculation() {
    check_folder("speculation", |case| {
        let topic = match case.file {
            "guards" => "branch ",
            "check-points" => "assume ",
            "loads" => "load ",
            _ => panic!("nothing tells what {} is about", case.file),
        };
        let after = |passes| {
            let unit = units::optimized(&case.unit(), passes);
            unit.functions.last().unwrap().body.get().unwrap().to_string()
        };
        let (old, new) = (after(Some(&[Pass::Inline])), after(None));
        let is_kept = new.matches(topic).count() >= old.matches(topic).count();
        assert!(is_kept == case.should_stay(), "{}gives\n{new}", case.text);
        new
    });
}

/// The machine code for x86-64's baseline, on any host.
#[test]
fn x86_64() {
    check_folder("x86_64", |case| assembly(&case.unit(), Architecture::X86_64));
}

/// The same for Windows.
#[test]
fn win64() {
    check_folder("win64", |case| assembly(&case.unit(), Architecture::Win64));
}

/// The same for AArch64.
#[test]
fn aarch64() {
    check_folder("aarch64", |case| assembly(&case.unit(), Architecture::Aarch64));
}

/// The optimising tier's code for both instruction sets. Just the cases whose titles start with "not" must lack what
/// their file is about, so that rewriting the listings cannot hide its loss.
#[test]
fn lowering() {
    check_folder("lowering", |case| {
        let unit = units::optimized(&case.unit(), None);
        let listing = |&architecture: &Architecture| {
            let code = assembly(&unit, architecture);
            assert!(is_lowered(case.file, &code) != case.should_stay(), "{}gives\n{code}", case.text);
            format!("; {}\n{code}", architecture.name())
        };
        [Architecture::X86_64, Architecture::Aarch64].iter().map(listing).collect()
    });
}

fn is_lowered(topic: &str, code: &str) -> bool {
    let mut instructions = code.lines().filter_map(|line| line.trim().split_once(' '));
    match topic {
        "division" => !instructions.any(|(mnemonic, _)| mnemonic.ends_with("div")),
        "jump-tables" => {
            instructions.any(|(mnemonic, to)| matches!(mnemonic, "jmp" | "br") && !to.starts_with('.'))
        }
        // The blocks are written in the order of their callees' names.
        "layout" => !instructions.filter(|(mnemonic, _)| matches!(*mnemonic, "call" | "bl")).is_sorted(),
        _ => panic!("nothing tells whether {topic} is lowered"),
    }
}

fn assembly(unit: &Unit, architecture: Architecture) -> String {
    let mut compiler = Compiler::new(Subtarget::baseline(architecture));
    let listing = |definition: &FunctionDefinition| {
        let function = definition.body.get().unwrap();
        match compiler.compile(&function) {
            Ok(compiled) => disassemble(&function, compiled, architecture),
            Err(error) => format!("{}\n", error.message()),
        }
    };
    unit.functions.iter().map(listing).collect()
}

fn check_folder(folder: &str, mut output: impl FnMut(&Case<'_>) -> String) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files").join(folder);
    let mut differences = String::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let old = std::fs::read_to_string(&path).unwrap();
        let starts: Vec<_> =
            old.match_indices(&format!("\n{CASE}")).map(|(newline, _)| newline + 1).collect();
        let head = &old[..*starts.first().unwrap_or_else(|| panic!("{} has no case", path.display()))];
        let mut cases = Vec::new();
        for (&start, &end) in starts.iter().zip(starts[1..].iter().chain([&old.len()])) {
            let written = old[start..end].trim_end();
            let text: String = written
                .lines()
                .filter(|line| !line.starts_with(EXPECTED))
                .flat_map(|line| [line, "\n"])
                .collect();
            let output =
                output(&Case { file: path.file_stem().unwrap().to_str().unwrap(), head, text: &text });
            assert!(!output.is_empty(), "{text}tests nothing");
            let lines: Vec<_> =
                output.lines().map(|line| format!("{EXPECTED} {line}").trim_end().to_owned()).collect();
            let case = text + &lines.join("\n");
            if case != written {
                differences +=
                    &format!("In {}:\n{written}\nnow gives\n{}\n\n", path.display(), lines.join("\n"));
            }
            cases.push(case + "\n");
        }
        if std::env::var_os("FETTLE_BLESS").is_some() {
            std::fs::write(&path, head.to_owned() + &cases.join("\n")).unwrap();
            differences.clear();
        }
    }
    assert!(differences.is_empty(), "{differences}If that is right, run again with FETTLE_BLESS=1.");
}
