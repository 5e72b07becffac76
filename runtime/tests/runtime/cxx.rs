//! Generated frames among those of a C++ host.

use std::env::consts::DLL_EXTENSION;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use fettle_runtime::{Library, Target, checked_call};

use crate::exceptions::{CLEANUPS, checked, own, throws};
use crate::support::Clause::{Catch, Cleanup};
use crate::support::host::caller;
use crate::support::*;

static HOST: LazyLock<Library> = LazyLock::new(|| {
    let compiler = std::env::var("TARGET_CXX").unwrap_or("c++".into());
    let output =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("host-{}.{DLL_EXTENSION}", std::process::id()));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/runtime/host.cpp");
    let status =
        Command::new(&compiler).args(["-O1", "-shared", "-fPIC", source, "-o"]).arg(&output).status();
    assert!(status.unwrap_or_else(|error| panic!("these tests need {compiler}: {error}")).success());
    // SAFETY: it has no constructors.
    let library = unsafe { Library::open(&output) }.unwrap();
    // Windows keeps a library while it is loaded.
    let _ = std::fs::remove_file(output);
    library
});

fn host(name: &str) -> usize {
    HOST.symbol(name).unwrap()
}

#[test]
fn a_cxx_exception_runs_our_cleanups_and_passes_catch_alls_resolvers_and_checked_calls() {
    in_every_mode(|space| {
        let inner = own(Target::Call(host("throwError")), &[Catch(0), Cleanup]).install(space);
        let lazy = Lazy(&|| checked(inner.address(), 0).unwrap());
        let stub = lazy.stub(space);
        let outer = own(Target::Stub(&stub), &[Catch(0)]).install(space);
        assert_eq!(call(host("catchError"), outer.address()), 42);
        assert_eq!((CLEANUPS.take(), call(host("takeDestructors"), 0)), (1, 2));
    });
}

#[test]
fn generated_code_may_use_the_cxx_personality() {
    extern "C-unwind" fn cxx_pad(exception: usize, selector: usize) -> usize {
        let error = call(symbol("__cxa_begin_catch"), exception);
        let value = usize::from_ne_bytes(bytes_at(error, 8).try_into().unwrap());
        call(symbol("__cxa_end_catch"), 0);
        100 * selector + value
    }
    let clauses = [Catch(symbol("_ZTIi") as u64), Catch(call(host("errorType"), 0) as u64)];
    in_every_mode(|space| {
        let code = guarded(Target::Call(host("throwError")), "__gxx_personality_v0", &clauses, cxx_pad)
            .install(space);
        assert_eq!((call(code.address(), 0), call(host("takeDestructors"), 0)), (242, 1));
    });
}

#[test]
fn a_cxx_catch_all_can_end_our_exception() {
    let code = caller(host_call(throws)).install(&space());
    assert_eq!((call(host("catchError"), code.address()), call(host("takeDestructors"), 0)), (1, 1));
}

#[cfg(target_os = "linux")]
#[test]
fn a_forced_unwind_runs_cleanups_and_is_never_swallowed() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    static CLEANUPS_ELSEWHERE: AtomicUsize = AtomicUsize::new(0);
    extern "C-unwind" fn counting_pad(exception: usize, selector: usize) -> usize {
        CLEANUPS_ELSEWHERE.fetch_add(1, SeqCst);
        crate::exceptions::pad(exception, selector)
    }
    let space = space();
    for leave in ["exitThread", "cancelThread"] {
        let clauses = [Catch(0), Cleanup];
        let inner = guarded(Target::Call(host(leave)), "__fettle_personality", &clauses, counting_pad)
            .install(&space);
        let lazy = Lazy(&|| checked(inner.address(), 0).unwrap());
        let stub = lazy.stub(&space);
        let outer = own(Target::Stub(&stub), &[Catch(0)]).install(&space);
        assert_eq!((call(host("runThread"), outer.address()), CLEANUPS_ELSEWHERE.swap(0, SeqCst)), (1, 1));
    }
}

#[test]
fn leaving_a_resolver_or_a_checked_call_early_strands_nothing() {
    let space = space();
    let (jump, catch_jump) = (host("jump"), host("catchJump"));
    // SAFETY: the frames that are skipped own nothing.
    let lazy = Lazy(&|| unsafe { checked_call(|| call(jump, 0)) }.unwrap());
    let stub = lazy.stub(&space);
    let code = caller(Target::Stub(&stub)).install(&space);
    assert!((0..100_000).all(|_| call(catch_jump, code.address()) == 1));

    // SAFETY: there is no checked call for it to jump to.
    unsafe {
        fettle_runtime::raise_trap(fettle_runtime::Trap { code: 0, context: 0, owner: 0, position: 0 })
    };
    redirect(&stub, host("takeDestructors"));
    assert_eq!(call(code.address(), 0), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_library_s_thread_local_can_be_imported() {
    let variable = fettle_runtime::ThreadLocal::imported(|| HOST.symbol("libraryVariable"));
    let here = variable.address();
    assert_eq!(bytes_at(here, 4), 77_i32.to_ne_bytes());
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(variable.address() != here && variable.address() == host("libraryVariable")));
    });
}
