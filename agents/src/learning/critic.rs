//! What the off-policy actor-critics for continuous actions have in common.

use burn::tensor::Tensor;
use understudy_common::settings::{Sampler, Settings};
use understudy_model::{
    Adam, ArchiveError, CRITIC, Gaussian, Mlp, Transitions, critic_input, critic_network,
};

use crate::{PolicySetup, Task};

/// A critic's loss before one step, and each transition's error.
pub(crate) struct CriticFit {
    pub(crate) loss: Tensor<1>,
    pub(crate) errors: Tensor<2>,
}

/// Moves a critic's values of the actions taken towards `targets`.
pub(crate) fn fit(critic: &mut Adam<Mlp>, batch: &Transitions, targets: &Tensor<2>) -> CriticFit {
    let taken = critic_input(batch.observations.clone(), batch.actions.clone());
    critic.step(|critic| {
        let errors = targets.clone() - critic.forward(taken);
        let loss = batch.weighted_mean(errors.clone().square());
        (loss.clone(), CriticFit { loss, errors })
    })
}

/// Loads the critic that is published to actors. A saved policy has none.
pub(crate) fn load(setup: PolicySetup) -> Result<Option<Mlp>, ArchiveError> {
    let load = || critic_network(setup.spec).load(CRITIC, setup.archive, setup.compute);
    setup.archive.holds(CRITIC).then(load).transpose()
}

/// The temporal-difference errors that an actor can compute, with the policy's best next actions.
pub(crate) fn errors(policy: &Mlp, critic: &Mlp, batch: &Transitions) -> Tensor<2> {
    let next = batch.next_observations.clone();
    let next_actions = Gaussian::new(policy, next.clone()).best_actions();
    let targets = batch.targets(critic.forward(critic_input(next, next_actions)));
    targets - critic.forward(critic_input(batch.observations.clone(), batch.actions.clone()))
}

/// Whether the task is to learn a robot's many joints from rewards.
pub(crate) fn is_robot(task: &Task) -> bool {
    task.spaces.has_many_controls() && task.demos.is_none()
}

/// Longer or prioritized targets stall a robot at the first gait that it finds.
pub(crate) fn use_robot_defaults(settings: &mut Settings) {
    settings.learner.steps_per_update = 4.0;
    settings.learner.n_step = 1;
    settings.replay.sampler = Sampler::Uniform;
}
