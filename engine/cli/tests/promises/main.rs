//! What users have been told: the command's flags, the meaning of `.fet` files, and the manual's listings and links.

#[allow(dead_code, reason = "only its grammar is needed")]
#[path = "../../src/arguments.rs"]
mod arguments;
mod flags;
mod links;
mod listings;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod shell;
mod version_1;

use std::path::{Path, PathBuf};
use std::process::Command;

const FETTLE: &str = env!("CARGO_BIN_EXE_fettle");

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(path: &Path) -> String {
    let text = std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    text.replace("\r\n", "\n")
}

/// A file, or all that are under a folder.
fn files_at(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_at(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The README and the pages in `docs/`.
fn pages() -> Vec<PathBuf> {
    let files = ["README.md", "docs"].into_iter().flat_map(|path| files_at(&in_repository(path)));
    files.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// The standard output of a command that must succeed.
#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).replace("\r\n", "\n")
}
