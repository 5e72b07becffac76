//! What modules import and export, what is refused, and cases that the random programs lack.

use std::fmt::Write;

use fettle::ir::{Builder, Signature, Type};
use fettle::{Data, ErrorKind, Tier, WasmModule};
use wasmparser::{Operator, Parser, Payload};

use crate::oracle::{self, Setup};

fn module(text: &str) -> WasmModule {
    let mut module = WasmModule::new();
    module.load("test.fet", format!("fettle 1\n{text}")).unwrap();
    module
}

fn run(modules: &[WasmModule], calls: &[&str]) -> Vec<String> {
    let bytes: Vec<_> = modules.iter().map(|module| module.compile().unwrap()).collect();
    oracle::run(&bytes.iter().map(Vec::as_slice).collect::<Vec<_>>(), calls).unwrap()
}

fn agrees_with_the_interpreter(text: &str) {
    crate::check("test", &crate::parse("test", &format!("fettle 1\n{text}")), 2, &Setup::ALL);
}

/// The names that a module imports and exports, and the instructions of its functions.
fn contents(bytes: &[u8]) -> (Vec<String>, Vec<&str>, Vec<Operator<'_>>) {
    let (mut imports, mut exports, mut code) = (Vec::new(), Vec::new(), Vec::new());
    for payload in Parser::new(0).parse_all(bytes) {
        match payload.unwrap() {
            Payload::ImportSection(section) => {
                imports.extend(
                    section.into_imports().map(Result::unwrap).map(|it| format!("{}.{}", it.module, it.name)),
                );
            }
            Payload::ExportSection(section) => exports.extend(section.into_iter().map(|it| it.unwrap().name)),
            Payload::CodeSectionEntry(body) => {
                code.extend(body.get_operators_reader().unwrap().into_iter().map(Result::unwrap))
            }
            _ => {}
        }
    }
    (imports, exports, code)
}

#[test]
fn a_self_contained_module_has_no_imports() {
    let text = r#"
        function @"any \"text\" é"(%a: f64, %n: i64) -> f64 {
            %quotient = sdiv 1, %n
            memset %quotient, 0, %n
            %fused = fma %a, %a, %a
            %rounded = call @hidden(%fused)
            return %rounded
        }
        private function @hidden(%x: f64) -> f64 {
            %rounded = floor %x
            return %rounded
        }
        function @thrower() {
            throw 1, 2
        }
        alias @second = @thrower
        data @public { "bytes" }"#;
    let bytes = module(text).compile().unwrap();
    let (imports, mut exports, _) = contents(&bytes);
    assert_eq!(imports, [""; 0]);
    assert!(exports.contains(&"__indirect_function_table"));
    exports.retain(|name| !name.starts_with("__"));
    assert_eq!(exports, ["memory", "any \"text\" é", "thrower", "public", "second"]);
}

#[test]
fn undefined_names_come_from_the_host() {
    let text = "
        import @host_sum(i64, i64) -> i64
        import @host_throw(i64, i64)
        import @host_address
        weak import @absent
        private data @pointers writable { i64 @host_sum, @host_address + 2, @absent }
        function @direct() -> i64 {
            %sum = call @host_sum(@host_address, @absent)
            return %sum
        }
        function @indirect() -> i64 {
            %callee: i64 = load [@pointers]
            %address: i64 = load [@pointers + 8]
            %null: i64 = load [@pointers + 16]
            tail_call %callee(%address, %null) as (i64, i64) -> i64
        }
        function @caught() -> i64 {
            personality fettle
            invoke @host_throw(7, 42) to returned unwind pad
        returned:
            return 0
        pad:
            %exception, %selector = landing_pad catch 7
            %tag, %payload = catch %exception
            return %payload
        }";
    assert_eq!(
        contents(&module(text).compile().unwrap()).0,
        ["env.host_sum", "env.host_throw", "env.host_address"]
    );
    let calls = ["direct", "indirect", "caught"];
    assert_eq!(run(&[module(text)], &calls), ["4660", "4662", "42"]);
    assert_eq!(
        run(&[WasmModule::new(), module(text).with_imported_memory(true)], &calls),
        ["4660", "4662", "42"]
    );
}

