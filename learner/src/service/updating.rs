//! One turn of training: where its batch comes from, and what falls due after it.

use understudy_common::message::Errors;

use super::Service;
use crate::LearnerError;
use crate::prefetcher::Purpose;
use crate::trainer::Trainer;

impl Service {
    /// Does what the batches in hand allow, and returns whether that was anything.
    pub(super) fn update(&mut self) -> Result<bool, LearnerError> {
        let Self { setup, prefetcher, shards, .. } = self;
        let needs_experience = setup.builder.needs_experience();
        // A queue needs no rate limiter.
        let allowed =
            setup.table.is_queue() || (needs_experience && self.credits.allows_update(shards));
        let Some(trainer) = &mut self.trainer else { return self.start_trainer() };
        let progress = self.options.limits.share_used(&self.counters);
        if needs_experience {
            let wants_uniform = trainer.wants_uniform_batch();
            let has_uniform = !wants_uniform || prefetcher.poll(Purpose::RewardStage, shards);
            let ready = prefetcher.poll(Purpose::Policy, shards) && has_uniform && allowed;
            let Some((shard, mut batch)) =
                ready.then(|| prefetcher.take(Purpose::Policy)).flatten()
            else {
                return Ok(false);
            };
            let uniform = wants_uniform.then(|| prefetcher.take(Purpose::RewardStage)).flatten();
            let uniform = uniform.as_ref().map(|(_, uniform)| uniform);
            let ids = std::mem::take(&mut batch.ids);
            let incarnation = batch.incarnation;
            let errors = trainer.update(batch, uniform, progress)?.errors;
            self.credits.spend();
            prefetcher.prioritize(shard, Errors { incarnation, ids, errors }, shards);
        } else {
            let trained = trainer.update(setup.empty_batch(), None, progress)?;
            self.counters.cloned_steps += trained.cloned_steps;
        }

        self.counters.updates = trainer.updates();
        let publish_every = setup.spec.settings.learner.publish_every;
        if needs_experience && self.counters.updates.is_multiple_of(publish_every) {
            self.publish()?;
        }
        if self.evaluator.is_due(self.counters.updates) {
            self.submit_evaluation()?;
        }
        Ok(true)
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
        self.trainer = Some(Trainer::start(&self.setup, warm_up.as_ref()));
        self.publish().map(|()| true)
    }
}
