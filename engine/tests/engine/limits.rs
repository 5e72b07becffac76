//! Input just within each limit works on a small stack, and input past it is refused in little memory.

use fettle::ir::limits::*;
use fettle::ir::{Body, Builder, Convention, IrError, SideExit, Signature, Type};
use fettle::{Config, Data, Error, ErrorKind, Limit, Module, Result, Tier, Tiering, When};

use crate::support::process::{heap_use, isolated, on_small_stack, repetitions};
use crate::support::*;

fn limited(limit: Limit, value: u64) -> Module {
    module_with(Config::new().with_limit(limit, value))
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?}");
}

/// Runs `work` with a small stack, and sees that it asks for less than 1 GiB in all.
fn frugally(work: impl FnOnce() + Send) {
    let (_, allocated) = on_small_stack(|| heap_use(work));
    assert!(allocated < 1 << 30, "{allocated} bytes were allocated");
}

/// `x` negated until the body has this many values.
fn with_values(count: usize) -> Result<Body, IrError> {
    let mut b = Builder::new("f", unary());
    let result = (2..count).fold(b.param(0), |value, _| b.neg(value));
    b.ret(&[result]);
    b.finish()
}

fn with_blocks(count: usize) -> Result<Body, IrError> {
    let mut b = Builder::new("f", unary());
    for _ in 1..count {
        let next = b.block();
        b.jump(next);
        b.switch_to(next);
    }
    b.ret(&[b.param(0)]);
    b.finish()
}

fn with_params(count: usize) -> Result<Body, IrError> {
    let mut b = Builder::new("f", Signature::new(&vec![Type::I64; count], &[Type::I64]));
    b.ret(&[b.param(count - 1)]);
    b.finish()
}

fn with_name(bytes: usize) -> Result<Body, IrError> {
    let mut b = Builder::new("n".repeat(bytes), unary());
    b.ret(&[b.param(0)]);
    b.finish()
}

fn with_frame(bytes: usize) -> Result<Body, IrError> {
    let mut b = Builder::new("f", unary());
    let slot = b.stack_slot(bytes as u32, 1);
    b.ret(&[slot]);
    b.finish()
}

fn with_results(count: usize) -> Result<Body, IrError> {
    let signature = Signature::new(&[Type::I64], &vec![Type::I64; count]);
    let mut b = Builder::new("f", signature.with_convention(Convention::Fast));
    b.ret(&vec![b.param(0); count]);
    b.finish()
}

fn with_exit_values(count: usize) -> Result<Body, IrError> {
    let mut b = Builder::new("f", unary());
    b.exit(SideExit::new(0, &vec![b.param(0); count]));
    b.finish()
}

fn with_alignment(bytes: usize) -> Result<Body, IrError> {
    let mut b = Builder::new("f", unary());
    let slot = b.stack_slot(1, bytes.next_power_of_two() as u32);
    b.ret(&[slot]);
    b.finish()
}

type Shape = fn(usize) -> Result<Body, IrError>;

const SHAPES: [(Shape, usize); 8] = [
    (with_values, MAX_VALUES),
    (with_blocks, MAX_BLOCKS),
    (with_params, MAX_PARAMS),
    (with_exit_values, MAX_PARAMS),
    (with_results, MAX_RESULTS_PER_CLASS),
    (with_alignment, MAX_ALIGN as usize),
    (with_name, MAX_NAME_BYTES),
    (with_frame, MAX_SLOT_BYTES as usize),
];

#[test]
fn a_body_at_each_fixed_limit_compiles_and_one_past_it_is_refused() {
    isolated(|| {
        for (shape, limit) in SHAPES {
            frugally(|| {
                let function = module_with(Config::new()).define(shape(limit).unwrap()).unwrap();
                function.compile(Tier::Opt, When::Now).unwrap();
            });
            frugally(|| {
                assert_refused(shape(limit + 1).map_err(Error::from), ErrorKind::Invalid, &limit.to_string())
            });
        }
    });
}

