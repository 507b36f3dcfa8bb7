//! Everything that learns, as a function of the batches it is given. It has no sockets or files.

mod outliers;

use std::collections::BTreeMap;
use std::sync::Arc;

use understudy_agents::reward::{self, RewardStage};
use understudy_agents::{Builder, DemoSampler, Learner, LearnerSetup, TrainingBatch, clone_spec};
use understudy_common::{Algorithm, Batch, History, NStep, RunSpec, TableSpec, random_stream};
use understudy_model::{
    Archive, ArchiveError, Compute, Coverage, Encoder, Module, POLICY, Parameters, shift_images,
};

use self::outliers::{LEAST_ERROR_LIMIT, error_limit, wild_value};
use crate::LearnerError;

const AVERAGE: &str = "average";
const UPDATES: &str = "updates";
const ERROR_LIMIT: &str = "error_limit";
/// These two name the random streams that follow from a run's seed.
const INITIAL_WEIGHTS: u64 = 0;
const UPDATE_NOISE: u64 = 1;
const MOST_HELD_OUT_STEPS: usize = 4_096;

/// What a trainer is made from, apart from its weights.
#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) spec: Arc<RunSpec>,
    pub(crate) builder: &'static dyn Builder,
    pub(crate) table: TableSpec,
    pub(crate) demos: Arc<[History]>,
    /// Corrections are only cloned. No reward or distance reads them, because an expert would not
    /// have reached their states.
    pub(crate) corrections: Arc<[History]>,
    pub(crate) compute: Compute,
}

pub(crate) struct Trainer {
    setup: Setup,
    encoder: Encoder,
    learner: Box<dyn Learner>,
    reward_stage: Option<Box<dyn RewardStage>>,
    /// These demonstrations fill up the policy's batches.
    training_demos: DemoSampler,
    held_out_demos: DemoSampler,
    /// A moving average of the policy. It is what is evaluated and saved, because a policy that
    /// chases a changing reward swings around the demonstrations.
    average: Parameters,
    updates: u64,
    /// The number of first updates in which only values are trained.
    warm_up: u64,
    /// The size that an error counts as at most, in a gradient and in a priority.
    error_limit: f32,
    /// A wild value in the latest batch, if the losses that it may overflow come an update late.
    late_wild_value: Option<f32>,
    /// The sum and count of each metric since they were last taken.
    metrics: BTreeMap<&'static str, (f64, f64)>,
    /// The signed error of each window in the latest update.
    errors: Vec<f32>,
    /// The reward of each of those windows' first steps.
    rewards: Vec<f32>,
}

/// What the loop needs to know of an update.
pub(crate) struct Trained {
    /// The size of each window's new error. The windows from replay come first.
    pub(crate) errors: Vec<f32>,
    /// Whether those are the previous batch's windows.
    pub(crate) is_late: bool,
    pub(crate) cloned_steps: u64,
}

impl Setup {
    pub(crate) fn new(
        spec: &RunSpec,
        demos: Arc<[History]>,
        compute: &Compute,
    ) -> Result<Self, LearnerError> {
        let builder = understudy_agents::builder(spec.algo).map_err(LearnerError::Algorithm)?;
        let table = builder.table(spec);
        let spec = Arc::new(spec.clone());
        Ok(Self {
            spec,
            builder,
            table,
            demos,
            corrections: Arc::default(),
            compute: compute.clone(),
        })
    }

    /// Describes the cloning that comes first in this run.
    pub(crate) fn for_cloning(&self) -> Result<Self, LearnerError> {
        let spec = clone_spec(&self.spec, &self.demos);
        let setup = Self::new(&spec, self.demos.clone(), &self.compute)?;
        Ok(Self { corrections: self.corrections.clone(), ..setup })
    }
}

impl Trainer {
    /// Fits the normaliser, once and for all, to the demonstrations and a sample of the warm-up.
    pub(crate) fn start(setup: &Setup, warm_up: Option<&Batch>) -> Self {
        let warm_up = Vec::from_iter(warm_up.map(|batch| &batch.rows.observations[..]));
        let demos = Vec::from_iter(setup.demos.iter().map(|episode| &episode.observations[..]));
        let coverage =
            if demos.is_empty() { Coverage::RandomPlay } else { Coverage::Demonstrations };
        let mut sources = vec![warm_up, demos];
        sources.retain(|source| !source.is_empty());
        let encoder = Encoder::fit_to(&setup.spec, &sources, coverage);
        Self::new(setup, encoder, None).expect("only stored weights can fail to load")
    }

    /// Takes over the weights and normaliser of another run's policy. All else is new.
    pub(crate) fn start_from(setup: &Setup, policy: &Archive) -> Result<Self, ArchiveError> {
        Self::new(setup, Encoder::load(&setup.spec, policy)?, Some(policy))
    }

