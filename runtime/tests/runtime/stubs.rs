//! Lazy stubs and live patching.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fettle_runtime::{Error, Link, Options, Stub, Target};

use crate::support::host::{self, Registers, STUB_BRANCH, branch_target, caller, constant, jumper};
use crate::support::*;

#[test]
fn a_stub_resolves_until_it_is_redirected_and_again_once_reset() {
    in_every_mode(|space| {
        let (one, two) = (constant(1).install(space), constant(2).install(space));
        let asked = AtomicUsize::new(0);
        let lazy = Lazy(&|| {
            asked.fetch_add(1, SeqCst);
            one.address()
        });
        let stub = lazy.stub(space);
        let site = caller(Target::Stub(&stub)).install(space);
        let observe =
            || (call(stub.address(), 0), call(site.address(), 0), asked.load(SeqCst), stub.target());

        assert_eq!(observe(), (1, 2, 2, None));
        redirect(&stub, two.address());
        assert_eq!(observe(), (2, 3, 2, Some(two.address())));
        stub.reset().unwrap();
        assert_eq!(observe(), (1, 2, 4, None));
    });
}

#[test]
fn every_register_reaches_the_target_on_the_first_call_and_the_second() {
    let filled = |seed| {
        let mut random = random(seed);
        let mut word = || (random(1 << 31) as u64) << 33 | random(1 << 31) as u64;
        Registers { integers: [(); _].map(|()| word()), vectors: [(); _].map(|()| [(); _].map(|()| word())) }
    };
    let (sentinels, rubbish) = (filled(1), filled(2));
    let elsewhere = space_with(Options::new().with_placement(far_away() + (8 << 30)));
    let far_target = host::nothing().install(&elsewhere);
    in_every_mode(|space| {
        for target in [host::nothing().install(space).into(), None] {
            let target = target.as_ref().unwrap_or(&far_target).address();
            let lazy = Lazy(&|| {
                host::call_with(&rubbish, target);
                target
            });
            let stub = lazy.stub(space);
            let site = jumper(Target::Stub(&stub)).install(space);
            let veneer = jumper(Target::Call(stub.address())).install(&elsewhere);
            for _ in 0..2 {
                for entry in [stub.address(), site.address(), veneer.address()] {
                    assert_eq!(host::call_with(&sentinels, entry), sentinels);
                }
                redirect(&stub, target);
            }
        }
    });
}

#[test]
fn resolving_leaves_errno_alone() {
    extern "C-unwind" fn errno(_: usize) -> usize {
        os::errno() as usize
    }
    let lazy = Lazy(&|| {
        os::set_errno(1);
        address(errno)
    });
    let stub = lazy.stub(&space());
    os::set_errno(2);
    assert_eq!(call(stub.address(), 0), 2);
}

#[test]
fn a_resolver_may_install_redirect_and_call_other_stubs() {
    in_every_mode(|space| {
        let leaf = constant(40).install(space);
        let inner = Lazy(&|| leaf.address());
        let inner = inner.stub(space);
        let (outer, body) = (OnceLock::<Stub>::new(), OnceLock::new());
        let lazy = Lazy(&|| {
            body.set(constant(call(inner.address(), 0) as u32 + 2).install(space)).unwrap();
            let address = body.get().unwrap().address();
            redirect(outer.get().unwrap(), address);
            address
        });
        let outer = outer.get_or_init(|| lazy.stub(space));
        assert_eq!([call(outer.address(), 0), call(outer.address(), 0)], [42, 42]);
    });
}

#[test]
fn patched_calls_are_direct() {
    let space = space();
    let (stub, body) = (space.stub(0).unwrap(), constant(7).install(&space));
    let function = caller(Target::Stub(&stub));
    let field = function.links[0].offset as usize;
    let early = function.install(&space);
    assert_eq!(branch_target(early.address() + field), stub.address());

    redirect(&stub, body.address());
    let late = function.install(&space);
    for field in [early.address() + field, late.address() + field, stub.address() + STUB_BRANCH] {
        assert_eq!(branch_target(field), body.address());
    }
    assert_eq!(space.statistics().patched_call_sites, 1);
}

