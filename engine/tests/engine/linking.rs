//! Names: across files, modules, the host and the process. Data and thread-locals.

use fettle::{Data, ErrorKind, Module, ModuleOptions, Program, Result, Source, Tier, When};

use crate::support::*;

fn program(files: &[&str]) -> Result<Program> {
    Program::read(
        &module().engine(),
        files.iter().zip('a'..).map(|(text, name)| Source::new(&format!("{name}.fet"), fet(text))),
    )
}

fn linked(files: &[&str]) -> Module {
    let module = module();
    module.link(&program(files).unwrap()).unwrap();
    module
}

/// The text of a function that gives a constant.
fn giving(linkage: &str, name: &str, value: i64) -> String {
    format!("{linkage} function @{name}(%x: i64) -> i64 {{\n return {value}\n}}\n")
}

/// The text of a public function that gives what another does.
fn forwarding(name: &str, callee: &str) -> String {
    format!("function @{name}(%x: i64) -> i64 {{\n %y = call @{callee}(%x) as (i64) -> i64\n return %y\n}}\n")
}

fn word(module: &Module, name: &str) -> i64 {
    unsafe { *module.lookup(name).unwrap().cast() }
}

#[test]
fn each_file_sees_its_own_private_names() {
    let a = giving("private", "own", 1) + &forwarding("a", "own");
    let b = giving("private", "own", 2) + &forwarding("b", "own");
    let c = "import @own\n".to_owned() + &forwarding("c", "own");
    let module = linked(&[&a, &b, &c, &giving("", "own", 3)]);
    assert_eq!(["a", "b", "c", "own"].map(|name| call_named(&module, name, 0)), [1, 2, 3, 3]);
    assert_eq!(linked(&[&a]).lookup("own"), None);
}

#[test]
fn a_public_definition_hides_weak_ones_and_the_first_weak_one_hides_the_rest() {
    let user = giving("weak", "f", 1) + &forwarding("user", "f");
    let (weak, public) = (giving("weak", "f", 2), giving("", "f", 3));
    for (files, expected) in [
        ([&user, &weak, &weak], 1),
        ([&weak, &user, &weak], 2),
        ([&user, &public, &weak], 3),
        ([&public, &user, &weak], 3),
    ] {
        let module = linked(&files.map(String::as_str));
        assert_eq!([call_named(&module, "user", 0), call_named(&module, "f", 0)], [expected; 2]);
        assert_eq!(module.functions().len(), 2);
    }
    let module = loaded(&weak);
    module.load("later.fet", fet(&user)).unwrap();
    assert_eq!(call_named(&module, "user", 0), 2);
}

#[test]
fn the_largest_common_symbol_wins() {
    let common = |size| format!("weak data @common writable {{ zero {size} }}");
    let module = linked(&[&common(8), &common(800), &common(80)]);
    assert_eq!(module.engine().statistics().live_data_bytes(), 800);
}

#[test]
fn an_alias_names_its_own_files_definition() {
    let a = giving("weak", "f", 1) + "alias @g = @f\nweak data @d { i64 5, 6 }\nalias @second = @d + 8";
    let module = linked(&[&a, &(giving("", "f", 2) + "data @d { i64 7, 8 }\nalias @h = @f")]);
    assert_eq!(["f", "g", "h"].map(|name| call_named(&module, name, 0)), [2, 1, 2]);
    assert_eq!((word(&module, "d"), word(&module, "second")), (7, 6));
    assert_eq!(module.lookup("h"), module.lookup("f"));
}

#[test]
fn a_weak_import_is_null_unless_something_defines_it() {
    let module =
        loaded("weak import @absent\nweak import @labs\ndata @a { i64 @absent }\ndata @b { i64 @labs }");
    assert_eq!((word(&module, "a"), word(&module, "b")), (0, os::labs() as i64));
}

