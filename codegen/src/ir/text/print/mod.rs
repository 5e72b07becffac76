//! Writes a unit as text. Printing what was parsed from that text gives the same text again.

mod function;
mod spelling;

use std::fmt::{self, Formatter};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::function::FunctionPrinter;
use self::spelling::{displacement, global, quoted};
use super::{DEFAULT_PRIORITY, VERSION};
use crate::SourceError;
use crate::ir::{DataDefinition, Function, Import, Linkage, Opcode, Unit};
use crate::sort::sort_by_word;

/// A run of this many zeros in data is written as `zero N`.
const ZERO_RUN: usize = 16;
const BYTES_PER_LINE: usize = 64;

/// The text of a unit. It fails only if a body that was not yet read is bad.
pub fn print(unit: &Unit) -> Result<String, SourceError> {
    let bodies: Vec<_> =
        unit.functions.iter().map(|function| function.body.get()).collect::<Result<_, _>>()?;
    Ok(fmt::from_fn(|f| write_unit(f, unit, &bodies)).to_string())
}

fn write_unit(f: &mut Formatter<'_>, unit: &Unit, bodies: &[Arc<Function>]) -> fmt::Result {
    writeln!(f, "fettle {VERSION}")?;
    if let Some(architecture) = unit.architecture {
        writeln!(f, "architecture {architecture}")?;
    }
    let undeclared = undeclared_imports(unit, bodies);
    section(f, unit.imports.iter().chain(&undeclared), |f, import| {
        let weak = if import.weak { "weak " } else { "" };
        writeln!(f, "{weak}import {}{}", global(&import.name), flag("thread_local", import.thread_local))
    })?;
    section(f, &unit.data, write_data)?;
    section(f, &unit.aliases, |f, alias| {
        let (name, target) = (global(&alias.name), global(&alias.target));
        writeln!(f, "{}alias {name} = {target}{}", prefix(alias.linkage), displacement(alias.offset))
    })?;
    for (word, initializers) in [("constructor", &unit.constructors), ("destructor", &unit.destructors)] {
        section(f, initializers, |f, initializer| match initializer.priority {
            DEFAULT_PRIORITY => writeln!(f, "{word} {}", global(&initializer.function)),
            priority => writeln!(f, "{word} {} priority {priority}", global(&initializer.function)),
        })?;
    }
    let signatures: FxHashMap<_, _> = unit.functions.iter().map(|it| (&*it.name, &it.signature)).collect();
    unit.functions.iter().zip(bodies).try_for_each(|(definition, body)| {
        write!(f, "\n{}", prefix(definition.linkage))?;
        FunctionPrinter::new(body, &signatures).write(f, &definition.name)
    })
}

/// Writes an empty line and the items, if there are any.
fn section<T>(
    f: &mut Formatter<'_>,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    items.into_iter().enumerate().try_for_each(|(index, item)| {
        f.write_str(if index == 0 { "\n" } else { "" })?;
        write(f, item)
    })
}

fn prefix(linkage: Linkage) -> &'static str {
    match linkage {
        Linkage::Public => "",
        Linkage::Private => "private ",
        Linkage::Weak => "weak ",
    }
}

fn flag(word: &str, is_set: bool) -> impl fmt::Display {
    fmt::from_fn(move |f| if is_set { write!(f, " {word}") } else { Ok(()) })
}

/// A unit may use run-time helpers without listing them, and text may not.
fn undeclared_imports(unit: &Unit, bodies: &[Arc<Function>]) -> Vec<Import> {
    let mut declared: FxHashSet<_> = unit.functions.iter().map(|function| &function.name).collect();
    declared.extend(unit.data.iter().map(|data| &data.name));
    declared.extend(unit.aliases.iter().map(|alias| &alias.name));
    declared.extend(unit.imports.iter().map(|import| &import.name));

    let thread_locals = bodies.iter().flat_map(|body| {
        let nodes = body
            .insts
            .iter()
            .map(|&inst| body.node(inst))
            .filter(|node| node.opcode() == Opcode::ThreadLocal);
        nodes.map(|node| (body.symbol_name(node.symbol()), true))
    });
    let symbols = bodies.iter().flat_map(|body| body.used_names().map(|name| (name, false)));
    let undeclared = thread_locals.chain(symbols).filter(|&(name, _)| declared.insert(name));
    undeclared
        .map(|(name, thread_local)| Import { name: name.clone(), weak: false, thread_local, origin: 0 })
        .collect()
}

fn write_data(f: &mut Formatter<'_>, data: &DataDefinition) -> fmt::Result {
    let mut relocations: Vec<_> = data.relocations.iter().collect();
    sort_by_word(&mut relocations, |relocation| relocation.offset);
    let mut items = Vec::new();
    let mut offset = 0;
    for relocation in relocations {
        byte_items(data, offset, relocation.offset, &mut items);
        let base =
            relocation.relative_to.as_ref().map_or_else(String::new, |base| format!(" - {}", global(base)));
        let (bits, target) = (u32::from(relocation.width) * 8, global(&relocation.target));
        items.push(format!("i{bits} {target}{base}{}", displacement(relocation.addend)));
        offset = relocation.offset + u64::from(relocation.width);
    }
    byte_items(data, offset, data.size, &mut items);

    write!(f, "{}data {}", prefix(data.linkage), global(&data.name))?;
    write!(f, "{}{}", flag("writable", data.writable), flag("thread_local", data.thread_local))?;
    match items.as_slice() {
        [] => writeln!(f, " align {} {{}}", data.align),
        [item] => writeln!(f, " align {} {{ {item} }}", data.align),
        _ => writeln!(f, " align {} {{\n    {}\n}}", data.align, items.join("\n    ")),
    }
}

/// Adds the items for the bytes from `start` to `end`.
fn byte_items(data: &DataDefinition, start: u64, end: u64, items: &mut Vec<String>) {
    let stored = |offset: u64| offset.min(data.bytes.len() as u64) as usize;
    let mut offset = start;
    while offset < end {
        let rest = &data.bytes[stored(offset)..stored(end)];
        let zeros = rest.iter().position(|&byte| byte != 0).map_or(end - offset, |count| count as u64);
        if zeros >= ZERO_RUN as u64 || offset + zeros == end {
            items.push(format!("zero {zeros}"));
            offset += zeros;
            continue;
        }
        // Looking past the line's end shows whether its last zeros open a run.
        let mut line: Vec<u8> = rest.iter().copied().take(BYTES_PER_LINE + ZERO_RUN).collect();
        line.resize((end - offset).min((BYTES_PER_LINE + ZERO_RUN) as u64) as usize, 0);
        let run = line.windows(ZERO_RUN).position(|window| window == [0; ZERO_RUN]);
        line.truncate(run.unwrap_or(BYTES_PER_LINE));
        items.push(quoted(&line).to_string());
        offset += line.len() as u64;
    }
}
