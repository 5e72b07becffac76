//! Data, thread-locals, symbols and floats.

use std::cell::Cell;
use std::ffi::c_void;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{ptr, thread};

use fettle_runtime::{DataSegment, Error, Library, ThreadLocal, find_symbol, with_default_float_mode};
use region::Protection;

use crate::support::*;

#[test]
fn data_is_zeroed_aligned_and_writable_until_sealed() {
    for (size, align) in [(0, 1), (3, 8), (100, 1 << 20), (1 << 20, 16)] {
        for segment in [DataSegment::new(size, align).unwrap(), DataSegment::sealable(size, align).unwrap()] {
            assert_eq!(segment.address() % align, 0);
            assert!(bytes_at(segment.address(), size).iter().all(|&byte| byte == 0));
            // SAFETY: it is not sealed.
            unsafe { segment.write(0, &vec![7; size]) };
            segment.seal().unwrap();
            assert!(bytes_at(segment.address(), size).iter().all(|&byte| byte == 7));
        }
    }
    let segment = DataSegment::sealable(10, 1).unwrap();
    segment.seal().unwrap();
    let page = region::query(ptr::with_exposed_provenance::<u8>(segment.address())).unwrap();
    assert_eq!(page.protection(), Protection::READ);
}

#[test]
fn impossible_data_is_an_error() {
    assert!(matches!(DataSegment::new(8, 3), Err(Error::BadLayout { .. })));
    assert!(matches!(DataSegment::new(usize::MAX, 8), Err(Error::BadLayout { .. })));
    assert!(matches!(DataSegment::new(1 << 62, 8), Err(Error::System { .. })));
    assert!(matches!(ThreadLocal::new(8, 0), Err(Error::BadLayout { .. })));
}

#[test]
fn each_thread_has_its_own_initialised_copy() {
    let variables: Vec<_> = (0..40).map(|_| ThreadLocal::new(3, 64).unwrap()).collect();
    variables.iter().zip(0..).for_each(|(variable, index)| variable.initialise(0, &[index, 1]));
    let check = || {
        let find = |variable: &ThreadLocal| call(symbol("__fettle_thread_local"), variable.word());
        let copies: Vec<_> = variables.iter().map(find).collect();
        for ((variable, copy), index) in variables.iter().zip(copies).zip(0..) {
            assert_eq!((variable.address(), copy % 64, bytes_at(copy, 3)), (copy, 0, &[index, 1, 0][..]));
            // SAFETY: the copy is this thread's.
            unsafe { ptr::with_exposed_provenance_mut::<u8>(copy).write(0xff) };
        }
    };
    check();
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(check)));
}

#[test]
fn a_new_variable_never_sees_a_dropped_one_s_copy() {
    alone(|| {
        for value in 0..100 {
            // With no other variable, each is the last, and takes this thread's table with it.
            let other = (value % 4 < 2).then(|| ThreadLocal::new(1, 1).unwrap());
            for value in [value, !value] {
                let variable = ThreadLocal::new(1, 1).unwrap();
                variable.initialise(0, &[value]);
                assert_eq!(bytes_at(variable.address(), 1), [value]);
            }
            thread::spawn(move || other.map(|other| other.address())).join().unwrap();
        }
    });
}

#[test]
fn a_copy_outlives_its_thread_s_other_destructors_and_is_then_freed() {
    /// The allocator always maps a block of this size, and unmaps it when it is freed.
    const SIZE: usize = 64 << 20;
    static DESTRUCTORS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn destructor(variable: *mut c_void) {
        let copy = call(symbol("__fettle_thread_local"), variable.expose_provenance());
        assert_eq!(bytes_at(copy, 1), [9]);
        DESTRUCTORS.fetch_add(1, SeqCst);
    }
    struct InRust(usize);
    impl Drop for InRust {
        fn drop(&mut self) {
            destructor(ptr::with_exposed_provenance_mut(self.0));
        }
    }
    thread_local!(static IN_RUST: Cell<Option<InRust>> = const { Cell::new(None) });
    alone(|| {
        let variable = ThreadLocal::new(SIZE, 1).unwrap();
        let use_it = || {
            let copy = variable.address();
            // SAFETY: the copy is the thread's own.
            unsafe { ptr::with_exposed_provenance_mut::<u8>(copy).write(9) };
            os::at_thread_exit(destructor, variable.word());
            IN_RUST.set(Some(InRust(variable.word())));
            copy
        };
        let copy = thread::scope(|scope| scope.spawn(use_it).join().unwrap());
        assert!(region::query(ptr::with_exposed_provenance::<u8>(copy + SIZE / 2)).is_err());
        assert_eq!(DESTRUCTORS.load(SeqCst), 2);
    });
}

