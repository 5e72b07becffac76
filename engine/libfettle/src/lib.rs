//! `libfettle.so` or `fettle.dll`, and `libfettle.a`. They have a package of their own because cargo does no
//! link-time optimisation for one that is also a Rust library, as `fettle-capi` is for programs that mix Rust and C.

extern crate fettle_capi;
