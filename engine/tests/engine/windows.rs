//! Where the engine differs on Windows. The program in `tests/windows` covers its unwinder.

use std::sync::Barrier;

use fettle::{Config, DebugAid, Engine, ErrorKind, Tiering};
use fettle_runtime::Library;

use crate::support::*;

#[test]
fn aids_for_the_tools_of_linux_are_refused() {
    for (aid, what) in [
        (DebugAid::Symbols, "the interface for debuggers"),
        (DebugAid::Breakpoints, "the interface for debuggers"),
        (DebugAid::PerfMap, "`perf`"),
        (DebugAid::Jitdump, "`perf`"),
    ] {
        let error = Engine::new(Config::new().with_debug_aid(aid, true)).unwrap_err();
        assert_eq!(error.to_string(), format!("{what} is not available on this system"));
    }
}

#[test]
fn a_dll_exports_no_thread_local() {
    let source = "_Thread_local int counted_in_c; int *find(void) { return &counted_in_c; }";
    let _library = native::library(compilers::gnu("gcc"), "count.c", source, Library::open_global);
    let error = module().load("test.fet", fet("import @counted_in_c thread_local")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Undefined);
}

#[test]
fn a_dll_s_constructor_may_race_with_another_thread_to_make_the_first_engine() {
    static IN_CONSTRUCTOR: Barrier = Barrier::new(2);
    fn use_an_engine() {
        assert_eq!(call(&module().define(adding("f", 1)).unwrap(), 1), 2);
    }
    extern "C" fn constructor() {
        IN_CONSTRUCTOR.wait();
        // Time for the other thread to come to the loader's lock, which this one holds.
        std::thread::sleep(std::time::Duration::from_millis(200));
        use_an_engine();
    }
    process::isolated(|| {
        let address = constructor as *const ();
        let source =
            format!("__attribute__((constructor)) void start(void) {{ ((void (*)(void)){address:p})(); }}");
        std::thread::scope(|scope| {
            scope.spawn(|| (IN_CONSTRUCTOR.wait(), use_an_engine()));
            native::library(compilers::gnu("gcc"), "start.c", &source, Library::open);
        });
    });
}

/// What the random signatures leave out. Each C callee checks its arguments, and each C caller the result.
const IN_C: &str = "
#include <stdarg.h>
typedef struct {} empty;
typedef long long vector __attribute__((vector_size(16)));
static const long double precise = 1 + 0x1p-63L;

empty c_empty(long long *seen, empty a, long long b, empty c, empty d, long long e) {
    *seen = 10 * b + e;
    return a;
}
long double c_long(long long a, long double b, double c, long double d, long double e) {
    return a == 1 && b == -precise && c == 2 && d == 3 ? e : 0;
}
long long c_variadic(double fixed, ...) {
    va_list list;
    va_start(list, fixed);
    double a = va_arg(list, double);
    vector b = va_arg(list, vector);
    double c = va_arg(list, double), d = va_arg(list, double);
    return fixed + 10 * a + 100 * b[1] + 1000 * c + 10000 * d;
}

long long check_empty(__typeof__(c_empty) *callee) {
    long long seen = 0;
    callee(&seen, (empty){}, 4, (empty){}, (empty){}, 2);
    return seen == 24;
}
long long check_long(__typeof__(c_long) *callee) { return callee(1, -precise, 2, 3, precise) == precise; }
long long check_variadic(__typeof__(c_variadic) *callee) { return callee(1., 2., (vector){0, 3}, 4., 5.) == 54321; }
";

/// Each function passes its arguments on to C, though not by leaving them in their registers.
const IN_IR: &str = "
import @c_empty(i64, i64, EMPTY, i64, EMPTY, EMPTY, i64) -> EMPTY
import @c_long(i64, i64, LONG, f64, LONG, LONG) -> LONG
import @c_variadic
import @scramble(f64, f64, f64, f64) -> i64
function @empty(%result: i64, %seen: i64, %a: EMPTY, %b: i64, %c: EMPTY, %d: EMPTY, %e: i64) -> EMPTY {
    %own = slot 8 align 8
    call @c_empty(%result, %own, %a, %e, %c, %d, %b)
    %value: i64 = load [%own]
    store %value, [%seen]
    return
}
function @long(%result: i64, %a: i64, %b: LONG, %c: f64, %d: LONG, %e: LONG) -> LONG {
    call @scramble(0.0, 0.0, 0.0, 0.0)
    call @c_long(%result, %a, %b, %c, %d, %e)
    return
}
function @variadic(%fixed: f64, ...) -> i64 {
    %list = slot 32 align 8
    va_start %list
    call @scramble(0.0, 0.0, 0.0, 0.0)
    %a: f64 = va_arg %list
    %address: i64 = va_arg %list
    %b: v128 = load [%address]
    %c: f64 = va_arg %list
    %d: f64 = va_arg %list
    %sum = call @c_variadic(%fixed, %a, %b, %c, %d) as (f64, ..., f64, v128, f64, f64) -> i64
    return %sum
}";

#[test]
fn empty_structs_long_doubles_and_variadic_vectors_agree_with_gcc() {
    extern "C" fn scramble(_: f64, _: f64, _: f64, _: f64) -> i64 {
        0
    }
    let library = native::library(compilers::gnu("gcc"), "unusual.c", IN_C, Library::open);
    let text = IN_IR.replace("EMPTY", "struct(size 0 align 1)").replace("LONG", "struct(long_double)");
    for tiering in [Tiering::Fast, Tiering::Opt] {
        let module = module_with(Config::new().with_tiering(tiering).with_compiler_checks(true));
        module.bind("scramble", scramble as _).unwrap();
        module.load("test.fet", fet(&text)).unwrap();
        for name in ["empty", "long", "variadic"] {
            let check = library.symbol(&format!("check_{name}")).unwrap() as _;
            let callee = module.lookup(name).unwrap().expose_provenance();
            assert_eq!([0, 0].map(|_| os::call(check, [callee, 0])), [1, 1], "{name} in {tiering:?}");
        }
    }
}
