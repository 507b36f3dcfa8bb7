//! Listens to the shards, publishes weights to them, and gives up on a cluster that is not there.

use std::time::Duration;

use understudy_common::link::{Event, Outbox};
use understudy_common::message::{Reply, Request, VERSIONS_PER_EPOCH, Weights};
use understudy_common::pulse;
use understudy_model::Archive;

use super::{IDLE_WAIT, Service};
use crate::LearnerError;
use crate::shards::Shard;
use crate::trainer::Trainer;

/// Actors that have failed get this long at most to come back, if the learner is to give up at all.
const PATIENCE_AFTER_FAILURE: Duration = Duration::from_secs(30);

/// The time spent without a server or actors since the last steps arrived.
#[derive(Default)]
pub(super) struct Desertion {
    total: Duration,
    since_failure: Duration,
}

impl Service {
    /// Handles the events that have arrived, waiting up to `wait` for the first.
    pub(super) fn listen(&mut self, mut wait: Duration) -> Result<(), LearnerError> {
        pulse::beat();
        self.dispatch_evaluation();
        while let Some((shard, event)) = self.links.next(std::mem::take(&mut wait))? {
            match event {
                Event::Connected(outbox) => {
                    self.announce(shard, outbox, false);
                    // Actors take no step until they have weights.
                    if !self.is_cloning() {
                        self.shards[shard].send(Request::Publish(self.acting_weights()?));
                    }
                }
                Event::Lost(cause) if self.shards[shard].is_in_lockstep() => {
                    self.shards[shard] = Shard::default();
                    // Ctrl-C reaches replay and the learner at once, and is no failure.
                    std::thread::sleep(IDLE_WAIT);
                    if !self.stop.is_cancelled() {
                        return Err(LearnerError::OutOfStep(cause));
                    }
                }
                Event::Lost(_) | Event::Failed(_) => {
                    self.shards[shard] = Shard::default();
                    self.credits.forget(shard);
                    self.prefetcher.forget(shard);
                    self.evaluator.forget(shard);
                }
                Event::Reply(reply @ (Reply::Batches { .. } | Reply::Supply(_)))
                    if self.is_in_lockstep() =>
                {
                    self.unread_replies.push_back(reply);
                }
                Event::Reply(reply) => self.receive(shard, reply),
            }
        }
        Ok(())
    }

    pub(super) fn receive(&mut self, shard: usize, reply: Reply) {
        self.shards[shard].mark_heard();
        match reply {
            Reply::Batches { tag, batches } => self.prefetcher.receive(shard, tag, batches),
            Reply::Supply(supply) => {
                self.credits.receive(shard, supply.updates);
                self.counters.env_steps = self.counters.env_steps.saturating_add(supply.env_steps);
                self.shards[shard].supply = supply;
                if supply.env_steps > 0 {
                    self.desertion = Desertion::default();
                }
            }
            Reply::Status(status) => self.shards[shard].status = Some(*status),
            Reply::Evaluated(evaluation) => self.complete_evaluation(evaluation),
            _ => {}
        }
    }

    pub(super) fn announce(&mut self, shard: usize, outbox: Outbox, closing: bool) {
        let mut spec = self.options.spec.clone();
        spec.settings.table = Some(self.setup.table.clone());
        outbox.send(Request::Announce { spec: spec.into(), epoch: self.epoch, closing });
        self.shards[shard] = Shard::connected(outbox, self.is_in_lockstep());
    }

    pub(super) fn publish(&self) -> Result<(), LearnerError> {
        self.shards.broadcast(&Request::Publish(self.acting_weights()?));
        Ok(())
    }

    fn acting_weights(&self) -> Result<Weights, LearnerError> {
        match &self.trainer {
            Some(trainer) => self.encode(trainer, &trainer.acting_weights()),
            None => Ok(self.first_weights.clone()),
        }
    }

    pub(super) fn encode(
        &self,
        trainer: &Trainer,
        archive: &Archive,
    ) -> Result<Weights, LearnerError> {
        Ok(Weights {
            version: self.epoch * VERSIONS_PER_EPOCH + trainer.updates(),
            env_steps: self.counters.env_steps,
            tensors: archive.to_bytes().map_err(|cause| trainer.diverged(cause))?.into(),
            partner: self.first_weights.partner.clone(),
        })
    }

    /// Counts time without a server or actors, and fails once that has gone on for too long.
    pub(super) fn count_deserted(&mut self, time: Duration) -> Result<(), LearnerError> {
        let Some(limit) = self.give_up_after else { return Ok(()) };
        let actor_failure = self.shards.status().actor_failure;
        let Desertion { total, since_failure } = &mut self.desertion;
        *total += time;
        *since_failure =
            if actor_failure.is_some() { *since_failure + time } else { Duration::ZERO };
        if *total < limit && *since_failure < PATIENCE_AFTER_FAILURE {
            return Ok(());
        }
        let seconds = total.as_secs_f64();
        let cause = match actor_failure {
            // Indented, the lines of a peer's traceback cannot pass for this log's own.
            Some(cause) => format!("the actors have failed: {}", cause.replace('\n', "\n  ")),
            None if self.shards.iter().any(Shard::is_responsive) => {
                "no actor is at work; start some, or raise --give-up-after".to_owned()
            }
            None => "no replay server answers; check --replay, or raise --give-up-after".to_owned(),
        };
        Err(LearnerError::Deserted { seconds, cause })
    }
}
