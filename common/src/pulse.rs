//! A liveness flag, which shows a health check that this process's main loop is still running.

use std::sync::atomic::{AtomicBool, Ordering};

static BEATEN: AtomicBool = AtomicBool::new(false);

pub fn beat() {
    BEATEN.store(true, Ordering::Relaxed);
}

/// Whether there was a beat since the last call.
pub fn take() -> bool {
    BEATEN.swap(false, Ordering::Relaxed)
}