#[test]
fn finding_a_copy_leaves_errno_alone() {
    let imported = ThreadLocal::imported(|| (os::set_errno(1), Some(8)).1);
    for variable in [ThreadLocal::new(1, 1).unwrap(), imported] {
        os::set_errno(2);
        assert_eq!(variable.address(), variable.address());
        assert_eq!(os::errno(), 2);
    }
}

#[test]
fn symbols_come_from_the_process_and_the_system_libraries() {
    let names =
        "puts fmaf __muldc3 __addtf3 __gcc_personality_v0 __atomic_load atexit __dso_handle __fettle_throw";
    names.split(' ').chain(os::SYMBOLS.split(' ')).for_each(|name| _ = symbol(name));
    // SAFETY: this is its type.
    let divide = unsafe { function::<extern "C" fn(i128, i128) -> i128>("__divti3") };
    assert_eq!(divide(-1 << 100, 1 << 98), -4);
    assert_eq!(["no such symbol", "", "puts\0"].map(find_symbol), [None; 3]);
}

#[test]
fn a_missing_library_is_named() {
    // SAFETY: nothing is loaded.
    let error = unsafe { Library::open(Path::new("libabsent.so")) }.unwrap_err();
    assert!(error.to_string().contains("libabsent.so"), "{error}");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn long_doubles_keep_all_64_bits() {
    /// Calls a builtin whose types the arguments give.
    macro_rules! f80 {
        ($name:literal($($argument:expr),+) -> $result:ty) => {{
            // SAFETY: each use below has the builtin's type.
            let builtin = unsafe { function::<extern "C" fn($(f80!(@infer $argument)),+) -> $result>(concat!("__fettle_f80_", $name)) };
            builtin($($argument),+)
        }};
        ($name:literal($($argument:expr),+)) => {{
            let mut result = 0_u128;
            f80!($name(&raw mut result, $($argument),+) -> ());
            result
        }};
        (@infer $argument:expr) => { _ };
    }

    let [large, one, three] = [u64::MAX, 1, 3].map(|value| f80!("from_u64"(value)));
    let (nan, minus) = (f80!("from_f64"(f64::NAN)), f80!("from_f32"(-2.75_f32)));
    assert_eq!([one, f80!("from_u64"(0_u64))], [f80!("from_i64"(1_i64)), 0]);
    assert_eq!(f80!("to_u64"(&f80!("sub"(&large, &one))) -> u64), u64::MAX - 1);
    assert_eq!(f80!("to_u64"(&f80!("div"(&large, &three))) -> u64), u64::MAX / 3);
    assert_eq!(f80!("to_f64"(&f80!("add"(&minus, &one))) -> f64), -1.75);
    assert_eq!(f80!("to_f32"(&f80!("mul"(&minus, &three))) -> f32), -8.25);

    let least = f80!("from_i64"(i64::MIN));
    assert_eq!([minus, least, large, nan].map(|x| f80!("to_i64"(&x) -> i64)), [-2, i64::MIN, i64::MAX, 0]);
    let pairs = [(one, three), (one, one), (three, minus), (nan, one)];
    assert_eq!(pairs.map(|(a, b)| f80!("compare"(&a, &b) -> i32)), [-1, 0, 1, 2]);
}

#[test]
fn the_compiler_can_round_to_nearest_whatever_the_program_has_set() {
    const TOWARDS_ZERO: i32 = if cfg!(target_arch = "aarch64") { 0xc0_0000 } else { 0xc00 };
    // SAFETY: these are their types.
    let (set_rounding, round): (extern "C" fn(i32) -> i32, extern "C" fn(f64) -> f64) =
        unsafe { (function("fesetround"), function("nearbyint")) };
    assert_eq!(set_rounding(TOWARDS_ZERO), 0);
    let seen = [with_default_float_mode(|| round(1.75)), round(1.75)];
    set_rounding(0);
    assert_eq!(seen, [2.0, 1.0]);
}
