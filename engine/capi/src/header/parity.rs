//! Fails when the Rust API gains a method or a variant that C lacks. It reads the source by lines, which
//! rustfmt makes safe.

use std::path::Path;

use super::{header, items, path};

/// Each public type, with the prefixes of its functions in C, or the name of its struct.
const TYPES: [(&str, &[&str]); 21] = [
    ("Assumption", &["assumption"]),
    ("Builder", &["build", "builder"]),
    ("Body", &["body"]),
    ("CacheMiss<'_>", &["cache_miss"]),
    ("Config", &["config"]),
    ("Data", &["data"]),
    ("Engine", &["engine"]),
    ("Exit", &["exit"]),
    ("Frame<'_>", &["frame"]),
    ("Function", &["function"]),
    ("Initializers", &["initializers"]),
    ("InlineCache", &["inline_cache"]),
    ("Module", &["module"]),
    ("ModuleOptions", &["module_options"]),
    ("Parked", &["parked"]),
    ("Program", &["program"]),
    ("Signature", &["signature"]),
    ("StructLayout", &["layout"]),
    ("TakenExit<'_>", &["taken_exit"]),
    ("Thread", &["thread"]),
    ("WasmModule", &["wasm_module"]),
];

/// The methods whose counterparts follow no rule.
const RENAMED: [(&str, &str); 11] = [
    ("CacheMiss<'_>::cache", "fettle_cache_miss_inline_cache"),
    ("Config::with_host", "fettle_config_set_host_data"),
    ("Engine::module", "fettle_module_new"),
    ("Engine::thread", "fettle_thread_new"),
    ("Frame<'_>::roots", "fettle_frame_walk_roots"),
    ("Function::cast", "fettle_function_address"),
    ("Signature::from_params", "fettle_signature_set_struct_param"),
    ("Signature::params", "fettle_signature_param"),
    ("Signature::results", "fettle_signature_result"),
    ("StructLayout::fields", "fettle_layout_field"),
    ("TakenExit<'_>::exit", "fettle_taken_exit_handle"),
];

/// Each public enumeration that C mirrors, with the prefix of its constants.
const ENUMS: [(&str, &str); 19] = [
    ("AtomicOp", "ATOMIC_"),
    ("CacheAnswer", "ANSWER_"),
    ("CacheState", "CACHE_"),
    ("Checked", "CHECKED_"),
    ("Convention", "CONVENTION_"),
    ("DebugAid", "DEBUG_"),
    ("ErrorKind", "ERROR_"),
    ("Event", "EVENT_"),
    ("ExceptionModel", "EXCEPTIONS_"),
    ("Feature", "FEATURE_"),
    ("FloatCondition", "FCMP_"),
    ("Hardening", "HARDENING_"),
    ("Inlining", "INLINING_"),
    ("IntCondition", "ICMP_"),
    ("Ordering", "ORDERING_"),
    ("Priority", "PRIORITY_"),
    ("Tier", "TIER_"),
    ("Tiering", "TIERING_"),
    ("Type", ""),
];

const SOURCES: [&str; 5] = [
    "../src",
    "../../codegen/src/ir",
    "../../codegen/src/opt/specialize.rs",
    "../../codegen/src/subtarget.rs",
    "../../codegen/src/hardening.rs",
];

fn read_all(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| read_all(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path).unwrap(),
    }
}

fn source() -> String {
    // The engine exports the code generator's `Function` as `Body`, and not its own `Body`.
    let rename =
        |text: String| text.replace("\nimpl Body {", "").replace("\nimpl Function {", "\nimpl Body {");
    read_all(&path(SOURCES[0]))
        + &SOURCES[1..].iter().map(|name| rename(read_all(&path(name)))).collect::<String>()
}

