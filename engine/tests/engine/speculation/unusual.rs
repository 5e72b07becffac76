//! Bodies that no sensible front end builds. Each compiles or is refused, and none makes anything panic.

use fettle::ir::{Builder, SideExit, Type};
use fettle::{ExceptionModel, Tier, When};

use super::*;

/// How to build one, and the cause of its refusal, if it is refused.
type Case = (fn(&mut Builder), Option<&'static str>);

fn return_root_slot(b: &mut Builder, count: u32) {
    let slot = b.root_slot(count);
    b.ret(&[slot]);
}

const CASES: [Case; 16] = [
    (|b| return_root_slot(b, u32::MAX), Some("limit")),
    (|b| return_root_slot(b, 1 << 27), Some("limit")),
    (|b| return_root_slot(b, 0), None),
    (
        |b| {
            b.poll(0);
            b.ret(&[b.param(0)]);
        },
        Some("context"),
    ),
    (
        |b| {
            let ((entered, values), slot) = (b.entry(0, &[Type::V128, Type::Ref]), b.root_slot(4));
            values.iter().for_each(|&value| b.store(value, slot));
            b.ret(&[b.param(0)]);
            b.switch_to(entered);
            b.ret(&[b.param(0)]);
        },
        None,
    ),
    (
        |b| {
            let (again, done) = (b.block(), b.block());
            b.jump(again);
            b.switch_to(again);
            let (entered, values) = b.entry(0, &[Type::I64]);
            b.ret(&values);
            b.switch_to(entered);
            b.branch(values[0], again, done);
            b.switch_to(done);
            b.ret(&values);
        },
        None,
    ),
    (
        |b| {
            let (entered, values) = b.entry(0, &vec![Type::I64; 70_000]);
            b.ret(&values[..1]);
            b.switch_to(entered);
            b.ret(&values[1..2]);
        },
        Some("4096"),
    ),
    (
        |b| {
            b.ret(&[b.param(0)]);
            b.entry(0, &[Type::I64]);
        },
        Some("block"),
    ),
    (|b| b.exit(SideExit::new(0, &vec![b.param(0); 70_000])), Some("4096")),
    (
        |b| {
            b.ret(&[b.param(0)]);
            b.exit(SideExit::new(0, &[]));
        },
        Some("block"),
    ),
    (
        |b| {
            let unreachable = b.block();
            b.ret(&[b.param(0)]);
            b.switch_to(unreachable);
            b.exit(SideExit::new(0, &[]));
        },
        None,
    ),
    (
        |b| {
            let both = b.block();
            b.assume("fact", both);
            b.jump(both);
            b.switch_to(both);
            b.ret(&[b.param(0)]);
        },
        None,
    ),
    (
        |b| {
            let itself = b.block();
            b.jump(itself);
            b.switch_to(itself);
            b.assume("fact", itself);
            b.ret(&[b.param(0)]);
        },
        None,
    ),
    (
        |b| {
            let (both, _) = (b.block(), b.embedded(1));
            b.assume("__fettle_sites", both);
            b.jump(both);
            b.switch_to(both);
            b.ret(&[b.param(0)]);
        },
        Some("__fettle_sites"),
    ),
    (
        |b| {
            let key = b.embedded(1);
            let value = b.inline_cache(0, key);
            b.ret(&[value]);
        },
        Some("i64"),
    ),
    (
        |b| {
            let (slot, offset) = (b.root_slot(2), b.int(Type::I64, 8));
            let inside = b.add(slot, offset);
            b.exit(SideExit::new(0, &[inside]).with_linkable(true));
        },
        None,
    ),
];

fn compile(build: fn(&mut Builder), model: ExceptionModel, tier: Tier) -> fettle::Result<()> {
    let module = Handlers::default().module(Config::new().with_exception_model(model));
    module.assumption("fact")?;
    let mut b = Builder::new("f", unary());
    build(&mut b);
    let function = module.define(b.finish()?)?;
    function.compile(tier, When::Now)?;
    function.define_entry(0, "entry").map_or(Ok(()), |entry| entry.compile(tier, When::Now))
}

#[test]
fn each_compiles_or_is_refused_with_its_cause() {
    for (index, (build, cause)) in CASES.into_iter().enumerate() {
        for model in [ExceptionModel::Tables, ExceptionModel::Sjlj] {
            for tier in [Tier::Fast, Tier::Opt] {
                match (compile(build, model, tier), cause) {
                    (Ok(()), None) => {}
                    (Err(error), Some(cause)) if error.to_string().contains(cause) => {}
                    (outcome, _) => panic!("case {index} in {tier:?} under {model:?}: {outcome:?}"),
                }
            }
        }
    }
}
