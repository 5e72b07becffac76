//! Reading a function's table of call sites, in GCC's format.
//!
//! ```text
//! 0xff                       landing pads are offsets from the function's start
//! 0x00 uleb | 0xff           the distance from here to the end of the types, or no types
//! 0x01 uleb                  the length of the call sites
//! (uleb uleb uleb uleb)*     start, length, pad or 0, first action + 1 or 0 for a bare cleanup
//! (sleb sleb)*               type index or 0 for a cleanup, distance to the next action or 0
//! u64*                       tags, indexed backwards from 1; 0 catches all
//! ```

// Encodings, `DW_EH_PE_*`.
const ABSOLUTE: u8 = 0x00;
const ULEB128: u8 = 0x01;
const UDATA8: u8 = 0x04;
const OMIT: u8 = 0xff;

pub(crate) struct Lsda {
    call_sites: *const u8,
    actions: *const u8,
    types_end: *const u64,
}

/// Where an exception enters a function.
pub(crate) struct Pad {
    pub(crate) offset: usize,
    /// The index of the type that matched, or 0 for a cleanup.
    pub(crate) selector: usize,
}

impl Lsda {
    /// Reads the header. Gives `None` if it names other encodings than those above.
    ///
    /// # Safety
    /// `start` leads to a well-formed table that outlives the result.
    pub(crate) unsafe fn open(start: *const u8) -> Option<Self> {
        let mut reader = Reader(start);
        if start.is_null() || reader.byte() != OMIT {
            return None;
        }
        let types_end = match reader.byte() {
            OMIT => std::ptr::null(),
            ABSOLUTE | UDATA8 => reader.forward_reference(),
            _ => return None,
        };
        if reader.byte() != ULEB128 {
            return None;
        }
        let actions = reader.forward_reference();
        Some(Self { call_sites: reader.0, actions, types_end: types_end.cast() })
    }

    /// The pad for an exception from the instruction at `offset`. One with no tag matches no catch.
    pub(crate) fn find_pad(&self, offset: usize, tag: Option<u64>) -> Option<Pad> {
        let mut reader = Reader(self.call_sites);
        while reader.0 < self.actions {
            let [start, len, pad, action] = [(); 4].map(|()| reader.unsigned());
            if offset < start {
                break;
            }
            if offset - start < len {
                return match (pad, action) {
                    (0, _) => None,
                    (_, 0) => Some(Pad { offset: pad, selector: 0 }),
                    _ => Some(Pad { offset: pad, selector: self.select(action, tag)? }),
                };
            }
        }
        None
    }

    /// The first catch that matches in a chain of actions, or else 0 if the chain has a cleanup.
    fn select(&self, first_action: usize, tag: Option<u64>) -> Option<usize> {
        let mut reader = Reader(self.actions.wrapping_add(first_action - 1));
        let mut cleanup = None;
        loop {
            match (reader.signed(), tag) {
                (0, _) => cleanup = Some(0),
                (index @ 1.., Some(tag)) => {
                    // SAFETY: a well-formed table has every type that an action names.
                    let caught = unsafe { self.types_end.offset(-index).read_unaligned() };
                    if caught == 0 || caught == tag {
                        return Some(index as usize);
                    }
                }
                _ => {}
            }
            let link = reader.0;
            match reader.signed() {
                0 => return cleanup,
                distance => reader.0 = link.wrapping_offset(distance),
            }
        }
    }
}

/// A position in the table that [`Lsda::open`] was given.
struct Reader(*const u8);

impl Reader {
    fn byte(&mut self) -> u8 {
        // SAFETY: reading a well-formed table by its own lengths stays within it.
        let byte = unsafe { self.0.read() };
        self.0 = self.0.wrapping_add(1);
        byte
    }

    /// The bits of an LEB128 number, and how many there were.
    fn leb128(&mut self) -> (usize, u32) {
        let (mut value, mut bits) = (0, 0);
        loop {
            let byte = self.byte();
            value |= usize::from(byte & 0x7f).unbounded_shl(bits);
            bits += 7;
            if byte & 0x80 == 0 {
                return (value, bits);
            }
        }
    }

    fn unsigned(&mut self) -> usize {
        self.leb128().0
    }

    fn signed(&mut self) -> isize {
        let (value, bits) = self.leb128();
        let unused = usize::BITS.saturating_sub(bits);
        (value << unused) as isize >> unused
    }

    /// The place that a distance leads to, counted from its own end.
    fn forward_reference(&mut self) -> *const u8 {
        let distance = self.unsigned();
        self.0.wrapping_add(distance)
    }
}
