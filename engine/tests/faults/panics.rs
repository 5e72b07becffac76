//! A panic in the middle of a compilation. The reader of a deferred body runs there, so one stands in for a faulty pass.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use fettle::ir::Body;
use fettle::{Config, ErrorKind, Function, Module, Priority, Program, Source, SourceError, Tier, When};
use fettle_codegen::ir::{self, BodyReader};

use crate::support::*;

/// Says that it has been entered, gives other threads time to queue up, and panics.
struct Faulty(Sender<()>);

impl BodyReader for Faulty {
    fn read(&self, _: usize) -> Result<Body, SourceError> {
        let _ = self.0.send(());
        std::thread::sleep(Duration::from_millis(50));
        std::panic::resume_unwind(Box::new("a planted fault"))
    }
}

/// The function `f`, which falls back on [`negate`].
fn faulty(module: &Module, entered: Sender<()>) -> Function {
    let text = fet("function @f(%x: i64) -> i64 {\n return %x\n }");
    let mut unit = ir::text::parse(Source::new("test.fet", text.into_bytes())).unwrap();
    unit.functions[0].body = ir::Body::Deferred(Arc::new(Faulty(entered)), 0);
    module.link(&Program::from_units(vec![unit]).unwrap()).unwrap();
    let function = module.function("f").unwrap();
    function.set_fallback(Some(negate as _)).unwrap();
    function
}

#[test]
fn a_panic_fails_one_function_and_wakes_its_waiters() {
    process::isolated(|| {
        let (module, (entered, compiling)) = (module_with(Config::new().with_workers(1)), channel());
        let f = faulty(&module, entered);
        f.compile(Tier::Fast, When::Queued(Priority::High)).unwrap();
        compiling.recv().unwrap();
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| assert_eq!(call(&f, 5), -5)))));
        module.engine().finish_queue();
        let error = f.error().unwrap();
        assert_eq!(error.kind(), ErrorKind::System);
        assert!(error.to_string().contains("internal error in function \"f\": a planted fault"), "{error}");

        assert_eq!(call(&module.define(adding("g", 1)).unwrap(), 5), 6);
        f.define(adding("f", 2)).unwrap();
        assert_eq!(call(&f, 5), 7);
        os::also_in_a_child(|| assert_eq!(call(&f, 6), 8));
    });
}

#[test]
fn a_panic_in_the_optimiser_leaves_the_fast_code_running() {
    let module = module_with(tiering_at_once());
    faulty(&module, channel().0);
    let caller = module.define(calling("caller", &["f"])).unwrap();
    caller.compile(Tier::Fast, When::Now).unwrap();
    let error = caller.compile(Tier::Opt, When::Now).unwrap_err();
    assert!(error.to_string().contains("internal error in function \"caller\""), "{error}");
    assert_eq!(([1, 2, 3].map(|x| call(&caller, x)), caller.tier()), ([-1, -2, -3], Some(Tier::Fast)));
}
