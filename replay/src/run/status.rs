//! What a run reports of itself, and which part holds it back.

use std::time::Duration;

use tokio::time::Instant;
use understudy_common::status::{Bottleneck, Status};

use super::Run;
use crate::peers::Peers;

/// The share of its time that the dispatcher must be busy for replay to count as the bottleneck.
const SATURATED: f64 = 0.9;
/// The network is the bottleneck if a role waits for this much more of its time than replay makes
/// it wait.
const LOST_IN_TRANSIT: f64 = 0.15;

impl Run {
    /// Charges time in which the dispatcher had nothing to do to whichever side was waiting.
    pub(crate) fn record_idle(&mut self, time: Duration) {
        if !self.pushes.is_empty() {
            self.meter.totals.push_wait_seconds += time.as_secs_f64();
        }
        if self.limiter.has_reservations() || (self.table.is_queue() && !self.draws.is_empty()) {
            self.meter.totals.learner_wait_seconds += time.as_secs_f64();
        }
    }

    pub(crate) fn record_busy(&mut self, time: Duration) {
        self.meter.totals.busy_seconds += time.as_secs_f64();
    }

    pub(crate) fn tick(&mut self, now: Instant) {
        self.meter.take_reading(now);
    }

    pub(crate) fn status(&self, peers: &Peers, now: Instant) -> Status {
        let serials = self.store.serials();
        let learner = self.learner.and_then(|id| peers.get(id));
        Status {
            run_id: Some(self.spec.id.clone()),
            env: Some(self.spec.env.clone()),
            finished: self.finished_at.is_some(),
            learner_connected: self.learner.is_some(),
            actors: peers.actor_count(),
            env_steps: self.progress.env_steps,
            env_steps_per_s: self.meter.rate(now, |totals| totals.env_steps),
            updates: self.progress.updates,
            updates_per_s: self.meter.rate(now, |totals| totals.updates),
            samples_per_s: self.meter.rate(now, |totals| totals.samples),
            weights_version: self.weights_version,
            weight_lag: self.weight_lag.mean(),
            stored_steps: self.store.steps(),
            stored_bytes: self.store.bytes(),
            stored_slices: serials.end - serials.start,
            evicted_slices: serials.start,
            replay_fill: self.store.fill(),
            train_return: self.train_return.mean(),
            learner_metrics: self.progress.metrics.clone(),
            refused_priorities: self.store.refused_errors(),
            snapshot_age: self.saved_at.map(|then| (now - then).as_secs_f64()),
            bottleneck: self.bottleneck(peers, now),
            learner_link: learner.map(|learner| learner.monitor.status()),
            ..Status::default()
        }
    }

    fn bottleneck(&self, peers: &Peers, now: Instant) -> Bottleneck {
        let actors = peers.actor_count();
        let pushes_wait = self.meter.rate(now, |totals| totals.push_wait_seconds);
        let learner_waits = self.meter.rate(now, |totals| totals.learner_wait_seconds);
        let actors_delay: f64 = peers.actors().map(|(_, actor)| actor.monitor.peer_waiting()).sum();
        let learner = self.learner.and_then(|id| peers.get(id));
        let learner_delay = learner.map_or(0.0, |learner| learner.monitor.peer_waiting());
        let in_transit =
            (actors_delay / actors.max(1) as f64 - pushes_wait).max(learner_delay - learner_waits);
        if self.finished_at.is_some() {
            Bottleneck::None
        } else if actors > 0 && self.learner.is_none() {
            Bottleneck::Learner
        } else if self.meter.rate(now, |totals| totals.busy_seconds) > SATURATED {
            Bottleneck::Replay
        } else if actors > 0 && in_transit > LOST_IN_TRANSIT {
            Bottleneck::Network
        } else if actors > 0 && pushes_wait > learner_waits {
            Bottleneck::Learner
        } else {
            Bottleneck::Actors
        }
    }
}
