//! Inline caches.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use fettle::ir::{Builder, TrapCode};
use fettle::{CacheState, Escape};

use super::*;
use crate::support::process::{assert_levels_off, isolated, repetitions};

const LOOKUP: &str = "
function @f(%key: i64) -> i64 {
    %value = inline_cache %key, 3
    return %value
}";

fn hundredfold() -> Handlers {
    Handlers::on_miss(|miss| CacheAnswer::Keep(miss.key().wrapping_mul(100) + u64::from(miss.id())))
}

#[test]
fn a_cache_goes_from_empty_to_generic_and_back() {
    use CacheState::{Empty, Generic, Monomorphic, Polymorphic};
    for f in hundredfold().functions(LOOKUP) {
        let cache = f.inline_cache(3).unwrap();
        assert_eq!((cache.id(), cache.state(), f.inline_caches().len()), (3, Empty, 1));
        let steps = [
            (0, Monomorphic, 1),
            (0, Monomorphic, 1),
            (1, Polymorphic, 2),
            (2, Polymorphic, 3),
            (-1, Polymorphic, 4),
            (1, Polymorphic, 4),
            (4, Generic, 5),
            (4, Generic, 6),
            (2, Generic, 6),
        ];
        for (key, state, misses) in steps {
            assert_eq!((call(&f, key), cache.state(), cache.misses()), (key * 100 + 3, state, misses));
        }
        assert_eq!(cache.entries(), [(0, 3), (1, 103), (2, 203), (u64::MAX, -97i64 as u64)]);
        cache.reset();
        assert_eq!((cache.state(), cache.entries()), (Empty, vec![]));
        assert_eq!((call(&f, 4), call(&f, 4), cache.state(), cache.misses()), (403, 403, Monomorphic, 7));
    }
}

#[test]
fn fast_code_counts_every_hit() {
    let f = load(&hundredfold().module(Config::new().with_tiering(Tiering::Fast)), LOOKUP);
    [1, 1, 1, 2, 2].into_iter().for_each(|key| _ = call(&f, key));
    assert_eq!(f.inline_cache(3).unwrap().hits(), 3);
}

#[test]
fn an_answer_is_not_kept_if_it_says_so_or_if_a_reset_overtook_it() {
    let handlers = Handlers::on_miss(|miss| match miss.key() {
        0 => CacheAnswer::Once(10),
        _ => (miss.cache().reset(), CacheAnswer::Keep(11)).1,
    });
    for f in handlers.functions(LOOKUP) {
        assert_eq!([0, 0, 1, 1].map(|key| call(&f, key)), [10, 10, 11, 11]);
        assert_eq!(f.inline_cache(3).map(|it| (it.state(), it.misses())), Some((CacheState::Empty, 4)));
    }
}

#[test]
fn a_miss_that_nobody_handles_traps() {
    let f = load(&module(), LOOKUP);
    assert!(matches!(checked(&f, 1), Err(Escape::Trap(_, trap)) if trap.code() == TrapCode::NO_HANDLER));
}

#[test]
fn a_cached_call_reaches_the_method_of_its_key() {
    let methods = module();
    let targets =
        [1, 2, 3, 4, 5, 6].map(|amount| methods.define(adding(&format!("add{amount}"), amount)).unwrap());
    let handlers =
        Handlers::on_miss(move |miss| CacheAnswer::Keep(targets[miss.key() as usize].address() as u64));
    for module in handlers.modules() {
        let mut b = Builder::new("f", unary());
        let results = b.cached_call(0, b.param(0), &unary(), &[b.param(0)]);
        b.ret(&results);
        let f = module.define(b.finish().unwrap()).unwrap();
        (0..18).map(|step| step % 6).for_each(|key| assert_eq!(call(&f, key), 2 * key + 1));
    }
}

#[test]
fn threads_never_get_another_key_s_value_nor_one_from_before_a_reset() {
    for reclaims in [false, true] {
        let version = Arc::new(AtomicU64::new(0));
        let current = Arc::clone(&version);
        let handlers =
            Handlers::on_miss(move |miss| CacheAnswer::Keep(current.load(SeqCst) << 8 | miss.key()));
        let f = load(&handlers.module(Config::new().with_reclamation(reclaims)), LOOKUP);
        let (cache, floor, is_over) = (f.inline_cache(3).unwrap(), AtomicU64::new(0), AtomicBool::new(false));
        std::thread::scope(|scope| {
            for stride in 1..4 {
                let (f, floor, is_over) = (&f, &floor, &is_over);
                scope.spawn(move || {
                    let thread = f.module().engine().thread();
                    for key in (0..6).step_by(stride).cycle().take_while(|_| !is_over.load(Relaxed)) {
                        let oldest = floor.load(SeqCst);
                        let value = unsafe { thread.enter(|| call(f, key)) }.unwrap();
                        assert!(value & 0xff == key && value as u64 >> 8 >= oldest, "{value:#x} for {key}");
                    }
                });
            }
            for next in 1..repetitions(20_000) as u64 {
                version.store(next, SeqCst);
                cache.reset();
                floor.store(next, SeqCst);
            }
            is_over.store(true, Relaxed);
        });
    }
}

#[test]
fn resets_level_off() {
    isolated(|| {
        // Without reclamation, a cache keeps each distinct first pair that it has had.
        for (reclaims, keys) in [(true, usize::MAX), (false, 10)] {
            let f = load(&hundredfold().module(tiering_at_once().with_reclamation(reclaims)), LOOKUP);
            let cache = f.inline_cache(3).unwrap();
            assert_levels_off(100_000, |cycle| {
                let key = (cycle % keys) as i64;
                assert_eq!(checked(&f, key), Ok(key * 100 + 3));
                cache.reset();
            });
        }
    });
}
