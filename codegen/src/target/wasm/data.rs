//! The first contents of memory.

use std::collections::BTreeMap;

use wasm_encoder::InstructionSink;

use super::encode::encode_op;
use super::link::{Linker, Location};
use super::ops::Op;
use super::symbols::Definition;
use super::{Error, Origin};
use crate::ir::{DataRelocation, Type};

/// A run of zeros ends a segment if it is longer than starting another, with a margin.
const MAX_INNER_ZEROS: usize = 24;
/// The most that engines take.
const MAX_SEGMENTS: usize = 100_000;
/// Half of what wasm32 can address. A stack that overflows wraps into the other half, and traps there.
const MAX_STATIC_BYTES: u64 = 1 << 31;

#[derive(Default)]
pub(super) struct Image {
    /// Each with its offset. All other bytes are zero.
    pub segments: Vec<(u32, Vec<u8>)>,
    late: Vec<LateAddress>,
    /// How many of the linker's objects it has.
    objects: usize,
}

/// A relocation whose value is known only when the module is instantiated.
struct LateAddress {
    place: Location,
    ty: Type,
    target: Location,
    relative_to: Option<Location>,
    addend: i64,
}

impl Image {
    /// Adds the objects that have got an address since the last time, and those that they point to.
    pub fn catch_up(&mut self, linker: &mut Linker<'_>) -> Result<(), Error> {
        while let Some(&(referent, start)) = linker.data.get(self.objects) {
            check_room(linker)?;
            self.objects += 1;
            let entry = &linker.symbols.entries[referent];
            let (origin, Definition::Data(data, file)) = (entry.origin.clone(), entry.definition.clone())
            else {
                unreachable!("only data has a place in memory")
            };
            // An address may lie far into the zeros that follow the first bytes.
            let (mut bytes, mut beyond) = (data.bytes.clone(), BTreeMap::new());
            for DataRelocation { offset, width, target, relative_to, addend } in &data.relocations {
                let mut locate = |name| {
                    let referent = linker.symbols.referent(file, name, &origin);
                    linker.locate(referent)
                };
                let (target, relative_to) = (locate(target), relative_to.as_ref().map(locate));
                let ty = [Type::I8, Type::I16, Type::I32, Type::I64][width.ilog2() as usize];
                let base = relative_to.unwrap_or(Location { base: None, offset: 0 });
                if target.base != base.base {
                    let place = linker.data_location(start + *offset as u32);
                    self.late.push(LateAddress { place, ty, target, relative_to, addend: *addend });
                    continue;
                }
                let value = addend.wrapping_add(i64::from(target.offset) - i64::from(base.offset));
                if relative_to.is_some() && ty.sign_extend(value as u64) != value {
                    let name = &data.name;
                    return Err(origin
                        .refuse(format_args!("in data {name:?}, a difference does not fit {width} bytes")));
                }
                for (at, byte) in (*offset as u32..).zip(value.to_le_bytes()).take(usize::from(*width)) {
                    *bytes.get_mut(at as usize).unwrap_or_else(|| beyond.entry(at).or_default()) = byte;
                }
            }
            self.add(start, &bytes);
            beyond.into_iter().for_each(|(at, byte)| self.add(start + at, &[byte]));
        }
        check_room(linker)
    }

    fn add(&mut self, start: u32, bytes: &[u8]) {
        for (address, &byte) in (start..).zip(bytes).filter(|&(_, &byte)| byte != 0) {
            let is_full = self.segments.len() == MAX_SEGMENTS;
            match self.segments.last_mut() {
                Some((first, held))
                    if is_full || (address - *first) as usize <= held.len() + MAX_INNER_ZEROS =>
                {
                    held.resize((address - *first) as usize, 0);
                    held.push(byte);
                }
                _ => self.segments.push((address, vec![byte])),
            }
        }
    }

    /// The body of the function that finishes memory at instantiation, if one is needed. In an imported memory it
    /// does everything, since that need not be zero and the place is not known before.
    pub fn start_function(&self, linker: &Linker<'_>) -> Option<Vec<u8>> {
        let mut body = Vec::new();
        let sink = &mut InstructionSink::new(&mut body);
        let push = |Location { base, offset }, sink: &mut InstructionSink<'_>| {
            sink.i32_const(offset as i32);
            base.into_iter().for_each(|base| _ = sink.global_get(linker.global_index(base)).i32_add());
        };
        if linker.options.imports_memory && linker.data_end != 0 {
            push(linker.data_location(0), sink);
            sink.i32_const(0).i32_const(linker.data_end as i32).memory_fill(0);
            for (index, (offset, bytes)) in (0..).zip(&self.segments) {
                push(linker.data_location(*offset), sink);
                sink.i32_const(0).i32_const(bytes.len() as i32).memory_init(0, index).data_drop(index);
            }
        }
        for late in &self.late {
            push(late.place, sink);
            push(late.target, sink);
            sink.i64_extend_i32_u().i64_const(late.addend).i64_add();
            if let Some(base) = late.relative_to {
                push(base, sink);
                sink.i64_extend_i32_u().i64_sub();
            }
            if late.ty != Type::I64 {
                sink.i32_wrap_i64();
            }
            encode_op(Op::Store(late.ty, 0), linker, sink);
        }
        if body.is_empty() {
            return None;
        }
        InstructionSink::new(&mut body).end();
        // It declares no locals.
        body.insert(0, 0);
        Some(body)
    }
}

/// Blames the first object that does not fit, unless the stack has taken the room.
fn check_room(linker: &Linker<'_>) -> Result<(), Error> {
    if linker.data_end <= MAX_STATIC_BYTES {
        return Ok(());
    }
    let blame = |&(referent, start): &(usize, u32)| {
        let entry = &linker.symbols.entries[referent];
        let Definition::Data(data, _) = entry.definition else { return None };
        let cause = format!("data {:?} ends beyond the 2 GiB that wasm32 has for it", data.name);
        (u64::from(start) + data.size > MAX_STATIC_BYTES).then(|| entry.origin.refuse(cause))
    };
    let all =
        || Origin::none().refuse("the stack and the data need more than the 2 GiB that wasm32 has for them");
    Err(linker.data.iter().find_map(blame).unwrap_or_else(all))
}
