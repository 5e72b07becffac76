//! Check points, and the functions that are inlined behind one.

use std::sync::Barrier;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use fettle::ir::Builder;
use fettle::{Data, ErrorKind, ModuleOptions, Tier, When};

use super::*;
use crate::support::process::{assert_levels_off, isolated};

/// `x` while `fact` holds, and then `-x`.
const DEPENDENT: &str = "
import @fact
function @f(%x: i64) -> i64 {
    assume @fact, valid, invalid
valid:
    return %x
cold invalid:
    %negated = neg %x
    return %negated
}";

#[test]
fn invalidation_diverts_code_that_exists_and_code_that_comes_later() {
    for module in Handlers::default().modules() {
        let (fact, f) = (module.assumption("fact").unwrap(), load(&module, DEPENDENT));
        assert_eq!((fact.is_valid(), [1, 2, 3].map(|x| call(&f, x))), (true, [1, 2, 3]));
        module.assumption("fact").unwrap().invalidate().unwrap();
        fact.invalidate().unwrap();
        let later = load(&module.engine().module(ModuleOptions::new().with_import(&module)), DEPENDENT);
        assert_eq!(
            (fact.is_valid(), call(&f, 4), [5, 6, 7].map(|x| call(&later, x))),
            (false, -4, [-5, -6, -7])
        );
    }
}

#[test]
fn a_running_loop_is_diverted_from_another_thread() {
    let text = "
        import @fact
        import @turns
        function @f(%x: i64) -> i64 {
            jump loop(%x)
        loop(%count: i64):
            assume @fact, turn, invalid
        turn:
            %next = add %count, 1
            atomic_store %next, [@turns] relaxed
            ; Or else a hundred turns that are over could still wait in the core's store buffer.
            fence seq_cst
            jump loop(%next)
        cold invalid:
            return %count
        }";
    for module in Handlers::default().modules() {
        let (fact, turns) = (module.assumption("fact").unwrap(), AtomicI64::new(0));
        module.bind("turns", turns.as_ptr().cast()).unwrap();
        let f = load(&module, text);
        std::thread::scope(|scope| {
            let running = scope.spawn(|| call(&f, 0));
            while turns.load(Relaxed) < 1000 {
                std::thread::yield_now();
            }
            fact.invalidate().unwrap();
            std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
            let (seen, last) = (turns.load(Relaxed), running.join().unwrap());
            // Only a turn that had passed its check point may still end.
            assert!(last <= seen + 2, "{seen} turns at the invalidation, and {last} in the end");
        });
    }
}

#[test]
fn a_check_point_is_one_no_op_wherever_it_lies() {
    let with_check_points = |count| {
        counting_down(|b, left| {
            let (invalid, start) = (b.block(), b.current_block());
            b.switch_to(invalid);
            b.ret(&[left]);
            b.switch_to(start);
            (0..count).for_each(|_| b.assume("fact", invalid));
        })
    };
    let [plain, checked] =
        [counting_down(|_, _| {}), with_check_points(8)].map(|body| listing_of(&module(), &body));
    let turn = first_loop(&checked);
    assert_eq!(turn.len(), first_loop(&plain).len() + 8, "{checked:#?}");
    assert_eq!(turn.iter().filter(|line| line.contains("nop") && line.contains("assume")).count(), 8);
}

#[test]
fn check_points_at_every_alignment_jump_forwards_and_backwards() {
    for module in Handlers::default().modules() {
        let mut b = Builder::new("f", unary());
        let facts: Vec<_> = (0..64).map(|index| module.assumption(format!("fact{index}")).unwrap()).collect();
        for (index, fact) in (0..).zip(&facts) {
            let invalid = b.block();
            b.assume(fact.name(), invalid);
            // A check point in cold code may follow its target.
            let valid = b.current_block();
            if index == 32 {
                b.set_cold(valid);
            }
            b.switch_to(invalid);
            let index = b.int(ir::Type::I64, index);
            b.ret(&[index]);
            b.switch_to(valid);
        }
        b.ret(&[b.param(0)]);
        let f = module.define(b.finish().unwrap()).unwrap();
        assert_eq!(call(&f, -1), -1);
        for (index, fact) in facts.iter().enumerate().rev() {
            fact.invalidate().unwrap();
            assert_eq!(call(&f, -1), index as i64);
        }
    }
}

