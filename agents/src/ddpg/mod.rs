//! Deep deterministic policy gradient, with n-step targets (Lillicrap et al., 2016).

mod acting;
mod learning;

use understudy_common::settings::Settings;
use understudy_common::{Random, Space};
use understudy_model::ArchiveError;

use self::learning::DdpgLearner;
use crate::learning::critic;
use crate::{Abilities, Builder, Learner, LearnerSetup, Policy, PolicySetup, Task};

pub(crate) use self::acting::NoisyPolicy;

pub(crate) struct Ddpg;

impl Builder for Ddpg {
    fn name(&self) -> &'static str {
        "ddpg"
    }

    fn acts_in(&self, action: &Space) -> bool {
        action.is_continuous()
    }

    fn abilities(&self) -> Abilities {
        Abilities { critic: true, ..Abilities::default() }
    }

    fn defaults(&self, task: &Task, requested: &Settings, settings: &mut Settings) {
        critic::use_improving_defaults(task, requested, settings);
        if critic::is_robot(task) {
            critic::use_robot_defaults(settings);
        }
    }

    fn policy(&self, setup: PolicySetup) -> Result<Box<dyn Policy>, ArchiveError> {
        Ok(Box::new(NoisyPolicy::load(setup)?))
    }

    fn learner(
        &self,
        setup: LearnerSetup,
        random: &mut Random,
    ) -> Result<Box<dyn Learner>, ArchiveError> {
        Ok(Box::new(DdpgLearner::new(setup, random)?))
    }
}
