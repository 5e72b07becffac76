//! Every listing in the README and in `docs/` is compiled or run, here or by another test.

use std::process::Command;

use crate::{FETTLE, files_at, in_repository, output_of, pages, read};

/// The sources that listings in each language are excerpts of. A test runs every one.
const SOURCES: [(&str, &[&str]); 4] = [
    ("rust", &["engine/tests/engine/manual.rs", "examples/tutorial/src"]),
    ("c", &["engine/capi/tests/c/manual.c", "engine/capi/examples"]),
    ("cpp", &["engine/capi/examples"]),
    ("lisp", &["examples/tutorial/programs"]),
];

/// `text` is for what nothing can run, such as a diagram or a message.
const OTHER_LANGUAGES: [&str; 4] = ["fet", "sh", "console", "text"];

pub struct Listing {
    pub place: String,
    pub language: String,
    pub text: String,
}

/// A page's fenced blocks, and its indented ones, which count as `sh`.
fn listings_in(name: &str, page: &str) -> Vec<Listing> {
    let (mut listings, mut lines, mut follows_gap) = (Vec::new(), page.lines().zip(1..).peekable(), true);
    while let Some((line, number)) = lines.next() {
        let mut add = |language: &str, text: Vec<&str>| {
            let (place, language) = (format!("{name}:{number}"), language.to_owned());
            listings.push(Listing { place, language, text: text.join("\n") + "\n" });
        };
        if let Some(language) = line.trim_start().strip_prefix("```") {
            add(
                language,
                lines.by_ref().map(|(line, _)| line).take_while(|line| line.trim() != "```").collect(),
            );
        } else if follows_gap && line.starts_with("    ") {
            let rest = std::iter::from_fn(|| lines.next_if(|(line, _)| line.starts_with("    ")));
            add("sh", [line].into_iter().chain(rest.map(|(line, _)| line)).map(str::trim).collect());
        }
        follows_gap = line.is_empty();
    }
    listings
}

pub fn listings() -> Vec<Listing> {
    let pages = pages().into_iter();
    pages.flat_map(|path| listings_in(path.file_name().unwrap().to_str().unwrap(), &read(&path))).collect()
}

/// The code, less its comments and its layout.
fn squeezed(code: &str) -> String {
    code.lines().flat_map(|line| line.split("// ").next().unwrap_or_default().split_whitespace()).collect()
}

/// A line of `...` stands for any lines.
fn is_excerpt(listing: &str, mut source: &str) -> bool {
    let lines: Vec<_> = listing.lines().collect();
    lines.split(|line| line.trim() == "...").all(|part| {
        source.split_once(&squeezed(&part.join("\n"))).inspect(|&(_, rest)| source = rest).is_some()
    })
}

/// Why no test would see a fault in this listing.
fn complaint(Listing { language, text, .. }: &Listing) -> Option<String> {
    let Some((_, paths)) = SOURCES.iter().find(|(known, _)| known == language) else {
        let is_code = |line: &str| line.ends_with([';', '{']) || line == "fettle 1";
        return match &**language {
            "sh" | "text" if text.lines().any(is_code) => {
                Some("looks like code, and needs its language".into())
            }
            _ if OTHER_LANGUAGES.contains(&&**language) => None,
            _ => Some(format!("has the language {language:?}, which no test knows")),
        };
    };
    let mut files = paths.iter().flat_map(|path| files_at(&in_repository(path)));
    (!files.any(|file| is_excerpt(text, &squeezed(&read(&file))))).then(|| format!("is in none of {paths:?}"))
}

#[test]
fn code_comes_from_sources_that_are_tested() {
    let describe = |listing: &Listing| Some(format!("{} {}", listing.place, complaint(listing)?));
    let complaints: Vec<_> = listings().iter().filter_map(describe).collect();
    assert!(complaints.is_empty(), "{complaints:#?}");
}

#[test]
fn no_form_of_listing_escapes() {
    for page in [
        "```rust\nlet nowhere = 1;\n```",
        "```c\nint nowhere;\n```",
        "```python\nnowhere\n```",
        "```\nnowhere\n```",
        "```text\nnowhere();\n```",
        "Text:\n\n    nowhere();",
    ] {
        assert!(complaint(&listings_in("page", page)[0]).is_some(), "{page}");
    }
}

#[test]
fn ir_compiles() {
    let folder = tempfile::tempdir().unwrap();
    let programs: Vec<_> = listings().into_iter().filter(|listing| listing.language == "fet").collect();
    assert!(!programs.is_empty());
    for Listing { place, text, .. } in programs {
        let path = folder.path().join(place.replace(':', "-"));
        std::fs::write(&path, text).unwrap();
        output_of(Command::new(FETTLE).arg("compile").arg(path));
    }
}
