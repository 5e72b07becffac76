//! The limits whose defaults take much input to reach. Those that take long are lowered unless `FETTLE_TEST_LONG` is set.

use fettle::ir::limits::{MAX_BLOCKS, MAX_DATA_BYTES, MAX_VALUES};
use fettle::ir::{Address, Builder, Type};
use fettle::{Config, Data, ErrorKind, Limit, Module, Program, Source, Tier, Tiering, When};

use crate::support::process::{heap_use, isolated, on_small_stack, scaled};
use crate::support::*;

/// A module in an engine that has the default for `limit` in the long form, and the limit that it has.
fn module_for(limit: Limit, short: usize, default: usize) -> (Module, usize) {
    let (config, amount) = (Config::new().with_tiering(Tiering::Fast), scaled(short, default));
    (module_with(if amount == default { config } else { config.with_limit(limit, amount as u64) }), amount)
}

/// The same functions in `.fet` and in LLVM text, three lines each.
fn texts_of(functions: usize) -> [String; 2] {
    let each = |function: fn(usize) -> String| (0..functions).map(function).collect::<String>();
    [
        fet(&each(|i| format!("function @f{i}(%x: i64) -> i64 {{\nreturn %x\n}}\n"))),
        each(|i| format!("define i64 @f{i}(i64 %x) {{\nret i64 %x\n}}\n")),
    ]
}

#[test]
fn reading_stops_at_the_first_function_past_the_limit() {
    isolated(|| {
        let (module, limit) = module_for(Limit::Functions, 5000, 1 << 18);
        for text in texts_of(4 * limit) {
            let (peak, _) = heap_use(|| {
                let error = module.load("many", text).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
                assert_eq!((error.in_text().unwrap().line() - 1) / 3, limit);
            });
            assert!(peak < 800 * limit, "{peak} bytes");
        }
    });
}

#[test]
fn files_share_the_limit_on_functions_but_weak_copies_count_once() {
    let engine = module_with(Config::new().with_limit(Limit::Functions, 2)).engine();
    let read = |files: [&str; 3]| {
        let source = |start: &str| Source::new(start, fet(&format!("{start}() {{\nreturn\n}}")));
        Program::read(&engine, files.map(source))
    };
    let error = read(["function @a", "function @b", "function @c"]).unwrap_err();
    assert_eq!((error.kind(), error.in_text().unwrap().file()), (ErrorKind::Limit, "function @c"));
    let program = read(["function @a", "weak function @b", "weak function @b"]).unwrap();
    engine.module(Default::default()).link(&program).unwrap();
}

#[test]
fn as_many_functions_as_the_limit_compile_on_a_small_stack() {
    for form in 0..2 {
        on_small_stack(|| {
            let (module, limit) = module_for(Limit::Functions, 5000, 1 << 18);
            module.load("many", texts_of(limit)[form].clone()).unwrap();
            module.compile(Tier::Fast, When::Now).unwrap();
            assert_eq!(module.engine().statistics().compiled_fast(), limit as u64);
            assert_eq!(call_named(&module, &format!("f{}", limit - 1), 7), 7);
            assert_eq!(module.declare("more", unary()).unwrap_err().kind(), ErrorKind::Limit);
        });
    }
}

#[test]
fn too_many_instructions_are_refused_before_any_is_built() {
    isolated(|| {
        // Were these lines read, the second would be refused for its name.
        let (in_fet, in_llvm) = ("%y = neg %x\n", "%y = add i8 1, 1\n");
        for text in [
            fet(&format!("function @f(%x: i64) {{\n{}}}", in_fet.repeat(MAX_VALUES + 1))),
            format!("define void @f() {{\n{}}}", in_llvm.repeat(MAX_VALUES + 1)),
        ] {
            let module = module();
            let (_, allocated) = heap_use(|| {
                let outcome = module.load("big", text).and_then(|_| module.compile(Tier::Fast, When::Now));
                assert!(outcome.unwrap_err().to_string().contains("more than 2097152 values"));
            });
            assert!(allocated < 1 << 20, "{allocated} bytes");
        }
    });
}

#[test]
fn llvm_text_is_refused_at_the_first_block_past_the_limit() {
    let chain: String = (1..=MAX_BLOCKS).map(|block| format!("br label %{block}\n")).collect();
    let module = module();
    module.load("blocks.ll", format!("define void @f() {{\n{chain}this is never read\n}}")).unwrap();
    let error = module.compile(Tier::Fast, When::Now).unwrap_err();
    assert!(error.to_string().contains("more than 524288 blocks"), "{error}");
}

#[test]
fn data_can_fill_the_limit_on_a_small_stack() {
    on_small_stack(|| {
        let (module, limit) = module_for(Limit::DataBytes, 1 << 26, MAX_DATA_BYTES as usize);
        // The system may refuse one mapping that is larger than its memory.
        let size = limit / 64;
        for index in 0..64 {
            module.define_data(&format!("d{index}"), &Data::zeroed(size as u64)).unwrap();
        }
        let mut b = Builder::new("f", unary());
        let last = Address::new(b.address_of("d63"), size as i32 - 8);
        b.store(b.param(0), last);
        let result = b.load(Type::I64, last);
        b.ret(&[result]);
        assert_eq!(call(&module.define(b.finish().unwrap()).unwrap(), 7), 7);
        assert_eq!(module.define_data("more", &Data::zeroed(1)).unwrap_err().kind(), ErrorKind::Limit);
    });
}

#[test]
fn code_can_fill_the_limit_on_a_small_stack() {
    on_small_stack(|| {
        let (module, limit) = module_for(Limit::CodeBytes, 1 << 20, 1 << 28);
        let mut b = Builder::new("f", unary());
        let param = b.param(0);
        let mix = |value, i: i64| {
            let constant = b.int(Type::I64, i.wrapping_mul(0x1234_5678_9abc_def1));
            b.xor(value, constant)
        };
        let result = (0..1000).chain(0..1000).fold(param, mix);
        b.ret(&[result]);
        let body = b.finish().unwrap();
        let mut last = None;
        let error = (0..limit).find_map(|index| {
            let function = module.declare(format!("f{index}"), unary()).unwrap();
            function.define(body.clone()).unwrap();
            function.compile(Tier::Fast, When::Now).map(|()| last = Some(function)).err()
        });
        assert!(
            error.unwrap().to_string().ends_with(&format!("of code in the engine, and the limit is {limit}"))
        );
        let live = module.engine().statistics().live_code_bytes() as usize;
        assert!(live.abs_diff(limit) < limit / 16, "{live} bytes");
        assert_eq!(call(&last.unwrap(), 7), 7);
    });
}
