//! Fails when the Rust API gains a method or a variant that C lacks.

use super::{header, items, path};

/// Each public type, with the prefixes of its functions in C, or the name of its struct.
const TYPES: [(&str, &[&str]); 21] = [
    ("Assumption", &["assumption"]),
    ("Builder", &["build", "builder"]),
    ("Body", &["body"]),
    ("CacheMiss", &["cache_miss"]),
    ("Config", &["config"]),
    ("Data", &["data"]),
    ("Engine", &["engine"]),
    ("Exit", &["exit"]),
    ("Frame", &["frame"]),
    ("Function", &["function"]),
    ("Initializers", &["initializers"]),
    ("InlineCache", &["inline_cache"]),
    ("Module", &["module"]),
    ("ModuleOptions", &["module_options"]),
    ("Parked", &["parked"]),
    ("Program", &["program"]),
    ("Signature", &["signature"]),
    ("StructLayout", &["layout"]),
    ("TakenExit", &["taken_exit"]),
    ("Thread", &["thread"]),
    ("WasmModule", &["wasm_module"]),
];

/// The methods whose counterparts follow no rule.
const RENAMED: [(&str, &str); 11] = [
    ("CacheMiss::cache", "fettle_cache_miss_inline_cache"),
    ("Config::with_host", "fettle_config_set_host_data"),
    ("Engine::module", "fettle_module_new"),
    ("Engine::thread", "fettle_thread_new"),
    ("Frame::roots", "fettle_frame_walk_roots"),
    ("Function::cast", "fettle_function_address"),
    ("Signature::from_params", "fettle_signature_set_struct_param"),
    ("Signature::params", "fettle_signature_param"),
    ("Signature::results", "fettle_signature_result"),
    ("StructLayout::fields", "fettle_layout_field"),
    ("TakenExit::exit", "fettle_taken_exit_handle"),
];

/// Each public enumeration that C mirrors, with the prefix of its constants.
const ENUMS: [(&str, &str); 20] = [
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
    ("Limit", "LIMIT_"),
    ("Ordering", "ORDERING_"),
    ("Priority", "PRIORITY_"),
    ("Tier", "TIER_"),
    ("Tiering", "TIERING_"),
    ("Type", ""),
];

/// The names of a type's members of one kind, from the record of the Rust API.
fn members(ty: &str, kind: &str) -> Vec<String> {
    let record = std::fs::read_to_string(path("../api.txt")).unwrap();
    let facts = record
        .lines()
        .filter_map(|line| line.trim_start_matches("ir::").strip_prefix(ty)?.strip_prefix(": "));
    let lists = facts.filter_map(|fact| match fact.strip_prefix("exactly ") {
        Some(all) if kind == "variant" => Some(all),
        _ => fact.split_once(&format!("{kind} ")).map(|(_, rest)| first_word(rest)),
    });
    let members: Vec<_> = lists.flat_map(|list| list.split(", ")).map(String::from).collect();
    assert!(!members.is_empty(), "found no {kind} of {ty}");
    members
}

fn first_word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

#[test]
fn every_public_method_has_a_function() {
    let items = items();
    let exists = |name: &str| items.iter().any(|(_, item)| item.name == name);
    let facts: Vec<_> = items.iter().flat_map(|(_, item)| &item.facts).collect();
    let has_field = |owner: &str, field: &str| {
        let (start, field) = (format!("field fettle_{owner} "), field.replace("position", "line"));
        facts.iter().any(|fact| fact.starts_with(&start) && fact.rsplit([' ', '*']).next() == Some(&field))
    };
    let mut missing = Vec::new();
    for (ty, prefixes) in TYPES {
        for method in &members(ty, "fn") {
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
    let hooks = members("Host", "fn");
    let lacking = hooks.iter().filter(|hook| !exists(&format!("fettle_config_set_{hook}_callback")));
    missing.extend(lacking.map(|hook| format!("Host::{hook}")));
    assert!(missing.is_empty(), "C has no counterpart of {missing:#?}");
}

#[test]
fn every_public_variant_has_a_constant() {
    let header = header().replace('_', "");
    let mut missing = Vec::new();
    for (ty, prefix) in ENUMS {
        let constant =
            |variant: &str| format!(" FETTLE{prefix}{} = ", variant.to_uppercase()).replace('_', "");
        let lacking =
            members(ty, "variant").into_iter().filter(|variant| !header.contains(&constant(variant)));
        missing.extend(lacking.map(|variant| format!("{ty}::{variant}")));
    }
    assert!(missing.is_empty(), "C has no counterpart of {missing:#?}");
}
