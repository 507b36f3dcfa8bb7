//! A stopwatch that one thread runs and another reads.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// Adds up the time for which it runs. Clones share one total.
#[derive(Clone, Default)]
pub struct Stopwatch(Arc<Mutex<Laps>>);

#[derive(Default)]
struct Laps {
    finished: Duration,
    running_since: Option<Instant>,
}

impl Stopwatch {
    pub fn set_running(&self, is_running: bool) {
        let mut laps = self.laps();
        if is_running {
            laps.running_since.get_or_insert_with(Instant::now);
        } else if let Some(start) = laps.running_since.take() {
            laps.finished += start.elapsed();
        }
    }

    pub(crate) fn total(&self) -> Duration {
        let laps = self.laps();
        laps.finished + laps.running_since.map_or(Duration::ZERO, |start| start.elapsed())
    }

    fn laps(&self) -> MutexGuard<'_, Laps> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
