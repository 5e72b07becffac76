//! The command behaves as section 7 of Lua's manual says.

use crate::support::{Lua, Outcome, run};

const PROGRAM: &str = env!("CARGO_BIN_EXE_fettle-lua");

fn lua(arguments: &[&str], input: &str) -> Outcome {
    run(Lua::On.command().args(arguments), input)
}

#[track_caller]
fn prints(arguments: &[&str], input: &str, expected: &str) {
    assert_eq!(
        lua(arguments, input),
        Outcome { output: expected.into(), errors: String::new(), code: Some(0) }
    );
}

#[track_caller]
fn fails(arguments: &[&str], message: &str) {
    let outcome = lua(arguments, "");
    assert!(outcome.errors.starts_with(&format!("{PROGRAM}: {message}")), "{}", outcome.errors);
    assert_eq!(outcome.code, Some(1));
}

fn version() -> String {
    let version = lua(&["-v"], "print 'not run'").succeeded().output;
    assert!(version.starts_with("Lua 5.4.9  Copyright") && version.lines().count() == 1, "{version}");
    version
}

#[test]
fn a_script_gets_its_arguments() {
    let script = "#!/usr/bin/env lua\nprint(arg[-1], arg[0], #arg, ...)";
    prints(&["-E", "-", "-v", "a b"], script, "-E\t-\t2\t-v\ta b\n");
    #[cfg(unix)]
    prints(&["--jit=off", "--", "/dev/stdin", ""], script, "--\t/dev/stdin\t1\t\n");
    prints(&["-e", "arg[1] = 'changed'", "-", "x"], "print(...)", "changed\n");
    prints(&["-eprint(#arg, arg[2])", "--"], "print 'not run'", "2\t--\n");
    prints(&[], "print(#arg)", "0\n");
    fails(&["--", "-"], "cannot open -");
    fails(&["-e", "arg = nil", "-"], "'arg' is not a table");
}

#[test]
fn options_act_in_order() {
    let preload = "package.preload['m-2'] = function(name) return name end";
    prints(&["-e", preload, "-l", "m-2", "-lg=m-2", "-e", "print(m, g)"], "", "m-2\tm-2\n");
    assert_eq!(lua(&["-e", "warn 'a'", "-W", "-e", "warn 'b'"], "").errors, "Lua warning: b\n");
    fails(&["-l", "missing"], "module 'missing' not found");
}

#[test]
fn a_wrong_option_gets_the_usage() {
    for option in ["-x", "-vv", "---", "--jitter"] {
        fails(&[option], &format!("unrecognized option '{option}'\nusage: "));
    }
    for option in ["-e", "-l", "--jit"] {
        fails(&[option], &format!("'{option}' needs argument\nusage: "));
        fails(&[option, "-v"], &format!("'{option}' needs argument\nusage: "));
    }
    fails(&["--jit", "often"], "'--jit' takes on, off or always, not 'often'\nusage: ");
}

#[test]
fn the_environment_counts_unless_it_is_ignored() {
    let with = |variables: &[(&str, &str)], option| {
        let arguments = [option, "-e", "print(x, package.path == 'p')"];
        run(Lua::On.command().envs(variables.iter().copied()).args(arguments), "x = 'file'")
    };
    assert_eq!(with(&[("LUA_INIT", "x = 1"), ("LUA_PATH", "p")], "-W").output, "1\ttrue\n");
    assert_eq!(with(&[("LUA_INIT", "x = 1"), ("LUA_PATH", "p")], "-E").output, "nil\tfalse\n");
    #[cfg(unix)]
    assert_eq!(with(&[("LUA_INIT", "x = 1"), ("LUA_INIT_5_4", "@/dev/stdin")], "-W").output, "file\tfalse\n");
    let failed = with(&[("LUA_INIT", "error 'no'")], "-W");
    assert!(
        failed.errors.contains(": LUA_INIT:1: no\n") && failed.output.is_empty() && failed.code == Some(1)
    );
}

#[test]
fn errors_are_reported() {
    let traceback =
        "stack traceback:\n\t[C]: in function 'error'\n\t(command line):1: in main chunk\n\t[C]: in ?\n";
    fails(&["-e", "error 'no'"], &format!("(command line):1: no\n{traceback}"));
    fails(&["-e", "error {}"], &format!("(error object is a table value)\n{traceback}"));
    fails(&["-e", "error(setmetatable({}, { __tostring = function() return 'mine' end }))"], "mine\n");
    fails(&["-e", "x ="], "(command line):1: unexpected symbol near <eof>\n");
    assert_eq!(lua(&["-e", "os.exit(7)"], "").code, Some(7));
}

