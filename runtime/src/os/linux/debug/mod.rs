//! Telling debuggers and profilers what generated code is.

mod dwarf;
pub(super) mod gdb;
mod perf;

use std::ops::Range;
use std::{ptr, slice};

use self::gdb::Gdb;
use self::perf::PerfFile;
use crate::{Description, Error, InlinedCall, Line, Options};

/// An installed function, in a form that is safe in every tool's format.
pub(crate) struct Subject<'a> {
    pub(crate) address: usize,
    pub(crate) code: &'a [u8],
    /// Its unwind records, where they are installed.
    pub(crate) eh_frame: &'a [u8],
    pub(crate) name: String,
    /// The function itself, and then its inlined calls.
    pub(crate) frames: Vec<Frame>,
    /// Empty, or known lines at ascending offsets within the code, starting with 0.
    pub(crate) lines: Vec<Line>,
}

/// A function or an inlined call.
pub(crate) struct Frame {
    pub(crate) name: String,
    pub(crate) file: String,
    pub(crate) call_line: u32,
    pub(crate) parent: usize,
    /// The offsets of an inlined call's code, with that of the calls within it.
    pub(crate) ranges: Vec<Range<u32>>,
}

impl Frame {
    fn all(description: &Description<'_>, code_len: u32) -> Vec<Self> {
        let own = InlinedCall { name: description.name, file: description.file, line: 0, parent: 0 };
        let frame = |(number, call): (usize, &InlinedCall<'_>)| {
            let name = printable(call.name).unwrap_or_else(|| "<unnamed>".into());
            let file = printable(call.file).unwrap_or_else(|| name.clone());
            let parent = Some(call.parent as usize).filter(|&parent| parent < number).unwrap_or(0);
            Self { name, file, call_line: call.line, parent, ranges: Vec::new() }
        };
        let mut frames: Vec<_> =
            [&own].into_iter().chain(description.inlined).enumerate().map(frame).collect();
        let ends = description.lines.iter().skip(1).map(|row| row.offset.min(code_len)).chain([code_len]);
        for (row, end) in description.lines.iter().zip(ends).filter(|&(row, end)| row.offset < end) {
            let mut number = row.frame as usize;
            while let Some(frame) = frames.get_mut(number).filter(|_| number > 0) {
                match frame.ranges.last_mut() {
                    Some(last) if last.end == row.offset => last.end = end,
                    _ => frame.ranges.push(row.offset..end),
                }
                number = frame.parent;
            }
        }
        frames
    }
}

impl Subject<'_> {
    /// # Safety
    /// A function is installed at `address`, with its records at `eh_frame`, and outlives the result.
    unsafe fn new(description: &Description<'_>, address: usize, eh_frame: Range<usize>) -> Self {
        let code_len = description.code_len.min(eh_frame.start - address);
        let mut lines: Vec<Line> = Vec::with_capacity(description.lines.len());
        let frames = Frame::all(description, code_len as u32);
        let is_known = |row: &&Line| {
            row.line != 0 && (row.offset as usize) < code_len && (row.frame as usize) < frames.len()
        };
        for &row in description.lines.iter().filter(is_known) {
            match lines.last_mut() {
                Some(last) if last.offset >= row.offset => *last = Line { offset: last.offset, ..row },
                Some(_) => lines.push(row),
                // The prologue counts as the first line too. A debugger stops at a function's second row.
                None if row.offset > 0 => lines.extend([Line { offset: 0, ..row }, row]),
                None => lines.push(row),
            }
        }
        // SAFETY: the caller's promise.
        let bytes = |start, len| unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(start), len) };
        Self {
            address,
            code: bytes(address, code_len),
            eh_frame: bytes(eh_frame.start, eh_frame.len()),
            name: frames[0].name.clone(),
            frames,
            lines,
        }
    }
}

/// Escapes control characters, which could end a string or a line, or steer a terminal.
fn printable(text: &str) -> Option<String> {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Some(escaped).filter(|escaped| !escaped.is_empty())
}

/// The tools that hear of one region's code.
pub(crate) struct Tools {
    gdb: Option<Gdb>,
    perf_files: Vec<PerfFile>,
}

impl Tools {
    /// The caller must hold no lock.
    pub(crate) fn new(options: &Options) -> Result<Self, Error> {
        let gdb = (options.debugger || options.debug_symbols).then(Gdb::new).transpose();
        let wanted = [(options.perf_map, PerfFile::Map), (options.jitdump, PerfFile::Dump)];
        Ok(Self {
            gdb: gdb.map_err(Error::system("load the interface for debuggers"))?,
            perf_files: wanted.into_iter().filter_map(|(wanted, file)| wanted.then_some(file)).collect(),
        })
    }

    pub(crate) fn create_files(&self) -> Result<(), Error> {
        let create =
            |file: &PerfFile| file.create().map_err(|cause| Error::File { path: file.path(), cause });
        self.perf_files.iter().try_for_each(create)
    }

    /// # Safety
    /// A function is installed at `address`, with its unwind records at `eh_frame`.
    pub(crate) unsafe fn add(
        &mut self,
        description: &Description<'_>,
        address: usize,
        eh_frame: Range<usize>,
    ) {
        if self.gdb.is_none() && self.perf_files.is_empty() {
            return;
        }
        // SAFETY: the caller's promise.
        let subject = unsafe { Subject::new(description, address, eh_frame) };
        if let Some(gdb) = &mut self.gdb {
            gdb.add(&subject);
        }
        for file in &self.perf_files {
            // A full disk costs the profile a name. It should not cost the program a function.
            let _ = file.add(&subject);
        }
    }

    /// Comes before a function's memory is reused. Profilers need no notice.
    pub(crate) fn remove(&mut self, address: usize) {
        if let Some(gdb) = &mut self.gdb {
            gdb.remove(address);
        }
    }
}
