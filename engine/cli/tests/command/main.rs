//! The command, run as a user runs it.

mod compile;
#[path = "../../../tests/engine/support/compilers.rs"]
mod compilers;
#[cfg(target_os = "linux")]
mod debugging;
mod faults;
#[cfg(target_os = "linux")]
mod progress;
mod reduce;
mod run;
mod tiers;
#[cfg(target_os = "linux")]
mod wasm;

use std::io::Write;
use std::process::{Command, ExitStatus, Stdio};

use tempfile::TempDir;

/// A folder to run the command in.
struct Folder(TempDir);

#[derive(Debug, PartialEq)]
struct Outcome {
    /// The exit status, or minus the signal.
    status: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.0.path().join(name), contents).unwrap();
        self
    }

    fn with_fet(self, name: &str, text: &str) -> Self {
        self.with(name, format!("fettle 1\n{text}\n"))
    }

    /// Adds a C or C++ file, and beside it the LLVM IR that clang makes of it.
    fn with_c(self, name: &str, source: &str) -> Self {
        let folder = self.with(name, source);
        let flags = ["-O1", "-fcommon", "-S", "-emit-llvm", name];
        compilers::run(compilers::clang().args(flags).current_dir(folder.0.path()));
        folder
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn stat(&self, key: &str) -> u64 {
        let stats: serde_json::Value = serde_json::from_str(&self.read("stats.json")).unwrap();
        stats[key].as_u64().unwrap_or_else(|| panic!("no {key} in {stats}"))
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fettle"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command
    }

    fn fettle_with_input(&self, arguments: &str, input: &str) -> Outcome {
        let mut command = self.command(arguments);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap().replace("\r\n", "\n");
        Outcome { status: status_of(output.status), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    fn fettle(&self, arguments: &str) -> Outcome {
        self.fettle_with_input(arguments, "")
    }
}

#[cfg(unix)]
fn status_of(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| -std::os::unix::process::ExitStatusExt::signal(&status).unwrap())
}

#[cfg(windows)]
fn status_of(status: ExitStatus) -> i32 {
    status.code().unwrap()
}

/// The status after `abort`: a signal, or the code of a fast failure.
const ABORTED: i32 = if cfg!(windows) { 0xc000_0409_u32.cast_signed() } else { -libc::SIGABRT };

impl Outcome {
    #[track_caller]
    fn is(&self, status: i32, stdout: &str) {
        assert_eq!((self.status, &*self.stdout, &*self.stderr), (status, stdout, ""));
    }

    #[track_caller]
    fn fails(&self, status: i32, message: &str) {
        assert!(self.status == status && self.stderr.contains(message), "{self:#?}");
    }
}

const THREE_FUNCTIONS: &str = "
function @idle() {
    return
}
private function @seven() -> i32 {
    return 7
}
function @main() -> i32 {
    %status = call @seven()
    return %status
}";

const STATS_KEYS: [&str; 8] = [
    "functions",
    "compiled_fast",
    "compiled_opt",
    "ir_instructions",
    "parse_ns",
    "compile_ns",
    "code_bytes",
    "patched_call_sites",
];
