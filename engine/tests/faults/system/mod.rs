//! Stands between this program and the system, and refuses the requests that a test chooses.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod calls;

use std::sync::{Arc, Mutex};

pub use self::calls::{Request, USUAL_REQUESTS, address_space, try_apart};

type Policy = Arc<dyn Fn(Request) -> bool + Send + Sync>;

static POLICY: Mutex<Option<Policy>> = Mutex::new(None);

/// From now on, refuses to every thread the requests for which `is_refused` holds.
pub fn refuse(is_refused: impl Fn(Request) -> bool + Send + Sync + 'static) {
    calls::interpose();
    *POLICY.lock().unwrap() = Some(Arc::new(is_refused));
}

pub fn deny(denied: Request) {
    refuse(move |request| request == denied);
}

pub fn allow_all() {
    *POLICY.lock().unwrap() = None;
}

fn is_refused(request: Request) -> bool {
    let policy = POLICY.lock().unwrap().clone();
    policy.is_some_and(|policy| policy(request))
}
