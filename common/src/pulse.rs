//! A liveness flag, which shows a health check that this process's main loop is still running.

use std::sync::atomic::{AtomicBool, Ordering};

static BEATEN: AtomicBool = AtomicBool::new(false);
static STARTING: AtomicBool = AtomicBool::new(false);

pub fn beat() {
    BEATEN.store(true, Ordering::Relaxed);
}

/// Counts as beating throughout `start`, which has no loop of its own and may take minutes.
pub fn during<T>(start: impl FnOnce() -> T) -> T {
    STARTING.store(true, Ordering::Relaxed);
    let result = start();
    STARTING.store(false, Ordering::Relaxed);
    result
}

/// Whether there was a beat since the last call.
pub fn take() -> bool {
    BEATEN.swap(false, Ordering::Relaxed) || STARTING.load(Ordering::Relaxed)
}
