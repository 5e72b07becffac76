//! Pages: their protection, their number and their reuse.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::RwLock;

use fettle_runtime::{Options, Target};
use region::Protection;

use crate::support::host::{caller, constant};
use crate::support::*;

fn mappings(start: usize, end: usize) -> Vec<region::Region> {
    let found = region::query_range(ptr::with_exposed_provenance::<u8>(start), end - start);
    found.unwrap().map(Result::unwrap).collect()
}

#[test]
fn no_page_is_both_writable_and_executable() {
    in_every_mode(|space| {
        let (stub, code) = (space.stub(0).unwrap(), constant(1).install(space));
        redirect(&stub, code.address());
        for address in [stub.address(), code.address()] {
            assert_eq!(mappings(address, address + 1)[0].protection(), Protection::READ_EXECUTE);
        }
        os::assert_no_page_is_writable_and_executable();
    });
}

#[cfg(target_os = "linux")]
#[test]
fn code_lies_in_a_loaded_image_unless_that_is_turned_off() {
    for loader in [true, false] {
        let code = constant(0).install(&space_with(Options::new().with_loader(loader)));
        let mut found = std::mem::MaybeUninit::uninit();
        // SAFETY: it writes only `found`.
        let status = unsafe { libc::dladdr(ptr::without_provenance(code.address()), found.as_mut_ptr()) };
        assert_eq!(status != 0, loader);
    }
}

/// On AArch64 this fails, also under an emulator, unless the instruction cache is flushed.
#[test]
fn a_reused_address_runs_its_new_code() {
    in_every_mode(|space| {
        let address = constant(0).install(space).address();
        for value in 0..100 {
            let code = constant(value).install(space);
            assert_eq!((code.address(), call(address, 0)), (address, value as usize));
        }
    });
}

#[test]
fn other_threads_run_the_new_code_at_a_reused_address() {
    for options in [Options::new(), Options::new().with_core_sync(false)].into_iter().chain(debugged()) {
        let space = space_with(options);
        let stub = space.stub(0).unwrap();
        let current = RwLock::new(None);
        let keep_calling = || {
            if let Some((_, value)) = &*current.read().unwrap() {
                assert_eq!(call(stub.address(), 0), *value);
            }
        };
        while_threads_repeat(keep_calling, || {
            for value in 0..300 {
                let mut current = current.write().unwrap();
                *current = None;
                let code = constant(value as u32).install(&space);
                redirect(&stub, code.address());
                *current = Some((code, value));
                drop(current);
                std::thread::sleep(std::time::Duration::from_micros(20));
            }
        });
    }
}

#[test]
fn a_hundred_thousand_functions_share_few_mappings_and_give_them_back() {
    let space = space();
    let mut functions: Vec<_> = (0..100_000)
        .map(|value| {
            let (stub, code) = (space.stub(0).unwrap(), constant(value).install(&space));
            redirect(&stub, code.address());
            (stub, code)
        })
        .collect();
    for (value, (stub, _)) in functions.iter().enumerate().step_by(97) {
        assert_eq!(call(stub.address(), 0), value);
    }
    let mappings = mappings(functions[0].0.address(), functions[99_999].1.address());
    assert!(mappings.len() < 64, "{}", mappings.len());
    // So the same calls are valid where pages have 16 or 64 KiB.
    assert!(mappings.iter().all(|mapping| mapping.len() % (64 << 10) == 0));

    let mut random = random(1);
    while !functions.is_empty() {
        functions.swap_remove(random(functions.len()));
    }
    let after = space.statistics();
    assert_eq!((after.stubs, after.code_bytes), (0, 0));
    assert!(after.mapped_bytes <= 512 << 10, "{after:?}");
}

#[test]
fn an_idle_function_takes_under_twenty_bytes_of_code() {
    let space = space();
    let stubs: Vec<_> = (0..10_000).map(|_| space.stub(0).unwrap()).collect();
    assert!(space.statistics().code_bytes < 20 * stubs.len());
}

#[test]
fn installing_and_dropping_levels_off() {
    let space = space_with(Options::new().with_placement(far_away()));
    let callee = space.stub(0).unwrap();
    let cycle = |round: usize| {
        let _stub = space.stub(0).unwrap();
        let target = if round.is_multiple_of(8) { Target::Call(4 * round) } else { Target::Stub(&callee) };
        caller(target).padded_to(round % 100).install(&space);
    };
    cycle(0);
    let before = space.statistics();
    (0..100_000).for_each(cycle);
    assert_eq!(space.statistics(), before);
}

#[test]
fn functions_of_any_size_never_overlap() {
    for options in [Options::new()].into_iter().chain(debugged()) {
        let space = space_with(options.with_region_size(2 << 20));
        let (mut random, mut live) = (random(7), BTreeMap::new());
        for round in 0..1000 {
            let magnitude = 4 + random(16);
            let bytes = vec![round as u8; 1 + random(1 << magnitude)];
            let code = Function { bytes: bytes.clone(), ..Function::default() }.install(&space);
            if let Some((code, bytes)) = live.insert(random(100), (code, bytes)) {
                assert!(bytes_at(code.address(), code.size()) == bytes);
            }
        }
        live.clear();
        assert_eq!(space.statistics().code_bytes, 0);
    }
}

#[test]
fn dropping_a_space_closes_its_files_and_unmaps_its_memory() {
    alone(|| {
        let cycle = || {
            for options in modes() {
                let space = space_with(options);
                let (stub, code) = (space.stub(0).unwrap(), constant(1).install(&space));
                redirect(&stub, code.address());
            }
        };
        cycle();
        let before = os::holdings();
        (0..10).for_each(|_| cycle());
        let after = os::holdings();
        assert!(after.0 < before.0 + 5 && after.1 == before.1, "{before:?} became {after:?}");
    });
}
