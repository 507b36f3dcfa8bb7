//! What a replay server reports of itself, and the sum of several such reports.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The cluster as one replay server sees it. Rates cover the last few seconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub run_id: Option<String>,
    pub env: Option<String>,
    pub finished: bool,
    pub learner_connected: bool,
    pub actors: usize,
    /// The steps of the whole run, as the learner last reported them.
    pub env_steps: u64,
    pub env_steps_per_s: f64,
    /// The updates of the whole run, as the learner last reported them.
    pub updates: u64,
    pub updates_per_s: f64,
    pub samples_per_s: f64,
    pub weights_version: u64,
    /// Updates between the weights that chose recent actions and the newest, on average.
    pub weight_lag: Option<f64>,
    pub stored_steps: usize,
    pub stored_bytes: usize,
    pub stored_slices: u64,
    pub evicted_slices: u64,
    /// The share in use of the step cap or the byte cap, whichever is higher.
    pub replay_fill: f64,
    /// The mean return of the last training episodes, exploration included.
    pub train_return: Option<f64>,
    /// Evaluation returns and losses, as the learner last reported them.
    pub learner_metrics: BTreeMap<String, f64>,
    /// Errors that were negative or not finite, and so left a priority unchanged.
    pub refused_priorities: u64,
    /// Seconds since the state in the newest whole snapshot, if there is one.
    pub snapshot_age: Option<f64>,
    pub bottleneck: Bottleneck,
    /// The connected actors. Only observers are sent this list.
    pub actor_rows: Vec<ActorRow>,
    #[serde(default)]
    pub learner_link: Option<LinkStatus>,
    /// The error that the learner ended the run with, if it did.
    #[serde(default)]
    pub failure: Option<String>,
    /// The error that an actor has ended with, if no actor has done any work since.
    #[serde(default)]
    pub actor_failure: Option<String>,
}

/// One connection over the last second, as replay sees it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LinkStatus {
    /// The round trip is unknown for a client of the first release.
    pub round_trip_ms: Option<f64>,
    pub sent_bytes_per_s: f64,
    pub received_bytes_per_s: f64,
}

/// The status of one connected actor.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ActorRow {
    /// The actor's short name, as in the logs.
    pub id: String,
    /// The address that the actor's connection comes from.
    pub address: String,
    /// The steps stored from this connection.
    pub env_steps: u64,
    pub env_steps_per_s: f64,
    /// The oldest weights in the actor's latest push.
    pub weights_version: u64,
    /// Seconds since the actor's latest push, or since it joined.
    pub idle_seconds: f64,
    #[serde(default)]
    pub link: LinkStatus,
}

/// The part that the others wait for. When shards disagree, the variant declared later wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bottleneck {
    #[default]
    None,
    Actors,
    Learner,
    Replay,
    /// Clients of the first release are never sent this variant, which they cannot read.
    Network,
}

impl Status {
    /// Combines the statuses of all shards into one for the cluster.
    pub fn sum<'a>(shards: impl IntoIterator<Item = &'a Self>) -> Self {
        let shards: Vec<&Self> = shards.into_iter().collect();
        // A shard that the learner cannot reach has stale counters for the run.
        let informed = shards.iter().max_by_key(|shard| (shard.learner_connected, shard.updates));
        let Some(&informed) = informed else { return Self::default() };
        let each = || shards.iter().copied();
        let mean = |value: fn(&Self) -> Option<f64>| {
            let known = each().filter_map(|shard| Some((value(shard)?, shard.env_steps_per_s)));
            let (sum, weight) = known.fold((0.0, 0.0), |(sum, weight), (value, rate)| {
                (sum + value * rate, weight + rate)
            });
            if weight > 0.0 { Some(sum / weight) } else { each().find_map(value) }
        };
        Self {
            actors: each().map(|shard| shard.actors).sum(),
            env_steps_per_s: each().map(|shard| shard.env_steps_per_s).sum(),
            samples_per_s: each().map(|shard| shard.samples_per_s).sum(),
            weight_lag: mean(|shard| shard.weight_lag),
            stored_steps: each().map(|shard| shard.stored_steps).sum(),
            stored_bytes: each().map(|shard| shard.stored_bytes).sum(),
            stored_slices: each().map(|shard| shard.stored_slices).sum(),
            evicted_slices: each().map(|shard| shard.evicted_slices).sum(),
            replay_fill: each().map(|shard| shard.replay_fill).sum::<f64>() / shards.len() as f64,
            train_return: mean(|shard| shard.train_return),
            refused_priorities: each().map(|shard| shard.refused_priorities).sum(),
            snapshot_age: each().filter_map(|shard| shard.snapshot_age).reduce(f64::max),
            bottleneck: each()
                .filter(|shard| shard.learner_connected == informed.learner_connected)
                .map(|shard| shard.bottleneck)
                .fold(Bottleneck::None, Ord::max),
            actor_rows: each().flat_map(|shard| shard.actor_rows.iter().cloned()).collect(),
            failure: each().find_map(|shard| shard.failure.clone()),
            actor_failure: each().find_map(|shard| shard.actor_failure.clone()),
            ..informed.clone()
        }
    }
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_adds_what_shards_own_and_takes_the_run_from_the_best_informed() {
        let shard = |learner_connected, updates, env_steps_per_s, lag, bottleneck| Status {
            learner_connected,
            updates,
            env_steps_per_s,
            weight_lag: Some(lag),
            bottleneck,
            actors: 2,
            ..Status::default()
        };
        let sum = Status::sum(&[
            shard(false, 900, 0.0, 500.0, Bottleneck::Learner),
            shard(true, 800, 30.0, 10.0, Bottleneck::Actors),
            shard(true, 790, 10.0, 50.0, Bottleneck::Actors),
        ]);
        assert_eq!((sum.actors, sum.updates, sum.env_steps_per_s), (6, 800, 40.0));
        assert_eq!((sum.weight_lag, sum.bottleneck), (Some(20.0), Bottleneck::Actors));
    }
}