#[test]
fn an_invalidation_that_races_with_a_compilation_is_not_lost() {
    let engine = module_with(Config::new()).engine();
    for round in 0..300 {
        let module = engine.module(ModuleOptions::new());
        let (fact, f, start) =
            (module.assumption("fact").unwrap(), load(&module, DEPENDENT), Barrier::new(2));
        std::thread::scope(|scope| {
            scope.spawn(|| (start.wait(), f.compile([Tier::Fast, Tier::Opt][round % 2], When::Now).unwrap()));
            start.wait();
            (0..round * 50).for_each(|_| std::hint::spin_loop());
            fact.invalidate().unwrap();
        });
        assert_eq!(call(&f, 1), -1);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn each_side_of_a_fork_has_its_own_assumptions() {
    isolated(|| {
        let module = module();
        let (fact, f) = (module.assumption("fact").unwrap(), load(&module, DEPENDENT));
        assert_eq!(call(&f, 1), 1);
        let child = os::fork(|| {
            fact.invalidate().unwrap();
            assert_eq!(call(&f, 1), -1);
        });
        assert!(os::wait(child).success());
        assert_eq!(call(&f, 1), 1);
    });
}

#[test]
fn a_removed_assumption_frees_its_name_and_its_memory() {
    isolated(|| {
        let module = module();
        assert_levels_off(20_000, |_| {
            let (fact, f) = (module.assumption("fact").unwrap(), module.define(dependent()).unwrap());
            assert_eq!(call(&f, 1), 1);
            fact.remove();
            fact.invalidate().unwrap();
            assert_eq!(call(&f, 1), 0);
            f.remove();
        });
    });
}

#[test]
fn a_body_and_its_entries_keep_their_assumption_when_its_name_is_reused() {
    for (is_named_first, is_compiled) in [(true, false), (true, true), (false, true)] {
        for module in Handlers::default().modules() {
            let early = is_named_first.then(|| module.assumption("fact").unwrap());
            let f = module.define(dependent()).unwrap();
            let fact = early.unwrap_or_else(|| module.assumption("fact").unwrap());
            if is_compiled {
                assert_eq!(call(&f, 7), 7);
            }
            fact.invalidate().unwrap();
            fact.remove();
            let before_reuse = f.define_entry(1, "before").unwrap();
            assert_eq!(call(&before_reuse, 7), 0);

            assert!(module.assumption("fact").unwrap().is_valid());
            let after_reuse = f.define_entry(1, "after").unwrap();
            assert_eq!([call(&f, 7), call(&after_reuse, 7)], [0, 0]);
        }
    }
}

#[test]
fn a_body_from_text_keeps_its_assumption_too() {
    for module in Handlers::default().modules() {
        let (fact, f) = (module.assumption("fact").unwrap(), load(&module, DEPENDENT));
        fact.invalidate().unwrap();
        fact.remove();
        module.assumption("fact").unwrap();
        assert_eq!(call(&f, 7), -7);
    }
}

#[test]
fn an_assumption_has_no_address() {
    let module = module();
    module.assumption("fact").unwrap();
    assert_eq!(module.lookup("fact"), None);
    let text = "import @fact\nfunction @f() {\n store i8 0, [@fact]\n return\n }";
    let outcomes = [
        module.define(calling("g", &["fact"])).unwrap().compile(Tier::Fast, When::Now),
        load(&module, text).compile(Tier::Opt, When::Now),
        module.define_data("data", &Data::zeroed(8).with_address(0, "fact", 0)),
    ];
    for error in outcomes.map(Result::unwrap_err) {
        assert!(error.to_string().contains("\"fact\" is an assumption, and has no address"), "{error}");
    }
}

/// `x` while `fact` holds, and then 0. Entry 1 does the same.
fn dependent() -> ir::Body {
    let mut b = Builder::new("f", unary());
    let (start, invalid) = (b.block(), b.block());
    let (entered, _) = b.entry(1, &[]);
    b.jump(start);
    b.switch_to(entered);
    b.jump(start);
    b.switch_to(start);
    b.assume("fact", invalid);
    b.ret(&[b.param(0)]);
    b.switch_to(invalid);
    let zero = b.int(ir::Type::I64, 0);
    b.ret(&[zero]);
    b.finish().unwrap()
}

#[test]
fn what_is_no_assumption_of_this_engine_is_refused() {
    let (module, foreign) = (module(), module());
    module.bind("fact", std::ptr::null()).unwrap();
    assert_eq!(module.assumption("fact").unwrap_err().kind(), ErrorKind::Duplicate);
    foreign.assumption("fact").unwrap();
    let importer = module.engine().module(ModuleOptions::new().with_import(&foreign));
    for (module, cause) in
        [(module, "\"fact\" is assumed, and is no assumption"), (importer, "another engine")]
    {
        let error = module.define(dependent()).unwrap().compile(Tier::Fast, When::Now).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_replacement_reaches_a_loop_that_has_inlined_the_old_body() {
    let text = "
        import @g(i64) -> i64
        import @turns
        function @f(%x: i64) -> i64 {
            jump loop
        loop:
            atomic_store i64 1, [@turns] relaxed
            %result = call @g(%x)
            branch %result, done, loop
        done:
            return %result
        }";
    for patches in [true, false] {
        let module = module_with(Config::new().with_tiering(Tiering::Opt).with_code_patching(patches));
        let (g, turns) = (module.declare_replaceable("g", unary()).unwrap(), AtomicI64::new(0));
        g.define(adding("g", 0)).unwrap();
        module.bind("turns", turns.as_ptr().cast()).unwrap();
        let f = load(&module, text);
        std::thread::scope(|scope| {
            let running = scope.spawn(|| call(&f, 0));
            while turns.load(Relaxed) == 0 {
                std::thread::yield_now();
            }
            assert_eq!(g.tier(), None, "the callee is inlined, and so has no code of its own");
            g.replace(adding("g", 5)).unwrap();
            assert_eq!(running.join().unwrap(), 5);
        });
        // The caller is compiled again, with a copy of each new body for as long as that pays.
        for amount in 6..30 {
            g.replace(adding("g", amount)).unwrap();
            assert_eq!((call(&f, 0), g.tier().is_none()), (amount, amount < 13));
        }
    }
}

#[test]
fn a_replacement_reaches_a_copy_within_a_copy() {
    let module = module_with(Config::new().with_tiering(Tiering::Opt).with_compiler_checks(true));
    let inner = module.declare_replaceable("inner", unary()).unwrap();
    inner.define(adding("inner", 1)).unwrap();
    let middle = module.define(calling("middle", &["inner", "inner"])).unwrap();
    let outer = module.define(calling("outer", &["middle"])).unwrap();
    assert_eq!((call(&outer, 0), middle.tier(), inner.tier()), (2, None, None));
    inner.replace(adding("inner", 10)).unwrap();
    assert_eq!((call(&outer, 0), middle.tier(), inner.tier()), (20, None, None));
}
