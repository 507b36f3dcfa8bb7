//! One turn of training: where its batch comes from, and what falls due after it.

use tracing::info;
use understudy_common::message::Errors;

use super::{Options, Service};
use crate::LearnerError;
use crate::evaluator::Occasion;
use crate::prefetcher::Purpose;
use crate::trainer::{Trained, Trainer};

/// Cloning takes at most this share of the time that is left when it begins.
const CLONING_SHARE_OF_TIME: f64 = 0.6;
/// A run clones for at most one update in this many steps of its limit, so a short run stays short.
pub const STEPS_PER_CLONE_UPDATE: u64 = 4;
/// A clone of so few episodes swings as it trains, so this many of its states are evaluated.
const FEW_EPISODES: usize = 4;
const SAMPLED_CLONES: u64 = 10;
/// The critics' warm-up ends by this share of a step limit.
const WARM_UP_SHARE_OF_STEPS: f64 = 0.2;

/// Pairs new errors with the windows that they belong to, and those windows' shard.
#[derive(Default)]
pub(super) struct Pairing {
    /// These windows' errors will come with the next update.
    awaited: Option<(usize, Errors)>,
}

impl Pairing {
    fn pair(&mut self, latest: (usize, Errors), trained: Trained) -> Option<(usize, Errors)> {
        let (shard, windows) = if trained.is_late { self.awaited.replace(latest)? } else { latest };
        let errors = trained.errors[..windows.ids.len()].to_vec();
        Some((shard, Errors { errors, ..windows }))
    }
}

impl Service {
    /// Whether the trainer is the one that clones before the run's own algorithm takes over.
    pub(super) fn is_cloning(&self) -> bool {
        self.trainer.as_ref().is_some_and(|trainer| trainer.algorithm() != self.setup.spec.algo)
    }

    /// Does what the batches in hand allow, and returns whether that was anything.
    pub(super) fn try_update(&mut self) -> Result<bool, LearnerError> {
        if self.is_cloning() {
            return self.update_clone().map(|()| true);
        }
        let Self { setup, prefetcher, shards, .. } = self;
        let needs_experience = setup.builder.needs_experience();
        // A queue needs no rate limiter.
        let allowed =
            setup.table.is_queue() || (needs_experience && self.credits.allows_update(shards));
        let Some(trainer) = &mut self.trainer else { return self.start_trainer() };
        let progress = self.options.limits.share_used(&self.counters);
        if needs_experience {
            let steps = self.options.limits.steps.unwrap_or(u64::MAX) as f64;
            trainer.shorten_warm_up(
                (WARM_UP_SHARE_OF_STEPS * steps / setup.table.steps_per_update) as u64,
            );
            let wants_uniform = trainer.wants_uniform_batch();
            let has_uniform = !wants_uniform || prefetcher.poll(Purpose::RewardStage, shards);
            let ready = prefetcher.poll(Purpose::Policy, shards) && has_uniform && allowed;
            let Some((shard, mut batch)) =
                ready.then(|| prefetcher.take(Purpose::Policy)).flatten()
            else {
                return Ok(false);
            };
            let uniform = wants_uniform.then(|| prefetcher.take(Purpose::RewardStage)).flatten();
            let uniform = uniform.map(|(_, uniform)| uniform);
            let ids = std::mem::take(&mut batch.ids);
            let windows = Errors { incarnation: batch.incarnation, ids, errors: Vec::new() };
            let trained = trainer.update(batch, uniform, progress)?;
            self.credits.spend();
            if let Some((shard, errors)) = self.pairing.pair((shard, windows), trained) {
                prefetcher.prioritize(shard, errors, shards);
            }
        } else {
            let trained = trainer.update(trainer.empty_batch(), None, progress)?;
            self.counters.cloned_steps += trained.cloned_steps;
        }

        self.counters.updates = trainer.updates();
        let publish_every = setup.spec.settings.learner.publish_every;
        if needs_experience && self.counters.updates.is_multiple_of(publish_every) {
            self.publish()?;
        }
        if let Some(occasion) = self.evaluator.due(self.counters.updates, Some(progress)) {
            self.submit_evaluation(occasion)?;
        }
        Ok(true)
    }