#[test]
fn nothing_is_patched_for_a_debugger_or_without_core_sync() {
    for options in debugged().into_iter().chain([Options::new().with_core_sync(false)]) {
        let space = space_with(options);
        let (stub, body) = (space.stub(0).unwrap(), constant(7).install(&space));
        let site = caller(Target::Stub(&stub)).install(&space);
        let snapshot = || [bytes_at(stub.address(), 16), bytes_at(site.address(), site.size())].concat();
        let before = snapshot();
        redirect(&stub, body.address());
        assert_eq!((call(site.address(), 0), snapshot()), (8, before));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn among_threads_patching_waits_until_calls_have_paid_for_core_sync() {
    alone(|| {
        std::thread::spawn(|| {}).join().unwrap();
        let space = fettle_runtime::CodeSpace::new(Options::new(), resolver).unwrap();
        let (stub, body) = (space.stub(0).unwrap(), constant(7).install(&space));
        let site = caller(Target::Stub(&stub)).install(&space);
        redirect(&stub, body.address());
        for (calls, patched) in [(100, 0), (100_000, 1)] {
            assert!((0..calls).all(|_| call(site.address(), 0) == 8));
            assert_eq!(space.statistics().patched_call_sites, patched);
        }
    });
}

#[test]
fn threads_keep_calling_a_function_while_it_is_patched() {
    in_every_mode(|space| {
        let bodies: Vec<_> = (0..200).map(|_| OnceLock::new()).collect();
        let first = constant(0).install(space);
        let stub = space.stub(0).unwrap();
        redirect(&stub, first.address());
        let site = caller(Target::Stub(&stub)).install(space);
        let finished = AtomicUsize::new(0);
        let keep_calling = || {
            // No call that starts after a redirection has returned reaches an older body.
            let oldest = finished.load(SeqCst);
            for seen in [call(stub.address(), 0), call(site.address(), 0) - 1] {
                assert!((oldest..bodies.len()).contains(&seen), "{seen} after {oldest}");
            }
        };
        while_threads_repeat(keep_calling, || {
            for (value, body) in bodies.iter().enumerate() {
                redirect(&stub, body.get_or_init(|| constant(value as u32).install(space)).address());
                finished.store(value, SeqCst);
            }
        });
    });
}

#[test]
fn a_freed_call_site_is_never_patched() {
    let space = space();
    let (stub, body) = (space.stub(0).unwrap(), constant(7).install(&space));
    let freed = caller(Target::Stub(&stub)).install(&space).address();
    let successor = constant(9).padded_to(40).install(&space);
    assert_eq!(successor.address(), freed);
    let before = bytes_at(freed, 40).to_vec();
    redirect(&stub, body.address());
    assert_eq!(bytes_at(freed, 40), before);
}

#[test]
fn a_reused_stub_is_lazy_again_and_has_no_call_sites() {
    let space = space();
    let (old_body, new_body) = (constant(1).install(&space), constant(2).install(&space));
    let [_keeps_the_block, old] = [(); 2].map(|()| space.stub(0).unwrap());
    redirect(&old, old_body.address());
    let (address, orphan) = (old.address(), caller(Target::Stub(&old)).install(&space));
    assert_eq!(call(address, 0), 1);
    drop(old);

    let lazy = Lazy(&|| new_body.address());
    let new = lazy.stub(&space);
    assert_eq!((new.address(), new.target(), call(address, 0)), (address, None, 2));
    redirect(&new, new_body.address());
    assert_eq!(call(orphan.address(), 0), 1 + 1);
}

#[test]
fn a_bad_field_is_refused_and_nothing_is_left_behind() {
    let (space, other) = (space(), space());
    let (own, foreign) = (space.stub(0).unwrap(), other.stub(0).unwrap());
    let before = space.statistics();
    for (offset, target, expected) in [
        (60, Target::Word(0), "outside"),
        (u32::MAX, Target::Call(0), "outside"),
        (5, Target::Stub(&own), "atomically"),
        (8, Target::Stub(&foreign), "another space"),
    ] {
        let function =
            Function { bytes: vec![0; 64], links: vec![Link { offset, target }], ..Function::default() };
        let error = space.install(&function.image()).unwrap_err();
        assert!(matches!(error, Error::BadField { .. }) && error.to_string().contains(expected), "{error}");
    }
    let huge = Function { bytes: vec![0; 129 << 20], ..Function::default() };
    assert!(matches!(space.install(&huge.image()), Err(Error::CodeTooLarge(_))));
    assert_eq!(space.statistics(), before);
}
