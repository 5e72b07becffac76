//! Runs the targets without libFuzzer: to repeat a failure, to measure coverage, or under an emulator.

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use fettle_fuzz::{TARGETS, Target, files_in};

const USAGE: &str = "usage: replay list
       replay start TARGET FOLDER           write the inputs with which a campaign starts
       replay files TARGET PATH...          check files, and those in folders
       replay seeds TARGET FIRST SECONDS    check the inputs for one seed after another";

const STARTING_INPUTS: u64 = 1000;

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args().skip(1).collect();
    if run(&args.iter().map(String::as_str).collect::<Vec<_>>()).is_some() {
        return ExitCode::SUCCESS;
    }
    eprintln!("{USAGE}");
    ExitCode::from(2)
}

fn run(args: &[&str]) -> Option<()> {
    let [command, name, rest @ ..] = args else {
        return (args == ["list"]).then(|| TARGETS.iter().for_each(|target| println!("{}", target.name)));
    };
    let target = TARGETS.iter().find(|target| target.name == *name)?;
    match (*command, rest) {
        ("start", [folder]) => start(target, Path::new(folder)),
        ("files", paths) => files(target, paths),
        ("seeds", [first, seconds]) => {
            seeds(target, first.parse().ok()?, Duration::from_secs(seconds.parse().ok()?))
        }
        _ => return None,
    }
    Some(())
}

fn start(target: &Target, folder: &Path) {
    std::fs::create_dir_all(folder).unwrap();
    for seed in 0..STARTING_INPUTS {
        std::fs::write(folder.join(format!("seed-{seed}")), (target.input)(seed)).unwrap();
    }
}

/// Wrong code may crash with no message, so each input is named before it runs.
fn files(target: &Target, paths: &[&str]) {
    let expand = |path: &Path| if path.is_dir() { files_in(path) } else { vec![path.to_owned()] };
    for file in paths.iter().map(Path::new).flat_map(expand) {
        println!("{}", file.display());
        (target.check)(&std::fs::read(&file).unwrap_or_else(|error| panic!("{}: {error}", file.display())));
    }
}

fn seeds(target: &Target, first: u64, length: Duration) {
    let start = Instant::now();
    for seed in first.. {
        println!("{} seed {seed}", target.name);
        (target.check)(&(target.input)(seed));
        if start.elapsed() >= length {
            break;
        }
    }
}
