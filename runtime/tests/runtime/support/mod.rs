//! What the tests share.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
pub mod host;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(windows, path = "windows.rs")]
pub mod os;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Output;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, ptr, thread};

use fettle_runtime::{Code, CodeSpace, Handler, Image, Link, Options, Stub, Target, enable_core_sync};

/// A small function. Each has the type [`Entry`].
#[derive(Default)]
pub struct Function<'a> {
    pub bytes: Vec<u8>,
    pub cfi: Vec<u8>,
    pub links: Vec<Link<'a>>,
    pub handler: Option<Handler>,
}

pub type Entry = extern "C-unwind" fn(usize) -> usize;

impl Function<'_> {
    pub fn image(&self) -> Image<'_> {
        Image { bytes: &self.bytes, cfi: &self.cfi, handler: self.handler, links: &self.links }
    }

    pub fn install(&self, space: &CodeSpace) -> Code {
        space.install(&self.image()).unwrap()
    }

    pub fn padded_to(mut self, len: usize) -> Self {
        self.bytes.resize(len.max(self.bytes.len()), 0);
        self
    }
}

pub fn address(function: Entry) -> usize {
    function as usize
}

pub fn host_call(function: Entry) -> Target<'static> {
    Target::Call(address(function))
}

/// Calls an [`Entry`].
pub fn call(address: usize, argument: usize) -> usize {
    // SAFETY: tests pass only live functions of this type.
    unsafe { mem::transmute::<usize, Entry>(address)(argument) }
}

pub fn redirect(stub: &Stub, target: usize) {
    // SAFETY: tests keep their code for as long as they call it.
    unsafe { stub.redirect(target) }.unwrap();
}

/// What a stub does when it has no target.
pub struct Lazy<'a>(pub &'a (dyn Fn() -> usize + Sync));

impl Lazy<'_> {
    pub fn stub(&self, space: &CodeSpace) -> Stub {
        space.stub(ptr::from_ref(self).expose_provenance()).unwrap()
    }
}

pub extern "C-unwind" fn resolver(context: usize) -> usize {
    // SAFETY: the stubs that tests leave unresolved come from `Lazy::stub`.
    unsafe { (*ptr::with_exposed_provenance::<Lazy<'_>>(context)).0() }
}

pub fn space_with(options: Options) -> CodeSpace {
    assert!(enable_core_sync(), "these tests need membarrier");
    CodeSpace::new(options, resolver).unwrap()
}

pub fn space() -> CodeSpace {
    space_with(Options::new())
}

/// An address 8 GiB from the host's code, with nothing mapped nearby.
pub fn far_away() -> usize {
    address(resolver) + (8 << 30)
}

/// The mode for debuggers, if this system has it.
pub fn debugged() -> Option<Options> {
    os::HAS_DEBUGGER.then(|| Options::new().with_debugger(true))
}

/// Every way in which a space can work, near the host and far from it.
pub fn modes() -> Vec<Options> {
    let new = Options::new();
    let mut modes = vec![new, new.with_core_sync(false)];
    modes.extend(os::own_modes());
    modes.extend(host::hardenings().map(|hardening| new.with_hardening(hardening)));
    modes.iter().flat_map(|&mode| [mode, mode.with_placement(far_away())]).collect()
}

/// Runs `check` on a space of each mode.
pub fn in_every_mode(check: impl Fn(&CodeSpace)) {
    for options in modes() {
        println!("{options:x?}");
        check(&space_with(options));
    }
}

/// Runs `main` while two other threads repeat `background`.
pub fn while_threads_repeat(background: impl Fn() + Sync, main: impl FnOnce()) {
    let stop = AtomicBool::new(false);
    let started = std::sync::Barrier::new(3);
    let _finished = thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                started.wait();
                while !stop.load(Ordering::Relaxed) {
                    background();
                }
            });
        }
        started.wait();
        let result = catch_unwind(AssertUnwindSafe(main));
        stop.store(true, Ordering::Relaxed);
        result
    })
    .map_err(|panic| std::panic::resume_unwind(panic));
}

/// Runs the calling test again in a new process, where `body` runs. Only the first process gets an output.
pub fn output_of(body: impl FnOnce()) -> Option<Output> {
    const MARK: &str = "FETTLE_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        os::crash_quietly();
        body();
        return None;
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]).env(MARK, "1");
    Some(command.output().unwrap())
}

/// Runs the calling test in a process of its own. One that forks needs this, since the child would
/// inherit whatever locks other tests hold.
pub fn alone(body: impl FnOnce()) {
    if let Some(output) = output_of(body) {
        let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success() && out.contains("1 passed"), "{}\n{out}{err}", output.status);
    }
}

/// A seeded generator of numbers below a bound.
pub fn random(mut state: u64) -> impl FnMut(usize) -> usize {
    move |bound| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    }
}

/// The installed bytes at an address.
pub fn bytes_at<'a>(address: usize, len: usize) -> &'a [u8] {
    // SAFETY: tests pass the place of live code, which no thread changes meanwhile.
    unsafe { std::slice::from_raw_parts(ptr::with_exposed_provenance(address), len) }
}

/// An entry in a landing pad's chain of actions.
#[derive(Clone, Copy)]
pub enum Clause {
    Cleanup,
    /// A tag, or the address of a C++ type. 0 catches all.
    Catch(u64),
}

/// What a landing pad passes on. The pad's function returns the result.
pub type Pad = extern "C-unwind" fn(exception: usize, selector: usize) -> usize;

/// Calls `callee`, under a landing pad that calls `pad`. The selector of a catch is its position plus 1.
pub fn guarded<'a>(callee: Target<'a>, personality: &str, clauses: &[Clause], pad: Pad) -> Function<'a> {
    let (mut function, pad_offset) = host::caller_with_pad(callee, Target::Call(pad as usize));
    let code_len = function.bytes.len() as u8;
    let call_sites =
        [0, pad_offset, pad_offset, u8::from(!clauses.is_empty()), pad_offset, code_len - pad_offset, 0, 0];
    let mut tables = vec![0x01, call_sites.len() as u8];
    tables.extend(call_sites);
    for (index, clause) in clauses.iter().enumerate() {
        let selector = if let Clause::Catch(_) = clause { index as u8 + 1 } else { 0 };
        tables.extend([selector, u8::from(index + 1 < clauses.len())]);
    }
    for clause in clauses.iter().rev() {
        tables.extend(if let Clause::Catch(tag) = clause { tag.to_le_bytes() } else { [0; 8] });
    }
    function.bytes.extend([0xff, 0x00, tables.len() as u8]);
    function.bytes.extend(tables);
    function.handler = Some(Handler { personality: symbol(personality), lsda_offset: code_len.into() });
    function
}

pub fn symbol(name: &str) -> usize {
    fettle_runtime::find_symbol(name).unwrap_or_else(|| panic!("`{name}` is missing"))
}

/// A function by its name.
///
/// # Safety
/// `F` is a pointer to a function of its type.
pub unsafe fn function<F>(name: &str) -> F {
    // SAFETY: the caller's promise.
    unsafe { mem::transmute_copy(&symbol(name)) }
}
