//! The actor's side of an algorithm, and the ways of acting that several algorithms share.

mod head_policy;
mod random;
mod state;

use std::sync::Arc;

use burn::tensor::Tensor;
use understudy_common::{Column, RunSpec};
use understudy_model::{
    Archive, ArchiveError, Compute, Encoder, Mlp, POLICY, PolicyModel, Transitions,
};

pub(crate) use head_policy::HeadPolicy;
pub use random::uniform;
pub use state::ActorState;

/// One version of a run's weights, ready to act.
pub trait Policy: Send + Sync {
    /// Chooses an action for each row, and advances that row's state. Exploration schedules follow
    /// the run's `env_steps`.
    fn act(
        &self,
        seen: Observations,
        states: &mut [ActorState],
        mode: Mode,
        env_steps: u64,
    ) -> Decision;

    /// Each transition's temporal-difference error, `[rows, 1]`, if these weights can tell. It sets
    /// the transition's first priority.
    fn errors(&self, _transitions: &Transitions) -> Option<Tensor<2>> {
        None
    }
}

/// What a [`Policy`] is made from.
#[derive(Clone, Copy)]
pub struct PolicySetup<'a> {
    pub spec: &'a Arc<RunSpec>,
    pub archive: &'a Archive,
    pub encoder: &'a Encoder,
    pub compute: &'a Compute,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Best,
    /// Actions are drawn as in training.
    Stochastic,
}

/// What some seats see, with a row for each.
#[derive(Clone, Copy)]
pub struct Observations<'a> {
    /// A column for each part of the observation space.
    pub parts: &'a [Column],
    /// The legal actions. This column is absent if all are legal.
    pub masks: &'a Column,
}

/// A policy's answer, with a row for each observation.
#[derive(Default)]
pub struct Decision {
    /// The actions, in the environment's units.
    pub actions: Vec<Column>,
    /// The probability of each choice of each branch, given the choices before it, or of each
    /// function. It is absent for continuous actions.
    pub probabilities: Column,
    pub log_probs: Vec<f32>,
    /// A search's visit counts. This field and the two after it are empty without a search.
    pub visits: Column,
    pub root_values: Vec<f32>,
    /// The search's value of the root, less the network's.
    pub errors: Vec<f32>,
}

impl PolicySetup<'_> {
    /// Loads a policy that is one feed-forward network.
    pub(crate) fn policy_mlp(self) -> Result<Mlp, ArchiveError> {
        PolicyModel::mlp_config(self.spec).load(POLICY, self.archive, self.compute)
    }
}

impl Observations<'_> {
    /// The input of a feed-forward network, `[rows, features]`.
    pub(crate) fn encode(self, encoder: &Encoder, compute: &Compute) -> Tensor<2> {
        let rows = Vec::from_iter(0..self.parts[0].rows());
        encoder.upload(self.parts, &rows, compute)
    }
}

#[cfg(test)]
mod tests;
