//! Joins the VM to an engine.

use std::sync::{Arc, Mutex};

use fettle::ir::Body;
use fettle::{Config, Engine, Escape, Function, Host, ModuleOptions, TakenExit, Thread};

use crate::Step;
use crate::bytecode::{Op, Program};
use crate::translate::{APPLY, EXCEPTION_TAG, Guess, PRINT, signature, translate};
use crate::value::{Operator, Outcome, Value};
use crate::vm::{Vm, print};

/// The Rust type of [`signature`].
type Entry = unsafe extern "C-unwind" fn(&Vm, usize, *const Value) -> Value;

pub struct Jit {
    thread: Thread,
    /// One for each routine. They keep their module alive.
    functions: Vec<Function>,
}

impl Jit {
    pub fn new(program: &Arc<Program>, step: Step, is_tracing: bool) -> fettle::Result<Self> {
        let guesses =
            program.routines.iter().map(|routine| vec![Guess::Integers; routine.code.len()]).collect();
        let hooks = Hooks { program: program.clone(), step, is_tracing, guesses: Mutex::new(guesses) };
        let engine = Engine::new(Config::new().with_host(Arc::new(hooks)))?;
        let module = engine.module(ModuleOptions::new());
        module.bind(APPLY, apply as *const u8)?;
        module.bind(PRINT, print as *const u8)?;
        let mut functions = Vec::new();
        for (index, routine) in program.routines.iter().enumerate() {
            let function = module.declare_replaceable(routine.name.as_str(), signature())?;
            function.set_user_data(index);
            function.set_fallback(Some(interpret as Entry as *const u8))?;
            functions.push(function);
        }
        Ok(Self { thread: engine.thread(), functions })
    }

    pub fn call(&self, vm: &Vm, routine: usize, arguments: &[Value]) -> Outcome {
        // SAFETY: `Entry` matches the signature, the parser counted the arguments, and the closure owns nothing.
        let result = unsafe {
            let entry: Entry = self.functions[routine].cast();
            self.thread.enter(|| entry(vm, routine, arguments.as_ptr()))
        };
        result.map_err(|escape| match escape {
            Escape::Exception { payload, .. } => Value(payload),
            other => unreachable!("the translator makes nothing that traps: {other}"),
        })
    }
}

struct Hooks {
    program: Arc<Program>,
    step: Step,
    is_tracing: bool,
    /// By routine and instruction.
    guesses: Mutex<Vec<Vec<Guess>>>,
}

impl Host for Hooks {
    fn body(&self, function: &Function) -> fettle::Result<Body> {
        let routine = function.user_data();
        let body = translate(&self.program, routine, self.step, &self.guesses.lock().unwrap()[routine]);
        match &body {
            Ok(_) => self.trace(function, format_args!("translated")),
            Err(error) => self.trace(function, format_args!("interpreted: {error}")),
        }
        body
    }

    fn exit(&self, function: &Function, exit: &TakenExit<'_>) -> bool {
        let (routine, pc) = (function.user_data(), exit.id() as usize);
        let registers: Vec<_> = exit.values().iter().map(|bits| Value(bits.get())).collect();
        self.learn(function, pc, &registers);
        // SAFETY: every routine's context is the VM that called it.
        let vm = unsafe { &*exit.context().cast::<Vm>() };
        exit.results()[0].set(value_or_throw(vm.resume(routine, pc, &registers)).0);
        true
    }
}

impl Hooks {
    fn learn(&self, function: &Function, pc: usize, registers: &[Value]) {
        let Op::Binary { left, right, .. } = self.program.routines[function.user_data()].code[pc].op else {
            unreachable!("only operators have guards");
        };
        let mut guesses = self.guesses.lock().unwrap();
        let guess = &mut guesses[function.user_data()][pc];
        let wider = guess.widen(registers[left], registers[right]);
        // Older calls of the old code may still fail the same guard.
        if std::mem::replace(guess, wider) != wider {
            drop(guesses);
            self.trace(function, format_args!("instruction {pc} now expects {wider:?}"));
            function.undefine().expect("it was declared replaceable");
        }
    }

    fn trace(&self, function: &Function, what: std::fmt::Arguments<'_>) {
        if self.is_tracing {
            eprintln!("[{}] {what}", function.name());
        }
    }
}

/// Takes the calls of a routine that could not be compiled.
unsafe extern "C-unwind" fn interpret(vm: &Vm, routine: usize, arguments: *const Value) -> Value {
    // SAFETY: each caller passes as many arguments as the routine takes.
    let arguments = unsafe { std::slice::from_raw_parts(arguments, vm.program.routines[routine].arity) };
    value_or_throw(vm.interpret(routine, arguments))
}

extern "C-unwind" fn apply(operator: Operator, left: Value, right: Value) -> Value {
    value_or_throw(operator.apply(left, right))
}

fn value_or_throw(outcome: Outcome) -> Value {
    // SAFETY: all generated code runs within the checked call of `Jit::call`, and every frame between can unwind.
    outcome.unwrap_or_else(|thrown| unsafe { fettle::throw(EXCEPTION_TAG, thrown.0) })
}
