//! A function's life: declaration, body, first call, failure and removal.

use std::sync::Barrier;

use fettle::ir::{Builder, Convention, Signature, TrapCode, Type};
use fettle::{
    Config, Engine, Error, ErrorKind, Escape, Event, Feature, Function, Module, ModuleOptions, Tier, Tiering,
    When,
};

use crate::support::*;

fn assert_no_code(function: &Function, culprit: &Function, kind: ErrorKind) {
    let Err(Escape::Trap(trapped, trap)) = checked(function, 0) else { panic!("the call did not trap") };
    assert_eq!((&trapped, trap.code()), (culprit, TrapCode::NO_CODE));
    assert_eq!(culprit.error().unwrap().kind(), kind);
}

#[test]
fn handles_can_be_shared_between_threads() {
    fn is_shareable<T: Clone + Send + Sync>() {}
    is_shareable::<(Engine, Module, Function, Error, Config, ModuleOptions)>();
}

#[test]
fn a_function_has_one_address_and_is_compiled_at_its_first_call() {
    let module = module_with(Config::new().with_tiering(Tiering::Fast));
    let function = module.declare("f", unary()).unwrap();
    let address = function.address();
    function.define(adding("f", 1)).unwrap();
    assert_eq!(function.tier(), None);
    assert!(module.engine().statistics().live_ir_bytes() > 0);

    assert_eq!([call(&function, 1), call(&function, 2)], [2, 3]);
    assert_eq!((function.tier(), function.address()), (Some(Tier::Fast), address));
    assert_eq!((module.lookup("f"), module.function("f")), (Some(address), Some(function)));
    let statistics = module.engine().statistics();
    assert_eq!([statistics.functions(), statistics.compiled_fast(), statistics.ir_instructions()], [1, 1, 2]);
    assert_eq!((statistics.live_ir_bytes(), statistics.live_code_bytes()), (0, statistics.code_bytes()));
}

#[test]
fn call_sites_are_patched_when_their_callee_is_compiled() {
    // Alone in its process, the engine can sync cores, and so patch, once a worker has started.
    process::isolated(|| {
        let module = module();
        let caller = module.define(calling("caller", &["callee"; 3])).unwrap();
        module.define(adding("callee", 2)).unwrap();
        fettle_runtime::enable_core_sync();
        assert_eq!([call(&caller, 0), call(&caller, 1)], [6, 7]);
        assert_eq!(module.engine().statistics().patched_call_sites(), 3);
    });
}

#[test]
fn the_host_supplies_only_the_bodies_that_are_called() {
    let (asked, log) = Log::new();
    let body = move |function: &Function| {
        log((function.name().to_owned(), std::thread::current().id()));
        Ok(adding(function.name(), function.user_data() as i64))
    };
    let module = Hooks { body: Some(Box::new(body)), ..Hooks::default() }.module();
    let [_, called] = ["idle", "called"].map(|name| module.declare(name, unary()).unwrap());
    called.set_user_data(40);
    assert_eq!([call(&called, 2), call(&called, 3)], [42, 43]);
    assert_eq!(asked.take(), [("called".to_owned(), std::thread::current().id())]);
}

#[test]
fn threads_that_race_to_a_first_call_compile_it_once() {
    let module = Hooks { body: Some(Box::new(|f| Ok(adding(f.name(), 1)))), ..Hooks::default() }.module();
    let functions: Vec<_> = (0..300).map(|i| module.declare(format!("f{i}"), unary()).unwrap()).collect();
    let start = Barrier::new(4);
    let race = || {
        for function in &functions {
            start.wait();
            assert_eq!(call(function, 1), 2);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(race))));
    assert_eq!(module.engine().statistics().compiled_fast(), 300);
}

#[test]
fn names_and_bodies_are_defined_once() {
    let module = module_with(Config::new().with_tiering(Tiering::Fast));
    let function = module.define(adding("f", 1)).unwrap();
    let errors = [
        module.declare("f", unary()).unwrap_err(),
        module.define(adding("f", 2)).unwrap_err(),
        module.bind("f", negate as _).unwrap_err(),
        function.define(adding("f", 3)).unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::Duplicate; 4]);
    assert_eq!(call(&function, 0), 1);
    assert_eq!(module.engine().statistics().live_ir_bytes(), 0);

    let other = module.declare("g", Signature::new(&[], &[])).unwrap();
    assert_eq!(other.define(adding("g", 1)).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_call_that_cannot_be_compiled_traps_and_the_next_tries_again() {
    let module = module();
    let caller = module.define(calling("caller", &["callee"])).unwrap();
    assert_no_code(&caller, &caller, ErrorKind::Undefined);
    assert_eq!(
        checked(&caller, 0).unwrap_err().to_string(),
        r#"undefined symbol "callee" in function "caller""#
    );

    let callee = module.declare("callee", unary()).unwrap();
    assert_no_code(&caller, &callee, ErrorKind::NoBody);
    assert!(caller.error().is_none());

    callee.define(calling("callee", &["missing"])).unwrap();
    assert_eq!(callee.compile(Tier::Fast, When::Now).unwrap_err().kind(), ErrorKind::Undefined);
    callee.define(adding("callee", 5)).unwrap();
    assert_eq!(checked(&caller, 1), Ok(6));
    assert_eq!(module.engine().statistics().failures(), 4);
}

#[test]
fn a_call_in_the_wrong_convention_is_refused() {
    let module = module();
    module.declare("callee", unary().with_convention(Convention::Fast)).unwrap();
    let error = module.define(calling("f", &["callee"])).unwrap().compile(Tier::Fast, When::Now).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"in function "f": "callee" has the convention `fast`, and is called with `c`"#
    );
}

