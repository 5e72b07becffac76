//! Runs a unit's tests, which are its public functions of type `() -> i64`, interpreted and compiled.

mod heap;
mod host;

use std::sync::Arc;

use fettle::ir::{Position, Signature, TrapCode, Type};
use fettle::{
    Config, Engine, Escape, ExceptionModel, Feature, Hardening, ModuleOptions, Program, Statistics, Tier,
    Tiering, When,
};
use fettle_codegen::Architecture;
use fettle_codegen::ir::interpret::Stop;
use fettle_codegen::ir::random::{Choices, vm};
use fettle_codegen::ir::{Linkage, Name, Unit, random};

use self::host::{Bodies, Coverage};

/// The CPU features that compiled code may use.
#[derive(Clone, Copy, Debug)]
enum Cpu {
    Baseline,
    Host,
    /// Those of this machine's that have a bit here.
    Subset(u64),
}

/// How code is compiled.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    tiering: Tiering,
    /// After how many calls or turns automatic tiering moves on.
    threshold: u32,
    cpu: Cpu,
    model: ExceptionModel,
    hardenings: &'static [Hardening],
    /// Whether check points are patched, or test flags.
    patches: bool,
    bodies: Bodies,
    /// A bit for each function that is optimised before anything runs, whatever the tiering.
    optimized: u64,
}

impl Setup {
    /// Each tier on each CPU.
    pub const TIERS: [Self; 4] = [
        Self::plain(Tiering::Fast, Cpu::Baseline),
        Self::plain(Tiering::Fast, Cpu::Host),
        Self::plain(Tiering::Opt, Cpu::Baseline),
        Self::plain(Tiering::Opt, Cpu::Host),
    ];

    const fn plain(tiering: Tiering, cpu: Cpu) -> Self {
        Self {
            tiering,
            threshold: 1,
            cpu,
            model: ExceptionModel::Tables,
            hardenings: &[],
            patches: true,
            bodies: Bodies::Defined,
            optimized: 0,
        }
    }

    /// Automatic tiering. With no workers, a loop moves in the very turn in which it is found hot.
    pub const fn moving_after(threshold: u32) -> Self {
        Self { threshold, ..Self::plain(Tiering::Auto, Cpu::Host) }
    }

    /// The other exception model, and both under each hardening of this machine, alone and together. Each
    /// comes with every tiering.
    pub fn variants() -> Vec<Self> {
        use Hardening::*;
        const SETS: [&[Hardening]; 9] = [
            &[],
            &[Retpoline],
            &[Cet],
            &[Sls],
            &[Bti],
            &[Pac],
            &[Retpoline, Sls],
            &[Cet, Sls],
            &[Sls, Bti, Pac],
        ];
        let host = Architecture::host().unwrap();
        let sets = SETS.into_iter().filter(|set| set.iter().all(|hardening| hardening.exists_on(host)));
        let setups =
            sets.flat_map(|hardenings| ExceptionModel::ALL.iter().map(move |&model| (model, hardenings)));
        let with_each_tiering = |(model, hardenings)| {
            [Tiering::Fast, Tiering::Opt, Tiering::Auto].map(|tiering| Self {
                model,
                hardenings,
                ..Self::plain(tiering, Cpu::Host)
            })
        };
        setups.skip(1).flat_map(with_each_tiering).collect()
    }

    /// The same with each way to divert check points and to supply bodies, under each exception model. Only a
    /// program that speculates tells the first two apart.
    pub fn for_speculation(self) -> Vec<Self> {
        let models = [self.model, ExceptionModel::Sjlj].into_iter();
        let modes = models.flat_map(|model| [true, false].map(|patches| Self { model, patches, ..self }));
        let all = [Bodies::Defined, Bodies::Lazy, Bodies::Replaced];
        modes.flat_map(|setup| all.map(|bodies| Self { bodies, ..setup })).collect()
    }

    /// The fast tier, the optimising tier, loops that move in their first turn, and a mixture of all. Everything else
    /// is chosen.
    pub fn one_of_each_tiering(choices: &mut dyn Choices) -> [Self; 4] {
        let variants = Self::variants();
        let mixed =
            Self { optimized: choices.up_to(u64::MAX), ..Self::moving_after(2 + choices.up_to(3) as u32) };
        let [fast, _, opt, _] = Self::TIERS;
        [fast, opt, Self::moving_after(1), mixed].map(|setup| {
            let cpus = [Cpu::Baseline, Cpu::Host, Cpu::Subset(choices.up_to(u64::MAX))];
            let hardenings = [&[], pick(choices, &variants).hardenings];
            let setup = Self { cpu: pick(choices, &cpus), hardenings: pick(choices, &hardenings), ..setup };
            pick(choices, &setup.for_speculation())
        })
    }

