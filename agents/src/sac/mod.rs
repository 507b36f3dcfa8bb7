//! Soft actor-critic, with two critics and n-step targets (Haarnoja et al., 2018).

mod learning;

use burn::tensor::Tensor;
use understudy_common::settings::Settings;
use understudy_common::{Random, Space};
use understudy_model::{ArchiveError, GaussianNoise, Mlp, Transitions};

use self::learning::SacLearner;
use crate::acting::HeadPolicy;
use crate::learning::critic;
use crate::{
    ActorState, Builder, Decision, Learner, LearnerSetup, Mode, Observations, Policy, PolicySetup,
    Task,
};

pub(crate) struct Sac;

/// Acts by the Gaussian head, and computes first errors with the published critic.
struct SacPolicy {
    actor: HeadPolicy,
    critic: Option<Mlp>,
}

impl Builder for Sac {
    fn name(&self) -> &'static str {
        "sac"
    }

    fn acts_in(&self, action: &Space) -> bool {
        matches!(action, Space::Box(_))
    }

    fn defaults(&self, task: &Task, _: &Settings, settings: &mut Settings) {
        if critic::is_robot(task) {
            critic::use_robot_defaults(settings);
            settings.sac.temperature = 1.0;
            settings.sac.learn_temperature = true;
        }
    }

    fn policy(&self, setup: PolicySetup) -> Result<Box<dyn Policy>, ArchiveError> {
        let actor = HeadPolicy::load(setup, GaussianNoise::BeforeTanh)?;
        Ok(Box::new(SacPolicy { actor, critic: critic::load(setup)? }))
    }

    fn learner(
        &self,
        setup: LearnerSetup,
        random: &mut Random,
    ) -> Result<Box<dyn Learner>, ArchiveError> {
        Ok(Box::new(SacLearner::new(setup, random)?))
    }
}

impl Policy for SacPolicy {
    fn act(
        &self,
        seen: Observations,
        states: &mut [ActorState],
        mode: Mode,
        env_steps: u64,
    ) -> Decision {
        self.actor.act(seen, states, mode, env_steps)
    }

    fn errors(&self, batch: &Transitions) -> Option<Tensor<2>> {
        Some(critic::errors(self.actor.model.main(), self.critic.as_ref()?, batch))
    }
}
