//! How arguments and results cross the boundary.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr;

use fettle::ir::{Builder, Type};
use smallvec::SmallVec;

use crate::error::{Draft, Failure, Result};

/// A kind of argument: what C passes, and what the body of an export gets.
pub(crate) trait Arg {
    type Raw: Copy;
    type Rust<'a>;

    /// `len` is the count that follows an array.
    ///
    /// # Safety
    ///
    /// A pointer must be null, or valid for its type until the call ends.
    unsafe fn read<'a>(raw: Self::Raw, len: usize, scope: &Scope<'_>) -> Result<Self::Rust<'a>>;
}

/// A kind of result.
pub(crate) trait Returned {
    type Raw: Nothing;

    /// `owner` marks the handles of one builder.
    fn into_raw(self, owner: u32) -> Self::Raw;
}

/// What a failed call gives: null, false or zero.
pub(crate) trait Nothing {
    const NOTHING: Self;
}

/// The builder whose handles a call may use.
pub(crate) struct Scope<'a> {
    pub owner: u32,
    pub builder: Option<&'a Builder>,
    /// How many blocks with arguments it has made.
    pub targets: usize,
    /// The type of the latest value that was read, which the next may have to share.
    pub latest: Cell<Option<Type>>,
}

impl Scope<'_> {
    #[inline]
    pub fn none() -> Self {
        Self { owner: 0, builder: None, targets: 0, latest: Cell::new(None) }
    }
}

/// C's `char`, which Rust would take for `i8` or `u8`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct Char(u8);

/// C's `bool`. A foreign-function layer may pass any byte for it.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct Bool(u8);

impl Bool {
    pub fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Bool {
    fn from(flag: bool) -> Self {
        Self(flag.into())
    }
}

/// The number of one of `T`'s variants, or any other that C may pass.
#[repr(transparent)]
pub(crate) struct Number<T>(u32, PhantomData<T>);

impl<T> Number<T> {
    pub const fn new(number: u32) -> Self {
        Self(number, PhantomData)
    }

    pub fn get(self) -> u32 {
        self.0
    }
}

impl<T> Clone for Number<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Number<T> {}

structs! {
    /// UTF-8 that the library owns. No zero byte ends it, so print it with `"%.*s"`.
    fettle_text = Text {
        data: *const Char,
        size: usize,
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self { data: text.as_ptr().cast(), size: text.len() }
    }
}

callbacks! {
    /// The address of any function. Cast it to the function's own type to call it.
    fettle_code = Code();
}

impl Code {
    pub fn at(address: *const u8) -> Self {
        // SAFETY: an optional function pointer can hold any address.
        unsafe { std::mem::transmute::<*const u8, Self>(address) }
    }

    pub fn address(self) -> Option<*const u8> {
        self.0.map(|function| function as *const u8)
    }
}

plain!(u32 = 0, u64 = 0, usize = 0, i32 = 0, i64 = 0, f32 = 0.0, f64 = 0.0);
plain!(Text = Text { data: c"".as_ptr().cast(), size: 0 });

/// Declares how a kind of argument is read.
macro_rules! arg {
    ($(
        impl$(<$param:ident $(: $bound:path)?>)? for $ty:ty:
        |$raw:ident: $raw_ty:ty, $len:pat, $scope:pat_param| -> $rust:ty $body:block
    )*) => {$(
        impl$(<$param: 'static $(+ $bound)?>)? crate::convert::Arg for $ty {
            type Raw = $raw_ty;
            type Rust<'a> = $rust;

            #[inline(always)]
            #[allow(unsafe_op_in_unsafe_fn, reason = "each body rests on the contract of `Arg::read` alone")]
            unsafe fn read<'a>(
                $raw: Self::Raw,
                $len: usize,
                $scope: &crate::convert::Scope<'_>,
            ) -> crate::error::Result<Self::Rust<'a>> $body
        }
    )*};
}
pub(crate) use arg;

/// The contents of a [`Draft`], unless it has an error.
pub(crate) struct Finished<T>(PhantomData<T>);
/// An array that is read element by element.
pub(crate) struct List<T>(PhantomData<T>);
/// An array that the call fills, as far as it goes.
pub(crate) struct Room<T>(PhantomData<T>);
/// A place for a further result, which is cleared first. It may be null.
pub(crate) struct Out<T>(PhantomData<T>);
/// A pointer and a size.
pub(crate) struct Bytes;

