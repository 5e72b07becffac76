//! Sorting with one copy of the algorithm.
//!
//! The standard library's sorts take about 8 KB of code for each element type and comparison. Sorting by a cached key
//! sorts pairs of a key and an index instead, so all callers whose keys have one type share that code.

/// A stable sort. It allocates, so the fast tier's own sorts do not use it.
#[inline]
pub fn sort_by_word<T>(items: &mut [T], key: impl FnMut(&T) -> u64) {
    items.sort_by_cached_key(key);
}

/// A key that puts greater weights first.
#[inline]
pub(crate) fn descending(weight: f32) -> u64 {
    // The bits of negative floats grow as they fall, and those of the others as they rise.
    let bits = weight.to_bits();
    u64::from(if weight.is_sign_negative() { bits } else { bits ^ u32::MAX >> 1 })
}

/// Orders numbers by weight, the greatest first, and equal ones as they ascend. It sorts bare words, which is
/// about twice as quick as [`sort_by_word`], and keeps its memory.
#[derive(Default)]
pub(crate) struct Ranking(Vec<u64>);

impl Ranking {
    #[inline]
    pub fn add(&mut self, number: u32, weight: f32) {
        self.0.push(descending(weight) << 32 | u64::from(number));
    }

    pub fn drain(&mut self) -> impl Iterator<Item = u32> {
        self.0.sort_unstable();
        self.0.drain(..).map(|word| word as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greater_weights_come_first() {
        let weights = [f32::INFINITY, 1e9, 1.5, 1.0, 1e-40, 0.0, -1e-40, -1.0, -1e9, f32::NEG_INFINITY];
        assert!(weights.map(descending).is_sorted_by(|a, b| a < b));
    }
}
