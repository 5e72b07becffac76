//! Writes `fettle.h` from what the macros filed, and holds it to its record.

mod parity;

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::path::{Path, PathBuf};

use fettle::ir::limits;

use crate::convert::{Bool, Char};

/// The files in the header's order, with the heading of their functions.
const SECTIONS: [(&str, &str); 23] = [
    ("enums.rs", ""),
    ("build/handles.rs", ""),
    ("error.rs", "Errors"),
    ("convert.rs", "Strings"),
    ("config.rs", "Configuration"),
    ("engine.rs", "Engines"),
    ("module.rs", "Modules, data and text"),
    ("function.rs", "Functions"),
    ("thread.rs", "Checked calls"),
    ("host.rs", ""),
    ("pin.rs", "Pins"),
    ("exit.rs", "Side exits"),
    ("assumption.rs", "Assumptions"),
    ("inline_cache.rs", "Inline caches"),
    ("walk.rs", "Walks"),
    ("signature.rs", "Signatures"),
    ("body.rs", "Bodies"),
    ("wasm.rs", "WebAssembly"),
    ("build/mod.rs", "Building: blocks, variables and constants"),
    ("build/arithmetic.rs", "Building: arithmetic"),
    ("build/memory.rs", "Building: memory and the stack"),
    ("build/control.rs", "Building: branches, calls and exceptions"),
    ("build/speculation.rs", "Building: guards, inline caches, entries and safepoints"),
];

const WIDTH: usize = 110;

/// A type that C has a name for.
pub(crate) trait Spelled {
    fn spelling() -> String;
}

spelled!((), "void");
spelled!(c_void, "void");
spelled!(Bool, "bool");
spelled!(Char, "char");
spelled!(u8, "uint8_t");
spelled!(u32, "uint32_t");
spelled!(u64, "uint64_t");
spelled!(usize, "size_t");
spelled!(i32, "int32_t");
spelled!(i64, "int64_t");
spelled!(f32, "float");
spelled!(f64, "double");

impl<T: Spelled> Spelled for *const T {
    fn spelling() -> String {
        format!("const {}", <*mut T>::spelling())
    }
}

impl<T: Spelled> Spelled for *mut T {
    fn spelling() -> String {
        declarator(&T::spelling(), "*")
    }
}

fn declarator(ty: &str, name: &str) -> String {
    if ty.ends_with('*') { format!("{ty}{name}") } else { format!("{ty} {name}") }
}

/// A parameter, a result or a field.
pub(crate) struct Param {
    name: &'static str,
    c_type: String,
    rust_type: &'static str,
}

impl Param {
    pub fn of<T: Spelled>(name: &'static str, rust_type: &'static str) -> Self {
        Self { name: name.trim_start_matches("r#"), c_type: T::spelling(), rust_type }
    }

    fn declaration(&self) -> String {
        declarator(&self.c_type, self.name)
    }

    fn is_owned(&self) -> bool {
        self.rust_type.contains("Box") || self.rust_type == "String"
    }

    fn is_exclusive(&self) -> bool {
        self.rust_type == "&mut" || self.is_owned() || self.c_type.contains("fettle_thread")
    }
}

/// The items of one macro call.
pub(crate) struct Group {
    pub file: &'static str,
    pub line: u32,
    pub items: fn() -> Vec<Item>,
}

inventory::collect!(Group);

/// In the order in which C needs them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Opaque,
    Enumeration,
    Structure,
    Callback,
    Function,
}

