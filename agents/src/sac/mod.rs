//! Soft actor-critic, with two critics and n-step targets (Haarnoja et al., 2018).

mod learning;

use burn::tensor::Tensor;
use understudy_common::settings::{ContinuousHead, ImitationSettings, SacSettings, Settings};
use understudy_common::{Random, RunSpec, Space, TableSpec};
use understudy_model::{ArchiveError, GaussianNoise, Mlp, Transitions};

use self::learning::SacLearner;
use crate::acting::HeadPolicy;
use crate::learning::critic;
use crate::{
    Abilities, ActorState, Builder, Decision, Learner, LearnerSetup, Mode, Observations, Policy,
    PolicySetup, Task,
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
        action.is_continuous()
    }

    fn abilities(&self) -> Abilities {
        Abilities { flow_head: true, critic: true, ..Abilities::default() }
    }

    fn check(&self, spec: &RunSpec) -> Result<(), String> {
        let Settings { network, imitation, .. } = &spec.settings;
        let can_clone = |imitation: &ImitationSettings| !imitation.inverse_model;
        if network.head == ContinuousHead::Flow && !imitation.as_ref().is_some_and(can_clone) {
            return Err("sac trains a flow head only from demonstrated actions; give --demos that have them, or set network.head=gaussian".into());
        }
        Ok(())
    }

    fn table(&self, spec: &RunSpec) -> TableSpec {
        TableSpec::overlapping(spec, critic::window_steps(&spec.settings))
    }

    fn defaults(&self, task: &Task, requested: &Settings, settings: &mut Settings) {
        let is_improving = critic::use_improving_defaults(task, requested, settings);
        let usual = SacSettings::default();
        let wants_entropy =
            requested.sac.learn_temperature || requested.sac.temperature != usual.temperature;
        if is_improving && !wants_entropy {
            // An entropy bonus would pull a good policy away from the demonstrations.
            settings.sac.temperature = 0.0;
            settings.sac.fixed_std = improving_std(task, requested);
        }
        if critic::is_robot(task) {
            critic::use_robot_defaults(settings);
            settings.sac.temperature = 1.0;
            settings.sac.learn_temperature = true;
        }
    }

    fn policy(&self, setup: PolicySetup) -> Result<Box<dyn Policy>, ArchiveError> {
        let actor = HeadPolicy::load(setup, GaussianNoise::BeforeTanh)?;
        // A flow's next chunk costs too much to draw for a first priority.
        let is_gaussian = setup.spec.settings.network.head == ContinuousHead::Gaussian;
        Ok(Box::new(SacPolicy { actor, critic: critic::load(setup)?.filter(|_| is_gaussian) }))
    }

    fn learner(
        &self,
        setup: LearnerSetup,
        random: &mut Random,
    ) -> Result<Box<dyn Learner>, ArchiveError> {
        Ok(Box::new(SacLearner::new(setup, random)?))
    }
}

/// The noise that a policy explores with while it imitates. A robot that cannot lean on demonstrated
/// actions, or must outdo them, learns its precision from its own steps, so those need less.
fn improving_std(task: &Task, requested: &Settings) -> f64 {
    let has_actions = task.demos.is_some_and(|demos| demos.has_actions);
    let is_rewarded = requested.imitation.as_ref().is_some_and(|each| each.env_reward_weight > 0.0);
    match (task.spaces.has_many_controls(), has_actions && !is_rewarded) {
        (false, _) => 0.3,
        (true, true) => 0.15,
        (true, false) => 0.1,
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