#[test]
fn a_copy_is_held_to_the_limit_on_names() {
    let copy = with_name(1).unwrap().clone_as("n".repeat(MAX_NAME_BYTES + 1));
    let function = module().declare("f", unary()).unwrap();
    assert_refused(function.module().engine().disassemble(&copy, Tier::Opt), ErrorKind::Limit, "65537 bytes");
    assert_refused(function.define(copy), ErrorKind::Limit, "65537 bytes");
}

#[test]
fn text_is_refused_where_it_passes_a_limit() {
    isolated(|| {
        let blocks: String = (0..=MAX_BLOCKS).map(|block| format!("b{block}:\n")).collect();
        for (body, limit) in [(blocks, MAX_BLOCKS), ("neg %x\n".repeat(MAX_VALUES), MAX_VALUES)] {
            let text = fet(&format!("function @f(%x: i64) {{\n{body}this is never read\n}}"));
            frugally(|| {
                assert_refused(
                    module().load("big.fet", text),
                    ErrorKind::Invalid,
                    &format!("more than {limit}"),
                )
            });
        }
        let name = "n".repeat(MAX_NAME_BYTES + 1);
        for text in [fet(&format!("data @{name} {{ zero 1 }}")), format!("@{name} = global i8 0")] {
            let error = module().load("long", text).unwrap_err();
            assert!(error.to_string().contains("the limit is 65536") && error.in_text().is_some());
        }
    });
}

#[test]
fn both_readers_take_a_long_chain_of_blocks_on_a_small_stack() {
    let count = repetitions(50_000);
    let chain = |link: fn(usize) -> String| (0..count).map(link).collect::<String>();
    let fet_chain = chain(|block| format!("jump b{block}\nb{block}:\n"));
    let llvm_chain = chain(|block| format!("br label %b{block}\nb{block}:\n"));
    for text in [
        fet(&format!("function @f(%x: i64) -> i64 {{\n{fet_chain}return %x\n}}")),
        format!("define i64 @f(i64 %x) {{\n{llvm_chain}ret i64 %x\n}}\n"),
    ] {
        on_small_stack(|| {
            let module = module_with(Config::new().with_tiering(Tiering::Opt));
            module.load("chain", text).unwrap();
            assert_eq!(call_named(&module, "f", 7), 7);
        });
    }
}

#[test]
fn a_data_object_past_its_limit_is_refused_whatever_the_engine_allows() {
    let outcome = limited(Limit::DataBytes, u64::MAX).define_data("huge", &Data::zeroed(MAX_DATA_BYTES + 1));
    assert_refused(outcome, ErrorKind::Invalid, &MAX_DATA_BYTES.to_string());
}

#[test]
fn types_and_constants_nest_to_their_limit_on_a_small_stack() {
    let nested = |depth: usize| {
        let (ty, value) = (0..depth).fold(("i8".to_owned(), "1".to_owned()), |(ty, value), _| {
            (format!("{{ {ty} }}"), format!("{{ {ty} {value} }}"))
        });
        module().load("nested.ll", format!("@g = global {ty} {value}"))
    };
    frugally(|| drop(nested(MAX_NESTING - 1).unwrap()));
    frugally(|| assert_refused(nested(MAX_NESTING + 1), ErrorKind::Invalid, &MAX_NESTING.to_string()));
}

#[test]
fn a_host_can_lower_the_limits_on_a_body() {
    let settings: [(Limit, Shape, &str); 4] = [
        (Limit::Values, with_values, "\"f\" needs 129 values, and the limit is 128"),
        (Limit::Blocks, with_blocks, "129 blocks"),
        (Limit::NameBytes, with_name, "129 bytes of name"),
        (Limit::FrameBytes, with_frame, "bytes of frame, and the limit is 128"),
    ];
    for (limit, shape, cause) in settings {
        let compile = |size| limited(limit, 128).define(shape(size)?)?.compile(Tier::Fast, When::Now);
        compile(if limit == Limit::FrameBytes { 64 } else { 128 }).unwrap();
        assert_refused(compile(129), ErrorKind::Limit, cause);
    }
    let module = limited(Limit::Values, 2);
    module.load("three.fet", fet("function @f(%x: i64) -> i64 {\n %y = neg %x\n return %y\n }")).unwrap();
    assert_refused(module.compile(Tier::Fast, When::Now), ErrorKind::Limit, "three.fet:2:");
    let name = "n".repeat(MAX_NAME_BYTES + 1);
    assert_refused(
        limited(Limit::NameBytes, u64::MAX).bind(name, std::ptr::null()),
        ErrorKind::Limit,
        "n...\" needs",
    );
}

