//! Files in version 1 of the `.fet` text keep their meaning. Files may be added to the folder, and never changed.

use std::process::Command;

use crate::{FETTLE, files_at, in_repository, output_of, read};

#[test]
fn each_program_prints_what_its_last_lines_say() {
    let programs = files_at(&in_repository("engine/cli/tests/promises/version_1"));
    assert!(!programs.is_empty());
    for program in programs {
        let text = read(&program);
        let expected: Vec<_> = text.lines().filter_map(|line| line.strip_prefix(";= ")).collect();
        for tier in ["fast", "opt"] {
            let printed = output_of(Command::new(FETTLE).args(["run", "--tier", tier]).arg(&program));
            // `printf` there gives an exponent three digits.
            let printed = if cfg!(windows) { printed.replace("e+0", "e+") } else { printed };
            assert_eq!(printed.lines().collect::<Vec<_>>(), expected, "{program:?} in the {tier} tier");
        }
    }
}
