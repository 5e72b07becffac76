//! Validates modules, runs them in Node, and compares that with the interpreter.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use fettle::ir::{Position, Signature, Type};
use fettle::{Tier, WasmModule};
use fettle_codegen::Trace;
use fettle_codegen::ir::interpret::{Interpreter, Stop};
use fettle_codegen::ir::random::{self, Choices, Options};
use fettle_codegen::ir::{Linkage, Unit};
use fettle_codegen::wasm::Compiled;
use wasmparser::{Validator, WasmFeatures};

/// How a module is made.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub tier: Tier,
    /// If so, it joins an empty module.
    pub imports_memory: bool,
}

impl Setup {
    pub const ALL: [Self; 4] = [
        Self { tier: Tier::Fast, imports_memory: false },
        Self { tier: Tier::Opt, imports_memory: true },
        Self { tier: Tier::Opt, imports_memory: false },
        Self { tier: Tier::Fast, imports_memory: true },
    ];
}

pub fn random_program(choices: &mut dyn Choices) -> Unit {
    let options = Options::default().with_portable(true).with_exceptions(choices.up_to(1) == 1);
    random::program(choices, options)
}

/// The names of a unit's tests, which are its public functions of type `() -> i64`, so many times over.
pub fn calls(unit: &Unit, rounds: usize) -> Vec<&str> {
    let signature = Signature::new(&[], &[Type::I64]);
    let tests = unit.functions.iter().filter(|it| it.linkage == Linkage::Public && it.signature == signature);
    std::iter::repeat_n(tests, rounds).flatten().map(|test| &*test.name).collect()
}

/// The outcome of each call, or why the unit has no defined one.
pub fn interpret(unit: &Unit, calls: &[&str]) -> Result<Vec<String>, String> {
    let mut interpreter = Interpreter::new(unit).map_err(|error| error.to_string())?;
    let call = |name: &&str| {
        interpreter.set_fuel(random::MAX_STEPS);
        match interpreter.call(name, &[]) {
            Ok(results) => Ok(results[0].to_string()),
            Err(Stop::Trap(code, Position { line, column })) => {
                Ok(format!("trap {} at {line}:{column}", code.number()))
            }
            Err(Stop::Exception(tag, payload)) => Ok(format!("exception {tag} with {payload}")),
            Err(stop) => Err(format!("{name}: {stop}")),
        }
    };
    calls.iter().map(call).collect()
}

/// Compiles a unit and makes the calls. It is an error if any has another outcome than `expected` says.
pub fn compare(unit: &Unit, setup: Setup, calls: &[&str], expected: &[String]) -> Result<Compiled, String> {
    let mut module = WasmModule::new().with_tier(setup.tier).with_imported_memory(setup.imports_memory);
    module.add_unit(unit.clone());
    let compiled =
        module.compile_traced(None, &mut Trace::default()).map_err(|error| format!("refused: {error}"))?;
    let host = setup.imports_memory.then(|| WasmModule::new().compile().unwrap());
    let modules: Vec<_> = host.iter().chain([&compiled.bytes]).map(Vec::as_slice).collect();
    match run(&modules, calls)? {
        actual if actual == expected => Ok(compiled),
        actual => Err(format!("wrong outcome: {calls:?} give {actual:?}, and should give {expected:?}")),
    }
}

pub fn validate(module: &[u8]) -> Result<(), String> {
    let features = WasmFeatures::WASM2
        | WasmFeatures::TAIL_CALL
        | WasmFeatures::EXCEPTIONS
        | WasmFeatures::EXTENDED_CONST;
    Validator::new_with_features(features)
        .validate_all(module)
        .map_err(|error| format!("invalid: {error}"))?;
    Ok(())
}

/// Validates modules, joins the others to the first, and gives the outcome of each call.
pub fn run(modules: &[&[u8]], calls: &[&str]) -> Result<Vec<String>, String> {
    for module in modules {
        validate(module)?;
    }
    let digits = |bytes: &&[u8]| -> String {
        bytes
            .iter()
            .flat_map(|byte| [byte >> 4, byte & 15])
            .filter_map(|it| char::from_digit(it.into(), 16))
            .collect()
    };
    let modules: Vec<_> = modules.iter().map(digits).collect();
    let answer =
        NODE.with_borrow_mut(|node| node.ask(&format!("[[\"{}\"], {calls:?}]\n", modules.join("\", \""))));
    Ok(answer.split_terminator('\t').map(Into::into).collect())
}

thread_local! {
    static NODE: RefCell<Node> = RefCell::new(Node::start());
}

/// A process that runs `runner.mjs`.
struct Node {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Node {
    fn start() -> Self {
        // Each crate that includes this file lies directly in the repository.
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/node"));
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../engine/tests/wasm/runner.mjs"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn ask(&mut self, request: &str) -> String {
        self.child.stdin.as_ref().unwrap().write_all(request.as_bytes()).expect("Node is running");
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        assert_eq!(answer.pop(), Some('\n'), "Node has ended");
        answer
    }
}

impl Drop for Node {
    /// Waiting closes its input, which ends it.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