#[test]
fn a_running_module_gains_code_that_shares_its_memory_table_and_exceptions() {
    let running = module(
        "data @handler writable { i64 0 }
        function @twice(%x: i64) -> i64 {
            %sum = add %x, %x
            return %sum
        }
        function @dispatch() -> i64 {
            personality fettle
            %callee: i64 = load [@handler]
            invoke %callee() as () to returned unwind pad
        returned:
            return 0
        pad:
            %exception, %selector = landing_pad catch any
            %tag, %payload = catch %exception
            return %payload
        }",
    );
    let added = module(
        "import @handler
        import @twice(i64) -> i64
        data @zeros writable { zero 100 }
        data @numbers writable { i64 21, @added }
        private function @added() {
            %number: i64 = load [@numbers]
            %zero: i64 = load [@zeros + 92]
            %doubled = call @twice(%number)
            %sum = add %doubled, %zero
            throw 1, %sum
        }
        function @install() -> i64 {
            %callee: i64 = load [@numbers + 8]
            store %callee, [@handler]
            return 0
        }",
    );
    let user = module("import @numbers\nfunction @peek() -> i64 {\n%n: i64 = load [@numbers]\nreturn %n\n}");
    let modules = [running, added.with_imported_memory(true), user.with_imported_memory(true)];
    assert_eq!(run(&modules, &["install", "dispatch", "peek"]), ["0", "42", "21"]);
}

#[test]
fn files_bodies_and_data_are_linked_by_name() {
    let file = |number: u32, linkage: &str, priority: u32| {
        format!(
            "fettle 1
            import @digits
            private function @append() {{
                %old: i64 = load [@digits]
                %shifted = mul %old, 10
                %new = add %shifted, {number}
                store %new, [@digits]
                return
            }}
            constructor @append priority {priority}
            destructor @append priority {priority}
            {linkage} function @chosen() -> i64 {{
                return {number}
            }}"
        )
    };
    let mut module = WasmModule::new();
    module.load("a.fet", file(1, "weak", 200)).unwrap();
    module.load("b.fet", file(2, "", 100)).unwrap();
    module.define_data("digits", &Data::zeroed(8)).unwrap();
    let mut b = Builder::new("read", Signature::new(&[], &[Type::I64]));
    let digits = b.address_of("digits");
    let digits = b.load(Type::I64, digits);
    b.ret(&[digits]);
    let body = b.finish().unwrap();
    module.define(body.clone()).unwrap();
    assert_eq!(module.define(body).unwrap_err().kind(), ErrorKind::Duplicate);
    assert_eq!(
        module.define_data("odd", &Data::zeroed(8).with_align(3)).unwrap_err().kind(),
        ErrorKind::Invalid
    );
    assert_eq!(
        run(&[module], &["__wasm_call_ctors", "__wasm_call_dtors", "chosen", "read"]),
        ["nothing", "nothing", "2", "2112"]
    );
}

#[test]
fn a_value_with_one_use_needs_no_local_and_the_others_share() {
    let mut text = String::from("function @f(%v0: i64) -> i64 {\n");
    for step in 0..50 {
        writeln!(text, "%loaded{step}: i64 = load [%v{step}]\n%v{} = mul %loaded{step}, %v{step}", step + 1)
            .unwrap();
    }
    let bytes = module(&(text + "return %v50\n}")).with_tier(Tier::Fast).compile().unwrap();
    let written = contents(&bytes).2.into_iter().filter_map(|operator| match operator {
        Operator::LocalSet { local_index } | Operator::LocalTee { local_index } => Some(local_index),
        _ => None,
    });
    assert_eq!(written.collect::<Vec<_>>(), [0; 49]);
}

#[test]
fn only_a_loop_with_two_entries_gets_a_dispatch_variable() {
    let sets_a_local = |other_entry: &str| {
        let text = format!(
            "import @more() -> i32
            function @f(%x: i32) {{
                branch %x, first, {other_entry}
            first:
                call @more()
                jump second
            second:
                %again = call @more()
                branch %again, first, done
            done:
                return
            }}"
        );
        let bytes = module(&text).with_tier(Tier::Fast).compile().unwrap();
        contents(&bytes).2.iter().any(|operator| matches!(operator, Operator::LocalSet { .. }))
    };
    assert_eq!(["done", "second"].map(sets_a_local), [false, true]);
}

