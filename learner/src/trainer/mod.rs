//! Everything that learns, as a function of the batches it is given. No sockets, files or clocks.

use std::collections::BTreeMap;
use std::sync::Arc;

use understudy_common::{Batch, History, NStep, RunSpec, random_stream};
use understudy_model::{
    Archive, ArchiveError, Compute, Discriminator, Encoder, Mlp, POLICY, Transitions,
};

use crate::LearnerError;
use crate::algorithms::{self, Update};
use crate::imitation::Imitation;

const AVERAGE: &str = "average";
const UPDATES: &str = "updates";
/// Names of random streams.
const INITIAL_WEIGHTS: u64 = 0;
const UPDATE_NOISE: u64 = 1;

pub(crate) struct Trainer {
    spec: RunSpec,
    encoder: Encoder,
    algorithm: Box<dyn Update>,
    imitation: Option<Imitation>,
    /// A moving average of the policy. It is what is evaluated and saved, because a policy that
    /// chases a changing reward swings around the demonstrations.
    average: Mlp,
    updates: u64,
    /// The sum and count of each metric since they were last taken.
    metrics: BTreeMap<&'static str, (f64, f64)>,
    /// Of each window in the latest update: its signed error, and the reward of its first step.
    errors: Vec<f32>,
    rewards: Vec<f32>,
}

impl Trainer {
    /// Fits the normaliser, once and for all, to the demonstrations and a sample of the warm-up.
    pub(crate) fn start(
        spec: &RunSpec,
        demos: Arc<[History]>,
        warm_up: &Batch,
        compute: &Compute,
    ) -> Self {
        let mut sources = vec![vec![&warm_up.rows.observations[..]]];
        if !demos.is_empty() {
            sources.push(demos.iter().map(|episode| &episode.observations[..]).collect());
        }
        let encoder = Encoder::fit(&spec.spaces, &sources);
        Self::new(spec, demos, encoder, compute)
    }

    pub(crate) fn resume(
        spec: &RunSpec,
        demos: Arc<[History]>,
        checkpoint: &Archive,
        compute: &Compute,
    ) -> Result<Self, ArchiveError> {
        let mut trainer = Self::new(spec, demos, Encoder::load(&spec.spaces, checkpoint)?, compute);
        trainer.algorithm.restore(checkpoint)?;
        trainer.average.restore(AVERAGE, checkpoint)?;
        if let Some(imitation) = &mut trainer.imitation {
            imitation.discriminator.restore(Discriminator::NAME, checkpoint)?;
        }
        trainer.updates = checkpoint.note(UPDATES)?;
        Ok(trainer)
    }

    fn new(spec: &RunSpec, demos: Arc<[History]>, encoder: Encoder, compute: &Compute) -> Self {
        let random = &mut random_stream(&[spec.seed, INITIAL_WEIGHTS]);
        let algorithm = algorithms::create(spec, random, compute);
        Self {
            spec: spec.clone(),
            encoder,
            average: algorithm.policy().clone(),
            algorithm,
            imitation: Imitation::new(spec, demos, random, compute),
            updates: 0,
            metrics: BTreeMap::new(),
            errors: Vec::new(),
            rewards: Vec::new(),
        }
    }

    pub(crate) fn updates(&self) -> u64 {
        self.updates
    }

    /// Whether the next update also trains the discriminator, and so needs a uniform batch.
    pub(crate) fn wants_uniform_batch(&self) -> bool {
        self.imitation.as_ref().is_some_and(|imitation| imitation.trains_at(self.updates))
    }

    /// Returns the size of the new error of each window of `batch`.
    pub(crate) fn update(
        &mut self,
        mut batch: Batch,
        uniform: Option<&Batch>,
    ) -> Result<Vec<f32>, LearnerError> {
        // A stream for each update leaves no generator state for a checkpoint to hold.
        let random = &mut random_stream(&[self.spec.seed, UPDATE_NOISE, self.updates]);
        let (settings, windows) = (&self.spec.settings.learner, batch.len());
        let mut n_step = NStep { discount: settings.discount as f32, absorbing_reward: 0.0 };
        let mut metrics = Vec::new();
        if let Some(imitation) = &mut self.imitation {
            metrics.extend(
                uniform
                    .into_iter()
                    .flat_map(|uniform| imitation.train(uniform, &self.encoder, random)),
            );
            n_step.absorbing_reward = imitation.rewrite(&mut batch, &self.encoder, random);
            metrics.push(("absorbing_reward", n_step.absorbing_reward));
        }
        let mut transitions =
            Transitions::new(&batch, n_step, &self.encoder, self.average.compute());
        if self.imitation.as_ref().is_some_and(Imitation::clones) {
            transitions.cloned = windows..batch.len();
        }
        let updated = self.algorithm.update(&transitions, random);
        self.average.mix(self.algorithm.policy(), settings.average_mix);
        self.updates += 1;
        for (name, value) in metrics.into_iter().chain(updated.metrics) {
            if !value.is_finite() {
                return Err(self.diverged(format!("{name} is {value}")));
            }
            let (sum, count) = self.metrics.entry(name).or_default();
            (*sum, *count) = (*sum + f64::from(value), *count + 1.0);
        }
        let rewards = batch.rows.rewards.values::<f32>();
        self.rewards = (0..batch.len()).map(|window| rewards[batch.step_row(window, 0)]).collect();
        self.errors = updated.errors;
        Ok(self.errors[..windows].iter().map(|error| error.abs()).collect())
    }

    pub(crate) fn histograms(&self) -> [(&'static str, &[f32]); 2] {
        [("error", &self.errors), ("reward", &self.rewards)]
    }

    /// The mean of each metric since the last call.
    pub(crate) fn take_metrics(&mut self) -> BTreeMap<&'static str, f64> {
        let sums = std::mem::take(&mut self.metrics);
        sums.into_iter().map(|(name, (sum, count))| (name, sum / count)).collect()
    }

    /// What actors explore and compute first errors with.
    pub(crate) fn acting_weights(&self) -> Archive {
        let mut archive = self.with_policy(self.algorithm.policy());
        self.algorithm.publish(&mut archive);
        if let Some(imitation) = &self.imitation {
            imitation.discriminator.network().save(Discriminator::NAME, &mut archive);
        }
        archive
    }

    /// What is evaluated and handed to the user.
    pub(crate) fn policy(&self) -> Archive {
        self.with_policy(&self.average)
    }

    pub(crate) fn checkpoint(&self) -> Archive {
        let mut archive = Archive::default();
        self.encoder.save(&mut archive);
        self.algorithm.save(&mut archive);
        self.average.save(AVERAGE, &mut archive);
        if let Some(imitation) = &self.imitation {
            imitation.discriminator.save(Discriminator::NAME, &mut archive);
        }
        archive.set_note(UPDATES, self.updates);
        archive
    }

    pub(crate) fn diverged(&self, cause: impl ToString) -> LearnerError {
        LearnerError::Diverged { updates: self.updates, cause: cause.to_string() }
    }

    fn with_policy(&self, policy: &Mlp) -> Archive {
        let mut archive = Archive::default();
        self.encoder.save(&mut archive);
        policy.save(POLICY, &mut archive);
        archive
    }
}

#[cfg(test)]
mod tests;