    pub(crate) fn resume(setup: &Setup, checkpoint: &Archive) -> Result<Self, ArchiveError> {
        let mut trainer = Self::start_from(setup, checkpoint)?;
        trainer.learner.restore(checkpoint)?;
        trainer.average.restore(AVERAGE, checkpoint)?;
        if let Some(stage) = &mut trainer.reward_stage {
            stage.restore(checkpoint)?;
        }
        trainer.updates = checkpoint.note(UPDATES)?;
        trainer.error_limit = checkpoint.note(ERROR_LIMIT).unwrap_or(LEAST_ERROR_LIMIT);
        Ok(trainer)
    }

    fn new(setup: &Setup, encoder: Encoder, start: Option<&Archive>) -> Result<Self, ArchiveError> {
        let Setup { spec, builder, table, demos, corrections, compute } = setup;
        let random = &mut random_stream(&[spec.seed, INITIAL_WEIGHTS]);
        let [training_demos, held_out_demos] =
            DemoSampler::split(demos, builder.held_out(&spec.settings), table.stride);
        let training_demos = training_demos.with_corrections(corrections);
        let learner = builder.learner(
            LearnerSetup { spec, encoder: &encoder, compute, start, demos: &training_demos },
            random,
        )?;
        // A critic must see real steps, so its algorithm mixes the rows to copy by itself.
        let mixing = if builder.needs_experience() { 0.0 } else { spec.settings.bc.mixing };
        let training_demos = training_demos.mixing(mixing, &encoder);
        Ok(Self {
            setup: setup.clone(),
            reward_stage: reward::stage(spec, demos, &encoder, compute, random),
            average: learner.policy().parameters(),
            encoder,
            learner,
            training_demos,
            held_out_demos,
            updates: 0,
            warm_up: spec.settings.learner.critic_warmup,
            error_limit: LEAST_ERROR_LIMIT,
            late_wild_value: None,
            metrics: BTreeMap::new(),
            errors: Vec::new(),
            rewards: Vec::new(),
        })
    }

    pub(crate) fn updates(&self) -> u64 {
        self.updates
    }

    pub(crate) fn algorithm(&self) -> Algorithm {
        self.setup.spec.algo
    }

    pub(crate) fn shorten_warm_up(&mut self, most: u64) {
        self.warm_up = self.warm_up.min(most);
    }

    /// Returns a batch with no experience, which an update fills with demonstrations.
    pub(crate) fn empty_batch(&self) -> Batch {
        let Setup { spec, table, .. } = &self.setup;
        Batch::new(&History::new(&spec.spaces), table.window, spec.settings.learner.batch_size)
    }

    /// Returns whether the next update also trains the reward stage, and so needs a uniform batch.
    pub(crate) fn wants_uniform_batch(&self) -> bool {
        self.reward_stage.as_ref().is_some_and(|stage| stage.trains_at(self.updates))
    }

    /// Fills `batch` up with demonstrations, passes it through the reward stage, and trains on it.
    /// `progress` is the share of the run's limit that is used up.
    pub(crate) fn update(
        &mut self,
        mut batch: Batch,
        uniform: Option<Batch>,
        progress: f64,
    ) -> Result<Trained, LearnerError> {
        let Setup { spec, compute, .. } = &self.setup;
        let settings = &spec.settings.learner;
        // A stream for each update leaves no generator state for a checkpoint to hold.
        let random = &mut random_stream(&[spec.seed, UPDATE_NOISE, self.updates]);
        let first_demo = batch.len();
        if self.training_demos.starts() > 0 {
            // With the mean weight, demonstrations get the share of the loss that they have of the rows.
            let total = batch.weights.iter().sum::<f32>();
            let weight = if batch.is_empty() { 1.0 } else { total / batch.len() as f32 };
            let missing = settings.batch_size.saturating_sub(batch.len());
            self.training_demos.draw(&mut batch, missing, weight, random);
        }

        let mut metrics = Vec::new();
        let mut n_step = NStep { discount: settings.discount as f32, absorbing_reward: 0.0 };
        if let Some(stage) = &mut self.reward_stage {
            if let Some(mut experience) = uniform {
                stage.judge_endings(&mut experience);
                metrics = stage.train(&experience, random);
            }
            stage.judge_endings(&mut batch);
            n_step.absorbing_reward = stage.reward().relabel(&mut batch);
            stage.punish_failures(&mut batch, first_demo, n_step.discount);
            metrics.push(("absorbing_reward", n_step.absorbing_reward));
        }
        shift_images(&mut batch, &spec.spaces.observation, settings.image_shift, random);
        let encoder = &self.encoder;
        let is_warm_up = self.updates < self.warm_up;
        let update = self.learner.update(
            TrainingBatch {
                windows: &batch,
                first_demo,
                n_step,
                progress,
                is_warm_up,
                error_limit: self.error_limit,
                spec,
                encoder,
                compute,
            },
            random,
        );
        self.updates += 1;
        // The average holds the starting policy through the warm-up, and then starts afresh.
        if self.updates == self.warm_up {
            self.average.copy_from(self.learner.policy());
        } else if !is_warm_up {
            // It begins as a plain mean, so that a short run does not save mostly its first weights.
            let mean_mix = 1.0 / (self.updates - self.warm_up + 1) as f64;
            self.average.polyak_update(self.learner.policy(), settings.average_mix.max(mean_mix));
        }

        let earlier_wild_value = self.late_wild_value.take();
        if update.is_late {
            self.late_wild_value = wild_value(&batch, &spec.settings);
        }
        for (name, value) in metrics.into_iter().chain(update.metrics) {
            if !value.is_finite() {
                return Err(
                    match earlier_wild_value.or_else(|| wild_value(&batch, &spec.settings)) {
                        Some(value) => LearnerError::Outlier { updates: self.updates, value },
                        None => self.diverged(format!("{name} is {value}")),
                    },
                );
            }
            let (sum, count) = self.metrics.entry(name).or_default();
            *sum += f64::from(value);
            *count += 1.0;
        }
        let rewards = batch.rows.rewards.values::<f32>();
        self.rewards = (0..batch.len()).map(|window| rewards[batch.step_row(window, 0)]).collect();
        self.errors = update.errors;
        let sizes = self.errors.iter().map(|error| error.abs());
        let errors = sizes.map(|size| size.min(self.error_limit)).collect();
        self.error_limit = error_limit(&self.errors).unwrap_or(self.error_limit);
        Ok(Trained { errors, is_late: update.is_late, cloned_steps: update.cloned_steps })
    }

