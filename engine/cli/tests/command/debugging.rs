//! `FETTLE_DEBUG`, and the tools that it serves.

use std::process::{Command, Stdio};

use crate::Folder;

/// `main` calls a function with an awkward name, which calls `hot`. That counts down from `rounds`,
/// and then calls `last`.
fn program(rounds: u64, last: &str) -> Folder {
    let text = format!(
        r#"
import @{last}()
function @hot(%rounds: i64) {{
    source "game.lua"
    position 20:1
    %first = add %rounds, 1
    jump loop(%first)
loop(%left: i64):
    position 21:3
    %next = sub %left, 1
    %more = icmp ne %next, 0
    branch %more, loop(%next), done
done:
    position 23:1
    call @{last}()
    return
}}
function @"two\nlines"() {{
    source "game.lua"
    position 10:1
    call @hot({rounds})
    position 11:1
    return
}}
function @main() -> i32 {{
    call @"two\nlines"()
    return 0
}}"#
    );
    Folder::new().with_fet("a.fet", &text)
}

/// Runs a command that succeeds, and gives its process id and all that it printed.
#[track_caller]
fn run(folder: &Folder, aids: &str, command: &mut Command) -> (u32, String) {
    command.current_dir(folder.0.path()).env("FETTLE_DEBUG", aids).env("JITDUMPDIR", folder.0.path());
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let child = child.unwrap_or_else(|error| panic!("the tests need {:?}: {error}", command.get_program()));
    let (id, output) = (child.id(), child.wait_with_output().unwrap());
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}\n{printed}");
    (id, printed)
}

fn take_perf_map(process: u32) -> Option<String> {
    let path = format!("/tmp/perf-{process}.map");
    std::fs::read_to_string(&path).ok().inspect(|_| std::fs::remove_file(&path).unwrap())
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place in:\n{text}")).1;
    }
}

#[test]
fn nothing_is_written_unless_asked_for() {
    let folder = program(1, "getpid");
    let (process, printed) = run(&folder, "", &mut folder.command("run a.fet"));
    assert_eq!((&*printed, take_perf_map(process)), ("", None));
    assert_eq!(std::fs::read_dir(folder.0.path()).unwrap().count(), 1);
}

#[test]
fn a_bad_word_or_folder_is_named() {
    let folder = program(1, "getpid");
    for (aids, complaint) in
        [("ir,gbd", "FETTLE_DEBUG has the unknown word \"gbd\""), ("jitdump", "cannot create absent/jit-")]
    {
        let output = folder
            .command("run a.fet")
            .env("FETTLE_DEBUG", aids)
            .env("JITDUMPDIR", "absent")
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_in_order(&String::from_utf8_lossy(&output.stderr), &[complaint]);
    }
}

#[test]
fn ir_and_assembly_are_printed_as_functions_are_compiled() {
    let folder = program(1, "getpid");
    let listing = |form| folder.fettle(&format!("compile a.fet --function hot --emit {form}")).stdout;
    let (_, printed) = run(&folder, "ir, asm", &mut folder.command("run a.fet --tier fast"));
    assert_in_order(&printed, &["function @main", &listing("ir"), &listing("asm")]);
}

#[test]
fn the_perf_map_has_one_line_for_each_function() {
    let folder = program(1, "getpid");
    let (process, _) = run(&folder, "perf-map,breakpoints", &mut folder.command("run a.fet"));
    let map = take_perf_map(process).unwrap();
    let names: Vec<_> = map.lines().map(|line| line.splitn(3, ' ').nth(2).unwrap()).collect();
    let functions: Vec<_> = names.into_iter().filter(|name| !name.starts_with("fettle ")).collect();
    assert_eq!(functions, ["main", "two\\nlines", "hot"]);
}

