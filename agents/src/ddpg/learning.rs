//! DDPG's update.

use understudy_common::Random;
use understudy_model::{
    Adam, Archive, ArchiveError, CRITIC, Gaussian, Mlp, Module, POLICY, critic_input,
    critic_network, read_back,
};

use crate::learning::cloning::{squared_error, with_cloning};
use crate::learning::critic;
use crate::{Learner, LearnerSetup, TrainingBatch, Update};

const POLICY_TARGET: &str = "policy_target";
const CRITIC_TARGET: &str = "critic_target";
/// The weight of the squared output before the tanh. Far out on it, no gradient would lead back.
const SATURATION_PENALTY: f64 = 0.01;

pub(super) struct DdpgLearner {
    policy: Adam<Mlp>,
    critic: Adam<Mlp>,
    policy_target: Mlp,
    critic_target: Mlp,
}

impl DdpgLearner {
    pub(super) fn new(setup: LearnerSetup, random: &mut Random) -> Result<Self, ArchiveError> {
        let learning_rate = setup.spec.settings.learner.learning_rate;
        let policy = setup.policy_mlp(random)?;
        let critic = critic_network(setup.spec).init(random, setup.compute);
        Ok(Self {
            policy: Adam::new(policy.clone(), learning_rate),
            critic: Adam::new(critic.clone(), learning_rate),
            policy_target: policy,
            critic_target: critic,
        })
    }
}

impl Learner for DdpgLearner {
    fn update(&mut self, batch: TrainingBatch, _: &mut Random) -> Update {
        let settings = &batch.spec.settings;
        let batch = &batch.transitions();
        let next = &batch.next_observations;
        let next_actions = Gaussian::new(&self.policy_target, next.clone()).best_actions();
        let next_values = self.critic_target.forward(critic_input(next.clone(), next_actions));
        let fit = critic::fit(&mut self.critic, batch, &batch.targets(next_values));

        let policy_loss = self.policy.step(|policy| {
            let policy = Gaussian::new(policy, batch.observations.clone());
            let actions = policy.best_actions();
            let chosen = critic_input(batch.observations.clone(), actions.clone());
            let penalty = policy.mean().square().sum_dim(1) * SATURATION_PENALTY;
            let loss = batch.weighted_mean(penalty - self.critic.module().forward(chosen));
            let loss =
                with_cloning(loss, settings.cloning_weight(), || squared_error(actions, batch));
            (loss.clone(), loss)
        });
        self.policy_target.polyak_update(self.policy.module(), settings.learner.target_mix);
        self.critic_target.polyak_update(self.critic.module(), settings.learner.target_mix);

        let ([errors], [value_loss, policy_loss]) =
            read_back([fit.errors], [fit.loss, policy_loss]);
        let metrics = vec![("value_loss", value_loss), ("policy_loss", policy_loss)];
        Update { errors, metrics, ..Update::default() }
    }

    fn policy(&self) -> &dyn Module {
        self.policy.module()
    }

    fn publish(&self, archive: &mut Archive) {
        self.critic.module().save(CRITIC, archive);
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
