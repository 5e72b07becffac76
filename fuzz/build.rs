//! Turns `fettle.h` into tables, so that the `capi` target calls every function, and as the header declares it.

use std::fmt::Write;
use std::path::Path;

const HEADER: &str = "../engine/capi/fettle.h";

fn main() {
    println!("cargo::rerun-if-changed={HEADER}");
    let header = std::fs::read_to_string(HEADER).unwrap();
    let (mut prototypes, mut enums) = (String::new(), String::new());
    // Blank lines part the declarations, and each has a comment.
    let declarations = header.split("\n\n").filter_map(|text| text.strip_prefix("/**")?.split_once("*/"));
    for (comment, code) in declarations {
        let (comment, code) = (one_line(&comment.replace("\n *", " ")), one_line(code));
        if let Some((name, constants)) =
            code.strip_prefix("typedef uint32_t ").and_then(|it| it.split_once(';'))
        {
            let numbers = constants.split(" = ").skip(1).map(|rest| rest.split([',', ' ']).next().unwrap());
            writeln!(enums, "({name:?}, &[{}]),", numbers.collect::<Vec<_>>().join(", ")).unwrap();
        } else if !code.starts_with("typedef") && code.ends_with(");") {
            prototypes += &prototype(&header, &comment, &code);
        }
    }
    let tables = format!(
        "#[allow(clippy::unit_arg)]\npub const PROTOTYPES: &[Prototype] = &[\n{prototypes}];\nconst ENUMS: &[(&str, &[u64])] = &[\n{enums}];\n"
    );
    std::fs::write(Path::new(&std::env::var_os("OUT_DIR").unwrap()).join("header.rs"), tables).unwrap();
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn prototype(header: &str, comment: &str, code: &str) -> String {
    let (head, params) = code.trim_end_matches(");").split_once('(').unwrap();
    let params: Vec<_> = params.split(',').map(str::trim).filter(|&param| param != "void").collect();
    let (name, result, result_in_rust) = declarator(header, comment, head);
    let (mut described, mut declared, mut passed) = (String::new(), String::new(), String::new());
    for (index, param) in params.into_iter().enumerate() {
        let (_, description, in_rust) = declarator(header, comment, param);
        write!(described, "{description}, ").unwrap();
        write!(declared, "_: {in_rust}, ").unwrap();
        write!(passed, "_args[{index}] as _, ").unwrap();
    }
    let may_give_null = comment.contains("with no error");
    format!(
        "Prototype {{ name: {name:?}, result: {result}, params: &[{described}], may_give_null: {may_give_null}, \
         call: |_args| {{ unsafe extern \"C-unwind\" {{ safe fn {name}({declared}) -> {result_in_rust}; }} \
         {name}({passed}).into_word() }} }},\n"
    )
}

/// The name in text such as `const char *name`, its `Param`, and a Rust type that is passed as its own is.
fn declarator<'a>(header: &str, comment: &str, text: &'a str) -> (&'a str, String, &'static str) {
    let (ty, name) = text.trim_start_matches("const ").split_once(' ').unwrap();
    let shape = match name.matches('*').count() {
        0 => "Plain",
        1 if text.starts_with("const ") => "Const",
        1 => "Mutable",
        _ => "Slots",
    };
    let in_rust = match ty {
        _ if shape != "Plain" => "u64",
        "void" => "()",
        "bool" => "u8",
        "float" => "f32",
        "double" => "f64",
        "fettle_text" => "Text",
        _ if ty.ends_with("int32_t") || header.contains(&format!("typedef uint32_t {ty};")) => "u32",
        _ => "u64",
    };
    let name = name.trim_start_matches('*');
    let is_taken = ["Takes", "Frees"].iter().any(|verb| comment.contains(&format!("{verb} `{name}`")));
    (
        name,
        format!("Param {{ name: {name:?}, ty: {ty:?}, shape: Shape::{shape}, is_taken: {is_taken} }}"),
        in_rust,
    )
}
