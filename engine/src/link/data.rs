//! Places a program's data in memory, and stores the addresses in it.

use std::sync::Arc;

use fettle_codegen::ir::limits::{MAX_ALIGN, MAX_DATA_BYTES};
use fettle_codegen::ir::{DataDefinition, DataRelocation, Unit};
use fettle_runtime::{DataSegment, ThreadLocal};

use crate::module::Linked;
use crate::symbols::Item;
use crate::{Error, ErrorKind, Result};

/// Protecting constants takes pages and a mapping of their own, which a few bytes are not worth.
const MIN_SEALED_BYTES: usize = 4096;

/// The data of one link: a segment of constants, one of variables, and the thread-locals.
#[derive(Default)]
pub(super) struct Segments<'a> {
    /// Indexed by whether the data is writable.
    shared: [Segment; 2],
    objects: Vec<(usize, &'a DataDefinition, Place)>,
    referents: Vec<Item>,
}

#[derive(Default)]
struct Segment {
    size: usize,
    align: usize,
    memory: Option<DataSegment>,
}

enum Place {
    Offset(usize),
    ThreadLocal(Arc<ThreadLocal>),
}

impl<'a> Segments<'a> {
    /// Makes room for the objects, each given with its file, and tells what each one's name means.
    pub fn place(
        &mut self,
        units: &[Unit],
        objects: impl Iterator<Item = (usize, &'a DataDefinition)>,
    ) -> Result<Vec<Item>> {
        for (unit, data) in objects {
            let place = self.reserve(data).map_err(|error| error.at(&units[unit].source, data.origin))?;
            self.objects.push((unit, data, place));
        }
        for (segment, is_constant) in self.shared.iter_mut().zip([true, false]) {
            let memory = match segment.size {
                0 => continue,
                MIN_SEALED_BYTES.. if is_constant => DataSegment::sealable(segment.size, segment.align),
                _ => DataSegment::new(segment.size, segment.align),
            };
            segment.memory = Some(memory.map_err(Error::system)?);
        }
        let item = |(_, data, place): &(_, &DataDefinition, Place)| match place {
            Place::Offset(offset) if data.writable => Item::Address(self.memory(data).address() + offset),
            Place::Offset(offset) => {
                Item::Constant { address: self.memory(data).address() + offset, size: data.size as usize }
            }
            Place::ThreadLocal(variable) => Item::ThreadLocal(Arc::clone(variable)),
        };
        Ok(self.objects.iter().map(item).collect())
    }

    fn reserve(&mut self, data: &DataDefinition) -> Result<Place> {
        validate(data)?;
        // Even an empty object has an address of its own.
        let (size, align) = ((data.size as usize).max(1), data.align as usize);
        if data.thread_local {
            return Ok(Place::ThreadLocal(Arc::new(ThreadLocal::new(size, align).map_err(Error::system)?)));
        }
        let segment = &mut self.shared[usize::from(data.writable)];
        let offset = segment.size.next_multiple_of(align);
        (segment.size, segment.align) = (offset + size, segment.align.max(align));
        Ok(Place::Offset(offset))
    }

    fn memory(&self, data: &DataDefinition) -> &DataSegment {
        self.shared[usize::from(data.writable)].memory.as_ref().expect("a segment with objects has memory")
    }

    /// Writes every object's contents. `find` gives the meaning of a name in a file.
    pub fn fill(&mut self, units: &[Unit], find: impl Fn(usize, &str) -> Option<Item>) -> Result<()> {
        for (unit, data, place) in std::mem::take(&mut self.objects) {
            self.store(data, &place, 0, &data.bytes);
            for relocation in &data.relocations {
                let value = self.evaluate(relocation, |name| find(unit, name));
                let bytes = value.map_err(|error| error.at(&units[unit].source, data.origin))?.to_le_bytes();
                self.store(data, &place, relocation.offset as usize, &bytes[..relocation.width.into()]);
            }
        }
        self.shared[0].memory.as_ref().map_or(Ok(()), DataSegment::seal).map_err(Error::system)
    }

    /// Writes into an object, or for a thread-local into what each thread's copy starts as.
    fn store(&self, data: &DataDefinition, place: &Place, offset: usize, bytes: &[u8]) {
        match place {
            // SAFETY: `validate` keeps the bytes inside the object, which nothing else can see yet.
            Place::Offset(start) => unsafe { self.memory(data).write(start + offset, bytes) },
            Place::ThreadLocal(variable) => variable.initialise(offset, bytes),
        }
    }

    fn evaluate(&mut self, relocation: &DataRelocation, find: impl Fn(&str) -> Option<Item>) -> Result<i64> {
        let DataRelocation { target, relative_to, addend, width, .. } = relocation;
        let address = (self.refer_to(find(target), target)? as i64).wrapping_add(*addend);
        let Some(base) = relative_to else { return Ok(address) };
        let distance = address.wrapping_sub(self.refer_to(find(base), base)? as i64);
        let unused_bits = 64 - 8 * u32::from(*width);
        if distance << unused_bits >> unused_bits != distance {
            let message =
                format!("the distance from {base:?} to {target:?} does not fit in {} bits", 8 * width);
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(distance)
    }

    /// The address of what `name` was found to mean, which from now on lasts as long as the module.
    pub fn refer_to(&mut self, found: Option<Item>, name: &str) -> Result<usize> {
        let item = found.ok_or_else(|| Error::undefined(name))?;
        let address = item.address().ok_or_else(|| {
            let complaint = match item {
                Item::Assumption(_) => "is an assumption, and has no address",
                _ => "is a thread-local, and has no one address",
            };
            Error::new(ErrorKind::Invalid, format_args!("{name:?} {complaint}"))
        })?;
        if let Item::Function(_) = item {
            self.referents.push(item);
        }
        Ok(address)
    }

    /// Gives the memory to the module, and tells its size.
    pub fn hand_over(self, linked: &mut Linked) -> usize {
        let bytes = self.shared.iter().map(|segment| segment.size).sum();
        linked.segments.extend(self.shared.into_iter().filter_map(|segment| segment.memory));
        linked.referents.extend(self.referents);
        linked.data_bytes += bytes;
        bytes
    }
}

pub(crate) fn validate(data: &DataDefinition) -> Result<()> {
    let DataDefinition { name, size, align, .. } = data;
    let is_inside =
        |relocation: &DataRelocation| relocation.offset.saturating_add(relocation.width.into()) <= *size;
    let complaint = if !align.is_power_of_two() || *align > MAX_ALIGN {
        format!("has alignment {align}, which is not a power of two up to {MAX_ALIGN}")
    } else if *size > MAX_DATA_BYTES {
        format!("has {size} bytes, and the limit is {MAX_DATA_BYTES}")
    } else if data.bytes.len() as u64 > *size || !data.relocations.iter().all(is_inside) {
        format!("has contents beyond its {size} bytes")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Invalid, format_args!("data {name:?} {complaint}")))
}
