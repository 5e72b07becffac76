//! A function's source lines and inlined calls as DWARF.

use gimli::write::{
    Address, AttributeValue, DwarfUnit, EndianVec, FileId, LineProgram, LineString, Range, RangeList,
    Sections, Unit, UnitEntryId,
};
use gimli::{Encoding, Format, LineEncoding, LittleEndian};

use super::Subject;

const ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };

/// The name and bytes of each section. There are none for a function with no lines.
pub(crate) fn sections(subject: &Subject<'_>) -> Vec<(&'static str, Vec<u8>)> {
    if subject.lines.is_empty() {
        return Vec::new();
    }
    let mut dwarf = DwarfUnit::new(ENCODING);
    let files;
    (dwarf.unit.line_program, files) = line_program(subject);
    let unit = dwarf.unit.root();
    let function = dwarf.unit.add(unit, gimli::DW_TAG_subprogram);
    for (entry, name) in [(unit, &subject.frames[0].file), (function, &subject.name)] {
        let entry = dwarf.unit.get_mut(entry);
        entry.set(gimli::DW_AT_name, AttributeValue::String(name.as_bytes().into()));
        entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(subject.address as u64)));
        entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(subject.code.len() as u64));
    }
    // Whatever the host's language is, this is the one in which to examine raw memory.
    dwarf.unit.get_mut(unit).set(gimli::DW_AT_language, AttributeValue::Language(gimli::DW_LANG_C99));
    dwarf.unit.get_mut(function).set(gimli::DW_AT_external, AttributeValue::Flag(true));
    add_inlined_calls(&mut dwarf.unit, function, subject, &files);

    let mut sections = Sections::new(EndianVec::new(LittleEndian));
    let mut written = Vec::new();
    let collected = dwarf.write(&mut sections).and_then(|()| {
        sections.for_each_mut(|id, bytes| {
            written.push((id.name(), bytes.take()));
            Ok(())
        })
    });
    // Only a name of gigabytes could overflow the format.
    written.retain(|(_, bytes)| collected.is_ok() && !bytes.is_empty());
    written
}

fn add_inlined_calls(unit: &mut Unit, function: UnitEntryId, subject: &Subject<'_>, files: &[FileId]) {
    let mut entries = vec![function; subject.frames.len()];
    // Only inlined calls have ranges, and one that has code lies in others that have.
    for (number, frame) in subject.frames.iter().enumerate().filter(|(_, frame)| !frame.ranges.is_empty()) {
        let ranges =
            frame.ranges.iter().map(|it| Range::OffsetPair { begin: it.start.into(), end: it.end.into() });
        let ranges = unit.ranges.add(RangeList(ranges.collect()));
        entries[number] = unit.add(entries[frame.parent], gimli::DW_TAG_inlined_subroutine);
        let entry = unit.get_mut(entries[number]);
        entry.set(gimli::DW_AT_name, AttributeValue::String(frame.name.as_bytes().into()));
        entry.set(gimli::DW_AT_ranges, AttributeValue::RangeListRef(ranges));
        entry.set(gimli::DW_AT_call_file, AttributeValue::FileIndex(Some(files[frame.parent])));
        entry.set(gimli::DW_AT_call_line, AttributeValue::Udata(frame.call_line.into()));
    }
}

/// The line table, and each frame's file in it.
fn line_program(subject: &Subject<'_>) -> (LineProgram, Vec<FileId>) {
    let string = |text: &str| LineString::String(text.into());
    let mut program = LineProgram::new(
        ENCODING,
        LineEncoding::default(),
        string("."),
        None,
        string(&subject.frames[0].file),
        None,
    );
    let directory = program.default_directory();
    let files: Vec<_> =
        subject.frames.iter().map(|frame| program.add_file(string(&frame.file), directory, None)).collect();
    program.begin_sequence(Some(Address::Constant(subject.address as u64)));
    for line in &subject.lines {
        let row = program.row();
        (row.file, row.address_offset) = (files[line.frame as usize], line.offset.into());
        (row.line, row.column) = (line.line.into(), line.column.into());
        program.generate_row();
    }
    program.end_sequence(subject.code.len() as u64);
    (program, files)
}
