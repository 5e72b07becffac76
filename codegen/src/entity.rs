//! Typed `u32` indices and the dense arrays that they index.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};

use crate::reuse::Reuse;

/// A typed index into an `EntityVec`.
pub trait Entity: Copy {
    /// The entity at `index`.
    fn new(index: usize) -> Self;
    /// The entity's place in its array.
    fn index(self) -> usize;
}

/// Declares an [`Entity`] that prints as `prefix` and its index.
macro_rules! entity {
    ($(#[$doc:meta])* $vis:vis $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $vis struct $name(pub(crate) u32);

        #[doc(hidden)]
        impl $crate::entity::Entity for $name {
            #[inline]
            fn new(index: usize) -> Self {
                Self(index as u32)
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, concat!($prefix, "{}"), self.0)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}
pub(crate) use entity;

/// A `Vec<V>` that only a `K` can index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct EntityVec<K, V> {
    items: Vec<V>,
    key: PhantomData<K>,
}

impl<K, V> Default for EntityVec<K, V> {
    fn default() -> Self {
        Self { items: Vec::new(), key: PhantomData }
    }
}

impl<K: Entity, V> EntityVec<K, V> {
    /// `len` copies of `value`.
    pub fn filled(len: usize, value: V) -> Self
    where
        V: Clone,
    {
        Self { items: vec![value; len], key: PhantomData }
    }

    #[inline]
    pub fn push(&mut self, value: V) -> K {
        self.items.push(value);
        K::new(self.items.len() - 1)
    }

    #[inline]
    pub fn contains(&self, key: K) -> bool {
        key.index() < self.items.len()
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = K> + ExactSizeIterator + use<K, V> {
        (0..self.items.len()).map(K::new)
    }
}

impl<K, V> std::ops::Deref for EntityVec<K, V> {
    type Target = Vec<V>;

    #[inline]
    fn deref(&self) -> &Vec<V> {
        &self.items
    }
}

impl<K, V> std::ops::DerefMut for EntityVec<K, V> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<V> {
        &mut self.items
    }
}

impl<K: Entity, V> Index<K> for EntityVec<K, V> {
    type Output = V;

    #[inline]
    fn index(&self, key: K) -> &V {
        &self.items[key.index()]
    }
}

impl<K: Entity, V> IndexMut<K> for EntityVec<K, V> {
    #[inline]
    fn index_mut(&mut self, key: K) -> &mut V {
        &mut self.items[key.index()]
    }
}

/// A run of items in a shared pool: a list that needs no allocation of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    /// Appends `items` to `pool` and spans them.
    #[inline]
    pub fn append<T>(pool: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Self {
        let start = pool.len();
        pool.extend(items);
        Self::new(start, pool.len())
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    #[inline]
    pub fn of<T>(self, pool: &[T]) -> &[T] {
        &pool[self.range()]
    }
}

/// Items grouped by a dense key, in two flat arrays.
#[derive(Clone, Debug)]
pub(crate) struct Groups<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Self { starts: Vec::new(), items: Vec::new() }
    }
}

impl<T: Copy> Groups<T> {
    /// Groups `pairs` by their keys, which lie below `key_count`. Each group keeps its order.
    pub fn rebuild(&mut self, key_count: usize, pairs: impl Iterator<Item = (usize, T)> + Clone) {
        let total = self.make_room(key_count, pairs.clone().map(|(key, _)| (key, 1)));
        if let Some((_, filler)) = pairs.clone().next() {
            self.items.resize(total, filler);
        }
        let starts = &mut self.starts[..];
        // Filling group `key` moves `starts[key + 1]` from its start to its end.
        let items = &mut self.items[..];
        pairs.for_each(|(key, item)| {
            let cursor = &mut starts[key + 1];
            items[*cursor as usize] = item;
            *cursor += 1;
        });
    }

    /// The same for items that come in runs with one key.
    pub fn rebuild_from_runs<R: ExactSizeIterator<Item = T>>(
        &mut self,
        key_count: usize,
        filler: T,
        runs: impl Iterator<Item = (usize, R)> + Clone,
    ) {
        let total = self.make_room(key_count, runs.clone().map(|(key, run)| (key, run.len())));
        self.items.resize(total, filler);
        for (key, run) in runs {
            let start = self.starts[key + 1] as usize;
            let places = &mut self.items[start..start + run.len()];
            self.starts[key + 1] += places.len() as u32;
            places.iter_mut().zip(run).for_each(|(place, item)| *place = item);
        }
    }

    /// Leaves the start of each group in the place for its end, and gives the number of items.
    #[inline]
    fn make_room(&mut self, key_count: usize, counts: impl Iterator<Item = (usize, usize)>) -> usize {
        self.starts.refill(key_count + 2, 0);
        let (starts, mut total) = (&mut self.starts[..], 0);
        counts.for_each(|(key, count)| starts[key + 2] += count as u32);
        for start in starts {
            total += *start;
            *start = total;
        }
        self.items.restart(total as usize);
        total as usize
    }

    pub fn key_count(&self) -> usize {
        self.starts.len().saturating_sub(2)
    }

    /// The number of items in each group.
    #[inline]
    pub fn sizes(&self) -> impl Iterator<Item = u32> {
        self.starts.windows(2).take(self.key_count()).map(|ends| ends[1] - ends[0])
    }

    pub fn new(key_count: usize, pairs: impl Iterator<Item = (usize, T)> + Clone) -> Self {
        let mut groups = Self::default();
        groups.rebuild(key_count, pairs);
        groups
    }

    #[inline]
    pub fn get(&self, key: usize) -> &[T] {
        &self.items[self.range(key)]
    }

    /// Where a group lies among all the items.
    #[inline]
    pub fn range(&self, key: usize) -> Range<usize> {
        self.starts[key] as usize..self.starts[key + 1] as usize
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }
}