    /// Returns the averaged policy's loss on the steps that were held out, if any.
    pub(crate) fn held_out_loss(&self) -> Option<f64> {
        let Setup { spec, table, compute, .. } = &self.setup;
        let most = MOST_HELD_OUT_STEPS.div_ceil(table.stride);
        let mut total = 0.0;
        let mut steps = 0.0;
        for windows in
            self.held_out_demos.spread(table.window, spec.settings.learner.batch_size, most)
        {
            let batch = TrainingBatch {
                windows: &windows,
                first_demo: 0,
                n_step: NStep { discount: 0.0, absorbing_reward: 0.0 },
                progress: 0.0,
                is_warm_up: false,
                error_limit: self.error_limit,
                spec,
                encoder: &self.encoder,
                compute,
            };
            let batch_steps = f64::from(windows.lengths.iter().sum::<u32>());
            total += batch_steps * f64::from(self.learner.validation_loss(&self.average, batch)?);
            steps += batch_steps;
        }
        (steps > 0.0).then(|| total / steps)
    }

    pub(crate) fn histograms(&self) -> [(&'static str, &[f32]); 2] {
        [("error", &self.errors), ("reward", &self.rewards)]
    }

    /// Returns the mean of each metric since the last call.
    pub(crate) fn take_metrics(&mut self) -> BTreeMap<&'static str, f64> {
        let sums = std::mem::take(&mut self.metrics);
        sums.into_iter().map(|(name, (sum, count))| (name, sum / count)).collect()
    }

    /// Returns the weights that actors explore and compute first errors with.
    pub(crate) fn acting_weights(&self) -> Archive {
        let is_warm_up = self.updates < self.warm_up;
        let mut archive =
            self.with_policy(if is_warm_up { &self.average } else { self.learner.policy() });
        self.learner.publish(&mut archive);
        self.publish_reward(&mut archive);
        archive
    }

    /// Returns the policy that is evaluated and handed to the user.
    pub(crate) fn policy(&self) -> Archive {
        let mut archive = self.with_policy(&self.average);
        // A reward that has learned nothing would give `score` only noise.
        if self.updates > 0 {
            self.publish_reward(&mut archive);
        }
        archive
    }

    pub(crate) fn checkpoint(&self) -> Archive {
        let mut archive = Archive::default();
        self.encoder.save(&mut archive);
        self.learner.save(&mut archive);
        self.average.save(AVERAGE, &mut archive);
        self.reward_stage.iter().for_each(|stage| stage.save(&mut archive));
        archive.set_note(UPDATES, self.updates);
        archive.set_note(ERROR_LIMIT, self.error_limit);
        archive
    }

    pub(crate) fn diverged(&self, cause: impl ToString) -> LearnerError {
        LearnerError::Diverged { updates: self.updates, cause: cause.to_string() }
    }

    fn with_policy(&self, policy: &dyn Module) -> Archive {
        let mut archive = Archive::default();
        self.encoder.save(&mut archive);
        policy.save(POLICY, &mut archive);
        archive
    }

    fn publish_reward(&self, archive: &mut Archive) {
        self.reward_stage.iter().for_each(|stage| stage.reward().publish(archive));
    }
}

#[cfg(test)]
mod tests;
