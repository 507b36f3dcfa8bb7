//! Deep deterministic policy gradient with n-step targets (Lillicrap et al., 2016).

use understudy_common::{Random, RunSpec};
use understudy_model::continuous::{CRITIC, Gaussian, critic_input, critic_network};
use understudy_model::{Archive, ArchiveError, Mlp, Networks, POLICY, Trainable, read_back};

use super::bc::squared_error;
use super::{Lesson, Update, Updated, fit_critic, with_cloning};

const POLICY_TARGET: &str = "policy_target";
const CRITIC_TARGET: &str = "critic_target";
/// The weight of the squared output before the tanh. Far out on it, no gradient would lead back.
const SATURATION_PENALTY: f64 = 0.01;

pub(super) struct Ddpg {
    policy: Trainable,
    critic: Trainable,
    policy_target: Mlp,
    critic_target: Mlp,
    target_mix: f64,
    cloning_weight: f64,
}

impl Ddpg {
    pub(super) fn new(spec: &RunSpec, policy: Networks, random: &mut Random) -> Self {
        let (critic, settings) =
            (critic_network(spec).init(random, policy.compute()), &spec.settings.learner);
        Self {
            policy: Trainable::new(policy.clone(), settings.learning_rate),
            critic: Trainable::new(critic.clone(), settings.learning_rate),
            policy_target: policy.main().clone(),
            critic_target: critic,
            target_mix: settings.target_mix,
            cloning_weight: spec.settings.cloning_weight(),
        }
    }
}

impl Update for Ddpg {
    fn update(&mut self, lesson: Lesson, _: &mut Random) -> Updated {
        let batch = &lesson.transitions();
        let next = &batch.next_observations;
        let next_actions = Gaussian::new(&self.policy_target, next.clone()).best_actions();
        let targets =
            batch.targets(self.critic_target.forward(critic_input(next.clone(), next_actions)));

        let (value_loss, errors) = fit_critic(&mut self.critic, batch, &targets);
        let policy_loss = self.policy.descend(|policy| {
            let policy = Gaussian::new(policy, batch.observations.clone());
            let actions = policy.best_actions();
            let chosen = critic_input(batch.observations.clone(), actions.clone());
            let penalty = policy.mean().square().sum_dim(1) * SATURATION_PENALTY;
            let loss = batch.weighted_mean(penalty - self.critic.network().forward(chosen));
            let loss = with_cloning(loss, self.cloning_weight, || squared_error(actions, batch));
            (loss.clone(), loss)
        });
        self.policy_target.mix(self.policy.network(), self.target_mix);
        self.critic_target.mix(self.critic.network(), self.target_mix);
        let ([errors], [value_loss, policy_loss]) = read_back([errors], [value_loss, policy_loss]);
        Updated { errors, metrics: vec![("value_loss", value_loss), ("policy_loss", policy_loss)] }
    }

    fn policy(&self) -> Networks {
        self.policy.networks().clone()
    }

    fn publish(&self, archive: &mut Archive) {
        self.critic.network().save(CRITIC, archive);
    }

    fn save(&self, archive: &mut Archive) {
        self.policy.save(POLICY, archive);
        self.critic.save(CRITIC, archive);
        self.policy_target.save(POLICY_TARGET, archive);
        self.critic_target.save(CRITIC_TARGET, archive);
    }

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        self.policy.restore(POLICY, archive)?;
        self.critic.restore(CRITIC, archive)?;
        self.policy_target.restore(POLICY_TARGET, archive)?;
        self.critic_target.restore(CRITIC_TARGET, archive)
    }
}
