//! Runs the programs that are measured, and gathers what they report.

use std::collections::HashMap;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};

/// A command from a program and its arguments.
macro_rules! command {
    ($program:expr $(, $arg:expr)* $(,)?) => {{
        #[allow(unused_mut)]
        let mut command = std::process::Command::new($program);
        $(command.arg($arg);)*
        command
    }};
}
pub(crate) use command;

/// What one process printed and reported.
#[derive(Default)]
pub struct Outcome {
    pub output: String,
    /// Each JSON object on standard error, merged, with `started_at_ns`, `elapsed_ns`, `cpu_ns` and `peak_bytes`.
    pub figures: HashMap<String, f64>,
}

impl Outcome {
    /// Fails unless the process printed what the native build does.
    pub fn expecting(self, expected: &str) -> Result<Self> {
        ensure!(self.output == expected, "printed {:?}, and the native build {expected:?}", self.output);
        Ok(self)
    }
}

/// Runs a command, which must succeed.
pub fn run(mut command: Command) -> Result<Outcome> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let started_at = fettle_bench::now();
    let mut child = command.spawn().with_context(|| format!("starting {:?}", command.get_program()))?;
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("the pipes are missing")?;
    let errors = std::thread::spawn(|| read_all(stderr));
    let output = read_all(stdout)?;
    let errors = errors.join().expect("reading does not panic")?;
    let (status, usage) = wait(child.id())?;
    let elapsed_ns = fettle_bench::now() - started_at;
    ensure!(status.success(), "{command:?} ended with {status}\n{errors}");

    let objects = errors.lines().filter_map(|line| serde_json::from_str::<HashMap<String, f64>>(line).ok());
    let mut figures: HashMap<_, _> = objects.flatten().collect();
    let nanoseconds = |time: libc::timeval| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3;
    let (cpu_ns, peak_bytes) =
        (nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime), usage.ru_maxrss as f64 * 1024.0);
    let own = [
        ("started_at_ns", started_at),
        ("elapsed_ns", elapsed_ns),
        ("cpu_ns", cpu_ns),
        ("peak_bytes", peak_bytes),
    ];
    figures.extend(own.map(|(name, value)| (name.to_owned(), value)));
    Ok(Outcome { output, figures })
}

fn read_all(mut pipe: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    pipe.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Reaps a child, and gives what it used, which `Child::wait` drops.
fn wait(pid: u32) -> Result<(ExitStatus, libc::rusage)> {
    // SAFETY: `rusage` holds only integers.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: both pointers are to writable values of the right types.
    if unsafe { libc::wait4(pid as libc::pid_t, &mut status, 0, &mut usage) } < 0 {
        return Err(std::io::Error::last_os_error().into());
    }
    Ok((ExitStatus::from_raw(status), usage))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_come_from_standard_error() {
        let outcome = run(command!("sh", "-c", r#"echo sum; printf 'note\n{"run_ns": 5}\n' >&2"#)).unwrap();
        assert_eq!(outcome.figures["run_ns"], 5.0);
        assert!(outcome.expecting("sum\n").is_ok());
    }

    #[test]
    fn a_failure_or_other_output_is_an_error() {
        assert!(run(command!("sh", "-c", "exit 3")).is_err());
        assert!(run(command!("echo", "wrong")).unwrap().expecting("sum\n").is_err());
    }
}
