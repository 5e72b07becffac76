//! Holds the guide to what the command prints, and every step to the interpreter.

// Programs come through `/dev/stdin`.
#![cfg(unix)]

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

const GUIDE: &str = include_str!("../../../docs/tutorial.md");
const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const STEPS: [&str; 4] = ["interpreter", "lazy", "guards", "exceptions"];
const WASM: &str = "wasm";

/// Both output streams, in order, and the exit code.
fn tiny(arguments: &[&str], input: &str) -> (String, Option<i32>) {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut child = Command::new(env!("CARGO_BIN_EXE_tiny"))
        .args(arguments)
        .current_dir(Path::new(ROOT).join("programs"))
        .stdin(Stdio::piped())
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let mut output = String::new();
    reader.read_to_string(&mut output).unwrap();
    (output, child.wait().unwrap().code())
}

/// The last step is no `--step`: it writes a module, which Node runs.
fn run(step: &str, source: &str) -> (String, Option<i32>) {
    if step != WASM {
        return tiny(&["--step", step, "/dev/stdin"], source);
    }
    let module = format!("{}/{}.wasm", env!("CARGO_TARGET_TMPDIR"), std::thread::current().name().unwrap());
    assert_eq!(tiny(&["--wasm", &module, "/dev/stdin"], source), (String::new(), Some(0)));
    let mut node = Command::new(Path::new(ROOT).join("../../.ci/node"));
    let output = node.arg(Path::new(ROOT).join("host.mjs")).arg(&module).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (text.replace(&module, "/dev/stdin"), output.status.code())
}

fn listings(language: &str) -> Vec<&'static str> {
    let blocks = GUIDE.split("```").skip(1).step_by(2);
    let found: Vec<_> = blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect();
    assert!(!found.is_empty(), "the guide has no {language}");
    found
}

#[test]
fn the_guides_commands_print_what_it_shows() {
    for listing in listings("console") {
        let (command, expected) = listing.split_once('\n').unwrap();
        let arguments: Vec<_> = command.strip_prefix("$ tiny ").unwrap().split(' ').collect();
        assert_eq!(tiny(&arguments, ""), (expected.to_owned(), Some(0)), "{command}");
    }
    for step in STEPS {
        assert!(GUIDE.contains(&format!("$ tiny --step {step} ")), "the guide never runs {step}");
    }
}

#[test]
fn the_guides_programs_print_the_same_in_node() {
    for entry in std::fs::read_dir(Path::new(ROOT).join("programs")).unwrap() {
        let source = std::fs::read_to_string(entry.unwrap().path()).unwrap();
        assert_eq!(run(WASM, &source), run(STEPS[0], &source), "{source}");
    }
}

#[test]
fn every_step_gives_the_right_values() {
    let cases = [
        ("(+ 2147483647 1)", "2147483648.0"),
        ("(- -2147483648 1)", "-2147483649.0"),
        ("(= 2 2.0)", "true"),
        ("(let nan (* 0.0 1e999) (= nan nan))", "false"),
        ("(try (< true 1) catch error error)", "type error"),
        ("(try (try (throw 1) catch a (throw (+ a 1))) catch b (* b 10))", "20"),
        ("(let x 1 (try (do (set x 2) (+ x 0.5) (throw 3)) catch y (+ x y)))", "5"),
        ("(let i 0 (let sum 0 (while (< i 100000) (set sum (+ sum (set i (+ i 1))))) sum))", "5000050000.0"),
    ];
    let body: String = cases.iter().map(|(expression, _)| format!("(print {expression})")).collect();
    let expected: String = cases.iter().map(|(_, value)| format!("{value}\n")).collect();
    for step in STEPS.into_iter().chain([WASM]) {
        let output = run(step, &format!("(fn main () {body} (throw 9))"));
        assert_eq!(
            output,
            (format!("{expected}tiny: /dev/stdin: uncaught exception: 9\n"), Some(1)),
            "{step}"
        );
    }
}

#[test]
fn a_wrong_program_is_refused_with_its_line() {
    let deep = format!("(fn main () {}", "(do ".repeat(10_000));
    for (source, message) in [
        ("", "there is no `(fn main () ...)`"),
        ("(fn main ()\n  x)", "line 2: `x` is no value"),
        ("(fn main ()\n  (f))", "line 2: no function is named `f`"),
        ("(fn main () (f 1))\n(fn f () 1)", "line 1: `f` has another number of parameters"),
        ("(fn f () 1)\n(fn f () 2)", "line 2: a second function of this name"),
        ("(fn tiny.apply () 1)", "line 1: `tiny.apply` is no name"),
        ("(fn main () (+ 1 2 3))", "line 1: expected `)`"),
        ("(fn main () ; a comment)", "line 1: unexpected end"),
        (&deep, "line 1: too many values at once"),
    ] {
        assert_eq!(run("exceptions", source), (format!("tiny: /dev/stdin: {message}\n"), Some(1)));
    }
}

struct Generator(u64);

impl Generator {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    fn pick(&mut self, words: &'static str) -> &'static str {
        words.split(' ').nth(self.below(words.split(' ').count())).unwrap()
    }

    /// It may call the first `callees` functions, so every program ends.
    fn expression(&mut self, depth: u32, callees: usize) -> String {
        if depth == 0 {
            return self.pick("a a a b b b 0 1 -3 65536 2147483647 0.5 -0.0 true").into();
        }
        let [x, y] = [(); 2].map(|()| self.expression(depth - 1, callees));
        match self.below(12) {
            0 => format!("(if (< a b) {x} {y})"),
            1 => format!("(try {x} catch b {y})"),
            2 => format!("(do (set a {x}) {y})"),
            3 => format!("(if (= a {x}) (throw {y}) b)"),
            4 => format!("(let b {x} {y})"),
            5 | 6 if callees > 0 => format!("(f{} {x} {y})", self.below(callees)),
            _ => format!("({} {x} {y})", self.pick("+ - * + - * + - < =")),
        }
    }
}

#[test]
fn random_programs_print_the_same_at_every_step() {
    for seed in 0..8 {
        let (mut generator, mut source, mut calls) = (Generator(seed), String::new(), String::new());
        for index in 0..8 {
            source += &format!("(fn f{index} (a b) {})\n", generator.expression(3, index));
            calls += &format!("(print (try (f{index} x y) catch thrown thrown))\n");
        }
        source += &format!("(fn all (x y) {calls})\n");
        source +=
            "(fn main () (all 1 2) (all 3 3) (all 1.5 2.5) (all 99999 -99999) (all 2 0.5) (all true 1))";
        let expected = run(STEPS[0], &source);
        assert_eq!((expected.0.lines().count(), expected.1), (48, Some(0)), "{source}");
        for step in STEPS[1..].iter().chain(&[WASM]) {
            assert_eq!(run(step, &source), expected, "{step}:\n{source}");
        }
    }
}
