//! Guards, side exits and their links.

use std::cell::Cell;

use fettle::ir::{Builder, Convention, IntCondition, Position, SideExit, TrapCode, Type};
use fettle::{Config, ErrorKind, Escape, Tier, Tiering, When};

use super::*;
use crate::support::process::{assert_levels_off, heap_use, isolated, repetitions};

/// `x + 1` if `x` is below 10, and otherwise exit 7 with `x` and `x + 1`.
const GUARDED: &str = "
function @f(%x: i64) -> i64 {
    %next = add %x, 1
    %small = icmp slt %x, 10
    branch %small, passed, failed
failed:
    position 3:4
    exit 7(%x, %next) linkable
passed:
    return %next
}";

fn multiplying() -> Handlers {
    Handlers::on_exit(|_, exit| exit.results()[0].set(exit.values().iter().map(Cell::get).product()))
}

#[test]
fn a_failed_guard_returns_what_the_handler_gives_and_is_counted_across_tiers() {
    for f in multiplying().functions(GUARDED) {
        assert_eq!([1, 10, 9, 20, 30].map(|x| call(&f, x)), [2, 110, 10, 420, 930]);
        let exits: Vec<_> =
            f.exits().iter().map(|exit| (exit.id(), exit.count(), exit.types().to_vec())).collect();
        assert_eq!(exits, [(7, 3, vec![Type::I64; 2])]);
        assert!(f.exit(6).is_none() && f.exit(8).is_none());
    }
}

#[test]
fn the_handler_gets_every_type_zero_extended_and_can_give_several_results() {
    let text = "
        function @g(%context: context i64, %x: i64) fast -> (i8, f64, f32, i64) {
            %byte: i8 = trunc %x
            %half: i16 = trunc %x
            %word: i32 = trunc %x
            %double: f64 = sint_to_float %x
            %single = demote %double
            %pointer = int_to_ref %x
            exit 1(%byte, %half, %word, %double, %single, %pointer, i8 -2, f32 0.5)
        }
        function @f(%x: i64) -> i64 {
            %a, %b, %c, %d = call @g(0x1234, %x)
            %wide: i64 = sext %a
            %e = promote %c
            %sum = fadd %b, %e
            %whole: i64 = float_to_sint %sum
            %partial = add %wide, %whole
            %total = add %partial, %d
            return %total
        }";
    let handlers = Handlers::on_exit(|function, exit| {
        let floats = [(-1.0f64).to_bits(), (-1.0f32).to_bits().into()];
        let expected =
            [0xff, 0xffff, 0xffff_ffff, floats[0], floats[1], u64::MAX, 0xfe, 0.5f32.to_bits().into()];
        assert_eq!(exit.values().iter().map(Cell::get).collect::<Vec<_>>(), expected);
        assert_eq!((function.name(), exit.id(), exit.context().addr()), ("g", 1, 0x1234));
        let results = [0xffff_fffd, 20.0f64.to_bits(), 300.0f32.to_bits().into(), 4000];
        exit.results().iter().zip(results).for_each(|(result, bits)| result.set(bits));
    });
    handlers.functions(text).for_each(|f| assert_eq!([call(&f, -1), call(&f, -1), call(&f, -1)], [4317; 3]));
}

#[test]
fn stack_slots_are_valid_in_the_handler() {
    let text = "
        function @f(%x: i64) -> i64 {
            %slot = slot 8
            store %x, [%slot]
            exit 0(%slot)
        }";
    let handlers = Handlers::on_exit(|_, exit| {
        exit.results()[0].set(unsafe { (exit.values()[0].get() as *const u64).read() } + 1);
    });
    handlers.functions(text).for_each(|f| assert_eq!([call(&f, 4), call(&f, 5), call(&f, 6)], [5, 6, 7]));
}

#[test]
fn an_inlined_exit_returns_and_throws_to_its_caller() {
    let text = "
        function @g(%x: i64) -> i64 {
            inline always
            branch %x, failed, passed
        failed:
            exit 1(%x) linkable
        passed:
            return 5
        }
        function @f(%x: i64) -> i64 {
            personality fettle
            %result = invoke @g(%x) to done unwind pad
        done:
            %scaled = mul %result, 10
            return %scaled
        pad:
            %exception, %selector = landing_pad catch 9
            %tag, %payload = catch %exception
            return %payload
        }";
    let handlers = Handlers::on_exit(|function, exit| match (function.name(), exit.values()[0].get()) {
        ("g", 2) => unsafe { fettle::throw(9, 77) },
        (_, value) => exit.results()[0].set(value + 1),
    });
    let module = handlers.module(Config::new().with_tiering(Tiering::Opt));
    let (f, g) = (load(&module, text), module.function("g").unwrap());
    assert_eq!([0, 1, 2].map(|x| call(&f, x)), [50, 20, 77]);
    assert_eq!((g.tier(), g.exit(1).unwrap().count()), (None, 2));
    g.exit(1).unwrap().link(&module.define(adding("bridge", 100)).unwrap()).unwrap();
    assert_eq!(call(&f, 2), 1020);
}

