//! Each of the system's ways to leave a frame crosses generated ones.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::Command;
use std::sync::LazyLock;

use fettle::{Config, Module, Tiering};
use fettle_runtime::Library;

use crate::{ZEROS, greedy, module_with, sentinels};

fn host(name: &str) -> *const u8 {
    static HOST: LazyLock<Library> = LazyLock::new(|| {
        let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
        let [object, library] = ["crossing.o", "crossing.dll"].map(|name| folder.join(name));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/windows/host.cpp");
        let flags = ["--target=x86_64-w64-windows-gnu", "-fms-extensions", "-O2", "-c", source, "-o"];
        assert!(Command::new("clang-19").args(flags).arg(&object).status().unwrap().success());
        let linker = std::env::var("TARGET_CXX").unwrap_or("g++".into());
        assert!(
            Command::new(linker)
                .arg(object)
                .args(["-shared", "-o"])
                .arg(&library)
                .status()
                .unwrap()
                .success()
        );
        unsafe { Library::open(&library) }.unwrap()
    });
    HOST.symbol(name).unwrap() as _
}

/// `outer` reaches `leave` through frames of every kind. Three have cleanups, which append their digits to `order`, and
/// write over all the stack that their callees had.
fn nest(tiering: Tiering, leave: *const u8) -> Module {
    let guarded = |name, digit, callee: &str, allocation| {
        let call = format!(
            "%memory = {allocation}\nstore i64 {digit}, [%memory] volatile\ninvoke {callee} to done unwind pad\ndone:"
        );
        let pad = "pad:\n%exception, %selector = landing_pad cleanup, catch any\n%digit: i64 = load [%memory] volatile
            %scribbled = stack_alloc 30000 align 16\nmemset %scribbled, 255, 30000\ncall @record(%digit)\nresume %exception";
        greedy(name, "", &call, pad).replacen("{\n", "{\npersonality fettle\n", 1)
    };
    let text = [
        ZEROS,
        "import @leave(i64) -> i64\ndata @order writable { i64 0 }
        function @record(%digit: i64) {
            %old: i64 = load [@order]\n%shifted = mul %old, 10\n%new = add %shifted, %digit\nstore %new, [@order]\nreturn
        }
        function @popping(%a: i64, %b: i64, %c: i64, %d: i64, %e: i64, %x: i64) fast -> i64 {
            %y = call @plain(%x)\nreturn %y
        }
        function @growing(%x: i64) fast -> i64 {\ntail_call @popping(1, 2, 3, 4, 5, %x)\n}\n",
        &guarded("inner", 1, "@leave(%x)", "slot 8 align 8"),
        &greedy("plain", "cold", "call @inner(%x)", ""),
        &guarded("middle", 2, "@growing(%x)", "stack_alloc 100 align 16"),
        &guarded("outer", 3, "@middle(%x)", "slot 9000 align 8"),
    ];
    let module = module_with(Config::new().with_tiering(tiering));
    module.bind("leave", leave).unwrap();
    module.load("nest.fet", text.concat()).unwrap();
    module
}

/// `stop(outer, 5)` must give 5, after these cleanups.
fn assert_crosses(leave: *const u8, stop: *const u8, cleanups: i64) {
    for tiering in [Tiering::Auto, Tiering::Opt] {
        let module = nest(tiering, leave);
        let (outer, order) =
            (module.function("outer").unwrap(), module.lookup("order").unwrap().cast::<i64>());
        for _ in 0..3 {
            assert_eq!(sentinels::call(stop, [outer.address() as usize, 5], 0), 5, "{tiering:?}");
            assert_eq!(unsafe { order.cast_mut().replace(0) }, cleanups, "{tiering:?}");
        }
    }
}

#[test]
fn a_cpp_exception_runs_cleanups() {
    assert_crosses(host("throw_integer"), host("catch_integer"), 123);
}

#[test]
fn a_panic_runs_cleanups() {
    extern "C-unwind" fn leave(x: i64) -> i64 {
        resume_unwind(Box::new(x))
    }
    extern "C" fn stop(function: extern "C-unwind" fn(i64) -> i64, x: i64) -> i64 {
        *catch_unwind(AssertUnwindSafe(|| function(x))).unwrap_err().downcast().unwrap()
    }
    assert_crosses(leave as _, stop as _, 123);
}

#[test]
fn a_raised_exception_runs_cleanups() {
    assert_crosses(host("raise_exception"), host("except"), 123);
}

#[test]
fn an_access_violation_runs_cleanups() {
    assert_crosses(host("fault"), host("except"), 123);
}

#[test]
fn longjmp_runs_none() {
    assert_crosses(host("jump"), host("land"), 0);
}

#[test]
fn a_cleanup_may_end_a_raised_exception_or_raise_another() {
    let text = "fettle 1
    import @raise(i64) -> i64
    function @f(%x: i64) -> i64 {
        personality fettle
        invoke @raise(1) to done unwind pad
    done:
        unreachable
    pad:
        %exception, %selector = landing_pad cleanup
        branch %x, again, stay
    again:
        call @raise(%x)
        resume %exception
    stay:
        return 7
    }";
    let module = module_with(Config::new());
    module.bind("raise", host("raise_exception")).unwrap();
    module.load("test.fet", text).unwrap();
    let run = |x| sentinels::call(host("except"), [module.function("f").unwrap().address() as usize, x], 0);
    assert_eq!([0, 9, 0].map(run), [-7, 9, -7]);
}

#[test]
fn longjmp_comes_back_to_a_generated_frame_of_any_size() {
    for size in [8, 200, 5000] {
        let call = format!(
            "%memory = slot {size} align 8\nstore %x, [%memory] volatile\n%place = slot 256 align 16\n%frame = frame_address
            %again = call @_setjmp(%place, %frame) returns_twice\nbranch %again, back, away\nback:"
        );
        let text = [
            ZEROS,
            "import @_setjmp(i64, i64) -> i32\nimport @longjmp(i64, i32)\n",
            &greedy("jumper", "", "call @longjmp(%x, 1)", ""),
            &greedy("f", "", &call, "away:\ncall @jumper(%place)\nunreachable"),
        ];
        for tiering in [Tiering::Auto, Tiering::Opt] {
            let engine = fettle::Engine::new(Config::new().with_tiering(tiering)).unwrap();
            let module = engine.module(fettle::ModuleOptions::new());
            module.load("test.fet", text.concat()).unwrap();
            assert_eq!(sentinels::call(module.function("f").unwrap().address(), [41, 0], 0), 42);
        }
    }
}
