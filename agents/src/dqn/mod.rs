//! Double DQN (van Hasselt et al., 2016) and soft Q-learning (Haarnoja et al., 2017), with n-step
//! targets. They differ only in how they value an observation, and how they explore.

mod acting;
mod learning;

use understudy_common::settings::{DqnSettings, RewardForm, Settings};
use understudy_common::{Random, Space};
use understudy_model::ArchiveError;

use self::acting::QPolicy;
use self::learning::QLearner;
use crate::{Builder, Learner, LearnerSetup, Metrics, Policy, PolicySetup, Task};

/// A poor step pays about -1, so a failure must pay clearly less, or it would be a way out.
const FAILURE_PENALTY: f64 = 3.0;

pub(crate) struct Dqn;

pub(crate) struct SoftQ;

/// How the action values of an observation become its value.
#[derive(Clone, Copy)]
enum Backup {
    /// The online network picks the best action, and the target network values it.
    Double,
    /// The value is α ln Σ exp(Q / α), where α is the temperature.
    Soft { temperature: f32 },
}

impl Builder for Dqn {
    fn name(&self) -> &'static str {
        "dqn"
    }

    fn acts_in(&self, action: &Space) -> bool {
        action.is_one_choice()
    }

    /// Where demonstrations terminate, the absorbing state is well paid, also after a crash.
    fn defaults(&self, task: &Task, requested: &Settings, settings: &mut Settings) {
        let asked = requested.imitation.clone().unwrap_or_default();
        if let Some(imitation) = &mut settings.imitation
            && task.demos.is_some_and(|demos| demos.terminates && demos.has_actions)
            && asked.cloning_weight > 0.0
            && asked.reward == RewardForm::Logit
            && asked.absorbing
        {
            imitation.failure_penalty = FAILURE_PENALTY;
        }
    }

    fn policy(&self, setup: PolicySetup) -> Result<Box<dyn Policy>, ArchiveError> {
        Ok(Box::new(QPolicy::load(setup, Backup::Double)?))
    }

    fn learner(
        &self,
        setup: LearnerSetup,
        random: &mut Random,
    ) -> Result<Box<dyn Learner>, ArchiveError> {
        Ok(Box::new(QLearner::new(setup, Backup::Double, random)?))
    }

    fn schedules(&self, settings: &Settings, env_steps: u64) -> Metrics {
        vec![("epsilon", settings.dqn.epsilon(DqnSettings::MIDDLE_RUNG, env_steps) as f32)]
    }
}

impl Builder for SoftQ {
    fn name(&self) -> &'static str {
        "soft-q"
    }

    fn acts_in(&self, action: &Space) -> bool {
        Dqn.acts_in(action)
    }

    fn policy(&self, setup: PolicySetup) -> Result<Box<dyn Policy>, ArchiveError> {
        Ok(Box::new(QPolicy::load(setup, Backup::soft(&setup.spec.settings))?))
    }

    fn learner(
        &self,
        setup: LearnerSetup,
        random: &mut Random,
    ) -> Result<Box<dyn Learner>, ArchiveError> {
        Ok(Box::new(QLearner::new(setup, Backup::soft(&setup.spec.settings), random)?))
    }
}

impl Backup {
    fn soft(settings: &Settings) -> Self {
        Self::Soft { temperature: settings.soft_q.temperature as f32 }
    }
}
