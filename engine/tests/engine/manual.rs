//! The manual's Rust listings, each with what it takes for granted. The command's tests see that they are all here.

use std::sync::{Arc, OnceLock};

use fettle::ir::{Body, Builder, IntCondition, SideExit, Signature, TrapCode, Type};
use fettle::{Escape, Function, Host, Module, Result, TakenExit};

use crate::support::{Unary, adding, call, module, module_with, unary};

type Binary = extern "C-unwind" fn(i64, i64) -> i64;

fn binary() -> Signature {
    Signature::new(&[Type::I64; 2], &[Type::I64])
}

fn division() -> Body {
    let mut b = Builder::new("divide", binary());
    let quotient = b.sdiv(b.param(0), b.param(1));
    b.ret(&[quotient]);
    b.finish().unwrap()
}

#[test]
fn a_first_function() -> Result<()> {
    use fettle::ir::{Builder, Signature, Type};
    use fettle::{Config, Engine, ModuleOptions};

    let mut b = Builder::new("add", Signature::new(&[Type::I64, Type::I64], &[Type::I64]));
    let sum = b.add(b.param(0), b.param(1));
    b.ret(&[sum]);

    let module = Engine::new(Config::new())?.module(ModuleOptions::new());
    let add: extern "C-unwind" fn(i64, i64) -> i64 = unsafe { module.define(b.finish()?)?.cast() };
    assert_eq!(add(2, 3), 5);
    Ok(())
}

#[test]
fn a_checked_call() -> Result<()> {
    let function = module().define(division())?;
    let (engine, divide) = (function.module().engine(), unsafe { function.cast::<Binary>() });

    let thread = engine.thread();
    match unsafe { thread.enter(|| divide(1, 0)) } {
        Ok(quotient) => println!("{quotient}"),
        Err(Escape::Trap(function, trap)) => println!("{} in {}", trap.code(), function.name()),
        Err(other) => println!("{other}"),
    }

    let outcome = unsafe { thread.enter(|| divide(1, 0)) };
    assert!(matches!(outcome, Err(Escape::Trap(_, trap)) if trap.code() == TrapCode::DIVISION_BY_ZERO));
    Ok(())
}

#[test]
fn specialising() -> Result<()> {
    let (module, divide) = (module(), division());

    let by_ten = module.define(divide.specialize("divide_by_ten", &[(1, 10)])?)?;

    assert_eq!(call(&by_ten, 70), 7);
    Ok(())
}

#[test]
fn hardening() {
    use fettle::{Config, Engine, Hardening};

    let config = Config::new().with_hardening(Hardening::Cet, true).with_hardening(Hardening::Sls, true);

    assert_eq!(Engine::new(config).is_ok(), cfg!(target_arch = "x86_64"));
}

#[test]
fn replacing() -> Result<()> {
    let (module, signature, first_body, second_body) = (module(), unary(), adding("f", 1), adding("f", 2));

    let f = module.declare_replaceable("f", signature)?;
    f.replace(first_body)?;
    f.replace(second_body)?;
    f.undefine()?;

    assert_eq!(
        f.compile(fettle::Tier::Fast, fettle::When::Now).unwrap_err().kind(),
        fettle::ErrorKind::NoBody
    );
    Ok(())
}

#[test]
fn pinning() -> Result<()> {
    struct Handlers(Function);
    impl Handlers {
        fn current(&self) -> Unary {
            unsafe { self.0.cast() }
        }
    }
    let module = module_with(fettle::Config::new().with_reclamation(true));
    let (engine, handlers, argument) = (module.engine(), Handlers(module.define(adding("f", 1))?), 4);

    let thread = engine.thread();
    thread.pin();
    let result = handlers.current()(argument);
    thread.unpin()?;

    assert_eq!(result, 5);
    Ok(())
}

struct Interpreter;

impl Interpreter {
    fn interpret(&self, _: &Function, pc: u32, total: u64, index: u64) -> u64 {
        100 * u64::from(pc) + 10 * total + index
    }
}

