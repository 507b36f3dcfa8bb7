//! Holds the learner's updates to a fixed ratio of the steps inserted.

use understudy_common::TableSpec;

/// One update, so that training starts without waiting for another push.
const OPENING_CREDIT: f64 = 1.0;

/// Inserts earn credit and granted updates spend it. Inserts wait above a ceiling and the learner
/// waits at or below zero, so the two never wait at once.
pub(crate) struct Limiter {
    warmup_steps: usize,
    steps_per_update: f64,
    slack_steps: f64,
    inserted_steps: usize,
    table_full: bool,
    /// The credit is measured in updates, and counts only once the warm-up is over.
    credit: f64,
    /// Updates that the learner has asked for and not been granted.
    reserved: usize,
}

impl Limiter {
    pub(crate) fn new(table: &TableSpec) -> Self {
        Self {
            warmup_steps: table.storage.warmup_steps,
            steps_per_update: table.steps_per_update,
            slack_steps: table.storage.slack_steps as f64,
            inserted_steps: 0,
            table_full: false,
            credit: OPENING_CREDIT,
            reserved: 0,
        }
    }

    /// Forgets who was ahead: a learner that comes back owes nothing and is owed nothing.
    pub(crate) fn rebase(&mut self, table: &TableSpec) {
        let Self { inserted_steps, table_full, .. } = *self;
        *self = Self { inserted_steps, table_full, ..Self::new(table) };
    }

    pub(crate) fn is_warm(&self) -> bool {
        self.warmup_left() == 0
    }

    pub(crate) fn allows_insert(&self) -> bool {
        !self.is_warm() || self.credit * self.steps_per_update <= self.slack_steps
    }

    pub(crate) fn record_insert(&mut self, steps: usize) {
        let earning = steps.saturating_sub(self.warmup_left());
        self.credit += earning as f64 / self.steps_per_update;
        self.inserted_steps = self.inserted_steps.saturating_add(steps);
    }

    /// Ends the warm-up, since more of it would only push out its own start.
    pub(crate) fn record_full_table(&mut self) {
        self.table_full = true;
    }

    pub(crate) fn reserve(&mut self, updates: usize) {
        self.reserved = self.reserved.saturating_add(updates);
    }

    pub(crate) fn cancel_reservations(&mut self) {
        self.reserved = 0;
    }

    pub(crate) fn has_reservations(&self) -> bool {
        self.reserved > 0
    }

    /// The reserved updates that may be made now. Any credit at all buys one.
    pub(crate) fn grant(&mut self) -> usize {
        let affordable = if self.is_warm() { self.credit.ceil() as usize } else { 0 };
        let granted = affordable.min(self.reserved);
        self.reserved -= granted;
        self.credit -= granted as f64;
        granted
    }

    fn warmup_left(&self) -> usize {
        if self.table_full { 0 } else { self.warmup_steps.saturating_sub(self.inserted_steps) }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use understudy_common::{Algorithm, RunSpec, Space, Spaces, random_stream};

    use super::*;

    /// An update for every 16 steps, after a warm-up of 2,048 and with a slack of 512.
    fn table() -> TableSpec {
        let spaces = Spaces::new(Space::Discrete(1), Space::Discrete(1));
        let spec = RunSpec::with_settings("test", spaces, Algorithm::Dqn, Default::default());
        let mut table = TableSpec::overlapping(&spec, 1);
        table.steps_per_update = 16.0;
        table.storage.warmup_steps = 2_048;
        table.storage.slack_steps = 512;
        table
    }

    #[test]
    fn the_warm_up_holds_the_learner_and_earns_one_update() {
        let mut limiter = Limiter::new(&table());
        limiter.reserve(8);
        limiter.record_insert(2_047);
        assert_eq!((limiter.grant(), limiter.allows_insert()), (0, true));
        limiter.record_insert(1);
        assert_eq!([limiter.grant(), limiter.grant()], [1, 0]);
        limiter.record_insert(48);
        assert_eq!(limiter.grant(), 3);
        limiter.record_insert(480);
        assert_eq!([limiter.grant(), limiter.grant()], [4, 0]);
    }

    #[test]
    fn a_full_table_ends_the_warm_up() {
        let mut limiter = Limiter::new(&table());
        limiter.record_insert(100);
        limiter.record_full_table();
        limiter.reserve(8);
        assert_eq!(limiter.grant(), 1);
    }

    #[test]
    fn inserts_wait_past_the_slack_until_a_rebase() {
        let mut limiter = Limiter::new(&table());
        limiter.record_insert(2_048 + 512 - 16);
        assert!(limiter.allows_insert());
        limiter.record_insert(1);
        assert!(!limiter.allows_insert());
        limiter.rebase(&table());
        assert!(limiter.allows_insert());
        limiter.reserve(8);
        assert_eq!(limiter.grant(), 1);
    }

    #[test]
    fn one_side_can_always_move_and_the_ratio_holds() {
        for seed in 0..200 {
            let mut table = table();
            let mut random = random_stream(&[seed]);
            table.steps_per_update = 10f64.powf(random.random_range(-2.0..4.0));
            table.storage.warmup_steps = random.random_range(1..1_000);
            table.storage.slack_steps = random.random_range(0..3) * random.random_range(0..500);
            let most_pushed = random.random_range(1..600);
            let actors_pace = random.random::<f64>();

            let mut limiter = Limiter::new(&table);
            let mut steps = 0;
            let mut updates = 0;
            for _ in 0..1_000 {
                if limiter.allows_insert() && random.random_bool(actors_pace) {
                    let pushed = random.random_range(1..=most_pushed);
                    limiter.record_insert(pushed);
                    steps += pushed;
                } else {
                    limiter.reserve(random.random_range(1..20));
                    let granted = limiter.grant();
                    assert!(granted > 0 || limiter.allows_insert(), "deadlock with seed {seed}");
                    updates += granted;
                }
                let earning = steps.saturating_sub(table.storage.warmup_steps) as f64;
                let pace = table.steps_per_update;
                let steps_behind = earning - updates as f64 * pace;
                let most_behind = (table.storage.slack_steps + most_pushed) as f64;
                assert!((-2.001 * pace..=most_behind).contains(&steps_behind), "seed {seed}");
            }
        }
    }
}