type Doc<'a> = &'a [&'a str];

/// One declaration.
pub(crate) struct Item {
    class: Class,
    name: &'static str,
    text: String,
    /// What compiled programs rely on, a line for each part that may be added on its own.
    facts: Vec<String>,
}

impl Item {
    pub fn opaque(doc: Doc<'_>, name: &'static str) -> Self {
        let text = format!("{}typedef struct {name} {name};\n", comment(doc, ""));
        Self { class: Class::Opaque, name, text, facts: vec![format!("type {name}")] }
    }

    pub fn enumeration(doc: Doc<'_>, name: &'static str, constants: &[(Doc<'_>, &str, u32)]) -> Self {
        let line = |(doc, constant, number): &(Doc<'_>, &str, u32)| {
            format!("{}    {constant} = {number}", comment(doc, "    "))
        };
        let lines: Vec<_> = constants.iter().map(line).collect();
        let text =
            format!("{}typedef uint32_t {name};\nenum {{\n{}\n}};\n", comment(doc, ""), lines.join(",\n"));
        let facts =
            constants.iter().map(|(_, constant, number)| format!("constant {name} {constant} = {number}"));
        Self { class: Class::Enumeration, name, text, facts: facts.collect() }
    }

    pub fn structure(doc: Doc<'_>, name: &'static str, fields: Vec<(Doc<'_>, Param)>) -> Self {
        let line = |(doc, field): &(Doc<'_>, Param)| {
            format!("{}    {};\n", comment(doc, "    "), field.declaration())
        };
        let lines: String = fields.iter().map(line).collect();
        let text = format!("{}typedef struct {name} {{\n{lines}}} {name};\n", comment(doc, ""));
        let declarations = fields.iter().map(|(_, field)| field.declaration());
        let facts = if fields[0].1.name == "size" {
            declarations.enumerate().map(|(index, field)| format!("field {name} {index}: {field}")).collect()
        } else {
            vec![format!("struct {name} {{ {} }}", declarations.collect::<Vec<_>>().join("; "))]
        };
        Self { class: Class::Structure, name, text, facts }
    }

    pub fn callback(doc: Doc<'_>, name: &'static str, result: Param, params: Vec<Param>) -> Self {
        let head = format!("typedef {}", declarator(&result.c_type, &format!("(*{name})")));
        let text = comment(doc, "") + &prototype(&head, &params);
        Self { class: Class::Callback, name, text, facts: vec![callable("callback", name, &result, &params)] }
    }

    /// The terms of ownership and threads follow from the types, so they cannot go stale.
    pub fn function(doc: Doc<'_>, name: &'static str, result: Param, params: Vec<Param>) -> Self {
        let mut terms = String::new();
        for Param { name: taken, .. } in params.iter().filter(|param| param.is_owned()) {
            let frees = name.ends_with("_free");
            terms += &if frees {
                format!(" Frees `{taken}`.")
            } else {
                format!(" Takes `{taken}`, even on failure.")
            };
        }
        if result.is_owned() {
            let object = result.c_type.trim_end_matches(" *").replace("char", "fettle_string");
            terms += &format!(" Free the result with `{object}_free`.");
        }
        terms += &match params.iter().find(|param| param.is_exclusive()) {
            Some(param) => format!(" One thread at a time for each `{}`.", param.name),
            None => " Any thread.".into(),
        };
        let doc = [doc, &["", &terms]].concat();
        let text = comment(&doc, "") + &prototype(&declarator(&result.c_type, name), &params);
        Self { class: Class::Function, name, text, facts: vec![callable("function", name, &result, &params)] }
    }
}

fn callable(class: &str, name: &str, result: &Param, params: &[Param]) -> String {
    let types: Vec<_> = params.iter().map(|param| param.c_type.as_str()).collect();
    format!("{class} {name}({}) -> {}", types.join(", "), result.c_type)
}

fn prototype(head: &str, params: &[Param]) -> String {
    let list: Vec<_> = params.iter().map(Param::declaration).collect();
    let Some((last, others)) = list.split_last() else { return format!("{head}(void);\n") };
    let words = others.iter().map(|param| format!("{param},")).chain([format!("{last});")]);
    wrap(&format!("{head}("), words, &" ".repeat(head.len() + 1))
}

fn comment(doc: Doc<'_>, indent: &str) -> String {
    let paragraphs: Vec<_> = doc.split(|line| line.is_empty()).map(<[_]>::concat).collect();
    let mut text = String::new();
    for (index, paragraph) in paragraphs.iter().enumerate().filter(|(_, paragraph)| !paragraph.is_empty()) {
        let end = (index + 1 == paragraphs.len()).then_some("*/");
        let words = paragraph.split_whitespace().chain(end).map(String::from);
        let opening = if index == 0 { "/**" } else { " *" };
        text += &wrap(&format!("{indent}{opening} "), words, &format!("{indent} * "));
    }
    text.replace(" * */", " */")
}

fn wrap(start: &str, words: impl Iterator<Item = String>, indent: &str) -> String {
    let (mut text, mut line) = (String::new(), start.to_owned());
    for (index, word) in words.enumerate() {
        if index > 0 && line.len() + word.len() >= WIDTH {
            text += &(std::mem::replace(&mut line, indent.into()) + "\n");
        } else if index > 0 {
            line.push(' ');
        }
        line += &word;
    }
    text + &line + "\n"
}

/// Every item with its heading, in the header's order.
fn items() -> Vec<(&'static str, Item)> {
    let section = |group: &Group| {
        let found = SECTIONS.iter().position(|(file, _)| group.file.ends_with(&format!("src/{file}")));
        found.unwrap_or_else(|| panic!("add {} to SECTIONS", group.file))
    };
    let mut groups: Vec<_> = inventory::iter::<Group>().collect();
    groups.sort_by_key(|group| (section(group), group.line));
    let headed = |group: &Group| std::iter::repeat(SECTIONS[section(group)].1).zip((group.items)());
    let mut items: Vec<_> = groups.into_iter().flat_map(headed).collect();
    items.sort_by_key(|(_, item)| item.class);
    items
}

fn header() -> String {
    let mut text = include_str!("preamble.h").to_owned();
    let version = crate::engine::VERSION;
    text += &format!("\n/** The header's version: 1.2.3 is 1002003. */\n#define FETTLE_VERSION {version}\n");
    text += "\n/* Bounds on input, which later versions may raise. */\n";
    for (name, limit) in [
        ("VALUES", limits::MAX_VALUES as u64),
        ("BLOCKS", limits::MAX_BLOCKS as u64),
        ("PARAMS", limits::MAX_PARAMS as u64),
        ("RESULTS_PER_CLASS", limits::MAX_RESULTS_PER_CLASS as u64),
        ("SLOT_BYTES", limits::MAX_SLOT_BYTES),
        ("ALIGN", limits::MAX_ALIGN.into()),
        ("DATA_BYTES", limits::MAX_DATA_BYTES),
        ("NAME_BYTES", limits::MAX_NAME_BYTES as u64),
        ("NESTING", limits::MAX_NESTING as u64),
    ] {
        text += &format!("#define FETTLE_MAX_{name} {limit}\n");
    }
    let mut current = "";
    for (section, item) in items() {
        let heading = match item.class {
            Class::Opaque => "Objects",
            Class::Enumeration => "Constants",
            Class::Structure => "Structs",
            Class::Callback => "Callbacks",
            Class::Function => section,
        };
        if std::mem::replace(&mut current, heading) != heading {
            text += &format!("\n/* {:-<1$} */\n", format!("--- {heading} "), WIDTH - 6);
        }
        text += &format!("\n{}", item.text);
    }
    text + "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n"
}

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn is_blessing() -> bool {
    std::env::var_os("FETTLE_BLESS").is_some()
}

#[test]
fn the_header_is_what_the_source_declares() {
    if is_blessing() {
        std::fs::write(path("fettle.h"), header()).unwrap();
    }
    let committed = std::fs::read_to_string(path("fettle.h")).unwrap();
    assert!(committed == header(), "fettle.h is stale: run this test with FETTLE_BLESS=1");
}

/// Blessing only adds to the record. To take a line out is to break programs, and is done by hand.
#[test]
fn the_abi_keeps_all_that_is_recorded() {
    let record = std::fs::read_to_string(path("abi.txt")).unwrap();
    let recorded: BTreeSet<_> = record.lines().filter(|line| !line.starts_with('#')).collect();
    let header = header();
    let macros = header.lines().filter_map(|line| line.strip_prefix("#define ")?.split_once(' '));
    let macros = macros.map(|(name, _)| format!("macro {name}"));
    let facts: Vec<_> = items().into_iter().flat_map(|(_, item)| item.facts).chain(macros).collect();

    let lost: Vec<_> = recorded.iter().filter(|&&line| !facts.iter().any(|fact| fact == line)).collect();
    assert!(lost.is_empty(), "these break compiled programs; see the top of abi.txt: {lost:#?}");
    let added: String = facts
        .iter()
        .filter(|fact| !recorded.contains(fact.as_str()))
        .map(|fact| format!("{fact}\n"))
        .collect();
    if is_blessing() {
        std::fs::write(path("abi.txt"), record + &added).unwrap();
    } else {
        assert!(added.is_empty(), "abi.txt lacks these; run this test with FETTLE_BLESS=1:\n{added}");
    }
}
