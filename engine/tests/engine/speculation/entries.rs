//! Extra entries.

use fettle::ir::{Builder, IntCondition, SideExit, Type};
use fettle::{ErrorKind, Tier};

use super::*;

type Entered = extern "C-unwind" fn(i64, i64, f64) -> i64;

/// Sums the numbers below `n` in a float, and leaves by exit 0 at 1,000. Entry 5 joins the loop with any state.
fn summing() -> ir::Body {
    let mut b = Builder::new("f", unary());
    let (index, sum) = (b.variable(Type::I64), b.variable(Type::F64));
    let (header, turn, done) = (b.block(), b.block(), b.block());
    let (entered, state) = b.entry(5, &[Type::I64, Type::F64]);
    b.jump(header);

    b.switch_to(entered);
    b.set(index, state[0]);
    b.set(sum, state[1]);
    b.jump(header);

    b.switch_to(header);
    let (i, total) = (b.get(index), b.get(sum));
    let more = b.icmp(IntCondition::Slt, i, b.param(0));
    b.branch(more, turn, done);

    b.switch_to(turn);
    let (one, limit) = (b.int(Type::I64, 1), b.int(Type::I64, 1000));
    let is_small = b.icmp(IntCondition::Slt, i, limit);
    b.guard(is_small, SideExit::new(0, &[i]));
    let (term, next) = (b.sint_to_float(Type::F64, i), b.add(i, one));
    let grown = b.fadd(total, term);
    b.set(sum, grown);
    b.set(index, next);
    b.jump(header);

    b.switch_to(done);
    let result = b.float_to_sint(Type::I64, total);
    b.ret(&[result]);
    b.finish().unwrap()
}

#[test]
fn an_entry_joins_a_loop_and_shares_the_body_s_exits() {
    let handlers = Handlers::on_exit(|function, exit| {
        assert_eq!(function.name(), "f");
        exit.results()[0].set(exit.values()[0].get().wrapping_neg());
    });
    for module in handlers.modules() {
        let f = module.define(summing()).unwrap();
        assert_eq!([call(&f, 10), call(&f, 2000)], [45, -1000]);
        let entry = f.define_entry(5, "f at loop").unwrap();
        let enter: Entered = unsafe { entry.cast() };
        assert_eq!([enter(10, 8, 100.0), enter(3, 7, 1.0), enter(2000, 1500, 0.0)], [117, 1, -1500]);
        assert_eq!((f.exit(0).unwrap().count(), module.function("f at loop")), (2, Some(entry)));
    }
}

#[test]
fn an_entry_of_a_lazy_function_asks_for_its_body() {
    let handlers = Handlers { body: Some(Arc::new(|_| summing())), ..Handlers::default() };
    for module in handlers.modules() {
        let f = module.declare("f", unary()).unwrap();
        let entry = f.define_entry(5, "f at loop").unwrap();
        let enter: Entered = unsafe { entry.cast() };
        assert_eq!((enter(10, 8, 100.0), f.tier()), (117, None));
    }
}

#[test]
fn an_entry_moves_up_by_itself_and_keeps_its_body_after_a_replacement() {
    let module = module_with(tiering_at_once());
    let f = module.declare_replaceable("f", unary()).unwrap();
    f.define(summing()).unwrap();
    let entry = f.define_entry(5, "entry").unwrap();
    f.replace(adding("f", 1)).unwrap();
    let enter: Entered = unsafe { entry.cast() };
    (0..3).for_each(|_| assert_eq!(enter(100, 50, 0.0), 3725));
    assert_eq!((entry.tier(), f.tier()), (Some(Tier::Opt), None));
    assert_eq!(f.define_entry(5, "another").unwrap_err().to_string(), "function \"f\" has no entry 5");
}

#[test]
fn a_function_is_released_only_after_its_entry() {
    let (released, note) = Log::new();
    let module = Hooks { release: Some(Box::new(note)), ..Hooks::default() }.module();
    let f = module.define(summing()).unwrap();
    f.set_user_data(7);
    let entry = f.define_entry(5, "entry").unwrap();
    assert_eq!(f.define_entry(5, "entry").unwrap_err().kind(), ErrorKind::Duplicate);
    f.remove();
    assert_eq!((unsafe { entry.cast::<Entered>() }(3, 0, 0.0), released.take()), (3, vec![]));
    entry.remove();
    assert_eq!(released.take(), [7]);
}

#[test]
fn a_link_that_an_entry_once_had_does_not_put_off_the_release() {
    let (released, note) = Log::new();
    let module = Hooks { release: Some(Box::new(note)), ..Hooks::default() }.module();
    let linked = load(&module, "function @f(%x: i64) -> i64 {\n exit 0(%x, %x, f64 0.0) linkable\n }");
    let owner = module.declare("owner", unary()).unwrap();
    owner.define(summing()).unwrap();
    owner.set_user_data(7);
    let (exit, entry) = (linked.exit(0).unwrap(), owner.define_entry(5, "entry").unwrap());
    exit.link(&entry).unwrap();
    assert_eq!(call(&linked, 1), 0);
    exit.unlink();
    owner.remove();
    entry.remove();
    assert_eq!(released.take(), [7]);
}

#[test]
fn a_function_is_released_only_after_a_running_copy_of_its_entry() {
    let (released, note) = Log::new();
    let config = Hooks { release: Some(Box::new(note)), ..Hooks::default() }.config();
    let module = module_with(config.with_tiering(Tiering::Opt).with_reclamation(true));
    let owner = module.define(summing()).unwrap();
    owner.set_user_data(7);
    let entry = owner.define_entry(5, "entry").unwrap();
    let mut b = Builder::new("caller", unary());
    let (callee, zero, sum) = (b.address_of("entry"), b.int(Type::I64, 0), b.f64(0.0));
    let results = b.call(callee, entry.signature(), &[b.param(0), zero, sum]);
    b.ret(&results);
    let (caller, thread) = (module.define(b.finish().unwrap()).unwrap(), module.engine().thread());
    thread.pin();
    assert_eq!((call(&caller, 4), entry.tier()), (6, None));
    owner.remove();
    entry.remove();
    module.engine().reclaim();
    assert_eq!(released.take(), []);
    thread.unpin().unwrap();
    module.engine().reclaim();
    assert_eq!(released.take(), [7]);
}
