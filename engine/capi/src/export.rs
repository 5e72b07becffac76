//! The macros that declare everything in `fettle.h`.
//!
//! A parameter's type is an [`Arg`](crate::convert::Arg), which says what C passes and what the body gets.
//! `items[count]: List<T>` stands for two C parameters. In a test build each macro also files a description
//! of its items, from which the header is written.

/// Files items for the header, which keeps the order of the source.
macro_rules! declare {
    ($($item:expr),* $(,)?) => {
        #[cfg(test)]
        inventory::submit!(crate::header::Group { file: file!(), line: line!(), items: || vec![$($item),*] });
    };
}

/// Gives a Rust type its name in C.
macro_rules! spelled {
    ($ty:ty, $name:expr) => {
        #[cfg(test)]
        impl crate::header::Spelled for $ty {
            fn spelling() -> String {
                $name.into()
            }
        }
    };
}

/// One exported function. `$run` evaluates a closure and deals with its failure.
macro_rules! export {
    (
        $abi:literal $name:ident
        [$($this:ident: $this_ty:ty)?] ($($arg:ident $([$len:ident])?: $ty:ty),*) -> ($($ret:ty)?)
        $run:path, |$scope:ident| $open:expr, $body:block
    ) => {
        #[unsafe(no_mangle)]
        #[allow(unused_parens, unreachable_code, unused_variables)]
        #[allow(clippy::diverging_sub_expression, clippy::too_many_arguments)]
        unsafe extern $abi fn $name(
            $($this: *mut $this_ty,)? $($arg: <$ty as crate::convert::Arg>::Raw, $($len: usize,)?)*
        ) -> <($($ret)?) as crate::convert::Returned>::Raw {
            // SAFETY: the header asks for null or a live object, which no other thread is using.
            $(let $this = unsafe { $this.as_mut() };)?
            $run(stringify!($name), $(stringify!($this), $this,)? |$($this)?| {
                let $scope = $open;
                // All are converted before any is refused, so that those which the call takes are freed.
                $(
                    // SAFETY: the header asks for null or what the type says.
                    let $arg = unsafe { <$ty as crate::convert::Arg>::read($arg, [$($len,)? 0][0], &$scope) };
                )*
                $(let $arg = $arg.map_err(|failure| failure.about(stringify!($arg)))?;)*
                let owner = $scope.owner;
                let result: ($($ret)?) = $body;
                Ok(crate::convert::Returned::into_raw(result, owner))
            })
        }
    };
}

/// What the header says of one function.
#[cfg(test)]
macro_rules! function_item {
    (
        $([$doc:literal])* $name:ident
        [$($this:ident: $this_ty:ty)?] ($($arg:ident $([$len:ident])?: $ty:ty),*) -> ($($ret:ty)?)
    ) => {{
        use crate::header::{Item, Param};
        #[allow(unused_parens)]
        let result = Param::of::<<($($ret)?) as crate::convert::Returned>::Raw>("", stringify!($($ret)?));
        Item::function(&[$($doc),*], stringify!($name), result, vec![
            $(Param::of::<*mut $this_ty>(stringify!($this), "&mut"),)?
            $(
                Param::of::<<$ty as crate::convert::Arg>::Raw>(stringify!($arg), stringify!($ty)),
                $(Param::of::<usize>(stringify!($len), ""),)?
            )*
        ])
    }};
}

