//! Starts Lua in its several forms, under a watchdog.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lua {
    Stock,
    Off,
    On,
    /// `--jit on`, with functions and loops hot after this many turns.
    Eager(u32),
    Always,
}

impl Lua {
    pub fn command(self) -> Command {
        let mut command = guarded(match self {
            Self::Stock => env!("STOCK_LUA"),
            _ => env!("CARGO_BIN_EXE_fettle-lua"),
        });
        match self {
            Self::Stock | Self::On => &mut command,
            Self::Off => command.args(["--jit", "off"]),
            Self::Eager(turns) => command.env("FETTLE_LUA_HOT", turns.to_string()),
            Self::Always => command.args(["--jit", "always"]),
        };
        command
    }
}

/// A command that runs among the tests' files, sees none of the user's settings, and on Linux cannot hang.
pub fn guarded(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(Path::new(ROOT).join("tests"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().contains("LUA_")) {
        command.env_remove(name);
    }
    #[cfg(unix)]
    watch(&mut command);
    command
}

#[cfg(unix)]
fn watch(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    const WATCHDOG_SECONDS: u32 = 600;
    let start_watchdog = || {
        // SAFETY: it takes no pointers.
        unsafe { libc::alarm(WATCHDOG_SECONDS) };
        Ok(())
    };
    // SAFETY: `alarm` may be called between `fork` and `exec`.
    unsafe { command.pre_exec(start_watchdog) };
}

#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    pub output: String,
    pub errors: String,
    /// There is none if a signal ended the process.
    pub code: Option<i32>,
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.output, self.errors);
        self
    }

    /// A line of `--jit-stats`.
    #[track_caller]
    pub fn statistic(&self, name: &str) -> u64 {
        let value = self.errors.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value
            .and_then(|value| value.trim().parse().ok())
            .unwrap_or_else(|| panic!("no {name} in {}", self.errors))
    }

    /// The first line that differs, or how the process ended.
    pub fn difference_from(&self, stock: &Self) -> Option<String> {
        let mismatch = self.output.lines().zip(stock.output.lines()).find(|(ours, theirs)| ours != theirs);
        if let Some((ours, theirs)) = mismatch {
            return Some(format!("printed\n    {ours}\nwhere stock Lua printed\n    {theirs}"));
        }
        let is_same = self.output == stock.output && self.code == stock.code;
        (!is_same)
            .then(|| format!("ended with {:?} after {} bytes\n{}", self.code, self.output.len(), self.errors))
    }
}

pub fn run(command: &mut Command, input: &str) -> Outcome {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let result = std::thread::scope(|scope| {
        // A program need not read all its input.
        scope.spawn(move || stdin.write_all(input.as_bytes()).ok());
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    Outcome { output: text(&result.stdout), errors: text(&result.stderr), code: result.status.code() }
}

/// The C compiler for the machine that the tests run on, with the headers of Lua and of the JIT.
#[cfg(unix)]
pub fn c_compiler() -> Command {
    let mut cc = guarded(std::env::var("TARGET_CC").unwrap_or("cc".into()));
    cc.args(["-Wall", "-Werror", "-I", env!("LUA_SOURCES"), "-I", "../include"]);
    cc
}
