//! The learner's side of an algorithm, and the losses that several algorithms share.

pub(crate) mod actor;
pub(crate) mod cloning;
pub(crate) mod critic;
mod demos;
mod inverse;
mod mixing;

use std::sync::Arc;

use burn::tensor::Tensor;
use understudy_common::{Batch, NStep, Random, RunSpec};
use understudy_model::{
    Archive, ArchiveError, Compute, Encoder, Mlp, Module, POLICY, PolicyModel, Sequences,
    Transitions,
};

pub use demos::DemoSampler;

/// Figures for the metrics log, by name.
pub type Metrics = Vec<(&'static str, f32)>;

/// An algorithm's networks, optimisers and loss.
pub trait Learner {
    fn update(&mut self, batch: TrainingBatch, random: &mut Random) -> Update;

    /// The networks that choose actions.
    fn policy(&self) -> &dyn Module;

    /// Adds whatever else actors need for [`Policy::errors`](crate::Policy::errors).
    fn publish(&self, _archive: &mut Archive) {}

    /// The loss that another version of the policy has on held-out demonstrations.
    fn validation_loss(&self, _policy: &dyn Module, _batch: TrainingBatch) -> Option<f32> {
        None
    }

    /// Adds everything that a checkpoint must keep.
    fn save(&self, archive: &mut Archive);

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError>;
}

/// What a [`Learner`] is made from.
#[derive(Clone, Copy)]
pub struct LearnerSetup<'a> {
    pub spec: &'a Arc<RunSpec>,
    pub encoder: &'a Encoder,
    pub compute: &'a Compute,
    /// The weights that the policy starts with. Without any, it is initialised.
    pub start: Option<&'a Archive>,
    /// The demonstrations that it will train on, if any.
    pub demos: &'a DemoSampler,
}

/// A batch of windows, and what it takes to read them.
#[derive(Clone, Copy)]
pub struct TrainingBatch<'a> {
    pub windows: &'a Batch,
    /// The windows from this one on are demonstrations.
    pub first_demo: usize,
    pub n_step: NStep,
    /// The share of the run's limit that is used up, from 0 to 1.
    pub progress: f64,
    /// Whether only values are to be trained, because they are too new for a policy to follow.
    pub is_warm_up: bool,
    /// A temporal-difference error counts as at most this large, so that an outlier cannot take
    /// over the gradient.
    pub error_limit: f32,
    pub spec: &'a RunSpec,
    pub encoder: &'a Encoder,
    pub compute: &'a Compute,
}

/// The result of one update.
#[derive(Default)]
pub struct Update {
    /// Each window's target less its value, if the algorithm has values.
    pub errors: Vec<f32>,
    pub metrics: Metrics,
    /// The demonstration steps that count towards the run's limit, for an algorithm that takes no
    /// steps in the environment.
    pub cloned_steps: u64,
    /// Whether the errors and metrics are the previous update's, so that the first update has none.
    pub is_late: bool,
}

impl Update {
    /// The result of a first update whose figures come late.
    pub(crate) fn awaited() -> Self {
        Self { is_late: true, ..Self::default() }
    }
}

impl LearnerSetup<'_> {
    /// Loads or initialises a policy that is one feed-forward network.
    pub(crate) fn policy_mlp(self, random: &mut Random) -> Result<Mlp, ArchiveError> {
        let config = PolicyModel::mlp_config(self.spec);
        match self.start {
            Some(archive) => config.load(POLICY, archive, self.compute),
            None => Ok(config.init(random, self.compute)),
        }
    }
}

impl TrainingBatch<'_> {
    /// Folds each window into one n-step transition.
    pub(crate) fn transitions(self) -> Transitions {
        let mut transitions =
            Transitions::new(self.windows, self.n_step, self.encoder, self.compute);
        transitions.cloned = self.first_demo..self.windows.len();
        transitions.with_chunks(self.windows, self.spec.settings.network.chunk_steps, self.encoder)
    }

    /// Packs every step of every window, in order of time.
    pub(crate) fn sequences(self) -> Sequences {
        Sequences::new(self.windows, self.first_demo, self.spec, self.encoder, self.compute)
    }

    /// Encodes the observations in these rows of the batch.
    pub(crate) fn observations(self, rows: &[usize]) -> Tensor<2> {
        self.encoder.upload(&self.windows.rows.observations, rows, self.compute)
    }
}
