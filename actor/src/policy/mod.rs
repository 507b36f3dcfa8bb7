//! How each algorithm chooses actions.

mod dqn;
mod random;
mod sac;

use burn::tensor::Tensor;
use understudy_common::{Algorithm, Column, Random, RunSpec};
use understudy_model::{Archive, ArchiveError, Compute, Encoder, Transitions};

pub(crate) use random::random_actions;

pub(crate) trait Policy: Send + Sync {
    /// Acts on encoded observations. Without `rungs` it takes its best action. With them it explores,
    /// each row from its own place on the exploration ladder: 0 is the boldest and 1 the tamest.
    fn decide(
        &self,
        observations: Tensor<2>,
        masks: &Column,
        rungs: Option<&[f32]>,
        random: &mut Random,
    ) -> Decision;

    /// Moves any schedule to this point of the run. Until then, it is at its end.
    fn set_env_steps(&mut self, _env_steps: u64) {}

    /// Each transition's target less its value, `[rows, 1]`, if these weights can tell.
    fn errors(&self, transitions: &Transitions) -> Option<Tensor<2>>;
}

/// A row for each observation.
pub struct Decision {
    /// In the environment's units.
    pub actions: Vec<Column>,
    /// The chance that each discrete action had. Absent for continuous actions.
    pub probabilities: Column,
    pub log_probs: Vec<f32>,
}

pub(crate) fn load(
    spec: &RunSpec,
    archive: &Archive,
    encoder: &Encoder,
    compute: &Compute,
) -> Result<Box<dyn Policy>, ArchiveError> {
    Ok(match spec.algo {
        Algorithm::Dqn => Box::new(dqn::EpsilonGreedy::load(spec, archive, compute)?),
        Algorithm::Sac => Box::new(sac::Gaussian::load(spec, archive, encoder, compute)?),
    })
}