#[test]
fn a_jitdump_is_a_chain_of_whole_records() {
    let folder = program(1, "getpid");
    let (process, _) = run(&folder, "jitdump", &mut folder.command("run a.fet"));
    let dump = std::fs::read(folder.0.path().join(format!("jit-{process}.dump"))).unwrap();
    let word = |at: usize| u32::from_ne_bytes(dump[at..at + 4].try_into().unwrap()) as usize;
    let text = |at: usize| std::ffi::CStr::from_bytes_until_nul(&dump[at..]).unwrap().to_str().unwrap();
    assert_eq!((word(0), word(20)), (0x4a69_5444, process as usize));

    let (mut at, mut seen) = (word(8), Vec::new());
    while at < dump.len() {
        if word(at) == 0 {
            assert_eq!(word(at + 4), 56 + text(at + 56).len() + 1 + word(at + 40));
            seen.push(text(at + 56).to_owned());
        } else {
            seen.push(format!("{}:{}", text(at + 48), word(at + 40)));
        }
        at += word(at + 4);
    }
    seen.retain(|name| !name.starts_with("fettle "));
    assert_eq!(seen, ["main", "game.lua:10", "two\\nlines", "game.lua:20", "hot"]);
}

/// AArch64 is tested under an emulator, where these tools would see only the emulator itself.
#[cfg(target_arch = "x86_64")]
mod tools {
    use super::*;

    const FETTLE: &str = env!("CARGO_BIN_EXE_fettle");

    /// Moves a loop at once, however busy the machine is.
    const MOVING: &str = "--workers 0 --hot-turns 10";

    fn gdb(folder: &Folder, aids: &str, flags: &str, script: &[&str]) -> String {
        let mut gdb = Command::new("gdb");
        gdb.args(["--batch", "--nx"]).env("DEBUGINFOD_URLS", "");
        gdb.args(["set breakpoint pending on"].iter().chain(script).flat_map(|command| ["-ex", command]));
        run(folder, aids, gdb.args(["--args", FETTLE, "run", "a.fet"]).args(flags.split(' '))).1
    }

    fn perf(folder: &Folder, aids: &str, arguments: &str) -> String {
        let arguments = arguments.split(' ').map(|word| if word == "fettle" { FETTLE } else { word });
        // It keeps a cache under the home folder.
        run(folder, aids, Command::new("perf").args(arguments).env("HOME", folder.0.path())).1
    }

    #[test]
    fn gdb_stops_by_name_and_by_line_and_prints_a_full_backtrace() {
        let script = ["break hot", "break game.lua:23", "run", "backtrace", "continue", "finish", "continue"];
        let printed = gdb(&program(3, "getpid"), "breakpoints", "--tier auto", &script);
        assert_in_order(
            &printed,
            &[
                "Breakpoint 1, hot () at game.lua:20",
                "in two\\nlines () at game.lua:10",
                "in main ()",
                "engine/cli/src/run.rs",
                "Breakpoint 2, hot () at game.lua:23",
                "two\\nlines () at game.lua:11",
                "exited normally",
            ],
        );
        assert!(!printed.contains("??") && !printed.contains("warning: .dynamic"), "{printed}");
    }

    #[test]
    fn gdb_names_the_frames_of_a_crash_in_patched_code() {
        let frames = [
            "abort",
            "hot () at game.lua:23",
            "two\\nlines () at game.lua:10",
            "main ()",
            "engine/cli/src/run.rs",
        ];
        for tier in ["--tier auto", "--tier opt"] {
            assert_in_order(&gdb(&program(3, "abort"), "symbols", tier, &["run", "backtrace"]), &frames);
        }
    }

    #[test]
    fn gdb_stops_in_inlined_code_and_shows_each_caller_s_own_file() {
        let script = ["break game.lua:23", "run", "backtrace", "info frame", "continue"];
        let printed = gdb(&two_files(3), "breakpoints", "--tier opt", &script);
        let frames = ["hot () at game.lua:23", "lines () at start.lua:10", "main ()", "inlined into frame 1"];
        assert_in_order(&printed, &frames);
    }

