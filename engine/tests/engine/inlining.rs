//! Optimised code holds copies of its callees, and nothing but speed shows it.

use fettle::ir::{Builder, Inlining, Position, TrapCode, Type};
use fettle::{Config, Data, ErrorKind, Escape, Function, Module, ModuleOptions, Tier, Tiering, When};

use crate::support::*;

fn optimizing(config: Config) -> Module {
    module_with(config.with_tiering(Tiering::Opt).with_compiler_checks(true))
}

fn trap_of(function: &Function, argument: i64) -> (String, TrapCode, Position) {
    let Err(Escape::Trap(culprit, trap)) = checked(function, argument) else { panic!("no trap") };
    (culprit.name().into(), trap.code(), trap.position())
}

#[test]
fn callees_that_never_ran_are_inlined_across_imports_unless_they_say_never() {
    let library = optimizing(Config::new());
    let leaf = library.define(adding("leaf", 1)).unwrap();
    let middle = library.define(calling("middle", &["leaf", "leaf"])).unwrap();
    let mut b = Builder::new("apart", unary());
    b.set_inlining(Inlining::Never);
    b.ret(&[b.param(0)]);
    let apart = library.define(b.finish().unwrap()).unwrap();

    let user = library.engine().module(ModuleOptions::new().with_import(&library));
    // The library's `leaf` is the one that `middle` means.
    let own_leaf = user.define(adding("leaf", 100)).unwrap();
    let caller = user.define(calling("caller", &["middle", "leaf", "apart"])).unwrap();
    assert_eq!(call(&caller, 0), 102);
    assert_eq!([leaf, middle, own_leaf].map(|callee| callee.tier()), [None; 3]);
    assert_eq!([caller.tier(), apart.tier()], [Some(Tier::Opt); 2]);
}

#[test]
fn the_optimiser_asks_the_host_for_nothing_and_leaves_another_engine_s_functions_alone() {
    let (asked, note) = Log::new();
    let body = move |function: &Function| {
        note(());
        Ok(adding(function.name(), 1))
    };
    let foreign = optimizing(Config::new());
    let far = foreign.define(adding("far", 10)).unwrap();
    let engine = optimizing(Hooks { body: Some(Box::new(body)), ..Hooks::default() }.config()).engine();
    let module = engine.module(ModuleOptions::new().with_import(&foreign));
    module.declare("lazy", unary()).unwrap();
    let incomplete = module.define(calling("incomplete", &["later"])).unwrap();
    let caller = module.define(calling("caller", &["lazy", "incomplete", "far"])).unwrap();
    caller.compile(Tier::Opt, When::Now).unwrap();
    assert_eq!((asked.take().len(), incomplete.error().is_none()), (0, true));
    module.bind("later", negate as _).unwrap();
    assert_eq!((call(&caller, 4), far.tier()), (5, Some(Tier::Opt)));
}

#[test]
fn a_trap_in_inlined_code_names_the_inlined_function() {
    let text = "
    function @divide(%x: i64) -> i64 {
        position 12:5
        %quotient = sdiv 100, %x
        return %quotient
    }
    function @middle(%x: i64) -> i64 {
        position 20:1
        %y = call @divide(%x)
        position 21:1
        %z = sdiv 1000, %y
        return %z
    }
    function @outer(%x: i64) -> i64 {
        %y = call @middle(%x)
        %less = sub %y, 10
        %z = sdiv 90, %less
        return %z
    }";
    let module = optimizing(Config::new());
    module.load("test.fet", fet(text)).unwrap();
    let outer = module.function("outer").unwrap();
    for (argument, name, line, column) in [(0, "divide", 12, 5), (101, "middle", 21, 1), (1, "outer", 0, 0)] {
        let expected = (name.into(), TrapCode::DIVISION_BY_ZERO, Position { line, column });
        assert_eq!(trap_of(&outer, argument), expected);
    }
    assert_eq!((checked(&outer, 2), module.engine().statistics().compiled_opt()), (Ok(9), 1));
}

#[test]
fn only_data_that_cannot_change_is_folded() {
    let module = optimizing(Config::new());
    module.define_data("fixed", &Data::new(40_i64.to_le_bytes())).unwrap();
    module.define_data("variable", &Data::new(1_i64.to_le_bytes()).with_writable(true)).unwrap();
    module.define_data("pointer", &Data::new([0; 8]).with_address(0, "variable", 0)).unwrap();
    let text = "
    import @fixed
    import @variable
    import @pointer
    function @f(%x: i64) -> i64 {
        %fixed: i64 = load [@fixed]
        %direct: i64 = load [@variable]
        %address: i64 = load [@pointer]
        %indirect: i64 = load [%address]
        %both = add %direct, %indirect
        %sum = add %fixed, %both
        return %sum
    }";
    module.load("test.fet", fet(text)).unwrap();
    assert_eq!(call_named(&module, "f", 0), 42);
    unsafe { *module.lookup("variable").unwrap().cast::<i64>().cast_mut() = 5 };
    assert_eq!(call_named(&module, "f", 0), 50);
}

