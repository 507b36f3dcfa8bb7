//! What the off-policy actor-critics for continuous actions have in common.

use burn::tensor::Tensor;
use understudy_common::settings::{
    ContinuousHead, DiscriminatorKind, ImitationSettings, LearnerSettings, RewardForm, Sampler,
    Settings,
};
use understudy_model::{
    Adam, ArchiveError, CRITIC, Gaussian, Mlp, Transitions, critic_input, critic_network,
};

use crate::task::use_bounded_reward;
use crate::{PolicySetup, Task};

/// A robot's episode of so many steps mostly repeats a gait.
const LONG_EPISODE: usize = 500;

/// A critic's loss before one step, and each transition's error.
pub(crate) struct CriticFit {
    pub(crate) loss: Tensor<1>,
    pub(crate) errors: Tensor<2>,
}

/// Moves a critic's values of the actions taken towards `targets`.
pub(crate) fn fit(
    critic: &mut Adam<Mlp>,
    batch: &Transitions,
    targets: &Tensor<2>,
    error_limit: f32,
) -> CriticFit {
    let taken = critic_input(batch.observations.clone(), batch.actions.clone());
    critic.step(|critic| {
        let errors = targets.clone() - critic.forward(taken);
        let (objective, loss) = batch.bounded_square(errors.clone(), error_limit);
        (objective, CriticFit { loss, errors })
    })
}

/// The lowest of the critics' values of these actions.
pub(crate) fn lowest_value(
    critics: &[Mlp],
    observations: &Tensor<2>,
    actions: Tensor<2>,
) -> Tensor<2> {
    let input = critic_input(observations.clone(), actions);
    let values = critics.iter().map(|critic| critic.forward(input.clone()));
    values.reduce(Tensor::min_pair).expect("there is a critic")
}

/// Clips values to what a bounded reward can add up to, so that they cannot run away.
pub(crate) fn within_reach(values: Tensor<2>, settings: &Settings) -> Tensor<2> {
    let bounded = settings
        .imitation
        .as_ref()
        .filter(|imitation| imitation.logit_bound > 0.0 && imitation.reward == RewardForm::Logit);
    match bounded {
        Some(imitation) if !settings.reads_env_reward() => {
            let most = imitation.logit_bound / (1.0 - settings.learner.discount);
            values.clamp(-most, most)
        }
        _ => values,
    }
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

/// Sets the defaults for improving a policy that already imitates: a clone, another run's, or one
/// that copies inferred actions. Returns false, and sets nothing, for any other run.
pub(crate) fn use_improving_defaults(
    task: &Task,
    requested: &Settings,
    settings: &mut Settings,
) -> bool {
    let (Some(demos), Some(imitation)) = (task.demos, &mut settings.imitation) else {
        return false;
    };
    let asked = requested.imitation.clone().unwrap_or_default();
    imitation.inverse_model = !demos.has_actions && asked.cloning_weight > 0.0;
    if !(imitation.clone_updates > 0 || task.has_start || imitation.inverse_model) {
        return false;
    }
    if demos.has_actions {
        // Actions would give the policy away by its exploration noise, and people by their jitter.
        imitation.discriminator = DiscriminatorKind::StateOnly;
    }
    use_bounded_reward(&asked, imitation);
    imitation.value_weight = 0.5;
    imitation.l1_weight = 1e-3;
    settings.replay.sampler = Sampler::Uniform;
    settings.learner.n_step = 5;
    settings.learner.policy_rate_share = 0.3;
    settings.learner.average_mix = 0.005;
    if task.spaces.has_many_controls() {
        settings.learner.steps_per_update = 8.0;
    }
    if settings.network.head == ContinuousHead::Flow {
        imitation.value_weight = 0.1;
        imitation.trust_radius = if task.spaces.has_many_controls() { 1.0 } else { 0.0 };
        settings.learner.policy_rate_share = 0.05;
        settings.network.critic_hidden = vec![128, 128];
        settings.learner.steps_per_update = 32.0;
    } else if imitation.inverse_model {
        // This policy starts at random, and has far to go from the actions in replay.
        imitation.value_weight = 0.2;
    } else if task.spaces.has_many_controls() {
        imitation.trust_radius = 0.2;
        if demos.mean_length() >= LONG_EPISODE {
            use_gait_defaults(&mut settings.learner, imitation);
        }
    }
    true
}

/// One slip in a thousand steps ruins a gait's episode, so these settings are for steadiness.
fn use_gait_defaults(learner: &mut LearnerSettings, imitation: &mut ImitationSettings) {
    // A short horizon still sees a whole stride, and sums less of the discriminator's noise.
    learner.discount = 0.97;
    // Rare falls jolt the critics, and a long average smooths that out of the policy.
    learner.average_mix = 0.0003;
    // The demonstrations show no recovery, so the critics must be able to overrule them.
    imitation.cloning_weight = 2.0;
}

/// A window must hold the whole chunk that a critic values.
pub(crate) fn window_steps(settings: &Settings) -> usize {
    settings.learner.n_step.max(settings.network.chunk_steps)
}
