//! Forks, signals and security policies.

use std::io::{Read, Write};
use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::{ptr, thread};

use fettle_runtime::*;

use crate::support::host::{self, caller, constant};
use crate::support::os::{Child, Denial};
use crate::support::*;

#[test]
fn after_a_fork_each_side_changes_only_its_own_code() {
    alone(|| {
        for options in [Options::new(), Options::new().with_debugger(true), Options::new().with_loader(false)]
        {
            let space = space_with(options);
            let (stub, original) = (space.stub(0).unwrap(), constant(1).install(&space));
            redirect(&stub, original.address());
            let site = caller(Target::Stub(&stub)).install(&space);
            let large = Mutex::new(Some(constant(5).padded_to(2 << 20).install(&space)));
            let large_end = large.lock().unwrap().as_ref().unwrap().address() + (2 << 20);
            let last = constant(6).install(&space);
            let change = |value| {
                large.lock().unwrap().take();
                let code = constant(value).install(&space);
                redirect(&stub, code.address());
                code
            };
            let is_unchanged = || {
                let large = call(large.lock().unwrap().as_ref().unwrap().address(), 0);
                (call(site.address(), 0), large, bytes_at(large_end - 1, 1)[0], call(last.address(), 0))
                    == (2, 5, 0, 6)
            };

            Child::run(|| {
                let _code = change(10);
                assert_eq!(call(site.address(), 0), 11);
            })
            .succeeds();
            assert!(is_unchanged());

            let (mut reader, mut writer) = std::io::pipe().unwrap();
            let child = Child::run(|| {
                reader.read_exact(&mut [0]).unwrap();
                assert!(is_unchanged());
            });
            let _code = change(20);
            writer.write_all(&[0]).unwrap();
            child.succeeds();
            assert_eq!(call(site.address(), 0), 21);
        }
    });
}

#[test]
fn a_fork_may_come_while_other_threads_install_patch_call_and_free() {
    alone(|| {
        let space = space();
        let work = || {
            let (stub, body) = (space.stub(0).unwrap(), constant(3).install(&space));
            let site = caller(Target::Stub(&stub)).install(&space);
            redirect(&stub, body.address());
            assert_eq!(call(site.address(), 0), 4);
            assert_ne!(ThreadLocal::new(8, 8).unwrap().address(), 0);
            assert_eq!(call(constant(5).install(&space_with(Options::new())).address(), 0), 5);
        };
        while_threads_repeat(work, || (0..30).for_each(|_| Child::run(work).succeeds()));
    });
}

#[test]
fn fork_hooks_run_in_order_and_may_use_the_run_time() {
    alone(|| {
        struct Hooks(CodeSpace, Mutex<Vec<&'static str>>);
        impl Hooks {
            fn note(&self, event: &'static str) {
                self.0.stub(0).unwrap();
                self.1.lock().unwrap().push(event);
            }
        }
        impl ForkHooks for Hooks {
            fn prepare(&self) {
                self.note("prepare");
            }
            fn parent(&self) {
                self.note("parent");
            }
            fn child(&self) {
                self.note("child");
            }
        }

        let hooks = &*Box::leak(Box::new(Hooks(space(), Mutex::default())));
        set_fork_hooks(hooks);
        Child::run(|| assert_eq!(*hooks.1.lock().unwrap(), ["prepare", "child"])).succeeds();
        assert_eq!(*hooks.1.lock().unwrap(), ["prepare", "parent"]);
    });
}

#[test]
fn private_pages_serve_where_shared_ones_are_denied() {
    alone(|| {
        host::deny(Denial::Shared);
        let space = space();
        let (stub, body) = (space.stub(0).unwrap(), constant(3).install(&space));
        let site = caller(Target::Stub(&stub)).install(&space);
        redirect(&stub, body.address());
        assert_eq!((call(site.address(), 0), space.statistics().patched_call_sites), (4, 0));
    });
}

#[test]
fn denied_executable_memory_is_an_error() {
    alone(|| {
        let earlier = space();
        host::deny(Denial::All);
        let error = CodeSpace::new(Options::new(), resolver).unwrap_err();
        assert!(error.to_string().starts_with("the system denies executable memory"), "{error}");
        let error = earlier.install(&constant(1).padded_to(1 << 20).image()).unwrap_err();
        assert!(matches!(error, Error::ExecutableMemoryDenied(_)), "{error}");
        assert_eq!(earlier.statistics().code_bytes, 0);
    });
}

#[test]
fn spaces_stay_apart_after_the_host_closes_every_descriptor() {
    alone(|| {
        // SAFETY: this process uses no descriptor of the test harness's again.
        let close_all = || (3..1024).for_each(|descriptor| _ = unsafe { libc::close(descriptor) });
        let codes = [1, 2, 3].map(|value| {
            close_all();
            constant(value).install(&space())
        });
        assert_eq!(codes.each_ref().map(|code| call(code.address(), 0)), [1, 2, 3]);
        close_all();
        let mut hosts_own = std::fs::File::open("/dev/zero").unwrap();
        drop(codes);
        hosts_own.read_exact(&mut [0]).unwrap();
    });
}

#[test]
fn workers_block_all_signals_but_faults() {
    fn blocked() -> [bool; 2] {
        let mut mask = MaybeUninit::zeroed();
        // SAFETY: the set is valid.
        unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), mask.as_mut_ptr());
            [libc::SIGALRM, libc::SIGSEGV].map(|signal| libc::sigismember(mask.as_ptr(), signal) == 1)
        }
    }
    let before = blocked();
    assert_eq!(with_signals_blocked(|| thread::spawn(blocked)).join().unwrap(), [true, false]);
    assert_eq!(blocked(), before);
}
