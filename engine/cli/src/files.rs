//! Reading the input, and writing the output and the statistics.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use fettle::{Error, Program, Result, Source};
use fettle_codegen::Architecture;

use crate::arguments::Target;

/// Whether a path stands for standard input or output.
pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// The native architecture that was asked for, or else this machine's.
pub fn architecture(chosen: Option<Target>) -> Result<Architecture> {
    let unknown = || Error::host(format_args!("there is no back end for {}", std::env::consts::ARCH));
    match chosen {
        Some(Target::Native(architecture)) => Ok(architecture),
        Some(Target::Wasm32) | None => Architecture::host().ok_or_else(unknown),
    }
}

pub fn read_program(paths: &[PathBuf], target: Option<Target>) -> Result<Program> {
    if target == Some(Target::Wasm32) {
        return crate::wasm::read(paths)?.into_program();
    }
    Program::read_for(architecture(target)?, read_all(paths)?)
}

pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Source>> {
    paths.iter().map(|path| read(path)).collect()
}

pub fn read(path: &Path) -> Result<Source> {
    read_source(path).map_err(|error| failure("read", path, &error))
}

fn read_source(path: &Path) -> io::Result<Source> {
    let mut bytes = Vec::new();
    if is_standard_stream(path) {
        io::stdin().read_to_end(&mut bytes)?;
        return Ok(Source::new("<stdin>", bytes));
    }
    let (name, mut file) = (path.to_string_lossy(), File::open(path)?);
    // SAFETY: as with any program's executable, the file must not change while it runs.
    if let Ok(mapped) = unsafe { memmap2::Mmap::map(&file) }
        && !mapped.is_empty()
    {
        return Ok(Source::new(&name, mapped));
    }
    // A pipe cannot be mapped.
    file.read_to_end(&mut bytes)?;
    Ok(Source::new(&name, bytes))
}

/// Writes a whole file; with no path, standard output.
pub fn write(path: Option<&Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    match path.filter(|&path| !is_standard_stream(path)) {
        Some(path) => std::fs::write(path, contents).map_err(|error| failure("write", path, &error)),
        None => (io::stdout().write_all(contents.as_ref()).and_then(|()| io::stdout().flush()))
            .map_err(|error| Error::host(format_args!("cannot write to standard output: {error}"))),
    }
}

/// Where `--stats` goes.
pub struct StatsFile(PathBuf);

impl StatsFile {
    /// Finds out now whether the file can be written. It keeps no descriptor and no relative path, since
    /// a program may close the one and change the other's meaning.
    pub fn create(path: &Path) -> Result<Self> {
        if is_standard_stream(path) {
            return Ok(Self(path.into()));
        }
        let probe = || {
            match File::create_new(path) {
                // A command that fails must not leave an empty file, which is not JSON.
                Ok(_) => std::fs::remove_file(path)?,
                Err(_) => drop(File::options().append(true).create(true).open(path)?),
            }
            std::path::absolute(path)
        };
        probe().map(Self).map_err(|error| failure("write", path, &error))
    }

    pub fn write(&self, counters: impl IntoIterator<Item = (&'static str, u64)>) -> Result<()> {
        let members: Vec<_> =
            counters.into_iter().map(|(name, value)| format!("  \"{name}\": {value}")).collect();
        write(Some(&self.0), format!("{{\n{}\n}}\n", members.join(",\n")))
    }
}

fn failure(verb: &str, path: &Path, error: &io::Error) -> Error {
    Error::host(format_args!("cannot {verb} {path:?}: {error}"))
}
