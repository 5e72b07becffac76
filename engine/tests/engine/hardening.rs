//! Hardened code where it meets the host. The random comparison runs under each hardening too.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use fettle::ir::Builder;
use fettle::{Config, Engine, ErrorKind, Function, Hardening, Module, Tier, Tiering};
use fettle_codegen::Architecture;

use crate::support::*;

pub fn hardened(hardenings: &[Hardening]) -> Config {
    hardenings.iter().fold(tiering_at_once(), |config, &hardening| config.with_hardening(hardening, true))
}

/// Each hardening that this machine has, alone and with `sls`.
pub fn combinations() -> impl Iterator<Item = Vec<Hardening>> {
    let own = Hardening::ALL.iter().filter(|hardening| hardening.exists_on(Architecture::host().unwrap()));
    own.flat_map(|&hardening| [vec![hardening], vec![hardening, Hardening::Sls]])
}

/// Calls `first` and then tail-calls `second`, both through memory.
fn calls_indirectly(module: &Module, first: Unary, second: Unary) -> Function {
    module.bind("first", first as _).unwrap();
    module.bind("second", second as _).unwrap();
    let text = "
    import @first
    import @second
    data @callees writable { i64 @first, i64 @second }
    function @f(%x: i64) -> i64 {
        %first: i64 = load [@callees]
        %y = call %first(%x) as (i64) -> i64
        %second: i64 = load [@callees + 8]
        tail_call %second(%y) as (i64) -> i64
    }";
    module.load("test.fet", fet(text)).unwrap();
    module.function("f").unwrap()
}

/// Gives its own return address.
fn leaf(module: &Module) -> Function {
    let mut b = Builder::new("leaf", unary());
    let address = b.return_address();
    b.ret(&[address]);
    module.define(b.finish().unwrap()).unwrap()
}

#[test]
fn a_hardening_that_cannot_work_is_refused_with_the_reason() {
    let refusal = |config| {
        let error = Engine::new(config).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        error.to_string()
    };
    let host = Architecture::host().unwrap();
    for &foreign in Hardening::ALL.iter().filter(|hardening| !hardening.exists_on(host)) {
        assert_eq!(
            refusal(hardened(&[foreign])),
            format!("the hardening `{foreign}` does not exist on {host}")
        );
        Engine::new(hardened(&[foreign]).with_hardening(foreign, false)).unwrap();
    }
    let reason = if host == Architecture::Aarch64 { "does not exist" } else { "shadow stack" };
    assert!(refusal(hardened(&[Hardening::Retpoline, Hardening::Cet])).contains(reason));
    assert!(refusal(Config::new().with_retpoline_thunk(negate as _)).contains("needs the hardening"));
    assert!(refusal(Config::new().with_retpoline_thunk(std::ptr::null())).contains("null"));
}

#[test]
fn exceptions_cross_hardened_frames_and_thunks() {
    extern "C-unwind" fn panics(x: i64) -> i64 {
        resume_unwind(Box::new(x))
    }
    let in_each_tier = |hardenings: Vec<_>| [(hardenings.clone(), Tiering::Auto), (hardenings, Tiering::Opt)];
    for (hardenings, tiering) in combinations().flat_map(in_each_tier) {
        let module = || module_with(hardened(&hardenings).with_tiering(tiering));
        let function = |first, second| calls_indirectly(&module(), first, second);
        for (first, second, payload) in [(panics as Unary, negate as Unary, 5), (negate, panics, -5)] {
            let function = function(first, second);
            let panic = catch_unwind(AssertUnwindSafe(|| call(&function, 5))).unwrap_err();
            assert_eq!(panic.downcast_ref::<i64>(), Some(&payload), "{hardenings:?}");
        }
        let function = function(native::leaver("throw_integer"), negate);
        assert_eq!(native::caller("catch_integer")(function.address(), 5), 5, "{hardenings:?}");
    }
}