#[test]
fn tail_calls_use_no_stack_and_running_out_of_it_traps() {
    let text = "
        function @deep() -> i64 {
            %pair = slot 16
            store i64 0, [%pair]
            store i64 1, [%pair + 8]
            %second = add %pair, 8
            %result = call @swap(%pair, %second, 10_000_001)
            return %result
        }
        private function @swap(%a: struct(i64), %b: struct(i64), %left: i64) -> i64 {
            branch %left, again, done
        again:
            %fewer = sub %left, 1
            tail_call @swap(%b, %a, %fewer)
        done:
            %result: i64 = load [%a]
            return %result
        }
        function @large() -> i64 {
            %buffer = slot 500_000
            store i64 1, [%buffer] volatile
            return 1
        }";
    assert_eq!(run(&[module(text)], &["deep", "large"]), ["1", "1"]);
    assert!(run(&[module(text).with_stack_bytes(1000)], &["large"])[0].contains("out of bounds"));
}

#[test]
fn exceptions_are_values_that_can_wait_while_others_come() {
    agrees_with_the_interpreter(
        "private function @raise(%payload: i64) {
            inline never
            %buffer = slot 64
            store %payload, [%buffer] volatile
            call @escape(%buffer)
            throw 5, %payload
        }
        private function @escape(%address: i64) {
            inline never
            return
        }
        private data @choice writable { i64 0 }
        function @test() -> i64 {
            personality fettle
            jump loop(1, 0)
        loop(%round: i64, %earlier: i64):
            invoke @raise(%round) to returned unwind pad
        returned:
            return 0
        pad:
            %latest, %selector = landing_pad cleanup
            %next = add %round, 1
            branch %earlier, both, loop(%next, %latest)
        both:
            %turn = atomic_rmw add i64 1, [@choice] relaxed
            %ended = select %turn, %earlier, %latest
            %resumed = select %turn, %latest, %earlier
            catch %ended
            resume %resumed
        }",
    );
}

#[test]
fn an_empty_range_may_lie_anywhere() {
    agrees_with_the_interpreter(
        "function @test() -> i64 {
            %none: i64 = load [@zero] volatile
            memset -1, 0, %none
            memmove -16, -8, %none
            memcpy -16, -8, 0
            return 1
        }
        private data @zero writable { i64 0 }",
    );
}

#[test]
fn a_switch_may_have_more_cases_than_a_table_and_keys_beyond_32_bits() {
    let cases: String = (0..20_000u64).map(|case| format!("{}: done({})\n", 4 * case, case % 3)).collect();
    let probes = [0u64, 4, 5, 32_764, 32_768, 79_996, 80_000, 1 << 32, (1 << 32) + 4];
    let test = |key: u64| format!("function @test{key}() -> i64 {{\ntail_call @find({key})\n}}\n");
    agrees_with_the_interpreter(&format!(
        "{}private function @find(%key: i64) -> i64 {{
            switch %key {{\n{cases}default: done(9)\n}}
        done(%result: i64):
            return %result
        }}",
        probes.map(test).concat()
    ));
}

#[test]
fn so_may_a_loop_have_more_entries() {
    const ENTRIES: u32 = 33_000;
    let cases: String = (1..ENTRIES).map(|entry| format!("{entry}: b{entry}\n")).collect();
    let block = |entry: u32| format!("b{entry}:\nbranch %stops, done({entry}), b{}\n", (entry + 1) % ENTRIES);
    let test = |key: u32| format!("function @test{key}() -> i64 {{\ntail_call @find({key}, 1)\n}}\n");
    let text = format!(
        "fettle 1
        {}private function @find(%key: i32, %stops: i32) -> i64 {{
            switch %key {{\n{cases}default: b0\n}}
        {}done(%result: i64):
            return %result
        }}",
        [0, 1, 200, 32_767, 32_768, ENTRIES - 1].map(test).concat(),
        (0..ENTRIES).map(block).collect::<String>()
    );
    assert_eq!(crate::check("test", &crate::parse("test", &text), 1, &Setup::ALL[..1]).1, 1);
}

