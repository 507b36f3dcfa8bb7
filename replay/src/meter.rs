//! The recent rates and means behind a run's status.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// With a reading on each tick, rates cover three seconds.
const READINGS: usize = 12;
const ACTOR_READING_PERIOD: Duration = Duration::from_secs(3);

/// Turns running totals into rates.
pub(crate) struct Meter {
    pub(crate) totals: Totals,
    readings: VecDeque<(Instant, Totals)>,
}

/// Counters that only grow during a run.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) env_steps: f64,
    pub(crate) updates: f64,
    pub(crate) samples: f64,
    pub(crate) busy_seconds: f64,
    pub(crate) push_wait_seconds: f64,
    pub(crate) learner_wait_seconds: f64,
}

/// Measures the steps stored from one actor's connection.
pub(crate) struct ActorMeter {
    pub(crate) env_steps: u64,
    /// The steps that it has claimed and that have not been counted for the run yet.
    pub(crate) deferred_steps: u64,
    pub(crate) weights_version: u64,
    pub(crate) pushed_at: Instant,
    /// The step count at two recent moments. Every actor has a meter, so it keeps no more.
    readings: [(Instant, u64); 2],
}

/// The mean of the last `N` values.
#[derive(Default)]
pub(crate) struct RecentMean<const N: usize>(VecDeque<f64>);

impl Meter {
    pub(crate) fn new(now: Instant) -> Self {
        Self { totals: Totals::default(), readings: [(now, Totals::default())].into() }
    }

    pub(crate) fn take_reading(&mut self, now: Instant) {
        if self.readings.len() > READINGS {
            self.readings.pop_front();
        }
        self.readings.push_back((now, self.totals));
    }

    /// Returns the growth of `total` per second since the oldest reading.
    pub(crate) fn rate(&self, now: Instant, total: fn(&Totals) -> f64) -> f64 {
        let (then, earlier) = &self.readings[0];
        per_second(total(&self.totals) - total(earlier), now - *then)
    }
}

impl ActorMeter {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            env_steps: 0,
            deferred_steps: 0,
            weights_version: 0,
            pushed_at: now,
            readings: [(now, 0); 2],
        }
    }

    pub(crate) fn take_reading(&mut self, now: Instant) {
        if now - self.readings[1].0 >= ACTOR_READING_PERIOD {
            self.readings = [self.readings[1], (now, self.env_steps)];
        }
    }

    pub(crate) fn rate(&self, now: Instant) -> f64 {
        let (then, earlier) = self.readings[0];
        per_second((self.env_steps - earlier) as f64, now - then)
    }
}

fn per_second(growth: f64, time: Duration) -> f64 {
    growth / time.max(Duration::from_millis(1)).as_secs_f64()
}

impl<const N: usize> RecentMean<N> {
    pub(crate) fn push(&mut self, value: f64) {
        if self.0.len() == N {
            self.0.pop_front();
        }
        self.0.push_back(value);
    }

    pub(crate) fn mean(&self) -> Option<f64> {
        (!self.0.is_empty()).then(|| self.0.iter().sum::<f64>() / self.0.len() as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_forgets_what_is_older_than_a_few_seconds() {
        let mut now = Instant::now();
        let mut meter = Meter::new(now);
        meter.totals.updates = 1e6;
        for _ in 0..20 {
            now += Duration::from_millis(250);
            meter.totals.updates += 25.0;
            meter.take_reading(now);
        }
        assert_eq!(meter.rate(now, |totals| totals.updates), 100.0);
    }

    #[test]
    fn a_recent_mean_covers_only_the_last_values() {
        let mut recent = RecentMean::<2>::default();
        assert_eq!(recent.mean(), None);
        [100.0, 1.0, 2.0].into_iter().for_each(|value| recent.push(value));
        assert_eq!(recent.mean(), Some(1.5));
    }
}
