//! Holds the windows sampled to a fixed ratio of the steps inserted.

use understudy_common::message::Draw;
use understudy_common::settings::Settings;

/// Inserts earn credit and limited draws spend it. Inserts wait above a ceiling and draws wait at
/// or below zero, so the two never wait at once.
pub(crate) struct Limiter {
    band: Band,
    inserted_steps: usize,
    table_full: bool,
    /// In windows. It counts only once the warm-up is over.
    credit: f64,
}

struct Band {
    warmup_steps: usize,
    windows_per_step: f64,
    ceiling: f64,
    /// One batch, so that training starts without waiting for another push.
    opening_credit: f64,
}

impl Limiter {
    pub(crate) fn new(settings: &Settings) -> Self {
        let band = Band::new(settings);
        Self { credit: band.opening_credit, band, inserted_steps: 0, table_full: false }
    }

    /// Forgets who was ahead: a learner that comes back owes nothing and is owed nothing.
    pub(crate) fn rebase(&mut self, settings: &Settings) {
        self.band = Band::new(settings);
        self.credit = self.band.opening_credit;
    }

    pub(crate) fn allows_insert(&self) -> bool {
        self.warmup_left() > 0 || self.credit <= self.band.ceiling
    }

    pub(crate) fn record_insert(&mut self, steps: usize) {
        let earning = steps.saturating_sub(self.warmup_left());
        self.credit += earning as f64 * self.band.windows_per_step;
        self.inserted_steps = self.inserted_steps.saturating_add(steps);
    }

    /// Ends the warm-up, since more of it would only push out its own start.
    pub(crate) fn record_full_table(&mut self) {
        self.table_full = true;
    }

    /// How many of a draw's batches may be sampled now. Any credit at all buys one.
    pub(crate) fn allowed_batches(&self, draw: &Draw) -> usize {
        if self.warmup_left() > 0 || (draw.limited && self.credit <= 0.0) {
            0
        } else if draw.limited {
            ((self.credit / draw.size as f64) as usize).max(1).min(draw.batches)
        } else {
            draw.batches
        }
    }

    pub(crate) fn record_draw(&mut self, draw: &Draw, batches: usize) {
        if draw.limited {
            self.credit -= (batches * draw.size) as f64;
        }
    }

    fn warmup_left(&self) -> usize {
        if self.table_full { 0 } else { self.band.warmup_steps.saturating_sub(self.inserted_steps) }
    }
}

impl Band {
    fn new(settings: &Settings) -> Self {
        let batch = settings.replay_windows() as f64;
        let windows_per_step = batch / settings.learner.steps_per_update;
        Self {
            warmup_steps: settings.replay.warmup_steps,
            windows_per_step,
            ceiling: settings.replay.slack_steps as f64 * windows_per_step,
            opening_credit: batch,
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use understudy_common::settings::Sampler;
    use understudy_common::{Algorithm, Window, random_stream};

    use super::*;

    /// Batches of 128, one for every 16 steps, after a warm-up of 2,048 and with a slack of 512.
    fn settings() -> Settings {
        let mut settings = Settings::defaults(Algorithm::Dqn, false);
        (settings.learner.batch_size, settings.learner.steps_per_update) = (128, 16.0);
        (settings.replay.warmup_steps, settings.replay.slack_steps) = (2_048, 512);
        settings
    }

    fn draw(size: usize, batches: usize, limited: bool) -> Draw {
        let window = Window::ONE_STEP;
        Draw { tag: 0, sampler: Sampler::Uniform, window, size, batches, limited }
    }

    #[test]
    fn the_warm_up_holds_every_draw_and_earns_one_batch() {
        let mut limiter = Limiter::new(&settings());
        let allowed = |limiter: &Limiter| {
            [true, false].map(|limited| limiter.allowed_batches(&draw(128, 8, limited)))
        };
        limiter.record_insert(2_047);
        assert_eq!((allowed(&limiter), limiter.allows_insert()), ([0, 0], true));
        limiter.record_insert(1);
        assert_eq!(allowed(&limiter), [1, 8]);
        limiter.record_draw(&draw(128, 8, true), 1);
        limiter.record_draw(&draw(128, 8, false), 8);
        assert_eq!(allowed(&limiter), [0, 8]);
        limiter.record_insert(48);
        assert_eq!(allowed(&limiter), [3, 8]);
    }

    #[test]
    fn a_full_table_ends_the_warm_up() {
        let mut limiter = Limiter::new(&settings());
        limiter.record_insert(100);
        limiter.record_full_table();
        assert_eq!(limiter.allowed_batches(&draw(128, 8, true)), 1);
    }

    #[test]
    fn inserts_wait_past_the_slack_until_a_rebase() {
        let mut limiter = Limiter::new(&settings());
        limiter.record_insert(2_048 + 512 - 16);
        assert!(limiter.allows_insert());
        limiter.record_insert(1);
        assert!(!limiter.allows_insert());
        limiter.rebase(&settings());
        assert!(limiter.allows_insert());
        assert_eq!(limiter.allowed_batches(&draw(128, 8, true)), 1);
    }

    #[test]
    fn one_side_can_always_move_and_the_ratio_holds() {
        for seed in 0..200 {
            let (mut settings, mut random) = (settings(), random_stream(&[seed]));
            settings.learner.batch_size = random.random_range(1..300);
            settings.learner.steps_per_update = 10f64.powf(random.random_range(-2.0..4.0));
            settings.replay.warmup_steps = random.random_range(1..1_000);
            settings.replay.slack_steps = random.random_range(0..3) * random.random_range(0..500);
            let draw = draw(settings.replay_windows(), random.random_range(1..20), true);
            let (most_pushed, actors_pace) = (random.random_range(1..600), random.random::<f64>());

            let mut limiter = Limiter::new(&settings);
            let (mut steps, mut updates) = (0, 0);
            for _ in 0..1_000 {
                let batches = limiter.allowed_batches(&draw);
                assert!(limiter.allows_insert() || batches > 0, "deadlock with seed {seed}");
                if limiter.allows_insert() && (batches == 0 || random.random_bool(actors_pace)) {
                    let pushed = random.random_range(1..=most_pushed);
                    limiter.record_insert(pushed);
                    steps += pushed;
                } else {
                    limiter.record_draw(&draw, batches);
                    updates += batches;
                }
                let earning = steps.saturating_sub(settings.replay.warmup_steps) as f64;
                let pace = settings.learner.steps_per_update;
                let steps_behind = earning - updates as f64 * pace;
                let most_behind = (settings.replay.slack_steps + most_pushed) as f64;
                assert!((-2.001 * pace..=most_behind).contains(&steps_behind), "seed {seed}");
            }
        }
    }
}