#[test]
fn the_state_is_generational_and_is_closed() {
    let script =
        "print(collectgarbage 'incremental') x = setmetatable({}, { __gc = function() print 'closed' end })";
    prints(&["-e", script], "", "generational\nclosed\n");
}

#[test]
fn the_prompt_takes_expressions_and_statements() {
    let input =
        "1 + 1, nil\n=3\nfor i = 1, 2 do\nprint(i)\nend\nerror('no', 0)\n_PROMPT = 7\nprint = nil\n1\nx =";
    let outcome = lua(&["-i"], input).succeeded();
    assert_eq!(outcome.output, version() + "> 2\tnil\n> 3\n> >> >> 1\n2\n> > 777>> 7\n");
    let ending =
        "error calling 'print' (attempt to call a nil value)\nstdin:1: unexpected symbol near <eof>\n";
    assert!(
        outcome.errors.starts_with("no\nstack traceback:") && outcome.errors.ends_with(ending),
        "{outcome:?}"
    );
}

#[test]
#[cfg(unix)]
fn a_terminal_gets_the_prompt() {
    use std::os::fd::{FromRawFd, OwnedFd};

    let (mut keyboard, mut terminal, typed) = (0, 0, b"6 * 7\n\x04");
    // SAFETY: the descriptors are new, and each is given one owner. The text outlives the write.
    let (_keyboard, terminal) = unsafe {
        assert_eq!(
            libc::openpty(
                &mut keyboard,
                &mut terminal,
                std::ptr::null_mut(),
                std::ptr::null(),
                std::ptr::null()
            ),
            0
        );
        assert_eq!(libc::write(keyboard, typed.as_ptr().cast(), typed.len()), typed.len() as isize);
        (OwnedFd::from_raw_fd(keyboard), OwnedFd::from_raw_fd(terminal))
    };
    let output = Lua::On.command().stdin(terminal).output().unwrap().stdout;
    assert_eq!(String::from_utf8(output).unwrap(), version() + "> 42\n> \n");
}

#[test]
#[cfg(unix)]
fn ctrl_c_stops_a_hot_loop() {
    use std::io::{BufRead, BufReader, Read};

    // Whether the signal comes before the loop is compiled again or after, the result is the same.
    let script = "print(pcall(function() local n = 0 \
                  while true do n = n + 1 if n == 1000000 then print 'hot' io.flush() end end end))";
    for lua in [Lua::Off, Lua::On, Lua::Always] {
        let mut child = lua.command().args(["-e", script]).spawn().unwrap();
        let (mut reader, mut output) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        reader.read_line(&mut output).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(100));
        // SAFETY: it takes no pointers, and the child has not been reaped.
        assert_eq!(unsafe { libc::kill(child.id() as i32, libc::SIGINT) }, 0);
        reader.read_to_string(&mut output).unwrap();
        assert!(
            output.starts_with("hot\nfalse\t") && output.ends_with("interrupted!\n"),
            "{lua:?}: {output}"
        );
        assert!(child.wait().unwrap().success());
    }
}

#[test]
#[cfg(unix)]
fn a_c_module_calls_back_and_yields() {
    let directory = tempfile::tempdir().unwrap();
    let module = directory.path().join("each.so");
    run(crate::support::c_compiler().args(["-shared", "-fPIC", "c/each.c", "-o"]).arg(&module), "")
        .succeeded();
    let script = "local sum = 0 \
                  local function add(i) sum = sum + (i % 5000 == 0 and coroutine.yield() or i) end \
                  local resume = coroutine.wrap(each) \
                  resume(10000, add) resume(0.5) resume(0) print(sum)";
    for lua in [Lua::Stock, Lua::On, Lua::Always] {
        let outcome = run(lua.command().env("LUA_CPATH", &module).args(["-leach", "-e", script]), "");
        assert_eq!(outcome.succeeded().output, "49990000.5\n");
    }
}

#[test]
fn statistics_come_at_any_exit() {
    for ending in ["", "os.exit(0)", "error()"] {
        let script = format!("local function used() end local function unused() end used() {ending}");
        let outcome = run(Lua::Always.command().args(["--jit-stats", "-e", &script]), "");
        assert_eq!([outcome.statistic("functions run"), outcome.statistic("functions run compiled")], [2, 2]);
    }
}