    fn config(self) -> Config {
        let config =
            Config::new().with_workers(0).with_compiler_checks(true).with_exception_model(self.model);
        let config =
            config.with_tiering(self.tiering).with_hot_calls(self.threshold).with_hot_turns(self.threshold);
        let config = config.with_code_patching(self.patches).with_host(Arc::new(host::Hooks));
        let config = self.hardenings.iter().fold(config, |config, &it| config.with_hardening(it, true));
        match self.cpu {
            Cpu::Baseline => config.with_baseline_cpu(),
            Cpu::Host => config,
            Cpu::Subset(bits) => {
                let denied = Feature::ALL.iter().filter(|&&feature| bits >> feature as u32 & 1 == 0);
                denied.fold(config, |config, &feature| config.with_feature(feature, false))
            }
        }
    }
}

fn pick<T: Copy>(choices: &mut dyn Choices, items: &[T]) -> T {
    items[choices.up_to(items.len() as u64 - 1) as usize]
}

/// One line for each call, or why the unit has no defined outcome. All tests are called `rounds` times.
pub fn interpret(unit: &Unit, rounds: usize) -> Result<Vec<String>, String> {
    let mut interpreter = vm::interpreter(unit).map_err(|error| error.to_string())?;
    let call = |name: &Name| {
        interpreter.set_fuel(random::MAX_STEPS);
        let outcome = match interpreter.call(name, &[]) {
            Ok(results) => returned(results[0] as i64),
            Err(Stop::Trap(code, position)) => trapped(code, position),
            Err(Stop::Exception(tag, payload)) => thrown(tag, payload),
            Err(stop) => return Err(format!("{name}: {stop}")),
        };
        Ok(format!("{name}: {outcome}"))
    };
    calls(unit, rounds).iter().map(call).collect()
}

/// The same lines from compiled code, with each allocation checked. [`interpret`] must have succeeded.
pub fn execute(
    mut unit: Unit,
    rounds: usize,
    setup: Setup,
) -> fettle::Result<(Vec<String>, Statistics, Coverage)> {
    let engine = Engine::new(setup.config())?;
    let module = engine.module(ModuleOptions::new());
    let names = calls(&unit, rounds);
    let chosen = unit.functions.iter().zip(0..u64::BITS).filter(|(_, bit)| setup.optimized >> bit & 1 != 0);
    let chosen: Vec<_> = chosen.map(|(function, _)| function.name.clone()).collect();
    unit.functions
        .iter_mut()
        .filter(|it| chosen.contains(&it.name))
        .for_each(|it| it.linkage = Linkage::Public);
    if vm::is_needed(&unit) {
        host::load(&module, unit, setup.bodies)?;
    } else {
        module.link(&Program::from_units(vec![unit])?)?;
    }
    // The other runs go through lazy stubs.
    if matches!(setup.cpu, Cpu::Baseline) && setup.bodies == Bodies::Defined {
        module.compile(if setup.tiering == Tiering::Opt { Tier::Opt } else { Tier::Fast }, When::Now)?;
    }
    for name in &chosen {
        module.function(name).expect("the unit defines it").compile(Tier::Opt, When::Now)?;
    }
    let call = |name: &Name| {
        let function = module.function(name).expect("the unit defines its tests");
        // SAFETY: the type matches, the interpreter found the program well defined, and the closure has
        // nothing to drop.
        let outcome = unsafe {
            let test: extern "C-unwind" fn() -> i64 = function.cast();
            engine.thread().enter(|| test())
        };
        let outcome = match outcome {
            Ok(result) => returned(result),
            Err(Escape::Trap(_, trap)) if trap.code() != TrapCode::NO_CODE => {
                trapped(trap.code(), trap.position())
            }
            Err(Escape::Exception { tag, payload }) => thrown(tag, payload),
            Err(escape) => escape.to_string(),
        };
        format!("{name}: {outcome}")
    };
    let lines = names.iter().map(call).collect();
    host::finish().map(|coverage| (lines, engine.statistics(), coverage))
}

/// The names of the tests, in the order in which they are called.
pub fn calls(unit: &Unit, rounds: usize) -> Vec<Name> {
    let signature = Signature::new(&[], &[Type::I64]);
    let tests = unit.functions.iter().filter(|it| it.linkage == Linkage::Public && it.signature == signature);
    std::iter::repeat_n(tests, rounds).flatten().map(|test| test.name.clone()).collect()
}

fn returned(result: i64) -> String {
    if result.unsigned_abs() < 1 << 24 { result.to_string() } else { format!("{result:#x}") }
}

fn trapped(code: TrapCode, Position { line, column }: Position) -> String {
    format!("{code} at {line}:{column}")
}

fn thrown(tag: u64, payload: u64) -> String {
    format!("exception {tag} with {payload}")
}