#[test]
fn an_exception_crosses_both_frames_of_a_hot_loop_and_runs_its_cleanup_once() {
    let text = "
    import @leave(i64) -> i64
    data @cleanups writable { i64 0 }
    function @f(%x: i64) -> i64 {
        personality fettle
        jump loop(10)
    loop(%left: i64):
        %next = sub %left, 1
        branch %next, loop(%next), last
    last:
        %result = invoke @leave(%x) to done unwind pad
    done:
        return %result
    pad:
        %exception, %selector = landing_pad cleanup
        atomic_rmw add %x, [@cleanups] relaxed
        resume %exception
    }";
    for hardenings in combinations().chain([Vec::new()]) {
        let module = module_with(hardened(&hardenings));
        module.bind("leave", native::address("throw_integer")).unwrap();
        module.load("test.fet", fet(text)).unwrap();
        let function = module.function("f").unwrap();
        // The second call leaves fast code at its entry.
        for round in 1..=2 {
            assert_eq!(native::caller("keeps_sentinels")(function.address(), 5), 1, "{hardenings:?}");
            assert_eq!(native::leaver("take_destructor_count")(0), 1);
            assert_eq!(unsafe { *module.lookup("cleanups").unwrap().cast::<i64>() }, 5 * round);
        }
        let statistics = module.engine().statistics();
        assert_eq!((statistics.compiled_loops(), statistics.compiled_opt()), (1, 1));
    }
}

#[test]
fn hardened_functions_and_loops_move_up() {
    let text = "
    import @negate
    data @callee writable { i64 @negate }
    function @f(%n: i64) -> i64 {
        jump loop(%n, 1)
    loop(%left: i64, %sign: i64):
        %callee: i64 = load [@callee]
        %flipped = call %callee(%sign) as (i64) -> i64
        %next = sub %left, 1
        branch %next, loop(%next, %flipped), done
    done:
        return %flipped
    }";
    for hardenings in combinations() {
        let module = module_with(hardened(&hardenings).with_workers(0).with_hot_turns(5));
        module.bind("negate", negate as _).unwrap();
        module.load("test.fet", fet(text)).unwrap();
        assert_eq!([101, 100].map(|n| call_named(&module, "f", n)), [-1, 1], "{hardenings:?}");
        assert_eq!(module.function("f").unwrap().tier(), Some(Tier::Opt));
        assert_eq!(module.engine().statistics().compiled_loops(), 1);
    }
}

#[test]
fn a_return_address_is_a_plain_address() {
    for hardenings in combinations() {
        let module = module_with(hardened(&hardenings));
        leaf(&module);
        let caller = module.define(calling("caller", &["leaf"])).unwrap();
        assert!((call(&caller, 0) as usize).abs_diff(caller.address().addr()) < 1 << 30, "{hardenings:?}");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn indirect_calls_and_tail_calls_go_through_the_host_s_thunk() {
    use std::sync::atomic::{AtomicU64, Ordering};

    static USES: AtomicU64 = AtomicU64::new(0);
    #[unsafe(naked)]
    unsafe extern "C" fn thunk() {
        std::arch::naked_asm!("lock inc qword ptr [rip + {}]", "jmp r11", sym USES)
    }
    let module = module_with(hardened(&[Hardening::Retpoline]).with_retpoline_thunk(thunk as _));
    assert_eq!(call(&calls_indirectly(&module, negate, negate), 5), 5);
    assert_eq!(USES.load(Ordering::Relaxed), 2);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn stubs_are_hardened_with_the_functions() {
    let starts_with_endbr64 = |hardenings| {
        let leaf = leaf(&module_with(hardened(hardenings)));
        [0xf3, 0x0f, 0x1e, 0xfa] == unsafe { *leaf.address().cast::<[u8; 4]>() }
    };
    assert!(starts_with_endbr64(&[Hardening::Cet]) && !starts_with_endbr64(&[]));
}

#[cfg(target_arch = "aarch64")]
#[test]
fn a_branch_to_an_unmarked_place_faults_where_the_cpu_enforces_markers() {
    use std::os::unix::process::ExitStatusExt;

    extern "C-unwind" fn exit(_: i64) -> i64 {
        unsafe { libc::_exit(0) }
    }
    process::isolated(|| {
        for bti in [true, false] {
            let module = module_with(Config::new().with_hardening(Hardening::Bti, bti));
            leaf(&module);
            module.bind("exit", exit as _).unwrap();
            // Entered just after its first call with 0 for that result, it exits.
            let text = "
            import @leaf(i64) -> i64
            import @exit(i64) -> i64
            function @f(%x: i64) -> i64 {
                %inside = call @leaf(%x)
                branch %inside, done, exits
            exits:
                %never = call @exit(0)
                unreachable
            done:
                return %inside
            }";
            module.load("test.fet", fet(text)).unwrap();
            let inside: Unary = unsafe { std::mem::transmute(call_named(&module, "f", 0) as *const u8) };
            let status = os::wait(os::fork(|| _ = inside(0)));
            let faults = bti && std::arch::is_aarch64_feature_detected!("bti");
            assert_eq!((status.signal(), status.success()), (faults.then_some(libc::SIGILL), !faults));
        }
    });
}