#[test]
fn removing_an_inlined_function_withdraws_its_copies() {
    for tiering in [Tiering::Opt, Tiering::Auto] {
        let module = module_with(Config::new().with_tiering(tiering).with_workers(0).with_hot_calls(2));
        let mut b = Builder::new("leaf", unary());
        let seven = b.int(Type::I64, 7);
        b.ret(&[seven]);
        let leaf = module.define(b.finish().unwrap()).unwrap();
        module.define(calling("middle", &["leaf"])).unwrap().compile(Tier::Fast, When::Now).unwrap();
        let outer = module.define(calling("outer", &["middle"])).unwrap();
        assert_eq!([0; 5].map(|x| call(&outer, x)), [7; 5]);
        assert_eq!(outer.tier(), Some(Tier::Opt));

        leaf.remove();
        assert_eq!(outer.tier(), (tiering == Tiering::Auto).then_some(Tier::Fast));
        for _ in 0..5 {
            assert_eq!(trap_of(&outer, 0), ("leaf".into(), TrapCode::NO_CODE, Position::default()));
        }
        assert_eq!((outer.tier(), leaf.error().unwrap().kind()), (Some(Tier::Opt), ErrorKind::Removed));
    }
}

#[test]
fn user_data_is_released_once_the_last_copy_is_gone() {
    let (released, note) = Log::new();
    let library = optimizing(Hooks { release: Some(Box::new(note)), ..Hooks::default() }.config());
    let leaf = library.define(adding("leaf", 1)).unwrap();
    leaf.set_user_data(7);
    let user = library.engine().module(ModuleOptions::new().with_import(&library));
    let [near, far] = [&library, &user].map(|module| module.define(calling("caller", &["leaf"])).unwrap());
    assert_eq!([call(&near, 1), call(&far, 2)], [2, 3]);
    leaf.remove();
    near.remove();
    assert_eq!(released.take(), []);
    drop((far, user));
    assert_eq!(released.take(), [7]);
    let statistics = library.engine().statistics();
    assert_eq!([statistics.live_ir_bytes(), statistics.live_code_bytes()], [0, 0]);
}

#[test]
fn a_removal_that_races_with_the_optimiser_leaves_no_copy() {
    for _ in 0..100 {
        let module = optimizing(Config::new());
        let leaf = module.define(adding("leaf", 1)).unwrap();
        let caller = module.define(calling("caller", &["leaf"; 4])).unwrap();
        caller.compile(Tier::Fast, When::Now).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| caller.compile(Tier::Opt, When::Now).unwrap());
            std::thread::yield_now();
            leaf.remove();
        });
        assert_eq!(trap_of(&caller, 0).1, TrapCode::NO_CODE);
    }
}

#[test]
fn clones_and_specialisations_can_be_defined() {
    let (module, body) = (module(), adding("original", 3));
    assert_eq!(call(&module.define(body.clone_as("copy")).unwrap(), 4), 7);
    let fixed = module.define(body.specialize("fixed", &[(0, 39)]).unwrap()).unwrap();
    assert_eq!(unsafe { fixed.cast::<extern "C-unwind" fn() -> i64>()() }, 42);
}

#[test]
fn names_mean_the_same_in_a_function_and_in_its_copies() {
    let module = optimizing(Config::new());
    let apart = |amount| {
        let mut b = Builder::new("apart", unary());
        b.set_inlining(Inlining::Never);
        let amount = b.int(Type::I64, amount);
        b.ret(&[amount]);
        module.define(b.finish().unwrap()).unwrap()
    };
    let (old, middle) = (apart(1), module.define(calling("middle", &["apart"])).unwrap());
    let early = module.define(calling("early", &["middle"])).unwrap();
    early.compile(Tier::Opt, When::Now).unwrap();
    old.set_fallback(Some(negate as _)).unwrap();
    old.remove();
    apart(2);
    let late = module.define(calling("late", &["middle"])).unwrap();
    assert_eq!([&middle, &early, &late].map(|function| call(function, 5)), [-5; 3]);
}
