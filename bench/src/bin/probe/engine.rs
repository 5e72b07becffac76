//! Whole programs through an engine: what workers gain, and work for callgrind to count.

use std::ffi::{CString, c_char, c_int};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, ensure};
use fettle::{Config, Event, Function, Host, Module, Priority, Program, Tier, Tiering, When};
use fettle_bench::{now, read_module, report};
use fettle_codegen::Architecture;
use fettle_codegen::ir::Body;

use crate::new_module;

/// A module that has a program's bodies, read already, and has compiled none.
fn load(config: Config, path: &str) -> Result<Module> {
    let (mut unit, bodies) = read_module(path, Architecture::X86_64)?;
    unit.functions.iter_mut().zip(bodies).for_each(|(function, body)| function.body = Body::Ready(body));
    let module = new_module(config)?;
    module.link(&Program::from_units(vec![unit])?)?;
    Ok(module)
}

/// Says when so many compilations have ended. Waiting for that leaves all the work to the workers.
struct Countdown {
    left: AtomicUsize,
    done: mpsc::Sender<()>,
}

impl Host for Countdown {
    fn event(&self, _: &Function, event: Event) {
        if matches!(event, Event::Compiled { .. } | Event::Failed)
            && self.left.fetch_sub(1, Ordering::AcqRel) == 1
        {
            // The receiver is gone only if the measurement has failed.
            let _ = self.done.send(());
        }
    }
}

/// The elapsed time in which so many workers optimise and install every function.
pub fn workers(count: usize, path: &str) -> Result<()> {
    let (done, finished) = mpsc::channel();
    let countdown = Arc::new(Countdown { left: AtomicUsize::new(0), done });
    let config = Config::new().with_tiering(Tiering::Opt).with_workers(count).with_host(countdown.clone());
    let functions = load(config, path)?.functions();
    countdown.left.store(functions.len(), Ordering::Release);

    let started = now();
    functions.iter().try_for_each(|function| function.compile(Tier::Opt, When::Queued(Priority::Normal)))?;
    finished.recv()?;
    report("compile_elapsed_ns", now() - started);
    ensure!(
        functions.iter().all(|function| function.tier() == Some(Tier::Opt)),
        "a function was not optimised"
    );
    Ok(())
}

/// Compiles a program and then runs one round of it, each in a call of [`counted`].
pub fn count(tier: Tier, path: &str) -> Result<()> {
    let tiering = if tier == Tier::Opt { Tiering::Opt } else { Tiering::Fast };
    let module = load(Config::new().with_tiering(tiering).with_workers(0), path)?;
    let (functions, mut compiled) = (module.functions(), Ok(()));
    counted(&mut || compiled = functions.iter().try_for_each(|function| function.compile(tier, When::Now)));
    compiled?;

    let main = module.function("main").context("the program has no `main`")?;
    let (name, mut status) = (CString::new(path)?, 0);
    let argv = [name.as_ptr(), c"1".as_ptr(), std::ptr::null()];
    // SAFETY: running the program is what the user asked for, and `argv` is as C's start-up makes it.
    let main = unsafe { main.cast::<extern "C" fn(c_int, *const *const c_char) -> c_int>() };
    counted(&mut || status = main(2, argv.as_ptr()));
    ensure!(status == 0, "the program ended with status {status}");
    Ok(())
}

/// callgrind knows this function by its name, and counts only what happens in it.
#[inline(never)]
#[unsafe(no_mangle)]
fn counted(work: &mut dyn FnMut()) {
    std::hint::black_box(work)();
    // Without this the call could become a jump, and the function would never be seen to return.
    std::hint::black_box(());
}
