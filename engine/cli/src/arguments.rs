//! The command line. The comments on these types are the text of `--help`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, Parser, ValueEnum};
use fettle::Limit;
use fettle_codegen::{Architecture, ExceptionModel, Hardening, Pass};

const FILES: &str = "Fettle IR (.fet) or LLVM IR (.ll), told apart by content; - is standard input";

/// Runs, compiles and checks Fettle IR and LLVM IR
#[derive(Parser)]
#[command(name = "fettle", version)]
#[command(after_help = "\
Examples:
  fettle run examples/hello.fet
  clang -O2 -S -emit-llvm -o - program.c | fettle run - -- its arguments
  fettle compile program.ll --function main

Exit status: 1 for bad input, 2 for bad usage; otherwise the program's own, or 0.")]
pub enum Command {
    /// Link the files and call `main`, compiling each function at its first call
    Run(Run),
    /// Compile every function, and show the result without running it
    Compile(Compile),
    /// Read and verify the files
    Check(Input),
    /// Shrink a module while a command still fails on it in the same way
    Reduce(Reduce),
}

#[derive(Args)]
pub struct Run {
    #[arg(required = true, value_name = "FILE", help = FILES)]
    pub files: Vec<PathBuf>,
    /// Which compiler to use
    #[arg(long, value_enum, default_value = "auto")]
    pub tier: RunTier,
    /// In the auto tier, optimise a function after this many calls
    #[arg(long, value_name = "N", value_parser = thresholds())]
    pub hot_calls: Option<u32>,
    /// In the auto tier, optimise a loop after this many turns
    #[arg(long, value_name = "N", value_parser = thresholds())]
    pub hot_turns: Option<u32>,
    /// Optimise hot code on up to this many threads; with 0, the program waits for it
    #[arg(long, value_name = "N", default_value = "1")]
    pub workers: usize,
    /// Set one of the engine's limits, as in functions=2000000; may be repeated
    #[arg(long, value_name = "NAME=N", value_parser = limit)]
    pub limit: Vec<(Limit, u64)>,
    /// Compile every function before the program starts
    #[arg(long)]
    pub eager: bool,
    /// The function to call as `main`
    #[arg(long, value_name = "NAME", default_value = "main")]
    pub entry: String,
    /// Take missing symbols from this shared library; may be repeated
    #[arg(long, value_name = "LIB")]
    pub load: Vec<PathBuf>,
    #[command(flatten)]
    pub common: Common,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARG")]
    pub arguments: Vec<OsString>,
}

