//! Tracks the replay servers, or shards, and chooses which to sample from next.

use std::ops::{Index, IndexMut};
use std::time::{Duration, Instant};

use understudy_common::link::Outbox;
use understudy_common::message::{Request, Supply};
use understudy_common::monitor::Monitor;
use understudy_common::settings::Sampler;
use understudy_common::status::{Bottleneck, Status};

/// A server reports four times a second. After this much silence the learner turns to the others,
/// well before the connection counts as lost.
const SILENCE_LIMIT: Duration = Duration::from_secs(1);

/// All of a run's replay servers, in the order of their addresses.
pub(crate) struct Shards(Vec<Shard>);

/// The connection to one replay server, and what it last reported.
#[derive(Default)]
pub(crate) struct Shard {
    outbox: Outbox,
    heard_at: Option<Instant>,
    /// In a reproducible run, nothing that the learner asks may depend on how promptly this answers.
    is_in_lockstep: bool,
    pub(crate) supply: Supply,
    pub(crate) status: Option<Status>,
}

/// Chooses shards in proportion to their mass, spacing each one's turns evenly.
pub(crate) struct WeightedRoundRobin {
    /// The turns that each shard is owed.
    owed: Vec<f64>,
}

impl Shards {
    pub(crate) fn new(count: usize) -> Self {
        Self((0..count).map(|_| Shard::default()).collect())
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Shard> + Clone {
        self.0.iter()
    }

    pub(crate) fn broadcast(&self, request: &Request) {
        self.iter().for_each(|shard| _ = shard.send(request.clone()));
    }

    pub(crate) fn status(&self) -> Status {
        let heard = self.iter().filter(|shard| shard.is_responsive());
        let mut status = Status::sum(heard.filter_map(|shard| shard.status.as_ref()));
        // On a full link, the status that says so would itself be late.
        if self.iter().filter_map(|shard| shard.outbox.monitor()).any(Monitor::holds_owner_back) {
            status.bottleneck = Bottleneck::Network;
        }
        status
    }

    /// The longest round trip that requests should be sent ahead for.
    pub(crate) fn round_trip(&self) -> Duration {
        let paced = self.iter().filter(|shard| !shard.is_in_lockstep);
        paced.map(|shard| shard.outbox.round_trip()).max().unwrap_or_default()
    }
}

impl Index<usize> for Shards {
    type Output = Shard;

    fn index(&self, index: usize) -> &Shard {
        &self.0[index]
    }
}

impl IndexMut<usize> for Shards {
    fn index_mut(&mut self, index: usize) -> &mut Shard {
        &mut self.0[index]
    }
}

impl Shard {
    pub(crate) fn connected(outbox: Outbox, is_in_lockstep: bool) -> Self {
        Self { outbox, heard_at: Some(Instant::now()), is_in_lockstep, ..Self::default() }
    }

    pub(crate) fn mark_heard(&mut self) {
        self.heard_at = Some(Instant::now());
    }

    /// Sends a request only if the outbox has room, and returns whether it did. A server that is
    /// not reading must not hold the learner up.
    pub(crate) fn send(&self, request: Request) -> bool {
        let has_room = self.is_in_lockstep || self.outbox.has_room();
        if has_room {
            self.outbox.send(request);
        }
        has_room
    }

    /// A reply that is still arriving shows life as well as a whole one does.
    pub(crate) fn is_responsive(&self) -> bool {
        let is_heard = self.heard_at.is_some_and(|then| then.elapsed() < SILENCE_LIMIT)
            || self.outbox.monitor().is_some_and(|monitor| monitor.silence() < SILENCE_LIMIT);
        self.is_in_lockstep || (is_heard && self.outbox.has_room())
    }

    pub(crate) fn is_in_lockstep(&self) -> bool {
        self.is_in_lockstep
    }

    pub(crate) fn has_actors(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.actors > 0)
    }

    /// Returns this shard's weight among the shards, for draws by `sampler`.
    pub(crate) fn mass(&self, sampler: Sampler) -> f64 {
        match sampler {
            _ if self.is_in_lockstep => 1.0,
            _ if !self.is_responsive() => 0.0,
            Sampler::Prioritized => self.supply.priority_mass,
            Sampler::Uniform | Sampler::Fifo => self.supply.windows as f64,
        }
    }
}

impl WeightedRoundRobin {
    pub(crate) fn new(shards: usize) -> Self {
        Self { owed: vec![0.0; shards] }
    }

    /// Returns the shard whose turn it is, or `None` if no shard has any mass.
    pub(crate) fn next(&mut self, masses: &[f64]) -> Option<usize> {
        let total: f64 = masses.iter().sum();
        let eligible = (0..masses.len()).filter(|&index| masses[index] > 0.0);
        eligible.clone().for_each(|index| self.owed[index] += masses[index] / total);
        let chosen = eligible.max_by(|&a, &b| self.owed[a].total_cmp(&self.owed[b]))?;
        self.owed[chosen] -= 1.0;
        Some(chosen)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use understudy_common::random_stream;

    use super::*;

    #[test]
    fn turns_follow_masses_as_they_change() {
        let mut round_robin = WeightedRoundRobin::new(4);
        let mut random = random_stream(&[1]);
        assert_eq!(round_robin.next(&[0.0; 4]), None);
        for _ in 0..100 {
            let mut masses = [0.0, 1.0, 10.0, 1e3].map(|most| most * random.random::<f64>());
            masses.rotate_left(random.random_range(0..4));
            let mut turns = [0.0; 4];
            (0..500).for_each(|_| turns[round_robin.next(&masses).unwrap()] += 1.0);
            for (turns, mass) in turns.into_iter().zip(masses) {
                assert!((turns - 500.0 * mass / masses.iter().sum::<f64>()).abs() < 3.0);
                assert!(mass > 0.0 || turns == 0.0);
            }
        }
    }
}
