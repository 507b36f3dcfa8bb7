//! One turn of training: where its batch comes from, and what falls due after it.

use understudy_common::message::Errors;
use understudy_common::settings::Sampler;
use understudy_common::{Batch, History};

use super::Learner;
use crate::LearnerError;
use crate::feed::Purpose;
use crate::trainer::Trainer;

impl Learner {
    /// Does what the batches in hand allow, and says whether that was anything.
    pub(super) fn update(&mut self) -> Result<bool, LearnerError> {
        let (spec, feed, shards) = (&self.job.spec, &mut self.feed, &self.shards);
        // A queue needs no rate limiter.
        let is_queue = spec.settings.replay.sampler == Sampler::Fifo;
        let allowed = is_queue || (spec.algo.needs_experience() && self.pace.allows_update(shards));
        let Some(trainer) = &mut self.trainer else { return self.start_trainer() };
        let settings = &spec.settings.learner;
        if spec.algo.needs_experience() {
            let wants_uniform = trainer.wants_uniform_batch();
            let has_uniform = !wants_uniform || feed.poll(Purpose::Discriminator, shards);
            let ready = feed.poll(Purpose::Policy, shards) && has_uniform && allowed;
            let Some((shard, mut batch)) = ready.then(|| feed.take(Purpose::Policy)).flatten()
            else {
                return Ok(false);
            };
            let uniform = wants_uniform.then(|| feed.take(Purpose::Discriminator)).flatten();
            let (ids, incarnation) = (std::mem::take(&mut batch.ids), batch.incarnation);
            let errors = trainer.update(batch, uniform.as_ref().map(|(_, uniform)| uniform))?;
            self.pace.spend();
            feed.prioritize(shard, Errors { incarnation, ids, errors }, shards);
        } else {
            let empty = Batch::new(&History::new(&spec.spaces), spec.window(), settings.batch_size);
            trainer.update(empty, None)?;
            self.ledger.cloned_steps += trainer.demo_steps;
        }

        self.ledger.updates = trainer.updates();
        if spec.algo.needs_experience()
            && self.ledger.updates.is_multiple_of(settings.publish_every)
        {
            self.publish()?;
        }
        if self.evaluator.is_due(self.ledger.updates) {
            self.submit_evaluation()?;
        }
        Ok(true)
    }

    fn start_trainer(&mut self) -> Result<bool, LearnerError> {
        let (spec, mut warm_up) = (&self.job.spec, None);
        if spec.algo.needs_experience() {
            self.feed.poll(Purpose::Normalizer, &self.shards);
            let Some((_, batch)) = self.feed.take(Purpose::Normalizer) else { return Ok(false) };
            warm_up = Some(batch);
        }
        self.trainer =
            Some(Trainer::start(spec, self.job.demos.clone(), warm_up.as_ref(), &self.compute));
        self.publish().map(|()| true)
    }
}
