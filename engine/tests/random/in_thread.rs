//! Windows has no `fork`, so wrong code that crashes ends the whole run. `FETTLE_SEEDS` can then narrow it down.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const WATCHDOG: Duration = Duration::from_secs(120);

/// Runs `check`, and gives its complaint.
pub fn in_child(check: impl FnOnce() -> Option<String>) -> Option<String> {
    let (_alive, end) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if end.recv_timeout(WATCHDOG) == Err(RecvTimeoutError::Timeout) {
            std::process::abort();
        }
    });
    check()
}