    /// Makes one update of the clone. After its last, the run's own algorithm starts from it.
    fn update_clone(&mut self) -> Result<(), LearnerError> {
        let Some(trainer) = &mut self.trainer else { return Ok(()) };
        let time = self.options.limits.seconds.unwrap_or(f64::INFINITY);
        let began = *self.cloning_began.get_or_insert(self.counters.seconds);
        let by_time = (self.counters.seconds - began) / (CLONING_SHARE_OF_TIME * (time - began));
        let by_updates = trainer.updates() as f64 / clone_updates(&self.options) as f64;
        let progress = by_time.max(by_updates);
        if progress < 1.0 {
            trainer.update(trainer.empty_batch(), None, progress)?;
            let settings = &self.setup.spec.settings.evaluation;
            let swings = self.options.demos.len() <= FEW_EPISODES && settings.keep_best;
            let period = clone_updates(&self.options) / SAMPLED_CLONES;
            let is_sampled =
                swings && period >= settings.every && trainer.updates().is_multiple_of(period);
            let due = match is_sampled {
                true => Some(Occasion::Scheduled),
                false => self.evaluator.due(trainer.updates(), None),
            };
            return due.into_iter().try_for_each(|occasion| self.submit_evaluation(occasion));
        }
        info!("cloned in {} updates; improving the clone in the simulator", trainer.updates());
        *trainer =
            Trainer::start_from(&self.setup, &trainer.policy()).map_err(LearnerError::Start)?;
        self.means.clear();
        self.submit_evaluation(Occasion::Start)?;
        self.publish()
    }

    /// Makes the trainer, once there is any experience that its normaliser needs.
    fn start_trainer(&mut self) -> Result<bool, LearnerError> {
        let mut warm_up = None;
        if self.setup.builder.needs_experience() {
            self.prefetcher.poll(Purpose::Normalizer, &self.shards);
            let Some((_, batch)) = self.prefetcher.take(Purpose::Normalizer) else {
                return Ok(false);
            };
            warm_up = Some(batch);
        }
        if clone_updates(&self.options) > 0 {
            self.trainer = Some(Trainer::start(&self.setup.for_cloning()?, warm_up.as_ref()));
            return Ok(true);
        }
        self.trainer = Some(Trainer::start(&self.setup, warm_up.as_ref()));
        self.publish().map(|()| true)
    }
}

/// The number of updates in which a new run clones first.
pub(super) fn clone_updates(options: &Options) -> u64 {
    let imitation = options.spec.settings.imitation.as_ref().filter(|_| !options.demos.is_empty());
    let most =
        options.limits.steps.map_or(u64::MAX, |steps| steps.div_ceil(STEPS_PER_CLONE_UPDATE));
    imitation.map_or(0, |imitation| imitation.clone_updates).min(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_errors_go_to_the_previous_batch_and_those_of_demonstrations_to_none() {
        let mut pairing = Pairing::default();
        let mut pair = |shard, id, errors: &[f32], is_late| {
            let windows = Errors { ids: vec![id], ..Errors::default() };
            let trained = Trained { errors: errors.to_vec(), is_late, cloned_steps: 0 };
            let paired = pairing.pair((shard, windows), trained);
            paired.map(|(shard, Errors { ids, errors, .. })| (shard, ids, errors))
        };
        assert_eq!(pair(0, 10, &[1.0, 9.0], false), Some((0, vec![10], vec![1.0])));
        assert_eq!(pair(1, 11, &[], true), None);
        assert_eq!(pair(2, 12, &[2.0, 9.0], true), Some((1, vec![11], vec![2.0])));
        assert_eq!(pair(3, 13, &[3.0, 9.0], true), Some((2, vec![12], vec![3.0])));
    }
}