fn first_word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// The trimmed lines directly inside each block that `opening` starts, less what is hidden from the docs.
fn members<'a>(source: &'a str, opening: &str) -> Vec<&'a str> {
    let lines: Vec<_> = source.lines().collect();
    let is_shown = |index: usize| !lines[index - 1].contains("#[doc(hidden)]");
    let mut members = Vec::new();
    for start in (1..lines.len()).filter(|&index| lines[index] == opening && is_shown(index)) {
        let end = format!("{}}}", &opening[..opening.len() - opening.trim_start().len()]);
        let inside = (start + 1..lines.len()).take_while(|&index| lines[index] != end);
        members.extend(inside.filter(|&index| is_shown(index)).map(|index| lines[index].trim()));
    }
    members
}

/// The name in a method's first line, or in an entry of the builder's tables.
fn method_name<'a>(ty: &str, line: &'a str) -> Option<&'a str> {
    let declared =
        ["pub fn ", "pub const fn ", "pub unsafe fn "].iter().find_map(|start| line.strip_prefix(start));
    let is_entry = ty == "Builder"
        && line.split_once(" => ").is_some_and(|(_, opcode)| opcode == format!("{};", first_word(opcode)));
    declared.or(is_entry.then_some(line)).map(first_word)
}

#[test]
fn every_public_method_has_a_function() {
    let (source, items) = (source(), items());
    let exists = |name: &str| items.iter().any(|(_, item)| item.name == name);
    let facts: Vec<_> = items.iter().flat_map(|(_, item)| &item.facts).collect();
    let has_field = |owner: &str, field: &str| {
        let (start, field) = (format!("field fettle_{owner} "), field.replace("position", "line"));
        facts.iter().any(|fact| fact.starts_with(&start) && fact.rsplit([' ', '*']).next() == Some(&field))
    };
    let mut missing = Vec::new();
    for (ty, prefixes) in TYPES {
        let lines = members(&source, &format!("impl {ty} {{"));
        let methods: Vec<_> = lines.into_iter().filter_map(|line| method_name(ty, line)).collect();
        assert!(!methods.is_empty(), "found no method of {ty}");
        for method in methods {
            let full = format!("{ty}::{method}");
            let names = ["set_", "add_"].map(|verb| method.replace("with_", verb));
            let by_rule = |prefix: &&str| {
                has_field(prefix, method)
                    || names.iter().any(|name| exists(&format!("fettle_{prefix}_{name}")))
            };
            if !prefixes.iter().any(by_rule) && !RENAMED.iter().any(|&(rust, c)| rust == full && exists(c)) {
                missing.push(full);
            }
        }
    }
    let hooks = members(&source, "pub trait Host: Send + Sync + 'static {");
    let hooks: Vec<_> = hooks.iter().filter_map(|line| line.strip_prefix("fn ")).map(first_word).collect();
    assert!(!hooks.is_empty(), "found no method of Host");
    let lacking = hooks.iter().filter(|hook| !exists(&format!("fettle_config_set_{hook}_callback")));
    missing.extend(lacking.map(|hook| format!("Host::{hook}")));
    assert!(missing.is_empty(), "C has no counterpart of {missing:#?}");
}

#[test]
fn every_public_variant_has_a_constant() {
    let (source, header) = (source(), header().replace('_', ""));
    let mut missing = Vec::new();
    for (ty, prefix) in ENUMS {
        let lines =
            [members(&source, &format!("pub enum {ty} {{")), members(&source, &format!("    {ty} {{"))]
                .concat();
        let variants: Vec<_> =
            lines.into_iter().filter(|line| line.starts_with(char::is_uppercase)).map(first_word).collect();
        assert!(!variants.is_empty(), "found no variant of {ty}");
        let constant =
            |variant: &str| format!(" FETTLE{prefix}{} = ", variant.to_uppercase()).replace('_', "");
        let lacking = variants.into_iter().filter(|variant| !header.contains(&constant(variant)));
        missing.extend(lacking.map(|variant| format!("{ty}::{variant}")));
    }
    assert!(missing.is_empty(), "C has no counterpart of {missing:#?}");
}
