//! A system that denies executable memory or `membarrier` gives errors and fallbacks, and no crash.

use fettle::ir::{Builder, Type};
use fettle::{Config, Engine, ErrorKind, Function, Module, Tier, When};

use crate::support::*;
use crate::system::{Request, allow_all, refuse};

fn deny(denied: Request) {
    refuse(move |request| request == denied);
}

#[test]
fn a_new_engine_is_refused_with_the_reason() {
    process::isolated(|| {
        deny(Request::MapExecutable);
        let error = Engine::new(Config::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::System);
        assert!(error.to_string().contains("executable memory"), "{error}");
    });
}

#[test]
fn a_function_that_gets_no_pages_falls_back_and_can_be_compiled_later() {
    process::isolated(|| {
        let mut b = Builder::new("large", unary());
        let large = b.int(Type::I64, 1 << 40);
        let sum = (0..200_000).fold(b.param(0), |sum, _| b.add(sum, large));
        b.ret(&[sum]);
        let function = module_with(Config::new()).define(b.finish().unwrap()).unwrap();
        function.set_fallback(Some(negate as _)).unwrap();

        deny(Request::MapExecutable);
        assert_eq!(call(&function, 1), -1);
        assert_eq!(function.error().unwrap().kind(), ErrorKind::System);
        allow_all();
        function.compile(Tier::Fast, When::Now).unwrap();
        assert_eq!(call(&function, 1), (200_000 << 40) + 1);
    });
}

/// Gives `x` while `fact` holds, and then 0.
fn dependent(module: &Module) -> Function {
    let text = "
        import @fact
        function @f(%x: i64) -> i64 {
            assume @fact, valid, invalid
        valid:
            return %x
        invalid:
            return 0
        }";
    module.load("test.fet", fet(text)).unwrap();
    module.function("f").unwrap()
}

/// Replaces a function that has run, and gives the bytes of code that cannot be freed yet.
fn retire_some_code(module: &Module) -> u64 {
    let g = module.declare_replaceable("g", unary()).unwrap();
    for amount in [1, 2] {
        g.replace(adding("g", amount)).unwrap();
        assert_eq!(checked(&g, 0), Ok(amount));
    }
    pins::retired_bytes(&module.engine())
}

#[test]
fn without_membarrier_check_points_test_flags_and_pins_fence() {
    process::isolated(|| {
        deny(Request::Membarrier);
        let module = module_with(Config::new().with_reclamation(true));
        let (fact, f, _token) =
            (module.assumption("fact").unwrap(), dependent(&module), module.engine().thread());
        assert_eq!(checked(&f, 7), Ok(7));
        fact.invalidate().unwrap();
        assert_eq!((checked(&f, 7), retire_some_code(&module)), (Ok(0), 0));
    });
}

#[test]
fn while_membarrier_is_refused_later_nothing_is_invalidated_or_freed() {
    process::isolated(|| {
        let module = module_with(Config::new().with_reclamation(true));
        let (fact, f, _token) =
            (module.assumption("fact").unwrap(), dependent(&module), module.engine().thread());
        assert_eq!(checked(&f, 7), Ok(7));

        deny(Request::Membarrier);
        for _ in 0..2 {
            assert_eq!((fact.invalidate().unwrap_err().kind(), fact.is_valid()), (ErrorKind::System, true));
        }
        assert_ne!(retire_some_code(&module), 0);

        allow_all();
        fact.invalidate().unwrap();
        assert_eq!(
            (fact.is_valid(), checked(&f, 7), pins::retired_bytes(&module.engine())),
            (false, Ok(0), 0)
        );
    });
}
