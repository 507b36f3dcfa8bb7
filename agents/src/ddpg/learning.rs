//! DDPG's update.

use understudy_common::Random;
use understudy_model::{
    Adam, Archive, ArchiveError, CRITIC, Gaussian, Mlp, Module, ResultReader, critic_input,
    critic_network,
};

use crate::learning::actor::{Actor, objective};
use crate::learning::critic;
use crate::{Learner, LearnerSetup, TrainingBatch, Update};

const POLICY_TARGET: &str = "policy_target";
const CRITIC_TARGET: &str = "critic_target";
/// The weight of the squared output before the tanh. Far out on it, no gradient would lead back.
const SATURATION_PENALTY: f64 = 0.01;

pub(super) struct DdpgLearner {
    actor: Actor,
    critic: Adam<Mlp>,
    policy_target: Mlp,
    critic_target: Mlp,
    results: ResultReader<1, 3>,
}

impl DdpgLearner {
    pub(super) fn new(setup: LearnerSetup, random: &mut Random) -> Result<Self, ArchiveError> {
        let learning_rate = setup.spec.settings.learner.learning_rate;
        let actor = Actor::new(setup, 0.0, random)?;
        let critic = critic_network(setup.spec).init(random, setup.compute);
        Ok(Self {
            critic: Adam::new(critic.clone(), learning_rate),
            policy_target: actor.policy().main().clone(),
            actor,
            critic_target: critic,
            results: ResultReader::new(setup.compute),
        })
    }
}

impl Learner for DdpgLearner {
    fn update(&mut self, batch: TrainingBatch, random: &mut Random) -> Update {
        let settings = &batch.spec.settings;
        let transitions = &batch.transitions();
        let next = &transitions.next_observations;
        let next_actions = Gaussian::new(&self.policy_target, next.clone()).best_actions();
        let next_values = self.critic_target.forward(critic_input(next.clone(), next_actions));
        let targets = transitions.targets(critic::within_reach(next_values, settings));
        let fit = critic::fit(&mut self.critic, transitions, &targets, batch.error_limit);

        let losses = self.actor.step(batch, random, |policy, _| {
            let observations = &transitions.observations;
            let policy = Gaussian::new(policy.main(), observations.clone());
            let penalty = policy.mean().square().sum_dim(1) * SATURATION_PENALTY;
            let critics = std::slice::from_ref(self.critic.module());
            -transitions.weighted_mean(objective(
                critics,
                transitions,
                policy.best_actions(),
                Some(penalty),
                settings,
            ))
        });
        self.policy_target.polyak_update(self.actor.policy().main(), settings.learner.target_mix);
        self.critic_target.polyak_update(self.critic.module(), settings.learner.target_mix);

        let read = self.results.read([fit.errors], [fit.loss, losses.policy, losses.inverse_model]);
        let Some(([errors], [value_loss, policy_loss, inverse_loss])) = read else {
            return Update::awaited();
        };
        let mut metrics = vec![("value_loss", value_loss), ("policy_loss", policy_loss)];
        metrics.extend(self.actor.infers_actions().then_some(("inverse_model_loss", inverse_loss)));
        Update { errors, metrics, is_late: self.results.is_late(), ..Update::default() }
    }

    fn policy(&self) -> &dyn Module {
        self.actor.policy()
    }

    fn publish(&self, archive: &mut Archive) {
        self.critic.module().save(CRITIC, archive);
    }

    fn save(&self, archive: &mut Archive) {
        self.actor.save(archive);
        self.critic.save(CRITIC, archive);
        self.policy_target.save(POLICY_TARGET, archive);
        self.critic_target.save(CRITIC_TARGET, archive);
    }

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        self.actor.restore(archive)?;
        self.critic.restore(CRITIC, archive)?;
        self.policy_target.restore(POLICY_TARGET, archive)?;
        self.critic_target.restore(CRITIC_TARGET, archive)
    }
}
