//! Unwinders find generated frames. Nothing here needs a shared library, so it also runs in a static link.

use std::ffi::{c_int, c_void};
use std::panic::{catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fettle_runtime::{Code, Options, Target};

use crate::support::host::{self, caller, constant};
use crate::support::os::function_at;
use crate::support::*;

extern "C-unwind" fn panics(value: usize) -> usize {
    resume_unwind(Box::new(value))
}

#[track_caller]
fn assert_panic_crosses(entry: usize) {
    // Twice, since libgcc changes its books at the first lookup.
    for value in [1, 2] {
        let panic = catch_unwind(|| call(entry, value)).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&value));
    }
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, &mut Vec<usize>) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetRegionStart(context: *mut c_void) -> usize;
}

/// The start of each function on the stack.
fn backtrace() -> Vec<usize> {
    extern "C" fn visit(context: *mut c_void, starts: &mut Vec<usize>) -> c_int {
        // SAFETY: the context is live.
        starts.push(unsafe { _Unwind_GetRegionStart(context) });
        0
    }
    let mut starts = Vec::new();
    // SAFETY: `visit` gets the vector.
    unsafe { _Unwind_Backtrace(visit, (&raw mut starts).cast()) };
    starts
}

#[test]
fn a_panic_crosses_mixed_frames_and_a_resolver_and_runs_each_destructor_once() {
    struct Counted<'a>(&'a AtomicUsize);
    impl Drop for Counted<'_> {
        fn drop(&mut self) {
            self.0.fetch_add(1, SeqCst);
        }
    }
    in_every_mode(|space| {
        let drops = AtomicUsize::new(0);
        let inner = caller(host_call(panics)).install(space);
        let lazy = Lazy(&|| {
            let _counted = Counted(&drops);
            call(inner.address(), 0)
        });
        let stub = lazy.stub(space);
        let outer = caller(Target::Stub(&stub)).install(space);
        for round in 1..3 {
            catch_unwind(|| call(outer.address(), 0)).unwrap_err();
            assert_eq!(drops.load(SeqCst), round);
        }
        redirect(&stub, inner.address());
        assert_panic_crosses(outer.address());
    });
}

#[test]
fn unwinding_restores_callee_saved_registers() {
    extern "C-unwind" fn catches(entry: usize) -> usize {
        assert_panic_crosses(entry);
        0
    }
    in_every_mode(|space| {
        let code = caller(host_call(panics)).install(space);
        assert_eq!(host::saved_across(catches, code.address(), 0x5afe), 0x5afe);
    });
}

#[test]
fn a_backtrace_sees_each_frame() {
    in_every_mode(|space| {
        let (leaf, seen) = (constant(0).install(space), std::sync::OnceLock::new());
        let lazy = Lazy(&|| {
            seen.set(backtrace()).unwrap();
            leaf.address()
        });
        let stub = lazy.stub(space);
        let inner = caller(Target::Stub(&stub)).install(space);
        let outer = caller(Target::Call(inner.address())).install(space);
        call(outer.address(), 0);
        let seen = seen.get().unwrap();
        assert!(seen.windows(2).any(|pair| pair == [inner.address(), outer.address()]), "{seen:x?}");
        assert!(seen.ends_with(&backtrace()[2..]));
    });
}

#[test]
fn stubs_veneers_and_every_byte_of_a_function_have_unwind_data_until_freed() {
    for loader in [true, false] {
        let space = space_with(Options::new().with_loader(loader).with_placement(far_away()));
        let stub = space.stub(0).unwrap();
        assert!(function_at(stub.address()).is_some());

        let function = caller(host_call(panics)).padded_to(1000);
        let (code, _neighbour) = (function.install(&space), constant(0).install(&space));
        let veneer = host::branch_target(code.address() + function.links[0].offset as usize);
        assert_eq!(function_at(veneer + 1), Some(veneer));
        let bytes = code.address() + 1..code.address() + code.size();
        assert!(bytes.clone().all(|address| function_at(address) == Some(code.address())));
        drop(code);
        assert!(bytes.chain([veneer + 1]).all(|address| function_at(address).is_none()));
    }
}

#[test]
fn a_reused_address_unwinds_by_its_new_tables() {
    in_every_mode(|space| {
        let (mut random, mut live) = (random(3), Vec::<Code>::new());
        for _ in 0..100 {
            // A leaf's tables, if they lingered, would be wrong for a caller.
            constant(0).padded_to(random(3000)).install(space);
            live.push(caller(host_call(panics)).padded_to(random(1000)).install(space));
            assert_panic_crosses(live[live.len() - 1].address());
            assert_panic_crosses(live[random(live.len())].address());
            if random(2) == 0 {
                live.swap_remove(random(live.len()));
            }
        }
    });
}

#[test]
fn threads_unwind_while_their_neighbours_come_and_go() {
    for loader in [true, false] {
        let space = space_with(Options::new().with_loader(loader).with_region_size(1 << 20));
        let mut random = random(5);
        let (stable, mut changing): (Vec<_>, Vec<_>) = (0..50)
            .map(|_| (caller(host_call(panics)).install(&space), constant(0).padded_to(500).install(&space)))
            .unzip();
        space.sync_cores();
        while_threads_repeat(
            || stable.iter().for_each(|code| assert_panic_crosses(code.address())),
            || {
                for _ in 0..5000 {
                    changing[random(50)] = constant(0).padded_to(random(600)).install(&space);
                }
            },
        );
    }
}

#[test]
fn every_one_of_many_functions_is_found_across_regions() {
    for loader in [true, false] {
        let space = space_with(Options::new().with_loader(loader).with_region_size(1 << 20));
        let function = caller(host_call(panics)).padded_to(200);
        let codes: Vec<_> = (0..10_000).map(|_| function.install(&space)).collect();
        assert!(codes.iter().all(|code| function_at(code.address() + 100) == Some(code.address())));
        codes.iter().step_by(1000).for_each(|code| assert_panic_crosses(code.address()));
    }
}
