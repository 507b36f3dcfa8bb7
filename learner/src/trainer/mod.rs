//! Everything that learns, as a function of the batches it is given. No sockets, files or clocks.

use std::collections::BTreeMap;
use std::sync::Arc;

use understudy_common::{Batch, History, NStep, RunSpec, random_stream};
use understudy_model::{Archive, ArchiveError, Compute, Encoder, Networks, POLICY, PolicyNetwork};

use crate::LearnerError;
use crate::algorithms::{self, Lesson, Update};
use crate::demos::Demos;
use crate::imitation::Imitation;

const AVERAGE: &str = "average";
const UPDATES: &str = "updates";
/// Names of random streams.
const INITIAL_WEIGHTS: u64 = 0;
const UPDATE_NOISE: u64 = 1;
const MOST_HELD_OUT_STEPS: usize = 4_096;

pub(crate) struct Trainer {
    spec: RunSpec,
    encoder: Encoder,
    algorithm: Box<dyn Update>,
    imitation: Option<Imitation>,
    /// Windows for the policy, and every step for the discriminator.
    to_copy: Demos,
    to_judge: Demos,
    held_out: Demos,
    /// A moving average of the policy. It is what is evaluated and saved, because a policy that
    /// chases a changing reward swings around the demonstrations.
    average: Networks,
    updates: u64,
    /// The demonstration steps in the latest update.
    pub(crate) demo_steps: u64,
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
        warm_up: Option<&Batch>,
        compute: &Compute,
    ) -> Self {
        let warm_up = warm_up.map(|batch| &batch.rows.observations[..]).into_iter().collect();
        let mut sources: Vec<Vec<_>> =
            vec![warm_up, demos.iter().map(|episode| &episode.observations[..]).collect()];
        sources.retain(|source| !source.is_empty());
        let encoder = Encoder::fit(spec, &sources);
        Self::new(spec, demos, encoder, None, compute)
    }

    /// Takes over the weights and normaliser of another run's policy. All else is new.
    pub(crate) fn start_from(
        spec: &RunSpec,
        demos: Arc<[History]>,
        policy: &Archive,
        compute: &Compute,
    ) -> Result<Self, ArchiveError> {
        let network = PolicyNetwork::blueprint(spec).load(POLICY, policy, compute)?;
        Ok(Self::new(spec, demos, Encoder::load(spec, policy)?, Some(network), compute))
    }

    pub(crate) fn resume(
        spec: &RunSpec,
        demos: Arc<[History]>,
        checkpoint: &Archive,
        compute: &Compute,
    ) -> Result<Self, ArchiveError> {
        let mut trainer = Self::start_from(spec, demos, checkpoint, compute)?;
        trainer.algorithm.restore(checkpoint)?;
        trainer.average.restore(AVERAGE, checkpoint)?;
        if let Some(imitation) = &mut trainer.imitation {
            imitation.restore(checkpoint)?;
        }
        trainer.updates = checkpoint.note(UPDATES)?;
        Ok(trainer)
    }

    fn new(
        spec: &RunSpec,
        demos: Arc<[History]>,
        encoder: Encoder,
        policy: Option<Networks>,
        compute: &Compute,
    ) -> Self {
        let random = &mut random_stream(&[spec.seed, INITIAL_WEIGHTS]);
        let policy = policy.unwrap_or_else(|| PolicyNetwork::init(spec, random, compute));
        let share = if spec.algo.needs_experience() { 0.0 } else { spec.settings.bc.held_out };
        let [to_judge, _] = Demos::split(&demos, 0.0, 1);
        let [to_copy, held_out] = Demos::split(&demos, share, spec.stride());
        Self {
            spec: spec.clone(),
            encoder,
            average: policy.clone(),
            algorithm: algorithms::create(spec, policy, random),
            imitation: Imitation::new(spec, random, compute),
            to_copy,
            to_judge,
            held_out,
            updates: 0,
            demo_steps: 0,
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

    /// Fills `batch` up with demonstrations, and returns the size of the new error of each window
    /// that it came with.
    pub(crate) fn update(
        &mut self,
        mut batch: Batch,
        uniform: Option<&Batch>,
    ) -> Result<Vec<f32>, LearnerError> {
        // A stream for each update leaves no generator state for a checkpoint to hold.
        let random = &mut random_stream(&[self.spec.seed, UPDATE_NOISE, self.updates]);
        let (settings, windows) = (&self.spec.settings.learner, batch.len());
        // With the batch's mean weight, demonstrations get the share of the loss that they have of the rows.
        let weight =
            if windows == 0 { 1.0 } else { batch.weights.iter().sum::<f32>() / windows as f32 };
        let missing = if self.to_copy.starts() == 0 {
            0
        } else {
            settings.batch_size.saturating_sub(windows)
        };
        self.to_copy.draw(&mut batch, missing, weight, random);
        self.demo_steps = batch.lengths[windows..].iter().copied().map(u64::from).sum();
        let (mut metrics, mut absorbing_reward) = (Vec::new(), 0.0);
        if let Some(imitation) = &mut self.imitation {
            if let Some(experience) = uniform {
                let mut shown = Batch::new(
                    &History::new(&self.spec.spaces),
                    experience.window,
                    experience.len(),
                );
                self.to_judge.draw(&mut shown, experience.len(), 1.0, random);
                metrics = imitation.train([&shown, experience], &self.encoder, random);
            }
            absorbing_reward = imitation.relabel(&mut batch, &self.encoder);
            metrics.push(("absorbing_reward", absorbing_reward));
        }
        let n_step = NStep { discount: settings.discount as f32, absorbing_reward };
        let (spec, encoder, compute) = (&self.spec, &self.encoder, self.average.compute());
        let lesson = Lesson { batch: &batch, first_demo: windows, n_step, spec, encoder, compute };
        let updated = self.algorithm.update(lesson, random);
        self.average.mix(&self.algorithm.policy(), settings.average_mix);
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

    /// The cloning loss of the averaged policy on the steps that were held out, if any.
    pub(crate) fn held_out_loss(&self) -> Option<f64> {
        let size = self.spec.settings.learner.batch_size;
        let (spec, encoder, compute) = (&self.spec, &self.encoder, self.average.compute());
        let batches =
            self.held_out.survey(spec.window(), size, MOST_HELD_OUT_STEPS.div_ceil(spec.stride()));
        let steps_in = |batch: &Batch| batch.lengths.iter().sum::<u32>();
        let totals = batches.iter().map(|batch| {
            let n_step = NStep { discount: 0.0, absorbing_reward: 0.0 };
            let lesson = Lesson { batch, first_demo: 0, n_step, spec, encoder, compute };
            f64::from(algorithms::cloning_loss(&self.average, lesson)) * f64::from(steps_in(batch))
        });
        let steps: u32 = batches.iter().map(steps_in).sum();
        (steps > 0).then(|| totals.sum::<f64>() / f64::from(steps))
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
        let mut archive = self.with_policy(&self.algorithm.policy());
        self.algorithm.publish(&mut archive);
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
            imitation.save(&mut archive);
        }
        archive.set_note(UPDATES, self.updates);
        archive
    }

    pub(crate) fn diverged(&self, cause: impl ToString) -> LearnerError {
        LearnerError::Diverged { updates: self.updates, cause: cause.to_string() }
    }

    fn with_policy(&self, policy: &Networks) -> Archive {
        let mut archive = Archive::default();
        self.encoder.save(&mut archive);
        policy.save(POLICY, &mut archive);
        self.imitation.iter().for_each(|imitation| imitation.publish(&mut archive));
        archive
    }
}

#[cfg(test)]
mod tests;
