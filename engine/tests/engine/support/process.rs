//! Measuring a whole process, and running a test in one of its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::os;

const IS_ISOLATED: &str = "FETTLE_TEST_IS_ISOLATED";
/// Far more than any test needs, even under an emulator.
pub const WATCHDOG_SECONDS: u32 = 600;

/// Runs the calling test again in a new process, where `test` runs under a watchdog. Only the first
/// process gets an output.
pub fn output_of(test: impl FnOnce()) -> Option<Output> {
    if std::env::var_os(IS_ISOLATED).is_some() {
        os::crash_quietly();
        os::start_watchdog(WATCHDOG_SECONDS * scaled(1, 10) as u32);
        test();
        return None;
    }
    let thread = std::thread::current();
    let arguments = [thread.name().expect("a test's thread has its name"), "--exact", "--nocapture"];
    Some(
        Command::new(std::env::current_exe().unwrap())
            .args(arguments)
            .env(IS_ISOLATED, "1")
            .output()
            .unwrap(),
    )
}

/// Runs `test` with no other test in the process.
pub fn isolated(test: impl FnOnce()) {
    if let Some(Output { status, stdout, stderr }) = output_of(test) {
        let output = String::from_utf8_lossy(&stdout) + String::from_utf8_lossy(&stderr);
        assert!(status.success() && output.contains(" 1 passed"), "{status}\n{output}");
        print!("{output}");
    }
}

/// Runs `work` on a thread that has 256 KiB of stack.
pub fn on_small_stack<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap())
}

pub fn mappings() -> Vec<region::Region> {
    region::query_range(std::ptr::null::<u8>(), usize::MAX).unwrap().map(Result::unwrap).collect()
}

/// How many mappings hold code or are a view of it. QEMU lists a growing heap page by page.
pub fn code_mappings() -> usize {
    mappings().iter().filter(|mapping| mapping.is_executable() || mapping.is_shared()).count()
}

/// How often to repeat something that runs `usual` times unless `FETTLE_TEST_DIVISOR` shortens it. An
/// emulator translates each new function, which takes it far longer than compiling does.
pub fn repetitions(usual: usize) -> usize {
    const FEWEST: usize = 1000;
    let divisor = std::env::var("FETTLE_TEST_DIVISOR").map_or(1, |divisor| divisor.parse().unwrap());
    (usual / divisor).max(usual.min(FEWEST))
}

/// The size of a test that has a long form, which `FETTLE_TEST_LONG` asks for.
pub fn scaled(short: usize, long: usize) -> usize {
    if std::env::var_os("FETTLE_TEST_LONG").is_some() { long } else { short }
}

/// The bytes that Rust code holds on the heap.
pub fn heap_bytes() -> usize {
    LIVE.load(Relaxed)
}

/// The most heap that `work` held at once, and all that it ever asked for, in bytes.
pub fn heap_use(work: impl FnOnce()) -> (usize, usize) {
    let (live, total) = (heap_bytes(), TOTAL.load(Relaxed));
    PEAK.store(live, Relaxed);
    work();
    (PEAK.load(Relaxed) - live, TOTAL.load(Relaxed) - total)
}

/// Runs `cycle` `count` times, and checks that the process grows no more after the first tenth.
pub fn assert_levels_off(count: usize, mut cycle: impl FnMut(usize)) {
    let count = repetitions(count);
    let measure = || {
        let executable =
            mappings().iter().filter(|m| m.is_executable()).map(region::Region::len).sum::<usize>();
        (heap_bytes(), executable, mappings().len(), os::descriptors())
    };
    (0..count / 10).for_each(&mut cycle);
    let early = measure();
    (count / 10..count).for_each(&mut cycle);
    let late = measure();
    // A leak of one allocation in each cycle is at least eight bytes.
    let is_level = late.0 <= early.0 + count.max(4096)
        && late.1 <= early.1
        && late.2 <= early.2 + 8
        && late.3 <= early.3;
    assert!(is_level, "heap, executable bytes, mappings and descriptors went from {early:?} to {late:?}");
}

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static TOTAL: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        TOTAL.fetch_add(layout.size(), Relaxed);
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}
