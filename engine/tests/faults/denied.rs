//! A system that denies executable memory gives errors and fallbacks, and no crash.

use fettle::ir::{Builder, Type};
use fettle::{Config, Engine, ErrorKind, Tier, When};

use crate::support::*;
use crate::system::{Request, allow_all, deny};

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
        let error = function.error().unwrap();
        assert_eq!(error.kind(), ErrorKind::System);
        assert!(error.to_string().contains("executable memory"), "{error}");
        allow_all();
        function.compile(Tier::Fast, When::Now).unwrap();
        assert_eq!(call(&function, 1), (200_000 << 40) + 1);
    });
}