impl Host for Interpreter {
    fn exit(&self, function: &Function, exit: &TakenExit<'_>) -> bool {
        let [total, index] = exit.values() else { return false };
        exit.results()[0].set(self.interpret(function, exit.id(), total.get(), index.get()));
        true
    }
}

fn interpreted() -> Module {
    module_with(fettle::Config::new().with_host(Arc::new(Interpreter)))
}

#[test]
fn a_guard() -> Result<()> {
    let mut b = Builder::new("f", unary());
    let (pc, tag, [integer_tag, total, index]) = (4, b.param(0), [1, 2, 3].map(|n| b.int(Type::I64, n)));

    let is_integer = b.icmp(IntCondition::Eq, tag, integer_tag);
    b.guard(is_integer, SideExit::new(pc, &[total, index]));

    b.ret(&[total]);
    let function = interpreted().define(b.finish()?)?;
    assert_eq!([call(&function, 1), call(&function, 0)], [2, 423]);
    Ok(())
}

#[test]
fn an_assumption() -> Result<()> {
    let (module, mut b) = (interpreted(), Builder::new("f", unary()));
    let deoptimize = b.block();

    let unchanged = module.assumption("print is unchanged")?;
    b.assume("print is unchanged", deoptimize);

    b.ret(&[b.param(0)]);
    b.switch_to(deoptimize);
    b.exit(SideExit::new(4, &[b.param(0); 2]));
    let function = module.define(b.finish()?)?;
    assert_eq!(call(&function, 1), 1);

    unchanged.invalidate()?;

    assert_eq!(call(&function, 1), 411);
    Ok(())
}

#[test]
fn an_extra_entry() -> Result<()> {
    let mut b = Builder::new("f", unary());
    let (pc, start, header, index) = (4, b.block(), b.block(), b.variable(Type::I64));

    let (entered, state) = b.entry(pc, &[Type::I64]);
    b.jump(start);
    b.switch_to(entered);
    b.set(index, state[0]);
    b.jump(header);

    b.switch_to(start);
    b.set(index, b.param(0));
    b.jump(header);
    b.switch_to(header);
    let result = b.get(index);
    b.ret(&[result]);
    let function = module().define(b.finish()?)?;
    let entry = function.define_entry(pc, "f_at_4")?;
    assert_eq!([call(&function, 1), unsafe { entry.cast::<Binary>()(1, 2) }], [1, 2]);
    Ok(())
}

#[test]
fn moving_objects() -> Result<()> {
    struct Heap;
    impl Heap {
        fn forward(&self, object: u64) -> u64 {
            object + 1
        }
    }
    fn collect(engine: &fettle::Engine, heap: &Heap) -> Result<()> {
        let thread = engine.thread();
        thread.walk_roots(|root| root.set(heap.forward(root.get())))?;
        engine.walk_embedded(|root| root.set(heap.forward(root.get())));
        Ok(())
    }
    static MODULE: OnceLock<Module> = OnceLock::new();
    extern "C-unwind" fn allocate() {
        collect(&MODULE.get().unwrap().engine(), &Heap).unwrap();
    }
    let mut b = Builder::new("f", unary());
    let (held, callee) = (b.int_to_ref(b.param(0)), b.address_of("allocate"));
    b.call(callee, &Signature::new(&[], &[]), &[]);
    let [held, embedded] = [held, b.embedded(100)].map(|object| b.ref_to_int(object));
    let sum = b.add(held, embedded);
    b.ret(&[sum]);
    let module = MODULE.get_or_init(module);
    module.bind("allocate", allocate as *const u8)?;
    assert_eq!(call(&module.define(b.finish()?)?, 10), 11 + 101);
    Ok(())
}

#[cfg(feature = "wasm")]
#[test]
fn webassembly() -> Result<(), Box<dyn std::error::Error>> {
    use fettle::WasmModule;
    let (body, folder) = (adding("f", 1), tempfile::tempdir()?);
    let path = &folder.path().join("out.wasm");

    let mut module = WasmModule::new();
    module.define(body)?;
    std::fs::write(path, module.compile()?)?;

    wasmparser::validate(&std::fs::read(path)?)?;
    Ok(())
}
