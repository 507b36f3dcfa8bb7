//! Notices a thread that is stuck in an environment.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// A longer gap between two checks means that the whole process was paused, which is not a hang.
const LONGEST_GAP: Duration = Duration::from_millis(500);

/// A counter that a worker thread raises to show progress. It is odd while the thread is working.
#[derive(Clone, Default)]
pub(crate) struct Activity(Arc<AtomicU64>);

/// Measures how long a working thread's [`Activity`] has stood still.
pub(crate) struct Watchdog {
    activity: Activity,
    seen: u64,
    checked_at: Instant,
    stuck_for: Duration,
}

impl Activity {
    /// Watches `work`, which should call [`advance`](Self::advance) at each step.
    pub(crate) fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        self.0.fetch_add(1, Ordering::Relaxed);
        let result = work();
        self.0.fetch_add(1, Ordering::Relaxed);
        result
    }

    pub(crate) fn advance(&self) {
        self.0.fetch_add(2, Ordering::Relaxed);
    }
}

impl Watchdog {
    pub(crate) fn new(activity: Activity) -> Self {
        Self { activity, seen: 0, checked_at: Instant::now(), stuck_for: Duration::ZERO }
    }

    /// Returns how long the current step has taken.
    pub(crate) fn check(&mut self, now: Instant) -> Duration {
        let count = self.activity.0.load(Ordering::Relaxed);
        self.stuck_for = match count == self.seen && count % 2 == 1 {
            true => self.stuck_for + LONGEST_GAP.min(now - self.checked_at),
            false => Duration::ZERO,
        };
        self.seen = count;
        self.checked_at = now;
        self.stuck_for
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_time_spent_running_within_one_step_counts() {
        let activity = Activity::default();
        let mut now = Instant::now();
        let mut watchdog = Watchdog::new(activity.clone());
        let mut after = |millis| {
            now += Duration::from_millis(millis);
            watchdog.check(now).as_millis()
        };
        assert_eq!([after(100), after(100)], [0, 0]);
        activity.during(|| {
            assert_eq!([after(100), after(100), after(3_600_000)], [0, 100, 600]);
            activity.advance();
            assert_eq!(after(100), 0);
        });
    }
}
