//! The progress bar. The command gets a clock of the test's, so that nothing depends on the machine's speed.

// AArch64 is tested under an emulator, which would be the one to load the clock.
#![cfg(target_arch = "x86_64")]

use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::ptr::{null, null_mut};

use crate::*;

/// Each reading is `STEP` seconds after the last.
const CLOCK: &str = "
#include <time.h>
int clock_gettime(clockid_t clock, struct timespec *time) {
    static long seconds;
    *time = (struct timespec){__atomic_add_fetch(&seconds, STEP, __ATOMIC_RELAXED), 0};
    return 0;
}";

const COLUMNS: u16 = 60;
const ERASE_LINE: &str = "\r\x1b[2K";

/// Each command that has a bar, with the bar's verb and the exit status.
const COMMANDS: [(&str, &str, i32); 4] = [
    ("check a.fet", "Checking", 0),
    ("compile a.fet -o a.s", "Compiling", 0),
    ("compile a.fet -o a.s --tier opt", "Compiling", 0),
    ("run a.fet --eager", "Compiling", 7),
];

fn folder_with_clock(step: u32) -> Folder {
    let folder = Folder::new().with_fet("a.fet", THREE_FUNCTIONS).with("clock.c", CLOCK);
    let flags = ["-shared", "-fPIC", "-o", "clock.so", "clock.c", &format!("-DSTEP={step}")];
    compilers::run(compilers::clang().args(flags).current_dir(folder.0.path()));
    folder
}

fn command(folder: &Folder, arguments: &str) -> Command {
    let mut command = folder.command(arguments);
    command.env("LD_PRELOAD", "./clock.so").env("TERM", "xterm").env_remove("NO_COLOR");
    command
}

/// Runs with standard error on a new terminal.
fn on_terminal(folder: &Folder, arguments: &str) -> Outcome {
    let size = libc::winsize { ws_row: 24, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 };
    let (mut screen, mut terminal) = (0, 0);
    // SAFETY: the pointers are valid or may be null, and nothing else owns the two new descriptors.
    let (mut screen, terminal) = unsafe {
        assert_eq!(libc::openpty(&mut screen, &mut terminal, null_mut(), null(), &size), 0);
        (File::from_raw_fd(screen), File::from_raw_fd(terminal))
    };
    // All that it writes fits the terminal's buffer.
    let output = command(folder, arguments).stderr(terminal.try_clone().unwrap()).output().unwrap();
    // Other tests' children may inherit the terminal and keep it open, so a mark shows the end.
    (&terminal).write_all(b"\0").unwrap();
    let mut stderr = String::new();
    while !stderr.ends_with('\0') {
        let mut bytes = [0; 4096];
        let count = screen.read(&mut bytes).unwrap();
        stderr += &String::from_utf8_lossy(&bytes[..count]);
    }
    stderr.pop();
    Outcome {
        status: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr,
    }
}

#[test]
fn long_work_shows_a_bar_that_fills_and_is_erased() {
    let folder = folder_with_clock(1);
    for (arguments, verb, status) in COMMANDS {
        let outcome = on_terminal(&folder, arguments);
        assert_eq!((outcome.status, &*outcome.stdout), (status, ""));
        assert!(outcome.stderr.ends_with(ERASE_LINE), "{outcome:?}");
        let bars: Vec<_> = outcome.stderr.split(ERASE_LINE).filter(|bar| !bar.is_empty()).collect();
        assert_eq!(bars.len(), 3, "{outcome:?}");
        for (done, bar) in (1..).zip(bars) {
            let (start, end) = (format!("{verb} ["), format!("] {done}/3 functions"));
            let inside = bar.strip_prefix(&start).and_then(|rest| rest.strip_suffix(&end)).expect(bar);
            assert_eq!((bar.len(), inside.matches('=').count()), (COLUMNS.into(), inside.len() * done / 3));
        }
    }
}

#[test]
fn short_work_shows_none() {
    let folder = folder_with_clock(0);
    for (arguments, _, status) in COMMANDS {
        on_terminal(&folder, arguments).is(status, "");
    }
}

#[test]
fn a_pipe_gets_none() {
    let folder = folder_with_clock(1);
    for (arguments, _, status) in COMMANDS {
        let output = command(&folder, arguments).output().unwrap();
        assert_eq!(
            (output.status.code(), &*output.stdout, &*output.stderr),
            (Some(status), &[][..], &[][..])
        );
    }
}

#[test]
fn the_bar_is_erased_before_an_error() {
    // A body of LLVM IR is read only when its turn comes.
    let text = "define i32 @main() {\n  ret i32 0\n}\ndefine i32 @wrong() {\n  ret i32 %nothing\n}\n";
    let folder = folder_with_clock(1).with("b.ll", text);
    for (arguments, ..) in COMMANDS {
        let outcome = on_terminal(&folder, &arguments.replace("a.fet", "b.ll"));
        outcome.fails(1, "1/2 functions");
        let (_, rest) = outcome.stderr.rsplit_once(ERASE_LINE).unwrap();
        assert!(rest.starts_with("b.ll:5:"), "{outcome:?}");
    }
}