#[test]
fn functions_give_their_places_back_however_they_go() {
    let module = limited(Limit::Functions, 2);
    let first = module.declare("first", unary()).unwrap();
    assert_refused(module.declare("first", unary()), ErrorKind::Duplicate, "first");
    assert_refused(module.define(adding("first", 1)), ErrorKind::Duplicate, "first");
    let text = fet("function @a() {\n return\n }\nfunction @b() {\n return\n }");
    assert_refused(module.load("two.fet", text.clone()), ErrorKind::Limit, "two.fet:5:");
    let other = module.engine().module(Default::default());
    other.declare("second", unary()).unwrap();
    assert_refused(module.declare("third", unary()), ErrorKind::Limit, "needs 3 functions in the engine");
    first.remove();
    first.remove();
    drop((first, other));
    module.load("two.fet", text).unwrap();
    assert_refused(module.declare("third", unary()), ErrorKind::Limit, "the limit is 2");
}

#[test]
fn data_is_counted_before_it_is_mapped_and_until_its_module_is_freed() {
    let engine = limited(Limit::DataBytes, 1000).engine();
    for _ in 0..2 {
        let module = engine.module(Default::default());
        module.define_data("first", &Data::zeroed(600)).unwrap();
        assert_refused(module.define_data("huge", &Data::zeroed(1 << 35)), ErrorKind::Limit, "bytes of data");
        assert_refused(
            module.define_data("second", &Data::zeroed(401)),
            ErrorKind::Limit,
            "needs 1001 bytes",
        );
        module.define_data("second", &Data::zeroed(400)).unwrap();
    }
}

#[test]
fn code_past_the_limit_falls_back_until_some_is_freed() {
    let module = module_with(Config::new().with_tiering(Tiering::Fast).with_limit(Limit::CodeBytes, 1000));
    let functions: Vec<_> =
        (0..200).map(|index| module.define(adding(&format!("f{index}"), 1)).unwrap()).collect();
    let refused = functions.iter().find(|function| function.compile(Tier::Fast, When::Now).is_err()).unwrap();
    assert_refused(refused.compile(Tier::Fast, When::Now), ErrorKind::Limit, "bytes of code in the engine");
    assert!((900..=1000).contains(&module.engine().statistics().live_code_bytes()));
    refused.set_fallback(Some(negate as *const u8)).unwrap();
    assert_eq!([call(&functions[0], 5), call(refused, 5)], [6, -5]);
    functions[0].remove();
    refused.compile(Tier::Fast, When::Now).unwrap();
    assert_eq!(call(refused, 5), 6);
}

#[test]
fn an_address_far_into_zeros_costs_no_memory_for_them() {
    const OFFSET: u64 = 1 << 28;
    isolated(|| {
        let data = Data::zeroed(OFFSET + 8).with_writable(true).with_address(OFFSET, "f", 0);
        let reader = "import @far thread_local
            function @read(%offset: i64) -> i64 {
                %copy = thread_local @far
                %word: i64 = load [%copy + %offset]
                return %word
            }";
        let (module, mut wasm) = (module(), fettle::WasmModule::new());
        let target = module.define(adding("f", 1)).unwrap();
        wasm.define(adding("f", 1)).unwrap();
        let (peak, _) = heap_use(|| {
            module.define_data("far", &data.clone().with_thread_local(true)).unwrap();
            wasm.define_data("far", &data).unwrap();
            assert!(wasm.compile().unwrap().len() < 10_000);
        });
        assert!(peak < 10 << 20, "{peak}");
        module.load("reader.fet", fet(reader)).unwrap();
        let words = [0, OFFSET].map(|offset| call_named(&module, "read", offset as i64));
        assert_eq!(words, [0, target.address().addr() as i64]);
    });
}
