//! What is dropped or removed gives back its memory, and leaves nothing stale.

use fettle::ir::{Builder, Type};
use fettle::{Config, Engine, Function, ModuleOptions, Priority, Program, Source, Tier, When};

use crate::support::process::{assert_levels_off, isolated};
use crate::support::*;

#[test]
fn compiling_and_dropping_modules_levels_off() {
    isolated(|| {
        let engine = Engine::new(Config::new()).unwrap();
        assert_levels_off(100_000, |i| {
            let function = engine.module(ModuleOptions::new()).define(adding("f", i as i64)).unwrap();
            assert_eq!(call(&function, 1), i as i64 + 1);
        });
    });
}

#[test]
fn compiling_and_removing_functions_levels_off() {
    isolated(|| {
        let module = module_with(Config::new());
        module.define(adding("lasting", 1)).unwrap();
        assert_levels_off(20_000, |i| {
            // Each names the other, and one has a call site in a function that stays.
            let (first, second) = (format!("first{i}"), format!("second{i}"));
            let functions = [calling(&first, &[second.as_str(), "lasting"]), calling(&second, &[&first])];
            let functions = functions.map(|body| module.define(body).unwrap());
            functions.iter().for_each(|function| function.compile(Tier::Fast, When::Now).unwrap());
            functions.iter().for_each(Function::remove);
        });
    });
}

#[test]
fn a_linked_program_is_freed_whole() {
    let text = "
        import @labs(i64) -> i64
        data @table { i64 @even, @odd }
        data @big writable { zero 1000000 }
        private data @mine writable thread_local { i64 1 }
        private function @never() {
            call @never()
            return
        }
        private function @odd(%x: i64) -> i64 {
            %mine = thread_local @mine
            %one: i64 = load [%mine]
            %less = sub %x, %one
            %y = call @even(%less)
            return %y
        }
        function @even(%x: i64) -> i64 {
            branch %x, more, done
        more:
            %y = call @odd(%x)
            return %y
        done:
            %z = call @labs(-4)
            return %z
        }";
    isolated(|| {
        let engine = Engine::new(Config::new().with_workers(0)).unwrap();
        let program = Program::read(&engine, [Source::new("", fet(text))]).unwrap();
        assert_levels_off(3000, |_| {
            let module = engine.module(ModuleOptions::new());
            module.link(&program).unwrap();
            module.link(&program).unwrap_err();
            assert_eq!(call_named(&module, "even", 2), 4);
            module.compile(Tier::Fast, When::Queued(Priority::Low)).unwrap();
        });
        let live: Vec<_> = engine.statistics().iter().filter(|(name, _)| name.starts_with("live_")).collect();
        assert!(live.iter().all(|&(_, amount)| amount == 0), "{live:?}");
    });
}

#[test]
fn making_and_dropping_engines_levels_off() {
    isolated(|| {
        assert_levels_off(300, |_| {
            let (sender, compiled) = std::sync::mpsc::channel();
            let hooks =
                Hooks { event: Some(Box::new(move |_, _| sender.send(()).unwrap())), ..Hooks::default() };
            let engine = Engine::new(hooks.config()).unwrap();
            let module =
                engine.cached("key", ModuleOptions::new(), |module| module.define(adding("f", 1)).map(drop));
            let module = module.unwrap();
            module.compile(Tier::Fast, When::Queued(Priority::Low)).unwrap();
            compiled.recv().unwrap();
            engine.finish_queue();
            assert_eq!(call_named(&module, "f", 1), 2);
        });
    });
}

#[test]
fn a_long_chain_of_imports_is_dropped_without_recursion() {
    let engine = Engine::new(Config::new()).unwrap();
    let import = |last, _| engine.module(ModuleOptions::new().with_import(&last));
    drop((0..100_000).fold(engine.module(ModuleOptions::new()), import));
    assert_eq!(engine.statistics().live_modules(), 0);
}

#[test]
fn a_reused_address_has_no_stale_code_or_unwind_data() {
    let module = module();
    module.bind("throw", native::address("throw_integer")).unwrap();
    for round in 0..200 {
        // Frames of different shapes take turns at the addresses that the last round freed.
        let mut b = Builder::new("f", unary());
        let (slot, value) = (b.stack_slot(16 << (round % 9), 16 << (round % 3)), b.int(Type::I64, round));
        b.store(value, slot);
        let (throw, thrown) = (b.address_of("throw"), b.load(Type::I64, slot));
        let result = b.call(throw, &unary(), &[thrown]);
        b.ret(&result);
        let function = module.define(b.finish().unwrap()).unwrap();
        assert_eq!([0, 0].map(|_| native::caller("catch_integer")(function.address(), 0)), [round; 2]);
        function.remove();
    }
}

#[test]
fn threads_can_share_a_callee_while_their_callers_come_and_go() {
    let shared = module();
    shared.define(adding("shared", 1)).unwrap();
    let churn = |thread: i64| {
        for round in 0..2000 {
            let module = shared.engine().module(ModuleOptions::new().with_import(&shared));
            module.define(adding("own", thread * round)).unwrap();
            assert_eq!(
                call(&module.define(calling("f", &["shared", "own"])).unwrap(), 0),
                thread * round + 1
            );
        }
    };
    std::thread::scope(|scope| (1..=4).for_each(|thread| drop(scope.spawn(move || churn(thread)))));
}
