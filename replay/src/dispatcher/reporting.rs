//! Sends statuses to the learner and observers, and logs them.

use tokio::time::Instant;
use tracing::info;
use understudy_common::LOG_EVERY;
use understudy_common::message::Reply;
use understudy_common::status::{Bottleneck, Status};

use super::Dispatcher;
use crate::peers::{Peer, PeerId};
use crate::run::Run;

impl Dispatcher {
    pub(super) fn report(&mut self, now: Instant) {
        let status = self.status(now);
        if status.run_id.is_none() || status.finished {
            self.logged_at = now;
        } else if now - self.logged_at >= LOG_EVERY {
            self.logged_at = now;
            info!(
                env_steps_per_s = status.env_steps_per_s,
                samples_per_s = status.samples_per_s,
                actors = status.actors,
                stored_steps = status.stored_steps,
                "{:.0} steps/s in, {:.0} samples/s out, {} actors, {} steps stored ({:.0}% full)",
                status.env_steps_per_s,
                status.samples_per_s,
                status.actors,
                status.stored_steps,
                100.0 * status.replay_fill,
            );
        }
        let keeps_up = |&id: &PeerId| self.peers.get(id).is_some_and(Peer::keeps_up);
        if let Some(learner) = self.learner().filter(keeps_up) {
            // In a reproducible run, the clock must not decide when the learner hears of steps.
            let run = self.run.as_mut().filter(|run| run.lockstep.is_none());
            if let Some(supply) = run.map(Run::take_supply) {
                self.send(learner, &Reply::Supply(supply));
            }
            self.send_status(learner, &status);
        }
        let observers = self.peers.observers();
        if !observers.is_empty() {
            let status = Status { actor_rows: self.peers.actor_rows(now), ..status };
            observers.into_iter().for_each(|observer| self.send_status(observer, &status));
        }
    }

    /// Sends the learner a status ahead of the next tick, which could find it behind large batches.
    pub(super) fn inform_learner(&mut self, now: Instant) {
        if let Some(learner) = self.learner() {
            self.send_status(learner, &self.status(now));
        }
    }

    pub(super) fn send_status(&mut self, id: PeerId, status: &Status) {
        let mut status = Box::new(status.clone());
        let is_released_client = self.peers.get(id).is_some_and(|peer| !peer.reads_control);
        if is_released_client && status.bottleneck == Bottleneck::Network {
            status.bottleneck = Bottleneck::None;
        }
        self.send(id, &Reply::Status(status));
    }

    pub(super) fn full_status(&self, now: Instant) -> Status {
        Status { actor_rows: self.peers.actor_rows(now), ..self.status(now) }
    }

    pub(crate) fn status(&self, now: Instant) -> Status {
        let status = match &self.run {
            Some(run) => run.status(&self.peers, now),
            None => Status { actors: self.peers.actor_count(), ..Status::default() },
        };
        let failure = self.failure.as_ref().map(|(cause, _)| cause.clone());
        Status { failure, actor_failure: self.actor_failure.clone(), ..status }
    }
}
