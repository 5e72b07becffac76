//! The functions and enumerations of `fettle.h`, which `build.rs` has read.

use std::collections::HashMap;
use std::sync::LazyLock;

use fettle_capi as _;

include!(concat!(env!("OUT_DIR"), "/header.rs"));

pub struct Prototype {
    pub name: &'static str,
    pub result: Param,
    pub params: &'static [Param],
    /// Whether null is a result as well as a failure.
    pub may_give_null: bool,
    /// Takes a word for each argument, which must be what the header allows.
    pub call: unsafe fn(&[u64]) -> u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub name: &'static str,
    pub ty: &'static str,
    pub shape: Shape,
    pub is_taken: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// `T`
    Plain,
    /// `const T *`
    Const,
    /// `T *`
    Mutable,
    /// `T **`
    Slots,
}

impl Prototype {
    /// The one with this name after `fettle_`.
    pub fn named(name: &str) -> &'static Self {
        static BY_NAME: LazyLock<HashMap<&str, &Prototype>> =
            LazyLock::new(|| PROTOTYPES.iter().map(|it| (&it.name["fettle_".len()..], it)).collect());
        BY_NAME.get(name).unwrap_or_else(|| panic!("the header lacks fettle_{name}"))
    }

    /// The function that frees objects of a type, if that is a type of object.
    pub fn destructor(ty: &str) -> Option<&'static Self> {
        static BY_TYPE: LazyLock<HashMap<&str, &Prototype>> = LazyLock::new(|| {
            PROTOTYPES
                .iter()
                .filter(|it| it.name.ends_with("_free"))
                .map(|it| (it.params[0].ty, it))
                .collect()
        });
        BY_TYPE.get(ty).copied()
    }

    /// The type of the object that it changes, which keeps any error.
    pub fn draft(&self) -> Option<&'static str> {
        let first = self.params.first().filter(|it| it.shape == Shape::Mutable && !it.is_taken)?;
        first.is_object().then_some(first.ty)
    }
}

impl Param {
    /// Whether it points to one thing of the library's: an object, or what is lent to a callback.
    pub fn is_object(&self) -> bool {
        let is_lent = matches!(self.ty, "fettle_frame" | "fettle_taken_exit" | "fettle_cache_miss");
        let is_owned = self.ty != "char" && Prototype::destructor(self.ty).is_some();
        matches!(self.shape, Shape::Const | Shape::Mutable) && (is_lent || is_owned)
    }
}

pub fn constants(ty: &str) -> Option<&'static [u64]> {
    ENUMS.iter().find(|(name, _)| *name == ty).map(|&(_, numbers)| numbers)
}

#[repr(C)]
pub struct Text {
    data: *const u8,
    size: usize,
}

trait IntoWord {
    fn into_word(self) -> u64;
}

impl IntoWord for () {
    fn into_word(self) -> u64 {
        0
    }
}

impl IntoWord for Text {
    fn into_word(self) -> u64 {
        // SAFETY: the library has just lent it.
        str::from_utf8(unsafe { std::slice::from_raw_parts(self.data, self.size) }).unwrap().len() as u64
    }
}

macro_rules! numbers {
    ($($ty:ty),*) => {$(
        impl IntoWord for $ty {
            fn into_word(self) -> u64 {
                self.into()
            }
        }
    )*};
}
numbers!(u8, u32, u64);
