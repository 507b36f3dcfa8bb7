//! A clock that stands still while the process does, as under SIGSTOP or on a sleeping laptop.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(50);
/// A thread ticks the clock, so a longer gap is a pause and not a slow update.
const LONGEST_GAP: Duration = Duration::from_millis(250);

pub(crate) struct RunningClock(Arc<Mutex<Ticks>>);

struct Ticks {
    latest: Instant,
    untaken: Duration,
}

impl RunningClock {
    pub(crate) fn start() -> Self {
        let ticks = Arc::new(Mutex::new(Ticks { latest: Instant::now(), untaken: Duration::ZERO }));
        let shared = Arc::downgrade(&ticks);
        thread::spawn(move || {
            while let Some(ticks) = shared.upgrade() {
                ticks.lock().unwrap_or_else(PoisonError::into_inner).tick();
                thread::sleep(TICK);
            }
        });
        Self(ticks)
    }

    /// Returns the time for which the process has run since the last call.
    pub(crate) fn lap(&self) -> Duration {
        let mut ticks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        ticks.tick();
        std::mem::take(&mut ticks.untaken)
    }
}

impl Ticks {
    fn tick(&mut self) {
        let now = Instant::now();
        self.untaken += LONGEST_GAP.min(now - self.latest);
        self.latest = now;
    }
}
