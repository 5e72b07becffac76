//! An engine works without `membarrier`, and stays sound if it goes away.

use fettle::{Config, ErrorKind, Function, Module};

use crate::support::*;
use crate::system::{Request, allow_all, deny};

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