#[test]
fn an_exit_that_nobody_handles_traps() {
    for f in Handlers::default().functions(GUARDED) {
        let Err(Escape::Trap(function, trap)) = checked(&f, 10) else { panic!() };
        assert_eq!((function, trap.code()), (f, TrapCode::NO_HANDLER));
        assert_eq!(trap.position(), Position { line: 3, column: 4 });
    }
}

#[test]
fn a_linked_exit_skips_the_handler_until_it_is_unlinked() {
    for f in multiplying().functions(GUARDED) {
        let text = "function @bridge(%a: i64, %b: i64) -> i64 {\n %sum = add %a, %b\n return %sum\n }";
        f.module().load("bridge.fet", fet(text)).unwrap();
        let (exit, bridge) = (f.exit(7).unwrap(), f.module().function("bridge").unwrap());
        assert_eq!(exit.link_signature(), *bridge.signature());
        exit.link(&bridge).unwrap();
        assert_eq!(
            ([10, 20, 30].map(|x| call(&f, x)), exit.count(), exit.target()),
            ([21, 41, 61], 0, Some(bridge))
        );
        exit.unlink();
        assert_eq!((call(&f, 10), exit.count(), exit.target()), (110, 1, None));
    }
}

#[test]
fn exits_that_are_linked_in_a_circle_take_no_stack() {
    let text = "
        function @f(%left: i64) -> i64 {
            %slot = slot 64
            store %left, [%slot] volatile
            %next = sub %left, 1
            branch %next, again, done
        again:
            exit 0(%next) linkable
        done:
            return 42
        }";
    for f in Handlers::default().functions(text) {
        f.exit(0).unwrap().link(&f).unwrap();
        assert_eq!(call(&f, 10 * repetitions(100_000) as i64), 42);
    }
}

#[test]
fn a_link_that_cannot_work_is_refused() {
    let module = multiplying().module(Config::new());
    let (f, plain) = (load(&module, GUARDED), "function @plain(%x: i64) -> i64 {\n exit 2(%x)\n }");
    module.load("plain.fet", fet(plain)).unwrap();
    let (exit, plain) = (f.exit(7).unwrap(), module.function("plain").unwrap());
    let stranger =
        module.engine().module(Default::default()).declare("stranger", exit.link_signature()).unwrap();
    let refusals = [
        (
            plain.exit(2).unwrap().link(&f),
            "exit 2 of function \"plain\" cannot be linked to \"f\": it was not built",
        ),
        (exit.link(&plain), "it needs the signature (i64, i64) -> i64, and that has (i64) -> i64"),
        (exit.link(&stranger), "neither in its module nor in one of the imports"),
    ];
    for (outcome, cause) in refusals {
        let error = outcome.unwrap_err();
        assert!(error.kind() == ErrorKind::Contract && error.to_string().contains(cause), "{error}");
    }
    assert_eq!(call(&f, 10), 110);
}

const LINKABLE: &str = "function @f(%x: i64) -> i64 {\n exit 0(%x) linkable\n }";

#[test]
fn an_exit_whose_target_was_removed_traps_and_cannot_be_linked_to_it_again() {
    for f in multiplying().functions(LINKABLE) {
        let (exit, target) = (f.exit(0).unwrap(), f.module().define(adding("target", 1)).unwrap());
        exit.link(&target).unwrap();
        assert_eq!(call(&f, 5), 6);
        target.remove();
        let Err(Escape::Trap(function, trap)) = checked(&f, 5) else { panic!() };
        assert_eq!((&function, trap.code()), (&target, TrapCode::NO_CODE));
        exit.unlink();
        assert_eq!((exit.link(&target).unwrap_err().kind(), call(&f, 5)), (ErrorKind::Removed, 5));
    }
}

#[test]
fn linking_again_and_again_levels_off() {
    isolated(|| {
        for reclaims in [false, true] {
            let f = load(&module_with(Config::new().with_reclamation(reclaims)), LINKABLE);
            let targets = ["even", "odd"].map(|name| f.module().define(adding(name, 1)).unwrap());
            let exit = f.exit(0).unwrap();
            assert_levels_off(100_000, |cycle| exit.link(&targets[cycle % 2]).unwrap());
        }
    });
}

