//! Readying a vector that one function has used for the next.
//!
//! A `Vec` that grows copies all of its memory, even when it is empty, and so touches pages that nothing needs.

pub(crate) trait Reuse<T> {
    /// Empties it, with room for so many items.
    fn restart(&mut self, room: usize);

    /// Makes it `len` copies of `value`.
    fn refill(&mut self, len: usize, value: T)
    where
        T: Clone;
}

impl<T> Reuse<T> for Vec<T> {
    #[inline]
    fn restart(&mut self, room: usize) {
        self.clear();
        if self.capacity() < room {
            renew(self, room);
        }
    }

    #[inline]
    fn refill(&mut self, len: usize, value: T)
    where
        T: Clone,
    {
        self.restart(len);
        self.resize(len, value);
    }
}

#[cold]
fn renew<T>(vector: &mut Vec<T>, room: usize) {
    // The old memory goes first, so that the new can start in its place.
    let doubled = 2 * std::mem::take(vector).capacity();
    vector.reserve(room.max(doubled));
}
