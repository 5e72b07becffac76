//! Memory as separate objects, so that every stray access is noticed.

use std::collections::BTreeMap;

use super::{Stop, undefined};

/// Objects lie this far apart, so an overrun does not land in the next one.
const GAP: u64 = 1 << 12;
const FIRST_ADDRESS: u64 = 1 << 40;
const MAX_LIVE_BYTES: u64 = 1 << 30;
const JUNK: u8 = 0xa5;

/// The memory of an [`Interpreter`](super::Interpreter). No address is used twice.
#[derive(Default)]
pub struct Memory {
    objects: BTreeMap<u64, Object>,
    used_addresses: u64,
    live_bytes: u64,
}

struct Object {
    /// `None` until written.
    bytes: Vec<Option<u8>>,
    writable: bool,
}

impl Memory {
    /// A new object, whose bytes must be written before they are read.
    pub fn allocate(&mut self, size: u64, align: u32) -> Result<u64, Stop> {
        if size > MAX_LIVE_BYTES - self.live_bytes {
            return Err(Stop::Exhausted("memory"));
        }
        // An odd multiple, so that the object has no more alignment than it asked for.
        let align = u64::from(align.max(1));
        let address = self.unique_address().next_multiple_of(2 * align) + align;
        self.used_addresses = address + size - FIRST_ADDRESS;
        self.live_bytes += size;
        self.objects.insert(address, Object { bytes: vec![None; size as usize], writable: true });
        Ok(address)
    }

    /// The bytes at an address.
    pub fn read(&self, address: u64, length: u64) -> Result<Vec<u8>, Stop> {
        let bytes: Option<_> = self.range(address, length)?.iter().copied().collect();
        bytes.map_or_else(|| undefined("a read of memory that was never written"), Ok)
    }

    /// Stores bytes at an address.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Stop> {
        let range = self.range_mut(address, bytes.len() as u64)?;
        range.iter_mut().zip(bytes).for_each(|(place, &byte)| *place = Some(byte));
        Ok(())
    }

    /// The eight bytes at an address.
    pub fn word(&self, address: u64) -> Result<u64, Stop> {
        self.load(address, 8).map(|bits| bits as u64)
    }

    /// Stores eight bytes at an address.
    pub fn set_word(&mut self, address: u64, bits: u64) -> Result<(), Stop> {
        self.write(address, &bits.to_le_bytes())
    }

    /// An address that no object has.
    pub(super) fn unique_address(&mut self) -> u64 {
        self.used_addresses = (self.used_addresses + GAP).next_multiple_of(16);
        FIRST_ADDRESS + self.used_addresses
    }

    pub(super) fn free(&mut self, address: u64) {
        self.live_bytes -= self.objects.remove(&address).map_or(0, |object| object.bytes.len() as u64);
    }

    pub(super) fn protect(&mut self, address: u64) {
        self.objects.entry(address).and_modify(|object| object.writable = false);
    }

    pub(super) fn load(&self, address: u64, length: u32) -> Result<u128, Stop> {
        Ok(self.read(address, length.into())?.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte)))
    }

    /// Like [`Self::load`], but a byte that was never written reads as one that is unlikely to be right.
    pub(super) fn load_or_junk(&self, address: u64, length: u32) -> Result<u128, Stop> {
        let bytes = self.range(address, length.into())?.iter();
        Ok(bytes.rfold(0, |bits, byte| bits << 8 | u128::from(byte.unwrap_or(JUNK))))
    }

    pub(super) fn store(&mut self, address: u64, length: u32, bits: u128) -> Result<(), Stop> {
        self.write(address, &bits.to_le_bytes()[..length as usize])
    }

    pub(super) fn fill(&mut self, address: u64, byte: u8, length: u64) -> Result<(), Stop> {
        self.range_mut(address, length).map(|range| range.fill(Some(byte)))
    }

    /// Copies bytes, written or not.
    pub(super) fn copy(&mut self, destination: u64, source: u64, length: u64) -> Result<(), Stop> {
        let bytes = self.range(source, length)?.to_vec();
        self.range_mut(destination, length).map(|range| range.copy_from_slice(&bytes))
    }

    fn range(&self, address: u64, length: u64) -> Result<&[Option<u8>], Stop> {
        if length == 0 {
            return Ok(&[]);
        }
        let object = self.objects.range(..=address).next_back();
        let range = object.and_then(|(start, object)| {
            object.bytes.get((address - start) as usize..)?.get(..length as usize)
        });
        range.map_or_else(
            || undefined(format!("an access of size {length} is not within one live object")),
            Ok,
        )
    }

    fn range_mut(&mut self, address: u64, length: u64) -> Result<&mut [Option<u8>], Stop> {
        self.range(address, length)?;
        match self.objects.range_mut(..=address).next_back() {
            _ if length == 0 => Ok(&mut []),
            Some((start, Object { bytes, writable: true })) => {
                Ok(&mut bytes[(address - start) as usize..][..length as usize])
            }
            _ => undefined("a write to data that is not writable"),
        }
    }
}