    #[test]
    fn gdb_stops_in_a_moved_loop_and_shows_the_frame_that_it_left() {
        let frames = [
            "hot () at game.lua:23",
            "in hot () at game.lua:2",
            "in two\\nlines () at game.lua:10",
            "in main ()",
            "engine/cli/src/run.rs",
        ];
        let script = ["break game.lua:23", "run", "backtrace", "continue"];
        let stopped = gdb(&program(1000, "getpid"), "breakpoints", MOVING, &script);
        let crashed = gdb(&program(1000, "abort"), "symbols", MOVING, &["run", "backtrace"]);
        assert_in_order(&stopped, &[&["#0 "], &frames[..], &["exited normally"]].concat());
        assert_in_order(&crashed, &[&["abort"], &frames[..]].concat());
        assert!(!stopped.contains("??"), "{stopped}");
    }

    #[test]
    fn perf_names_a_moved_loop_and_its_callers() {
        let folder = program(500_000_000, "getpid");
        let record = format!("record -g --output perf.data -e cpu-clock:u fettle run a.fet {MOVING}");
        perf(&folder, "perf-map", &record);
        let script = perf(&folder, "", "script --input perf.data --fields pid,ip,sym");
        take_perf_map(script.split_whitespace().next().unwrap().parse().unwrap()).unwrap();
        // A sample is its process, and then an address and a name for each frame.
        let samples: Vec<Vec<_>> = script
            .split_terminator("\n\n")
            .map(|sample| sample.split_whitespace().skip(2).step_by(2).collect())
            .collect();
        let moved =
            samples.iter().filter(|frames| frames.starts_with(&["hot", "hot", "two\\nlines", "main"]));
        assert!(moved.count() > samples.len() / 2, "{script}");
    }

    #[test]
    fn perf_finds_the_line_of_a_moved_loop() {
        let folder = program(500_000_000, "getpid");
        let record = format!("record -g --output perf.data -e cpu-clock:u -k mono fettle run a.fet {MOVING}");
        perf(&folder, "jitdump", &record);
        perf(&folder, "", "inject --jit --input perf.data --output jit.data");
        let flags = "--stdio --quiet --no-children --call-graph folded,callee --sort symbol,srcline";
        let report = perf(&folder, "", &format!("report --input jit.data {flags}"));
        let top: String = report.lines().take(2).collect();
        assert_in_order(&top, &["hot", "game.lua:21", "hot;hot;two\\nlines;main"]);
    }

    /// The same program, with the caller of `hot` in another source file.
    fn two_files(rounds: u64) -> Folder {
        let folder = program(rounds, "getpid");
        let text =
            folder.read("a.fet").replace("game.lua\"\n    position 10", "start.lua\"\n    position 10");
        folder.with("a.fet", text)
    }

    #[test]
    fn perf_finds_the_file_and_line_of_inlined_code() {
        let folder = two_files(500_000_000);
        perf(
            &folder,
            "jitdump",
            "record --output perf.data -e cpu-clock:u -k mono fettle run a.fet --tier opt",
        );
        perf(&folder, "", "inject --jit --input perf.data --output jit.data");
        let report = perf(&folder, "", "report --input jit.data --stdio --quiet --sort symbol,srcline");
        assert_in_order(report.lines().next().unwrap_or_default(), &["main", "game.lua:21"]);
    }

    #[test]
    fn perf_names_the_hot_function_from_the_map() {
        let folder = program(500_000_000, "getpid");
        perf(&folder, "perf-map", "record --output perf.data -e cpu-clock:u fettle run a.fet");
        let report = perf(&folder, "", "report --input perf.data --stdio --quiet --sort pid,symbol");
        let top: Vec<_> =
            report.lines().next().unwrap().split([' ', ':']).filter(|word| !word.is_empty()).collect();
        take_perf_map(top[1].parse().unwrap()).unwrap();
        assert_eq!(top[4], "hot", "{report}");
    }

    #[test]
    fn perf_finds_the_hot_line_from_a_jitdump() {
        let folder = program(500_000_000, "getpid");
        perf(&folder, "jitdump", "record --output perf.data -e cpu-clock:u -k mono fettle run a.fet");
        perf(&folder, "", "inject --jit --input perf.data --output jit.data");
        let report = perf(&folder, "", "report --input jit.data --stdio --quiet --sort symbol,srcline");
        assert_in_order(report.lines().next().unwrap_or_default(), &["hot", "game.lua:21"]);
    }
}
