//! `fettle reduce`: shrinks a module while a command still fails on it in the same way.

use std::ffi::OsStr;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use fettle::{Error, Result};
use fettle_codegen::ir::{Unit, text};
use tempfile::TempDir;
use wait_timeout::ChildExt;

use crate::arguments::Reduce;
use crate::files;
use crate::merge::merge;
use crate::os::Family;

/// The argument that stands for the candidate.
const PLACEHOLDER: &str = "{}";
/// A candidate may take this many times as long as the original did, and `GRACE` more.
const SLOWDOWN: u32 = 10;
const GRACE: Duration = Duration::from_secs(1);
/// How much of a command's output is searched, from its end.
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

/// How the command ended: with a status, or not in time.
type Ending = Option<ExitStatus>;

pub fn reduce(arguments: &Reduce) -> Result<()> {
    let program = files::read_program(&arguments.input.files, arguments.input.target)?;
    let unit = merge(&program)?;
    let original = text::print(&unit)?;
    let mut trial = Trial::new(arguments).map_err(|error| failure("make a temporary folder", &error))?;
    let start = Instant::now();
    let (ending, has_text) = trial.run(&original)?;
    if ending.is_some_and(|status| status.success()) {
        return Err(Error::host("the command does not fail on the module, written as `.fet` text"));
    } else if !has_text {
        return Err(Error::host("the command fails, and does not print the text to match"));
    }
    trial.limit.get_or_insert(SLOWDOWN * start.elapsed() + GRACE);

    // The output is kept up to date, so that an interruption loses nothing.
    let output = arguments.output.as_deref().filter(|&path| !files::is_standard_stream(path));
    let keep = |text: &str| output.map_or(Ok(()), |path| files::write(Some(path), text));
    keep(&original)?;
    let (mut error, mut runs) = (None, 1);
    let mut is_interesting = |unit: &Unit| -> Result<bool> {
        let candidate = text::print(unit)?;
        runs += 1;
        let fails_alike = trial.run(&candidate)? == (ending, true);
        fails_alike.then(|| keep(&candidate)).transpose().map(|_| fails_alike)
    };
    let reduced = fettle_codegen::ir::reduce(unit, |unit| {
        error.is_none() && is_interesting(unit).unwrap_or_else(|cause| error.replace(cause).is_some())
    })?;
    error.map_or(Ok(()), Err)?;
    let reduced = text::print(&reduced)?;
    files::write(output, &reduced)?;
    let [before, after] = [original, reduced].map(|text| text.lines().count());
    eprintln!("fettle: reduced {before} lines to {after}, in {runs} runs");
    Ok(())
}

/// Runs the command on candidates.
struct Trial<'a> {
    arguments: &'a Reduce,
    candidate: PathBuf,
    limit: Option<Duration>,
    _folder: TempDir,
}

impl<'a> Trial<'a> {
    fn new(arguments: &'a Reduce) -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        let limit = arguments.timeout.map(|seconds| Duration::from_secs(seconds.into()));
        Ok(Self { arguments, candidate: folder.path().join("candidate.fet"), limit, _folder: folder })
    }

    /// How the command ends on a text, and whether it prints what it is to.
    fn run(&self, text: &str) -> Result<(Ending, bool)> {
        files::write(Some(&self.candidate), text)?;
        self.try_run().map_err(|error| failure(&format!("run {:?}", self.arguments.command[0]), &error))
    }

    fn try_run(&self) -> io::Result<(Ending, bool)> {
        let (words, candidate) = (&self.arguments.command, self.candidate.as_os_str());
        let is_placeholder = |word: &OsStr| word == PLACEHOLDER;
        let given = words[1..].iter().map(|word| if is_placeholder(word) { candidate } else { word });
        let appended = (!words[1..].iter().any(|word| is_placeholder(word))).then_some(candidate);
        // A file, since a pipe that nobody reads would stop a command that prints without end.
        let mut output = tempfile::tempfile()?;
        let stream = || {
            if self.arguments.matching.is_some() {
                output.try_clone().map(Stdio::from)
            } else {
                Ok(Stdio::null())
            }
        };
        let mut command = Command::new(&words[0]);
        command.args(given.chain(appended)).stdin(Stdio::null()).stdout(stream()?).stderr(stream()?);
        let mut family = Family::spawn(&mut command)?;
        let ending = match self.limit {
            Some(limit) => family.0.wait_timeout(limit)?,
            None => Some(family.0.wait()?),
        };
        if ending.is_none() {
            family.kill();
            family.0.wait()?;
        }
        let mut printed = Vec::new();
        output.seek(io::SeekFrom::Start(output.metadata()?.len().saturating_sub(MAX_OUTPUT_BYTES)))?;
        output.take(MAX_OUTPUT_BYTES).read_to_end(&mut printed)?;
        Ok((
            ending,
            self.arguments
                .matching
                .as_ref()
                .is_none_or(|text| String::from_utf8_lossy(&printed).contains(text)),
        ))
    }
}

fn failure(action: &str, error: &io::Error) -> Error {
    Error::host(format_args!("cannot {action}: {error}"))
}