#[test]
fn a_label_that_its_table_lacks_costs_no_parameter_its_local() {
    let text = "
        private data @table { i64 1, 1, 2, 2 }
        private data @sink writable { i64 0 }
        private function @f(%kept: i64, %index: i64, %leaves: i32) -> i64 {
            inline never
            %other = mul %index, 1000
            store %other, [@sink]
            branch %leaves, out(%other), dispatch
        dispatch:
            %to: i64 = load [@table + %index * 8]
            indirect_branch %to { 1: one, 2: two, 3: three }
        three:
            store i64 3, [@sink] volatile
            jump one
        one:
            store i64 1, [@sink] volatile
            jump out(%kept)
        two:
            return 5
        out(%x: i64):
            %tenth = udiv %x, 10
            return %tenth
        }
        function @test() -> i64 {
            %result = call @f(70, 1, 0)
            return %result
        }";
    agrees_with_the_interpreter(text);
}

#[test]
fn a_callee_that_only_the_optimiser_finds_changes_no_import_and_is_not_refused() {
    let running = module("function @seven() -> i64 {\nreturn 7\n}");
    let added = module(
        "import @seven
        data @kind writable { i8 0 }
        private function @one(%x: i64) -> i64 {
            return %x
        }
        private function @apply(%callee: i64, %takes_one: i8) -> i64 {
            inline always
            branch %takes_one, unary, nullary
        unary:
            %a = call %callee(1) as (i64) -> i64
            return %a
        nullary:
            %b = call %callee() as () -> i64
            return %b
        }
        function @test() -> i64 {
            %no: i8 = load [@kind]
            %yes = xor %no, 1
            %a = call @apply(@seven, %no)
            %b = call @apply(@one, %yes)
            %sum = add %a, %b
            return %sum
        }",
    );
    assert_eq!(run(&[running, added.with_imported_memory(true)], &["test"]), ["8"]);
}

#[test]
fn what_webassembly_cannot_express_is_refused_by_name_and_place() {
    let cases = [
        ("assume @g, next, next\nnext:", "`assume`"),
        ("inline_cache %x, 1", "`inline_cache`"),
        ("exit 1(%x)\nnext:", "`exit`"),
        ("entry 1(i64)", "`entry`"),
        ("poll 8", "`poll`"),
        ("embedded 0", "`embedded`"),
        ("frame_address", "`frame_address`"),
        ("return_address", "`return_address`"),
        ("call @g() returns_twice", "`returns_twice`"),
        (
            "personality @g\ninvoke @g() to next unwind pad\npad:\nlanding_pad cleanup\nreturn\nnext:",
            "personality \"g\"",
        ),
        ("personality fettle\nresume %x\nnext:", "`resume` needs its exception from a `landing_pad`"),
        ("call @f() as ()", "\"f\" is (context i64), and WebAssembly cannot call it as ()"),
        ("tail_call @g(%x) as (...)\nnext:", "no place for variadic arguments"),
    ];
    for (body, cause) in cases {
        for tier in [Tier::Fast, Tier::Opt] {
            let text =
                format!("import @g()\nfunction @f(%x: context i64) {{\nposition 7:3\n{body}\nreturn\n}}");
            let error = module(&text).with_tier(tier).compile().unwrap_err();
            let place = error.in_text().map(|place| (place.file(), place.line()));
            assert_eq!((error.kind(), place), (ErrorKind::Invalid, Some(("test.fet", 3))), "{error}");
            let parts = [cause, "in function \"f\", instruction", "source position 7:3"];
            assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");
        }
    }
}

#[test]
fn so_is_what_a_module_has_no_room_for() {
    let params: Vec<_> = (0..1001).map(|index| format!("%p{index}: i32")).collect();
    let cases = [
        (module("data @memory { i8 0 }"), "keeps the name \"memory\""),
        (module("data @d { i64 @__stack_pointer }\nimport @__stack_pointer"), "\"__stack_pointer\""),
        (module("data @huge writable { zero 5_000_000_000 }"), "\"huge\" ends beyond"),
        (WasmModule::new().with_stack_bytes(u32::MAX), "the stack and the data"),
        (
            module("data @far { i8 @end - @far\nzero 1000 }\nprivate data @end { i8 0 }"),
            "does not fit 1 bytes",
        ),
        (module(&format!("function @f({}) {{\nreturn\n}}", params.join(", "))), "1001 parameters"),
    ];
    for (module, cause) in cases {
        let error = module.compile().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
