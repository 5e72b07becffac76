//! What debuggers and profilers are told. The command's tests run the tools themselves.

use std::collections::BTreeSet;
use std::fs;
use std::process::id;

use fettle_runtime::{Code, CodeSpace, Description, Line, Options};

use crate::support::host::constant;
use crate::support::*;

fn described(space: &CodeSpace, name: &str, lines: &[Line]) -> Code {
    let code = constant(0).install(space);
    code.describe(&Description { name, code_len: code.size(), file: name, lines, inlined: &[] });
    code
}

fn perf_map() -> String {
    format!("/tmp/perf-{}.map", id())
}

fn take_perf_map() -> String {
    let text = fs::read_to_string(perf_map()).unwrap();
    fs::remove_file(perf_map()).unwrap();
    text
}

/// The files in GDB's list. The space's image for GDB is the one that was loaded last.
fn gdb_files() -> Vec<&'static [u8]> {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, last: *mut libc::c_void) -> i32 {
        // SAFETY: the loader passes a live record, and `last` is the variable below.
        unsafe {
            *last.cast::<(usize, &std::ffi::CStr)>() =
                ((*info).dlpi_addr as usize, std::ffi::CStr::from_ptr((*info).dlpi_name))
        };
        0
    }
    let mut last = (0_usize, c"");
    // SAFETY: `note` gets that variable.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut last).cast()) };

    // The descriptor is all of section 1, whose address is 16 bytes into its header.
    let image = fs::read(last.1.to_str().unwrap()).unwrap();
    let word = |bytes: &[u8], at: usize| usize::from_ne_bytes(bytes[at..at + 8].try_into().unwrap());
    let descriptor = last.0 + word(&image, word(&image, 40) + 64 + 16);

    let (mut files, mut previous, mut next) = (Vec::new(), 0, word(bytes_at(descriptor, 24), 16));
    while next != 0 {
        let entry = bytes_at(next, 32);
        assert_eq!(word(entry, 8), previous);
        files.push(bytes_at(word(entry, 16), word(entry, 24)));
        (previous, next) = (next, word(entry, 0));
    }
    files
}

#[test]
fn gdb_s_list_holds_exactly_the_live_functions() {
    alone(|| {
        let space = space_with(Options::new().with_debug_symbols(true));
        let (mut random, mut live) = (random(1), Vec::new());
        for round in 0..100 {
            // Out of order, out of range and unknown: none of these may reach the DWARF writer.
            let lines: Vec<_> = (0..random(6))
                .map(|_| Line {
                    offset: random(20) as u32,
                    line: [0, 1, u32::MAX][random(3)],
                    column: 0,
                    frame: random(2) as u32,
                })
                .collect();
            live.push((round, described(&space, &format!("<{round}\0>"), &lines)));
            if random(3) == 0 {
                live.swap_remove(random(live.len()));
            }
        }
        let names =
            |file: &[u8], round| String::from_utf8_lossy(file).contains(&format!("<{round}\\u{{0}}>"));
        let files = gdb_files();
        let listed: BTreeSet<_> =
            files.iter().map(|file| (0..100).find(|&round| names(file, round))).collect();
        assert_eq!((files.len(), listed), (live.len(), live.iter().map(|&(round, _)| Some(round)).collect()));
        live.clear();
        assert!(gdb_files().is_empty());
    });
}

#[test]
fn spaces_share_a_perf_map_and_a_child_starts_its_own() {
    alone(|| {
        let _ = fs::remove_file(perf_map());
        let spaces = [(); 2].map(|()| space_with(Options::new().with_perf_map(true)));
        let line = |code: &Code, name| format!("{:x} {:x} {name}\n", code.address(), code.size());
        let (first, second) = (described(&spaces[0], "a\n1 1 b", &[]), described(&spaces[1], "", &[]));
        os::Child::run(|| {
            let code = described(&spaces[0], "child", &[]);
            assert!(take_perf_map().ends_with(&line(&code, "child")));
        })
        .succeeds();
        assert_eq!(take_perf_map(), line(&first, "a\\n1 1 b") + &line(&second, "<unnamed>"));
    });
}

#[test]
fn a_link_in_the_perf_map_s_place_is_refused() {
    alone(|| {
        let target = format!("{}/target-{}", env!("CARGO_TARGET_TMPDIR"), id());
        let _ = fs::remove_file(perf_map());
        std::os::unix::fs::symlink(&target, perf_map()).unwrap();
        let result = CodeSpace::new(Options::new().with_perf_map(true), resolver);
        fs::remove_file(perf_map()).unwrap();
        assert!(result.unwrap_err().to_string().contains(&perf_map()));
        assert!(!fs::exists(target).unwrap());
    });
}
