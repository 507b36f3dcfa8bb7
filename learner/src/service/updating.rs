//! One turn of training: where its batch comes from, and what falls due after it.

use understudy_common::message::Errors;
use understudy_common::settings::Sampler;
use understudy_common::{Batch, History};

use super::Learner;
use crate::LearnerError;
use crate::prefetcher::Purpose;
use crate::trainer::Trainer;

impl Learner {
    /// Does what the batches in hand allow, and says whether that was anything.
    pub(super) fn update(&mut self) -> Result<bool, LearnerError> {
        let (spec, prefetcher, shards) = (&self.options.spec, &mut self.prefetcher, &self.shards);
        // A queue needs no rate limiter.
        let is_queue = spec.settings.replay.sampler == Sampler::Fifo;
        let allowed =
            is_queue || (spec.algo.needs_experience() && self.credits.allows_update(shards));
        let Some(trainer) = &mut self.trainer else { return self.start_trainer() };
        let settings = &spec.settings.learner;
        if spec.algo.needs_experience() {
            let wants_uniform = trainer.wants_uniform_batch();
            let has_uniform = !wants_uniform || prefetcher.poll(Purpose::Discriminator, shards);
            let ready = prefetcher.poll(Purpose::Policy, shards) && has_uniform && allowed;
            let Some((shard, mut batch)) =
                ready.then(|| prefetcher.take(Purpose::Policy)).flatten()
            else {
                return Ok(false);
            };
            let uniform = wants_uniform.then(|| prefetcher.take(Purpose::Discriminator)).flatten();
            let (ids, incarnation) = (std::mem::take(&mut batch.ids), batch.incarnation);
            let errors = trainer.update(batch, uniform.as_ref().map(|(_, uniform)| uniform))?;
            self.credits.spend();
            prefetcher.prioritize(shard, Errors { incarnation, ids, errors }, shards);
        } else {
            let empty = Batch::new(&History::new(&spec.spaces), spec.window(), settings.batch_size);
            trainer.update(empty, None)?;
            self.counters.cloned_steps += trainer.demo_steps;
        }

        self.counters.updates = trainer.updates();
        if spec.algo.needs_experience()
            && self.counters.updates.is_multiple_of(settings.publish_every)
        {
            self.publish()?;
        }
        if self.evaluator.is_due(self.counters.updates) {
            self.submit_evaluation()?;
        }
        Ok(true)
    }

    fn start_trainer(&mut self) -> Result<bool, LearnerError> {
        let (spec, mut warm_up) = (&self.options.spec, None);
        if spec.algo.needs_experience() {
            self.prefetcher.poll(Purpose::Normalizer, &self.shards);
            let Some((_, batch)) = self.prefetcher.take(Purpose::Normalizer) else {
                return Ok(false);
            };
            warm_up = Some(batch);
        }
        self.trainer =
            Some(Trainer::start(spec, self.options.demos.clone(), warm_up.as_ref(), &self.compute));
        self.publish().map(|()| true)
    }
}
