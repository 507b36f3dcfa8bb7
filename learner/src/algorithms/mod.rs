//! A file for each algorithm's update. The loop around them is shared.

mod bc;
mod ddpg;
mod q_learning;
mod sac;

use burn::tensor::Tensor;
use understudy_common::{Algorithm, Random, RunSpec};
use understudy_model::{Archive, ArchiveError, Mlp, Transitions};

use self::q_learning::{Backup, QLearning};

pub(crate) use bc::cloning_loss;

pub(crate) trait Update {
    fn update(&mut self, batch: &Transitions, random: &mut Random) -> Updated;

    /// The network that chooses actions.
    fn policy(&self) -> &Mlp;

    /// Adds what else actors need to compute first errors.
    fn publish(&self, _archive: &mut Archive) {}

    fn save(&self, archive: &mut Archive);

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError>;
}

pub(crate) struct Updated {
    /// Each transition's target less its value, if the algorithm has values.
    pub(crate) errors: Vec<f32>,
    pub(crate) metrics: Vec<(&'static str, f32)>,
}

/// `policy` has the weights to start from.
pub(crate) fn create(spec: &RunSpec, policy: Mlp, random: &mut Random) -> Box<dyn Update> {
    let soft = Backup::Soft { temperature: spec.settings.soft_q.temperature as f32 };
    match spec.algo {
        Algorithm::Dqn => Box::new(QLearning::new(spec, policy, Backup::Double)),
        Algorithm::SoftQ => Box::new(QLearning::new(spec, policy, soft)),
        Algorithm::Sac => Box::new(sac::Sac::new(spec, policy, random)),
        Algorithm::Ddpg => Box::new(ddpg::Ddpg::new(spec, policy, random)),
        Algorithm::Bc => Box::new(bc::Cloning::new(spec, policy)),
    }
}

fn with_cloning(loss: Tensor<1>, weight: f64, cloning: impl FnOnce() -> Tensor<1>) -> Tensor<1> {
    if weight > 0.0 { loss + cloning() * weight } else { loss }
}