#[test]
fn faults_of_linking_name_the_symbol_and_the_place() {
    let f = giving("", "f", 1);
    let cases: [(&[&str], _, _); 5] = [
        (&[&f, "\nimport @absent"], ErrorKind::Undefined, r#"b.fet:3:8: undefined symbol "absent""#),
        (&["import @absent thread_local"], ErrorKind::Undefined, r#"a.fet:2:8: undefined symbol "absent""#),
        (&[&f, &f], ErrorKind::Duplicate, r#"b.fet:2:11: "f" is already defined at a.fet:2"#),
        (
            &["data @v thread_local { i64 1 }", "import @v"],
            ErrorKind::Invalid,
            r#"b.fet:2:8: "v" is not thread-local here, and its definition is"#,
        ),
        (
            &["data @d { zero 999\n i8 @e - @d }\ndata @e {}"],
            ErrorKind::Invalid,
            r#"a.fet:2:6: the distance from "d" to "e" does not fit in 8 bits"#,
        ),
    ];
    for (files, kind, message) in cases {
        let error = program(files).and_then(|program| module().link(&program)).unwrap_err();
        assert_eq!((error.kind(), &*error.to_string()), (kind, message));
    }
}

#[test]
fn a_failed_link_leaves_nothing_behind() {
    let module = module();
    module.bind("taken", negate as _).unwrap();
    let good = giving("", "f", 1) + "data @d { i64 1 }";
    let error = module.link(&program(&[&good, &giving("", "taken", 2)]).unwrap()).unwrap_err();
    assert_eq!(error.to_string(), r#"b.fet:2:11: "taken" is already defined in the module"#);
    let statistics = module.engine().statistics();
    assert_eq!([statistics.functions(), statistics.live_ir_bytes(), statistics.live_data_bytes()], [0; 3]);
    module.load("good.fet", fet(&good)).unwrap();
    assert_eq!(call_named(&module, "f", 0), 1);
}

#[test]
fn a_name_is_sought_in_the_module_its_imports_the_host_and_the_process() {
    let (asked, log) = Log::new();
    let resolve = move |module: &Module, name: &str| {
        log(name.to_owned());
        (module.name() == "hosted").then_some(negate as *const u8)
    };
    let engine = Hooks { resolve: Some(Box::new(resolve)), ..Hooks::default() }.module().engine();
    let result = |module: Module| call(&module.define(calling("user", &["labs"])).unwrap(), 5);
    let [first, second, own] = [1, 2, 3].map(|amount| adding("labs", amount));
    let [first, second] =
        [first, second].map(|body| engine.module(ModuleOptions::new()).define(body).unwrap());
    let hosted = ModuleOptions::new().with_name("hosted");
    let importing = hosted.clone().with_import(first.module()).with_import(second.module());

    assert_eq!(result(engine.module(importing.clone()).define(own).unwrap().module().clone()), 8);
    assert_eq!(result(engine.module(importing)), 6);
    assert!(asked.take().is_empty());
    assert_eq!(result(engine.module(hosted)), -5);
    assert_eq!(result(engine.module(ModuleOptions::new())), 5);
    assert_eq!(asked.take(), ["labs"; 2]);

    let sealed = engine.module(ModuleOptions::new().with_process_symbols(false));
    sealed.define(calling("user", &["labs"])).unwrap();
    assert_eq!(sealed.compile(Tier::Fast, When::Now).unwrap_err().kind(), ErrorKind::Undefined);
}

#[test]
fn the_host_is_asked_once_for_each_name_and_may_define_it_instead() {
    let (asked, log) = Log::new();
    let resolve = move |module: &Module, name: &str| {
        log(name.to_owned());
        module.define(adding(name, name.parse().unwrap())).unwrap();
        None
    };
    let module = Hooks { resolve: Some(Box::new(resolve)), ..Hooks::default() }.module();
    assert_eq!(call(&module.define(calling("f", &["1", "20", "1", "300"])).unwrap(), 0), 322);
    assert_eq!(asked.take(), ["1", "20", "300"]);
}

#[test]
fn an_import_lives_as_long_as_its_importer_even_in_another_engine() {
    let library = loaded(&giving("", "f", 9));
    let engines = [library.engine(), module().engine()];
    let users = engines.each_ref().map(|engine| engine.module(ModuleOptions::new().with_import(&library)));
    drop(library);
    for user in users {
        assert_eq!(call(&user.define(calling("user", &["f"])).unwrap(), 0), 9);
    }
    assert_eq!(engines.map(|engine| engine.statistics().live_modules()), [0, 0]);
}

#[test]
fn initializers_come_in_the_order_of_priority_and_file() {
    let file = |name: &str, priority| {
        let attributes = format!("@{name} priority {priority}");
        format!("function @{name}() {{\n return\n}}\nconstructor {attributes}\ndestructor {attributes}")
    };
    let module = module();
    let initializers =
        module.link(&program(&[&file("a", 9), &file("b", 1), &file("c", 9)]).unwrap()).unwrap();
    let expected = ["b", "a", "c"].map(|name| module.lookup(name).unwrap());
    assert!(initializers.constructors().eq(expected));
    assert!(initializers.destructors().rev().eq(expected));
}

#[test]
fn one_program_gives_each_module_its_own_data() {
    let program = program(&[COUNTER]).unwrap();
    for module in [module(), module()] {
        module.link(&program).unwrap();
        assert_eq!([call_named(&module, "bump", 1), call_named(&module, "bump", 2)], [101, 103]);
    }
}

const COUNTER: &str = "
data @count writable { i64 100 }
function @bump(%x: i64) -> i64 {
    %old: i64 = load [@count]
    %new = add %old, %x
    store %new, [@count]
    return %new
}";

#[test]
fn data_is_aligned_and_holds_addresses() {
    let module = module();
    let function = module.define(adding("f", 1)).unwrap();
    let table = Data::zeroed(24).with_align(8192).with_address(0, "f", 0).with_address(8, "table", 16);
    module.define_data("table", &table.with_address(16, "labs", 0)).unwrap();
    let table = module.lookup("table").unwrap();
    assert_eq!(table.addr() % 8192, 0);
    let expected = [function.address(), table.wrapping_add(16), os::labs()];
    assert_eq!(unsafe { *table.cast::<[*const u8; 3]>() }, expected);

    let faulty = [
        (Data::zeroed(8).with_align(3), ErrorKind::Invalid),
        (Data::zeroed(u64::MAX), ErrorKind::Limit),
        (Data::zeroed(8).with_address(1, "f", 0), ErrorKind::Invalid),
        (Data::zeroed(8).with_address(u64::MAX, "f", 0), ErrorKind::Invalid),
        (Data::zeroed(8).with_address(0, "absent", 0), ErrorKind::Undefined),
    ];
    for (data, kind) in faulty {
        assert_eq!(module.define_data("faulty", &data).unwrap_err().kind(), kind);
    }
    assert_eq!(module.define_data("f", &Data::new([])).unwrap_err().kind(), ErrorKind::Duplicate);
}

#[test]
fn a_page_of_constants_is_read_only() {
    let module = loaded("data @constant { zero 5000 }\ndata @variable writable { zero 5000 }");
    let is_writable = |name| region::query(module.lookup(name).unwrap()).unwrap().is_writable();
    assert_eq!(["constant", "variable"].map(is_writable), [false, true]);
}

const THREAD_COUNTER: &str = "
import @count thread_local
function @bump(%x: i64) -> i64 {
    %count = thread_local @count
    %old: i64 = load [%count]
    %new = add %old, %x
    store %new, [%count]
    return %new
}";

fn assert_each_thread_counts_from_100(module: &Module) {
    module.load("counter.fet", fet(THREAD_COUNTER)).unwrap();
    let count =
        |step| assert_eq!([0, 0].map(|_| call_named(module, "bump", step)), [100 + step, 100 + 2 * step]);
    count(1);
    std::thread::scope(|scope| (2..5).for_each(|step| drop(scope.spawn(move || count(step)))));
}

#[test]
fn each_thread_has_its_own_thread_local() {
    let module = module();
    module
        .define_data("count", &Data::new(100i64.to_le_bytes()).with_writable(true).with_thread_local(true))
        .unwrap();
    assert_each_thread_counts_from_100(&module);
    assert_eq!(word(&module, "count"), 102);
    let error = module.define(calling("f", &["count"])).unwrap().compile(Tier::Fast, When::Now).unwrap_err();
    assert_eq!(error.to_string(), r#"in function "f": "count" is a thread-local, and has no one address"#);
}

#[cfg(target_os = "linux")]
#[test]
fn a_thread_local_can_come_from_a_shared_library() {
    process::isolated(|| {
        let _library = native::library(
            compilers::gnu("gcc"),
            "count.c",
            "_Thread_local long count = 100;",
            fettle_runtime::Library::open_global,
        );
        assert_each_thread_counts_from_100(&module());
    });
}
