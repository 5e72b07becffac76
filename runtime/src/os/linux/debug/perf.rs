//! The two files from which `perf` learns the names of generated code.
//!
//! Each belongs to the process, whatever the number of code spaces. Their locks are taken only under a
//! [`Lock`](crate::os::Lock), and so are never held across a fork.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::{env, process};

use memmap2::{Mmap, MmapOptions};

use super::Subject;
use crate::os::linux::descriptor::Descriptor;
use crate::os::linux::{cpu, trusted_variable};

/// A file that `perf` reads.
#[derive(Clone, Copy)]
pub(crate) enum PerfFile {
    /// A line of text for each function.
    Map,
    /// Timed records with the code and its source lines, for `perf inject --jit`.
    Dump,
}

struct Log {
    file: Descriptor,
    /// A forked child starts a file of its own.
    process: u32,
    functions: u64,
    /// `perf record` finds a dump by seeing it mapped executable.
    _marker: Option<Mmap>,
}

static LOGS: [Mutex<Option<Log>>; 2] = [const { Mutex::new(None) }; 2];

impl PerfFile {
    pub(crate) fn path(self) -> PathBuf {
        match self {
            // `perf` looks nowhere else.
            Self::Map => format!("/tmp/perf-{}.map", process::id()).into(),
            Self::Dump => {
                let folder = trusted_variable("JITDUMPDIR").map_or_else(env::temp_dir, PathBuf::from);
                folder.join(format!("jit-{}.dump", process::id()))
            }
        }
    }

    /// Creates the file, unless this process has done so.
    pub(crate) fn create(self) -> io::Result<()> {
        self.append(|_| Vec::new())
    }

    pub(crate) fn add(self, subject: &Subject<'_>) -> io::Result<()> {
        self.append(|index| match self {
            Self::Map => {
                format!("{:x} {:x} {}\n", subject.address, subject.code.len(), subject.name).into_bytes()
            }
            Self::Dump => dump_records(subject, index),
        })
    }

    /// Writes at once and unbuffered, so that the file is whole however the process ends.
    fn append(self, bytes: impl FnOnce(u64) -> Vec<u8>) -> io::Result<()> {
        let mut log = LOGS[self as usize].lock().unwrap_or_else(PoisonError::into_inner);
        let log = match &mut *log {
            Some(log) if log.process == process::id() && log.file.is_ours() => log,
            stale => {
                let ours = stale.take().filter(|log| log.process == process::id());
                stale.insert(self.open(ours.map(|log| log.functions))?)
            }
        };
        log.functions += 1;
        log.file.file().write_all(&bytes(log.functions))
    }

    /// Starts the file, or goes on after `functions` if the host has closed it.
    fn open(self, functions: Option<u64>) -> io::Result<Log> {
        // The name can be guessed, in a folder where anyone can lay a link or a pipe in wait.
        let mut options = File::options();
        options
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let mut file = options.open(self.path())?;
        let found = file.metadata()?;
        // SAFETY: always safe.
        if !found.is_file() || found.nlink() != 1 || found.uid() != unsafe { libc::geteuid() } {
            return Err(io::Error::other("something else has that name"));
        }
        let mut marker = None;
        // A map is only ever appended to, since other JITs in the process share it.
        if let Self::Dump = self {
            if functions.is_none() {
                file.set_len(0)?;
                file.write_all(&dump_header())?;
            }
            // SAFETY: the mapping is never read.
            marker = Some(unsafe { MmapOptions::new().len(1).map_exec(&file) }?);
        }
        let functions = functions.unwrap_or(0);
        Ok(Log { file: Descriptor::new(file)?, process: process::id(), functions, _marker: marker })
    }
}

// The layouts below are those of Linux's tools/perf/Documentation/jitdump-specification.txt.

fn dump_header() -> Vec<u8> {
    let (magic, version, len) = (u32::from_be_bytes(*b"JiTD"), 1, 40);
    let words = [magic, version, len, cpu::ELF_MACHINE.into(), 0, process::id()];
    [words.map(u32::to_ne_bytes).as_flattened(), [timestamp(), 0].map(u64::to_ne_bytes).as_flattened()]
        .concat()
}

fn dump_records(subject: &Subject<'_>, index: u64) -> Vec<u8> {
    const CODE_LOAD: u32 = 0;
    const DEBUG_INFO: u32 = 2;

    let record = |kind: u32, body: &[u8]| {
        let words = [kind, 16 + body.len() as u32].map(u32::to_ne_bytes);
        [words.as_flattened(), &timestamp().to_ne_bytes(), body].concat()
    };
    let (address, len) = (subject.address as u64, subject.code.len() as u64);
    let mut records = Vec::new();

    if let Some(last) = subject.lines.last() {
        let mut body = [address, subject.lines.len() as u64 + 1].map(u64::to_ne_bytes).concat();
        // `perf` ends its table at the last entry, which would otherwise cover nothing.
        let rows = subject.lines.iter().map(|row| (u64::from(row.offset), row)).chain([(len, last)]);
        for (offset, row) in rows {
            body.extend((address + offset).to_ne_bytes());
            body.extend([row.line, 0].map(u32::to_ne_bytes).as_flattened());
            body.extend(subject.frames[row.frame as usize].file.bytes().chain([0]));
        }
        records = record(DEBUG_INFO, &body);
    }

    // SAFETY: always safe.
    let thread = unsafe { libc::gettid() } as u32;
    let mut body = [process::id(), thread].map(u32::to_ne_bytes).concat();
    body.extend([address, address, len, index].map(u64::to_ne_bytes).as_flattened());
    body.extend(subject.name.bytes().chain([0]));
    body.extend(subject.code);
    records.extend(record(CODE_LOAD, &body));
    records
}

/// The clock of `perf record -k mono`, in nanoseconds.
fn timestamp() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `now`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