#[test]
fn a_fallback_takes_calls_until_there_is_a_body() {
    let (events, log) = Log::new();
    let event = move |function: &Function, event| log((function.name().to_owned(), event == Event::Failed));
    let module = Hooks { event: Some(Box::new(event)), ..Hooks::default() }.module();
    let function = module.declare("f", unary()).unwrap();
    function.set_fallback(Some(negate as _)).unwrap();
    let caller = module.define(calling("caller", &["f"])).unwrap();
    assert_eq!([call(&caller, 1), call(&caller, 2), call(&function, 3)], [-1, -2, -3]);
    assert_eq!(function.error().unwrap().kind(), ErrorKind::Host);

    function.define(adding("f", 10)).unwrap();
    assert_eq!([call(&caller, 1), call(&function, 2)], [11, 12]);
    let expected = [("caller", false), ("f", true), ("f", false)];
    assert_eq!(events.take(), expected.map(|(name, failed)| (name.to_owned(), failed)));
}

#[test]
fn a_fallback_can_be_changed_and_withdrawn() {
    let module = module();
    let (function, other) = (module.declare("f", unary()).unwrap(), module.define(adding("g", 1)).unwrap());
    for (fallback, expected) in [(negate as *const u8, -5), (other.address(), 6)] {
        function.set_fallback(Some(fallback)).unwrap();
        assert_eq!(call(&function, 5), expected);
    }
    function.set_fallback(None).unwrap();
    assert_no_code(&function, &function, ErrorKind::NoBody);
}

#[test]
fn removal_frees_the_name_and_never_leaves_a_caller_dangling() {
    let (released, release) = Log::new();
    let module = Hooks { release: Some(Box::new(release)), ..Hooks::default() }.module();
    let callee = module.define(adding("callee", 1)).unwrap();
    let caller = module.define(calling("caller", &["callee"])).unwrap();
    callee.set_user_data(7);
    caller.set_user_data(8);
    assert_eq!(call(&caller, 0), 1);

    callee.remove();
    callee.remove();
    assert_eq!(released.take(), [7]);
    let successor = module.define(adding("callee", 2)).unwrap();
    assert_eq!(call(&successor, 0), 2);
    assert_no_code(&caller, &callee, ErrorKind::Removed);
    assert_eq!(callee.define(adding("callee", 3)).unwrap_err().kind(), ErrorKind::Removed);
    assert_eq!(module.functions(), [successor.clone(), caller.clone()]);

    drop((module, callee, caller, successor));
    assert_eq!(released.take(), [8]);
}

#[test]
fn the_choice_of_cpu_features_changes_no_result() {
    let without_each = Feature::ALL.iter().map(|&feature| Config::new().with_feature(feature, false));
    // Features of other architectures, and those that this CPU lacks, must stay off.
    let with_all =
        Feature::ALL.iter().fold(Config::new(), |config, &feature| config.with_feature(feature, true));
    for config in without_each.chain([Config::new().with_baseline_cpu(), with_all]) {
        let mut b = Builder::new("f", unary());
        let x = b.param(0);
        let (ones, leading, trailing) = (b.popcount(x), b.clz(x), b.ctz(x));
        let (float, half) = (b.sint_to_float(Type::F64, leading), b.f64(0.5));
        let fused = b.fma(float, half, half);
        let floor = b.floor(fused);
        let (whole, shifted) = (b.float_to_sint(Type::I64, floor), b.shl(ones, trailing));
        let sum = b.add(whole, shifted);
        b.ret(&[sum]);
        assert_eq!(call(&module_with(config).define(b.finish().unwrap()).unwrap(), 0xf0), 28 + 64);
    }
}

#[test]
fn a_first_call_leaves_errno_alone() {
    let body = |function: &Function| {
        os::set_errno(libc::EIO);
        Ok(adding(function.name(), 0))
    };
    let function =
        Hooks { body: Some(Box::new(body)), ..Hooks::default() }.module().declare("f", unary()).unwrap();
    os::set_errno(libc::EDOM);
    call(&function, 0);
    assert_eq!(os::errno(), libc::EDOM);
}