#[derive(Args)]
pub struct Compile {
    #[command(flatten)]
    pub input: Input,
    /// Which compiler to use [default: fast, or opt for wasm32]
    #[arg(long, value_enum)]
    tier: Option<Tier>,
    /// What to write
    #[arg(long, value_enum, value_name = "FORM", default_value = "asm")]
    pub emit: Emit,
    /// Compile and show only this function
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,
    /// Print each function to standard error after this pass; may be repeated
    #[arg(long, value_name = "PASS", value_parser = passes())]
    pub print_after: Vec<&'static [Pass]>,
    /// Print the time that each pass took to standard error
    #[arg(long)]
    pub time_passes: bool,
    /// Compile on this many threads
    #[arg(long, short, value_name = "N", default_value = "1", value_parser = jobs())]
    pub jobs: usize,
    /// For wasm32, import the memory and the table, to join a module that is running
    #[arg(long)]
    pub import_memory: bool,
    /// For wasm32, the size of the stack that holds slots [default: 1048576]
    #[arg(long, value_name = "N", conflicts_with = "import_memory")]
    pub stack_bytes: Option<u32>,
    #[command(flatten)]
    pub common: Common,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl Compile {
    /// A module is compiled once, ahead of its runs.
    pub fn tier(&self) -> Tier {
        self.tier.unwrap_or(if self.input.target == Some(Target::Wasm32) { Tier::Opt } else { Tier::Fast })
    }
}

#[derive(Args)]
#[command(after_help = "\
Example:
  fettle reduce big.ll -o small.fet --matching 'internal error' -- fettle compile --tier opt")]
pub struct Reduce {
    #[command(flatten)]
    pub input: Input,
    /// Keep only candidates on which the command prints this text
    #[arg(long, value_name = "TEXT")]
    pub matching: Option<String>,
    /// Stop a run after this long; if the first is stopped, that is the failure [default: 10 times the first run's time]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    pub timeout: Option<u32>,
    /// Write to this file, at each step, instead of standard output
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The command; it gets each candidate's path in place of {}, or else last
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Input {
    #[arg(required = true, value_name = "FILE", help = FILES)]
    pub files: Vec<PathBuf>,
    /// The architecture that the files are for [default: this machine's]
    #[arg(long, value_parser = targets())]
    pub target: Option<Target>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Native(Architecture),
    Wasm32,
}

#[derive(Args)]
pub struct Common {
    /// Which instructions the code may use
    #[arg(long, value_enum, default_value = "host")]
    pub cpu: Cpu,
    /// Harden the code in these ways, with commas between
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = hardenings())]
    pub harden: Vec<Hardening>,
    /// How exceptions find their landing pads
    #[arg(long, value_name = "MODEL", default_value = "tables", value_parser = exception_models())]
    pub eh: ExceptionModel,
    /// Prove each register allocation right and verify each pass's IR, which is slow
    #[arg(long)]
    pub check_compiler: bool,
    /// Write counts and times to this file at the end, as one JSON object
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum RunTier {
    /// Compile quickly, then optimise what is hot
    Auto,
    /// Compile as quickly as possible
    Fast,
    /// Optimise every function
    Opt,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Tier {
    /// Compile as quickly as possible
    Fast,
    /// Optimise every function
    Opt,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Emit {
    /// Fettle IR, as .fet text
    Ir,
    /// Machine IR, as it goes to the encoder
    Mir,
    /// Disassembled machine code, or WebAssembly's text format
    Asm,
    /// A WebAssembly module, for wasm32
    Wasm,
    /// Nothing
    None,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Cpu {
    /// All that this machine has, if it is the target
    Host,
    /// Only those that every CPU of the architecture has
    Baseline,
}

pub const LIMITS: [(&str, Limit); 7] = [
    ("name-bytes", Limit::NameBytes),
    ("values", Limit::Values),
    ("blocks", Limit::Blocks),
    ("frame-bytes", Limit::FrameBytes),
    ("functions", Limit::Functions),
    ("data-bytes", Limit::DataBytes),
    ("code-bytes", Limit::CodeBytes),
];

fn limit(setting: &str) -> Result<(Limit, u64), String> {
    let (name, value) = setting.split_once('=').ok_or("it has no `=`")?;
    let known = LIMITS.iter().find(|&&(known, _)| known == name);
    let &(_, limit) =
        known.ok_or_else(|| format!("the limits are {}", LIMITS.map(|(name, _)| name).join(", ")))?;
    value.parse().map(|value| (limit, value)).map_err(|error| format!("{value:?}: {error}"))
}

fn jobs() -> impl TypedValueParser<Value = usize> {
    RangedU64ValueParser::new().range(1..)
}

fn thresholds() -> impl TypedValueParser<Value = u32> {
    clap::value_parser!(u32).range(1..=2_000_000_000)
}

fn targets() -> impl TypedValueParser<Value = Target> {
    PossibleValuesParser::new(
        Architecture::ALL.iter().map(|architecture| architecture.name()).chain(["wasm32"]),
    )
    .map(|name| Architecture::from_name(&name).map_or(Target::Wasm32, Target::Native))
}

fn hardenings() -> impl TypedValueParser<Value = Hardening> {
    PossibleValuesParser::new(Hardening::ALL.iter().map(|hardening| hardening.name()))
        .try_map(|name| Hardening::from_name(&name).ok_or("no such hardening"))
}

fn exception_models() -> impl TypedValueParser<Value = ExceptionModel> {
    PossibleValuesParser::new(ExceptionModel::ALL.iter().map(|model| model.name()))
        .try_map(|name| ExceptionModel::from_name(&name).ok_or("no such model"))
}

fn passes() -> impl TypedValueParser<Value = &'static [Pass]> {
    PossibleValuesParser::new(Pass::ALL.iter().map(|pass| pass.name()).chain(["all"]))
        .map(|name| Pass::ALL.iter().find(|pass| pass.name() == name).map_or(Pass::ALL, std::slice::from_ref))
}
