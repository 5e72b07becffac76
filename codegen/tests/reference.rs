//! The IR reference says what the code does. `FETTLE_BLESS=1` rewrites its generated tables.

use std::fmt::Display;

use fettle_codegen::ir::{AtomicOp, FloatCondition, Format, IntCondition, Opcode, Ordering};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/ir.md");

#[test]
fn the_tables_are_current() {
    let old = std::fs::read_to_string(PATH).unwrap();
    let tables = [("| Placeholder |", words()), ("| Instruction | Operands |", instructions())];
    let new = tables.iter().fold(old.clone(), |page, (header, rows)| {
        let start = page.find(header).unwrap_or_else(|| panic!("no table starts with {header}"));
        let (table, rest) = page[start..].split_once("\n\n").unwrap();
        let lines: Vec<_> = table.lines().take(2).chain(rows.iter().map(String::as_str)).collect();
        format!("{}{}\n\n{rest}", &page[..start], lines.join("\n"))
    });
    if std::env::var_os("FETTLE_BLESS").is_some() {
        std::fs::write(PATH, new).unwrap();
    } else {
        assert!(new == old, "docs/ir.md is out of date; run this test with FETTLE_BLESS=1");
    }
}

fn joined(items: &[impl Display], separator: &str) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}

fn words() -> Vec<String> {
    let rows = [
        ("ICOND", joined(IntCondition::ALL, "` `"), " (`s` is signed, `u` unsigned)"),
        (
            "FCOND",
            joined(FloatCondition::ALL, "` `"),
            " (if either is a NaN, only `ne` and those that start with `not` or `unordered` hold)",
        ),
        ("OP", joined(AtomicOp::ALL, "` `"), ""),
        (
            "ORDER",
            joined(Ordering::ALL, "` `"),
            " (as in C11: a load cannot release, a store cannot acquire, a fence cannot be relaxed)",
        ),
    ];
    rows.map(|(name, words, remark)| format!("| `{name}` | `{words}`{remark} |")).into()
}

fn instructions() -> Vec<String> {
    let code = |text: &str| if text.is_empty() { String::new() } else { format!("`{text}`") };
    let row = |opcode: &Opcode| {
        let (operands, results, types) = shape(*opcode)?;
        let types = if types.is_empty() { String::new() } else { format!(" `T` is {types}.") };
        Some(format!(
            "| `{opcode}` | {} | {} | {}{types} |",
            code(&operands),
            code(&results),
            opcode.description()
        ))
    };
    Opcode::ALL.iter().filter_map(row).collect()
}

/// The operands and results as the text has them, and what `T` can be.
fn shape(opcode: Opcode) -> Option<(String, String, &'static str)> {
    const INT: &str = "an integer";
    const FLOAT: &str = "a float";
    const WORD: &str = "an integer or `ref`";
    let (operands, results, types) = match opcode.format() {
        Format::Floating => return None,
        _ if opcode == Opcode::Throw => ("i64, i64 [unwind EDGE]", "", ""),
        Format::Fixed(operands, results) => return Some((joined(operands, ", "), joined(results, ", "), "")),
        Format::IntUnary => ("T", "T", INT),
        Format::IntBinary => ("T, T", "T", INT),
        Format::Division => ("T, T [unchecked]", "T", INT),
        Format::Shift => ("T, int", "T", INT),
        Format::Overflow => ("T, T", "T, i8", INT),
        Format::IntCompare => ("ICOND T, T", "i8", WORD),
        Format::FloatUnary => ("T", "T", FLOAT),
        Format::FloatBinary => ("T, T", "T", FLOAT),
        Format::FloatTernary => ("T, T, T", "T", FLOAT),
        Format::FloatCompare => ("FCOND T, T", "i8", FLOAT),
        Format::Convert if matches!(opcode, Opcode::FloatToSInt | Opcode::FloatToUInt) => {
            ("from [unchecked]", "to", "")
        }
        Format::Convert => ("from", "to", ""),
        Format::Select => ("int, T, T", "T", ""),
        Format::Load => ("ADDRESS", "T", ""),
        Format::Store => ("T, ADDRESS", "", ""),
        Format::AtomicLoad => ("ADDRESS ORDER", "T", WORD),
        Format::AtomicStore => ("T, ADDRESS ORDER", "", WORD),
        Format::AtomicRmw => ("OP T, ADDRESS ORDER", "T", INT),
        Format::AtomicCas => ("expected: T, new: T, ADDRESS ORDER", "T", WORD),
        Format::Fence => ("ORDER", "", ""),
        Format::StackAlloc => ("size: i64 [align 16]", "i64", ""),
        Format::InlineCache => ("key: i64, NUMBER", "i64", ""),
        Format::Embedded => ("BITS", "ref", ""),
        Format::Poll => ("OFFSET", "", ""),
        Format::Entry => ("NUMBER(TYPE, ...)", "i8, values", ""),
        Format::Assume => ("@name, EDGE, EDGE", "", ""),
        Format::Exit => ("NUMBER(values) [linkable]", "", ""),
        Format::StackCheck => ("OFFSET", "i8", ""),
        Format::VaArg => ("i64", "T", "`i32`, `i64` or `f64`"),
        Format::ThreadLocal => ("@name", "i64", ""),
        Format::Call if opcode == Opcode::Invoke => ("i64(arguments) to LABEL unwind EDGE", "results", ""),
        Format::Call => ("i64(arguments)", if opcode == Opcode::Call { "results" } else { "" }, ""),
        Format::LandingPad => ("CLAUSE, ...", "i64, i32", ""),
        Format::TrapIf => ("int, CODE", "", ""),
        Format::Trap => ("CODE", "", ""),
        Format::Jump => ("EDGE", "", ""),
        Format::Branch => ("int, EDGE, EDGE", "", ""),
        Format::Switch => (if opcode == Opcode::Switch { "int { cases }" } else { "i64 { cases }" }, "", ""),
        Format::Return => ("results", "", ""),
    };
    Some((operands.into(), results.into(), types))
}
