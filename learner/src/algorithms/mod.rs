//! A file for each algorithm's update. The loop around them is shared.

mod bc;
mod ddpg;
mod muzero;
mod q_learning;
mod sac;
mod vtrace;

use burn::tensor::Tensor;
use understudy_common::{Algorithm, Batch, NStep, Random, RunSpec};
use understudy_model::continuous::critic_input;
use understudy_model::{
    Archive, ArchiveError, Compute, Encoder, Networks, Sequences, Trainable, Transitions,
};

use self::q_learning::{Backup, QLearning};

pub(crate) use bc::cloning_loss;

pub(crate) trait Update {
    fn update(&mut self, lesson: Lesson, random: &mut Random) -> Updated;

    /// The networks that choose actions.
    fn policy(&self) -> Networks;

    /// Adds what else actors need to compute first errors.
    fn publish(&self, _archive: &mut Archive) {}

    fn save(&self, archive: &mut Archive);

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError>;
}

/// A batch, and what it takes to read it.
#[derive(Clone, Copy)]
pub(crate) struct Lesson<'a> {
    pub(crate) batch: &'a Batch,
    /// The windows from this one on are demonstrations.
    pub(crate) first_demo: usize,
    pub(crate) n_step: NStep,
    pub(crate) spec: &'a RunSpec,
    pub(crate) encoder: &'a Encoder,
    pub(crate) compute: &'a Compute,
}

impl Lesson<'_> {
    fn transitions(self) -> Transitions {
        let mut transitions = Transitions::new(self.batch, self.n_step, self.encoder, self.compute);
        transitions.cloned = self.first_demo..self.batch.len();
        transitions
    }

    /// Those of these rows of the batch, encoded.
    fn observations(self, rows: &[usize]) -> Tensor<2> {
        self.compute.matrix(self.encoder.observations(&self.batch.rows.observations, rows))
    }

    fn sequences(self) -> Sequences {
        Sequences::new(self.batch, self.first_demo, self.spec, self.encoder, self.compute)
    }
}

pub(crate) struct Updated {
    /// Each transition's target less its value, if the algorithm has values.
    pub(crate) errors: Vec<f32>,
    pub(crate) metrics: Vec<(&'static str, f32)>,
}

/// `policy` has the weights to start from.
pub(crate) fn create(spec: &RunSpec, policy: Networks, random: &mut Random) -> Box<dyn Update> {
    let soft = Backup::Soft { temperature: spec.settings.soft_q.temperature as f32 };
    match spec.algo {
        Algorithm::Dqn => Box::new(QLearning::new(spec, policy, Backup::Double)),
        Algorithm::SoftQ => Box::new(QLearning::new(spec, policy, soft)),
        Algorithm::Sac => Box::new(sac::Sac::new(spec, policy, random)),
        Algorithm::Ddpg => Box::new(ddpg::Ddpg::new(spec, policy, random)),
        Algorithm::Vtrace => Box::new(vtrace::Vtrace::new(spec, policy, random)),
        Algorithm::Muzero => Box::new(muzero::Muzero::new(spec, policy)),
        Algorithm::Bc => Box::new(bc::Cloning::new(spec, policy)),
    }
}

/// Moves a critic's values of the actions taken towards `targets`. Gives its loss and each error.
fn fit_critic(
    critic: &mut Trainable,
    batch: &Transitions,
    targets: &Tensor<2>,
) -> (Tensor<1>, Tensor<2>) {
    let taken = critic_input(batch.observations.clone(), batch.actions.clone());
    critic.descend(|critic| {
        let errors = targets.clone() - critic.forward(taken);
        let loss = batch.weighted_mean(errors.clone().square());
        (loss.clone(), (loss, errors))
    })
}

fn with_cloning(loss: Tensor<1>, weight: f64, cloning: impl FnOnce() -> Tensor<1>) -> Tensor<1> {
    if weight > 0.0 { loss + cloning() * weight } else { loss }
}
