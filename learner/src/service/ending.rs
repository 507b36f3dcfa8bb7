//! Ends a run: evaluates its last policy, and tells the cluster.

use std::time::{Duration, Instant};

use tracing::{info, warn};
use understudy_common::link::Event;
use understudy_common::message::{Reply, Request};
use understudy_common::{LOG_EVERY, pulse};

use super::{IDLE_WAIT, Service, Timer};
use crate::LearnerError;
use crate::evaluator::Occasion;
use crate::shards::Shard;

/// How long the end of a run waits for an actor to evaluate it, or for a shard to hear of it.
pub(super) const END_TIMEOUT: Duration = Duration::from_secs(3);
/// How long the end of a run waits while no shard answers at all. It is long because actors never
/// exit unless they hear of the end.
pub(super) const OUTAGE_TIMEOUT: Duration = Duration::from_secs(300);

impl Service {
    /// Evaluates the final weights and any others that wait, so that the choice among them is made.
    pub(super) fn evaluate_last_policy(&mut self) -> Result<(), LearnerError> {
        self.submit_evaluation(Occasion::Last)?;
        self.counters.eval_return = None;
        let mut actorless = Duration::ZERO;
        let mut notice = Timer { period: LOG_EVERY, last: Instant::now() };
        let mut answered_at = Instant::now();
        let mut saved = false;
        while self.evaluator.backlog() > 0 && !self.stop.is_cancelled() {
            let before = Instant::now();
            self.listen(IDLE_WAIT)?;
            if self.shards.iter().any(Shard::is_responsive) {
                let has_actors = self.shards.status().actors > 0;
                actorless = if has_actors { Duration::ZERO } else { actorless + before.elapsed() };
                answered_at = Instant::now();
            }
            let is_hopeless = actorless > END_TIMEOUT || answered_at.elapsed() > OUTAGE_TIMEOUT;
            if is_hopeless && !self.is_in_lockstep() {
                warn!("no actor is there to evaluate the last policy; `understudy eval` can");
                break;
            }
            if notice.is_due() {
                saved = saved || self.save().is_ok();
                let backlog = self.evaluator.backlog();
                info!("waiting for an actor to evaluate the last policy; jobs left: {backlog}");
            }
        }
        Ok(())
    }

    /// Tells every shard that the run is over, so that actors and replay can exit. A failure only
    /// warns, because the run is saved by now.
    pub(super) fn announce_end(&mut self, outage_timeout: Duration) {
        let addresses = self.options.replay.addresses.clone();
        let mut told = vec![false; addresses.len()];
        let mut heard = vec![false; addresses.len()];
        let progress = self.progress().for_replay();
        let started = Instant::now();
        while heard.contains(&false) && !self.stop.is_cancelled() {
            pulse::beat();
            if started.elapsed() > if heard.contains(&true) { END_TIMEOUT } else { outage_timeout }
            {
                break;
            }
            for (shard, told) in self.shards.iter().zip(&mut told).filter(|(_, told)| !**told) {
                *told =
                    shard.send(Request::Progress(progress.clone())) && shard.send(Request::Finish);
            }
            match self.links.next(IDLE_WAIT) {
                Ok(Some((shard, Event::Connected(outbox)))) => {
                    self.announce(shard, outbox, true);
                    told[shard] = false;
                }
                Ok(Some((shard, Event::Reply(Reply::Finished { .. })))) => heard[shard] = true,
                Ok(_) => {}
                Err(_) => break,
            }
        }
        for (address, _) in addresses.iter().zip(heard).filter(|(_, heard)| !heard) {
            warn!("replay at {address} has not heard that the run is over");
        }
    }
}