macro_rules! free_functions {
    ($abi:literal $run:path; $(
        $(#[doc = $doc:literal])*
        fn $name:ident($($arg:ident $([$len:ident])?: $ty:ty),* $(,)?) $(-> $ret:ty)? $body:block
    )*) => {
        $(export! {
            $abi $name [] ($($arg $([$len])?: $ty),*) -> ($($ret)?)
            $run, |scope| crate::convert::Scope::none(), $body
        })*
        declare!($(function_item!($([$doc])* $name [] ($($arg $([$len])?: $ty),*) -> ($($ret)?))),*);
    };
}

/// Functions whose failure becomes the thread's last error.
macro_rules! functions {
    ($($functions:tt)*) => { free_functions! { "C" crate::error::guarded; $($functions)* } };
}

/// Like [`functions`], for those that call the host, which may throw or `longjmp`.
macro_rules! reentrant_functions {
    ($($functions:tt)*) => { free_functions! { "C-unwind" crate::error::passable; $($functions)* } };
}

/// Functions on a [`Draft`](crate::error::Draft), which keeps their first failure. `$open` makes the
/// [`Scope`](crate::convert::Scope) in which their arguments are read.
macro_rules! methods {
    ($this:ident: $this_ty:ty, $open:expr; $(
        $(#[doc = $doc:literal])*
        fn $name:ident($($arg:ident $([$len:ident])?: $ty:ty),* $(,)?) $(-> $ret:ty)? $body:block
    )*) => {
        $(export! {
            "C" $name [$this: crate::error::Draft<$this_ty>] ($($arg $([$len])?: $ty),*) -> ($($ret)?)
            crate::error::keeping, |scope| $open, $body
        })*
        declare!($(function_item!(
            $([$doc])* $name [$this: crate::error::Draft<$this_ty>] ($($arg $([$len])?: $ty),*) -> ($($ret)?)
        )),*);
    };
}

/// Setters of a [`Draft`](crate::error::Draft). Each body takes the value and gives the changed one, as
/// Rust's `with_` methods do. `$spare` fills the draft meanwhile, and for good if the body fails.
macro_rules! setters {
    ($this:ident: $this_ty:ty = $spare:expr; $(
        $(#[doc = $doc:literal])* fn $name:ident $params:tt $body:block
    )*) => {
        methods! {
            $this: $this_ty, crate::convert::Scope::none();
            $($(#[doc = $doc])* fn $name $params {
                *$this = { let spare = $spare; let $this = std::mem::replace($this, spare); $body };
            })*
        }
    };
}

/// Types that C sees only through pointers, each with the function that frees it.
macro_rules! objects {
    ($($(#[doc = $doc:literal])* $name:ident = $ty:ty, $free:ident($arg:ident);)*) => {
        $(spelled!($ty, stringify!($name));)*
        declare!($(crate::header::Item::opaque(&[$($doc),*], stringify!($name))),*);
        functions! {$(
            /// Does nothing with null.
            fn $free($arg: Option<Box<$ty>>) { drop($arg) }
        )*}
    };
}

/// Structs that C sees into.
macro_rules! structs {
    ($($(#[doc = $doc:literal])* $name:ident = $ty:ident {
        $($(#[doc = $field_doc:literal])* $field:ident: $field_ty:ty,)*
    })*) => {
        $(
            $(#[doc = $doc])*
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub(crate) struct $ty { $($(#[doc = $field_doc])* pub $field: $field_ty,)* }
            spelled!($ty, stringify!($name));
        )*
        declare!($(crate::header::Item::structure(&[$($doc),*], stringify!($name), vec![
            $((&[$($field_doc),*], crate::header::Param::of::<$field_ty>(stringify!($field), ""))),*
        ])),*);
    };
}

/// Pointers to the host's functions, which may be null.
macro_rules! callbacks {
    ($($(#[doc = $doc:literal])* $name:ident = $ty:ident($($arg:ident: $arg_ty:ty),*) $(-> $ret:ty)?;)*) => {
        $(
            $(#[doc = $doc])*
            #[repr(transparent)]
            #[derive(Clone, Copy, Default)]
            pub(crate) struct $ty(pub Option<unsafe extern "C-unwind" fn($($arg_ty),*) $(-> $ret)?>);
            spelled!($ty, stringify!($name));
            plain!($ty = $ty(None));
        )*
        declare!($({
            use crate::header::{Item, Param};
            #[allow(unused_parens)]
            let result = Param::of::<($($ret)?)>("", "");
            let params = vec![$(Param::of::<$arg_ty>(stringify!($arg), "")),*];
            Item::callback(&[$($doc),*], stringify!($name), result, params)
        }),*);
    };
}

/// Types that cross unchanged, each with what a failed call gives.
macro_rules! plain {
    ($($ty:ty = $failed:expr),*) => {$(
        impl crate::convert::Arg for $ty {
            type Raw = Self;
            type Rust<'a> = Self;

            #[inline]
            unsafe fn read<'a>(
                raw: Self,
                _: usize,
                _: &crate::convert::Scope<'_>,
            ) -> crate::error::Result<Self::Rust<'a>> {
                Ok(raw)
            }
        }

        impl crate::convert::Returned for $ty {
            type Raw = Self;

            #[inline]
            fn into_raw(self, _: u32) -> Self {
                self
            }
        }

        impl crate::convert::Nothing for $ty {
            const NOTHING: Self = $failed;
        }
    )*};
}

/// Enumerations. The numbers are part of the ABI, and owe nothing to the order of Rust's variants.
macro_rules! enums {
    ($($(#[doc = $doc:literal])* $name:ident = $ty:ident {
        $($(#[doc = $variant_doc:literal])* $constant:ident = $number:literal => $variant:ident,)*
    })*) => {
        $(
            spelled!(crate::convert::Number<$ty>, stringify!($name));

            impl crate::convert::Arg for $ty {
                type Raw = crate::convert::Number<$ty>;
                type Rust<'a> = Self;

                #[inline]
                unsafe fn read<'a>(
                    raw: Self::Raw,
                    _: usize,
                    _: &crate::convert::Scope<'_>,
                ) -> crate::error::Result<Self::Rust<'a>> {
                    raw.variant().ok_or_else(|| crate::error::Failure::not_one_of(raw.get(), stringify!($name)))
                }
            }

            impl crate::convert::Number<$ty> {
                #[inline]
                pub fn variant(self) -> Option<$ty> {
                    match self.get() { $($number => Some($ty::$variant),)* _ => None }
                }
            }

            impl From<$ty> for crate::convert::Number<$ty> {
                #[allow(unreachable_patterns)]
                fn from(variant: $ty) -> Self {
                    Self::new(match variant { $($ty::$variant => $number,)* _ => 0 })
                }
            }
        )*
        declare!($(crate::header::Item::enumeration(&[$($doc),*], stringify!($name), &[
            $((&[$($variant_doc),*], stringify!($constant), $number)),*
        ])),*);
    };
}
