//! A code buffer with labels, and branches that shrink to fit.
//!
//! An instruction whose bytes depend on where things end up first takes the most room that it can need.
//! One pass in order then fixes each one's length. A backward distance is exact by then; a forward one is
//! taken as it was before any shrinking, which can only overstate it. So no length is ever revised, at the
//! price of a rare branch that could just have been short. A second pass closes the gaps.

use crate::reuse::Reuse;

/// An instruction, padding or table entry that is written once its place and its label's are known.
pub(crate) trait Flexible: Copy {
    /// Padding to a multiple of 16 bytes, with instructions that do nothing.
    const ALIGN: Self;

    /// Entry number `index` of a jump table: four bytes that hold the distance from the table to the label.
    fn table_entry(index: u32) -> Self;

    /// The most bytes that it can take.
    fn max_len(self) -> u32;

    /// The bytes that it takes at offset `at`, when its label is at most `distance` from there.
    fn len(self, at: u32, distance: i64) -> u32;

    /// Writes it at offset `at`, in exactly the bytes that [`Self::len`] asked for.
    fn write(self, bytes: &mut [u8], at: u32, label: u32);
}

/// A place in the code that can be named before it is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label(pub(super) u32);

impl Label {
    /// The start of the function, for a [`Flexible`] that needs no label.
    pub const START: Self = Self(0);
}

/// A place in the code that has been reached, and whose offset is not yet final.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mark {
    offset: u32,
    flexibles_before: u32,
}

#[derive(Clone, Copy)]
struct Pending<F> {
    item: F,
    label: Label,
    offset: u32,
}

pub(crate) struct Assembler<F> {
    /// The code, then zeros: an instruction is stored as a whole word, whatever its length.
    bytes: Vec<u8>,
    len: usize,
    /// Where the latest label or flexible item ends. Nothing before that may be rewritten.
    settled: usize,
    labels: Vec<Mark>,
    pending: Vec<Pending<F>>,
    /// How many bytes the first so many flexible items have given back.
    savings: Vec<u32>,
}

impl<F> Default for Assembler<F> {
    fn default() -> Self {
        Self {
            bytes: Vec::new(),
            len: 0,
            settled: 0,
            labels: Vec::new(),
            pending: Vec::new(),
            savings: Vec::new(),
        }
    }
}

impl<F: Flexible> Assembler<F> {
    /// Empties the buffer, and makes [`Label::START`] and the `count` labels after it.
    pub(super) fn reset(&mut self, count: usize) {
        (self.len, self.settled) = (0, 0);
        self.pending.clear();
        self.labels.refill(1 + count, Mark::default());
    }

    /// The size of the code before any shrinking.
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Adds the `count` low bytes of `bits`, the lowest first.
    #[inline(always)]
    pub fn put(&mut self, bits: u64, count: usize) {
        match self.bytes.get_mut(self.len..).and_then(<[u8]>::first_chunk_mut) {
            Some(window) => *window = bits.to_le_bytes(),
            None => self.grow_and_write(bits),
        }
        self.len += count;
    }

    #[cold]
    fn grow_and_write(&mut self, bits: u64) {
        self.bytes.resize(2 * self.len + 1024, 0);
        self.bytes[self.len..][..8].copy_from_slice(&bits.to_le_bytes());
    }

    /// The last four bytes, if they are plain code and no label follows them.
    #[inline]
    pub fn last_word(&self) -> Option<u32> {
        self.bytes.get(self.settled..self.len)?.last_chunk().copied().map(u32::from_le_bytes)
    }

    /// Replaces what [`Self::last_word`] gave.
    pub fn replace_last_word(&mut self, word: u32) {
        self.len -= 4;
        self.put(word.into(), 4);
    }

    #[inline]
    pub fn put_flexible(&mut self, item: F, label: Label) {
        self.pending.push(Pending { item, label, offset: self.len as u32 });
        self.len += item.max_len() as usize;
        self.settled = self.len;
    }

    #[inline]
    pub fn label(&mut self) -> Label {
        self.labels.push(Mark::default());
        Label(self.labels.len() as u32 - 1)
    }

    #[inline]
    pub fn bind(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.mark();
        self.settled = self.len;
    }

    /// A new label, bound here.
    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.bind(label);
        label
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { offset: self.len as u32, flexibles_before: self.pending.len() as u32 }
    }

    /// Writes out the final code. From then on marks and labels have their offsets.
    pub(super) fn finish(&mut self, output: &mut Vec<u8>) {
        self.savings.clear();
        self.savings.push(0);
        let mut saved = 0;
        for &Pending { item, label, offset } in &self.pending {
            let (at, label) = (offset - saved, self.labels[label.0 as usize]);
            let label_savings = self.savings.get(label.flexibles_before as usize).copied().unwrap_or(saved);
            saved += item.max_len() - item.len(at, i64::from(label.offset - label_savings) - i64::from(at));
            self.savings.push(saved);
        }

        self.put(0, 0);
        let (mut from, mut to) = (0, 0);
        for (&Pending { item, label, offset }, savings) in self.pending.iter().zip(self.savings.windows(2)) {
            let offset = offset as usize;
            if from != to {
                self.bytes.copy_within(from..offset, to);
            }
            let at = offset - savings[0] as usize;
            from = offset + item.max_len() as usize;
            to = from - savings[1] as usize;
            let label = self.labels[label.0 as usize];
            item.write(
                &mut self.bytes[at..to],
                at as u32,
                label.offset - self.savings[label.flexibles_before as usize],
            );
        }
        output.clear();
        output.extend_from_slice(&self.bytes[..to]);
        output.extend_from_slice(&self.bytes[from..self.len]);
    }

    #[inline]
    pub(super) fn offset_of(&self, mark: Mark) -> u32 {
        mark.offset - self.savings[mark.flexibles_before as usize]
    }

    pub(super) fn offset_of_label(&self, label: Label) -> u32 {
        self.offset_of(self.labels[label.0 as usize])
    }
}