arg! {
    impl for bool: |raw: Bool, _, _| -> bool { Ok(raw.get()) }
    impl<T> for *const T: |raw: Self, _, _| -> Self { Ok(raw) }
    impl<T> for *mut T: |raw: Self, _, _| -> Self { Ok(raw) }
    impl<T> for &T: |raw: *const T, _, _| -> &'a T { raw.as_ref().ok_or_else(Failure::null) }
    impl<T> for Option<Box<T>>: |raw: *mut T, _, _| -> Self {
        Ok((!raw.is_null()).then(|| Box::from_raw(raw)))
    }
    impl<T> for Box<T>: |raw: *mut T, _, scope| -> Self {
        <Option<Self>>::read(raw, 0, scope)?.ok_or_else(Failure::null)
    }
    impl<T> for Finished<T>: |raw: *const Draft<T>, _, _| -> &'a T {
        raw.as_ref().ok_or_else(Failure::null)?.get()
    }
    impl<T> for Option<Finished<T>>: |raw: *const Draft<T>, _, _| -> Option<&'a T> {
        raw.as_ref().map(Draft::get).transpose()
    }
    impl for &str: |raw: *const Char, _, _| -> &'a str {
        if raw.is_null() {
            return Err(Failure::null());
        }
        let invalid = |error: std::str::Utf8Error| {
            Failure::argument(format_args!("is not UTF-8 at byte {}", error.valid_up_to()))
        };
        CStr::from_ptr(raw.cast()).to_str().map_err(invalid)
    }
    impl for Bytes: |raw: *const c_void, len, _| -> &'a [u8] { Ok(&*array(raw.cast_mut().cast(), len)?) }
    impl<T> for Room<T>: |raw: *mut T, len, _| -> &'a mut [MaybeUninit<T>] {
        Ok(&mut *array(raw.cast(), len)?)
    }
    impl<T: Nothing> for Out<T>: |raw: *mut T, _, _| -> Option<&'a mut T> {
        Ok(raw.cast::<MaybeUninit<T>>().as_mut().map(|place| place.write(T::NOTHING)))
    }
    impl<T: Arg> for List<T>: |raw: *const T::Raw, len, scope| -> SmallVec<[T::Rust<'a>; 8]> {
        let mut items = SmallVec::new();
        for (index, &item) in (*array(raw.cast_mut(), len)?).iter().enumerate() {
            items.push(T::read(item, 0, scope).map_err(|failure| failure.at(index))?);
        }
        Ok(items)
    }
}

/// An empty array may be null in C, and never in Rust.
#[inline]
fn array<T>(first: *mut T, len: usize) -> Result<*mut [T]> {
    match len {
        0 => Ok(ptr::slice_from_raw_parts_mut(ptr::dangling_mut(), 0)),
        _ if first.is_null() => Err(Failure::null()),
        // No process has more than 48 bits of addresses in one piece. Such a count was negative.
        _ if len >> 48 != 0 => Err(Failure::argument(format_args!("cannot have {len} elements"))),
        _ => Ok(ptr::slice_from_raw_parts_mut(first, len)),
    }
}

/// Declares how a kind of result is given.
macro_rules! returned {
    ($(
        impl$(<$param:ident>)? for $ty:ty: |$value:pat_param, $owner:pat_param| -> $raw:ty $body:block
    )*) => {$(
        impl$(<$param>)? crate::convert::Returned for $ty {
            type Raw = $raw;

            #[inline]
            fn into_raw(self, $owner: u32) -> Self::Raw {
                let $value = self;
                $body
            }
        }
    )*};
}
pub(crate) use returned;

returned! {
    impl for (): |(), _| -> () {}
    impl for bool: |flag, _| -> Bool { flag.into() }
    impl<T> for *const T: |pointer, _| -> Self { pointer }
    impl<T> for *mut T: |pointer, _| -> Self { pointer }
    impl<T> for Number<T>: |number, _| -> Self { number }
    impl<T> for Box<T>: |object, _| -> *mut T { Box::into_raw(object) }
    impl<T> for Option<Box<T>>: |object, _| -> *mut T { object.map_or(ptr::null_mut(), Box::into_raw) }
    impl for String: |text, _| -> *mut Char { c_string(&text).into_raw().cast() }
}

impl Nothing for () {
    const NOTHING: Self = ();
}

impl Nothing for Bool {
    const NOTHING: Self = Self(0);
}

impl<T> Nothing for Number<T> {
    const NOTHING: Self = Self::new(0);
}

impl<T> Nothing for *const T {
    const NOTHING: Self = ptr::null();
}

impl<T> Nothing for *mut T {
    const NOTHING: Self = ptr::null_mut();
}

/// A zero byte would cut the text short, so it is spelled out.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// Fills the caller's array, and gives the number of items that there are.
pub(crate) fn fill<T, U>(room: &mut [MaybeUninit<U>], items: Vec<T>, convert: impl Fn(T) -> U) -> usize {
    let count = items.len();
    for (place, item) in room.iter_mut().zip(items) {
        place.write(convert(item));
    }
    count
}

functions! {
    /// Frees a string that the library gave as `char *`. Does nothing with null.
    fn fettle_string_free(string: *mut Char) {
        if !string.is_null() {
            // SAFETY: every `char *` that the library gives comes from `CString::into_raw`.
            drop(unsafe { CString::from_raw(string.cast()) });
        }
    }
}
