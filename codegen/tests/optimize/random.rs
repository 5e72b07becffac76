//! Random programs, through each pass alone and through all.

use std::sync::Arc;

use fettle_codegen::ir::random::{self, Choices, Options, Seeded, vm};
use fettle_codegen::ir::{Unit, text, verify};
use fettle_codegen::{Architecture, Compiler, Pass, Subtarget, Trace};

use crate::outcomes::{outcomes, outcomes_after, with_cloned_entries};
use crate::units::{mapped, optimized};

/// The seeds of a quick run, or for a campaign those in `FETTLE_SEEDS=FIRST..END`.
fn programs(count: u64) -> impl Iterator<Item = (u64, Unit)> {
    let seeds = std::env::var("FETTLE_SEEDS").map_or(0..count, |seeds| {
        let (first, end) = seeds.split_once("..").expect("FETTLE_SEEDS is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    seeds.map(|seed| (seed, with_cloned_entries(program(seed))))
}

fn program(seed: u64) -> Unit {
    let options = Options::default().with_exceptions(true).with_speculation(seed % 2 == 1);
    random::program(&mut Seeded::new(seed), options)
}

#[test]
fn each_pass_alone_keeps_the_result() {
    let mut idle = Pass::on_ir().to_vec();
    for (seed, unit) in programs(60) {
        let (expected, copy) = (outcomes(&unit), text::print(&optimized(&unit, Some(&[]))).unwrap());
        let estimated = text::print(&optimized(&unit, Some(&[Pass::EstimateFrequencies]))).unwrap();
        for &pass in Pass::on_ir() {
            let changed = optimized(&unit, Some(&[Pass::EstimateFrequencies, pass]));
            assert_eq!(outcomes_after(&changed, &unit), expected, "seed {seed}, {pass}");
            let before = if pass == Pass::EstimateFrequencies { &copy } else { &estimated };
            idle.retain(|&other| other != pass || text::print(&changed).unwrap() == *before);
        }
    }
    assert_eq!(idle, [], "no program has what these passes look for");
}

#[test]
fn passes_in_any_order_keep_the_result() {
    for (seed, unit) in programs(100) {
        let (mut choices, last) = (Seeded::new(seed), Pass::on_ir().len() as u64 - 1);
        let passes: Vec<_> = (0..20).map(|_| Pass::on_ir()[choices.up_to(last) as usize]).collect();
        assert_eq!(
            outcomes_after(&optimized(&unit, Some(&passes)), &unit),
            outcomes(&unit),
            "seed {seed}, {passes:?}"
        );
    }
}

#[test]
fn all_passes_keep_the_result_and_every_allocation_is_right() {
    let mut compilers =
        Architecture::ALL.iter().map(|&it| Compiler::new(Subtarget::baseline(it))).collect::<Vec<_>>();
    for (seed, unit) in programs(200) {
        let optimized = optimized(&unit, None);
        assert_eq!(outcomes_after(&optimized, &unit), outcomes(&unit), "seed {seed}");
        for definition in unit.functions.iter().chain(&optimized.functions) {
            let withheld_registers = [0, u64::MAX][usize::from(seed % 3 == 2)];
            let mut trace = Trace { check_allocation: true, withheld_registers, ..Trace::default() };
            let body = definition.body.get().unwrap();
            for compiler in &mut compilers {
                compiler
                    .compile_traced(&body, &mut trace)
                    .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            }
        }
    }
}

#[test]
fn a_clone_does_what_its_original_does() {
    for (seed, unit) in programs(100) {
        let clones = mapped(&unit, |body| {
            let clone = body.clone_as(body.name().clone());
            verify(&clone).unwrap();
            Arc::new(clone)
        });
        assert_eq!(outcomes(&clones), outcomes(&unit), "seed {seed}");
    }
}

#[test]
fn the_clone_for_an_entry_does_what_a_call_through_it_does() {
    let mut entries = 0;
    for (seed, cloned) in programs(100).filter(|(_, unit)| vm::is_needed(unit)) {
        let unit = program(seed);
        entries += vm::entries(&unit).len();
        assert_eq!(outcomes(&cloned), outcomes(&unit), "seed {seed}");
    }
    assert!(entries > 0);
}