#[test]
fn a_linkable_exit_with_stack_arguments_needs_the_fast_convention() {
    for (convention, is_possible) in [(Convention::C, false), (Convention::Fast, true)] {
        let mut b = Builder::new("f", unary().with_convention(convention));
        b.exit(SideExit::new(0, &[b.param(0); 20]).with_linkable(true));
        let outcome = module().define(b.finish().unwrap()).unwrap().compile(Tier::Fast, When::Now);
        assert_eq!(outcome.is_ok(), is_possible);
        assert!(outcome.err().is_none_or(|error| error.to_string().contains("cannot be honoured")));
    }
}

#[test]
fn a_passing_guard_is_one_compare_and_one_branch() {
    let guarded = counting_down(|b, left| {
        let limit = b.int(Type::I64, 1000);
        let values = [1, 2, 3, 4, 5, 6, 7, 8].map(|factor| b.int(Type::I64, factor));
        let values = values.map(|factor| b.mul(left, factor));
        for id in 0..2 {
            let is_small = b.icmp(IntCondition::Slt, left, limit);
            b.guard(is_small, SideExit::new(id, &values));
        }
    });
    let [plain, guarded] = [counting_down(|_, _| {}), guarded].map(|body| listing_of(&module(), &body));
    assert_eq!(first_loop(&guarded).len(), first_loop(&plain).len() + 2, "{guarded:#?}");
}

/// A function with this many guards, each with eight values. Guard `n` fails if the argument is `n`.
fn many_guards(count: u32) -> fettle::ir::Body {
    let mut b = Builder::new("f", unary());
    let mut values = [b.param(0); 8];
    for id in 0..count {
        let number = b.int(Type::I64, id.into());
        values[id as usize % 8] = b.add(values[(id as usize + 1) % 8], number);
        let differs = b.icmp(IntCondition::Ne, b.param(0), number);
        b.guard(differs, SideExit::new(id, &values));
    }
    b.ret(&values[..1]);
    b.finish().unwrap()
}

#[test]
fn ten_thousand_guards_take_linear_room_and_a_few_bytes_a_value() {
    isolated(|| {
        let handlers = Handlers::on_exit(|_, exit| exit.results()[0].set(exit.id().into()));
        for tier in [Tier::Fast, Tier::Opt] {
            let [few, many] = [1000, 10_000].map(|count| {
                let module = module_with(Config::new().with_host(Arc::new(handlers.clone())).with_workers(0));
                let f = module.define(many_guards(count)).unwrap();
                let (_, allocated) = heap_use(|| f.compile(tier, When::Now).unwrap());
                assert_eq!((f.tier(), call(&f, i64::from(count) - 1)), (Some(tier), i64::from(count) - 1));
                let code_bytes = module.engine().statistics().code_bytes();
                assert!(code_bytes < 12 * 8 * u64::from(count), "{code_bytes} bytes for {count} guards");
                allocated
            });
            assert!(many < 15 * few, "{tier:?}: {few} bytes were allocated, then {many}");
        }
    });
}

#[test]
fn a_handler_that_throws_leaks_nothing() {
    isolated(|| {
        let module = Handlers::on_exit(|_, _| unsafe { fettle::throw(1, 2) }).module(tiering_at_once());
        let f = load(&module, GUARDED);
        assert_levels_off(100_000, |_| {
            assert_eq!(checked(&f, 10), Err(Escape::Exception { tag: 1, payload: 2 }))
        });
    });
}

#[test]
fn floats_that_a_caller_keeps_in_saved_registers_survive_an_exit() {
    let count = 12;
    let lines = |line: &dyn Fn(usize) -> String| (0..count).map(line).collect::<Vec<_>>().join("\n");
    let floats = lines(&|n| format!("%i{n} = add %x, {n}\n%f{n}: f64 = sint_to_float %i{n}"));
    let sums = lines(&|n| format!("%s{} = fadd %s{n}, %f{n}", n + 1));
    let text = format!(
        "import @negate(i64) -> i64
        function @g(%x: i64) -> i64 {{
            inline never
            {floats}
            call @negate(%x)
            exit 0({})
        }}
        function @f(%y: i64) -> i64 {{
            %x = mul %y, 100
            {floats}
            %result = call @g(%y)
            %s0: f64 = sint_to_float %result
            {sums}
            %total: i64 = float_to_sint %s{count}
            return %total
        }}",
        lines(&|n| format!("%f{n}")).replace('\n', ", ")
    );
    let handlers = Handlers::on_exit(|_, exit| {
        exit.results()[0]
            .set(exit.values().iter().map(|value| f64::from_bits(value.get())).sum::<f64>() as u64);
    });
    for module in handlers.modules() {
        module.bind("negate", negate as *const u8).unwrap();
        let f = load(&module, &text);
        assert_eq!([call(&f, 1), call(&f, 1), call(&f, 1)], [12 + 66 + 1200 + 66; 3]);
    }
}
